//! Ports whose full-sized packets do not get through. They are not used, as small packets would still pass cases.

use std::cmp::Reverse;

use rocecheck_core::{Finding, FindingId, Port, Testbed};
use rocecheck_suites::checks;

use super::Controller;
use crate::{InputError, workers};

impl Controller {
    /// Measures the path MTU of each port. One that is too small becomes that port's problem.
    pub fn check_paths(&mut self) -> Result<(), InputError> {
        let groups = self.groups_by(|port| self.file.switch_of(port).map_or(port, String::as_str));
        let found = workers::map(&groups, workers::FAN_OUT, |names| self.narrow_ports(names)).concat();
        for (spec, port) in self.file.ports.iter().zip(&mut self.ports) {
            port.problems.extend(
                found.iter().filter(|(name, _)| *name == spec.name).map(|(_, problem)| problem.clone()),
            );
        }
        if found.is_empty() { Ok(()) } else { self.describe() }
    }

    /// A port is in order if its largest packets get to any other. One that fails is tried with one that is in order.
    fn narrow_ports(&self, names: &[&str]) -> Vec<(String, Finding)> {
        let measure = |port: &Port, partner: &Port| {
            self.check_between([&port.name, &partner.name], false, checks::path_mtu)?.ok()
        };
        let (mut sound, mut suspects) = (Vec::<&Port>::new(), Vec::new());
        for port in names.iter().filter_map(|name| self.lab().port(name)) {
            let partner = self
                .partners(&port.name)
                .into_iter()
                .min_by_key(|partner| Reverse(partner.mtu.min(port.mtu)));
            let Some(partner) = partner.filter(|_| !sound.contains(&port)) else { continue };
            match measure(port, partner) {
                Some(None) => {
                    sound.extend([port].into_iter().chain((partner.mtu <= port.mtu).then_some(partner)))
                }
                Some(Some(sizes)) => suspects.push((port, partner, sizes)),
                // Whatever broke shows in the cases too.
                None => {}
            }
        }
        let confirmed = |(port, partner, sizes): (&Port, &Port, [usize; 2])| {
            let good = self
                .partners(&port.name)
                .into_iter()
                .find(|other| sound.contains(other) && other.mtu >= port.mtu.min(partner.mtu));
            let (partner, [fits, needed]) = match good {
                Some(good) => (good, measure(port, good).unwrap_or(Some(sizes))?),
                None => (partner, sizes),
            };
            let place = match self.file.switch_of(&port.name) {
                Some(_) if good.is_some() => self.lab().switch_port(&port.name),
                Some(switch) => format!("the ports of {switch}"),
                None => "whatever lies between them".into(),
            };
            let own = self
                .found(&port.name)?
                .inventory
                .interface
                .mtu
                .map(|mtu| format!(", and its interface has an MTU of {mtu}"));
            let message = format!(
                "The path MTU between {} and {} is about {fits} bytes. RoCE needs {needed} there{}.",
                port.name,
                partner.name,
                own.unwrap_or_default()
            );
            let fix = format!("Raise the MTU of {place}, or lower that of the hosts.");
            Some((port.name.clone(), FindingId::PathMtu.error(message, fix)))
        };
        suspects.into_iter().filter_map(confirmed).collect()
    }
}
