//! A real host's part in a trial: the common start, its NIC's counters, and the watch on itself.

use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rdma_shim::monotonic_ns;
use rocecheck_core::evidence::{Counters, Evidence};
use rocecheck_core::units::Time;
use rocecheck_devices::lab_terms;
use rocecheck_linux::host::Host;
use rocecheck_model::QpContext;
use rocecheck_testbed::agent::{Abort, AgentError, Doing, Rig};

use super::pause_command::{Holds, Times};
use super::stall_detector::{StallBudget, StallDetector};
use super::stream::{Stream, Turn};
use crate::messages::{Answer, Equipment};
use crate::reference_nic::{self, Question, Response};

/// What the prepared plan asks of the host besides the timed loop.
#[derive(Default)]
pub struct Duties {
    /// The storms that are left to an outside source.
    pub holds: Option<Holds>,
    /// On a software NIC: the stalls that it bears.
    pub stall_budget: Option<StallBudget>,
}

pub struct HostRig<'a> {
    equipment: &'a Equipment,
    host: &'a Host,
    stream: &'a Stream,
    duties: &'a Duties,
    turn: Arc<Turn>,
    holding: Option<JoinHandle<Times>>,
    stall_detector: Option<StallDetector>,
    held: Times,
    stalled: Time,
}

impl<'a> HostRig<'a> {
    pub fn new(equipment: &'a Equipment, host: &'a Host, stream: &'a Stream, duties: &'a Duties) -> Self {
        let (turn, held, stalled) = (stream.turn(), Times::new(), Time::ZERO);
        Self { equipment, host, stream, duties, turn, holding: None, stall_detector: None, held, stalled }
    }

    /// Adds what the timed loop did not see.
    pub fn add_to(self, evidence: &mut Evidence) {
        evidence.disturbance = self.turn.abort.reason().map(String::from);
        evidence.lag = evidence.lag.max(self.stalled);
        for (step, times) in self.held {
            evidence.steps[step] = times;
        }
    }

    fn ask(&self, question: &Question) -> Result<Response, AgentError> {
        reference_nic::ask(self.equipment.port.link_netdev(), question).doing("reach the reference NIC")
    }
}

impl Rig for HostRig<'_> {
    fn prepare_cm(&mut self) -> Result<(), AgentError> {
        Ok(())
    }

    fn begin(&mut self, seed: u64, qps: &[(usize, QpContext)]) -> Result<(), AgentError> {
        if self.equipment.reference {
            self.ask(&Question::Begin(
                seed,
                qps.iter().map(|(_, qp)| (qp.local, qp.remote, qp.remote_ip)).collect(),
            ))?;
        }
        Ok(())
    }

    fn counters(&mut self) -> Result<Counters, AgentError> {
        let Equipment { port, priority, reference, .. } = self.equipment;
        let counters = match reference.then(|| self.ask(&Question::Count)).transpose()? {
            Some(Response::Counted(counters)) => counters,
            _ => lab_terms::counters(&self.host.readings(&port.netdev), *priority),
        };
        Ok(Counters::from([(port.name.clone(), counters)]))
    }

    fn stall(&mut self, _: usize, length: Time) -> Result<(), AgentError> {
        self.ask(&Question::Stall(length)).map(drop)
    }

    fn origin(&mut self) -> Result<u64, AgentError> {
        self.stream.say(Answer::Armed);
        let (turn, host) = (&self.turn, &self.equipment.port.host);
        let origin = loop {
            match turn.go.get() {
                _ if turn.abort.reason().is_some() => return Ok(monotonic_ns()),
                Some(&origin) => break origin,
                None => thread::sleep(Duration::from_millis(2)),
            }
        };
        let watch =
            |stall_budget| StallDetector::start(host.clone(), origin, stall_budget, turn.abort.clone());
        self.stall_detector = self.duties.stall_budget.map(watch).transpose().doing("start a thread")?;
        self.holding = self
            .duties
            .holds
            .as_ref()
            .map(|holds| holds.start(origin, turn.clone()))
            .transpose()
            .doing("start a thread")?;
        if monotonic_ns() > origin {
            turn.abort.raise(format!("{host} heard too late when to start"));
        }
        Ok(origin)
    }

    fn abort(&self) -> Option<Arc<Abort>> {
        Some(self.turn.abort.clone())
    }

    fn spins(&self) -> bool {
        self.equipment.spins
    }

    fn end(&mut self) -> Result<(), AgentError> {
        self.stalled = self.stall_detector.take().map_or(Time::ZERO, StallDetector::stop);
        if let Some(thread) = self.holding.take() {
            self.held = thread
                .join()
                .map_err(|_| AgentError::Misfit("the pause command's thread ended early".into()))?;
        }
        Ok(())
    }
}
