//! Devices joined by cables, as a queue of events. Time is passed in; nothing here reads a clock.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, VecDeque};

use rand::{Rng, SeedableRng};

use rocecheck_core::{BitRate, Counters, LinkEnd, Metric, QpContext, Time, Topology};
use rocecheck_frames::Mac;

use crate::fault_flag::FaultFlag;
use crate::frame::Frame;
use crate::medium::Lossy;
use crate::nic::Nic;
use crate::observe::Medium;
use crate::port::{Link, Port};
use crate::port_counters::PortCounters;
use crate::reference::Behaviour;
use crate::settings::CableSettings;
use crate::switch::Switch;
use crate::{Random, forwarding};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Owner {
    /// The NIC of the lab's port with this number.
    Nic(usize),
    Switch(usize, usize),
}

/// One end of a cable. Ends 2n and 2n + 1 face each other.
#[derive(Debug)]
struct End {
    owner: Owner,
    delay: Time,
    /// When its transmitter is next looked at.
    wake: Time,
    /// The frames on their way to it, each with the time of its arrival.
    incoming: VecDeque<(Time, Frame)>,
    /// What they pass through, if that spoils some.
    fibre: Option<Box<dyn Medium>>,
}

/// A frame's arrival at an end, or a look at its transmitter. It is one number, which is quick to sort.
///
/// Arrivals sort first, so that a pause which arrives as a frame would start still stops it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Event(i128);

impl Event {
    fn of(at: Time, wakes: bool, end: usize) -> Reverse<Self> {
        Reverse(Self(i128::from(at.0) << 64 | i128::from(wakes) << 32 | end as i128))
    }

    fn at(self) -> Time {
        Time((self.0 >> 64) as i64)
    }

    fn wakes(self) -> bool {
        self.0 >> 32 & 1 == 1
    }

    fn end(self) -> usize {
        self.0 as u32 as usize
    }
}

/// The reference NICs and switches of one lab. A host's port is named by its place in the lab.
#[derive(Debug)]
pub struct Fabric {
    nics: Vec<(Nic, usize)>,
    switches: Vec<(Switch, Vec<usize>)>,
    ends: Vec<End>,
    events: BinaryHeap<Reverse<Event>>,
    /// The device's ports, each under the name that its counters get.
    observed: Vec<(String, Owner)>,
    /// The unreliable messages that have just left their NICs: the lab's port, and the QP.
    pub(crate) sent: VecDeque<(usize, u32)>,
    /// The frames that a NIC held until its stall ended, with that time and its port. They go before all events.
    released: VecDeque<(Time, usize, Frame)>,
}

