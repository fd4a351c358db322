//! `index.html`.

use rocecheck_core::record::{Kind, Run, Verdict};
use rstest::rstest;

use crate::{parse, read, sample, select, texts, written};

fn index_texts(run: &Run, selector: &str) -> Vec<String> {
    texts(parse(&read(written(run), "index.html")).root(), selector)
}

fn odd_ones(run: &Run) -> Vec<String> {
    texts(select(parse(&read(written(run), "index.html")).root(), "#odd")[0], "li")
}

#[test]
fn the_odd_device_is_named_marked_and_first() {
    let html = read(written(&sample::rack(8)), "index.html");
    let document = parse(&html);
    assert_eq!(texts(select(document.root(), "#odd")[0], "li"), ["nic-05: other results in pfc"]);
    assert_eq!(texts(document.root(), ".odd"), ["✕ fail 1 of 15 differs"]);
    let links = select(select(document.root(), "tbody")[0], "a");
    assert_eq!(links[0].attribute("href"), Some("nic-05/report.html"));
    let cell = select(document.root(), ".odd")[0];
    assert_eq!(select(cell, "a")[0].attribute("href"), Some("nic-05/report.html#case-3"));
}

#[test]
fn a_skip_where_the_others_pass_is_odd_too() {
    let mut run = sample::rack(8);
    run.devices[4].cases[2].verdict = Verdict::Skipped;
    assert_eq!(odd_ones(&run), ["nic-05: other results in pfc"]);
}

#[rstest]
#[case::another_kind(|run: &mut Run| run.devices[4].kind = Kind::Switch)]
#[case::another_profile(|run: &mut Run| run.devices[4].profile.name = "other".into())]
#[case::no_majority(|run: &mut Run| drop(run.devices.drain(..3)))]
fn only_a_majority_of_peers_makes_a_device_odd(#[case] change: fn(&mut Run)) {
    let mut run = sample::rack(5);
    change(&mut run);
    assert!(index_texts(&run, ".odd").is_empty());
}

#[rstest]
#[case(0..3, "1 of 3 devices failed")]
#[case(0..1, "1 of 1 device passed")]
#[case(2..3, "Nothing was tested")]
#[case(0..0, "Nothing was tested")]
fn the_headline_counts_devices(#[case] devices: std::ops::Range<usize>, #[case] headline: &str) {
    let run = sample::run_of(sample::mixed().devices[devices].to_vec());
    assert_eq!(index_texts(&run, "h2")[0], headline);
}

#[test]
fn devices_share_their_statement_of_provenance() {
    let mut run = sample::mixed();
    run.devices[1].provenance.statement = "Another.".into();
    let shared = format!("good-nic, untested: {}", run.devices[0].provenance.statement);
    assert_eq!(index_texts(&run, ".notice"), [shared.as_str(), "bad-nic: Another."]);
}

#[test]
fn other_firmware_is_named_even_where_it_passes() {
    let mut run = sample::rack(5);
    for (device, firmware) in run.devices.iter_mut().zip(["22.39", "22.39", "22.40", "22.39", "22.31"]) {
        device.facts.extend([("Firmware".into(), firmware.into()), ("Serial".into(), device.name.clone())]);
    }
    let expected = [
        "nic-05: other results in pfc; firmware 22.31, where most have 22.39",
        "nic-03: firmware 22.40, where most have 22.39",
    ];
    assert_eq!(odd_ones(&run), expected);
}
