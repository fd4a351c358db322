//! The commands that write files for other programs and other people.

mod baseline;
mod redact;
mod schema;

use std::path::{Path, PathBuf};

use clap::{CommandFactory, Subcommand};
use clap_complete::Shell;

use crate::arguments::{Arguments, Format};
use crate::files::{Kind, Output};
use crate::{Failure, output};

/// The commands that write files for other programs and other people.
#[derive(Debug, Subcommand)]
pub enum Command {
    /// Print a profile for a fleet, from the run of a known-good device.
    Baseline(baseline::Baseline),
    /// Write a run's reports and captures for a vendor or the public, with aliases for names and addresses.
    Redact(redact::Redact),
    /// Write the man pages, shell completions or a JSON Schema.
    #[command(subcommand)]
    Generate(Product),
}

/// What `generate` makes.
#[derive(Debug, Subcommand)]
pub enum Product {
    /// Write a man page for the program and for each command.
    Man {
        /// The folder for them; it is made if need be.
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
    },
    /// Print the completions for a shell.
    Completions {
        /// The shell.
        shell: Shell,
    },
    /// Print the JSON Schema of a file.
    Schema {
        /// The file.
        #[arg(value_name = "FILE_KIND")]
        document: schema::Document,
    },
}

/// Runs one of them, and gives the exit code.
pub fn run(command: &Command, format: Format) -> Result<u8, Failure> {
    match command {
        Command::Baseline(options) => baseline::baseline(options, format),
        Command::Redact(options) => redact::redact(options, format),
        Command::Generate(product) => generate(product).map(|()| 0),
    }
}

fn generate(product: &Product) -> Result<(), Failure> {
    match product {
        Product::Man { out } => {
            let mut command = Arguments::command().disable_help_subcommand(true);
            command.build();
            man_pages(&command, out)
        }
        Product::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(*shell, &mut Arguments::command(), "rocecheck", &mut script);
            output::print(&String::from_utf8_lossy(&script))
        }
        Product::Schema { document } => output::print_json(&schema::of(*document)),
    }
}

fn man_pages(command: &clap::Command, folder: &Path) -> Result<(), Failure> {
    let (page, mut text) = (clap_mangen::Man::new(command.clone()), Vec::new());
    page.render(&mut text)?;
    Output::new("--out", &folder.join(page.get_filename()), Kind::ManPage, &[])?
        .write(&String::from_utf8_lossy(&text))?;
    command.get_subcommands().filter(|sub| !sub.is_hide_set()).try_for_each(|sub| man_pages(sub, folder))
}
