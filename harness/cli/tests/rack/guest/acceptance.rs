//! The suite `rack::`, scenarios and soaks on real rxe ports and Linux bridges.

use std::process::Stdio;

use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;
use rocecheck_core::record::{Kind, Verdict};
use rocecheck_testkit::bridge::{lab, reshape, shaped};
use rstest::rstest;

use super::fixture::shell;
use super::network::{enter, run};
use crate::support::{assert_only_fail, case, wait_until};

const SCENARIO: &str = include_str!("../../../../../docs/examples/ring.toml");

#[rstest]
fn a_slow_and_a_lossy_port_among_eight_are_named(#[values(1, 2, 3, 4, 5)] seed: u64) {
    let Some(dir) = enter(&shaped(8)) else { return };
    dir.write("lab.toml", &lab(&[8]));
    let mut random = Pcg64Mcg::seed_from_u64(seed);
    let mut numbers = [1, 2, 3, 4, 5, 6, 7, 8];
    numbers.shuffle(&mut random);
    let [slow, lossy, ..] = numbers;
    let (share, loss) = (random.random_range(0.3..=0.7), random.random_range(1.0..=3.0));
    println!("p{slow} runs at {share:.2} of its speed, and p{lossy} loses {loss:.1}%");
    shell(&reshape(slow, &format!("rate {:.0}kbit", 1e4 * share)));
    shell(&reshape(lossy, &format!("rate 10mbit loss {loss:.1}%")));
    let (run, [slow, lossy]) = (run(&dir, "run", "rack::"), [slow, lossy].map(|number| format!("p{number}")));
    assert_only_fail(&run, &[&slow, &lossy]);
    assert_eq!(
        run.devices
            .iter()
            .filter(|device| device.kind == Kind::Nic && device.count(Verdict::Pass) == 5)
            .count(),
        6
    );
    let speed = case(&run, &slow, "rack::throughput");
    assert!(
        speed.reason.starts_with("Its link is slow, and loses nothing.")
            && (speed.measurements[0].value.unwrap() - share).abs() < 0.05
    );
    assert_eq!(
        [&slow, &lossy].map(|port| case(&run, port, "rack::clean_links").verdict),
        [Verdict::Pass, Verdict::Fail]
    );
    let row = dir.read("run/rack.csv").lines().find(|line| line.starts_with(&lossy)).unwrap().to_owned();
    assert!(row.contains("It loses") || row.contains("loss 0.0"), "{row}");
}

#[test]
fn a_sound_bridge_of_eight_is_accepted() {
    let Some(dir) = enter(&shaped(8)) else { return };
    dir.write("lab.toml", &lab(&[8]));
    let run = run(&dir, "run", "rack::");
    assert_eq!(
        (run.exit_code(), run.devices.iter().map(|device| device.count(Verdict::Pass)).sum::<usize>()),
        (0, 8 * 5 + 2)
    );
}

#[test]
fn two_bridges_need_their_uplink() {
    let second = "ip -n sw link add br1 up type bridge mcast_snooping 0; for n in 3 4; do ip -n sw link set s$n master br1; done";
    let Some(dir) = enter(&format!("{}\n{second}", shaped(4))) else { return };
    dir.write("lab.toml", &lab(&[2, 2]));
    let without = run(&dir, "without", "rack::reachable rack::uplinks");
    assert_only_fail(&without, &["sw1", "sw2"]);
    assert!(
        without.exit_code() == 1
            && case(&without, "sw1", "rack::uplinks")
                .reason
                .starts_with("The cable from sw1 to sw2 carries nothing")
    );
    shell(
        "ip -n sw link add u0 up master br0 type veth peer name u1; ip -n sw link set u1 up master br1; sleep 3",
    );
    let with = run(&dir, "with", "rack::reachable rack::uplinks");
    assert_eq!((with.exit_code(), case(&with, "sw2", "rack::uplinks").verdict), (0, Verdict::Pass));
}

#[test]
fn the_example_scenario_passes_until_a_port_loses_packets() {
    let Some(dir) = enter(&shaped(3)) else { return };
    dir.write("lab.toml", &lab(&[3]));
    dir.write("ring.toml", SCENARIO);
    let sound = run(&dir, "sound", "--scenario ring.toml");
    assert_eq!((sound.exit_code(), sound.devices[0].count(Verdict::Pass)), (0, 2));
    shell(&reshape(2, "rate 10mbit loss 3%"));
    assert_eq!(run(&dir, "lossy", "--scenario ring.toml").exit_code(), 1);

    // Its last packets are lost as often as any, and only a timeout recovers those.
    let traffic = |options: &str| {
        dir.rocecheck(&format!("traffic p1 p2 --format json --duration 5s {options}")).expect(&[0]).json()
    };
    assert_eq!(traffic("--size 1KiB --window 1 --count 300")["messages"], 300);
    let latency = traffic("--latency --size 1000 --count 300");
    let [median, p99] = ["median", "p99"].map(|name| latency[name].as_f64().unwrap());
    assert!(
        latency["round_trips"] == 300 && (1.6e-3..4e-3).contains(&median) && p99 > 10.0 * median,
        "{latency}"
    );
}

#[test]
fn a_soak_outlasts_a_link_that_goes_down_and_reports_it() {
    let Some(dir) = enter(&shaped(4)) else { return };
    dir.write("lab.toml", &lab(&[4]));
    let mut soak = dir
        .command("run --lab lab.toml --out run rack::reachable --duration 60s")
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    wait_until("a repeat is stored", || dir.read("run/run.json").contains("\"verdicts\""));
    shell("ip -n sw link set s3 down; sleep 25; ip -n sw link set s3 up");
    assert_eq!(soak.wait().unwrap().code(), Some(1));
    let run = dir.results("run");
    assert_only_fail(&run, &["p3"]);
    let result = case(&run, "p3", "rack::reachable");
    let events = &result.soak.as_ref().unwrap().events;
    assert!(
        result.reason.starts_with("The verdict changed") && events.last().unwrap().verdict == Verdict::Pass,
        "{result:?}"
    );
}
