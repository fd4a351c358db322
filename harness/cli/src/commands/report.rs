//! `report`, which works on a stored run and needs no lab.

use std::path::PathBuf;
use std::{io, slice};

use clap::Args;
use rocecheck_core::needs::{self, Need};
use rocecheck_core::profile::{CONFIGURATION, LAB_FILE, Layer, Profile, Source};
use rocecheck_core::record::{CaseResult, DeviceResult, JudgedAgain, Kind, Row, SkipKind, Verdict};
use rocecheck_core::roles::Setup;
use rocecheck_core::store::{Damage, Files, Store, StoredTrials, attempts, case_folder};
use rocecheck_core::{Case, Checks, Counters, DutSession, Evidence, Plan, TestbedError, Trial, shell_line};

use super::run::outline;
use crate::options::read_profile;
use crate::output::Format;
use crate::publish::{PublishOptions, Publisher};
use crate::{Failure, Result};

#[derive(Clone, Debug, Args)]
pub struct Report {
    /// The run's folder.
    pub run: PathBuf,
    /// Judge the stored evidence against this profile instead.
    #[arg(long, value_name = "NAME|FILE")]
    pub profile: Option<PathBuf>,
    /// Write a copy of the run into this folder, absent or empty [default with --profile: a new one under
    /// rocecheck-runs].
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    #[command(flatten)]
    pub publish: PublishOptions,
}

/// Writes a stored run's reports again or, given a profile, judges it anew into another folder.
pub fn report(options: &Report, format: Format) -> Result<u8> {
    let stored = Store::open(&options.run);
    let mut run = stored.load_run()?;
    let publisher = Publisher::for_stored(&options.publish, &stored, &run)?;
    if options.profile.is_none() && options.out.is_none() {
        return publisher.render(&mut run, &options.run, format);
    }
    let source = options.profile.as_deref().map(read_profile).transpose()?;
    if let Some(source) = &source {
        run.judged_again =
            Some(JudgedAgain { profile: source.name().into(), command: outline::command_line() });
        run.launch.profile = source.file_text();
    }
    let store = super::run::new_store(options.out.as_deref(), &run.started)?;
    store.all_or_nothing(|| {
        publisher.keep_in(&store, &mut run)?;
        run.devices.iter_mut().try_for_each(|device| copy(device, source.as_ref(), &stored, &store))?;
        run.find_untested();
        store.copy_log(&stored)?;
        Ok::<_, Failure>(store.save_run(&run)?)
    })?;
    publisher.render(&mut run, store.folder(), format)
}

/// Copies the cases of `device` from one folder into another. With a `source`, they are judged against that.
fn copy(device: &mut DeviceResult, source: Option<&Source>, from: &Store, to: &Store) -> Result<()> {
    let then = device.profile.clone();
    // What a lab file expects of a device outlasts a change of profile.
    let source = source.map(|source| source.clone().expecting(settings_from(&then, LAB_FILE)));
    let source = source.as_ref();
    if let Some(source) = source {
        device.profile = Profile::resolve(source, &device.configuration)?;
    }
    for result in &mut device.cases {
        let command = source.map(|source| with_profile(&result.command, outline::profile_word(source)));
        result.command = command.unwrap_or_else(|| result.command.clone());
        if result.evidence.is_empty() {
            match source {
                Some(_) if result.ran() => {
                    *result = unjudged(result, &then, &device.profile, "only its measurements were stored")
                }
                Some(_) => skip_again(result, device.kind, &then, &device.profile),
                None => {}
            }
            continue;
        }
        let (mut files, mut judged, mut damaged) = (Files::new(), Vec::new(), None);
        for number in attempts(result) {
            let loaded = from
                .load_attempt(&device.name, result, number)
                .and_then(|stored| confirmed(&device.name, result, stored));
            let Ok(mut stored) = loaded.map_err(|damage| damaged = Some(damage)) else { break };
            if let Some(source) = source {
                // Each port of a switch had settings of its own.
                let mut configuration = device.configuration.clone();
                configuration.retain(|key, _| {
                    then.settings.get(key).is_none_or(|setting| setting.origin != CONFIGURATION)
                });
                configuration.extend(settings_from(&stored.setup.profile, CONFIGURATION));
                let new;
                (stored.setup, new) = judge_again(
                    &as_attempt(result, number),
                    &stored,
                    &Profile::resolve(source, &configuration)?,
                );
                judged.push(new);
            }
            files.extend(to.save_attempt(&device.name, result, number, stored)?);
        }
        *result = match damaged {
            Some(damage) => damage.instead_of(result),
            None => to.save_result(&device.name, combined(result, judged), files)?,
        };
    }
    Ok(())
}

