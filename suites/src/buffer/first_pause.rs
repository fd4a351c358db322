//! Which datagram draws the first pause while a held queue fills.
//!
//! A capture of PFC shows it in one trial. A counter says only whether a burst drew a pause, so the burst is bisected.

use crate::kit::*;

const LABEL: &str = "the first pause of";

/// Its number, counted from 1: the least and the most that it may be.
pub(super) type Place = (u32, u32);

pub(super) fn captured(setup: &Setup) -> bool {
    setup.senders().all(|sender| sender.port.instruments.captures_pfc())
}

/// Whether `trials` show the pauses in a capture, and not by a search.
fn are_captured(setup: &Setup, trials: &[Trial]) -> bool {
    captured(setup) && labelled(trials, LABEL).next().is_none()
}

/// The sender after those that put in `before` adds `count` datagrams, as flow 0. First of all, each sender puts `second`
/// datagrams into the queue of the second lossless priority.
fn burst(setup: &Setup, second: u32, before: &[u32], count: u32) -> Result<Plan> {
    let (class, priority) = (setup.class(Ecn::Ect0)?, setup.value(keys::PRIORITY)?);
    let (mut plan, mut start, mut held) = (Plan::default(), setup.settle(), vec![priority]);
    if second > 0 {
        let class = TrafficClass::new(setup.value(keys::SECOND_DSCP)?, Ecn::Ect0);
        plan.flows.extend(
            setup
                .senders()
                .map(|sender| setup.datagrams(sender, &setup.receiver, class, Load::once(start, second))),
        );
        start += fill::time_for(setup, second * plan.flows.len() as u32);
        held.push(setup.value(keys::SECOND_PRIORITY)?);
    }
    for (sender, &count) in setup.senders().zip(before.iter().chain([&count])) {
        plan.flows.insert(0, setup.datagrams(sender, &setup.receiver, class, Load::once(start, count)));
        start += fill::time_for(setup, count);
    }
    let (sender, release) = (setup.role(&plan.flows[0].from.port), start + setup.settle());
    plan.label = format!("{LABEL} {}: {count} datagrams into a paused queue", sender.port.name);
    plan.duration = release * 2 + probe::longest(setup).scaled(1.5);
    hold::hold(&mut plan, &setup.receiver, &held, Time::ZERO, release);
    pauses::watch(&mut plan, sender, priority);
    Ok(plan)
}

fn bursts<'a>(trials: &'a [Trial], sender: &'a Role) -> impl Iterator<Item = &'a Trial> + Clone {
    labelled(trials, LABEL).filter(|trial| trial.plan.flows[0].from.port == sender.port.name)
}

/// Whether the burst of `trial` drew a pause.
fn drew(setup: &Setup, trial: &Trial, sender: &Role) -> Result<bool> {
    hold::require_held(trial, 0, 1)?;
    for flow in
        (1..trial.plan.flows.len()).filter(|&flow| trial.plan.flows[flow].class != trial.plan.flows[0].class)
    {
        hold::require_held(trial, flow, 1)?;
        let doubt =
            "The second lossless priority took less than its threshold. See buffer::every_class_pauses.";
        require(fill::taken(setup, trial, flow, 1).is_none(), doubt)?;
    }
    let paused = pauses::was_stopped(trial, sender, setup.value(keys::PRIORITY)?)?;
    let doubt = format!("{} stood still and counted no pause. Check its counters.", sender.port.name);
    require(paused || trial.lost(0) > 0 || fill::taken(setup, trial, 0, 1).is_none(), doubt)?;
    Ok(paused)
}

/// Doubles and then bisects the burst of the sender after those that put in `before`. Gives the most that drew no pause.
pub(super) fn bisect(setup: &Setup, trials: &mut Trials<'_>, second: u32, before: &[u32]) -> Result<u32> {
    let sender = setup.senders().nth(before.len()).unwrap_or(&setup.sender);
    let mut try_with = |count| {
        let trial = hold::run(setup, trials, &burst(setup, second, before, count)?)?;
        Ok::<_, EarlyVerdict>((drew(setup, trial, sender)?, trial.lost(0) > 0))
    };
    let first = fill::datagrams_in(setup, 1.1 * setup.value(keys::XOFF)?) + 4;
    let most = fill::most_in_a_hold(setup, before.len() as u32 + 1)
        .saturating_sub(before.iter().sum::<u32>() + second * setup.senders().count() as u32);
    let (mut quiet, mut paused) = (0, None);
    for count in fill::doubling(first, most.clamp(first, first.saturating_mul(fill::FURTHEST))) {
        match try_with(count)? {
            (true, _) => paused = Some(count),
            (false, true) => return Ok(quiet),
            (false, false) => quiet = count,
        }
        if paused.is_some() {
            break;
        }
    }
    while let Some(most) = paused.filter(|most| most - quiet > 1) {
        let count = quiet.midpoint(most);
        if try_with(count)?.0 { paused = Some(count) } else { quiet = count }
    }
    Ok(quiet)
}

