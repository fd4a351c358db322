//! Other people's use of a port.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::path::Path;
use std::time::{Duration, Instant};
use std::{fs, process, thread};

use rocecheck_core::metric::Metric;
use rocecheck_devices::snapshot::PortState;
use rocecheck_linux::host::{Host, Interface};
use serde::Deserialize;

use super::ask;

/// More packets a second than LLDP, ARP and a time service explain.
const BUSY: f64 = 200.0;

/// One line of `rdma resource show qp`.
#[derive(Deserialize)]
struct Qp {
    ifname: String,
    #[serde(rename = "type")]
    kind: String,
    pid: Option<u32>,
    #[serde(default)]
    comm: String,
}

/// Whoever else has QPs on the verbs device `device`. The error is part of a sentence.
pub fn qp_owners(device: &str) -> Result<BTreeSet<String>, String> {
    let listed = ask("rdma", &["-j", "resource", "show", "qp"]).and_then(|json| {
        owners_in(&json, device, process::id()).ok_or("`rdma -j resource show qp` printed no list".into())
    });
    listed.or_else(|cause| openers(device).ok_or(cause))
}

/// The kernel keeps QPs of its own on every device. Only its connected ones serve a user, such as NVMe.
fn owners_in(json: &[u8], device: &str, us: u32) -> Option<BTreeSet<String>> {
    let qps = serde_json::from_slice::<Vec<Qp>>(json).ok()?.into_iter().filter(|qp| qp.ifname == device);
    let owner = |qp: Qp| match qp.pid {
        Some(pid) => (pid != us).then(|| format!("{} (process {pid})", qp.comm)),
        None => (qp.kind == "RC").then(|| format!("the kernel's {}", qp.comm)),
    };
    Some(qps.filter_map(owner).collect())
}

/// Without `rdma`: the processes that have the device open. `None` unless every process can be looked at.
fn openers(device: &str) -> Option<BTreeSet<String>> {
    let entries = |folder: &Path| fs::read_dir(folder).map(Iterator::flatten);
    let serves = |node: &fs::DirEntry| {
        fs::read_to_string(node.path().join("ibdev")).is_ok_and(|name| name.trim() == device)
    };
    let node = entries(Path::new("/sys/class/infiniband_verbs")).ok()?.find(serves)?;
    let node = Path::new("/dev/infiniband").join(node.file_name());
    let mut found = BTreeSet::new();
    for entry in entries(Path::new("/proc")).ok()? {
        let Some(pid) = entry.file_name().to_str().and_then(|name| name.parse::<u32>().ok()) else {
            continue;
        };
        let is_open = match entries(&entry.path().join("fd")) {
            Ok(mut files) => files.any(|fd| fs::read_link(fd.path()).is_ok_and(|file| file == node)),
            Err(error) if error.kind() == ErrorKind::PermissionDenied => return None,
            // It has ended.
            Err(_) => false,
        };
        if is_open && pid != process::id() {
            let name = fs::read_to_string(entry.path().join("comm")).unwrap_or_default();
            found.insert(format!("{} (process {pid})", name.trim()));
        }
    }
    Some(found)
}

/// The port's packets a second, if it is busy twice in a row. Once may be the tail of our own last trial.
pub fn busy_rate(host: &Host, interface: &Interface) -> Result<Option<f64>, String> {
    let driver = interface.rdma.as_ref().map_or(&interface.driver, |port| &port.driver);
    let wait =
        Duration::from_secs_f64((host.nic_database().family(driver).counter_age * 1.2).clamp(0.2, 5.0));
    let packets = || {
        let state = PortState { readings: host.readings(&interface.name), ..PortState::default() };
        let from_kernel = |name: &str| {
            let path = Path::new("/sys/class/net").join(interface.physical()).join("statistics").join(name);
            fs::read_to_string(path).ok()?.trim().parse().ok()
        };
        let both = [(Metric::RxPackets, "rx_packets"), (Metric::TxPackets, "tx_packets")];
        both.into_iter()
            .map(|(metric, name)| {
                let count = state.value(metric, None).or_else(|| from_kernel(name));
                count.ok_or_else(|| format!("its counter {name} cannot be read"))
            })
            .sum::<Result<u64, String>>()
    };
    let sample = || {
        let (before, start) = (packets()?, Instant::now());
        thread::sleep(wait);
        let rate = packets()?.saturating_sub(before) as f64 / start.elapsed().as_secs_f64();
        Ok((rate > BUSY).then_some(rate))
    };
    sample().and_then(|first| first.map_or(Ok(None), |_| sample()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_other_peoples_qps_on_this_device_count() {
        let listing = br#"[
            {"ifname":"rxe0","port":1,"lqpn":1,"type":"GSI","comm":"ib_core"},
            {"ifname":"rxe0","type":"RC","comm":"nvme_rdma"},
            {"ifname":"rxe0","type":"UD","pid":7,"comm":"train"},
            {"ifname":"rxe0","type":"RC","pid":9,"comm":"rocecheck"},
            {"ifname":"rxe1","type":"RC","pid":8,"comm":"elsewhere"}]"#;
        let owners = Vec::from_iter(owners_in(listing, "rxe0", 9).unwrap());
        assert_eq!(owners, ["the kernel's nvme_rdma", "train (process 7)"]);
    }
}
