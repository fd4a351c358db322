//! What may go wrong in the middle of a storm.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use rocecheck_core::record::{Run, Verdict};
use rocecheck_testkit::needs;

use super::fixture::Rack;
use super::{HOSTS, is_idle};
use crate::support::{Ended, case, wait_until};

/// The cable passes for a switch with a slow watchdog, so that b storms for most of a minute. The wide
/// figures keep a busy machine from voiding the trial before the mishap does.
const LAB: &str = "
[consent]
storms = true
watchdog = true
longest_storm = '100s'
[[port]]
name = 'b-1'
host = 'b'
interface = 'eth1'
COMMON
[[port]]
name = 'a-1'
host = 'a'
interface = 'ref0'
COMMON
[[switch]]
name = 'wire'
expect.watchdog = { claimed = true, detection_time = '30s', restoration_time = '1s', poll = '1s' }
[[cable]]
ends = ['b-1', 'wire']
speed = '100M'
[[cable]]
ends = ['a-1', 'wire']
speed = '100M'
";
const COMMON: &str = "tested = false\nobeys_pfc = true\nresolution = '10s'\nlatency = '100ms'\n\
                      setup = 'ip link add changed type veth'\nteardown = 'ip link delete changed'";
/// The time between the frames of a storm at 100 Mb/s.
const BEAT: Duration = Duration::from_micros(83_886);
const FINISHED: &str = "qos::class_survives_switch";
const STORMING: &str = "watchdog::fires";

/// All that a run could leave behind.
const STATE: &str = "ip -o link | cut -d: -f2; ip -o -4 address; tc qdisc; rdma resource show qp; ls /var/lib/rocecheck | grep -v fill; \
                     grep -c rocecheck/lock /proc/net/unix; ps | grep -c '[r]ocecheck agent'; true";

fn state(rack: &Rack) -> [String; 2] {
    ["a", "b"].map(|host| rack.on(host, STATE))
}

fn pauses(rack: &Rack) -> u32 {
    rack.pfc_frames().iter().filter(|frame| frame.quanta != [0; 8]).count() as u32
}

/// A shell that has logged in already, and runs its line when it is told to.
struct Primed(Child);

impl Primed {
    fn new(mut command: Command) -> Option<Self> {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().ok()?;
        let said = BufReader::new(child.stdout.as_mut()?).read_line(&mut String::new());
        let primed = Self(child);
        (said.ok()? > 0).then_some(primed)
    }

    fn on(rack: &Rack, host: &str, line: &str) -> Self {
        Self::new(rack.ssh(host, &format!("echo; read go; {line}"))).unwrap()
    }

    fn go(&mut self) {
        self.0.stdin.as_mut().unwrap().write_all(b"\n").unwrap();
    }
}

impl Drop for Primed {
    fn drop(&mut self) {
        self.0.wait().unwrap();
    }
}

/// The `ssh` that `controller` started for `host`.
fn ssh_of(controller: Pid, host: &str) -> Pid {
    let is_it = |pid: &i32| {
        let read = |name: &str| fs::read_to_string(format!("/proc/{pid}/{name}")).unwrap_or_default();
        read("status").contains(&format!("PPid:\t{controller}\n"))
            && read("cmdline").contains(&format!("--\0{host}\0"))
    };
    let mut pids =
        fs::read_dir("/proc").unwrap().flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    Pid::from_raw(pids.find(is_it).unwrap())
}

struct Storms {
    rack: Rack,
    before: [String; 2],
}

