//! A network namespace of one's own, with a veth pair in it and nothing else.

use std::os::unix::fs::MetadataExt;
use std::process::Command;
use std::{env, fs};

/// The end that sends.
pub const NEAR: &str = "near";
/// The end that listens.
pub const FAR: &str = "far";
const MARK: &str = "ROCECHECK_ON_VETH";
/// With a /sys that shows the namespace, and no traffic of the kernel's.
const SET_UP: &str = "PATH=$PATH:/usr/sbin:/sbin
    mount -t sysfs sysfs /sys || exit
    echo 1 >/proc/sys/net/ipv6/conf/default/disable_ipv6
    ip link add near address 02:00:00:00:00:01 type veth peer name far address 02:00:00:00:00:02 &&
    ip link set far up && ip link set near up || exit
    until grep -q up /sys/class/net/near/operstate && grep -q up /sys/class/net/far/operstate; do sleep 0.01; done
    exec \"$@\"";

fn unshared() -> Command {
    let mut command = Command::new("unshare");
    if fs::metadata("/proc/self").unwrap().uid() != 0 {
        command.arg("--map-root-user");
    }
    command.args(["--net", "--mount", "sh", "-c", SET_UP, "sh"]).env(MARK, "1").env_remove("SSH_CONNECTION");
    command
}

/// This program again, in a new namespace. `None` where this user may not make one.
pub fn again() -> Option<Command> {
    let allowed = unshared().arg("true").output().is_ok_and(|output| output.status.success());
    let mut command = unshared();
    command.arg(env::current_exe().unwrap());
    allowed.then_some(command)
}

/// Whether the calling test has the veth pair. If not, it has just passed in a process that has.
pub fn entered() -> bool {
    entered_with(|again| again)
}

/// The same, with a change to the command of that process.
pub fn entered_with(change: impl FnOnce(&mut Command) -> &mut Command) -> bool {
    if env::var_os(MARK).is_some() {
        return true;
    }
    let mut again = again().expect("this user may not make a network namespace");
    change(again.args(["--exact", std::thread::current().name().unwrap(), "--nocapture"]));
    let output = again.output().unwrap();
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success() && said.contains("1 passed"), "{}\n{said}", output.status);
    false
}

/// Runs `ip` or `tc` with the words of `line`, and gives whether that worked.
pub fn configure(line: &str) -> bool {
    let mut words = line.split(' ');
    Command::new(words.next().unwrap()).args(words).status().unwrap().success()
}

/// The frames that have reached the far end.
pub fn arrived() -> u64 {
    fs::read_to_string("/sys/class/net/far/statistics/rx_packets").unwrap().trim().parse().unwrap()
}
