//! The cases that load a whole rack, for each group of ports that are cabled together.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use rocecheck_controller::job::Job;
use rocecheck_controller::usual_version;
use rocecheck_core::record::{CaseResult, DeviceResult, ErrorKind, Kind, Verdict};
use rocecheck_core::text::plural;
use rocecheck_core::{IpVersion, LinkEnd, TestbedError, Time, Topology};
use rocecheck_suites::rack::{Rack, RackCase};

use super::execute::Execution;
use super::soak::time_line;
use crate::options::Run;

const PROGRESS_EVERY: Duration = Duration::from_secs(60);

/// Each of `cases` that is for the device of `job`, in each IP version, as it stays if it never runs.
pub fn outline(options: &Run, lab: &Topology, job: &Job, cases: &[RackCase]) -> Vec<(CaseResult, IpVersion)> {
    let versions = options.ip.map_or(vec![usual_version(lab, &job.device)], |ip| ip.each().into());
    let variants = cases
        .iter()
        .filter(|case| case.kind == job.device.kind)
        .flat_map(|case| versions.iter().map(move |&ip| (case, ip)));
    let unrun = |(case, ip): (&RackCase, _)| {
        (
            CaseResult {
                error: Some(ErrorKind::Interrupted),
                ..case.unrun(ip, Verdict::Error, TestbedError::interrupted().0)
            },
            ip,
        )
    };
    variants
        .map(unrun)
        .filter(|(result, ip)| {
            !options.excluded.iter().any(|part| format!("{}::{ip}", result.id).contains(part))
        })
        .collect()
}

impl Execution<'_> {
    /// Runs each of `cases` for the `devices` that have no verdict of it yet.
    pub fn run_racks(&self, cases: &[RackCase], jobs: &[Job], devices: &mut [DeviceResult]) {
        let (whole, mut waiting) = (self.target.testbed().lab(), Vec::from_iter(0..jobs.len()));
        while let Some(&first) = waiting.first().filter(|_| !cases.is_empty()) {
            let lab = whole.around(&jobs[first].device);
            let here = BTreeSet::from_iter(
                lab.cables
                    .iter()
                    .flat_map(|cable| &cable.ends)
                    .map(LinkEnd::name)
                    .chain([&jobs[first].device.name]),
            );
            let members =
                Vec::from_iter(waiting.extract_if(.., |job| here.contains(&jobs[*job].device.name)));
            // A NIC's profile gives the class. Its session, unlike a switch's, waits for no adapter.
            let lead = members
                .iter()
                .map(|&job| &jobs[job])
                .find(|job| job.device.kind == Kind::Nic)
                .unwrap_or(&jobs[first]);
            let nic = whole
                .devices
                .iter()
                .find(|device| device.kind == Kind::Nic && here.contains(&device.name))
                .unwrap_or(&lead.device);
            let shown = Cell::new(Instant::now());
            let progress = |done: Time, left: Time| {
                if shown.get().elapsed() > PROGRESS_EVERY {
                    let [done, left] = [done, left].map(|time| Duration::from_nanos(time.nanos()));
                    self.progress.note(&format!("the scenario is running, {}", time_line(done, left)));
                    shown.set(Instant::now());
                }
            };
            for ip in IpVersion::BOTH {
                let open = || {
                    Ok(Rack::open(self.target.testbed(), nic, &lead.profile, ip, cases)?
                        .with_progress(&progress))
                };
                self.run_rack(cases, open, ip, &members, devices);
            }
        }
    }

    fn run_rack<'r>(
        &self,
        cases: &[RackCase],
        open: impl Fn() -> Result<Rack<'r>, TestbedError>,
        ip: IpVersion,
        members: &[usize],
        devices: &mut [DeviceResult],
    ) {
        let (mut rack, variant) = (None, ip.to_string());
        for case in cases {
            let is_due = |result: &CaseResult| {
                result.id == case.id && result.variant == variant && self.is_due(result)
            };
            let due = Vec::from_iter(
                members.iter().filter_map(|&job| Some((job, devices[job].cases.iter().position(is_due)?))),
            );
            if due.is_empty() || self.cancel.is_cancelled() {
                continue;
            }
            let (start, names) =
                (Instant::now(), Vec::from_iter(due.iter().map(|&(job, _)| devices[job].name.clone())));
            self.progress.started(&names[0], &case.id);
            let results = match rack.get_or_insert_with(&open) {
                Ok(rack) => rack.run(case, &Vec::from_iter(names.iter().map(String::as_str))),
                Err(failure) => vec![case.unrun(ip, Verdict::Error, failure.0.clone()); names.len()],
            };
            let (wall_seconds, mut passed) = (start.elapsed().as_secs_f64(), 0);
            for (((job, place), name), new) in due.into_iter().zip(&names).zip(results) {
                let result = &mut devices[job].cases[place];
                let problem = self.target.controller().and_then(|controller| controller.problem_of(name));
                let new = problem.map_or(new, |problem| case.unrun(ip, Verdict::Error, problem.to_string()));
                if !(self.cancel.is_cancelled() && new.verdict == Verdict::Error) {
                    self.settle(name, result, CaseResult { wall_seconds, ..new });
                }
                self.shown_progress().inspect(|progress| progress.finished_among_many(name, result));
                passed += usize::from(result.verdict == Verdict::Pass);
            }
            let line = format!(
                "{}: {passed} of {} passed ({wall_seconds:.1} s)",
                case.id,
                plural(names.len(), "device")
            );
            self.shown_progress().inspect(|progress| progress.note(&line));
        }
    }
}
