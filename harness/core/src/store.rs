//! The run folder. A finished case is written at once and atomically, so a run that dies loses no result.
//!
//! ```text
//! run.json                            the run, with every case as not yet run
//! waivers.toml                        the waivers that the run was given, if any
//! DEVICE/evidence/CASE/result.json    the verdict; it replaces the entry in run.json
//! DEVICE/evidence/CASE/trials.json    setup, plans and evidence
//! DEVICE/evidence/CASE/*.pcapng       the captures
//! ```

use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};

use rocecheck_frames::capture;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::case::Outcome;
use crate::record::{CaseResult, FORMAT, Run, SkipKind, Verdict};
use crate::roles::Setup;
use crate::text::file_name;
use crate::trials::{Trial, Void};

const RUN: &str = "run.json";
const WAIVERS: &str = "waivers.toml";

/// Why a run folder cannot be written or read.
#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    /// The folder holds something already.
    #[error("{} is not empty, and a run never overwrites anything; remove it, or name another folder with --out", .0.display())]
    Occupied(PathBuf),
    /// A file cannot be written.
    #[error("cannot write {}: {}; check the permissions and the free space, or name another folder with --out", .0.display(), .1)]
    Write(PathBuf, io::Error),
    /// A file is missing or damaged.
    #[error("cannot read {}: {}; name a whole folder that `rocecheck run` wrote", .0.display(), .1)]
    Read(PathBuf, io::Error),
    /// An archive or one of a run's files was named in place of the folder.
    #[error("{} is a file; name a run's folder, and unpack an archive first", .0.display())]
    NoFolder(PathBuf),
    /// A later release wrote the folder.
    #[error("{} has format {}, and this rocecheck reads up to format {FORMAT}; upgrade rocecheck", .0.display(), .1)]
    Newer(PathBuf, u32),
}

/// The contents of `trials.json`.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct StoredTrials {
    /// The profile and the roles.
    pub setup: Setup,
    /// The trials that were judged.
    pub trials: Vec<Trial>,
    /// The attempts that were not.
    pub void: Vec<Void>,
}

/// A run folder.
#[derive(Clone, Debug)]
pub struct Store {
    folder: PathBuf,
}

