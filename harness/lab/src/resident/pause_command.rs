//! Storms from an outside source, for a port that cannot send PFC.
//!
//! The lab's command runs once for each. Nobody sees its frames, so it vouches for them by ending
//! with success, neither early nor later than the port's latency allows.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rdma_shim::monotonic_ns;
use rocecheck_core::dry_run::Storm;
use rocecheck_core::plan::{Action, Plan, Step};
use rocecheck_core::units::Time;
use rocecheck_linux::process::ChildGuard;

use super::stream::Turn;
use crate::messages::Equipment;
use crate::shell;

const POLL_INTERVAL: Duration = Duration::from_millis(1);
/// How long the command gets to stop its source, once it is told to.
const GRACE: Duration = Duration::from_secs(2);
/// The exit code that voids the trial, as `rocecheck inject` gives it.
const LAPSED: i32 = 3;

/// The times of each step that the command stood in for, by its place in the plan.
pub type Times = BTreeMap<usize, Vec<Time>>;

#[derive(Clone)]
pub struct Holds {
    command: String,
    latency: Time,
    storms: Vec<(Storm, Step)>,
}

impl Holds {
    /// Takes the port's storms out of `plan`, if it has a command for them.
    pub fn take_from(plan: &mut Plan, equipment: &Equipment) -> Result<Option<Self>, String> {
        let (Some(command), name) = (&equipment.pause_command, &equipment.port.name) else {
            return Ok(None);
        };
        let mut storms = Vec::new();
        for storm in plan.storms(|_| equipment.speed.pause_time(1)) {
            if storm.port == *name && storm.released {
                let step = plan.steps[storm.step].clone();
                plan.steps[storm.step..=storm.step + 1].iter_mut().for_each(|step| step.count = 0);
                storms.push((storm, step));
            }
        }
        let is_left =
            |step: &Step| step.count > 0 && matches!(&step.action, Action::Pfc { port, .. } if port == name);
        if plan.steps.iter().any(is_left) {
            return Err("the plan has single PFC frames, which `pause_command` cannot send".into());
        }
        storms.sort_by_key(|(_, step)| step.at);
        Ok(Some(Self { command: command.clone(), latency: equipment.port.instruments.latency, storms }))
    }

    pub fn start(&self, origin: u64, turn: Arc<Turn>) -> io::Result<JoinHandle<Times>> {
        let holds = self.clone();
        thread::Builder::new().spawn(move || {
            let now = || Time::ns(monotonic_ns().wrapping_sub(origin).cast_signed());
            let held = holds.storms.iter().map_while(|(storm, step)| {
                let late =
                    holds.hold(storm, step.at, &now, &turn).map_err(|problem| turn.fail(problem)).ok()??;
                let frames = (0..step.count).map(|index| step.due(index) + late).collect();
                Some([(storm.step, frames), (storm.step + 1, vec![step.at + storm.length + late])])
            });
            held.flatten().collect()
        })
    }

    /// Gives how late the command started; `None` if the trial is void.
    fn hold(
        &self,
        storm: &Storm,
        at: Time,
        now: &dyn Fn() -> Time,
        turn: &Turn,
    ) -> Result<Option<Time>, String> {
        let goes_on = || {
            thread::sleep(POLL_INTERVAL);
            turn.abort.reason().is_none()
        };
        while now() < at {
            if !goes_on() {
                return Ok(None);
            }
        }
        let unstarted = |error: io::Error| format!("`pause_command` cannot be started: {error}");
        let (mut command, output) = shell::watched_command(&self.command).map_err(unstarted)?;
        let priorities: Vec<_> =
            (0..8).filter(|n| storm.priorities >> n & 1 == 1).map(|n| n.to_string()).collect();
        command
            .env("PRIORITIES", priorities.join(","))
            .env("DURATION", format!("{:.6}", storm.length.seconds()));
        let began = now();
        let mut child = ChildGuard::spawn(command, Vec::new()).map_err(unstarted)?;
        while goes_on() {
            let (ended, over) = (child.ended().map_err(unstarted)?, now() - began - storm.length);
            match ended {
                Some(status) if status.code() == Some(LAPSED) => {
                    turn.abort.raise("`pause_command` says that its storm may have lapsed");
                }
                Some(status) if !status.success() => {
                    return Err(format!("`pause_command` ended with {status}{}", shell::quote(output)));
                }
                Some(_) if over < Time::ZERO => {
                    return Err("`pause_command` ended early; it must last for $DURATION seconds".into());
                }
                _ if over + (began - at) > self.latency => {
                    turn.abort.raise(format!(
                        "`pause_command` overran by more than the port's latency of {}",
                        self.latency
                    ));
                }
                Some(_) => return Ok(Some(began - at)),
                None => {}
            }
        }
        child.stop(GRACE);
        Ok(None)
    }
}
