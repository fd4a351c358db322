//! `--repeat` and `--duration`.

use std::process::Stdio;

use rocecheck_core::record::{CaseResult, Verdict};
use rocecheck_testkit::fabric::Fabric;

use crate::support::{TestDir, case, run, run_in, wait_until};

const CASES: &str = "rack::throughput cnp::format --device h0p0";

#[test]
fn each_result_counts_its_repeats_and_keeps_one_set_of_evidence() {
    let dir = TestDir::new();
    let run = run_in(&dir, &Fabric::one_switch(3).lab(), &format!("{CASES} --repeat 3"));
    assert_eq!(
        (run.exit_code(), Vec::from_iter(run.devices[0].cases.iter().map(CaseResult::soaked))),
        (0, vec![3, 3])
    );
    let format = case(&run, "h0p0", "cnp::format");
    assert!(
        format.reason.ends_with("All 3 repeats gave this verdict.")
            && format.trials == 3
            && !format.evidence.is_empty(),
        "{format:?}"
    );
    assert!(dir.read("run/h0p0/report.html").contains("Over the soak") && !dir.path("run/.repeat").exists());
    assert_eq!(
        dir.rocecheck("report run --format json").expect(&[0]).json()["devices"][0]["cases"][0]["soak"]["verdicts"]
            ["pass"],
        3
    );
}

#[test]
fn a_soak_lasts_its_duration() {
    let run = run(&Fabric::one_switch(3).lab(), &format!("{CASES} --duration 1s"));
    assert!(
        run.exit_code() == 0
            && run.devices[0]
                .cases
                .iter()
                .all(|case| case.soak.as_ref().is_some_and(|soak| soak.seconds > 0.5))
    );
}

#[test]
fn a_soak_that_is_killed_is_incomplete_and_goes_on_from_its_last_repeat() {
    let dir = TestDir::new();
    dir.write("lab.toml", &Fabric::one_switch(3).lab());
    let line = format!("run --lab lab.toml --testbed model --out run {CASES} --repeat 150");
    let mut child = dir.command(&line).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    wait_until("a repeat is stored", || dir.read("run/run.json").matches("\"verdicts\"").count() == 2);
    child.kill().and_then(|()| child.wait()).unwrap();
    assert!(dir.rocecheck("report run").expect(&[3]).stdout.contains("The soak was cut short"));
    assert!(dir.read("run/rack.html").contains("The soak was cut short"));
    let events = case(&dir.results("run"), "h0p0", "cnp::format").soak.clone().unwrap().events;
    assert!(dir.rocecheck("run --resume run").expect(&[0]).stderr.contains("of 150 is done"));
    let run = dir.results("run");
    assert_eq!(Vec::from_iter(run.devices[0].cases.iter().map(CaseResult::soaked)), [150, 150]);
    assert_eq!(case(&run, "h0p0", "cnp::format").soak.as_ref().unwrap().events, events);
}

#[test]
fn one_failure_among_many_repeats_stands_with_its_moment_in_bounded_memory() {
    let lab = Fabric::one_switch(3).lab();
    let [good, bad] = ["", "--fault slow-link@h0p0"].map(|flag| {
        case(&run(&lab, &format!("rack::throughput {flag}")), "h0p0", "rack::throughput").clone()
    });
    let mut result = good.clone();
    for repeat in 1..=5_000 {
        let new = if repeat == 70 || (repeat > 4_000 && repeat % 2 == 1) { &bad } else { &good };
        result.add_repeat(new.clone(), &format!("T{repeat}"), repeat.into());
    }
    let start =
        "The verdict changed between repeats: 501 fail, 4499 pass. In repeat 70, at T70: Its link is slow";
    assert!(result.verdict == Verdict::Fail && result.reason.starts_with(start), "{}", result.reason);
    let (events, points) = (result.soak.unwrap().events, &result.plots[0].series[0].points);
    assert_eq!(Vec::from_iter(events.iter().map(|event| event.repeat).take(4)), [1, 70, 71, 4_001]);
    assert!(
        events.len() == 32
            && points.len() <= 600
            && points.iter().any(|&(at, share)| at == 70.0 && share < 0.5)
    );
}
