//! Judging a stored run again.

use std::fs;

use rocecheck_core::record::{SkipKind, Verdict};

use crate::support::{Ended, command, measurement, run, within};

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

#[test]
fn the_command_in_a_report_repeats_its_verdict_and_numbers() {
    let options =
        "--testbed model --speed 200G --seed 5 min_interval --set cnp_interval=46us --profile lossless";
    let first = run(options).expect(0);
    let second = judged_again(&first, "cnp.tolerance = '2%'").expect(1);
    fs::remove_file(first.folder.path().join("new.toml")).unwrap();
    for (ended, code) in [(&first, 0), (&second, 1)] {
        let case = ended.case(NIC, "cnp::min_interval");
        let line = case.command.replacen("rocecheck run", "run --out run", 1);
        let alone = tempfile::tempdir().unwrap();
        crate::support::copy(ended.path(""), &alone);
        let again = Ended::new(command(&line).current_dir(&alone).output().unwrap(), alone).expect(code);
        assert_eq!(again.case(NIC, &case.id).measurements, case.measurements);
    }
}

#[rstest::rstest]
#[case::a_suite("pfc.claimed = false", "pfc", "pfc::pause_follows_quanta")]
#[case::a_part_of_one("cnp.interval = 0", "cnp", "cnp::pacing_scope")]
fn claims_that_were_never_tested_leave_the_device_incomplete(
    #[case] first: &str,
    #[case] suite: &str,
    #[case] id: &str,
) {
    let home = tempfile::tempdir().unwrap();
    fs::write(home.path().join("less.toml"), format!("format = 1\n{first}")).unwrap();
    let options = format!("--testbed model --device {NIC} cnp::class {id} --fault pause-too-short");
    within(&home, &format!("run {options} --profile less.toml --out first")).expect(0);
    let second =
        Ended::of(command("report --profile lossless --out run").arg(home.path().join("first"))).expect(3);
    let results = second.results();
    assert_eq!(
        (second.case(NIC, id).skip, results.devices[0].untested[0].name.as_str()),
        (Some(SkipKind::NoEvidence), suite)
    );
    assert_eq!(results.judged_again.unwrap().profile, "lossless");
    let pages = ["index.html", "summary.md", "reference-nic/report.html"]
        .map(|name| fs::read_to_string(second.path(name)).unwrap());
    for text in pages.iter().chain([&second.stdout]) {
        assert!(
            text.contains("was judged again, against the profile lossless")
                && !text.contains("was fixed before")
        );
    }
}
