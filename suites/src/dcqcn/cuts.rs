//! How much a CNP takes away.

use super::dip::{self, Dip, ONE_CNP, TOO_BRIEF};
use super::law::Law;
use super::{
    ADVICE, DCQCN, TRAIN, UNCHANGED, average, baseline, finer, judge_train, law, monitor, rate_plot,
    run_trains, train, train_gap, under_train,
};
use crate::kit::*;

const FIRST_CUT: (&str, Unit) = ("first_cut", Unit::Ratio);
const REPEATS: usize = 3;
const CUTS: u32 = 3;
const FEW: &str = "a few CNPs";
const FLOOR: &str = "CNPs down to the floor";
/// Further cuts must leave less than this share of what the first one left.
const LOWER: f64 = 0.8;

pub(super) const RATE_REDUCTION: Case = Case {
    id: "dcqcn::rate_reduction",
    requirement: "A CNP lowers its QP's rate; under a known law, to the configured share.",
    source: (Level::Standard, "IBTA Annex A17, CA17-45; the size of the cut is dcqcn.first_cut"),
    method: "A fresh QP fills the link, and its peer's host forges one CNP, three times or, on a coarse clock, a hundred. The slowest stretch of the \
             receiver's completions is the rate after the cut. Without a known law, or where one cut cannot be seen, a \
             train of CNPs must lower the rate, if need be one of 4 ms. NVIDIA's own settings bound the cut where no profile gives it.",
    advice: ADVICE,
    needs: &[NIC, DCQCN],
    extras: Extras { always_reports: &[FIRST_CUT], ..Extras::QUICK.revised(3) },
    experiment: |setup, trials| {
        let setup = &finer(setup);
        let (single, repeats) =
            average::setup(setup).map_or((setup.clone(), REPEATS), |finer| (finer, average::QPS));
        (0..repeats).try_for_each(|_| trials.run(&dip::one_cnp(&single)?).map(drop))?;
        if Law::of(setup).is_none() || !shown_cut(setup, trials.so_far())?.0.is_clear() {
            run_trains(setup, trials)?;
        }
        Ok(())
    },
    judge: judge_reduction,
};

/// The dips after one CNP, as one. Each bounds the same cut, so that lies in what they share. If they share nothing, the
/// cuts differ, and it covers them all.
fn first_cut(setup: &Setup, trials: &[Trial]) -> Result<Dip> {
    let dips: Vec<Dip> =
        labelled(trials, ONE_CNP).map(|trial| Dip::of(setup, trial)).collect::<Result<_>>()?;
    let first = *dips.first().ok_or_else(|| EarlyVerdict::Error("The case has no trial.".into()))?;
    let ends = |lower: fn(f64, f64) -> f64, upper: fn(f64, f64) -> f64| {
        let start = (first.share.low(), first.share.high());
        dips.iter()
            .fold(start, |(low, high), dip| (lower(low, dip.share.low()), upper(high, dip.share.high())))
    };
    let (low, high) =
        Some(ends(f64::max, f64::min)).filter(|(low, high)| low < high).unwrap_or(ends(f64::min, f64::max));
    let lasts = dips.iter().map(|dip| dip.lasts).min().unwrap_or_default();
    Ok(Dip { share: Interval::between(low, high), lasts, ..first })
}

/// The same, or on a coarse clock the dip of their mean. With it come the baseline and a plot of the rate.
fn shown_cut(setup: &Setup, trials: &[Trial]) -> Result<(Dip, f64, Plot)> {
    let Some(finer) = &average::setup(setup) else {
        return Ok((
            first_cut(setup, trials)?,
            baseline(setup, &trials[0], 0)?.value,
            rate_plot(setup, &trials[0]),
        ));
    };
    let mean = &average::trial(trials)?;
    let title = format!("Rate at the receiver, as the mean of {} QPs", average::QPS);
    Ok((Dip::of(finer, mean)?, baseline(finer, mean, 0)?.value, Plot { title, ..rate_plot(finer, mean) }))
}

