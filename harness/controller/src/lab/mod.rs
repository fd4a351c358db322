//! The controller's view of a lab: its agents, its switches, and the [`Topology`] that they make.

mod describe;
mod identity;
mod instruments;
mod path_mtu;
mod port;
mod proof;
mod session;
mod sharing;
mod switch;

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::future::join_all;
use rocecheck_agent::protocol::Request;
use rocecheck_core::profile::{Profile, Source};
use rocecheck_core::{Device, DutSession, Finding, Testbed, TestbedError, Topology};
use rocecheck_devices::nic::NicDatabase;
use rocecheck_labfile::{End, Host, Judged, LabFile};

pub(crate) use self::describe::{Described, configuration};
pub(crate) use self::port::{LabPort, RocePort};
pub(crate) use self::switch::{Switch, undo as undo_switch};
use crate::schedule::Schedule;
use crate::{AgentClient, CancellationToken, Connector, InputError, Launcher, RUNTIME, clock, workers};

/// What a lab is reached for. With `force`, other people's QPs and traffic may be disturbed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Intent {
    /// To see what a run would do. Nothing is locked, changed or sent.
    Look { force: bool },
    /// To run plans.
    Use { force: bool },
}

impl Intent {
    fn is_forced(self) -> bool {
        matches!(self, Self::Look { force: true } | Self::Use { force: true })
    }
}

/// A lab with an agent on each host. Dropping it undoes every change; [`Controller::close`] also says how that went.
pub struct Controller {
    pub(crate) file: LabFile,
    pub(crate) nic_database: NicDatabase,
    /// By host, for those that were reached.
    agents: BTreeMap<String, AgentClient>,
    /// One for each port of the file, in its order.
    pub(crate) ports: Vec<LabPort>,
    /// One for each switch of the file, in its order.
    pub(crate) switches: Vec<Switch>,
    /// The ports that can be used, and the devices that get a report.
    lab: Topology,
    /// Every device, also those that only serve.
    pub(crate) devices: BTreeMap<String, Described>,
    /// The profiles that the user chose, by device.
    named_profiles: BTreeMap<String, Source>,
    schedule: Schedule,
    intent: Intent,
    cancel: CancellationToken,
}

impl Controller {
    /// Reaches every host and switch of `file`, and gets the ports ready. `profile` replaces those that the file names.
    ///
    /// What cannot be reached or used shows in [`Self::problems`].
    pub fn connect(
        file: LabFile,
        intent: Intent,
        profile: Option<Source>,
        cancel: CancellationToken,
    ) -> Result<Self, InputError> {
        Self::discover(file, intent, profile, cancel, &|host| Arc::new(host.clone()))?.configure()
    }

    /// The first half of that: it starts each host's agent with its `launcher`, claims the ports, and describes the lab
    /// from what the agents find.
    pub fn discover(
        file: LabFile,
        intent: Intent,
        profile: Option<Source>,
        cancel: CancellationToken,
        launcher: &dyn Fn(&Host) -> Arc<dyn Launcher>,
    ) -> Result<Self, InputError> {
        let named_profiles = named_profiles(&file, profile)?;
        let connector = Connector::new(crate::nic_database(&file)?, cancel);
        let mut ports: Vec<_> = file.ports.iter().map(|_| LabPort::default()).collect();

        let reach = async |(host, mut own): (&Host, port::OfHost<'_>)| {
            let agent = connector.connect(launcher(host)).await;
            port::claim_all(agent.as_ref(), &mut own, intent).await;
            Some((host.name.clone(), agent.ok()?))
        };
        let agents = RUNTIME.block_on(join_all(port::by_host(&file, &mut ports).map(reach)));
        let agents: BTreeMap<_, _> = agents.into_iter().flatten().collect();
        let switches = workers::map(&file.switches, workers::FAN_OUT, |switch| {
            let on_it = file
                .ports
                .iter()
                .zip(&ports)
                .filter(|(port, _)| file.switch_of(&port.name) == Some(&switch.name));
            // Another run may be using it.
            let ours = on_it.clone().any(|(_, port)| port.problems.is_empty())
                && !on_it.clone().any(|(_, port)| port.is_held_by_others());
            Switch::reach(&file, switch, matches!(intent, Intent::Use { .. }), ours, &connector)
        });
        let inventories = port::by_host(&file, &mut ports).filter_map(|(host, own)| {
            Some(port::take_inventory(agents.get(&host.name)?, own, intent, &connector.nic_database))
        });
        RUNTIME.block_on(join_all(inventories));

        let Connector { nic_database, cancel, .. } = connector;
        let (lab, devices, schedule) = Default::default();
        let mut controller = Self {
            file,
            nic_database,
            agents,
            ports,
            switches,
            lab,
            devices,
            named_profiles,
            schedule,
            intent,
            cancel,
        };
        controller.describe()?;
        Ok(controller)
    }

    /// The second half: it gets each usable port ready for plans, as the lab now describes it.
    pub fn configure(mut self) -> Result<Self, InputError> {
        if matches!(self.intent, Intent::Use { .. }) {
            let configure = async |spec: &rocecheck_labfile::Port| {
                self.agents
                    .get(&spec.host)?
                    .command(Request::Configure(self.port_config(spec)?.into()))
                    .await
                    .err()
            };
            let refusals = RUNTIME.block_on(join_all(self.file.ports.iter().map(configure)));
            if refusals.iter().any(Option::is_some) {
                self.ports.iter_mut().zip(refusals).for_each(|(port, refusal)| port.problems.extend(refusal));
                self.describe()?;
            }
        }
        let is_used = |agent: &&AgentClient| self.lab.ports.iter().any(|port| port.host == agent.host());
        let agents: Vec<_> = self.agents.values().filter(is_used).collect();
        self.lab.skew =
            self.file.skew.unwrap_or_else(|| RUNTIME.block_on(clock::skew(&agents, &self.lab.ports)));
        Ok(self)
    }

