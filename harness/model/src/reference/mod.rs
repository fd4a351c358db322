//! The two reference devices.

mod behaviour;
pub mod draw;
mod lab;
mod parameters;

use rocecheck_core::record::Kind;

pub use self::behaviour::{Alterations, Behaviour};
pub use self::lab::Site;
pub use self::parameters::OF_HOSTS;

/// The reference NIC's name.
pub const NIC: &str = "reference-nic";
/// The reference switch's name.
pub const SWITCH: &str = "reference-switch";

/// The names of the reference devices of one kind, or of both.
pub fn devices_of(kind: Option<Kind>) -> &'static [&'static str] {
    match kind {
        Some(Kind::Nic) => &[NIC],
        Some(Kind::Switch) => &[SWITCH],
        None => &[NIC, SWITCH],
    }
}
