//! What only programs tell: an LLDP agent's neighbours, and a transceiver's light.

use std::io::{self, ErrorKind};

use rocecheck_devices::snapshot::PortState;
use rocecheck_devices::text;

use crate::host::{Host, Interface};

impl Host {
    pub(crate) fn ask_tools(&self, interface: &Interface, port: &mut PortState, problems: &mut Vec<String>) {
        let name = interface.physical();
        if name.starts_with('-') {
            problems.push(
                "tools would take its name for an option, so neighbours and optics are not read; rename it"
                    .into(),
            );
            return;
        }
        let lldpd = self.ask("lldpcli", &["-f", "plain", "show", "neighbors", "ports", name, "details"]);
        match lldpd.or_else(|_| self.ask("lldptool", &["-t", "-n", "-i", name])) {
            Ok(heard) => port.neighbours = heard.neighbours,
            Err(_) => problems.push(
                "no LLDP agent answers, so the neighbours are unknown; start lldpd, and ask as root or as one of its group".into(),
            ),
        }
        // Only a card can hold a transceiver.
        if interface.pcie.is_some() {
            match self.ask("ethtool", &["-m", name]) {
                Ok(module) => port.optics = module.optics,
                Err(error) if error.kind() == ErrorKind::NotFound => {
                    problems.push("the optics are not read; install ethtool".into());
                }
                Err(error) => {
                    problems.push(format!("the optics are not read: {error}; that needs root, and a module"))
                }
            }
        }
    }

    /// The port that a program describes. One that succeeds and prints nothing known has nothing to tell.
    fn ask(&self, program: &str, arguments: &[&str]) -> io::Result<PortState> {
        match text::read(program, &self.kernel.run(program, arguments)?, &self.nic_database) {
            Ok(node) => Ok(node.ports.into_iter().next().unwrap_or_default()),
            Err(error) if error.is_unrecognised() => Ok(PortState::default()),
            Err(error) => Err(io::Error::other(error)),
        }
    }
}
