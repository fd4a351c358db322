//! From what the agents and the adapters found to a [`Topology`].

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use rocecheck_agent::inventory::PortInventory;
use rocecheck_agent::protocol::PortConfig;
use rocecheck_core::profile::{Layer, Profile, Source, Value, keys};
use rocecheck_core::record::{Kind, Provenance};
use rocecheck_core::{
    Attachment, BitRate, Cable, Classes, Device, FindingId, Instruments, IpVersion, LinkEnd, Port, Route,
    Time, Topology, Vlan,
};
use rocecheck_devices::lab_terms;
use rocecheck_devices::nic::{Family, QpType};
use rocecheck_devices::snapshot::{PortState, Reading, Trust};
use rocecheck_frames::{Priority, TrafficClass};
use rocecheck_labfile::{self as labfile, End, Judged};

use super::{Controller, RocePort, instruments};
use crate::InputError;
use crate::schedule::Schedule;

/// The time that a signal takes through a metre of cable, and the length unless the file gives one.
const PER_METRE: Time = Time::ns(5);
const METRES: f64 = 3.0;

pub struct Described {
    pub device: Device,
    pub source: Source,
    /// The source with the device's own settings. Where the two conflict it is empty, and planning says why.
    pub profile: Profile,
}

impl Described {
    fn new(mut device: Device, source: Source, readings: &[Reading]) -> Self {
        let profile = Profile::resolve(&source, &device.configuration).unwrap_or_default();
        device.counters.extend(lab_terms::counters(readings, priority(&profile)).into_keys());
        Self { device, source, profile }
    }
}

/// A NIC's settings in a profile's terms. `dscp` is that of its lossless class, if the user names one.
pub fn configuration(port: &PortInventory, state: &PortState, dscp: Option<u8>) -> Layer {
    let mut layer = lab_terms::configuration(state, Kind::Nic, dscp);
    layer.extend(port.reference.iter().flat_map(|reference| reference.configuration.clone()));
    layer.extend(port.speed().map(speed_setting));
    layer.extend(port.interface.mtu.map(|mtu| keys::LINK_MTU.set(mtu.into())));
    // SoftRoCE has no trust mode. Its packets are meant to be told apart by their tag if the egress map gives that a priority.
    if let Some(pcp) = port.forced_pcp.filter(|&pcp| pcp != Priority::LOWEST && port.reference.is_none()) {
        layer.extend([keys::TRUST.set("pcp".into()), keys::PRIORITY.set(pcp)]);
    }
    layer
}

fn speed_setting(speed: BitRate) -> (String, Value) {
    keys::LINK_SPEED.set(speed.0 as f64)
}

/// The DSCP that the user's own files give.
fn named_dscp(source: &Source) -> Option<u8> {
    let profile = Profile::resolve(source, &Layer::new()).ok()?;
    profile.settings.get(keys::DSCP.name).filter(|setting| !setting.origin.starts_with("built-in"))?;
    profile.get(keys::DSCP).map(|dscp| dscp.0)
}

fn blank(name: &str, kind: Kind, profile: &str, judged: &Judged) -> Device {
    Device {
        name: name.into(),
        kind,
        parts: vec![name.into()],
        emulated: false,
        provenance: Provenance {
            statement: format!("This {kind} could not be reached or used, so nothing was tested."),
            ..Provenance::default()
        },
        facts: BTreeMap::new(),
        profile: profile.into(),
        configuration: Layer::new(),
        ports: Vec::new(),
        expected: judged.expect.clone(),
        counters: Vec::new(),
        counter_age: Time::ZERO,
    }
}

impl Controller {
    pub(crate) fn family(&self, found: &RocePort) -> &Family {
        self.nic_database.family(&found.rdma.driver)
    }

