//! Live progress on stderr.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use console::Term;
use indicatif::{ProgressBar, ProgressStyle};
use rocecheck_core::record::{CaseResult, Verdict};
use rocecheck_core::text::printable;

use super::{Terminal, style_of, word_for};

const BAR: &str = "{spinner} [{bar:20}] {pos}/{len} {elapsed} {wide_msg}";
const REDRAW: Duration = Duration::from_millis(250);

/// A line on stderr for each measured case and, on a terminal, a bar that names the cases now running.
///
/// Devices that run at once share one. A closed stderr is ignored.
pub struct Progress {
    bar: ProgressBar,
    terminal: Terminal,
    total: usize,
    state: Mutex<State>,
}

struct State {
    out: Box<dyn Write + Send>,
    done: usize,
    /// The reasons already given for cases that could not start.
    errors: BTreeSet<String>,
    /// The case that each busy device is running.
    running: BTreeMap<String, String>,
}

impl Progress {
    /// Progress through `total` cases, over all devices, skips included.
    pub fn new(total: usize) -> Self {
        let bar = ProgressBar::new(total as u64);
        if let Ok(style) = ProgressStyle::with_template(BAR) {
            bar.set_style(style.progress_chars("=> "));
        }
        if !bar.is_hidden() {
            bar.enable_steady_tick(REDRAW);
        }
        Self::with(bar, Terminal::of(&Term::stderr()), total, Box::new(io::stderr()))
    }

    fn with(bar: ProgressBar, terminal: Terminal, total: usize, out: Box<dyn Write + Send>) -> Self {
        Self {
            bar,
            terminal,
            total,
            state: Mutex::new(State { out, done: 0, errors: BTreeSet::new(), running: BTreeMap::new() }),
        }
    }

    /// Prints `text` as one line above the bar.
    pub fn note(&self, text: &str) {
        self.print(&mut self.state(), &printable(text));
    }

    /// Shows in the bar that `device` has begun the case `id`. Prints no line.
    pub fn started(&self, device: &str, id: &str) {
        let mut state = self.state();
        state.running.insert(device.into(), id.into());
        self.show_running(&state);
    }

    /// Counts the case and, unless it was skipped, prints its verdict, with the reason if it did not pass.
    pub fn finished(&self, device: &str, case: &CaseResult) {
        self.count(device, case, case.verdict != Verdict::Skipped);
    }

    /// The same for one of many results that come at once. A pass is only counted.
    pub fn finished_among_many(&self, device: &str, case: &CaseResult) {
        self.count(device, case, case.verdict < Verdict::Pass);
    }

    fn count(&self, device: &str, case: &CaseResult, is_shown: bool) {
        let mut state = self.state();
        state.done += 1;
        if state.running.get(device) == Some(&case.id) {
            state.running.remove(device);
        }
        self.bar.inc(1);
        self.show_running(&state);
        let unrun_error = case.verdict == Verdict::Error && case.trials == 0;
        if is_shown && (!unrun_error || state.errors.insert(case.reason.clone())) {
            let line = self.line(state.done, device, case);
            self.print(&mut state, &line);
        }
    }

    /// Removes the bar for good. The printed lines stay.
    pub fn clear(&self) {
        self.bar.finish_and_clear();
    }

    fn line(&self, done: usize, device: &str, case: &CaseResult) -> String {
        let (total, digits) = (self.total, self.total.to_string().len());
        let verdict = self.terminal.paint(&style_of(case.verdict), &word_for(case.verdict));
        let mut text = format!("{device} {} ({:.1} s)", case.id, case.wall_seconds);
        if case.verdict != Verdict::Pass {
            text = format!("{text}: {}", case.reason);
        }
        format!("[{done:>digits$}/{total}] {verdict} {}", printable(&text))
    }

    fn show_running(&self, state: &State) {
        let running: Vec<_> = state.running.iter().map(|(device, id)| format!("{device} {id}")).collect();
        self.bar.set_message(printable(&running.join(", ")));
    }

    fn print(&self, state: &mut State, line: &str) {
        // The run matters more than its progress, so a failed write is dropped.
        let _ = self.bar.suspend(|| state.out.write_all(format!("{line}\n").as_bytes()));
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use std::thread;

    use rocecheck_core::record::Level;

    use super::*;

    fn case(id: &str, verdict: Verdict, reason: &str) -> CaseResult {
        CaseResult {
            id: id.into(),
            variant: String::new(),
            verdict,
            reason: reason.into(),
            skip: None,
            requirement: String::new(),
            source: String::new(),
            level: Level::Standard,
            method: String::new(),
            revision: 1,
            advice: None,
            measurements: Vec::new(),
            rows: Vec::new(),
            notes: Vec::new(),
            plots: Vec::new(),
            error: None,
            checksums: Default::default(),
            evidence: Vec::new(),
            trials: 1,
            repeats: 0,
            device_seconds: 1.0,
            wall_seconds: 1.5,
            command: String::new(),
            soak: None,
            waiver: None,
        }
    }

    fn printed(total: usize, drive: impl FnOnce(&Progress)) -> String {
        let log = tempfile::NamedTempFile::new().unwrap();
        let terminal = Terminal { colour: false, width: 80 };
        drive(&Progress::with(ProgressBar::hidden(), terminal, total, Box::new(log.reopen().unwrap())));
        std::fs::read_to_string(log).unwrap()
    }

    #[test]
    fn a_skip_is_counted_but_not_printed() {
        let text = printed(10, |progress| {
            progress.note("booting\x1b[2J");
            progress.finished("rxe", &case("pfc::zero_resumes", Verdict::Skipped, "Not claimed."));
            progress.started("rxe", "roce::icrc");
            progress.finished("rxe", &case("roce::icrc", Verdict::Pass, "All right."));
            progress.clear();
            progress.finished("a\rb", &case("cnp::sent_on_ce", Verdict::Fail, "No\nCNP."));
        });
        let expected = [
            r"booting\u{1b}[2J",
            r"[ 2/10] pass rxe roce::icrc (1.5 s)",
            r"[ 3/10] FAIL a\rb cnp::sent_on_ce (1.5 s): No\nCNP.",
        ];
        assert_eq!(text.lines().collect::<Vec<_>>(), expected);
    }

    #[test]
    fn the_bar_names_what_is_running() {
        printed(2, |progress| {
            progress.started("a", "roce::icrc");
            progress.started("b\x1b", "watchdog::fires");
            assert_eq!(progress.bar.message(), r"a roce::icrc, b\u{1b} watchdog::fires");
            progress.finished("a", &case("roce::icrc", Verdict::Pass, ""));
            assert_eq!(progress.bar.message(), r"b\u{1b} watchdog::fires");
        });
    }

    #[test]
    fn devices_that_run_at_once_print_whole_lines_in_order() {
        let text = printed(80, |progress| {
            let work = || (0..20).for_each(|_| progress.finished("d", &case("a::b", Verdict::Pass, "")));
            thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(work))));
        });
        let expected: String = (1..=80).map(|done| format!("[{done:>2}/80] pass d a::b (1.5 s)\n")).collect();
        assert_eq!(text, expected);
    }
}
