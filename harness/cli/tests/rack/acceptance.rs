//! The suite `rack::` on the model.

use std::cell::Cell;
use std::collections::BTreeSet;

use rand::SeedableRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand_pcg::Pcg64Mcg;
use rocecheck_core::record::{Kind, Run, Verdict};
use rocecheck_model::faults;
use rocecheck_testkit::fabric::Fabric;
use rstest::rstest;

use crate::support::{TestDir, assert_only_fail, case, failed, run, run_in};

const SMALL: Fabric = Fabric { leaves: 3, ports: 4, spines: 2, uplinks: 2 };
const BAD_PORTS: [&str; 6] =
    ["dead-link", "slow-link", "starved-host", "lossy-link", "dirty-optics", "long-detour"];

fn with(run: &Run, verdict: Verdict) -> BTreeSet<&str> {
    let cases = run.devices.iter().flat_map(|device| &device.cases);
    cases.filter(|case| case.verdict == verdict).map(|case| case.id.as_str()).collect()
}

#[rstest]
fn a_sound_fabric_passes_every_case(
    #[values("all", "mlx5", "bnxt,irdma,ionic")] instruments: &str,
    #[values("25G", "800G")] speed: &str,
) {
    let run = run(&SMALL.lab(), &format!("rack:: --instruments {instruments} --speed {speed}"));
    assert_only_fail(&run, &[]);
    assert_eq!((run.exit_code(), with(&run, Verdict::Pass).len()), (0, 8));
}

#[test]
fn each_fault_fails_its_case_and_only_on_its_device() {
    let mut caught = BTreeSet::new();
    for fault in faults::RACK {
        let device = if fault.kind == Some(Kind::Nic) { "h2p1" } else { "leaf1" };
        let run = run(&SMALL.lab(), &format!("rack:: --fault {}@{device}", fault.id));
        // A cable has two ends.
        assert_only_fail(
            &run,
            &Vec::from_iter([device].into_iter().chain((fault.id == "dead-uplink").then_some("spine0"))),
        );
        let result = case(&run, device, fault.caught_by.0);
        assert!(result.reason.contains(fault.caught_by.1), "{}: {}", fault.id, result.reason);
        assert!(fault.fails().all(|id| case(&run, device, id).verdict == Verdict::Fail), "{}", fault.id);
        caught.extend(fault.fails().map(String::from));
    }
    assert_eq!(caught, rocecheck_suites::rack::cases().into_iter().map(|case| case.id).collect());
}

#[test]
fn ports_that_are_all_equally_slow_fail_against_the_link() {
    let run = run(&Fabric::one_switch(6).lab(), "rack::throughput --fault slow-link");
    assert_eq!(failed(&run).len(), 6);
    assert!(case(&run, "h3p0", "rack::throughput").reason.contains("something that all share"));
}

#[test]
fn a_dead_link_among_equal_paths_is_named() {
    let run = run(&SMALL.lab(), "rack::uplinks --fault dead-uplink@leaf2");
    assert_only_fail(&run, &["leaf2", "spine0"]);
    let reason = &case(&run, "leaf2", "rack::uplinks").reason;
    assert!(
        reason.starts_with("The cable from leaf2:Ethernet4 to spine0:Ethernet4 carries nothing"),
        "{reason}"
    );
}

#[test]
fn without_counters_the_hosts_name_the_leaf_and_pass_no_cable() {
    let run_with = |flags| run(&SMALL.lab(), &format!("rack::uplinks --black-box {flags}"));
    let (sound, broken) = (run_with(""), run_with("--fault dead-uplink@leaf2"));
    assert!(sound.exit_code() != 0 && with(&sound, Verdict::Pass).is_empty());
    assert!(case(&sound, "leaf0", "rack::uplinks").reason.contains("nothing shows that any took the cable"));
    assert_only_fail(&broken, &["leaf2"]);
}

