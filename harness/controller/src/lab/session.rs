//! A lab's device as a session. Every plan passes the lab's rules here, whoever made it.

use std::borrow::Borrow;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures_util::future::{join_all, try_join_all};
use rocecheck_agent::protocol::Request;
use rocecheck_agent::shell;
use rocecheck_core::record::Kind;
use rocecheck_core::{
    Counters, Device, DutSession, Evidence, Metric, Plan, Port, TestbedError, TrialSeeds, UplinkEnd, health,
};
use rocecheck_devices::lab_terms;
use tokio::time::sleep;
use tracing::debug;

use super::{Controller, Intent, switch};
use crate::switch::{AGE_MARGIN, Observed};
use crate::trial::{Participant, run_trial};
use crate::{RUNTIME, workers};

pub fn open<'a>(
    controller: impl Borrow<Controller> + 'a,
    device: &Device,
    seed: u64,
    mut facts: BTreeMap<String, String>,
) -> Box<dyn DutSession + 'a> {
    let (lab, name): (&Controller, _) = (controller.borrow(), &device.name);
    let adapter = lab.switch(name).and_then(|switch| switch.adapter.clone());
    let (faced, priority, cancel) = (lab.file.faced_by(name), lab.priority(name), lab.cancel.clone());
    facts.insert("Verbs bindings".into(), rdma_shim::BINDINGS.into());
    let (device, seeds, has_adapter) = (device.clone(), TrialSeeds::new(seed), adapter.is_some());
    let (case, used) = Default::default();
    let session = Box::new(LabSession { controller, device, has_adapter, seeds, case, used, facts });
    let Some(adapter) = adapter else { return session };
    let wait =
        move |time| RUNTIME.block_on(cancel.run_until_cancelled(async { sleep(time).await })).is_some();
    Box::new(Observed::new(session, adapter, faced, priority).waiting_with(wait))
}

struct LabSession<C> {
    controller: C,
    device: Device,
    has_adapter: bool,
    /// For emulated devices.
    seeds: TrialSeeds,
    case: CaseState,
    /// Each job of the instruments so far, with the ways in which it was done.
    used: BTreeMap<String, BTreeSet<String>>,
    facts: BTreeMap<String, String>,
}

#[derive(Default)]
struct CaseState {
    /// The ports on which nobody else had QPs when the case first injected.
    idle: BTreeSet<String>,
    /// The counters of each port from before its first trial.
    before: Counters,
}

impl Controller {
    /// The hosts of the ports called `names`, each with those ports in the order of the file.
    fn participants(&self, names: &BTreeSet<&str>) -> Option<Vec<Participant<'_>>> {
        let mut hosts = BTreeMap::new();
        for spec in self.file.ports.iter().filter(|spec| names.contains(spec.name.as_str())) {
            let agent = self.agents.get(&spec.host)?;
            let blank = || Participant { agent, ports: Vec::new(), counted: None };
            let host = hosts.entry(&spec.host).or_insert_with(blank);
            host.ports.push(self.lab.port(&spec.name)?.clone());
        }
        (hosts.values().map(|host| host.ports.len()).sum::<usize>() == names.len())
            .then(|| hosts.into_values().collect())
    }

    /// The counters of the ports called `names`. Those of a host that does not answer are missing.
    async fn counters(&self, names: &BTreeSet<&str>) -> Counters {
        let read = async |host: Participant<'_>| {
            let node = host.agent.read(interfaces(&host), false).await.ok()?;
            let of_port = |port: &Port| {
                Some((
                    port.name.clone(),
                    lab_terms::counters(&node.port(&port.netdev)?.readings, self.priority(&port.name)),
                ))
            };
            Some(host.ports.iter().filter_map(of_port).collect::<Vec<_>>())
        };
        join_all(self.participants(names).into_iter().flatten().map(read))
            .await
            .into_iter()
            .flatten()
            .flatten()
            .collect()
    }
}

fn interfaces(host: &Participant<'_>) -> Vec<String> {
    host.ports.iter().map(|port| port.netdev.clone()).collect()
}

