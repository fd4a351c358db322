//! Flows between any ports of a rack, and what came of them.

use std::collections::{BTreeMap, BTreeSet};

use rocecheck_core::{ATTEMPTS, CounterSpec, Evidence, Traffic, Workload, all_invalid, require_whole};
use rocecheck_frames::wire_bytes;

use super::Rack;
use super::search::Pair;
use crate::kit::*;

/// The messages of a flow within a measurement: of one that has its links to itself, and of one that shares them.
const MESSAGES: [u32; 2] = [128, 32];
/// The least and the most packets in a message.
const PACKETS: (f64, f64) = (4.0, 256.0);
/// No host takes longer to post a message. Where its instruments say so, they count the frame's time on a slow link.
const SLOWEST_POST: Time = Time::us(100);
/// Messages by which a count may be off: one at each end of the time.
const EDGES: f64 = 2.0;
/// A port still works without timeouts at this share of its speed.
const SLOWEST: f64 = 0.1;
const LEAST_TIMEOUT: Time = Time::ms(16);
/// On real links a rate is measured for this long or more.
const SHORTEST: Time = Time::ms(200);

/// What each flow of a load does.
#[derive(Clone, Copy, Debug)]
pub(super) struct Messages {
    pub operation: Operation,
    /// Without it, one that suits the measurement.
    pub size: Option<u32>,
    pub dscp: Option<Dscp>,
    /// For how long they run before they are measured, beyond what their queues take to fill.
    pub lead_in: Time,
    /// The least time on its link that a flow's outstanding messages would take.
    pub backlog: Time,
}

impl Messages {
    pub const WRITES: Self = Self {
        operation: Operation::Write,
        size: None,
        dscp: None,
        lead_in: Time::ZERO,
        backlog: Time::ZERO,
    };
}

/// A plan whose first flows try to fill their links, and the time in which they are measured.
pub(super) struct Loaded {
    pub plan: Plan,
    pub from: Time,
    pub to: Time,
    /// For each flow: how long one message takes on its link.
    messages: Vec<Time>,
}

impl Loaded {
    /// The share of its link that `flow` reached, headers included.
    pub fn share(&self, evidence: &Evidence, flow: usize) -> Interval {
        let traffic = &evidence.flows[flow];
        // The hosts count in bins, and the time ends where those do.
        let width = traffic.binned.as_ref().map_or(Time(1), |binned| binned.width);
        let [from, to] = [self.from, self.to].map(|time| Time(time.0 / width.0 * width.0));
        let (count, each) = (
            traffic.completed_before(to) - traffic.completed_before(from),
            self.messages[flow] / (to - from),
        );
        Interval::new(count as f64 * each, EDGES * each)
    }
}

