//! The `model` testbed: the reference devices and simulated hosts, in virtual time.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use rand::{Rng, SeedableRng};
use rocecheck_core::{
    CaptureLevel, Connection, CounterSpec, Counters, Device, DutSession, End, Endpoint, Evidence,
    Instruments, LinkEnd, PauseSource, Plan, Proof, Testbed, TestbedError, Time, Topology, Transport,
    TrialSeeds, UplinkEnd,
};
use rocecheck_devices::nic::Family;
use rocecheck_frames::Qpn;
use rocecheck_labfile::LabFile;

use crate::Random;
use crate::fabric::Fabric;
use crate::fault_flag::{FaultFlag, FaultFlags};
use crate::host::{FIRST_QP, Host, TrialContext};
use crate::observe::{self, Medium, Observed};
use crate::reference::{Behaviour, HostModel, OverrideError};

const HOST_MODEL: HostModel = HostModel {
    single_host: None,
    mtu: 4096,
    instruments: Instruments {
        capture_level: CaptureLevel::RoceAndPfc,
        injection_attested: true,
        proof: Proof::NONE,
        pauses: PauseSource::Host,
        sniffer: false,
        paces_storms: false,
        longest_storm: Time::NEVER,
        queue_depth: u32::MAX,
        counters: Vec::new(),
        counter_age: Time::ms(10),
        phantoms: Vec::new(),
        can_stall: true,
        stall_buffer: 0,
        completes_early: false,
        completion_resolution: Time::ns(20),
        capture_resolution: Time::ns(20),
        least_frame_gap: Time::ns(1_600),
        least_message_gap: Time::ns(50),
        latency: Time::us(3),
    },
    // Twenty metres.
    cable_delay: Time::ns(100),
    skew: Time::us(50),
    counter_age: Time::ms(10),
    real: &[],
    emulated: &["The hosts, their RoCE transport and their instruments", "The cables, and time itself"],
};

fn host_model(behaviour: &Behaviour) -> HostModel {
    let mut host_model = HOST_MODEL;
    (host_model.mtu, host_model.instruments.latency) = (behaviour.nic.mtu, behaviour.nic.latency);
    host_model
}

/// Needs no root, no QEMU and no RDMA library. A seed repeats a run exactly.
#[derive(Debug)]
pub struct ModelTestbed {
    lab: Topology,
    behaviour: Behaviour,
    seed: u64,
    /// Whether the NICs silently drop the PFC frames that their hosts build.
    drops_host_pfc: bool,
    /// Those of a lab file.
    uplinks: Vec<[UplinkEnd; 2]>,
}

impl ModelTestbed {
    pub fn new(behaviour: Behaviour, seed: u64) -> Self {
        Self {
            lab: behaviour.lab(&host_model(&behaviour)),
            behaviour,
            seed,
            drops_host_pfc: false,
            uplinks: Vec::new(),
        }
    }

    /// The topology of `file`, built from reference devices. A cable without a speed gets that of `behaviour`.
    pub fn of_file(file: &LabFile, mut behaviour: Behaviour, seed: u64) -> Result<Self, OverrideError> {
        let host_model = host_model(&behaviour);
        let mut lab = behaviour.lab_of(file, &host_model)?;
        behaviour.add_devices(file, &host_model, &mut lab)?;
        Ok(Self { lab, behaviour, seed, drops_host_pfc: false, uplinks: file.uplinks() })
    }

    pub fn behaviour(&self) -> &Behaviour {
        &self.behaviour
    }

