//! How a reference device is set up, and the configuration that it reports.

use rocecheck_core::profile::{Layer, keys};
use rocecheck_core::record::Kind;
use rocecheck_core::{BitRate, Time, Topology};
use rocecheck_frames::{Dscp, Ecn, Priority, Tag, TrafficClass};

use crate::fault_flag::{FaultFlag, FaultFlags};
use crate::reference::Behaviour;

pub(crate) const LOSSLESS_DSCP: Dscp = Dscp(26);
pub(crate) const SECOND_DSCP: Dscp = Dscp(34);
pub(crate) const CNP_DSCP: Dscp = Dscp(48);
/// A tester's default TOS for RDMA CM. It is not the device's, so a capture shows whose was taken.
const TESTER_CM_TOS: TrafficClass = TrafficClass::new(SECOND_DSCP, Ecn::Ect0);
pub(crate) const LLDP_INTERVAL: Time = Time::ms(30_000);

/// What shares one CNP interval.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scope {
    Qp,
    Port,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Law {
    /// Zhu et al., SIGCOMM 2015.
    Paper,
    /// α follows a clock, cuts are spaced, and back-to-back cuts keep the target.
    Nvidia,
}

/// The sender's side of DCQCN. Rates are in bits per second.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct RateSettings {
    pub law: Law,
    /// The share left by a cut while α is 1.
    pub first_cut: f64,
    /// The share of the line's rate to which the first CNP sets the target. The first cut includes it.
    pub first_target: f64,
    pub gain: f64,
    pub alpha_timer: Time,
    pub rate_timer: Time,
    pub byte_counter: Option<f64>,
    pub fast_steps: u32,
    pub additive_step: f64,
    pub hyper_step: f64,
    pub min_rate: f64,
    /// The least time between two cuts.
    pub monitor_period: Time,
}

/// A switch's buffers and marking, in bytes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct BufferSettings {
    pub cell: f64,
    pub xoff: f64,
    /// How far below its threshold a paused port must fall to be resumed.
    pub hysteresis: f64,
    pub headroom: f64,
    pub pool: f64,
    pub alpha: f64,
    pub lossy_limit: f64,
    pub kmin: f64,
    pub kmax: f64,
    pub pmax: f64,
    /// The weight of the present depth in the average that marks follow.
    pub weight: f64,
}

impl BufferSettings {
    /// Moves Xoff, and Xon with it. One port may have half of the pool.
    pub(crate) fn set_xoff(&mut self, xoff: f64) {
        self.hysteresis *= xoff / self.xoff;
        (self.xoff, self.pool) = (xoff, self.pool.max(2.1 * xoff));
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct WatchdogSettings {
    pub detection: Time,
    pub restoration: Time,
    pub poll: Time,
    pub drops: bool,
}

/// What is wrong with a NIC's cable.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct CableSettings {
    /// The share of its speed at which it really runs.
    pub speed: f64,
    /// The share of the frames that it loses, each way.
    pub loss: f64,
    /// Whether that is the share of full frames, and shorter ones are lost in proportion.
    pub by_length: bool,
    /// Whether those arrive with a wrong CRC.
    pub corrupts: bool,
    pub delay: Time,
}

/// Everything about one reference device. A NIC and a switch each read their own part.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Settings {
    pub fault_flags: FaultFlags,
    /// Bit n says that priority n has PFC.
    pub lossless: u8,
    pub trusts_pcp: bool,
    pub pause_scale: f64,
    /// Quanta for which frames still start after a pause arrives.
    pub response: u16,
    /// The response that the configuration reports, where the standard's bound is too short to observe.
    pub response_bound: Option<u16>,
    /// The ETS weight of the first lossless priority, and of each other one.
    pub weights: (f64, f64),
    pub speaks_dcbx: bool,
    /// The share of the link's rate that the host can supply.
    pub host_share: f64,
    pub cable: CableSettings,
    /// The largest RoCE payload, and the longest that a host takes to get a frame out.
    pub mtu: u32,
    pub latency: Time,
    pub stall_timeout: Time,
    /// The class of the connections that it initiates through RDMA CM.
    pub cm_tos: TrafficClass,
    /// The class that its driver gives every connected QP.
    pub forced_class: Option<TrafficClass>,
    pub cnp_dscp: Dscp,
    pub cnp_interval: Time,
    pub cnp_scope: Scope,
    pub cnp_delay: Time,
    pub rate: RateSettings,
    pub buffer: BufferSettings,
    pub watchdog: WatchdogSettings,
}

