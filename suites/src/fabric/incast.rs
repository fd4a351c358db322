//! Many senders and one receiver, with DCQCN in the hosts.

use rocecheck_core::units::BitRate;

use crate::kit::*;

/// DCQCN needs thousands of packets to settle, which a slow link does not carry in useful time.
const STEADY: &[Need] = &[
    SWITCH,
    PFC,
    Need::Claim(keys::ECN),
    XOFF,
    Need::Senders(2),
    Need::Oversubscription,
    Need::ReactingHosts,
    Need::SendersSee,
    Need::Speed(BitRate::gbps(10)),
];
/// The start of an incast is left out; the rest is judged.
const SETTLED: Time = Time::ms(10);
const END: Time = Time::ms(20);
const MESSAGE: u32 = 65_536;
const QPS_PER_SENDER: u32 = 16;

/// Each sender keeps three times Xoff outstanding, so that only CNPs or pauses can hold it back.
fn steady_incast(setup: &Setup, trials: &mut Trials<'_>) -> Result<(), Stop> {
    let mut plan = Plan::new("a steady incast", END);
    let window = (3.0 * setup.value(keys::XOFF)? / f64::from(MESSAGE)).ceil() as u32;
    for sender in setup.senders() {
        let flow = setup.flow_between(
            sender,
            &setup.receiver,
            setup.class(Ecn::Ect0)?,
            Load::saturating(Time::ZERO, END, window),
        );
        plan.flow(Flow { message: MESSAGE, ..flow });
        tap_control(&mut plan, sender);
    }
    trials.run(&plan).map(drop)
}

/// Plots each sender's rate, and gives them once the incast has settled.
fn rates(setup: &Setup, trial: &Trial, findings: &mut Findings) -> Result<Vec<Interval>, Stop> {
    let names: Vec<(usize, &str)> = setup.senders().map(|role| role.port.name.as_str()).enumerate().collect();
    findings.plot(bulk::plot(setup, trial, &names, 8).event(SETTLED.seconds(), "judged from here"));
    let rates: Vec<Interval> =
        (0..names.len()).map(|flow| bulk::mean_rate(setup, trial, flow, SETTLED, END)).collect();
    let load = rates.iter().map(|rate| rate.value).sum::<f64>() / setup.receiver.speed.0 as f64;
    findings.report(("link_load", Unit::Ratio), Interval::exact(load));
    let alive =
        (0..names.len()).all(|flow| !trial.arrivals_in(flow, END - (END - SETTLED) / 2, END).is_empty());
    require(
        alive,
        "A flow stalled, as it does after a loss, so this shows nothing. See fabric::simultaneous_start.",
    )?;
    Ok(rates)
}

/// The share of the judged time for which `sender` was told to stand still.
fn paused_share(setup: &Setup, trial: &Trial, sender: &Role) -> Result<f64, Stop> {
    let pauses = trial.pauses(sender, setup.value(keys::PRIORITY)?);
    let ends = pauses.iter().skip(1).map(|next| next.0).chain([END]);
    let held = pauses
        .iter()
        .zip(ends)
        .map(|(&(at, quanta), next)| next.min(at + sender.speed.pause_time(quanta)) - at.max(SETTLED));
    Ok(held.filter(|&time| time > Time::ZERO).fold(0.0, |sum, time| sum + time / (END - SETTLED)))
}

pub(super) const ECN_DOES_THE_WORK: Case = Case {
    id: "fabric::ecn_does_the_work",
    requirement: "In a steady incast, marks and CNPs hold the senders back, and PFC stays a rare backstop.",
    source: (Level::Configuration, "fabric.paused_share"),
    method: "All senders fill the receiver's link for 20 ms. Their captures give the share of the second half for \
             which each was paused. An overload with datagrams, which CNPs do not slow, is the control.",
    advice: "Check that the switch marks well below Xoff, that senders use ECT, and that CNPs get through.",
    needs: STEADY,
    extras: Extras::NONE,
    experiment: |setup, trials| steady_incast(setup, trials).and_then(|()| pauses::provoke(setup, trials)),
    judge: |setup, trials, findings| {
        let [trial, control] = exactly(trials)?;
        rates(setup, trial, findings)?;
        pauses::require_seen(setup, control)?;
        findings.plot(pauses::plot(trial, setup.senders(), setup.value(keys::PRIORITY)?));
        let worst = setup
            .senders()
            .try_fold(0.0, |worst: f64, sender| Ok(worst.max(paused_share(setup, trial, sender)?)))?;
        let limits = Limits::at_most(setup.value(keys::PAUSED_SHARE)?);
        findings.check(
            ("paused_share", Unit::Ratio),
            Interval::exact(worst),
            limits,
            "The share of its time for which a sender was paused",
        );
        Ok(format!("Once settled, no sender was paused for more than {:.1}% of the time.", worst * 100.0))
    },
};

