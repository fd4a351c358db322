//! A plan on real QPs and sockets: set-up, the run, and the evidence.

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap};
use std::thread;
use std::time::Duration;

use nix::sys::eventfd::EventFd;
use rdma_shim::{Clock, Cq, LONGEST_BATCH, Mr};
use rocecheck_core::sequencer::Sequencer;
use rocecheck_core::{
    Action, Connection, CounterSpec, Counters, Endpoint, Evidence, Plan, Port, QpContext, Side, Time,
    Transport,
};
use rocecheck_linux::wire::{Injector, OwnCore, PRIORITY, SpareCore, run_in_real_time};

use super::capture::OpenCapture;
use super::handshake;
use super::paced_storms::PacedStorms;
use super::ports::{Resources, Sender, injects, source};
use super::queue_pair::{QpResources, QueuePair, Shape};
use super::storm::TightStorm;
use super::timed::{Instruments, Timeline, side_of};
use crate::backend::PortBackend;
use crate::protocol::Listeners;
use crate::{Abort, AgentError, Doing};

/// The kernel stops a real-time thread for 50 ms once it has run for 950 ms without sleeping. So a loop
/// that spins for longer than this sleeps instead, if the NIC stamps its completions, or else is an ordinary thread.
const UNTHROTTLED: Time = Time::ms(800);

#[derive(Clone, Copy)]
pub struct Environment<'a> {
    pub backend: &'a dyn PortBackend,
    pub abort: &'a Abort,
    /// For emulated devices.
    pub seed: u64,
    /// Whether the timed loop has a core to itself, and so never sleeps.
    pub spins: bool,
}

pub struct Trial<'a> {
    ports: Vec<Port>,
    /// One for each port.
    resources: Vec<&'a mut Resources>,
    plan: Plan,
    connections: Vec<Connection>,
    /// The ends whose peer cannot be found, each with the cause.
    unconnected: Vec<(usize, String)>,
    capture_specs: Vec<OpenCapture>,
    /// Each with a sender of its own; none on a host of one core.
    storms: Vec<(TightStorm, Injector)>,
    paced: Vec<PacedStorms>,
    instruments: Instruments,
}

impl<'a> Trial<'a> {
    pub fn prepare(
        ports: Vec<Port>,
        mut resources: Vec<&'a mut Resources>,
        plan: Plan,
    ) -> Result<Self, AgentError> {
        let mut instruments = Instruments {
            is_ping_pong: plan.workload.ping_pong,
            qps: plan.ends().map(|_| None).collect(),
            ..Instruments::default()
        };
        for (place, port) in ports.iter().enumerate() {
            let here = plan
                .ends()
                .enumerate()
                .filter(|(_, (_, _, end))| end.port == port.name && end.phantom.is_none());
            let ends: Vec<_> =
                here.map(|(index, (flow, side, _))| (index, &plan.flows[flow], side)).collect();
            if ends.is_empty() {
                continue;
            }
            let pd = resources[place].pd(port)?;
            let shapes = || ends.iter().map(|&(_, flow, side)| Shape::of(flow, side, &port.instruments));
            let cq = Cq::new(pd.context(), shapes().map(|shape| shape.sends + shape.receives).sum())?;
            let memory = Mr::new(pd, shapes().map(|shape| shape.bytes()).sum())?;
            let (mut offset, mut gids) = (0, HashMap::new());
            for &(index, flow, side) in &ends {
                let (address, gid) = gids.remove(&flow.ip).map_or_else(|| source(pd, port, flow.ip), Ok)?;
                gids.insert(flow.ip, (address, gid.clone()));
                let shape = Shape::of(flow, side, &port.instruments);
                let home = QpResources { pd, cq: &cq, memory: &memory, offset, shape, gid, address };
                instruments.qps[index] = Some(QueuePair::new(home, place, index, flow, side)?);
                offset += shape.bytes();
            }
            instruments.cqs.push(cq);
            instruments.cq_ports.push(place);
            instruments.emptied.push(0);
        }
        Ok(Self {
            ports,
            resources,
            plan,
            connections: Vec::new(),
            unconnected: Vec::new(),
            capture_specs: Vec::new(),
            storms: Vec::new(),
            paced: Vec::new(),
            instruments,
        })
    }

