//! What one round shows of each pair of ports: whether full packets arrive, and the rate, the round trip and the losses.

use rocecheck_core::health::LINK_FAULTS;
use rocecheck_core::{Evidence, Traffic};

use super::search::{Pair, Sample, Survey};
use super::traffic::Messages;
use super::{Effort, NO_LIMITS, Rack, failed_qps, forbidden, measurement};
use crate::kit::*;

/// Datagrams that try one path.
const FEW: u32 = 4;
/// Datagrams that count losses. A loss of 1% goes unseen once in 20,000 times.
const DATAGRAMS: u32 = 1_000;

const PINGS: u32 = 100;
const LEAST_THROUGHPUT: f64 = 0.8;
/// The share of its like ports' median rate that a port must reach.
const LIKE_THROUGHPUT: f64 = 0.85;
/// Each round trip, with the multiple of its like ports' that it may take.
pub(super) const ROUND_TRIPS: [(&str, f64); 4] = [
    ("median_round_trip", 2.0),
    ("p99_round_trip", 4.0),
    ("median_under_load", 2.0),
    ("p99_under_load", 4.0),
];
/// Bit errors hit long frames most, so the datagrams are as long as they can be with this much time for each.
const MOST_APART: Time = Time::us(500);

impl Rack<'_> {
    /// The ports of each group, with those that are alone on their switch put with the next.
    fn partnered(&self) -> Vec<Vec<usize>> {
        let mut all = Vec::<Vec<usize>>::new();
        for group in &self.groups {
            match all.last_mut() {
                Some(last) if last.len() < 2 || group.ports.len() < 2 => last.extend(&group.ports),
                _ => all.push(group.ports.clone()),
            }
        }
        all
    }

    fn add(&mut self, (survey, effort): (Survey, Effort)) -> Survey {
        let Effort { trials, repeats, seconds } = self.effort;
        self.effort = Effort {
            trials: trials + effort.trials,
            repeats: repeats + effort.repeats,
            seconds: seconds + effort.seconds,
        };
        survey
    }

    fn survey(&mut self, take: impl FnOnce(&mut Self) -> Result<Survey>) -> Result<(Survey, Effort)> {
        let before = std::mem::take(&mut self.effort);
        let survey = take(self);
        let effort = std::mem::replace(&mut self.effort, before);
        Ok((survey?, effort))
    }

    /// Which ports get full-size packets to their peers. It is taken once for all cases.
    pub(super) fn reach(&mut self) -> Result<Survey> {
        let take = |rack: &mut Self| Survey::take(&rack.partnered(), |pairs| rack.deliver(pairs), |_, _| ());
        let taken = self.reach.clone().map_or_else(|| self.survey(take), Ok)?;
        self.reach = Some(taken.clone());
        Ok(self.add(taken))
    }

    /// The rate, the round trip and the losses of each port. It is taken once for all cases.
    pub(super) fn links(&mut self) -> Result<Survey> {
        let resolution = self.slowest().sender.port.instruments.completion_resolution;
        let take = |rack: &mut Self| {
            Survey::take(
                &rack.partnered(),
                |pairs| rack.measure(pairs),
                |first, samples| compare(first, samples, resolution),
            )
        };
        let taken = self.links.clone().map_or_else(|| self.survey(take), Ok)?;
        self.links = Some(taken.clone());
        Ok(self.add(taken))
    }

    /// `count` datagrams of `size` for each of `pairs`, each on a QP of its own.
    pub(super) fn datagrams(
        &mut self,
        label: &str,
        pairs: &[Pair],
        count: u32,
        size: u32,
    ) -> Result<(Plan, Evidence)> {
        let slowest = self.slowest();
        let most = (0..self.ports.len())
            .map(|port| pairs.iter().filter(|pair| pair.0 == port || pair.1 == port).count())
            .max();
        let every = unhurried(&slowest, size) * most.unwrap_or(1) as u32;
        let mut plan = self.plan(label, slowest.settle() * 3 + every * count * 2, Time::ZERO);
        for &pair in pairs {
            let load = Load { count, ..Load::paced(slowest.settle(), Time::NEVER, every, count) };
            plan.flow(Flow { transport: Transport::Ud, message: size, ..self.flow(&slowest, pair, load)? });
        }
        self.trial(&plan).map(|evidence| (plan, evidence))
    }

    fn deliver(&mut self, pairs: &[Pair]) -> Result<Vec<Sample>> {
        let mtu = self.slowest().mtu();
        let (plan, evidence) = self.datagrams("full-size datagrams", pairs, FEW, mtu)?;
        let sample = |((&pair, flow), traffic): ((&Pair, &Flow), &Traffic)| {
            let classes = traffic.arrivals.iter().filter_map(|arrival| arrival.class);
            let changed =
                Vec::from_iter(classes.map(TrafficClass::dscp).filter(|&dscp| dscp != flow.class.dscp()));
            let arrived = measurement(
                "datagrams_received",
                Unit::Count,
                Some(Interval::exact(traffic.arrivals.len() as f64)),
                Limits::at_least(1.0),
            );
            let mut sample =
                Sample::new(pair, vec![arrived, forbidden("changed_dscps", Some(changed.len() as u64))]);
            sample
                .remarks
                .extend(changed.first().map(|dscp| format!("DSCP {} arrives as {dscp}", flow.class.dscp())));
            sample.remarks.extend(traffic.error.clone());
            sample
        };
        Ok(pairs.iter().zip(&plan.flows).zip(&evidence.flows).map(sample).collect())
    }

    /// Small WRITEs, one at a time, from `from` to `to`. Each completes with its ACK.
    fn pings(&self, slowest: &Setup, pair: Pair, from: Time, to: Time) -> Result<Flow> {
        Ok(Flow {
            operation: Operation::Write,
            ..self.flow(slowest, pair, Load::paced(from, to, (to - from) / PINGS, 1))?
        })
    }

    /// Datagrams that count losses, and then a flow of pings, for each of `pairs`.
    fn probe(&self, slowest: &Setup, pairs: &[Pair]) -> Result<Plan> {
        let mut sizes = (0..).map(|halvings| slowest.mtu() >> halvings);
        let size = sizes.find(|&size| size <= 32 || unhurried(slowest, size) <= MOST_APART).unwrap_or(32);
        let every = unhurried(slowest, size);
        let (start, stop) = (slowest.settle(), slowest.settle() + (every * DATAGRAMS).scaled(1.25));
        let mut plan =
            self.plan("datagrams at a low rate", stop + slowest.settle() * 2, slowest.frame_time());
        for &pair in pairs {
            let load = Load { count: DATAGRAMS, ..Load::paced(start, stop, every, DATAGRAMS) };
            plan.flow(Flow { transport: Transport::Ud, message: size, ..self.flow(slowest, pair, load)? });
        }
        // Each ping goes between two datagrams, and so waits for none.
        let first = start + every.scaled(0.6);
        for &pair in pairs {
            plan.flow(self.pings(slowest, pair, first, first + every * DATAGRAMS)?);
        }
        Ok(plan)
    }

    fn measure(&mut self, pairs: &[Pair]) -> Result<Vec<Sample>> {
        let (slowest, mut loaded) = (
            self.slowest(),
            self.load("every pair at full rate", pairs, Messages::WRITES, self.length(pairs))?,
        );
        let idle = self.probes.then(|| self.probe(&slowest, pairs)).transpose()?;
        for &pair in pairs.iter().filter(|_| self.probes) {
            loaded.plan.flow(self.pings(&slowest, pair, loaded.from, loaded.to)?);
        }
        let (full, quiet) =
            (self.trial(&loaded.plan)?, idle.as_ref().map(|plan| self.trial(plan)).transpose()?);
        let least = self.profile.get(keys::RACK_THROUGHPUT).unwrap_or(LEAST_THROUGHPUT);
        let sample = |(flow, &(from, to)): (usize, &Pair)| {
            let errors = LINK_FAULTS.into_iter().chain([(Metric::IcrcErrors, "ICRC error")]);
            let errors = Vec::from_iter(errors.map(|(metric, noun)| (self.counted(&full, to, metric), noun)));
            let mut sample = Sample::new(
                (from, to),
                vec![measurement(
                    "throughput",
                    Unit::Ratio,
                    Some(loaded.share(&full, flow)),
                    Limits::at_least(least),
                )],
            );
            if let Some((idle, quiet)) = idle.as_ref().zip(quiet.as_ref()) {
                let (sent, arrived) = (quiet.flows[flow].posted.len(), quiet.flows[flow].arrivals.len());
                let loss = Interval::exact(sent.saturating_sub(arrived) as f64 / sent as f64);
                sample.measurements.push(measurement("loss", Unit::Ratio, Some(loss), Limits::at_most(0.0)));
                let times = [(quiet, idle), (&full, &loaded.plan)]
                    .map(|(evidence, plan)| round_trips(&evidence.flows[pairs.len() + flow], plan.duration))
                    .concat();
                sample.measurements.extend(
                    ROUND_TRIPS
                        .iter()
                        .zip(times)
                        .map(|((name, _), time)| measurement(name, Unit::Seconds, time, NO_LIMITS)),
                );
            }
            sample.measurements.extend([
                measurement(
                    "paused",
                    Unit::Ratio,
                    self.paused(&full, from).map(|time| Interval::exact(time / loaded.plan.duration)),
                    NO_LIMITS,
                ),
                forbidden("retransmissions", self.retransmissions(&full, from)),
                forbidden("failed_qps", Some(failed_qps(full.flows.iter().skip(flow).step_by(pairs.len())))),
                forbidden(
                    "link_errors",
                    errors.iter().filter_map(|(count, _)| *count).reduce(u64::saturating_add),
                ),
            ]);
            let others = [(Metric::RxDiscards, "discard"), (Metric::PfcSent, "sent PFC frame")]
                .map(|(metric, noun)| (self.counted(&full, to, metric), noun));
            let counted = errors.into_iter().chain(others).filter_map(|(count, noun)| {
                Some(rocecheck_core::text::plural(count.filter(|&count| count > 0)?, noun))
            });
            sample.remarks.extend(
                counted
                    .map(|what| format!("{} counted {what}", self.name(to)))
                    .chain(full.flows[flow].error.clone()),
            );
            sample
        };
        Ok(pairs.iter().enumerate().map(sample).collect())
    }
}