impl<C: Borrow<Controller>> LabSession<C> {
    async fn trial(&mut self, plan: &Plan) -> Result<Evidence, TestbedError> {
        let controller: &Controller = self.controller.borrow();
        let Intent::Use { force } = controller.intent else {
            return Err(TestbedError("A dry run sends nothing.".into()));
        };
        let longest_storm = plan.storms().map(|storm| storm.length).max();
        if let Some(refusal) = longest_storm.and_then(|length| controller.file.consent.refusal(length)) {
            return Err(TestbedError(refusal));
        }

        let mut names: BTreeSet<&str> =
            plan.ports().chain(plan.capture_specs.iter().map(|spec| spec.port.as_str())).collect();
        names.extend(plan.counter_specs.iter().map(|spec| spec.port.as_str()));
        let counted = match self.device.kind {
            _ if !plan.reads_counters || self.has_adapter || self.device.counters.is_empty() => None,
            Kind::Nic => self.device.parts.first().map(String::as_str),
            // Without an adapter, only a switch that is emulated inside a host has counters.
            Kind::Switch => names.first().copied(),
        };
        names.extend(counted);
        let unusable = "The plan uses a port that the lab file does not name, or that cannot be used.";
        let mut hosts = controller.participants(&names).ok_or_else(|| TestbedError(unusable.into()))?;
        for host in &mut hosts {
            host.counted = host.ports.iter().position(|port| Some(port.name.as_str()) == counted);
        }

        let traffic = longest_storm.is_some();
        if !force
            && !plan.steps.is_empty()
            && (traffic || names.iter().any(|name| !self.case.idle.contains(*name)))
        {
            let checks = hosts
                .iter()
                .map(|host| host.agent.command(Request::CheckIdle { interfaces: interfaces(host), traffic }));
            try_join_all(checks).await.map_err(|refusal| TestbedError(refusal.to_string()))?;
            self.case.idle.extend(names.iter().map(|&name| name.into()));
        }
        // The first reading must not miss the end of the trial before.
        let testers = plan.counter_specs.iter().filter_map(|spec| controller.lab.port(&spec.port));
        let ages = testers
            .map(|port| port.instruments.counter_age)
            .chain(plan.reads_counters.then_some(self.device.counter_age));
        if let Some(age) = ages.max() {
            sleep(Duration::from_nanos(age.nanos())).await;
        }
        names.retain(|name| !self.case.before.contains_key(*name));
        self.case.before.extend(controller.counters(&names).await);

        debug!("{}: trial {:?}, {} long", self.device.name, plan.label, plan.duration);
        let ran = run_trial(&hosts, plan, controller.lab.skew, self.seeds.next(plan)).await;
        ran.map_err(|error| TestbedError(error.to_string()))
    }
}

impl<C: Borrow<Controller>> DutSession for LabSession<C> {
    fn facts(&self) -> BTreeMap<String, String> {
        let used = self.used.iter().map(|(job, ways)| (job.clone(), Vec::from_iter(ways.clone()).join(", ")));
        used.chain(self.facts.clone()).collect()
    }

    fn begin_case(&mut self) {
        self.seeds.begin_case();
        self.case = CaseState::default();
    }

    fn run(&mut self, plan: &Plan) -> Result<Evidence, TestbedError> {
        let cancel = self.controller.borrow().cancel.clone();
        let ran = RUNTIME.block_on(cancel.run_until_cancelled(self.trial(plan)));
        match ran {
            Some(Ok(evidence)) => {
                for (job, way) in evidence.instruments.clone() {
                    self.used.entry(job).or_default().insert(way);
                }
                Ok(evidence)
            }
            Some(Err(error)) if !cancel.is_cancelled() => Err(error),
            _ => Err(TestbedError::interrupted()),
        }
    }

    fn health(&mut self) -> Counters {
        let (controller, before): (&Controller, _) = (self.controller.borrow(), &self.case.before);
        let names = before.keys().map(String::as_str).collect();
        let after = RUNTIME.block_on(controller.cancel.run_until_cancelled(controller.counters(&names)));
        health::growth(before, &after.unwrap_or_default())
    }

    fn uplinks(&mut self) -> Vec<[UplinkEnd; 2]> {
        let controller: &Controller = self.controller.borrow();
        let (mut uplinks, priority) = (controller.file.uplinks(), controller.priority(&self.device.name));
        let read = |spec: &rocecheck_labfile::Switch| {
            let own = uplinks.iter().flatten().filter(|end| end.switch == spec.name);
            let ports = Some(Vec::from_iter(own.filter_map(|end| end.port.clone())))
                .filter(|ports| !ports.is_empty())?;
            let switch = controller.switch(&spec.name)?;
            let age = Duration::try_from_secs_f64(switch.node.as_ref()?.counter_age * AGE_MARGIN).ok()?;
            RUNTIME.block_on(controller.cancel.run_until_cancelled(async { sleep(age).await }))?;
            Some((spec.name.clone(), switch.adapter.clone()?.read(&ports).ok()?))
        };
        let nodes = BTreeMap::from_iter(
            workers::map(&controller.file.switches, workers::FAN_OUT, read).into_iter().flatten(),
        );
        for end in uplinks.iter_mut().flatten() {
            let Some(state) =
                nodes.get(&end.switch).zip(end.port.as_ref()).and_then(|(node, port)| node.port(port))
            else {
                continue;
            };
            let counts = lab_terms::counters(&state.readings, priority);
            [end.sent, end.received] =
                [Metric::TxPackets, Metric::RxPackets].map(|metric| counts.get(&metric).copied());
        }
        uplinks
    }

    fn recover(&mut self, ports: &[&str]) -> Result<bool, TestbedError> {
        let controller: &Controller = self.controller.borrow();
        let (file, hosts) = (&controller.file, controller.participants(&ports.iter().copied().collect()));
        // Then it is the agent that failed, and not the switch.
        if hosts.into_iter().flatten().any(|host| host.agent.is_lost()) {
            return Ok(false);
        }
        let commands: Vec<_> =
            ports.iter().filter_map(|port| Some((port, file.cable_of(port)?.0.recover.as_ref()?))).collect();
        for (port, command) in &commands {
            debug!("running the `recover` command for the cable of {port}");
            shell::run(command, Some(&switch::folder(file))).map_err(|how| {
                TestbedError(format!("The `recover` command for the cable of {port} {how}."))
            })?;
        }
        Ok(!commands.is_empty())
    }
}
