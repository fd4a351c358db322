//! What `traffic --latency` prints.

use rocecheck_core::{Evidence, Plan, Unit, stats};
use serde::Serialize;

use crate::output::rows;

/// Times are whole round trips, in seconds. There are none if nothing was answered.
#[derive(Serialize)]
pub struct Latency {
    format: u32,
    from: String,
    to: String,
    size: u32,
    /// Those that were timed: the first million or so.
    round_trips: usize,
    least: Option<f64>,
    median: Option<f64>,
    p99: Option<f64>,
    p999: Option<f64>,
    greatest: Option<f64>,
    error: Option<String>,
}

impl Latency {
    /// `plan` is a ping-pong. Each time is from a post to the arrival of its answer, on one clock.
    pub fn of(plan: &Plan, evidence: &Evidence) -> Self {
        let (flow, ping, pong) = (&plan.flows[0], &evidence.flows[0], &evidence.flows[1]);
        let mut times = Vec::from_iter(
            ping.posted.iter().zip(&pong.arrivals).map(|(&posted, answer)| answer.at - posted),
        );
        times.sort_unstable();
        let [least, median, p99, p999, greatest] =
            [0.0, 0.5, 0.99, 0.999, 1.0].map(|share| Some(stats::percentile(&times, share)?.seconds()));
        let (from, to, error) =
            (flow.from.port.clone(), flow.to.port.clone(), ping.error.clone().or(pong.error.clone()));
        Self {
            format: 1,
            from,
            to,
            size: flow.message,
            round_trips: times.len(),
            least,
            median,
            p99,
            p999,
            greatest,
            error,
        }
    }

    pub fn has_failure(&self) -> bool {
        self.error.is_some() || self.round_trips == 0
    }

    pub fn text(&self) -> String {
        let mut lines = vec![
            ("Ports", format!("{} to {} and back", self.from, self.to)),
            ("Traffic", format!("SENDs of {} bytes, one at a time", self.size)),
            ("Round trips", self.round_trips.to_string()),
        ];
        let times = [
            ("Least", self.least),
            ("Median", self.median),
            ("99%", self.p99),
            ("99.9%", self.p999),
            ("Greatest", self.greatest),
        ];
        lines.extend(times.into_iter().filter_map(|(name, time)| Some((name, Unit::Seconds.format(time?)))));
        let stuck =
            "nothing was answered; check that the ports reach each other, and that the class is not paused";
        lines.extend(self.has_failure().then(|| ("Failed", self.error.clone().unwrap_or(stuck.into()))));
        rows(&lines)
    }
}
