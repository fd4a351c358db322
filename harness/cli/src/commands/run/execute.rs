//! Running the jobs, side by side where they do not disturb each other, and storing each case as it ends.

use std::cmp::Reverse;
use std::num::NonZeroUsize;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use rocecheck_agent::guard;
use rocecheck_controller::job::{self, Item, Job};
use rocecheck_controller::runner::Runner;
use rocecheck_controller::schedule::Schedule;
use rocecheck_controller::{CancellationToken, workers};
use rocecheck_core::record::{CaseResult, DeviceResult, ErrorKind, Verdict};
use rocecheck_core::store::{Files, Store};
use rocecheck_reports::Progress;
use rocecheck_suites::may_disable_a_port;

use super::soak::Soak;
use crate::testbed::AnyTestbed;

/// With less room than this for the run folder, a lab is spared trials whose evidence would be lost.
const LEAST_ROOM: u64 = 1 << 20;

/// The most devices that are tested at once. Each takes a thread, and a switch one more for each port.
const MOST_AT_ONCE: usize = 1_024;

pub struct Execution<'a> {
    pub target: &'a AnyTestbed,
    pub store: &'a Store,
    pub progress: &'a Progress,
    pub cancel: &'a CancellationToken,
    pub require: &'a [String],
    pub soak: Option<Soak>,
}

