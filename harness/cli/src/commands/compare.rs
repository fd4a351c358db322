//! `compare`.

use std::path::PathBuf;

use clap::Args;
use rocecheck_core::compare::Comparison;
use rocecheck_core::store::Store;
use rocecheck_reports::{Terminal, comparison_page, comparison_text};

use crate::arguments::Format;
use crate::{Failure, files, output, publish};

/// The options of `compare`.
#[derive(Clone, Debug, Args)]
pub struct Compare {
    /// The earlier run's folder.
    pub before: PathBuf,
    /// The later run's folder.
    pub after: PathBuf,
    /// Also write the comparison to this file as a page.
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,
}

/// Compares two runs. The exit code is 1 on a regression.
pub fn compare(options: &Compare, format: Format) -> Result<u8, Failure> {
    let (before, after) = (Store::open(&options.before).load_run()?, publish::load(&options.after)?);
    let comparison = Comparison::of(&before, &after);
    if comparison.compared == 0 && comparison.regressions() == 0 {
        return Err(Failure("no case ran in both runs; compare runs of the same devices and cases".into()));
    }
    match format {
        Format::Text => output::print(&comparison_text(&comparison, Terminal::detect())),
        Format::Json => output::print_json(&comparison),
    }?;
    if let Some(path) = &options.html {
        files::write_page(path, &comparison_page(&before, &after, &comparison)?)?;
    }
    Ok((comparison.regressions() > 0).into())
}