    pub(super) fn describe(&mut self) -> Result<(), InputError> {
        self.require_speeds();
        let source = |device: &Device| {
            let own = || {
                Source::built_in(&device.profile)
                    .map_err(|source| InputError::Profile { device: device.name.clone(), source })
            };
            Ok::<_, InputError>(
                self.named_profiles
                    .get(&device.name)
                    .cloned()
                    .map_or_else(own, Ok)?
                    .expecting(device.expected.clone()),
            )
        };
        self.devices.clear();
        for spec in &self.file.switches {
            let profile = spec.access.as_ref().map_or("lossless", |access| access.system.profile());
            let device = blank(&spec.name, Kind::Switch, profile, &spec.judged);
            let source = source(&device)?;
            self.devices.insert(spec.name.clone(), self.describe_switch(device, source));
        }
        for (spec, lab_port) in self.file.ports.iter().zip(&self.ports) {
            let profile = lab_port.found.as_ref().map_or("standards", |found| &self.family(found).profile);
            let device = blank(&spec.name, Kind::Nic, profile, &spec.judged);
            let source = source(&device)?;
            self.devices.insert(spec.name.clone(), self.describe_nic(device, spec, source));
        }
        let global = self.with_global_ipv6();
        let ports: Vec<Port> = self
            .file
            .ports
            .iter()
            .filter_map(|spec| self.port(spec, global.contains(spec.name.as_str())))
            .collect();
        let link_end = |end: &End| match end {
            End::Port(name) => {
                ports.iter().any(|port| port.name == *name).then(|| LinkEnd::Port(name.clone()))
            }
            End::Switch(name, _) => self.switch(name)?.is_set_up.then(|| LinkEnd::Switch(name.clone())),
        };
        let cable = |cable: &labfile::Cable| {
            let ends = [link_end(&cable.ends[0])?, link_end(&cable.ends[1])?];
            // No case times the link between two switches.
            let speed = self.speed(cable).unwrap_or(BitRate::gbps(100));
            Some(Cable { ends, speed, delay: PER_METRE.scaled(cable.metres.unwrap_or(METRES)) })
        };
        let cables = self.file.cables.iter().filter_map(cable).collect();
        let devices =
            self.file.tested().filter_map(|name| Some(self.devices.get(name)?.device.clone())).collect();
        let routes =
            |port: &Port| Some((port.name.clone(), self.found(&port.name)?.inventory.routes.clone()));
        let routes = ports.iter().filter_map(routes).collect();
        let switch_ports =
            self.file.switches.iter().flat_map(|switch| self.file.faced_by(&switch.name)).collect();
        self.lab = Topology {
            ports,
            cables,
            devices,
            routes,
            switch_ports,
            skew: self.lab.skew,
            trusts_testers: false,
        };
        self.schedule = Schedule::new(&self.lab, |port| self.share_of_host(port));
        Ok(())
    }

    /// The ports that take a global or unique local IPv6 address. A link-local one reaches only its like, so the ports
    /// that are cabled together keep to those unless each has a route to another's global one.
    fn with_global_ipv6(&self) -> BTreeSet<&str> {
        let is_global = |component: &Vec<&str>| {
            let ports: Vec<&RocePort> = component.iter().filter_map(|name| self.found(name)).collect();
            let global = |port: &RocePort| port.address(IpVersion::Ipv6, false);
            let reaches = |port: &RocePort| {
                let mut others =
                    ports.iter().filter_map(|other| global(other)).filter(|&ip| Some(ip) != global(port));
                global(port).is_some() && others.any(|ip| Route::find(&port.inventory.routes, ip).is_some())
            };
            ports.iter().all(|port| port.addresses.iter().all(IpAddr::is_ipv4) || reaches(port))
        };
        self.file.components().into_iter().filter(is_global).flatten().collect()
    }

    pub(crate) fn reported_speed(&self, end: &End) -> Option<BitRate> {
        match end {
            End::Port(name) => self.lab_port(name)?.found.as_ref()?.inventory.speed(),
            End::Switch(name, port) => self.switch(name)?.node.as_ref()?.port(port.as_ref()?)?.link_speed(),
        }
    }

    fn speed(&self, cable: &labfile::Cable) -> Option<BitRate> {
        cable.speed.or_else(|| cable.ends.iter().filter_map(|end| self.reported_speed(end)).min())
    }

    fn speed_of(&self, port: &str) -> Option<BitRate> {
        self.speed(self.file.cable_of(port)?.0)
    }

    fn require_speeds(&mut self) {
        for place in 0..self.ports.len() {
            let name = &self.file.ports[place].name;
            let is_needed = self.file.cable_of(name).is_some() && self.problem_of(name).is_none();
            if is_needed && self.speed_of(name).is_none() {
                let message = format!("Neither end of the cable of {name} reports its speed.");
                self.ports[place]
                    .problems
                    .push(FindingId::NoSpeed.error(message, "Give the cable a `speed` in the lab file."));
            }
        }
    }

