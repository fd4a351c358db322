//! Where a fault is none, because the device is set up so that it breaks no rule.

use super::Fault;
use crate::fault_flag::FaultFlag;
use crate::settings::{Scope, Settings};

/// Why `fault` breaks no rule on a correct device with `settings`.
pub(crate) fn excuse(fault: &Fault, settings: &Settings) -> Option<&'static str> {
    let (has, buffer) = (|fault_flag| settings.has(fault_flag), &settings.buffer);
    let (applies, why) = match fault.id {
        "source-port-wanders" => (has(FaultFlag::SourcePortWanders), "Packet spraying does just that."),
        "no-nak" => (has(FaultFlag::PlacesOutOfOrder), "Out-of-order placement sends no NAK."),
        "cnp-slows-all-qps" => {
            (has(FaultFlag::SharesRateLimiter), "The QPs to one address share a limiter anyway.")
        }
        "shallow-cut" => {
            (has(FaultFlag::SharesRateLimiter), "A new QP may inherit a small α from the shared limiter.")
        }
        "cnp-interval-shared" => (
            settings.cnp_scope == Scope::Port || settings.cnp_interval.0 == 0,
            "The NIC is not set to keep an interval for each QP.",
        ),
        "one-timer" | "pauses-one-class" => {
            (has(FaultFlag::SharedQueue), "There is only one lossless queue.")
        }
        "drop-action-forwards" | "watchdog-drops-uncounted" | "watchdog-keeps-upstream" => {
            (!settings.watchdog.drops, "A watchdog that is set to forward drops nothing.")
        }
        "pmax-doubled" => (
            buffer.pmax > 0.75 || buffer.kmin == buffer.kmax,
            "A step has no Pmax, and a high one cannot rise by its tolerance.",
        ),
        "never-marks-all" => (buffer.pmax == 1.0, "At a Pmax of 1 it marks every packet."),
        _ => return None,
    };
    applies.then_some(why)
}