impl Storms {
    /// Starts a run into `out`, lets `mishap` happen in its storm, and checks what every mishap must leave.
    fn survive(&self, what: &str, out: &str, mishap: impl FnOnce(Pid), fix: impl FnOnce(&Ended)) {
        let (Self { rack, before }, desk) = (self, &self.rack.desk);
        let start = pauses(rack);
        let mut command = desk.command(&format!("run --lab lab.toml --out {out} {FINISHED} {STORMING}"));
        let mut controller = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        wait_until("the storm is on", || {
            pauses(rack) > start + 10 || controller.try_wait().unwrap().is_some()
        });
        let finished = desk.read(&format!("{out}/wire/evidence/qos.class_survives_switch.ipv4/result.json"));
        let at_the_mishap = pauses(rack);
        mishap(Pid::from_raw(controller.id().cast_signed()));

        let ended = Ended::from(controller.wait_with_output().unwrap()).expect(&[2, -1]);
        fix(&ended);
        wait_until("the hosts are as they were", || state(rack) == *before);
        let went_on = BEAT * (pauses(rack) - at_the_mishap);
        eprintln!("{what}: the storm went on for {went_on:.2?}");
        assert!(
            went_on < Duration::from_secs(if is_idle() { 2 } else { 25 }),
            "{what}: it was not cut short"
        );
        assert_eq!(rack.pfc_frames().last().unwrap().quanta, [0; 8], "{what}: the priority was not resumed");

        let run: Run =
            serde_json::from_value(desk.rocecheck(&format!("report {out} --format json")).json()).unwrap();
        let stored: serde_json::Value = serde_json::from_str(&finished).unwrap();
        assert_eq!(case(&run, "wire", FINISHED).reason, stored["reason"], "{what}");
        assert_eq!(case(&run, "wire", STORMING).verdict, Verdict::Error, "{what}");
    }
}

#[track_caller]
fn says(ended: &Ended, words: &str) {
    assert!(ended.stderr.contains(words), "{}", ended.stderr);
}

#[needs(mount)]
#[test]
fn a_storm_stops_and_the_hosts_are_as_they_were_whatever_breaks() {
    let rack = Rack::boot();
    rack.desk
        .write("lab.toml", &format!("format = 1\nskew = '400ms'\n{}{HOSTS}", LAB.replace("COMMON", COMMON)));
    let storms = Storms { before: state(&rack), rack };
    let rack = &storms.rack;
    let signal = |pid, signal| kill(pid, signal).unwrap();

    storms.survive(
        "the controller killed",
        "killed",
        |controller| signal(controller, Signal::SIGKILL),
        |_| (),
    );
    storms.survive(
        "Ctrl-C",
        "stopped",
        |controller| signal(controller, Signal::SIGINT),
        |ended| says(ended, "--resume stopped"),
    );
    let silence = |controller| signal(ssh_of(controller, "b"), Signal::SIGSTOP);
    storms
        .survive("the injector's SSH silent", "silent", silence, |ended| says(ended, "agent on b was lost"));
    let cut = |controller| signal(ssh_of(controller, "a"), Signal::SIGKILL);
    storms.survive("the sender's SSH cut", "cut", cut, |ended| says(ended, "agent on a was lost"));

    let mut shell = Primed::on(rack, "b", "kill -9 $(pidof rocecheck)");
    storms.survive(
        "the agent killed",
        "dead",
        |_| shell.go(),
        |ended| {
            says(ended, "rocecheck restore");
            assert_ne!(state(rack), storms.before);
            rack.desk
                .rocecheck("restore --lab lab.toml --format json")
                .expect(&[0])
                .finds("restored", "resumed what eth1 had paused");
        },
    );
    let mut shell = Primed::on(rack, "a", "ip link set ref0 down");
    storms.survive(
        "the link down",
        "down",
        |_| shell.go(),
        |ended| {
            says(ended, "the link of ref0 is down");
            rack.on("a", "ip link set ref0 up");
        },
    );
    let mut shell = Primed::on(rack, "b", "cat /dev/zero > /var/lib/rocecheck/fill 2> /dev/null");
    storms.survive(
        "the host's disk full",
        "crowded",
        |_| shell.go(),
        |ended| says(ended, "is full; make room"),
    );
    rack.on("b", "rm /var/lib/rocecheck/fill");

    fs::create_dir(rack.desk.path("small")).unwrap();
    let mut mount = Command::new("unshare");
    mount
        .args(["-rm", "sh", "-c", "mount -t tmpfs -o size=8m small small && cd small && echo && read end"])
        .current_dir(rack.desk.path(""));
    let mut disk = Primed::new(mount).unwrap();
    let (out, fill) = (format!("/proc/{}/cwd/run", disk.0.id()), format!("/proc/{}/cwd/fill", disk.0.id()));
    storms.survive(
        "the controller's disk full",
        &out,
        |_| drop(fs::write(&fill, vec![1; 8 << 20])),
        |ended| {
            says(ended, "The disk of the run folder is full");
            fs::remove_file(&fill).unwrap();
        },
    );
    disk.go();
}
