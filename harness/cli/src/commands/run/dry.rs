//! `run --dry-run`: every change and every storm, and none of them made.

use rocecheck_controller::job::{Item, Job};
use rocecheck_core::{Change, Finding, RemoteShell, Time};
use rocecheck_labfile::LabFile;
use rocecheck_reports::{Terminal, findings_text, table};
use rocecheck_suites::may_disable_a_port;
use rocecheck_suites::rack::RackCase;
use serde::Serialize;
use serde_json::json;

use crate::output::Format;
use crate::testbed::AnyTestbed;
use crate::{Failure, Result, output};

/// Something that a run does to a host, or to a switch from this machine.
#[derive(Serialize)]
struct Step {
    on: String,
    what: String,
}

/// Storms of one case that are alike.
#[derive(Serialize)]
struct Storms<'a> {
    device: &'a str,
    id: &'a str,
    port: &'a str,
    priorities: Vec<u8>,
    count: usize,
    /// In seconds.
    longest: f64,
    may_disable_a_port: bool,
}

pub fn show(target: &AnyTestbed, jobs: &[Job], rack: &[RackCase], format: Format) -> Result<u8> {
    let controller =
        target.controller().ok_or_else(|| Failure("--dry-run is for a lab; add --lab FILE".into()))?;
    let (file, mut findings) = (controller.file(), controller.problems());
    findings.extend(rocecheck_controller::doctor::settings(controller));
    let storms: Vec<_> = jobs
        .iter()
        .flat_map(|job| job.items.iter().flat_map(|item| storms(&job.device.name, item)))
        .collect();
    let mut steps = steps(file, storms.iter().any(|storms| storms.may_disable_a_port));
    steps.extend(
        rack.iter()
            .map(|case| Step { on: "all ports".into(), what: format!("Run {}. {}", case.id, case.method) }),
    );
    match format {
        Format::Text => output::print(&text(file, jobs, &steps, &storms, &findings))?,
        Format::Json => {
            let runs = |job: &Job| {
                job.items
                    .iter()
                    .filter(|item| item.setup.is_ok())
                    .map(|item| item.case.id)
                    .collect::<Vec<_>>()
            };
            let devices: Vec<_> =
                jobs.iter().map(|job| json!({"name": job.device.name, "runs": runs(job)})).collect();
            output::print_json(
                &json!({"changes": steps, "storms": storms, "devices": devices, "findings": findings}),
            )?;
        }
    }
    Ok(findings.iter().any(Finding::is_problem).into())
}

fn storms<'a>(device: &'a str, item: &'a Item) -> Vec<Storms<'a>> {
    let mut sorted: Vec<_> = item.storms.iter().collect();
    sorted.sort_by_key(|storm| (&storm.port, storm.priorities));
    let alike = sorted.chunk_by(|a, b| (&a.port, a.priorities) == (&b.port, b.priorities));
    alike
        .map(|alike| Storms {
            device,
            id: item.case.id,
            port: &alike[0].port,
            priorities: (0..8).filter(|n| alike[0].priorities >> n & 1 == 1).collect(),
            count: alike.len(),
            longest: alike.iter().map(|storm| storm.length).max().unwrap_or_default().seconds(),
            may_disable_a_port: may_disable_a_port(item.case),
        })
        .collect()
}

fn steps(file: &LabFile, risky: bool) -> Vec<Step> {
    let mut steps = Vec::new();
    let mut add = |on: &str, what: String| steps.push(Step { on: on.into(), what });
    let change = |Change { setup, teardown }: &Change| format!("Run `{setup}`, and at the end `{teardown}`.");
    for host in &file.hosts {
        if host.program.is_none() && host.shell != RemoteShell::Command(Vec::new()) {
            let folder = host.folder.as_deref().unwrap_or("~/.cache/rocecheck");
            add(
                &host.name,
                format!("Keep a copy of rocecheck in {folder}. The dry run has made it, to look."),
            );
        }
        for port in file.ports.iter().filter(|port| port.host == host.name) {
            let phantoms = port.phantoms.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
            let phantoms = if phantoms.is_empty() {
                phantoms
            } else {
                format!(" Answer ARP or neighbour discovery for {phantoms}.")
            };
            let by = if host.sudo { ", through sudo" } else { "" };
            add(&host.name, format!("Lock {} and send on it{by}.{phantoms}", port.interface));
            port.change.iter().for_each(|found| add(&host.name, change(found)));
            port.pause_command
                .iter()
                .for_each(|command| add(&host.name, format!("Run `{command}` for each storm.")));
        }
    }
    for switch in &file.switches {
        switch
            .change
            .iter()
            .for_each(|found| add("this machine", format!("For {}: {}", switch.name, change(found))));
    }
    if risky {
        for command in file.cables.iter().filter_map(|cable| cable.recover.as_ref()) {
            add("this machine", format!("Run `{command}` if a watchdog leaves its port disabled."));
        }
    }
    steps
}

fn text(file: &LabFile, jobs: &[Job], steps: &[Step], storms: &[Storms<'_>], findings: &[Finding]) -> String {
    let terminal = Terminal::detect();
    let mut text = table(
        &["On", "A run would"],
        steps.iter().map(|step| [step.on.clone(), step.what.clone()]),
        terminal,
    );
    if storms.is_empty() {
        text += "\nIt would send no storm.\n";
    } else {
        let row = |storms: &Storms<'_>| {
            let priorities = storms.priorities.iter().map(u8::to_string).collect::<Vec<_>>().join(", ");
            let (longest, risk) =
                (Time::from_seconds(storms.longest), if storms.may_disable_a_port { "yes" } else { "" });
            [
                storms.device,
                storms.id,
                storms.port,
                &priorities,
                &storms.count.to_string(),
                &longest.to_string(),
                risk,
            ]
            .map(String::from)
        };
        let headers = ["Device", "Case", "From", "Priority", "Storms", "Longest", "May disable"];
        text += &format!("\n{}\n", table(&headers, storms.iter().map(row), terminal));
        if jobs.iter().any(|job| job.ports.len() > 1) {
            text += "A switch's case sends the same from each of its other hosts in turn, and a failure is tried again with others.\n";
        }
        text += &format!(
            "A case that searches adds storms as it learns. None lasts more than {}.\n",
            file.consent.longest_storm
        );
    }
    let runs: usize = jobs.iter().map(Job::runnable).sum();
    format!(
        "{text}{}\n{runs} cases would run on {} devices. Nothing was sent.\n",
        findings_text(findings, terminal),
        jobs.len()
    )
}
