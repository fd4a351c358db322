//! The replies of switches, and whatever `lint` takes.

use rocecheck_devices::snapshot::{FORMAT, Snapshot};
use rocecheck_devices::switch::{System, replay};
use rocecheck_inspect::lint::Input;

pub fn run(bytes: &[u8]) {
    // Each recorded reply follows a line that names it.
    let lines = bytes.split_inclusive(|byte| *byte == b'\n');
    let replies: Vec<u8> =
        lines.flat_map(|line| if line.starts_with(b"--- ") { b"\0" } else { line }).copied().collect();
    let replies = replies.strip_prefix(b"\0").unwrap_or(&replies);
    let nodes = System::ALL.into_iter().filter_map(|system| replay(system, replies).ok()).collect();
    let snapshot = serde_json::to_vec(&Snapshot { format: FORMAT, nodes }).unwrap();
    let inputs = [&snapshot, bytes].into_iter().filter_map(|bytes| Input::read("input", bytes).ok());
    let findings: Vec<_> =
        inputs.flat_map(|input| rocecheck_inspect::lint::files(vec![input], &[]).findings).collect();
    assert!(findings.iter().all(|finding| !finding.message.is_empty() && !finding.fix.is_empty()));
}
