//! One port of the lab file: its agent, what that found, and what keeps it from being used.

use std::net::{IpAddr, Ipv4Addr};
use std::sync::{Mutex, MutexGuard, PoisonError};

use rocecheck_core::advice::Finding;
use rocecheck_devices::nic::NicDatabase;
use rocecheck_devices::snapshot::PortState;
use rocecheck_frames::Mac;
use rocecheck_labfile::{LabFile, Port};
use rocecheck_linux::host::RdmaPort;
use rocecheck_testbed::CancellationToken;

use super::Intent;
use crate::messages::{Equipment, Order};
use crate::session::Session;
use crate::survey::{Offers, PortSurvey, Survey};
use crate::{guard, side_by_side, trouble};

#[derive(Default)]
pub struct Member {
    session: Option<Mutex<Session>>,
    claimed: bool,
    /// Its host, if that was reached.
    pub survey: Option<Survey>,
    /// The port, if it has all that RoCE needs.
    pub found: Option<Found>,
    pub troubles: Vec<Finding>,
}

/// A port that can carry RoCEv2.
pub struct Found {
    pub survey: PortSurvey,
    pub state: PortState,
    pub rdma: RdmaPort,
    pub offers: Offers,
    pub mac: Mac,
    pub address: Ipv4Addr,
}

/// Starts an agent for each port of `file`. The ports of one host take turns, so that it gets one copy.
pub fn claim_all(
    file: &LabFile,
    nic_database: &NicDatabase,
    intent: Intent,
    cancel: &CancellationToken,
) -> Vec<Member> {
    let by_host = side_by_side(&file.hosts, |host| {
        let mut unreachable = None;
        let member = |port: &Port| match unreachable
            .clone()
            .map_or_else(|| Session::start(host, nic_database, cancel), Err)
        {
            Ok(session) => Member::claim(session, port, intent),
            Err(finding) => {
                Member { troubles: vec![unreachable.insert(finding).clone()], ..Member::default() }
            }
        };
        let (places, ports): (Vec<usize>, Vec<&Port>) =
            file.ports.iter().enumerate().filter(|(_, port)| port.host == host.name).unzip();
        places.into_iter().zip(ports.into_iter().map(member)).collect::<Vec<_>>()
    });
    let mut members: Vec<_> = file.ports.iter().map(|_| Member::default()).collect();
    by_host.into_iter().flatten().for_each(|(place, member)| members[place] = member);
    members
}

impl Member {
    fn claim(mut session: Session, port: &Port, intent: Intent) -> Self {
        let mut troubles = Vec::new();
        if let Intent::Use { force } = intent {
            let claim = Order::Claim {
                interface: port.interface.clone(),
                mac: port.mac,
                change: port.change.clone(),
                force,
            };
            troubles.extend(session.order(claim).err());
        }
        let claimed = matches!(intent, Intent::Use { .. });
        Self { session: Some(Mutex::new(session)), claimed, troubles, ..Self::default() }
    }

    pub fn session(&self) -> Option<MutexGuard<'_, Session>> {
        self.session.as_ref().map(|session| session.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// The port, if nothing keeps it from being used.
    pub fn usable(&self) -> Option<&Found> {
        self.found.as_ref().filter(|_| self.troubles.is_empty())
    }

    pub fn is_held_by_others(&self) -> bool {
        self.troubles.iter().any(|trouble| matches!(trouble.id.as_str(), "port_locked" | "port_in_use"))
    }

    fn add(&mut self, trouble: Finding) {
        if self.troubles.iter().all(|known| known.id != trouble.id) {
            self.troubles.push(trouble);
        }
    }

    pub fn survey(&mut self, port: &Port, intent: Intent) {
        let Some(surveyed) = self.session().map(|mut session| session.survey(vec![port.interface.clone()]))
        else {
            return;
        };
        let survey = match surveyed {
            Ok(survey) => survey,
            Err(lost) => return self.add(lost),
        };
        let on_host = |finding: Finding| Finding {
            message: format!("On {}: {}", port.host, finding.message),
            ..finding
        };
        let objections = survey.ports.iter().flatten().flat_map(|found| found.objections.clone());
        objections
            .filter(|found| !(intent.is_forced() && found.id == "port_in_use"))
            .for_each(|found| self.add(on_host(found)));
        if !survey.raw_sockets {
            let fix = "Log in as root, or set `sudo = true` for the host, or give its `program` CAP_NET_RAW.";
            self.add(on_host(trouble("privileges", "The agent may not open packet sockets.", fix)));
        }
        match find(port, &survey) {
            Ok(found) => self.found = Some(found),
            Err(lack) => self.add(on_host(lack)),
        }
        self.survey = Some(survey);
    }

    /// `false` if the agent refuses.
    pub fn equip(&mut self, equipment: Equipment) -> bool {
        let refusal =
            self.session().and_then(|mut session| session.order(Order::Equip(equipment.into())).err());
        refusal.map(|refusal| self.add(refusal)).is_none()
    }

    pub fn release(&mut self) -> Result<(), Finding> {
        let released = self
            .session()
            .filter(|_| self.claimed)
            .map_or(Ok(()), |mut session| session.order(Order::Release));
        self.session = None;
        released
    }
}

fn find(port: &Port, survey: &Survey) -> Result<Found, Finding> {
    let name = &port.interface;
    let correct = "Correct the port's `interface` in the lab file.";
    let found = survey.ports.first().cloned().unwrap_or(Err("the agent saw nothing".into()));
    let found = found.map_err(|cause| {
        trouble("no_interface", rocecheck_core::testbed::TestbedError::sentence(&cause).0, correct)
    })?;
    let interface = &found.interface;
    let mac =
        interface.mac.ok_or_else(|| trouble("no_interface", format!("{name} is not Ethernet."), correct))?;
    guard::refuse_other_nic(interface, port.mac)?;
    let rdma = interface.rdma.clone().ok_or_else(|| {
        let fix =
            format!("Load its RDMA driver, or for SoftRoCE run `rdma link add rxe0 type rxe netdev {name}`.");
        trouble("no_rdma_device", format!("{name} has no RDMA device."), fix)
    })?;
    let offers = found.verbs.clone().map_err(|cause| {
        let fix = "Install rdma-core with the provider for this NIC, and let the user open /dev/infiniband.";
        trouble("no_verbs", format!("{} cannot be used: {cause}.", rdma.device), fix)
    })?;
    if rdma.port != 1 {
        let message = format!(
            "{name} is port {} of {}, and only a device's first can be used.",
            rdma.port, rdma.device
        );
        return Err(trouble("no_verbs", message, "Cable its first port."));
    }
    if interface.up == Some(false) || !rdma.active {
        return Err(trouble(
            "link_down",
            format!("{name} has no link."),
            format!("Check its cable, and run `ip link set {name} up`."),
        ));
    }
    let own = rdma.gids.iter().filter(|gid| gid.v2 && gid.netdev.as_ref() == Some(name));
    let mut addresses = own.filter_map(|gid| if let IpAddr::V4(ip) = gid.address { Some(ip) } else { None });
    let address = addresses.find(|ip| port.address.is_none_or(|meant| meant == *ip)).ok_or_else(|| {
        let wanted = port.address.map_or("an IPv4 address".into(), |ip| ip.to_string());
        let fix = format!(
            "Give {name} that address with `ip address add`, and check that RoCEv2 is on in its firmware."
        );
        trouble("no_gid", format!("{name} has no RoCEv2 GID for {wanted}."), fix)
    })?;
    let state = survey.node.ports.first().cloned().unwrap_or_default();
    Ok(Found { survey: found, state, rdma, offers, mac, address })
}
