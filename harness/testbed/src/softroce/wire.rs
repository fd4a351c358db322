//! The reference devices in the wire, behind the TAP device of every rxe port.

use std::fs::File;
use std::io;
use std::sync::Arc;

use rocecheck_core::evidence::Counters;
use rocecheck_core::lab::Lab;
use rocecheck_core::units::Time;
use rocecheck_model::reference::Behaviour;
use rocecheck_model::{Fabric, QpContext};

use super::network;
use crate::agent::{AgentError, Doing, Rig};
use crate::tap_bridge::{TapBridge, open_tap, stopped};

/// The devices start each trial afresh and run only while it lasts: between trials the guest's
/// clock leaps by hours.
pub struct Wire {
    lab: Lab,
    behaviour: Behaviour,
    taps: Arc<Vec<File>>,
    running: Option<TapBridge>,
}

impl Wire {
    pub fn build(lab: Lab, behaviour: Behaviour) -> Result<Self, AgentError> {
        network::prepare()?;
        let taps: io::Result<_> = lab.ports.iter().map(|port| open_tap(&port.netdev)).collect();
        let taps = Arc::new(taps.doing("make TAP devices")?);
        network::bring_up(&lab, Vec::new())?;
        Ok(Self { lab, behaviour, taps, running: None })
    }
}

impl Rig for Wire {
    fn prepare_cm(&mut self) -> Result<(), AgentError> {
        network::set_cm_tos(&self.lab, &self.behaviour)
    }

    fn begin(&mut self, seed: u64, qps: &[(usize, QpContext)]) -> Result<(), AgentError> {
        let uncabled = || AgentError::Misfit("a port of the lab has no cable".into());
        let mut fabric = Fabric::new(&self.lab, &self.behaviour, seed).ok_or_else(uncabled)?;
        qps.iter().for_each(|&(port, context)| fabric.connect(port, context));
        self.running = Some(TapBridge::start(fabric, self.taps.clone())?);
        Ok(())
    }

    fn counters(&mut self) -> Result<Counters, AgentError> {
        self.running.as_ref().ok_or_else(stopped)?.counters()
    }

    fn stall(&mut self, port: usize, length: Time) -> Result<(), AgentError> {
        self.running.as_ref().ok_or_else(stopped)?.stall(port, length)
    }

    fn end(&mut self) -> Result<(), AgentError> {
        self.running.take().ok_or_else(stopped)?.stop()
    }
}
