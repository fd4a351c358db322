//! The agent that runs plans on a host, what is said to it, and the SoftRoCE testbed.

pub mod agent;
pub mod carrier;
mod instruments_used;
mod link;
pub mod protocol;
pub mod softroce;
mod sys;

pub use tokio_util::sync::CancellationToken;

pub use self::instruments_used::InstrumentsUsed;
