//! Whether hosts' GIDs, addresses, routes and ARP settings let RoCE reach the right port.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use ipnet::IpNet;
use rocecheck_core::FindingId;
use rocecheck_core::is_link_local;
use rocecheck_devices::snapshot::{NO_GIDS, Network, Node};

use crate::lint::checks::roce_ends;
use crate::lint::end::End;
use crate::lint::report::{Found, Report, named, some};

/// The starts of the names of interfaces that carry no RoCE, and whose addresses hosts may share.
const VIRTUAL: [&str; 10] =
    ["lo", "docker", "br-", "virbr", "veth", "cni", "cali", "kube", "flannel", "nodelocal"];

pub(crate) fn check(nodes: &[Node], report: &mut Report) {
    let hosts: Vec<_> = nodes.iter().map(|node| (node, addresses(node))).collect();
    for (node, own) in &hosts {
        let mut found = Found::default();
        gids(node, &mut found);
        subnets(&node.network, own, &mut found);
        routes(node, own, &hosts, &mut found);
        report.add_whole(&node.name, found);
    }
    let mut found = Found::default();
    duplicates(&hosts, &mut found);
    if !report.has(FindingId::MtuMismatch)
        && !nodes.iter().flat_map(roce_ends).any(|end| end.port.mtu.is_some())
    {
        subnet_mtus(&hosts, &mut found);
    }
    report.add_whole("The hosts", found);
}

/// An interface, and one of its addresses with its prefix.
type Address<'a> = (&'a str, IpNet);
type Host<'a> = (&'a Node, Vec<Address<'a>>);

/// The addresses of the interfaces that may carry RoCE: those of its RoCE ports, or all if it names none.
fn addresses(node: &Node) -> Vec<Address<'_>> {
    let (network, ends) = (&node.network, roce_ends(node));
    let in_gids = |address: &IpNet| {
        ends.iter()
            .flat_map(|end| end.port.gids.values())
            .any(|gid| gid.address.to_canonical() == address.addr())
    };
    // Settings that were read of only some ports do not show that the others are idle.
    let is_whole = ends.iter().any(|end| !end.port.gids.is_empty());
    let up = network.interfaces.iter().filter(|(_, interface)| !interface.down);
    let all = up.flat_map(|(name, interface)| {
        interface.addresses.iter().map(move |address| (name.as_str(), *address))
    });
    let mut all: Vec<_> =
        all.filter(|(_, address)| !is_link_local(address.addr()) && !address.addr().is_loopback()).collect();
    let is_roce = |(name, address): &&Address<'_>| match is_whole {
        true => in_gids(address) || node.port(name).is_some(),
        false => !VIRTUAL.iter().any(|start| name.starts_with(start)),
    };
    // Any other interface in such a subnet answers ARP there too.
    let subnets: BTreeSet<IpNet> = all.iter().filter(is_roce).map(|(_, address)| address.trunc()).collect();
    all.retain(|(_, address)| subnets.contains(&address.trunc()));
    all
}

fn gids(node: &Node, found: &mut Found) {
    let ends = roce_ends(node);
    let is_routable = |end: &End<'_>| end.port.gids.values().any(|gid| gid.is_routable());
    if node.ports.iter().any(|port| port.facts.contains_key(NO_GIDS)) {
        let message = "its GID table is empty, so no QP can connect. In a container, the RDMA device's interface is in another \
                       network namespace.";
        let fix = "Bring the interface up with an address, or give the container one on that NIC. Check with `show_gids`.";
        found.add(FindingId::NoRoutableGid.error(message, fix));
    }
    // A spare port without an address is no fault.
    let lacking = ends.iter().filter(|end| !end.port.gids.is_empty() && !is_routable(end));
    for end in lacking.filter(|end| end.has_pfc() || !ends.iter().any(is_routable)) {
        let (lack, advice) = if end.port.gids.values().any(|gid| gid.version == 2) {
            ("only link-local RoCEv2 GIDs", "Give its interface an address, as with `ip address add`")
        } else {
            ("only RoCEv1 GIDs", "Turn RoCEv2 on in its firmware")
        };
        let message = format!("{} has {lack}, which no router passes on.", end.port.name);
        found
            .add(FindingId::NoRoutableGid.warning(message, format!("{advice}, and check with `show_gids`.")));
    }
}

