//! A cable that loses frames.

use rand::Rng;

use crate::Random;
use crate::observe::{Medium, PortCounters};
use crate::settings::CableSettings;

#[derive(Debug)]
pub(crate) struct Lossy(pub CableSettings, pub Random);

impl Medium for Lossy {
    fn carries(&mut self, _: usize, counts: &mut PortCounters) -> bool {
        let is_lost = self.1.random_bool(self.0.loss);
        counts.crc_errors += u64::from(is_lost && self.0.corrupts);
        !is_lost
    }
}
