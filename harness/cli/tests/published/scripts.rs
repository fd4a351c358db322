//! The scripts behind the workflows.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use rstest::rstest;

use crate::read;
use crate::support::{Ended, project_file, run};

/// The exit code of a script of `ci`, and all that a job's log would show of it.
fn script(line: &str, folder: &Path, variables: &[(&str, &str)]) -> (i32, String) {
    let words: Vec<_> = line.split(' ').collect();
    let mut command = Command::new(project_file(words[0]));
    command.args(&words[1..]).current_dir(folder).env("ROCECHECK", env!("CARGO_BIN_EXE_rocecheck"));
    let output = command.envs(variables.iter().copied()).output().unwrap();
    (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[rstest]
#[case("check", "doctor.log", "doctor --lab lab.toml\n")]
#[case("run", "run.log", "run --lab lab.toml --out kept/run cnp:: --profile $(touch a); b\n")]
#[case("restore", "restore.log", "restore --lab lab.toml\n")]
fn what_a_lab_says_goes_to_its_log_and_not_to_the_job(
    #[case] step: &str,
    #[case] log: &str,
    #[case] said: &str,
) {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("lab.toml"), "").unwrap();
    let variables = [("ROCECHECK", "/bin/echo"), ("ROCECHECK_OPTIONS", "cnp:: --profile '$(touch a); b'")];
    let (code, shown) = script(&format!("ci/lab {step} lab.toml kept"), folder.path(), &variables);
    assert_eq!((code, read(folder.path().join("kept").join(log)).as_str()), (0, said));
    assert!(!shown.contains("--lab") && !folder.path().join("a").exists(), "{shown}");

    let (code, shown) = script(&format!("ci/lab {step} lab.toml kept"), folder.path(), &[]);
    assert!(code == 2 && shown.contains(log), "an empty lab file must end the step: {code} {shown}");
}

#[test]
fn a_failed_run_is_published_with_its_words_hidden() {
    let Ended { folder, .. } = run("--testbed model cnp::class --fault cnp-wrong-dscp").expect(1);
    symlink(".", folder.path().join("kept")).unwrap();
    let variables = [("ROCECHECK_HIDE", "reference-nic 'Own Model'"), ("GITHUB_STEP_SUMMARY", "page.md")];
    let (code, shown) = script("ci/lab publish kept public", folder.path(), &variables);
    assert_eq!((code, script("ci/job summary public", folder.path(), &variables).0), (0, 0), "{shown}");
    let all = read(folder.path().join("page.md")) + &shown;
    assert!(
        all.contains("| Failed |") && !all.contains("reference-nic") && !all.contains("own model"),
        "{all}"
    );
}

#[rstest]
#[case("ci/lab run absent.toml kept", "", "there is no lab file 'absent.toml'")]
#[case("ci/lab publish kept public", "", "there is nothing to publish")]
#[case("ci/lab", "", "usage: ci/lab")]
#[case("ci/job run out", "--profile 'open", "a quote is not closed")]
#[case("ci/package --bogus", "", "usage: ci/package")]
fn a_mistake_is_named(#[case] line: &str, #[case] options: &str, #[case] words: &str) {
    let (code, shown) = script(line, tempfile::tempdir().unwrap().path(), &[("ROCECHECK_OPTIONS", options)]);
    assert!(code == 2 && shown.contains(words), "{code} {shown}");
}

#[test]
fn nothing_but_a_person_starts_a_job_on_a_self_hosted_runner() {
    let workflows =
        fs::read_dir(project_file(".github/workflows")).unwrap().map(|entry| read(entry.unwrap().path()));
    let on_a_lab: Vec<_> = workflows.filter(|text| text.contains("self-hosted")).collect();
    assert_eq!(on_a_lab.len(), 1);
    let section = on_a_lab[0]
        .lines()
        .skip_while(|line| *line != "on:")
        .skip(1)
        .take_while(|line| !line.starts_with(char::is_alphabetic));
    let triggers: Vec<_> = section.filter(|line| !line.is_empty() && !line.starts_with("   ")).collect();
    assert_eq!(triggers, ["  workflow_dispatch:"]);
}

#[rstest]
#[case(0, 0)]
#[case(1, 0)]
#[case(2, 2)]
fn the_job_goes_on_after_the_doctors_warnings_and_stops_on_an_error(#[case] doctor: i32, #[case] code: i32) {
    let folder = tempfile::tempdir().unwrap();
    // `sh doctor …` runs this file.
    fs::write(folder.path().join("doctor"), format!("exit {doctor}")).unwrap();
    assert_eq!(script("ci/lab check doctor kept", folder.path(), &[("ROCECHECK", "sh")]).0, code);
}

#[rstest]
#[case("ID=ubuntu\nVERSION_ID=26.04\nID_LIKE=debian", true)]
#[case("ID=debian", true)]
#[case("ID=pop\nID_LIKE='ubuntu debian'", true)]
#[case("ID=rocky\nID_LIKE='rhel centos fedora'", false)]
fn packages_are_installed_on_any_debian_or_ubuntu(#[case] release: &str, #[case] supported: bool) {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("os-release"), release).unwrap();
    let mut bash = Command::new("bash");
    bash.args(["-c", "apt-get() { :; }; . \"$1\"; is_supported_system", "bash"])
        .arg(project_file("ci/setup.sh"));
    assert_eq!(
        bash.env("OS_RELEASE", folder.path().join("os-release")).status().unwrap().success(),
        supported
    );
}

#[test]
fn every_workflow_pins_the_toolchain_that_the_project_asks_for() {
    for entry in fs::read_dir(project_file(".github/workflows")).unwrap() {
        assert!(
            read(entry.unwrap().path())
                .contains(&format!("RUSTUP_TOOLCHAIN: {}.", env!("CARGO_PKG_RUST_VERSION")))
        );
    }
}
