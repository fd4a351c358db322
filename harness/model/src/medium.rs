//! A cable that loses frames.

use rand::Rng;

use crate::Random;
use crate::observe::{Medium, PortCounters};
use crate::settings::CableSettings;

const FULL_FRAME: f64 = 4_096.0;

#[derive(Debug)]
pub(crate) struct Lossy(pub CableSettings, pub Random);

impl Medium for Lossy {
    fn carries(&mut self, len: usize, counts: &mut PortCounters) -> bool {
        let share = if self.0.by_length { (len as f64 / FULL_FRAME).min(1.0) } else { 1.0 };
        let is_lost = self.1.random_bool(self.0.loss * share);
        counts.crc_errors += u64::from(is_lost && self.0.corrupts);
        !is_lost
    }
}
