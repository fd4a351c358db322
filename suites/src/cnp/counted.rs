//! CNPs as the tester counts them, where its host cannot capture them.
//!
//! The marks are crafted in the name of a real QP of the tester, which posts nothing. So the CNPs go to that QP, and no
//! phantom address is needed.

use rocecheck_core::{CounterSpec, Step};

use super::quiet;
use crate::kit::phantom::{self, Write};
use crate::kit::*;

const CONTROL: &str = "a forged CNP";
/// The slot of the write that follows the marks. It is executed only if none before it was lost.
const LAST_SLOT: usize = 2;

fn write(slot: usize, ecn: Ecn) -> Action {
    // The tester's QP has sent nothing, and would not know what to make of an ACK.
    Action::Write(Write { ack_request: false, ..Write::next(0, slot, ecn) })
}

fn plan(setup: &Setup, label: &str, duration: Time) -> Result<Plan> {
    let mut plan = Plan::new(label, duration);
    let flow = setup.flow_between(&setup.receiver, &setup.sender, setup.class(Ecn::Ect0)?, Load::NONE);
    plan.flow(Flow { operation: Operation::Write, ..flow });
    let priority = setup.value(keys::PRIORITY)?.into();
    plan.counter_specs.push(CounterSpec { port: setup.receiver.port.name.clone(), priority });
    Ok(plan)
}

/// An unmarked write, then as step 1 `count` with `ecn`, about one per `every`, and another unmarked one.
pub(super) fn run<'a>(
    setup: &Setup,
    trials: &'a mut Trials<'_>,
    ecn: Ecn,
    (count, every, dither): (u32, Time, Time),
) -> Result<&'a Trial> {
    let (at, what) = (setup.settle() * 2, if ecn == Ecn::Ce { "marks" } else { "unmarked writes" });
    let end = at + every * (count + 1);
    let mut plan = plan(setup, &format!("{count} {what}, {every} apart"), end + quiet(setup))?;
    plan.at(setup.settle(), write(0, Ecn::Ect0));
    plan.steps.push(Step { at, every, count, dither, action: write(1, ecn) });
    plan.at(end, write(LAST_SLOT, Ecn::Ect0));
    trials.run_unless_invalid(&plan, |trial| {
        let lost = phantom::holds(trial, 0) && !phantom::holds(trial, LAST_SLOT);
        lost.then(|| "the NIC lost a crafted packet, and took the rest for out of sequence".into())
    })
}

/// The CNPs that the tester counted, once the device is known to have got the writes.
pub(super) fn cnps(setup: &Setup, trial: &Trial) -> Result<u64> {
    require(
        phantom::holds(trial, 0),
        "The device did not execute an ordinary crafted write. Check that traffic flows.",
    )?;
    count(setup, trial)
}

fn count(setup: &Setup, trial: &Trial) -> Result<u64> {
    let counted = |counter| trial.evidence.tester_counted(&setup.receiver.port.name, counter);
    let doubt =
        || EarlyVerdict::Inconclusive("The tester's counter of CNPs was missing or went backwards.".into());
    Ok(counted(Metric::CnpHandled).ok_or_else(doubt)? + counted(Metric::CnpIgnored).unwrap_or(0))
}

/// Has the device's host forge a CNP, to show that the tester counts one.
pub(super) fn prove_counter(setup: &Setup, trials: &mut Trials<'_>) -> Result<()> {
    let mut plan = plan(setup, CONTROL, setup.settle() * 2)?;
    let class = TrafficClass::new(setup.value(keys::CNP_DSCP)?, Ecn::Ect0);
    plan.at(setup.settle(), Action::Cnp { flow: 0, class, pcp: Pcp::OF_DSCP, stray: false });
    trials.run(&plan).map(drop)
}

/// The trials before that proof. Ends the case if it was tried, and failed.
pub(super) fn before_proof<'a>(setup: &Setup, trials: &'a [Trial]) -> Result<&'a [Trial]> {
    let Some(control) = labelled(trials, CONTROL).next() else { return Ok(trials) };
    let doubt = "The tester counted too few CNPs, and not a forged one either. Check that its congestion control is on.";
    require(count(setup, control)? > 0, doubt)?;
    Ok(&trials[..trials.len() - 1])
}

