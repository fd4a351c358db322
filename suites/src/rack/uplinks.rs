//! Whether every cable between switches carries traffic.
//!
//! Hosts see that a path loses all its packets. They cannot see which cable a packet took, nor miss one that routing avoids;
//! that takes the counters at the cable's ends.

use std::collections::{BTreeMap, BTreeSet};

use rocecheck_core::UplinkEnd;
use rocecheck_core::record::Verdict;
use rocecheck_core::text::plural;

use super::search::{Pair, Sample, Survey};
use super::switches::switches;
use super::{Findings, Found, Rack, RackCase, forbidden, ports};
use crate::kit::*;

/// QPs for each uplink in each of two rounds. One among equal ones then gets none once in nine million times.
const QPS_PER_UPLINK: usize = 8;
const FEWEST_QPS: usize = 16;
const DATAGRAMS: u32 = 128;
/// The packets by which a counter shows a flow, and not just the switches' own protocols.
const CARRIED: u64 = DATAGRAMS as u64 / 2;

pub(super) fn case() -> RackCase {
    RackCase::built_in(
        "uplinks",
        Kind::Switch,
        [
            "Every cable between switches carries traffic.",
            "Hosts send to those of the next switches on 8 QPs for each uplink, each with a UDP source port of its own. None may go unheard, and each cable must count packets.",
        ],
        "Check the cable that the reason names, both its ports, and the routes over it.",
        run,
    )
}

/// A cable between two switches, with what its ends counted during the case.
struct Uplink {
    ends: [UplinkEnd; 2],
    /// Whether it lies on a shortest path between two switches that sent to each other.
    is_due: bool,
}

impl Uplink {
    fn far_from(&self, switch: &str) -> Option<&str> {
        let near = self.ends.iter().position(|end| end.switch == switch)?;
        Some(&self.ends[1 - near].switch)
    }

    /// `None` if the counters do not tell.
    fn carries(&self) -> Option<bool> {
        let [one, other] = &self.ends;
        let swallows = |from: &UplinkEnd, to: &UplinkEnd| {
            from.sent >= Some(CARRIED) && to.received.is_some_and(|count| count < CARRIED)
        };
        if swallows(one, other) || swallows(other, one) {
            return Some(false);
        }
        let has_arrivals = one.received.max(other.received)? >= CARRIED;
        (has_arrivals || (self.is_due && one.sent.max(other.sent) < Some(CARRIED))).then_some(has_arrivals)
    }

    fn name(&self) -> String {
        let name = |end: &UplinkEnd| {
            end.port.as_ref().map_or(end.switch.clone(), |port| format!("{}:{port}", end.switch))
        };
        format!("from {} to {}", name(&self.ends[0]), name(&self.ends[1]))
    }
}

/// The hops from each switch to `far`.
fn distances<'a>(uplinks: &'a [Uplink], far: &'a str) -> BTreeMap<&'a str, usize> {
    let (mut found, mut last) = (BTreeMap::from([(far, 0)]), BTreeSet::from([far]));
    for distance in 1.. {
        let next = last.iter().flat_map(|switch| uplinks.iter().filter_map(|uplink| uplink.far_from(switch)));
        last = next.filter(|switch| !found.contains_key(switch)).collect();
        if last.is_empty() {
            break;
        }
        found.extend(last.iter().map(|&switch| (switch, distance)));
    }
    found
}

