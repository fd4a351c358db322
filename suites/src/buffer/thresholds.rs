//! The depth at which a switch pauses. It cannot be seen, so it is built: the egress is held shut while datagrams go in.

use super::first_pause::{self, Place};
use crate::kit::cell::Cells;
use crate::kit::*;

const XOFF_FOUND: (&str, Unit) = ("xoff", Unit::Bytes);
pub(super) const WITNESS: Need = Need::PauseWitness(Metric::PfcReceived);
pub(super) const ADVICE: &str = "Compare the switch's buffer profile for the port and priority with the profile here, \
    cell size included.";

/// The bytes held when a pause came with one of the datagrams from `least` to `most`.
fn threshold(room: Interval, (least, most): Place) -> Interval {
    Interval::between(f64::from(least.saturating_sub(1)) * room.low(), f64::from(most) * room.high())
}

/// The setup with datagrams that are small beside Xoff, since a threshold is found to within a few of them.
pub(super) fn finer(setup: &Setup) -> Result<Setup> {
    Ok(setup.with_mtu((setup.value(keys::XOFF)? / 100.0).max(1024.0) as u32))
}

pub(super) fn margin(setup: &Setup) -> Result<f64> {
    Ok(expected(setup, 0.0)? * setup.value(keys::BUFFER_TOLERANCE)?)
}

/// The threshold of a port while the others hold `used` bytes.
fn expected(setup: &Setup, used: f64) -> Result<f64> {
    let shared = setup.profile.get(keys::POOL).zip(setup.profile.get(keys::POOL_ALPHA));
    let dynamic = shared.map_or(f64::INFINITY, |(pool, alpha)| (pool - used) * alpha / (1.0 + alpha));
    Ok(setup.value(keys::XOFF)?.min(dynamic))
}

pub(super) const XOFF_THRESHOLD: Case = Case {
    id: "buffer::xoff_threshold",
    requirement: "The switch pauses a sender when it holds Xoff bytes of it.",
    source: (Level::Configuration, "buffer.xoff"),
    method: "The sender fills a paused queue, with twice as much each time until it is paused. Its capture shows which \
             datagram drew the pause. If it only counts pauses, the burst is bisected.",
    advice: ADVICE,
    needs: &[SWITCH, PFC, XOFF, WITNESS],
    extras: Extras { always_reports: &[XOFF_FOUND], ..Extras::QUICK.revised(3) },
    experiment: |setup, trials| {
        Cells::measure(setup, trials)?;
        first_pause::find(&finer(setup)?, trials)
    },
    judge: |setup, trials, checks| {
        let (cells, setup, trials) = (Cells::read(setup, trials), &finer(setup)?, cell::after(trials));
        let room = cells.datagram_room(setup, checks);
        checks.plot(first_pause::plot(setup, trials, [&setup.sender])?);
        let Some(place) = first_pause::read(setup, trials, &setup.sender)? else {
            return Err(pauses::none_seen(
                last(trials)?,
                "The switch dropped datagrams and sent no pause.".into(),
            ));
        };
        let (found, limits) = (threshold(room, place), Limits::around(expected(setup, 0.0)?, margin(setup)?));
        check_if_given(setup, checks, (keys::XOFF, XOFF_FOUND), (found, limits), "Xoff");
        if !setup.profile.gives(keys::XOFF) {
            // Datagrams arrive in order, so the first that is missing shows where the switch began to drop.
            let kept = |trial: &Trial| {
                (0..).zip(trial.arrivals(0)).take_while(|(n, arrival)| arrival.message == *n).count()
            };
            let early = trials.iter().filter(|trial| trial.lost(0) > 0 && kept(trial) + 1 < place.0 as usize);
            checks.forbid(
                "dropped_before_pause",
                early.count(),
                "The switch dropped datagrams before it sent a pause.",
            );
        }
        Ok(format!(
            "The switch paused the sender at {}.",
            Unit::Bytes.format_with_uncertainty(found.value, found.uncertainty)
        ))
    },
};

