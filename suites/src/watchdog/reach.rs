//! What the watchdog does once it has fired, and to whom.

use super::{ADVICE, BEFORE, DROPS, NEEDS, QUEUED, RELEASE, TIMERS, Timers, WATCHDOG};
use super::{
    fate_plot, paced, probes, require_fired, require_held, require_path, run, start, storm, storm_on,
};
use crate::kit::*;

/// The first flow that a case adds to a storm's plan.
const ADDED: usize = 2;

/// A long storm, with probes of `class` from `from` into it until its end.
fn storm_with(setup: &Setup, class: TrafficClass, from: Time) -> Result<Plan, Stop> {
    let timers = Timers::of(setup)?;
    let mut plan = storm(setup, timers.long_storm())?;
    plan.flow(probes(setup, &setup.receiver, class, paced(setup, &timers, from, timers.long_storm())));
    Ok(plan)
}

/// The probes of `flow` that waited until the storm was ended by step `release`.
fn held(trial: &Trial, flow: usize, release: usize) -> usize {
    trial.arrivals_in(flow, trial.began(release), Time::NEVER).len()
}

pub(super) const ACTION: Case = Case {
    id: "watchdog::action",
    requirement: "Once fired, the watchdog drops or forwards the queue's packets, as it is configured to.",
    source: (Level::Configuration, "watchdog.action"),
    method: "Probes are sent late in a long storm, when the watchdog has surely fired.",
    advice: "Compare the watchdog's action on the port with the profile.",
    needs: NEEDS,
    extras: Extras::NONE,
    experiment: |setup, trials| {
        let plan = storm_with(setup, setup.class(Ecn::Ect0)?, Timers::of(setup)?.surely_fired())?;
        run(setup, trials, &plan).map(drop)
    },
    judge: |setup, trials, findings| {
        let ([trial], action) = (exactly(trials)?, setup.value(keys::WATCHDOG_ACTION)?);
        findings.plot(fate_plot(trial, &[(ADDED, "probes")]));
        require_fired(setup, trial)?;
        let (sent, lost) = (trial.traffic(ADDED).posted.len(), trial.lost(ADDED));
        let (wrong, did) = if action == "drop" {
            (sent - lost, "passed")
        } else {
            (lost + held(trial, ADDED, RELEASE), "did not pass")
        };
        findings.forbid(
            "wrong_fates",
            wrong,
            format!("The action is {action}, yet {wrong} of {sent} probes {did}."),
        );
        Ok(format!("The action is {action}, and all {sent} probes met it."))
    },
};

pub(super) const RELEASES_UPSTREAM: Case = Case {
    id: "watchdog::releases_upstream",
    requirement: "Once fired, the watchdog lets go of the senders that the stormed queue had paused.",
    source: (Level::VendorPractice, "Containing the storm is the watchdog's purpose"),
    method: "The sender overfills the stormed queue, so that the switch pauses it, and captures when those \
             pauses end.",
    advice: ADVICE,
    needs: &[SWITCH, PFC, WATCHDOG, TIMERS[0], TIMERS[1], TIMERS[2], XOFF, Need::SendersSee],
    extras: Extras::NONE,
    experiment: |setup, trials| {
        let mut plan = storm(setup, Timers::of(setup)?.long_storm())?;
        let load = Load::once(start(setup) + setup.settle(), fill::beyond_xoff(setup)?);
        plan.flow(setup.datagrams(&setup.sender, &setup.receiver, setup.class(Ecn::Ect0)?, load));
        tap_control(&mut plan, &setup.sender);
        run(setup, trials, &plan).map(drop)
    },
    judge: |setup, trials, findings| {
        let ([trial], priority, timers) =
            (exactly(trials)?, setup.value(keys::PRIORITY)?, Timers::of(setup)?);
        findings.plot(
            pauses::plot(trial, [&setup.sender], priority)
                .event(trial.began(RELEASE).seconds(), "storm ends"),
        );
        require_fired(setup, trial)?;
        let last = pauses::stops(trial, &setup.sender, priority).last().ok_or_else(pauses::missing)?;
        let (found, limit) =
            (Interval::new((last - start(setup)).seconds(), setup.slack().seconds()), timers.surely_fired());
        findings.check(
            ("upstream_paused", Unit::Seconds),
            found,
            Limits::at_most(limit.seconds()),
            "The time for which the sender was kept paused",
        );
        Ok(format!("The switch stopped pausing the sender {} into the storm.", last - start(setup)))
    },
};

