//! Whom a pause reaches, on one switch and across several.

use crate::kit::*;
use crate::watchdog::{TIMERS, Timers, WATCHDOG};

/// The share of the line's rate at which a bystander sends.
const BYSTANDER_LOAD: f64 = 0.7;

pub(super) const VICTIM_FLOW: Case = Case {
    id: "fabric::victim_flow",
    requirement: "A pause holds back the ports that feed the congestion. A flow that shares no port with \
             it loses nothing.",
    source: (
        Level::VendorPractice,
        "Head-of-line blocking is PFC's known cost; it should reach no further than it must",
    ),
    method: "The sender overfills a paused queue. Meanwhile a victim shares its port, and a bystander runs between two others. \
             The victim's loss is reported, and the bystander's judged.",
    advice: "Check that the switch accounts its buffer for each ingress port, and not for groups of them.",
    needs: &[SWITCH, PFC, XOFF, Need::Senders(3), Need::SendersSee],
    extras: Extras::QUICK,
    experiment: |setup, trials| {
        let (class, count) = (setup.class(Ecn::Ect0)?, fill::beyond_xoff(setup)?);
        let gap = bulk::message_time(setup).scaled(BYSTANDER_LOAD.recip());
        let mut plan = fill::held_queue(
            setup,
            class,
            setup.value(keys::PRIORITY)?,
            count,
            bulk::message_time(setup) * 3,
        );
        let (one, other, load) =
            (&setup.others[0], &setup.others[1], Load::paced(Time::ZERO, plan.steps[1].at, gap, 64));
        plan.flow(setup.datagrams(&setup.sender, one, class, Load { every: gap * 4, ..load }));
        plan.flow(setup.datagrams(one, other, class, load));
        plan.tolerated_lag = Some((plan.steps[1].at / 50).max(setup.latency() / 2));
        tap_control(&mut plan, &setup.sender);
        hold::run(setup, trials, &plan).map(drop)
    },
    judge: |setup, trials, findings| {
        let ([trial], priority) = (exactly(trials)?, setup.value(keys::PRIORITY)?);
        findings.plot(
            arrivals_plot(trial, &[(0, "congested"), (1, "victim"), (2, "bystander")])
                .event(trial.began(1).seconds(), "release"),
        );
        let stops = trial.pauses(&setup.sender, priority).into_iter().filter(|&(_, quanta)| quanta > 0);
        let stops: Vec<f64> = stops.map(|(at, _)| at.seconds()).collect();
        let rates = stops.windows(2).map(|pair| (pair[1], (pair[1] - pair[0]).recip()));
        let plot = Plot::new("Pause rate", ("Time", Unit::Seconds), ("Pauses a second", Unit::Count));
        findings.plot(plot.with(Style::Points, "to the sender", rates));
        let waiting = trial.traffic(0).posted.iter().zip(1usize..).map(|(&at, sent)| {
            let waiting = sent.saturating_sub(trial.arrivals_in(0, Time::ZERO, at).len());
            (at.seconds(), waiting as f64 * fill::datagram_room(setup))
        });
        let plot = Plot::new(
            "The congested flow's backlog",
            ("Time", Unit::Seconds),
            ("Posted and not arrived", Unit::Bytes),
        );
        findings.plot(plot.with(Style::Line, "in the switch, then in the NIC", waiting).level(
            Style::Expected,
            "buffer.xoff",
            setup.value(keys::XOFF)?,
        ));
        let from = pauses::stops(trial, &setup.sender, priority).next().ok_or_else(pauses::missing)?;
        let (from, to) = (from + setup.slack(), trial.began(1) - setup.slack());
        let kept = |flow: usize| {
            let offered =
                trial.traffic(flow).posted.iter().filter(|at| (from..to).contains(at)).count() as f64;
            Interval::new(trial.arrivals_in(flow, from, to).len() as f64, 2.0).over(Interval::exact(offered))
        };
        findings.report(("victim_rate", Unit::Ratio), kept(1));
        findings.check(
            ("bystander_rate", Unit::Ratio),
            kept(2),
            Limits::at_least(0.8),
            "The share of its rate that the bystander kept",
        );
        Ok(format!(
            "The bystander kept {:.0}% of its rate, and the victim {:.0}%.",
            kept(2).value * 100.0,
            kept(1).value * 100.0
        ))
    },
};

