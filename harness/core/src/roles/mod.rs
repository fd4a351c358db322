//! The binding of a case's roles to a lab's ports.

mod placement;

pub use self::placement::Placement;
pub(crate) use self::placement::ring_hosts;
use self::placement::{place, rests_on_one_cable, rests_on_the_link};
use crate::needs::{Need, unclaimed};
use crate::profile::{Layer, Profile, Value, keys};
use crate::record::{Kind, Skip};
use crate::{
    Attachment, BitRate, CaptureLevel, Device, EcnBits, IpVersion, Metric, PauseSource, Port, Time, Topology,
};

/// A watchdog's detection time must be this many times the lab's skew. Cases hold a queue shut for
/// several times the skew, and the watchdog must not take that for a storm.
const SKEWS_PER_DETECTION: u32 = 32;
/// The detection time that is assumed of a switch whose profile gives none.
const UNKNOWN_DETECTION: Time = Time::ms(100);

#[derive(Clone, Debug, PartialEq)]
pub struct Role {
    pub port: Port,
    pub speed: BitRate,
    /// The one-way delay of its cable.
    pub delay: Time,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Expectation {
    pub key: String,
    pub expected: Value,
    pub found: Value,
}

impl Device {
    /// Each expected setting that could be read.
    pub fn expectations(&self) -> Vec<Expectation> {
        let read = |(key, expected): (&String, &Value)| {
            let found = self.configuration.get(key)?.clone();
            Some(Expectation { key: key.clone(), expected: expected.clone(), found })
        };
        self.expected.iter().filter_map(read).collect()
    }
}

/// What a case's plans and judge know: the profile and the ports in their roles.
///
/// The device under test is the sender's NIC, or the switch between sender and receiver.
/// The receiver injects and observes.
#[derive(Clone, Debug, PartialEq)]
pub struct Setup {
    pub kind: Kind,
    pub profile: Profile,
    pub ip: IpVersion,
    pub sender: Role,
    /// More senders, on the same switch or, with [`Need::Ring`], one on each later switch.
    pub others: Vec<Role>,
    pub receiver: Role,
    pub skew: Time,
    pub counter_age: Time,
    /// With [`Need::Expectations`], what the lab expects of the device.
    pub expectations: Vec<Expectation>,
}

impl Setup {
    pub fn senders(&self) -> impl Iterator<Item = &Role> {
        std::iter::once(&self.sender).chain(&self.others)
    }

    pub fn roles(&self) -> impl Iterator<Item = &Role> {
        self.senders().chain([&self.receiver])
    }

    /// The role of the port `name`, which is one of these.
    pub fn role(&self, name: &str) -> &Role {
        self.senders().find(|role| role.port.name == name).unwrap_or(&self.receiver)
    }

    /// The same setup, with `measured` values where its profile has none of its own.
    pub fn measuring(&self, measured: Layer) -> Self {
        Self { profile: self.profile.with_measured(measured), ..self.clone() }
    }

    /// Whether captures on one clock show both the packets that leave a switch and its PFC frames.
    pub fn captures_resumes(&self) -> bool {
        let (sender, receiver) = (&self.sender.port, &self.receiver.port);
        sender.instruments.captures_pfc()
            && receiver.instruments.capture_level >= CaptureLevel::Roce
            && sender.host == receiver.host
    }

    /// Whether the receiver has `count` phantom peers, and captures the replies to them.
    pub fn has_phantoms(&self, count: usize) -> bool {
        let port = &self.receiver.port;
        port.phantoms(self.ip).count() >= count && port.instruments.capture_level > CaptureLevel::NoRoce
    }

    /// Why a pass of a case with `needs` might be the doing of another device than the NIC.
    pub fn doubt(&self, needs: &[Need]) -> Option<String> {
        let (nic, tester) = (&self.sender.port.name, &self.receiver.port);
        let unproven = tester.instruments.proof.missed && !tester.instruments.injection_attested;
        (self.kind == Kind::Nic && unproven && rests_on_the_link(needs)).then(|| {
            format!(
                "But {nic} noticed none of the PFC frames that {} sent before the run, so a switch may stand \
                 between them and have done this. Check that the cable is direct; `attested = true` says that it is.",
                tester.name
            )
        })
    }

