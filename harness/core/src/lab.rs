//! A lab as a value: ports, cables, devices and instruments. Every testbed has one.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, Ipv6Addr};

use rocecheck_frames::{Address, Dscp, Ecn, Mac, TrafficClass};
use serde::{Deserialize, Serialize};

use crate::profile::Layer;
use crate::record::{Kind, Provenance};
use crate::{Attachment, BitRate, IpVersion, Metric, Route, Time, Vlan};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Topology {
    pub ports: Vec<Port>,
    pub cables: Vec<Cable>,
    pub devices: Vec<Device>,
    /// How far apart two hosts may start a plan.
    pub skew: Time,
    /// Where each port can send. One without an entry has all others on its link.
    pub routes: BTreeMap<String, Vec<Route>>,
    /// The switch's own name for the port that faces each host's port, where it is known.
    pub switch_ports: BTreeMap<String, String>,
    /// Whether all but the device under test is known to be healthy, as in the built-in labs.
    pub trusts_testers: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Port {
    pub name: String,
    /// Its host, which also names the clock of its evidence.
    pub host: String,
    pub netdev: String,
    /// The interface beneath a VLAN's or a bond's. PFC and LLDP travel there, without a tag.
    pub trunk: Option<String>,
    pub vlan: Option<Vlan>,
    pub attachment: Attachment,
    pub rdma_device: String,
    pub mac: Mac,
    pub ipv4: Option<Ipv4Addr>,
    pub ipv6: Option<Ipv6Addr>,
    /// The largest RoCE payload.
    pub mtu: u32,
    pub lacks_uc: bool,
    /// Whether it stops when it is paused. One that does not can test a switch's headroom.
    pub obeys_pfc: bool,
    /// Whether it sends CNPs and slows down on them.
    pub runs_dcqcn: bool,
    pub classes: Classes,
    pub instruments: Instruments,
}

/// What a NIC makes of the Traffic Class that a QP is given.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Classes {
    pub connected_ecn: EcnBits,
    pub datagram_ecn: EcnBits,
    /// The class that its driver gives every connected QP instead.
    pub forced: Option<TrafficClass>,
    /// Whether a connected QP was seen to miss the priority that datagrams of its class took.
    pub missed: bool,
}

impl Classes {
    /// Whether a connected QP gets `dscp` if it asks for it.
    pub fn connects_with(self, dscp: Dscp) -> bool {
        !self.missed && self.forced.is_none_or(|class| class.dscp() == dscp)
    }
}

/// What becomes of the two ECN bits of a Traffic Class.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EcnBits {
    #[default]
    Kept,
    Ect0,
    Cleared,
}

impl EcnBits {
    pub fn applied_to(self, class: TrafficClass) -> TrafficClass {
        match self {
            Self::Kept => class,
            Self::Ect0 => class.with_ecn(Ecn::Ect0),
            Self::Cleared => class.with_ecn(Ecn::NotEct),
        }
    }
}

impl Port {
    /// The interface on which every frame of the link passes.
    pub fn link_netdev(&self) -> &str {
        self.trunk.as_ref().unwrap_or(&self.netdev)
    }

    /// Why its connected QPs do not get the class that they ask for, and the fix.
    pub fn class_override(&self) -> Option<(String, String)> {
        let Self { name, rdma_device, .. } = self;
        match self.classes {
            Classes { forced: Some(class), .. } => Some((
                format!("The driver gives every connected QP of {name} the class {}.", class.0),
                format!("Undo that with `echo -1 > /sys/class/infiniband/{rdma_device}/tc/1/traffic_class`."),
            )),
            Classes { missed: true, .. } => Some((
                format!("The connected QPs of {name} miss the priority that its datagrams take."),
                "Remove any class that its driver forces or, for Broadcom, use a bnxt_re newer than Linux 6.12's.".into(),
            )),
            _ => None,
        }
    }

    /// Why it cannot serve a case that needs a connected QP with `dscp`, and the fix.
    pub fn cannot_connect_with(&self, dscp: Dscp) -> Option<String> {
        let (cause, fix) = self.class_override().filter(|_| !self.classes.connects_with(dscp))?;
        Some(format!("The case needs a connected QP with DSCP {dscp}. {cause} {fix}"))
    }

    pub fn address(&self, version: IpVersion) -> Option<Address> {
        let ip = match version {
            IpVersion::Ipv4 => self.ipv4?.into(),
            IpVersion::Ipv6 => self.ipv6?.into(),
        };
        Some(Address { mac: self.mac, ip })
    }

