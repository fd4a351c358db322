//! Each case's `trials.json`. Every `i64` is a time in picoseconds.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use rocecheck_frames::{self as frames, Mac, Priority};
use serde::{Deserialize, Serialize};

use super::Stored;
use super::run::{Kind, Profile, Value};
use crate::{completion_log, evidence, lab, metric, network, plan, roles, store, trials};

structs! {
    pub struct Trials for store::StoredTrials {
        setup: Setup,
        trials: Vec<Trial>,
        void as invalid: Vec<Void>,
        #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
        health: BTreeMap<String, BTreeMap<Metric, u64>>,
    }

    struct Trial for trials::Trial { plan: Plan, evidence: Evidence }

    struct Void for trials::InvalidTrial { reason: String, trial: Trial }

    struct Setup for roles::Setup {
        kind: Kind,
        profile: Profile,
        ip: IpVersion,
        sender: Role,
        others: Vec<Role>,
        receiver: Role,
        skew: i64,
        counter_age: i64,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        expectations: Vec<Expectation>,
    }

    struct Expectation for roles::Expectation { key: String, expected: Value, found: Value }

    struct Role for roles::Role { port: Port, speed: u64, delay: i64 }

    struct Port for lab::Port {
        name: String,
        host: String,
        netdev: String,
        trunk: Option<String>,
        vlan: Option<Vlan>,
        #[serde(default = "physical")]
        attachment: Attachment,
        rdma_device: String,
        mac: Mac,
        ipv4: Option<Ipv4Addr>,
        ipv6: Option<Ipv6Addr>,
        mtu: u32,
        #[serde(default)]
        lacks_uc: bool,
        obeys_pfc: bool,
        runs_dcqcn: bool,
        #[serde(default = "classes_as_asked")]
        classes: Classes,
        instruments: Instruments,
    }

    struct Vlan for network::Vlan { id: u16, forced_pcp: Option<Priority> }

    struct Classes for lab::Classes { connected_ecn: EcnBits, datagram_ecn: EcnBits, forced: Option<u8>, missed: bool }

    struct Instruments for lab::Instruments {
        sight as capture_level: Sight,
        #[serde(default)]
        sniffer: bool,
        injection_attested: bool,
        #[serde(default = "no_proof")]
        proof: Proof,
        #[serde(default = "from_the_host")]
        pauses: PauseSource,
        #[serde(default)]
        paces_storms: bool,
        #[serde(default = "never")]
        longest_storm: i64,
        #[serde(default = "any_depth")]
        queue_depth: u32,
        #[serde(default)]
        counters: Vec<Metric>,
        #[serde(default)]
        counter_age: i64,
        phantoms: Vec<Address>,
        can_stall: bool,
        #[serde(default)]
        stall_buffer: u32,
        #[serde(default)]
        completes_early: bool,
        completion_resolution: i64,
        capture_resolution: i64,
        least_frame_gap: i64,
        least_message_gap: i64,
        latency: i64,
    }

    struct Proof for lab::Proof { pfc: Option<String>, packets: Option<String>, #[serde(default)] missed: bool }

    struct Address for frames::Address { mac: Mac, ip: IpAddr }

    struct Plan for plan::Plan {
        label: String,
        duration: i64,
        tolerated_lag: Option<i64>,
        flows: Vec<Flow>,
        steps: Steps,
        taps as capture_specs: Vec<Tap>,
        reads_counters: bool,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        counter_specs: Vec<CounterSpec>,
        #[serde(skip)]
        workload: (),
    }

    struct Flow for plan::Flow {
        from: End,
        to: End,
        transport: Transport,
        operation: Operation,
        ip: IpVersion,
        class: u8,
        reply_class: u8,
        #[serde(skip_serializing_if = "Option::is_none")]
        pcp: Option<Priority>,
        #[serde(skip_serializing_if = "Option::is_none")]
        reply_pcp: Option<Priority>,
        #[serde(default)]
        through_cm: bool,
        message: u32,
        verify: bool,
        load: Load,
    }

    struct End for plan::End { port: String, phantom: Option<usize> }

    struct Load for plan::Load { start: i64, stop: i64, every: i64, burst: u32, count: u32, window: u32 }

    struct Step for plan::Step { at: i64, every: i64, count: u32, dither: i64, action: Action }

    struct Pfc for frames::pfc::Pfc { enable: u8, quanta: [u16; 8] }

    struct Write for plan::Write {
        flow: usize,
        packet: Option<u32>,
        slot: usize,
        ecn: Ecn,
        icrc_right: bool,
        ack_request: bool,
    }

    struct Tap for plan::CaptureSpec { port: String, snap: u32, control_only: bool }

    struct CounterSpec for plan::CounterSpec { port: String, priority: u8 }

    struct Evidence for evidence::Evidence {
        connections: Vec<Connection>,
        flows: Vec<Traffic>,
        steps: Vec<Vec<i64>>,
        captures: Vec<Capture>,
        lag: i64,
        counters: Option<[BTreeMap<String, BTreeMap<Metric, u64>>; 2]>,
        #[serde(default)]
        tester_counters: [BTreeMap<String, BTreeMap<Metric, u64>>; 2],
        disturbance: Option<String>,
        #[serde(default)]
        instruments: BTreeSet<(String, String)>,
    }

    struct Connection for evidence::Connection { requester: Endpoint, responder: Endpoint }

    struct Endpoint for evidence::Endpoint { address: Address, qp: u32, psn: u32, memory: u64, rkey: u32 }

    struct Traffic for evidence::Traffic {
        posted: Vec<i64>,
        completed: Vec<i64>,
        arrivals: Vec<Arrival>,
        damaged: Vec<u32>,
        memory: Vec<u8>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        hop_limit: Option<u8>,
        #[serde(skip_serializing_if = "Option::is_none")]
        arrived_hop_limit: Option<u8>,
        error: Option<String>,
        binned: Option<Binned>,
    }

    struct Arrival for evidence::Arrival { at: i64, message: u32, class: Option<u8> }

    struct Binned for completion_log::Binned { width: i64, posted: Vec<u32>, completed: Vec<u32>, arrived: Vec<u32> }

    struct Capture for evidence::Capture { port: String, drops: u64, frames: [u8; 0] }
}

enums! {
    enum IpVersion for network::IpVersion { Ipv4, Ipv6 }

    enum Attachment for network::Attachment { Physical, Lag, VirtualFunction, Pod }

    enum Sight for lab::CaptureLevel { NoRoce, Host as KernelOnly, Packets as Roce, Wire as RoceAndPfc }

    enum EcnBits for lab::EcnBits { Kept, Ect0, Cleared }
    enum PauseSource for lab::PauseSource { Host, Command, Nothing }

    enum Transport for plan::Transport { Rc, Uc, Ud }

    enum Operation for plan::Operation { Write, Send, Read }

    enum Ecn for frames::Ecn { NotEct, Ect1, Ect0, Ce }

    #[derive(Eq, Ord)]
    enum Metric for metric::Metric {
        PfcReceived,
        PfcSent,
        PausedNanos,
        PausingNanos,
        PauseReceived,
        PauseSent, ControlReceived, StormPrevented,
        RxBytes,
        TxBytes,
        RoceRxBytes,
        RoceTxBytes,
        RxPackets,
        TxPackets,
        RxDiscards,
        TxDiscards,
        QueueBytes,
        Marked,
        WredDropped,
        CeReceived,
        CnpSent,
        CnpHandled,
        CnpIgnored,
        SlowRestartCnps,
        OutOfSequence,
        SequenceNaks,
        Timeouts,
        RetriesExceeded,
        Duplicates,
        RnrReceived,
        RnrSent,
        CrcErrors,
        IcrcErrors,
        FecCorrected,
        FecUncorrected,
        LinkDowns,
        WatchdogFired,
        WatchdogRestored,
        WatchdogDropped,
        LinkPausedNanos,
        LinkPausingNanos,
        AnyPauseReceived,
        AnyPauseSent,
        Oversize,
        FrameErrors,
        LinkFaults,
        ModuleFaults,
        TxErrors,
        PcieStalls,
        PcieErrors,
        RoceDiscards,
        ReadRequests,
        RequestErrors,
        LengthErrors,
        RnrRetriesExceeded,
        FailedCompletions,
        FlushedCompletions,
    }
}

fn physical() -> Attachment {
    Attachment::Physical
}

fn no_proof() -> Proof {
    Proof { pfc: None, packets: None, missed: false }
}

fn classes_as_asked() -> Classes {
    Stored::store(lab::Classes::default())
}

fn never() -> i64 {
    i64::MAX
}

fn any_depth() -> u32 {
    u32::MAX
}

fn from_the_host() -> PauseSource {
    PauseSource::Host
}

/// This format writes a storm as the frame that it repeats, followed by the frame that ends it.
#[derive(Serialize, Deserialize)]
struct Steps(Vec<Step>);

impl Stored<Vec<plan::Step>> for Steps {
    fn store(working: Vec<plan::Step>) -> Self {
        Self(Stored::store(working))
    }

    fn load(self) -> Vec<plan::Step> {
        let mut plan = plan::Plan { steps: self.0.load(), ..plan::Plan::default() };
        for index in 0..plan.steps.len() {
            if plan.is_storm_shaped(index)
                && let plan::Action::Pfc { port, frame } = plan.steps[index].action.clone()
            {
                plan.steps[index].action = plan::Action::PauseStorm { port, priorities: frame.enable };
            }
        }
        plan.steps
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Action {
    Pfc {
        port: String,
        frame: Pfc,
    },
    Frame {
        port: String,
        bytes: Vec<u8>,
    },
    Cnp {
        flow: usize,
        class: u8,
        #[serde(skip_serializing_if = "Option::is_none")]
        pcp: Option<Priority>,
        stray: bool,
    },
    Write(Write),
    Acknowledge {
        flow: usize,
        packet: u32,
        syndrome: u8,
    },
    Stall {
        port: String,
        length: i64,
    },
}

impl Stored<plan::Action> for Action {
    fn store(working: plan::Action) -> Self {
        match working {
            plan::Action::Pfc { port, frame } => Self::Pfc { port, frame: Stored::store(frame) },
            plan::Action::PauseStorm { .. } => Self::store(working.as_frame()),
            plan::Action::Frame { port, bytes } => Self::Frame { port, bytes },
            plan::Action::Cnp { flow, class, pcp, stray } => {
                Self::Cnp { flow, class: Stored::store(class), pcp: pcp.0, stray }
            }
            plan::Action::Write(write) => Self::Write(Stored::store(write)),
            plan::Action::Acknowledge { flow, packet, syndrome } => {
                Self::Acknowledge { flow, packet, syndrome }
            }
            plan::Action::Stall { port, length } => Self::Stall { port, length: Stored::store(length) },
        }
    }

    fn load(self) -> plan::Action {
        match self {
            Self::Pfc { port, frame } => plan::Action::Pfc { port, frame: frame.load() },
            Self::Frame { port, bytes } => plan::Action::Frame { port, bytes },
            Self::Cnp { flow, class, pcp, stray } => {
                plan::Action::Cnp { flow, class: class.load(), pcp: plan::Pcp(pcp), stray }
            }
            Self::Write(write) => plan::Action::Write(write.load()),
            Self::Acknowledge { flow, packet, syndrome } => {
                plan::Action::Acknowledge { flow, packet, syndrome }
            }
            Self::Stall { port, length } => plan::Action::Stall { port, length: length.load() },
        }
    }
}