impl Settings {
    /// A healthy device for links of `speed`.
    ///
    /// Below 1 Gb/s a packet outlasts the paper's timers, so they are a thousand times longer, the
    /// queues are short, and the watchdog waits three times the longest pause. Below 10 Mb/s the
    /// timers grow with a packet's time.
    pub(crate) fn healthy(speed: BitRate) -> Self {
        let slow = speed < BitRate::gbps(1);
        let line = speed.0 as f64;
        let stretch = (BitRate::mbps(10).0 as f64 / line).max(1.0);
        let timer = |micros| if slow { Time::ms(micros).scaled(stretch) } else { Time::us(micros) };
        let (kmin, kmax, pmax, xoff) =
            if slow { (20e3, 60e3, 0.4, 120e3) } else { (150e3, 450e3, 0.2, 900e3) };
        let detection = if slow { speed.longest_pause().scaled(3.0) } else { Time::ms(100) };
        let detection = Time::ms(detection.0 / Time::ms(100).0 * 100);
        Self {
            fault_flags: FaultFlags::default(),
            lossless: bit(LOSSLESS_DSCP) | bit(SECOND_DSCP),
            trusts_pcp: false,
            pause_scale: 1.0,
            response: 0,
            response_bound: slow.then_some(100),
            weights: (70.0, 30.0),
            speaks_dcbx: true,
            host_share: 1.0,
            cable: CableSettings {
                speed: 1.0,
                loss: 0.0,
                by_length: false,
                corrupts: false,
                delay: Time::ZERO,
            },
            mtu: 4096,
            latency: Time::us(3),
            stall_timeout: detection,
            cm_tos: Behaviour::CM_TOS,
            forced_class: None,
            cnp_dscp: CNP_DSCP,
            cnp_interval: timer(50),
            cnp_scope: Scope::Qp,
            cnp_delay: Time::ZERO,
            rate: RateSettings {
                law: Law::Paper,
                first_cut: 0.5,
                first_target: 1.0,
                gain: 1.0 / 256.0,
                alpha_timer: timer(55),
                rate_timer: timer(55),
                byte_counter: Some(10e6),
                fast_steps: 5,
                additive_step: line / 1000.0,
                hyper_step: line / 100.0,
                min_rate: line / 100.0,
                monitor_period: Time::ZERO,
            },
            buffer: BufferSettings {
                cell: 1.0,
                xoff,
                hysteresis: xoff / 4.0,
                headroom: xoff / 4.0,
                pool: xoff * 2.8,
                alpha: 1.0,
                lossy_limit: xoff,
                kmin,
                kmax,
                pmax,
                weight: 1.0,
            },
            watchdog: WatchdogSettings {
                detection,
                restoration: detection,
                poll: detection / 20,
                drops: true,
            },
        }
    }

    /// Raises the headroom to what smallest frames need at `speed`, as a switch's own formula would.
    pub(crate) fn size_headroom(&mut self, speed: BitRate) {
        let response = f64::from(self.allowed_response(speed)) * 64.0;
        let (cable, frames) = (speed.0 as f64 / 8.0 * 400e-9, 4.0 * f64::from(self.mtu));
        let waste = (self.buffer.cell / 84.0).max(2.0);
        self.buffer.headroom = self.buffer.headroom.max((response + cable + frames) * waste);
    }

    /// Quanta that cover the standard's response bound at `speed`.
    fn allowed_response(&self, speed: BitRate) -> u16 {
        self.response_bound.unwrap_or((speed.0 as f64 * 2.3e-9).max(400.0) as u16)
    }

    /// The longest time from a mark to its CNP that the NIC reports, as a tester sees it.
    pub(crate) fn cnp_latency(&self) -> Time {
        (self.cnp_interval / 5).max(Time::us(7) + self.latency)
    }

    pub(crate) fn has(&self, fault_flag: FaultFlag) -> bool {
        self.fault_flags.has(fault_flag)
    }

    pub(crate) fn priority_of(&self, dscp: Dscp) -> Priority {
        match dscp {
            LOSSLESS_DSCP if self.has(FaultFlag::WrongPriority) => Priority::of_dscp(SECOND_DSCP),
            _ => Priority::of_dscp(dscp),
        }
    }

    /// The priority of a `frame` that has `dscp`.
    pub(crate) fn classify(&self, frame: &[u8], dscp: Dscp) -> Priority {
        if self.trusts_pcp == self.has(FaultFlag::WrongTrust) {
            return self.priority_of(dscp);
        }
        match Tag::of(frame).map_or(Priority::LOWEST, |tag| tag.pcp) {
            pcp if pcp == Priority::of_dscp(LOSSLESS_DSCP) => self.priority_of(LOSSLESS_DSCP),
            pcp => pcp,
        }
    }

