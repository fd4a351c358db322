//! One moment on the clocks of several hosts, found from round trips over the control stream.

use std::time::{Duration, Instant};

use rocecheck_core::units::Time;

use super::Rack;
use crate::messages::HEARTBEAT_TIMEOUT;
use crate::session::{Reading, Session};

/// The most round trips that are made to read one clock.
const TRIES: usize = 16;
const LEAST_SKEW: Time = Time::us(100);

fn time(duration: Duration) -> Time {
    Time::from_seconds(duration.as_secs_f64())
}

/// The best reading of a few. It stops at one that is off by no more than `good_enough`.
pub fn read(session: &mut Session, good_enough: Time) -> Option<Reading> {
    let mut best: Option<Reading> = None;
    for _ in 0..TRIES {
        let Some(reading) = session.clock(HEARTBEAT_TIMEOUT) else {
            break;
        };
        best = best.filter(|best| best.error < reading.error).or(Some(reading));
        if time(reading.error) <= good_enough {
            break;
        }
    }
    best
}

/// A bound on how far apart two hosts start, with room for round trips twice as slow as the best.
pub fn skew(rack: &Rack) -> Time {
    let mut ports: Vec<_> = rack.lab.ports.iter().collect();
    ports.sort_by_key(|port| &port.host);
    ports.dedup_by_key(|port| &port.host);
    if ports.len() < 2 {
        return Time::ZERO;
    }
    let errors =
        ports.iter().filter_map(|port| read(&mut *rack.member(&port.name)?.session()?, LEAST_SKEW / 4));
    // A start need be no finer than the times that are taken after it.
    let resolutions = rack.lab.ports.iter().map(|port| port.instruments.completion_resolution);
    let needed = errors.map(|reading| time(reading.error) * 4).chain(resolutions).max().unwrap_or_default();
    // A round figure makes most runs plan alike.
    let mut round = (0..6).flat_map(|power| [1, 2, 5].map(|digit| LEAST_SKEW * digit * 10u32.pow(power)));
    round.find(|skew| *skew >= needed).unwrap_or(needed)
}

impl Reading {
    /// What the host's clock shows at `moment`, which lies after the reading.
    pub fn at(&self, moment: Instant) -> u64 {
        self.theirs + (moment - self.ours).as_nanos() as u64
    }

    pub fn is_within(&self, bound: Time) -> bool {
        time(self.error) <= bound
    }
}
