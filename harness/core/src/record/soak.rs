//! One result from many repeats of a case, in bounded memory.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{CaseResult, Verdict};
use crate::Unit;
use crate::plot::{Plot, Style};

const MOST_EVENTS: usize = 32;
const PLOT: &str = "Over the soak";

/// What the repeats of a case gave. The result itself is that of the first repeat with the most urgent verdict.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Soak {
    /// How many repeats had each verdict.
    pub verdicts: BTreeMap<Verdict, u32>,
    /// The reason of the repeat that the result is from.
    pub reason: String,
    /// The first repeat, and each whose verdict differed from the one before. Beyond 32, the last is the latest.
    pub events: Vec<SoakEvent>,
    /// For how long the soak had run when the last repeat ended.
    pub seconds: f64,
}

/// A repeat with a new verdict.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SoakEvent {
    /// Its number, from 1.
    pub repeat: u32,
    /// When it ended, in UTC, as `2026-01-31T12:00:00Z`.
    pub at: String,
    /// The same in seconds of the soak.
    pub seconds: f64,
    /// How it ended.
    pub verdict: Verdict,
    /// Why.
    pub reason: String,
}

impl CaseResult {
    /// The repeats that it has had in a soak.
    pub fn soaked(&self) -> u32 {
        self.soak.iter().flat_map(|soak| soak.verdicts.values()).sum()
    }

    /// Whether a further repeat that ended as `new` takes its place.
    pub fn gives_way_to(&self, new: &Self) -> bool {
        self.soak.is_none() || new.verdict < self.verdict
    }

    /// Adds a repeat that ended as `new`, `at` that time in UTC and after `seconds` of the soak. Says whether the verdict changed.
    pub fn add_repeat(&mut self, new: Self, at: &str, seconds: f64) -> bool {
        let (repeat, leads) = (self.soaked() + 1, self.gives_way_to(&new));
        let blank = || Soak { verdicts: BTreeMap::new(), reason: String::new(), events: Vec::new(), seconds };
        let mut soak = Soak { seconds, ..self.soak.take().unwrap_or_else(blank) };
        *soak.verdicts.entry(new.verdict).or_default() += 1;
        let is_new = soak.events.last().is_none_or(|last| last.verdict != new.verdict);
        if is_new {
            soak.events.truncate(MOST_EVENTS - 1);
            soak.events.push(SoakEvent {
                repeat,
                at: at.into(),
                seconds,
                verdict: new.verdict,
                reason: new.reason.clone(),
            });
        }
        let earlier = self.plots.extract_if(.., |plot| plot.title == PLOT).next();
        let plot = plot(earlier, &new, &soak);
        let effort = (
            self.trials.saturating_add(new.trials),
            self.repeats.saturating_add(new.repeats),
            self.device_seconds + new.device_seconds,
            self.wall_seconds + new.wall_seconds,
        );
        if leads {
            soak.reason = if repeat == 1 {
                new.reason.clone()
            } else {
                format!("In repeat {repeat}, at {at}: {}", new.reason)
            };
            *self = new;
        }
        (self.trials, self.repeats, self.device_seconds, self.wall_seconds) = effort;
        let counts =
            Vec::from_iter(soak.verdicts.iter().map(|(verdict, count)| format!("{count} {verdict}")));
        self.reason = match &counts[..] {
            _ if self.verdict == Verdict::Skipped => soak.reason.clone(),
            _ if repeat == 1 => soak.reason.clone(),
            [_] => format!("{} All {repeat} repeats gave this verdict.", soak.reason),
            _ => format!("The verdict changed between repeats: {}. {}", counts.join(", "), soak.reason),
        };
        self.plots.splice(..0, plot);
        self.soak = Some(soak);
        is_new && repeat > 1
    }
}

/// The `earlier` plot, with a point for `new`. It follows the first measurement that has a limit.
fn plot(earlier: Option<Plot>, new: &CaseResult, soak: &Soak) -> Option<Plot> {
    let judged = || new.measurements.iter().filter(|found| found.verdict().is_some());
    let mut earlier = earlier.or_else(|| {
        judged().next().map(|found| Plot::new(PLOT, ("Time", Unit::Seconds), (&found.name, found.unit)))
    })?;
    let value = judged().find(|found| found.name == earlier.y.label).and_then(|found| found.value);
    let points = earlier
        .series
        .pop()
        .into_iter()
        .flat_map(|series| series.points)
        .chain(value.map(|value| (soak.seconds, value)));
    let plot = Plot { events: Vec::new(), ..earlier }.with(Style::Points, "each repeat", points);
    Some(soak.events[1..].iter().fold(plot, |plot, event| plot.event(event.seconds, event.verdict.name())))
}
