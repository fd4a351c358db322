//! Switches and hosts together: congestion control at work, and pauses that travel.

mod backpressure;
mod incast;
mod start;

pub(crate) const CASES: &[&crate::kit::Case] = &[
    &incast::ECN_DOES_THE_WORK,
    &incast::CONVERGES_FAIRLY,
    &start::SIMULTANEOUS_START,
    &backpressure::VICTIM_FLOW,
    &backpressure::PAUSE_SPREADS,
    &backpressure::DEADLOCK_BROKEN,
];
