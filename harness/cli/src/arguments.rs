//! The command line.

use std::path::PathBuf;

use clap::{CommandFactory, Parser, Subcommand};

use crate::commands::{bundle, *};
use crate::options::Run;
use crate::output::Format;
use crate::{Result, log, source};

const EXIT_CODES: &str = "Exit codes, the first that applies:
  2  bad input, a case in error, or nothing but skips
  1  a case failed, or the self-test found a problem
  3  a case was inconclusive, or something that a device claims went untested
  0  every case that ran passed";

/// Conformance harness for lossless RoCEv2 Ethernet: PFC, ECN, CNPs, DCQCN and the PFC watchdog.
#[derive(Debug, Parser)]
#[command(name = "rocecheck", version, after_help = EXIT_CODES)]
pub struct Arguments {
    /// What to do.
    #[command(subcommand)]
    pub command: Command,
    /// How results are printed on stdout.
    #[arg(long, global = true, value_enum, default_value_t)]
    pub format: Format,
    /// Print on stderr what the controller and the agents do. A run keeps the same in its folder, as run.log.
    #[arg(long, short, global = true)]
    pub verbose: bool,
}

/// The commands.
#[derive(Debug, Subcommand)]
pub enum Command {
    /// Run cases, and write a report for each device.
    #[command(after_help = EXIT_CODES)]
    Run(Box<Run>),
    /// List the cases.
    List {
        /// Parts of case ids; with none, every case but those of rack::.
        #[arg(value_name = "FILTER")]
        filters: Vec<String>,
    },
    /// List the faults that a reference device can be given.
    Faults {
        /// List the legal variants for --quirk instead.
        #[arg(long)]
        legal: bool,
    },
    /// List the built-in profiles, or show the values of one profile.
    Profiles {
        /// A built-in profile or a file.
        #[arg(value_name = "NAME|FILE")]
        profile: Option<PathBuf>,
    },
    /// Show that the cases catch every fault, and raise no false alarm.
    Selftest(selftest::Selftest),
    /// Find loss, pauses, congestion and DCBX mismatches in a capture.
    Analyze(analyze::Analyze),
    /// Write the reports of a stored run again, or judge it against another profile.
    Report(report::Report),
    /// Show what changed between two runs. The exit code is 1 if a pass was lost, or a failure is new or worse.
    Compare(compare::Compare),
    /// Write a lab file from what some hosts show, and from a few probes where they hear no LLDP.
    Init(init::Init),
    /// Check a lab, with the fix for each problem, and list the cases that it can run.
    Doctor(doctor::Doctor),
    /// Check a lab, run its main cases, and write all that a bug report needs, with aliases for names and addresses.
    Bundle(bundle::Bundle),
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
    ReferenceNic(reference_nic::ReferenceNic),
    /// Save counters, settings, neighbours and optical power, for `diagnose` and `lint`.
    #[command(after_help = source::EXIT_CODES)]
    Snapshot(Box<snapshot::Arguments>),
    /// Show pauses, marks, CNPs and queue depths as they change.
    #[command(after_help = source::EXIT_CODES)]
    Watch(Box<watch::Arguments>),
    /// Find out from two readings of the counters why a fabric pauses or loses packets.
    Diagnose(diagnose::Diagnose),
    /// Check the settings of hosts and switches, each by itself and against the others.
    Lint(lint::Lint),
    /// Send PFC, CE-marked packets or CNPs on an interface, for ten minutes at most.
    Inject(inject::Inject),
    /// Run QPs with a chosen class between two ports, and print their rate.
    Traffic(traffic::Traffic),
    /// Print a profile for a fleet, from the run of a known-good device.
    Baseline(baseline::Baseline),
    /// Write a run's reports and captures for a vendor or the public, with aliases for names and addresses.
    Redact(redact::Redact),
    /// Write the man pages, shell completions or a JSON Schema.
    #[command(subcommand)]
    Generate(generate::Product),
}

impl Arguments {
    pub(crate) fn run(self) -> Result<u8> {
        let format = self.format;
        // An agent sends its log to the controller.
        if !matches!(self.command, Command::Agent) {
            log::start(self.verbose);
        }
        match self.command {
            Command::Run(options) => run::run(&options, format),
            Command::List { filters } => list::list(&filters, format),
            Command::Faults { legal } => faults::faults(legal, format),
            Command::Profiles { profile } => profiles::profiles(profile.as_deref(), format),
            Command::Selftest(options) => selftest::selftest(&options, format),
            Command::Analyze(options) => analyze::analyze(&options, format),
            Command::Report(options) => report::report(&options, format),
            Command::Compare(options) => compare::compare(&options, format),
            Command::Init(options) => init::init(&options, format),
            Command::Bundle(options) => bundle::bundle(options, format),
            Command::Doctor(options) => doctor::doctor(&options, format),
            Command::Restore { lab } => restore::restore(&lab, format),
            Command::Agent => agent::serve(),
            Command::ReferenceNic(options) => reference_nic::serve(options),
            Command::Snapshot(options) => snapshot::snapshot(&options, format),
            Command::Watch(options) => watch::watch(&options, format),
            Command::Diagnose(options) => diagnose::diagnose(&options, format),
            Command::Lint(options) => lint::lint(&options, format),
            Command::Inject(options) => inject::inject(&options, format),
            Command::Traffic(options) => traffic::traffic(&options, format),
            Command::Baseline(options) => baseline::baseline(&options, format),
            Command::Redact(options) => redact::redact(&options, format),
            Command::Generate(product) => generate::generate(&product, Self::command()).map(|()| 0),
        }
    }
}
