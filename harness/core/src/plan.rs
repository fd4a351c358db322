//! Plans: timelines as data. Each host runs its part on its own clock.

use std::hash::{Hash, Hasher};

use rocecheck_frames::pfc::Pfc;
use rocecheck_frames::{Ecn, Priority, Quanta, TrafficClass};
use serde::{Deserialize, Serialize};

use crate::profile::Profile;
use crate::{CaptureLevel, IpVersion, Port, Time};

/// Bytes that a phantom peer writes at a time.
pub const SLOT: usize = 32;
/// Places that a phantom peer can write to.
pub const SLOTS: usize = 16;
/// The jumbo frames that fit into a sniffer QP's 32 MiB, and the time that is allowed for reading one.
const SNIFFER_FRAMES: u64 = 3_600;
const SNIFFER_READING: Time = Time::ns(500);

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PlanError {
    #[error("flow {0} asks for RDMA CM, which needs RC between two real QPs")]
    UnsuitedForCm(usize),
    #[error("step {0} is a storm that the next step does not end")]
    EndlessStorm(usize),
    #[error("step {0} names a flow that the plan lacks")]
    NoSuchFlow(usize),
    #[error(
        "the plan has a storm of {length} from {port}, and the lab file consents to {limit}; see [consent]"
    )]
    StormTooLong { port: String, length: Time, limit: Time },
    #[error(
        "single frames from {port} would pause its peer for {length}, and only a storm may last over {limit}"
    )]
    PausesTooLong { port: String, length: Time, limit: Time },
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Plan {
    /// What the trial is for, in a few words.
    pub label: String,
    /// When everything stops. Unless the workload says so, no QP is asked to retransmit on a timeout before this. Intel's do
    /// all the same, so a case that counts losses uses UD or UC.
    pub duration: Time,
    /// The trial is invalid if a host falls further behind its timeline than this.
    pub tolerated_lag: Option<Time>,
    /// The QP pairs. Steps and evidence name them by their place here.
    pub flows: Vec<Flow>,
    /// The crafted frames. Evidence names them by their place here.
    pub steps: Vec<Step>,
    pub capture_specs: Vec<CaptureSpec>,
    /// Whether the counters of the device under test are read before and after.
    pub reads_counters: bool,
    /// The testers whose counters are read too. They are given time to show the whole trial.
    pub counter_specs: Vec<CounterSpec>,
    pub workload: Workload,
}

/// How traffic differs from a conformance case's, where it behaves as an application's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Workload {
    /// QPs retransmit after it.
    pub ack_timeout: Option<Time>,
    /// Whether a link that is down, or a peer that cannot be found, costs only its own flows.
    pub tolerates_dead_links: bool,
    /// Whether the messages of saturating flows are only counted, in a few bins.
    pub summarises: bool,
    /// Whether flows 2n and 2n + 1 take turns: each SEND that arrives on one draws one on the other. The first begins.
    pub ping_pong: bool,
}

/// A plan's hash seeds the model, and none of this needs other random numbers.
impl Hash for Workload {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

impl Plan {
    pub fn new(label: impl Into<String>, duration: Time) -> Self {
        Self { label: label.into(), duration, ..Self::default() }
    }

    pub fn flow(&mut self, flow: Flow) -> usize {
        self.flows.push(flow);
        self.flows.len() - 1
    }

    pub fn at(&mut self, at: Time, action: Action) {
        self.repeat(at, Time::ZERO, 1, action);
    }

    pub fn repeat(&mut self, at: Time, every: Time, count: u32, action: Action) {
        self.steps.push(Step { at, every, count, dither: Time::ZERO, action });
    }

    /// The same plan, with each open PCP set where `profile` maps its DSCP in an unusual way.
    pub fn with_priorities(mut self, profile: &Profile) -> Self {
        let set = |pcp: &mut Pcp, class: TrafficClass| {
            pcp.0 = pcp.0.or(profile.priority_of(class.dscp()).filter(|&mapped| mapped != pcp.with(class)));
        };
        for flow in &mut self.flows {
            set(&mut flow.pcp, flow.class);
            set(&mut flow.reply_pcp, flow.reply_class);
        }
        for step in &mut self.steps {
            if let Action::Cnp { class, pcp, .. } = &mut step.action {
                set(pcp, *class);
            }
        }
        self
    }

