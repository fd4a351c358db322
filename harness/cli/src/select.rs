//! The cases and the devices that the command line names.

use rocecheck_controller::Selection;
use rocecheck_core::text::{advise, read_small, suggest};
use rocecheck_core::{Case, Device, IpVersion, Topology};
use rocecheck_labfile::LabFile;
use rocecheck_suites::rack::{self, RackCase};

use crate::Result;
use crate::options::Run;

/// The cases of a run. Each filter, and each of `--exclude` and `--require`, must find one.
pub fn check_filters(options: &Run) -> Result<Selection> {
    let filters = Vec::from_iter(options.filters.iter().filter(|filter| !is_for_a_rack(filter)).cloned());
    let is_rack_alone = filters.is_empty() && (!options.filters.is_empty() || !options.scenarios.is_empty());
    let cases = if is_rack_alone { Vec::new() } else { select_cases(&filters, options.quick)? };
    let versions = options.ip.map(|ip| ip.each().into());
    let selection = Selection {
        cases,
        versions: versions.unwrap_or_default(),
        excluded: options.excluded.clone(),
        samples: options.quick,
    };
    let is_known = |part: &&String| {
        rocecheck_suites::cases()
            .any(|case| IpVersion::BOTH.into_iter().any(|ip| Selection::name(case, ip).contains(*part)))
    };
    if let Some(part) = options.excluded.iter().find(|part| !is_known(part) && !is_for_a_rack(part)) {
        bail!("--exclude {part:?} names no case or variant; {}", advice(part));
    }
    let left: Vec<_> = IpVersion::BOTH
        .into_iter()
        .flat_map(|usual| selection.variants(usual))
        .map(|(case, _)| case.id)
        .collect();
    if left.is_empty() && !is_rack_alone {
        bail!("--exclude leaves no case; narrow it");
    }
    let required = Vec::from_iter(options.require.iter().filter(|filter| !is_for_a_rack(filter)).cloned());
    select_cases(&required, false)?;
    match required.iter().find(|filter| !left.iter().any(|id| id.contains(*filter))) {
        Some(filter) => Err(failure!(
            "--require {filter:?} names no case of this run; widen the filters, or leave it out"
        )),
        None => Ok(selection),
    }
}

/// Whether `filter` names cases that load a whole rack. They run only if they are named so.
pub fn is_for_a_rack(filter: &str) -> bool {
    filter == "rack" || filter.starts_with("rack::") || filter.starts_with("scenario::")
}

/// The cases of `rack::` that the filters name, and those of the scenario files.
pub fn rack_cases(options: &Run, lab: Option<&LabFile>) -> Result<Vec<RackCase>> {
    let filters = Vec::from_iter(options.filters.iter().filter(|filter| is_for_a_rack(filter)));
    let Some(lab) = lab else {
        return filters.first().map_or(Ok(Vec::new()), |filter| {
            Err(failure!("{filter} needs the ports of a lab; add --lab FILE"))
        });
    };
    let (mut all, ports) = (rack::cases(), Vec::from_iter(lab.ports.iter().map(|port| port.name.as_str())));
    for path in &options.scenarios {
        let name = path.display().to_string();
        let bytes = read_small(path)
            .map_err(|cause| failure!("cannot read the scenarios in {name}: {cause}; name a TOML file"))?;
        for case in rack::scenario::parse(&name, &bytes, &ports)? {
            if all.iter().any(|earlier| earlier.id == case.id) {
                bail!("{name} has {} again; give each scenario its own name", case.id);
            }
            all.push(case);
        }
    }
    let named = options
        .excluded
        .iter()
        .chain(&options.require)
        .filter(|part| is_for_a_rack(part))
        .chain(filters.iter().copied());
    if let Some(part) = named.into_iter().find(|part| !all.iter().any(|case| case.id.contains(*part))) {
        bail!("no case's id holds {part:?}; {}", advise(part, all.iter().map(|case| case.id.as_str())));
    }
    let every_scenario = !filters.iter().any(|filter| filter.starts_with("scenario::"));
    all.retain(|case| {
        filters.iter().any(|filter| case.id.starts_with(*filter))
            || (every_scenario && case.id.starts_with("scenario::"))
    });
    all.retain(|case| !options.excluded.iter().any(|part| case.id.contains(part)));
    Ok(all)
}

fn advice(filter: &str) -> String {
    let names = rocecheck_suites::cases().flat_map(|case| case.id.split("::").chain([case.id]));
    suggest(filter, names).unwrap_or_else(|| "`rocecheck list` shows them all".into())
}

/// The cases whose id holds one of `filters`, or all. A filter that finds nothing is an error.
pub fn select_cases(filters: &[String], quick: bool) -> Result<Vec<&'static Case>> {
    let offered = || rocecheck_suites::cases().filter(|case| case.extras.quick || !quick);
    if let Some(filter) = filters.iter().find(|filter| !offered().any(|case| case.id.contains(*filter))) {
        let advice = match rocecheck_suites::cases().any(|case| case.id.contains(filter)) {
            true => "leave out --quick".into(),
            false => advice(filter),
        };
        bail!("no case's id holds {filter:?}; {advice}");
    }
    Ok(offered()
        .filter(|case| filters.is_empty() || filters.iter().any(|filter| case.id.contains(filter)))
        .collect())
}

pub fn select_devices<'a>(lab: &'a Topology, names: &[String]) -> Result<Vec<&'a Device>> {
    check_devices(lab.devices.iter().map(|device| device.name.as_str()), names)?;
    Ok(lab.devices.iter().filter(|device| names.is_empty() || names.contains(&device.name)).collect())
}

/// Refuses any of `names` that is not `known`.
pub fn check_devices<'a>(known: impl Iterator<Item = &'a str>, names: &[String]) -> Result<()> {
    let known: Vec<&str> = known.collect();
    match names.iter().find(|name| !known.contains(&name.as_str())) {
        Some(name) => Err(failure!("there is no device {name:?}; {}", advise(name, known))),
        None => Ok(()),
    }
}
