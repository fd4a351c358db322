//! A missing QEMU or kernel, a guest that hangs or dies, and a run that is stopped.

use std::fs;
use std::io::{BufRead, BufReader, Read};
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use rocecheck_core::record::Verdict;
use rstest::rstest;
use tempfile::TempDir;

use super::PATIENT;
use crate::support::{Ended, command};

/// The processes that `parent` has started.
fn children(parent: Pid) -> Vec<Pid> {
    let threads = fs::read_dir(format!("/proc/{parent}/task")).unwrap();
    let lists =
        threads.map(|thread| fs::read_to_string(thread.unwrap().path().join("children")).unwrap_or_default());
    lists.collect::<String>().split_whitespace().map(|id| Pid::from_raw(id.parse().unwrap())).collect()
}

/// Whether `process` is gone, or goes within a minute: a signal takes effect a moment after it is sent.
fn ends(process: Pid) -> bool {
    let is_running =
        || fs::read_to_string(format!("/proc/{process}/stat")).is_ok_and(|stat| !stat.contains(") Z "));
    (0..600).take_while(|_| is_running()).for_each(|_| std::thread::sleep(Duration::from_millis(100)));
    !is_running()
}

/// Starts the reference switch's cases, and calls `act` with the program and its QEMU once one has passed in it.
/// Gives how the program ended, if it was not killed, and its folder.
fn interfere(options: &str, act: impl Fn(Pid, Pid)) -> (Option<i32>, String, TempDir) {
    let folder = TempDir::new().unwrap();
    let mut program = command(&format!("run --out run --device reference-switch {options}"));
    let mut child =
        program.current_dir(&folder).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let (mut stderr, mut said) = (BufReader::new(child.stderr.take().unwrap()), String::new());
    while !said.contains("] pass reference-switch qos::") {
        assert_ne!(stderr.read_line(&mut said).unwrap(), 0, "{said}");
    }
    let id = Pid::from_raw(child.id() as i32);
    let [qemu] = children(id)[..] else { panic!("one QEMU is expected") };
    act(id, qemu);
    stderr.read_to_string(&mut said).unwrap();
    let code = child.wait().unwrap().code();
    assert!(ends(qemu), "QEMU is left behind");
    (code, said, folder)
}

#[track_caller]
fn assert_finished_cases_kept(ended: &Ended, reason: &str) {
    assert_eq!(ended.case("reference-switch", "qos::class_selects_priority").verdict, Verdict::Pass);
    let last = ended.case("reference-switch", "watchdog::counters_match");
    assert!(last.verdict == Verdict::Error && last.reason.contains(reason), "{last:?}");
    assert!(
        ended.path("reference-switch/report.html").is_file()
            && ended.path("reference-switch/junit.xml").is_file()
    );
}

#[rstest]
#[case::ctrl_c(PATIENT, true, Signal::SIGINT, "--resume")]
#[case::terminated(PATIENT, true, Signal::SIGTERM, "--resume")]
#[case::guest_dies(PATIENT, false, Signal::SIGKILL, "The guest stopped")]
#[case::guest_hangs("--guest-timeout 60s", false, Signal::SIGSTOP, "raise --guest-timeout")]
fn a_run_cut_short_says_what_to_do(
    #[case] options: &str,
    #[case] to_program: bool,
    #[case] signal: Signal,
    #[case] advice: &str,
) {
    let (code, stderr, folder) =
        interfere(options, |program, qemu| kill(if to_program { program } else { qemu }, signal).unwrap());
    assert!(code == Some(2) && stderr.contains(advice), "{stderr}");
    assert_finished_cases_kept(&Ended { code: 2, stdout: String::new(), stderr, folder }, advice);
}

#[test]
fn a_killed_run_can_still_be_reported() {
    let (_, _, folder) = interfere(PATIENT, |program, _| kill(program, Signal::SIGKILL).unwrap());
    let output = command("report run").current_dir(&folder).output().unwrap();
    assert_finished_cases_kept(&Ended::new(output, folder).expect(2), "The run was interrupted");
}

#[rstest]
#[case("ROCECHECK_QEMU", "/no/such/qemu", "install the package qemu-system-x86")]
#[case("ROCECHECK_KERNEL", "/no/such/kernel", "ROCECHECK_KERNEL")]
fn what_is_missing_is_named_once(#[case] variable: &str, #[case] value: &str, #[case] advice: &str) {
    let ended = Ended::of(command("run --out run").env(variable, value)).expect(2);
    assert_eq!(ended.stderr.lines().filter(|line| line.contains(advice)).count(), 1, "{}", ended.stderr);
    assert!(ended.case("rxe", "roce::icrc").reason.contains(advice));
}

#[rstest]
#[case::never_boots("[ $1 = --version ] && exec echo QEMU emulator version 7.2.0", "gave no answer for 5 s")]
#[case::never_says_its_version("", "hangs when asked for its version")]
fn a_qemu_that_hangs_is_ended_with_its_children(#[case] first_line: &str, #[case] message: &str) {
    let folder = TempDir::new().unwrap();
    let (qemu, id) = (folder.path().join("qemu"), folder.path().join("id"));
    fs::write(&qemu, format!("#!/bin/sh\n{first_line}\nsleep 600 &\necho $! >{}\nwait\n", id.display()))
        .unwrap();
    fs::set_permissions(&qemu, fs::Permissions::from_mode(0o755)).unwrap();
    let ended =
        Ended::of(command("run --out run --device rxe --guest-timeout 5s").env("ROCECHECK_QEMU", &qemu))
            .expect(2);
    assert!(ended.stderr.contains(message), "{}", ended.stderr);
    assert!(ends(Pid::from_raw(fs::read_to_string(id).unwrap().trim().parse().unwrap())));
}
