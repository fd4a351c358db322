//! `snapshot` and `watch`, which read a live fabric and change nothing.

mod prometheus;
mod rates;
mod snapshot;
mod source;
mod stream;
mod view;
mod watch;

use clap::Subcommand;

use crate::Failure;
use crate::arguments::Format;

const EXIT_CODES: &str = "Exit codes, the first that applies:
  2  bad input, or no port could be read
  1  a host, a switch or a named interface could not be read
  0  all were read";

/// `snapshot` and `watch`, which read a live fabric and change nothing.
#[derive(Debug, Subcommand)]
pub enum Command {
    /// Save counters, settings, neighbours and optical power, for `diagnose` and `lint`.
    #[command(after_help = EXIT_CODES)]
    Snapshot(Box<snapshot::Arguments>),
    /// Show pauses, marks, CNPs and queue depths as they change.
    #[command(after_help = EXIT_CODES)]
    Watch(Box<watch::Arguments>),
}

/// Runs one of them, and gives the exit code.
pub fn run(command: &Command, format: Format) -> Result<u8, Failure> {
    match command {
        Command::Snapshot(arguments) => snapshot::snapshot(arguments, format),
        Command::Watch(arguments) => watch::watch(arguments, format),
    }
}
