//! The marking curve, its two ends, and its place below Xoff.

use super::depth::{self, Level as Depth, Samples};
use super::fit::{self, Curve, Law};
use super::{ECN, KMAX, KMIN, PMAX};
use crate::kit::*;

const FOUND: [(&str, Unit); 3] = [("kmin", Unit::Bytes), ("kmax", Unit::Bytes), ("pmax", Unit::Ratio)];
const ADVICE: &str =
    "Compare the queue's WRED profile with the profile here, and check that ECN is enabled on it.";
const NO_MARKS: &str = "The switch marked nothing, though its queue passed Kmax.";
/// The most packets on the ramp. It serves a Pmax of 1%; a lower one is inconclusive.
const MOST: f64 = 400_000.0;
/// Packets seen at each depth when only the ends of the curve matter.
const FEW: f64 = 6.0;

fn law(setup: &Setup) -> Result<Law, Stop> {
    Ok(if setup.value(keys::ECN_LAW)? == "linux-red" { Law::LinuxRed } else { Law::Random })
}

fn margin(setup: &Setup) -> Result<f64, Stop> {
    Ok(setup.value(keys::KMAX)? * setup.value(keys::THRESHOLD_TOLERANCE)?)
}

fn observed(samples: &Samples) -> Plot {
    let share = |level: Depth| (level.depth, f64::from(level.marked) / f64::from(level.packets));
    Plot::new("The marking curve", ("Queue depth", Unit::Bytes), ("Share marked", Unit::Ratio)).with(
        Style::Points,
        "observed",
        fit::pooled(&samples.levels, 60).into_iter().map(share),
    )
}

fn line(curve: Curve, law: Law, samples: &Samples) -> impl Iterator<Item = (f64, f64)> {
    let ramp = (0..=20).map(move |step| curve.kmin + (curve.kmax - curve.kmin) * f64::from(step) / 20.0);
    let end = samples.levels.last().map_or(0.0, |level| level.depth).max(curve.kmax + 1.0);
    [0.0]
        .into_iter()
        .chain(ramp)
        .chain([curve.kmax + 1.0, end])
        .map(move |depth| (depth, curve.share(law, depth)))
}

/// Packets and marks at the depths that pass `test`.
fn tally(samples: &Samples, test: impl Fn(f64) -> bool) -> (usize, usize) {
    let levels = samples.levels.iter().filter(|level| test(level.depth));
    levels.fold((0, 0), |(packets, marked), level| {
        (packets + level.packets as usize, marked + level.marked as usize)
    })
}

pub(super) const MARKING_CURVE: Case = Case {
    id: "ecn::marking_curve",
    requirement: "The chance of a mark rises in a line from 0 at Kmin to Pmax at Kmax, and is 1 beyond.",
    source: (
        Level::Configuration,
        "ecn.kmin, ecn.kmax and ecn.pmax; the curve is that of Zhu et al., SIGCOMM 2015",
    ),
    method: "Queues of known depth are built, by bursts into a paused egress or by packets outstanding into a slower one. \
             The three values are fitted to the marks by maximum likelihood.",
    advice: ADVICE,
    needs: &[SWITCH, ECN, KMIN, KMAX, PMAX, Need::KnownDepth],
    extras: Extras { always_reports: &FOUND, ..Extras::QUICK },
    experiment: |setup, trials| {
        // Enough packets on the ramp for an interval of about a third of the tolerance. A fast link
        // affords more, which also serves a curve that is lower or shorter than its profile says.
        let (pmax, ramp) = (setup.value(keys::PMAX)?, setup.value(keys::KMAX)? - setup.value(keys::KMIN)?);
        let wanted = setup.value(keys::PMAX_TOLERANCE)?.max(0.05) / 3.0;
        let needed = (stats::Z / wanted).powi(2) * (2.0 / pmax - 1.2);
        let affordable = (Time::ms(10) / setup.frame_time() / 2.0).min(needed * 3.0);
        let ramp = ramp.max(setup.value(keys::KMAX)? / 4.0);
        depth::sample(setup, trials, needed.clamp(affordable.min(MOST), MOST) / ramp)
    },
    judge: |setup, trials, findings| {
        let (samples, law) = (depth::read(setup, trials, findings)?, law(setup)?);
        let set = Curve {
            kmin: setup.value(keys::KMIN)?,
            kmax: setup.value(keys::KMAX)?,
            pmax: setup.value(keys::PMAX)?,
        };
        let (margin, spread) = (margin(setup)?, setup.value(keys::PMAX_TOLERANCE)?);
        let bound = |side: f64| Curve {
            kmin: (set.kmin - side * margin).max(0.0),
            kmax: set.kmax - side * margin,
            pmax: (set.pmax * (1.0 + side * spread)).min(1.0),
        };
        let plot = observed(&samples).with(Style::Expected, "profile", line(set, law, &samples));
        let plot = [-1.0, 1.0]
            .iter()
            .fold(plot, |plot, &side| plot.with(Style::Limit, "tolerance", line(bound(side), law, &samples)));
        let Some(found) = fit::fit(&samples.levels, law).filter(|_| tally(&samples, |_| true).1 > 0) else {
            findings.plot(plot);
            return Err(Stop::Fail(NO_MARKS.into()));
        };
        let best = Curve { kmin: found.kmin.value, kmax: found.kmax.value, pmax: found.pmax.value };
        findings.plot(plot.with(Style::Line, "fitted", line(best, law, &samples)));
        findings.check(FOUND[0], found.kmin.widened(samples.blur), Limits::around(set.kmin, margin), "Kmin");
        findings.check(FOUND[1], found.kmax.widened(samples.blur), Limits::around(set.kmax, margin), "Kmax");
        // Thresholds as close as their tolerance leave no ramp to measure.
        if set.kmax - set.kmin > 2.0 * margin {
            findings.check(FOUND[2], found.pmax, Limits::around(set.pmax, set.pmax * spread), "Pmax");
        }
        let [kmin, kmax] = [best.kmin, best.kmax].map(|depth| Unit::Bytes.format(depth));
        Ok(format!("Marking starts at {kmin}, and reaches {:.1}% at {kmax}.", best.pmax * 100.0))
    },
};

