//! Made-up runs with the size and wording of real ones. Nothing here was measured.

pub mod cases;

use rocecheck_core::profile::{Layer, Profile, Source};
use rocecheck_core::record::{CaseResult, DeviceResult, FORMAT, Kind, Provenance, Run, Verdict};

const NOT_CLAIMED: &str = "The profile does not claim this feature.";
const UNMEASURED: [(&str, usize, &str); 11] = [
    ("qos", 5, "Needs a VLAN on the port, and the lab declares none."),
    ("roce", 6, "Needs a host in the path that can drop a packet."),
    ("pfc", 14, "Needs a switch between the two hosts; this lab has a direct cable."),
    ("buffer", 7, "Applies to a switch, and this device is a NIC."),
    ("ecn", 8, "Applies to a switch, and this device is a NIC."),
    ("cnp", 7, "Needs the device's counters, which the lab cannot read."),
    ("dcqcn", 6, "The profile does not name the rate law; set dcqcn.law."),
    ("watchdog", 8, "Applies to a switch, and this device is a NIC."),
    ("ets", 3, NOT_CLAIMED),
    ("dcbx", 5, NOT_CLAIMED),
    ("fabric", 4, "Needs three hosts; this lab has two."),
];

pub fn run_of(devices: Vec<DeviceResult>) -> Run {
    Run {
        format: FORMAT,
        version: "0.1.0".into(),
        started: "2026-01-31T12:00:00Z".into(),
        testbed: "model".into(),
        seed: 7,
        command: "rocecheck run --testbed model --speed 100G --seed 7".into(),
        filters: Vec::new(),
        selectable: 0,
        judged_again: None,
        soak_unfinished: false,
        launch: Default::default(),
        devices,
    }
}

/// A reference NIC with `cases`, and their evidence in its folder.
pub fn device(name: &str, mut cases: Vec<CaseResult>) -> DeviceResult {
    for path in cases.iter_mut().flat_map(|case| &mut case.evidence) {
        *path = format!("{name}/evidence/{path}");
    }
    let facts = [("model", "reference NIC"), ("driver", "none"), ("link speed", "100 Gb/s"), ("MTU", "4096")];
    DeviceResult {
        name: name.into(),
        kind: Kind::Nic,
        emulated: true,
        provenance: Provenance {
            statement: "This is made-up sample data on an emulated device. It certifies no hardware.".into(),
            real: Vec::new(),
            emulated: vec!["PFC, CNP and DCQCN port logic".into(), "hosts, cable and clocks".into()],
        },
        facts: facts.into_iter().map(|(name, value)| (name.into(), value.into())).collect(),
        alterations: Vec::new(),
        configuration: Default::default(),
        profile: Profile::resolve(&Source::built_in("dcqcn-paper").unwrap(), &Layer::new()).unwrap(),
        cases,
        untested: Vec::new(),
    }
}

/// 73 skips, for 8 reasons.
pub fn skips() -> Vec<CaseResult> {
    let suite = |(suite, count, reason): (&'static str, usize, &'static str)| {
        (1..=count).map(move |n| cases::bare(&format!("{suite}::sample_{n}"), Verdict::Skipped, reason))
    };
    UNMEASURED.into_iter().flat_map(suite).collect()
}

/// 7 passes among the skips.
pub fn passing(name: &str) -> DeviceResult {
    let mut all = vec![
        cases::traffic_class("ipv4"),
        cases::traffic_class("ipv6"),
        cases::pause(1.0),
        cases::marking(),
        cases::cnp_interval(50e-6),
        cases::recovery(),
        cases::watchdog(),
    ];
    all.extend(skips());
    device(name, all)
}

/// 2 failures, an error, an inconclusive case and 3 passes among the skips.
pub fn failing(name: &str) -> DeviceResult {
    let mut all = vec![
        cases::traffic_class("ipv4"),
        cases::bare("roce::icrc", Verdict::Error, "The agent on host b stopped answering after 30 s."),
        cases::pause(0.8),
        cases::marking(),
        cases::cnp_interval(38e-6),
        cases::bare("dcqcn::rate_reduction", Verdict::Inconclusive, "The capture dropped 12 frames."),
        cases::watchdog(),
    ];
    all.extend(skips());
    let alterations = vec!["pause_scale = 0.8".into(), "cnp_interval = 38 µs".into()];
    DeviceResult { alterations, ..device(name, all) }
}

/// `count` equal NICs, of which `nic-05` ends its pauses early.
pub fn rack(count: usize) -> Run {
    let mut devices: Vec<_> = (1..=count).map(|n| passing(&format!("nic-{n:02}"))).collect();
    devices[4].cases[2] = CaseResult { evidence: Vec::new(), ..cases::pause(0.8) };
    run_of(devices)
}

/// A device of each outcome.
pub fn mixed() -> Run {
    let untested = DeviceResult { kind: Kind::Switch, ..device("untested", skips()) };
    run_of(vec![passing("good-nic"), failing("bad-nic"), untested])
}
