//! Running a program on a switch.

use std::io::ErrorKind;
use std::process::{Command, Output};
use std::time::Duration;

use rocecheck_core::remote_shell::RemoteShell;

use super::channel::too_large;
use rocecheck_devices::switch::MAX_REPLY;
use rocecheck_devices::switch::{Failure, quote};

/// What ssh exits with when it fails itself.
const SSH_FAILED: i32 = 255;

/// The output of `program`, which is given `input`.
pub(super) fn run(
    way: &RemoteShell,
    program: &[String],
    input: Vec<u8>,
    timeout: Duration,
    secrets: &[String],
) -> Result<Vec<u8>, Failure> {
    let words = way.command(program);
    let first = words.first().map_or("", String::as_str);
    let mut command = Command::new(first);
    command.args(words.iter().skip(1));
    let Output { status, stdout, stderr } =
        rocecheck_linux::process::output(command, input, timeout, MAX_REPLY).map_err(|error| {
            Failure::Fatal(match error.kind() {
                ErrorKind::FileTooLarge => too_large(),
                ErrorKind::Interrupted => error.to_string(),
                ErrorKind::TimedOut => {
                    format!("a command did not end within {timeout:?}; check that the switch answers by hand")
                }
                _ => {
                    let fix = rocecheck_linux::process::remedy(&error, "install it, or correct `command`");
                    format!("cannot start {first:?}: {error}; {fix}")
                }
            })
        })?;
    if status.success() {
        return Ok(stdout);
    }
    let said = String::from_utf8_lossy(stderr.trim_ascii());
    let said = if said.is_empty() { status.to_string() } else { said.into_owned() };
    if matches!(way, RemoteShell::Ssh { .. }) && status.code() == Some(SSH_FAILED) {
        let said = quote(&said, secrets);
        return Err(Failure::Fatal(format!(
            "ssh failed: {said}; make sure that ssh logs in without a prompt"
        )));
    }
    Err(Failure::Refused(said))
}