    pub fn endpoints(&self) -> Vec<(usize, Side, Endpoint)> {
        self.instruments.ends().map(|(end, qp)| (end / 2, side_of(end), qp.endpoint)).collect()
    }

    pub fn listeners(&self) -> Listeners {
        self.instruments.ends().filter_map(|(end, qp)| Some((end / 2, qp.listens_on?))).collect()
    }

    pub fn connect(
        &mut self,
        connections: Vec<Connection>,
        listeners: &Listeners,
        Environment { backend, seed, .. }: &Environment<'_>,
    ) -> Result<(), AgentError> {
        if connections.len() != self.plan.flows.len() {
            return Err(AgentError::Internal("the connections do not match the plan's flows"));
        }
        let ends =
            self.instruments.qps.iter_mut().enumerate().filter_map(|(end, qp)| Some((end, qp.as_mut()?)));
        let (through_cm, by_hand): (Vec<_>, Vec<_>) =
            ends.partition(|(end, _)| self.plan.flows[end / 2].through_cm);
        // Each search for a neighbour that is not there takes a second.
        let mut unreachable = HashMap::new();
        for (end, qp) in by_hand {
            let way = (qp.port, connections[end / 2].seen_from(side_of(end)).1.address.ip);
            if let Entry::Vacant(unknown) = unreachable.entry(way) {
                match qp.connect(&self.ports[qp.port], &connections[end / 2], &self.plan) {
                    Err(AgentError::Verbs(error))
                        if error.is_unreachable() && self.plan.workload.tolerates_dead_links =>
                    {
                        unknown.insert(error.to_string());
                    }
                    connected => connected?,
                }
            }
            self.unconnected.extend(unreachable.get(&way).map(|cause| (end, cause.clone())));
        }
        if !through_cm.is_empty() {
            backend.prepare_cm()?;
            // The handshakes cross the wire, which emulated devices carry only from `begin` to `end`.
            backend.begin(&self.ports, *seed, &[])?;
            let started = through_cm.into_iter().map(|(end, qp)| {
                let listener = listeners.get(&(end / 2)).copied();
                qp.start_handshake(&connections[end / 2], listener, &self.plan).map(|()| qp)
            });
            let connected = started.collect::<Result<_, _>>().and_then(handshake::complete);
            backend.end().and(connected)?;
        }
        self.unconnected.iter().for_each(|&(end, _)| self.instruments.qps[end] = None);
        for (place, port) in self.ports.iter().enumerate() {
            if injects(&self.plan, port) {
                self.instruments
                    .senders
                    .insert(place, Sender::open(self.resources[place], port, &self.plan)?);
            }
            for spec in self.plan.capture_specs.iter().filter(|spec| spec.port == port.name) {
                let sniffer = self.resources[place].sniffer(port, &self.plan, spec)?;
                self.capture_specs.push(OpenCapture { sniffer, port: port.clone(), spec: spec.clone() });
            }
            let stall_queue = self.resources[place].stall_queue(port, &self.plan)?;
            self.instruments.stall_queues.extend(stall_queue.map(|queue| (place, queue)));
            self.paced.extend(PacedStorms::take_from(&mut self.plan, (place, port), self.resources[place])?);
        }
        if SpareCore::exists() {
            for storm in TightStorm::all(&self.plan, &self.ports) {
                let port = &self.ports[storm.port];
                let injector = self.resources[storm.port].control_injector(port)?;
                self.storms.push((storm, injector));
            }
        }
        self.connections = connections;
        self.route_crafted_packets()
    }

    fn route_crafted_packets(&mut self) -> Result<(), AgentError> {
        for step in &self.plan.steps {
            let far = match &step.action {
                Action::Write(write) => &mut self.connections[write.flow].responder,
                Action::Cnp { flow, .. } | Action::Acknowledge { flow, .. } => {
                    &mut self.connections[*flow].requester
                }
                _ => continue,
            };
            let sends = |port: &Port| self.plan.port_of(&step.action) == Some(&port.name);
            if let Some(place) = self.ports.iter().position(sends) {
                far.address.mac = self.resources[place].next_hop(&self.ports[place], far.address)?;
            }
        }
        Ok(())
    }

