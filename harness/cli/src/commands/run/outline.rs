//! The record of a run before any case has run, as it stays if the run dies at once.

use std::env;

use rocecheck_core::record::{CaseResult, DeviceResult, FORMAT, Run as Record, Verdict};
use rocecheck_core::way::shell_line;

use crate::arguments::{Instruments, Run};
use crate::job::{self, Item, Job};
use crate::site::Site;

pub fn record(options: &Run, site: &Site, jobs: &[Job], started: String) -> Record {
    let words = env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned());
    Record {
        format: FORMAT,
        version: env!("CARGO_PKG_VERSION").into(),
        started,
        testbed: if options.lab.is_some() { "lab" } else { options.testbed.name() }.into(),
        seed: options.site.seed,
        command: shell_line(["rocecheck".into()].into_iter().chain(words)),
        filters: options.filters.clone(),
        devices: jobs.iter().map(|job| device(options, site, job)).collect(),
    }
}

fn device(options: &Run, site: &Site, job: &Job) -> DeviceResult {
    let device = &job.device;
    let applied = site.applied().filter(|(_, changed)| changed.contains(&device.name.as_str()));
    let alterations: Vec<String> = applied.map(|(flag, _)| flag.into()).collect();
    let result = |item: &Item| {
        let unfinished = "The run ended before this case did. Run it again to get a verdict.";
        let mut result =
            item.unrun().unwrap_or_else(|| item.case.unrun(item.ip, Verdict::Error, unfinished.into()));
        job::enforce(&options.require, &mut result);
        CaseResult { command: repeat_command(options, &device.name, &alterations, item), ..result }
    };
    DeviceResult {
        name: device.name.clone(),
        kind: device.kind,
        emulated: device.emulated,
        provenance: device.provenance.clone(),
        facts: device.facts.clone(),
        configuration: device.configuration.clone(),
        profile: job.profile.clone(),
        cases: job.items.iter().map(result).collect(),
        untested: Vec::new(),
        alterations,
    }
}

fn repeat_command(options: &Run, device: &str, alterations: &[String], item: &Item) -> String {
    let (site, own) = (&options.site, options.lab.is_none());
    let flags = [
        ("--device", Some(device.into())),
        ("--lab", options.lab.as_ref().map(|path| path.display().to_string())),
        ("--testbed", own.then(|| options.testbed.name().into())),
        ("--speed", site.speed.map(|speed| format!("{}G", speed.0 as f64 / 1e9))),
        ("--seed", own.then(|| site.seed.to_string())),
        ("--instruments", (site.instruments == Instruments::Hardware).then(|| "hardware".into())),
        ("--profile", options.profile.clone()),
    ];
    let altered = alterations
        .iter()
        .filter_map(|flag| flag.split_once(' '))
        .map(|(flag, value)| (flag, Some(value.into())));
    let words = flags.into_iter().chain(altered).flat_map(|(flag, value)| match value {
        // On its own it would be taken for a flag.
        Some(value) if value.starts_with('-') => vec![format!("{flag}={value}")],
        Some(value) => vec![flag.into(), value],
        None => Vec::new(),
    });
    shell_line(["rocecheck", "run", item.case.id].map(String::from).into_iter().chain(words))
}
