//! The agent that runs plans on a host, what is said to it, and the SoftRoCE testbed.

pub mod agent;
pub mod carrier;
mod link;
pub mod protocol;
pub mod softroce;
mod sys;

pub use tokio_util::sync::CancellationToken;