    pub fn phantoms(&self, version: IpVersion) -> impl Iterator<Item = Address> {
        self.instruments.phantoms.iter().copied().filter(move |phantom| IpVersion::of(phantom.ip) == version)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Instruments {
    pub capture_level: CaptureLevel,
    /// Whether it captures QP traffic with a sniffer QP, which cannot follow a full link for long.
    pub sniffer: bool,
    /// Whether the lab vouches that frames built by the host reach the wire.
    pub injection_attested: bool,
    /// What it has been seen to get onto the wire.
    pub proof: Proof,
    pub pauses: PauseSource,
    /// Whether its NIC paces a long storm, so that a stall of the host does not break it.
    pub paces_storms: bool,
    /// The longest storm that the lab would consent to. A search goes no further.
    pub longest_storm: Time,
    /// The most messages outstanding on one QP.
    pub queue_depth: u32,
    /// What it counts as a tester, and how old a value may be.
    pub counters: Vec<Metric>,
    pub counter_age: Time,
    /// Addresses behind this port that only the harness answers for.
    pub phantoms: Vec<Address>,
    pub can_stall: bool,
    /// The most bytes that it takes in a stall. Unless that is 0 a stall is a receive queue without buffers: it begins
    /// with a datagram for the discard service, ends with a stall of no length, and draws PFC only once traffic has come.
    pub stall_buffer: u32,
    /// Whether it reports a datagram as sent before that has left, as SoftRoCE does.
    pub completes_early: bool,
    pub completion_resolution: Time,
    pub capture_resolution: Time,
    pub least_frame_gap: Time,
    /// The least time that the host needs between two messages.
    pub least_message_gap: Time,
    /// The longest that the host takes to get a frame out or in, when it is not stalled.
    pub latency: Time,
}

impl Instruments {
    pub fn captures_pfc(&self) -> bool {
        self.capture_level == CaptureLevel::RoceAndPfc
    }

    pub fn counts(&self, metric: Metric) -> bool {
        self.counters.contains(&metric)
    }
}

/// How it is known that a port's crafted frames reach the wire: a sentence for each sort.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Proof {
    /// PFC frames, which some NICs drop though they send everything else.
    pub pfc: Option<String>,
    pub packets: Option<String>,
    /// Whether the NIC at the far end of its cable should have noticed its PFC frames, and did not.
    pub missed: bool,
}

impl Proof {
    pub const NONE: Self = Self { pfc: None, packets: None, missed: false };
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PauseSource {
    /// Its host builds them.
    #[default]
    Host,
    /// A command of the lab holds priorities paused. It cannot send single frames.
    Command,
    Nothing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CaptureLevel {
    /// The frames that the host crafts, and LLDP. The NIC keeps all RoCE that arrives, even for a phantom peer.
    NoRoce,
    /// Also the replies to phantom peers.
    KernelOnly,
    /// Also the traffic of real QPs.
    Roce,
    /// Also received PFC.
    RoceAndPfc,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LinkEnd {
    Port(String),
    /// A free port of the switch with this name.
    Switch(String),
}

/// A full-duplex link. Between two switches of a ring, traffic goes from the first end to the second.
#[derive(Clone, Debug, PartialEq)]
pub struct Cable {
    pub ends: [LinkEnd; 2],
    pub speed: BitRate,
    /// The time that a signal takes, one way.
    pub delay: Time,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Device {
    pub name: String,
    pub kind: Kind,
    /// A NIC's ports, or the switches of this type, by name. Most cases use the first.
    pub parts: Vec<String>,
    /// Whether the behaviour under test is this project's own model.
    pub emulated: bool,
    pub provenance: Provenance,
    pub facts: BTreeMap<String, String>,
    /// The built-in profile that applies unless the user names one.
    pub profile: String,
    /// Its settings, in a profile's terms.
    pub configuration: Layer,
    /// The hosts' ports on a switch, each with the settings of the port that faces it. Cases visit them all. With
    /// none, one port stands for the switch.
    pub ports: Vec<(String, Layer)>,
    pub expected: Layer,
    pub counters: Vec<Metric>,
    pub counter_age: Time,
}

impl LinkEnd {
    pub fn name(&self) -> &String {
        let (Self::Port(name) | Self::Switch(name)) = self;
        name
    }
}

impl Topology {
    pub fn port(&self, name: &str) -> Option<&Port> {
        self.ports.iter().find(|port| port.name == name)
    }

    pub fn neighbours<'a>(&'a self, link_end: &'a LinkEnd) -> impl Iterator<Item = (&'a Cable, &'a LinkEnd)> {
        self.cables.iter().filter_map(move |cable| {
            let near = cable.ends.iter().position(|end| end == link_end)?;
            Some((cable, &cable.ends[1 - near]))
        })
    }

    /// The cable of the host's port `name`, and its far end.
    pub fn cable_of(&self, name: &str) -> Option<(&Cable, &LinkEnd)> {
        self.cables.iter().find_map(|cable| {
            let near =
                cable.ends.iter().position(|end| matches!(end, LinkEnd::Port(port) if port == name))?;
            Some((cable, &cable.ends[1 - near]))
        })
    }

    /// A name for the switch's port that faces the host's port `name`.
    pub fn switch_port(&self, name: &str) -> String {
        match (self.cable_of(name), self.switch_ports.get(name)) {
            (Some((_, LinkEnd::Switch(switch))), Some(own)) => format!("{switch}:{own} (to {name})"),
            (Some((_, LinkEnd::Switch(switch))), None) => format!("{switch}'s port to {name}"),
            _ => format!("the port to {name}"),
        }
    }

    /// The part of the lab that is cabled to `device`, with no other device in it.
    pub fn around(&self, device: &Device) -> Self {
        let link_end = if device.kind == Kind::Nic { LinkEnd::Port } else { LinkEnd::Switch };
        let mut reached: Vec<LinkEnd> = device.parts.iter().cloned().map(link_end).collect();
        let mut next = 0;
        while let Some(near) = reached.get(next).cloned() {
            for (_, far) in self.neighbours(&near) {
                if !reached.contains(far) {
                    reached.push(far.clone());
                }
            }
            next += 1;
        }
        Self {
            ports: self
                .ports
                .iter()
                .filter(|p| reached.contains(&LinkEnd::Port(p.name.clone())))
                .cloned()
                .collect(),
            cables: self.cables.iter().filter(|cable| reached.contains(&cable.ends[0])).cloned().collect(),
            devices: vec![device.clone()],
            routes: self.routes.clone(),
            switch_ports: self.switch_ports.clone(),
            ..*self
        }
    }

    /// Takes away what offloaded NICs do not offer: the capture of QP traffic and of received PFC.
    pub fn limit_to_hardware_instruments(&mut self) {
        for port in &mut self.ports {
            port.instruments.capture_level = port.instruments.capture_level.min(CaptureLevel::KernelOnly);
            port.instruments.can_stall = false;
        }
    }
}
