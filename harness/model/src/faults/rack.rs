//! Faults of cables, hosts and uplinks, which only a lab file's topology has the ports to show.

use rocecheck_core::Time;
use rocecheck_core::record::Kind;

use super::{Change, Fault, NIC, SWITCH};
use crate::fault_flag::FaultFlag;

const fn fault(
    id: &'static str,
    kind: Option<Kind>,
    description: &'static str,
    caught_by: (&'static str, &'static str),
    change: Change,
) -> Fault {
    Fault { id, kind, description, source: None, caught_by, also_fails: &[], change }
}

pub const RACK: &[Fault] = &[
    fault(
        "dead-link",
        NIC,
        "Its cable carries nothing.",
        ("rack::reachable", "datagrams received 0"),
        Change::Setting(|settings| settings.cable.loss = 1.0),
    ),
    fault(
        "slow-link",
        NIC,
        "Its link runs at 40% of its speed.",
        ("rack::throughput", "Its link is slow"),
        Change::Setting(|settings| settings.cable.speed = 0.4),
    ),
    fault(
        "starved-host",
        NIC,
        "Its host supplies only half of the link's rate.",
        ("rack::throughput", "Its host is slow"),
        Change::Setting(|settings| settings.host_share = 0.5),
    ),
    Fault {
        also_fails: &["rack::uniform"],
        ..fault(
            "narrow-pcie",
            NIC,
            "Its PCIe link has half of its lanes.",
            ("rack::throughput", "Its PCIe link is narrow"),
            Change::Setting(|settings| {
                settings.host_share = 0.55;
                settings.fault_flags.add(FaultFlag::NarrowPcie);
            }),
        )
    },
    fault(
        "odd-setting",
        NIC,
        "Alone among its like, it reports PFC as off.",
        ("rack::uniform", "pfc.claimed is false"),
        Change::FaultFlag(FaultFlag::ReportsPfcOff),
    ),
    fault(
        "lossy-link",
        NIC,
        "Its cable loses 2% of the frames.",
        ("rack::clean_links", "loss 0.0"),
        Change::Setting(|settings| settings.cable.loss = 0.02),
    ),
    fault(
        "bit-errors",
        NIC,
        "Its cable loses 2% of the full frames and few short ones, and its NIC counts none.",
        ("rack::throughput", "It loses"),
        Change::Setting(|settings| (settings.cable.loss, settings.cable.by_length) = (0.02, true)),
    ),
    fault(
        "dirty-optics",
        NIC,
        "Its cable corrupts 2% of the frames.",
        ("rack::throughput", "Its link corrupts frames"),
        Change::Setting(|settings| (settings.cable.loss, settings.cable.corrupts) = (0.02, true)),
    ),
    fault(
        "long-detour",
        NIC,
        "Its cable adds 20 µs each way.",
        ("rack::latency", "median round trip"),
        Change::Setting(|settings| settings.cable.delay = Time::us(20)),
    ),
    fault(
        "dead-uplink",
        SWITCH,
        "Its first cable to another switch carries nothing.",
        ("rack::uplinks", "nothing"),
        Change::FaultFlag(FaultFlag::DeadUplink),
    ),
    Fault {
        also_fails: &["rack::all_to_all"],
        ..fault(
            "drops-under-load",
            SWITCH,
            "Drops data that finds another port's data waiting in its queue.",
            ("rack::incast", "good by themselves"),
            Change::FaultFlag(FaultFlag::DropsUnderLoad),
        )
    },
];
