//! Running one device's cases on its session.

mod blame;
mod recovery;
mod side_by_side;

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use rocecheck_core::record::{CaseResult, ErrorKind, Kind, Row, Skip, Verdict};
use rocecheck_core::roles::{Placement, Role, Setup};
use rocecheck_core::store::StoredTrials;
use rocecheck_core::{DutSession, Outcome, SharedCapture, Testbed, TestbedError};
use rocecheck_suites::may_disable_a_port;
use tracing::debug;

use crate::CancellationToken;
use crate::job::{Item, Job};
use crate::schedule::Schedule;

/// Takes the evidence of each attempt at a case as it ends, with the attempt's number and its result.
pub type Keep<'a> = &'a mut dyn FnMut(u32, &CaseResult, StoredTrials);

/// Runs a job's cases one by one. The session is opened for the first that needs it.
pub struct Runner<'a> {
    testbed: &'a dyn Testbed,
    job: &'a Job,
    cancel: &'a CancellationToken,
    session: Option<Result<Box<dyn DutSession + 'a>, TestbedError>>,
    /// By the receiver.
    shared_captures: BTreeMap<String, SharedCapture>,
    /// Whether a tester may be at fault in one of a NIC's cases, by the names of the two.
    suspects: BTreeMap<(String, &'static str), bool>,
    recovery_check: bool,
    schedule: Option<&'a Schedule>,
    /// Why no further case may run, once one has left a port disabled.
    disabled: Arc<OnceLock<TestbedError>>,
    /// What the sessions of its ports have learnt.
    facts: BTreeMap<String, String>,
}

/// One variant of a case on its way through a device's ports.
struct CaseRun<'r, 'a> {
    runner: &'r mut Runner<'a>,
    item: &'r Item,
    keep: Keep<'r>,
    rows: Vec<(Row, CaseResult)>,
    /// Its attempts that have evidence, with their trials, their repeats and their time on the device's clock.
    effort: (u32, u32, u32, f64),
    /// The senders with which it fails, whatever the egress port.
    bad_senders: Vec<String>,
    /// Whether a failure may be the device's own, though the verdict is not sure of it.
    is_suspect: bool,
}

/// A case with one choice of ports.
struct Attempt {
    setup: Setup,
    number: Option<u32>,
    result: CaseResult,
    /// The senders that took part.
    senders: Vec<String>,
}

impl<'a> Runner<'a> {
    /// Starts nothing yet.
    pub fn new(testbed: &'a dyn Testbed, job: &'a Job, cancel: &'a CancellationToken) -> Self {
        let (shared_captures, suspects, disabled, facts) = Default::default();
        Self {
            testbed,
            job,
            cancel,
            session: None,
            shared_captures,
            suspects,
            recovery_check: false,
            schedule: None,
            disabled,
            facts,
        }
    }

    /// With `wanted`, a case that may disable a port is followed by proof that traffic flows again.
    pub fn with_recovery_check(self, wanted: bool) -> Self {
        Self { recovery_check: wanted, ..self }
    }

    /// With a `schedule`, each attempt waits for its turn, and a switch's ports are visited side by side.
    pub fn with_schedule(self, schedule: Option<&'a Schedule>) -> Self {
        Self { schedule, ..self }
    }

    /// Runs `item`. A skip, an interruption and a broken session each give a result without trials.
    pub fn run(&mut self, item: &Item) -> CaseResult {
        self.run_keeping(item, &mut |_, _, _| ())
    }

    pub fn run_keeping(&mut self, item: &Item, keep: Keep<'_>) -> CaseResult {
        self.conduct(item, keep).0
    }

    /// Also says whether the device is, or may be, at fault.
    fn conduct(&mut self, item: &Item, keep: Keep<'_>) -> (CaseResult, bool) {
        let (Ok(setup), false) = (&item.setup, self.cancel.is_cancelled()) else {
            return (item.unrun().unwrap_or_else(|| item.interrupted()), false);
        };
        let (job, start) = (self.job, Instant::now());
        let (rows, effort, bad_senders) = Default::default();
        let mut run = CaseRun { runner: self, item, keep, rows, effort, bad_senders, is_suspect: false };
        if job.ports.is_empty() {
            run.visit(setup.clone());
        }
        let mut visited = run.visit_side_by_side();
        for port in &job.ports {
            let is_usable = |first: &Attempt| {
                first.result.verdict == Verdict::Pass
                    || first.senders.iter().all(|sender| !run.bad_senders.contains(sender))
            };
            if let Some(first) = visited.remove(port).filter(is_usable) {
                run.follow_up(first);
                continue;
            }
            let placement = Placement { receiver: Some(port.clone()), ..Placement::default() };
            match run
                .place(&Placement { without: run.bad_senders.clone(), ..placement.clone() })
                .or_else(|_| run.place(&placement))
            {
                Ok(setup) => run.visit(setup),
                Err(skip) => {
                    let skipped = item.case.skipped(item.ip, skip);
                    run.rows.push((Row::new(run.runner.testbed.lab().switch_port(port), &skipped), skipped));
                }
            }
        }
        let CaseRun { rows, effort: (_, trials, repeats, device_seconds), is_suspect, .. } = run;
        let mut result = CaseResult::of_rows(rows).unwrap_or_else(|| item.interrupted());
        if job.ports.len() < job.device.ports.len() && result.verdict == Verdict::Pass {
            result.reason +=
                &format!(" These are a sample of its {}, as --quick asks.", job.device.ports.len());
        }
        let wall_seconds = if trials > 0 { start.elapsed().as_secs_f64() } else { 0.0 };
        let is_suspect = is_suspect || result.verdict == Verdict::Fail;
        (CaseResult { trials, repeats, device_seconds, wall_seconds, ..result }, is_suspect)
    }

