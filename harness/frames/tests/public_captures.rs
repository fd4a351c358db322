//! The decoders against captures made by others. They are kept outside the project.

use std::fs::File;
use std::path::Path;

use pcap_file::pcap::PcapReader;
use rocecheck_frames::roce::Packet;
use rocecheck_testkit::needs;
use rstest::rstest;

#[needs(shared)]
#[rstest]
#[case("hex-connectx4lx-cnp.pcap", 1)]
#[case("hex-rocev1-write-ack.pcap", 0)]
#[case("rxe-pingpong-ud.pcap", 10)]
#[case("rxe-read-bw.pcap", 20)]
#[case("rxe-rdma-cm.pcap", 96)]
#[case("rxe-nccl-ring-3-nodes.pcap", 184)]
fn finds_as_many_packets_as_tshark_each_with_a_right_icrc(#[case] name: &str, #[case] expected: usize) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/data/captures").join(name);
    let mut reader = PcapReader::new(File::open(path).unwrap()).unwrap();
    let mut right = Vec::new();
    while let Some(frame) = reader.next_packet() {
        right.extend(Packet::parse(frame.unwrap().data()).map(|packet| packet.icrc_is_right()));
    }
    assert_eq!(right, vec![Some(true); expected]);
}
