//! The depths at which a switch pauses and resumes. A queue's depth cannot be seen, so it is built:
//! the egress is held shut, and datagrams go in slowly enough to tell which one drew the pause.

use crate::kit::*;

const XOFF_FOUND: (&str, Unit) = ("xoff", Unit::Bytes);
const ADVICE: &str = "Compare the switch's buffer profile for the port and priority with the profile here, \
    cell size included.";

/// The bytes held when a pause came with one of the datagrams from `least` to `most`.
fn threshold(setup: &Setup, (least, most): (u32, u32)) -> Interval {
    let room = fill::datagram_room(setup);
    Interval::between(f64::from(least.saturating_sub(1)) * room, f64::from(most) * room)
}

fn margin(setup: &Setup) -> Result<f64, Stop> {
    Ok(setup.value(keys::XOFF)? * setup.value(keys::BUFFER_TOLERANCE)?)
}

/// The threshold of a port while the others hold `used` bytes.
fn expected(setup: &Setup, used: f64) -> Result<f64, Stop> {
    let shared = setup.profile.get(keys::POOL).zip(setup.profile.get(keys::POOL_ALPHA));
    let dynamic = shared.map_or(f64::INFINITY, |(pool, alpha)| (pool - used) * alpha / (1.0 + alpha));
    Ok(setup.value(keys::XOFF)?.min(dynamic))
}

/// The bytes that each sender had sent over time, with its first pause.
fn fill_plot<'a>(
    setup: &Setup,
    trial: &Trial,
    senders: impl IntoIterator<Item = &'a Role>,
) -> Result<Plot, Stop> {
    let mut plot =
        Plot::new("Filling a paused queue", ("Time", Unit::Seconds), ("Handed to the NIC", Unit::Bytes));
    for sender in senders {
        let sent = trial
            .packets(sender, true)
            .zip(1u32..)
            .map(|((at, _), n)| (at.seconds(), f64::from(n) * fill::datagram_room(setup)));
        plot = plot.with(Style::Line, &sender.port.name, sent);
        if let Some((at, _)) = trial.pauses(sender, setup.value(keys::PRIORITY)?).first() {
            plot = plot.event(at.seconds(), "Xoff");
        }
    }
    Ok(plot.level(Style::Expected, "buffer.xoff", setup.value(keys::XOFF)?))
}

pub(super) const XOFF_THRESHOLD: Case = Case {
    id: "buffer::xoff_threshold",
    requirement: "The switch pauses a sender when it holds Xoff bytes of it.",
    source: (Level::Configuration, "buffer.xoff"),
    method: "The sender slowly fills a paused queue. Its capture shows which datagram drew the first pause.",
    advice: ADVICE,
    needs: &[SWITCH, PFC, XOFF, Need::SendersSee],
    extras: Extras { always_reports: &[XOFF_FOUND], ..Extras::QUICK },
    experiment: |setup, trials| {
        hold::run(setup, trials, &fill::slowly(setup, fill::beyond_xoff(setup)?)?).map(drop)
    },
    judge: |setup, trials, findings| {
        let [trial] = exactly(trials)?;
        findings.plot(fill_plot(setup, trial, [&setup.sender])?);
        hold::require_held(trial, 0, 1)?;
        let none = || pauses::none_seen(trial, "The switch dropped datagrams and sent no pause.".into());
        let found = threshold(setup, fill::admitted(setup, trial, &setup.sender)?.ok_or_else(none)?);
        findings.check(XOFF_FOUND, found, Limits::around(expected(setup, 0.0)?, margin(setup)?), "Xoff");
        Ok(format!(
            "The switch paused the sender at {}.",
            Unit::Bytes.format_with_uncertainty(found.value, found.uncertainty)
        ))
    },
};

