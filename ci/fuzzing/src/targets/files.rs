//! The project's own formats: profiles, units, waivers, lab files, scenarios and the run record.

use rocecheck_core::Unit;
use rocecheck_core::compare::Comparison;
use rocecheck_core::profile::{Layer, Profile, Source};
use rocecheck_core::record::{CaseResult, Run};
use rocecheck_core::store::StoredTrials;
use rocecheck_core::text::decode;
use rocecheck_core::waiver::Waivers;
use rocecheck_labfile::LabFile;
use rocecheck_suites::rack::scenario;

const CASES: [&str; 2] = ["cnp::min_interval", "pfc::zero_resumes"];

pub fn run(bytes: &[u8]) {
    if let Ok(profile) =
        Source::parse("input", bytes).and_then(|source| Profile::resolve(&source, &Layer::new()))
    {
        assert_eq!(profile.rows().count(), profile.settings.len());
    }
    let _ = Waivers::parse("input", bytes, &CASES);
    let _ = LabFile::parse("input", bytes);
    let _ = scenario::parse("input", bytes, &["a", "b"]);
    units(&decode(bytes));
    records(bytes);
}

fn units(text: &str) {
    let word = text.split('"').nth(1).unwrap_or(text);
    for unit in [Unit::Seconds, Unit::Bytes, Unit::BitsPerSecond, Unit::Ratio, Unit::Count] {
        if let Ok(value) = unit.parse(word) {
            assert!(value.is_finite() && !unit.format(value).is_empty());
        }
    }
}

fn records(bytes: &[u8]) {
    if let Ok(run) = serde_json::from_slice::<Run>(bytes) {
        assert!(run.exit_code() <= 3);
        assert_eq!(Comparison::of(&run, &run).regressions(), 0);
    }
    for measurement in serde_json::from_slice::<CaseResult>(bytes).iter().flat_map(|case| &case.measurements)
    {
        let _ = (measurement.verdict(), measurement.value_text(), measurement.limits_text());
    }
    let _ = StoredTrials::parse(bytes);
}
