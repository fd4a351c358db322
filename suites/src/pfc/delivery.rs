//! That a pause loses nothing, and is counted.

use crate::kit::probe::{self, Script, Silence};
use crate::kit::*;

const COUNTED_PAUSES: usize = 12;

pub(super) const NO_LOSS_ACROSS_PAUSE: Case = Case {
    id: "pfc::no_loss_across_pause",
    requirement: "Every packet that a pause holds back arrives afterwards, once and intact.",
    source: (Level::VendorPractice, "The purpose of a lossless priority"),
    method: "Datagrams with known contents, which nothing resends, are paced through a pause. The receiver \
             checks each.",
    advice: "Look for packet ageing or a drop policy on the lossless queue, and for memory errors in the \
             device's log.",
    needs: &[PFC],
    extras: Extras::NONE,
    experiment: |setup, trials| {
        let mut script = Script::new(setup, "datagrams through a pause", 2.0);
        let load = Load::paced(
            Time::ZERO,
            script.time(1.25) + setup.slack(),
            script.gap.max(setup.frame_time() * 2),
            64,
        );
        let flow = setup.datagrams(&setup.sender, &setup.receiver, setup.class(Ecn::Ect0)?, load);
        script.plan.duration += setup.slack();
        script.plan.flow(Flow { verify: true, ..flow });
        script.pause(0.0, setup.value(keys::PRIORITY)?, 0.75).run(trials)
    },
    judge: |setup, trials, findings| {
        let [trial] = exactly(trials)?;
        findings.plot(probe::plot(trial, &["datagrams"], &["pause"]));
        probe::control(setup, trial, 0, 0)?.require_over(trial, 0)?;
        let (sent, damaged) = (trial.traffic(0).posted.len(), trial.traffic(0).damaged.len());
        let times = |message| trial.arrivals(0).iter().filter(|arrival| arrival.message == message).count();
        let wrong = (0..sent as u32).filter(|&message| times(message) != 1).count();
        findings.forbid(
            "lost_or_repeated",
            wrong,
            format!("{wrong} of {sent} datagrams were lost or came twice."),
        );
        findings.forbid(
            "damaged",
            damaged,
            format!("{damaged} of {sent} datagrams arrived with changed bytes."),
        );
        Ok(format!("All {sent} datagrams arrived once and intact."))
    },
};

pub(super) const HONOURS_SWITCH_PAUSE: Case = Case {
    id: "pfc::honours_switch_pause",
    requirement: "A NIC behind a switch stops when the switch pauses it, before the switch has to drop.",
    source: (Level::VendorPractice, "The purpose of a lossless priority"),
    method: "The far host holds the switch's egress shut while the NIC sends twice the switch's Xoff in datagrams, and for \
             more than one longest pause. Where it cannot send PFC, a third host congests the egress instead. A direct \
             cable would add the timing of single pauses.",
    advice: "Check that NIC and switch have PFC on for the same priority, and the switch's headroom.",
    needs: &[NIC, PFC, XOFF, Need::BehindSwitch, Need::Counter(Counter::PfcReceived)],
    extras: Extras::NONE,
    experiment: |setup, trials| {
        let count = fill::datagrams_in(setup, 2.0 * setup.value(keys::XOFF)?);
        if !setup.can_hold() {
            // Half of what each sends stays in the switch, and Not-ECT keeps DCQCN from slowing them.
            let mut plan = fill::incast(setup, setup.class(Ecn::NotEct)?, count * 2);
            plan.duration += setup.counter_age;
            plan.reads_counters = true;
            return trials.run(&plan).map(drop);
        }
        let release = setup.settle() + fill::time_for(setup, count) + probe::longest(setup).scaled(1.3);
        let mut plan = Plan::new("a pause that the switch passes on", release * 2 + setup.counter_age);
        let load = Load::once(setup.settle(), count);
        plan.flow(setup.datagrams(&setup.sender, &setup.receiver, setup.class(Ecn::Ect0)?, load));
        hold::hold(&mut plan, &setup.receiver, &[setup.value(keys::PRIORITY)?], Time::ZERO, release);
        plan.reads_counters = true;
        hold::run(setup, trials, &plan).map(drop)
    },
    judge: |setup, trials, findings| {
        let [trial] = exactly(trials)?;
        findings.plot(probe::plot(trial, &["datagrams"], &["hold", "release"][..trial.plan.steps.len()]));
        if setup.can_hold() {
            hold::require_held(trial, 0, 1)?;
        }
        let pauses = trial.counted(setup, Counter::PfcReceived)?;
        require(
            pauses > 0,
            "The NIC counted no pause from the switch. Check the switch's PFC and buffer.xoff.",
        )?;
        trial.sent_and_lost()?;
        let (sent, lost) = (trial.traffic(0).posted.len(), trial.lost(0));
        findings.forbid(
            "lost",
            lost,
            format!("{lost} of {sent} datagrams were lost, though the switch paused the NIC."),
        );
        Ok(format!("The switch sent {pauses} PFC frames, and all {sent} datagrams arrived."))
    },
};

pub(super) const COUNTERS_MATCH: Case = Case {
    id: "pfc::counters_match",
    requirement: "The port counts every PFC frame, and the time for which it was paused.",
    source: (Level::VendorPractice, "Operators diagnose a fabric by these counters"),
    method: "The receiver sends twelve pauses. The counters are compared with that, and with the silences \
             of the probes.",
    advice: "Treat this port's pause counters with care, and tell the vendor.",
    needs: &[PFC, Need::Counter(Counter::PfcReceived), Need::Counter(Counter::PausedNanos)],
    extras: Extras::NONE,
    experiment: |setup, trials| {
        let mut script = Script::new(setup, "twelve pauses", COUNTED_PAUSES as f64);
        script.probe(setup.value(keys::DSCP)?);
        for pause in 0..COUNTED_PAUSES {
            script.pause(pause as f64, setup.value(keys::PRIORITY)?, 0.5);
        }
        script.plan.duration += setup.counter_age;
        script.plan.reads_counters = true;
        script.run(trials)
    },
    judge: |setup, trials, findings| {
        let [trial] = exactly(trials)?;
        probe::control(setup, trial, 0, 0)?;
        counter_plot(setup, trial, findings, &[("pfc_counted", Counter::PfcReceived, COUNTED_PAUSES)])?;
        let (mut least, mut most) = (0.0, 0.0);
        for step in 0..COUNTED_PAUSES {
            let paused = Silence::after(setup, trial, 0, step)?.paused(trial);
            (least, most) = (least + paused.low(), most + paused.high());
        }
        let counted = Interval::exact(trial.counted(setup, Counter::PausedNanos)? as f64 * 1e-9);
        let limits = Limits::between(least * 0.9, most * 1.1);
        findings.check(
            ("paused_counted", Unit::Seconds),
            counted,
            limits,
            "The device's count of time paused",
        );
        Ok(format!(
            "The port counted all {COUNTED_PAUSES} frames, and {} of pause.",
            Unit::Seconds.format(counted.value)
        ))
    },
};