/// Several interfaces of one host in one subnet.
fn subnets(network: &Network, own: &[Address<'_>], found: &mut Found) {
    let mut subnets = BTreeMap::<_, BTreeSet<&str>>::new();
    for (name, address) in own.iter().filter(|(_, address)| address.prefix_len() < address.max_prefix_len()) {
        // Each VRF has its own routes and answers for itself.
        subnets.entry((address.trunc(), &network.interfaces[*name].master)).or_default().insert(name);
    }
    for ((subnet, _), names) in subnets.iter().filter(|(_, names)| names.len() > 1) {
        let shared = format!(
            "{} are in one subnet, {subnet}",
            some(names.iter().map(|name| name.to_string()), " and ")
        );
        let answers_for_all = |name: &&&str| {
            !matches!(network.sysctl(name, "arp_ignore"), Some(1 | 2 | 8))
                && network.sysctl(name, "arp_filter") != Some(1)
        };
        if let Some(name) = names.iter().find(answers_for_all).filter(|_| subnet.addr().is_ipv4()) {
            let setting = network
                .sysctl(name, "arp_ignore")
                .map_or("was not read, and is 0 by default".into(), |value| format!("is {value}"));
            let message = format!(
                "{shared}, and arp_ignore {setting}. Each answers ARP for the other's address, so a peer may send RoCE to \
                 the wrong port, which drops it."
            );
            let fix = "Give each port its own subnet. Or run `sysctl -w net.ipv4.conf.all.arp_ignore=1 \
                       net.ipv4.conf.all.arp_announce=2`, and give each address its own routing table with `ip rule`.";
            found.add(FindingId::ArpFlux.warning(message, fix));
        } else if network.source_rules != Some(true) {
            let rules = if network.source_rules.is_some() {
                "no rule routes"
            } else {
                "no output of `ip rule` shows routing"
            };
            let message = format!(
                "{shared}, and {rules} by source. The first route then wins for all, so RoCE may be bound to the wrong port."
            );
            let fix = "Give each port its own subnet, or each address its own table: `ip rule add from ADDRESS table N`.";
            found.add(FindingId::SharedSubnet.warning(message, fix));
        }
    }
}

/// Whether each other host can be reached through a RoCE port. Rails need not reach each other, so one way is enough.
fn routes(node: &Node, own: &[Address<'_>], hosts: &[Host<'_>], found: &mut Found) {
    let network = &node.network;
    let Some(routes) =
        network.routes.as_ref().filter(|_| !own.is_empty() && network.source_rules != Some(true))
    else {
        return;
    };
    let way = |to: IpAddr| {
        routes.iter().filter(|route| route.to.contains(&to)).max_by_key(|route| route.to.prefix_len())
    };
    let is_reached = |(_, peer): &Address<'_>| {
        let route = way(peer.addr()).map(|route| route.interface.as_str());
        own.iter().any(|(name, address)| address.contains(&peer.addr()) || route == Some(name))
    };
    let peers =
        hosts.iter().filter(|(peer, theirs)| !std::ptr::eq(*peer, node) && !theirs.iter().any(is_reached));
    let cut_off: Vec<_> = peers
        .filter_map(|(peer, theirs)| {
            let address = theirs.first()?.1.addr();
            let route = way(address)
                .map_or("has no route".into(), |route| format!("is routed through {}", route.interface));
            Some(format!("{address} of {} {route}", peer.name))
        })
        .collect();
    if !cut_off.is_empty() {
        let message = format!(
            "no RoCE port leads to another host: {}. Connections to it time out.",
            some(cut_off.into_iter(), "; ")
        );
        let fix = "Add a route through the RoCE port, as with `ip route add SUBNET via GATEWAY dev DEV`, and check with \
                   `ip route get ADDRESS`.";
        found.add(FindingId::NoRoute.error(message, fix));
    }
}

/// One address on two hosts. Files that name no host may be of the same one.
fn duplicates(hosts: &[Host<'_>], found: &mut Found) {
    let mut owners = BTreeMap::<IpAddr, BTreeSet<&str>>::new();
    for (node, own) in hosts {
        let gids = node.ports.iter().flat_map(|port| port.gids.values()).filter(|gid| gid.is_routable());
        for address in
            own.iter().map(|(_, address)| address.addr()).chain(gids.map(|gid| gid.address.to_canonical()))
        {
            owners.entry(address).or_default().extend(node.system_name.as_deref());
        }
    }
    for (address, names) in owners.iter().filter(|(_, names)| names.len() > 1) {
        let message = format!(
            "{} have the same address, {address}.",
            some(names.iter().map(|name| name.to_string()), " and ")
        );
        found.add(
            FindingId::DuplicateAddress
                .error(message, "Give each port its own, and check with `ip -br address`."),
        );
    }
}

/// The MTUs within each subnet, for hosts of which nothing tells the RoCE ports.
fn subnet_mtus(hosts: &[Host<'_>], found: &mut Found) {
    let mut subnets = BTreeMap::<IpNet, BTreeMap<u32, String>>::new();
    for (node, own) in hosts {
        for (name, address) in own {
            let mtu = node.network.interfaces[*name].mtu;
            subnets.entry(address.trunc()).or_default().extend(mtu.map(|mtu| (mtu, named(&node.name, name))));
        }
    }
    for (subnet, mtus) in subnets.iter().filter(|(_, mtus)| mtus.len() > 1) {
        let mtus = some(mtus.iter().map(|(mtu, port)| format!("{mtu} on {port}")), "; ");
        let message =
            format!("their MTUs in {subnet} differ: {mtus}. Full packets of the larger are dropped.");
        found.add(
            FindingId::MtuMismatch
                .warning(message, "Give every interface one MTU, as with `ip link set DEV mtu 4200`."),
        );
    }
}
