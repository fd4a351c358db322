//! `run.json`, and each case's `result.json`.

use std::collections::BTreeMap;
use std::ffi::OsString;

use super::Stored;
use crate::{file, plot, profile, record, units};

structs! {
    pub struct Run for record::Run {
        format: u32,
        version: String,
        started: String,
        testbed: String,
        seed: u64,
        command: String,
        #[serde(default)]
        filters: Vec<String>,
        #[serde(default = "selectable_at_first")]
        selectable: usize,
        #[serde(skip_serializing_if = "Option::is_none")]
        judged_again: Option<JudgedAgain>,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        soak_unfinished: bool,
        #[serde(default = "no_launch")]
        launch: Launch,
        devices: Vec<DeviceResult>,
    }

    struct JudgedAgain for record::JudgedAgain { profile: String, command: String }

    struct Launch for record::Launch {
        folder: Option<OsString>,
        lab: Option<OsString>,
        profile: Option<String>,
        waivers: Option<Checksum>,
        identities: BTreeMap<String, BTreeMap<String, String>>,
        identifiers: Vec<Identifier>,
    }

    struct DeviceResult for record::DeviceResult {
        name: String,
        kind: Kind,
        emulated: bool,
        provenance: Provenance,
        facts: BTreeMap<String, String>,
        alterations: Vec<String>,
        configuration: BTreeMap<String, Value>,
        profile: Profile,
        cases: Vec<CaseResult>,
        #[serde(default)]
        untested: Vec<Untested>,
    }

    struct Provenance for record::Provenance { statement: String, real: Vec<String>, emulated: Vec<String> }

    pub(super) struct Profile for profile::Profile {
        name: String,
        settings: BTreeMap<String, Setting>,
        #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
        refused: BTreeMap<String, String>,
    }

    struct Setting for profile::Setting { value: Value, origin: String }

    struct Untested for record::Untested {
        name: String,
        cases: Vec<String>,
        reason: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        waiver: Option<Waiver>,
    }

    struct Waiver for record::Waiver { state: WaiverState, reason: String, expires: String }

    pub struct CaseResult for record::CaseResult {
        id: String,
        variant: String,
        verdict: Verdict,
        #[serde(skip_serializing_if = "Option::is_none")]
        skip: Option<SkipKind>,
        #[serde(skip_serializing_if = "Option::is_none")]
        error: Option<ErrorKind>,
        reason: String,
        requirement: String,
        source: String,
        level: Level,
        method: String,
        revision: u32,
        advice: Option<String>,
        measurements: Vec<Measurement>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        rows: Vec<Row>,
        notes: Vec<String>,
        plots: Vec<Plot>,
        evidence: Vec<String>,
        #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
        checksums: BTreeMap<String, Checksum>,
        trials: u32,
        repeats: u32,
        device_seconds: f64,
        wall_seconds: f64,
        command: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        soak: Option<Soak>,
        #[serde(skip_serializing_if = "Option::is_none")]
        waiver: Option<Waiver>,
    }

    struct Soak for record::Soak { verdicts: BTreeMap<Verdict, u32>, reason: String, events: Vec<SoakEvent>, seconds: f64 }

    struct SoakEvent for record::SoakEvent { repeat: u32, at: String, seconds: f64, verdict: Verdict, reason: String }

    struct Row for record::Row {
        port: String,
        testers: Vec<String>,
        verdict: Verdict,
        reason: String,
        cause: Option<String>,
        measurements: Vec<Measurement>,
        attempt: Option<u32>,
    }

    struct Measurement for record::Measurement {
        name: String,
        value: Option<f64>,
        uncertainty: Option<f64>,
        unit: Unit,
        min: Option<f64>,
        max: Option<f64>,
    }

    struct Checksum for file::Checksum { bytes: u64, crc32: u32 }

    struct Plot for plot::Plot { title: String, x: Axis, y: Axis, series: Vec<Series>, events: Vec<Event> }

    struct Axis for plot::Axis { label: String, unit: Unit }

    struct Series for plot::Series { name: String, style: Style, points: Vec<(f64, f64)> }

    struct Event for plot::Event { x: f64, label: String }
}

enums! {
    pub(super) enum Kind for record::Kind { Nic, Switch }

    #[serde(untagged)]
    pub(super) enum Value for profile::Value { Flag(flag: bool), Number(number: f64), Word(word: String), List(list: Vec<f64>) }

    enum Identifier for record::Identifier {
        Port(name: String),
        Switch(name: String),
        Host(name: String),
        User(name: String),
        Interface(name: String),
        Address(address: String),
        Serial(serial: String),
        Path(path: String),
        Argument(word: String),
        Command(line: String),
    }

    #[derive(Eq, Ord)]
    enum Verdict for record::Verdict { Fail, Error, Inconclusive, Pass, Skipped }

    enum SkipKind for record::SkipKind { OtherKind, NotClaimed, LabLacks, NoEvidence }

    enum ErrorKind for record::ErrorKind { Interrupted, Damaged }

    enum Level for record::Level { Standard, VendorPractice, Configuration }

    enum WaiverState for record::WaiverState { Holds, Expired, Needless, Idle }

    enum Unit for units::Unit { Seconds, Bytes, #[serde(rename = "bit/s")] BitsPerSecond, Ratio, Count }

    enum Style for plot::Style { Points, Line, Expected, Limit }
}

/// The first release had this many, and did not store the number.
fn selectable_at_first() -> usize {
    87
}

fn no_launch() -> Launch {
    Launch::store(record::Launch::default())
}

impl Run {
    /// The run, with what the first release left out.
    pub fn migrated(mut self) -> record::Run {
        self.devices.iter_mut().flat_map(|device| &mut device.cases).for_each(CaseResult::add_kinds);
        self.load()
    }
}

impl CaseResult {
    /// The result, with what the first release left out.
    pub fn migrated(mut self) -> record::CaseResult {
        self.add_kinds();
        self.load()
    }

    /// The first release stored no kinds of skips and errors. Its reasons tell them.
    fn add_kinds(&mut self) {
        let says = |words: &[&str]| words.iter().any(|words| self.reason.contains(words));
        match self.verdict {
            Verdict::Skipped if self.skip.is_some() => {}
            Verdict::Skipped if says(&["The case is for a"]) => self.skip = Some(SkipKind::OtherKind),
            Verdict::Skipped if says(&["The profile does not claim", "The case needs a profile"]) => {
                self.skip = Some(SkipKind::NotClaimed);
            }
            Verdict::Skipped => self.skip = Some(SkipKind::LabLacks),
            Verdict::Error
                if self.reason.ends_with("Run it again to get a verdict.") && !says(&["disabled"]) =>
            {
                self.error = Some(ErrorKind::Interrupted);
            }
            _ => {}
        }
    }
}