    fn port(&self, spec: &labfile::Port, global_ipv6: bool) -> Option<Port> {
        let lab_port = self.lab_port(&spec.name)?;
        let (found, host, speed) =
            (lab_port.usable()?, lab_port.inventory.as_ref()?, self.speed_of(&spec.name)?);
        let (family, interface, qos) = (self.family(found), &found.inventory.interface, &found.state.qos);
        let ipv4 = found.address(IpVersion::Ipv4, false);
        let link_local = !global_ipv6 && ipv4.is_some() && spec.next_hop.is_none();
        let ipv6 = found.address(IpVersion::Ipv6, link_local).or(found.address(IpVersion::Ipv6, !link_local));
        // In a pod the kernel adds the tag to crafted frames too, and shows none to a capture.
        let vlan = interface.vlan.filter(|_| interface.attachment() != Attachment::Pod);
        let priority = self.priority(&spec.name);
        let is_on =
            |priorities: &Option<Vec<u8>>| priorities.as_ref().is_none_or(|list| list.contains(&priority));
        let reference = found.inventory.reference.is_some();
        Some(Port {
            name: spec.name.clone(),
            host: spec.host.clone(),
            netdev: spec.interface.clone(),
            trunk: (interface.trunk() != interface.name).then(|| interface.trunk().into()),
            vlan: vlan.map(|id| Vlan { id, forced_pcp: found.inventory.forced_pcp }),
            attachment: interface.attachment(),
            rdma_device: found.rdma.device.clone(),
            mac: found.mac,
            ipv4: if let Some(IpAddr::V4(ip)) = ipv4 { Some(ip) } else { None },
            ipv6: if let Some(IpAddr::V6(ip)) = ipv6 { Some(ip) } else { None },
            mtu: found.rdma.mtu.unwrap_or(1024),
            lacks_uc: !family.qp_types.contains(&QpType::Uc),
            obeys_pfc: spec.obeys_pfc.unwrap_or(
                reference
                    || (family.obeys_pfc
                        && is_on(&qos.pfc)
                        && (qos.trust != Some(Trust::Pcp) || interface.vlan.is_some())),
            ),
            runs_dcqcn: reference || (family.runs_dcqcn && is_on(&qos.notifies) && is_on(&qos.reacts)),
            classes: Classes { forced: qos.forced_class.map(TrafficClass), ..family.classes() },
            instruments: Instruments {
                longest_storm: self.file.consent.longest_storm,
                ..instruments::of(spec, found, &self.nic_database, host, (speed, priority))
            },
        })
    }

    pub(super) fn port_config(&self, spec: &labfile::Port) -> Option<PortConfig> {
        let (lab_port, port) = (self.lab_port(&spec.name)?, self.lab.port(&spec.name)?.clone());
        let (found, host) = (lab_port.usable()?, lab_port.inventory.as_ref()?);
        let consent = self.file.consent;
        Some(PortConfig {
            longest_storm: if consent.storms { consent.longest_storm } else { Time::ZERO },
            speed: self.speed_of(&spec.name)?,
            priority: self.priority(&spec.name),
            is_software: !self.family(found).offloaded,
            spins: instruments::spins(self.family(found), host),
            numa_node: found.inventory.interface.numa_node,
            pause_command: spec.pause_command.clone(),
            routes: found.inventory.routes.clone(),
            next_hop: spec.next_hop,
            port,
        })
    }

    fn describe_nic(&self, mut device: Device, spec: &labfile::Port, source: Source) -> Described {
        device
            .facts
            .extend([("Host".into(), spec.host.clone()), ("Interface".into(), spec.interface.clone())]);
        let lab_port = self.lab_port(&spec.name);
        let Some((found, host)) =
            lab_port.and_then(|lab_port| lab_port.found.as_ref().zip(lab_port.inventory.as_ref()))
        else {
            return Described::new(device, source, &[]);
        };
        let family = self.family(found);
        device.facts.extend(host.node.facts.clone().into_iter().chain(found.state.facts.clone()));
        device.facts.extend(self.speed_of(&spec.name).map(|speed| ("Link speed".into(), speed.to_string())));
        let gid = found.rdma.gids.iter().find(|gid| {
            gid.v2
                && Some(gid.address)
                    == IpVersion::BOTH.into_iter().find_map(|version| found.address(version, false))
        });
        device.facts.extend(gid.map(|gid| ("GID index".into(), gid.index.to_string())));
        device.configuration = configuration(&found.inventory, &found.state, named_dscp(&source));
        if let Some(switch) = self.file.switch_of(&spec.name) {
            device
                .facts
                .insert("Tested through".into(), format!("{switch}, whose port is part of every test"));
            let theirs = self.devices.get(switch).and_then(|Described { device, source, .. }| {
                let (_, configuration) = device.ports.iter().find(|(name, _)| *name == spec.name)?;
                Profile::resolve(source, configuration).ok()
            });
            if let Some(theirs) = theirs {
                let detection = theirs.get(keys::DETECTION_TIME).map(|time| keys::DETECTION_TIME.set(time));
                let xoff = theirs.get(keys::XOFF).map(|bytes| keys::XOFF.set(bytes));
                device.configuration.extend(xoff.into_iter().chain(detection));
            }
        }
        device.counter_age = Time::from_seconds(family.counter_age);

        let transport = "Verbs, QPs and the RoCE transport: Linux's rdma_rxe";
        let (statement, real) = match &found.inventory.reference {
            Some(reference) => {
                (device.emulated, device.counters) = (true, reference.counters.clone());
                device.facts.insert("Model".into(), "rocecheck reference NIC".into());
                device.facts.insert("Congestion control".into(), "DCQCN".into());
                device
                    .provenance
                    .emulated
                    .push("The NIC's port logic: PFC, CNPs, DCQCN, ETS, DCBX and counters".into());
                (
                    "This is rocecheck's own model of a NIC. The report tests the harness and certifies no hardware.",
                    transport,
                )
            }
            None if family.offloaded => {
                ("This NIC ran in a lab, with its own driver and firmware.", "The NIC and its host")
            }
            None => (
                "This is SoftRoCE: software in its host's kernel, run unchanged. It is no RoCE hardware.",
                transport,
            ),
        };
        device.provenance.statement = statement.into();
        device.provenance.real = [real, "The injected frames and the captures"].map(String::from).into();
        self.note_stand_ins(&mut device);
        // The reference NIC names its counters itself.
        let readings = if found.inventory.reference.is_some() { &[][..] } else { &found.state.readings };
        Described::new(device, source, readings)
    }

