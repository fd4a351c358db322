//! Dry runs take time, and a rack's ports are alike. So one serves for all setups that differ only in names and addresses.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::{Mutex, PoisonError};

use rocecheck_core::roles::Setup;
use rocecheck_core::{Case, DryRun};
use rocecheck_frames::{Address, Mac};

/// The kinds of setup that are remembered for each case.
const MOST_KEPT: usize = 8;

/// A setup without its names, the names of its ports, and its dry run.
type Kept = (Setup, Vec<String>, DryRun);

static KEPT: Mutex<BTreeMap<&'static str, Vec<Kept>>> = Mutex::new(BTreeMap::new());

pub fn of(case: &Case, setup: &Setup) -> DryRun {
    let (kind, names) = (nameless(setup), Vec::from_iter(setup.roles().map(|role| role.port.name.clone())));
    let kept = || KEPT.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((_, theirs, like)) =
        kept().get(case.id).and_then(|all| all.iter().find(|(other, ..)| *other == kind))
    {
        let own = |name: &String| {
            theirs.iter().position(|other| other == name).map_or(name, |place| &names[place]).clone()
        };
        let mut dry_run = DryRun {
            pausing: like.pausing.iter().map(|(port, &single)| (own(port), single)).collect(),
            ..like.clone()
        };
        dry_run.storms.iter_mut().for_each(|storm| storm.port = own(&storm.port));
        return dry_run;
    }
    let dry_run = DryRun::of(case, setup);
    // The reason for a skip has names in it.
    if dry_run.skip.is_none() {
        let mut kept = kept();
        let all = kept.entry(case.id).or_default();
        all.truncate(MOST_KEPT - 1);
        all.insert(0, (kind, names, dry_run.clone()));
    }
    dry_run
}

fn nameless(setup: &Setup) -> Setup {
    let mut blank = setup.clone();
    for role in [&mut blank.sender, &mut blank.receiver].into_iter().chain(&mut blank.others) {
        let port = &mut role.port;
        // Only which roles share a host matters.
        port.host = setup.roles().take_while(|other| other.port.host != port.host).count().to_string();
        (port.name, port.netdev, port.rdma_device, port.mac) =
            (String::new(), String::new(), String::new(), Mac([0; 6]));
        (port.ipv4, port.ipv6) =
            (port.ipv4.and(Some(Ipv4Addr::UNSPECIFIED)), port.ipv6.and(Some(Ipv6Addr::UNSPECIFIED)));
        let instruments = &mut port.instruments;
        [&mut port.trunk, &mut instruments.proof.pfc, &mut instruments.proof.packets]
            .into_iter()
            .flatten()
            .for_each(String::clear);
        for phantom in &mut instruments.phantoms {
            let ip = if phantom.ip.is_ipv4() {
                IpAddr::V4(Ipv4Addr::UNSPECIFIED)
            } else {
                Ipv6Addr::UNSPECIFIED.into()
            };
            *phantom = Address { mac: Mac([0; 6]), ip };
        }
    }
    blank
}
