//! Writing and printing a run's reports.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use clap::Args;
use rocecheck_core::record::Run;
use rocecheck_core::store::Store;
use rocecheck_core::text::{file_name, printable, read_small};
use rocecheck_core::waiver::Waivers;
use rocecheck_reports::Terminal;

use crate::output::Format;
use crate::{Failure, Result, output};

/// Beyond this many devices, only the index is named.
const MOST_LISTED: usize = 8;

/// The options that shape the reports.
#[derive(Clone, Debug, Default, Args)]
pub struct PublishOptions {
    /// A TOML file of known failures and untested suites, each with a reason and an expiry date. They stay
    /// in the reports, and do not count towards the exit code.
    #[arg(long, value_name = "FILE")]
    pub waivers: Option<PathBuf>,
}

pub struct Publisher {
    waivers: Option<WaiverFile>,
    /// Whether the run's copy of its waivers is damaged, so that none apply.
    damaged: bool,
}

struct WaiverFile {
    name: String,
    bytes: Vec<u8>,
    waivers: Waivers,
}

impl Publisher {
    /// Reads the files that `options` name. Call it before any case runs.
    pub fn new(options: &PublishOptions) -> Result<Self> {
        Ok(Self { waivers: options.waivers.as_deref().map(WaiverFile::read).transpose()?, damaged: false })
    }

    /// The same for a stored `run`. Unless `options` name others, the waivers that it was given apply.
    pub fn for_stored(options: &PublishOptions, store: &Store, run: &Run) -> Result<Self> {
        let (copy, checksum) = (store.waivers(), run.launch.waivers);
        if options.waivers.is_some() || (checksum.is_none() && !copy.exists()) {
            return Self::new(options);
        }
        let changed = |cause| failure!("{} is damaged or missing: {cause}", copy.display());
        let whole = checksum.map_or(Ok(()), |checksum| checksum.verify(&copy).map_err(changed));
        let read = whole.and_then(|()| WaiverFile::read(&copy));
        if let Err(Failure(cause)) = &read {
            tell!("error: {cause}. No waiver applies; name the file with --waivers.");
        }
        Ok(Self { damaged: read.is_err(), waivers: read.ok() })
    }

    /// Makes the waivers part of `run`, so that they outlast its process.
    pub fn keep_in(&self, store: &Store, run: &mut Run) -> Result<()> {
        if let Some(file) = &self.waivers {
            run.launch.waivers = Some(store.save_waivers(&file.bytes)?);
        }
        Ok(())
    }

    /// Writes and prints the reports, and gives the exit code. The stored run stays as it is.
    pub fn render(&self, record: &mut Run, folder: &Path, format: Format) -> Result<u8> {
        self.waive(record);
        let written = rocecheck_reports::write_all(record, folder);
        print(record, format)?;
        written?;
        point_to(record, folder);
        Ok(if self.damaged { 2 } else { record.exit_code() })
    }

    /// Gives the results their waivers as they stand today, and tells of those that name no result.
    pub fn waive(&self, record: &mut Run) {
        let Some(WaiverFile { name, waivers, .. }) = &self.waivers else { return };
        let now = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
        let (today, _) = now.split_once('T').unwrap_or_default();
        for entry in waivers.apply(record, today) {
            let (line, cases) = (entry.line, [&entry.cases[..], &entry.untested].concat().join(", "));
            tell!("note: {name}, line {line}: the waiver of {cases} names no result of this run");
        }
    }
}

impl WaiverFile {
    fn read(path: &Path) -> Result<Self> {
        let name = path.display().to_string();
        let bytes = read_small(path)
            .map_err(|cause| failure!("cannot read the waivers {name}: {cause}; name a TOML file"))?;
        let rack = rocecheck_suites::rack::cases();
        let known: Vec<&str> = rocecheck_suites::cases()
            .map(|case| case.id)
            .chain(rack.iter().map(|case| case.id.as_str()))
            .collect();
        Ok(Self { waivers: Waivers::parse(&name, &bytes, &known)?, name, bytes })
    }
}

pub fn print(record: &Run, format: Format) -> Result<()> {
    output::print(&match format {
        Format::Text => rocecheck_reports::summary(record, Terminal::detect()),
        Format::Json => rocecheck_reports::results_json(record),
    })
}

pub fn point_to(record: &Run, folder: &Path) {
    let shown = |path: PathBuf| printable(&std::path::absolute(&path).unwrap_or(path).to_string_lossy());
    output::tell(&format!("\nReports: {}", shown(folder.join("index.html"))));
    if record.devices.len() <= MOST_LISTED {
        for device in &record.devices {
            let page = shown(folder.join(file_name(&device.name)).join("report.html"));
            tell!("         {page}, and junit.xml beside it");
        }
    }
}

pub fn load(folder: &Path) -> Result<Run> {
    let store = Store::open(folder);
    let mut run = store.load_run()?;
    Publisher::for_stored(&PublishOptions::default(), &store, &run)?.waive(&mut run);
    Ok(run)
}
