//! Marks against queue depth. The depth cannot be seen, so it is built in one of two ways.
//!
//! With PFC, the egress is held shut and a known burst goes in. Without, a faster ingress keeps a
//! known number of packets outstanding, and they stand in the queue.

use std::collections::BTreeMap;

use rocecheck_core::plan::Side;
use rocecheck_frames::bth::{Reth, psn_distance};

use super::{DEEPEST, SETTLING};
use crate::kit::*;

/// The most packets in one trial.
const TRIAL: u32 = 5_000;
/// The most levels of a standing queue; each takes a QP.
const LEVELS: u32 = 48;

/// The packets seen at one depth.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Level {
    /// Bytes in the queue besides the packet.
    pub depth: f64,
    pub packets: u32,
    pub marked: u32,
}

/// What the trials showed.
pub(super) struct Samples {
    /// By rising depth.
    pub levels: Vec<Level>,
    /// How far the true depth may be from the stated one.
    pub blur: f64,
}

/// The deepest queue that can be built.
fn deepest(setup: &Setup) -> Result<f64, Stop> {
    let (kmax, xoff) = (setup.value(keys::KMAX)?, setup.profile.get(keys::XOFF).unwrap_or(f64::INFINITY));
    require(
        xoff > 1.15 * kmax,
        "One sender is paused before the queue passes Kmax. See ecn::marks_before_pause.",
    )?;
    Ok((DEEPEST * kmax).min(xoff))
}

/// Runs trials until about `per_byte` packets have been seen for each byte of depth.
pub(super) fn sample(setup: &Setup, trials: &mut Trials<'_>, per_byte: f64) -> Result<(), Stop> {
    let burst = fill::datagrams_in(setup, deepest(setup)?);
    let rounds = (per_byte * fill::datagram_room(setup)).ceil().max(1.0) as u32;
    let count = (rounds * burst).div_ceil(TRIAL).min(rounds);
    for _ in 0..count {
        let rounds = rounds.div_ceil(count);
        let plan =
            if setup.can_hold() { bursts(setup, burst, rounds)? } else { standing(setup, burst, rounds)? };
        hold::run(setup, trials, &plan)?;
    }
    Ok(())
}

/// Round n holds the queue with step 2n and releases it with step 2n + 1.
fn bursts(setup: &Setup, burst: u32, rounds: u32) -> Result<Plan, Stop> {
    let release = setup.settle() + fill::time_for(setup, burst);
    let every = release + fill::time_for(setup, burst);
    let mut plan =
        Plan::new(format!("{rounds} bursts of {burst} datagrams into a paused queue"), every * rounds);
    let load = Load { every, burst, count: burst * rounds, ..Load::once(setup.settle(), burst) };
    plan.flow(setup.datagrams(&setup.sender, &setup.receiver, setup.class(Ecn::Ect0)?, load));
    for start in (0..rounds).map(|round| every * round) {
        hold::hold(&mut plan, &setup.receiver, &[setup.value(keys::PRIORITY)?], start, start + release);
    }
    // The receiver's QP shows each mark. The capture lets the reader of a report see them too.
    tap(&mut plan, &setup.receiver, HEADERS / 2);
    Ok(plan)
}

/// One more flow joins at each level, until `packets` are outstanding.
fn standing(setup: &Setup, packets: u32, rounds: u32) -> Result<Plan, Stop> {
    let window = packets.div_ceil(LEVELS);
    let (levels, dwell) = (packets.div_ceil(window), setup.frame_time() * (window * rounds.max(4)));
    let stop = dwell * levels;
    let mut plan = Plan::new(
        format!("a standing queue of up to {packets} packets"),
        stop + fill::time_for(setup, packets),
    );
    for level in 0..levels {
        let flow = setup.flow(setup.class(Ecn::Ect0)?, Load::saturating(dwell * level, stop, window));
        plan.flow(Flow { operation: Operation::Write, message: setup.mtu(), ..flow });
    }
    tap(&mut plan, &setup.receiver, HEADERS);
    Ok(plan)
}

