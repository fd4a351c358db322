//! `inject` and `traffic`, on a veth pair in a namespace of the test's own and on rxe in a guest.

mod guest;
mod inject;

use std::process::Command;

use rocecheck_testkit::{needs, rxe, stand_in, veth};
use rstest::rstest;

const PROGRAM: &str = env!("CARGO_BIN_EXE_rocecheck");

fn rocecheck(line: &str) -> Command {
    let mut command = Command::new(PROGRAM);
    command.args(shlex::split(line).unwrap());
    command
}

/// What `line` complains of. It must end with 2 and print no result.
fn refusal(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let said = String::from_utf8(output.stderr).unwrap();
    assert_eq!((output.status.code(), output.stdout.len()), (Some(2), 0), "{said}");
    said
}

const TARGET: &str = "--to 192.0.2.2 --to-mac 02:00:00:00:00:02 --from 192.0.2.1";

#[rstest]
#[case("inject pfc lo --priority 3 --dry-run --duration 601s", "from 1us to 600s")]
#[case("inject pfc lo --priority 3 --dry-run --duration 0", "from 1us to 600s")]
#[case("inject pfc lo --priority 3 --dry-run --duration inf", "is not")]
#[case("inject pfc lo --priority 3 --dry-run --every=-1s", "from 0 to 600s")]
#[case("inject pfc lo --priority 3 --dry-run --every 1s --count 700", "600 s is the most")]
#[case("inject pfc lo --priority 3 --dry-run --duration 500", "500us, 500ms or 500s")]
#[case("inject pfc lo --priority 3 --dry-run --every 40", "give the unit")]
#[case("analyze - --storm-time 100", "100ms or 100s")]
#[case("inject pfc lo --priority 3,8 --dry-run", "from 0 to 7")]
#[case("inject pfc lo --priority 3 --dry-run", "give --speed or --every")]
#[case("inject pfc 'no where' --priority 3 --dry-run", "no where")]
#[case(&format!("inject cnp lo {TARGET} --dry-run --qp 0x1000000"), "from 0 to 16777215")]
#[case(&format!("inject cnp lo {TARGET} --dry-run --qp 1 --dscp 106"), "a quarter of the ToS")]
#[case(
    "inject cnp lo --dry-run --qp 1 --to ::2 --to-mac 02:00:00:00:00:02 --from 192.0.2.1",
    "one IP version"
)]
#[case("traffic lo lo", "name two ports")]
#[case("traffic lo host:", "names no interface")]
#[case("traffic lo :x", "names no host")]
#[case("traffic a b --size 1025MiB", "1 byte to 1024MiB")]
#[case("traffic a b --duration 660s", "600s")]
fn bad_input_names_its_fix(#[case] line: &str, #[case] fix: &str) {
    let said = refusal(&mut rocecheck(line));
    assert!(said.contains(fix), "{said}");
}

#[needs(namespace)]
#[test]
fn traffic_names_a_port_without_rdma() {
    if veth::entered() {
        let said = refusal(&mut rocecheck("traffic near far"));
        assert!(said.contains("near") && said.contains("RDMA"), "{said}");
    }
}
