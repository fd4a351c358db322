//! The result of one case, and the waivers that bear on results.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::Display;

use super::{ErrorKind, Measurement, Row, SkipKind, Soak, Verdict};
use crate::file::Checksum;
use crate::plot::Plot;

/// How binding a requirement is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "lowercase")]
pub enum Level {
    /// A published standard asks for it.
    Standard,
    /// Shipping devices do it and operators rely on it.
    #[strum(to_string = "vendor practice")]
    VendorPractice,
    /// The device's profile says so.
    Configuration,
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

/// A suite that the profile claims, or a filter of the run, of which the lab let no case run; or a suite with
/// claims that a run which was judged again never tested.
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
    /// The name of the gap that a soak leaves if it is cut short.
    pub const SOAK: &str = "the soak";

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
    /// For an error that neither the harness nor the lab caused: its kind.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<ErrorKind>,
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
    /// For a case that visited several ports, or whose failure was traced: one for each port.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rows: Vec<Row>,
    /// What was sent and seen, and how the stimulus was proven.
    pub notes: Vec<String>,
    /// The pictures. `results.json` leaves them out.
    #[serde(default)]
    #[schemars(with = "Vec<serde_json::Value>")]
    pub plots: Vec<Plot>,
    /// Files, relative to the run folder, with `/` between their parts.
    pub evidence: Vec<String>,
    /// The length and the checksum of each of those files, by its path from the case's folder.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub checksums: BTreeMap<String, Checksum>,
    /// Trials run, repeats included.
    pub trials: u32,
    /// Trials repeated because their stimulus or instrument was invalid.
    pub repeats: u32,
    /// Seconds that the trials took on the device's clock. One that two cases share counts for the first.
    pub device_seconds: f64,
    /// Seconds that the case took on the controller's clock.
    pub wall_seconds: f64,
    /// A shell command that runs this case again, from the run folder.
    pub command: String,
    /// With `--repeat` or `--duration`: what the repeats gave.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub soak: Option<Soak>,
    /// The waiver that names it. It never changes the verdict.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waiver: Option<Waiver>,
}

/// What every result of a case says about it.
#[derive(Clone, Copy, Debug)]
pub struct Description<'a> {
    pub id: &'a str,
    pub requirement: &'a str,
    pub source: (Level, &'a str),
    pub method: &'a str,
    pub revision: u32,
    pub advice: &'a str,
}

impl CaseResult {
    /// A result that has measured nothing.
    pub fn unrun(case: Description<'_>, ip: crate::IpVersion, verdict: Verdict, reason: String) -> Self {
        Self {
            id: case.id.into(),
            variant: ip.to_string(),
            verdict,
            skip: None,
            error: None,
            reason,
            requirement: case.requirement.into(),
            source: case.source.1.into(),
            level: case.source.0,
            method: case.method.into(),
            revision: case.revision,
            advice: (verdict == Verdict::Fail).then(|| case.advice.into()),
            measurements: Vec::new(),
            rows: Vec::new(),
            notes: Vec::new(),
            plots: Vec::new(),
            evidence: Vec::new(),
            checksums: BTreeMap::new(),
            trials: 0,
            repeats: 0,
            device_seconds: 0.0,
            wall_seconds: 0.0,
            command: String::new(),
            soak: None,
            waiver: None,
        }
    }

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