pub(super) const SPARES_OTHER_QUEUES: Case = Case {
    id: "watchdog::spares_other_queues",
    requirement: "The watchdog leaves the port's other queues alone.",
    source: (Level::VendorPractice, "A watchdog acts on a queue, unless it is set to disable the port"),
    method: "Probes run on the lossy priority throughout a storm that fires the watchdog.",
    advice: "Check whether the watchdog is set to disable the whole port.",
    needs: NEEDS,
    extras: Extras::NONE,
    experiment: |setup, trials| {
        run(setup, trials, &storm_with(setup, setup.lossy_class(Ecn::Ect0)?, Time::ZERO)?).map(drop)
    },
    judge: |setup, trials, findings| {
        let [trial] = exactly(trials)?;
        findings.plot(fate_plot(trial, &[(QUEUED, "lossless"), (ADDED, "lossy")]));
        require_fired(setup, trial)?;
        let (sent, lost) = (trial.traffic(ADDED).posted.len(), trial.lost(ADDED));
        findings.forbid(
            "lost",
            lost,
            format!("The watchdog dropped {lost} of {sent} probes of another queue."),
        );
        Ok(format!("All {sent} probes of the lossy queue arrived."))
    },
};

pub(super) const SEVERAL_PORTS: Case = Case {
    id: "watchdog::several_ports",
    requirement: "With storms on every lossless priority of two ports, the watchdog fires on both ports \
             and stays fired.",
    source: (
        Level::VendorPractice,
        "A failed host storms on all its priorities, and several may fail at once",
    ),
    method: "Two hosts storm at once. Probes sent to each late in the storm must not be found waiting at its end.",
    advice: ADVICE,
    needs: &[SWITCH, PFC, WATCHDOG, TIMERS[0], TIMERS[1], TIMERS[2], Need::Senders(2)],
    extras: Extras::NONE,
    experiment: |setup, trials| {
        let (timers, second) = (Timers::of(setup)?, &setup.others[0]);
        let (length, priorities) =
            (timers.long_storm(), setup.lossless_classes()?.iter().map(|class| class.1).collect::<Vec<_>>());
        let mut plan = storm_on(setup, &priorities, length)?;
        hold::hold(&mut plan, second, &priorities, start(setup), start(setup) + length);
        for to in [&setup.receiver, second] {
            plan.flow(probes(
                setup,
                to,
                setup.class(Ecn::Ect0)?,
                paced(setup, &timers, timers.surely_fired(), length),
            ));
        }
        for like in [QUEUED, BEFORE] {
            plan.flow(probes(setup, second, setup.class(Ecn::Ect0)?, plan.flows[like].load));
        }
        let all_dropped = |trial: &Trial| (QUEUED..ADDED + 3).all(|flow| trial.arrivals(flow).is_empty());
        trials
            .run_unless_void(&plan, |trial| hold::lapse(setup, trial).filter(|_| !all_dropped(trial)))
            .map(drop)
    },
    judge: |setup, trials, findings| {
        let [trial] = exactly(trials)?;
        findings.plot(fate_plot(trial, &[(ADDED, "first port"), (ADDED + 1, "second port")]));
        [BEFORE, ADDED + 3].into_iter().try_for_each(|flow| require_path(trial, flow))?;
        [QUEUED, ADDED + 2].into_iter().try_for_each(|flow| require_held(setup, trial, flow))?;
        let stuck = [held(trial, ADDED, RELEASE), held(trial, ADDED + 1, RELEASE + 2)]
            .iter()
            .filter(|&&held| held > 0)
            .count();
        findings.forbid(
            "ports_stuck",
            stuck,
            format!("At the end of the storms, {stuck} of 2 ports were still stuck."),
        );
        Ok("The watchdog fired on both ports and stayed so.".into())
    },
};

pub(super) const COUNTERS_MATCH: Case = Case {
    id: "watchdog::counters_match",
    requirement: "The switch counts each storm, each restoration and each packet that the watchdog drops.",
    source: (Level::VendorPractice, "These counters are often the only trace of a storm"),
    method: "Probes run throughout one storm. The counters are read after the restoration, and compared \
             with what was lost.",
    advice: "Treat the watchdog's counters with care, and tell the vendor.",
    needs: &[
        SWITCH,
        PFC,
        WATCHDOG,
        TIMERS[0],
        TIMERS[1],
        TIMERS[2],
        DROPS,
        Need::Counter(Counter::WatchdogFired),
        Need::Counter(Counter::WatchdogRestored),
        Need::Counter(Counter::WatchdogDropped),
    ],
    extras: Extras::NONE,
    experiment: |setup, trials| {
        let mut plan = storm_with(setup, setup.class(Ecn::Ect0)?, Time::ZERO)?;
        plan.duration += setup.counter_age;
        plan.reads_counters = true;
        run(setup, trials, &plan).map(drop)
    },
    judge: |setup, trials, findings| {
        let [trial] = exactly(trials)?;
        let (_, lost) = trial.sent_and_lost()?;
        require(
            lost > 0,
            "The watchdog dropped nothing, so there was nothing to count. See watchdog::fires.",
        )?;
        let seen = [
            ("storms_counted", Counter::WatchdogFired, 1),
            ("restorations_counted", Counter::WatchdogRestored, 1),
            ("drops_counted", Counter::WatchdogDropped, lost),
        ];
        counter_plot(setup, trial, findings, &seen)?;
        Ok(format!("The switch counted one storm, one restoration and the {lost} probes lost."))
    },
};
