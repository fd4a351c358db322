//! The results of a run, for the terminal.

use console::Style;
use rocecheck_core::record::{CaseResult, DeviceResult, Run, Verdict};
use rocecheck_core::text::{first_few, plural, printable};

use super::table::{Cell, styled_table};
use super::{Terminal, style_of, word_for, wrapping};
use crate::digest::{self, Group};
use crate::{rack, standing};

/// A group of skips names its cases up to this many, and its suites beyond.
const MOST_NAMED: usize = 3;
/// In a run of more devices, those that simply passed share one line.
const MOST_SHOWN: usize = 16;

/// For each device: what it is, the measured cases with the most urgent first, the skips by reason, and
/// the counts. Several devices get a total. Every line ends in a newline.
pub fn summary(run: &Run, terminal: Terminal) -> String {
    let is_plain = |device: &&DeviceResult| {
        run.devices.len() > MOST_SHOWN
            && device.verdict() == Verdict::Pass
            && device.untested.is_empty()
            && device.alterations.is_empty()
            && digest::waiver_counts([*device]).is_empty()
    };
    let (plain, shown): (Vec<_>, Vec<_>) = run.devices.iter().partition(is_plain);
    let mut parts: Vec<_> = shown.into_iter().map(|device| device_summary(device, terminal)).collect();
    if let Some(names) = first_few(plain.iter().map(|device| &device.name), MOST_NAMED, ", ") {
        let line = format!(
            "{} passed every case that ran: {names}. Their reports have the results and the skips.",
            plural(plain.len(), "device")
        );
        parts.push(paragraph(&line, "  ", &style_of(Verdict::Pass), terminal));
    }
    let trouble = |(device, case): (&DeviceResult, &CaseResult)| {
        vec![
            Cell::new(&device.name, Style::new()),
            Cell::new(&word_for(case.verdict), style_of(case.verdict)),
            Cell::new(&case.reason, Style::new()),
        ]
    };
    let troubles = Vec::from_iter(rack::troubles(run).into_iter().map(trouble));
    if !troubles.is_empty() {
        parts.push(styled_table(&["In the rack", "Verdict", "Cause"], troubles, terminal));
    }
    parts.splice(
        ..0,
        standing::caveats(run).map(|note| paragraph(&note, "", &Style::new().yellow(), terminal)),
    );
    if run.devices.len() != 1 {
        let subject = plural(run.devices.len(), "device");
        parts.push(count_line(&format!("Cases on {subject}"), &run.devices, terminal));
    }
    parts.join("\n")
}

fn device_summary(device: &DeviceResult, terminal: Terminal) -> String {
    let heading = format!("{}: {}, profile {}", device.name, digest::nature(device), device.profile.name);
    let mut out = paragraph(&heading, "", &Style::new().bold().underlined(), terminal);
    if !device.provenance.statement.is_empty() {
        out += &paragraph(&device.provenance.statement, "", &Style::new(), terminal);
    }
    if !device.alterations.is_empty() {
        let text = format!("Altered on purpose: {}", device.alterations.join("; "));
        out += &paragraph(&text, "  ", &Style::new().yellow(), terminal);
    }

    let row = |named: &digest::Named<'_>| {
        let waived = if named.case.is_waived() { ", waived" } else { "" };
        vec![
            Cell::new(&named.name, Style::new()),
            Cell::new(&(word_for(named.case.verdict) + waived), style_of(named.case.verdict)),
            Cell::new(&named.case.reason, Style::new()),
        ]
    };
    // One broken testbed gives every case the same error, which is worth saying once.
    let (unrun, ran): (Vec<_>, Vec<_>) = digest::measured(device)
        .into_iter()
        .partition(|named| named.case.verdict == Verdict::Error && named.case.trials == 0);
    let rows: Vec<_> = ran.iter().map(row).collect();
    if !rows.is_empty() {
        out += "\n";
        out += &styled_table(&["Case", "Verdict", "Reason"], rows, terminal);
    }
    out += "\n";
    for (word, verdict, groups) in [
        ("ERROR in", Verdict::Error, digest::by_reason(unrun)),
        ("INTERRUPTED in", Verdict::Error, Vec::from_iter(digest::interrupted(device))),
        ("Skipped", Verdict::Skipped, digest::skips(device)),
    ] {
        for group in groups {
            out += &paragraph(&group_line(word, &group), "  ", &style_of(verdict), terminal);
        }
    }
    for gap in &device.untested {
        let line = format!("INCOMPLETE. {}", digest::untested_text(device, gap));
        out += &paragraph(&line, "  ", &style_of(Verdict::Inconclusive), terminal);
    }
    for (named, waiver) in digest::waived(device) {
        let line = format!("Waiver of {}. {}", named.name, digest::waiver_text(waiver));
        out += &paragraph(&line, "  ", &Style::new().yellow(), terminal);
    }
    out + &count_line(&device.name, std::slice::from_ref(device), terminal)
}

fn group_line(word: &str, group: &Group<'_>) -> String {
    let names = if group.cases.len() <= MOST_NAMED {
        group.cases.iter().map(|named| named.name.as_str()).collect()
    } else {
        group.suites()
    };
    format!("{word} {} ({}): {}", group.cases.len(), names.join(", "), group.reason)
}

fn count_line(subject: &str, devices: &[DeviceResult], terminal: Terminal) -> String {
    let tally = digest::tally(|verdict| devices.iter().map(|device| device.count(verdict)).sum());
    let worst = tally.first().map_or(Verdict::Skipped, |(verdict, _)| *verdict);
    let mut counts: Vec<_> =
        tally.into_iter().map(|(verdict, count)| digest::counted(verdict, count)).collect();
    counts.extend(digest::waiver_counts(devices));
    let mut style = style_of(worst).bold();
    if worst == Verdict::Skipped {
        counts.insert(0, "NOTHING WAS TESTED".into());
        style = Style::new().bold();
    }
    let incomplete = devices.iter().filter(|device| !device.untested.is_empty()).count();
    if incomplete > 0 {
        counts.push(if devices.len() == 1 {
            "INCOMPLETE".into()
        } else {
            plural(incomplete, "device") + " INCOMPLETE"
        });
        style = style_of(worst.min(Verdict::Inconclusive)).bold();
    }
    paragraph(&format!("{subject}: {}", counts.join(", ")), "  ", &style, terminal)
}

/// `text` made printable and wrapped, with `indent` before every line but the first.
fn paragraph(text: &str, indent: &'static str, style: &Style, terminal: Terminal) -> String {
    let text = printable(text);
    let lines = textwrap::wrap(&text, wrapping(terminal.columns()).subsequent_indent(indent));
    lines.iter().map(|line| terminal.paint(style, line) + "\n").collect()
}