/// Runs the trials for the first sender alone, in whichever way it can.
pub(super) fn find(setup: &Setup, trials: &mut Trials<'_>) -> Result<()> {
    if !captured(setup) {
        return bisect(setup, trials, 0, &[]).map(drop);
    }
    let first = fill::beyond_xoff(setup)?;
    for count in fill::doubling(
        first,
        fill::most_in_a_hold(setup, 1).clamp(first, first.saturating_mul(fill::FURTHEST)),
    ) {
        let trial = hold::run(setup, trials, &fill::slowly(setup, count)?)?;
        hold::require_held(trial, 0, 1)?;
        if trial.lost(0) > 0 || fill::admitted(setup, trial, &setup.sender)?.is_some() {
            break;
        }
    }
    Ok(())
}

/// What `trials` show of `sender`; `None` if it was never paused. With captures, the last of them shows it.
pub(super) fn read(setup: &Setup, trials: &[Trial], sender: &Role) -> Result<Option<Place>> {
    if are_captured(setup, trials) {
        hold::require_held(last(trials)?, 0, 1)?;
        return fill::admitted(setup, last(trials)?, sender);
    }
    let answers = answers(setup, trials, sender)?;
    let with = |paused| answers.iter().filter(move |answer| answer.1 == paused).map(|answer| answer.0);
    Ok(with(true).min().map(|most| (with(false).filter(|&count| count < most).max().unwrap_or(0) + 1, most)))
}

/// The length of each burst of `sender`, and whether it drew a pause.
fn answers(setup: &Setup, trials: &[Trial], sender: &Role) -> Result<Vec<(u32, bool)>> {
    bursts(trials, sender)
        .map(|trial| Ok((trial.plan.flows[0].load.count, drew(setup, trial, sender)?)))
        .collect()
}

/// With captures, the bytes that each sender had sent over time, with its first pause. Without, the search.
pub(super) fn plot<'a>(
    setup: &Setup,
    trials: &[Trial],
    senders: impl IntoIterator<Item = &'a Role>,
) -> Result<Plot> {
    let bytes = |count: u32| f64::from(count) * fill::datagram_room(setup);
    let mut plot = match are_captured(setup, trials) {
        true => {
            Plot::new("Filling a paused queue", ("Time", Unit::Seconds), ("Handed to the NIC", Unit::Bytes))
        }
        false => Plot::new("The search", ("Trial", Unit::Count), ("Burst into a paused queue", Unit::Bytes)),
    };
    let mut searched = Vec::new();
    for sender in senders {
        searched.extend(answers(setup, trials, sender)?);
        if are_captured(setup, trials) {
            let trial = last(trials)?;
            let sent =
                trial.packets(sender, true).zip(1..).map(|((at, _), count)| (at.seconds(), bytes(count)));
            plot = plot.with(Style::Line, &sender.port.name, sent);
            if let Some((at, _)) = trial.pauses(sender, setup.value(keys::PRIORITY)?).first() {
                plot = plot.event(at.seconds(), "Xoff");
            }
        }
    }
    if !searched.is_empty() {
        for (name, paused) in [("drew a pause", true), ("drew none", false)] {
            let points = (1u32..).zip(&searched).filter(|(_, answer)| answer.1 == paused);
            plot = plot.with(
                Style::Points,
                name,
                points.map(|(number, answer)| (number.into(), bytes(answer.0))),
            );
        }
    }
    Ok(match setup.profile.gives(keys::XOFF) {
        true => plot.level(Style::Expected, "buffer.xoff", setup.value(keys::XOFF)?),
        false => plot,
    })
}
