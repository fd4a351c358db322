//! A folder in which the program runs again and again.

use std::path::PathBuf;
use std::process::{Command, Output};
use std::time::{Duration, Instant};
use std::{fs, thread};

use rocecheck_core::record::{CaseResult, DeviceResult, Run, Verdict};
use serde_json::Value;
use tempfile::TempDir;

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_rocecheck");

pub struct TestDir(TempDir);

/// A program that has ended.
pub struct Ended {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl TestDir {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::write(self.path(name), text).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    /// The program with the words of `line`. Its copies and journals stay in this folder, and the
    /// programs in `bin` go before the system's.
    pub fn command(&self, line: &str) -> Command {
        let path = format!("{}:{}", self.path("bin").display(), std::env::var("PATH").unwrap());
        let mut command = Command::new(PROGRAM);
        command
            .args(shlex::split(line).unwrap())
            .current_dir(&self.0)
            .env("COLUMNS", "400")
            .env("PATH", path);
        command.env("XDG_STATE_HOME", self.path("state")).env("XDG_CACHE_HOME", self.path("cache"));
        command
    }

    pub fn rocecheck(&self, line: &str) -> Ended {
        self.command(line).output().unwrap().into()
    }

    pub fn results(&self, run: &str) -> Run {
        serde_json::from_str(&self.read(&format!("{run}/results.json"))).unwrap()
    }
}

impl From<Output> for Ended {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            code: output.status.code().unwrap_or(-1),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }
}

impl Ended {
    #[track_caller]
    pub fn expect(self, codes: &[i32]) -> Self {
        assert!(codes.contains(&self.code), "exit code {}\n{}\n{}", self.code, self.stdout, self.stderr);
        self
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("{}\n{}", self.stdout, self.stderr))
    }

    /// The message and the fix of each finding with this `id`.
    pub fn findings(&self, id: &str) -> Vec<String> {
        let all = self.json()["findings"].as_array().unwrap().clone();
        let text = |finding: &Value| {
            format!("{} {}", finding["message"].as_str().unwrap(), finding["fix"].as_str().unwrap())
        };
        all.iter().filter(|finding| finding["id"] == id).map(text).collect()
    }

    /// Asserts that a finding with this `id` says `words`.
    #[track_caller]
    pub fn finds(&self, id: &str, words: &str) -> &Self {
        assert!(
            self.findings(id).iter().any(|text| text.contains(words)),
            "no {id} with {words:?}:\n{}",
            self.stdout
        );
        self
    }
}

/// The first variant of case `id` on `device`.
#[track_caller]
pub fn case<'a>(run: &'a Run, device: &str, id: &str) -> &'a CaseResult {
    run.devices
        .iter()
        .find(|found| found.name == device)
        .unwrap()
        .cases
        .iter()
        .find(|case| case.id == id)
        .unwrap()
}

/// The limit is no test of speed. It only keeps a broken test from hanging.
#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(400), "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(20));
    }
}

/// Runs `arguments` on the model of `lab`, into the folder `run`.
pub fn run_in(dir: &TestDir, lab: &str, arguments: &str) -> Run {
    dir.write("lab.toml", lab);
    let ended = dir.rocecheck(&format!("run --lab lab.toml --testbed model --out run {arguments}"));
    assert!(dir.path("run/results.json").exists(), "{arguments}: {}", ended.stderr);
    dir.results("run")
}

pub fn run(lab: &str, arguments: &str) -> Run {
    run_in(&TestDir::new(), lab, arguments)
}

pub fn failed(run: &Run) -> Vec<&str> {
    run.devices
        .iter()
        .filter(|device| device.verdict() == Verdict::Fail)
        .map(|device| device.name.as_str())
        .collect()
}

/// Asserts that the devices `bad` fail, and that all others pass what they ran.
#[track_caller]
pub fn assert_only_fail(run: &Run, bad: &[&str]) {
    let is_wrong = |device: &&DeviceResult| match bad.contains(&device.name.as_str()) {
        true => device.verdict() != Verdict::Fail,
        false => device.verdict() < Verdict::Pass,
    };
    let shown = |device: &DeviceResult| {
        let cases = device.cases.iter().filter(|case| case.verdict < Verdict::Pass);
        format!(
            "{}: {:#?}",
            device.name,
            Vec::from_iter(cases.map(|case| format!("{} {}: {}", case.id, case.verdict, case.reason)))
        )
    };
    let wrong = Vec::from_iter(run.devices.iter().filter(is_wrong).take(8).map(shown));
    assert!(
        wrong.is_empty() && failed(run).len() == bad.len(),
        "{bad:?} should fail, and no other:\n{}",
        wrong.join("\n")
    );
}