impl Fabric {
    /// Builds `lab` afresh. Its devices follow `behaviour`, and the first one's counters are read. All else is healthy.
    ///
    /// `None` if a port has no cable, or a cable leads to no port.
    pub fn new(lab: &Topology, behaviour: &Behaviour, seed: u64) -> Option<Self> {
        let mut random = Random::seed_from_u64(seed);
        let link_ends: Vec<&LinkEnd> = lab.cables.iter().flat_map(|cable| &cable.ends).collect();
        let host_port =
            |end: usize| if let LinkEnd::Port(name) = link_ends[end] { lab.port(name) } else { None };
        let mac = |end: usize| {
            host_port(end).map_or(Mac([0x02, 0, 0, (end >> 8) as u8, 0xFF, end as u8]), |port| port.mac)
        };
        let link = |end: usize, phase| Link {
            mac: mac(end),
            peer: mac(end ^ 1),
            speed: lab.cables[end / 2].speed,
            phase,
        };
        let device = |name: &String| lab.devices.iter().find(|device| device.parts.contains(name));
        let is_observed =
            |name: &String| lab.devices.first().is_some_and(|device| device.parts.contains(name));
        let mut tables = forwarding::tables(lab);
        let ends_of = |link_end: LinkEnd| {
            (0..link_ends.len()).filter(|&end| *link_ends[end] == link_end).collect::<Vec<_>>()
        };

        let mut owners = vec![None; link_ends.len()];
        let (mut nics, mut switches, mut observed) = (Vec::new(), Vec::new(), Vec::new());
        for (index, port) in lab.ports.iter().enumerate() {
            let end = *ends_of(LinkEnd::Port(port.name.clone())).first()?;
            let mut settings =
                device(&port.name).map_or(behaviour.tester, |device| behaviour.settings(device, None));
            settings.lossless *= u8::from(port.obeys_pfc);
            if !port.runs_dcqcn && device(&port.name).is_none() {
                settings.fault_flags.add(FaultFlag::NoCnp);
                settings.fault_flags.add(FaultFlag::IgnoresCnp);
            }
            nics.push((
                Nic::new(settings, link(end, random.random()), port.instruments.stall_buffer as usize),
                end,
            ));
            owners[end] = Some(Owner::Nic(index));
            observed.extend(is_observed(&port.name).then(|| (port.name.clone(), Owner::Nic(index))));
        }
        for first in 0..link_ends.len() {
            let (LinkEnd::Switch(name), None) = (link_ends[first], owners[first]) else { continue };
            let (ends, phase) = (ends_of(link_ends[first].clone()), random.random());
            let mut links = Vec::new();
            for (port, &end) in ends.iter().enumerate() {
                let owner = Owner::Switch(switches.len(), port);
                owners[end] = Some(owner);
                let host = host_port(end ^ 1).map(|host| &host.name);
                observed.extend(host.filter(|_| is_observed(name)).map(|host| (host.clone(), owner)));
                let settings = device(name)
                    .map_or(behaviour.tester, |device| behaviour.settings(device, host.map(String::as_str)));
                links.push((link(end, phase), settings, host.is_some()));
            }
            switches.push((
                Switch::new(links, tables.remove(name.as_str())?, Random::from_rng(&mut random)),
                ends,
            ));
        }
        let end = |(index, owner): (usize, Option<Owner>)| {
            Some(End {
                owner: owner?,
                delay: lab.cables[index / 2].delay,
                wake: Time::NEVER,
                incoming: VecDeque::new(),
                fibre: None,
            })
        };
        let ends = owners.into_iter().enumerate().map(end).collect::<Option<_>>()?;
        let mut fabric = Self {
            nics,
            switches,
            ends,
            events: BinaryHeap::new(),
            observed,
            sent: VecDeque::new(),
            released: VecDeque::new(),
        };
        fabric.spoil_cables(&mut random);
        (0..link_ends.len()).for_each(|end| fabric.serve(Time::ZERO, end));
        Some(fabric)
    }

    /// Gives the cables the faults that the devices at their ends have for them.
    fn spoil_cables(&mut self, random: &mut Random) {
        let mut faults = Vec::from_iter(self.nics.iter().map(|(nic, end)| (*end, nic.port.settings().cable)));
        for (switch, ends) in &self.switches {
            let uplink = ends
                .iter()
                .zip(&switch.ports)
                .find(|&(end, _)| matches!(self.ends[end ^ 1].owner, Owner::Switch(..)));
            let dead = uplink.filter(|(_, port)| port.settings().has(FaultFlag::DeadUplink));
            faults
                .extend(dead.map(|(&end, port)| (end, CableSettings { loss: 1.0, ..port.settings().cable })));
        }
        for (end, cable) in faults.into_iter().flat_map(|(end, cable)| [(end, cable), (end ^ 1, cable)]) {
            let link = &mut self.port(self.ends[end].owner).link;
            link.speed = BitRate((link.speed.0 as f64 * cable.speed) as u64);
            self.ends[end].delay += cable.delay;
            if cable.loss > 0.0 {
                self.ends[end].fibre = Some(Box::new(Lossy(cable, Random::from_rng(random))));
            }
        }
    }

