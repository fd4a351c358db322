//! Scenario files, on the model.

use rocecheck_core::record::Verdict;
use rocecheck_testkit::fabric::Fabric;
use rstest::rstest;

use crate::support::{TestDir, case, failed, run_in};

const SHORT: &str = "format = 1
[[scenario]]
name = 'own'
pattern = 'ring'
duration = '1ms'
message = '32KiB'
limits.throughput = { min = '60%' }
limits.retransmissions = { max = 0 }
";

fn with(scenario: &str) -> (TestDir, String) {
    let dir = TestDir::new();
    dir.write("own.toml", scenario);
    (dir, Fabric::one_switch(4).lab())
}

#[rstest]
fn each_pattern_and_operation_passes_on_sound_ports(
    #[values(
        "'ring'",
        "'pairs'",
        "'incast'",
        "'all-to-all'",
        "'bisection'",
        "['h0p0 -> h1p0', 'h2p0->h3p0']"
    )]
    pattern: &str,
) {
    let (dir, lab) = with(
        &(SHORT.replace("'ring'", pattern).replace("1ms", "40ms")
            + "operation = ['write', 'send', 'read']\nqps = [1, 3]"),
    );
    let run = run_in(&dir, &lab, "--scenario own.toml --speed 25G");
    let troubles =
        run.devices.iter().flat_map(|device| &device.cases).filter(|case| case.verdict != Verdict::Pass);
    assert_eq!(Vec::from_iter(troubles.map(|case| (&case.id, &case.reason))), []);
    assert_eq!(
        (run.devices[3].cases.len(), run.devices[3].cases[5].id.as_str()),
        (6, "scenario::own::read::3qps")
    );
}

#[test]
fn its_results_are_cases_in_junit_waivers_and_compare() {
    let (dir, lab) = with(&SHORT.replace("'ring'", "'pairs'"));
    let run = run_in(&dir, &lab, "--scenario own.toml --fault lossy-link@h1p0");
    assert_eq!(failed(&run), ["h0p0", "h1p0"]);
    assert!(
        dir.read("run/h1p0/junit.xml").contains("<failure")
            && dir.read("run/h1p0/report.html").contains("scenario::own")
    );
    let again = case(&run, "h1p0", "scenario::own").command.replacen("rocecheck", "", 1);
    dir.rocecheck(&again).expect(&[1]);
    dir.rocecheck("run --lab lab.toml --testbed model --scenario own.toml --out good").expect(&[0]);
    dir.rocecheck("compare good run").expect(&[1]);
    dir.write(
        "waivers.toml",
        "format = 1\n[[waiver]]\ncase = 'scenario::own'\nreason = 'a known cable'\nexpires = 2999-01-01",
    );
    dir.rocecheck("report run --waivers waivers.toml").expect(&[0]);
}

#[test]
fn a_flow_that_loses_its_last_packets_goes_on_after_a_timeout() {
    let scenario = SHORT
        .replace("1ms", "400ms")
        .replace("32KiB", "1KiB")
        .replace("'ring'", "['h0p0 -> h1p0']")
        .replace("60%", "0.001%");
    let (dir, lab) = with(&scenario.replace("max = 0", "min = 1"));
    let run = run_in(&dir, &lab, "--scenario own.toml --speed 10G --fault lossy-link@h1p0");
    assert_eq!(case(&run, "h0p0", "scenario::own").verdict, Verdict::Pass);
    assert_eq!(case(&run, "h2p0", "scenario::own").verdict, Verdict::Skipped);
}

#[test]
fn a_port_that_moves_nothing_keeps_to_no_limit() {
    let (dir, lab) =
        with(&SHORT.replace("limits.throughput", "# limits.throughput").replace("'ring'", "'pairs'"));
    let run = run_in(&dir, &lab, "--scenario own.toml --fault dead-link@h3p0");
    assert!(
        failed(&run) == ["h2p0", "h3p0"] && case(&run, "h3p0", "scenario::own").reason.contains("stalls 1")
    );
}

#[rstest]
#[case("'ring'", "'rings'", "line 4", "`ring`")]
#[case("'ring'", "['h0p0 -> h9p0']", "line 4", "no port \"h9p0\"")]
#[case("'ring'", "['h0p0 -> h0p0']", "line 4", "write two ports")]
#[case("'1ms'", "'40d'", "line 5", "out of range")]
#[case("'32KiB'", "['1KiB', '1024']", "line 3", "twice")]
#[case("'32KiB'", "[]", "line 6", "empty")]
#[case("message", "mesage", "line 6", "message")]
#[case("'60%'", "60", "line 7", "out of range")]
#[case("{ max = 0 }", "{ min = 2, max = 1 }", "line 8", "swap")]
#[case("'own'", "'a/b'", "line 3", "letters")]
#[case("limits.", "# limits.", "line 2", "limits")]
#[case("format = 1", "format = 2", "line 1", "upgrade")]
fn an_error_names_the_line(
    #[case] right: &str,
    #[case] wrong: &str,
    #[case] line: &str,
    #[case] words: &str,
) {
    let (dir, lab) = with(&SHORT.replace(right, wrong));
    dir.write("lab.toml", &lab);
    let said = dir.rocecheck("run --lab lab.toml --scenario own.toml --out run").expect(&[2]).stderr;
    assert!(
        said.contains(&format!("own.toml, {line}")) && said.contains(words) && !dir.path("run").exists(),
        "{said}"
    );
}

#[rstest]
#[case("", Verdict::Skipped)]
#[case("dscp = 0", Verdict::Pass)]
fn it_runs_only_on_the_class_that_it_names(#[case] dscp: &str, #[case] verdict: Verdict) {
    let (dir, lab) = with(&format!("{SHORT}{dscp}"));
    let run = run_in(&dir, &lab, "--scenario own.toml --configure forced_class=2");
    assert_eq!(case(&run, "h0p0", "scenario::own").verdict, verdict);
}

#[rstest]
#[case("60%", "6%", 2)]
#[case("32KiB", "8KiB", 2)]
#[case("h1p0", "h2p0", 2)]
#[case("duration", "dscp = 8\nduration", 2)]
#[case("duration", "# A comment.\nduration", 0)]
fn a_run_is_not_resumed_with_another_scenario(#[case] old: &str, #[case] new: &str, #[case] code: i32) {
    let scenario = SHORT.replace("'ring'", "['h0p0 -> h1p0']");
    let (dir, lab) = with(&scenario);
    run_in(&dir, &lab, "--scenario own.toml");
    dir.write("own.toml", &scenario.replace(old, new));
    let refused =
        dir.rocecheck("run --resume run").expect(&[code]).stderr.contains("scenario::own has changed");
    assert_eq!(refused, code == 2);
}
