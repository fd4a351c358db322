//! A lab rack as a testbed.
//!
//! The controller starts one agent for each port, and speaks to it over the standard input and output
//! of `ssh` or another command. [`resident`] is that agent; [`Rack`] is the controller's view of all.

pub mod doctor;
pub mod draft;
pub mod guard;
mod journal;
mod launch;
pub mod messages;
mod observer;
mod rack;
pub mod reference_nic;
pub mod resident;
mod restore;
mod session;
mod shell;
pub mod survey;
pub mod switch;

use std::path::Path;
use std::{panic, thread};

use rocecheck_core::advice::{Finding, Severity};
use rocecheck_core::text::read_small;
use rocecheck_devices::nic::NicDatabase;
use rocecheck_labfile::LabFile;

pub use self::observer::{Observation, Observer};
pub use self::rack::{Intent, Rack};
pub use self::restore::restore;

/// What is known of NICs, with the lab's own file over it.
pub fn nic_database(file: &LabFile) -> Result<NicDatabase, String> {
    let (built_in, place) = (NicDatabase::built_in(), format!("`nics` in {}", file.name));
    nic_database_with(built_in, file.nics.as_deref(), &place)
}

/// `known`, with the NIC file at `path` over it. `place` says where the user named that.
pub fn nic_database_with(
    known: NicDatabase,
    path: Option<&Path>,
    place: &str,
) -> Result<NicDatabase, String> {
    let Some(path) = path else { return Ok(known) };
    let name = path.display().to_string();
    let bytes = read_small(path).map_err(|cause| format!("cannot read {name}: {cause}; correct {place}"))?;
    known.with_file(&name, &bytes).map_err(|error| error.to_string())
}

/// Something that keeps a port or a switch from being used.
fn trouble(id: &str, message: impl Into<String>, fix: impl Into<String>) -> Finding {
    Finding::new(id, Severity::Error, message, fix)
}

/// Does `work` for all of `items` at once. It is for waiting on other machines, not for computing.
fn side_by_side<T: Send, R: Send>(
    items: impl IntoIterator<Item = T>,
    work: impl Fn(T) -> R + Sync,
) -> Vec<R> {
    thread::scope(|scope| {
        let threads: Vec<_> = items.into_iter().map(|item| scope.spawn(|| work(item))).collect();
        threads
            .into_iter()
            .map(|thread| thread.join().unwrap_or_else(|cause| panic::resume_unwind(cause)))
            .collect()
    })
}
