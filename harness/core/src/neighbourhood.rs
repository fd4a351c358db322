//! The part of a large lab that one device's cases need. Planning in it takes no longer as the lab grows.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use crate::record::Kind;
use crate::roles::{Placement, ring_hosts};
use crate::{Device, IpVersion, LinkEnd, Topology};

/// Up to so many ports a lab is taken whole.
const SMALL: usize = 64;
/// With so many partners on its own switch, a port needs none beyond it.
const ENOUGH_PARTNERS: usize = 7;

impl Topology {
    pub fn is_large(&self) -> bool {
        self.ports.len() > SMALL
    }

    /// The switch that the host's port `name` is cabled to.
    pub fn switch_of(&self, name: &str) -> Option<&String> {
        match self.cable_of(name)? {
            (_, LinkEnd::Switch(switch)) => Some(switch),
            (_, LinkEnd::Port(_)) => None,
        }
    }

    /// `switch` with its hosts' ports, without its uplinks and without devices.
    pub fn on_switch(&self, switch: &str) -> Self {
        let own = LinkEnd::Switch(switch.into());
        let hosts = Vec::from_iter(self.neighbours(&own).filter(|(_, far)| matches!(far, LinkEnd::Port(_))));
        let names = BTreeSet::from_iter(hosts.iter().map(|(_, far)| far.name()));
        Self {
            ports: self.ports.iter().filter(|port| names.contains(&port.name)).cloned().collect(),
            cables: hosts.iter().map(|&(cable, _)| cable.clone()).collect(),
            devices: Vec::new(),
            routes: only(&self.routes, &names),
            switch_ports: only(&self.switch_ports, &names),
            ..*self
        }
    }

    /// Where the testers of `device` are sought.
    pub fn neighbourhood(&self, device: &Device) -> Cow<'_, Self> {
        let part = || {
            let ([name], true) = (&device.parts[..], self.is_large()) else { return None };
            let part = match device.kind {
                Kind::Nic => self.on_switch(self.switch_of(name)?),
                Kind::Switch
                    if ring_hosts(self, &LinkEnd::Switch(name.clone()), &Placement::default()).is_some() =>
                {
                    return None;
                }
                Kind::Switch => self.on_switch(name),
            };
            let Some(own) = part.port(name).or(part.ports.first()) else { return Some(part) };
            let reached = part
                .ports
                .iter()
                .filter(|other| IpVersion::BOTH.into_iter().any(|ip| part.reaches(own, other, ip)));
            (reached.count() > ENOUGH_PARTNERS).then_some(part)
        };
        part().map_or(Cow::Borrowed(self), Cow::Owned)
    }
}

fn only<T: Clone>(all: &BTreeMap<String, T>, names: &BTreeSet<&String>) -> BTreeMap<String, T> {
    names.iter().filter_map(|&name| Some((name.clone(), all.get(name)?.clone()))).collect()
}
