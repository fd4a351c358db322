//! Which cases a run has, on which IP versions and on how many ports.

use rocecheck_core::record::Kind;
use rocecheck_core::{Case, Device, IpVersion, Port, Topology};

/// The ports of a switch that a sample takes.
const SAMPLE: usize = 4;

#[derive(Clone, Debug, Default)]
pub struct Selection {
    pub cases: Vec<&'static Case>,
    /// With none, the case and the device's addresses decide.
    pub versions: Vec<IpVersion>,
    /// Parts of `suite::name::variant`.
    pub excluded: Vec<String>,
    /// Whether a few ports stand for a switch.
    pub samples: bool,
}

impl<T: AsRef<[&'static Case]> + ?Sized> From<&T> for Selection {
    fn from(cases: &T) -> Self {
        Self { cases: cases.as_ref().into(), ..Self::default() }
    }
}

impl Selection {
    /// The name in which `--exclude` looks.
    pub fn name(case: &Case, ip: IpVersion) -> String {
        format!("{}::{ip}", case.id)
    }

    /// `usual` is the version of the cases that run on only one.
    pub fn variants(&self, usual: IpVersion) -> impl Iterator<Item = (&'static Case, IpVersion)> {
        let is_wanted = move |&(case, ip): &(&Case, IpVersion)| {
            let is_chosen = match self.versions[..] {
                [] => case.extras.both_versions || ip == usual,
                _ => self.versions.contains(&ip),
            };
            is_chosen && !self.excluded.iter().any(|part| Self::name(case, ip).contains(part))
        };
        self.cases.iter().flat_map(|&case| IpVersion::BOTH.map(|ip| (case, ip))).filter(is_wanted)
    }

    /// The hosts' ports behind those of a switch that its cases visit. A sample is spread over them.
    pub(crate) fn ports(&self, device: &Device) -> Vec<String> {
        let all = device.ports.len();
        let count = if self.samples { all.min(SAMPLE) } else { all };
        (0..count).map(|place| device.ports[place * (all - 1) / (count - 1).max(1)].0.clone()).collect()
    }
}

/// IPv4, unless the ports of `device` have only IPv6.
pub fn usual_version(lab: &Topology, device: &Device) -> IpVersion {
    let hosts = device.ports.iter().map(|(name, _)| name);
    let names: Vec<&String> =
        if device.kind == Kind::Nic { device.parts.iter().collect() } else { hosts.collect() };
    let ports: Vec<&Port> = names.into_iter().filter_map(|name| lab.port(name)).collect();
    let count = |version| ports.iter().filter(|port| port.address(version).is_some()).count();
    let needed = if device.kind == Kind::Nic { 1 } else { 2 };
    if count(IpVersion::Ipv4) < needed && count(IpVersion::Ipv6) >= needed {
        IpVersion::Ipv6
    } else {
        IpVersion::Ipv4
    }
}
