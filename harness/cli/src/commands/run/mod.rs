mod dry;
mod execute;
pub(super) mod outline;
mod rack;
mod resume;
mod soak;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};
use std::{env, fs};

use rocecheck_controller::CancellationToken;
use rocecheck_controller::job::Job;
use rocecheck_core::Finding;
use rocecheck_core::profile::Source;
use rocecheck_core::record::{Identifier, Run as Record, Verdict};
use rocecheck_core::store::{Store, StoreError};
use rocecheck_core::text::file_name;
use rocecheck_labfile::LabFile;
use rocecheck_reports::Progress;
use rocecheck_suites::rack::RackCase;

use self::execute::Execution;
use self::resume::Earlier;
use self::soak::Soak;
use crate::options::Run;
use crate::output::Format;
use crate::publish::Publisher;
use crate::testbed::AnyTestbed;
use crate::{Result, log, output, select, signals};

const RUNS: &str = "rocecheck-runs";
/// A soak saves its record, and says how far it is, after a repeat but no more often than this.
const SAVE_EVERY: Duration = Duration::from_secs(10);

pub fn run(given: &Run, format: Format) -> Result<u8> {
    run_until(given, format, &signals::cancellation()?).map(|(code, _)| code)
}

/// Gives the exit code, and the run's folder unless it was dry.
pub(super) fn run_until(
    given: &Run,
    format: Format,
    cancel: &CancellationToken,
) -> Result<(u8, Option<PathBuf>)> {
    let earlier = given.resume.as_deref().map(|folder| Earlier::open(folder, given)).transpose()?;
    let options = earlier.as_ref().map_or(given, |earlier| &earlier.options).clone();
    // Whatever can be wrong without a lab comes before the lab is touched.
    options.check()?;
    let (publisher, source, lab) = match &earlier {
        Some(earlier) => earlier.inputs()?,
        None => (
            Publisher::new(&options.publish)?,
            options.source()?,
            options.lab.as_deref().map(LabFile::load).transpose()?,
        ),
    };
    select::check_filters(&options)?;
    let rack = select::rack_cases(&options, lab.as_ref())?;
    // With --device the rack gets only a part of the file.
    let known = lab.iter().flat_map(LabFile::identifiers).collect();

    log::keep();
    let mut target = AnyTestbed::for_run(&options, lab, source.clone(), cancel)?;
    if options.dry_run {
        return dry::show(&target, &target.jobs(&options, source.as_ref())?, &rack, format)
            .map(|code| (code, None));
    }
    let tested = test(&options, Inputs { earlier, source, known, rack }, &publisher, &mut target, cancel);
    // The reports come before the tear-down, which may take long, and goes on by itself if this process is ended.
    let code = tested.and_then(|Tested { mut record, store, stopped }| {
        let saved = store.save_run(&record);
        let code = publisher.render(&mut record, store.folder(), format);
        conclude(&record, store.folder(), stopped.or(cancel.is_cancelled().then_some("Interrupted")));
        saved?;
        Ok((code?, Some(store.folder().to_owned())))
    });
    let left = target.close();
    left.iter().for_each(|finding| tell("error", finding));
    code.map(|(code, folder)| (if left.is_empty() { code } else { 2 }, folder))
}

struct Inputs {
    earlier: Option<Earlier>,
    source: Option<Source>,
    /// What the lab file tells of whose lab it is.
    known: Vec<Identifier>,
    rack: Vec<RackCase>,
}

struct Tested {
    record: Record,
    store: Store,
    /// Why the run stopped by itself, if it did.
    stopped: Option<&'static str>,
}