impl Store {
    /// Claims `folder`, which must be absent or empty.
    pub fn create(folder: &Path) -> Result<Self, StoreError> {
        let failed = |error| StoreError::Write(folder.into(), error);
        fs::create_dir_all(folder).map_err(failed)?;
        if fs::read_dir(folder).map_err(failed)?.next().is_some() {
            return Err(StoreError::Occupied(folder.into()));
        }
        match File::create_new(folder.join(RUN)) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                Err(StoreError::Occupied(folder.into()))
            }
            created => created.map(|_| Self::open(folder)).map_err(failed),
        }
    }

    /// A folder that an earlier run wrote. More cases may be saved into it.
    pub fn open(folder: &Path) -> Self {
        Self { folder: folder.into() }
    }

    /// Where it is.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Writes the run as it stands.
    pub fn save_run(&self, run: &Run) -> Result<(), StoreError> {
        self.write(RUN, |file| Ok(serde_json::to_writer(file, run)?))
    }

    /// Writes a finished case, and gives its result with the evidence's file names in it.
    pub fn save_case(&self, device: &str, setup: Setup, outcome: Outcome) -> Result<CaseResult, StoreError> {
        let Outcome { mut result, trials, void } = outcome;
        let folder = case_folder(device, &result);
        let mut stored = StoredTrials { setup, trials, void };
        for (name, capture) in stored.captures(&folder) {
            let frames = std::mem::take(&mut capture.frames);
            self.write(&name, |file| capture::write(file, &capture.port, &frames).map_err(io::Error::other))?;
            result.evidence.push(name);
        }
        let name = format!("{folder}/trials.json");
        self.write(&name, |file| Ok(serde_json::to_writer(file, &stored)?))?;
        result.evidence.push(name);
        self.write(&format!("{folder}/result.json"), |file| Ok(serde_json::to_writer(file, &result)?))?;
        Ok(result)
    }

    /// Whether `case` was saved with its evidence.
    pub fn has_case(&self, device: &str, case: &CaseResult) -> bool {
        self.folder.join(case_folder(device, case)).join("result.json").exists()
    }

    /// Removes what an interrupted attempt at `case` left, before the case runs again. Its entry in the
    /// saved run then stands.
    pub fn discard_case(&self, device: &str, case: &CaseResult) -> Result<(), StoreError> {
        let folder = self.folder.join(case_folder(device, case));
        // The verdict goes first, so that it never outlives its evidence.
        [fs::remove_file(folder.join("result.json")), fs::remove_dir_all(&folder)]
            .into_iter()
            .filter_map(Result::err)
            .find(|error| error.kind() != ErrorKind::NotFound)
            .map_or(Ok(()), |error| Err(StoreError::Write(folder, error)))
    }

    /// Keeps a copy of the run's file of waivers.
    pub fn save_waivers(&self, bytes: &[u8]) -> Result<(), StoreError> {
        self.write(WAIVERS, |file| file.write_all(bytes))
    }

    /// That copy, if there is one.
    pub fn waivers(&self) -> Option<PathBuf> {
        Some(self.folder.join(WAIVERS)).filter(|path| path.exists())
    }

    /// Reads the run with every case that finished.
    pub fn load_run(&self) -> Result<Run, StoreError> {
        #[derive(Deserialize)]
        struct Version {
            format: u32,
        }
        if self.folder.is_file() {
            return Err(StoreError::NoFolder(self.folder.clone()));
        }
        let Version { format } = self.read(RUN)?;
        if format > FORMAT {
            return Err(StoreError::Newer(self.folder.clone(), format));
        }
        let mut run: Run = self.read(RUN)?;
        for device in &mut run.devices {
            for case in &mut device.cases {
                if self.has_case(&device.name, case) {
                    *case = self.read(&format!("{}/result.json", case_folder(&device.name, case)))?;
                }
                if case.verdict == Verdict::Skipped {
                    case.skip.get_or_insert_with(|| kind_of_skip(&case.reason));
                }
            }
        }
        run.find_untested();
        Ok(run)
    }

    /// Reads the plans and the evidence of a case, captures included.
    pub fn load_trials(&self, device: &str, case: &CaseResult) -> Result<StoredTrials, StoreError> {
        let folder = case_folder(device, case);
        let mut stored: StoredTrials = self.read(&format!("{folder}/trials.json"))?;
        for (name, capture) in stored.captures(&folder) {
            let path = self.folder.join(name);
            let frames = File::open(&path).and_then(|file| capture::read(file).map_err(io::Error::other));
            capture.frames = frames.map_err(|error| StoreError::Read(path, error))?;
        }
        Ok(stored)
    }

    fn read<T: DeserializeOwned>(&self, name: &str) -> Result<T, StoreError> {
        let path = self.folder.join(name);
        let value = fs::read(&path).and_then(|bytes| Ok(serde_json::from_slice(&bytes)?));
        value.map_err(|error| StoreError::Read(path, error))
    }

    fn write(
        &self,
        name: &str,
        fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<(), StoreError> {
        let path = self.folder.join(name);
        write_atomically(&path, fill).map_err(|error| StoreError::Write(path, error))
    }
}

/// Writes a file under another name and then renames it, so that nobody reads half of it.
pub fn write_atomically(path: &Path, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let partial = path.with_added_extension("partial");
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    let mut file = BufWriter::new(File::create(&partial)?);
    fill(&mut file).and_then(|()| file.flush()).and_then(|()| fs::rename(&partial, path)).inspect_err(|_| {
        // The first error is the one to report.
        let _ = fs::remove_file(&partial);
    })
}

impl StoredTrials {
    /// Each capture with the name of its file.
    fn captures<'a>(
        &'a mut self,
        folder: &'a str,
    ) -> impl Iterator<Item = (String, &'a mut crate::evidence::Capture)> {
        let valid = self.trials.iter_mut().enumerate().map(|(index, trial)| ("trial", index, trial));
        let void = self.void.iter_mut().enumerate().map(|(index, void)| ("void", index, &mut void.trial));
        valid.chain(void).flat_map(move |(kind, index, trial)| {
            trial.evidence.captures.iter_mut().map(move |capture| {
                (format!("{folder}/{kind}-{:02}-{}.pcapng", index + 1, file_name(&capture.port)), capture)
            })
        })
    }
}

/// The kind of a skip that was stored without one, as the first release did. Its reason tells.
fn kind_of_skip(reason: &str) -> SkipKind {
    if reason.contains("The case is for a") {
        SkipKind::OtherKind
    } else if reason.contains("The profile does not claim") || reason.contains("The case needs a profile") {
        SkipKind::NotClaimed
    } else {
        SkipKind::LabLacks
    }
}

fn case_folder(device: &str, case: &CaseResult) -> String {
    let parts: Vec<String> = case.id.split("::").chain([case.variant.as_str()]).map(file_name).collect();
    format!("{}/evidence/{}", file_name(device), parts.join("."))
}
