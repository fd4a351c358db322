//! What an agent finds on its host. Looking changes nothing.

use std::net::Ipv4Addr;
use std::{fmt, fs, io, thread};

use nix::ifaddrs::getifaddrs;
use nix::sys::resource::{RLIM_INFINITY, Resource, getrlimit};
use rdma_shim::Context;
use rocecheck_core::advice::Finding;
use rocecheck_core::units::BitRate;
use rocecheck_devices::snapshot::Node;
use rocecheck_linux::host::{Host, Interface};
use rocecheck_linux::wire::{Choice, Path, run_in_real_time};
use rocecheck_testbed::agent;
use rocecheck_testbed::protocol::{self, GREETING};
use serde::{Deserialize, Serialize};

use crate::guard;
use crate::journal::Journal;
use crate::messages::{Answer, Json};
use crate::reference_nic::{self, Description};

/// The bit of `CAP_IPC_LOCK`, with which no limit on locked memory applies.
const MAY_LOCK_MEMORY: u64 = 1 << 14;

/// A host and some of its ports.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Survey {
    /// Their counters and settings.
    pub node: Node,
    /// Whether the agent may open packet sockets.
    pub raw_sockets: bool,
    /// Whether its threads may run ahead of ordinary ones.
    pub real_time: bool,
    /// The bytes that it may lock in memory, if there is a limit.
    pub memlock: Option<u64>,
    /// The cores that it may run on.
    pub cores: usize,
    /// The NUMA nodes that have none of those cores.
    pub far_nodes: Vec<u32>,
    /// Whether the host is a virtual machine.
    pub is_virtual: bool,
    /// The ports, or why one that was asked for is not there.
    pub ports: Vec<Result<PortSurvey, String>>,
}

/// One interface.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PortSurvey {
    /// Its link and its RDMA port.
    pub interface: Interface,
    /// Its IPv4 addresses, each with the length of its prefix.
    pub addresses: Vec<(Ipv4Addr, u32)>,
    /// What its verbs device offers, or why that cannot be opened.
    pub verbs: Result<Offers, String>,
    /// What the reference NIC says of itself, if that is what stands behind it.
    pub reference: Option<Description>,
    /// What would keep a run from claiming it.
    pub objections: Vec<Finding>,
}

impl PortSurvey {
    /// The speed that its link reports.
    pub fn speed(&self) -> Option<BitRate> {
        self.reference.as_ref().map(|reference| reference.speed).or(self.interface.speed)
    }
}

/// The paths that only some NICs have.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Offers {
    /// Completions carry the device's time.
    pub timestamps: bool,
    /// A raw-packet QP sends frames.
    pub raw_sending: bool,
    /// A raw-packet QP captures the traffic of other QPs.
    pub sniffing: bool,
}

impl fmt::Display for Offers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let way = |raw| if raw { Path::RawQp } else { Path::Socket };
        let clock = if self.timestamps { "NIC" } else { "host" };
        write!(
            f,
            "sends by {}, captures by {}, times by the {clock}'s clock",
            way(self.raw_sending),
            way(self.sniffing)
        )
    }
}

impl Survey {
    /// The bytes with which an agent greets and then reports this. A command that replays them stands in for a host.
    pub fn recorded(&self) -> io::Result<Vec<u8>> {
        Ok([GREETING, &protocol::encode(&Answer::Surveyed(Json(self.clone()).into()))?].concat())
    }
}