pub(super) const XON_THRESHOLD: Case = Case {
    id: "buffer::xon_threshold",
    requirement: "The switch resumes a sender when it holds no more than Xon bytes of it.",
    source: (Level::Configuration, "buffer.xon"),
    method: "A first trial finds Xoff. The second fills the queue just that far and lets it drain; captures on one clock \
             show how many datagrams had left when the switch sent 0 quanta.",
    advice: ADVICE,
    needs: &[
        SWITCH,
        PFC,
        XOFF,
        Need::Value(keys::XON.name),
        Need::SendersSee,
        Need::ReceiverSees,
        Need::OneClock,
    ],
    extras: Extras::NONE,
    experiment: |setup, trials| {
        let first = hold::run(setup, trials, &fill::slowly(setup, fill::beyond_xoff(setup)?)?)?;
        hold::require_held(first, 0, 1)?;
        let (_, count) = fill::admitted(setup, first, &setup.sender)?.ok_or_else(pauses::missing)?;
        let mut plan = fill::slowly(setup, count)?;
        tap(&mut plan, &setup.receiver, HEADERS);
        hold::run(setup, trials, &plan).map(drop)
    },
    judge: |setup, trials, findings| {
        let [_, trial] = exactly(trials)?;
        hold::require_held(trial, 0, 1)?;
        require(
            trial.lost(0) == 0,
            "Not every datagram arrived, so the depth is unknown. See buffer::incast_lossless.",
        )?;
        let (count, room) = (trial.arrivals(0).len(), fill::datagram_room(setup));
        let left: Vec<Time> = trial.packets(&setup.receiver, false).map(|(at, _)| at).collect();
        let held = left
            .iter()
            .enumerate()
            .map(|(gone, at)| (at.seconds(), count.saturating_sub(gone + 1) as f64 * room));
        let plot = Plot::new("Draining the queue", ("Time", Unit::Seconds), ("Held", Unit::Bytes)).with(
            Style::Line,
            "held",
            held,
        );
        let plot = plot.level(Style::Expected, "buffer.xon", setup.value(keys::XON)?);
        let pauses = trial.pauses(&setup.sender, setup.value(keys::PRIORITY)?);
        let resumed = pauses.iter().find(|&&(_, quanta)| quanta == 0).map(|&(at, _)| at);
        findings.plot(resumed.into_iter().fold(plot, |plot, at| plot.event(at.seconds(), "Xon")));
        let resumed = resumed
            .ok_or_else(|| Stop::Inconclusive("The switch sent no frame with 0 quanta to time.".into()))?;

        // A switch frees a packet's room between the start and the end of its sending.
        let blur = setup.receiver.port.instruments.capture_resolution * 2;
        let still_held = |by: Time| count.saturating_sub(left.partition_point(|&at| at <= by)) as f64 * room;
        let found = Interval::between(
            still_held(resumed + setup.frame_time() + blur),
            still_held(resumed - blur) + room,
        );
        findings.check(
            ("xon", Unit::Bytes),
            found,
            Limits::around(setup.value(keys::XON)?, margin(setup)?),
            "Xon",
        );
        Ok(format!(
            "The switch resumed the sender at {}.",
            Unit::Bytes.format_with_uncertainty(found.value, found.uncertainty)
        ))
    },
};

