//! A device's page.

use askama::Template;
use rocecheck_core::record::{CaseResult, DeviceResult, Measurement, Run, Verdict};
use rocecheck_core::text::plural;
use rocecheck_core::units::Unit;

use super::gauge::Gauge;
use super::{Banner, links, sign};
use crate::chart::Chart;
use crate::digest::{self, Group, Named, Standing};

/// Points drawn on one page. Each takes at most 12 bytes, which leaves half of 2 MB for the rest.
const MOST_POINTS: usize = 80_000;

#[derive(Template)]
#[template(path = "device.html")]
struct DevicePage<'a> {
    run: &'a Run,
    device: &'a DeviceResult,
    banner: Banner,
    cards: Vec<Card<'a>>,
    /// The verdicts among the cards, each with its count in words.
    filters: Vec<(Verdict, String)>,
    /// The suites among the cards.
    suites: Vec<&'a str>,
    skips: Vec<Group<'a>>,
}

/// A measured case.
struct Card<'a> {
    anchor: String,
    name: String,
    case: &'a CaseResult,
    charts: Vec<Chart<'a>>,
}

/// The contents of `report.html`.
pub fn device_page(run: &Run, device: &DeviceResult) -> askama::Result<String> {
    let measured = digest::measured(device);
    let series = measured.iter().flat_map(|named| &named.case.plots).flat_map(|plot| &plot.series);
    let most_points = fair_share(series.map(|series| series.points.len()).collect(), MOST_POINTS);
    let suites = digest::distinct(
        digest::named(device)
            .filter(|named| named.case.verdict != Verdict::Skipped)
            .map(|named| named.case.suite()),
    );
    let cards = measured.into_iter().map(|named| Card::new(named, most_points)).collect();
    let banner = banner(device);
    let filters = banner.counts.iter().filter(|(verdict, _)| *verdict != Verdict::Skipped).cloned().collect();
    DevicePage { run, device, banner, cards, filters, suites, skips: digest::skips(device) }.render()
}

impl DevicePage<'_> {
    /// The place of a card's suite among the filters. A name could not stand in a style sheet.
    fn suite_number(&self, card: &Card<'_>) -> usize {
        self.suites.iter().position(|suite| *suite == card.case.suite()).unwrap_or_default()
    }

    /// The cases that pass and still have a waiver.
    fn needless(&self) -> Vec<&Card<'_>> {
        self.cards
            .iter()
            .filter(|card| card.case.verdict == Verdict::Pass && card.case.waiver.is_some())
            .collect()
    }

    /// The cases that ran and did not pass.
    fn problems(&self) -> Vec<&Card<'_>> {
        self.cards.iter().filter(|card| card.case.verdict != Verdict::Pass).collect()
    }
}

impl<'a> Card<'a> {
    fn new(named: Named<'a>, most_points: usize) -> Self {
        let charts =
            named.case.plots.iter().map(|plot| Chart::beside(plot, &named.case.plots, most_points)).collect();
        Self { anchor: links::anchor(&named), name: named.name, case: named.case, charts }
    }

    fn advice(&self) -> Option<&str> {
        self.case.advice.as_deref().filter(|_| self.case.verdict != Verdict::Pass)
    }

    fn effort(&self) -> String {
        let case = self.case;
        let repeats = match case.repeats {
            0 => "none repeated".into(),
            repeats => format!("{repeats} repeated for an invalid stimulus or instrument"),
        };
        let [device, wall] = [case.device_seconds, case.wall_seconds].map(|time| Unit::Seconds.format(time));
        format!("{} run, {repeats}. {device} on the device's clock, {wall} on the controller's.", case.trials)
    }
}

/// Where a measurement lies against its limits, if it has any.
fn standing(measurement: &Measurement) -> Option<(Verdict, &'static str)> {
    measurement.verdict().map(|verdict| match verdict {
        Verdict::Pass => (verdict, "inside"),
        Verdict::Fail => (verdict, "outside"),
        _ => (verdict, "too close"),
    })
}

fn banner(device: &DeviceResult) -> Banner {
    let verdict = device.verdict();
    let skipped = device.count(Verdict::Skipped);
    let (count, ran) = (device.count(verdict), device.cases.len() - skipped);
    let share = format!("{count} of the {} that ran", plural(ran, "case"));
    let mut explanation = match verdict {
        Verdict::Fail => format!("{share} failed."),
        Verdict::Error => format!(
            "The harness or the lab broke in {count} of {}, so there is no verdict.",
            plural(ran, "case")
        ),
        Verdict::Inconclusive => format!("Nothing failed, but {share} could not be decided."),
        Verdict::Pass => "Every case that ran passed.".into(),
        Verdict::Skipped => "No case ran, so this report says nothing about how the device behaves.".into(),
    };
    if !device.untested.is_empty() {
        let names: Vec<&str> = device.untested.iter().map(|gap| gap.name.as_str()).collect();
        explanation += &format!(" The lab could not test {}.", names.join(", "));
    }
    explanation += &super::waiver_sentence([device]);
    if ran > 0 && skipped > 0 {
        explanation += &format!(" The verdict does not cover the {} skipped.", plural(skipped, "case"));
    }
    let tally = digest::tally(|verdict| device.count(verdict));
    let counts =
        tally.into_iter().map(|(verdict, count)| (verdict, digest::counted(verdict, count))).collect();
    let standing = Standing::of(device);
    Banner { verdict: standing.looks(), headline: standing.headline().into(), explanation, counts }
}

/// The greatest length to which `lengths` can be cut so that their sum stays within `budget`.
fn fair_share(mut lengths: Vec<usize>, mut budget: usize) -> usize {
    lengths.sort_unstable();
    for (at, length) in lengths.iter().enumerate() {
        let share = budget / (lengths.len() - at);
        if *length > share {
            return share;
        }
        budget -= length;
    }
    usize::MAX
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_series_leave_their_share_to_the_long() {
        assert_eq!(fair_share(vec![600, 2, 600, 2], 504), 250);
        assert_eq!(fair_share(vec![600, 2], 602), usize::MAX);
    }
}
