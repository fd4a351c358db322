//! What is known of vendors' NICs and switches, and the state of a device as a value. Nothing here does I/O.

pub mod dcb;
pub mod lab_terms;
pub mod nic;
pub mod snapshot;
pub mod switch;
pub mod text;
