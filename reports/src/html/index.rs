//! The index: devices against suites.

use std::collections::BTreeMap;

use askama::Template;
use rocecheck_core::record::{DeviceResult, Run, Verdict};
use rocecheck_core::text::plural;

use super::{Banner, links, sign};
use crate::digest::{self, Named, Standing};

#[derive(Template)]
#[template(path = "index.html")]
struct IndexPage<'a> {
    run: &'a Run,
    banner: Banner,
    suites: Vec<&'a str>,
    rows: Vec<Row<'a>>,
}

struct Row<'a> {
    device: &'a DeviceResult,
    link: String,
    /// One for each suite.
    cells: Vec<Cell<'a>>,
    /// Each fact, such as the firmware, in which it is unlike most of its peers.
    odd_facts: Vec<String>,
}

/// One suite on one device.
struct Cell<'a> {
    suite: &'a str,
    /// The most urgent verdict of each case id, over its variants.
    outcome: BTreeMap<&'a str, Verdict>,
    /// `None` if the device has no case of the suite.
    worst: Option<Worst>,
    /// How many of its failures are waived.
    waived: usize,
    /// Whether the lab could run no case of the suite, though the device claims it.
    untested: bool,
    /// Whether most of the device's peers agree on another outcome.
    odd: bool,
}

/// The most urgent verdict of a cell.
struct Worst {
    verdict: Verdict,
    /// How many cases have it: `2 of 5`.
    share: String,
    /// The first of them on the device's page.
    anchor: String,
}

/// The contents of `index.html`.
pub fn index_page(run: &Run) -> askama::Result<String> {
    let suites =
        digest::distinct(run.devices.iter().flat_map(|device| &device.cases).map(|case| case.suite()));
    let mut rows: Vec<_> = run.devices.iter().map(|device| Row::new(device, &suites)).collect();
    for column in 0..suites.len() {
        let odd: Vec<_> =
            rows.iter().map(|row| usual(row, &rows, |peer| &peer.cells[column].outcome).is_some()).collect();
        rows.iter_mut().zip(odd).for_each(|(row, odd)| row.cells[column].odd = odd);
    }
    let odd: Vec<_> = rows.iter().map(|row| odd_facts(row, &rows)).collect();
    rows.iter_mut().zip(odd).for_each(|(row, odd)| row.odd_facts = odd);
    rows.sort_by_key(|row| (Standing::of(row.device).min(Standing::Passed), row.oddities().is_empty()));
    IndexPage { run, banner: banner(run), suites, rows }.render()
}

impl IndexPage<'_> {
    /// Each statement of provenance, with the devices that share it.
    fn statements(&self) -> Vec<(&str, Vec<&str>)> {
        let devices = || self.run.devices.iter();
        let names = |statement: &str| {
            let sharing = devices().filter(|device| device.provenance.statement == statement);
            sharing.map(|device| device.name.as_str()).collect()
        };
        let statements = digest::distinct(devices().map(|device| device.provenance.statement.as_str()));
        statements.into_iter().map(|statement| (statement, names(statement))).collect()
    }

    fn odd_rows(&self) -> Vec<&Row<'_>> {
        self.rows.iter().filter(|row| !row.oddities().is_empty()).collect()
    }
}

impl<'a> Row<'a> {
    fn new(device: &'a DeviceResult, suites: &[&'a str]) -> Self {
        let cases: Vec<_> = digest::named(device).collect();
        Self {
            device,
            link: links::page(device),
            cells: suites.iter().map(|suite| Cell::new(suite, &cases, device)).collect(),
            odd_facts: Vec::new(),
        }
    }

    fn waivers(&self) -> Vec<String> {
        digest::waiver_counts([self.device])
    }

    /// How it is unlike its peers; empty if it is not.
    fn oddities(&self) -> String {
        let suites: Vec<_> = self.cells.iter().filter(|cell| cell.odd).map(|cell| cell.suite).collect();
        let suites = (!suites.is_empty()).then(|| format!("differs in {}", suites.join(", ")));
        suites.into_iter().chain(self.odd_facts.iter().cloned()).collect::<Vec<_>>().join("; ")
    }
}

