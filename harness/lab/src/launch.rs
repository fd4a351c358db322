//! Starting the agent on a host, with a copy of this program where it needs one.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::sync::OnceLock;
use std::{env, fs};

use rocecheck_core::remote_shell::RemoteShell;
use rocecheck_labfile::Host;
use rocecheck_testbed::protocol::GREETING;

/// The start of the line by which the script asks for the program. The host's system and machine follow.
const ASKS: &str = "rocecheck is wanted on ";
/// The start of any release's greeting.
const GREETS: &str = "rocecheck agent ";
/// The most that a login script may print before the agent speaks.
const MOST_NOISE: u64 = 1 << 20;

/// For `sh`, with the folder, the copy's name and its size, and then the words that go before it. It is
/// one line without `!`, so that it passes through any login shell. The copy appears whole or not at all.
const SCRIPT: &str = concat!(
    r#"d=${1:-${XDG_CACHE_HOME:-$HOME/.cache}/rocecheck}; case $d in /*) ;; *) d=./$d;; esac; "#,
    r#"p=$d/$2; n=$3; shift 3; "#,
    r#"test -x "$p" || { echo "rocecheck is wanted on $(uname -sm)"; read -r a && test "$a" = copy || exit 1; "#,
    r#"mkdir -p "$d" && head -c "$n" > "$p.$$" && test $(wc -c < "$p.$$") -eq "$n" && chmod 755 "$p.$$" "#,
    r#"&& mv "$p.$$" "$p" || { rm -f "$p.$$"; echo "the copy to $d failed" >&2; exit 1; }; }; "#,
    r#"exec "$@" "$p" agent"#,
);

/// This program, as it is copied.
fn program() -> Result<&'static [u8], String> {
    static BYTES: OnceLock<Result<Vec<u8>, String>> = OnceLock::new();
    let read =
        || fs::read("/proc/self/exe").map_err(|error| format!("this program cannot read itself: {error}"));
    BYTES.get_or_init(read).as_deref().map_err(Clone::clone)
}

/// The local command that starts the agent on `host`.
pub fn words(host: &Host) -> Result<Vec<String>, String> {
    let sudo: &[&str] = if host.sudo { &["sudo", "-n", "--"] } else { &[] };
    let here = (host.way == RemoteShell::Command(Vec::new())).then(env::current_exe).and_then(Result::ok);
    if let Some(installed) = host.program.as_deref().or(here.as_deref().and_then(|path| path.to_str())) {
        return Ok(host.way.command(&[sudo, &[installed, "agent"]].concat()));
    }
    let bytes = program()?;
    let name = format!("agent-{}-{:08x}-{}", env!("CARGO_PKG_VERSION"), crc32fast::hash(bytes), bytes.len());
    let start = [
        "sh",
        "-c",
        SCRIPT,
        "sh",
        host.folder.as_deref().unwrap_or_default(),
        &name,
        &bytes.len().to_string(),
    ];
    Ok(host.way.command(&[&start, sudo].concat()))
}

/// Why the agent did not start.
#[derive(Debug, PartialEq, Eq)]
pub enum LaunchError {
    /// The stream ended. What was written to standard error may say why.
    Ended,
    /// The cause, as part of a sentence, and the fix.
    Known(String, String),
}

/// Reads up to the agent's greeting, and sends the program if it is asked for.
pub fn meet(input: &mut impl Write, output: &mut BufReader<impl Read>) -> Result<(), LaunchError> {
    let mut output = output.take(MOST_NOISE);
    loop {
        let mut line = Vec::new();
        if !matches!(output.read_until(b'\n', &mut line), Ok(1..)) {
            return Err(LaunchError::Ended);
        }
        let text = String::from_utf8_lossy(&line);
        if line.ends_with(GREETING) {
            return Ok(());
        } else if let Some((_, release)) = text.split_once(GREETS) {
            return Err(if release.ends_with("\r\n") {
                LaunchError::Known(
                    "a terminal garbles the stream".into(),
                    "Leave `-t` out of its command.".into(),
                )
            } else {
                let cause =
                    format!("it has rocecheck {}, and this is {}", release.trim(), env!("CARGO_PKG_VERSION"));
                LaunchError::Known(
                    cause,
                    "Install the same release there, or remove `program` so that this one is copied.".into(),
                )
            });
        } else if let Some((_, system)) = text.split_once(ASKS) {
            check_system(system.trim())?;
            let bytes = program().map_err(|cause| LaunchError::Known(cause, INSTALL.into()))?;
            let sent: io::Result<()> = [b"copy\n", bytes].iter().try_for_each(|part| input.write_all(part));
            sent.and_then(|()| input.flush()).map_err(|_| LaunchError::Ended)?;
        }
    }
}

const INSTALL: &str = "Build or install rocecheck on that host, and name it as its `program`.";

fn check_system(system: &str) -> Result<(), LaunchError> {
    let ours = format!("Linux {}", env::consts::ARCH.replace("powerpc64", "ppc64le"));
    let cause = || format!("it is {system}, and this program is built for {ours}");
    (system == ours).then_some(()).ok_or_else(|| LaunchError::Known(cause(), INSTALL.into()))
}

/// The cause and the fix, from the error output of a command that did not lead to an agent.
pub fn explain(host: &Host, stderr_tail: &str) -> (String, String) {
    let said = |parts: &[&str]| parts.iter().any(|part| stderr_tail.contains(part));
    let wanted = stderr_tail.split("GLIBC_").nth(1).and_then(|rest| rest.split(['\'', ' ']).next());
    if let Some(version) = wanted {
        return (format!("its glibc is older than {version}, which this program needs"), INSTALL.into());
    }
    let fix = if said(&["Host key verification failed"]) {
        "Connect once with ssh yourself, and check its host key."
    } else if said(&["sudo:"]) {
        "Let this user run the agent through sudo without a password, or log in as root and remove `sudo`."
    } else if said(&["Permission denied (", "Too many authentication"]) {
        "Let ssh log in without a prompt: add your key there, or to your ssh-agent."
    } else if said(&["the copy to", "Permission denied"]) && host.program.is_none() {
        "Set its `folder` to one with room, where programs may be written and run."
    } else if said(&["not found", "No such file", "Exec format"]) {
        "Check the host's `command` and `program`. A host without glibc needs a rocecheck of its own as `program`."
    } else if matches!(host.way, RemoteShell::Ssh { .. }) {
        "Check that ssh reaches it from this machine without a prompt."
    } else {
        "Check that its `command` runs a program there, and passes standard input and output."
    };
    (
        if stderr_tail.is_empty() { "the connection ended without a word" } else { stderr_tail }.into(),
        fix.into(),
    )
}
