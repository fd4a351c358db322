//! The cases that congest each switch. They use only the ports that are known to be good.

use rocecheck_core::profile::{Layer, Value};
use rocecheck_core::record::Verdict;
use rocecheck_core::{Device, Evidence, LinkEnd, OUT_OF_REACH};

use super::search::Pair;
use super::traffic::Messages;
use super::{
    Findings, Found, Group, NO_LIMITS, Rack, RackCase, failed_qps, forbidden, measurement, outside,
    verdict_of,
};
use crate::kit::*;

/// The partners of each port in an all-to-all.
const MOST_PARTNERS: usize = 7;
/// The frame times that congestion control gets to find the rates, and the least and the most time for that.
const CONVERGENCE: (u32, Time, Time) = (30_000, Time::ms(10), Time::ms(100));
/// So much that only PFC or ECN can hold a sender back.
const BACKLOG: Time = Time::us(200);
/// The share of its time for which a sender may be paused, where ECN should do the work.
const MOST_PAUSED: f64 = 0.25;
/// Below this share of its link, a congested port has collapsed.
const COLLAPSE: f64 = 0.6;
/// The part of an equal share that the slowest flow must get.
const FAIR: f64 = 0.2;

pub(super) fn cases() -> Vec<RackCase> {
    vec![
        RackCase::built_in(
            "incast",
            Kind::Switch,
            [
                "When all ports send to one, nothing is retransmitted, its link stays at 60% or more, and each sender gets a fifth of an equal share. With ECN, none is paused for over a quarter of the time.",
                "The good ports of each switch write to the first of them at full rate. They are measured once their rates have settled.",
            ],
            "Check PFC and its headroom on every port, and that ECN marks before PFC pauses.",
            |rack| {
                congest(rack, "an incast on each switch", BACKLOG, |ports| {
                    ports[1..].iter().map(|&from| (from, ports[0])).collect()
                })
            },
        ),
        RackCase::built_in(
            "all_to_all",
            Kind::Switch,
            [
                "When all ports send to many, nothing is retransmitted, each link stays at 60% or more, and each flow gets a fifth of an equal share.",
                "Each good port of a switch writes to the next seven at full rate.",
            ],
            "Check PFC and its headroom on every port, and the switch's forwarding capacity.",
            |rack| {
                congest(rack, "all to all on each switch", Time::ZERO, |ports| {
                    let strides = 1..ports.len().min(MOST_PARTNERS + 1);
                    strides
                        .flat_map(|stride| {
                            (0..ports.len()).map(move |at| (ports[at], ports[(at + stride) % ports.len()]))
                        })
                        .collect()
                })
            },
        ),
    ]
}

/// Each switch that has `least` or more of the `good` ports, with those.
pub(super) fn switches(rack: &Rack<'_>, good: &[usize], least: usize) -> Vec<(String, Vec<usize>)> {
    let usable = |ports: &[usize]| Vec::from_iter(ports.iter().copied().filter(|port| good.contains(port)));
    let all = rack.groups.iter().filter_map(|group| Some((group.switch.clone()?, usable(&group.ports))));
    all.filter(|(_, ports)| ports.len() >= least).collect()
}

