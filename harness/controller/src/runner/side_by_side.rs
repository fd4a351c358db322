//! The first attempt on each port of a switch, as many at once as the schedule allows.

use std::collections::BTreeMap;
use std::sync::mpsc;
use std::thread;

use rocecheck_core::roles::Placement;

use super::{Attempt, CaseRun, Runner};

impl CaseRun<'_, '_> {
    /// The attempts by their receivers. Without a schedule there are none. Failures are traced afterwards, in order.
    pub(super) fn visit_side_by_side(&mut self) -> BTreeMap<String, Attempt> {
        let (Runner { testbed, job, cancel, recovery_check, schedule, .. }, item) =
            (&*self.runner, self.item);
        let (testbed, job, cancel, recovery_check, schedule) =
            (*testbed, *job, *cancel, *recovery_check, *schedule);
        // Evidence is stored as it comes, so that little of it is in memory.
        let (finished, outcomes) = mpsc::sync_channel(0);
        thread::scope(|scope| {
            for port in job.ports.iter().filter(|_| schedule.is_some()) {
                let Ok(setup) =
                    self.place(&Placement { receiver: Some(port.clone()), ..Placement::default() })
                else {
                    continue;
                };
                let shared_captures = BTreeMap::from_iter(self.runner.shared_captures.remove_entry(port));
                let (finished, disabled) = (finished.clone(), self.runner.disabled.clone());
                scope.spawn(move || {
                    let mut runner = Runner {
                        recovery_check,
                        schedule,
                        shared_captures,
                        disabled,
                        ..Runner::new(testbed, job, cancel)
                    };
                    let outcome = runner.attempt(item, &setup);
                    // It fails only if the other end has panicked.
                    let _ = finished.send((setup, outcome, runner.facts(), runner.shared_captures));
                });
            }
            drop(finished);
            let mut attempts = BTreeMap::new();
            for (setup, outcome, facts, shared_captures) in outcomes {
                self.runner.facts.extend(facts);
                self.runner.shared_captures.extend(shared_captures);
                attempts.insert(setup.receiver.port.name.clone(), self.count(setup, outcome));
            }
            attempts
        })
    }
}
