//! Running a case's trials, and repeating the invalid ones.

use crate::record::Skip;
use crate::roles::Setup;
use crate::{
    CounterSpec, DutSession, EarlyVerdict, End, Evidence, Flow, Operation, Plan, Side, Transport, limit,
};

/// Attempts at one plan before the case is inconclusive.
pub const ATTEMPTS: usize = 5;

/// How a case ends whose every attempt at `plan` was invalid, the `last` for this reason.
pub fn all_invalid(plan: &Plan, last: &str) -> EarlyVerdict {
    EarlyVerdict::Inconclusive(format!(
        "{ATTEMPTS} attempts at \"{}\" were invalid; in the last, {last}. Less busy hosts would settle it.",
        plan.label
    ))
}

/// Evidence that nothing disturbed must have a part for everything in its `plan`.
pub fn require_whole(plan: &Plan, evidence: &Evidence) -> Result<(), EarlyVerdict> {
    let is_whole = evidence.connections.len() == plan.flows.len()
        && evidence.flows.len() == plan.flows.len()
        && evidence.steps.len() == plan.steps.len()
        && evidence.captures.len() == plan.capture_specs.len();
    if is_whole || evidence.disturbance.is_some() {
        Ok(())
    } else {
        Err(EarlyVerdict::Error("The testbed returned evidence that does not match the plan.".into()))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Trial {
    pub plan: Plan,
    pub evidence: Evidence,
}

/// An attempt whose stimulus or instrument was invalid. It is kept, but no judge sees it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InvalidTrial {
    pub reason: String,
    pub trial: Trial,
}

/// The trials in which a case only listened. The case that follows it in the same session takes them over
/// if it has the same plans, since a second wait would show nothing new.
#[derive(Debug, Default)]
pub struct SharedCapture {
    pub(crate) case: &'static str,
    pub(crate) trials: Vec<Trial>,
}

pub struct Trials<'a> {
    session: &'a mut dyn DutSession,
    shared_capture: Vec<Trial>,
    pub(crate) valid: Vec<Trial>,
    /// How many of those belong to a search, and so to no judge.
    searched: usize,
    pub(crate) invalid: Vec<InvalidTrial>,
    pub(crate) taken_over: Vec<String>,
    /// The length of those that ran in the session.
    pub(crate) seconds: f64,
    /// What the size of a plan is reckoned from, if there is a limit on it.
    setup: Option<&'a Setup>,
    /// The memory that the evidence takes.
    bytes: f64,
    /// The greatest share of the limit that a plan asked for. Above 1, that plan did not count.
    pub(crate) reach: f64,
}

impl<'a> Trials<'a> {
    pub fn new(session: &'a mut dyn DutSession) -> Self {
        Self {
            session,
            shared_capture: Vec::new(),
            valid: Vec::new(),
            searched: 0,
            invalid: Vec::new(),
            taken_over: Vec::new(),
            seconds: 0.0,
            setup: None,
            bytes: 0.0,
            reach: 0.0,
        }
    }

    pub(crate) fn limited(
        session: &'a mut dyn DutSession,
        setup: &'a Setup,
        shared_capture: Vec<Trial>,
    ) -> Self {
        Self { shared_capture, setup: Some(setup), ..Self::new(session) }
    }

    pub fn so_far(&self) -> &[Trial] {
        &self.valid[self.searched..]
    }

    /// Keeps the trials so far as evidence, and out of what follows.
    pub(crate) fn set_aside(&mut self) {
        self.searched = self.valid.len();
    }

    /// Runs `plan` until the hosts keep time and the captures lose nothing.
    pub fn run(&mut self, plan: &Plan) -> Result<&Trial, EarlyVerdict> {
        self.run_unless_invalid(plan, |_| None)
    }

