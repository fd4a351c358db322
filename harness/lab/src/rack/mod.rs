//! The controller's view of a lab: its agents, its switches, and the [`Lab`] that they make.

mod bench;
mod clock;
mod conduct;
mod describe;
mod identity;
mod instruments;
mod member;
mod proof;
mod switch;

use std::collections::BTreeMap;

use rocecheck_core::advice::Finding;
use rocecheck_core::lab::{Device, Lab};
use rocecheck_core::profile::{Profile, Source};
use rocecheck_core::testbed::{Bench, Testbed, TestbedError};
use rocecheck_devices::nic::NicDatabase;
use rocecheck_labfile::{End, Judged, LabFile};
use rocecheck_testbed::CancellationToken;

pub(crate) use self::describe::{Described, configuration};
pub(crate) use self::member::{Found, Member};
pub(crate) use self::switch::{Switch, undo as undo_switch};
use crate::side_by_side;

/// What a lab is reached for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Intent {
    /// To see what a run would do. Nothing is locked, changed or sent.
    Look {
        /// As for [`Self::Use`].
        force: bool,
    },
    /// To run plans.
    Use {
        /// Whether other people's QPs and traffic may be disturbed.
        force: bool,
    },
}

impl Intent {
    fn is_forced(self) -> bool {
        matches!(self, Self::Look { force: true } | Self::Use { force: true })
    }
}

/// A lab with an agent on each port. Dropping it undoes every change; [`Rack::close`] also says how that went.
pub struct Rack {
    pub(crate) file: LabFile,
    pub(crate) nic_database: NicDatabase,
    /// One for each port of the file, in its order.
    pub(crate) members: Vec<Member>,
    /// One for each switch of the file, in its order.
    pub(crate) switches: Vec<Switch>,
    /// The ports that can be used, and the devices that get a report.
    lab: Lab,
    /// Every device, also those that only serve.
    pub(crate) devices: BTreeMap<String, Described>,
    intent: Intent,
    cancel: CancellationToken,
}

impl Rack {
    /// Reaches every host and switch of `file` at once. `profile` replaces those that the file names.
    ///
    /// Only bad input is an error. What cannot be reached or used shows in [`Rack::troubles`].
    pub fn connect(
        file: LabFile,
        intent: Intent,
        profile: Option<Source>,
        cancel: CancellationToken,
    ) -> Result<Self, String> {
        let nic_database = crate::nic_database(&file)?;
        let named = named_profiles(&file, profile)?;

        let mut members = member::claim_all(&file, &nic_database, intent, &cancel);
        let switches = side_by_side(&file.switches, |switch| {
            let ports = file.ports.iter().zip(&members);
            let on_it: Vec<_> =
                ports.filter(|(port, _)| file.switch_of(&port.name) == Some(&switch.name)).collect();
            // Another run may be using it.
            let ours = on_it.iter().any(|(_, member)| member.troubles.is_empty())
                && !on_it.iter().any(|(_, member)| member.is_held_by_others());
            Switch::reach(&file, switch, matches!(intent, Intent::Use { .. }), ours, &cancel)
        });
        side_by_side(file.ports.iter().zip(&mut members), |(port, member)| member.survey(port, intent));

        let mut rack = Self {
            file,
            nic_database,
            members,
            switches,
            lab: Lab::default(),
            devices: BTreeMap::new(),
            intent,
            cancel,
        };
        rack.describe(&named)?;
        if matches!(intent, Intent::Use { .. }) && !rack.equip() {
            rack.describe(&named)?;
        }
        rack.lab.skew = rack.file.skew.unwrap_or_else(|| clock::skew(&rack));
        Ok(rack)
    }

    /// Gets each usable port ready for plans. `false` if one has dropped out.
    fn equip(&mut self) -> bool {
        let equipment: Vec<_> = self.file.ports.iter().map(|port| self.equipment(port)).collect();
        let ready = side_by_side(self.members.iter_mut().zip(equipment), |(member, equipment)| {
            equipment.is_none_or(|equipment| member.equip(equipment))
        });
        ready.into_iter().all(|ready| ready)
    }