#[rstest]
fn a_spine_is_not_incomplete_for_having_no_hosts(
    #[values("rack::incast", "rack::all_to_all", "rack::throughput")] id: &str,
) {
    assert_eq!(run(&SMALL.lab(), &format!("{id} --speed 25G")).exit_code(), 0);
}

#[test]
fn an_incast_has_every_port_of_a_large_switch() {
    let run = run(&Fabric::one_switch(72).lab(), "rack::incast --configure pool=128MB");
    let result = case(&run, "leaf0", "rack::incast");
    assert!(result.verdict == Verdict::Pass && result.reason.contains("72 ports"), "{}", result.reason);
}

#[rstest]
#[case("marks-nothing", "paused 0.")]
#[case("ignores-pfc --fault ignores-cnp", "retransmissions")]
fn an_incast_needs_both_ecn_and_pfc(#[case] fault: &str, #[case] words: &str) {
    let run = run(&Fabric::one_switch(8).lab(), &format!("rack::incast --speed 100G --fault {fault}"));
    let result = case(&run, "leaf0", "rack::incast");
    assert!(result.verdict == Verdict::Fail && result.reason.contains(words), "{}", result.reason);
}

#[rstest]
fn bit_errors_are_named_as_loss(#[values(1, 2, 3, 4, 5)] seed: u64) {
    let flags =
        format!("rack::throughput rack::clean_links --fault bit-errors@h2p0 --speed 25G --seed {seed}");
    let run = run(&Fabric::one_switch(5).lab(), &flags);
    assert_only_fail(&run, &["h2p0"]);
    let lost = case(&run, "h2p0", "rack::clean_links").measurements[0].value.unwrap();
    assert!((0.008..0.04).contains(&lost), "{lost}");
}

#[test]
fn a_switch_is_not_blamed_for_traffic_that_a_driver_puts_on_another_class() {
    let run_with = |class| {
        run(&Fabric::one_switch(4).lab(), &format!("rack:: --speed 25G --configure forced_class={class}"))
    };
    let (astray, lossless) = (run_with(2), run_with(106));
    assert_only_fail(&astray, &[]);
    for id in ["rack::incast", "rack::all_to_all"] {
        let result = case(&astray, "leaf0", id);
        assert!(
            result.verdict == Verdict::Skipped && result.reason.contains("echo -1 >"),
            "{}",
            result.reason
        );
        assert_eq!(case(&lossless, "leaf0", id).verdict, Verdict::Pass);
    }
    assert!(case(&astray, "h0p0", "rack::throughput").reason.contains("which its QPs do not get"));
    assert_eq!([astray.exit_code(), lossless.exit_code()], [3, 0]);
}

#[rstest]
#[case("rack::reachable", None)]
#[case("rack::reachable cnp::format", Some(1))]
fn the_banner_counts_no_rack_case_among_the_default_ones(
    #[case] filters: &str,
    #[case] selected: Option<u32>,
) {
    let dir = TestDir::new();
    let selectable = run_in(&dir, &Fabric::one_switch(3).lab(), filters).selectable;
    let page = dir.read("run/h0p0/report.html");
    assert!(selectable >= rocecheck_suites::cases().count());
    assert_eq!(
        (0..3).find(|count| page.contains(&format!("{count} of {selectable} cases selected"))),
        selected
    );
}

/// Gives the most trials that a case took.
fn names_the_drawn_ports(fabric: Fabric, seed: u64) -> u32 {
    let (mut random, mut names) = (Pcg64Mcg::seed_from_u64(seed), fabric.names());
    names.shuffle(&mut random);
    let bad = Vec::from_iter(names[..=seed as usize % 8].iter().map(String::as_str));
    let flags = String::from_iter(
        bad.iter().map(|port| format!(" --fault {}@{port}", BAD_PORTS.choose(&mut random).unwrap())),
    );
    let run = run(
        &fabric.lab(),
        &format!("rack::reachable rack::throughput rack::latency rack::clean_links --seed {seed}{flags}"),
    );
    assert_only_fail(&run, &bad);
    let clean =
        run.devices.iter().filter(|device| device.kind == Kind::Nic && device.count(Verdict::Pass) == 4);
    assert_eq!(clean.count(), names.len() - bad.len());
    let trials = case(&run, bad[0], "rack::clean_links").trials;
    println!("seed {seed}: {} bad ports among {}, in {} rounds", bad.len(), names.len(), trials / 2);
    trials
}

