//! Watchdogs and buffers.

use rocecheck_core::record::Verdict::{self, Fail, Pass};
use rstest::rstest;

use super::{all_are, switch};

#[test]
fn a_restoration_that_resumes_hold_up_fails_a_case_of_its_own() {
    let results = switch("restores --quirk watchdog-polls-slowly --fault resume-holds-watchdog", "");
    let verdicts: Vec<_> = results.iter().map(|case| (case.id.as_str(), case.verdict)).collect();
    assert_eq!(verdicts, [("watchdog::restores", Pass), ("watchdog::restores_under_resumes", Fail)]);
}

#[rstest]
#[case("not_on_sparse", "--fault fires-on-sparse-pauses")]
#[case("restores", "--set restoration_time=600")]
fn a_watchdog_that_forwards_is_tested_too(#[case] id: &str, #[case] fault: &str) {
    all_are(Pass, &switch(&format!("{id} --quirk watchdog-forwards"), ""));
    all_are(Fail, &switch(&format!("{id} --quirk watchdog-forwards {fault}"), "")[..1]);
}

#[rstest]
fn a_slow_poll_hides_no_early_timer(#[values(1, 2, 3, 4, 5, 6)] seed: u32) {
    let slow = format!("--seed {seed} --quirk watchdog-polls-slowly");
    let early = switch(&format!("watchdog::fires not_on_short {slow} --fault watchdog-early"), "");
    assert!(early.iter().any(|case| case.verdict == Fail), "{early:?}");
    let brief = "--configure restoration_time=200ms --set restoration_time=1ms";
    all_are(Fail, &switch(&format!("restores {slow} {brief}"), "")[..1]);
    all_are(Fail, &switch(&format!("restores {slow} --set restoration_time=330ms"), "")[..1]);
}

#[rstest]
#[case::late_by_a_poll(
    "--quirk watchdog-polls-slowly --set detection_time=300ms --set restoration_time=200ms",
    "watchdog = { detection_time = '200ms', restoration_time = '200ms' }"
)]
#[case::wide_tolerance("--set detection_time=140ms", "watchdog.tolerance = '50%'")]
#[case::restores_late("--quirk watchdog-polls-slowly --set restoration_time=280ms", "")]
fn a_timer_has_the_same_limits_in_every_case(
    #[case] options: &str,
    #[case] profile: &str,
    #[values(1, 2, 3)] seed: u32,
) {
    all_are(Pass, &switch(&format!("watchdog:: --seed {seed} {options}"), profile));
}

#[test]
fn a_hold_does_not_fire_a_quick_watchdog() {
    let options = "--speed 25G --configure detection_time=10ms --configure poll=1ms --configure xoff=8MB";
    let results = switch(&format!("ecn:: buffer:: pfc:: {options}"), "");
    for case in results.iter().filter(|case| case.verdict != Pass) {
        assert!(case.verdict == Verdict::Skipped && case.reason.contains("watchdog"), "{case:?}");
    }
    assert!(results.iter().filter(|case| case.verdict == Pass).count() > 20);
}

#[test]
fn the_tolerance_of_xoff_is_that_of_the_threshold_in_force() {
    let told = "buffer = { xoff = '16MB', pool = '2MB' }";
    all_are(Pass, &switch("xoff_threshold --set xoff=1MB --set pool=2MB", told));
    all_are(Fail, &switch("xoff_threshold --set xoff=700KB", told));
}

#[rstest]
#[case("40KB", Fail)]
#[case("400KB", Pass)]
fn headroom_must_hold_small_packets(#[case] headroom: &str, #[case] verdict: Verdict) {
    let results = switch(&format!("headroom --configure cell=416 --set headroom={headroom}"), "");
    all_are(verdict, &results);
    assert!(verdict == Pass || results[0].reason.contains("small"), "{}", results[0].reason);
}
