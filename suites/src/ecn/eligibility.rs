//! Which packets may be marked, and the count of marks.

use super::{DEEPEST, ECN, KMAX, SETTLING};
use crate::kit::*;

const NEEDS: &[Need] = &[SWITCH, ECN, KMAX, Need::KnownDepth];
/// Datagrams on one QP when the queue lies in the sender's own kernel, which lets only so many wait.
const PER_QP: u32 = 48;

/// A burst with codepoint `ecn` that takes the lossless queue beyond Kmax.
fn burst(setup: &Setup, ecn: Ecn) -> Result<Plan, Stop> {
    let (class, count) = (setup.class(ecn)?, fill::datagrams_in(setup, DEEPEST * setup.value(keys::KMAX)?));
    if setup.can_hold() {
        return Ok(fill::held_queue(setup, class, setup.value(keys::PRIORITY)?, count, Time::ZERO));
    }
    let mut plan =
        Plan::new(format!("{count} datagrams into a slower link"), fill::time_for(setup, count * 2));
    for _ in 0..count.div_ceil(PER_QP) {
        plan.flow(setup.datagrams(&setup.sender, &setup.receiver, class, Load::once(setup.settle(), PER_QP)));
    }
    Ok(plan)
}

fn with_control(setup: &Setup, trials: &mut Trials<'_>, ecn: Ecn) -> Result<(), Stop> {
    hold::run(setup, trials, &burst(setup, Ecn::Ect0)?)?;
    hold::run(setup, trials, &burst(setup, ecn)?).map(drop)
}

/// Whether each datagram of a trial that was not sent as CE arrived marked, in the order of arrival.
fn marks(trial: &Trial) -> Vec<bool> {
    let flows = (0..trial.plan.flows.len()).filter(|&flow| trial.plan.flows[flow].class.ecn() != Ecn::Ce);
    let mut all: Vec<_> = flows
        .flat_map(|flow| trial.arrivals(flow).iter().map(|a| a.at).zip(super::marks(trial, flow)))
        .collect();
    all.sort();
    all.into_iter().map(|(_, marked)| marked).collect()
}

fn marked(trial: &Trial) -> usize {
    marks(trial).into_iter().filter(|&marked| marked).count()
}

/// Plots the control and the trial, and gives the marks of each. The control must have some.
fn compare(trials: &[Trial], findings: &mut Findings, names: [&str; 2]) -> Result<[usize; 2], Stop> {
    let pair: &[Trial; 2] = exactly(trials)?;
    let plot =
        Plot::new("Marks in a burst", ("Datagrams received", Unit::Count), ("Marked so far", Unit::Count));
    findings.plot(pair.iter().zip(names).fold(plot, |plot, (trial, name)| {
        let sums = marks(trial)
            .into_iter()
            .scan(0.0, |sum, marked| Some(*sum + f64::from(marked)).inspect(|next| *sum = *next));
        plot.with(Style::Line, name, (1u32..).map(f64::from).zip(sums))
    }));
    require(
        marked(&pair[0]) > 0,
        "The switch did not mark the ECT(0) control either. See ecn::all_above_kmax.",
    )?;
    Ok(pair.each_ref().map(marked))
}

pub(super) const NOT_ECT_UNMARKED: Case = Case {
    id: "ecn::not_ect_unmarked",
    requirement: "A Not-ECT packet is never marked. It may be dropped instead.",
    source: (Level::Standard, "RFC 3168, section 5"),
    method: "A burst of ECT(0) datagrams takes the queue beyond Kmax, and then a burst of Not-ECT ones.",
    advice: "Look for a setting that marks whatever the codepoint.",
    needs: NEEDS,
    extras: Extras::NONE,
    experiment: |setup, trials| with_control(setup, trials, Ecn::NotEct),
    judge: |_, trials, findings| {
        let [control, marked] = compare(trials, findings, ["ECT(0)", "Not-ECT"])?;
        let (_, lost) = trials[1].sent_and_lost()?;
        findings.forbid("not_ect_marked", marked, format!("The switch marked {marked} Not-ECT packets."));
        Ok(format!(
            "{control} ECT(0) datagrams were marked and no Not-ECT one; {lost} of those were dropped."
        ))
    },
};