fn settings_from(profile: &Profile, origin: &str) -> Layer {
    let own = profile.settings.iter().filter(|(_, setting)| setting.origin == origin);
    own.map(|(key, setting)| (key.clone(), setting.value.clone())).collect()
}

/// What `result` holds of its attempt `number`.
fn as_attempt(result: &CaseResult, number: u32) -> CaseResult {
    let Some(Row { verdict, reason, measurements, .. }) =
        result.rows.iter().find(|row| row.attempt == Some(number)).cloned()
    else {
        return result.clone();
    };
    CaseResult { verdict, reason, measurements, rows: Vec::new(), ..result.clone() }
}

/// `old` with the results of its attempts that were `judged` again. What other partners showed of a failure still holds.
fn combined(old: &CaseResult, mut judged: Vec<CaseResult>) -> CaseResult {
    if old.rows.is_empty() || judged.is_empty() {
        return judged.pop().unwrap_or_else(|| old.clone());
    }
    let row = |row: &Row| {
        let Some(new) = row.attempt.and_then(|number| judged.get(number as usize - 1)) else {
            let skip = (row.verdict == Verdict::Skipped).then_some(SkipKind::LabLacks);
            return (
                row.clone(),
                CaseResult {
                    verdict: row.verdict,
                    reason: row.reason.clone(),
                    skip,
                    rows: Vec::new(),
                    ..old.clone()
                },
            );
        };
        let was_traced = row.cause.is_some()
            && new.verdict == if row.verdict == Verdict::Pass { Verdict::Pass } else { Verdict::Fail };
        let (verdict, cause) =
            if was_traced { (row.verdict, row.cause.clone()) } else { (new.verdict, None) };
        (
            Row {
                verdict,
                cause,
                reason: new.reason.clone(),
                measurements: new.measurements.clone(),
                ..row.clone()
            },
            new.clone(),
        )
    };
    CaseResult::of_rows(old.rows.iter().map(row).collect()).unwrap_or_else(|| old.clone())
}

/// The case that gave `result`, if its method is still the same.
fn case_of(result: &CaseResult) -> Option<&'static Case> {
    rocecheck_suites::cases().find(|case| case.id == result.id && case.extras.revision == result.revision)
}

/// The first release stored no checksums, and a capture that is cut between two frames can still be read. Such
/// evidence is whole if it still gives the stored measurements.
fn confirmed(device: &str, result: &CaseResult, stored: StoredTrials) -> Result<StoredTrials, Damage> {
    let is_judged = matches!(result.verdict, Verdict::Pass | Verdict::Fail);
    let Some(case) = case_of(result).filter(|_| result.checksums.is_empty() && is_judged) else {
        return Ok(stored);
    };
    let mut checks = Checks::default();
    let ending = (case.judge)(&stored.setup, &stored.trials, &mut checks);
    if checks.conclude(ending).0 == result.verdict
        && checks.measurements.iter().all(|found| result.measurements.contains(found))
    {
        return Ok(stored);
    }
    let cause = io::Error::other("it no longer gives the stored result");
    Err(Damage { file: format!("A capture in {}", case_folder(device, result)), cause })
}

