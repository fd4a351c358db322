//! The controller. It starts one agent on each host, and speaks to it over the standard input and output of `ssh` or
//! another command.
//!
//! The connections run on tokio. Cases are plain functions, so their threads block on it for each trial.

mod client;
mod clock;
pub mod doctor;
mod dry_runs;
pub mod emulated;
pub mod init;
pub mod job;
mod lab;
mod lab_job;
mod launch;
mod observer;
mod plan_part;
mod remote_host;
mod restore;
pub mod runner;
pub mod schedule;
mod selection;
pub mod switch;
pub mod trial;
pub mod workers;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use rocecheck_core::document::FileError;
use rocecheck_core::profile::ProfileError;
use rocecheck_core::text::read_small;
use rocecheck_devices::nic::NicDatabase;
use rocecheck_labfile::LabFile;
use tokio::runtime::{Builder, Runtime};
pub use tokio_util::sync::CancellationToken;

pub use self::client::AgentClient;
pub use self::lab::{Controller, Intent};
pub use self::launch::{Connector, Keepalive, Launcher, LinkError, Transport};
pub use self::observer::{Observation, Observer};
pub use self::remote_host::use_as_agent;
pub use self::restore::restore;
pub use self::selection::{Selection, usual_version};

/// Bad input. What cannot be reached or used is a finding instead.
#[derive(Debug, thiserror::Error)]
pub enum InputError {
    #[error("cannot read {}: {source}; correct {named_in}", path.display())]
    NicFileUnreadable { path: PathBuf, named_in: String, source: io::Error },
    #[error(transparent)]
    NicFile(#[from] FileError),
    #[error("for {device}, {source}")]
    Profile { device: String, source: ProfileError },
    #[error("{file}, line {line}: {source}")]
    NamedProfile { file: String, line: usize, source: ProfileError },
}

/// What is known of NICs, with the lab's own file over it.
pub fn nic_database(file: &LabFile) -> Result<NicDatabase, InputError> {
    nic_database_with(NicDatabase::built_in(), file.nics.as_deref(), &format!("`nics` in {}", file.name))
}

pub fn nic_database_with(
    known: NicDatabase,
    path: Option<&Path>,
    named_in: &str,
) -> Result<NicDatabase, InputError> {
    let Some(path) = path else { return Ok(known) };
    let unreadable =
        |source| InputError::NicFileUnreadable { path: path.into(), named_in: named_in.into(), source };
    Ok(known.with_file(&path.display().to_string(), &read_small(path).map_err(unreadable)?)?)
}

/// Its threads only pass messages on, so a few serve any number of agents.
static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    Builder::new_multi_thread()
        .worker_threads(4)
        .enable_all()
        .build()
        .expect("a process can start four threads")
});