    fn describe_switch(&self, mut device: Device, source: Source) -> Described {
        let Some(switch) = self.switch(&device.name).filter(|switch| switch.problem.is_none()) else {
            return Described::new(device, source, &[]);
        };
        device.provenance.statement = match &switch.node {
            Some(_) => "This switch ran in a lab. Its settings and counters were read from it.",
            None => {
                "This is what the lab file calls a switch, tested as a black box. Nothing was read from it."
            }
        }
        .into();
        device.provenance.real =
            ["What lies between the hosts", "The injected frames and the captures"].map(String::from).into();
        let (faced, dscp) = (self.file.faced_by(&device.name), named_dscp(&source));
        let state =
            |port: &String| switch.node.as_ref()?.port(&faced.iter().find(|(name, _)| name == port)?.1);
        let configuration = |state: &PortState| {
            let mut layer = lab_terms::configuration(state, Kind::Switch, dscp);
            let cell = Profile::resolve(&source, &layer).ok().and_then(|profile| profile.get(keys::CELL));
            layer.extend(
                cell.map(|cell| lab_terms::from_segments(&state.qos, dscp, cell)).unwrap_or_default(),
            );
            layer.extend(state.link_speed().map(speed_setting));
            layer.extend(state.mtu.map(|mtu| keys::LINK_MTU.set(mtu.into())));
            layer
        };
        let hosts = self
            .file
            .ports
            .iter()
            .map(|port| &port.name)
            .filter(|name| self.file.switch_of(name) == Some(&device.name));
        device.ports =
            hosts.map(|name| (name.clone(), state(name).map(configuration).unwrap_or_default())).collect();
        device.facts.extend(switch.node.iter().flat_map(|node| node.facts.clone()));
        let mut readings = &[][..];
        if let Some(first) = faced.iter().find_map(|(name, _)| state(name)) {
            device.facts.extend(first.link_speed().map(|speed| ("Link speed".into(), speed.to_string())));
            (device.configuration, readings) = (configuration(first), &first.readings);
        }
        self.note_stand_ins(&mut device);
        Described::new(device, source, readings)
    }

    /// Names what is not hardware on the ports that take part in the tests of `device`.
    fn note_stand_ins(&self, device: &mut Device) {
        let (mut virtual_hosts, mut software, mut modelled) = (Vec::new(), Vec::new(), Vec::new());
        let switch =
            if device.kind == Kind::Switch { Some(&device.name) } else { self.file.switch_of(&device.name) };
        for (spec, lab_port) in self.file.ports.iter().zip(&self.ports) {
            let takes_part = match self.file.cable_of(&spec.name) {
                Some((_, End::Switch(on, _))) => switch == Some(on),
                Some((_, End::Port(far))) => [far, &spec.name].contains(&&device.name),
                None => spec.name == device.name,
            };
            let Some((found, host)) =
                lab_port.found.as_ref().zip(lab_port.inventory.as_ref()).filter(|_| takes_part)
            else {
                continue;
            };
            virtual_hosts
                .extend((host.is_virtual && !virtual_hosts.contains(&spec.host)).then(|| spec.host.clone()));
            if spec.name != device.name && !self.family(found).offloaded {
                if found.inventory.reference.is_some() { &mut modelled } else { &mut software }
                    .push(spec.name.clone());
            }
        }
        let lists = [
            ("Hosts that are virtual machines", virtual_hosts),
            ("Testers that are SoftRoCE", software),
            ("Testers that are rocecheck's reference NIC", modelled),
        ];
        let named = lists.into_iter().filter(|(_, names)| !names.is_empty());
        device.provenance.emulated.extend(named.map(|(what, names)| format!("{what}: {}", names.join(", "))));
    }
}

pub(super) fn priority(profile: &Profile) -> u8 {
    profile.get(keys::PRIORITY).map_or(0, u8::from)
}