pub(super) const DYNAMIC_THRESHOLD: Case = Case {
    id: "buffer::dynamic_threshold",
    requirement: "A port's threshold shrinks as other ports fill the shared buffer: it is alpha times what is free.",
    source: (Level::Configuration, "buffer.pool and buffer.alpha"),
    method: "The senders fill one paused queue in turn. Each one's threshold is compared with what those \
             before it left free.",
    advice: ADVICE,
    needs: &[
        SWITCH,
        PFC,
        XOFF,
        Need::Value(keys::POOL.name),
        Need::Value(keys::POOL_ALPHA.name),
        Need::Senders(2),
        Need::SendersSee,
    ],
    extras: Extras::NONE,
    experiment: |setup, trials| {
        let (count, senders) = (fill::beyond_xoff(setup)?, setup.senders().count() as u32);
        let turn = (fill::traceable_gap(setup) * count).scaled(1.2) + setup.settle();
        let release = setup.settle() + turn * senders;
        let mut plan = Plan::new(
            "the senders fill the buffer in turn",
            release + fill::time_for(setup, count * senders),
        );
        for (sender, place) in setup.senders().zip(0..) {
            let load = Load {
                every: fill::traceable_gap(setup),
                ..Load::once(setup.settle() + turn * place, count)
            };
            plan.flow(setup.datagrams(sender, &setup.receiver, setup.class(Ecn::Ect0)?, load));
            tap(&mut plan, sender, HEADERS);
        }
        hold::hold(&mut plan, &setup.receiver, &[setup.value(keys::PRIORITY)?], Time::ZERO, release);
        hold::run(setup, trials, &plan).map(drop)
    },
    judge: |setup, trials, findings| {
        let [trial] = exactly(trials)?;
        findings.plot(fill_plot(setup, trial, setup.senders())?);
        hold::require_held(trial, 0, 1)?;
        let (mut used, mut found) = (0.0, Vec::new());
        for (sender, place) in setup.senders().zip(1..) {
            let held = threshold(setup, fill::admitted(setup, trial, sender)?.ok_or_else(pauses::missing)?);
            if place > 1 {
                let limits = Limits::around(expected(setup, used)?, margin(setup)?);
                let what = format!("With {} held for other ports, the threshold", Unit::Bytes.format(used));
                findings.check((&format!("threshold_{place}"), Unit::Bytes), held, limits, &what);
            }
            used += held.high();
            found.push(Unit::Bytes.format(held.value));
        }
        Ok(format!("The senders were paused in turn at {}.", list(found)))
    },
};

/// What may still arrive once a switch decides to pause: the frame that it is sending, the PFC frame,
/// the cable both ways, the sender's response, and the sender's last frame.
fn headroom_needed(setup: &Setup) -> f64 {
    let time = fill::round_trip(setup) + setup.frame_time() + crate::pfc::allowed_response(setup);
    time.seconds() * setup.sender.speed.0 as f64 / 8.0
}

pub(super) const HEADROOM_ABSORBS: Case = Case {
    id: "buffer::headroom_absorbs",
    requirement: "After a pause the switch still takes in all that a sender may send, given its cable and \
             the response bound.",
    source: (Level::VendorPractice, "The headroom formula that SONiC and other switch systems use"),
    method: "A sender that ignores PFC overfills a paused queue. What arrives, less what had been sent by the first pause, \
             is the headroom.",
    advice: "Raise the headroom of the port's buffer profile, or correct the cable length that it is computed from.",
    needs: &[SWITCH, PFC, XOFF, Need::DeafSender, Need::SendersSee],
    extras: Extras::NONE,
    experiment: |setup, trials| {
        let count = fill::beyond_xoff(setup)? + fill::datagrams_in(setup, 2.0 * headroom_needed(setup));
        hold::run(setup, trials, &fill::slowly(setup, count)?).map(drop)
    },
    judge: |setup, trials, findings| {
        let [trial] = exactly(trials)?;
        findings.plot(fill_plot(setup, trial, [&setup.sender])?);
        hold::require_held(trial, 0, 1)?;
        let (least, most) = fill::admitted(setup, trial, &setup.sender)?.ok_or_else(pauses::missing)?;
        let beyond = |count: u32| {
            (trial.arrivals(0).len() as f64 - f64::from(count)).max(0.0) * fill::datagram_room(setup)
        };
        let (found, needed) = (Interval::between(beyond(most), beyond(least)), headroom_needed(setup));
        require(
            trial.lost(0) > 0 || found.low() >= needed,
            "The pause came too late to try the headroom. See buffer::xoff_threshold.",
        )?;
        findings.check(("headroom", Unit::Bytes), found, Limits::at_least(needed), "The headroom");
        let [found, needed] = [found.low(), needed].map(|bytes| Unit::Bytes.format(bytes));
        Ok(format!("The switch took in at least {found} after its pause, where {needed} may come."))
    },
};
