//! What a switch still takes in after it has sent a pause.

use rocecheck_frames::wire_bytes;

use super::first_pause::{self, Place};
use crate::kit::*;

/// The payload of a small datagram. It wastes most of a cell.
const SMALL: u32 = 8;

/// What may still arrive once a switch decides to pause, in bytes on the wire: the frame that it is sending, the
/// PFC frame, the cable both ways, the sender's response, and the sender's last frame.
fn needed(setup: &Setup) -> f64 {
    let time = fill::round_trip(setup) + setup.frame_time() + crate::pfc::allowed_response(setup);
    time.seconds() * setup.sender.speed.0 as f64 / 8.0
}

fn on_the_wire(setup: &Setup) -> f64 {
    wire_bytes(fill::datagram_len(setup)) as f64
}

/// The first pause, from `trials` that end with the overfill.
fn place(setup: &Setup, trials: &[Trial]) -> Result<Place> {
    hold::require_held(last(trials)?, 0, 1)?;
    first_pause::read(setup, trials, &setup.sender)?.ok_or_else(pauses::missing)
}

/// Full datagrams up to the one that drew the pause, and as flow 1 the small ones that may follow it.
fn small_packets(setup: &Setup, (least, most): Place) -> Result<Plan> {
    let (small, class) = (setup.with_mtu(SMALL), setup.class(Ecn::Ect0)?);
    let left = needed(setup) - f64::from(most - least + 1) * on_the_wire(setup);
    let count = (left / on_the_wire(&small)).max(1.0) as u32;
    let start = setup.settle() + fill::time_for(setup, most);
    let release = start + fill::time_for(&small, count);
    let mut plan = Plan::new(format!("{count} small datagrams after the pause"), release * 2);
    plan.flow(setup.datagrams(&setup.sender, &setup.receiver, class, Load::once(setup.settle(), most)));
    plan.flow(small.datagrams(&setup.sender, &setup.receiver, class, Load::once(start, count)));
    hold::hold(&mut plan, &setup.receiver, &[setup.value(keys::PRIORITY)?], Time::ZERO, release);
    Ok(plan)
}

pub(super) const HEADROOM_ABSORBS: Case = Case {
    id: "buffer::headroom_absorbs",
    requirement: "After a pause the switch still takes in all that a sender may send, given its cable and \
             the response bound, in large packets or in small ones.",
    source: (Level::VendorPractice, "The headroom formula that SONiC and other switch systems use"),
    method: "A sender that ignores PFC overfills a paused queue. What arrives, less what had been sent by the first pause, \
             is the headroom; without a capture, bisecting the burst finds that pause. A last trial fills the queue up to that pause, and sends what may follow it in small packets.",
    advice: "Raise the headroom of the port's buffer profile, or correct the cable length and the share of small \
             packets that it is computed from.",
    needs: &[SWITCH, PFC, XOFF, Need::NonPfcSender, Need::PauseWitness(Metric::ControlReceived)],
    extras: Extras::NONE.revised(2),
    experiment: |setup, trials| {
        let count = fill::beyond_xoff(setup)? + (2.0 * needed(setup) / on_the_wire(setup)) as u32;
        let count = count.min(fill::most_in_a_hold(setup, 1).max(fill::beyond_xoff(setup)?));
        if first_pause::captured(setup) {
            hold::run(setup, trials, &fill::slowly(setup, count)?)?;
        } else {
            first_pause::bisect(setup, trials, 0, &[])?;
            let (class, priority) = (setup.class(Ecn::Ect0)?, setup.value(keys::PRIORITY)?);
            hold::run(setup, trials, &fill::held_queue(setup, class, priority, count, Time::ZERO))?;
        }
        let admitted = place(setup, trials.so_far())?;
        hold::run(setup, trials, &small_packets(setup, admitted)?).map(drop)
    },
    judge: |setup, trials, checks| {
        let (small, trials) = (last(trials)?, &trials[..trials.len() - 1]);
        checks.background(first_pause::plot(setup, trials, [&setup.sender])?);
        let (trial, (least, most)) = (last(trials)?, place(setup, trials)?);
        let beyond =
            |count: u32| (trial.arrivals(0).len() as f64 - f64::from(count)).max(0.0) * on_the_wire(setup);
        let (found, needed) = (Interval::between(beyond(most), beyond(least)), needed(setup));
        require(
            trial.lost(0) > 0 || found.low() >= needed,
            "The pause came too late to try the headroom. See buffer::xoff_threshold.",
        )?;
        checks.check(("headroom", Unit::Bytes), found, Limits::at_least(needed), "The headroom");
        hold::require_held(small, 0, 1)?;
        let (sent, lost) = (small.traffic(1).posted.len(), small.lost(1));
        let failure =
            format!("The switch dropped {lost} of the {sent} small packets that may follow a pause.");
        checks.forbid("small_packets_lost", lost, failure);
        let [found, needed] = [found.low(), needed].map(|bytes| Unit::Bytes.format(bytes));
        Ok(format!(
            "The switch took in at least {found} after its pause, where {needed} may come, and all {sent} small packets."
        ))
    },
};
