//! The rules of the pause timer. The limits are wide, since the scale is another case's business.

use crate::kit::probe::{self, Script};
use crate::kit::*;

const RELOAD: (Level, &str) =
    (Level::Standard, "IEEE 802.3 Annex 31B.3.4.4, which PFC follows for each priority");
const MAC: &str = "The timer lies in the port's MAC or its firmware; give the capture to the vendor.";

/// Probes, a longest pause, and after `second_at` a second one of `second`.
fn two_frames(setup: &Setup, trials: &mut Trials<'_>, second_at: f64, second: f64) -> Result<(), Stop> {
    let priority = setup.value(keys::PRIORITY)?;
    let mut script = Script::new(setup, "a second frame during a pause", 1.75);
    script
        .probe(setup.value(keys::DSCP)?)
        .pause(0.0, priority, 1.0)
        .pause(second_at, priority, second)
        .run(trials)
}

/// The time from the second frame to the first arrival.
fn resumed_after_second(setup: &Setup, trial: &Trial) -> Result<Interval, Stop> {
    let silence = probe::expected(setup, trial, 0, 0)?;
    require(
        silence.until > trial.began(1),
        "The first pause was over before the second frame. See pfc::pause_follows_quanta.",
    )?;
    let resolution = setup.receiver.port.instruments.completion_resolution;
    Ok(Interval::new((silence.until - trial.began(1)).seconds(), resolution.seconds()))
}

pub(super) const ZERO_RESUMES: Case = Case {
    id: "pfc::zero_resumes",
    requirement: "A frame with 0 quanta ends a pause at once.",
    source: RELOAD,
    method: "A quarter into the longest pause the receiver sends 0 quanta. The first probe must arrive within the hosts' \
             own latency, the frame in progress and 2% of that pause.",
    advice: MAC,
    needs: &[PFC],
    extras: Extras::QUICK,
    experiment: |setup, trials| two_frames(setup, trials, 0.25, 0.0),
    judge: |setup, trials, findings| {
        let [trial] = exactly(trials)?;
        findings.plot(probe::plot(trial, &["probes"], &["pause", "0 quanta"]));
        let delay = resumed_after_second(setup, trial)?;
        let allowed = setup.latency() + setup.frame_time() + probe::longest(setup) / 50;
        let limits = Limits::at_most(allowed.seconds());
        findings.check(
            ("resume_delay", Unit::Seconds),
            delay,
            limits,
            "The time from 0 quanta to the first probe",
        );
        Ok(format!("Probes resumed {} after 0 quanta.", Unit::Seconds.format(delay.value)))
    },
};

pub(super) const NEW_FRAME_REPLACES_TIMER: Case = Case {
    id: "pfc::new_frame_replaces_timer",
    requirement: "A new frame replaces the running timer. Times do not add, and a shorter time shortens the pause.",
    source: RELOAD,
    method: "A quarter into the longest pause the receiver asks for a quarter of it. Probes must resume \
             when that runs out.",
    advice: MAC,
    needs: &[PFC],
    extras: Extras::NONE,
    experiment: |setup, trials| two_frames(setup, trials, 0.25, 0.25),
    judge: |setup, trials, findings| {
        let [trial] = exactly(trials)?;
        findings.plot(probe::plot(trial, &["probes"], &["long pause", "short pause"]));
        let (left, asked) = (resumed_after_second(setup, trial)?, probe::longest(setup) / 4);
        let limits = Limits::between(asked.seconds() * 0.4, (asked.scaled(1.5) + setup.latency()).seconds());
        findings.check(
            ("pause_after_second", Unit::Seconds),
            left,
            limits,
            "The pause left after the second frame",
        );
        Ok(format!(
            "The second frame asked for {asked}, and probes resumed {} after it.",
            Unit::Seconds.format(left.value)
        ))
    },
};

pub(super) const REFRESH_HOLDS: Case = Case {
    id: "pfc::refresh_holds",
    requirement: "Frames that overlap hold a priority shut without a break.",
    source: RELOAD,
    method: "The receiver sends eight pauses, each renewed before 40% of it has run. No probe may arrive \
             until the last.",
    advice: MAC,
    needs: &[PFC],
    extras: Extras::NONE,
    experiment: |setup, trials| {
        let mut script = Script::new(setup, "eight overlapping pauses", 2.5);
        script.probe(setup.value(keys::DSCP)?);
        for frame in 0..8 {
            script.pause(0.18 * f64::from(frame), setup.value(keys::PRIORITY)?, 0.65);
        }
        script.run(trials)
    },
    judge: |setup, trials, findings| {
        let [trial] = exactly(trials)?;
        findings.plot(probe::plot(trial, &["probes"], &["first", "", "", "", "", "", "", "last"]));
        let shut = probe::expected(setup, trial, 0, 0)?;
        let leaked = trial.arrivals_in(0, shut.until, trial.began(7)).len();
        findings.forbid(
            "leaked_probes",
            leaked,
            format!("{leaked} probes got through while the pause was being renewed."),
        );
        Ok(format!("Eight frames held the priority shut for {}.", shut.length()))
    },
};

pub(super) const INDEPENDENT_TIMERS: Case = Case {
    id: "pfc::independent_timers",
    requirement: "One frame carries a time for each priority, and each runs on its own.",
    source: (Level::Standard, "IEEE 802.3 Annex 31D"),
    method: "One frame pauses both lossless priorities, the second for a third as long. Probes time both.",
    advice: "Check that the two priorities have different queues.",
    needs: &[PFC, Need::Value(keys::SECOND_DSCP.name), Need::Value(keys::SECOND_PRIORITY.name)],
    extras: Extras::NONE,
    experiment: |setup, trials| {
        let mut script = Script::new(setup, "two times in one frame", 1.5);
        let mut times = Vec::new();
        for ((dscp, priority), part) in setup.lossless_classes()?.into_iter().zip([1, 3]) {
            script.probe(dscp);
            times.push((priority, probe::longest_quanta(setup) / part));
        }
        script.pfc(0.0, Pfc::of(times)).run(trials)
    },
    judge: |setup, trials, findings| {
        let [trial] = exactly(trials)?;
        findings.plot(probe::plot(trial, &["first priority", "second priority"], &["pause"]));
        let first = probe::expected(setup, trial, 0, 0)?;
        first.require_over(trial, 0)?;
        let ratio = probe::Silence::after(setup, trial, 1, 0)?.paused(trial).over(first.paused(trial));
        let what = "The second priority's pause, as a share of the first's,";
        findings.check(("pause_ratio", Unit::Ratio), ratio, Limits::between(0.1, 0.8), what);
        Ok(format!("The second priority paused for {} of the first's time.", Unit::Ratio.format(ratio.value)))
    },
};
