//! Devices drawn from the values that ship: each is tried healthy, and with a fault.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rocecheck_controller::{CancellationToken, workers};
use rocecheck_core::record::{CaseResult, SkipKind, Verdict};
use rocecheck_core::stats;
use rocecheck_model::reference::draw::{self, Draw};
use rocecheck_model::reference::{Overrides, devices_of};
use rocecheck_reports::{Terminal, table};
use serde::Serialize;

use super::{Attempt, Fate, Selftest};
use crate::options::{Instruments, TestbedName, TestbedOptions};
use crate::output::Format;
use crate::{Failure, Result, select};

/// The greatest share of correct devices' results that may be inconclusive.
const INCONCLUSIVE: f64 = 0.02;
/// The least share of the faults that must fail.
const CAUGHT: f64 = 0.97;
/// With fewer draws than this, those two shares are too rough to judge.
const MANY: u64 = 500;

/// A result that was not the best one.
#[derive(Serialize)]
struct Miss {
    seed: u64,
    fault: Option<&'static str>,
    fate: Option<Fate>,
    id: String,
    verdict: Verdict,
    reason: String,
    command: String,
    wrong: bool,
}

/// How well one measurement found the drawn values on correct devices.
#[derive(Default, Serialize)]
struct Accuracy {
    /// As shares of the true value, one for each measurement.
    errors: Vec<f64>,
    uncertainties: Vec<f64>,
    /// The intervals that did not hold the true value.
    missed: usize,
}

#[derive(Default, Serialize)]
struct Counts {
    draws: u64,
    ranges: Vec<[String; 2]>,
    /// The results of correct devices, in cases for their kind.
    verdicts: BTreeMap<Verdict, usize>,
    /// Their skips, by reason.
    skips: BTreeMap<String, usize>,
    /// The time that each case took, on the controller's clock.
    wall_seconds: BTreeMap<String, f64>,
    accuracy: BTreeMap<String, Accuracy>,
    /// For each value of a black box, the draws in which it was found to within its bound.
    found: BTreeMap<String, u64>,
    faults: BTreeMap<Fate, usize>,
    /// The faults that were drawn again, as they were out of reach only for the family's instruments.
    beyond_a_family: usize,
    misses: Vec<Miss>,
    problems: Vec<String>,
}

/// Runs `count` draws. The exit code is 1 if a verdict is wrong, or too many are weak.
pub fn run(count: u64, options: &Selftest, format: Format, cancel: &CancellationToken) -> Result<u8> {
    let cases = select::select_cases(&options.filters, false)?;
    let seeds: Vec<u64> = (0..count).map(|place| options.testbed_options.seed.wrapping_add(place)).collect();
    tell!("Trying {count} drawn pairs of devices on model, from seed {}.", options.testbed_options.seed);
    let outcomes = workers::map(&seeds, options.testbed_options.jobs, |&seed| {
        let (draw, asked) = (
            if options.black_box { Draw::black_box(seed) } else { Draw::new(seed) }?,
            &options.testbed_options,
        );
        let drawn = || draw.families.iter().map(|&place| Instruments::FAMILIES[place]).collect();
        let instruments = if asked.instruments.is_empty() { drawn() } else { asked.instruments.clone() };
        let target =
            TestbedOptions { seed, speed: asked.speed.or(Some(draw.speed)), instruments, ..asked.clone() };
        let attempt =
            Attempt { testbed: TestbedName::Model, options: &target, overrides: &draw.overrides, cancel };
        let mut healthy = Vec::new();
        for device in devices_of(None) {
            healthy.extend(attempt.results(device, &cases, |_| false)?);
        }
        healthy.iter_mut().for_each(|result| result.command = attempt.command(&result.id));
        let (mut faulty, mut passed_over) = (None, 0);
        for &(fault, kind) in draw.faults.iter().filter(|_| !options.no_faults) {
            // docs/nics.md says which cases a family cannot run. A fault that only those would catch is passed over.
            if !target.instruments.is_empty() && !attempt.can_look_for(fault, kind)? {
                continue;
            }
            let tried = attempt.try_fault(fault, kind)?;
            // So is one that the family's instruments put out of reach at these values, if the model's own catch it.
            let own = TestbedOptions { instruments: Vec::new(), ..target.clone() };
            if tried.0 == Fate::OutOfReach
                && !target.instruments.is_empty()
                && (Attempt { options: &own, ..attempt }).try_fault(fault, kind)?.0 == Fate::Caught
            {
                passed_over += 1;
                continue;
            }
            faulty = Some((fault.id, tried));
            break;
        }
        Ok::<_, Failure>((seed, draw, healthy, faulty, passed_over))
    });
    let mut counts = Counts { draws: count, ranges: draw::ranges(options.black_box), ..Counts::default() };
    for outcome in outcomes {
        let (seed, draw, healthy, faulty, passed_over) = outcome?;
        counts.beyond_a_family += passed_over;
        healthy.into_iter().for_each(|result| counts.add_healthy(seed, &draw.overrides, result));
        if let Some((fault, (fate, result))) = faulty {
            *counts.faults.entry(fate).or_default() += 1;
            counts.misses.extend((fate != Fate::Caught).then(|| Miss {
                fault: Some(fault),
                fate: Some(fate),
                wrong: fate == Fate::Missed,
                ..Miss::of(seed, result)
            }));
        }
    }
    counts.find_problems();
    format.print(&counts, || counts.text())?;
    Ok((!counts.problems.is_empty()).into())
}

