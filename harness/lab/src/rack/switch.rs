//! One switch of the lab file: the lab's own commands for it, and what its adapter read.

use std::path::{self, PathBuf};

use rocecheck_core::advice::Finding;
use rocecheck_devices::snapshot::Node;
use rocecheck_labfile::{Change, LabFile};
use rocecheck_switches::Adapter;

use crate::guard::Lock;
use crate::journal::Journal;
use crate::trouble;

pub struct Switch {
    name: String,
    pub adapter: Option<Adapter>,
    pub node: Option<Node>,
    /// Whether it is as the lab file wants it, so that traffic may go through.
    pub is_set_up: bool,
    pub trouble: Option<Finding>,
    changed: Option<(Journal, Lock)>,
}

impl Switch {
    /// Reads the switch. Before that, to `use_it`, it runs the lab's set-up, provided that its ports are `ours`.
    pub fn reach(file: &LabFile, spec: &rocecheck_labfile::Switch, use_it: bool, ours: bool) -> Self {
        let name = spec.name.clone();
        let adapter = spec.access.clone().map(|access| Adapter::new(&name, access));
        let mut switch = Self { name, adapter, node: None, is_set_up: true, trouble: None, changed: None };
        if let Some(change) = spec.change.as_ref().filter(|_| use_it) {
            switch.trouble = switch.set_up(file, change, ours).err();
            switch.is_set_up = switch.trouble.is_none();
        }
        let ports: Vec<String> = file.faced_by(&spec.name).into_iter().map(|(_, own)| own).collect();
        let fix = "Mend that, or remove the switch's `system` and its keys to test it as a black box.";
        match switch.adapter.as_mut().map(|adapter| adapter.read(&ports)) {
            Some(Ok(node)) => {
                if let Some(port) = ports.iter().find(|port| node.port(port).is_none()) {
                    let message = format!("{} has no port {port:?}.", spec.name);
                    switch.trouble.get_or_insert(trouble(
                        "no_switch_port",
                        message,
                        "Correct the cable's `ends`.",
                    ));
                }
                switch.node = Some(node);
            }
            Some(Err(error)) => {
                let message =
                    format!("The switch cannot be read: {}.", error.to_string().trim_end_matches('.'));
                switch.trouble.get_or_insert(trouble("switch_unreadable", message, fix));
            }
            None => {}
        }
        switch
    }

    fn set_up(&mut self, file: &LabFile, change: &Change, ours: bool) -> Result<(), Finding> {
        let name = &self.name;
        if !ours {
            let message = format!("{name} was not set up, since its hosts are not free for this run.");
            return Err(trouble("setup_failed", message, "See what is wrong with their ports."));
        }
        let (journal, lock) = hold(file, name)?;
        let (journal, _) = self.changed.insert((journal.finished(name)?, lock));
        journal.make(change, Some(&folder(file))).map_err(|problem| {
            trouble(
                "setup_failed",
                format!("For {name}, {problem}."),
                "Correct `setup` in the lab file, or what it reports.",
            )
        })
    }

    pub fn release(&mut self) -> Result<(), Finding> {
        self.changed.take().map_or(Ok(()), |(journal, _lock)| finish(journal, &self.name).map(drop))
    }
}

impl Drop for Switch {
    fn drop(&mut self) {
        // What fails stays in the journal.
        let _ = self.release();
    }
}

/// Where the lab's commands for switches run: beside the lab file.
pub fn folder(file: &LabFile) -> PathBuf {
    let folder = file.folder().join(".");
    folder.canonicalize().or_else(|_| path::absolute(&folder)).unwrap_or(folder)
}

/// Locks the journal that this machine keeps for the switch `name`.
fn hold(file: &LabFile, name: &str) -> Result<(Journal, Lock), Finding> {
    let subject = format!(
        "switch-{:08x}",
        crc32fast::hash(&[folder(file).as_os_str().as_encoded_bytes(), b"/", name.as_bytes()].concat())
    );
    let mut lock = Lock::default();
    lock.take(std::slice::from_ref(&subject)).map_err(|holder| {
        trouble("port_locked", format!("{name} is locked by {holder}."), "Wait until that run has ended.")
    })?;
    Ok((Journal::of(name, &subject)?, lock))
}

fn finish(mut journal: Journal, name: &str) -> Result<Vec<String>, Finding> {
    journal.undo().map_err(|problem| crate::resident::not_undone(name, &problem))
}

/// Undoes what a dead run left on the switch `name`, and says what that was.
pub fn undo(file: &LabFile, name: &str) -> Result<Vec<String>, Finding> {
    let (journal, _lock) = hold(file, name)?;
    finish(journal, name)
}