    /// These settings as a device of `kind` would list them.
    pub(crate) fn configuration(&self, kind: Kind) -> Layer {
        let mut layer = Layer::from([
            keys::DSCP.set(LOSSLESS_DSCP),
            keys::PRIORITY.set(Priority::of_dscp(LOSSLESS_DSCP)),
            keys::LOSSY_DSCP.set(Dscp(0)),
            keys::LOSSY_PRIORITY.set(Priority::of_dscp(Dscp(0))),
            keys::OTHER_DSCPS.set(vec![Dscp(0), CNP_DSCP]),
            keys::PFC.set(true),
            keys::ETS.set(true),
            keys::ETS_SHARE.set(self.weights.0 / (self.weights.0 + self.weights.1)),
            keys::STRICT_CNP.set(true),
            keys::CNP_DSCP.set(self.cnp_dscp),
            keys::DCBX.set(true),
            keys::WILLING.set(kind == Kind::Nic),
            keys::LLDP_INTERVAL.set(LLDP_INTERVAL),
        ]);
        let second = Priority::of_dscp(SECOND_DSCP);
        if self.has(FaultFlag::SharedQueue) {
            layer.extend([keys::SHARED_PRIORITIES.set(vec![second.into()])]);
        } else {
            layer.extend([keys::SECOND_DSCP.set(SECOND_DSCP), keys::SECOND_PRIORITY.set(second)]);
        }
        layer.extend(self.trusts_pcp.then(|| keys::TRUST.set("pcp".into())));
        layer.extend(self.response_bound.map(|quanta| keys::RESPONSE_QUANTA.set(quanta.into())));
        layer.extend(match kind {
            Kind::Nic => self.nic_configuration(),
            Kind::Switch => self.switch_configuration(),
        });
        layer
    }

    fn nic_configuration(&self) -> Layer {
        let rate = &self.rate;
        Layer::from([
            // The threshold of the switch that its second port is cabled to.
            keys::XOFF.set(self.buffer.xoff),
            keys::STALL_TIMEOUT.set(self.stall_timeout),
            keys::CM_TOS.set(self.forced_class.unwrap_or(self.cm_tos).0),
            keys::CNP.set(true),
            keys::CNP_INTERVAL.set(self.cnp_interval),
            keys::CNP_SCOPE.set(if self.cnp_scope == Scope::Qp { "qp" } else { "port" }.into()),
            keys::CNP_LATENCY.set(self.cnp_latency()),
            keys::PACKET_SPRAYING.set(self.has(FaultFlag::SourcePortWanders)),
            keys::OUT_OF_ORDER.set(self.has(FaultFlag::PlacesOutOfOrder)),
            keys::DCQCN.set(true),
            keys::DCQCN_LAW.set(if rate.law == Law::Paper { "paper" } else { "nvidia" }.into()),
            keys::FIRST_CUT.set(rate.first_cut),
            keys::RATE_TIMER.set(rate.rate_timer),
            keys::GAIN.set(rate.gain),
            keys::ALPHA_TIMER.set(rate.alpha_timer),
            keys::MIN_RATE.set(rate.min_rate),
            keys::FIRST_TARGET.set(rate.first_target),
            keys::MONITOR_PERIOD.set(rate.monitor_period),
            keys::BYTE_COUNTER.set(rate.byte_counter.unwrap_or(0.0)),
            keys::RATE_SCOPE
                .set(if self.has(FaultFlag::SharesRateLimiter) { "address" } else { "qp" }.into()),
        ])
    }

    fn switch_configuration(&self) -> Layer {
        let (buffer, watchdog) = (&self.buffer, &self.watchdog);
        Layer::from([
            keys::XOFF.set(buffer.xoff),
            keys::XON.set(buffer.xoff - buffer.hysteresis),
            keys::CELL.set(buffer.cell),
            keys::POOL.set(buffer.pool),
            keys::POOL_ALPHA.set(buffer.alpha),
            keys::LOSSY_LIMIT.set(buffer.lossy_limit),
            keys::ECN.set(true),
            keys::KMIN.set(buffer.kmin),
            keys::KMAX.set(buffer.kmax),
            keys::PMAX.set(buffer.pmax),
            keys::WEIGHT.set(buffer.weight),
            keys::MARKS_LOSSY.set(false),
            keys::WATCHDOG.set(true),
            keys::WATCHDOG_ACTION.set(if watchdog.drops { "drop" } else { "forward" }.into()),
            keys::DETECTION_TIME.set(watchdog.detection),
            keys::RESTORATION_TIME.set(watchdog.restoration),
            keys::WATCHDOG_POLL.set(watchdog.poll),
        ])
    }
}

impl Behaviour {
    /// A tested NIC's default TOS for RDMA CM: the lossless DSCP with ECT(0).
    pub const CM_TOS: TrafficClass = TrafficClass::new(LOSSLESS_DSCP, Ecn::Ect0);

    /// The default TOS for RDMA CM that `port` of `lab` really has.
    pub fn cm_tos(&self, lab: &Topology, port: &str) -> TrafficClass {
        match lab.devices.iter().find(|device| device.parts.iter().any(|part| part == port)) {
            Some(device) if device.emulated => self.settings(device, None).cm_tos,
            Some(_) => Self::CM_TOS,
            None => TESTER_CM_TOS,
        }
    }
}

/// The bit of the priority that `dscp` selects.
pub(crate) fn bit(dscp: Dscp) -> u8 {
    1 << Priority::of_dscp(dscp).index()
}