/// The datagrams that each sender first puts into the second lossless queue, if the first alone cannot lower a threshold.
/// They stay below every threshold, so all are known to be in the switch.
fn in_second_queue(setup: &Setup) -> Result<u32> {
    let (clear, senders) = (setup.value(keys::XOFF)? - 1.5 * margin(setup)?, setup.senders().count() as u32);
    let lowers = |count: u32| {
        let first = f64::from(count * senders) * fill::datagram_room(setup);
        let before_last =
            (1..senders).try_fold(first, |used, _| Ok::<_, EarlyVerdict>(used + expected(setup, used)?))?;
        Ok::<_, EarlyVerdict>(expected(setup, before_last)? < clear)
    };
    if lowers(0)? {
        return Ok(0);
    }
    let (pool, alpha) = (setup.value(keys::POOL)?, setup.value(keys::POOL_ALPHA)?);
    let below_all = clear.min((alpha * pool - 1.5 * margin(setup)?) / (1.0 + alpha * f64::from(senders)));
    let count = (below_all / fill::datagram_room(setup)) as u32;
    within_reach(
        setup.lossless_classes()?.len() > 1 && lowers(count)?,
        "The senders together fill too little of the pool to lower a threshold. Cable more hosts to the switch.",
    )?;
    Ok(count)
}

pub(super) const DYNAMIC_THRESHOLD: Case = Case {
    id: "buffer::dynamic_threshold",
    requirement: "A port's threshold shrinks as other ports fill the shared buffer: it is alpha times what is free.",
    source: (Level::Configuration, "buffer.pool and buffer.alpha"),
    method: "The senders fill one paused queue in turn. Each one's threshold is compared with what those \
             before it left free. Where that would leave too much, they first fill the second lossless queue.",
    advice: ADVICE,
    needs: &[
        SWITCH,
        PFC,
        Need::Value(keys::XOFF.name),
        Need::Feature(keys::POOL.name),
        Need::Feature(keys::POOL_ALPHA.name),
        PAUSABLE,
        Need::Senders(2),
        WITNESS,
    ],
    extras: Extras::NONE.revised(2),
    experiment: |setup, trials| {
        let (xoff, senders) = (setup.value(keys::XOFF)?, setup.senders().count() as u32);
        let second = in_second_queue(&finer(setup)?)?;
        Cells::measure(setup, trials)?;
        let setup = &finer(setup)?;
        if second > 0 || !first_pause::captured(setup) {
            let mut before = Vec::new();
            for _ in 0..senders {
                before.push(first_pause::bisect(setup, trials, second, &before)?.max(1));
            }
            return Ok(());
        }
        let count = fill::datagrams_in(setup, xoff + 1.5 * margin(setup)?) + 4;
        let every = fill::traceable_gap(setup, count, senders);
        let turn = fill::time_at(setup, count, every);
        let release = setup.settle() + turn * senders;
        let mut plan = Plan::new(
            "the senders fill the buffer in turn",
            release + fill::time_for(setup, count * senders),
        );
        for (sender, place) in setup.senders().zip(0..) {
            let load = Load { every, ..Load::once(setup.settle() + turn * place, count) };
            plan.flow(setup.datagrams(sender, &setup.receiver, setup.class(Ecn::Ect0)?, load));
            capture_at(&mut plan, sender, HEADERS);
        }
        hold::hold(&mut plan, &setup.receiver, &[setup.value(keys::PRIORITY)?], Time::ZERO, release);
        hold::run(setup, trials, &plan).map(drop)
    },
    judge: |setup, trials, checks| {
        let (cells, setup, trials) = (Cells::read(setup, trials), &finer(setup)?, cell::after(trials));
        let room = cells.datagram_room(setup, checks);
        checks.plot(first_pause::plot(setup, trials, setup.senders())?);
        let second = f64::from(in_second_queue(setup)?) * setup.senders().count() as f64;
        let (mut used, mut found) =
            (Interval::between(second * room.low(), second * room.high()), Vec::new());
        for (sender, place) in setup.senders().zip(1..) {
            let held =
                threshold(room, first_pause::read(setup, trials, sender)?.ok_or_else(pauses::missing)?);
            if place > 1 {
                let limits = Limits::around(expected(setup, used.value)?, margin(setup)?);
                let held = held.widened(expected(setup, used.low())? - expected(setup, used.value)?);
                let what =
                    format!("With {} held for other ports, the threshold", Unit::Bytes.format(used.value));
                checks.check((&format!("threshold_{place}"), Unit::Bytes), held, limits, &what);
            }
            used = Interval::between(used.low() + held.low(), used.high() + held.high() + room.high());
            found.push(Unit::Bytes.format(held.value));
        }
        Ok(format!("The senders were paused in turn at {}.", list(found)))
    },
};
