//! What leaves the harness, read by programs of other makers: reports, waivers, schemas and packages.

mod baseline;
mod browser;
mod glance;
mod packages;
mod pages;
mod planted;
mod readers;
mod redaction;
mod scripts;
#[allow(dead_code, reason = "the other targets use the rest")]
#[path = "../program/support.rs"]
mod support;
mod waivers;

use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use rocecheck_core::record::{Run, Verdict};
use rocecheck_core::store::Store;
use tempfile::TempDir;

use crate::support::{Ended, command};

/// Cases of every verdict but `error` on the NIC, and a switch that passes.
const MIXED: &str = "--testbed model --speed 25G --fault cnp-wrong-dscp --set cnp_interval=55us cnp:: \
                     pause_follows rate_reduction marking_curve roce::icrc";

/// Text that would do harm if it were taken for markup, a path or an escape sequence.
const HOSTILE: [&str; 6] = [
    "<script>document.title='broken'</script>",
    "</style></title><img src=x onerror=alert(1)>\" onclick=\"x",
    "]]><!-- &amp; &",
    "\0\x07\x1b[2J\r\n\u{85}\u{202E}\u{FFFF}",
    "../../outside",
    "| a | [b](http://c.test) www.d.test **e** `f` ![g](h)",
];

/// The run of [`MIXED`], for tests that only read it.
static STORED: LazyLock<Run> =
    LazyLock::new(|| Store::open(&support::run(MIXED).expect(1).path("")).load_run().unwrap());

/// `rocecheck report` with `options`, on the run of [`MIXED`] without its evidence, after `change`.
fn report_changed(options: &str, change: impl FnOnce(&mut Run, &Path)) -> Ended {
    let (mut run, folder) = (STORED.clone(), TempDir::new().unwrap());
    run.devices.iter_mut().flat_map(|device| &mut device.cases).for_each(|case| case.evidence.clear());
    change(&mut run, folder.path());
    Store::create(&folder.path().join("run")).unwrap().save_run(&run).unwrap();
    Ended::new(command(&format!("report run {options}")).current_dir(&folder).output().unwrap(), folder)
}

/// The reports of a device for each hostile text, which stands in its name, facts, reasons, notes and waivers.
fn hostile_run() -> Ended {
    let ended = report_changed("--waivers waivers.toml", |run, folder| {
        let model = run.devices[0].clone();
        run.devices = HOSTILE.map(|_| model.clone()).into();
        for (device, text) in run.devices.iter_mut().zip(HOSTILE) {
            device.name = text.into();
            device.facts.insert(text.into(), text.into());
            for case in &mut device.cases {
                (case.reason, case.notes) = (text.into(), vec![text.into()]);
                case.verdict = if case.id == "roce::icrc" { Verdict::Error } else { case.verdict };
            }
        }
        let reason = toml::Value::from(HOSTILE.concat());
        let waiver = format!(
            "case = 'cnp::class'\ndevice = '{}'\nreason = {reason}\nexpires = 2999-01-01",
            HOSTILE[4]
        );
        fs::write(folder.join("waivers.toml"), format!("format = 1\n[[waiver]]\n{waiver}")).unwrap();
    });
    ended.expect(2)
}

/// What a tool prints. It must succeed.
#[track_caller]
fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}; ci/test installs it"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.as_ref().display()))
}
