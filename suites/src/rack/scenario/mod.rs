//! A user's own test: a pattern of flows, and limits for each port. A long one runs in slices, so memory does not grow.

mod file;

use rocecheck_core::record::Verdict;

pub use self::file::{LIMITS, SCENARIO, TOP, parse};
use super::search::Pair;
use super::traffic::Messages;
use super::{Findings, Found, NO_LIMITS, Rack, failed_qps, forbidden, measurement, outside, verdict_of};
use crate::kit::*;

const SLICE: Time = Time::ms(2_000);
const MOST_POINTS: usize = 256;
const MOST_EVENTS: usize = 8;

#[derive(Clone, Debug, PartialEq, Eq)]
enum Pattern {
    Ring,
    Pairs,
    Incast,
    AllToAll,
    Bisection,
    Flows(Vec<[String; 2]>),
}

#[derive(Clone, Debug)]
pub(super) struct Scenario {
    pattern: Pattern,
    duration: Time,
    messages: Messages,
    qps: u32,
    /// Of the throughput, the retransmissions and the time paused.
    limits: [Limits; 3],
}

/// What one port has done so far.
#[derive(Clone, Default)]
struct Tally {
    worst: Option<Interval>,
    retransmissions: Option<u64>,
    paused: Option<u64>,
    /// The slices in which it completed nothing. Limits on errors would show nothing there.
    stalls: u64,
    failed_qps: u64,
    /// The least throughput in each part of the time.
    points: Vec<(f64, f64)>,
    /// The first moments at which it retransmitted.
    events: Vec<f64>,
}

impl Scenario {
    fn pairs(&self, rack: &Rack<'_>) -> Vec<Pair> {
        let count = rack.ports.len();
        let both_ways = |pairs: &mut dyn Iterator<Item = Pair>| {
            pairs.flat_map(|(one, other)| [(one, other), (other, one)]).collect()
        };
        let place = |name: &String| (0..count).find(|&port| rack.name(port) == name);
        match &self.pattern {
            Pattern::Ring => (0..count).map(|from| (from, (from + 1) % count)).collect(),
            Pattern::Pairs => both_ways(&mut (0..count / 2).map(|pair| (2 * pair, 2 * pair + 1))),
            Pattern::Bisection => both_ways(&mut (0..count / 2).map(|from| (from, from + count / 2))),
            Pattern::Incast => (1..count).map(|from| (from, 0)).collect(),
            Pattern::AllToAll => {
                both_ways(&mut (0..count).flat_map(|one| (0..one).map(move |other| (one, other))))
            }
            Pattern::Flows(flows) => {
                flows.iter().filter_map(|[from, to]| place(from).zip(place(to))).collect()
            }
        }
    }

