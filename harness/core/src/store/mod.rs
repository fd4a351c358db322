//! The run folder. A finished case is written at once and atomically, so a run that dies loses no result.
//!
//! ```text
//! run.json                            the run, with every case as not yet run
//! waivers.toml                        the waivers that the run was given, if any
//! DEVICE/evidence/CASE/result.json    the verdict; it replaces the entry in run.json
//! DEVICE/evidence/CASE/trials.json    setup, plans and evidence
//! DEVICE/evidence/CASE/*.pcapng       the captures
//! DEVICE/evidence/CASE/attempt-NN/    the last two again, for each further port or partner
//! ```

mod format1;

use std::fs::{self, File, TryLockError};
use std::io::{self, BufReader, Write};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use rocecheck_frames::capture::{self, Record};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use self::format1::Stored;
use crate::file::{self, Checksum};
use crate::record::{CaseResult, ErrorKind, FORMAT, Run, Verdict};
use crate::roles::Setup;
use crate::text::{file_name, file_name_within};
use crate::{Capture, InvalidTrial, Outcome, Trial};

pub const LOG: &str = "run.log";
const RUN: &str = "run.json";
const WAIVERS: &str = "waivers.toml";
/// No device's folder has a dot in its name.
const REPEAT: &str = ".repeat";
const RESULT: &str = "result.json";
const TRIALS: &str = "trials.json";
/// The room that a port's name has in that of a capture.
const PORT_IN_NAME: usize = 231;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("{} is not empty, and a run never overwrites anything; remove it, or name another folder with --out", .0.display())]
    Occupied(PathBuf),
    #[error("{} is in use by another rocecheck; wait until that has ended", .0.display())]
    Locked(PathBuf),
    #[error("cannot write {}: {}; check the permissions and the free space, or name another folder with --out", .0.display(), .1)]
    Write(PathBuf, io::Error),
    #[error("cannot read {}: {}; without it there is no run, so restore it, or name a folder that `rocecheck run` wrote", .0.display(), .1)]
    Read(PathBuf, io::Error),
    /// An archive or one of a run's files was named in place of the folder.
    #[error("{} is a file; name a run's folder, and unpack an archive first", .0.display())]
    NoFolder(PathBuf),
    #[error("{} has format {}, and this rocecheck reads up to format {FORMAT}; upgrade rocecheck", .0.display(), .1)]
    Newer(PathBuf, u32),
}

/// A file of one case that is damaged or missing. It costs that case, and no other.
#[derive(Debug, thiserror::Error)]
#[error("{file} is damaged or missing: {cause}")]
pub struct Damage {
    /// Its path from the run folder.
    pub file: String,
    pub cause: io::Error,
}

impl Damage {
    /// The error that takes the place of `stored`.
    pub fn instead_of(&self, stored: &CaseResult) -> CaseResult {
        CaseResult {
            verdict: Verdict::Error,
            skip: None,
            error: Some(ErrorKind::Damaged),
            reason: format!("{self}. Restore the file, or run the case again with `rocecheck run --resume`."),
            advice: None,
            measurements: Vec::new(),
            rows: Vec::new(),
            notes: Vec::new(),
            plots: Vec::new(),
            evidence: Vec::new(),
            checksums: Default::default(),
            trials: 0,
            repeats: 0,
            soak: None,
            ..stored.clone()
        }
    }
}

#[derive(Debug, PartialEq)]
pub struct StoredTrials {
    pub setup: Setup,
    pub trials: Vec<Trial>,
    pub invalid: Vec<InvalidTrial>,
    pub health: crate::evidence::Counters,
}

/// Files of evidence, each by its path from its case's folder.
pub type Files = Vec<(String, Checksum)>;

#[derive(Debug)]
pub struct Store {
    folder: PathBuf,
    /// The folder itself, locked by whoever adds cases to it.
    _lock: Option<File>,
}

impl Store {
    /// Locks `folder`, which must be absent or empty.
    pub fn create(folder: &Path) -> Result<Self, StoreError> {
        let failed = |error| StoreError::Write(folder.into(), error);
        fs::create_dir_all(folder).map_err(failed)?;
        let store = Self::lock(folder)?;
        match fs::read_dir(folder).map_err(failed)?.next() {
            Some(_) => Err(StoreError::Occupied(folder.into())),
            None => Ok(store),
        }
    }

    /// Locks a folder that an earlier run wrote, so that more cases may be saved into it.
    pub fn lock(folder: &Path) -> Result<Self, StoreError> {
        let lock = File::open(folder).map_err(|error| StoreError::Read(folder.join(RUN), error))?;
        match lock.try_lock() {
            Ok(()) => Ok(Self { folder: folder.into(), _lock: Some(lock) }),
            Err(TryLockError::WouldBlock) => Err(StoreError::Locked(folder.into())),
            Err(TryLockError::Error(error)) => Err(StoreError::Write(folder.into(), error)),
        }
    }

