//! Showing, before any case, that a tester's crafted frames reach the wire.

use std::collections::BTreeSet;

use rocecheck_core::record::Kind;
use rocecheck_core::roles::{Role, Setup};
use rocecheck_core::{
    Attachment, CaptureLevel, Classes, DutSession, EarlyVerdict, EcnBits, Instruments, Metric, PauseSource,
    Port, Proof, Testbed,
};
use rocecheck_suites::checks;

use super::{Controller, Described};
use crate::workers;

impl Controller {
    fn role(&self, port: &str) -> Option<Role> {
        let (cable, _) = self.lab.cable_of(port)?;
        Some(Role { port: self.lab.port(port)?.clone(), speed: cable.speed, delay: cable.delay })
    }

    /// The ports that `tester` can be checked against, the nearest first.
    pub(crate) fn partners(&self, tester: &str) -> Vec<&Port> {
        let partners = self.lab.port(tester).into_iter().flat_map(|port| self.lab.partners(port, None));
        partners.map(|(_, port)| port).collect()
    }

    pub(crate) fn partner(&self, tester: &str) -> Option<&str> {
        self.partners(tester).first().map(|port| port.name.as_str())
    }

    /// Runs `check` with `tester` as the receiver and its partner as the sender. The device is what
    /// stands at the `far_end` of the tester's cable, or else the partner. `None` without a partner.
    pub(crate) fn check<T>(
        &self,
        tester: &str,
        far_end: bool,
        check: impl FnOnce(&Setup, &mut dyn DutSession) -> Result<T, EarlyVerdict>,
    ) -> Option<Result<T, EarlyVerdict>> {
        self.check_between([self.partner(tester)?, tester], far_end, check)
    }

    /// The same with any partner. `None` if the two have no IP version in common.
    pub(crate) fn check_between<T>(
        &self,
        [partner, tester]: [&str; 2],
        far_end: bool,
        check: impl FnOnce(&Setup, &mut dyn DutSession) -> Result<T, EarlyVerdict>,
    ) -> Option<Result<T, EarlyVerdict>> {
        let (sender, receiver) = (self.role(partner)?, self.role(tester)?);
        let name = self.file.switch_of(tester).filter(|_| far_end).map_or(partner, String::as_str);
        let Described { device, profile, .. } = self.devices.get(name)?;
        let setup = Setup {
            expectations: Vec::new(),
            kind: device.kind,
            profile: profile.clone(),
            ip: self.lab.common_version(&sender.port, &receiver.port)?,
            sender,
            others: Vec::new(),
            receiver,
            skew: self.lab.skew,
            counter_age: device.counter_age,
        };
        let _reserved = self.schedule_for(&[partner, tester]).map(|schedule| schedule.reserve(None, &setup));
        Some(check(&setup, self.open(device).ok()?.as_mut()))
    }

    /// What the connected QPs and the datagrams of an offloading NIC are seen to make of their class.
    fn classes_of(&self, name: &str) -> Option<Classes> {
        let Port { mut classes, instruments, .. } = self.lab.port(name)?.clone();
        if !self.family(self.lab_port(name)?.found.as_ref()?).offloaded {
            return None;
        }
        if classes.forced.is_none() && instruments.counts(Metric::TxPackets) {
            classes.missed = matches!(self.check(name, false, checks::connected_qps_miss), Some(Ok(true)));
        }
        if classes.datagram_ecn != EcnBits::Kept
            && matches!(self.check(name, false, checks::keeps_ecn), Some(Ok(true)))
        {
            classes.datagram_ecn = EcnBits::Kept;
        }
        Some(classes)
    }