fn judge_reduction(setup: &Setup, trials: &[Trial], checks: &mut Checks) -> Ending {
    let setup = &finer(setup);
    let (dip, before, plot) = shown_cut(setup, trials)?;
    let law = Law::of(setup).map(|law| (law.first_cut, law.limits(dip.load, law.first_cut, law.first_cut)));
    let stretch = |share: f64| [dip.began, dip.began + dip.lasts].map(|at| (at.seconds(), before * share));
    checks.plot(law.iter().fold(plot, |plot, &(set, limits)| {
        let plot = plot.with(Style::Expected, "dcqcn.first_cut", stretch(set));
        limits
            .min
            .into_iter()
            .chain(limits.max)
            .fold(plot, |plot, limit| plot.with(Style::Limit, "tolerance", stretch(limit)))
    }));
    // A byte counter that nobody knows may undo a cut before even the shortest stretch shows it. What was seen then only bounds it.
    let may_be_undone = Law::of(setup).is_none_or(|law| law.counter.is_none()) && !dip.is_clear();
    let bounded = if may_be_undone { Interval::between(0.0, dip.share.high()) } else { dip.share };
    let slowed = match labelled(trials, TRAIN).next() {
        Some(_) => judge_train(setup, trials, checks)
            .inspect_err(|end| {
                checks
                    .report(FIRST_CUT, if matches!(end, EarlyVerdict::Fail(_)) { dip.share } else { bounded })
            })
            .map(Some)?,
        None => None,
    };
    let law = law.or_else(|| law::bounded_cut(setup, dip.load));
    let hidden = law.is_some_and(|(_, limits)| limits.max >= Some(UNCHANGED)) && !dip.is_clear();
    let is_brief = dip.lasts == Time::ZERO || may_be_undone;
    match law {
        Some((_, limits)) if !is_brief && !hidden => {
            checks.check(FIRST_CUT, dip.share, limits, "The share of the rate left after one CNP");
            if dip.load < UNCHANGED && limits.max >= Some(1.0) {
                checks.out_of_reach("a cut that is too small, as the host is slower than its link");
            }
        }
        _ => {
            checks.report(FIRST_CUT, bounded);
            checks.out_of_reach(match law {
                None => "the size of a cut, as the profile gives no law for a fresh QP".into(),
                Some(_) if is_brief => format!("the size of a cut, as {TOO_BRIEF}"),
                Some(_) => "the size of a cut, as the host is slower than the rate that it leaves".into(),
            });
        }
    }
    let [before, after] = [before, before * dip.share.value].map(|rate| Unit::BitsPerSecond.format(rate));
    Ok(match slowed {
        Some(share) if !dip.is_clear() => {
            format!("CNPs lowered the rate to {:.0}% of {before}.", share.value * 100.0)
        }
        _ => format!("One CNP cut the rate from {before} to {after}."),
    })
}

pub(super) const REPEATED_CUTS: Case = Case {
    id: "dcqcn::repeated_cuts",
    requirement: "Further CNPs cut the rate again; under a known law, each by its share, and down to the configured floor.",
    source: (
        Level::Configuration,
        "The dcqcn keys; the law is that of Zhu et al., SIGCOMM 2015, section 3.1",
    ),
    method: "Fresh QPs get one, two and three CNPs before the first increase, and each lowest rate is compared with the \
             one before. Where the law or the hosts' timing does not allow that, a train must leave less than one CNP \
             does. Under the paper's law a long train then takes the QP to its floor.",
    advice: ADVICE,
    needs: &[NIC, DCQCN],
    extras: Extras::NONE.revised(2),
    experiment: repeated_cuts,
    judge: judge_repeated,
};

/// The time between CNPs that each bring a cut, if three of them surely come before an increase.
fn between_cuts(setup: &Setup, law: &Law) -> Option<Time> {
    let period = setup.profile.get(keys::MONITOR_PERIOD)?;
    let apart = if period > Time::ZERO { period.scaled(1.1) + setup.latency() } else { Time::ZERO };
    let every = apart + setup.receiver.port.instruments.least_frame_gap * 2;
    (law.counter.is_some() && every + period + setup.latency() <= law.first_rate_step().scaled(0.8))
        .then_some(every)
}

/// The floor, the time between the CNPs that lead to it, and when they have.
fn floor(setup: &Setup, law: &Law) -> Option<(f64, Time, Time)> {
    let rate = setup
        .profile
        .get(keys::MIN_RATE)
        .filter(|_| setup.profile.get(keys::DCQCN_LAW).as_deref() == Some("paper"))?;
    let every = (law.first_rate_step().min(setup.profile.get(keys::ALPHA_TIMER).unwrap_or(law.timer)) / 2)
        .max(train_gap(setup) / 2);
    // Between cuts that a monitor period keeps apart, α may decay to less than half.
    let cuts = (rate / setup.sender.speed.0 as f64).ln() / (1.0 - 0.35 * law.depth().0.max(0.02)).ln();
    (every + monitor(setup) < law.first_rate_step())
        .then(|| (rate, every, (every + monitor(setup)).scaled(cuts.max(4.0)) + setup.latency()))
}

fn repeated_cuts(setup: &Setup, trials: &mut Trials<'_>) -> Result<()> {
    let setup = &finer(setup);
    let (first, law) = (Dip::of(setup, trials.run(&dip::one_cnp(setup)?)?)?, Law::of(setup));
    match law.and_then(|law| between_cuts(setup, &law)).filter(|_| first.is_clear()) {
        Some(every) => (2..=CUTS).try_for_each(|count| {
            trials.run(&dip::plan(setup, FEW, (count, every), dip::longest_window(setup) * 3)?).map(drop)
        })?,
        None => _ = trials.run(&train(setup, 1, false)?)?,
    }
    if let Some((rate, every, reached)) = law.and_then(|law| floor(setup, &law)).filter(|_| first.is_clear())
    {
        let watched = bulk::message_time(setup).scaled(12.0 * setup.sender.speed.0 as f64 / rate);
        let plan = dip::plan(setup, FLOOR, (((reached + watched) / every) as u32, every), Time::ZERO)?;
        // At the floor a late host changes nothing, since the target is down there too.
        trials.run(&Plan { tolerated_lag: None, ..plan })?;
    }
    Ok(())
}

