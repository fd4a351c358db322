//! Finds out why a fabric pauses or loses packets, from its captures, counters and configurations.

pub mod capture;
pub mod counters;
pub mod lint;
