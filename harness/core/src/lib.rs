//! The vocabulary of the harness.
//!
//! ```text
//! lab + profile → case ─ plan ─→ testbed ─ evidence ─→ judge → run record
//! ```
//!
//! Only [`store`] writes files, and only it and [`text::read_small`] read them.
//! Nothing here opens a socket or reads a clock.

pub mod advice;
pub mod analysis;
pub mod case;
pub mod compare;
pub mod document;
pub mod evidence;
pub mod file;
pub mod findings;
pub mod lab;
pub mod ledger;
pub mod limit;
pub mod metric;
pub mod needs;
mod phantom;
pub mod plan;
pub mod plot;
pub mod profile;
pub mod record;
pub mod rehearsal;
pub mod roles;
pub mod sequencer;
pub mod stats;
pub mod store;
pub mod testbed;
pub mod text;
pub mod trials;
pub mod units;
pub mod waiver;
pub mod way;