impl Miss {
    fn of(seed: u64, CaseResult { id, verdict, reason, command, .. }: CaseResult) -> Self {
        Self { seed, fault: None, fate: None, id, verdict, reason, command, wrong: verdict <= Verdict::Error }
    }
}

/// The first sentence of a reason, with `N` for each word that holds a figure, so that like reasons count together.
fn gist(reason: &str) -> String {
    let is_unit = |word: &&str| {
        ["B", "KB", "MB", "GB", "ns", "µs", "ms", "s"].contains(&word.trim_end_matches([',', '.']))
    };
    let words = reason.split(". ").next().unwrap_or_default().split(' ').filter(|word| !is_unit(word));
    let words = words.map(|word| if word.starts_with(|c: char| c.is_ascii_digit()) { "N" } else { word });
    words.collect::<Vec<_>>().join(" ").trim_end_matches('.').into()
}

/// How far a value that a black box does not report may be measured from its `truth`.
fn black_box_bound(name: &str, truth: f64, drawn: &Overrides) -> Option<f64> {
    match name {
        "kmax" | "xoff" | "cnp_interval" | "first_cut" => Some(0.06 * truth),
        "pmax" | "detection_time" | "restoration_time" => Some(0.15 * truth),
        "kmin" => Some(0.05 * drawn.value("kmax")[1]?),
        _ => None,
    }
}

fn percent(part: usize, whole: usize) -> String {
    format!("{:.2}%", 100.0 * part as f64 / whole.max(1) as f64)
}

impl Counts {
    fn add_healthy(&mut self, seed: u64, drawn: &Overrides, result: CaseResult) {
        if result.skip == Some(SkipKind::OtherKind) {
            return;
        }
        *self.verdicts.entry(result.verdict).or_default() += 1;
        *self.wall_seconds.entry(result.id.clone()).or_default() += result.wall_seconds;
        for found in &result.measurements {
            let truth = match found.name.as_str() {
                "pause_scale" => Some(1.0),
                // It is measured against the host's rate, and set against the line's.
                "first_cut" if drawn.quirks.iter().any(|quirk| quirk == "slow-host") => None,
                name => drawn.value(name)[1].filter(|truth| *truth > 0.0),
            };
            if let (Some(truth), Some(value), Some(uncertainty)) = (truth, found.value, found.uncertainty) {
                let accuracy = self.accuracy.entry(found.name.clone()).or_default();
                accuracy.errors.push((value - truth).abs() / truth);
                accuracy.uncertainties.push(uncertainty / truth);
                // Rounding may move the end of an interval, at which a true value can lie.
                if (value - truth).abs() > uncertainty + truth * 1e-9 {
                    accuracy.missed += 1;
                    let (name, shown, truth) = (&found.name, found.value_text(), found.unit.format(truth));
                    let reason = format!("It gave {name} as {shown}, and the true value is {truth}.");
                    self.misses.push(Miss { reason, wrong: false, ..Miss::of(seed, result.clone()) });
                }
            }
            if let Some(truth) = truth.filter(|_| drawn.black_box)
                && let Some(bound) = black_box_bound(&found.name, truth, drawn)
            {
                *self.found.entry(found.name.clone()).or_default() +=
                    u64::from(found.value.is_some_and(|value| (value - truth).abs() <= bound));
            }
        }
        match (result.verdict, result.skip) {
            (Verdict::Pass, _) => {}
            (_, Some(kind)) => {
                *self.skips.entry(format!("{kind}: {}", gist(&result.reason))).or_default() += 1
            }
            _ => self.misses.push(Miss::of(seed, result)),
        }
    }