pub(super) const ECT1_MARKED: Case = Case {
    id: "ecn::ect1_marked",
    requirement: "ECT(1) is marked as ECT(0) is.",
    source: (Level::Standard, "RFC 3168, section 5"),
    method: "A burst of ECT(0) datagrams takes the queue beyond Kmax, and then a burst of ECT(1) ones.",
    advice: "Look for an L4S mode, which gives ECT(1) a queue of its own.",
    needs: NEEDS,
    extras: Extras::NONE,
    experiment: |setup, trials| with_control(setup, trials, Ecn::Ect1),
    judge: |_, trials, findings| {
        let [control, marked] = compare(trials, findings, ["ECT(0)", "ECT(1)"])?;
        require(control >= 20, "The control drew too few marks to compare with. See ecn::all_above_kmax.")?;
        let ratio = Interval::exact(marked as f64 / control as f64);
        findings.check(
            ("ect1_share", Unit::Ratio),
            ratio,
            Limits::at_least(0.5),
            "The number of marks on ECT(1), as a share of those on ECT(0),",
        );
        Ok(format!("{marked} ECT(1) datagrams were marked, against {control} ECT(0) ones."))
    },
};

pub(super) const OTHER_QUEUES_UNMARKED: Case = Case {
    id: "ecn::other_queues_unmarked",
    requirement: "A queue without ECN marks nothing, however deep it is.",
    source: (Level::Configuration, "ecn.marks_lossy"),
    method: "All senders take the lossless queue beyond Kmax with ECT(0) datagrams, and then the lossy queue.",
    advice: "Check which queues the WRED profile is attached to.",
    needs: &[SWITCH, ECN, KMAX, Need::Flag(keys::MARKS_LOSSY, false), Need::Oversubscription],
    extras: Extras::NONE,
    experiment: |setup, trials| {
        let count = fill::datagrams_in(setup, setup.value(keys::KMAX)?);
        trials.run(&fill::incast(setup, setup.class(Ecn::Ect0)?, count))?;
        trials.run(&fill::incast(setup, setup.lossy_class(Ecn::Ect0)?, count)).map(drop)
    },
    judge: |_, trials, findings| {
        let [control, marked] = compare(trials, findings, ["lossless queue", "lossy queue"])?;
        require(!marks(&trials[1]).is_empty(), "No lossy datagram arrived. Check that traffic flows.")?;
        findings.forbid(
            "lossy_marked",
            marked,
            format!("The switch marked {marked} packets in the lossy queue."),
        );
        Ok(format!("The same load drew {control} marks in the lossless queue and none in the lossy one."))
    },
};

pub(super) const COUNTERS_MATCH: Case = Case {
    id: "ecn::counters_match",
    requirement: "The switch counts the packets that it changed to CE, and none that it had no cause to mark.",
    source: (Level::VendorPractice, "OpenConfig's ecn-marked-pkts"),
    method: "A burst takes the queue beyond Kmax. Once marking has ceased, datagrams that are CE \
             already cross it. A second burst is CE throughout; what the switch counts of it is only \
             reported.",
    advice: "Treat this counter with care when looking for where congestion starts, and tell the vendor.",
    needs: &[SWITCH, ECN, KMAX, Need::KnownDepth, Need::Counter(Counter::Marked)],
    extras: Extras::NONE,
    experiment: |setup, trials| {
        let mut plan = burst(setup, Ecn::Ect0)?;
        for ecn in [Ecn::Ect0, Ecn::Ce] {
            let load = Load { every: setup.frame_time() * 2, ..Load::once(plan.duration, SETTLING) };
            plan.flow(setup.datagrams(&setup.sender, &setup.receiver, setup.class(ecn)?, load));
            plan.duration += fill::time_for(setup, 2 * SETTLING);
        }
        for mut plan in [plan, burst(setup, Ecn::Ce)?] {
            plan.duration += setup.counter_age;
            plan.reads_counters = true;
            hold::run(setup, trials, &plan)?;
        }
        Ok(())
    },
    judge: |setup, trials, findings| {
        let [trial, marked_before] = exactly(trials)?;
        let (_, lost) = trial.sent_and_lost()?;
        require(lost == 0, "Datagrams were lost, perhaps with their marks. See buffer::incast_lossless.")?;
        let settled = marks(trial).iter().rev().take(SETTLING as usize / 2).all(|&marked| !marked);
        require(
            settled,
            "The switch went on marking in an empty queue, so it may have chosen the CE datagrams too. See ecn::none_below_kmin.",
        )?;
        counter_plot(setup, trial, findings, &[("marks_counted", Counter::Marked, marked(trial))])?;
        let again = marked_before.counted(setup, Counter::Marked)?;
        findings.report(("ce_counted_again", Unit::Count), Interval::exact(again as f64));
        if again > 0 {
            findings.note(format!("In a deep queue the switch also counted {again} packets that were CE already. Its counter is \
                 of packets chosen for a mark, as OpenConfig's ecn-selected-pkts is, and overstates the marks that begin here."));
        }
        require(
            marked(trial) > 0,
            "The switch marked nothing, so there was nothing to count. See ecn::all_above_kmax.",
        )?;
        Ok(format!("The switch counted the {} marks that the receiver saw.", marked(trial)))
    },
};