    /// Gives the hosts NICs of `families` in turn, with the instruments that a lab would get from each.
    pub fn equip(&mut self, families: &[&Family]) {
        let hosts: BTreeSet<String> = self.lab.ports.iter().map(|port| port.host.clone()).collect();
        let (families, mut instruments) =
            (BTreeMap::from_iter(hosts.iter().zip(families.iter().cycle())), BTreeMap::new());
        for port in &mut self.lab.ports {
            let Some(family) = families.get(&port.host) else { return };
            let (offered, own) = (family.instruments(family.offers, true), &mut port.instruments);
            let (phantoms, latency) = (std::mem::take(&mut own.phantoms), own.latency.max(offered.latency));
            *own = Instruments { phantoms, latency, ..offered };
            family.limit(port);
            instruments.insert(&port.name, &port.instruments);
        }
        for device in &mut self.lab.devices {
            for own in device.parts.iter().filter_map(|name| instruments.get(name)) {
                device.counters.retain(|&metric| own.counts(metric));
                device.counter_age = own.counter_age;
            }
        }
    }

    /// Has every NIC silently drop the PFC frames that its host builds. No source says whether real ones do.
    pub fn drop_host_pfc(&mut self) {
        self.drops_host_pfc = true;
        self.lab.ports.iter_mut().for_each(|port| port.instruments.injection_attested = false);
    }

    /// Runs `plan` on the whole lab, with `media` before some ends of its cables, and reads every port at two times.
    pub fn observe(
        &self,
        plan: &Plan,
        media: Vec<(usize, Box<dyn Medium>)>,
        times: [Time; 2],
    ) -> Result<[Vec<Observed>; 2], TestbedError> {
        let mut session = ModelSession::new(self, self.lab.clone());
        let observed = session.play(plan, |mut trial, _| {
            media.into_iter().try_for_each(|(end, medium)| trial.fabric.dim(end, medium))?;
            Some(times.map(|time| {
                trial.run_until(time);
                observe::ports(&self.lab, &trial.fabric, time)
            }))
        });
        observed?.ok_or_else(|| TestbedError("The model's lab has no such end of a cable.".into()))
    }
}

impl Testbed for ModelTestbed {
    fn lab(&self) -> &Topology {
        &self.lab
    }

    fn lab_mut(&mut self) -> &mut Topology {
        &mut self.lab
    }

    fn open(&self, device: &Device) -> Result<Box<dyn DutSession + '_>, TestbedError> {
        let mut lab = self.lab.around(device);
        // Its testers may have faults of their own.
        lab.devices.extend(self.lab.devices.iter().filter(|other| other.name != device.name).cloned());
        Ok(Box::new(ModelSession::new(self, lab)))
    }
}

struct ModelSession<'a> {
    testbed: &'a ModelTestbed,
    whole: Rc<Topology>,
    /// The part of it that is simulated, and the switch if that is all.
    lab: Rc<Topology>,
    switch: Option<String>,
    uplinks: Vec<[UplinkEnd; 2]>,
    seeds: TrialSeeds,
    /// The devices as the case's previous trial left them, and its length.
    last: Option<(Fabric, Time)>,
}

impl<'a> ModelSession<'a> {
    fn new(testbed: &'a ModelTestbed, lab: Topology) -> Self {
        let (whole, mut uplinks) = (Rc::new(lab), testbed.uplinks.clone());
        uplinks.retain(|[one, _]| whole.neighbours(&LinkEnd::Switch(one.switch.clone())).next().is_some());
        // A switch without an adapter shows no counters.
        let zero = (!testbed.behaviour.black_box).then_some(0);
        uplinks.iter_mut().flatten().for_each(|end| (end.sent, end.received) = (zero, zero));
        Self {
            testbed,
            lab: whole.clone(),
            whole,
            switch: None,
            uplinks,
            seeds: TrialSeeds::new(testbed.seed),
            last: None,
        }
    }

