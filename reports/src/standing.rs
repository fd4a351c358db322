//! How a device stands as a whole, and what that covers.

use std::fmt;

use rocecheck_core::record::{CaseResult, DeviceResult, Run, SkipKind, Verdict};

use crate::digest::{distinct, is_interrupted};

/// A colour, by the name of its class in the pages, and the sign beside it, so that colour is never the only cue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Look(&'static str, &'static str);

impl Look {
    pub const WAIVED: Self = Self("waived", "~");

    pub fn sign(&self) -> &'static str {
        self.1
    }
}

impl fmt::Display for Look {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}

pub trait Looks {
    fn look(&self) -> Look;
}

impl Looks for Verdict {
    fn look(&self) -> Look {
        let sign = match self {
            Self::Fail => "✕",
            Self::Error => "!",
            Self::Inconclusive => "?",
            Self::Pass => "✓",
            Self::Skipped => "○",
        };
        Look(self.name(), sign)
    }
}

impl Looks for CaseResult {
    fn look(&self) -> Look {
        if self.is_waived() { Look::WAIVED } else { self.verdict.look() }
    }
}

/// How a device stands as a whole, the most urgent first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Standing {
    Failed,
    Error,
    Interrupted,
    Inconclusive,
    /// Whatever ran passed, and not all that is claimed was tested. A waiver does not change that.
    Incomplete,
    /// Each of its failures is known, and waived.
    Waived,
    Passed,
    NotTested,
}

impl Standing {
    pub fn of(device: &DeviceResult) -> Self {
        let incomplete = (!device.untested.is_empty()).then_some(Self::Incomplete);
        device.cases.iter().map(Self::of_case).chain(incomplete).min().unwrap_or(Self::NotTested)
    }

    /// How a device with only `case` would stand.
    pub fn of_case(case: &CaseResult) -> Self {
        match case.verdict {
            Verdict::Fail if case.is_waived() => Self::Waived,
            Verdict::Fail => Self::Failed,
            Verdict::Error if is_interrupted(case) => Self::Interrupted,
            Verdict::Error => Self::Error,
            Verdict::Inconclusive => Self::Inconclusive,
            Verdict::Pass => Self::Passed,
            Verdict::Skipped => Self::NotTested,
        }
    }

    pub fn headline(self) -> &'static str {
        match self {
            Self::Failed => "Failed",
            Self::Error => "Error",
            Self::Interrupted => "Interrupted",
            Self::Inconclusive => "Inconclusive",
            Self::Incomplete => "Incomplete",
            Self::Waived => "Waived",
            Self::Passed => "Passed",
            Self::NotTested => "Not tested",
        }
    }
}

impl Looks for Standing {
    fn look(&self) -> Look {
        match self {
            Self::Failed => Verdict::Fail.look(),
            Self::Error | Self::Interrupted => Verdict::Error.look(),
            Self::Inconclusive | Self::Incomplete => Verdict::Inconclusive.look(),
            Self::Waived => Look::WAIVED,
            Self::Passed => Verdict::Pass.look(),
            Self::NotTested => Verdict::Skipped.look(),
        }
    }
}

/// `18 of 90 cases selected`, unless all were or none. Those of a rack and of scenarios are not among the 90.
pub fn selection(run: &Run) -> Option<String> {
    let count = |device: &DeviceResult| {
        device.cases.iter().filter(|case| !["rack", "scenario"].contains(&case.suite())).count()
    };
    let selected = run.devices.iter().map(count).max()?;
    (1..run.selectable)
        .contains(&selected)
        .then(|| format!("{selected} of {} cases selected", run.selectable))
}

/// The suites in which a case of `device` got a verdict, and its other selected suites.
pub fn coverage(device: &DeviceResult) -> [Vec<&str>; 2] {
    let suites =
        |has: fn(&&CaseResult) -> bool| distinct(device.cases.iter().filter(has).map(CaseResult::suite));
    let tested = suites(|case| !matches!(case.verdict, Verdict::Skipped | Verdict::Error));
    let mut others = suites(|case| case.skip != Some(SkipKind::OtherKind));
    others.retain(|suite| !tested.contains(suite));
    [tested, others]
}

pub fn judged_again(run: &Run) -> Option<String> {
    let profile = &run.judged_again.as_ref()?.profile;
    Some(format!(
        "The stored evidence of {} was judged again, against the profile {profile}, which was chosen afterwards.",
        run.started
    ))
}

/// The sentences that stand above a summary.
pub fn caveats(run: &Run) -> impl Iterator<Item = String> {
    selection(run).map(|line| line + ".").into_iter().chain(judged_again(run))
}
