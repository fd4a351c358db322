//! The checks of one port. Each is silent where a setting that it needs was not read.

mod buffers;
pub(crate) mod class;
mod ecn;
mod lldp;
mod pfc;
mod watchdog;

use rocecheck_core::units::Unit;
use rocecheck_devices::snapshot::Node;

use crate::lint::end::End;
use crate::lint::report::{Found, Group, Report};

/// The ports that count: a switch's are many, and those that are down carry nothing.
pub(crate) fn ends(node: &Node) -> Vec<End<'_>> {
    let all = node.ports.iter().map(|port| End { node, port });
    all.filter(|end| end.is_host() || end.port.up != Some(false)).collect()
}

pub(crate) fn node(node: &Node, only: &[String], report: &mut Report) {
    let mut ends = ends(node);
    let lossless = ends.iter().filter(|end| end.has_pfc()).count();
    ends.retain(|end| crate::lint::fabric::is_chosen(*end, only));
    let group = Group { name: node.name.clone(), size: ends.len() };
    for end in ends {
        let mut found = Found::default();
        pfc::check(end, &mut found);
        class::check(end, &mut found);
        class::cnps(end, end.cnp_dscp(), &mut found);
        watchdog::check(end, &mut found);
        lldp::check(end, &mut found);
        for (&priority, lane) in &end.qos().lanes {
            let mut of_lane = Found::default();
            ecn::curve(end, lane, &mut of_lane);
            if end.is_lossless(priority, lane) {
                ecn::lossless(end, lane, lossless as u32, &mut of_lane);
                buffers::check(end, priority, lane, &mut of_lane);
            }
            found.add_lane(priority, of_lane);
        }
        report.add(&group, &end.port.name, found);
    }
}

fn size(bytes: f64) -> String {
    Unit::Bytes.format(bytes)
}

fn time(seconds: f64) -> String {
    Unit::Seconds.format(seconds)
}
