//! Where each switch of a lab sends a packet: over the shortest paths by ECMP, or round a ring in the direction of its cables.

use std::collections::{BTreeMap, VecDeque};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::net::IpAddr;

use rocecheck_core::{IpVersion, LinkEnd, Port, Topology};
use rocecheck_frames::Mac;
use rocecheck_frames::roce::Route;

#[derive(Debug, Default)]
pub(crate) struct Table {
    /// For each host and phantom peer: the place of the ports that lead there, and its MAC address.
    destinations: BTreeMap<IpAddr, (usize, Mac)>,
    /// Ports that are equally good. They are numbered in the order of the cables.
    ports: Vec<Vec<usize>>,
    /// So that two switches in a row do not make the same choice.
    salt: usize,
    /// Whether it is a router, which changes MAC addresses and the hop limit.
    pub routes: bool,
}

impl Table {
    /// The port for a packet, by a hash of its addresses and its UDP source port, and the MAC address of its destination.
    pub fn choose(&self, route: &Route) -> Option<(usize, Mac)> {
        let &(place, mac) = self.destinations.get(&route.destination.ip)?;
        let ports = &self.ports[place];
        let hash = || {
            BuildHasherDefault::<DefaultHasher>::new().hash_one((
                self.salt,
                route.source.ip,
                route.destination.ip,
                route.source_port,
            ))
        };
        Some((ports[if ports.len() == 1 { 0 } else { hash() as usize % ports.len() }], mac))
    }

    fn add(&mut self, ports: Vec<usize>, destinations: impl Iterator<Item = (IpAddr, Mac)>) {
        let place = self.ports.len();
        self.ports.push(ports);
        self.destinations.extend(destinations.map(|(ip, mac)| (ip, (place, mac))));
    }
}

/// A switch's port that leads to another switch: its number, that switch, and whether the cable starts here.
type Uplink<'a> = (usize, &'a str, bool);

/// By the name of the switch.
pub(crate) fn tables(lab: &Topology) -> BTreeMap<&str, Table> {
    let (mut tables, mut uplinks) =
        (BTreeMap::<&str, Table>::new(), BTreeMap::<&str, Vec<Uplink<'_>>>::new());
    let mut counts = BTreeMap::<&str, usize>::new();
    for (cable, near) in lab.cables.iter().flat_map(|cable| [(cable, 0), (cable, 1)]) {
        let LinkEnd::Switch(name) = &cable.ends[near] else { continue };
        let (table, count) = (tables.entry(name).or_default(), counts.entry(name).or_default());
        match &cable.ends[1 - near] {
            LinkEnd::Switch(far) => uplinks.entry(name).or_default().push((*count, far, near == 0)),
            LinkEnd::Port(host) => {
                let addresses = |port: &Port| {
                    let own = IpVersion::BOTH.into_iter().filter_map(|version| port.address(version));
                    own.chain(port.instruments.phantoms.clone()).collect::<Vec<_>>()
                };
                table.add(
                    vec![*count],
                    lab.port(host).into_iter().flat_map(addresses).map(|address| (address.ip, address.mac)),
                );
                table.routes |= lab.routes.get(host).into_iter().flatten().any(|route| route.via.is_some());
            }
        }
        *count += 1;
    }
    let own: BTreeMap<_, _> =
        tables.iter().map(|(&name, table)| (name, table.destinations.clone())).collect();
    let is_ring = uplinks.keys().all(|name| distances(&uplinks, name, true).len() == uplinks.len());
    for far in uplinks.keys().filter(|far| !own[*far].is_empty()) {
        let distances = distances(&uplinks, far, is_ring);
        for (salt, (name, table)) in tables.iter_mut().enumerate() {
            let Some(nearer) = distances.get(name).and_then(|distance| distance.checked_sub(1)) else {
                continue;
            };
            let ports = uplinks[name].iter().filter(|(_, next, starts_here)| {
                distances.get(next) == Some(&nearer) && (*starts_here || !is_ring)
            });
            table.salt = salt;
            table.add(
                ports.map(|&(port, ..)| port).collect(),
                own[far].iter().map(|(&ip, &(_, mac))| (ip, mac)),
            );
        }
    }
    tables
}

/// The hops from each switch to `far`. If `directed`, cables are taken only from their start.
fn distances<'a>(
    uplinks: &BTreeMap<&'a str, Vec<Uplink<'a>>>,
    far: &'a str,
    directed: bool,
) -> BTreeMap<&'a str, usize> {
    let (mut found, mut waiting) = (BTreeMap::from([(far, 0)]), VecDeque::from([(far, 0)]));
    while let Some((switch, distance)) = waiting.pop_front() {
        for &(_, before, _) in uplinks[switch].iter().filter(|(.., starts_here)| !*starts_here || !directed) {
            if !found.contains_key(before) {
                found.insert(before, distance + 1);
                waiting.push_back((before, distance + 1));
            }
        }
    }
    found
}
