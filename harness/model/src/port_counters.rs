//! Everything that a port counts. A run sees a few of these; a diagnosis sees them all.

use rocecheck_core::Time;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PriorityCounters {
    pub rx_packets: u64,
    pub rx_bytes: u64,
    pub tx_packets: u64,
    pub tx_bytes: u64,
    /// Packets that found no room on arrival.
    pub rx_discards: u64,
    /// Packets that the egress queue refused.
    pub tx_discards: u64,
    pub pfc_received: u64,
    pub pfc_sent: u64,
    pub paused: Time,
    /// The time for which the peer was held paused.
    pub pausing: Time,
    /// Packets that a switch changed to CE.
    pub marked: u64,
    /// Bytes in a switch's egress queue now.
    pub queued: u64,
    pub watchdog_fired: u64,
    pub watchdog_dropped: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PortCounters {
    pub queues: [PriorityCounters; 8],
    pub pause_received: u64,
    pub pause_sent: u64,
    /// PAUSE and PFC frames, whatever they ask.
    pub control_received: u64,
    pub fec_corrected: u64,
    /// Frames lost to errors that FEC could not correct.
    pub crc_errors: u64,
    pub ce_received: u64,
    pub cnp_sent: u64,
    pub cnp_handled: u64,
    pub cnp_ignored: u64,
    pub naks_sent: u64,
    pub naks_received: u64,
    pub timeouts: u64,
    /// Times that it stopped pausing although it was still stalled.
    pub storms_prevented: u64,
}
