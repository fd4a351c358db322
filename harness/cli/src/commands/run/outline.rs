//! The record of a run before any case has run, as it stays if the run dies at once.

use std::path::{self, Path};
use std::{env, fs};

use rocecheck_controller::Selection;
use rocecheck_controller::job::{self, Item, Job};
use rocecheck_core::profile::Source;
use rocecheck_core::record::{CaseResult, DeviceResult, FORMAT, Identifier, Launch, Run as Record};
use rocecheck_core::{IpVersion, shell_line};
use rocecheck_reports::PROFILE;
use rocecheck_suites::rack::RackCase;

use crate::options::{Run, TestbedName};
use crate::testbed::AnyTestbed;

pub fn record(
    options: &Run,
    source: Option<&Source>,
    target: &AnyTestbed,
    jobs: &[Job],
    rack: &[RackCase],
    started: String,
) -> Record {
    let launch = launch(options, source, target);
    let profile = source.map(profile_word);
    let versions = options.ip.map(|ip| ip.each().into()).unwrap_or_default();
    let all = Selection { cases: rocecheck_suites::cases().collect(), versions, ..Selection::default() };
    Record {
        format: FORMAT,
        version: env!("CARGO_PKG_VERSION").into(),
        started,
        testbed: options.own_testbed().map_or("lab", TestbedName::name).into(),
        seed: options.testbed_options.seed,
        command: command_line(),
        filters: options.filters.clone(),
        selectable: all.variants(IpVersion::Ipv4).count(),
        judged_again: None,
        soak_unfinished: options.is_soak(),
        devices: jobs.iter().map(|job| device(options, target, job, rack, &launch, profile)).collect(),
        launch,
    }
}

pub fn command_line() -> String {
    let words = env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned());
    shell_line(["rocecheck".into()].into_iter().chain(words))
}

/// How a command that runs in the run's folder names the profile.
pub fn profile_word(source: &Source) -> &str {
    if source.file_text().is_some() { PROFILE } else { source.name() }
}

fn launch(options: &Run, source: Option<&Source>, target: &AnyTestbed) -> Launch {
    let (folder, lab) =
        (env::current_dir().ok(), options.lab.as_ref().and_then(|lab| path::absolute(lab).ok()));
    let scenarios = Vec::from_iter(options.scenarios.iter().flat_map(path::absolute));
    let paths =
        folder.iter().chain(&lab).chain(&scenarios).map(|path| Identifier::Path(path.display().to_string()));
    let host =
        fs::read_to_string("/proc/sys/kernel/hostname").map(|name| Identifier::Host(name.trim().into()));
    let users = ["USER", "SUDO_USER"].into_iter().flat_map(env::var).map(Identifier::User);
    Launch {
        profile: source.and_then(Source::file_text),
        waivers: None,
        identities: target.controller().map(|controller| controller.identities()).unwrap_or_default(),
        identifiers: target
            .controller()
            .iter()
            .flat_map(|controller| controller.identifiers())
            .chain(host)
            .chain(users)
            .chain(paths)
            .collect(),
        folder: folder.map(Into::into),
        lab: lab.map(Into::into),
    }
}

fn device(
    options: &Run,
    target: &AnyTestbed,
    job: &Job,
    rack: &[RackCase],
    launch: &Launch,
    profile: Option<&str>,
) -> DeviceResult {
    let device = &job.device;
    let applied = target.applied().filter(|(_, changed)| changed.contains(&device.name.as_str()));
    let alterations: Vec<String> = applied.map(|(flag, _)| flag.into()).collect();
    // In a lab file's topology, the faults of the other devices matter too.
    let all = || target.applied().map(|(flag, _)| flag.into()).collect();
    let flags = if options.lab.is_some() { all() } else { alterations.clone() };
    let result = |item: &Item| {
        let mut result = item.unrun().unwrap_or_else(|| item.interrupted());
        job::enforce(&options.require, &mut result);
        CaseResult {
            command: repeat_command(options, launch, profile, &device.name, &flags, (item.case.id, item.ip)),
            ..result
        }
    };
    let of_rack = |(result, ip): (CaseResult, _)| CaseResult {
        command: repeat_command(options, launch, profile, &device.name, &flags, (&result.id, ip)),
        ..result
    };
    let of_rack = super::rack::outline(options, target.testbed().lab(), job, rack).into_iter().map(of_rack);
    DeviceResult {
        name: device.name.clone(),
        kind: device.kind,
        emulated: device.emulated,
        provenance: device.provenance.clone(),
        facts: device.facts.clone(),
        configuration: device.configuration.clone(),
        profile: job.profile.clone(),
        cases: job.items.iter().map(result).chain(of_rack).collect(),
        untested: Vec::new(),
        alterations,
    }
}

fn repeat_command(
    options: &Run,
    launch: &Launch,
    profile: Option<&str>,
    device: &str,
    alterations: &[String],
    (id, ip): (&str, IpVersion),
) -> String {
    let (target, own) = (&options.testbed_options, options.own_testbed());
    let flags = [
        ("--device", Some(device.into())),
        ("--lab", launch.lab.as_ref().map(|lab| Path::new(lab).display().to_string())),
        ("--testbed", own.map(|testbed| testbed.name().into())),
        ("--ip", options.ip.map(|_| ip.to_string())),
        ("--speed", target.speed.map(|speed| format!("{}G", speed.0 as f64 / 1e9))),
        ("--seed", own.map(|_| target.seed.to_string())),
        ("--profile", profile.map(String::from)),
    ];
    let switches = target
        .instrument_flags()
        .into_iter()
        .chain(alterations.iter().filter(|flag| !flag.contains(' ')).cloned());
    let altered = alterations
        .iter()
        .filter_map(|flag| flag.split_once(' '))
        .map(|(flag, value)| (flag, Some(value.into())));
    let scenarios = options.scenarios.iter().filter(|_| id.starts_with("scenario::"));
    let scenarios = scenarios
        .map(|file| ("--scenario", path::absolute(file).ok().map(|file| file.display().to_string())));
    let words = flags.into_iter().chain(scenarios).chain(altered).flat_map(|(flag, value)| match value {
        // On its own it would be taken for a flag.
        Some(value) if value.starts_with('-') => vec![format!("{flag}={value}")],
        Some(value) => vec![flag.into(), value],
        None => Vec::new(),
    });
    shell_line(["rocecheck", "run", id].map(String::from).into_iter().chain(words).chain(switches))
}
