//! What runs a plan. A case never asks which testbed it is on.

use std::collections::BTreeMap;

use crate::{Counters, Device, Evidence, Plan, Topology};

/// The harness or the lab broke. The text names the cause and what to do.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct TestbedError(pub String);

impl TestbedError {
    /// The reason of every case that a run did not finish.
    pub const INTERRUPTED: &str =
        "The run was interrupted. `rocecheck run --resume` with its folder runs what is left.";

    /// `error` as a sentence, with a capital and a full stop.
    pub fn sentence(error: &dyn std::fmt::Display) -> Self {
        let mut text = error.to_string();
        if let Some(first) = text.get_mut(..1) {
            first.make_ascii_uppercase();
        }
        Self(format!("{}.", text.trim_end_matches('.')))
    }

    pub fn interrupted() -> Self {
        Self(Self::INTERRUPTED.into())
    }
}

/// One end of a cable between two switches.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UplinkEnd {
    pub switch: String,
    /// The switch's own name for the port.
    pub port: Option<String>,
    /// The packets that it has counted, if they can be read.
    pub sent: Option<u64>,
    pub received: Option<u64>,
}

pub trait Testbed: Sync {
    fn lab(&self) -> &Topology;

    /// For taking instruments away before any session is opened.
    fn lab_mut(&mut self) -> &mut Topology;

    /// Takes hold of the part of the lab round `device`. Benches of different devices are independent.
    fn open(&self, device: &Device) -> Result<Box<dyn DutSession + '_>, TestbedError>;

    /// The ports whose hosts have stopped answering, each with what to tell the user.
    fn lost_ports(&self) -> BTreeMap<String, String> {
        BTreeMap::new()
    }
}

/// One device and its testers, ready for plans. Dropping it lets go of everything.
pub trait DutSession {
    /// What was learnt on opening, such as the kernel's release.
    fn facts(&self) -> BTreeMap<String, String> {
        BTreeMap::new()
    }

    fn begin_case(&mut self) {}

    fn run(&mut self, plan: &Plan) -> Result<Evidence, TestbedError>;

    /// The [`crate::health::growth`] on the ports that the case has used.
    fn health(&mut self) -> Counters {
        Counters::new()
    }

    /// The cables between switches, with counts that include all trials so far.
    fn uplinks(&mut self) -> Vec<[UplinkEnd; 2]> {
        Vec::new()
    }

    /// Runs the lab's commands that bring a disabled switch port back, for the cables of `ports`.
    /// `false` if it has none.
    fn recover(&mut self, _ports: &[&str]) -> Result<bool, TestbedError> {
        Ok(false)
    }
}
