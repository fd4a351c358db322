//! Devices behind a host's ports that are emulated, and so have no driver in the kernel.

use rocecheck_core::profile::Layer;
use rocecheck_core::{BitRate, Counters, Counts, Metric, Port, QpContext, Time};
use rocecheck_devices::nic::NicDatabase;
use rocecheck_linux::host::Host;
use serde::{Deserialize, Serialize};

use crate::AgentError;

/// What a reference NIC reports. Its faults are not in here.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ReferenceNic {
    pub speed: BitRate,
    pub configuration: Layer,
    pub counters: Vec<Metric>,
    pub tester_counters: Vec<Metric>,
}

/// Stands in for their driver. The defaults are those of hardware.
pub trait PortBackend: Sync {
    /// Where the ports' state is read.
    fn host(&self, nic_database: NicDatabase) -> Host {
        Host::new(nic_database)
    }

    /// `None` unless a reference NIC stands behind `interface`.
    fn describe(&self, _interface: &str) -> Option<ReferenceNic> {
        None
    }

    /// Only trials that use RDMA CM ask.
    fn prepare_cm(&self) -> Result<(), AgentError> {
        Ok(())
    }

    /// A trial begins on `ports`, or the handshakes before it. Each of `qps` has the place of its port among those.
    fn begin(&self, _ports: &[Port], _seed: u64, _qps: &[(usize, QpContext)]) -> Result<(), AgentError> {
        Ok(())
    }

    /// The counters of the device under test, which has `port`. `None` if they are the NIC's own.
    fn counters(&self, _port: &Port) -> Result<Option<Counters>, AgentError> {
        Ok(None)
    }

    /// What `port` counts as a tester, with `priority` where it counts by that. `None` if they are the NIC's own.
    fn tester_counters(&self, _port: &Port, _priority: u8) -> Result<Option<Counts>, AgentError> {
        Ok(None)
    }

    fn stall(&self, _port: &Port, _length: Time) -> Result<(), AgentError> {
        Err(AgentError::Internal("only a reference NIC can be stalled"))
    }

    /// What began is over, however it went.
    fn end(&self) -> Result<(), AgentError> {
        Ok(())
    }
}

/// Nothing is emulated.
pub struct Hardware;

impl PortBackend for Hardware {}