    /// The ports that send or receive in it, some of them more than once.
    pub fn ports(&self) -> impl Iterator<Item = &str> {
        let steps = self.steps.iter().filter_map(|step| self.port_of(&step.action));
        self.ends().map(|(_, _, end)| end.port.as_str()).chain(steps)
    }

    /// The ports at the two ends of the flows.
    pub fn ends(&self) -> impl Iterator<Item = (usize, Side, &End)> {
        self.flows.iter().enumerate().flat_map(|(index, flow)| {
            [(index, Side::Requester, &flow.from), (index, Side::Responder, &flow.to)]
        })
    }

    /// Whether it only captures: it sends nothing, and reads no counter.
    pub fn only_listens(&self) -> bool {
        !self.capture_specs.is_empty()
            && self.flows.is_empty()
            && self.steps.is_empty()
            && !self.reads_counters
            && self.counter_specs.is_empty()
    }

    /// Whether more packets pass `port` in a row than a sniffer QP has room for.
    pub fn floods(&self, port: &Port) -> bool {
        let in_a_row = |flow: &Flow| {
            // A message's packets, and its ACK.
            let packets = u64::from(flow.message.div_ceil(port.mtu.max(1))) + 1;
            let reading = SNIFFER_READING.scaled((packets * u64::from(flow.load.burst)) as f64);
            let is_read_in_time = flow.load.every >= reading;
            packets * u64::from(if is_read_in_time { flow.load.burst } else { flow.load.count })
        };
        let passing =
            self.flows.iter().filter(|flow| flow.from.port == port.name || flow.to.port == port.name);
        passing.map(in_a_row).sum::<u64>() > SNIFFER_FRAMES
    }

    /// What a capture on `port` sees of this plan. A flood is kept from a sniffer QP, since an overrun would make the
    /// trial invalid.
    pub fn capture_level(&self, port: &Port) -> CaptureLevel {
        let level = port.instruments.capture_level;
        if port.instruments.sniffer && self.floods(port) {
            level.min(CaptureLevel::KernelOnly)
        } else {
            level
        }
    }

    pub fn check(&self) -> Result<(), PlanError> {
        let suits_cm = |flow: &Flow| {
            flow.transport == Transport::Rc && flow.from.phantom.is_none() && flow.to.phantom.is_none()
        };
        if let Some(index) = self.flows.iter().position(|flow| flow.through_cm && !suits_cm(flow)) {
            return Err(PlanError::UnsuitedForCm(index));
        }
        if let Some(index) = self.steps.iter().position(|step| self.port_of(&step.action).is_none()) {
            return Err(PlanError::NoSuchFlow(index));
        }
        let is_storm = |index: &usize| matches!(self.steps[*index].action, Action::PauseStorm { .. });
        let endless = (0..self.steps.len()).filter(is_storm).find(|&index| !self.is_storm_shaped(index));
        endless.map_or(Ok(()), |index| Err(PlanError::EndlessStorm(index)))
    }

