//! The conformance cases, a folder per suite.
//!
//! This crate can name neither the model nor a socket, so a judge has nothing but the evidence.

mod buffer;
pub mod checks;
mod cnp;
mod config;
mod dcbx;
mod dcqcn;
mod ecn;
mod ets;
mod fabric;
mod kit;
mod pfc;
mod qos;
pub mod rack;
mod roce;
mod watchdog;

use rocecheck_core::Case;
use rocecheck_core::needs::Need;
use rocecheck_core::profile::keys;
use rocecheck_core::record::Kind;
use rocecheck_core::roles::{Role, Setup};

/// Every case, in the order in which they run. Those that may disable a queue come last.
pub fn cases() -> impl Iterator<Item = &'static Case> {
    [
        config::CASES,
        qos::CASES,
        roce::CASES,
        pfc::CASES,
        buffer::CASES,
        ecn::CASES,
        cnp::CASES,
        dcqcn::CASES,
        ets::CASES,
        dcbx::CASES,
        fabric::CASES,
        watchdog::CASES,
    ]
    .into_iter()
    .flatten()
    .copied()
}

/// Whether `case` sets off a switch's watchdog, which may leave a queue or a port disabled.
pub fn may_disable_a_port(case: &Case) -> bool {
    case.needs.iter().any(|need| matches!(need, Need::Claim(key) if key.name == keys::WATCHDOG.name))
}

/// Whether `case` of a switch needs its senders to keep classes apart, which only a direct cable could test.
pub fn rests_on_senders_queues(case: &Case) -> bool {
    let has_classes = |need: &Need| match need {
        Need::Claim(key) => key.name == keys::ETS.name,
        Need::Feature(name) => *name == keys::SECOND_DSCP.name,
        _ => false,
    };
    case.needs.iter().any(has_classes)
}

/// How much of a switch's buffer a case may take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Queueing {
    /// A few packets.
    Little,
    /// What PFC lets each sender put into one queue.
    Lossless,
    /// The same for two.
    TwoLossless,
    /// One lossless queue, and all that a lossy one may hold.
    Lossy,
}

pub fn queueing(case: &Case, setup: &Setup) -> Queueing {
    let is = |starts: &[&str]| starts.iter().any(|start| case.id.starts_with(start));
    let is_never_congested = setup.has_phantoms(1) && setup.receiver.speed >= setup.sender.speed;
    if is(&["config::", "dcbx::", "roce::"])
        || (setup.kind == Kind::Nic && (is(&["qos::"]) || (is(&["cnp::", "dcqcn::"]) && is_never_congested)))
    {
        Queueing::Little
    } else if is(&["ets::", "buffer::lossy_never_pauses", "ecn::other_queues_unmarked"]) {
        Queueing::Lossy
    } else if rests_on_senders_queues(case) || is(&["buffer::dynamic_threshold", "watchdog::"]) {
        Queueing::TwoLossless
    } else {
        Queueing::Lossless
    }
}

/// The roles that `case` may use. Those of DCBX, which are long, need no further senders.
pub fn roles_of<'a>(case: &Case, setup: &'a Setup) -> impl Iterator<Item = &'a Role> + use<'a> {
    let others = if case.id.starts_with("dcbx::") { &[] } else { &setup.others[..] };
    [&setup.sender, &setup.receiver].into_iter().chain(others)
}

/// The cases that a NIC must not fail if it is to be a tester in `case` of a switch.
pub fn tester_cases(case: &Case) -> Vec<&'static Case> {
    const PACKETS: [&str; 6] = [
        "qos::traffic_class_sets_dscp",
        "qos::data_is_ect",
        "qos::replies_keep_class",
        "qos::tag_carries_priority",
        "roce::icrc",
        "roce::accepts_ce",
    ];
    let has = |test: fn(&Need) -> bool| case.needs.iter().any(test);
    let (queues, reacts) =
        (has(|need| matches!(need, Need::Claim(_))), has(|need| matches!(need, Need::ReactingHosts)));
    let matters = |id: &str| {
        PACKETS.contains(&id)
            || (queues && ["pfc::honours_switch_pause", "cnp::none_without_ce"].contains(&id))
            || (reacts && (id.starts_with("cnp::") || id.starts_with("dcqcn::")))
    };
    cases().filter(|own| matters(own.id)).collect()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    #[test]
    fn ids_are_distinct_and_well_formed() {
        let ids: Vec<&str> = super::cases().map(|case| case.id).collect();
        assert_eq!(ids.iter().collect::<BTreeSet<_>>().len(), ids.len());
        let is_word = |part: &str| {
            !part.is_empty() && part.bytes().all(|b| matches!(b, b'a'..=b'z' | b'0'..=b'9' | b'_'))
        };
        for id in ids {
            assert!(id.split_once("::").is_some_and(|(suite, name)| is_word(suite) && is_word(name)), "{id}");
        }
    }
}
