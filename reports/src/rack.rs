//! The results of `rack::`, as a table of ports.

use std::error::Error;

use rocecheck_core::Unit;
use rocecheck_core::record::{CaseResult, DeviceResult, Kind, Run, Verdict};
use rocecheck_core::text::printable;

/// The measurements that stand side by side, each with its heading.
pub const COLUMNS: [(&str, &str, Unit); 5] = [
    ("throughput", "Throughput", Unit::Ratio),
    ("median_round_trip", "Round trip", Unit::Seconds),
    ("p99_under_load", "p99 under load", Unit::Seconds),
    ("loss", "Loss", Unit::Ratio),
    ("retransmissions", "Retransmissions", Unit::Count),
];

pub fn results(device: &DeviceResult) -> impl Iterator<Item = &CaseResult> {
    device.cases.iter().filter(|case| case.suite() == "rack")
}

pub fn has_results(run: &Run) -> bool {
    run.devices.iter().any(|device| results(device).next().is_some())
}

pub fn ports(run: &Run) -> impl Iterator<Item = &DeviceResult> {
    run.devices.iter().filter(|device| device.kind == Kind::Nic && results(device).next().is_some())
}

/// Its most urgent result. That of the throughput comes first, as it names the cause.
pub fn worst(device: &DeviceResult) -> Option<&CaseResult> {
    results(device).min_by_key(|case| {
        (case.verdict, !matches!(case.id.as_str(), "rack::reachable" | "rack::throughput"))
    })
}

/// The devices that did not pass, the most urgent first, each with its [`worst`] result.
pub fn troubles(run: &Run) -> Vec<(&DeviceResult, &CaseResult)> {
    let mut troubles = Vec::from_iter(run.devices.iter().filter_map(|device| Some((device, worst(device)?))));
    troubles.retain(|(_, case)| case.verdict < Verdict::Pass);
    troubles.sort_by_key(|(_, case)| case.verdict);
    troubles
}

pub fn value(device: &DeviceResult, name: &str) -> Option<f64> {
    results(device).flat_map(|case| &case.measurements).find(|found| found.name == name)?.value
}

/// A line for each port, with numbers in base units.
pub fn csv(run: &Run) -> Result<String, Box<dyn Error>> {
    // A spreadsheet would run a cell that starts like a formula.
    let text = |text: &str| {
        format!("{}{}", if text.starts_with(['=', '+', '-', '@']) { "'" } else { "" }, printable(text))
    };
    let mut out = csv::Writer::from_writer(Vec::new());
    out.write_record(
        ["port", "verdict"].into_iter().chain(COLUMNS.map(|(name, ..)| name)).chain(["reason"]),
    )?;
    for (device, worst) in ports(run).filter_map(|device| Some((device, worst(device)?))) {
        let values =
            COLUMNS.map(|(name, ..)| value(device, name).map(|value| value.to_string()).unwrap_or_default());
        let reason = if worst.verdict == Verdict::Pass { String::new() } else { text(&worst.reason) };
        out.write_record(
            [text(&device.name), worst.verdict.to_string()].into_iter().chain(values).chain([reason]),
        )?;
    }
    Ok(String::from_utf8(out.into_inner()?)?)
}
