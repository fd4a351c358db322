//! The commands of `rocecheck`, and the runner behind them. The library exists for the project's own tests.

pub mod arguments;
mod commands;
mod files;
mod hosts;
pub mod job;
mod lab_job;
mod output;
mod publish;
pub mod runner;
mod signals;
pub mod site;
mod values;
mod workers;

use std::env;
use std::process::ExitCode;

use clap::Parser;
use rocecheck_core::text::printable;

use self::arguments::{Arguments, Command};

/// Why a command could not do its work. The text names the cause and the fix.
#[derive(Debug, PartialEq, Eq)]
pub struct Failure(pub String);

impl<E: std::error::Error> From<E> for Failure {
    fn from(error: E) -> Self {
        Self(error.to_string())
    }
}

/// Runs the command line.
pub fn main() -> ExitCode {
    let Arguments { command, format } = Arguments::try_parse().unwrap_or_else(|error| {
        // The message repeats what was typed, so it is made from words that are safe to print.
        let safe =
            env::args_os().map(|word| word.to_str().map_or(word.clone(), |word| printable(word).into()));
        Arguments::try_parse_from(safe).err().unwrap_or_else(|| clap::Error::new(error.kind())).exit()
    });
    rocecheck_linux::process::raise_file_limit();
    let code = match command {
        Command::Run(run) => commands::run::run(&run, format),
        Command::List { filters } => commands::catalogue::list(&filters, format),
        Command::Faults { legal } => commands::catalogue::faults(legal, format),
        Command::Profiles { profile } => commands::catalogue::profiles(profile.as_deref(), format),
        Command::Selftest(selftest) => commands::selftest::selftest(&selftest, format),
        Command::Analyze(analyze) => commands::analyze::analyze(&analyze, format),
        Command::Report(report) => commands::report::report(&report, format),
        Command::Compare(compare) => commands::compare::compare(&compare, format),
        Command::Lab(command) => commands::lab::run(&command, format),
        Command::Live(command) => commands::live::run(&command, format),
        Command::Diagnose(command) => commands::diagnose::run(&command, format),
        Command::Lint(command) => commands::lint::run(&command, format),
        Command::ByHand(command) => commands::by_hand::run(&command, format),
        Command::Generate(command) => commands::generate::run(&command, format),
    };
    // A host or a switch that hangs may still be waited for.
    rocecheck_linux::process::end_all();
    ExitCode::from(code.unwrap_or_else(|Failure(message)| {
        output::tell(&format!("error: {}", printable(&message)));
        2
    }))
}
