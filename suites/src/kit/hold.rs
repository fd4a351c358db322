//! Holding a queue shut with a stream of PFC frames.

use super::*;

/// Frames sent in the time that one of them lasts, so that a late one does no harm.
pub(crate) const OVERLAP: u32 = 4;
/// The longest recorded gap between two frames of a hold, as a share of what one lasts.
pub(crate) const LONGEST_GAP: f64 = 0.45;

/// Has `role` pause `priorities` from `from`, and resume them at `until`. Adds two steps.
pub(crate) fn hold(plan: &mut Plan, role: &Role, priorities: &[Priority], from: Time, until: Time) {
    let frame = |quanta: u16| pfc_from(role, Pfc::of(priorities.iter().map(|&priority| (priority, quanta))));
    let count = ((until - from) / (role.speed.pause_time(u16::MAX) / OVERLAP)).ceil().max(1.0) as u32;
    plan.repeat(from, (until - from) / count, count, frame(u16::MAX));
    plan.at(until, frame(0));
}

/// Says how a hold of this trial may have lapsed, if one may have.
///
/// A frame leaves between its own recorded time and the next one's, so a true gap may be two recorded
/// ones. Those must therefore stay below half of what a frame lasts.
pub(crate) fn lapse(setup: &Setup, trial: &Trial) -> Option<String> {
    let lasts = setup.receiver.speed.pause_time(u16::MAX);
    let holds = trial
        .plan
        .steps
        .iter()
        .enumerate()
        .filter(|(_, step)| step.every > Time::ZERO && step.every <= lasts / OVERLAP);
    let worst = holds
        .filter_map(|(step, _)| {
            let times: Vec<Time> =
                trial.evidence.steps[step].iter().copied().chain([trial.began(step + 1)]).collect();
            times.windows(2).map(|pair| pair[1] - pair[0]).max()
        })
        .max()?;
    (worst >= lasts.scaled(LONGEST_GAP))
        .then(|| format!("the pause frames had a gap of {worst}, and each lasts {lasts}"))
}

/// Runs a plan until none of its holds lapses, and no host is so late that a burst could miss its hold.
pub(crate) fn run<'a>(setup: &Setup, trials: &'a mut Trials<'_>, plan: &Plan) -> Result<&'a Trial, Stop> {
    let plan = Plan { tolerated_lag: plan.tolerated_lag.or(Some(setup.slack())), ..plan.clone() };
    trials.run_unless_void(&plan, |trial| lapse(setup, trial))
}

/// Ends the case unless the queue that `flow` filled stayed shut until step `release`.
pub(crate) fn require_held(trial: &Trial, flow: usize, release: usize) -> Result<(), Stop> {
    trial.sent_and_lost()?;
    require(
        trial.arrivals_in(flow, Time::ZERO, trial.began(release)).is_empty(),
        "Packets left the queue while it was paused, so its depth is unknown. See pfc::refresh_holds.",
    )
}
