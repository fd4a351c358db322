//! Like ports must be set alike.

use std::collections::{BTreeMap, BTreeSet};

use rocecheck_core::Device;
use rocecheck_core::profile::show;
use rocecheck_core::record::Verdict;

use super::{Findings, Found, Rack, RackCase, forbidden};
use crate::kit::*;

const FACTS: [&str; 5] = ["Firmware", "Driver", "Link speed", "PCIe", "GID index"];

pub(super) fn case() -> RackCase {
    RackCase::built_in(
        "uniform",
        Kind::Nic,
        [
            "Ports of one model agree in firmware, driver, speed, MTU, PCIe link, GID index and QoS settings.",
            "What each host reports is compared with what most do. Nothing is sent.",
        ],
        "Set this port like the others, or them like this one.",
        |rack| Ok(compare(rack)),
    )
}

/// What was read of `nic`, by name. The buffer and the watchdog are its switch's.
fn settings(nic: &Device) -> BTreeMap<&str, String> {
    let facts = FACTS.into_iter().filter_map(|name| Some((name, nic.facts.get(name)?.clone())));
    let own = nic.configuration.iter().filter(|(key, _)| {
        !key.starts_with("buffer.") && !key.starts_with("watchdog.") && *key != keys::LINK_SPEED.name
    });
    facts.chain(own.map(|(key, value)| (key.as_str(), show(key, value)))).collect()
}

pub(super) fn compare(rack: &Rack<'_>) -> Findings {
    let mut models = BTreeMap::<_, Vec<_>>::new();
    for nic in rack.lab.devices.iter().filter(|device| rack.lab.port(&device.name).is_some()) {
        models.entry(nic.facts.get("Model")).or_default().push((&nic.name, settings(nic)));
    }
    let mut findings = Findings::new();
    for like in models.values().filter(|like| like.len() > 1) {
        let names = BTreeSet::from_iter(like.iter().flat_map(|(_, settings)| settings.keys().copied()));
        // For each setting that all report, how many have each value.
        let tally = |name: &'_ str| {
            let mut counts = BTreeMap::<&String, usize>::new();
            like.iter().try_for_each(|(_, settings)| {
                settings.get(name).map(|value| *counts.entry(value).or_default() += 1)
            })?;
            Some(counts)
        };
        let tallies = Vec::from_iter(names.iter().filter_map(|name| Some((*name, tally(name)?))));
        for (port, own) in like {
            let odd = |(name, counts): &(&str, BTreeMap<&String, usize>)| {
                let (other, count) = counts
                    .iter()
                    .filter(|(value, _)| ***value != own[name])
                    .max_by_key(|(_, count)| **count)?;
                (*count >= counts[&own[name]])
                    .then(|| format!("{name} is {}, and {other} on {count} of {}", own[name], like.len()))
            };
            let differences = Vec::from_iter(tallies.iter().filter_map(odd));
            let found = match &differences[..] {
                [] if tallies.is_empty() => Found::new(
                    Verdict::Skipped,
                    "No setting could be read from all its like ports. See `rocecheck doctor`.",
                ),
                [] => Found::new(
                    Verdict::Pass,
                    format!(
                        "{} settings are as on most of its {} like ports.",
                        tallies.len(),
                        like.len() - 1
                    ),
                ),
                _ => Found::new(Verdict::Fail, format!("A setting differs: {}.", differences.join("; "))),
            };
            let measurements = Vec::from_iter(
                (!tallies.is_empty()).then(|| forbidden("differences", Some(differences.len() as u64))),
            );
            findings.insert((*port).clone(), Found { measurements, ..found });
        }
    }
    findings
}
