//! Finishing the journals that a dead run left.

use rocecheck_core::advice::{Finding, Severity};
use rocecheck_devices::nic::NicDatabase;
use rocecheck_labfile::LabFile;
use rocecheck_testbed::CancellationToken;

use crate::messages::{Answer, Order};
use crate::session::Session;
use crate::{rack, side_by_side};

/// Undoes what is left on each port and switch of `file`. It gives what it did, and what it could not do.
pub fn restore(file: &LabFile, cancel: &CancellationToken) -> Vec<Finding> {
    let hosts = side_by_side(&file.hosts, |host| {
        let mut session = match Session::start(host, &NicDatabase::built_in(), cancel) {
            Ok(session) => session,
            Err(unreachable) => return vec![unreachable],
        };
        let undo = |port: &rocecheck_labfile::Port| {
            let read = |answer| {
                if let Answer::Restored(done) = answer { Some(done) } else { None }
            };
            outcome(&port.name, session.ask(Order::Restore(port.interface.clone()), read))
        };
        file.ports.iter().filter(|port| port.host == host.name).filter_map(undo).collect()
    });
    let switches = file
        .switches
        .iter()
        .rev()
        .filter_map(|switch| outcome(&switch.name, rack::undo_switch(file, &switch.name)));
    hosts.into_iter().flatten().chain(switches).collect()
}

fn outcome(name: &str, undone: Result<Vec<String>, Finding>) -> Option<Finding> {
    match undone {
        Ok(done) if done.is_empty() => None,
        Ok(done) => Some(Finding::new(
            "restored",
            Severity::Info,
            format!("For {name}: {}.", done.join(", and ")),
            "",
        )),
        Err(finding) => Some(finding),
    }
}
