//! Every key of a profile: its name, type, range and meaning.

use std::marker::PhantomData;

use rocecheck_frames::{Dscp, Priority};

use super::Value;
use crate::Time;
use crate::Unit::{self, BitsPerSecond, Bytes, Ratio, Seconds};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    Flag,
    /// A quantity from the first bound to the second.
    Number(Unit, f64, f64),
    /// A whole number from 0 to the bound.
    Whole(u32),
    /// Whole numbers, each from 0 to the bound.
    List(u32),
    Word(&'static [&'static str]),
}

#[derive(Clone, Copy, Debug)]
pub struct Description {
    pub name: &'static str,
    pub shape: Shape,
    pub meaning: &'static str,
}

#[derive(Debug)]
pub struct Key<T> {
    pub name: &'static str,
    value: PhantomData<fn() -> T>,
}

impl<T> Clone for Key<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Key<T> {}

impl<T: FromValue> Key<T> {
    /// An entry of a [`super::Layer`].
    pub fn set(self, value: T) -> (String, Value) {
        (self.name.into(), value.into_value())
    }
}

pub trait FromValue: Sized {
    fn from_value(value: &Value) -> Option<Self>;
    fn into_value(self) -> Value;
}

macro_rules! from_value {
    ($($type:ty: $variant:ident, $read:expr, $write:expr;)*) => {$(
        impl FromValue for $type {
            fn from_value(value: &Value) -> Option<Self> {
                if let Value::$variant(inner) = value { $read(inner.clone()) } else { None }
            }

            fn into_value(self) -> Value {
                Value::$variant($write(self))
            }
        }
    )*};
}

from_value! {
    bool: Flag, Some, bool::from;
    f64: Number, Some, f64::from;
    u8: Number, |number| Some(number as u8), f64::from;
    Dscp: Number, |number| Some(Dscp(number as u8)), f64::from;
    Time: Number, |number| Some(Time::from_seconds(number)), Time::seconds;
    Priority: Number, |number| Priority::try_from(number as u8).ok(), |priority| u8::from(priority).into();
    String: Word, Some, String::from;
    Vec<Dscp>: List,
        |list: Vec<f64>| Some(list.into_iter().map(|number| Dscp(number as u8)).collect()),
        |list: Vec<Dscp>| list.into_iter().map(f64::from).collect();
    Vec<u8>: List,
        |list: Vec<f64>| Some(list.into_iter().map(|number| number as u8).collect()),
        |list: Vec<u8>| list.into_iter().map(f64::from).collect();
}

