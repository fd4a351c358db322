//! A lab file's topology, built from reference devices.
//!
//! The model keeps its own addresses. Those in the file say which IP versions there are, and where routers stand.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv6Addr};

use ipnet::IpNet;
use rocecheck_core::profile::keys;
use rocecheck_core::record::Kind;
use rocecheck_core::{Cable, LinkEnd, Metric, PauseSource, Port, Route, Topology};
use rocecheck_labfile::{self as labfile, End, LabFile};

use super::{Behaviour, HostModel, OverrideError};
use crate::fault_flag::FaultFlag;
use crate::switch::MOST_PORTS;

impl Behaviour {
    pub(crate) fn lab_of(&self, file: &LabFile, host_model: &HostModel) -> Result<Topology, OverrideError> {
        let mut lab = Topology { skew: host_model.skew, ..Topology::default() };
        for spec in &file.ports {
            host_model.add_port(&mut lab, &spec.name, "");
        }
        let mut routed = BTreeSet::new();
        for names in file.components().into_iter().map(BTreeSet::from_iter) {
            if is_routed(&Vec::from_iter(file.ports.iter().filter(|port| names.contains(port.name.as_str()))))
            {
                routed.extend(names);
            }
        }
        for (spec, port) in file.ports.iter().zip(&mut lab.ports) {
            self.equip(port, !spec.judged.only_serves);
            adapt(port, spec);
            if routed.contains(spec.name.as_str()) {
                let all = [IpNet::V4(Default::default()), IpNet::V6(Default::default())];
                lab.routes.insert(spec.name.clone(), all.map(|to| Route { to, via: Some(to.addr()) }).into());
            }
        }
        let end = |end: &End| match end {
            End::Port(name) => LinkEnd::Port(name.clone()),
            End::Switch(name, _) => LinkEnd::Switch(name.clone()),
        };
        let cable = |cable: &labfile::Cable| Cable {
            ends: cable.ends.each_ref().map(end),
            speed: cable.speed.unwrap_or(self.speed),
            delay: host_model.cable_delay,
        };
        lab.cables = file.cables.iter().map(cable).collect();
        lab.switch_ports = file.switches.iter().flat_map(|switch| file.faced_by(&switch.name)).collect();
        if let Some(switch) = file
            .switches
            .iter()
            .find(|switch| lab.neighbours(&LinkEnd::Switch(switch.name.clone())).count() > MOST_PORTS)
        {
            return Err(OverrideError::TooManyPorts { name: switch.name.clone(), most: MOST_PORTS });
        }
        Ok(lab)
    }

    /// Adds a reference device for each that `file` tests. Faults may name those, and then change what they report.
    pub(crate) fn add_devices(
        &mut self,
        file: &LabFile,
        host_model: &HostModel,
        lab: &mut Topology,
    ) -> Result<(), OverrideError> {
        let devices = |this: &Self, lab: &Topology| {
            let device = |name: &str| {
                let Some(port) = lab.port(name) else { return this.switch_of(lab, host_model, name) };
                let mut nic = this.device(host_model, Kind::Nic, name, &[name]);
                // It is paused at the threshold of its switch.
                nic.configuration.extend(
                    nic.configuration
                        .contains_key(keys::XOFF.name)
                        .then(|| keys::XOFF.set(this.reported[1].buffer.xoff)),
                );
                let is_narrow = this.settings(&nic, None).has(FaultFlag::NarrowPcie);
                nic.facts.insert(
                    "PCIe".into(),
                    format!("{}32 GT/s x16", if is_narrow { "32 GT/s x8, of " } else { "" }),
                );
                nic.facts.insert("Host".into(), port.host.clone());
                nic.facts.extend(
                    lab.cable_of(name).map(|(cable, _)| ("Link speed".into(), cable.speed.to_string())),
                );
                nic
            };
            file.tested().map(device).collect()
        };
        lab.devices = devices(self, lab);
        self.place_in(lab)?;
        lab.devices = devices(self, lab);
        Ok(())
    }

    fn switch_of(&self, lab: &Topology, host_model: &HostModel, name: &str) -> rocecheck_core::Device {
        let mut switch = self.device(host_model, Kind::Switch, name, &[name]);
        let port = |(_, host): (_, &Port)| {
            let mut configuration = switch.configuration.clone();
            let is_off =
                self.settings(&switch, Some(&host.name)).has(FaultFlag::ReportsPfcOff) && !self.black_box;
            configuration.extend(is_off.then(|| keys::PFC.set(false)));
            (host.name.clone(), configuration)
        };
        switch.ports = lab.hosts_on(&LinkEnd::Switch(name.into())).into_iter().map(port).collect();
        switch
    }
}

/// Whether `ports`, which are cabled together, lie in several subnets or name a router.
fn is_routed(ports: &[&labfile::Port]) -> bool {
    let subnets = || {
        ports.iter().flat_map(|port| &port.addresses).filter(|net| net.prefix_len() < net.max_prefix_len())
    };
    let is_apart = |one: IpNet| {
        subnets().any(|other| other.addr().is_ipv4() == one.addr().is_ipv4() && !one.contains(&other.addr()))
    };
    ports.iter().any(|port| port.next_hop.is_some())
        || BTreeSet::from_iter(subnets().map(IpNet::trunc)).into_iter().any(is_apart)
}

fn adapt(port: &mut Port, spec: &labfile::Port) {
    // Unique local addresses, which pass routers.
    let routable = |ip: Ipv6Addr| Ipv6Addr::from_bits(0xFD00 << 112 | ip.to_bits() & u128::from(u64::MAX));
    (port.host, port.netdev, port.ipv6) =
        (spec.host.clone(), spec.interface.clone(), port.ipv6.map(routable));
    let has_ipv4 = spec.addresses.is_empty() || spec.addresses.iter().any(|net| net.addr().is_ipv4());
    port.ipv4 = port.ipv4.filter(|_| has_ipv4);
    port.instruments.counters.extend([Metric::SequenceNaks, Metric::Timeouts, Metric::CrcErrors]);
    port.obeys_pfc = spec.obeys_pfc != Some(false);
    if spec.sends_pfc == Some(false) {
        port.instruments.pauses = PauseSource::Nothing;
    }
    let is_point_to_point = |net: &IpNet| (1..=2).contains(&(net.max_prefix_len() - net.prefix_len()));
    let has_room = !spec.phantoms.is_empty() || !spec.addresses.iter().any(is_point_to_point);
    port.instruments.phantoms.retain(|phantom| has_room && (has_ipv4 || phantom.ip.is_ipv6()));
    for phantom in &mut port.instruments.phantoms {
        if let IpAddr::V6(ip) = &mut phantom.ip {
            *ip = routable(*ip);
        }
    }
}