/// Brings a skip without evidence up to date with the profile. What only the new one claims was never tested.
fn skip_again(result: &mut CaseResult, kind: Kind, then: &Profile, now: &Profile) {
    let case = rocecheck_suites::cases().find(|case| case.id == result.id);
    let Some((case, old)) = case.zip(result.skip) else { return };
    let value =
        |profile: &Profile, name: &str| profile.settings.get(name).map(|setting| setting.value.clone());
    let has_changed =
        |need: &Need| matches!(need, Need::Value(name) if value(then, name) != value(now, name));
    let was_unclaimed = needs::unclaimed(kind, then, case.needs).is_some()
        || (old == SkipKind::NotClaimed && case.needs.iter().any(has_changed));
    if let Some(skip) = needs::unclaimed(kind, now, case.needs) {
        (result.skip, result.reason) = (Some(skip.kind), skip.reason);
    } else if was_unclaimed {
        result.skip = Some(SkipKind::NoEvidence);
        result.reason = format!(
            "The stored run had the profile {}, which did not ask for this. Run it with {}.",
            then.name, now.name
        );
    }
}

/// Hands out stored evidence, for as long as a case asks for the plans that it came from.
struct Replay<'a> {
    trials: slice::Iter<'a, Trial>,
    health: &'a Counters,
    strayed: bool,
}

impl DutSession for Replay<'_> {
    fn run(&mut self, plan: &Plan) -> Result<Evidence, TestbedError> {
        let next = self.trials.next().filter(|trial| trial.plan == *plan);
        self.strayed |= next.is_none();
        next.map(|trial| trial.evidence.clone())
            .ok_or_else(|| TestbedError("This trial was not stored.".into()))
    }

    fn health(&mut self) -> Counters {
        self.health.clone()
    }
}

/// The outcome under `profile`. Where the evidence cannot serve it, there is no verdict.
fn judge_again(old: &CaseResult, stored: &StoredTrials, profile: &Profile) -> (Setup, CaseResult) {
    let setup = Setup { profile: profile.clone(), ..stored.setup.clone() };
    let judged = case_of(old).ok_or("the case's method has changed since").and_then(|case| {
        // A replay would not show what broke, such as a port that the case left disabled.
        if old.verdict == Verdict::Error {
            return Err("the case met an error");
        }
        if old.soak.is_some() {
            return Err("only one repeat of the soak was stored");
        }
        if let Some(skip) = needs::unclaimed(setup.kind, profile, case.needs) {
            return Ok(case.skipped(setup.ip, skip));
        }
        let mut replay = Replay { trials: stored.trials.iter(), health: &stored.health, strayed: false };
        let result = case.run(&setup, &mut replay).result;
        if replay.strayed { Err("the new profile needs other trials") } else { Ok(result) }
    });
    match judged {
        Ok(new) => {
            let CaseResult { trials, repeats, device_seconds, wall_seconds, .. } = *old;
            (
                setup,
                CaseResult {
                    trials,
                    repeats,
                    device_seconds,
                    wall_seconds,
                    command: old.command.clone(),
                    ..new
                },
            )
        }
        Err(why) => (stored.setup.clone(), unjudged(old, &stored.setup.profile, profile, why)),
    }
}

/// What is left of a result that cannot be judged again. Its verdict stands only under the same values.
fn unjudged(old: &CaseResult, then: &Profile, now: &Profile, why: &str) -> CaseResult {
    let mut result = old.clone();
    let [before, after] =
        [then, now].map(|profile| profile.settings.iter().map(|(key, set)| (key, &set.value)));
    if old.verdict != Verdict::Error && !before.eq(after) {
        result.reason = format!(
            "It cannot be judged against {}, as {why}; run it again. Against {} its verdict was {}. {}",
            now.name, then.name, old.verdict, old.reason
        );
        (result.verdict, result.skip, result.advice) = (Verdict::Inconclusive, None, None);
        result.measurements.iter_mut().for_each(|found| (found.min, found.max) = (None, None));
    } else {
        result.notes.push(format!("This is the stored verdict: it cannot be judged again, as {why}."));
    }
    result
}

fn with_profile(command: &str, name: &str) -> String {
    let mut words = shlex::split(command).unwrap_or_default();
    words.retain(|word| !word.starts_with("--profile="));
    if let Some(at) = words.iter().position(|word| word == "--profile") {
        words.drain(at..words.len().min(at + 2));
    }
    shell_line(words.iter().map(String::as_str).chain(["--profile", name]))
}