    /// In a large lab, a plan that stays on one switch has only that simulated.
    fn narrow_to(&mut self, plan: &Plan) {
        let watched = plan
            .capture_specs
            .iter()
            .map(|spec| &spec.port)
            .chain(plan.counter_specs.iter().map(|spec| &spec.port));
        let mut switches = BTreeSet::from_iter(plan.ports().chain(watched.map(String::as_str)))
            .into_iter()
            .map(|port| self.whole.switch_of(port));
        let switch =
            switches.next().flatten().filter(|&first| switches.all(|other| other == Some(first))).cloned();
        if switch != self.switch {
            self.lab = switch.as_ref().map_or(self.whole.clone(), |switch| {
                let mut part = self.whole.on_switch(switch);
                let is_here = |name: &String| name == switch || part.port(name).is_some();
                let devices = self
                    .whole
                    .devices
                    .iter()
                    .enumerate()
                    .filter(|(place, device)| *place == 0 || device.parts.iter().any(is_here));
                part.devices = devices.map(|(_, device)| device.clone()).collect();
                part.into()
            });
            (self.switch, self.last) = (switch, None);
        }
    }

    fn count_uplinks(&mut self, fabric: &Fabric, now: Time) {
        let between_switches = self
            .lab
            .cables
            .iter()
            .enumerate()
            .filter(|(_, cable)| cable.ends.iter().all(|end| matches!(end, LinkEnd::Switch(_))));
        let ends = between_switches.flat_map(|(cable, _)| [2 * cable, 2 * cable + 1]);
        for (own, end) in self.uplinks.iter_mut().flatten().zip(ends) {
            let queues = fabric.look_at(now, end).1.queues;
            own.sent = own.sent.map(|sum| sum + queues.iter().map(|queue| queue.tx_packets).sum::<u64>());
            own.received =
                own.received.map(|sum| sum + queues.iter().map(|queue| queue.rx_packets).sum::<u64>());
        }
    }