fn run(rack: &mut Rack<'_>) -> Result<Findings> {
    let reach = rack.reach()?;
    // A port that is alone on its switch was tried over the very uplinks.
    let alone = rack.groups.iter().filter(|group| group.ports.len() == 1).map(|group| group.ports[0]);
    let leaves = switches(rack, &Vec::from_iter(reach.good.iter().copied().chain(alone)), 1);
    let mut uplinks =
        Vec::from_iter(rack.session.uplinks().into_iter().map(|ends| Uplink { ends, is_due: false }));
    let count = |leaf: usize| uplinks.iter().filter_map(|uplink| uplink.far_from(&leaves[leaf].0)).count();
    let counts = Vec::from_iter((0..leaves.len()).map(count));
    let qps = |(from, to): Pair| (QPS_PER_UPLINK * counts[from].max(counts[to])).max(FEWEST_QPS);
    let measure = |pairs: &[Pair]| {
        let ports = |leaf: usize| leaves[leaf].1.iter().copied().cycle();
        let flows = pairs.iter().flat_map(|&(from, to)| ports(from).zip(ports(to)).take(qps((from, to))));
        let (_, evidence) =
            rack.datagrams("many source ports between the switches", &Vec::from_iter(flows), DATAGRAMS, 32)?;
        let mut traffic = evidence.flows.iter();
        let sample = |&pair: &Pair| {
            let unheard =
                traffic.by_ref().take(qps(pair)).filter(|traffic| traffic.arrivals.is_empty()).count();
            Sample {
                remarks: vec![format!("{} were tried", qps(pair))],
                ..Sample::new(pair, vec![forbidden("dead_paths", Some(unheard as u64))])
            }
        };
        Ok(pairs.iter().map(sample).collect())
    };
    let survey = if leaves.len() < 2 {
        Survey::default()
    } else {
        Survey::take(&[Vec::from_iter(0..leaves.len())], measure, |_, _| ())?
    };

    let mut due = BTreeSet::new();
    for (from, to) in BTreeSet::from_iter(survey.samples.iter().map(|sample| sample.pair)) {
        let (from, distances) = (leaves[from].0.as_str(), distances(&uplinks, &leaves[to].0));
        due.extend((0..uplinks.len()).filter(|&place| {
            uplinks[place].far_from(from).is_some_and(|far| distances.get(far) < distances.get(from))
        }));
    }
    for ((place, uplink), after) in uplinks.iter_mut().enumerate().zip(rack.session.uplinks()) {
        uplink.is_due = due.contains(&place);
        for (end, after) in uplink.ends.iter_mut().zip(after) {
            let growth = |before: Option<u64>, after: Option<u64>| after?.checked_sub(before?);
            (end.sent, end.received) = (growth(end.sent, after.sent), growth(end.received, after.received));
        }
    }
    let is_explained = uplinks.iter().any(|uplink| uplink.carries() == Some(false));
    let found = |name: &String| {
        let passed = |sample: &Sample| format!("All {} source ports got through.", qps(sample.pair));
        let leaf = leaves.iter().position(|(leaf, _)| leaf == name);
        let seen = leaf.and_then(|leaf| {
            ports::found(&survey, leaf, (&|_| true, true), &passed, &|leaf| &leaves[leaf].0)
        });
        (
            name.clone(),
            judge(
                &Vec::from_iter(uplinks.iter().filter(|uplink| uplink.far_from(name).is_some())),
                seen,
                is_explained,
            ),
        )
    };
    Ok(rack
        .lab
        .devices
        .iter()
        .filter(|device| device.kind == Kind::Switch)
        .map(|device| found(&device.name))
        .collect())
}

/// A switch with its `own` cables, and what its hosts have `seen`. A loss `is_explained` if counters name a dead cable anywhere.
fn judge(own: &[&Uplink], seen: Option<Found>, is_explained: bool) -> Found {
    let with = |carries| {
        Vec::from_iter(own.iter().filter(|uplink| uplink.carries() == carries).map(|uplink| uplink.name()))
    };
    let (dead, unknown, all) = (with(Some(false)), with(None), plural(own.len(), "uplink"));
    let hosts = seen.as_ref().map(|seen| (seen.verdict, seen.reason.as_str()));
    let (verdict, reason) = match hosts {
        _ if own.is_empty() => return Found::for_others("It has no cable to another switch."),
        _ if !dead.is_empty() => {
            let cables = if dead.len() == 1 { "The cable" } else { "Each of the cables" };
            (Verdict::Fail, format!("{cables} {} carries nothing, as the switches' counters show.", list(&dead)))
        }
        Some((Verdict::Fail, why)) if own.len() == 1 && !is_explained => (Verdict::Fail, format!("The cable {} carries nothing, or one beyond it. {why}", own[0].name())),
        Some((Verdict::Fail, why)) if !is_explained => (Verdict::Fail, format!("Among the paths over its {all}, one or more carry nothing. {why}")),
        Some((Verdict::Inconclusive, why)) if !is_explained => (Verdict::Inconclusive, why.into()),
        _ if unknown.is_empty() => (Verdict::Pass, format!("Each of its {all} counted the traffic.")),
        Some((Verdict::Pass, why)) if own.len() == 1 => (Verdict::Pass, why.into()),
        None if own.iter().all(|uplink| !uplink.is_due) => (Verdict::Skipped, "No traffic between good ports of two switches had to take its uplinks. Cable hosts to both sides.".into()),
        // Its cables are judged under the switches at their other ends, by what their hosts see.
        None => return Found::for_others("It has no hosts, and its counters cannot be read. Its cables are judged at their other ends."),
        Some((_, why)) => (Verdict::Skipped, format!("{why} But nothing shows that any took the cable {}. Name each switch's `system` and ports, so that its counters are read.", unknown[0])),
    };
    let Found { mut measurements, rows, .. } = seen.unwrap_or_else(|| Found::new(verdict, ""));
    measurements.retain(|found| verdict != Verdict::Pass || found.verdict() == Some(Verdict::Pass));
    measurements
        .extend((unknown.len() < own.len()).then(|| forbidden("dead_cables", Some(dead.len() as u64))));
    Found { measurements, rows, ..Found::new(verdict, reason) }
}