/// Looks at `interfaces`, or with none at each that has a RoCEv2 address. `claimed` is this agent's own.
pub(crate) fn take(host: &Host, interfaces: Vec<String>, claimed: Option<&str>) -> Survey {
    let interfaces = if interfaces.is_empty() { with_gids(host) } else { interfaces };
    let port = |name: &String| {
        let interface = host.interface(name)?;
        let ours = claimed == Some(name);
        Ok(PortSurvey {
            addresses: addresses(name),
            verbs: interface.rdma.as_ref().map_or(Ok(Offers::default()), |port| offers(&port.device, name)),
            reference: reference_nic::describe(interface.physical()),
            objections: if ours { Vec::new() } else { objections(host, name) },
            interface,
        })
    };
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let field = |name| status.lines().find_map(|line| line.strip_prefix(name)).unwrap_or_default().trim();
    let unlimited = u64::from_str_radix(field("CapEff:"), 16).is_ok_and(|bits| bits & MAY_LOCK_MEMORY != 0);
    let memlock = getrlimit(Resource::RLIMIT_MEMLOCK).ok().map(|(soft, _)| soft);
    Survey {
        ports: interfaces.iter().map(port).collect(),
        node: host.node(&interfaces),
        raw_sockets: rocecheck_linux::wire::Interface::is_permitted(),
        real_time: thread::spawn(|| run_in_real_time(agent::PRIORITY).is_ok()).join().unwrap_or(false),
        memlock: memlock.filter(|bytes| !unlimited && *bytes != RLIM_INFINITY),
        cores: thread::available_parallelism().map_or(1, Into::into),
        far_nodes: far_nodes(field("Cpus_allowed_list:")),
        is_virtual: fs::read_to_string("/proc/cpuinfo").is_ok_and(|text| text.contains(" hypervisor")),
    }
}

/// The interfaces with an IPv4 GID, and those of the RDMA ports that have none.
fn with_gids(host: &Host) -> Vec<String> {
    let mut names = Vec::new();
    for port in host.rdma_ports() {
        let gids = port.gids.iter().filter(|gid| gid.v2 && gid.address.is_ipv4());
        let addressed: Vec<String> = gids.filter_map(|gid| gid.netdev.clone()).collect();
        // One for each cable is enough.
        names.extend(addressed.into_iter().chain(port.netdev).next());
    }
    names
}

fn addresses(name: &str) -> Vec<(Ipv4Addr, u32)> {
    let own = getifaddrs().into_iter().flatten().filter(|found| found.interface_name == name);
    own.filter_map(|found| {
        Some((
            found.address?.as_sockaddr_in()?.ip(),
            found.netmask?.as_sockaddr_in()?.ip().to_bits().count_ones(),
        ))
    })
    .collect()
}

fn offers(device: &str, netdev: &str) -> Result<Offers, String> {
    Context::open(device).map_err(|error| error.to_string())?;
    let found = rocecheck_linux::wire::Interface::find(netdev).map_err(|error| error.to_string())?.probe();
    let is_raw = |choice: Result<Choice, String>| choice.is_ok_and(|choice| choice.path == Path::RawQp);
    Ok(Offers {
        timestamps: found.timestamps,
        raw_sending: is_raw(found.sends),
        sniffing: is_raw(found.captures),
    })
}

fn objections(host: &Host, name: &str) -> Vec<Finding> {
    let mut found = guard::objections(host, name);
    if found.is_empty() {
        found.extend(unfinished(name).err());
    }
    found
}

/// The journal of `name`, unless an earlier run left a change in it.
pub(crate) fn unfinished(name: &str) -> Result<Journal, Finding> {
    Journal::of(name, name)?.finished(name)
}

fn far_nodes(allowed: &str) -> Vec<u32> {
    let nodes = fs::read_dir("/sys/devices/system/node").into_iter().flatten().flatten();
    let far = |node: fs::DirEntry| {
        let number = node.file_name().to_str()?.strip_prefix("node")?.parse().ok()?;
        (!overlap(&fs::read_to_string(node.path().join("cpulist")).ok()?, allowed)).then_some(number)
    };
    nodes.filter_map(far).collect()
}

/// Whether two lists such as `0-3,8` share a core.
fn overlap(one: &str, other: &str) -> bool {
    let ranges = |list: &str| -> Vec<(u32, u32)> {
        let range = |part: &str| {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            Some((first.parse().ok()?, last.parse().ok()?))
        };
        list.trim().split(',').filter_map(range).collect()
    };
    ranges(one).iter().any(|a| ranges(other).iter().any(|b| a.0 <= b.1 && b.0 <= a.1))
}

#[cfg(test)]
mod tests {
    #[test]
    fn lists_of_cores_overlap_only_where_they_share_one() {
        assert!(super::overlap("0-3,16-19\n", "8,19"));
        assert!(!super::overlap("0-3,16-19\n", "4-15,20"));
    }
}
