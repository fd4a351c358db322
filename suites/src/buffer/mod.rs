//! A switch's lossless buffer: its thresholds, its headroom, and many senders at once.

mod congestion;
mod headroom;
mod thresholds;

pub(crate) const CASES: &[&crate::kit::Case] = &[
    &thresholds::XOFF_THRESHOLD,
    &thresholds::XON_THRESHOLD,
    &thresholds::DYNAMIC_THRESHOLD,
    &headroom::HEADROOM_ABSORBS,
    &congestion::INCAST_LOSSLESS,
    &congestion::EVERY_CLASS_PAUSES,
    &congestion::LOSSY_NEVER_PAUSES,
];
