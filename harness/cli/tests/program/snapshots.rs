//! What the commands print and write, as snapshots. `INSTA_UPDATE=always` accepts a change, which `git diff` then shows.

use std::fs;

use insta::assert_snapshot;
use rstest::rstest;

use crate::released::copy_of;
use crate::support::{project_file, run, within};

#[rstest]
#[case("help", "--help")]
#[case("analyze", "analyze slow-receiver.pcap --speed 400G")]
#[case("analyze_json", "analyze slow-receiver.pcap --speed 400G --format json")]
#[case("diagnose", "diagnose storm-before.json storm-after.json")]
#[case("diagnose_json", "diagnose storm-before.json storm-after.json --format json")]
#[case("lint", "lint config_db.json")]
#[case("lint_json", "lint config_db.json --format json")]
#[case("profile", "profiles strict.toml")]
fn a_command_on_the_manuals_examples(#[case] name: &str, #[case] line: &str) {
    assert_snapshot!(name, within(project_file("docs/examples"), line).stdout, line);
}

/// With each measurement, so that a change to the model or to a judge shows too.
#[test]
fn every_case_on_the_model() {
    let ended = run("--testbed model --fault cnp-wrong-dscp --fault no-headroom").expect(1);
    assert_snapshot!("run", ended.stdout);
    let mut lines = Vec::new();
    for device in ended.results().devices {
        for case in &device.cases {
            let found = case.measurements.iter();
            lines.extend(
                found.map(|found| {
                    format!("{} {} {}: {}", device.name, case.id, found.name, found.value_text())
                }),
            );
        }
    }
    assert_snapshot!("measurements", lines.join("\n"));
}

#[test]
fn a_comparison() {
    let runs = ["", "--fault cnp-wrong-dscp"].map(|fault| run(&format!("--testbed model cnp:: {fault}")));
    let line = format!("compare {} .", runs[0].path("").display());
    assert_snapshot!("compare", within(runs[1].path(""), &line).stdout);
    assert_snapshot!("compare_json", within(runs[1].path(""), &(line + " --format json")).stdout);
}

#[test]
fn the_reports_of_a_stored_run() {
    let folder = copy_of("1-nic");
    assert_snapshot!("report", within(&folder, "report .").stdout);
    for (name, file) in
        [("results", "results.json"), ("summary", "summary.md"), ("junit", "reference-nic/junit.xml")]
    {
        assert_snapshot!(name, fs::read_to_string(folder.path().join(file)).unwrap(), file);
    }
}
