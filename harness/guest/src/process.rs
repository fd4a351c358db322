//! Running a tool of the host to its end.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::process::{Command, ExitStatus, Stdio};
use std::thread;

use rocecheck_linux::process::{ChildGuard, POLL, last_lines};

use crate::GuestError;

/// What a program left when it ended.
#[derive(Debug)]
pub struct Finished {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    /// The end of its error output on one line, or else how it ended.
    pub fn complaint(&self) -> String {
        let words = last_lines(self.stderr.as_bytes());
        if words.is_empty() { format!("it ended with {}", self.status) } else { words }
    }
}

/// Runs `command` to its end, with untranslated output. Kills it as soon as `cancelled` says so.
pub fn run(mut command: Command, cancelled: &dyn Fn() -> bool) -> Result<Finished, GuestError> {
    let action = format!("run {}", command.get_program().display());
    let failed = |error: io::Error| GuestError::during(&action)(error);
    let stdout = tempfile::tempfile().map_err(GuestError::Temporary)?;
    let stderr = tempfile::tempfile().map_err(GuestError::Temporary)?;
    command
        .env("LC_ALL", "C")
        .stdin(Stdio::null())
        .stdout(stdout.try_clone().map_err(failed)?)
        .stderr(stderr.try_clone().map_err(failed)?);
    let mut running = ChildGuard::spawn(command, Vec::new()).map_err(failed)?;
    loop {
        if cancelled() {
            return Err(GuestError::Cancelled);
        }
        if let Some(status) = running.ended().map_err(failed)? {
            return Ok(Finished {
                status,
                stdout: text_of(stdout).map_err(failed)?,
                stderr: text_of(stderr).map_err(failed)?,
            });
        }
        thread::sleep(POLL);
    }
}

fn text_of(mut file: File) -> io::Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::path::Path;

    fn shell(script: &str) -> Command {
        let mut command = Command::new("sh");
        command.args(["-c", script]);
        command
    }

    #[test]
    fn a_failure_is_told_in_the_programs_words_or_by_its_status() {
        let finished = run(shell("echo out; echo why >&2; exit 3"), &|| false).unwrap();
        assert_eq!(finished.stdout, "out\n");
        assert_eq!(finished.complaint(), "why");
        let silent = run(shell("exit 3"), &|| false).unwrap();
        assert_eq!(silent.complaint(), "it ended with exit status: 3");
    }

    #[test]
    fn cancelling_kills_and_reaps_the_child() {
        let folder = tempfile::tempdir().unwrap();
        let mut command = shell("echo $$ >new; mv new pid; exec sleep 600");
        command.current_dir(folder.path());
        let pid = folder.path().join("pid");
        let result = run(command, &|| pid.exists());
        assert!(matches!(result, Err(GuestError::Cancelled)));
        let pid = std::fs::read_to_string(pid).unwrap();
        assert!(!Path::new("/proc").join(pid.trim()).exists());
    }
}
