//! Tests that boot a SoftRoCE guest.

mod captures;
mod failures;
mod verdicts;

use std::sync::LazyLock;

use crate::support::{Ended, run};

/// A time-out that is no test of speed: many guests share a few cores here.
const PATIENT: &str = "--guest-timeout 900s";

fn softroce(options: &str) -> Ended {
    run(&format!("{PATIENT} {options}"))
}

/// Every case on all four devices, run once for the tests that only read it.
static FULL_RUN: LazyLock<Ended> = LazyLock::new(|| softroce(""));
