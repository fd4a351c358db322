//! The output of a host's tools, by itself and against a switch.

use rocecheck_inspect::lint::{Input, files};
use rocecheck_testkit::needs;
use rstest::rstest;

use crate::support::{HOST, SWITCH, edited, lint, public, replaced, told};

const PFC: &str = "enabled     0   0   0   1   0";

#[rstest]
#[case::sound("106", "106", "")]
#[case::ect_1("106", "105", "")]
#[case::not_ect("106", "104", "warning not-ect")]
#[case::ce("106", "107", "error sent-as-ce")]
#[case::no_class("106", "0", "warning lossy-class, warning not-ect")]
#[case::lossy_class("106", "2", "error lossy-class")]
#[case::no_pfc(PFC, "enabled     0   0   0   0   0", "warning pfc-off")]
#[case::other_pfc(PFC, "enabled     0   0   0   0   1", "error lossy-class")]
#[case::tag("state: dscp", "state: pcp", "info trusts-tag")]
#[case::firmware("OS controlled", "Firmware controlled", "info firmware-dcbx")]
#[case::cnps_weighted("tsa: strict", "tsa: ets, bw: 0%", "info cnp-not-strict")]
fn one_mistake_gives_its_findings(#[case] old: &str, #[case] new: &str, #[case] expected: &str) {
    assert_eq!(told(&lint(&[&replaced(HOST, old, new)])), expected);
}

#[rstest]
#[case::sound(("106", "106"), &[], "")]
#[case::trust(("state: dscp", "state: pcp"), &[], "error trust-mismatch, info trusts-tag")]
#[case::dscp(("106", "106"), &["DSCP_TO_TC_MAP/ROCE/26=0", "DSCP_TO_TC_MAP/ROCE/24=3"], "error dscp-mismatch")]
#[case::dscp_lossy_on_the_switch(("106", "42"), &["DSCP_TO_TC_MAP/ROCE/10=0"], "error dscp-mismatch")]
#[case::more_pfc((PFC, "enabled     0   0   0   1   1"), &[], "info pfc-mismatch")]
#[case::other_pfc((PFC, "enabled     0   0   0   0   1"), &[], "error lossy-class, error pfc-mismatch")]
#[case::no_pfc((PFC, "enabled     0   0   0   0   0"), &[], "error pfc-mismatch, warning pfc-off")]
fn a_host_is_checked_against_a_switch_in_either_order(
    #[case] change: (&str, &str),
    #[case] edits: &[&str],
    #[case] expected: &str,
) {
    let (host, switch) = (replaced(HOST, change.0, change.1), edited(SWITCH, edits));
    assert_eq!([told(&lint(&[&host, &switch])), told(&lint(&[&switch, &host]))], [expected; 2]);
}

#[test]
fn a_mismatch_with_only_some_ports_is_an_error_once_the_port_is_named() {
    let switch =
        edited(SWITCH, &["DSCP_TO_TC_MAP/OTHER/26=0", "PORT_QOS_MAP/Ethernet4/dscp_to_tc_map=OTHER"]);
    let on = |ports: &[String]| {
        let inputs = [HOST, &switch].map(|text| Input::read("file", text.as_bytes()).unwrap());
        told(&files(inputs.into(), ports).findings)
    };
    assert_eq!(
        [on(&[]), on(&["Ethernet4".into()]), on(&["Ethernet0".into()])],
        ["warning dscp-mismatch", "error dscp-mismatch", ""]
    );
}