/// Runs the flows that `pattern` makes of each switch's good ports, on all switches at once.
fn congest(
    rack: &mut Rack<'_>,
    label: &str,
    backlog: Time,
    pattern: fn(&[usize]) -> Vec<Pair>,
) -> Result<Findings> {
    let mut good = rack.links()?.good;
    // A switch owes nothing to traffic on another class.
    let astray = Vec::from_iter(good.extract_if(.., |port| rack.misses_class(*port, None).is_some()));
    let switches = switches(rack, &good, 3);
    let too_few = |group: &Group| {
        let cause = astray
            .iter()
            .find(|port| group.ports.contains(port))
            .and_then(|&port| rack.misses_class(port, None));
        let cause =
            cause.unwrap_or("Mend those that fail the other cases of `rack::`, or cable more.".into());
        Some((
            group.switch.clone()?,
            Found::new(Verdict::Skipped, format!("Fewer than three of its ports can load it. {cause}")),
        ))
    };
    let mut findings = Findings::from_iter(rack.groups.iter().filter_map(too_few));
    let is_spine = |device: &&Device| {
        device.kind == Kind::Switch && rack.lab.hosts_on(&LinkEnd::Switch(device.name.clone())).is_empty()
    };
    let no_hosts = Found::for_others("It has no hosts. Its cables are judged by rack::uplinks.");
    findings
        .extend(rack.lab.devices.iter().filter(is_spine).map(|spine| (spine.name.clone(), no_hosts.clone())));
    if switches.is_empty() {
        return Ok(findings);
    }
    let pairs = Vec::from_iter(switches.iter().flat_map(|(_, ports)| pattern(ports)));
    let lead_in = (rack.slowest().frame_time() * CONVERGENCE.0).clamp(CONVERGENCE.1, CONVERGENCE.2);
    let loaded = rack.load(
        label,
        &pairs,
        Messages { lead_in, backlog, ..Messages::WRITES },
        rack.length(&pairs).max(lead_in),
    )?;
    let evidence: Evidence = rack.trial(&loaded.plan)?;
    let found = |(name, ports): &(String, Vec<usize>)| {
        let into = |port: &usize| {
            Vec::from_iter(
                (0..pairs.len())
                    .filter(|&flow| pairs[flow].1 == *port)
                    .map(|flow| loaded.share(&evidence, flow)),
            )
        };
        let receivers = Vec::from_iter(ports.iter().map(into).filter(|shares| !shares.is_empty()));
        let least = |all: &mut dyn Iterator<Item = Interval>| all.min_by(|a, b| a.value.total_cmp(&b.value));
        let spread = |share: &Interval| share.high() - share.value;
        let total = |shares: &Vec<Interval>| {
            Interval::new(shares.iter().map(|share| share.value).sum(), shares.iter().map(spread).sum())
        };
        let fairness = receivers.iter().flat_map(|shares| {
            shares.iter().map(|share| {
                Interval::new(share.value * shares.len() as f64, spread(share) * shares.len() as f64)
            })
        });
        let paused = ports.iter().filter_map(|&port| rack.paused(&evidence, port)).max();
        let marks = |layer: &Layer| layer.get(keys::ECN.name) == Some(&Value::Flag(true));
        let has_ecn =
            rack.lab.devices.iter().any(|switch| {
                switch.name == *name && (marks(&switch.configuration) || marks(&switch.expected))
            });
        let reacts = has_ecn && ports.iter().all(|&port| rack.ports[port].port.runs_dcqcn);
        let own = pairs.iter().zip(&evidence.flows).filter(|(pair, _)| ports.contains(&pair.0));
        let measurements = vec![
            measurement(
                "throughput",
                Unit::Ratio,
                least(&mut receivers.iter().map(total)),
                Limits::at_least(COLLAPSE),
            ),
            measurement("slowest_flow", Unit::Ratio, least(&mut { fairness }), Limits::at_least(FAIR)),
            forbidden(
                "retransmissions",
                ports
                    .iter()
                    .filter_map(|&port| rack.retransmissions(&evidence, port))
                    .reduce(u64::saturating_add),
            ),
            measurement(
                "paused",
                Unit::Ratio,
                paused.map(|time| Interval::exact((time / loaded.plan.duration).min(1.0))),
                if reacts { Limits::at_most(MOST_PAUSED) } else { NO_LIMITS },
            ),
            forbidden("failed_qps", Some(failed_qps(own.map(|(_, traffic)| traffic)))),
        ];
        let verdict = verdict_of(&measurements);
        let reason = match verdict {
            Verdict::Pass => format!(
                "With {} ports the worst link carries {:.0}%.",
                ports.len(),
                100.0 * measurements[0].value.unwrap_or_default()
            ),
            _ => {
                format!("With {} ports that are good by themselves: {}.", ports.len(), outside(&measurements))
            }
        };
        let is_unseen = verdict == Verdict::Pass && measurements[2].value.is_none();
        let reason = if is_unseen {
            format!("{reason} {OUT_OF_REACH} retransmissions, which these NICs do not count.")
        } else {
            reason
        };
        (name.clone(), Found { measurements, ..Found::new(verdict, reason) })
    };
    findings.extend(switches.iter().map(found));
    Ok(findings)
}
