//! `report`, which works on a stored run and needs no lab.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::slice;

use clap::Args;
use rocecheck_core::case::Outcome;
use rocecheck_core::evidence::Evidence;
use rocecheck_core::needs;
use rocecheck_core::plan::Plan;
use rocecheck_core::profile::{LAB_FILE, Profile};
use rocecheck_core::record::{CaseResult, Verdict};
use rocecheck_core::roles::Setup;
use rocecheck_core::store::{Store, StoredTrials};
use rocecheck_core::testbed::{Bench, Broken};
use rocecheck_core::trials::Trial;
use rocecheck_core::way::shell_line;

use crate::arguments::Format;
use crate::publish::{PublishOptions, Publisher};
use crate::{Failure, job};

/// The options of `report`.
#[derive(Clone, Debug, Args)]
pub struct Report {
    /// The run's folder.
    pub run: PathBuf,
    /// Judge the stored evidence against this profile instead.
    #[arg(long, value_name = "NAME|FILE")]
    pub profile: Option<String>,
    /// The folder for the newly judged run, absent or empty [default: a new one under rocecheck-runs].
    #[arg(long, value_name = "DIR", requires = "profile")]
    pub out: Option<PathBuf>,
    /// What shapes the reports.
    #[command(flatten)]
    pub publish: PublishOptions,
}

/// Writes a stored run's reports again or, given a profile, judges it anew into another folder.
pub fn report(options: &Report, format: Format) -> Result<u8, Failure> {
    let stored = Store::open(&options.run);
    let mut run = stored.load_run()?;
    let publisher = Publisher::for_stored(&options.publish, &stored)?;
    let Some(name) = &options.profile else { return publisher.render(&mut run, &options.run, format) };
    let source = job::read_profile(name)?;
    for device in &mut run.devices {
        // What a lab file expects of a device outlasts a change of profile.
        let expected = device.profile.settings.iter().filter(|(_, setting)| setting.origin == LAB_FILE);
        let expected = expected.map(|(key, setting)| (key.clone(), setting.value.clone())).collect();
        device.profile = Profile::resolve(&source.clone().expecting(expected), &device.configuration)?;
    }
    let store = super::run::new_store(options.out.as_deref(), &run.started)?;
    let publisher = publisher.keep_in(&store)?;
    for device in &mut run.devices {
        for result in device.cases.iter_mut().filter(|result| result.trials > 0) {
            let (setup, outcome) =
                judge_again(result, stored.load_trials(&device.name, result)?, &device.profile);
            *result = store.save_case(&device.name, setup, outcome)?;
        }
        for result in device.cases.iter_mut().filter(|result| result.trials == 0 && !result.ran()) {
            result.reason =
                format!("The stored run has no evidence for this case. Its reason: {}", result.reason);
        }
    }
    run.find_untested();
    store.save_run(&run)?;
    publisher.render(&mut run, store.folder(), format)
}

/// Hands out stored evidence, for as long as a case asks for the plans that it came from.
struct Replay<'a> {
    trials: slice::Iter<'a, Trial>,
    strayed: bool,
}

impl Bench for Replay<'_> {
    fn facts(&self) -> BTreeMap<String, String> {
        BTreeMap::new()
    }

    fn begin_case(&mut self) {}

    fn run(&mut self, plan: &Plan) -> Result<Evidence, Broken> {
        let next = self.trials.next().filter(|trial| trial.plan == *plan);
        self.strayed |= next.is_none();
        next.map(|trial| trial.evidence.clone()).ok_or_else(|| Broken("This trial was not stored.".into()))
    }
}

/// The outcome under `profile`. Where the evidence cannot serve it, there is no verdict.
fn judge_again(old: &CaseResult, stored: StoredTrials, profile: &Profile) -> (Setup, Outcome) {
    let setup = Setup { profile: profile.clone(), ..stored.setup.clone() };
    let case =
        rocecheck_suites::cases().find(|case| case.id == old.id && case.extras.revision == old.revision);
    let judged = case.ok_or("the case's method has changed since").and_then(|case| {
        // A replay would not show what broke, such as a port that the case left disabled.
        if old.verdict == Verdict::Error {
            return Err("the case met an error");
        }
        if let Some(skip) = needs::unclaimed(setup.kind, profile, case.needs) {
            return Ok(case.skipped(setup.ip, skip));
        }
        let mut replay = Replay { trials: stored.trials.iter(), strayed: false };
        let result = case.run(&setup, &mut replay).result;
        if replay.strayed { Err("the new profile needs other trials") } else { Ok(result) }
    });
    let (setup, result) = match judged {
        Ok(new) => (
            setup,
            CaseResult {
                trials: old.trials,
                repeats: old.repeats,
                device_seconds: old.device_seconds,
                wall_seconds: old.wall_seconds,
                command: with_profile(&old.command, &profile.name),
                ..new
            },
        ),
        Err(why) => {
            let result = unjudged(old, &stored.setup.profile, profile, why);
            (stored.setup, result)
        }
    };
    (setup, Outcome { result, trials: stored.trials, void: stored.void })
}

/// What is left of a result that cannot be judged again. Its verdict stands only under the same values.
fn unjudged(old: &CaseResult, then: &Profile, now: &Profile, why: &str) -> CaseResult {
    let mut result = CaseResult { evidence: Vec::new(), ..old.clone() };
    let [before, after] =
        [then, now].map(|profile| profile.settings.iter().map(|(key, set)| (key, &set.value)));
    if old.verdict != Verdict::Error && !before.eq(after) {
        result.reason = format!(
            "It cannot be judged against {}, as {why}; run it again. Against {} its verdict was {}. {}",
            now.name, then.name, old.verdict, old.reason
        );
        (result.verdict, result.skip, result.advice) = (Verdict::Inconclusive, None, None);
        result.command = with_profile(&old.command, &now.name);
        result.measurements.iter_mut().for_each(|found| (found.min, found.max) = (None, None));
    } else {
        result.notes.push(format!("This is the stored verdict: it cannot be judged again, as {why}."));
    }
    result
}

/// `command`, changed to judge against the profile `name`.
fn with_profile(command: &str, name: &str) -> String {
    let mut words = shlex::split(command).unwrap_or_default();
    if let Some(at) = words.iter().position(|word| word == "--profile") {
        words.drain(at..words.len().min(at + 2));
    }
    shell_line(words.iter().map(String::as_str).chain(["--profile", name]))
}
