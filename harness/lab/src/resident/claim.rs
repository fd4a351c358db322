//! The one port that an agent holds.

use rocecheck_core::advice::Finding;
use rocecheck_core::plan::{Action, Plan};
use rocecheck_labfile::Change;
use rocecheck_linux::host::Host;
use rocecheck_testbed::agent::Agent;
use rocecheck_testbed::protocol::{Reply, Request};

use super::arp::Responder;
use super::pause_command::Holds;
use super::rig::{Duties, HostRig};
use super::stall_detector::StallBudget;
use super::stream::Stream;
use crate::guard::{self, Lock};
use crate::journal::Journal;
use crate::messages::Equipment;
use crate::{survey, trouble};

pub struct Claim {
    interface: String,
    journal: Journal,
    equipped: Option<Equipped>,
    lock: Lock,
    force: bool,
    /// Whether the interface was there to be checked for other users.
    existed: bool,
}

struct Equipped {
    equipment: Equipment,
    agent: Agent,
    duties: Duties,
    _responder: Option<Responder>,
}

pub fn not_undone(interface: &str, problem: &str) -> Finding {
    let fix = "Fix the cause, and run `rocecheck restore` with this lab file.";
    trouble("not_restored", format!("For {interface}, {problem}."), fix)
}

impl Claim {
    pub fn take(host: &Host, interface: String, force: bool) -> Result<Self, Finding> {
        let lock = guard::claim_on(host, &interface, force)?;
        let mut journal = survey::unfinished(&interface)?;
        // All that it can still hold is a pause.
        journal.undo().map_err(|problem| not_undone(&interface, &problem))?;
        Ok(Self {
            existed: host.interface(&interface).is_ok(),
            interface,
            journal,
            equipped: None,
            lock,
            force,
        })
    }

    pub fn interface(&self) -> &str {
        &self.interface
    }

    pub fn set_up(&mut self, change: Option<&Change>) -> Result<(), Finding> {
        let made = change.map_or(Ok(()), |change| self.journal.make(change, None));
        let fix = "Correct `setup` in the lab file, or what it reports.";
        made.map_err(|problem| trouble("setup_failed", format!("For {}, {problem}.", self.interface), fix))
    }

    pub fn equip(&mut self, equipment: Equipment, host: &Host, stream: &Stream) -> Result<(), Finding> {
        // The set-up may have made the interface, or moved it.
        guard::refuse_ssh(host, &self.interface)?;
        if (guard::widen(&mut self.lock, host, &self.interface)? || !self.existed) && !self.force {
            guard::refuse_others(host, &self.interface, true)?;
        }
        let agent = Agent::new().map_err(|error| {
            trouble("agent", format!("The agent cannot open a socket: {error}."), "Check its limits.")
        })?;
        let responder = Responder::start(&equipment.port)?;
        stream.keep_an_eye_on(self.interface.clone(), self.journal.folder().into());
        self.equipped = Some(Equipped { equipment, agent, duties: Duties::default(), _responder: responder });
        Ok(())
    }

    pub fn step(&mut self, request: Request, host: &Host, stream: &Stream) -> Reply {
        self.try_step(request, host, stream).unwrap_or_else(Reply::Failed)
    }

    fn try_step(&mut self, mut request: Request, host: &Host, stream: &Stream) -> Result<Reply, String> {
        let Equipped { equipment, agent, duties, .. } =
            self.equipped.as_mut().ok_or("the port is not ready")?;
        let port = &equipment.port;
        if let Request::Prepare { ports, plan, .. } = &mut request {
            if ports.iter().any(|asked| asked.netdev != self.interface || asked.name != port.name) {
                return Err("the plan is for a port that this agent does not hold".into());
            }
            let resolution = port.instruments.completion_resolution;
            let stall_budget = equipment.is_software.then(|| StallBudget::new(resolution, plan));
            *duties = Duties { holds: Holds::take_from(plan, equipment)?, stall_budget };
            self.journal.note_pauses(port.link_netdev(), paused_by(plan, &port.name))?;
        }
        let mut rig = HostRig::new(equipment, host, stream, duties);
        let mut reply = agent.answer(request, &mut rig);
        // Commands that start from this thread must not inherit the timed loop's priority.
        let _ = rocecheck_linux::wire::leave_real_time();
        if let Reply::Finished(evidence) = &mut reply {
            rig.add_to(evidence);
            // On a full disk the note stays, which does no harm.
            let _ = self.journal.note_pauses(port.link_netdev(), 0);
        }
        match (reply, stream.turn().broke.get()) {
            (Reply::Finished(_) | Reply::Failed(_), Some(cause)) => Err(cause.clone()),
            (reply, _) => Ok(reply),
        }
    }

    pub fn release(mut self) -> Result<(), Finding> {
        // The tear-down may remove the device, so its QPs and sockets go first.
        self.equipped = None;
        self.journal.undo().map(drop).map_err(|problem| not_undone(&self.interface, &problem))
    }
}

/// A bit for each priority that `plan` pauses from `name`.
fn paused_by(plan: &Plan, name: &str) -> u8 {
    plan.steps.iter().filter(|step| step.count > 0).fold(0, |bits, step| match &step.action {
        Action::Pfc { port, frame } if port == name && frame.quanta != [0; 8] => bits | frame.enable,
        _ => bits,
    })
}
