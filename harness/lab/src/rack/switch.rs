//! One switch of the lab file: the lab's own commands for it, and what its adapter read.

use std::path::{self, PathBuf};
use std::sync::{Mutex, PoisonError};

use crate::switch::Adapter;
use rocecheck_core::advice::Finding;
use rocecheck_core::remote_shell::RemoteShell;
use rocecheck_devices::nic::NicDatabase;
use rocecheck_devices::snapshot::Node;
use rocecheck_labfile::{Change, Host, LabFile};
use rocecheck_testbed::CancellationToken;

use crate::messages::Order;
use crate::resident::SwitchChange;
use crate::session::Session;
use crate::trouble;

pub struct Switch {
    name: String,
    pub adapter: Option<Adapter>,
    pub node: Option<Node>,
    /// Whether it is as the lab file wants it, so that traffic may go through.
    pub is_set_up: bool,
    pub trouble: Option<Finding>,
    /// The agent that made its change. Dropping it undoes that.
    agent: Option<Mutex<Session>>,
}

impl Switch {
    /// Reads the switch. Before that, to `use_it`, it runs the lab's set-up, provided that its ports are `ours`.
    pub fn reach(
        file: &LabFile,
        spec: &rocecheck_labfile::Switch,
        use_it: bool,
        ours: bool,
        cancel: &CancellationToken,
    ) -> Self {
        let name = spec.name.clone();
        let adapter = spec.access.clone().map(|access| Adapter::new(&name, access));
        let mut switch = Self { name, adapter, node: None, is_set_up: true, trouble: None, agent: None };
        if let Some(change) = spec.change.as_ref().filter(|_| use_it) {
            switch.trouble = switch.set_up(file, change, ours, cancel).err();
            switch.is_set_up = switch.trouble.is_none();
        }
        let ports: Vec<String> = file.faced_by(&spec.name).into_iter().map(|(_, own)| own).collect();
        let fix = "Fix that, or remove the switch's `system` and its keys to test it as a black box.";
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

    fn set_up(
        &mut self,
        file: &LabFile,
        change: &Change,
        ours: bool,
        cancel: &CancellationToken,
    ) -> Result<(), Finding> {
        let name = &self.name;
        if !ours {
            let message = format!("{name} was not set up, since its hosts are not free for this run.");
            return Err(trouble("setup_failed", message, "See what is wrong with their ports."));
        }
        let here = Host::new("this machine", RemoteShell::Command(Vec::new()));
        let mut agent = Session::start(&here, &NicDatabase::built_in(), cancel)?;
        let made = agent.order(Order::ChangeSwitch {
            name: name.clone(),
            folder: folder(file).into(),
            change: change.clone(),
        });
        self.agent = Some(agent.into());
        made
    }

    pub fn release(&mut self) -> Result<(), Finding> {
        let agent = self.agent.take().map(|agent| agent.into_inner().unwrap_or_else(PoisonError::into_inner));
        agent.map_or(Ok(()), |mut agent| agent.order(Order::Release))
    }
}

/// Where the lab's commands for switches run: beside the lab file.
pub fn folder(file: &LabFile) -> PathBuf {
    let folder = file.folder.join(".");
    folder.canonicalize().or_else(|_| path::absolute(&folder)).unwrap_or(folder)
}

/// Undoes what a dead run left on the switch `name`, and says what that was.
pub fn undo(file: &LabFile, name: &str) -> Result<Vec<String>, Finding> {
    SwitchChange::hold(name, &folder(file))?.undo()
}
