//! Which ports take a case's roles.

use std::cmp::Reverse;

use super::Role;
use crate::needs::Need;
use crate::profile::keys;
use crate::record::Kind;
use crate::{Attachment, Cable, Cabled, Device, EcnBits, IpVersion, LinkEnd, PauseSource, Topology};

const MOST_SENDERS: usize = 4;

/// What is asked of the ports beyond the case's needs. The default leaves the choice open.
#[derive(Clone, Debug, Default)]
pub struct Placement {
    /// The first sender into a switch.
    pub sender: Option<String>,
    /// The receiver behind a switch.
    pub receiver: Option<String>,
    /// Testers that take no part.
    pub without: Vec<String>,
}

/// The senders, of which there is one or more, and the receiver.
pub(super) fn place(
    lab: &Topology,
    device: &Device,
    needs: &[Need],
    ip: IpVersion,
    placement: &Placement,
) -> Option<(Vec<Role>, Role)> {
    let roles = match device.kind {
        Kind::Nic => nic_roles(lab, device, needs, ip, placement),
        Kind::Switch => switch_roles(lab, device, needs, ip, placement),
    };
    roles.filter(|(senders, _)| !senders.is_empty())
}

fn role((cable, port): Cabled<'_>) -> Role {
    Role { port: port.clone(), speed: cable.speed, delay: cable.delay }
}

/// Whether a case rests on what only the two ends of one cable see.
pub(super) fn rests_on_the_link(needs: &[Need]) -> bool {
    let features = [keys::PFC.name, keys::ETS.name, keys::DCBX.name];
    needs.iter().any(|need| matches!(need, Need::Claim(key) if features.contains(&key.name)))
}

/// Whether a case must know which cable each flow takes. All that a switch claims is a matter of its ports' queues.
pub(super) fn rests_on_one_cable(kind: Kind, needs: &[Need]) -> bool {
    rests_on_the_link(needs)
        || (kind == Kind::Switch && needs.iter().any(|need| matches!(need, Need::Claim(_))))
}

/// Keeps the `ports` that pass `test`, unless none does. Then the case's needs say what is wrong with them.
fn prefer<'a>(ports: &mut Vec<Cabled<'a>>, test: impl Fn(&Cabled<'a>) -> bool) {
    if ports.iter().any(&test) {
        ports.retain(test);
    }
}

/// A direct cable serves best. A case that does not rest on the link itself can also go through switches.
fn nic_roles(
    lab: &Topology,
    device: &Device,
    needs: &[Need],
    ip: IpVersion,
    placement: &Placement,
) -> Option<(Vec<Role>, Role)> {
    let behind_switch = needs.iter().any(|need| matches!(need, Need::BehindSwitch));
    let roles = |name: &String, is_direct: bool| {
        let (port, (cable, far)) = (lab.port(name)?, lab.cable_of(name)?);
        if is_direct != matches!(far, LinkEnd::Port(_)) {
            return None;
        }
        let mut partners = lab.partners(port, Some(ip));
        let is_near = |(cable, _): &Cabled<'_>| cable.ends.contains(far);
        // Only its own switch pauses the NIC.
        partners.retain(|partner| {
            !placement.without.contains(&partner.1.name) && (!behind_switch || is_near(partner))
        });
        prefer(&mut partners, |(_, port)| !behind_switch || port.attachment != Attachment::Lag);
        let rank = |partner @ (own, port): &Cabled<'_>| {
            let useless = behind_switch && port.instruments.pauses == PauseSource::Nothing;
            (useless, own.speed < cable.speed, Reverse(port.phantoms(ip).count()), !is_near(partner))
        };
        let receiver = role(partners.iter().copied().min_by_key(rank)?);
        // A second sender is the control. Where the receiver cannot pause the switch, it congests it.
        let congests = receiver.port.instruments.pauses == PauseSource::Nothing;
        let second = partners.iter().copied().find(|(own, port)| {
            behind_switch
                && port.name != receiver.port.name
                && port.obeys_pfc
                && (!congests || own.speed.min(cable.speed) >= receiver.speed)
        });
        Some(([(cable, port)].into_iter().chain(second).map(role).collect(), receiver))
    };
    let find = |is_direct| device.parts.iter().find_map(|name| roles(name, is_direct));
    if behind_switch {
        find(false)
    } else if rests_on_the_link(needs) {
        find(true)
    } else {
        find(true).or_else(|| find(false))
    }
}