    /// Like [`Self::run`], with one more test of the stimulus. It must never look for a wanted result.
    pub fn run_unless_invalid(
        &mut self,
        plan: &Plan,
        invalid: impl Fn(&Trial) -> Option<String>,
    ) -> Result<&Trial, EarlyVerdict> {
        let plan =
            &self.setup.map_or_else(|| plan.clone(), |setup| plan.clone().with_priorities(&setup.profile));
        let serves = |trial: &Trial| trial.plan == *plan && invalid(trial).is_none();
        if let Some(place) = self.shared_capture.iter().position(serves) {
            self.taken_over.push(plan.label.clone());
            return Ok(self.valid.push_mut(self.shared_capture.remove(place)));
        }
        if let Some(reason) = self.setup.and_then(|setup| overridden_class(setup, plan)) {
            return Err(EarlyVerdict::Skip(Skip::lab_lacks(reason)));
        }
        let mut last = String::new();
        let too_large = || {
            EarlyVerdict::Skip(Skip::lab_lacks(
                "There are too many messages or frames to keep the time of each.",
            ))
        };
        for _ in 0..ATTEMPTS {
            self.reach =
                self.reach.max(self.setup.map_or(0.0, |setup| limit::share(plan, setup, self.bytes)));
            if self.reach > 1.0 {
                return Err(too_large());
            }
            let evidence = self.session.run(plan).map_err(|failure| EarlyVerdict::Error(failure.0))?;
            let age = |spec: &CounterSpec| Some(self.setup?.role(&spec.port).port.instruments.counter_age);
            // The testers' counters are waited for before the plan and after it.
            let waited = plan.counter_specs.iter().filter_map(age).max().unwrap_or_default() * 2;
            self.seconds += (plan.duration + waited).seconds();
            self.bytes += evidence.bytes();
            // Another attempt would have as many.
            if evidence.flows.iter().any(|traffic| traffic.binned.is_some()) {
                self.reach = f64::INFINITY;
                return Err(too_large());
            }
            require_whole(plan, &evidence)?;
            let trial = Trial { plan: plan.clone(), evidence };
            let Some(reason) = trial.instrument_fault().or_else(|| invalid(&trial)) else {
                return Ok(self.valid.push_mut(trial));
            };
            last.clone_from(&reason);
            self.invalid.push(InvalidTrial { reason, trial });
        }
        Err(all_invalid(plan, &last))
    }
}

/// Why a QP of `plan` would not get the class that the case means to try.
fn overridden_class(setup: &Setup, plan: &Plan) -> Option<String> {
    overridden_dscp(setup, plan).or_else(|| overridden_pcp(setup, plan))
}

/// The end of `flow` that sends its data. That of a READ comes from its responder.
fn source(flow: &Flow) -> (&End, Side) {
    if flow.operation == Operation::Read {
        (&flow.to, Side::Responder)
    } else {
        (&flow.from, Side::Requester)
    }
}

/// It matters only where queues are chosen by the tag, and the case pauses one or has two compete.
fn overridden_pcp(setup: &Setup, plan: &Plan) -> Option<String> {
    let pauses = plan.steps.iter().any(|step| step.action.pfc().is_some());
    let competes = plan
        .flows
        .iter()
        .filter(|flow| flow.load.count > 1)
        .any(|flow| flow.class.dscp() != plan.flows[0].class.dscp());
    plan.flows.iter().filter(|flow| flow.posts() && setup.profile.trusts_pcp() && (pauses || competes)).find_map(|flow| {
        let (end, side) = source(flow);
        let forced = setup.role(&end.port).port.vlan?.forced_pcp.filter(|&forced| forced != flow.pcp_of(side))?;
        Some(format!(
            "The case needs packets with PCP {}, and {} is SoftRoCE, whose tags all carry {forced}. Use an offloading NIC.",
            flow.pcp_of(side),
            end.port
        ))
    })
}

fn overridden_dscp(setup: &Setup, plan: &Plan) -> Option<String> {
    let connected = |flow: &&Flow| flow.posts() && flow.transport != Transport::Ud && !flow.through_cm;
    plan.flows.iter().filter(connected).find_map(|flow| {
        let (end, side) = source(flow);
        setup.role(&end.port).port.cannot_connect_with(flow.class_of(side).dscp())
    })
}

impl Trial {
    fn instrument_fault(&self) -> Option<String> {
        let (plan, evidence) = (&self.plan, &self.evidence);
        if evidence.disturbance.is_some() {
            return evidence.disturbance.clone();
        }
        if let Some(capture) = evidence.captures.iter().find(|capture| capture.drops > 0) {
            return Some(format!("the capture on {} dropped {} frames", capture.port, capture.drops));
        }
        if plan.steps.iter().zip(&evidence.steps).any(|(step, times)| times.len() != step.count as usize) {
            return Some("a host ran out of time for its crafted frames".into());
        }
        // Such a flow has lost nothing and left nothing waiting, which a judge would take for an answer.
        let mut flows = plan.flows.iter().zip(&evidence.flows);
        if let Some((flow, _)) = flows.find(|(flow, traffic)| flow.posts() && traffic.posted.is_empty()) {
            return Some(format!("{} posted no message on one of its flows", flow.from.port));
        }
        let tolerated = plan.tolerated_lag.filter(|tolerated| evidence.lag > *tolerated)?;
        Some(format!("a host fell {} behind, where {tolerated} is tolerable", evidence.lag))
    }
}