pub(super) const CONVERGES_FAIRLY: Case = Case {
    id: "fabric::converges_fairly",
    requirement: "In a steady incast the flows reach nearly equal shares.",
    source: (Level::Configuration, "fabric.least_share"),
    method: "All senders fill the receiver's link for 20 ms. The slowest flow of the second half is \
             compared with the mean.",
    advice: "Check that the switch marks every ingress port alike, and that all NICs have the same DCQCN parameters.",
    needs: STEADY,
    extras: Extras::NONE,
    experiment: steady_incast,
    judge: |setup, trials, findings| {
        let [trial] = exactly(trials)?;
        let rates = rates(setup, trial, findings)?;
        let slowest =
            (0..rates.len()).min_by(|&a, &b| rates[a].value.total_cmp(&rates[b].value)).unwrap_or(0);
        let share_in = |from: Time, to: Time| {
            let count = |flow| trial.arrivals_in(flow, from, to).len() as f64;
            count(slowest) * rates.len() as f64 / (0..rates.len()).map(count).sum::<f64>()
        };
        // Marks fall by chance, so shares wander. The two halves of the judged time show by how much.
        let middle = (SETTLED + END) / 2;
        let slowest = Interval::between(share_in(SETTLED, middle), share_in(middle, END));
        findings.check(
            ("least_share", Unit::Ratio),
            slowest,
            Limits::at_least(setup.value(keys::FAIRNESS)?),
            "The slowest flow's rate, as a share of the mean,",
        );
        Ok(format!("The slowest flow got {:.0}% of the mean.", slowest.value * 100.0))
    },
};

pub(super) const SIMULTANEOUS_START: Case = Case {
    id: "fabric::simultaneous_start",
    requirement: "Many QPs that start at once, each at the line's rate, lose nothing.",
    source: (Level::VendorPractice, "Every step of a collective operation starts so"),
    method: "Sixteen UC QPs on each sender, which resend nothing, post three times Xoff between them at one moment.",
    advice: "Check the switch's headroom, and that no drop policy applies to the lossless queue.",
    needs: &[SWITCH, PFC, XOFF, Need::Senders(2), Need::Oversubscription],
    extras: Extras::NONE,
    experiment: |setup, trials| {
        let count = (fill::datagrams_in(setup, 3.0 * setup.value(keys::XOFF)?) + setup.frames_for_overlap())
            .div_ceil(QPS_PER_SENDER);
        // CNPs may take every QP down to a small share of its rate before it is done.
        let total = count * QPS_PER_SENDER * setup.senders().count() as u32;
        let mut plan = Plan::new(
            format!("{total} messages at once"),
            fill::time_for(setup, total * 4) + probe::longest(setup),
        );
        for sender in setup.senders().flat_map(|sender| std::iter::repeat_n(sender, QPS_PER_SENDER as usize))
        {
            let flow = setup.datagrams(
                sender,
                &setup.receiver,
                setup.class(Ecn::Ect0)?,
                Load::once(setup.settle(), count),
            );
            // Neither type resends, so a loss shows.
            let transport = if setup.has(Transport::Uc) { Transport::Uc } else { Transport::Ud };
            plan.flow(Flow { transport, ..flow });
        }
        trials.run(&plan).map(drop)
    },
    judge: |setup, trials, findings| {
        let [trial] = exactly(trials)?;
        let finished = (0..trial.plan.flows.len())
            .filter_map(|flow| Some((flow as f64, trial.arrivals(flow).last()?.at)));
        let plot = Plot::new("When each QP finished", ("QP", Unit::Count), ("Time", Unit::Seconds));
        findings.plot(plot.with(
            Style::Points,
            "last arrival",
            finished.clone().map(|(flow, at)| (flow, at.seconds())),
        ));
        let (last, (sent, lost)) =
            (finished.map(|(_, at)| at).max().unwrap_or_default(), trial.sent_and_lost()?);
        require(
            lost == 0 || last < trial.plan.duration - probe::longest(setup) / 2,
            "Messages were still arriving when the trial ended.",
        )?;
        findings.forbid("lost", lost, format!("The simultaneous start lost {lost} of {sent} messages."));
        Ok(format!("All {sent} messages of {} QPs arrived, within {last}.", trial.plan.flows.len()))
    },
};
