//! Real rxe ports `p1`, `p2`… of one host, cabled to the ports `s1`, `s2`… of a Linux bridge or router in the namespace `sw`.

use std::path::Path;

use rocecheck_core::record::Run;
use rocecheck_testkit::bridge::{FUNCTIONS, SET_UP};
use rocecheck_testkit::guest;

use super::fixture::shell;
use crate::support::{PROGRAM, TestDir};

/// Where the program runs, if the calling test is in the guest, which then has the network that `script` builds. If not, it
/// has just passed there.
pub fn enter(script: &str) -> Option<TestDir> {
    if !guest::is_inside() {
        guest::pass_inside(SET_UP, &[(PROGRAM, Path::new(PROGRAM))], &[]);
        return None;
    }
    shell(&format!("{FUNCTIONS}{script}\nsleep 3"));
    Some(TestDir::new())
}

/// Writes `lab.toml` for the host `h`, which is the guest itself, and gives its text.
pub fn init(dir: &TestDir) -> String {
    dir.rocecheck("init h --via ''").expect(&[0]);
    dir.read("lab.toml")
}

/// Runs `arguments` in that lab, into the folder `out`.
pub fn run(dir: &TestDir, out: &str, arguments: &str) -> Run {
    let ended = dir.rocecheck(&format!("run --lab lab.toml --out {out} {arguments}"));
    println!("{arguments}: {}{}", ended.code, ended.stderr);
    dir.results(out)
}
