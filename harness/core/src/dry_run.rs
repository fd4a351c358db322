//! What a case would send, found without a lab: for consent, dry runs and skips.

use std::collections::BTreeMap;

use rocecheck_frames::{Address, Mac};

use crate::case::Case;
use crate::checks::Stop;
use crate::evidence::{Arrival, Capture, Connection, Endpoint, Evidence, Traffic};
use crate::plan::{Action, Flow, Load, Plan, Step, Transport};
use crate::record::Skip;
use crate::roles::Setup;
use crate::testbed::{Bench, TestbedError};
use crate::trials::Trials;
use crate::units::Time;

/// A stream of PFC frames that keeps priorities paused without a break.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Storm {
    /// The step of the plan that sends it.
    pub step: usize,
    /// The port that sends it.
    pub port: String,
    /// Bit n says that priority n is paused.
    pub priorities: u8,
    /// From its first frame until the next would be due.
    pub length: Time,
    /// Whether the next step ends it with a frame that resumes.
    pub released: bool,
}

impl Plan {
    /// Its storms. `quantum` gives the length of one pause quantum on a port.
    pub fn storms(&self, quantum: impl Fn(&str) -> Time) -> Vec<Storm> {
        let storm = |(index, step): (usize, &Step)| {
            let Action::Pfc { port, frame } = &step.action else { return None };
            let lasts = quantum(port) * frame.quanta.into_iter().max()?.into();
            let resumes = |next: &Step| {
                matches!(&next.action, Action::Pfc { port: from, frame: ending }
                    if from == port && ending.enable == frame.enable && ending.quanta == [0; 8])
            };
            (step.every > Time::ZERO && step.every <= lasts).then(|| Storm {
                step: index,
                port: port.clone(),
                priorities: frame.enable,
                length: step.every * step.count,
                released: self.steps.get(index + 1).is_some_and(resumes),
            })
        };
        self.steps.iter().enumerate().filter_map(storm).collect()
    }
}

/// What a case sends to a device that takes any number of datagrams, and does nothing else. A search for what
/// a queue holds then goes as far as it ever does.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DryRun {
    /// Its storms, in order.
    pub storms: Vec<Storm>,
    /// The ports that send PFC, each with whether any of it lies outside a storm and its release.
    pub pausing: BTreeMap<String, bool>,
    /// The most messages that one QP has outstanding.
    pub deepest: u32,
    /// Why it is skipped, if it finds that before its first trial.
    pub skip: Option<Skip>,
}

impl DryRun {
    /// Runs the experiment of `case` on hosts that keep perfect time and capture nothing.
    pub fn of(case: &Case, setup: &Setup) -> Self {
        let mut bench = DryRunBench::new(setup);
        let mut trials = Trials::limited(&mut bench, setup, Vec::new());
        // How it ends after a trial does not matter, since no device took part.
        if let (Err(Stop::Skip(skip)), []) = (case.conduct(setup, &mut trials), trials.so_far()) {
            bench.seen.skip = Some(skip);
        }
        bench.seen
    }
}

pub(crate) struct DryRunBench<'a> {
    setup: &'a Setup,
    seen: DryRun,
}

impl<'a> DryRunBench<'a> {
    pub(crate) fn new(setup: &'a Setup) -> Self {
        Self { setup, seen: DryRun::default() }
    }
}

impl Bench for DryRunBench<'_> {
    fn facts(&self) -> BTreeMap<String, String> {
        BTreeMap::new()
    }

    fn begin_case(&mut self) {}

    fn run(&mut self, plan: &Plan) -> Result<Evidence, TestbedError> {
        let setup = self.setup;
        let role =
            |port: &str| setup.senders().find(|role| role.port.name == port).unwrap_or(&setup.receiver);
        let storms = plan.storms(|port| role(port).speed.pause_time(1));
        for (index, step) in plan.steps.iter().enumerate() {
            if let Action::Pfc { port, .. } = &step.action {
                let held = |storm: &Storm| storm.released && (storm.step..=storm.step + 1).contains(&index);
                *self.seen.pausing.entry(port.clone()).or_default() |= !storms.iter().any(held);
            }
        }
        self.seen.storms.extend(storms);
        let depths = plan.flows.iter().map(|flow| flow.load.window.min(flow.load.count));
        self.seen.deepest = depths.fold(self.seen.deepest, u32::max);

        let nobody = Endpoint::phantom(Address { mac: Mac([0; 6]), ip: [0; 4].into() }, 0);
        let started = |flow: &Flow| {
            let Load { start, every, burst, count, .. } = flow.load;
            if flow.transport != Transport::Ud || count == u32::MAX {
                return Traffic { posted: vec![start], ..Traffic::default() };
            }
            let posted: Vec<Time> =
                (0..count).map(|message| start + every * (message / burst.max(1))).collect();
            let arrivals =
                (0..count).map(|message| Arrival { at: plan.duration, message, class: None }).collect();
            Traffic { completed: posted.clone(), posted, arrivals, ..Traffic::default() }
        };
        let on_time = |step: &Step| (0..step.count).map(|index| step.due(index)).collect();
        Ok(Evidence {
            connections: vec![Connection { requester: nobody, responder: nobody }; plan.flows.len()],
            flows: plan.flows.iter().map(started).collect(),
            steps: plan.steps.iter().map(on_time).collect(),
            captures: vec![Capture::default(); plan.taps.len()],
            ..Evidence::default()
        })
    }
}