    /// Takes over the watchdogs that were still fired when the trial on `earlier` ended, after `length`.
    pub(crate) fn follow(&mut self, earlier: &Self, length: Time) {
        for ((switch, _), (old, _)) in self.switches.iter_mut().zip(&earlier.switches) {
            switch.follow(old, length);
        }
        (0..self.ends.len()).for_each(|end| self.serve(Time::ZERO, end));
    }

    pub fn connect(&mut self, port: usize, context: QpContext) {
        self.nics[port].0.connect(context);
    }

    /// A host hands a frame to the NIC of `port`. Every event up to `now` must have been stepped through.
    pub fn transmit(&mut self, now: Time, port: usize, mut frame: Frame) {
        self.rewrite(port, &mut frame);
        self.transmit_rewritten(now, port, frame);
    }

    /// The first half of that, after which a NIC's own capture sees the frame.
    pub(crate) fn rewrite(&self, port: usize, frame: &mut Frame) {
        self.nics[port].0.rewrite(frame);
    }

    pub(crate) fn transmit_rewritten(&mut self, now: Time, port: usize, frame: Frame) {
        self.nics[port].0.transmit(now, frame);
        self.serve(now, self.nics[port].1);
    }

    pub(crate) fn count_timeout(&mut self, port: usize) {
        self.nics[port].0.port.counts.timeouts += 1;
    }

    pub fn stall(&mut self, now: Time, port: usize, length: Time) {
        let (nic, end) = &mut self.nics[port];
        nic.stall(now, length);
        let (held, end) = (nic.take_held(now), *end);
        self.released.extend(held.into_iter().map(|frame| (now, port, frame)));
        self.serve(now, end);
    }

    /// Sends the frames for `end` through `fibre`. `None` if there is no such end.
    pub(crate) fn dim(&mut self, end: usize, fibre: Box<dyn Medium>) -> Option<()> {
        self.ends.get_mut(end).map(|end| end.fibre = Some(fibre))
    }

    pub fn deadline(&self) -> Time {
        match self.released.front() {
            Some(released) => released.0,
            None => self.events.peek().map_or(Time::NEVER, |next| next.0.at()),
        }
    }

    /// Works off the next event. Gives the frame that a host receives in it, with the port.
    pub fn step(&mut self) -> Option<(usize, Frame)> {
        if let Some((now, port, frame)) = self.released.pop_front() {
            return self.deliver(now, port, frame);
        }
        let Reverse(event) = self.events.pop()?;
        let (now, end) = (event.at(), event.end());
        match event.wakes() {
            true => {
                if self.ends[end].wake == now {
                    self.ends[end].wake = Time::NEVER;
                    self.serve(now, end);
                }
                None
            }
            false => {
                let (_, frame) = self.ends[end].incoming.pop_front()?;
                self.events.extend(self.ends[end].incoming.front().map(|next| Event::of(next.0, false, end)));
                if self.ends[end].fibre.is_some() && !self.survives(end, frame.len) {
                    return None;
                }
                match self.ends[end].owner {
                    Owner::Nic(port) => self.deliver(now, port, frame),
                    Owner::Switch(switch, port) => {
                        self.switches[switch].0.receive(now, port, frame);
                        self.serve_touched(now, switch);
                        None
                    }
                }
            }
        }
    }

    fn deliver(&mut self, now: Time, port: usize, frame: Frame) -> Option<(usize, Frame)> {
        let seen = self.nics[port].0.receive(now, frame);
        self.serve(now, self.nics[port].1);
        Some((port, seen?))
    }

    pub fn counters(&self, now: Time) -> Counters {
        let read = |owner| match owner {
            Owner::Nic(port) => self.nics[port].0.counters(now),
            Owner::Switch(switch, port) => self.switches[switch].0.counters(now, port),
        };
        self.observed.iter().map(|(name, owner)| (name.clone(), read(*owner))).collect()
    }

