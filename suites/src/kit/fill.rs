//! Filling a switch's queue with a known number of datagrams.

use rocecheck_frames::MIN_FRAME;

use super::*;

/// Bytes between a datagram's BTH and its payload: the DETH and the immediate data.
const DATAGRAM_HEADERS: u32 = 12;

/// The room that a frame of `len` bytes takes in the switch.
pub(crate) fn room(setup: &Setup, len: usize) -> f64 {
    let cell = setup.profile.get(keys::CELL).unwrap_or(1.0);
    (len as f64 / cell).ceil() * cell
}

/// The room that a full-size datagram takes.
pub(crate) fn datagram_room(setup: &Setup) -> f64 {
    room(setup, setup.frame_len(setup.mtu() + DATAGRAM_HEADERS))
}

/// How many full-size datagrams fill `bytes`.
pub(crate) fn datagrams_in(setup: &Setup, bytes: f64) -> u32 {
    (bytes / datagram_room(setup)).ceil() as u32
}

/// How many surely draw a pause, even from a switch whose Xoff is half as great again as its profile says.
pub(crate) fn beyond_xoff(setup: &Setup) -> Result<u32, Stop> {
    Ok(datagrams_in(setup, 1.6 * setup.value(keys::XOFF)?))
}

/// The time in which `count` full-size datagrams are surely sent, or drained.
pub(crate) fn time_for(setup: &Setup, count: u32) -> Time {
    (setup.frame_time().max(setup.sender.port.instruments.least_message_gap) * count).scaled(1.3)
        + setup.settle()
}

/// Holds `priority` at the receiver while the sender posts `count` datagrams of `class`, one per `gap`.
/// Then it releases, and waits for them. Flow 0 is the datagrams; step 1 is the release.
pub(crate) fn held_queue(
    setup: &Setup,
    class: TrafficClass,
    priority: Priority,
    count: u32,
    gap: Time,
) -> Plan {
    let start = setup.settle();
    let release = start + (gap * count).scaled(1.2).max(time_for(setup, count)) + setup.settle();
    let mut plan = Plan::new(
        format!("{count} datagrams into a paused queue"),
        release + time_for(setup, count) * 2 + probe::longest(setup).scaled(1.5),
    );
    plan.flow(setup.datagrams(
        &setup.sender,
        &setup.receiver,
        class,
        Load { every: gap, ..Load::once(start, count) },
    ));
    hold::hold(&mut plan, &setup.receiver, &[priority], Time::ZERO, release);
    plan
}

/// Every sender posts `count` datagrams of `class` while the others do. Flow n is sender n's.
pub(crate) fn incast(setup: &Setup, class: TrafficClass, count: u32) -> Plan {
    let count = count + setup.frames_for_overlap();
    let total = count * setup.senders().count() as u32;
    let mut plan =
        Plan::new(format!("{total} datagrams from all senders"), time_for(setup, total).scaled(1.5));
    for sender in setup.senders() {
        plan.flow(setup.datagrams(sender, &setup.receiver, class, Load::once(setup.settle(), count)));
    }
    plan
}

/// The least time from a datagram's leaving to the pause that it draws.
pub(crate) fn round_trip(setup: &Setup) -> Time {
    let sender = &setup.sender;
    sender.speed.frame_time(setup.frame_len(setup.mtu()))
        + sender.speed.frame_time(MIN_FRAME)
        + sender.delay * 2
}

/// The time between datagrams at which each pause can be traced to one of them.
pub(crate) fn traceable_gap(setup: &Setup) -> Time {
    let instruments = &setup.sender.port.instruments;
    round_trip(setup) * 2 + instruments.capture_resolution * 4 + instruments.least_message_gap
}

/// A plan that slowly sends `count` datagrams into a paused queue, and captures at the sender.
pub(crate) fn slowly(setup: &Setup, count: u32) -> Result<Plan, Stop> {
    let mut plan =
        held_queue(setup, setup.class(Ecn::Ect0)?, setup.value(keys::PRIORITY)?, count, traceable_gap(setup));
    tap(&mut plan, &setup.sender, HEADERS);
    Ok(plan)
}

/// The number of the datagram of `sender` that drew its first pause, counted from 1: least and most.
pub(crate) fn admitted(setup: &Setup, trial: &Trial, sender: &Role) -> Result<Option<(u32, u32)>, Stop> {
    let Some(paused) = pauses::stops(trial, sender, setup.value(keys::PRIORITY)?).next() else {
        return Ok(None);
    };
    let sent_by = |time: Time| trial.packets(sender, true).filter(|&(at, _)| at <= time).count() as u32;
    let (cause, blur) = (paused - round_trip(setup), sender.port.instruments.capture_resolution * 2);
    Ok(Some((sent_by(cause - traceable_gap(setup) / 2), sent_by(cause + blur))))
}