    /// The instruments of `tester` as they are seen to work, and for PFC and for packets why that could not be tried.
    fn instruments_of(&self, tester: &str) -> Option<(Instruments, [Option<String>; 2])> {
        fn split<T>(checked: Option<Result<T, EarlyVerdict>>) -> (Option<T>, Option<String>) {
            match checked {
                Some(Ok(found)) => (Some(found), None),
                Some(Err(
                    EarlyVerdict::Error(why) | EarlyVerdict::Inconclusive(why) | EarlyVerdict::Fail(why),
                )) => (None, Some(why)),
                Some(Err(EarlyVerdict::Skip(skip))) => (None, Some(skip.reason)),
                None => (None, None),
            }
        }
        let Port { mut instruments, attachment, .. } = self.lab.port(tester)?.clone();
        // What a family is said to drop is tried all the same, unless the lab file says so too.
        let is_denied =
            self.file.ports.iter().any(|port| port.name == tester && port.sends_pfc == Some(false));
        let injects =
            instruments.pauses != PauseSource::Command && !is_denied && attachment != Attachment::Lag;
        let (pfc, pfc_untried) =
            split(injects.then(|| self.check(tester, true, checks::pfc_arrives)).flatten());
        // A bridge counts no PFC frame. But neither has a veth any firmware to drop one.
        let is_veth = self.found(tester).is_some_and(|found| found.inventory.interface.driver == "veth");
        let pfc = match pfc {
            Some(None) if is_veth && self.file.switch_of(tester).is_some() => {
                Some(Some(format!("{tester} is a veth, which passes every frame on.")))
            }
            pfc => pfc,
        };
        let partner = self.partner(tester).filter(|_| self.file.switch_of(tester).is_none());
        let would_notice = |name: &str| {
            self.lab.port(name).is_some_and(|port| port.instruments.capture_level == CaptureLevel::RoceAndPfc)
                || self
                    .devices
                    .get(name)
                    .is_some_and(|nic| nic.device.counters.contains(&Metric::PfcReceived))
        };
        if matches!(pfc, Some(Some(_))) {
            instruments.pauses = PauseSource::Host;
        }
        let missed =
            instruments.pauses == PauseSource::Host && pfc == Some(None) && partner.is_some_and(would_notice);
        let echo = (!instruments.phantoms.is_empty()).then(|| self.check(tester, false, checks::echo));
        let (echo, packets_untried) = split(echo.flatten());
        // The spoof check of a virtual function drops what its phantoms send.
        if attachment == Attachment::VirtualFunction && echo.is_some_and(|echo| !echo.executed) {
            instruments.phantoms.clear();
        }
        let executed = echo.filter(|echo| echo.executed);
        if executed.as_ref().is_some_and(|echo| echo.round_trip.is_none())
            && instruments.capture_level == CaptureLevel::KernelOnly
        {
            instruments.capture_level = CaptureLevel::NoRoce;
        }
        let packets = executed.and_then(|echo| echo.proof(tester));
        instruments.proof = Proof { pfc: pfc.flatten(), packets, missed };
        Some((instruments, [pfc_untried, packets_untried]))
    }

    /// Tries the injector of each tester in `pairs` of a device and its tester, with the shortest
    /// pauses that there are, and what the NICs beside it make of a class. The result goes into the lab, and into the device's facts.
    pub fn prove(&mut self, pairs: &[(String, String)]) {
        // Any port on a tester's switch may have to take its place.
        let named = BTreeSet::from_iter(pairs.iter().map(|(_, tester)| tester.as_str()));
        let switches = BTreeSet::from_iter(named.iter().filter_map(|name| self.file.switch_of(name)));
        let proofs = workers::map(&self.groups_by(|port| port), workers::FAN_OUT, |component| {
            let testers = component.iter().filter(|name| {
                named.contains(**name)
                    || self.file.switch_of(name).is_some_and(|switch| switches.contains(switch))
            });
            let classes =
                component.iter().filter_map(|name| Some((name.to_string(), self.classes_of(name)?)));
            (
                testers
                    .filter_map(|tester| Some((tester.to_string(), self.instruments_of(tester)?)))
                    .collect(),
                classes.collect(),
            )
        });
        let (proofs, classes): (Vec<Vec<_>>, Vec<Vec<_>>) = proofs.into_iter().unzip();
        for (name, classes) in classes.into_iter().flatten() {
            self.lab
                .ports
                .iter_mut()
                .filter(|port| port.name == name)
                .for_each(|port| port.classes = classes);
        }
        for (tester, (instruments, untried)) in proofs.into_iter().flatten() {
            let Some(port) = self.lab.ports.iter_mut().find(|port| port.name == tester) else {
                continue;
            };
            port.instruments = instruments;
            let proof = &port.instruments.proof;
            let unseen =
                if port.instruments.injection_attested { "The lab file attests them." } else { "Unproven." };
            let [pfc_unseen, packets_unseen] = untried
                .map(|why| why.map_or(unseen.into(), |why| format!("{unseen} The check broke off: {why}")));
            let pfc = match port.instruments.pauses {
                PauseSource::Host => proof.pfc.clone().unwrap_or(pfc_unseen),
                PauseSource::Command => {
                    "From the lab's `pause_command`. Their times are the command's, not the frames'.".into()
                }
                PauseSource::Nothing => "It sends none.".into(),
            };
            let packets = proof.packets.clone().unwrap_or(packets_unseen);
            let served = Vec::from_iter(pairs.iter().filter(|pair| pair.1 == tester).map(|pair| &pair.0));
            for device in self.lab.devices.iter_mut().filter(|device| served.contains(&&device.name)) {
                device.facts.insert(format!("PFC frames of {tester}"), pfc.clone());
                if device.kind == Kind::Nic {
                    device.facts.insert(format!("Crafted packets of {tester}"), packets.clone());
                }
            }
        }
    }
}
