//! Judging a stored run again, and comparing two.

use std::fs;

use rocecheck_core::record::Verdict;
use rstest::rstest;

use crate::support::{Ended, command, measurement, run};

const NIC: &str = "reference-nic";

fn judged_again(first: &Ended, settings: &str) -> Ended {
    let profile = first.folder.path().join("new.toml");
    fs::write(&profile, format!("format = 1\n{settings}")).unwrap();
    Ended::of(command("report --out run --profile").arg(profile).arg(first.path("")))
}

#[test]
fn a_new_tolerance_changes_the_verdict_and_not_the_measurement_or_the_old_run() {
    let first = run("--testbed model --device reference-nic min_interval --set cnp_interval=46us").expect(0);
    let old = first.results();
    let second = judged_again(&first, "cnp.tolerance = '2%'").expect(1);
    let [before, after] = [&first, &second].map(|ended| ended.case(NIC, "cnp::min_interval"));
    assert_eq!(measurement(&before, "cnp_interval").value, measurement(&after, "cnp_interval").value);
    assert!(
        after.evidence.iter().all(|name| second.path(name).is_file()) && after.evidence == before.evidence
    );
    assert_eq!(first.results(), old);
}

#[test]
fn a_profile_that_needs_other_trials_gets_no_verdict() {
    let first = run("--testbed model --device reference-nic min_interval zero_resumes").expect(0);
    let second = judged_again(&first, "cnp.interval = '10us'\npfc.claimed = false").expect(3);
    let kept = second.case(NIC, "cnp::min_interval");
    assert!(
        kept.reason.contains("needs other trials; run it again. Against standards its verdict was pass.")
    );
    assert_eq!((kept.verdict, measurement(&kept, "cnp_interval").verdict()), (Verdict::Inconclusive, None));
    assert_eq!(second.ids(NIC, Verdict::Skipped), ["pfc::zero_resumes"]);
}

#[test]
fn an_error_that_came_after_the_trials_stays_an_error() {
    let first = run("--testbed model --device reference-nic zero_resumes").expect(0);
    let path = first.path("reference-nic/evidence/pfc.zero_resumes.ipv4/result.json");
    fs::write(
        &path,
        fs::read_to_string(&path).unwrap().replace(r#""verdict":"pass""#, r#""verdict":"error""#),
    )
    .unwrap();
    assert_eq!(judged_again(&first, "").expect(2).ids(NIC, Verdict::Error), ["pfc::zero_resumes"]);
}

#[test]
fn two_runs_in_which_nothing_could_run_cannot_be_compared() {
    let broken =
        run("--testbed model --device reference-switch --instruments hardware xoff_thr --require xoff_thr")
            .expect(2);
    let ended = Ended::of(command("compare").arg(broken.path("")).arg(broken.path(""))).expect(2);
    assert!(ended.stderr.contains("no case ran in both"), "{}", ended.stderr);
    assert!(fs::read_to_string(broken.path("index.html")).unwrap().contains("0 of 1 case ran."));
}

#[test]
fn the_same_profile_gives_every_case_its_old_verdict_and_numbers() {
    let first = run("--testbed model --speed 25G --fault no-headroom").expect(1);
    let second = judged_again(&first, "").expect(1);
    for (old, new) in first.results().devices.iter().zip(second.results().devices) {
        for (old, new) in old.cases.iter().zip(new.cases).filter(|(old, _)| old.trials > 0) {
            assert_eq!(
                (old.verdict, &old.reason, &old.measurements, old.device_seconds),
                (new.verdict, &new.reason, &new.measurements, new.device_seconds)
            );
        }
    }
}

#[rstest]
#[case::another_seed(
    "cnp::",
    "cnp:: --seed 2",
    0,
    "0 regressions and 0 other changes; 9 cases ran in both runs"
)]
#[case::moved_within_limits("cnp::", "cnp:: --set cnp_interval=53us", 0, "cnp_interval: ")]
#[case::new_failure("cnp::", "cnp:: --fault cnp-wrong-dscp", 1, "cnp_dscp: 48 → 40")]
#[case::mended("cnp:: --fault cnp-wrong-dscp", "cnp::", 0, "fail → pass")]
#[case::lost_to_a_skip("roce::", "roce:: --instruments hardware", 1, "pass → skipped")]
#[case::lost_to_a_doubt("min_interval", "min_interval --set cnp_interval=55us", 1, "pass → inconclusive")]
#[case::left_out("cnp::", "cnp::class", 1, "pass → absent")]
#[case::nothing_in_common("cnp::class --fault cnp-wrong-dscp", "roce::icrc", 2, "no case ran in both runs")]
fn comparing(#[case] before: &str, #[case] after: &str, #[case] code: i32, #[case] words: &str) {
    let runs = [before, after].map(|options| run(&format!("--testbed model {options}")));
    let ended = Ended::of(command("compare --html page.html").args(runs.each_ref().map(|run| run.path(""))))
        .expect(code);
    let page = fs::read_to_string(ended.folder.path().join("page.html")).unwrap_or(ended.stderr.clone());
    assert!((ended.stdout + &ended.stderr).contains(words) && page.contains(words), "{page}");
}

#[test]
fn the_command_in_a_report_repeats_its_verdict_and_numbers() {
    let options =
        "--testbed model --speed 200G --seed 5 min_interval --set cnp_interval=46us --profile lossless";
    let first = run(options).expect(0);
    let second = judged_again(&first, "cnp.tolerance = '2%'").expect(1);
    for (ended, code) in [(&first, 0), (&second, 1)] {
        let case = ended.case(NIC, "cnp::min_interval");
        let again = run(case.command.strip_prefix("rocecheck run ").unwrap()).expect(code);
        assert_eq!(again.case(NIC, &case.id).measurements, case.measurements);
    }
}

#[test]
fn a_comparison_says_how_the_devices_differ() {
    let runs = ["100G", "200G"].map(|speed| run(&format!("--testbed model cnp::class --speed {speed}")));
    let ended = Ended::of(command("compare --format json").args(runs.each_ref().map(|run| run.path(""))));
    let comparison: serde_json::Value = serde_json::from_str(&ended.expect(0).stdout).unwrap();
    let speed =
        serde_json::json!({"device": NIC, "name": "Link speed", "before": "100 Gb/s", "after": "200 Gb/s"});
    assert!(comparison["differences"].as_array().unwrap().contains(&speed), "{comparison}");
}