    fn attempt(&mut self, item: &Item, setup: &Setup) -> Outcome {
        let unrun =
            |result| Outcome { result, trials: Vec::new(), invalid: Vec::new(), health: Default::default() };
        let _reserved = self.schedule.map(|schedule| schedule.reserve(Some(item.case), setup));
        if let Some(failure) = self.disabled.get() {
            return unrun(item.case.unrun(item.ip, Verdict::Error, failure.0.clone()));
        }
        let session = match self.session.get_or_insert_with(|| self.testbed.open(&self.job.device)) {
            _ if self.cancel.is_cancelled() => return unrun(item.interrupted()),
            Err(failure) => return unrun(item.case.unrun(item.ip, Verdict::Error, failure.0.clone())),
            Ok(session) => session.as_mut(),
        };
        let (device, receiver) = (&self.job.device.name, &setup.receiver.port.name);
        debug!("{device}: {} ({}) begins, with {receiver}", item.case.id, item.ip);
        let mut outcome =
            item.case.run_after(setup, session, self.shared_captures.entry(receiver.clone()).or_default());
        let result = &mut outcome.result;
        if self.cancel.is_cancelled() && result.verdict == Verdict::Error {
            result.error = Some(ErrorKind::Interrupted);
        }
        if self.recovery_check && may_disable_a_port(item.case) {
            match recovery::flows_again(setup, session, self.cancel) {
                Ok(note) => result.notes.push(note.into()),
                Err(failure) => {
                    if result.verdict == Verdict::Pass {
                        result.verdict = Verdict::Error;
                    }
                    result.error = None;
                    result.reason = format!("{} {}", result.reason, failure.0);
                    self.disabled.get_or_init(|| failure);
                }
            }
        }
        debug!("{device}: {}: {}", item.case.id, result.verdict);
        outcome
    }

    /// What the session learnt about the device, if it was opened.
    pub fn facts(&self) -> BTreeMap<String, String> {
        self.facts
            .clone()
            .into_iter()
            .chain(self.session.iter().flatten().flat_map(|session| session.facts()))
            .collect()
    }
}

impl CaseRun<'_, '_> {
    fn place(&self, placement: &Placement) -> Result<Setup, Skip> {
        let mut placement = placement.clone();
        placement.without.extend(self.runner.testbed.lost_ports().into_keys());
        self.runner.job.place(self.runner.testbed.lab(), self.item.case, self.item.ip, &placement)
    }

    fn visit(&mut self, setup: Setup) {
        let first = self.attempt(setup);
        self.follow_up(first);
    }

    /// Other roles for `setup`, if one of its testers has been lost.
    fn without_lost_testers(&self, setup: &Setup) -> Option<Setup> {
        let lost = self.runner.testbed.lost_ports();
        let is_lost = |role: &Role| lost.contains_key(&role.port.name);
        let own = if setup.kind == Kind::Nic { &setup.sender } else { &setup.receiver };
        let receiver = (setup.kind == Kind::Switch).then(|| own.port.name.clone());
        let placement = Placement { sender: None, receiver, without: self.bad_senders.clone() };
        (setup.roles().any(is_lost) && !is_lost(own))
            .then(|| self.place(&placement).ok())?
            .filter(|other| !other.roles().any(is_lost))
    }

    fn follow_up(&mut self, first: Attempt) {
        if first.result.verdict == Verdict::Error
            && let Some(setup) = self.without_lost_testers(&first.setup)
        {
            return self.visit(setup);
        }
        let has_testers = first.number.is_some() && !self.runner.testbed.lab().trusts_testers;
        match (first.result.verdict, first.setup.kind) {
            (Verdict::Fail, Kind::Nic) if has_testers => self.trace_nic(first),
            (Verdict::Fail, Kind::Switch) if has_testers => self.trace_switch(first),
            (verdict, _) => self.add_row(first, verdict, None),
        }
    }

    fn attempt(&mut self, setup: Setup) -> Attempt {
        let outcome = self.runner.attempt(self.item, &setup);
        self.count(setup, outcome)
    }

    /// Numbers an attempt, and hands its evidence on.
    fn count(&mut self, setup: Setup, outcome: Outcome) -> Attempt {
        let takes_part =
            |name: &String| outcome.trials.iter().any(|trial| trial.plan.ports().any(|port| port == name));
        let senders = setup.senders().map(|role| role.port.name.clone()).filter(takes_part).collect();
        let (result, (attempts, trials, repeats, seconds)) = (outcome.result.clone(), self.effort);
        let number = (result.trials > 0).then_some(attempts + 1);
        if let Some(number) = number {
            self.effort =
                (number, trials + result.trials, repeats + result.repeats, seconds + result.device_seconds);
            (self.keep)(number, &result, StoredTrials::of(setup.clone(), outcome));
        }
        Attempt { setup, number, result, senders }
    }

    fn add_row(
        &mut self,
        Attempt { setup, number, result, mut senders }: Attempt,
        verdict: Verdict,
        cause: Option<String>,
    ) {
        let port = match setup.kind {
            Kind::Nic => setup.sender.port.name,
            Kind::Switch => self.runner.testbed.lab().switch_port(&setup.receiver.port.name),
        };
        senders.extend(number.map(|_| setup.receiver.port.name));
        self.rows.push((
            Row { testers: senders, verdict, cause, attempt: number, ..Row::new(port, &result) },
            result,
        ));
    }
}