    /// Sets `plan` up on devices that are fresh but for their fired watchdogs, and hands it to `script` to run.
    fn play<T>(
        &mut self,
        plan: &Plan,
        script: impl FnOnce(Trial<'_>, &mut Random) -> T,
    ) -> Result<T, TestbedError> {
        let misfit =
            || TestbedError("The plan names a port or an address that the model's lab lacks.".into());
        plan.check().map_err(|problem| TestbedError::sentence(&problem))?;
        // What an agent would refuse is refused here, so that the self-test finds it.
        for cable in &self.lab.cables {
            for end in &cable.ends {
                let LinkEnd::Port(port) = end else { continue };
                plan.check_pauses(port, cable.speed, Time::NEVER)
                    .map_err(|problem| TestbedError::sentence(&problem))?;
            }
        }
        let mut random = Random::seed_from_u64(self.seeds.next(plan));
        let plan = &self.with_true_classes(plan);
        let mut fabric =
            Fabric::new(&self.lab, &self.testbed.behaviour, random.random()).ok_or_else(misfit)?;
        self.last.take().into_iter().for_each(|(earlier, length)| fabric.follow(&earlier, length));
        let (connections, fault_flags) =
            (self.connections(plan).ok_or_else(misfit)?, self.transport_fault_flags());
        let context = TrialContext {
            lab: &self.lab,
            plan,
            connections: &connections,
            fault_flags: &fault_flags,
            pause: self.sure_pause(),
            drops_host_pfc: self.testbed.drops_host_pfc,
        };
        let names: BTreeSet<&str> = self.lab.ports.iter().map(|port| port.host.as_str()).collect();
        let host_of: Vec<usize> =
            self.lab.ports.iter().map(|port| names.range(..port.host.as_str()).count()).collect();
        let hosts: Vec<Host<'_>> = names
            .iter()
            .map(|name| Host::new(&context, name, &mut fabric, Random::from_rng(&mut random)))
            .collect();
        Ok(script(Trial { fabric, hosts, host_of }, &mut random))
    }

    fn connections(&self, plan: &Plan) -> Option<Vec<Connection>> {
        let connect = |(index, flow): (usize, &rocecheck_core::Flow)| {
            let endpoint = |end: &End, side: u32| {
                let port = self.lab.port(&end.port)?;
                Some(match end.phantom {
                    Some(peer) => Endpoint::phantom(port.phantoms(flow.ip).nth(peer)?, index),
                    None => Endpoint {
                        qp: Qpn(FIRST_QP + 2 * index as u32 + side),
                        ..Endpoint::phantom(port.address(flow.ip)?, index)
                    },
                })
            };
            Some(Connection { requester: endpoint(&flow.from, 0)?, responder: endpoint(&flow.to, 1)? })
        };
        plan.flows.iter().enumerate().map(connect).collect()
    }

    /// The plan with the classes that the QPs really send with. The request of RDMA CM carries the initiator's
    /// default TOS, and both QPs take that. Then each NIC has its say.
    fn with_true_classes(&self, plan: &Plan) -> Plan {
        let mut plan = plan.clone();
        for flow in plan.flows.iter_mut().filter(|flow| flow.through_cm) {
            flow.class = self.testbed.behaviour.cm_tos(&self.lab, &flow.from.port);
            flow.reply_class = flow.class;
        }
        for flow in &mut plan.flows {
            let sent = |end: &End, asked| match self.lab.port(&end.port).filter(|_| end.phantom.is_none()) {
                None => asked,
                Some(port) if flow.transport == Transport::Ud => port.classes.datagram_ecn.applied_to(asked),
                Some(port) => {
                    let is_tested = self.lab.devices.iter().any(|device| device.parts.contains(&port.name));
                    let forced = if is_tested { self.testbed.behaviour.nic.forced_class } else { None };
                    port.classes.connected_ecn.applied_to(forced.or(port.classes.forced).unwrap_or(asked))
                }
            };
            let class = if flow.is_crafted() { flow.class } else { sent(&flow.from, flow.class) };
            (flow.class, flow.reply_class) = (class, sent(&flow.to, flow.reply_class));
        }
        plan
    }

    fn sure_pause(&self) -> Time {
        let all = self.testbed.behaviour.all_settings();
        let per_frame = [
            FaultFlag::TimersAdd,
            FaultFlag::IgnoresRefresh,
            FaultFlag::QuantaLoseTopBit,
            FaultFlag::WatchdogFlaps,
        ];
        let sound =
            per_frame.into_iter().all(|fault_flag| all.iter().all(|settings| !settings.has(fault_flag)));
        let longest = self.lab.cables.iter().map(|cable| cable.speed.longest_pause()).min().filter(|_| sound);
        longest
            .unwrap_or_default()
            .scaled(all.iter().map(|settings| settings.pause_scale).fold(f64::INFINITY, f64::min))
    }

    fn transport_fault_flags(&self) -> Vec<FaultFlags> {
        let device = |name| self.lab.devices.iter().find(|device| device.parts.contains(name));
        let fault_flags = |device| self.testbed.behaviour.settings(device, None).fault_flags;
        self.lab.ports.iter().map(|port| device(&port.name).map(fault_flags).unwrap_or_default()).collect()
    }
}

impl DutSession for ModelSession<'_> {
    fn begin_case(&mut self) {
        self.seeds.begin_case();
        self.last = None;
    }

    fn run(&mut self, plan: &Plan) -> Result<Evidence, TestbedError> {
        if self.whole.is_large() {
            self.narrow_to(plan);
        }
        let (mut end, lab) = (plan.duration + self.lab.skew, self.lab.clone());
        let age = lab.devices.first().map_or(HOST_MODEL.counter_age, |device| device.counter_age);
        let testers = |fabric: &Fabric, now| -> Counters {
            let read = |spec: &CounterSpec| {
                let place = lab.ports.iter().position(|port| port.name == spec.port)?;
                let mut counts = fabric.tester_counters(now, place, spec.priority);
                counts.retain(|&metric, _| lab.ports[place].instruments.counts(metric));
                Some((spec.port.clone(), counts))
            };
            plan.counter_specs.iter().filter_map(read).collect()
        };
        let (evidence, fabric) = self.play(plan, |mut trial, random| {
            // The counters that are read at the end were cached some time before it.
            let (before, testers_before) =
                (trial.fabric.counters(Time::ZERO), testers(&trial.fabric, Time::ZERO));
            let cached = (plan.duration - age.scaled(random.random())).max(Time::ZERO);
            trial.run_until(cached);
            let after = trial.fabric.counters(cached);
            let waits = plan
                .counter_specs
                .iter()
                .filter_map(|spec| Some(lab.port(&spec.port)?.instruments.counter_age));
            end += waits.max().map_or(Time::ZERO, |wait| wait.scaled(random.random()));
            trial.run_until(end);
            let mut evidence = Evidence {
                tester_counters: [testers_before, testers(&trial.fabric, end)],
                counters: plan.reads_counters.then_some([before, after]),
                ..Evidence::default()
            };
            trial.hosts.into_iter().for_each(|host| evidence.merge(host.finish()));
            (evidence, trial.fabric)
        })?;
        self.count_uplinks(&fabric, end);
        self.last = Some((fabric, end));
        Ok(evidence)
    }

