//! What the commands write never takes the place of an input, and never of a whole old file by halves.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::process::Command;

use rocecheck_testkit::needs;
use rstest::rstest;
use tempfile::TempDir;

use crate::support::{Ended, command, copy, files, project_file, within};

const LAB: &str = "format = 1\nnics = 'nics.toml'\n[[host]]\nname = 'h'\ncommand = []\n\
                   [[port]]\nname = 'p'\nhost = 'h'\ninterface = 'absent0'\nprofile = 'strict.toml'\n";

/// A folder with an input of each kind.
fn inputs() -> TempDir {
    let home = TempDir::new().unwrap();
    for name in ["slow-receiver.pcap", "strict.toml", "waivers.toml", "nics.toml"] {
        fs::copy(project_file("docs/examples").join(name), home.path().join(name)).unwrap();
    }
    fs::copy(home.path().join("slow-receiver.pcap"), home.path().join("other.pcap")).unwrap();
    fs::write(home.path().join("lab.toml"), LAB).unwrap();
    symlink("slow-receiver.pcap", home.path().join("link.html")).unwrap();
    fs::hard_link(home.path().join("slow-receiver.pcap"), home.path().join("twin.html")).unwrap();
    within(&home, "run --testbed model --device reference-nic cnp::class --out a").expect(0);
    copy(home.path().join("a"), home.path().join("b"));
    home
}

/// `OUT` stands for each of the targets in turn, and `RUNS` for each file of the two runs.
#[rstest]
#[case(
    "analyze slow-receiver.pcap --html OUT",
    "slow-receiver.pcap ./slow-receiver.pcap link.html twin.html other.pcap"
)]
#[case("analyze - --html OUT", "slow-receiver.pcap /dev/stdin")]
#[case("compare a b --html OUT", "RUNS a b a/waivers.toml a/reference-nic/new.html")]
#[case("snapshot --lab lab.toml --out OUT", "lab.toml nics.toml strict.toml a/run.json")]
#[case("snapshot lo --nics nics.toml --out OUT", "nics.toml")]
#[case("watch --lab lab.toml --count 1 --prometheus OUT", "lab.toml nics.toml strict.toml")]
#[case("watch lo --nics nics.toml --count 1 --prometheus OUT", "nics.toml")]
#[case(
    "run --testbed model cnp::class --profile strict.toml --waivers waivers.toml --out OUT",
    "strict.toml waivers.toml ."
)]
#[case("run --lab lab.toml cnp::class --out OUT", "lab.toml nics.toml strict.toml")]
#[case(
    "report a --profile strict.toml --waivers waivers.toml --out OUT",
    "a a/run.json a/reference-nic strict.toml waivers.toml"
)]
#[case("redact a --waivers waivers.toml --out OUT", "a a/index.html a/reference-nic waivers.toml")]
#[case("init h --via '' --out OUT", "lab.toml")]
#[case("generate man --out OUT", "lab.toml")]
fn an_option_that_writes_is_refused_an_input(#[case] line: &str, #[case] targets: &str) {
    let home = inputs();
    let before = files(&home);
    let in_runs = before.keys().filter(|name| name.contains('/')).cloned().collect::<Vec<_>>().join(" ");
    for target in targets.replace("RUNS", &in_runs).split(' ') {
        let mut command = command(&line.replace("OUT", target));
        command.current_dir(&home).stdin(fs::File::open(home.path().join("slow-receiver.pcap")).unwrap());
        let ended = Ended::new(command.output().unwrap(), TempDir::new().unwrap()).expect(2);
        let is_refusal = ["cannot write", "is not empty"].iter().any(|words| ended.stderr.contains(words));
        assert!(is_refusal && ended.stderr.contains(target), "{target}: {}", ended.stderr);
        assert!(files(&home) == before, "{target}");
    }
}

#[rstest]
#[case("analyze slow-receiver.pcap --html out")]
#[case("compare a b --html b/changes.html")]
#[case("snapshot lo --out out")]
#[case("watch lo --count 1 --interval 10ms --prometheus out")]
#[case("generate man --out out")]
fn a_command_replaces_its_own_kind_of_file(#[case] line: &str) {
    let home = inputs();
    assert_eq!([(); 2].map(|()| within(&home, line).code), [0, 0]);
}

#[needs(mount)]
#[rstest]
#[case("analyze slow-receiver.pcap --html small/out", "--rows 1")]
#[case("compare a b --html small/out", "")]
#[case("snapshot lo --out small/out", "")]
#[case("watch lo --count 1 --interval 10ms --prometheus small/out", "")]
#[case("generate man --out small/out", "")]
#[case("report small/a", "--waivers known.toml")]
fn a_full_disk_leaves_the_old_output_whole(#[case] line: &str, #[case] more: &str) {
    let home = inputs();
    let known = "format = 1\n[[waiver]]\ncase = 'cnp::class'\nreason = 'Known.'\nexpires = 2999-01-01\n";
    fs::write(home.path().join("known.toml"), known).unwrap();
    let script = format!(
        "set -e; mkdir small; mount -t tmpfs -o size=2m small small; cp -r a small; \"$0\" {line} >/dev/null; \
         cp -r small before; ! cat /dev/zero >small/fill 2>&-; ! \"$0\" {line} {more} >/dev/null; rm small/fill; diff -r small before"
    );
    let mut command = Command::new("unshare");
    let output = command
        .args(["-rm", "sh", "-c", &script, env!("CARGO_BIN_EXE_rocecheck")])
        .current_dir(&home)
        .output();
    assert!(Ended::new(output.unwrap(), home).expect(0).stderr.contains("No space left on device"));
}

#[needs(mount)]
#[test]
fn a_run_that_cannot_be_written_to_is_reported_and_a_failed_copy_can_be_tried_again() {
    let script = r#"set -e; mkdir small locked; mount -t tmpfs -o size=16k small small; mount --bind -o ro a locked
        "$0" report locked; "$0" report locked --out copy; diff -r a copy
        for command in 'report a --profile lossless' 'redact a'; do
          if "$0" $command --out small; then exit 1; fi; test -z "$(ls -A small)"
        done"#;
    let (home, mut command) = (inputs(), Command::new("unshare"));
    let output = command
        .args(["-rm", "sh", "-c", script, env!("CARGO_BIN_EXE_rocecheck")])
        .current_dir(&home)
        .output();
    Ended::new(output.unwrap(), home).expect(0);
}

#[test]
fn long_names_and_folders_that_are_not_utf8_work() {
    let (home, port) = (inputs(), "порт в стойке ".repeat(5));
    let folder = home.path().join(OsStr::from_bytes(b"\xE9t\xE9"));
    fs::create_dir(&folder).unwrap();
    for name in ["strict.toml", "nics.toml"] {
        fs::rename(home.path().join(name), folder.join(name)).unwrap();
    }
    fs::write(folder.join("lab.toml"), LAB.replace("'p'", &format!("'{port}'"))).unwrap();
    let mut run = command("run cnp::class --out run");
    run.arg("--lab").arg(folder.join("lab.toml")).arg("--profile").arg(folder.join("strict.toml"));
    for mut command in [run, command("run --resume run"), command("run cnp::class --lab lab.toml")] {
        let is_inside = command.get_args().any(|word| word == "lab.toml");
        let output = command.current_dir(if is_inside { &folder } else { home.path() }).output().unwrap();
        let ended = Ended::new(output, TempDir::new().unwrap()).expect(2);
        assert!(
            ended.stdout.contains("no interface \"absent0\"") && ended.stderr.contains("Reports: "),
            "{}",
            ended.stderr
        );
    }
}
