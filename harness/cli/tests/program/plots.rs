//! A failure's plot shows the failure.

use rocecheck_core::plot::{Plot, Style};
use rocecheck_core::record::Verdict;
use rocecheck_core::store::Store;
use rstest::rstest;

use crate::support::run;

/// The plots of the first result of `id` on the model with `options`, which must have `verdict`.
fn plots(id: &str, options: &str, verdict: Verdict) -> Vec<Plot> {
    let ended = run(&format!("--testbed model {id} {options}"));
    let devices = Store::open(&ended.path("")).load_run().unwrap().devices;
    let mut cases = devices.into_iter().flat_map(|device| device.cases);
    cases.find(|case| case.id == id && case.verdict == verdict).unwrap().plots
}

/// The heights of the points of each series that has one of `styles`.
fn heights(plot: &Plot, styles: &[Style]) -> Vec<Vec<f64>> {
    let series = plot.series.iter().filter(|series| styles.contains(&series.style));
    series.map(|series| series.points.iter().map(|point| point.1).collect()).collect()
}

#[rstest]
#[case("cnp::class", "cnp-wrong-dscp")]
#[case("pfc::zero_resumes", "ignores-resume")]
#[case("dcqcn::alpha_decays", "alpha-stuck")]
#[case("dcqcn::starts_at_line_rate", "slow-start")]
#[case("ets::shares", "wrong-priority")]
fn what_was_observed_lies_beside_the_limits(#[case] id: &str, #[case] fault: &str) {
    let plot = &plots(id, &format!("--fault {fault}"), Verdict::Fail)[0];
    let limits = heights(plot, &[Style::Limit, Style::Expected]).concat();
    let mut observed = heights(plot, &[Style::Points, Style::Line]).remove(0);
    observed.sort_by(f64::total_cmp);
    let median = observed[observed.len() / 2];
    let (above, below) =
        (limits.iter().all(|limit| median > *limit), limits.iter().all(|limit| median < *limit));
    assert!(above != below, "{median} and {limits:?}");
}

#[test]
fn a_source_port_is_seen_to_wander() {
    let plot = &plots("roce::stable_source_port", "--fault source-port-wanders", Verdict::Fail)[0];
    assert!(heights(plot, &[Style::Line]).iter().any(|ports| ports.iter().any(|port| *port != ports[0])));
}

#[test]
fn probes_are_seen_to_be_dropped_before_the_earliest_detection() {
    let plot = &plots("watchdog::not_on_short_storm", "--fault watchdog-early", Verdict::Fail)[0];
    let earliest = plot.events.iter().find(|event| event.label == "earliest detection").unwrap().x;
    let dropped = plot.series.iter().find(|series| series.name == "last probes dropped").unwrap();
    assert!(dropped.points[0].0 < earliest);
}

#[test]
fn a_plot_that_would_not_show_the_failure_is_left_out() {
    assert_eq!(plots("cnp::format", "", Verdict::Pass).len(), 1);
    assert_eq!(plots("cnp::format", "--fault cnp-with-psn", Verdict::Fail).len(), 0);
}

#[rstest]
fn no_probe_arrives_before_it_was_sent(#[values("watchdog::restores", "watchdog::action")] id: &str) {
    let delays = heights(&plots(id, "", Verdict::Pass)[0], &[Style::Points]).concat();
    assert!(!delays.is_empty() && delays.iter().all(|delay| *delay >= 0.0));
}
