//! Notices when the host stands still. A NIC that is software stands still with it, and would be
//! blamed for the gap.

use std::io;
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rdma_shim::monotonic_ns;
use rocecheck_core::plan::Plan;
use rocecheck_core::units::Time;
use rocecheck_testbed::agent::{self, Abort};

/// The stalls that a trial can bear.
///
/// One within the port's resolution is part of every measurement's uncertainty. A plan that tolerates
/// a late host has a judge that allows for the lag, or that forgives a few outliers. So it also bears
/// stalls a little longer, as long as they are rare.
#[derive(Clone, Copy, Debug)]
pub struct StallBudget {
    resolution: Time,
    longest: Time,
    /// What is left for the longer ones in all.
    left: Time,
    /// The longest of those so far.
    lag: Time,
}

impl StallBudget {
    pub fn new(resolution: Time, plan: &Plan) -> Self {
        let longest = plan.tolerated_lag.unwrap_or_default().min(resolution * 4);
        Self { resolution, longest, left: plan.duration / 200, lag: Time::ZERO }
    }

    fn bears(&mut self, stall: Time) -> bool {
        if stall <= self.resolution {
            return true;
        }
        (self.left, self.lag) = (self.left - stall, self.lag.max(stall));
        stall <= self.longest && self.left >= Time::ZERO
    }
}

/// Watches until it is stopped.
pub struct StallDetector {
    alive: mpsc::Sender<()>,
    thread: JoinHandle<Time>,
}

impl StallDetector {
    /// From `origin` on, raises `abort` when more time passes between two of its own steps than is allowed.
    pub fn start(
        host: String,
        origin: u64,
        mut stall_budget: StallBudget,
        abort: Arc<Abort>,
    ) -> io::Result<Self> {
        let (alive, dropped) = mpsc::channel();
        let step = Duration::from_nanos(stall_budget.resolution.nanos() / 4).min(Duration::from_millis(50));
        let thread = thread::Builder::new().spawn(move || {
            // Without the privilege it waits for a core as the plan does.
            let _ = rocecheck_linux::wire::run_in_real_time(agent::PRIORITY + 10);
            let mut last = origin;
            while dropped.recv_timeout(step) == Err(mpsc::RecvTimeoutError::Timeout) {
                let now = monotonic_ns().max(origin);
                let gap = Time::ns((now - last).cast_signed());
                if !stall_budget.bears(gap) {
                    abort.raise(format!("{host}, whose NIC is software, stood still for up to {gap}"));
                    break;
                }
                last = now;
            }
            stall_budget.lag
        })?;
        Ok(Self { alive, thread })
    }

    /// Gives the longest stall beyond the resolution.
    pub fn stop(self) -> Time {
        drop(self.alive);
        self.thread.join().unwrap_or(Time::NEVER)
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case(None, &[10; 99], true)]
    #[case(None, &[11], false)]
    #[case(Some(100), &[20, 30], true)]
    #[case(Some(100), &[20, 20, 20], false)]
    #[case(Some(100), &[41], false)]
    #[case(Some(15), &[16], false)]
    fn only_a_plan_that_tolerates_lag_bears_a_few_longer_stalls(
        #[case] tolerated: Option<i64>,
        #[case] stalls: &[i64],
        #[case] borne: bool,
    ) {
        let plan = Plan { tolerated_lag: tolerated.map(Time::ms), ..Plan::new("", Time::ms(10_000)) };
        let mut stall_budget = StallBudget::new(Time::ms(10), &plan);
        assert_eq!(stalls.iter().all(|&stall| stall_budget.bears(Time::ms(stall))), borne);
    }
}
