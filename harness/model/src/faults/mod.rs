//! The fault catalogue, and the legal variety that must not be taken for a fault.
//!
//! A fault breaks one rule inside a device. It never touches evidence, and the device is judged by the
//! same profile with it as without.

mod excuses;
mod nic;
mod port;
mod quirks;
mod rack;
mod switch;

use rocecheck_core::record::Kind;
use rocecheck_core::text::{advise, suggest};

pub(crate) use self::excuses::excuse;
pub use self::quirks::{QUIRKS, TRUSTS_PCP};
pub use self::rack::RACK;
use crate::fault_flag::FaultFlag;
use crate::reference::OverrideError;
use crate::settings::Settings;

const NIC: Option<Kind> = Some(Kind::Nic);
const SWITCH: Option<Kind> = Some(Kind::Switch);

/// The cases that fail on a port which does not stop when it is paused.
const NEED_A_PAUSE: &[&str] = &[
    "pfc::honours_stalled_receiver",
    "dcbx::pfc_without_lldp",
    "pfc::honours_switch_pause",
    "pfc::independent_timers",
    "pfc::new_frame_replaces_timer",
    "pfc::other_priorities_flow",
    "pfc::pause_follows_quanta",
    "pfc::refresh_holds",
    "pfc::response_time",
    "pfc::zero_resumes",
    "qos::class_selects_priority",
];
/// Those but the first, which gives a port time to stop.
const NEED_A_PROMPT_PAUSE: &[&str] = NEED_A_PAUSE.split_at(1).1;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Change {
    FaultFlag(FaultFlag),
    Setting(fn(&mut Settings)),
}

#[derive(Clone, Copy, Debug)]
pub struct Fault {
    pub id: &'static str,
    /// The device that can have it; `None` for both.
    pub kind: Option<Kind>,
    pub description: &'static str,
    /// Where it was reported of a shipped device; `None` if it is synthetic.
    pub source: Option<&'static str>,
    /// The case that is meant to catch it, and words that its reason must hold.
    pub caught_by: (&'static str, &'static str),
    /// The other cases that fail on it, wherever they apply. No further case may fail.
    /// A list that several faults share may name the one above too.
    pub(crate) also_fails: &'static [&'static str],
    pub(crate) change: Change,
}

impl Fault {
    pub fn fails(&self) -> impl Iterator<Item = &'static str> {
        let meant = self.caught_by.0;
        std::iter::once(meant).chain(self.also_fails.iter().copied().filter(move |case| *case != meant))
    }

    /// Whether it lies in the transport, or in the VLAN tags. Under SoftRoCE those are the kernel's, and cannot be changed.
    pub fn needs_model(&self) -> bool {
        self.needs_tags()
            || self.caught_by.0.starts_with("rack::")
            || matches!(
                self.change,
                Change::FaultFlag(FaultFlag::ExecutesDuplicates | FaultFlag::GoesBackToZero)
            )
    }

    /// Whether it brings the variant [`TRUSTS_PCP`] with it.
    pub fn needs_tags(&self) -> bool {
        matches!(
            self.change,
            Change::FaultFlag(FaultFlag::WrongTrust | FaultFlag::TagLosesTopBit | FaultFlag::RemarksPcp)
        )
    }
}

/// A way in which a correct device can differ. Its configuration shows what a real one's would.
#[derive(Clone, Copy, Debug)]
pub struct Quirk {
    pub id: &'static str,
    /// The device that can have it; `None` for both.
    pub kind: Option<Kind>,
    pub description: &'static str,
    /// Parts of the ids of the cases that it affects.
    pub affects: &'static [&'static str],
    pub(crate) change: Change,
}

pub fn all() -> impl Iterator<Item = &'static Fault> {
    [port::FAULTS, nic::FAULTS, switch::FAULTS].into_iter().flatten()
}

pub fn fault(id: &str) -> Result<&'static Fault, OverrideError> {
    let advice = || {
        suggest(id, all().chain(RACK).map(|fault| fault.id))
            .unwrap_or_else(|| "`rocecheck faults` lists them".into())
    };
    all().chain(RACK).find(|fault| fault.id == id).ok_or_else(|| OverrideError::Unknown {
        kind: "fault",
        name: id.into(),
        advice: advice(),
    })
}

pub fn quirk(id: &str) -> Result<&'static Quirk, OverrideError> {
    let advice = || advise(id, QUIRKS.iter().map(|quirk| quirk.id));
    QUIRKS.iter().find(|quirk| quirk.id == id).ok_or_else(|| OverrideError::Unknown {
        kind: "quirk",
        name: id.into(),
        advice: advice(),
    })
}
