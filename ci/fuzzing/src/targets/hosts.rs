//! What hosts' tools print, snapshots, files that describe NICs, and the diagnosis of what was read.

use std::sync::LazyLock;

use rocecheck_devices::nic::NicDatabase;
use rocecheck_devices::text;
use rocecheck_inspect::counters::diagnose;

static BUILT_IN: LazyLock<NicDatabase> = LazyLock::new(NicDatabase::built_in);

pub fn run(bytes: &[u8]) {
    if let Ok(after) = text::read_any("input", bytes, &BUILT_IN) {
        let mut before = after.clone();
        for port in before.nodes.iter_mut().flat_map(|node| &mut node.ports) {
            assert!(port.readings.iter().all(|reading| reading.priority < Some(8)));
            port.readings.iter_mut().for_each(|reading| reading.value /= 2);
        }
        if let Ok(diagnosis) = diagnose(&before, &after, Some(1.0)) {
            assert!(diagnosis.origins.iter().all(|origin| origin.links > 0 && origin.share <= Some(1.0)));
        }
    }
    // A copy of the built-in NIC database takes longer than all the rest, and every such file has a table.
    if bytes.contains(&b'[')
        && let Ok(nic_database) = BUILT_IN.clone().with_file("input", bytes)
    {
        let _ = text::read_any("input", b"rx_prio3_pause: 18446744073709551615\nstops_3: 1\n", &nic_database);
    }
}