#[test]
fn the_rounds_do_not_grow_with_the_rack() {
    let fewest = Cell::new(u32::MAX);
    for fabric in [Fabric { leaves: 1, spines: 0, ..Fabric::OF_512 }, Fabric::OF_512] {
        let trials = names_the_drawn_ports(fabric, 7);
        assert!(trials <= fewest.replace(trials).min(2 * 7), "{trials}");
    }
}

#[rstest]
fn bad_ports_among_512_are_named_in_20_draws(#[values(0, 5, 10, 15)] first: u64) {
    for seed in first..first + 5 {
        assert!(names_the_drawn_ports(Fabric::OF_512, seed) <= 2 * 9);
    }
}

#[test]
fn the_page_and_the_table_put_the_bad_port_first_and_keep_names_as_text() {
    let (dir, lab) = (
        TestDir::new(),
        Fabric::one_switch(5).lab().replace("name = 'h3p0'", "name = '=<i>'").replace("['h3p0'", "['=<i>'"),
    );
    run_in(&dir, &lab, "rack:: --fault 'slow-link@=<i>'");
    let (page, table) = (dir.read("run/rack.html"), dir.read("run/rack.csv"));
    assert!(
        !page.contains("<i>")
            && page.find("Its link is slow").is_some_and(|cause| Some(cause) < page.find("h0p0"))
    );
    assert!(dir.read("run/index.html").contains("rack.html"));
    let rows = Vec::from_iter(table.lines().map(|line| Vec::from_iter(line.split(','))));
    assert_eq!(
        (rows.len(), &rows[0][..3], &rows[4][..2]),
        (6, &["port", "verdict", "throughput"][..], &["'=<i>", "fail"][..])
    );
    assert!((rows[4][2].parse::<f64>().unwrap() - 0.4).abs() < 0.03, "{table}");
}

#[test]
fn the_terminal_of_a_large_rack_ends_with_its_bad_ports() {
    let dir = TestDir::new();
    dir.write("lab.toml", &Fabric::one_switch(20).lab());
    let ended = dir
        .rocecheck("run --lab lab.toml --testbed model rack::throughput --fault slow-link@h7p0")
        .expect(&[1]);
    let (before, last) = ended.stdout.split_once("In the rack").unwrap();
    assert!(
        before.contains("19 devices passed")
            && !before.contains("h12p0")
            && last.contains("h7p0")
            && ended.stderr.lines().count() < 8,
        "{}",
        ended.stdout
    );
}

#[test]
fn a_rack_is_loaded_only_when_that_is_asked_for() {
    let dir = TestDir::new();
    let run = run_in(&dir, &Fabric::one_switch(3).lab(), "--quick --device h0p0");
    assert!(
        run.devices[0].cases.iter().all(|case| case.suite() != "rack") && !dir.path("run/rack.html").exists()
    );
    assert!(dir.rocecheck("run --testbed model rack::").expect(&[2]).stderr.contains("add --lab"));
    assert!(
        dir.rocecheck("run --lab lab.toml --testbed model rack::thruput")
            .expect(&[2])
            .stderr
            .contains("rack::throughput")
    );
}

#[test]
fn another_profile_does_not_inherit_a_verdict() {
    let dir = TestDir::new();
    run_in(&dir, &Fabric::one_switch(3).lab(), "rack::throughput");
    dir.write("strict.toml", "format = 1\nrack.min_throughput = '99.9%'");
    dir.rocecheck("report run --profile strict.toml --out again").expect(&[3]);
    dir.rocecheck("report run --out copy").expect(&[0]);
}
