//! The run record: everything that reports are made from.

mod data_sheet;
mod launch;
mod measurement;
mod result;
mod rows;
mod soak;
mod verdict;

use std::collections::BTreeMap;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use strum::Display;

pub use self::data_sheet::{DATA_SHEET, Parameter};
pub use self::launch::{Identifier, Identities, Launch};
pub use self::measurement::Measurement;
pub use self::result::{CaseResult, Description, Level, Untested, Waiver, WaiverState};
pub use self::rows::Row;
pub use self::soak::{Soak, SoakEvent};
pub use self::verdict::{ErrorKind, Skip, SkipKind, Verdict};
use crate::profile::{Layer, Profile};

pub const FORMAT: u32 = 1;

/// What sort of device it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "lowercase")]
pub enum Kind {
    /// An RDMA adapter.
    #[strum(to_string = "NIC")]
    Nic,
    /// An Ethernet switch.
    Switch,
}

/// What a verdict on a device rests on.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Provenance {
    /// One or two sentences for the top of the report.
    pub statement: String,
    /// The parts that were real.
    pub real: Vec<String>,
    /// The parts that were emulated.
    pub emulated: Vec<String>,
}

/// One device's part of a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DeviceResult {
    /// Its name in the lab, after which its folder is named.
    pub name: String,
    /// NIC or switch.
    pub kind: Kind,
    /// Whether the behaviour under test is this project's own model.
    pub emulated: bool,
    /// What was real and what was not.
    pub provenance: Provenance,
    /// Model, driver, kernel, link speed and the like.
    pub facts: BTreeMap<String, String>,
    /// Faults and settings that the user gave a reference device. No judge sees them.
    pub alterations: Vec<String>,
    /// Its own settings, in a profile's terms.
    #[schemars(with = "BTreeMap<String, serde_json::Value>")]
    pub configuration: Layer,
    /// What it was judged against.
    #[schemars(schema_with = "profile_schema")]
    pub profile: Profile,
    /// The cases, in the order of the catalogue.
    pub cases: Vec<CaseResult>,
    /// What the lab could not test at all. With any, the device is incomplete.
    #[serde(default)]
    pub untested: Vec<Untested>,
}

impl DeviceResult {
    pub fn count(&self, verdict: Verdict) -> usize {
        self.cases.iter().filter(|case| case.verdict == verdict).count()
    }

    /// The most urgent verdict among the cases; skipped if there is none.
    pub fn verdict(&self) -> Verdict {
        self.cases.iter().map(|case| case.verdict).min().unwrap_or(Verdict::Skipped)
    }

    /// Each suite, and each of `filters`, of which no case ran for a lack of the lab, or which lacks evidence.
    fn find_untested(&self, filters: &[String]) -> Vec<Untested> {
        let gap = |name: &str, has: &dyn Fn(&CaseResult) -> bool| {
            let cases = || self.cases.iter().filter(|case| has(case));
            let none_ran = cases().all(|case| case.verdict == Verdict::Skipped);
            let counts = |kind| kind == SkipKind::NoEvidence || (kind == SkipKind::LabLacks && none_ran);
            let lacking = || cases().filter(|case| case.skip.is_some_and(counts));
            let sharing = |case: &&CaseResult| lacking().filter(|other| other.reason == case.reason).count();
            let reason = lacking().rev().max_by_key(sharing)?.reason.clone();
            let mut ids: Vec<String> = lacking().map(|case| case.id.clone()).collect();
            ids.dedup();
            Some(Untested { name: name.into(), cases: ids, reason, waiver: None })
        };
        let mut suites: Vec<&str> = self.cases.iter().map(CaseResult::suite).collect();
        suites.dedup();
        let mut found: Vec<Untested> =
            suites.into_iter().filter_map(|suite| gap(suite, &|case| case.suite() == suite)).collect();
        for untested in filters.iter().filter_map(|filter| gap(filter, &|case| case.id.contains(filter))) {
            if !untested.cases.iter().all(|id| found.iter().any(|known| known.cases.contains(id))) {
                found.push(untested);
            }
        }
        found
    }
}

/// A whole run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Run {
    /// The version of the format in which it was written.
    pub format: u32,
    /// The version of `rocecheck` that ran it.
    pub version: String,
    /// When it began, in UTC, as `2026-01-31T12:00:00Z`.
    pub started: String,
    /// `softroce`, `model` or `lab`.
    pub testbed: String,
    /// The seed of the reference devices and of the model's instruments.
    pub seed: u64,
    /// The shell command that started it.
    pub command: String,
    /// The parts of case ids that chose its cases; with none, every case.
    #[serde(default)]
    pub filters: Vec<String>,
    /// How many results each device would have with no filter and without `--quick`.
    #[serde(default)]
    #[schemars(extend("default" = 87))]
    pub selectable: usize,
    /// Present if its stored evidence was judged again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub judged_again: Option<JudgedAgain>,
    /// Whether it is a soak that has not reached its end. Its devices are then incomplete.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub soak_unfinished: bool,
    /// What only `run.json` holds.
    #[serde(default, skip_serializing_if = "Launch::is_empty")]
    #[schemars(skip)]
    pub launch: Launch,
    /// The devices, in the order of the lab.
    pub devices: Vec<DeviceResult>,
}

/// How a run's stored evidence was judged again.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct JudgedAgain {
    /// The profile, which was chosen after the measurements.
    pub profile: String,
    /// The shell command that did it.
    pub command: String,
}

impl Run {
    /// Brings each device's `untested` up to date with its cases. Waivers are applied afterwards.
    pub fn find_untested(&mut self) {
        for device in &mut self.devices {
            device.untested = device.find_untested(&self.filters);
            let soaked = Vec::from_iter(
                device.cases.iter().filter(|case| case.soak.is_some()).map(|case| case.id.clone()),
            );
            if self.soak_unfinished && !soaked.is_empty() {
                let reason = "`rocecheck run --resume` with its folder runs the rest.".into();
                device.untested.push(Untested {
                    name: Untested::SOAK.into(),
                    cases: soaked,
                    reason,
                    waiver: None,
                });
            }
        }
    }

    /// The process's exit code: 2 for an error or nothing but skips, 1 for a failure,
    /// 3 for an inconclusive case or an incomplete device, else 0. A waived failure counts as a pass
    /// here, and nowhere else.
    pub fn exit_code(&self) -> u8 {
        let counted = |case: &CaseResult| if case.is_waived() { Verdict::Pass } else { case.verdict };
        let cases = || self.devices.iter().flat_map(|device| &device.cases);
        let any = |verdict| cases().any(|case| counted(case) == verdict);
        let incomplete = self.devices.iter().flat_map(|device| &device.untested).any(|gap| !gap.is_waived());
        let passed = if incomplete { 3 } else { 0 };
        [(Verdict::Error, 2), (Verdict::Fail, 1), (Verdict::Inconclusive, 3), (Verdict::Pass, passed)]
            .into_iter()
            .find_map(|(verdict, code)| any(verdict).then_some(code))
            .unwrap_or(2)
    }
}

fn profile_schema(_: &mut SchemaGenerator) -> Schema {
    let setting = json_schema!({
        "type": "object",
        "required": ["value", "origin"],
        "properties": {
            "value": {"type": ["boolean", "number", "string", "array"]},
            "origin": {"type": "string"},
        },
    });
    json_schema!({
        "type": "object",
        "required": ["name", "settings"],
        "properties": {
            "name": {"type": "string"},
            "settings": {"type": "object", "additionalProperties": setting},
            "refused": {"type": "object", "additionalProperties": {"type": "string"}},
        },
    })
}
