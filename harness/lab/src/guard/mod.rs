//! What must hold before anything is sent on a port: it is ours alone, and not the management interface.
//!
//! What cannot be read is a refusal.

mod disk;
mod lock;
mod others;
mod ssh;

use std::fs;
use std::process::Command;
use std::time::Duration;

use rocecheck_core::advice::Finding;
use rocecheck_devices::nic::NicDatabase;
use rocecheck_frames::Mac;
use rocecheck_linux::host::{Host, Interface};

pub use self::disk::is_full;
pub use self::lock::Lock;
use crate::trouble;

/// Locks `interface` of this host. With `force`, other people's QPs and traffic do not count.
pub fn claim(interface: &str, force: bool) -> Result<Lock, Finding> {
    claim_on(&Host::new(NicDatabase::built_in()), interface, force)
}

pub(crate) fn claim_on(host: &Host, interface: &str, force: bool) -> Result<Lock, Finding> {
    refuse_ssh(host, interface)?;
    let lock = lock(host, interface)?;
    // One that a set-up has yet to make is checked once it is there.
    if !force && host.interface(present(host, interface)).is_ok() {
        refuse_others(host, interface, true)?;
    }
    Ok(lock)
}

/// Everything that would make [`claim`] refuse. It takes no lock.
pub(crate) fn objections(host: &Host, interface: &str) -> Vec<Finding> {
    let holder = links(host, interface).iter().find_map(|link| Lock::holder(link));
    let held = holder.map(|holder| in_use(interface, &holder));
    refuse_ssh(host, interface)
        .err()
        .into_iter()
        .chain(held.or_else(|| refuse_others(host, interface, true).err()))
        .collect()
}

/// A pause holds for the whole cable, so the physical ports are locked as well as the name.
pub(crate) fn lock(host: &Host, interface: &str) -> Result<Lock, Finding> {
    let mut lock = Lock::default();
    widen(&mut lock, host, interface).map(|_| lock)
}

/// Adds what `lock` lacks of that, as after a set-up that made the interface. Says whether it lacked anything.
pub(crate) fn widen(lock: &mut Lock, host: &Host, interface: &str) -> Result<bool, Finding> {
    let subjects = [links(host, interface), vec![interface.into()]].concat();
    lock.take(&subjects).map_err(|holder| in_use(interface, &holder))
}

fn in_use(interface: &str, holder: &str) -> Finding {
    trouble("port_locked", format!("{interface} is locked by {holder}."), "Wait until that run has ended.")
}

/// `interface`, or while a set-up has yet to make a VLAN's, the one that its name puts it on.
fn present<'a>(host: &Host, interface: &'a str) -> &'a str {
    match interface.rsplit_once('.') {
        Some((parent, _)) if host.interface(interface).is_err() && host.interface(parent).is_ok() => parent,
        _ => interface,
    }
}

/// The physical ports that `interface` sends on. Any other that does not exist yet stands for itself.
fn links(host: &Host, interface: &str) -> Vec<String> {
    let interface = present(host, interface);
    let lower = host.interface(interface).map(|found| found.lower).unwrap_or_default();
    // A virtual function shares the cable of its physical function.
    let function = |name: String| {
        let owners =
            fs::read_dir(format!("/sys/class/net/{name}/device/physfn/net")).into_iter().flatten().flatten();
        let owners: Vec<String> = owners.filter_map(|owner| owner.file_name().into_string().ok()).collect();
        if owners.is_empty() { vec![name] } else { owners }
    };
    if lower.is_empty() { vec![interface.into()] } else { lower }.into_iter().flat_map(function).collect()
}

/// Refuses an interface that is not the one NIC with the address `meant`.
pub(crate) fn refuse_other_nic(interface: &Interface, meant: Option<Mac>) -> Result<(), Finding> {
    let name = &interface.name;
    if let Some((mac, meant)) = interface.mac.zip(meant).filter(|(mac, meant)| mac != meant) {
        let fix = "If the NIC was replaced, correct `mac` in the lab file; if interfaces were renamed, `interface`.";
        return Err(trouble("other_nic", format!("{name} has the MAC address {mac}, not {meant}."), fix));
    }
    if interface.lower.len() > 1 {
        let message = format!(
            "{name} sends on {}, so pauses and traffic may take different cables.",
            interface.lower.join(" and ")
        );
        return Err(trouble("bond", message, "Take a port out of the bond, and name that."));
    }
    Ok(())
}

/// The id of the finding that nothing overrides.
pub(crate) const CARRIES_SSH: &str = "carries_ssh";

pub(crate) fn refuse_ssh(host: &Host, interface: &str) -> Result<(), Finding> {
    let ours = links(host, interface);
    let carriers = ssh::interfaces().map_err(|cause| {
        let message = format!("It is not known whether {interface} carries the SSH connection: {cause}.");
        trouble("ssh_unknown", message, "Fix that; the check needs `ip` from iproute2.")
    })?;
    if !carriers.iter().flat_map(|name| links(host, name)).any(|link| ours.contains(&link)) {
        return Ok(());
    }
    Err(trouble(
        CARRIES_SSH,
        format!("{interface} carries the SSH connection that rocecheck runs in, so nothing is sent on it."),
        "Reach the host through another interface.",
    ))
}

pub(crate) fn refuse_others(host: &Host, interface: &str, traffic: bool) -> Result<(), Finding> {
    let interface = present(host, interface);
    // `--force` overrides these findings, and knows them by their id.
    let unknown = |cause: String| {
        let message = format!("It is not known whether others use {interface}: {cause}.");
        trouble("port_in_use", message, "Fix that, or override with --force if nobody may be disturbed.")
    };
    let found = host.interface(interface).map_err(unknown)?;
    let fix =
        "Stop that work, or override with --force if it may be disturbed. It also blurs the measurements.";
    let users =
        found.rdma.as_ref().map(|port| others::qp_owners(&port.device)).transpose().map_err(unknown)?;
    let users: Vec<String> = users.into_iter().flatten().collect();
    if !users.is_empty() {
        return Err(trouble("port_in_use", format!("{interface} has QPs of {}.", users.join(", ")), fix));
    }
    match traffic.then(|| others::busy_rate(host, &found)).transpose().map_err(unknown)?.flatten() {
        Some(rate) => {
            Err(trouble("port_in_use", format!("{interface} carries {rate:.0} packets a second."), fix))
        }
        None => Ok(()),
    }
}

/// What a program of iproute2 prints. The error is part of a sentence.
fn ask(name: &str, words: &[&str]) -> Result<Vec<u8>, String> {
    let program =
        rocecheck_linux::process::find_program(name).ok_or_else(|| format!("`{name}` is not installed"))?;
    let mut command = Command::new(program);
    command.args(words);
    let failed = |cause: String| format!("`{name} {}` failed ({cause})", words.join(" "));
    match rocecheck_linux::process::output(command, Vec::new(), Duration::from_secs(30), 256 << 20) {
        Ok(output) if output.status.success() => Ok(output.stdout),
        Ok(output) if output.stderr.is_empty() => Err(failed(output.status.to_string())),
        Ok(output) => Err(failed(rocecheck_linux::process::last_lines(&output.stderr))),
        Err(error) => Err(failed(error.to_string())),
    }
}
