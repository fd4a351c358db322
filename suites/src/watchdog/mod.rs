//! The PFC watchdog of a switch, seen from the traffic alone.

mod detection;
mod limits;
mod reach;
mod restoration;
mod restraint;
mod storm;

pub(crate) use self::limits::Timers;
use crate::kit::*;

pub(crate) const CASES: &[&Case] = &[
    &detection::FIRES,
    &restoration::RESTORES,
    &restoration::RESTORES_UNDER_RESUMES,
    &restraint::NOT_ON_SHORT_STORM,
    &restraint::NOT_ON_SPARSE_PAUSES,
    &reach::ACTION,
    &reach::RELEASES_UPSTREAM,
    &reach::SPARES_OTHER_QUEUES,
    &reach::SEVERAL_PORTS,
    &reach::COUNTERS_MATCH,
];

pub(crate) const WATCHDOG: Need = Need::Claim(keys::WATCHDOG);
pub(crate) const TIMERS: [Need; 3] = [
    Need::Value(keys::DETECTION_TIME.name),
    Need::Value(keys::RESTORATION_TIME.name),
    Need::Value(keys::WATCHDOG_POLL.name),
];
const NEEDS: &[Need] =
    &[SWITCH, PFC, WATCHDOG, TIMERS[0], TIMERS[1], TIMERS[2], Need::Value(keys::WATCHDOG_ACTION.name)];
const ADVICE: &str =
    "Check that the watchdog runs on this port and priority, and its timers and polling interval.";
