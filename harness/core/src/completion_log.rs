//! Writing down when messages were posted, completed and received, in bounded memory.
//!
//! A host keeps exact times until they fill [`EXACT_BYTES`]. From then on it only counts, in bins.

use serde::{Deserialize, Serialize};

use crate::{Arrival, Operation, Plan, Time, Traffic};

/// The memory for the exact times of one host in one trial: two million messages.
pub const EXACT_BYTES: usize = 32 << 20;
/// The bins that the flows of a plan share, and the fewest that one flow gets.
const BINS: usize = 1 << 18;
const FEWEST_BINS: usize = 64;
/// The bins of a flow in a workload that summarises, or up to half as many.
const SUMMARY_BINS: usize = 512;

/// A flow's messages for which there was no room among the exact times. Bin n counts from n × `width`,
/// and a series without any message is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Binned {
    pub width: Time,
    pub posted: Vec<u32>,
    pub completed: Vec<u32>,
    pub arrived: Vec<u32>,
}

impl Binned {
    /// Adds what the flow's other host counted. Each series is one host's.
    pub(crate) fn merge(&mut self, other: Self) {
        self.width = other.width;
        self.posted.extend(other.posted);
        self.completed.extend(other.completed);
        self.arrived.extend(other.arrived);
    }
}

impl Traffic {
    /// How many messages completed before `time`. Where they are binned, it is right to within one bin.
    pub fn completed_before(&self, time: Time) -> u64 {
        let binned = self.binned.iter().flat_map(|binned| {
            (0..)
                .zip(&binned.completed)
                .take_while(|&(bin, _)| binned.width * bin < time)
                .map(|(_, &count)| u64::from(count))
        });
        self.completed.iter().filter(|&&at| at < time).count() as u64 + binned.sum::<u64>()
    }

    /// A time just after its last completion, or the end of the last bin that has any.
    pub fn completed_by(&self) -> Option<Time> {
        let end = |binned: &Binned| {
            Some(binned.width * (binned.completed.iter().rposition(|&count| count > 0)? as u32 + 1))
        };
        self.binned.as_ref().and_then(end).or(self.completed.last().map(|&last| last + Time::ns(1)))
    }
}

/// Decides between exact times and bins.
#[derive(Debug)]
pub(crate) struct CompletionLog {
    /// What is left of [`EXACT_BYTES`]. Once something has not fitted, nothing is.
    room: usize,
    /// A bin's width is this power of two, in picoseconds, so that finding one takes no division.
    shift: u32,
    bins: usize,
}

impl CompletionLog {
    /// Readies `flows`, one for each of the plan's.
    pub(crate) fn new(plan: &Plan, flows: &mut [Traffic]) -> Self {
        let wanted = if plan.workload.summarises { SUMMARY_BINS } else { BINS / plan.flows.len().max(1) };
        let length = plan.duration.0.max(1).unsigned_abs();
        let shift = length.div_ceil(wanted.max(FEWEST_BINS) as u64).next_power_of_two().ilog2();
        for (_, traffic) in
            plan.flows.iter().zip(flows).filter(|(flow, _)| plan.workload.summarises && flow.load.saturates())
        {
            traffic.binned = Some(Binned { width: Time(1 << shift), ..Binned::default() });
        }
        Self { room: EXACT_BYTES, shift, bins: (length >> shift) as usize + 1 }
    }

    /// Makes room beforehand for an even share of the exact times, or for as many as the plan can give.
    /// `here` says whether a port is this host's, and no host posts messages closer than `least_gap`.
    pub(crate) fn reserve(plan: &Plan, flows: &mut [Traffic], here: impl Fn(&str) -> bool, least_gap: Time) {
        let share = EXACT_BYTES / size_of::<[Time; 2]>() / plan.flows.len().max(1);
        for (flow, traffic) in plan.flows.iter().zip(flows).filter(|(_, traffic)| traffic.binned.is_none()) {
            let each = (flow.load.every / flow.load.burst.max(1)).max(least_gap).max(Time::ns(1));
            let most = share.min(flow.load.count as usize).min((plan.duration / each) as usize + 1);
            if here(&flow.from.port) {
                // A window's worth more is posted than has completed.
                reserve_touched(
                    &mut traffic.posted,
                    most + flow.load.window.min(flow.load.count) as usize,
                    Time::ZERO,
                );
                reserve_touched(&mut traffic.completed, most, Time::ZERO);
            }
            if here(&flow.to.port) && flow.operation == Operation::Send {
                reserve_touched(
                    &mut traffic.arrivals,
                    most,
                    Arrival { at: Time::ZERO, message: 0, class: None },
                );
            }
        }
    }

    #[inline]
    pub(crate) fn posted(&mut self, traffic: &mut Traffic, at: Time, count: u32) {
        if traffic.binned.is_none() && self.fits(size_of::<Time>() * count as usize) {
            traffic.posted.extend(std::iter::repeat_n(at, count as usize));
        } else {
            self.counts(traffic, |binned| &mut binned.posted)[self.bin(at)] += count;
        }
    }

    #[inline]
    pub(crate) fn completed(&mut self, traffic: &mut Traffic, times: impl ExactSizeIterator<Item = Time>) {
        if traffic.binned.is_none() && self.fits(size_of::<Time>() * times.len()) {
            traffic.completed.extend(times);
        } else {
            let counts = self.counts(traffic, |binned| &mut binned.completed);
            times.for_each(|at| counts[self.bin(at)] += 1);
        }
    }

    #[inline]
    pub(crate) fn arrived(&mut self, traffic: &mut Traffic, arrival: Arrival) {
        if traffic.binned.is_none() && self.fits(size_of::<Arrival>()) {
            traffic.arrivals.push(arrival);
        } else {
            self.counts(traffic, |binned| &mut binned.arrived)[self.bin(arrival.at)] += 1;
        }
    }

    #[inline]
    fn fits(&mut self, bytes: usize) -> bool {
        let fits = bytes <= self.room;
        self.room = self.room.saturating_sub(bytes);
        fits
    }

    /// The bin that `at` falls into. Times outside the plan go to its first or last.
    #[inline]
    fn bin(&self, at: Time) -> usize {
        ((at.0.max(0) >> self.shift) as usize).min(self.bins - 1)
    }

    /// The bins of one series, which are made at their first use.
    #[inline]
    fn counts<'a>(
        &self,
        traffic: &'a mut Traffic,
        series: fn(&mut Binned) -> &mut Vec<u32>,
    ) -> &'a mut [u32] {
        let counts = series(
            traffic
                .binned
                .get_or_insert_with(|| Binned { width: Time(1 << self.shift), ..Binned::default() }),
        );
        if counts.is_empty() {
            *counts = vec![0; self.bins];
        }
        counts
    }
}

/// Reserves room and writes to it, so that no page faults in the timed loop.
fn reserve_touched<T: Clone>(values: &mut Vec<T>, count: usize, blank: T) {
    values.resize(count, blank);
    std::hint::black_box(values).clear();
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_of_completions_is_kept_whole_or_spread_over_its_bins() {
        let mut completion_log = CompletionLog { room: 4 * size_of::<Time>(), shift: 4, bins: 4 };
        let mut traffic = Traffic::default();
        for row in [&[1, 2, 3][..], &[15, 16, 17], &[40], &[63, 900]] {
            completion_log.completed(&mut traffic, row.iter().map(|&at| Time(at)));
        }
        assert_eq!(traffic.completed, [1, 2, 3].map(Time));
        assert_eq!(traffic.binned.unwrap().completed, [1, 2, 1, 2]);
    }
}