    pub fn open(folder: &Path) -> Self {
        Self { folder: folder.into(), _lock: None }
    }

    /// Fills a folder from [`Self::create`]. If `fill` fails, the folder is empty again for the next attempt.
    pub fn all_or_nothing<T, E>(&self, fill: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
        fill().inspect_err(|_| {
            for entry in fs::read_dir(&self.folder).into_iter().flatten().flatten() {
                // The first error is the one to report.
                let _ = fs::remove_file(entry.path()).or_else(|_| fs::remove_dir_all(entry.path()));
            }
        })
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn save_run(&self, run: &Run) -> Result<(), StoreError> {
        let run = format1::Run::store(run.clone());
        self.write(RUN, |file| Ok(serde_json::to_writer(file, &run)?)).map(drop)
    }

    /// Writes the evidence of a case's attempt `number`, counted from 1.
    pub fn save_attempt(
        &self,
        device: &str,
        case: &CaseResult,
        number: u32,
        mut stored: StoredTrials,
    ) -> Result<Files, StoreError> {
        let (folder, mut files) = (case_folder(device, case), Files::new());
        let mut save = |name: &str, fill: &dyn Fn(&mut dyn Write) -> io::Result<()>| {
            let name = in_attempt(number, name);
            let checksum = self.write(&format!("{folder}/{name}"), fill)?;
            files.push((name, checksum));
            Ok(())
        };
        for (name, capture) in stored.captures() {
            save(&name, &|file| {
                capture::write(file, &capture.port, &capture.frames).map_err(io::Error::other)
            })?;
        }
        let stored = format1::Trials::store(stored);
        save(TRIALS, &|file| Ok(serde_json::to_writer(file, &stored)?))?;
        Ok(files)
    }

    /// Writes a finished case, and gives its result with the `files` of its attempts in it.
    pub fn save_result(
        &self,
        device: &str,
        result: CaseResult,
        files: Files,
    ) -> Result<CaseResult, StoreError> {
        let folder = case_folder(device, &result);
        let evidence = files.iter().map(|(name, _)| format!("{folder}/{name}")).collect();
        let result = CaseResult { evidence, checksums: files.into_iter().collect(), ..result };
        let stored = format1::CaseResult::store(result.clone());
        self.write(&format!("{folder}/{RESULT}"), |file| Ok(serde_json::to_writer(file, &stored)?))?;
        Ok(result)
    }

    /// Removes what an interrupted attempt at `case` left, before the case runs again. Its entry in the
    /// saved run then stands.
    pub fn discard_case(&self, device: &str, case: &CaseResult) -> Result<(), StoreError> {
        let folder = self.folder.join(case_folder(device, case));
        // The verdict goes first, so that it never outlives its evidence.
        [fs::remove_file(folder.join(RESULT)), fs::remove_dir_all(&folder)]
            .into_iter()
            .filter_map(Result::err)
            .find(|error| error.kind() != io::ErrorKind::NotFound)
            .map_or(Ok(()), |error| Err(StoreError::Write(folder, error)))
    }

    /// Where a soak keeps the evidence of a repeat, until it knows whether that replaces the stored one.
    pub fn for_repeat(&self) -> Self {
        Self::open(&self.folder.join(REPEAT))
    }

    /// Replaces the evidence of `case` with that in [`Self::for_repeat`].
    pub fn adopt_repeat(&self, device: &str, case: &CaseResult) -> Result<(), StoreError> {
        self.discard_case(device, case)?;
        let [from, to] =
            [&self.folder.join(REPEAT), &self.folder].map(|store| store.join(case_folder(device, case)));
        let moved = to.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::rename(from, &to));
        moved.map_err(|error| StoreError::Write(to, error))
    }

    pub fn save_waivers(&self, bytes: &[u8]) -> Result<Checksum, StoreError> {
        self.write(WAIVERS, |file| file.write_all(bytes))
    }

    /// The first release wrote none.
    pub fn log(&self) -> Option<String> {
        fs::read(self.folder.join(LOG)).ok().map(|bytes| String::from_utf8_lossy(&bytes).into())
    }

    pub fn copy_log(&self, from: &Self) -> Result<(), StoreError> {
        from.log().map_or(Ok(()), |log| self.write(LOG, |file| file.write_all(log.as_bytes())).map(drop))
    }

    pub fn waivers(&self) -> PathBuf {
        self.folder.join(WAIVERS)
    }

