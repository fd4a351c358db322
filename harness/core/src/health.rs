//! The health check round each case: what the links counted that no case is about.

use crate::{Counters, Metric};

/// These show a bad link. It loses packets and pause frames, which would fail a healthy device.
pub const LINK_FAULTS: [(Metric, &str); 3] = [
    (Metric::LinkDowns, "link flap"),
    (Metric::CrcErrors, "CRC error"),
    (Metric::FecUncorrected, "uncorrected FEC block"),
];
/// Many cases overfill a queue on purpose, so these only make a note.
const DISCARDS: [(Metric, &str); 2] =
    [(Metric::RxDiscards, "ingress discard"), (Metric::TxDiscards, "egress discard")];

/// How much those counters grew, for the ports on which any did.
pub fn growth(before: &Counters, after: &Counters) -> Counters {
    let mut grown = Counters::new();
    for (port, after) in after {
        for (metric, _) in LINK_FAULTS.iter().chain(&DISCARDS) {
            let (then, now) = (before.get(port).and_then(|before| before.get(metric)), after.get(metric));
            if let Some((then, now)) = then.zip(now)
                && now > then
            {
                grown.entry(port.clone()).or_default().insert(*metric, now - then);
            }
        }
    }
    grown
}

/// A sentence that names the link faults among `growth`, if there are any.
pub(crate) fn link_faults(growth: &Counters) -> Option<String> {
    describe(growth, &LINK_FAULTS)
}

pub(crate) fn discards(growth: &Counters) -> Option<String> {
    describe(growth, &DISCARDS)
}

fn describe(growth: &Counters, metrics: &[(Metric, &str)]) -> Option<String> {
    let counted = growth.iter().flat_map(|(port, counts)| {
        metrics.iter().filter_map(move |(metric, noun)| {
            Some(format!("{port} counted {}", crate::text::plural(*counts.get(metric)?, noun)))
        })
    });
    Some(format!("During the case {}.", crate::text::first_few(counted, 8, ", ")?))
}
