//! Lab files on the model: other layouts give the same verdicts, and a fault counts against the device that has it.

use std::fmt::Write;

use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;
use rocecheck_core::OUT_OF_REACH;
use rocecheck_core::record::{Kind, Verdict};
use rocecheck_model::faults;
use rstest::rstest;

use crate::support::{TestDir, case, failed, run, run_in};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Layout {
    Flat,
    Ipv6,
    Pcp,
    Routed,
}

/// The ports `p1`, `p2`… of as many hosts: on switches `sw1`, `sw2`… with `leaves` ports each, under a spine if there are
/// several, and then `pairs` on direct cables. No host can be reached.
fn lab(layout: Layout, leaves: &[usize], pairs: usize) -> String {
    let (mut text, mut count) = (String::from("format = 1\n"), 0);
    let mut port = |text: &mut String| {
        count += 1;
        let address = match layout {
            Layout::Flat | Layout::Pcp => format!("10.0.0.{count}/24"),
            Layout::Ipv6 => format!("fd00::{count}/64"),
            Layout::Routed => format!("10.0.{count}.1/31"),
        };
        let trust = if layout == Layout::Pcp { "expect.qos.trust = 'pcp'" } else { "" };
        writeln!(text, "[[host]]\nname = 'h{count}'\ncommand = ['false']").unwrap();
        writeln!(text, "[[port]]\nname = 'p{count}'\nhost = 'h{count}'\ninterface = 'eth1'\naddress = '{address}'\n{trust}").unwrap();
        format!("p{count}")
    };
    let cable = |text: &mut String, near: &str, far: &str| {
        writeln!(text, "[[cable]]\nends = ['{near}', '{far}']\nspeed = '25G'").unwrap()
    };
    for (number, &ports) in (1..).zip(leaves) {
        writeln!(text, "[[switch]]\nname = 'sw{number}'").unwrap();
        for own in 1..=ports {
            let near = port(&mut text);
            cable(&mut text, &near, &format!("sw{number}:Ethernet{own}"));
        }
        if leaves.len() > 1 {
            cable(&mut text, &format!("sw{number}"), "spine");
        }
    }
    for _ in 0..pairs {
        let ends = [port(&mut text), port(&mut text)];
        cable(&mut text, &ends[0], &ends[1]);
    }
    text + if leaves.len() > 1 { "[[switch]]\nname = 'spine'\ntested = false\n" } else { "" }
}

#[rstest]
#[case::pause("sw1", "pfc::pause_follows_quanta", "pause-too-short")]
#[case::pause_of_a_nic("p5", "pfc::pause_follows_quanta", "pause-too-short")]
#[case::cnp_interval("p1", "cnp::min_interval", "hidden-cnp-interval")]
#[case::rate_reduction("p1", "dcqcn::rate_reduction", "shallow-cut")]
#[case::watchdog("sw1", "watchdog::fires", "no-watchdog")]
fn the_headline_checks_reach_the_same_verdicts_in_every_layout(
    #[case] device: &str,
    #[case] id: &str,
    #[case] fault: &str,
) {
    for layout in [Layout::Flat, Layout::Ipv6, Layout::Pcp, Layout::Routed] {
        for (flag, right) in
            [(String::new(), Verdict::Pass), (format!("--fault {fault}@{device}"), Verdict::Fail)]
        {
            let run = run(&lab(layout, &[4], 1), &format!("--device {device} {flag} {id}"));
            let result = case(&run, device, id);
            assert_eq!(result.verdict, right, "{layout:?} {flag}: {}", result.reason);
            assert_eq!(result.variant, if layout == Layout::Ipv6 { "ipv6" } else { "ipv4" });
        }
    }
}

#[test]
fn one_bad_port_of_a_switch_is_named_and_outlasts_another_profile() {
    let (dir, id) = (TestDir::new(), "pfc::pause_follows_quanta");
    let first =
        run_in(&dir, &lab(Layout::Flat, &[7], 0), &format!("--fault pause-too-short@sw1:Ethernet7 {id}"));
    dir.rocecheck("report run --profile lossless --out again").expect(&[1]);
    for run in [first, dir.results("again")] {
        let result = case(&run, "sw1", id);
        assert!(
            failed(&run) == ["sw1"] && result.reason.starts_with("On sw1:Ethernet7 (to p7):"),
            "{}",
            result.reason
        );
        assert_eq!(
            Vec::from_iter(result.rows.iter().map(|row| row.verdict == Verdict::Fail)),
            [false, false, false, false, false, false, true]
        );
    }
    assert!(
        dir.read("run/sw1/report.html").contains("Port by port")
            && dir.read("run/sw1/junit.xml").contains("Port: sw1:Ethernet3 (to p3): pass")
    );
}

#[test]
fn a_bad_ingress_port_is_named() {
    let run = run(
        &lab(Layout::Flat, &[6], 0),
        "--device sw1 --fault wrong-priority@sw1:p3 qos::class_selects_priority",
    );
    let reason = &run.devices[0].cases[0].reason;
    assert!(reason.starts_with("On sw1:Ethernet3 (to p3), as ingress:"), "{reason}");
}

