//! Many QPs that start at once.

use crate::kit::*;

const QPS_PER_SENDER: u32 = 16;

pub(super) const SIMULTANEOUS_START: Case = Case {
    id: "fabric::simultaneous_start",
    requirement: "Many QPs that start at once, each at line rate, lose nothing.",
    source: (Level::VendorPractice, "Every step of a collective operation starts so"),
    method: "Sixteen UC QPs on each sender, which retransmit nothing, post three times Xoff between them at one moment.",
    advice: "Check the switch's headroom, and that no drop policy applies to the lossless queue.",
    needs: &[SWITCH, PFC, XOFF, PAUSABLE, Need::Senders(2), Need::Oversubscription],
    extras: Extras::NONE.revised(2),
    experiment: |setup, trials| {
        let (class, bytes) = (setup.class(Ecn::Ect0)?, 3.0 * setup.value(keys::XOFF)?);
        let load: f64 = setup.senders().map(|sender| fill::datagram_load(setup, sender)).sum();
        within_reach(load > 1.5 || setup.has(Transport::Uc), fill::TOO_SLOW)?;
        let mut plan = Plan::new("many QPs at once", Time::ZERO);
        for sender in setup.senders() {
            let mut flow = bulk::unreliable(setup, (sender, &setup.receiver), class, setup.settle(), bytes);
            flow.load = Load::once(setup.settle(), flow.load.count.div_ceil(QPS_PER_SENDER));
            // Neither type retransmits, so a loss shows.
            flow.transport = if setup.has(Transport::Uc) { Transport::Uc } else { Transport::Ud };
            plan.flows.extend(std::iter::repeat_n(flow, QPS_PER_SENDER as usize));
        }
        // CNPs may take every QP down to a small share of its rate before it is done.
        let packets =
            plan.flows.iter().map(|flow| flow.load.count * (flow.message / setup.mtu())).sum::<u32>();
        plan.duration = fill::time_for(setup, packets * 4) + probe::longest(setup) * 2;
        trials.run(&plan).map(drop)
    },
    judge: |setup, trials, checks| {
        let [trial] = exactly(trials)?;
        let finished = (0..trial.plan.flows.len())
            .filter_map(|flow| Some((flow as f64, trial.arrivals(flow).last()?.at)));
        let plot = Plot::new("When each QP finished", ("QP", Unit::Count), ("Time", Unit::Seconds));
        checks.background(plot.with(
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
        checks.forbid("lost", lost, format!("The simultaneous start lost {lost} of {sent} messages."));
        Ok(format!("All {sent} messages of {} QPs arrived, within {last}.", trial.plan.flows.len()))
    },
};