    /// Runs the connected plan on this thread, whose priority and cores it changes. `counters` reads those of a
    /// tester, or with none those of the device under test. `start` is called once all else is ready, and gives the start on the monotonic clock.
    pub fn run(
        mut self,
        environment: &Environment<'_>,
        counters: impl Fn(Option<&CounterSpec>) -> Result<Counters, AgentError>,
        start: impl FnOnce() -> u64,
    ) -> Result<Evidence, AgentError> {
        let connected =
            self.instruments.ends().filter(|(end, _)| self.plan.flows[end / 2].transport != Transport::Ud);
        let contexts: Vec<_> = connected
            .map(|(end, qp)| {
                let (near, far) = self.connections[end / 2].seen_from(side_of(end));
                let is_crafted = self.plan.flows[end / 2].is_crafted() && side_of(end) == Side::Requester;
                (qp.port, QpContext { local: near.qp, remote: far.qp, remote_ip: far.address.ip, is_crafted })
            })
            .collect();
        environment.backend.begin(&self.ports, environment.seed, &contexts)?;
        let evidence = self.measure(environment, counters, start);
        environment.backend.end().and(evidence)
    }

    fn instruments_used(&self) -> BTreeSet<(String, String)> {
        let Instruments { cqs, senders, .. } = &self.instruments;
        let clock =
            |cq: &Cq| if cq.clock() == Clock::Device { "the NIC's clock" } else { "the host's clock" };
        let completions = cqs.iter().map(|cq| ("Completions timed by", clock(cq).into()));
        let sent = senders.values().map(|sender| ("Frames sent by", sender.path().to_string()));
        let captured = self
            .capture_specs
            .iter()
            .map(|spec| ("Frames captured by", spec.sniffer.choice().path.to_string()));
        let held = self
            .storms
            .iter()
            .map(|_| "two senders")
            .chain(self.paced.iter().map(|_| "the NIC's rate limit"));
        let held = held.map(|how| ("Storms held by", how.into()));
        completions.chain(sent).chain(captured).chain(held).map(|(what, how)| (what.into(), how)).collect()
    }

    fn measure(
        &mut self,
        environment: &Environment<'_>,
        counters: impl Fn(Option<&CounterSpec>) -> Result<Counters, AgentError>,
        start: impl FnOnce() -> u64,
    ) -> Result<Evidence, AgentError> {
        let (device, specs) = (|| counters(None), self.plan.counter_specs.clone());
        let testers = || {
            specs.iter().try_fold(Counters::new(), |all, spec| {
                Ok::<_, AgentError>(all.into_iter().chain(counters(Some(spec))?).collect())
            })
        };
        let (before, testers_before) = (self.plan.reads_counters.then(device).transpose()?, testers()?);
        let (instruments, stop) =
            (self.instruments_used(), EventFd::new().doing("create an event descriptor")?);
        let mut sequencer = Sequencer::new(&self.plan, self.ports.iter().collect(), &self.connections)
            .for_speed(LONGEST_BATCH);
        let (storms, mut injectors): (Vec<_>, Vec<_>) = self.storms.drain(..).unzip();
        // Without the privilege the plan still runs, and the evidence shows how far it lagged.
        let is_stamped = self.instruments.cqs.iter().all(|cq| cq.clock() == Clock::Device);
        let is_long = self.plan.duration > UNTHROTTLED;
        let environment =
            &Environment { spins: environment.spins && !(is_long && is_stamped), ..*environment };
        if !environment.spins || !is_long {
            let _ = run_in_real_time(PRIORITY);
        }
        let origin = start();
        // The clocks drift apart, so they are tied only once the waiting is over.
        self.instruments.cqs.iter_mut().try_for_each(|cq| cq.sync_clock().map(drop))?;
        self.capture_specs.iter_mut().try_for_each(|spec| spec.sniffer.sync_clock())?;
        let core = (!storms.is_empty()).then(SpareCore::set_aside).flatten();
        let backup_senders: Vec<_> =
            storms.iter().map(|storm| (storm, storm.backup_sender(origin))).collect();
        let timeline =
            Timeline { origin, end: self.plan.duration, ports: &self.ports, backup_senders: &backup_senders };

        let ended = thread::scope(|scope| {
            let record = |spec: OpenCapture| {
                let stop = &stop;
                scope.spawn(move || {
                    let _ = run_in_real_time(1);
                    spec.record(origin, stop)
                })
            };
            let recorders: Vec<_> = self.capture_specs.drain(..).map(record).collect();
            let seconds =
                backup_senders.iter().zip(&mut injectors).filter_map(|((storm, backup_sender), injector)| {
                    let core = core.as_ref()?;
                    Some(scope.spawn(move || Ok(backup_sender.stand_by(core, injector, &storm.frame)?)))
                });
            let seconds: Vec<_> = seconds.collect();
            let pace = |storms: &'_ mut PacedStorms| {
                storms
                    .run(origin, environment.abort)
                    .inspect_err(|error| environment.abort.raise(error.to_string()))
            };
            let pacers: Vec<_> =
                self.paced.iter_mut().map(|storms| scope.spawn(move || pace(storms))).collect();
            // Threads inherit a pin, so it comes after them.
            let pinned = environment.spins.then(OwnCore::take);
            let ran = self.instruments.drive(&mut sequencer, &timeline, environment);
            drop(pinned);
            if let Err(error) = &ran
                && !pacers.is_empty()
            {
                environment.abort.raise(error.to_string());
            }
            backup_senders.iter().for_each(|(_, backup_sender)| backup_sender.dismiss());
            let stopped = stop.write(1).doing("stop the captures");
            ran.and(stopped)
                .and(joined(recorders).and_then(|captures| Ok((captures, joined(seconds)?, joined(pacers)?))))
        });
        self.instruments.stall_queues.clear();
        let disturbance = environment.abort.reason().map(String::from);
        let after = (before.is_some() && disturbance.is_none()).then(device).transpose();
        for (port, frame) in sequencer.releases() {
            self.instruments.send(port, &frame)?;
        }