    /// The lab file.
    pub fn file(&self) -> &LabFile {
        &self.file
    }

    /// The ports and switches, in groups that share neither a cable nor a card, and so can be used side by side.
    pub fn islands(&self) -> Vec<Vec<&str>> {
        let mut cards = BTreeMap::new();
        let siblings = self.file.ports.iter().zip(&self.members).filter_map(|(port, member)| {
            let pcie = member.survey.as_ref()?.ports.first()?.as_ref().ok()?.interface.pcie.as_ref()?;
            let (card, _function) = pcie.address.rsplit_once('.')?;
            Some([cards.insert((&port.host, card), port.name.as_str())?, &port.name])
        });
        self.file.islands_with(siblings)
    }

    /// What `device` is judged against.
    pub fn source(&self, device: &str) -> Option<&Source> {
        self.devices.get(device).map(|described| &described.source)
    }

    pub(crate) fn profile(&self, device: &str) -> Option<&Profile> {
        self.devices.get(device).map(|described| &described.profile)
    }

    /// The lossless priority of `device`.
    pub(crate) fn priority(&self, device: &str) -> u8 {
        self.profile(device).map_or(0, describe::priority)
    }

    pub(crate) fn member(&self, port: &str) -> Option<&Member> {
        self.file.ports.iter().position(|found| found.name == port).map(|place| &self.members[place])
    }

    pub(crate) fn switch(&self, name: &str) -> Option<&Switch> {
        self.file.switches.iter().position(|found| found.name == name).map(|place| &self.switches[place])
    }

    /// All that keeps a port or a switch from being used.
    pub fn troubles(&self) -> Vec<Finding> {
        let all = self.members.iter().flat_map(|member| &member.troubles);
        let mut troubles: Vec<_> =
            all.chain(self.switches.iter().flat_map(|switch| &switch.trouble)).cloned().collect();
        // Ports of one host share its trouble.
        troubles.dedup();
        troubles
    }

    /// What keeps `device` itself from being used, or all that is cabled to it.
    pub fn trouble_of(&self, device: &str) -> Option<&Finding> {
        let of_port = |name: &str| self.member(name)?.troubles.first();
        let switch = match (self.switch(device), self.file.cable_of(device)) {
            (Some(switch), _) if switch.trouble.is_some() => return switch.trouble.as_ref(),
            (Some(_), _) => device,
            _ if of_port(device).is_some() => return of_port(device),
            (_, Some((_, End::Port(far)))) => return of_port(far),
            (_, Some((_, End::Switch(switch, _)))) => switch,
            (None, None) => return None,
        };
        if let Some(unready) = self.switch(switch).filter(|switch| !switch.is_set_up) {
            return unready.trouble.as_ref();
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
        let hosts = side_by_side(&mut self.members, Member::release);
        let switches = self.switches.iter_mut().rev().map(Switch::release);
        hosts.into_iter().chain(switches).filter_map(Result::err).collect()
    }
}

/// The profile that the command line or the file names for each device.
fn named_profiles(file: &LabFile, given: Option<Source>) -> Result<BTreeMap<String, Source>, String> {
    let ports = file.ports.iter().map(|port| (&port.name, &port.judged));
    let named = |(name, judged): (&String, &Judged)| {
        let from_file = judged.profile.as_ref().map(|(profile, line)| {
            Source::load(profile, &file.folder)
                .map_err(|error| format!("{}, line {line}: {error}", file.name))
        });
        Some(given.clone().map(Ok).or(from_file)?.map(|source| (name.clone(), source)))
    };
    ports.chain(file.switches.iter().map(|switch| (&switch.name, &switch.judged))).filter_map(named).collect()
}

impl Testbed for Rack {
    fn lab(&self) -> &Lab {
        &self.lab
    }

    fn lab_mut(&mut self) -> &mut Lab {
        &mut self.lab
    }

    fn open(&self, device: &Device) -> Result<Box<dyn Bench + '_>, TestbedError> {
        Ok(bench::open(self, device))
    }
}