#[rstest]
#[case("idle-shares-wasted", "ets::work_conserving")]
#[case("pauses-all-priorities", "buffer::every_class_pauses")]
#[case("pauses-when-idle", "pfc::counters_match")]
fn a_fault_of_a_tester_that_only_a_direct_cable_would_show_fails_no_switch(
    #[case] fault: &str,
    #[case] id: &str,
) {
    let run = run(&lab(Layout::Flat, &[4], 0), &format!("--device sw1 --fault {fault}@p2 {id}"));
    let result = case(&run, "sw1", id);
    assert!(
        result.verdict == Verdict::Inconclusive && result.reason.starts_with("On sw1:Ethernet2 (to p2)"),
        "{}",
        result.reason
    );
}

#[test]
fn with_two_ports_either_end_could_be_the_cause() {
    let run = run(&lab(Layout::Flat, &[], 1), "--fault dscp-loses-low-bit@p1 qos::traffic_class_sets_dscp");
    assert!(
        failed(&run) == ["p1"] && run.devices[0].cases[0].reason.contains("either end could be the cause")
    );
}

#[test]
fn quick_says_that_it_takes_a_sample_and_exclude_leaves_out_variants() {
    let run =
        run(&lab(Layout::Flat, &[9], 0), "--quick --ip both --exclude ipv4 --device sw1 pfc::pause_follows");
    let [result] = &run.devices[0].cases[..] else { panic!("{:?}", run.devices[0].cases) };
    assert!(
        result.variant == "ipv6" && result.rows.len() == 4 && result.reason.contains("a sample of its 9"),
        "{result:?}"
    );
}

#[rstest]
#[case("--testbed model --fault no-cnp@p9", "there is no reference device \"p9\"")]
#[case("--testbed model --fault no-cnp@sw1", "only a NIC can have this fault")]
#[case("--testbed model --fault no-watchdog@sw1:Ethernet9", "sw1 has no port \"Ethernet9\"")]
#[case("--fault no-cnp@p1", "add --testbed model")]
#[case("--testbed softroce", "has a lab of its own")]
#[case("--testbed model --exclude heders", "names no case or variant")]
#[case("--testbed model --exclude ::", "leaves no case")]
fn wrong_options_name_their_fix(#[case] arguments: &str, #[case] words: &str) {
    let dir = TestDir::new();
    dir.write("lab.toml", &lab(Layout::Flat, &[3], 0));
    let stderr = dir.rocecheck(&format!("run --lab lab.toml {arguments}")).expect(&[2]).stderr;
    assert!(stderr.contains(words), "{stderr}");
}

/// Draws a topology, a device and a fault for each of `seeds`. Every device gets the cases that the fault fails anywhere.
/// A fault that this lab cannot look for is drawn again.
fn blame_follows_the_fault(seeds: std::ops::Range<u64>) {
    let (all, mut wrong) = (Vec::from_iter(faults::all()), Vec::new());
    for seed in seeds {
        let mut random = Pcg64Mcg::seed_from_u64(seed);
        let layout = *[Layout::Flat, Layout::Ipv6, Layout::Pcp, Layout::Routed].choose(&mut random).unwrap();
        let leaves = Vec::from_iter((0..random.random_range(1..=2)).map(|_| random.random_range(3..=6)));
        let (ports, lab) = (leaves.iter().sum::<usize>(), lab(layout, &leaves, 0));
        let (arguments, device, run) = loop {
            let fault = all.choose(&mut random).unwrap();
            let device = match fault.kind.unwrap_or(*[Kind::Nic, Kind::Switch].choose(&mut random).unwrap()) {
                Kind::Nic => format!("p{}", random.random_range(1..=ports)),
                Kind::Switch => format!("sw{}", random.random_range(1..=leaves.len())),
            };
            let cases = fault.fails().collect::<Vec<_>>().join(" ");
            let arguments = format!("--seed {seed} --fault {}@{device} {cases}", fault.id);
            let run = run(&lab, &arguments);
            let meant = case(&run, &device, fault.caught_by.0);
            let admits = meant.verdict == Verdict::Skipped || meant.reason.contains(OUT_OF_REACH);
            if !admits || !failed(&run).is_empty() {
                break (arguments, device, run);
            }
        };
        println!("{seed}: {layout:?} {leaves:?} {arguments}: {:?}", failed(&run));
        if failed(&run) != [&device] {
            let all = run.devices.iter().flat_map(|one| one.cases.iter().map(move |case| (&one.name, case)));
            let odd = all.filter(|(name, case)| {
                if **name == device { case.verdict < Verdict::Pass } else { case.verdict == Verdict::Fail }
            });
            let odd = Vec::from_iter(
                odd.take(3)
                    .map(|(name, case)| format!("{name} {} {}: {}", case.id, case.verdict, case.reason)),
            );
            wrong.push(format!("{layout:?} {leaves:?} {arguments}: {odd:#?}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn the_right_device_is_blamed_in_a_few_drawn_topologies() {
    blame_follows_the_fault(1000..1006);
}

#[rstest]
fn the_right_device_is_blamed_in_200_drawn_topologies(#[values(0, 50, 100, 150)] first: u64) {
    blame_follows_the_fault(first..first + 50);
}
