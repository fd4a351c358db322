//! The suite `rack::`, and users' scenarios. They load all ports at once, with traffic that behaves as an application's.

mod links;
mod ports;
pub mod scenario;
mod search;
mod switches;
mod traffic;
mod uniform;
mod uplinks;

use std::collections::BTreeMap;

use rocecheck_core::profile::Profile;
use rocecheck_core::record::{CaseResult, Description, Measurement, Row, SkipKind, Verdict};
use rocecheck_core::{
    Device, DutSession, IpVersion, LinkEnd, Port, Testbed, TestbedError, Topology, Traffic,
};

use self::scenario::Scenario;
use self::search::Survey;
use crate::kit::*;

/// A case that judges every device of its kind in one go.
#[derive(Clone, Debug)]
pub struct RackCase {
    pub id: String,
    pub kind: Kind,
    pub requirement: String,
    pub method: String,
    advice: &'static str,
    run: Run,
}

#[derive(Clone, Debug)]
enum Run {
    BuiltIn(fn(&mut Rack<'_>) -> Result<Findings>),
    Scenario(Box<Scenario>),
}

/// What a case found of one device.
#[derive(Clone, Debug)]
struct Found {
    verdict: Verdict,
    /// For a skip: whether the case is not meant for such a device, as opposed to a lack of the lab.
    is_for_others: bool,
    reason: String,
    measurements: Vec<Measurement>,
    /// One for each flow that it rests on.
    rows: Vec<Row>,
    plots: Vec<Plot>,
}

/// By the name of the device.
type Findings = BTreeMap<String, Found>;

impl Found {
    fn for_others(reason: &str) -> Self {
        Self { is_for_others: true, ..Self::new(Verdict::Skipped, reason) }
    }

    fn new(verdict: Verdict, reason: impl Into<String>) -> Self {
        Self {
            verdict,
            is_for_others: false,
            reason: reason.into(),
            measurements: Vec::new(),
            rows: Vec::new(),
            plots: Vec::new(),
        }
    }
}

pub fn cases() -> Vec<RackCase> {
    let all = [ports::cases(), vec![uplinks::case()], switches::cases(), vec![uniform::case()]];
    all.concat()
}

impl RackCase {
    fn built_in(
        id: &str,
        kind: Kind,
        [requirement, method]: [&str; 2],
        advice: &'static str,
        run: fn(&mut Rack<'_>) -> Result<Findings>,
    ) -> Self {
        Self {
            id: format!("rack::{id}"),
            kind,
            requirement: requirement.into(),
            method: method.into(),
            advice,
            run: Run::BuiltIn(run),
        }
    }

    pub fn unrun(&self, ip: IpVersion, verdict: Verdict, reason: String) -> CaseResult {
        let source = if matches!(self.run, Run::Scenario(_)) {
            "The scenario file"
        } else {
            "The lab file, and the like ports of the rack"
        };
        let case = Description {
            id: &self.id,
            requirement: &self.requirement,
            source: (Level::Configuration, source),
            method: &self.method,
            revision: 1,
            advice: self.advice,
        };
        let skip = (verdict == Verdict::Skipped).then_some(SkipKind::LabLacks);
        CaseResult { skip, ..CaseResult::unrun(case, ip, verdict, reason) }
    }
}

/// Ports that are tested against each other, by their places in the rack.
#[derive(Clone, Debug)]
struct Group {
    switch: Option<String>,
    ports: Vec<usize>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Effort {
    trials: u32,
    repeats: u32,
    seconds: f64,
}

/// Ports and switches that are cabled together.
pub struct Rack<'a> {
    testbed: &'a dyn Testbed,
    lab: &'a Topology,
    session: Box<dyn DutSession + 'a>,
    /// It gives the class of all traffic.
    profile: &'a Profile,
    ip: IpVersion,
    ports: Vec<Role>,
    /// The ports of each switch, or the two of a direct cable.
    groups: Vec<Group>,
    /// What the searches found, for every case that rests on them, and what each took.
    reach: Option<(Survey, Effort)>,
    links: Option<(Survey, Effort)>,
    effort: Effort,
    /// Whether the searches also time round trips and count lost datagrams, which takes a second trial in each round.
    probes: bool,
    /// Hears for how long a scenario has run, and has yet to.
    progress: &'a dyn Fn(Time, Time),
}

impl<'a> Rack<'a> {
    /// The ports that are cabled together with the NIC `device`, ready for `cases`.
    pub fn open(
        testbed: &'a dyn Testbed,
        device: &Device,
        profile: &'a Profile,
        ip: IpVersion,
        cases: &[RackCase],
    ) -> Result<Self, TestbedError> {
        let (lab, session, (ports, groups, reach, links, effort)) =
            (testbed.lab(), testbed.open(device)?, Default::default());
        let probes = cases.iter().any(|case| {
            ["rack::latency", "rack::clean_links", "rack::incast", "rack::all_to_all"]
                .contains(&case.id.as_str())
        });
        let mut rack = Self {
            testbed,
            lab,
            session,
            profile,
            ip,
            ports,
            groups,
            reach,
            links,
            effort,
            probes,
            progress: &|_, _| (),
        };
        rack.take(lab.around(device).ports);
        Ok(rack)
    }

    pub fn with_progress(self, progress: &'a dyn Fn(Time, Time)) -> Self {
        Self { progress, ..self }
    }

    /// Starts afresh with those of `ports` whose hosts answer.
    fn take(&mut self, ports: Vec<Port>) {
        let lost = self.testbed.lost_ports();
        (self.ports, self.groups, self.reach, self.links) = Default::default();
        for port in
            ports.into_iter().filter(|port| port.address(self.ip).is_some() && !lost.contains_key(&port.name))
        {
            let Some((cable, far)) = self.lab.cable_of(&port.name) else { continue };
            let switch = if let LinkEnd::Switch(name) = far { Some(name.clone()) } else { None };
            match self.groups.iter_mut().find(|group| group.switch == switch) {
                Some(group) => group.ports.push(self.ports.len()),
                None => self.groups.push(Group { switch, ports: vec![self.ports.len()] }),
            }
            self.ports.push(Role { port, speed: cable.speed, delay: cable.delay });
        }
    }

    /// If a host is lost on the way, the case begins again without it.
    fn find(&mut self, case: &RackCase) -> Result<Findings> {
        let findings = match &case.run {
            _ if self.ports.len() < 2 => Ok(Findings::new()),
            Run::BuiltIn(run) => run(self),
            Run::Scenario(scenario) => scenario.run(self),
        };
        let lost = self.testbed.lost_ports();
        if findings.is_ok() || self.ports.iter().all(|role| !lost.contains_key(&role.port.name)) {
            return findings;
        }
        self.take(self.ports.iter().map(|role| role.port.clone()).collect());
        self.find(case)
    }

    fn name(&self, port: usize) -> &str {
        &self.ports[port].port.name
    }

    /// The result of `case` for each of `devices`, which are of its kind.
    pub fn run(&mut self, case: &RackCase, devices: &[&str]) -> Vec<CaseResult> {
        self.session.begin_case();
        self.effort = Effort::default();
        let (findings, lost) = (self.find(case), self.testbed.lost_ports());
        let result = |device: &&str| {
            let Found { verdict, is_for_others, reason, measurements, rows, plots } = match &findings {
                _ if lost.contains_key(*device) => Found::new(Verdict::Error, &lost[*device]),
                Ok(findings) => findings.get(*device).cloned().unwrap_or_else(|| {
                    Found::new(
                        Verdict::Skipped,
                        format!(
                            "It has too few partners with an {} address. Cable more hosts to it.",
                            self.ip
                        ),
                    )
                }),
                Err(EarlyVerdict::Error(why)) => Found::new(Verdict::Error, why),
                Err(EarlyVerdict::Skip(skip)) => Found::new(Verdict::Skipped, &skip.reason),
                Err(EarlyVerdict::Inconclusive(why) | EarlyVerdict::Fail(why)) => {
                    Found::new(Verdict::Inconclusive, why)
                }
            };
            let Effort { trials, repeats, seconds } =
                if verdict == Verdict::Skipped { Effort::default() } else { self.effort };
            let result = case.unrun(self.ip, verdict, reason);
            let skip = if is_for_others { Some(SkipKind::OtherKind) } else { result.skip };
            CaseResult { skip, measurements, rows, plots, trials, repeats, device_seconds: seconds, ..result }
        };
        devices.iter().map(result).collect()
    }
}

fn measurement(name: &str, unit: Unit, found: Option<Interval>, limits: Limits) -> Measurement {
    let (value, uncertainty) = found.map(|found| (found.value, (found.high() - found.low()) / 2.0)).unzip();
    Measurement { name: name.into(), value, uncertainty, unit, min: limits.min, max: limits.max }
}

const NO_LIMITS: Limits = Limits { min: None, max: None };

/// A count that must be 0.
fn forbidden(name: &str, count: Option<u64>) -> Measurement {
    measurement(name, Unit::Count, count.map(|count| Interval::exact(count as f64)), Limits::at_most(0.0))
}

/// The QPs of `flows` that went into the error state. That can be after their rate was measured, and uncounted by the NIC.
fn failed_qps<'a>(flows: impl IntoIterator<Item = &'a Traffic>) -> u64 {
    flows.into_iter().filter(|traffic| traffic.error.is_some()).count() as u64
}

/// The most urgent verdict of `measurements`. With none that has a value and limits, nothing was shown.
fn verdict_of<'a>(measurements: impl IntoIterator<Item = &'a Measurement>) -> Verdict {
    measurements.into_iter().filter_map(Measurement::verdict).min().unwrap_or(Verdict::Inconclusive)
}

/// Each of `measurements` that is not inside its limits, as part of a sentence.
fn outside<'a>(measurements: impl IntoIterator<Item = &'a Measurement>) -> String {
    let text = |found: &Measurement| {
        Some(format!(
            "{} {} (must be {})",
            found.name.replace('_', " "),
            found.value_text(),
            found.limits_text()?
        ))
    };
    let outside = measurements
        .into_iter()
        .filter(|found| found.verdict().is_some_and(|verdict| verdict != Verdict::Pass));
    outside.filter_map(text).collect::<Vec<_>>().join("; ")
}