#[test]
fn the_outputs_of_one_host_are_joined_and_those_of_two_are_compared() {
    let (qos, _) = HOST.split_once("$ cma_roce_tos").unwrap();
    assert_eq!(told(&lint(&[qos, "106\n"])), "");
    let findings = lint(&[qos, "$ cma_roce_tos -d mlx5_0\n2\n"]);
    assert!(
        told(&findings) == "error lossy-class" && findings[0].message.starts_with("a + b eth2: "),
        "{findings:?}"
    );

    assert_eq!(told(&lint(&[HOST, HOST])), "");
    let findings = lint(&[HOST, &replaced(HOST, "106", "0")]);
    assert_eq!(told(&findings), "warning dscp-differs, warning lossy-class, warning not-ect");
    assert!(findings[0].message.contains("DSCP 0 on b eth2; DSCP 26 on a eth2"), "{}", findings[0].message);
    let other = replaced(HOST, PFC, "enabled     0   0   0   0   0");
    assert_eq!(told(&lint(&[HOST, &other])), "error pfc-mismatch, warning pfc-off");
}

fn lldptool(mac: u8, pfc: &str) -> String {
    let id = format!("\tMAC: 02:00:00:00:00:{mac:02}");
    format!(
        "Chassis ID TLV\n{id}\nPort ID TLV\n{id}\nIEEE 8021QAZ PFC TLV\n\t Willing: no\n\t PFC enabled: {pfc}\nEnd of LLDPDU TLV\n"
    )
}

#[test]
fn lldp_shows_the_peers_pfc_and_a_second_agent() {
    assert_eq!(told(&lint(&[HOST, &lldptool(1, "3")])), "");
    assert_eq!(told(&lint(&[HOST, &lldptool(1, "4")])), "error pfc-mismatch");
    assert_eq!(told(&lint(&[&lldptool(1, "3"), &lldptool(2, "3")])), "");
    assert_eq!(told(&lint(&[&lldptool(1, "3"), &lldptool(2, "4")])), "error pfc-mismatch");
    assert_eq!(told(&lint(&[&(lldptool(1, "3") + &lldptool(2, "3"))])), "warning two-lldp-agents");
    let firmware = replaced(HOST, "OS controlled", "Firmware controlled");
    assert_eq!(told(&lint(&[&firmware, &lldptool(1, "3")])), "warning two-lldp-agents");
}

#[needs(shared)]
#[rstest]
#[case(&["mlnx_qos/cx5-dscp-pfc3-ets.txt", "dcb/pfc-show-cx5-prio3.txt", "dcb/app-show-cx5-dscp-by-name.txt"], "")]
#[case(&["mlnx_qos/cx5-default-pcp-no-pfc.txt"], "warning pfc-off")]
#[case(&["mlnx_qos/cx5-default-pcp-no-pfc.txt", "mlnx_qos/cx5-dscp-pfc3.txt"], "error pfc-mismatch, error trust-mismatch, warning pfc-off")]
#[case(&["dcb/pfc-show-cx5-prio3.txt", "lldptool/ieee-willing.txt"], "error pfc-mismatch")]
// NVIDIA's hosts use DSCP 26 and SONiC DSCP 3.
#[case(&["mlnx_qos/cx5-dscp-pfc3.txt", "sonic/qos-arista7050cx3-dualtor.json"], "error dscp-mismatch, info cnp-not-strict, info pfc-mismatch, info pfc-mismatch")]
fn the_public_outputs_give_these(#[case] names: &[&str], #[case] expected: &str) {
    let texts: Vec<_> = names.iter().map(|name| public(name)).collect();
    assert_eq!(told(&lint(&texts.iter().map(String::as_str).collect::<Vec<_>>())), expected);
}

#[rstest]
#[case(&[HOST.into(), SWITCH.into()], "agreement between two ends", true)]
#[case(&[lldptool(1, "1"), SWITCH.into()], "agreement between two ends", false)]
#[case(&[HOST.into()], "the priority that a host's DSCP selects", true)]
#[case(&[replaced(HOST, "106", "162")], "the priority that a host's DSCP selects", false)]
fn what_could_not_be_compared_is_listed(
    #[case] texts: &[String],
    #[case] topic: &str,
    #[case] checked: bool,
) {
    let inputs = texts.iter().map(|text| Input::read("file", text.as_bytes()).unwrap());
    assert_eq!(files(inputs.collect(), &[]).unchecked.contains(&topic), !checked);
}
