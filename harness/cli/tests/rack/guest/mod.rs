//! Tests of a whole lab, controller included, inside one guest. Its clock counts instructions, so load on this machine
//! changes no verdict and no time.

mod acceptance;
mod by_hand;
mod failures;
mod fixture;
mod guards;
mod layouts;
mod network;
mod verdicts;

use rocecheck_core::record::{CaseResult, Verdict};

#[track_caller]
fn assert_verdict(case: &CaseResult, right: Verdict) {
    println!("{} after {} repeats: {}: {}", case.id, case.repeats, case.verdict, case.reason);
    assert_eq!(case.verdict, right, "{:?}", case.notes);
}

/// A lab file's two hosts, with the program that they have.
const HOSTS: &str = "
[[host]]
name = 'a'
program = 'rocecheck'
[[host]]
name = 'b'
program = 'rocecheck'
";
