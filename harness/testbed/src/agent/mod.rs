//! The agent: it takes a whole plan and runs it on this host's clock, with verbs and packet sockets.

mod abort;
mod capture;
mod handshake;
mod holds;
mod ports;
mod queue_pair;
mod timed;
mod trial;

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::sync::Arc;

use rocecheck_core::evidence::Counters;
use rocecheck_core::units::Time;
pub use rocecheck_linux::wire::PRIORITY;
use rocecheck_model::QpContext;

pub use self::abort::Abort;
use self::ports::Interfaces;
use self::trial::Trial;
use crate::protocol::{self, Reply, Request};

/// Nanoseconds between fixing the plan's start and the start, in which the threads settle.
const LEAD: u64 = 3_000_000;

/// Why the agent could not do what it was asked. The text goes to the user.
#[derive(Debug, thiserror::Error)]
pub enum AgentError {
    /// A verbs call failed.
    #[error("{0}")]
    Verbs(#[from] rdma_shim::Error),
    /// Sending or capturing frames failed.
    #[error("{0}")]
    Wire(#[from] rocecheck_linux::wire::Error),
    /// What was being done, and the system's error.
    #[error("cannot {0}: {1}")]
    System(String, io::Error),
    /// Anything else.
    #[error("{0}")]
    Misfit(String),
}

/// Adds what was being done to a system error.
pub trait Doing<T> {
    /// `what` follows "cannot".
    fn doing(self, what: impl Into<String>) -> Result<T, AgentError>;
}

impl<T, E: Into<io::Error>> Doing<T> for Result<T, E> {
    fn doing(self, what: impl Into<String>) -> Result<T, AgentError> {
        self.map_err(|error| AgentError::System(what.into(), error.into()))
    }
}

/// What stands behind this host's ports, as far as a driver would reach it.
pub trait Rig {
    /// Sets RDMA CM up, where that is the rig's job. Only trials that use it ask.
    fn prepare_cm(&mut self) -> Result<(), AgentError>;

    /// A trial begins, or the handshakes before it. `qps` are the connected QPs, each with the place
    /// of its port.
    fn begin(&mut self, seed: u64, qps: &[(usize, QpContext)]) -> Result<(), AgentError>;

    /// The counters of the device under test.
    fn counters(&mut self) -> Result<Counters, AgentError>;

    /// Stalls the receive path of a port.
    fn stall(&mut self, port: usize, length: Time) -> Result<(), AgentError>;

    /// When the plan starts, in nanoseconds of the monotonic clock. Everything else is ready by now.
    fn origin(&mut self) -> Result<u64, AgentError> {
        Ok(rdma_shim::monotonic_ns() + LEAD)
    }

    /// What can cut the plan short.
    fn abort(&self) -> Option<Arc<Abort>> {
        None
    }

    /// Whether the timed loop has a core to itself, and so never sleeps.
    fn spins(&self) -> bool {
        false
    }

    /// What began is over, however it went.
    fn end(&mut self) -> Result<(), AgentError>;
}

/// The verbs devices opened so far, by name.
type Devices = BTreeMap<String, rdma_shim::Pd>;

/// Runs trials, one at a time.
pub struct Agent {
    devices: Devices,
    interfaces: Interfaces,
    trial: Option<Trial>,
    _timestamps: OwnedFd,
}

impl Agent {
    /// An agent with no trial in hand.
    pub fn new() -> io::Result<Self> {
        let _timestamps = rocecheck_linux::wire::keep_timestamps_on()?;
        Ok(Self { devices: Devices::new(), interfaces: Interfaces::default(), trial: None, _timestamps })
    }

    /// Takes the next step of a trial.
    pub fn answer(&mut self, request: Request, rig: &mut dyn Rig) -> Reply {
        let reply = match (request, self.trial.take()) {
            (Request::Prepare { ports, plan, seed }, _) => {
                Trial::prepare(&mut self.devices, ports, plan, seed).map(|prepared| {
                    let prepared = self.trial.insert(prepared);
                    Reply::Prepared { endpoints: prepared.endpoints(), listeners: prepared.listeners() }
                })
            }
            (Request::Connect { connections, listeners }, Some(mut prepared)) => {
                prepared.connect(connections, &listeners, &mut self.interfaces, rig).map(|()| {
                    self.trial = Some(prepared);
                    Reply::Ready
                })
            }
            (Request::Start, Some(connected)) => {
                connected.run(rig).map(|evidence| Reply::Finished(evidence.into()))
            }
            (_, None) => Err(AgentError::Misfit("no plan has been prepared".into())),
        };
        reply.unwrap_or_else(|error| Reply::Failed(error.to_string()))
    }
}

/// Answers requests until the controller closes the stream.
pub fn serve(stream: &mut (impl Read + Write), rig: &mut dyn Rig) -> io::Result<()> {
    let mut agent = Agent::new()?;
    while let Some(request) = protocol::receive(stream)? {
        protocol::send(stream, &agent.answer(request, rig))?;
    }
    Ok(())
}