    pub fn file(&self) -> &LabFile {
        &self.file
    }

    pub fn source(&self, device: &str) -> Option<&Source> {
        self.devices.get(device).map(|described| &described.source)
    }

    pub(crate) fn profile(&self, device: &str) -> Option<&Profile> {
        self.devices.get(device).map(|described| &described.profile)
    }

    pub(crate) fn priority(&self, device: &str) -> u8 {
        self.profile(device).map_or(0, describe::priority)
    }

    pub(crate) fn lab_port(&self, port: &str) -> Option<&LabPort> {
        self.file.ports.iter().position(|found| found.name == port).map(|place| &self.ports[place])
    }

    pub(crate) fn found(&self, port: &str) -> Option<&RocePort> {
        self.lab_port(port)?.found.as_ref()
    }

    pub(crate) fn switch(&self, name: &str) -> Option<&Switch> {
        self.file.switches.iter().position(|found| found.name == name).map(|place| &self.switches[place])
    }

    pub fn problems(&self) -> Vec<Finding> {
        let all = self.ports.iter().flat_map(|lab_port| &lab_port.problems);
        let mut problems: Vec<_> =
            all.chain(self.switches.iter().flat_map(|switch| &switch.problem)).cloned().collect();
        // Ports of one host share its trouble.
        problems.dedup();
        problems
    }

    /// What keeps `device` itself from being used, or all that is cabled to it.
    pub fn problem_of(&self, device: &str) -> Option<&Finding> {
        let of_port = |name: &str| self.lab_port(name)?.problems.first();
        let switch = match (self.switch(device), self.file.cable_of(device)) {
            (Some(switch), _) if switch.problem.is_some() => return switch.problem.as_ref(),
            (Some(_), _) => device,
            _ if of_port(device).is_some() => return of_port(device),
            (_, Some((_, End::Port(far)))) => return of_port(far),
            (_, Some((_, End::Switch(switch, _)))) => switch,
            (None, None) => return None,
        };
        if let Some(unready) = self.switch(switch).filter(|switch| !switch.is_set_up) {
            return unready.problem.as_ref();
        }
        let on_it = || {
            self.file
                .ports
                .iter()
                .filter(|port| self.file.switch_of(&port.name).is_some_and(|on| on == switch))
        };
        let usable = on_it().filter(|port| of_port(&port.name).is_none()).count();
        on_it().find_map(|port| of_port(&port.name)).filter(|_| usable < 2)
    }

    /// Undoes every change, and gives what could not be undone or made sure of.
    pub fn close(mut self) -> Vec<Finding> {
        RUNTIME.block_on(self.release())
    }

    async fn release(&mut self) -> Vec<Finding> {
        let release = async |(host, agent): (String, AgentClient)| {
            let mut left = Vec::new();
            if matches!(self.intent, Intent::Use { .. }) {
                for port in self.file.ports.iter().rev().filter(|port| port.host == host) {
                    left.extend(agent.command(Request::Release(port.interface.clone())).await.err());
                }
            }
            agent.close().await;
            left.dedup();
            left
        };
        let mut left = join_all(std::mem::take(&mut self.agents).into_iter().map(release)).await.concat();
        for switch in self.switches.iter_mut().rev() {
            left.extend(switch.release().await.err());
        }
        left
    }

    /// A session for `device` that owns the lab. `seed` is for emulated devices, and `facts` go into its report.
    pub fn into_session(
        self,
        device: &Device,
        seed: u64,
        facts: BTreeMap<String, String>,
    ) -> Box<dyn DutSession> {
        session::open(self, device, seed, facts)
    }
}

impl Drop for Controller {
    fn drop(&mut self) {
        RUNTIME.block_on(self.release());
    }
}

/// The profile that the command line or the file names for each device.
fn named_profiles(file: &LabFile, given: Option<Source>) -> Result<BTreeMap<String, Source>, InputError> {
    let ports = file.ports.iter().map(|port| (&port.name, &port.judged));
    let named = |(name, judged): (&String, &Judged)| {
        let from_file = judged.profile.as_ref().map(|(profile, line)| {
            Source::load(profile, &file.folder).map_err(|source| InputError::NamedProfile {
                file: file.name.clone(),
                line: *line,
                source,
            })
        });
        Some(given.clone().map(Ok).or(from_file)?.map(|source| (name.clone(), source)))
    };
    ports.chain(file.switches.iter().map(|switch| (&switch.name, &switch.judged))).filter_map(named).collect()
}

impl Testbed for Controller {
    fn lab(&self) -> &Topology {
        &self.lab
    }

    fn lab_mut(&mut self) -> &mut Topology {
        &mut self.lab
    }

    fn open(&self, device: &Device) -> Result<Box<dyn DutSession + '_>, TestbedError> {
        Ok(session::open(self, device, 0, BTreeMap::new()))
    }

    fn lost_ports(&self) -> BTreeMap<String, String> {
        let why = |port: &rocecheck_core::Port| {
            Some((port.name.clone(), self.agents.get(&port.host)?.loss()?.to_string()))
        };
        self.lab.ports.iter().filter_map(why).collect()
    }
}
