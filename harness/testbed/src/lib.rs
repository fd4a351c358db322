//! The agent that runs plans on a host, what is said to it, and the SoftRoCE testbed.

pub mod agent;
mod instruments_used;
mod link;
pub mod protocol;
pub mod softroce;
mod sys;
pub mod tap_bridge;

pub use tokio_util::sync::CancellationToken;

pub use self::instruments_used::InstrumentsUsed;
