//! `inject` and `traffic`, for work by hand.

mod frames;
mod inject;
mod throughput;
mod traffic;

use clap::Subcommand;
use rocecheck_core::advice::Finding;
use rocecheck_core::text::printable;

use crate::Failure;
use crate::arguments::Format;

/// `inject` and `traffic`, for work by hand.
#[derive(Debug, Subcommand)]
pub enum Command {
    /// Send PFC, CE-marked packets or CNPs on an interface, for ten minutes at most.
    Inject(inject::Inject),
    /// Run QPs with a chosen class between two ports, and print their rate.
    Traffic(traffic::Traffic),
}

/// Runs one of them, and gives the exit code.
pub fn run(command: &Command, format: Format) -> Result<u8, Failure> {
    match command {
        Command::Inject(arguments) => inject::inject(arguments, format),
        Command::Traffic(arguments) => traffic::traffic(arguments, format),
    }
}

/// One line for each label and its text.
fn rows(rows: &[(&str, String)]) -> String {
    rows.iter().map(|(label, text)| format!("{label:<12}{}\n", printable(text))).collect()
}

/// What keeps a port from being used, as an error.
fn refusal(finding: &Finding) -> Failure {
    Failure(format!("{} {}", finding.message, finding.fix))
}
