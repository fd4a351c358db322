//! Verdicts at the values that vendors ship, which are far from the model's defaults.

mod ecn;
mod nic;
mod switch;

use rocecheck_core::record::{CaseResult, Verdict};

use crate::support::run;

/// The results of a run on the model, without skips for the other kind of device. `profile` has `;` for each new line.
fn results(device: &str, options: &str, profile: &str) -> Vec<CaseResult> {
    let file = tempfile::Builder::new().suffix(".toml").tempfile().unwrap();
    std::fs::write(&file, format!("format = 1\n{}\n", profile.replace(';', "\n"))).unwrap();
    let ended =
        run(&format!("--testbed model --device {device} --profile {} {options}", file.path().display()));
    let cases = ended.results().devices.remove(0).cases.into_iter();
    cases.filter(|case| !case.reason.starts_with("The case is for")).collect()
}

fn switch(options: &str, profile: &str) -> Vec<CaseResult> {
    results("reference-switch", options, profile)
}

fn nic(options: &str, profile: &str) -> Vec<CaseResult> {
    results("reference-nic", options, profile)
}

/// Options that give a switch this curve and Xoff, and tell the cases so.
fn curve(kmin: u32, kmax: u32, pmax: f64, xoff: u32) -> String {
    format!("--configure kmin={kmin} --configure kmax={kmax} --configure pmax={pmax} --configure xoff={xoff}")
}

#[track_caller]
fn all_are(verdict: Verdict, results: &[CaseResult]) {
    let others = results.iter().filter(|case| case.verdict != verdict);
    let others: Vec<_> =
        others.map(|case| format!("{}: {}: {}", case.id, case.verdict, case.reason)).collect();
    assert!(!results.is_empty() && others.is_empty(), "expected {verdict}: {others:#?}");
}

const HARDWARE: &str = "--instruments hardware";