    fn count(&self, verdict: Verdict) -> usize {
        self.verdicts.get(&verdict).copied().unwrap_or(0)
    }

    fn find_problems(&mut self) {
        let wrong = self.misses.iter().filter(|miss| miss.wrong).count();
        let ran = self.verdicts.values().sum::<usize>() - self.count(Verdict::Skipped);
        let (unclear, faults) = (self.count(Verdict::Inconclusive), self.faults.values().sum::<usize>());
        let (caught, many) = (self.faults.get(&Fate::Caught).copied().unwrap_or(0), self.draws >= MANY);
        let problems = [
            (wrong > 0, format!("{wrong} wrong verdicts")),
            (
                many && unclear as f64 > INCONCLUSIVE * ran as f64,
                format!("{} inconclusive", percent(unclear, ran)),
            ),
            (
                many && (caught as f64) < CAUGHT * faults as f64,
                format!("only {} caught", percent(caught, faults)),
            ),
        ];
        self.problems = problems.into_iter().filter_map(|(found, text)| found.then_some(text)).collect();
        let unfound = self.found.iter().filter(|(_, found)| **found < self.draws);
        self.problems.extend(unfound.map(|(name, found)| format!("{name} found in only {found} draws")));
    }

    fn text(&self) -> String {
        let (terminal, all) = (Terminal::detect(), self.verdicts.values().sum());
        let mut parts =
            vec![table(&["Drawn", "From, on a log scale"], self.ranges.iter().cloned(), terminal)];

        let mut skips: Vec<_> = self.skips.iter().collect();
        skips.sort_by_key(|(_, count)| Reverse(**count));
        let skips = skips
            .into_iter()
            .map(|(reason, &count)| [count.to_string(), percent(count, all), reason.clone()]);
        parts.push(table(&["Skips", "Of all results", "Reason"], skips, terminal));

        let rank = |values: &[f64], share: f64| {
            let mut values = values.to_vec();
            values.sort_by(f64::total_cmp);
            format!("{:.2}%", 100.0 * stats::percentile(&values, share).unwrap_or_default())
        };
        let accuracy = self.accuracy.iter().map(|(name, Accuracy { errors, uncertainties, missed })| {
            let held = format!("{} of {}", errors.len() - missed, errors.len());
            [
                name.clone(),
                rank(errors, 0.5),
                rank(errors, 0.95),
                rank(errors, 1.0),
                rank(uncertainties, 0.5),
                held,
            ]
        });
        let heads = [
            "Measurement",
            "Median error",
            "95th percentile",
            "Worst",
            "Median uncertainty",
            "Interval held the truth",
        ];
        parts.push(table(&heads, accuracy, terminal));

        for miss in &self.misses {
            let Miss { seed, id, verdict, reason, command, .. } = miss;
            let device = miss.fault.map_or("a correct device".into(), |fault| format!("the fault {fault}"));
            let word = if miss.wrong { "WRONG" } else { "Weak" };
            parts.push(format!(
                "{word}: with seed {seed} and {device}, {id} is {verdict}. {reason}\n  {command}\n"
            ));
        }

        let ran = all - self.count(Verdict::Skipped);
        let fate = |fate| self.faults.get(&fate).copied().unwrap_or(0);
        let faults = self.faults.values().sum();
        parts.push(format!(
            "Correct devices: {ran} results, {} failed, {} in error, {} inconclusive ({}); {} more skipped ({} of all)\n\
             Faults: {} of {faults} failed ({}), {} inconclusive, {} said to be out of reach, {} missed\n\
             Drawn again, as out of reach only for a family's instruments: {}\n{}\n",
            self.count(Verdict::Fail),
            self.count(Verdict::Error),
            self.count(Verdict::Inconclusive),
            percent(self.count(Verdict::Inconclusive), ran),
            self.count(Verdict::Skipped),
            percent(self.count(Verdict::Skipped), all),
            fate(Fate::Caught),
            percent(fate(Fate::Caught), faults),
            fate(Fate::Inconclusive),
            fate(Fate::OutOfReach),
            fate(Fate::Missed),
self.beyond_a_family,
            if self.problems.is_empty() { "No problem".into() } else { format!("PROBLEM: {}", self.problems.join(", ")) }
        ));
        parts.join("\n")
    }
}