pub(super) const PAUSE_SPREADS: Case = Case {
    id: "fabric::pause_spreads",
    requirement: "Backpressure travels switch by switch to the sender, and nothing is lost on the way.",
    source: (Level::VendorPractice, "A path is lossless only if each of its links is"),
    method: "A sender three switches away overfills a paused queue, and captures when the pause reaches it.",
    advice: "Check that PFC is on, with headroom, on the links between the switches.",
    needs: &[SWITCH, PFC, XOFF, Need::Ring, Need::SendersSee],
    extras: Extras::NONE,
    experiment: |setup, trials| {
        let count = fill::datagrams_in(setup, 5.0 * setup.value(keys::XOFF)?);
        let mut plan =
            fill::held_queue(setup, setup.class(Ecn::Ect0)?, setup.value(keys::PRIORITY)?, count, Time::ZERO);
        plan.duration += probe::longest(setup) * 4;
        tap_control(&mut plan, &setup.sender);
        hold::run(setup, trials, &plan).map(drop)
    },
    judge: |setup, trials, findings| {
        let ([trial], priority) = (exactly(trials)?, setup.value(keys::PRIORITY)?);
        findings
            .plot(pauses::plot(trial, [&setup.sender], priority).event(trial.began(1).seconds(), "release"));
        hold::require_held(trial, 0, 1)?;
        let (sent, lost) = trial.sent_and_lost()?;
        findings.forbid("lost", lost, format!("{lost} of {sent} datagrams were lost across the switches."));
        let reached = trial.pauses(&setup.sender, priority).first().map(|&(at, _)| at - setup.settle());
        let reached = reached
            .ok_or_else(|| Stop::Inconclusive("No pause reached the sender. Check buffer.xoff.".into()))?;
        findings.report(
            ("reached_after", Unit::Seconds),
            Interval::new(reached.seconds(), setup.slack().seconds()),
        );
        Ok(format!("The pause reached the sender after {reached}, and all {sent} datagrams arrived."))
    },
};

pub(super) const DEADLOCK_BROKEN: Case = Case {
    id: "fabric::deadlock_broken",
    requirement: "When switches in a ring wait for each other, a watchdog ends the wait and traffic flows again.",
    source: (Level::VendorPractice, "Guo et al., SIGCOMM 2016, describe the deadlock"),
    method: "Three hosts each send two hops round the ring, until every link is paused by the next. Probes follow once the \
             watchdogs have had time to fire and restore.",
    advice: "Check that the watchdog runs on the links between the switches.",
    needs: &[SWITCH, PFC, XOFF, WATCHDOG, TIMERS[0], TIMERS[1], TIMERS[2], Need::Ring],
    extras: Extras::NONE,
    experiment: |setup, trials| {
        let (timers, class) = (Timers::of(setup)?, setup.class(Ecn::Ect0)?);
        let count = fill::datagrams_in(setup, 5.0 * setup.value(keys::XOFF)?) + setup.frames_for_overlap();
        let later = fill::time_for(setup, 3 * count) + (timers.surely_fired() + timers.rest()) * 2;
        let mut plan = Plan::new("a cyclic wait", later + setup.settle() * 4);
        let ring = [&setup.receiver, &setup.sender, &setup.others[0]];
        for load in [Load::once(setup.settle(), count), Load::once(later, 2)] {
            (0..3).for_each(|from| {
                _ = plan.flow(setup.datagrams(ring[from], ring[(from + 2) % 3], class, load))
            });
        }
        trials.run(&plan).map(drop)
    },
    judge: |setup, trials, findings| {
        let ([trial], timers) = (exactly(trials)?, Timers::of(setup)?);
        findings.plot(arrivals_plot(trial, &[(0, "first flow"), (1, "second flow"), (2, "third flow")]));
        let (_, lost) = trial.sent_and_lost()?;
        let (count, early) = (trial.plan.flows[0].load.count as usize, timers.detection / 2);
        let stuck = (0..3).all(|flow| trial.arrivals_in(flow, Time::ZERO, early).len() < count);
        require(
            stuck,
            "The flows got through, so no cyclic wait formed. Check the ring's routes and buffer.xoff.",
        )?;
        let blocked = (3..6).filter(|&flow| trial.lost(flow) > 0).count();
        findings.forbid(
            "paths_blocked",
            blocked,
            format!("The deadlock held: {blocked} of 3 paths were still blocked."),
        );
        Ok(format!(
            "The ring stalled, and all three paths carried traffic again at the cost of {lost} datagrams."
        ))
    },
};