pub(super) const NONE_BELOW_KMIN: Case = Case {
    id: "ecn::none_below_kmin",
    requirement: "No packet is marked while the queue is below Kmin.",
    source: (Level::Configuration, "ecn.kmin"),
    method: "Queues of known depth are built up to beyond Kmax. The deep end must be marked, and the \
             shallow end not.",
    advice: ADVICE,
    needs: &[SWITCH, ECN, KMIN, KMAX, Need::KnownDepth],
    extras: Extras::NONE,
    experiment: |setup, trials| depth::sample(setup, trials, 4.0 * FEW / fill::datagram_room(setup)),
    judge: |setup, trials, findings| {
        let samples = depth::read(setup, trials, findings)?;
        let kmin = setup.value(keys::KMIN)?;
        findings.plot(observed(&samples).event(kmin, "Kmin"));
        require(tally(&samples, |_| true).1 > 0, format!("{NO_MARKS} See ecn::all_above_kmax."))?;
        let limit = (kmin - margin(setup)? - samples.blur).max(0.0);
        let (packets, marked) = tally(&samples, |depth| depth <= limit);
        require(packets > 0, "No packet met a queue that was surely below Kmin.")?;
        findings.forbid(
            "marked_below_kmin",
            marked,
            format!("{marked} of {packets} packets were marked below Kmin."),
        );
        Ok(format!("None of {packets} packets was marked at depths up to {}.", Unit::Bytes.format(limit)))
    },
};

pub(super) const ALL_ABOVE_KMAX: Case = Case {
    id: "ecn::all_above_kmax",
    requirement: "Every ECT packet is marked while the queue is above Kmax.",
    source: (Level::Configuration, "ecn.kmax"),
    method: "Queues of known depth are built up to beyond Kmax, and the marks at the deep end are counted.",
    advice: ADVICE,
    needs: &[SWITCH, ECN, KMAX, Need::KnownDepth],
    extras: Extras::NONE,
    experiment: |setup, trials| depth::sample(setup, trials, FEW / fill::datagram_room(setup)),
    judge: |setup, trials, findings| {
        let samples = depth::read(setup, trials, findings)?;
        let kmax = setup.value(keys::KMAX)?;
        findings.plot(observed(&samples).event(kmax, "Kmax"));
        let limit = kmax + margin(setup)? + samples.blur;
        let (packets, marked) = tally(&samples, |depth| depth > limit);
        require(packets > 0, "No packet met a queue that was surely above Kmax. Use a faster sender.")?;
        let spared = packets - marked;
        findings.forbid(
            "unmarked_above_kmax",
            spared,
            format!("{spared} of {packets} packets were not marked above Kmax."),
        );
        Ok(format!("All {packets} packets were marked at depths beyond {}.", Unit::Bytes.format(limit)))
    },
};

/// The deepest packets before the pause, all of which must be marked.
const LAST: usize = 8;

pub(super) const MARKS_BEFORE_PAUSE: Case = Case {
    id: "ecn::marks_before_pause",
    requirement: "As measured, marking reaches every packet before the switch sends its first pause.",
    source: (Level::VendorPractice, "Zhu et al., SIGCOMM 2015, section 4: ECN must act before PFC"),
    method: "The sender slowly fills a paused queue until the switch pauses it. The deepest datagrams must \
             all be marked.",
    advice: "Lower Kmin and Kmax, or raise Xoff; otherwise PFC does the work that ECN should.",
    needs: &[SWITCH, ECN, PFC, XOFF, Need::SendersSee],
    extras: Extras::NONE,
    experiment: |setup, trials| {
        let count = fill::beyond_xoff(setup)?;
        hold::run(setup, trials, &fill::slowly(setup, count)?).map(drop)
    },
    judge: |setup, trials, findings| {
        let [trial] = exactly(trials)?;
        hold::require_held(trial, 0, 1)?;
        let (count, _) = fill::admitted(setup, trial, &setup.sender)?.ok_or_else(pauses::missing)?;
        let marks: Vec<bool> = super::marks(trial, 0).take(count as usize).collect();
        let points = marks
            .iter()
            .zip(0u32..)
            .map(|(&marked, n)| (f64::from(n) * fill::datagram_room(setup), marked.into()));
        let plot = Plot::new(
            "Marks before the first pause",
            ("Sent before the packet", Unit::Bytes),
            ("Marked", Unit::Count),
        );
        findings.plot(plot.with(Style::Points, "datagrams", points));
        require(
            marks.len() >= 2 * LAST,
            "The pause came after too few datagrams to tell. See buffer::xoff_threshold.",
        )?;
        // The deep end is the last to enter, or on a switch that marks as packets leave, the first to leave.
        let spared = |end: &[bool]| end.iter().filter(|&&marked| !marked).count();
        let spared = spared(&marks[..LAST]).min(spared(&marks[marks.len() - LAST..]));
        let failure = format!(
            "The pause came before marking was complete: {spared} of the {LAST} deepest packets were unmarked."
        );
        findings.forbid("unmarked_at_xoff", spared, failure);
        Ok(format!(
            "{} of {count} datagrams were marked by the first pause, the deepest all.",
            marks.iter().filter(|&&m| m).count()
        ))
    },
};