    /// The port that carries out `action`.
    pub fn port_of<'a>(&'a self, action: &'a Action) -> Option<&'a str> {
        match action {
            Action::Pfc { port, .. }
            | Action::PauseStorm { port, .. }
            | Action::Frame { port, .. }
            | Action::Stall { port, .. } => Some(port),
            Action::Write(Write { flow, .. }) => Some(&self.flows.get(*flow)?.from.port),
            Action::Cnp { flow, .. } | Action::Acknowledge { flow, .. } => {
                Some(&self.flows.get(*flow)?.to.port)
            }
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Side {
    Requester,
    Responder,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct End {
    pub port: String,
    /// `None` for a real QP; else the number of a phantom peer behind the port.
    pub phantom: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Transport {
    Rc,
    Uc,
    /// Unreliable datagram. The receiver sees each packet's class.
    Ud,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Operation {
    Write,
    /// SEND, with the message's number as immediate data. Only this leaves arrivals.
    Send,
    Read,
}

/// The priority that goes with a Traffic Class: a QP's service level, and the PCP in its VLAN tag.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pcp(pub Option<Priority>);

impl Pcp {
    /// The priority that the device's profile gives the DSCP, or else its upper three bits.
    pub const OF_DSCP: Self = Self(None);

    pub fn with(self, class: TrafficClass) -> Priority {
        self.0.unwrap_or(Priority::of_dscp(class.dscp()))
    }
}

/// What follows from the DSCP adds nothing to the hash.
impl Hash for Pcp {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.iter().for_each(|priority| priority.hash(state));
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Flow {
    pub from: End,
    pub to: End,
    pub transport: Transport,
    pub operation: Operation,
    pub ip: IpVersion,
    pub class: TrafficClass,
    pub reply_class: TrafficClass,
    pub pcp: Pcp,
    pub reply_pcp: Pcp,
    /// Whether the requester connects through RDMA CM and sets no TOS. The hosts then choose the
    /// classes of both QPs, and the four above count for nothing.
    pub through_cm: bool,
    pub message: u32,
    /// Whether each SEND carries [`pattern`], and the receiver compares it.
    pub verify: bool,
    pub load: Load,
}

impl Flow {
    /// Whether its requester is a real QP with messages to post.
    pub fn posts(&self) -> bool {
        self.from.phantom.is_none() && self.load.count > 0
    }

    /// Whether its WRITEs are crafted frames, in the name of a phantom peer or of a QP that posts nothing.
    pub fn is_crafted(&self) -> bool {
        self.operation == Operation::Write && self.load.count == 0
    }

    /// The class that one side sends with, unless RDMA CM chooses it.
    pub fn class_of(&self, side: Side) -> TrafficClass {
        if side == Side::Requester { self.class } else { self.reply_class }
    }

    pub fn pcp_of(&self, side: Side) -> Priority {
        if side == Side::Requester { self.pcp } else { self.reply_pcp }.with(self.class_of(side))
    }
}

/// When a requester posts. A host that has been held up does not catch up afterwards.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Load {
    pub start: Time,
    /// Nothing is posted from here on.
    pub stop: Time,
    /// The time between bursts; zero posts as fast as the window allows.
    pub every: Time,
    pub burst: u32,
    pub count: u32,
    /// The most messages outstanding, unless the port's queues hold fewer.
    pub window: u32,
}

impl Load {
    pub const NONE: Self = Self::once(Time::ZERO, 0);

    pub const fn once(start: Time, count: u32) -> Self {
        Self { start, stop: Time::NEVER, every: Time::ZERO, burst: 1, count, window: count }
    }

    /// As many messages as `window` allows.
    pub fn saturating(start: Time, stop: Time, window: u32) -> Self {
        Self { stop, window, ..Self::once(start, u32::MAX) }
    }

    pub fn saturates(&self) -> bool {
        self.every == Time::ZERO && self.count == u32::MAX
    }

    pub fn paced(start: Time, stop: Time, every: Time, window: u32) -> Self {
        Self { every, ..Self::saturating(start, stop, window) }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Step {
    pub at: Time,
    pub every: Time,
    pub count: u32,
    /// Each repetition is delayed by its own pseudo-random share of this.
    pub dither: Time,
    pub action: Action,
}

impl Step {
    pub fn due(&self, index: u32) -> Time {
        let share = (scramble(index.into()) >> 11) as f64 / (1u64 << 53) as f64;
        self.at + self.every * index + self.dither.scaled(share)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    /// Sends a PFC frame. Whatever it pauses is resumed when the plan ends.
    Pfc {
        port: String,
        frame: Pfc,
    },
    Frame {
        port: String,
        /// The frame, without FCS.
        bytes: Vec<u8>,
    },
    /// Forges a CNP from a flow's responder to its requester.
    Cnp {
        flow: usize,
        class: TrafficClass,
        pcp: Pcp,
        /// Names a QP that does not exist instead.
        stray: bool,
    },
    /// Crafts a WRITE of one slot in the name of a flow's requester.
    Write(Write),
    /// A phantom responder answers.
    Acknowledge {
        flow: usize,
        /// The packet that the answer names, counted from the flow's first.
        packet: u32,
        syndrome: u8,
    },
    Stall {
        port: String,
        length: Time,
    },
    /// Each repetition sends the longest pause for `priorities`, which has a bit for each. The next step resumes
    /// them: [`Plan::add_storm`] adds both.
    PauseStorm {
        port: String,
        priorities: u8,
    },
}

impl Action {
    pub fn pfc(&self) -> Option<Pfc> {
        match *self {
            Self::Pfc { frame, .. } => Some(frame),
            Self::PauseStorm { priorities, .. } => Some(Pfc::for_all(priorities, Quanta::MAX)),
            _ => None,
        }
    }

    /// The action, with a storm as the frame that it repeats.
    pub(crate) fn as_frame(&self) -> Self {
        match (self, self.pfc()) {
            (Self::PauseStorm { port, .. }, Some(frame)) => Self::Pfc { port: port.clone(), frame },
            _ => self.clone(),
        }
    }
}

/// A WRITE by a phantom peer: [`pattern`] of the slot's number, into that slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Write {
    pub flow: usize,
    /// The packet's place in the sequence; `None` for the one after the last.
    pub packet: Option<u32>,
    pub slot: usize,
    pub ecn: Ecn,
    pub icrc_right: bool,
    pub ack_request: bool,
}

impl Write {
    /// The next packet of `flow`, well-formed and asking for an ACK.
    pub fn next(flow: usize, slot: usize, ecn: Ecn) -> Self {
        Self { flow, packet: None, slot, ecn, icrc_right: true, ack_request: true }
    }
}

/// A capture of RoCEv2, MAC Control and LLDP frames.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct CaptureSpec {
    pub port: String,
    /// Bytes kept of each frame.
    pub snap: u32,
    pub control_only: bool,
}

/// A reading of a tester's counters, with those by priority for this one.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct CounterSpec {
    pub port: String,
    pub priority: u8,
}

/// The endless payload of message or slot `number`. No byte of it is zero.
pub fn pattern(number: u32) -> impl Iterator<Item = u8> {
    (u64::from(number) << 32..).flat_map(|word| scramble(word).to_le_bytes()).map(|byte| byte | 1)
}

/// A fixed mixing of bits, the output step of SplitMix64. Stored plans depend on it.
fn scramble(value: u64) -> u64 {
    let mut bits = value.wrapping_add(1).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    bits = (bits ^ bits >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    bits = (bits ^ bits >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
    bits ^ bits >> 31
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case(true, Transport::Rc, None, true)]
    #[case(true, Transport::Uc, None, false)]
    #[case(true, Transport::Rc, Some(0), false)]
    #[case(false, Transport::Ud, Some(0), true)]
    fn cm_needs_rc_between_real_qps(
        #[case] through_cm: bool,
        #[case] transport: Transport,
        #[case] phantom: Option<usize>,
        #[case] accepted: bool,
    ) {
        let mut plan = Plan::default();
        plan.flow(Flow {
            from: End { port: "a".into(), phantom: None },
            to: End { port: "b".into(), phantom },
            transport,
            operation: Operation::Send,
            ip: IpVersion::Ipv4,
            class: TrafficClass(0),
            reply_class: TrafficClass(0),
            pcp: Pcp::OF_DSCP,
            reply_pcp: Pcp::OF_DSCP,
            through_cm,
            message: 32,
            verify: false,
            load: Load::NONE,
        });
        assert_eq!(plan.check().is_ok(), accepted);
    }
}
