//! CNPs, rate control, and testers with a long latency.

use rocecheck_core::record::Verdict::{self, Fail, Pass};
use rstest::rstest;

use super::{HARDWARE, all_are, nic};

const NO_LAW: &str = "dcqcn.law = 'unknown'";

#[rstest]
fn short_cnp_intervals_are_judged(#[values("2us", "3us", "4us")] interval: &str) {
    all_are(Pass, &nic(&format!("cnp:: --configure cnp_interval={interval}"), ""));
}

#[test]
fn a_cnp_interval_of_0_is_accepted() {
    all_are(Pass, &nic("min_interval --set cnp_interval=0", "cnp.interval = 0"));
}

#[test]
fn a_wrong_icrc_needs_no_capture() {
    all_are(Fail, &nic(&format!("{HARDWARE} icrc_checked --fault icrc-unchecked"), ""));
}

#[rstest]
#[case::never_recovers("recovery --fault never-recovers")]
#[case::cuts_once("repeated_cuts --fault cuts-once")]
fn faults_are_caught_with_no_law(#[case] options: &str) {
    all_are(Fail, &nic(&format!("--quirk nvidia-dcqcn {options}"), NO_LAW));
}

#[test]
fn with_no_law_a_crawling_recovery_does_not_pass() {
    let crawls =
        "recovery --quirk nvidia-dcqcn --set first_cut=0.01 --set first_target=0.03 --set rate_timer=50ms";
    let results = nic(crawls, NO_LAW);
    all_are(Verdict::Inconclusive, &results);
    assert!(results[0].reason.contains("would say if that is too slow"));
    all_are(Fail, &nic(crawls, ""));
}

#[rstest]
fn with_no_law_the_size_of_a_cut_is_said_to_be_out_of_reach(#[values(0.01, 0.98)] cut: f64) {
    let options = format!("rate_reduction --quirk nvidia-dcqcn --set first_cut={cut}");
    let results = nic(&options, NO_LAW);
    all_are(Pass, &results);
    assert!(results[0].reason.contains("Out of reach: the size of a cut"));
    all_are(Fail, &nic(&options, ""));
}

#[rstest]
#[case::cuts_once("repeated_cuts --fault cuts-once", "")]
#[case::another_gain("dcqcn::alpha", "dcqcn.gain = 0.1")]
fn faults_are_caught_under_nvidias_law(#[case] options: &str, #[case] profile: &str) {
    all_are(Fail, &nic(&format!("{HARDWARE} --quirk nvidia-dcqcn {options}"), profile));
}

/// The first three are the rules of the HPCC and ns3-rdma simulators, which differ from the paper's text.
#[rstest]
#[case::cuts_on_a_clock("--quirk cuts-on-a-clock")]
#[case::first_cnp_sets_the_target("--quirk nvidia-dcqcn --quirk first-cnp-sets-target")]
#[case::short_byte_counter("--quirk nvidia-dcqcn --configure byte_counter=2097088")]
#[case::mild_first_cut("--configure first_cut=0.75")]
#[case::cut_above_the_hosts_rate("--quirk slow-host --configure first_cut=0.85")]
fn correct_laws_fail_nothing(
    #[case] options: &str,
    #[values("100G", "400G")] speed: &str,
    #[values(
        "",
        "--hide dcqcn.monitor_period --hide dcqcn.first_target --hide dcqcn.byte_counter",
        "--hide dcqcn.first_cut"
    )]
    hidden: &str,
) {
    let mut results = nic(&format!("dcqcn:: --speed {speed} {options} {hidden}"), "");
    results.retain(|case| case.verdict != Verdict::Skipped || case.id != "dcqcn::alpha_decays");
    all_are(Pass, &results);
}

#[rstest]
#[case("packet-spraying", "stable_source_port", "roce.packet_spraying = false")]
#[case("out-of-order", "nak_on_gap", "roce.out_of_order = false")]
#[case("shared-rate-limiter", "other_qps_unaffected", "dcqcn.scope = 'qp'")]
fn a_vendor_mode_fails_only_where_it_is_not_declared(
    #[case] mode: &str,
    #[case] id: &str,
    #[case] off: &str,
) {
    assert!(nic(&format!("{id} --quirk {mode}"), "").iter().all(|case| case.verdict >= Pass));
    all_are(Fail, &nic(&format!("{id} --quirk {mode}"), off));
}

#[rstest]
#[case("800G", "36us")]
#[case("400G", "56us")]
#[case("100G", "250us")]
fn a_long_latency_gives_no_wrong_verdict(#[case] speed: &str, #[case] latency: &str) {
    let lab = format!("--speed {speed} --configure latency={latency}");
    all_are(Pass, &nic(&format!("{lab} class_selects_priority"), ""));
    all_are(Fail, &nic(&format!("{lab} zero_resumes --fault ignores-resume"), ""));
    all_are(Fail, &nic(&format!("{lab} new_frame_replaces --fault timers-add"), ""));
}