fn test(
    options: &Run,
    Inputs { earlier, source, known, rack }: Inputs,
    publisher: &Publisher,
    target: &mut AnyTestbed,
    cancel: &CancellationToken,
) -> Result<Tested> {
    if let Some(controller) = target.controller() {
        let problems = [controller.problems(), rocecheck_controller::doctor::settings(controller)].concat();
        problems.iter().for_each(|found| tell("warning", found));
    }
    let jobs = target.proven_jobs(options, source.as_ref())?;
    let started = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
    let mut record = outline::record(options, source.as_ref(), target, &jobs, &rack, started);
    record.launch.identifiers.splice(..0, known);
    let store = match earlier {
        Some(earlier) => earlier.continue_in(&mut record)?,
        None => new_store(options.out.as_deref(), &record.started)?,
    };
    publisher.keep_in(&store, &mut record)?;
    let mut seen = HashSet::new();
    record.launch.identifiers.retain(|identifier| seen.insert(identifier.clone()));
    store.save_run(&record)?;
    log::store_in(store.folder()).map_err(|error| {
        failure!("cannot write the log in {}: {error}; make room there", store.folder().display())
    })?;

    if jobs.iter().any(|job| job.ports.len() < job.device.ports.len()) {
        tell!("note: --quick tries only a sample of a switch's ports");
    }
    let progress = Progress::new(record.devices.iter().map(|device| device.cases.len()).sum());
    if jobs.iter().any(|job| job.runnable() > 0) {
        target.prepare(&env::current_exe()?, &|line| progress.note(line));
    }
    let soak = Soak::of(options, &record);
    let mut execution =
        Execution { target, store: &store, progress: &progress, cancel, require: &options.require, soak };
    let stopped = repeat(&mut execution, options, &rack, &jobs, &mut record)?;
    // It is there only after a soak, and holds nothing that a result names.
    let _ = fs::remove_dir_all(store.for_repeat().folder());
    record.find_untested();
    progress.clear();
    output::tell("");
    Ok(Tested { record, store, stopped })
}

/// Runs the cases once, or until the soak is over. Says why it stopped by itself, if it did.
fn repeat(
    execution: &mut Execution<'_>,
    options: &Run,
    rack: &[RackCase],
    jobs: &[Job],
    record: &mut Record,
) -> Result<Option<&'static str>> {
    let trials = |record: &Record| {
        record.devices.iter().flat_map(|device| &device.cases).map(|case| case.device_seconds).sum::<f64>()
    };
    let (mut shown, first) = (None::<Instant>, execution.soak.as_ref().map(|soak| soak.repeat));
    loop {
        let before = trials(record);
        execution.run_racks(rack, jobs, &mut record.devices);
        if !rack.is_empty() && jobs.iter().any(|job| job.runnable() > 0) {
            execution.store.save_run(record)?;
        }
        let stopped = execution.run(jobs, &mut record.devices, options.testbed_options.jobs);
        let Some(soak) =
            execution.soak.as_mut().filter(|_| stopped.is_none() && !execution.cancel.is_cancelled())
        else {
            return Ok(stopped);
        };
        let Some(left) = soak.left() else {
            record.soak_unfinished = false;
            return Ok(None);
        };
        if trials(record) == before && Some(soak.repeat) != first {
            return Ok(Some("No case could send anything in the last repeat, so the soak was stopped"));
        }
        if shown.is_none_or(|then| then.elapsed() > SAVE_EVERY) {
            execution.store.save_run(record)?;
            execution.progress.note(&soak.line(left));
            shown = Some(Instant::now());
        }
        soak.repeat += 1;
    }
}

fn tell(word: &str, finding: &Finding) {
    tell!("{word}: {finding}");
}

fn conclude(record: &Record, folder: &Path, stopped: Option<&str>) {
    if let Some(why) = stopped {
        let resume = rocecheck_core::shell_line(["rocecheck", "run", "--resume", &folder.to_string_lossy()]);
        tell!("{why}. The cases that had finished are kept; `{resume}` runs the rest.");
    } else if record.devices.iter().all(|device| device.verdict() == Verdict::Skipped) {
        output::tell(
            "Every case was skipped, so nothing was tested. Choose other cases, or a --profile that claims more.",
        );
    }
}

/// The folder `out`, or else a new one under [`RUNS`] that is named after the time.
pub(super) fn new_store(out: Option<&Path>, started: &str) -> Result<Store, StoreError> {
    if let Some(out) = out {
        return Store::create(out);
    }
    let name = file_name(&started.replace(':', ""));
    let mut attempt = Store::create(&Path::new(RUNS).join(&name));
    for number in 2..1_000 {
        if matches!(attempt, Err(StoreError::Occupied(_) | StoreError::Locked(_))) {
            attempt = Store::create(&Path::new(RUNS).join(format!("{name}-{number}")));
        }
    }
    attempt
}