    /// Reads the run with every case that finished. A case with a damaged file is an error.
    pub fn load_run(&self) -> Result<Run, StoreError> {
        #[derive(Deserialize)]
        struct Version {
            format: u32,
        }
        if self.folder.is_file() {
            return Err(StoreError::NoFolder(self.folder.clone()));
        }
        let unread = |damage: Damage| StoreError::Read(self.folder.join(RUN), damage.cause);
        let Version { format } = self.read(RUN).map_err(unread)?;
        if format > FORMAT {
            return Err(StoreError::Newer(self.folder.clone(), format));
        }
        let mut run = self.read(RUN).map(format1::Run::migrated).map_err(unread)?;
        for device in &mut run.devices {
            for case in &mut device.cases {
                let result = format!("{}/{RESULT}", case_folder(&device.name, case));
                if !case.evidence.is_empty() || self.folder.join(&result).exists() {
                    let stored = self.read(&result).map(format1::CaseResult::migrated);
                    let stored = stored.and_then(|stored| self.verified(&device.name, stored));
                    *case = stored.unwrap_or_else(|damage| damage.instead_of(case));
                }
            }
        }
        run.find_untested();
        Ok(run)
    }

    /// `case`, if its evidence is whole. The first release stored no checksums, so there it must be readable.
    fn verified(&self, device: &str, case: CaseResult) -> Result<CaseResult, Damage> {
        if case.checksums.is_empty() {
            self.load_attempt(device, &case, 1)?;
        }
        for (name, checksum) in &case.checksums {
            let file = format!("{}/{name}", case_folder(device, &case));
            checksum.verify(&self.folder.join(&file)).map_err(|cause| Damage { file, cause })?;
        }
        Ok(case)
    }

    /// Reads the plans and the evidence of a case's attempt `number`, captures included.
    pub fn load_attempt(&self, device: &str, case: &CaseResult, number: u32) -> Result<StoredTrials, Damage> {
        let path = |name: &str| format!("{}/{}", case_folder(device, case), in_attempt(number, name));
        let mut stored = self.read(&path(TRIALS)).map(format1::Trials::load)?;
        for (name, capture) in stored.captures() {
            capture.frames = self.read_capture(path(&name))?;
        }
        Ok(stored)
    }

    fn read_capture(&self, file: String) -> Result<Vec<Record>, Damage> {
        let opened = File::open(self.folder.join(&file));
        let frames =
            opened.and_then(|opened| capture::read(BufReader::new(opened)).map_err(io::Error::other));
        frames.map_err(|cause| Damage { file, cause })
    }

    fn read<T: DeserializeOwned>(&self, name: &str) -> Result<T, Damage> {
        let value = fs::read(self.folder.join(name)).and_then(|bytes| Ok(serde_json::from_slice(&bytes)?));
        value.map_err(|cause| Damage { file: name.into(), cause })
    }

    fn write(
        &self,
        name: &str,
        fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<Checksum, StoreError> {
        let path = self.folder.join(name);
        file::replace(&path, fill).map_err(|error| StoreError::Write(path, error))
    }
}

impl StoredTrials {
    /// The evidence in `outcome`.
    pub fn of(setup: Setup, Outcome { trials, invalid, health, .. }: Outcome) -> Self {
        Self { setup, trials, invalid, health }
    }

    /// Reads a `trials.json`. The captures have no frames yet.
    pub fn parse(json: &[u8]) -> serde_json::Result<Self> {
        serde_json::from_slice(json).map(format1::Trials::load)
    }

    /// Each capture with the name of its file.
    pub fn captures(&mut self) -> impl Iterator<Item = (String, &mut Capture)> {
        let valid = self.trials.iter_mut().enumerate().map(|(index, trial)| ("trial", index, trial));
        let invalid =
            self.invalid.iter_mut().enumerate().map(|(index, invalid)| ("void", index, &mut invalid.trial));
        valid.chain(invalid).flat_map(|(kind, index, trial)| {
            trial.evidence.captures.iter_mut().map(move |capture| {
                let port = file_name_within(&capture.port, PORT_IN_NAME);
                (format!("{kind}-{:02}-{port}.pcapng", index + 1), capture)
            })
        })
    }
}

/// The numbers of the attempts whose evidence is stored with `case`.
pub fn attempts(case: &CaseResult) -> RangeInclusive<u32> {
    1..=case.evidence.iter().filter(|path| path.ends_with(TRIALS)).count() as u32
}

/// The path of an attempt's file `name` from its case's folder.
pub fn in_attempt(number: u32, name: &str) -> String {
    if number == 1 { name.into() } else { format!("attempt-{number:02}/{name}") }
}

pub fn case_folder(device: &str, case: &CaseResult) -> String {
    let parts: Vec<String> = case.id.split("::").chain([case.variant.as_str()]).map(file_name).collect();
    format!("{}/evidence/{}", file_name(device), parts.join("."))
}
