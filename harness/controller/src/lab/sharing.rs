//! What a lab's ports share, and so which can be used side by side.

use std::collections::BTreeMap;

use super::Controller;
use crate::schedule::{Claim, Resource, Schedule};

/// For a timed loop that spins, the second sender of a storm, and the captures.
const CORES_PER_TRIAL: f64 = 4.0;

impl Controller {
    /// The host of `port`, and the PCI address of its card.
    fn card(&self, port: &str) -> Option<(&String, &str)> {
        let (spec, lab_port) = self.file.ports.iter().zip(&self.ports).find(|(spec, _)| spec.name == port)?;
        let pcie = lab_port.inventory.as_ref()?.port(&spec.interface)?.interface.pcie.as_ref()?;
        Some((&spec.host, pcie.address.rsplit_once('.')?.0))
    }

    /// The ports and switches, in groups that share neither a cable nor a card.
    pub fn components(&self) -> Vec<Vec<&str>> {
        let mut cards = BTreeMap::new();
        let siblings =
            self.file.ports.iter().filter_map(|port| {
                Some([cards.insert(self.card(&port.name)?, port.name.as_str())?, &port.name])
            });
        self.file.components_with(siblings)
    }

    pub(super) fn share_of_host(&self, name: &str) -> Claim {
        let mut claim = Claim::default();
        if let Some((host, card)) = self.card(name) {
            claim.add(Resource::Card(host.clone(), card.into()), 1.0);
        }
        if let Some((port, host)) =
            self.lab.port(name).zip(self.lab_port(name).and_then(|port| port.inventory.as_ref()))
        {
            claim.add(Resource::Cores(port.host.clone()), CORES_PER_TRIAL / host.cores as f64);
        }
        claim
    }

    /// The schedule by which the ports and switches `names` can be tested side by side. There is none if any is SoftRoCE, whose
    /// traffic takes the time of the very cores that measure it.
    pub fn schedule_for(&self, names: &[&str]) -> Option<&Schedule> {
        names
            .iter()
            .filter_map(|name| self.found(name))
            .all(|found| self.family(found).offloaded)
            .then_some(&self.schedule)
    }

    /// The ports, in groups whose checks can run side by side. Those with a schedule are grouped by their `key`.
    pub(super) fn groups_by<'a>(&'a self, key: impl Fn(&'a str) -> &'a str) -> Vec<Vec<&'a str>> {
        let mut groups = Vec::new();
        for component in self.components() {
            let (mut parts, is_scheduled) =
                (BTreeMap::<_, Vec<_>>::new(), self.schedule_for(&component).is_some());
            component
                .into_iter()
                .for_each(|name| parts.entry(is_scheduled.then(|| key(name))).or_default().push(name));
            groups.extend(parts.into_values());
        }
        groups
    }
}
