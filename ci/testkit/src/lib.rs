//! What the tests of several crates and the benchmarks share. No product code may use it.

#[cfg(feature = "agent")]
pub mod bare;
pub mod bridge;
pub mod fabric;
#[cfg(feature = "agent")]
pub mod guest;
#[cfg(feature = "agent")]
pub mod rxe;
pub mod stand_in;
pub mod veth;

pub use rocecheck_needs::needs;
