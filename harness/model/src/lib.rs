//! The reference NIC and switch as state machines without I/O, their faults, and a testbed that
//! runs them in virtual time.
//!
//! A [`Fabric`] joins the devices by a lab's cables. [`ModelTestbed`] drives it with simulated hosts;
//! the SoftRoCE testbed drives the same fabric from TAP devices, behind real rxe QPs.

mod fabric;
mod fault_flag;
pub mod faults;
mod forwarding;
mod frame;
mod host;
mod medium;
mod nic;
pub mod observe;
mod port;
mod port_counters;
pub mod reference;
mod settings;
mod switch;
mod testbed;

pub use fabric::Fabric;
pub use frame::Frame;
pub use testbed::ModelTestbed;

/// The generator behind every random choice. Its sequence is fixed, so a seed repeats a run.
type Random = rand_pcg::Pcg64Mcg;