        let (captures, seconds, paced) = ended?;
        let mut evidence = Evidence { captures, disturbance, instruments, ..sequencer.finish() };
        evidence.counters = before.zip(after?).map(Into::into);
        let ages = self.ports.iter().filter(|port| specs.iter().any(|spec| spec.port == port.name));
        if let Some(age) = ages.map(|port| port.instruments.counter_age).max()
            && !environment.abort.wait(Duration::from_nanos(age.nanos()))
        {
            evidence.tester_counters = [testers_before, testers()?];
        }
        for (storms, held) in self.paced.iter().zip(paced) {
            self.resources[storms.port].paces_unevenly |= !held.was_even;
            evidence.lag = evidence.lag.max(held.lag);
            held.steps.into_iter().for_each(|(step, times)| evidence.steps[step] = times);
        }
        self.unconnected.drain(..).for_each(|(end, cause)| evidence.flows[end / 2].error = Some(cause));
        self.instruments.correct(&mut evidence.flows, &timeline)?;
        for (storm, sent) in storms.iter().zip(seconds) {
            storm.credit(&mut evidence.steps, sent.times.into_iter().map(|at| timeline.local(at)));
        }
        for (end, qp) in self.instruments.ends() {
            let traffic = &mut evidence.flows[end / 2];
            traffic.memory.extend(qp.slots()?);
            match side_of(end) {
                Side::Requester => traffic.hop_limit = qp.hop_limit,
                Side::Responder => traffic.arrived_hop_limit = qp.arrived_hop_limit,
            }
            if qp.ran_dry {
                let port = &self.ports[qp.port].name;
                evidence.disturbance.get_or_insert_with(|| {
                    format!("{port} ran out of receive buffers, as its host fell behind")
                });
            }
        }
        Ok(evidence)
    }
}

fn joined<T>(
    threads: Vec<thread::ScopedJoinHandle<'_, Result<T, AgentError>>>,
) -> Result<Vec<T>, AgentError> {
    let lost = |_| AgentError::Internal("a thread of the trial ended early");
    let ended: Vec<_> = threads.into_iter().map(|thread| thread.join().map_err(lost)?).collect();
    ended.into_iter().collect()
}
