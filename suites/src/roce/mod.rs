//! The RoCEv2 packet, and the transport's answers to marks, loss and repetition.

mod packets;
mod transport;

pub(crate) const CASES: &[&crate::kit::Case] = &[
    &packets::HEADERS_CASE,
    &packets::STABLE_SOURCE_PORT,
    &packets::ICRC,
    &packets::ICRC_CHECKED,
    &transport::ACCEPTS_CE,
    &transport::NAK_ON_GAP,
    &transport::DUPLICATE_NOT_EXECUTED,
    &transport::GO_BACK_N,
];
