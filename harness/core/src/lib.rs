//! The vocabulary of the harness.
//!
//! ```text
//! lab + profile → case ─ plan ─→ testbed ─ evidence ─→ judge → run record
//! ```
//!
//! Only [`store`] writes files, and only it and [`text::read_small`] read them.
//! Nothing here opens a socket or reads a clock.

mod advice;
pub mod analysis;
mod case;
mod checks;
pub mod compare;
pub mod completion_log;
pub mod document;
mod dry_run;
mod evidence;
pub mod file;
pub mod health;
mod lab;
pub mod limit;
mod metric;
pub mod needs;
mod neighbourhood;
mod network;
mod phantom;
mod plan;
pub mod plot;
pub mod profile;
pub mod record;
mod remote_shell;
pub mod roles;
mod seeds;
pub mod sequencer;
pub mod stats;
pub mod store;
mod storm;
mod testbed;
pub mod text;
mod trials;
mod units;
pub mod waiver;

pub use self::advice::*;
pub use self::case::*;
pub use self::checks::*;
pub use self::dry_run::*;
pub use self::evidence::*;
pub use self::lab::*;
pub use self::metric::*;
pub use self::network::*;
pub use self::plan::*;
pub use self::remote_shell::*;
pub use self::seeds::*;
pub use self::storm::{LONG_STORM, Storm};
pub use self::testbed::*;
pub use self::trials::*;
pub use self::units::*;
