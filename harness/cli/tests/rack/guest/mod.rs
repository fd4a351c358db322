//! Tests on a rack of two guests.
//!
//! Its clocks are real, so on a busy machine a case may be inconclusive, and these tests accept that.
//! With `ROCECHECK_IDLE=1` they do not, and they also hold a storm's end to two seconds.

mod by_hand;
mod failures;
mod fixture;
mod guards;
mod verdicts;

use rocecheck_core::record::{CaseResult, Verdict};

fn is_idle() -> bool {
    std::env::var_os("ROCECHECK_IDLE").is_some()
}

/// Asserts that `case` came out `right`, or on a machine that may be busy inconclusive.
#[track_caller]
fn never_wrong(case: &CaseResult, right: Verdict) {
    eprintln!("{} after {} repeats: {}: {}", case.id, case.repeats, case.verdict, case.reason);
    assert!(case.verdict == right || (case.verdict == Verdict::Inconclusive && !is_idle()), "{case:?}");
}

/// A lab file's two hosts, with the program that they have.
const HOSTS: &str = "
[[host]]
name = 'a'
ssh_options = '-F ssh-config'
program = '/opt/rocecheck'
[[host]]
name = 'b'
ssh_options = '-F ssh-config'
program = '/opt/rocecheck'
";