    /// What the NIC of `port` counts as a tester, for `priority` where it counts by that.
    pub fn tester_counters(&self, now: Time, port: usize, priority: u8) -> BTreeMap<Metric, u64> {
        let counts = self.nics[port].0.port.counters_at(now);
        let queue = counts.queues[usize::from(priority) % 8];
        BTreeMap::from([
            (Metric::PfcReceived, queue.pfc_received),
            (Metric::PfcSent, queue.pfc_sent),
            // Drivers give it in microseconds.
            (Metric::PausedNanos, queue.paused.nanos() / 1_000 * 1_000),
            (Metric::ControlReceived, counts.control_received),
            (Metric::TxPackets, queue.tx_packets),
            (Metric::CnpHandled, counts.cnp_handled + counts.cnp_ignored),
            (Metric::SequenceNaks, counts.naks_received),
            (Metric::Timeouts, counts.timeouts),
            (Metric::CrcErrors, counts.crc_errors),
        ])
    }

    pub(crate) fn look_at(&self, now: Time, end: usize) -> (&Port, PortCounters) {
        match self.ends[end].owner {
            Owner::Nic(port) => (&self.nics[port].0.port, self.nics[port].0.port.counters_at(now)),
            Owner::Switch(switch, port) => {
                let switch = &self.switches[switch].0;
                (&switch.ports[port], switch.counters_at(now, port))
            }
        }
    }

    /// Whether a frame of `len` bytes gets through the fibre of `end`.
    #[cold]
    fn survives(&mut self, end: usize, len: usize) -> bool {
        let Some(mut fibre) = self.ends[end].fibre.take() else { return true };
        let whole = fibre.carries(len, &mut self.port(self.ends[end].owner).counts);
        self.ends[end].fibre = Some(fibre);
        whole
    }

    fn port(&mut self, owner: Owner) -> &mut Port {
        match owner {
            Owner::Nic(port) => &mut self.nics[port].0.port,
            Owner::Switch(switch, port) => &mut self.switches[switch].0.ports[port],
        }
    }

    /// Starts a frame at `end` if it is free and has one, and sets when to look again.
    fn serve(&mut self, now: Time, end: usize) {
        let owner = self.ends[end].owner;
        let busy_until = self.port(owner).busy_until;
        let next = match owner {
            _ if now < busy_until => Err(busy_until),
            Owner::Nic(port) => self.nics[port].0.next_frame(now),
            Owner::Switch(switch, port) => self.switches[switch].0.next_frame(now, port),
        };
        let wake = next.map(|frame| self.start(now, end, frame)).unwrap_or_else(|later| later);
        if wake < self.ends[end].wake {
            self.ends[end].wake = wake;
            self.events.push(Event::of(wake, true, end));
        }
        if let Owner::Switch(switch, _) = owner {
            self.serve_touched(now, switch);
        }
    }

    /// Puts a frame on the cable, and says when its last bit has left.
    fn start(&mut self, now: Time, end: usize, mut frame: Frame) -> Time {
        if let (Some(qp), Owner::Nic(port)) = (frame.completes.take(), self.ends[end].owner) {
            self.sent.push_back((port, qp));
        }
        let port = self.port(self.ends[end].owner);
        port.busy_until = now + port.link.speed.frame_time(frame.len);
        let sent = port.busy_until;
        let arrives = sent + self.ends[end].delay;
        let incoming = &mut self.ends[end ^ 1].incoming;
        // Only the first frame on a cable is among the events, which keeps those few.
        if incoming.is_empty() {
            self.events.push(Event::of(arrives, false, end ^ 1));
        }
        incoming.push_back((arrives, frame));
        sent
    }

    fn serve_touched(&mut self, now: Time, switch: usize) {
        while self.switches[switch].0.touched != 0 {
            let (state, ends) = &mut self.switches[switch];
            let port = state.touched.trailing_zeros() as usize;
            state.touched &= state.touched - 1;
            let end = ends[port];
            self.serve(now, end);
        }
    }
}