impl Execution<'_> {
    /// Runs each case of `jobs` that has no verdict in `devices` yet. Says why it stopped by itself, if it did.
    pub fn run(
        &self,
        jobs: &[Job],
        devices: &mut [DeviceResult],
        threads: Option<NonZeroUsize>,
    ) -> Option<&'static str> {
        let mut groups = self.target.groups(jobs);
        // The longest start first, so that the last to end is a short one.
        groups.sort_by_key(|group| Reverse(group.iter().map(|&job| jobs[job].runnable()).sum::<usize>()));
        // A lab's work is done on its own hosts.
        let (given, threads) =
            (threads, threads.or(self.target.controller().and(NonZeroUsize::new(groups.len()))));
        let (finished, running) = mpsc::channel::<()>();
        let (results, full) = thread::scope(|scope| {
            let watch = self.target.controller().map(|_| scope.spawn(move || self.watch_the_disk(&running)));
            let results = workers::map(&groups, threads, |group| {
                let names = Vec::from_iter(
                    group
                        .iter()
                        .flat_map(|&job| jobs[job].ports.iter().chain([&jobs[job].device.name]))
                        .map(String::as_str),
                );
                let group = Vec::from_iter(group.iter().map(|&job| (&jobs[job], devices[job].clone())));
                match self.target.controller().and_then(|controller| controller.schedule_for(&names)) {
                    Some(schedule) if given != NonZeroUsize::new(1) => {
                        self.test_side_by_side(group, schedule, given)
                    }
                    _ => self.test(group, &[false, true], None),
                }
            });
            drop(finished);
            (results, watch.is_some_and(|watch| watch.join().unwrap_or(false)))
        });
        for (job, result) in groups.into_iter().flatten().zip(results.into_iter().flatten()) {
            devices[job] = result;
        }
        full.then_some("The disk of the run folder is full, so the run was stopped")
    }

    /// Whether it filled before the run was over.
    fn watch_the_disk(&self, running: &mpsc::Receiver<()>) -> bool {
        while running.recv_timeout(Duration::from_millis(100)) == Err(RecvTimeoutError::Timeout) {
            if guard::is_full(self.store.folder(), LEAST_ROOM) {
                self.cancel.cancel();
                return true;
            }
        }
        false
    }

    /// Cases that may disable a port come last of all.
    fn test_side_by_side(
        &self,
        mut group: Vec<(&Job, DeviceResult)>,
        schedule: &Schedule,
        threads: Option<NonZeroUsize>,
    ) -> Vec<DeviceResult> {
        for risky in [false, true] {
            let threads = threads.or(NonZeroUsize::new(group.len().min(MOST_AT_ONCE)));
            let tested =
                workers::map(&group, threads, |one| self.test(vec![one.clone()], &[risky], Some(schedule)));
            group.iter_mut().zip(tested.concat()).for_each(|((_, device), tested)| *device = tested);
        }
        group.into_iter().map(|(_, device)| device).collect()
    }

    /// Tests devices one after the other. Each of `passes` says whether it has the cases that may disable a port, or the others.
    fn test(
        &self,
        group: Vec<(&Job, DeviceResult)>,
        passes: &[bool],
        schedule: Option<&Schedule>,
    ) -> Vec<DeviceResult> {
        let runner = |job| {
            Runner::new(self.target.testbed(), job, self.cancel)
                .with_recovery_check(self.target.controller().is_some())
                .with_schedule(schedule)
        };
        let mut group: Vec<_> = group.into_iter().map(|(job, device)| (job, runner(job), device)).collect();
        for &risky in passes {
            for (job, runner, device) in &mut group {
                let cases = job.items.iter().zip(&mut device.cases);
                for (item, result) in cases.filter(|(item, _)| may_disable_a_port(item.case) == risky) {
                    if self.is_due(result) && item.setup.is_ok() {
                        self.run_case(runner, &device.name, item, result);
                    }
                    self.shown_progress().inspect(|progress| progress.finished(&device.name, result));
                }
                device.facts.extend(runner.facts());
            }
        }
        group.into_iter().map(|(_, _, device)| device).collect()
    }

    pub(super) fn is_due(&self, result: &CaseResult) -> bool {
        self.soak.as_ref().map_or(result.verdict == Verdict::Error, |soak| result.soaked() < soak.repeat)
    }

    /// Of a soak's later repeats, only the changes are shown.
    pub(super) fn shown_progress(&self) -> Option<&Progress> {
        self.soak.as_ref().is_none_or(|soak| soak.repeat == 1).then_some(self.progress)
    }

    /// Puts `new` in the place of `result`, or in a soak adds it to that.
    pub(super) fn settle(&self, device: &str, result: &mut CaseResult, new: CaseResult) {
        let mut new = CaseResult { command: result.command.clone(), ..new };
        job::enforce(self.require, &mut new);
        match &self.soak {
            Some(soak) if new.error != Some(ErrorKind::Interrupted) => {
                let line = format!(
                    "repeat {}: {device} {} changed to {}: {}",
                    soak.repeat, new.id, new.verdict, new.reason
                );
                if soak.add(result, new) {
                    self.progress.note(&line);
                }
            }
            _ if result.soak.is_none() => *result = new,
            _ => {}
        }
    }

    fn run_case(&self, runner: &mut Runner<'_>, device: &str, item: &Item, result: &mut CaseResult) {
        self.progress.started(device, item.case.id);
        let (mut files, aside) = (Ok(Files::new()), result.soak.as_ref().map(|_| self.store.for_repeat()));
        let mut keep = |number, result: &CaseResult, trials| {
            if let Ok(saved) = &mut files {
                match aside.as_ref().unwrap_or(self.store).save_attempt(device, result, number, trials) {
                    Ok(more) => saved.extend(more),
                    Err(error) => files = Err(error),
                }
            }
        };
        let new = runner.run_keeping(item, &mut keep);
        let (has_evidence, leads) =
            (new.trials > 0, aside.is_none() || (new.error.is_none() && result.gives_way_to(&new)));
        self.settle(device, result, new);
        let save = |files: Files| {
            match (&aside, leads, has_evidence) {
                (None, ..) => {}
                (Some(_), true, true) => self.store.adopt_repeat(device, result)?,
                (Some(_), true, false) => self.store.discard_case(device, result)?,
                (Some(aside), false, _) => aside.discard_case(device, result)?,
            }
            let files = if leads { files } else { result.checksums.clone().into_iter().collect() };
            if files.is_empty() {
                Ok(result.clone())
            } else {
                self.store.save_result(device, result.clone(), files)
            }
        };
        match files.and_then(save) {
            Ok(saved) => *result = saved,
            Err(error) => {
                result.reason =
                    format!("The verdict was {}, but its evidence is lost: {error}.", result.verdict);
                result.verdict = Verdict::Error;
            }
        }
    }
}