fn judge_repeated(setup: &Setup, trials: &[Trial], checks: &mut Checks) -> Ending {
    let (setup, law) = (&finer(setup), Law::of(setup));
    let mut dip = first_cut(setup, trials)?;
    let mut summary = "Each CNP cut the rate again".to_owned();
    let mut cuts =
        Plot::new("Each further cut", ("CNP", Unit::Count), ("Share of the rate left", Unit::Ratio));
    for ((trial, number), law) in labelled(trials, FEW).zip(2..).zip(law.iter().cycle()) {
        if number == CUTS {
            checks.background(rate_plot(setup, trial));
        }
        // α decays from the first cut on, for as long as the CNPs take.
        let elapsed = trial.plan.steps[0].every * (number - 1) + monitor(setup) + setup.latency();
        let decay = setup.profile.get(keys::GAIN).zip(setup.profile.get(keys::ALPHA_TIMER));
        let alpha = decay.map_or(0.5, |(gain, period)| (1.0 - gain).powf((elapsed / period).floor()));
        let (next, (least, most)) = (Dip::of(setup, trial)?, law.depth());
        // The first cut of a slow host shows less than it took.
        let limits = Limits::between(
            1.0 - most - 2.0 * law.tolerance,
            (1.0 - alpha * least + 2.0 * law.tolerance).min(1.0 - alpha * least / 3.0),
        );
        let (name, what) = (format!("cut_{number}"), format!("The share of the rate left by CNP {number}"));
        checks.check((&name, Unit::Ratio), next.share.over(dip.share), limits, &what);
        let x = f64::from(number);
        cuts = cuts.with(Style::Points, "observed", [(x, next.share.over(dip.share).value)]);
        for limit in limits.min.into_iter().chain(limits.max) {
            cuts = cuts.with(Style::Limit, "limits", [(x - 0.4, limit), (x + 0.4, limit)]);
        }
        dip = next;
    }
    checks.plots.extend((!cuts.series.is_empty()).then_some(cuts));
    if let Some(train) = labelled(trials, TRAIN).next() {
        let mut scratch = Checks::default();
        let under = judge_train(setup, trials, &mut scratch);
        checks.plots.append(&mut scratch.plots);
        let doubt = "CNPs did not lower the rate at all. See dcqcn::rate_reduction.";
        // If one CNP cut the rate, a train that left it as it was brought no further cut.
        let under = match under {
            Err(_) if dip.is_clear() => under_train(setup, train, 0)?,
            other => other.map_err(|_| EarlyVerdict::Inconclusive(doubt.into()))?,
        };
        let (first, next_cut) = (
            if dip.is_clear() { dip.share } else { Interval::exact(1.0) },
            monitor(setup) + train_gap(setup),
        );
        within_reach(
            first.low() > 0.05,
            "One CNP already takes the rate so low that no further cut can be seen.",
        )?;
        let further = under.over(first);
        // Under the paper's law each cut lowers the target too, so one increase between cuts undoes only half of one.
        let outpaces = |law: Law| {
            let second =
                law.rate_steps(law.first_cut, 1.0).nth(1).map_or(Time::ZERO, |rate_step| rate_step.to);
            law.counter.is_some() && law.depth().0 >= 0.15 && second >= next_cut.scaled(1.1)
        };
        let is_paper = setup.profile.get(keys::DCQCN_LAW).as_deref() == Some("paper");
        let adds_up = dip.lasts >= next_cut.scaled(1.1) || is_paper && law.is_some_and(outpaces);
        within_reach(
            further.high() <= LOWER && (dip.is_clear() || dip.share.low() > 0.9) || dip.is_clear() && adds_up,
            "The rate may rise again before the next cut is due, so further cuts cannot be told from none. A longer rate \
             timer or byte counter, and dcqcn.monitor_period in the profile, would show them.",
        )?;
        let what = "The share of the rate left by CNP 2 and those after it";
        checks.check(("further_cuts", Unit::Ratio), further, Limits::at_most(LOWER), what);
        summary = format!(
            "One CNP left {:.0}% of the rate, and a train {:.0}%",
            first.value * 100.0,
            under.value * 100.0
        );
    }
    if let Some((trial, (rate, _, reached))) =
        labelled(trials, FLOOR).next().zip(law.and_then(|law| floor(setup, &law)))
    {
        checks.plot(rate_plot(setup, trial).level(Style::Expected, "dcqcn.min_rate", rate));
        let times = &trial.evidence.steps[0];
        let found =
            bulk::rate(setup, trial, 0, trial.began(0) + reached, times.last().copied().unwrap_or_default());
        checks.check(
            ("floor", Unit::BitsPerSecond),
            found,
            Limits::around(rate, rate / 4.0),
            "The rate under constant CNPs",
        );
        summary += &format!(", down to {}", Unit::BitsPerSecond.format(found.value));
    }
    Ok(summary + ".")
}