/// The receiver is by default the first host on the slowest cable, if it can send PFC. The senders are the hosts that
/// follow it. Those that ignore PFC serve only where the case allows it and fewer than two obey.
fn switch_roles(
    lab: &Topology,
    device: &Device,
    needs: &[Need],
    ip: IpVersion,
    placement: &Placement,
) -> Option<(Vec<Role>, Role)> {
    let wants = |test: fn(&Need) -> bool| needs.iter().any(test);
    let switch = LinkEnd::Switch(device.parts.first()?.clone());
    let mut senders = lab.hosts_on(&switch);
    let is = |role: &Option<String>, (_, port): &Cabled<'_>| role.as_ref() == Some(&port.name);
    senders.retain(|host| is(&placement.receiver, host) || !placement.without.contains(&host.1.name));
    let rank = |(cable, port): Cabled<'_>| {
        (port.address(ip).is_none(), port.instruments.pauses as u8, !port.obeys_pfc, cable.speed)
    };
    let best = match placement.receiver {
        Some(_) => senders.iter().position(|host| is(&placement.receiver, host))?,
        None => (0..senders.len())
            .filter(|&at| !is(&placement.sender, &senders[at]))
            .min_by_key(|&at| rank(senders[at]))?,
    };
    senders.rotate_left(if placement.receiver.is_some() { best } else { 0 });
    let receiver = role(senders.remove(if placement.receiver.is_some() { 0 } else { best }));
    if wants(|need| matches!(need, Need::Ring)) {
        return Some((ring_hosts(lab, &switch, placement)?, receiver));
    }
    prefer(&mut senders, |(_, port)| lab.reaches(port, &receiver.port, ip));
    if rests_on_one_cable(Kind::Switch, needs) {
        prefer(&mut senders, |(_, port)| port.attachment != Attachment::Lag);
    }
    // A case that rests on no queue can take any port as its ingress.
    if device.ports.is_empty() || rests_on_one_cable(Kind::Switch, needs) {
        senders.sort_by_key(|(_, port)| !port.obeys_pfc);
        let obeying = senders.partition_point(|(_, port)| port.obeys_pfc);
        if wants(|need| matches!(need, Need::NonPfcSender)) {
            senders.drain(..obeying);
        } else if obeying >= 2 || wants(|need| matches!(need, Need::PausableSenders)) {
            senders.truncate(obeying);
        }
    }
    if wants(|need| matches!(need, Need::ResumeWitness)) && placement.receiver.is_none() {
        // The sender need not pause anything, so it is best one that cannot.
        senders.sort_by_key(|(_, port)| {
            let one_clock = port.host == receiver.port.host && port.instruments.captures_pfc();
            (!one_clock, port.instruments.pauses != PauseSource::Nothing)
        });
    }
    if wants(|need| matches!(need, Need::SendersSetEcn)) {
        prefer(&mut senders, |(_, port)| port.classes.datagram_ecn == EcnBits::Kept);
    }
    if placement.sender.is_some() {
        let first = senders.iter().position(|host| is(&placement.sender, host))?;
        senders.rotate_left(first);
    }
    Some((senders.into_iter().take(MOST_SENDERS).map(role).collect(), receiver))
}

/// A host on each of the two switches that follow `first`, if the second leads back to it.
pub(crate) fn ring_hosts(lab: &Topology, first: &LinkEnd, placement: &Placement) -> Option<Vec<Role>> {
    let after = |switch: &LinkEnd| {
        let onward = |cable: &&Cable| cable.ends[0] == *switch && matches!(cable.ends[1], LinkEnd::Switch(_));
        lab.cables.iter().find(onward).map(|cable| &cable.ends[1])
    };
    let second = after(first)?;
    let third = after(second).filter(|third| after(third) == Some(first))?;
    let host =
        |switch| lab.hosts_on(switch).into_iter().find(|(_, port)| !placement.without.contains(&port.name));
    [second, third].into_iter().map(|switch| host(switch).map(role)).collect()
}
