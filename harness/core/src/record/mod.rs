//! The run record: everything that reports are made from.

use std::collections::BTreeMap;
use std::fmt;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use crate::plot::Plot;
use crate::profile::{Layer, Profile};
use crate::units::Unit;

/// The version of the run folder and of `results.json`.
pub const FORMAT: u32 = 1;

/// How a case ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// The stimulus is proven, and a whole interval lies outside its limits.
    Fail,
    /// The harness or the lab broke.
    Error,
    /// The stimulus lapsed, or the instruments are too coarse to tell.
    Inconclusive,
    /// The stimulus is proven, and every interval lies inside its limits.
    Pass,
    /// It is not for this device, the profile does not claim it, or it is out of the lab's reach.
    Skipped,
}

impl Verdict {
    /// Every verdict, the most urgent first. This is also their sort order.
    pub const ALL: [Self; 5] = [Self::Fail, Self::Error, Self::Inconclusive, Self::Pass, Self::Skipped];

    /// Its name in files and on screen.
    pub fn name(self) -> &'static str {
        match self {
            Self::Fail => "fail",
            Self::Error => "error",
            Self::Inconclusive => "inconclusive",
            Self::Pass => "pass",
            Self::Skipped => "skipped",
        }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// Why a case was skipped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SkipKind {
    /// The case is for another kind of device.
    OtherKind,
    /// The profile does not claim what it tests.
    NotClaimed,
    /// It applies, and the lab lacks a need: a cable, an instrument, consent, or a value to judge by.
    LabLacks,
}

impl SkipKind {
    /// Its name in files.
    pub fn name(self) -> &'static str {
        match self {
            Self::OtherKind => "other_kind",
            Self::NotClaimed => "not_claimed",
            Self::LabLacks => "lab_lacks",
        }
    }
}

/// A skip.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Skip {
    /// Its kind.
    pub kind: SkipKind,
    /// Its cause and, for a lack of the lab, the fix.
    pub reason: String,
}

impl Skip {
    /// The lab lacks something.
    pub fn lab_lacks(reason: impl Into<String>) -> Self {
        Self { kind: SkipKind::LabLacks, reason: reason.into() }
    }

    /// The profile leaves nothing to test.
    pub fn not_claimed(reason: impl Into<String>) -> Self {
        Self { kind: SkipKind::NotClaimed, reason: reason.into() }
    }
}

/// A number that a case found, in base units.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Measurement {
    /// Its permanent name.
    pub name: String,
    /// The estimate; `None` if it could not be measured.
    pub value: Option<f64>,
    /// Half the width of a 99.9% interval, the instrument's resolution included.
    pub uncertainty: Option<f64>,
    /// The unit of all four numbers.
    #[schemars(schema_with = "unit_schema")]
    pub unit: Unit,
    /// The least value that passes.
    pub min: Option<f64>,
    /// The greatest value that passes.
    pub max: Option<f64>,
}

impl Measurement {
    /// Where the interval lies against the limits; `None` without a value or without limits.
    pub fn verdict(&self) -> Option<Verdict> {
        self.min.or(self.max)?;
        let (value, margin) = (self.value?, self.uncertainty?);
        let (min, max) = (self.min.unwrap_or(f64::NEG_INFINITY), self.max.unwrap_or(f64::INFINITY));
        Some(if min <= value - margin && value + margin <= max {
            Verdict::Pass
        } else if value + margin < min || max < value - margin {
            Verdict::Fail
        } else {
            Verdict::Inconclusive
        })
    }

    /// The value for people: `50.03 ± 0.21 ms`.
    pub fn value_text(&self) -> String {
        self.value.map_or_else(
            || "not measured".into(),
            |value| self.unit.format_with_uncertainty(value, self.uncertainty.unwrap_or(0.0)),
        )
    }

    /// The limits for people: `45 ms to 55 ms`; `None` if it is only reported.
    pub fn limits_text(&self) -> Option<String> {
        match (self.min.map(|v| self.unit.format(v)), self.max.map(|v| self.unit.format(v))) {
            (Some(min), Some(max)) if min == max => Some(min),
            (Some(min), Some(max)) => Some(format!("{min} to {max}")),
            (Some(min), None) => Some(format!("at least {min}")),
            (None, max) => max.map(|max| format!("at most {max}")),
        }
    }
}

/// How binding a requirement is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    /// A published standard asks for it.
    Standard,
    /// Shipping devices do it and operators rely on it.
    VendorPractice,
    /// The device's profile says so.
    Configuration,
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Standard => "standard",
            Self::VendorPractice => "vendor practice",
            Self::Configuration => "configuration",
        })
    }
}

/// What a waiver does for a result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum WaiverState {
    /// The case failed, or the suite went untested, and that does not count towards the exit code.
    Holds,
    /// The case failed after the waiver's last day, and counts again.
    Expired,
    /// The case passed, so the waiver can go.
    Needless,
    /// The case neither failed nor passed, and a waiver covers only a failure.
    Idle,
}

/// A waiver, as it bears on one result.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Waiver {
    /// What it does.
    pub state: WaiverState,
    /// Why the failure is accepted.
    pub reason: String,
    /// The last day on which it holds, in UTC, as `2026-01-31`.
    pub expires: String,
}

/// A suite that the profile claims, or a filter of the run, of which the lab let no case run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Untested {
    /// The suite, or the filter.
    pub name: String,
    /// The ids of the cases that the lab could not run.
    pub cases: Vec<String>,
    /// What the lab lacks for most of them, with the fix.
    pub reason: String,
    /// The waiver that accepts the gap.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waiver: Option<Waiver>,
}