impl<'a> Cell<'a> {
    fn new(suite: &'a str, all: &[Named<'a>], device: &DeviceResult) -> Self {
        let cases: Vec<_> = all.iter().filter(|named| named.case.suite() == suite).collect();
        let mut outcome = BTreeMap::new();
        for Named { case, .. } in &cases {
            let verdict = outcome.entry(case.id.as_str()).or_insert(case.verdict);
            *verdict = case.verdict.min(*verdict);
        }
        let worst = cases.iter().min_by_key(|named| named.case.verdict).map(|first| {
            let verdict = first.case.verdict;
            let count = cases.iter().filter(|named| named.case.verdict == verdict).count();
            Worst { verdict, share: format!("{count} of {}", cases.len()), anchor: links::anchor(first) }
        });
        let waived = cases.iter().filter(|named| named.case.is_waived()).count();
        let untested = device.untested.iter().any(|gap| gap.name == suite);
        Self { suite, outcome, worst, waived, untested, odd: false }
    }
}

/// What more than half of the devices of the same kind and profile as `row` have, if `row` has something else.
fn usual<'a, T: PartialEq>(
    row: &'a Row<'a>,
    rows: &'a [Row<'a>],
    of: impl Fn(&'a Row<'a>) -> T,
) -> Option<T> {
    let class = |row: &'a Row<'a>| (row.device.kind, row.device.emulated, &row.device.profile.name);
    let mut peers: Vec<T> = rows.iter().filter(|other| class(other) == class(row)).map(&of).collect();
    let is_usual = |one: &T| 2 * peers.iter().filter(|peer| *peer == one).count() > peers.len();
    let usual = peers.iter().position(is_usual)?;
    Some(peers.swap_remove(usual)).filter(|usual| *usual != of(row))
}

fn odd_facts(row: &Row<'_>, rows: &[Row<'_>]) -> Vec<String> {
    let (main, _) = digest::facts(row.device);
    let odd = |(name, value): (&String, &String)| {
        let usual = usual(row, rows, |peer| peer.device.facts.get(name))??;
        Some(format!("has {} {value} where most have {usual}", name.to_lowercase()))
    };
    main.into_iter().filter_map(odd).collect()
}

fn banner(run: &Run) -> Banner {
    let total = run.devices.len();
    let mut tally: BTreeMap<Standing, usize> = BTreeMap::new();
    run.devices.iter().for_each(|device| *tally.entry(Standing::of(device)).or_default() += 1);
    let (&worst, count) = tally.first_key_value().unwrap_or((&Standing::NotTested, &0));
    let share = format!("{count} of {}", plural(total, "device"));
    let headline = match worst {
        Standing::Failed => format!("{share} failed"),
        Standing::Error => format!("{share} met an error"),
        Standing::Inconclusive => format!("{share} could not be decided"),
        Standing::Incomplete => format!("{share} could not be tested in full"),
        Standing::Passed => format!("{share} passed"),
        Standing::NotTested => "Nothing was tested".into(),
    };

    let ran = run.devices.iter().flat_map(|device| &device.cases).filter(|case| case.ran()).count();
    let cases: usize = run.devices.iter().map(|device| device.cases.len()).sum();
    let mut explanation = format!("{ran} of {} ran.", plural(cases, "case"));
    explanation += &super::waiver_sentence(&run.devices);
    let emulated = run.devices.iter().filter(|device| device.emulated).count();
    if emulated > 0 {
        explanation +=
            &format!(" Results on the {} certify no hardware.", plural(emulated, "emulated device"));
    }
    let words = |standing: Standing, count| format!("{}: {}", standing.headline(), plural(count, "device"));
    let counts =
        tally.into_iter().map(|(standing, count)| (standing.looks(), words(standing, count))).collect();
    Banner { verdict: worst.looks(), headline, explanation, counts }
}
