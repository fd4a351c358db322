//! What a stored run tells of its lab, beyond what it recorded for this purpose. The first release recorded nothing.

use std::sync::LazyLock;

use regex_lite::Regex;
use rocecheck_core::profile::BUILT_IN;
use rocecheck_core::record::Identifier::{
    self, Address, Argument, Host, Interface, Path, Port, Serial, Switch, User,
};
use rocecheck_core::record::{DeviceResult, Kind, Run};
use rocecheck_core::roles::Setup;

use crate::folder::PROFILE;

/// The devices of the testbeds that are no lab.
const OWN_DEVICES: [&str; 4] = ["reference-nic", "reference-switch", "rxe", "linux-bridge"];

/// The hosts that ssh and the controller name when they cannot reach one.
static NAMED: LazyLock<Regex> = LazyLock::new(|| {
    let before =
        "resolve hostname|connect to host|Connection to|did not start on|The agent on|read the switch|^On";
    Regex::new(&format!(r"(?:{before}) ([^\s:]+)(?::| port| closed| was| stopped)"))
        .expect("the pattern is a constant")
});

pub fn of_run(run: &Run) -> Vec<Identifier> {
    let is_private =
        |device: &&DeviceResult| run.testbed == "lab" || !OWN_DEVICES.contains(&device.name.as_str());
    let named =
        |device: &DeviceResult| if device.kind == Kind::Nic { Port } else { Switch }(device.name.clone());
    let mut all: Vec<_> = run.devices.iter().filter(is_private).map(named).collect();
    all.extend(run.launch.identifiers.iter().cloned());
    let commands = [&run.command].into_iter().chain(run.judged_again.iter().map(|again| &again.command));
    all.extend(commands.flat_map(|line| paths(line)));
    for device in &run.devices {
        all.extend(device.facts.iter().flat_map(|(name, value)| of_fact(name, value)));
        let profile = Some(device.profile.name.clone()).filter(|name| !is_own_profile(name));
        all.extend(profile.into_iter().flat_map(|name| [Path(name.clone()), Argument(name)]));
        for (what, names) in device.provenance.emulated.iter().filter_map(|line| line.split_once(": ")) {
            let kind = match what.split_once(" that are ") {
                Some(("Hosts", _)) => Host,
                Some(("Testers", _)) => Port,
                _ => continue,
            };
            all.extend(names.split(", ").map(|name| kind(name.into())));
        }
        for case in &device.cases {
            all.extend(NAMED.captures_iter(&case.reason).map(|found| Host(found[1].into())));
        }
    }
    all
}

fn is_own_profile(name: &str) -> bool {
    name == PROFILE || BUILT_IN.iter().any(|(own, _)| *own == name)
}

/// The files and folders in a command line of ours.
fn paths(line: &str) -> Vec<Identifier> {
    let words = shlex::split(line).unwrap_or_default();
    let joined = words.iter().filter_map(|word| word.split_once('='));
    let pairs = words.windows(2).map(|pair| (pair[0].as_str(), pair[1].as_str())).chain(joined);
    let is_path = |(flag, value): &(&str, &str)| {
        ["--lab", "--out", "--waivers", "--resume", "--profile", "--scenario", "report"].contains(flag)
            && !is_own_profile(value)
            && !value.starts_with('-')
    };
    pairs.filter(is_path).map(|(_, value)| Path(value.into())).collect()
}

fn of_fact(name: &str, value: &str) -> Vec<Identifier> {
    if let Some(tester) =
        ["PFC frames of ", "Crafted packets of "].iter().find_map(|start| name.strip_prefix(start))
    {
        return vec![Port(tester.into())];
    }
    let name = name.to_lowercase();
    let says = |words: &[&str]| name.split(|c: char| !c.is_alphanumeric()).any(|word| words.contains(&word));
    match name.as_str() {
        "gid index" => Vec::new(),
        "tested through" => {
            Vec::from_iter(value.rsplit_once(", whose").map(|(switch, _)| Switch(switch.into())))
        }
        "interface" | "rdma device" | "physical port" => {
            value.split(", ").map(|one| Interface(one.into())).collect()
        }
        _ if name.contains("serial") || says(&["sn", "asset", "uuid"]) => vec![Serial(value.into())],
        _ if says(&["address", "mac", "guid", "gid", "ip"]) => vec![Address(value.into())],
        _ if says(&["user", "login", "contact"]) => vec![User(value.into())],
        _ if says(&["host", "hostname", "name", "chassis", "location", "url"]) => vec![Host(value.into())],
        _ => Vec::new(),
    }
}

/// The ports of a stored case. Their names are private only `in_a_lab`.
pub fn of_setup(setup: &Setup, in_a_lab: bool) -> Vec<Identifier> {
    let mut all = Vec::new();
    for port in setup.senders().chain([&setup.receiver]).map(|role| &role.port) {
        let phantoms =
            port.instruments.phantoms.iter().flat_map(|peer| [peer.mac.to_string(), peer.ip.to_string()]);
        let own = [port.mac.to_string()]
            .into_iter()
            .chain(port.ipv4.map(|ip| ip.to_string()))
            .chain(port.ipv6.map(|ip| ip.to_string()));
        all.extend(own.chain(phantoms).map(Address));
        if in_a_lab {
            all.extend([Port(port.name.clone()), Host(port.host.clone())]);
            all.extend(
                [&port.netdev, &port.rdma_device].into_iter().chain(&port.trunk).cloned().map(Interface),
            );
        }
    }
    all
}