impl Rack<'_> {
    pub(super) fn setup(&self, (from, to): Pair) -> Setup {
        Setup {
            kind: Kind::Nic,
            profile: self.profile.clone(),
            ip: self.ip,
            sender: self.ports[from].clone(),
            others: Vec::new(),
            receiver: self.ports[to].clone(),
            skew: self.lab.skew,
            counter_age: Time::ZERO,
            expectations: Vec::new(),
        }
    }

    /// A setup that has the slowest link, the slowest hosts and the smallest MTU of the rack, for times that must suit all.
    pub(super) fn slowest(&self) -> Setup {
        let mut setup = self.setup((0, 1));
        for own in [&mut setup.sender, &mut setup.receiver] {
            for Role { port, speed, delay } in &self.ports {
                (own.speed, own.delay, own.port.mtu) =
                    (own.speed.min(*speed), own.delay.max(*delay), own.port.mtu.min(port.mtu));
                let (instruments, other) = (&mut own.port.instruments, &port.instruments);
                instruments.latency = instruments.latency.max(other.latency);
                instruments.least_message_gap = instruments.least_message_gap.max(other.least_message_gap);
                instruments.completion_resolution =
                    instruments.completion_resolution.max(other.completion_resolution);
            }
        }
        setup
    }

    pub(super) fn flow(&self, slowest: &Setup, (from, to): Pair, load: Load) -> Result<Flow> {
        Ok(slowest.flow_between(&self.ports[from], &self.ports[to], slowest.class(Ecn::Ect0)?, load))
    }

    /// An empty plan for traffic that retransmits, where a packet may wait for `queued`.
    pub(super) fn plan(&self, label: &str, duration: Time, queued: Time) -> Plan {
        let timeout = (self.slowest().latency() * 2 + queued.scaled(SLOWEST.recip())).max(LEAST_TIMEOUT);
        let workload = Workload {
            ack_timeout: Some(timeout),
            tolerates_dead_links: true,
            summarises: true,
            ping_pong: false,
        };
        Plan { workload, ..Plan::new(label, duration) }
    }

    /// The most of `pairs` that share a link.
    fn sharing(&self, pairs: &[Pair]) -> u32 {
        let mut counts = vec![[0; 2]; self.ports.len()];
        for &(from, to) in pairs {
            counts[from][0] += 1;
            counts[to][1] += 1;
        }
        counts.into_iter().flatten().fold(1, u32::max)
    }

    /// The fewest packets in a message with which a host fills all its links in half of its time.
    fn least_packets(&self, slowest: &Setup) -> f64 {
        let mut ports = BTreeMap::<&String, u32>::new();
        self.ports.iter().for_each(|role| *ports.entry(&role.port.host).or_default() += 1);
        let posting = slowest.sender.port.instruments.least_message_gap.min(SLOWEST_POST)
            * 2
            * ports.into_values().fold(1, u32::max);
        (posting / slowest.frame_time()).ceil().clamp(PACKETS.0, PACKETS.1)
    }

    /// The time for which the rates of `pairs` are measured.
    pub(super) fn length(&self, pairs: &[Pair]) -> Time {
        let (slowest, sharing) = (self.slowest(), self.sharing(pairs));
        let is_model = self.lab.devices.iter().all(|device| device.provenance.real.is_empty());
        let least =
            self.profile.get(keys::RACK_DURATION).unwrap_or(if is_model { Time::ZERO } else { SHORTEST });
        // Late ACKs can shift a whole window of messages into that time.
        least.max(slowest.latency() * 8).max(
            slowest.frame_time().scaled(self.least_packets(&slowest))
                * sharing
                * MESSAGES[usize::from(sharing > 1)],
        )
    }

    /// One QP for each of `pairs`, measured for `length`. Every port's counters are read.
    pub(super) fn load(
        &self,
        label: &str,
        pairs: &[Pair],
        messages: Messages,
        length: Time,
    ) -> Result<Loaded> {
        let (slowest, sharing) = (self.slowest(), self.sharing(pairs));
        let fitting = (length / slowest.frame_time() / f64::from(MESSAGES[0] * sharing))
            .clamp(self.least_packets(&slowest), PACKETS.1) as u32
            * slowest.mtu();
        let size = messages.size.unwrap_or(fitting);
        let packets = size.div_ceil(slowest.mtu()).max(1);
        let bytes = u64::from(packets) * wire_bytes(slowest.frame_len(0)) + u64::from(size);
        let each = |speed: rocecheck_core::BitRate| speed.time_of_bits(bytes * 8);
        let fastest = self.ports.iter().map(|role| role.speed).max().unwrap_or(slowest.sender.speed);
        // Twice what a round trip holds.
        let window =
            ((slowest.latency() * 2 / each(fastest) / f64::from(sharing)).ceil() as u32).clamp(4, 4096);
        let queued = each(slowest.sender.speed) * window * sharing;
        let from = slowest.settle() + queued * 2 + messages.lead_in;
        let (to, stop) = (from + length, from + length + slowest.slack());
        let window = window.max(((messages.backlog / each(fastest)).ceil() as u32).min(4096));
        let mut plan =
            self.plan(label, stop + slowest.slack(), each(slowest.sender.speed) * window * sharing);
        let mut times = Vec::new();
        for &pair in pairs {
            let mut flow = Flow {
                operation: messages.operation,
                message: size,
                ..self.flow(&slowest, pair, Load::saturating(Time::ZERO, stop, window))?
            };
            flow.class = messages.dscp.map_or(flow.class, |dscp| TrafficClass::new(dscp, Ecn::Ect0));
            flow.reply_class = flow.class;
            plan.flow(flow);
            times.push(each(self.ports[pair.0].speed.min(self.ports[pair.1].speed)));
        }
        let priority = slowest.value(keys::PRIORITY)?.into();
        let used = BTreeSet::from_iter(pairs.iter().flat_map(|&(from, to)| [from, to])).into_iter();
        plan.counter_specs.extend(used.map(|port| CounterSpec { port: self.name(port).into(), priority }));
        Ok(Loaded { plan, from, to, messages: times })
    }

    /// Runs `plan` until no host has disturbed it.
    pub(super) fn trial(&mut self, plan: &Plan) -> Result<Evidence> {
        let (plan, mut last) = (plan.clone().with_priorities(self.profile), String::new());
        let ages = self
            .ports
            .iter()
            .map(|role| role.port.instruments.counter_age)
            .filter(|_| !plan.counter_specs.is_empty());
        let seconds = (plan.duration + ages.max().unwrap_or_default() * 2).seconds();
        for _ in 0..ATTEMPTS {
            let mut evidence = self.session.run(&plan).map_err(|failure| EarlyVerdict::Error(failure.0))?;
            (self.effort.trials, self.effort.seconds) =
                (self.effort.trials + 1, self.effort.seconds + seconds);
            require_whole(&plan, &evidence)?;
            let has_posted = |traffic: &Traffic| {
                !traffic.posted.is_empty() || traffic.binned.iter().any(|binned| !binned.posted.is_empty())
            };
            let idle = !evidence.flows.iter().all(has_posted);
            match evidence
                .disturbance
                .take()
                .or(idle.then(|| "a host posted no message on one of its flows".into()))
            {
                Some(why) => (last, self.effort.repeats) = (why, self.effort.repeats + 1),
                None => return Ok(evidence),
            }
        }
        Err(all_invalid(&plan, &last))
    }

    /// Why the connected QPs of `port` would not get `dscp`, or without one the lossless class.
    pub(super) fn misses_class(&self, port: usize, dscp: Option<Dscp>) -> Option<String> {
        self.ports[port].port.cannot_connect_with(dscp.or(self.profile.get(keys::DSCP))?)
    }

    pub(super) fn counted(&self, evidence: &Evidence, port: usize, metric: Metric) -> Option<u64> {
        evidence.tester_counted(self.name(port), metric)
    }

    pub(super) fn paused(&self, evidence: &Evidence, port: usize) -> Option<Time> {
        self.counted(evidence, port, Metric::PausedNanos).map(|nanos| Time::from_seconds(nanos as f64 / 1e9))
    }

    /// How often `port` sent again, if it counts that. SoftRoCE counts a NAK as a timeout too.
    pub(super) fn retransmissions(&self, evidence: &Evidence, port: usize) -> Option<u64> {
        [Metric::Timeouts, Metric::SequenceNaks]
            .into_iter()
            .filter_map(|metric| self.counted(evidence, port, metric))
            .max()
    }
}
