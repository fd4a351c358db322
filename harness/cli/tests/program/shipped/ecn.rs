//! Marking curves. The Xoff beside each vendor's curve is made up.

use rocecheck_core::record::Verdict::{self, Fail, Pass};
use rstest::rstest;

use super::{HARDWARE, all_are, curve, switch};
use crate::support::measurement;

fn nxos(xoff: u32) -> String {
    curve(153_600, 3_072_000, 0.07, xoff)
}

fn sonic(xoff: u32) -> String {
    curve(1_048_576, 2_097_152, 0.05, xoff)
}

#[rstest]
#[case::kmax_between_round_values(curve(1_000_000, 2_171_000, 0.05, 10_000_000), "", Pass)]
#[case::half_of_pmax(curve(1_000_000, 2_171_000, 0.05, 10_000_000), "--set pmax=0.025", Fail)]
#[case::one_percent(curve(1_000_000, 2_171_000, 0.01, 10_000_000), "", Pass)]
#[case::sonic(sonic(10_000_000), "", Pass)]
#[case::nxos(nxos(10_000_000), "", Pass)]
#[case::step(curve(300_000, 300_000, 1.0, 900_000), "", Pass)]
#[case::step_for_a_ramp(String::new(), "--set pmax=0", Fail)]
#[case::short_ramp_too_steep(curve(400_000, 480_000, 0.05, 900_000), "--set pmax=0.6", Fail)]
#[case::kmin_of_one_byte(nxos(10_000_000), "--set kmin=1", Fail)]
#[case::kmin_too_high(curve(150_000, 1_500_000, 1.0, 10_000_000), "--set kmin=270000", Fail)]
fn the_curve_is_judged_at_any_size(#[case] curve: String, #[case] more: &str, #[case] verdict: Verdict) {
    all_are(verdict, &switch(&format!("{HARDWARE} marking_curve {curve} {more}"), ""));
}

#[rstest]
#[case::xoff_a_little_early("--configure xoff=640KB --set xoff=600KB".into())]
#[case::xoff_far_too_early(nxos(10_000_000) + " --set xoff=2000000")]
#[case::xoff_unknown(curve(1_000_000, 2_000_000, 0.05, 2_200_000) + " --hide buffer.xoff")]
#[case::cell_unknown("--configure cell=208 --configure mtu=1024 --hide buffer.cell".into())]
#[case::large_cell_unknown(curve(150_000, 1_500_000, 1.0, 4_000_000) + " --configure cell=416 --hide buffer.cell")]
#[case::averaged("--configure weight=0.0625".into())]
#[case::averaging_unknown("--configure weight=0.0625 --hide ecn.weight".into())]
fn a_depth_is_proven_and_not_assumed(#[case] options: String) {
    all_are(Pass, &switch(&format!("{HARDWARE} all_above_kmax marking_curve {options}"), ""));
}

#[test]
fn an_interval_holds_the_truth_though_the_cell_is_unknown() {
    let options = format!("{HARDWARE} marking_curve --quirk counts-cells --hide buffer.cell");
    let kmax = measurement(&switch(&options, "")[0], "kmax");
    assert!((kmax.value.unwrap() - 450e3).abs() <= kmax.uncertainty.unwrap(), "{kmax:?}");
}

#[rstest]
#[case::nxos(nxos(1_500_000), Verdict::Skipped)]
#[case::cumulus(curve(150_000, 1_500_000, 1.0, 900_000), Pass)]
#[case::ten_megabytes(curve(1_000_000, 10_000_000, 0.05, 4_000_000), Verdict::Skipped)]
fn kmax_may_lie_beyond_one_ports_xoff(#[case] curve: String, #[case] above_kmax: Verdict) {
    all_are(above_kmax, &switch(&format!("all_above {curve}"), ""));
    let results = switch(&format!("none_below marking_curve marks_before_pause {curve}"), "");
    all_are(Pass, &results);
    assert_eq!(results[1].reason.contains("Out of reach: Kmax"), above_kmax != Pass, "{results:?}");
    all_are(Fail, &switch(&format!("{HARDWARE} marking_curve --fault marks-nothing {curve}"), ""));
}

#[test]
fn the_largest_values_that_ship_are_accepted() {
    let truth = "--set kmin=1MiB --set kmax=10MiB --set xoff=16MB --set pool=40MB";
    let told = "ecn = { kmin = '1MiB', kmax = '10MiB' }; buffer = { xoff = '16MB', pool = '40MB' }";
    all_are(Pass, &switch(&format!("all_above xoff_threshold {truth}"), told));
}

#[test]
fn a_lossy_queue_that_drops_before_kmin_shows_nothing() {
    let options = format!("{HARDWARE} other_queues_unmarked --fault marks-lossy-queue {}", sonic(10_000_000));
    all_are(Verdict::Skipped, &switch(&options, ""));
    all_are(Fail, &switch(&format!("{options} --configure lossy_limit=4MB"), ""));
}

#[rstest]
fn marks_in_a_shallow_queue_are_found_under_a_wide_ramp(
    #[values(
        nxos(10_000_000),
        curve(150_000, 1_500_000, 1.0, 10_000_000),
        curve(5_000, 200_000, 0.01, 900_000)
    )]
    curve: String,
) {
    all_are(Pass, &switch(&format!("{HARDWARE} none_below {curve}"), ""));
    all_are(Fail, &switch(&format!("{HARDWARE} none_below --fault marks-when-shallow {curve}"), ""));
}

#[rstest]
fn rare_marks_fail_no_switch_by_chance(#[values(1, 3, 6, 8)] seed: u32) {
    all_are(Pass, &switch(&format!("--seed {seed} ect1_marked {}", nxos(1_400_000)), ""));
    all_are(
        Pass,
        &switch(&format!("--seed {seed} ect1_marked {}", curve(20_000, 100_000, 0.05, 900_000)), ""),
    );
    all_are(Pass, &switch(&format!("--seed {seed} --speed 400G converges_fairly {}", nxos(4_000_000)), ""));
}

#[test]
fn a_link_that_marks_leave_mostly_idle_does_not_pass() {
    let curve = "--set kmin=1000 --set kmax=2000 --set pmax=1";
    let results = switch(&format!("ecn_does_the_work converges_fairly {curve}"), "");
    all_are(Verdict::Inconclusive, &results);
    assert!(results.iter().all(|case| case.reason.contains("so it was not congested")));
    all_are(Fail, &switch(&format!("marking_curve {curve}"), ""));
}