    fn uplinks(&mut self) -> Vec<[UplinkEnd; 2]> {
        self.uplinks.clone()
    }
}

struct Trial<'a> {
    fabric: Fabric,
    hosts: Vec<Host<'a>>,
    /// The host of each of the lab's ports.
    host_of: Vec<usize>,
}

impl Trial<'_> {
    fn run_until(&mut self, until: Time) {
        let Self { fabric, hosts, host_of } = self;
        let mut deadlines: Vec<Time> = hosts.iter().map(Host::deadline).collect();
        while let Some((mut host, &host_due)) = deadlines.iter().enumerate().min_by_key(|(_, due)| **due) {
            let wire_due = fabric.deadline();
            if wire_due.min(host_due) >= until {
                return;
            } else if host_due < wire_due {
                hosts[host].act(host_due, fabric);
            } else if let Some((port, frame)) = fabric.step() {
                host = host_of[port];
                hosts[host].receive(wire_due, port, &frame, fabric);
            }
            deadlines[host] = hosts[host].deadline();
            while let Some((port, qp)) = fabric.sent.pop_front() {
                hosts[host_of[port]].complete(wire_due.min(host_due), qp as usize);
                deadlines[host_of[port]] = hosts[host_of[port]].deadline();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use rocecheck_core::{BitRate, CaptureSpec, Flow, IpVersion, Load, Operation, Pcp};
    use rocecheck_frames::TrafficClass;
    use rocecheck_frames::roce::Packet;

    use super::*;
    use crate::reference::Overrides;

    /// The classes of a SEND and its ACK on a connection through RDMA CM.
    fn cm_classes(from: &str, to: &str) -> Vec<u8> {
        let testbed =
            ModelTestbed::new(Behaviour::new(BitRate::gbps(100), &Overrides::default()).unwrap(), 0);
        let mut plan = Plan::new("RDMA CM", Time::ms(10));
        plan.flow(Flow {
            from: End { port: from.into(), phantom: None },
            to: End { port: to.into(), phantom: None },
            transport: Transport::Rc,
            operation: Operation::Send,
            ip: IpVersion::Ipv4,
            class: TrafficClass(4),
            reply_class: TrafficClass(8),
            pcp: Pcp::OF_DSCP,
            reply_pcp: Pcp::OF_DSCP,
            through_cm: true,
            message: 32,
            verify: false,
            load: Load::once(Time::us(100), 1),
        });
        plan.capture_specs.push(CaptureSpec { port: to.into(), snap: 128, control_only: false });
        let evidence = testbed.open(&testbed.lab.devices[0]).unwrap().run(&plan).unwrap();
        evidence
            .frames(to)
            .filter_map(|(_, frame)| Some(Packet::parse(&frame.bytes)?.route.class.0))
            .collect()
    }

    #[test]
    fn both_ends_take_the_initiators_default_tos() {
        assert_eq!(cm_classes("nic-1", "tester"), [106, 106]);
        assert_eq!(cm_classes("tester", "nic-1"), [138, 138]);
    }
}
