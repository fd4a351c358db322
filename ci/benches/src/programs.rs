//! Running us and the peers.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use crate::Result;

/// What every row works with.
#[derive(Clone)]
pub struct Context {
    /// The `rocecheck` under test.
    pub program: PathBuf,
    /// A folder for files that last as long as the row.
    pub scratch: PathBuf,
    pub runs: usize,
}

impl Context {
    /// `rocecheck` with the words of `line`.
    pub fn rocecheck(&self, line: &str) -> Command {
        self.command(&self.program, line)
    }

    /// `program` with the words of `line`, in the scratch folder.
    pub fn command(&self, program: impl AsRef<OsStr>, line: &str) -> Command {
        let mut command = Command::new(program);
        command.args(line.split_whitespace()).current_dir(&self.scratch);
        command
    }

    /// `command` under `wrapper`, a program with the words of `line` that runs another.
    pub fn under(&self, wrapper: &str, line: &str, command: &Command) -> Command {
        let mut wrapped = self.command(wrapper, line);
        wrapped.arg(command.get_program()).args(command.get_args());
        wrapped
    }

    /// `command` on the first core that this process may use.
    pub fn on_one_core(&self, command: &Command) -> Result<Command> {
        Ok(self.under("taskset", &format!("-c {}", cores()?[0]), command))
    }

    /// Runs `command`, which must end with one of `codes`, and gives its peak resident size in bytes.
    pub fn peak_memory(&self, command: &Command, codes: &[i32]) -> Result<f64> {
        run(&mut self.under("time", "--quiet -f %M -o memory", command), codes)?;
        Ok(std::fs::read_to_string(self.file("memory"))?.trim().parse::<f64>()? * 1024.0)
    }

    /// Makes room for a run into the folder `run`.
    pub fn clear_run(&self) -> Result<()> {
        if self.file("run").exists() {
            std::fs::remove_dir_all(self.file("run"))?;
        }
        Ok(())
    }

    pub fn file(&self, name: impl AsRef<Path>) -> PathBuf {
        self.scratch.join(name)
    }
}

/// The cores that this process may use.
pub fn cores() -> Result<Vec<usize>> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let list =
        status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:")).ok_or("no list of cores")?;
    let mut cores = Vec::new();
    for range in list.trim().split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        cores.extend(first.parse::<usize>()?..=last.parse()?);
    }
    Ok(cores)
}

/// A program that has ended.
pub struct Ended {
    pub seconds: f64,
    pub stdout: Vec<u8>,
}

impl Ended {
    pub fn json(&self) -> Result<serde_json::Value> {
        Ok(serde_json::from_slice(&self.stdout)?)
    }
}

/// Runs `command`, which must end with one of `codes`.
pub fn run(command: &mut Command, codes: &[i32]) -> Result<Ended> {
    let start = Instant::now();
    let output = command.output().map_err(|error| format!("cannot start {command:?}: {error}"))?;
    let seconds = start.elapsed().as_secs_f64();
    if !output.status.code().is_some_and(|code| codes.contains(&code)) {
        let said = String::from_utf8_lossy(&output.stderr);
        return Err(format!("{command:?} ended with {}: {said}", output.status).into());
    }
    Ok(Ended { seconds, stdout: output.stdout })
}

/// The number at `pointer` in `value`.
pub fn number(value: &serde_json::Value, pointer: &str) -> Result<f64> {
    Ok(value
        .pointer(pointer)
        .and_then(|found| found.as_f64())
        .ok_or_else(|| format!("no number at {pointer} in {value}"))?)
}
