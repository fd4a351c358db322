//! What is cabled to what.

use std::collections::{BTreeMap, BTreeSet};

use rocecheck_core::UplinkEnd;

use crate::{Cable, End, LabFile};

impl End {
    pub fn device(&self) -> &str {
        let (Self::Port(name) | Self::Switch(name, _)) = self;
        name
    }
}

impl LabFile {
    pub fn cable_of(&self, port: &str) -> Option<(&Cable, &End)> {
        self.cables.iter().find_map(|cable| {
            let near = cable.ends.iter().position(|end| matches!(end, End::Port(name) if name == port))?;
            Some((cable, &cable.ends[1 - near]))
        })
    }

    /// The hosts' ports on `switch`, each with the switch's name for the port that faces it.
    pub fn faced_by(&self, switch: &str) -> Vec<(String, String)> {
        let ends =
            self.cables.iter().flat_map(|Cable { ends: [one, other], .. }| [(one, other), (other, one)]);
        let faced = BTreeMap::from_iter(ends.filter_map(|ends| match ends {
            (End::Port(port), End::Switch(name, Some(own))) if name == switch => Some((port, own)),
            _ => None,
        }));
        self.ports
            .iter()
            .filter_map(|port| Some((port.name.clone(), (*faced.get(&port.name)?).clone())))
            .collect()
    }

    /// The cables between switches, with nothing counted.
    pub fn uplinks(&self) -> Vec<[UplinkEnd; 2]> {
        let end = |end: &End| match end.clone() {
            End::Switch(switch, port) => Some(UplinkEnd { switch, port, sent: None, received: None }),
            End::Port(_) => None,
        };
        self.cables.iter().filter_map(|cable| Some([end(&cable.ends[0])?, end(&cable.ends[1])?])).collect()
    }

    pub fn switch_of(&self, port: &str) -> Option<&String> {
        match self.cable_of(port)? {
            (_, End::Switch(switch, _)) => Some(switch),
            (_, End::Port(_)) => None,
        }
    }

    /// The ports and switches, in groups that no cable joins. Tests in one group cannot disturb another.
    pub fn components(&self) -> Vec<Vec<&str>> {
        self.components_with([])
    }

    /// The same, where each of `pairs` is joined too.
    pub fn components_with<'a>(&'a self, pairs: impl IntoIterator<Item = [&'a str; 2]>) -> Vec<Vec<&'a str>> {
        let names =
            self.ports.iter().map(|port| &port.name).chain(self.switches.iter().map(|switch| &switch.name));
        let mut components: Vec<Vec<&str>> = names.map(|name| vec![name.as_str()]).collect();
        let mut places: BTreeMap<&str, usize> = components.iter().map(|names| names[0]).zip(0..).collect();
        for pair in self.cables.iter().map(|cable| cable.ends.each_ref().map(End::device)).chain(pairs) {
            let [one, other] = pair.map(|name| places.get(name).copied());
            if let Some((one, other)) = one.zip(other).filter(|(one, other)| one != other) {
                let joined = std::mem::take(&mut components[one.max(other)]);
                places.extend(joined.iter().map(|&name| (name, one.min(other))));
                components[one.min(other)].extend(joined);
            }
        }
        components.retain(|names| !names.is_empty());
        components
    }

    /// The same lab with only the connected components of `devices`, so that no other port is touched.
    pub fn around(&self, devices: &[String]) -> Self {
        let wanted =
            |component: &Vec<&str>| devices.iter().any(|device| component.contains(&device.as_str()));
        let kept: BTreeSet<&str> = self.components().into_iter().filter(wanted).flatten().collect();
        let mut part = self.clone();
        part.ports.retain(|port| kept.contains(port.name.as_str()));
        part.switches.retain(|switch| kept.contains(switch.name.as_str()));
        part.cables.retain(|cable| kept.contains(cable.ends[0].device()));
        part.hosts.retain(|host| part.ports.iter().any(|port| port.host == host.name));
        part
    }
}
