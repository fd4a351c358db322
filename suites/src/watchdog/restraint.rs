//! When the watchdog must keep still.

use super::{
    ADVICE, NEEDS, QUEUED, Timers, fate_plot, fired, paced, probes, require_fired, run, start, storm,
};
use crate::kit::*;

fn control(setup: &Setup, trials: &mut Trials<'_>) -> Result<(), Stop> {
    run(setup, trials, &storm(setup, Timers::of(setup)?.long_storm())?).map(drop)
}

pub(super) const NOT_ON_SHORT_STORM: Case = Case {
    id: "watchdog::not_on_short_storm",
    requirement: "A storm that is shorter than the detection time does not fire the watchdog.",
    source: (Level::Configuration, "watchdog.detection_time"),
    method: "Probes wait through a storm of 60% of the detection time, and must all arrive after it. A \
             long storm is the control.",
    advice: ADVICE,
    needs: NEEDS,
    extras: Extras::NONE,
    experiment: |setup, trials| {
        run(setup, trials, &storm(setup, Timers::of(setup)?.detection.scaled(0.6))?)?;
        control(setup, trials)
    },
    judge: |setup, trials, findings| {
        let ([short, long], length) = (exactly(trials)?, Timers::of(setup)?.detection.scaled(0.6));
        findings.plot(fate_plot(short, &[(QUEUED, "probes")]));
        findings.forbid(
            "false_alarms",
            fired(setup, short)?.into(),
            format!("The watchdog fired in a short storm of {length}."),
        );
        require_fired(setup, long)?;
        Ok(format!("The probes outlasted a storm of {length}."))
    },
};

pub(super) const NOT_ON_SPARSE_PAUSES: Case = Case {
    id: "watchdog::not_on_sparse_pauses",
    requirement: "Pauses with gaps between them, in which the queue drains, never fire the watchdog.",
    source: (Level::VendorPractice, "Ordinary congestion sends such pauses for as long as it lasts"),
    method: "For longer than the detection time the receiver pauses the queue for a third of the time, with frames in every \
             poll. No probe may be lost. A long storm is the control.",
    advice: "A watchdog that counts frames and not stalled time disables busy queues. Ask the vendor how \
             it detects a storm.",
    needs: NEEDS,
    extras: Extras::NONE,
    experiment: |setup, trials| {
        let (timers, speed) = (Timers::of(setup)?, setup.receiver.speed);
        let (every, length) = ((timers.poll / 2).min(speed.pause_time(u16::MAX) * 3), timers.long_storm());
        let mut plan = Plan::new("sparse pauses", start(setup) + length + timers.rest());
        plan.flow(probes(
            setup,
            &setup.receiver,
            setup.class(Ecn::Ect0)?,
            paced(setup, &timers, Time::ZERO, length),
        ));
        let pause = setup.pause((every / 3 / speed.pause_time(1)) as u16)?;
        plan.repeat(start(setup), every, (length / every) as u32, pause);
        trials.run(&plan)?;
        control(setup, trials)
    },
    judge: |setup, trials, findings| {
        let [sparse, long] = exactly(trials)?;
        findings.plot(arrivals_plot(sparse, &[(0, "probes")]));
        let (sent, lost) = sparse.sent_and_lost()?;
        findings.forbid(
            "lost",
            lost,
            format!("The watchdog fired on sparse pauses: {lost} of {sent} probes were dropped."),
        );
        require_fired(setup, long)?;
        Ok(format!("All {sent} probes arrived through {} sparse pauses.", sparse.plan.steps[0].count))
    },
};