    pub(super) fn run(&self, rack: &mut Rack<'_>) -> Result<Findings> {
        let pairs = Vec::from_iter(
            self.pairs(rack).into_iter().flat_map(|pair| std::iter::repeat_n(pair, self.qps as usize)),
        );
        within_reach(
            !pairs.is_empty(),
            "No flow of the scenario joins two ports that are cabled together here.",
        )?;
        let mut ends = pairs.iter().flat_map(|&(from, to)| [from, to]);
        if let Some(cause) = ends.find_map(|port| rack.misses_class(port, self.messages.dscp)) {
            return Err(EarlyVerdict::Skip(Skip::lab_lacks(cause)));
        }
        let slices = (self.duration / SLICE).ceil() as u32;
        let (length, mut tallies) = (self.duration / slices, vec![Tally::default(); rack.ports.len()]);
        let loaded = rack.load("the scenario", &pairs, self.messages, length)?;
        let mut spent = 0;
        for slice in 0..slices {
            let (evidence, at) = (rack.trial(&loaded.plan)?, (length * slice).seconds());
            spent += loaded.plan.duration.nanos();
            (rack.progress)(length * (slice + 1), length * (slices - slice - 1));
            // What each port sent and received: the share, and its error.
            let mut sums = vec![[None::<(f64, f64)>; 2]; rack.ports.len()];
            for (flow, &(from, to)) in pairs.iter().enumerate() {
                let share = loaded.share(&evidence, flow);
                for (port, side) in [(from, 0), (to, 1)] {
                    tallies[port].failed_qps += failed_qps([&evidence.flows[flow]]);
                    let sum = sums[port][side].get_or_insert_default();
                    *sum = (sum.0 + share.value, sum.1 + share.high() - share.value);
                }
            }
            for (port, (tally, sums)) in tallies.iter_mut().zip(sums).enumerate() {
                let Some((share, error)) = sums.into_iter().flatten().min_by(|a, b| a.0.total_cmp(&b.0))
                else {
                    continue;
                };
                tally.worst =
                    tally.worst.filter(|worst| worst.value <= share).or(Some(Interval::new(share, error)));
                tally.stalls += u64::from(share == 0.0);
                let (again, paused) = (
                    rack.retransmissions(&evidence, port),
                    rack.counted(&evidence, port, Metric::PausedNanos),
                );
                let add = |sum: Option<u64>, more: Option<u64>| {
                    if slice == 0 { more } else { sum.zip(more).map(|(sum, more)| sum + more) }
                };
                (tally.retransmissions, tally.paused) =
                    (add(tally.retransmissions, again), add(tally.paused, paused));
                tally.events.extend((again > Some(0) && tally.events.len() < MOST_EVENTS).then_some(at));
                match tally.points.get_mut(slice as usize / (slices as usize).div_ceil(MOST_POINTS)) {
                    Some(point) => point.1 = point.1.min(share),
                    None => tally.points.push((at, share)),
                }
            }
        }
        let found = |(port, tally): (usize, Tally)| {
            let takes_no_part = || Found::for_others("It is in no flow of the scenario.");
            (
                rack.name(port).to_owned(),
                if tally.worst.is_some() { self.judge(port, tally, spent) } else { takes_no_part() },
            )
        };
        Ok(tallies.into_iter().enumerate().map(found).collect())
    }

    /// `spent` is the nanoseconds for which the flows ran.
    fn judge(
        &self,
        port: usize,
        Tally { worst, retransmissions, paused, stalls, failed_qps, points, events }: Tally,
        spent: u64,
    ) -> Found {
        let [throughput, again, pauses] = self.limits;
        let throughput = if self.pattern == Pattern::Incast && port > 0 { NO_LIMITS } else { throughput };
        let measurements = vec![
            measurement("throughput", Unit::Ratio, worst, throughput),
            measurement(
                "retransmissions",
                Unit::Count,
                retransmissions.map(|count| Interval::exact(count as f64)),
                again,
            ),
            measurement(
                "paused",
                Unit::Ratio,
                paused.map(|nanos| Interval::exact(nanos as f64 / spent as f64)),
                pauses,
            ),
            forbidden("stalls", Some(stalls)),
            forbidden("failed_qps", Some(failed_qps)),
        ];
        let unmeasured =
            measurements.iter().find(|found| found.value.is_none() && found.min.or(found.max).is_some());
        let (verdict, reason) = match (verdict_of(&measurements), unmeasured) {
            (Verdict::Pass | Verdict::Inconclusive, Some(found)) => (
                Verdict::Inconclusive,
                format!(
                    "Its NIC has no counter for `{}`. Name one in a NIC file, or remove that limit.",
                    found.name
                ),
            ),
            (Verdict::Pass, None) => (
                Verdict::Pass,
                format!(
                    "It keeps to the limits, at {:.0}% of its link's speed or more.",
                    100.0 * worst.map_or(0.0, |worst| worst.value)
                ),
            ),
            (verdict, _) => (verdict, format!("With its partners: {}.", outside(&measurements))),
        };
        let plot =
            Plot::new("Throughput over time", ("time", Unit::Seconds), ("share of the link", Unit::Ratio))
                .with(Style::Points, "the worse direction", points);
        let plot = events.into_iter().fold(plot, |plot, at| plot.event(at, "retransmits"));
        Found { measurements, plots: vec![plot], ..Found::new(verdict, reason) }
    }
}
