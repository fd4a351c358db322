//! A lab's device as a bench. Every plan passes the lab's rules here, whoever made it.

use std::collections::{BTreeMap, BTreeSet};
use std::thread;
use std::time::{Duration, Instant};

use crate::switch::Observed;
use rocecheck_core::evidence::Evidence;
use rocecheck_core::lab::{Device, LinkEnd};
use rocecheck_core::plan::Plan;
use rocecheck_core::record::Kind;
use rocecheck_core::testbed::{Bench, TestbedError};
use rocecheck_core::units::Time;
use rocecheck_model::TrialSeeds;
use rocecheck_testbed::CancellationToken;
use rocecheck_testbed::InstrumentsUsed;

use super::conduct::{Conductor, Part, broken};
use super::{Intent, Rack, switch};
use crate::messages::Order;
use crate::session::POLL_INTERVAL;
use crate::shell;

pub fn open<'a>(rack: &'a Rack, device: &Device) -> Box<dyn Bench + 'a> {
    let bench = Box::new(RackBench {
        rack,
        device: device.clone(),
        seeds: TrialSeeds::new(0),
        alone: BTreeSet::new(),
        used: InstrumentsUsed::default(),
    });
    match rack.switch(&device.name).and_then(|switch| switch.adapter.clone()) {
        Some(adapter) => {
            let observed =
                Observed::new(bench, adapter, rack.file.faced_by(&device.name), rack.priority(&device.name));
            Box::new(observed.waiting_with(|time| wait(time, &rack.cancel)))
        }
        None => bench,
    }
}

/// `false` if the run was interrupted.
fn wait(time: Duration, cancel: &CancellationToken) -> bool {
    let start = Instant::now();
    while start.elapsed() < time && !cancel.is_cancelled() {
        thread::sleep(POLL_INTERVAL.min(time));
    }
    !cancel.is_cancelled()
}

struct RackBench<'a> {
    rack: &'a Rack,
    device: Device,
    /// For a reference NIC.
    seeds: TrialSeeds,
    /// The ports on which nobody else had QPs when this case first injected.
    alone: BTreeSet<String>,
    used: InstrumentsUsed,
}

impl<'a> RackBench<'a> {
    /// Whether `plan` has a storm. It is refused if the lab file does not consent to it.
    fn storms(&self, plan: &Plan) -> Result<bool, TestbedError> {
        let Rack { lab, file, .. } = self.rack;
        let quantum = |port: &str| {
            let plug = LinkEnd::Port(port.into());
            lab.neighbours(&plug).next().map_or(Time::ZERO, |(cable, _)| cable.speed.pause_time(1))
        };
        let longest = plan.storms(quantum).iter().map(|storm| storm.length).max();
        match longest.and_then(|length| file.consent.refusal(length)) {
            Some(refusal) => Err(TestbedError(refusal)),
            None => Ok(longest.is_some()),
        }
    }

    /// The ports that `plan` uses, in the order of the file, which is also the order of locking.
    fn parts(&self, plan: &Plan) -> Result<Vec<Part<'a>>, TestbedError> {
        let counted =
            (plan.reads_counters && self.device.kind == Kind::Nic).then_some(self.device.name.as_str());
        let steps = plan.steps.iter().filter_map(|step| plan.port_of(&step.action));
        let used = plan.ends().map(|(_, _, end)| end.port.as_str()).chain(steps);
        let names: BTreeSet<&str> =
            used.chain(plan.taps.iter().map(|tap| tap.port.as_str())).chain(counted).collect();
        let ports = self
            .rack
            .file
            .ports
            .iter()
            .zip(&self.rack.members)
            .filter(|(spec, _)| names.contains(spec.name.as_str()));
        let parts = ports.filter_map(|(spec, member)| {
            let port = self.rack.lab.port(&spec.name)?.clone();
            Some(Part {
                session: member.session()?,
                port,
                next_hop: spec.next_hop,
                counts: counted == Some(&spec.name),
            })
        });
        let unusable = || {
            TestbedError(
                "The plan uses a port that the lab file does not name, or that cannot be used.".into(),
            )
        };
        Some(parts.collect::<Vec<_>>()).filter(|parts| parts.len() == names.len()).ok_or_else(unusable)
    }
}

impl Bench for RackBench<'_> {
    fn facts(&self) -> BTreeMap<String, String> {
        self.used.facts().chain([("Verbs bindings".into(), rdma_shim::BINDINGS.into())]).collect()
    }

    fn begin_case(&mut self) {
        self.seeds.begin_case();
        self.alone.clear();
    }

    fn run(&mut self, plan: &Plan) -> Result<Evidence, TestbedError> {
        let Rack { lab, cancel, intent, .. } = self.rack;
        let Intent::Use { force } = *intent else {
            return Err(TestbedError("A dry run sends nothing.".into()));
        };
        let storms = self.storms(plan)?;
        let mut parts = self.parts(plan)?;
        for part in parts.iter_mut().filter(|_| !force && !plan.steps.is_empty()) {
            if storms || !self.alone.contains(&part.port.name) {
                part.session
                    .order(Order::CheckAlone { traffic: storms })
                    .map_err(|refusal| broken(&refusal))?;
                self.alone.insert(part.port.name.clone());
            }
        }
        // The first reading must not miss the end of the trial before.
        let age = if plan.reads_counters { self.device.counter_age } else { Time::ZERO };
        if !wait(Duration::from_nanos(age.nanos()), cancel) {
            return Err(TestbedError::interrupted());
        }
        Conductor { parts, lab, cancel }.run(plan, self.seeds.next(plan)).inspect(|seen| self.used.note(seen))
    }

    fn recover(&mut self, ports: &[&str]) -> Result<bool, TestbedError> {
        let file = &self.rack.file;
        // Then it is the agent that failed, and not the switch.
        if ports.iter().filter_map(|port| self.rack.member(port)?.session()).any(|session| session.is_lost())
        {
            return Ok(false);
        }
        let commands: Vec<_> =
            ports.iter().filter_map(|port| Some((port, file.cable_of(port)?.0.recover.as_ref()?))).collect();
        for (port, command) in &commands {
            shell::run(command, Some(&switch::folder(file))).map_err(|how| {
                TestbedError(format!("The `recover` command for the cable of {port} {how}."))
            })?;
        }
        Ok(!commands.is_empty())
    }
}
