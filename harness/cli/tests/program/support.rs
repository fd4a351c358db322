//! Running the program and reading what it leaves.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use rocecheck_core::record::{CaseResult, Measurement, Run, Verdict};
use tempfile::TempDir;

/// The program with the words of `line` as its arguments.
pub fn command(line: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_rocecheck"));
    command.args(shlex::split(line).unwrap()).env("COLUMNS", "400");
    command
}

/// A program that has ended, and the folder that it ran in.
pub struct Ended {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
    pub folder: TempDir,
}

impl Ended {
    pub fn new(output: Output, folder: TempDir) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            code: output.status.code().unwrap(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
            folder,
        }
    }

    pub fn of(command: &mut Command) -> Self {
        let folder = TempDir::new().unwrap();
        Self::new(command.current_dir(&folder).output().unwrap(), folder)
    }

    /// A path inside the folder of a run with `--out run`.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join("run").join(name)
    }

    pub fn results(&self) -> Run {
        let text = std::fs::read(self.path("results.json"))
            .unwrap_or_else(|_| panic!("no results: {}", self.stderr));
        serde_json::from_slice(&text).unwrap()
    }

    /// The first variant of case `id` on `device`.
    pub fn case(&self, device: &str, id: &str) -> CaseResult {
        let device = self.results().devices.into_iter().find(|found| found.name == device).unwrap();
        device.cases.into_iter().find(|case| case.id == id).unwrap()
    }

    /// The ids of the cases of `device` that ended with `verdict`.
    pub fn ids(&self, device: &str, verdict: Verdict) -> Vec<String> {
        let device = self.results().devices.into_iter().find(|found| found.name == device).unwrap();
        device.cases.into_iter().filter(|case| case.verdict == verdict).map(|case| case.id).collect()
    }

    #[track_caller]
    pub fn expect(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{}\n{}", self.stdout, self.stderr);
        self
    }
}

pub fn rocecheck(line: &str) -> Ended {
    Ended::of(&mut command(line))
}

/// The program with the words of `line`, in `folder`.
pub fn within(folder: impl AsRef<Path>, line: &str) -> Ended {
    Ended::new(command(line).current_dir(&folder).output().unwrap(), TempDir::new().unwrap())
}

/// Copies a folder with all in it.
pub fn copy(from: impl AsRef<Path>, to: impl AsRef<Path>) {
    assert!(Command::new("cp").arg("-rT").args([from.as_ref(), to.as_ref()]).status().unwrap().success());
}

/// Every file under `folder`, by its path from there, with its contents.
pub fn files(folder: impl AsRef<Path>) -> BTreeMap<String, Vec<u8>> {
    let found =
        Command::new("find").arg(folder.as_ref()).args(["-type", "f", "-printf", "%P\\0"]).output().unwrap();
    let read = |name: &str| (name.to_owned(), std::fs::read(folder.as_ref().join(name)).unwrap());
    String::from_utf8(found.stdout).unwrap().split_terminator('\0').map(read).collect()
}

/// `rocecheck run`, into the folder `run`.
pub fn run(options: &str) -> Ended {
    rocecheck(&format!("run --out run {options}"))
}

pub fn measurement(case: &CaseResult, name: &str) -> Measurement {
    case.measurements
        .iter()
        .find(|found| found.name == name)
        .unwrap_or_else(|| panic!("no {name}: {case:?}"))
        .clone()
}

/// A file of the project.
pub fn project_file(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(name)
}

/// The values of `fields`, one row for each frame of `capture` that passes `filter`, as tshark reads them.
pub fn tshark(capture: &Path, filter: &str, fields: &[&str]) -> Vec<Vec<String>> {
    let mut command = Command::new("tshark");
    command
        .arg("-nr")
        .arg(capture)
        .args(["-Y", filter, "-T", "fields"])
        .args(fields.iter().flat_map(|field| ["-e", field]));
    let output = command.output().expect("tshark is needed; ci/test installs it");
    assert!(output.status.success(), "{}: {}", capture.display(), String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout)
        .unwrap()
        .lines()
        .map(|line| line.split('\t').map(String::from).collect())
        .collect()
}