/// The CNPs of each trial against its marks.
pub(super) fn plot(setup: &Setup, trials: &[Trial]) -> Result<Plot> {
    let marks = |trial: &Trial| {
        if trial.plan.steps[1].action == write(1, Ecn::Ce) { trial.plan.steps[1].count } else { 0 }
    };
    let point = |trial: &Trial| Ok((marks(trial).into(), count(setup, trial)? as f64));
    let points: Vec<(f64, f64)> = trials.iter().map(point).collect::<Result<_>>()?;
    let plot = Plot::new(
        "Marks and CNPs",
        ("Marks sent", Unit::Count),
        ("CNPs that the tester counted", Unit::Count),
    );
    Ok(plot.with(Style::Points, "trials", points))
}

/// The CNPs that `marks` draw with `interval`. A NIC discards a mark inside the interval, or `defers` its CNP.
fn drawn(marks: &[Time], interval: Time, defers: bool) -> f64 {
    let (mut latest, mut count) = (None::<Time>, 0.0);
    for &mark in marks {
        let next = match latest {
            Some(latest) if mark < latest + interval => {
                (defers && latest <= mark).then_some(latest + interval)
            }
            _ => Some(mark),
        };
        (latest, count) = (next.or(latest), count + f64::from(next.is_some()));
    }
    count
}

/// The least and the greatest interval with which the marks of `trial` draw its `cnps`.
fn fitting(setup: &Setup, trial: &Trial, cnps: f64, defers: bool) -> (f64, f64) {
    let (marks, spacing) = (&trial.evidence.steps[1], trial.plan.steps[1].every.seconds());
    let length = spacing * marks.len() as f64;
    // The hosts' latency moves each mark, and so each wait for one, by chance. A deferred CNP waits for none.
    let chance = if defers { 0.0 } else { stats::Z * cnps.sqrt() * (spacing / 2.0) / (length / cnps) };
    // It varies by a tenth of itself at most. Some amount of that carries many like gaps between marks across the interval.
    let (varies, step) = (setup.latency() / 10, &trial.plan.steps[1]);
    let moved = [0.0, 0.25, 0.5, 1.0].map(|share| {
        let jitter = Step { at: Time::ZERO, every: Time::ZERO, dither: varies.scaled(share), ..step.clone() };
        let mut moved =
            Vec::from_iter(marks.iter().zip(step.count..).map(|(&mark, draw)| mark + jitter.due(draw)));
        moved.sort_unstable();
        moved
    });
    let draws = |marks: &[Time], interval: f64| drawn(marks, Time::from_seconds(interval), defers);
    let least = stats::edge(0.0, length, 32, |interval| draws(marks, interval) > cnps + 2.0 + chance);
    let most = stats::edge(0.0, length, 32, |interval| {
        moved.iter().any(|marks| draws(marks, interval) >= cnps - 2.0 - chance)
    });
    // It also bunches them, which lengthens the mean wait: a little, or by up to half of what it varies beyond their spacing.
    let bunched = (varies.seconds() - spacing / 2.0).max(0.0) / 2.0;
    ((least - bunched - if defers { 0.0 } else { spacing / 10.0 }).max(0.0), most)
}

/// The interval, from `trials` whose marks are spaced differently. That tells a NIC that defers from one that discards.
pub(super) fn interval(setup: &Setup, trials: &[Trial]) -> Result<Interval> {
    let counts: Vec<f64> =
        trials.iter().map(|trial| Ok(cnps(setup, trial)? as f64)).collect::<Result<_>>()?;
    let ranges = [false, true].map(|defers| {
        let each = trials.iter().zip(&counts).map(|(trial, &cnps)| fitting(setup, trial, cnps, defers));
        each.fold((0.0, f64::INFINITY), |all: (f64, f64), one| (all.0.max(one.0), all.1.min(one.1)))
    });
    let possible = ranges.iter().any(|(least, most)| least <= most);
    let ends = ranges
        .iter()
        .filter(|(least, most)| least <= most || !possible)
        .flat_map(|&(least, most)| [least, most]);
    Ok(Interval::between(ends.clone().fold(f64::INFINITY, f64::min), ends.fold(0.0, f64::max)))
}
