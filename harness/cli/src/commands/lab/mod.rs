//! The commands that prepare a lab and clean up after a crash, and those that run on its hosts.

mod doctor;
mod init;

use std::path::PathBuf;

use clap::{Args, Subcommand};
use rocecheck_core::advice::Finding;
use rocecheck_core::units::BitRate;
use rocecheck_labfile::LabFile;
use rocecheck_model::reference::Alterations;
use rocecheck_reports::{Terminal, findings_text};
use serde_json::json;

use crate::arguments::Format;
use crate::{Failure, output, signals, values};

/// The commands that prepare a lab and clean up after a crash.
#[derive(Debug, Subcommand)]
pub enum Command {
    /// Write a lab file from what some hosts show. It sends nothing on their ports.
    Init(init::Init),
    /// Check a lab, with the fix for each problem, and list the cases that it can run.
    Doctor(doctor::Doctor),
    /// Undo what a run that crashed has left on a lab's hosts and switches.
    Restore {
        /// The lab file.
        #[arg(long, value_name = "FILE")]
        lab: PathBuf,
    },
    /// Serve a controller over standard input and output. The other commands start this by themselves.
    #[command(hide = true)]
    Agent,
    /// Stand in for a lossless NIC on this host, to try a lab without hardware.
    #[command(hide = true)]
    ReferenceNic(ReferenceNic),
}

/// The options of `reference-nic`.
#[derive(Debug, Args)]
pub struct ReferenceNic {
    /// The TAP interface to make. Give it an address and an rxe device.
    interface: String,
    /// The TAP interface to make as its cable. Join it to a real one with tc's mirred.
    #[arg(long)]
    wire: String,
    /// The speed of its link.
    #[arg(long, default_value = "1M", value_parser = speed)]
    speed: BitRate,
    /// A fault from `rocecheck faults`; may be repeated.
    #[arg(long = "fault", value_name = "NAME")]
    faults: Vec<String>,
    /// As for `run`; may be repeated.
    #[arg(long = "set", value_name = "KEY=VALUE")]
    settings: Vec<String>,
}

fn speed(text: &str) -> Result<BitRate, String> {
    values::rate(text, 5e5..=1e8, "write a speed from 500k to 100M")
}

/// Runs one of them, and gives the exit code.
pub fn run(command: &Command, format: Format) -> Result<u8, Failure> {
    match command {
        Command::Init(options) => init::init(options, format),
        Command::Doctor(options) => doctor::doctor(options, format),
        Command::Restore { lab } => restore(&LabFile::load(lab)?, format),
        Command::Agent => Ok(rocecheck_lab::resident::serve(signals::cancellation_of_agent()?).map(|()| 0)?),
        Command::ReferenceNic(ReferenceNic { interface, wire, speed, faults, settings }) => {
            let alterations =
                Alterations { faults: faults.clone(), settings: settings.clone(), ..Alterations::default() };
            match rocecheck_lab::reference_nic::serve(interface, wire, *speed, &alterations)? {}
        }
    }
}

fn restore(file: &LabFile, format: Format) -> Result<u8, Failure> {
    let findings = rocecheck_lab::restore(file, &signals::cancellation()?);
    let unfinished = findings.iter().any(Finding::is_problem);
    let last = match (unfinished, findings.is_empty()) {
        (true, _) => "\nThe lab may not be as it was.",
        (false, true) => "Nothing was left to undo.",
        (false, false) => "\nThe lab is as it was.",
    };
    match format {
        Format::Text => output::print(&format!("{}{last}\n", findings_text(&findings, Terminal::detect())))?,
        Format::Json => output::print_json(&json!({ "findings": findings }))?,
    }
    Ok(unfinished.into())
}