    /// How long a watchdog on the path lets a queue be paused, if it is known or must be assumed to have one.
    pub fn detection_time(&self) -> Option<Time> {
        let assumed =
            (self.can_hold() && self.receiver.speed >= BitRate::gbps(1)).then_some(UNKNOWN_DETECTION);
        self.profile.get(keys::DETECTION_TIME).or(assumed)
    }

    /// Whether the receiver can hold the device's queue shut with PFC.
    pub fn can_hold(&self) -> bool {
        self.profile.claims(keys::PFC) && self.receiver.port.instruments.pauses != PauseSource::Nothing
    }
}

/// Binds a case's roles to ports, or says why it is skipped.
pub fn bind(
    lab: &Topology,
    device: &Device,
    profile: &Profile,
    needs: &[Need],
    ip: IpVersion,
    placement: &Placement,
) -> Result<Setup, Skip> {
    if let Some(skip) = unclaimed(device.kind, profile, needs) {
        return Err(skip);
    }
    let wants = |test: fn(&Need) -> bool| needs.iter().any(test);
    let expectations =
        if wants(|need| matches!(need, Need::Expectations)) { device.expectations() } else { Vec::new() };
    if wants(|need| matches!(need, Need::Expectations)) && expectations.is_empty() {
        let need = Need::Expectations;
        return Err(Skip::not_claimed(format!("The case needs {need}. {}", need.fix())));
    }
    let lag = |port: &Port| {
        let (why, fix) = port.attachment.limit().filter(|_| port.attachment == Attachment::Lag)?;
        rests_on_one_cable(device.kind, needs).then(|| Skip::lab_lacks(format!("{} {why}. {fix}", port.name)))
    };
    if let Some(skip) = device.parts.iter().filter_map(|name| lab.port(name)).find_map(lag) {
        return Err(skip);
    }
    let (mut senders, receiver) = place(lab, device, needs, ip, placement)
        .ok_or_else(|| missing_cables(lab, device, needs, ip, placement))?;
    if let Some(skip) = senders.iter().chain([&receiver]).find_map(|role| lag(&role.port)) {
        return Err(skip);
    }
    let setup = Setup {
        kind: device.kind,
        profile: profile.clone(),
        ip,
        sender: senders.remove(0),
        others: senders,
        receiver,
        skew: lab.skew,
        counter_age: device.counter_age,
        expectations,
    };
    let lacking = |need: &Need| match need {
        Need::BehindSwitch => {
            ("a tester that sends PFC, or a third host on the switch to congest it".into(), need.fix())
        }
        Need::Phantoms(_) if setup.receiver.port.instruments.capture_level == CaptureLevel::NoRoce => (
            "a tester that captures the replies to a phantom peer".into(),
            "This one's NIC keeps all RoCE from its host: use one that has a sniffer QP, or SoftRoCE.",
        ),
        _ => (need.to_string(), need.fix()),
    };
    let mut missing: Vec<(String, &str)> =
        needs.iter().filter(|need| !lab_meets(&setup, device, need)).map(lacking).collect();
    if setup.roles().any(|role| role.port.address(ip).is_none()) {
        missing.push((format!("{ip} addresses"), "Give the device and its testers one each."));
    } else if ip == IpVersion::Ipv6
        && setup.senders().any(|role| !lab.reaches(&role.port, &setup.receiver.port, ip))
    {
        missing.push((
            "an IPv6 route between the ports".into(),
            "Give them global or unique local addresses, and routes.",
        ));
    }
    let through_switch = device.kind == Kind::Switch || wants(|need| matches!(need, Need::BehindSwitch));
    let most_skew = setup.detection_time().filter(|_| through_switch).map(|time| time / SKEWS_PER_DETECTION);
    if let Some(most) = most_skew.filter(|most| lab.skew > *most) {
        missing.push((
            format!("hosts that start within {most} of each other, so that no watchdog fires"),
            "Run the controller nearer to the hosts, or lengthen the detection time.",
        ));
    }
    if missing.is_empty() { Ok(setup) } else { Err(lacks(missing)) }
}

/// A skip for things that are missing, each with its fix.
fn lacks(missing: Vec<(String, &str)>) -> Skip {
    let (things, mut fixes): (Vec<String>, Vec<&str>) = missing.into_iter().unzip();
    fixes.dedup();
    Skip::lab_lacks(format!("The lab lacks {}. {}", things.join(", and "), fixes.join(" ")))
}

/// Why the roles cannot be filled at all.
fn missing_cables(
    lab: &Topology,
    device: &Device,
    needs: &[Need],
    ip: IpVersion,
    placement: &Placement,
) -> Skip {
    if let Some(name) = placement.receiver.iter().find(|name| lab.port(name).is_none()) {
        return Skip::lab_lacks(format!("{name} cannot be used. `rocecheck doctor` says why."));
    }
    let any = place(lab, device, &[], ip, placement);
    let special = needs.iter().find(|need| {
        matches!(need, Need::BehindSwitch | Need::Ring | Need::NonPfcSender | Need::PausableSenders)
    });
    lacks(vec![match (any, special) {
        (None, _) => (
            "tester ports cabled to the device".into(),
            "A NIC needs one and a switch two, each with a `[[cable]]` in the lab file.",
        ),
        (Some((senders, _)), Some(need @ Need::PausableSenders)) => {
            let names: Vec<&str> = senders.iter().map(|role| role.port.name.as_str()).collect();
            (format!("{need}, which is off or unknown on {}", names.join(", ")), need.fix())
        }
        (Some(_), Some(need)) => (need.to_string(), need.fix()),
        (Some(_), None) => (
            "a direct cable from the NIC to a tester".into(),
            "PFC and LLDP end at the switch, so cable the NIC straight to another port.",
        ),
    }])
}

fn lab_meets(setup: &Setup, device: &Device, need: &Need) -> bool {
    let receiver = &setup.receiver;
    let sees_packets = receiver.port.instruments.capture_level >= CaptureLevel::Roce;
    let sees_pfc = |role: &Role| role.port.instruments.captures_pfc();
    let witnesses = |role: &Role, counter| sees_pfc(role) || role.port.instruments.counts(counter);
    match *need {
        Need::ReceiverSees => sees_packets,
        Need::ReceiverSeesPfc => sees_pfc(receiver),
        Need::SendersSee => setup.senders().all(sees_pfc),
        Need::PauseWitness(counter) if setup.kind == Kind::Nic => witnesses(receiver, counter),
        Need::PauseWitness(counter) => setup.senders().all(|role| witnesses(role, counter)),
        Need::ResumeWitness => {
            let pauses = |role: &Role| role.port.instruments.pauses != PauseSource::Nothing;
            setup.captures_resumes() || setup.others.iter().any(pauses)
        }
        Need::CnpWitness => setup.has_phantoms(1) || receiver.port.instruments.counts(Metric::CnpHandled),
        Need::SendersSetEcn => setup.senders().all(|role| role.port.classes.datagram_ecn == EcnBits::Kept),
        Need::Phantoms(count) => setup.has_phantoms(count),
        Need::Senders(count) => setup.senders().count() >= count,
        Need::ReactingHosts => setup.senders().chain([receiver]).all(|role| role.port.runs_dcqcn),

        Need::Oversubscription => {
            setup.kind == Kind::Nic
                || setup.senders().map(|role| role.speed.0).sum::<u64>() > receiver.speed.0
        }
        Need::KnownDepth => {
            let sender_sees = setup.sender.port.instruments.capture_level >= CaptureLevel::Roce;
            setup.can_hold() || (setup.sender.speed > receiver.speed && sees_packets && sender_sees)
        }
        Need::BehindSwitch => setup.can_hold() || !setup.others.is_empty(),
        Need::Stall => {
            setup.sender.port.instruments.can_stall && setup.sender.port.instruments.stall_buffer == 0
        }
        Need::ReceiverStalls => {
            receiver.port.obeys_pfc
                && receiver.port.instruments.can_stall
                && receiver.port.instruments.counts(Metric::PfcSent)
        }
        Need::Tagged => setup.sender.port.vlan.and(receiver.port.vlan).is_some(),
        Need::Speed(speed) => receiver.speed >= speed,
        Need::Counter(counter) => device.counters.contains(&counter),
        Need::Is(_)
        | Need::Claim(_)
        | Need::Value(_)
        | Need::Searched(_)
        | Need::Feature(_)
        | Need::Word(..)
        | Need::Flag(..) => true,
        Need::Expectations | Need::PausableSenders | Need::NonPfcSender | Need::Ring => true,
    }
}
