//! The two timers. A watchdog acts at its first poll after a timer has run out, so one storm bounds
//! a timer to within a poll.

use super::{ADVICE, DROPS, NEEDS, RELEASE, TIMERS, Timers, WATCHDOG};
use super::{fate_plot, fired, probes, require_fired, run, start, storm};
use crate::kit::*;

const DETECTION: (&str, Unit) = ("detection_time", Unit::Seconds);
const RESTORATION: (&str, Unit) = ("restoration_time", Unit::Seconds);
/// The search ends, and probes are spaced, at this part of a poll.
const FINENESS: u32 = 4;
/// The flow of probes after a storm.
const AFTER: usize = 2;

fn limits(setup: &Setup, timers: &Timers, set: Time) -> Result<Limits, Stop> {
    let margin = set.scaled(setup.value(keys::WATCHDOG_TOLERANCE)?).max(timers.poll * 2);
    Ok(Limits::between((set - margin).seconds().max(0.0), (set + margin).seconds()))
}

/// A timer that had not been seen to run out at `before`, and had at `by`.
fn bracket(setup: &Setup, timers: &Timers, before: Time, by: Time) -> Interval {
    let least = (before - timers.poll - setup.settle()).max(Time::ZERO);
    // A little is given away at the low end, so that rounding cannot take the interval below zero.
    Interval::between(least.seconds().max(1e-9), (by + setup.slack()).seconds())
}

pub(super) const FIRES: Case = Case {
    id: "watchdog::fires",
    requirement: "The watchdog fires once a queue has been paused for the detection time.",
    source: (Level::Configuration, "watchdog.detection_time"),
    method: "Probes wait in a queue that the receiver storms for a chosen time. If they are dropped, or let out early, the \
             watchdog fired. The storm's length is bisected down to a quarter of a poll.",
    advice: ADVICE,
    needs: NEEDS,
    extras: Extras { always_reports: &[DETECTION], ..Extras::QUICK },
    experiment: |setup, trials| {
        let timers = Timers::of(setup)?;
        let (mut quiet, mut firing) = (Time::ZERO, (timers.detection + timers.poll) * 2);
        let mut fires = |length: Time| fired(setup, run(setup, trials, &storm(setup, length)?)?);
        if fires(firing)? {
            while firing - quiet > (timers.poll / FINENESS).max(setup.settle() * 4) {
                let length = (quiet + firing) / 2;
                *if fires(length)? { &mut firing } else { &mut quiet } = length;
            }
        }
        Ok(())
    },
    judge: |setup, trials, findings| {
        let timers = Timers::of(setup)?;
        let outcome = |trial: &Trial| Ok((trial.began(RELEASE) - trial.began(0), fired(setup, trial)?));
        let storms: Vec<(Time, bool)> = trials.iter().map(outcome).collect::<Result<_, Stop>>()?;
        let lengths = |wanted: bool| storms.iter().zip(1u32..).filter(move |(storm, _)| storm.1 == wanted);
        let points = |wanted| lengths(wanted).map(|(storm, number)| (number.into(), storm.0.seconds()));
        let limits = limits(setup, &timers, timers.detection)?;
        let plot = Plot::new("The search", ("Trial", Unit::Count), ("Length of the storm", Unit::Seconds))
            .with(Style::Points, "fired", points(true))
            .with(Style::Points, "did not fire", points(false))
            .level(Style::Expected, "watchdog.detection_time", timers.detection.seconds());
        findings.plot(
            limits
                .min
                .into_iter()
                .chain(limits.max)
                .fold(plot, |plot, limit| plot.level(Style::Limit, "limits", limit)),
        );

        let quiet = lengths(false).map(|(storm, _)| storm.0).max();
        let (quiet, firing) = match (quiet, lengths(true).map(|(storm, _)| storm.0).min()) {
            (Some(quiet), Some(firing)) => (quiet, firing),
            (Some(quiet), None) => {
                return Err(Stop::Fail(format!("The watchdog did not fire in a storm of {quiet}.")));
            }
            (None, firing) => (Time::ZERO, firing.unwrap_or_default()),
        };
        findings.check(DETECTION, bracket(setup, &timers, quiet, firing), limits, "The detection time");
        Ok(format!("The watchdog fired in a storm of {firing}, and not in one of {quiet}."))
    },
};

pub(super) const RESTORES: Case = Case {
    id: "watchdog::restores",
    requirement: "The queue forwards again once no pause has come for the restoration time, and keeps doing so.",
    source: (Level::Configuration, "watchdog.restoration_time"),
    method: "After a storm that fires the watchdog, probes run until they get through. A second trial goes on sending \
             frames of 0 quanta, as a recovered NIC may.",
    advice: ADVICE,
    needs: &[SWITCH, PFC, WATCHDOG, TIMERS[0], TIMERS[1], TIMERS[2], DROPS],
    extras: Extras { always_reports: &[RESTORATION], ..Extras::QUICK },
    experiment: |setup, trials| {
        let timers = Timers::of(setup)?;
        for resumes in [false, true] {
            let mut plan = storm(setup, timers.long_storm())?;
            let (end, gap) = (start(setup) + timers.long_storm(), timers.poll / FINENESS);
            let load = Load::paced(end + setup.settle(), plan.duration, gap, 64);
            plan.flow(probes(setup, &setup.receiver, setup.class(Ecn::Ect0)?, load));
            plan.duration += setup.settle();
            // One last pause marks the moment from which the timer counts.
            plan.at(end, setup.pause(1)?);
            if resumes {
                plan.repeat(end + gap, gap, (timers.rest() / gap) as u32 - 1, setup.pause(0)?);
            }
            run(setup, trials, &plan)?;
        }
        Ok(())
    },
    judge: |setup, trials, findings| {
        let ([quiet, resumed], timers) = (exactly(trials)?, Timers::of(setup)?);
        findings.plot(fate_plot(quiet, &[(AFTER, "probes")]));
        let limits = limits(setup, &timers, timers.restoration)?;
        let cases = [
            (quiet, RESTORATION, "after the storm"),
            (resumed, ("restoration_under_resumes", Unit::Seconds), "while frames of 0 quanta arrived"),
        ];
        let mut times = Vec::new();
        for (trial, name, when) in cases {
            require_fired(setup, trial)?;
            let Some(first) = trial.arrivals(AFTER).first() else {
                return Err(Stop::Fail(format!("The queue was still dropping {} {when}.", timers.rest())));
            };
            require(
                first.message > 0,
                "The queue was not dropping at the storm's end. See watchdog::action.",
            )?;
            let (posted, found) = (&trial.traffic(AFTER).posted, first.at - trial.began(2));
            let gap = posted
                .get(first.message as usize)
                .map_or(found, |&at| at - posted[first.message as usize - 1]);
            findings.check(
                name,
                bracket(setup, &timers, found - gap, found),
                limits,
                &format!("The restoration time {when}"),
            );
            times.push(found);
        }
        let relapses = trials
            .iter()
            .map(|trial| trial.lost(AFTER).saturating_sub(trial.arrivals(AFTER)[0].message as usize))
            .sum();
        findings.forbid(
            "dropped_after_restoration",
            relapses,
            format!("The queue dropped {relapses} probes after it was restored."),
        );
        Ok(format!("Probes got through again {} after the last pause, and all did from then on.", times[0]))
    },
};