/// Reads the trials of [`sample`].
pub(super) fn read(setup: &Setup, trials: &[Trial], findings: &mut Findings) -> Result<Samples, Stop> {
    let (packets, room, blur) = if setup.can_hold() {
        (read_bursts(trials, findings)?, fill::datagram_room(setup), 0.5)
    } else {
        let room = fill::room(setup, setup.frame_len(setup.mtu() + Reth::LEN as u32));
        let in_flight = (setup.sender.delay + setup.receiver.delay) * 2 / setup.frame_time();
        (trials.iter().flat_map(|trial| read_standing(setup, trial)).collect(), room, 1.5 + in_flight)
    };
    require(!packets.is_empty(), "No packet arrived. Check that traffic flows.")?;
    let mut levels: BTreeMap<u32, Level> = BTreeMap::new();
    for (ahead, marked) in packets.iter().filter_map(|&(ahead, marked)| Some((ahead?, marked))) {
        let level =
            levels.entry(ahead).or_insert(Level { depth: f64::from(ahead) * room, packets: 0, marked: 0 });
        level.packets += 1;
        level.marked += u32::from(marked);
    }
    let marked = packets.iter().filter(|packet| packet.1).count();
    findings.report(("marks_seen", Unit::Count), Interval::exact(marked as f64));
    findings.note(format!("{marked} of {} packets arrived marked.", packets.len()));
    Ok(Samples { levels: levels.into_values().collect(), blur: blur * room })
}

/// Each packet with the number of others in its queue, and whether it was marked.
fn read_bursts(trials: &[Trial], findings: &mut Findings) -> Result<Vec<(Option<u32>, bool)>, Stop> {
    let (mut packets, mut burst) = (Vec::new(), 1);
    for trial in trials {
        burst = trial.plan.flows[0].load.burst;
        require(
            trial.lost(0) == 0,
            "The switch dropped packets, so the queue's depth is unknown. See buffer::incast_lossless.",
        )?;
        for (arrival, marked) in trial.arrivals(0).iter().zip(super::marks(trial, 0)) {
            let round = (arrival.message / burst) as usize;
            let doubt = "Packets left the queue while it was paused, so its depth is unknown. See pfc::refresh_holds.";
            if arrival.at < trial.began(2 * round + 1) {
                return Err(Stop::Inconclusive(doubt.into()));
            }
            packets.push((arrival.message % burst, marked));
        }
    }
    let marked_in = |early: bool| {
        packets.iter().filter(|&&(place, marked)| marked && (2 * place < burst) == early).count()
    };
    if marked_in(true) > marked_in(false) {
        findings.note("The first packets of a burst were marked most, so the switch marks as packets leave.");
        packets.iter_mut().for_each(|packet| packet.0 = burst - 1 - packet.0);
    }
    Ok(packets.into_iter().map(|(others, marked)| (Some(others), marked)).collect())
}

/// The same for a standing queue. The first packets of a trial have no depth, as the switch is settling.
fn read_standing(setup: &Setup, trial: &Trial) -> Vec<(Option<u32>, bool)> {
    let flows = &trial.evidence.flows;
    let mut posted: Vec<Time> = flows.iter().flat_map(|flow| flow.posted.clone()).collect();
    let mut completed: Vec<Time> = flows.iter().flat_map(|flow| flow.completed.clone()).collect();
    posted.sort();
    completed.sort();
    let outstanding = |at: Time| {
        posted.partition_point(|&t| t < at).saturating_sub(completed.partition_point(|&t| t <= at))
    };
    let mut packets = Vec::new();
    for (flow, connection) in trial.evidence.connections.iter().enumerate() {
        packets.extend(trial.packets_for(&setup.receiver, flow, Side::Responder).filter_map(
            |(_, packet)| {
                let message = usize::try_from(psn_distance(connection.requester.psn, packet.bth.psn)).ok()?;
                // One of the packets outstanding is on the wire, and no longer in the queue.
                let queued = outstanding(*flows[flow].posted.get(message)?).saturating_sub(1);
                let settled = flow > 0 || message >= SETTLING as usize;
                Some((settled.then_some(queued as u32), packet.route.class.ecn() == Ecn::Ce))
            },
        ));
    }
    packets
}