macro_rules! keys {
    ($($id:ident: $type:ty = $name:literal, $shape:expr, $meaning:literal;)*) => {
        $(#[doc = $meaning] pub const $id: Key<$type> = Key { name: $name, value: PhantomData };)*

        /// Every key, in the order of the manual.
        pub const ALL: &[Description] = &[$(Description { name: $name, shape: $shape, meaning: $meaning }),*];
    };
}

const TOLERANCE: Shape = Shape::Number(Ratio, 0.0, 0.5);
const NIC_TIMER: Shape = Shape::Number(Seconds, 1e-6, 1.0);
const SWITCH_TIMER: Shape = Shape::Number(Seconds, 1e-3, 600.0);
const DEPTH: Shape = Shape::Number(Bytes, 1e3, 1e9);

keys! {
    LINK_SPEED: f64 = "link.speed", Shape::Number(BitsPerSecond, 1e5, 1e13), "The speed that the port reports. In a lab file's `expect`, another one fails `config::as_expected`.";
    LINK_MTU: f64 = "link.mtu", Shape::Whole(65_535), "The MTU of the interface. In a lab file's `expect`, another one fails `config::as_expected`.";
    TRUST: String = "qos.trust", Shape::Word(&["dscp", "pcp"]), "What selects a packet's priority: its DSCP, or the PCP in its VLAN tag. Without it, the DSCP is assumed.";
    DSCP: Dscp = "qos.dscp", Shape::Whole(63), "The DSCP of lossless RoCE traffic.";
    PRIORITY: Priority = "qos.priority", Shape::Whole(7), "The priority that this DSCP selects.";
    OTHER_DSCPS: Vec<Dscp> = "qos.other_dscps", Shape::List(63), "DSCPs that use other queues, and must flow while the lossless priority is paused.";
    LOSSY_DSCP: Dscp = "qos.lossy_dscp", Shape::Whole(63), "A DSCP whose priority has no PFC.";
    LOSSY_PRIORITY: Priority = "qos.lossy_priority", Shape::Whole(7), "The priority that this DSCP selects.";
    SECOND_DSCP: Dscp = "qos.second_dscp", Shape::Whole(63), "The DSCP of a second lossless class with a queue of its own, if there is one.";
    SECOND_PRIORITY: Priority = "qos.second_priority", Shape::Whole(7), "The priority that this DSCP selects.";
    SHARED_PRIORITIES: Vec<u8> = "qos.shared_priorities", Shape::List(7), "Lossless priorities that share the first one's queue, and may stall it.";
    CM_TOS: u8 = "qos.cm_tos", Shape::Whole(255), "The TOS byte of a connection that the NIC initiates through RDMA CM when the application sets no TOS: its `default_roce_tos`.";

    PACKET_SPRAYING: bool = "roce.packet_spraying", Shape::Flag, "The NIC spreads the packets of one QP over several UDP source ports.";
    OUT_OF_ORDER: bool = "roce.out_of_order", Shape::Flag, "The NIC places packets that arrive out of order, and sends no NAK for the gap.";

    PFC: bool = "pfc.claimed", Shape::Flag, "The device obeys PFC on the lossless priority.";
    PAUSE_TOLERANCE: f64 = "pfc.tolerance", TOLERANCE, "How far a pause may differ from what its quanta ask, as a share of it.";
    RESPONSE_QUANTA: f64 = "pfc.response_quanta", Shape::Whole(65_535), "How long after a pause arrives a frame may still start. Without it, the bound for the link's speed applies.";
    LONGEST_PAUSE: Time = "pfc.longest_pause", Shape::Number(Seconds, 1e-5, 60.0), "The longest single pause that a case times. On a slow link a limit shortens the run.";
    STALL_TIMEOUT: Time = "pfc.stall_timeout", SWITCH_TIMER, "How long a stalled NIC goes on sending pauses.";

    XOFF: f64 = "buffer.xoff", DEPTH, "The bytes held for one ingress port and priority at which a switch pauses the sender. For a NIC: that of its switch.";
    XON: f64 = "buffer.xon", Shape::Number(Bytes, 0.0, 1e9), "The bytes held at which it resumes the sender.";
    CELL: f64 = "buffer.cell", Shape::Number(Bytes, 1.0, 1024.0), "The unit in which the switch stores packets. Each packet counts as whole cells; 1 counts bytes. Without it, the cases measure it.";
    POOL: f64 = "buffer.pool", Shape::Number(Bytes, 1e3, 1e11), "The shared buffer, if thresholds are dynamic.";
    POOL_ALPHA: f64 = "buffer.alpha", Shape::Number(Ratio, 0.001, 128.0), "A port is paused once it holds this multiple of the free pool, or Xoff if that is less.";
    LOSSY_LIMIT: f64 = "buffer.lossy_limit", DEPTH, "The depth at which a lossy queue drops.";
    BUFFER_TOLERANCE: f64 = "buffer.tolerance", TOLERANCE, "How far a threshold may differ, as a share of Xoff.";

    CNP: bool = "cnp.claimed", Shape::Flag, "The NIC answers CE marks with CNPs.";
    CNP_DSCP: Dscp = "cnp.dscp", Shape::Whole(63), "The DSCP of CNPs.";
    CNP_INTERVAL: Time = "cnp.interval", Shape::Number(Seconds, 0.0, 1.0), "The least time between two CNPs for one QP. With 0, every mark draws one.";
    CNP_SCOPE: String = "cnp.scope", Shape::Word(&["qp", "address", "port"]), "What shares one interval: a QP, the QPs to one address, or the whole port.";
    CNP_LATENCY: Time = "cnp.latency", NIC_TIMER, "The longest time from a mark to its CNP, as the tester sees it.";
    CNP_TOLERANCE: f64 = "cnp.tolerance", TOLERANCE, "How far the interval may differ, as a share of it.";

    DCQCN: bool = "dcqcn.claimed", Shape::Flag, "The NIC slows a QP that receives a CNP.";
    DCQCN_LAW: String = "dcqcn.law", Shape::Word(&["unknown", "paper", "nvidia"]), "The algorithm. With `unknown`, the rate must only fall and rise again.";
    FIRST_CUT: f64 = "dcqcn.first_cut", Shape::Number(Ratio, 0.01, 0.99), "The share of its rate that a fresh QP keeps after one CNP.";
    FIRST_TARGET: f64 = "dcqcn.first_target", Shape::Number(Ratio, 0.01, 1.0), "The target rate after the first CNP, as a share of the line's. Without it, it is 1 under `paper`, and is measured under `nvidia`.";
    FIRST_RATE: f64 = "dcqcn.first_rate", Shape::Number(BitsPerSecond, 0.0, 1e13),
        "NVIDIA's `rate_to_set_on_first_cnp`. With the next three keys it bounds the first cut where `dcqcn.first_cut` is not given.";
    INITIAL_ALPHA: f64 = "dcqcn.initial_alpha", Shape::Whole(1_024), "NVIDIA's `initial_alpha_value`: α at the first CNP, in units of 1/1024.";
    GD: f64 = "dcqcn.gd", Shape::Whole(15), "NVIDIA's `rpg_gd`: a cut takes away that α divided by 2 to this power.";
    MIN_DECREASE_FACTOR: f64 = "dcqcn.min_decrease_factor", Shape::Number(Ratio, 0.0, 1.0),
        "NVIDIA's `rpg_min_dec_fac`: the least share of the rate that a cut leaves.";
    MONITOR_PERIOD: Time = "dcqcn.monitor_period", Shape::Number(Seconds, 0.0, 1.0), "The least time between two cuts, and the longest that a cut waits after its CNP. Without it, up to one rate timer is allowed for.";
    RATE_SCOPE: String = "dcqcn.scope", Shape::Word(&["qp", "address"]), "What shares one rate limiter: a QP has its own, or the QPs to one address have one.";
    RATE_TIMER: Time = "dcqcn.rate_timer", NIC_TIMER, "The time without a CNP between two rate increases.";
    BYTE_COUNTER: f64 = "dcqcn.byte_counter", Shape::Number(Bytes, 0.0, 1e11), "The bytes sent without a CNP between two rate increases; 0 if there is no such counter. Without it, the rate may rise sooner than the timer says.";
    GAIN: f64 = "dcqcn.gain", Shape::Number(Ratio, 0.000_5, 0.5), "The share of α that is lost in each period without a CNP.";
    ALPHA_TIMER: Time = "dcqcn.alpha_timer", NIC_TIMER, "That period.";
    MIN_RATE: f64 = "dcqcn.min_rate", Shape::Number(BitsPerSecond, 1e4, 1e12), "The rate below which no cut goes.";
    RATE_TOLERANCE: f64 = "dcqcn.tolerance", TOLERANCE, "How far a rate may differ from the law, as a share of the rate before the CNP.";

    ECN: bool = "ecn.claimed", Shape::Flag, "The switch marks ECT packets in the lossless queue.";
    ECN_LAW: String = "ecn.law", Shape::Word(&["random", "linux-red"]), "Whether each mark is an independent draw, or spaced as Linux's `red` does.";
    KMIN: f64 = "ecn.kmin", Shape::Number(Bytes, 0.0, 1e9), "The queue depth at which marking starts.";
    KMAX: f64 = "ecn.kmax", DEPTH, "The queue depth above which every packet is marked.";
    PMAX: f64 = "ecn.pmax", Shape::Number(Ratio, 0.0, 1.0), "The marking probability just below Kmax.";
    WEIGHT: f64 = "ecn.weight", Shape::Number(Ratio, 0.001, 1.0), "The weight of the present depth in the average that marks follow, taken at each packet; 1 if there is no averaging. Without it, the cases measure it.";
    MARKS_LOSSY: bool = "ecn.marks_lossy", Shape::Flag, "Whether the lossy queue marks too.";
    THRESHOLD_TOLERANCE: f64 = "ecn.threshold_tolerance", TOLERANCE, "How far Kmin and Kmax may each differ, as a share of it. Two packets are always allowed, and for Kmin the depth over which the ramp rises by 0.1%.";
    PMAX_TOLERANCE: f64 = "ecn.pmax_tolerance", TOLERANCE, "How far Pmax may differ, as a share of it.";

    WATCHDOG: bool = "watchdog.claimed", Shape::Flag, "The switch has a PFC watchdog.";
    WATCHDOG_ACTION: String = "watchdog.action", Shape::Word(&["drop", "forward"]), "What it does with the packets of a stormed queue.";
    DETECTION_TIME: Time = "watchdog.detection_time", SWITCH_TIMER, "How long a queue stays paused before the watchdog fires.";
    RESTORATION_TIME: Time = "watchdog.restoration_time", SWITCH_TIMER, "How long pauses must stay away before the queue is restored.";
    WATCHDOG_POLL: Time = "watchdog.poll", SWITCH_TIMER, "How often the watchdog looks at the queue. Without it, any period up to the shorter timer is allowed for.";
    WATCHDOG_TOLERANCE: f64 = "watchdog.tolerance", TOLERANCE, "How far a timer may differ, as a share of it. It may always be two polls longer, and one poll shorter if that leaves one.";

    ETS: bool = "ets.claimed", Shape::Flag, "The lossless and the lossy class share the link by weight.";
    ETS_SHARE: f64 = "ets.share", Shape::Number(Ratio, 0.001, 0.999), "What the lossless class gets of the link while only these two compete.";
    STRICT_CNP: bool = "ets.strict_cnp", Shape::Flag, "The class of CNPs goes before both.";
    ETS_TOLERANCE: f64 = "ets.tolerance", TOLERANCE, "How far a share may differ, as a share of the link.";

    DCBX: bool = "dcbx.claimed", Shape::Flag, "The port advertises its settings with IEEE DCBX.";
    WILLING: bool = "dcbx.willing", Shape::Flag, "It adopts the PFC priorities of an unwilling peer.";
    LLDP_INTERVAL: Time = "dcbx.interval", Shape::Number(Seconds, 1.0, 3600.0), "The time between its LLDP frames; with several agents, the longest.";

    PAUSED_SHARE: f64 = "fabric.paused_share", TOLERANCE, "The most of its time that a sender may be paused in a steady incast.";
    FAIRNESS: f64 = "fabric.least_share", Shape::Number(Ratio, 0.0, 1.0), "The least that a flow may get in a steady incast, as a share of the mean.";
    RACK_THROUGHPUT: f64 = "rack.min_throughput", Shape::Number(Ratio, 0.01, 1.0), "The share of its link that each port must reach in `rack::throughput`. Without it, 80%.";
    RACK_DURATION: Time = "rack.duration", Shape::Number(Seconds, 1e-4, 10.0), "How long each rate in `rack::` is measured. Without it, 200 ms, or longer on a link too slow for 128 messages in that time.";
}

pub fn find(name: &str) -> Option<&'static Description> {
    ALL.iter().find(|key| key.name == name)
}