/// A time between datagrams of `size` that fills no queue even on a bad link, and that a host keeps up with on all its ports.
fn unhurried(slowest: &Setup, size: u32) -> Time {
    let on_the_link = slowest.sender.speed.frame_time(fill::len_of_datagram(slowest, size));
    (on_the_link * 10).max(slowest.sender.port.instruments.least_message_gap * 2).max(Time::us(10))
}

/// The median and the 99th percentile. If no message completed, the first took until the `end` at least.
fn round_trips(traffic: &Traffic, end: Time) -> [Option<Interval>; 2] {
    let completed = traffic.completed.iter().copied().chain(traffic.completed.is_empty().then_some(end));
    let mut times =
        Vec::from_iter(completed.zip(&traffic.posted).map(|(completed, &posted)| completed - posted));
    times.sort_unstable();
    [0.5, 0.99].map(|share| Some(Interval::exact(stats::percentile(&times, share)?.seconds())))
}

/// Sets the limits of `samples` that follow from the medians of the `first` rounds. Times are known to a `resolution`.
fn compare(first: &[Sample], samples: &mut [Sample], resolution: Time) {
    let median = |name: &str| {
        let mut values = Vec::from_iter(first.iter().filter_map(|sample| sample.value(name)));
        values.sort_by(f64::total_cmp);
        values.get(values.len() / 2).copied()
    };
    let (least, most) = (
        median("throughput").map(|like| like.min(1.0) * LIKE_THROUGHPUT),
        ROUND_TRIPS
            .map(|(name, factor)| (name, median(name).map(|like| factor * (like + resolution.seconds())))),
    );
    for found in samples.iter_mut().flat_map(|sample| &mut sample.measurements) {
        if found.name == "throughput" {
            found.min = found.min.into_iter().chain(least).reduce(f64::max);
        } else if let Some((_, most)) = most.iter().find(|(name, _)| *name == found.name) {
            found.max = *most;
        }
    }
}
