//! Ports that must be left alone, and ports that are not plain.

use rocecheck_core::record::Verdict;

use super::fixture::Rack;
use super::{HOSTS, is_idle, never_wrong};
use crate::support::{Ended, case, wait_until};

/// Writes a lab of one cable, with the keys of each of its ports. No case here is timed finely, so
/// a busy machine need void none.
fn cable(rack: &Rack, a: &str, b: &str) {
    let port = |host: &str, keys: &str| {
        format!("[[port]]\nname = '{host}-1'\nhost = '{host}'\nresolution = '300ms'\n{keys}\n")
    };
    let ends = "[[cable]]\nends = ['a-1', 'b-1']\n";
    rack.desk.write(
        "lab.toml",
        &format!(
            "format = 1\nskew = '100ms'\nconsent.storms = true\n{HOSTS}{}{}{ends}",
            port("a", a),
            port("b", b)
        ),
    );
}

fn doctor(rack: &Rack) -> Ended {
    rack.desk.rocecheck("doctor --lab lab.toml --format json").expect(&[2])
}

#[test]
fn nothing_is_sent_on_the_management_interface_or_on_a_port_that_others_use() {
    let rack = Rack::boot();
    let (a, b) = ("interface = 'ref0'\nlatency = '100ms'", "interface = 'eth1'\nlatency = '100ms'");
    rack.on("b", "rdma link add rxe1 type rxe netdev eth0");
    cable(&rack, a, "interface = 'eth0'\nsetup = 'touch /run/changed'\nteardown = 'true'");
    rack.desk
        .rocecheck("doctor --lab lab.toml --force --format json")
        .expect(&[2])
        .finds("carries_ssh", "On b: eth0");
    rack.on("b", "test ! -e /run/changed");
    let init = rack.desk.rocecheck(
        "init b --ssh-option '-F ssh-config' --program /opt/rocecheck --out new.toml --format json",
    );
    init.expect(&[0]).finds("left_out", "eth0 of b is left out: it carries the SSH connection");

    cable(&rack, a, &format!("{b}\nphantoms = ['198.18.0.1']"));
    // A busy guest may answer too late to be heard.
    if is_idle() {
        doctor(&rack).finds("phantom_in_use", "198.18.0.1 belongs to");
    }

    cable(&rack, a, b);
    let background = |line: &str| rack.on("b", &format!("{line} > /dev/null 2>&1 < /dev/null & echo $!"));
    let stranger = background("ibv_ud_pingpong -d rxe0 -g 1");
    wait_until("it has its QP", || rack.on("b", "rdma resource show qp").contains("ibv_ud_pingpong"));
    doctor(&rack).finds("port_in_use", &format!("ibv_ud_pingpong (process {})", stranger.trim()));
    rack.desk.rocecheck("run --lab lab.toml --out refused roce::stable").expect(&[2]);
    assert_eq!(rack.pfc_frames(), []);
    rack.desk.rocecheck("run --resume refused --force").expect(&[0, 3]);
    never_wrong(case(&rack.desk.results("refused"), "b-1", "roce::stable_source_port"), Verdict::Pass);
    rack.on("b", &format!("kill {stranger}"));

    background("ping -A -s 8 198.18.0.1");
    if is_idle() {
        doctor(&rack).finds("port_in_use", "packets a second");
    }
}

#[test]
fn a_vlan_with_an_awkward_name_carries_crafted_packets_and_its_trunk_the_pfc() {
    let (rack, name) = (Rack::boot(), "-v'\"$(x)");
    let word = shlex::try_quote(name).unwrap();
    for (host, trunk, number) in [("a", "ref0", 1), ("b", "eth1", 2)] {
        rack.on(host, &format!("ip link add link {trunk} name {word} up type vlan id 7 && ip address add 198.18.7.{number}/24 dev {word}"));
    }
    let keys = format!("interface = {}\nlatency = '100ms'", toml::Value::from(name));
    cable(
        &rack,
        &format!("{keys}\nexpect.pfc.longest_pause = '6s'"),
        &format!("{keys}\nphantoms = ['198.18.7.200']"),
    );
    rack.desk
        .rocecheck("run --lab lab.toml --device a-1 --out run roce::nak_on_gap pfc::zero_resumes")
        .expect(&[0, 3]);
    ["roce::nak_on_gap", "pfc::zero_resumes"]
        .iter()
        .for_each(|id| never_wrong(case(&rack.desk.results("run"), "a-1", id), Verdict::Pass));
}

#[test]
fn an_outside_source_holds_the_queue_for_a_tester_that_sends_no_pfc() {
    let rack = Rack::boot();
    // Frames sent on `outside` go onto the cable, past the port's own sockets.
    let source = "ip link add outside up type veth peer name inside && ip link set inside up && tc qdisc add dev inside ingress && \
                  tc filter add dev inside ingress protocol 0x8808 u32 match u32 0 0 action mirred egress redirect dev eth1";
    rack.on("b", source);
    let run = |out: &str, command: &str| {
        let a = "interface = 'ref0'\nlatency = '50ms'";
        cable(
            &rack,
            a,
            &format!(
                "interface = 'eth1'\nphantoms = ['198.18.0.200']\nlatency = '1.5s'\npause_command = '{command}'"
            ),
        );
        rack.desk.write(
            "lab.toml",
            &rack
                .desk
                .read("lab.toml")
                .replace("consent.storms", "consent.longest_storm = '60s'\nconsent.storms"),
        );
        rack.desk
            .rocecheck(&format!("run --lab lab.toml --device a-1 --out {out} cnp::not_blocked_by_pause"));
        case(&rack.desk.results(out), "a-1", "cnp::not_blocked_by_pause").clone()
    };
    never_wrong(
        &run(
            "held",
            "/opt/rocecheck inject pfc outside --force --speed 1M --priority $PRIORITIES --duration $DURATION",
        ),
        Verdict::Pass,
    );
    let short = run("short", "true");
    never_wrong(&short, Verdict::Error);
    assert!(short.verdict != Verdict::Error || short.reason.contains("ended early"), "{short:?}");
}
