//! `--repeat` and `--duration`: which repeat is due, and how long the rest will take.

use std::time::{Duration, Instant, SystemTime};

use rocecheck_core::record::{CaseResult, Run as Record};

use crate::options::Run;

pub struct Soak {
    /// The repeat that is running, from 1.
    pub repeat: u32,
    most: Option<u32>,
    duration: Option<Duration>,
    /// For how long it had run before it was resumed.
    before: Duration,
    start: Instant,
}

impl Soak {
    /// The soak that `options` ask for, at the last repeat that `record` has begun.
    pub fn of(options: &Run, record: &Record) -> Option<Self> {
        let results = || record.devices.iter().flat_map(|device| &device.cases);
        let before = results().filter_map(|result| Some(result.soak.as_ref()?.seconds)).fold(0.0, f64::max);
        options.is_soak().then(|| Self {
            repeat: results().map(CaseResult::soaked).fold(1, u32::max),
            most: options.repeat,
            duration: options.duration,
            before: Duration::try_from_secs_f64(before).unwrap_or_default(),
            start: Instant::now(),
        })
    }

    fn elapsed(&self) -> Duration {
        self.before + self.start.elapsed()
    }

    /// Adds a repeat to `result`, and says whether that changed its verdict.
    pub fn add(&self, result: &mut CaseResult, new: CaseResult) -> bool {
        result.add_repeat(
            new,
            &humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
            self.elapsed().as_secs_f64(),
        )
    }

    /// What is left after the repeat that has just ended. `None` if that was the last.
    pub fn left(&self) -> Option<Duration> {
        let by_count = self
            .most
            .map(|most| (self.elapsed() / self.repeat).saturating_mul(most.saturating_sub(self.repeat)));
        let by_time = self.duration.map(|duration| duration.saturating_sub(self.elapsed()));
        by_count.into_iter().chain(by_time).min().filter(|left| !left.is_zero())
    }

    pub fn line(&self, left: Duration) -> String {
        let of = self.most.map(|most| format!(" of {most}")).unwrap_or_default();
        format!("repeat {}{of} is done, {}", self.repeat, time_line(self.elapsed(), left))
    }
}

pub fn time_line(elapsed: Duration, left: Duration) -> String {
    let [elapsed, left] =
        [elapsed, left].map(|time| humantime::format_duration(Duration::from_secs(time.as_secs())));
    format!("after {elapsed}; about {left} left")
}