impl Untested {
    /// Whether a waiver holds for it.
    pub fn is_waived(&self) -> bool {
        self.waiver.as_ref().is_some_and(|waiver| waiver.state == WaiverState::Holds)
    }
}

/// One case on one device.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CaseResult {
    /// The permanent id, `suite::name`.
    pub id: String,
    /// Which repetition of the case this is, such as `ipv6`.
    pub variant: String,
    /// How it ended.
    pub verdict: Verdict,
    /// For a skip: its kind.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub skip: Option<SkipKind>,
    /// Why, in a sentence or two.
    pub reason: String,
    /// What must hold.
    pub requirement: String,
    /// Who says so.
    pub source: String,
    /// How binding that is.
    pub level: Level,
    /// The stimulus and how the answer is read.
    pub method: String,
    /// Goes up whenever the method changes.
    pub revision: u32,
    /// For a failure: the likely cause, and the setting to look at.
    pub advice: Option<String>,
    /// The numbers.
    pub measurements: Vec<Measurement>,
    /// What was sent and seen, and how the stimulus was proven.
    pub notes: Vec<String>,
    /// The pictures. `results.json` leaves them out.
    #[serde(default)]
    #[schemars(with = "Vec<serde_json::Value>")]
    pub plots: Vec<Plot>,
    /// Files, relative to the run folder, with `/` between their parts.
    pub evidence: Vec<String>,
    /// Trials run, repeats included.
    pub trials: u32,
    /// Trials repeated because their stimulus or instrument was invalid.
    pub repeats: u32,
    /// Seconds that the trials took on the device's clock. One that two cases share counts for the first.
    pub device_seconds: f64,
    /// Seconds that the case took on the controller's clock.
    pub wall_seconds: f64,
    /// A shell command that runs this case again.
    pub command: String,
    /// The waiver that names it. It never changes the verdict.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waiver: Option<Waiver>,
}

impl CaseResult {
    /// Whether it is a known failure whose waiver holds.
    pub fn is_waived(&self) -> bool {
        self.waiver.as_ref().is_some_and(|waiver| waiver.state == WaiverState::Holds)
    }

    /// Whether it got as far as the device: it was not skipped, and did not break before its first trial.
    pub fn ran(&self) -> bool {
        self.verdict != Verdict::Skipped && (self.verdict != Verdict::Error || self.trials > 0)
    }

    /// The part of the id before `::`.
    pub fn suite(&self) -> &str {
        self.id.split("::").next().unwrap_or_default()
    }
}

/// What sort of device it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// An RDMA adapter.
    Nic,
    /// An Ethernet switch.
    Switch,
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Nic => "NIC",
            Self::Switch => "switch",
        })
    }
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
    /// How many cases ended with `verdict`.
    pub fn count(&self, verdict: Verdict) -> usize {
        self.cases.iter().filter(|case| case.verdict == verdict).count()
    }

    /// The most urgent verdict among the cases; skipped if there is none.
    pub fn verdict(&self) -> Verdict {
        self.cases.iter().map(|case| case.verdict).min().unwrap_or(Verdict::Skipped)
    }

    /// Each suite, and each of `filters`, of which no case ran for a lack of the lab.
    fn find_untested(&self, filters: &[String]) -> Vec<Untested> {
        let gap = |name: &str, has: &dyn Fn(&CaseResult) -> bool| {
            let cases = || self.cases.iter().filter(|case| has(case));
            let lacking = || cases().filter(|case| case.skip == Some(SkipKind::LabLacks));
            let sharing = |case: &&CaseResult| lacking().filter(|other| other.reason == case.reason).count();
            let reason = lacking().rev().max_by_key(sharing)?.reason.clone();
            let mut ids: Vec<String> = lacking().map(|case| case.id.clone()).collect();
            ids.dedup();
            let untested = Untested { name: name.into(), cases: ids, reason, waiver: None };
            cases().all(|case| case.verdict == Verdict::Skipped).then_some(untested)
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
    /// The devices, in the order of the lab.
    pub devices: Vec<DeviceResult>,
}

impl Run {
    /// Brings each device's `untested` up to date with its cases. Waivers are applied afterwards.
    pub fn find_untested(&mut self) {
        for device in &mut self.devices {
            device.untested = device.find_untested(&self.filters);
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

fn unit_schema(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"enum": [Unit::Seconds, Unit::Bytes, Unit::BitsPerSecond, Unit::Ratio, Unit::Count]})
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

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case(Some(10.0), Some(Verdict::Pass))]
    #[case(Some(10.5), Some(Verdict::Pass))]
    #[case(Some(10.6), Some(Verdict::Inconclusive))]
    #[case(Some(11.4), Some(Verdict::Inconclusive))]
    #[case(Some(11.6), Some(Verdict::Fail))]
    #[case(Some(8.4), Some(Verdict::Fail))]
    #[case(Some(f64::NAN), Some(Verdict::Inconclusive))]
    #[case(None, None)]
    fn the_whole_interval_decides(#[case] value: Option<f64>, #[case] expected: Option<Verdict>) {
        let (name, unit) = ("x".into(), Unit::Count);
        let measurement =
            Measurement { name, value, uncertainty: Some(0.5), unit, min: Some(9.0), max: Some(11.0) };
        assert_eq!(measurement.verdict(), expected);
    }
}
