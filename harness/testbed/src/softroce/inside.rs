//! The program as the guest's only process: it builds one device's rig, then serves as the agent.

use std::error::Error;
use std::io::Write;

use rocecheck_model::reference::Behaviour;

use super::kernel_rig::KernelRig;
use super::wire::Wire;
use super::{Build, lab};
use crate::agent::{self, AgentError, Rig};
use crate::protocol::{self, GREETING, Reply};

/// Returns at once on a host. In a guest it never returns.
pub fn run_if_guest() {
    if rocecheck_guest::is_init() {
        if let Err(error) = serve() {
            eprintln!("rocecheck: {error}");
        }
        rocecheck_guest::power_off();
    }
}

fn serve() -> Result<(), Box<dyn Error>> {
    let mut port = rocecheck_guest::init()?;
    port.write_all(GREETING)?;
    let Some(order) = protocol::receive(&mut port)? else { return Ok(()) };
    match build(&order) {
        Ok(mut rig) => {
            protocol::send(&mut port, &Reply::Ready)?;
            agent::serve(&mut port, rig.as_mut())?;
        }
        Err(error) => {
            protocol::send(&mut port, &Reply::Failed(error.to_string()))?;
            // Powering off at once could lose the message.
            protocol::receive::<Build>(&mut port)?;
        }
    }
    Ok(())
}

fn build(order: &Build) -> Result<Box<dyn Rig>, AgentError> {
    let behaviour = Behaviour::new(lab::SPEED, &order.alterations).map_err(AgentError::Misfit)?;
    let whole = lab::lab(&behaviour, &order.alterations);
    let device = whole.devices.iter().find(|device| device.name == order.device);
    let device =
        device.ok_or_else(|| AgentError::Misfit(format!("there is no device {:?}", order.device)))?;
    let lab = whole.around(device);
    Ok(if device.emulated {
        Box::new(Wire::build(lab, behaviour)?)
    } else {
        Box::new(KernelRig::build(lab, behaviour, lab::red(&order.alterations)[1])?)
    })
}
