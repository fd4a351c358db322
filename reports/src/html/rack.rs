//! The rack's page: the bad ports with their causes, then heat maps, then all ports side by side.

use std::collections::{BTreeMap, HashMap};

use askama::Template;
use rocecheck_core::Unit;
use rocecheck_core::record::{CaseResult, DeviceResult, Run, SkipKind, Verdict};
use rocecheck_core::text::plural;

use super::{Banner, links, prose};
use crate::rack::{self, COLUMNS};
use crate::standing::Looks;

#[derive(Template)]
#[template(path = "rack.html")]
struct RackPage<'a> {
    run: &'a Run,
    banner: Banner,
    /// The ports and switches that did not pass, each with its most urgent result.
    troubles: Vec<(&'a DeviceResult, &'a CaseResult)>,
    ports: Vec<(&'a DeviceResult, Verdict)>,
    /// The worst share of the link that each sender reached with each receiver, by their places among the ports.
    pairs: BTreeMap<(usize, usize), f64>,
}

pub fn rack_page(run: &Run) -> askama::Result<String> {
    let troubles = rack::troubles(run);
    let ports =
        Vec::from_iter(rack::ports(run).filter_map(|device| Some((device, rack::worst(device)?.verdict))));
    let places: HashMap<&String, usize> =
        ports.iter().enumerate().map(|(place, (device, _))| (&device.name, place)).collect();
    let mut pairs = BTreeMap::new();
    let throughputs = ports
        .iter()
        .flat_map(|(device, _)| rack::results(device))
        .filter(|case| case.id == "rack::throughput");
    for row in throughputs.flat_map(|case| &case.rows) {
        if let ([from, to], Some(share)) =
            (&row.testers[..], row.measurements.first().and_then(|found| found.value))
            && let Some((&from, &to)) = places.get(from).zip(places.get(to))
        {
            pairs.entry((from, to)).and_modify(|worst: &mut f64| *worst = worst.min(share)).or_insert(share);
        }
    }
    let passed = ports.iter().filter(|(_, verdict)| *verdict == Verdict::Pass).count();
    let is_incomplete = run.devices.iter().flat_map(|device| &device.untested).any(|gap| !gap.is_waived());
    let untroubled = if is_incomplete || passed == 0 { Verdict::Inconclusive } else { Verdict::Pass };
    let verdict = troubles.first().map_or(untroubled, |(_, case)| case.verdict);
    let mut lacking = BTreeMap::<&str, usize>::new();
    for case in
        run.devices.iter().flat_map(rack::results).filter(|case| case.skip == Some(SkipKind::LabLacks))
    {
        *lacking.entry(&case.id).or_default() += 1;
    }
    let mut gaps = String::from_iter(
        lacking
            .iter()
            .map(|(id, &count)| format!(" The lab could not run `{id}` on {}.", plural(count, "device"))),
    );
    gaps.extend(run.soak_unfinished.then_some(" The soak was cut short."));
    let failed = troubles.iter().filter(|(_, case)| case.verdict == Verdict::Fail).count();
    let banner = Banner {
        look: verdict.look(),
        headline: match verdict {
            Verdict::Fail => format!("{} failed", plural(failed, "device")),
            Verdict::Pass => "Passed".into(),
            _ if troubles.is_empty() => "Incomplete".into(),
            _ => "No verdict".into(),
        },
        explanation: format!(
            "{passed} of {} passed every case of `rack::` that ran.{gaps}",
            plural(ports.len(), "port")
        ),
        counts: Vec::new(),
        details: Vec::new(),
    };
    RackPage { run, banner, troubles, ports, pairs }.render()
}

/// From red at half of the link or less, to green at all of it. It gets darker too, for those who see no hue.
fn colour(share: Option<f64>) -> String {
    let Some(level) = share.map(|share| (2.0 * share - 1.0).clamp(0.0, 1.0)) else { return "#999".into() };
    format!("hsl({:.0},65%,{:.0}%)", 125.0 * level, 58.0 + 16.0 * level)
}

impl RackPage<'_> {
    fn cells(&self, device: &DeviceResult) -> [String; COLUMNS.len()] {
        COLUMNS.map(|(name, _, unit)| match rack::value(device, name) {
            Some(share) if unit == Unit::Ratio => format!("{:.1}%", 100.0 * share),
            value => value.map(|value| unit.format(value)).unwrap_or_default(),
        })
    }

    /// Each pair that was measured, the worst last, so that it is drawn on top: its places, its colour and its words.
    fn pairs(&self) -> Vec<(usize, usize, String, String)> {
        let mut pairs = Vec::from_iter(&self.pairs);
        pairs.sort_by(|a, b| b.1.total_cmp(a.1));
        let name = |place: usize| &self.ports[place].0.name;
        pairs
            .into_iter()
            .map(|(&(from, to), &share)| {
                (
                    from,
                    to,
                    colour(Some(share)),
                    format!("{} to {}: {:.0}%", name(from), name(to), 100.0 * share),
                )
            })
            .collect()
    }

    /// The room for the ports' names beside the pairs, in squares. Among many ports there is none.
    fn margin(&self) -> usize {
        if self.ports.len() <= 16 { self.ports.len().div_ceil(4) } else { 0 }
    }

    /// The side of a pair's square, which stays visible among many ports.
    fn side(&self) -> usize {
        self.ports.len().div_ceil(64)
    }
}
