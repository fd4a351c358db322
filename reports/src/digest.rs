//! The names, groups and sentences that every format shares.

use rocecheck_core::TestbedError;
use rocecheck_core::record::{
    CaseResult, DeviceResult, ErrorKind, SkipKind, Untested, Verdict, Waiver, WaiverState,
};
use rocecheck_core::text::plural;

/// The facts that identify a device, in the order in which people give them.
const MAIN_FACTS: [&str; 5] = ["model", "firmware", "driver", "kernel", "link speed"];

/// A case with its place among the device's cases, and the name under which reports show it.
#[derive(Clone)]
pub struct Named<'a> {
    pub position: usize,
    pub name: String,
    pub case: &'a CaseResult,
}

pub struct Group<'a> {
    pub reason: &'a str,
    pub cases: Vec<Named<'a>>,
}

impl Group<'_> {
    pub fn suites(&self) -> Vec<&str> {
        distinct(self.cases.iter().map(|named| named.case.suite()))
    }
}

/// Every case in the record's order. The variant is in the name only where the id alone is ambiguous.
pub fn named(device: &DeviceResult) -> impl Iterator<Item = Named<'_>> {
    device.cases.iter().enumerate().map(|(position, case)| {
        let repeated = device.cases.iter().filter(|other| other.id == case.id).count() > 1;
        let name = if repeated && !case.variant.is_empty() {
            format!("{} [{}]", case.id, case.variant)
        } else {
            case.id.clone()
        };
        Named { position, name, case }
    })
}

pub fn is_interrupted(case: &CaseResult) -> bool {
    case.error == Some(ErrorKind::Interrupted)
}

pub fn interrupted(device: &DeviceResult) -> Option<Group<'_>> {
    let cases: Vec<_> = named(device).filter(|named| is_interrupted(named.case)).collect();
    (!cases.is_empty()).then_some(Group { reason: TestbedError::INTERRUPTED, cases })
}

/// The other cases that were not skipped, the most urgent first. A known failure comes after the other trouble.
pub fn measured(device: &DeviceResult) -> Vec<Named<'_>> {
    let mut cases: Vec<_> = named(device)
        .filter(|named| named.case.verdict != Verdict::Skipped && !is_interrupted(named.case))
        .collect();
    cases.sort_by_key(|Named { case, .. }| (case.verdict == Verdict::Pass, case.is_waived(), case.verdict));
    cases
}

pub fn waived<'a>(device: &'a DeviceResult) -> Vec<(Named<'a>, &'a Waiver)> {
    let with_waiver = |named: Named<'a>| named.case.waiver.as_ref().map(|waiver| (named, waiver));
    measured(device).into_iter().filter_map(with_waiver).collect()
}

pub fn waiver_word(waiver: &Waiver) -> &'static str {
    match waiver.state {
        WaiverState::Holds => "waived",
        WaiverState::Expired => "waiver expired",
        WaiverState::Needless => "waiver no longer needed",
        WaiverState::Idle => "not waived",
    }
}

pub fn waiver_text(waiver: &Waiver) -> String {
    let Waiver { state, reason, expires } = waiver;
    match state {
        WaiverState::Holds => format!("A known failure, waived until {expires}: {reason}"),
        WaiverState::Expired => format!("Its waiver expired after {expires}, so it counts again: {reason}"),
        WaiverState::Needless => format!("It passes now, so its waiver can go: {reason}"),
        WaiverState::Idle => format!("Its waiver covers only a failure: {reason}"),
    }
}

/// What was not tested, in a sentence or three.
pub fn untested_text(device: &DeviceResult, gap: &Untested) -> String {
    let waiver = gap.waiver.iter().map(|waiver @ Waiver { expires, reason, .. }| match gap.is_waived() {
        true => format!(" A known gap, waived until {expires}: {reason}"),
        false => format!(" {}", waiver_text(waiver)),
    });
    let lacks_evidence =
        |case: &CaseResult| gap.cases.contains(&case.id) && case.skip == Some(SkipKind::NoEvidence);
    let what = match device.cases.iter().any(lacks_evidence) {
        _ if gap.name == Untested::SOAK => "The soak was cut short.".into(),
        true => format!("{} of {} never ran.", plural(gap.cases.len(), "case"), gap.name),
        false => format!("No case of {} ran.", gap.name),
    };
    format!("{what} {}{}", gap.reason, waiver.collect::<String>())
}

/// `2 failures waived`, and so on for each thing that waivers do on `devices`.
pub fn waiver_counts<'a>(devices: impl IntoIterator<Item = &'a DeviceResult>) -> Vec<String> {
    let waivers = devices.into_iter().flat_map(|device| &device.cases).flat_map(|case| &case.waiver);
    let states: Vec<_> = waivers.map(|waiver| waiver.state).collect();
    let count =
        |state| Some(states.iter().filter(|found| **found == state).count()).filter(|count| *count > 0);
    [
        count(WaiverState::Holds).map(|count| plural(count, "failure") + " waived"),
        count(WaiverState::Expired).map(|count| plural(count, "waiver") + " expired"),
        count(WaiverState::Needless).map(|count| plural(count, "waiver") + " no longer needed"),
    ]
    .into_iter()
    .flatten()
    .collect()
}

type Facts<'a> = Vec<(&'a String, &'a String)>;

/// The facts that identify a device, and the others.
pub fn facts(device: &DeviceResult) -> (Facts<'_>, Facts<'_>) {
    let place = |name: &str| MAIN_FACTS.iter().position(|main| main.eq_ignore_ascii_case(name));
    let mut facts: Facts<'_> = device.facts.iter().collect();
    facts.sort_by_key(|(name, _)| place(name));
    facts.into_iter().partition(|(name, _)| place(name).is_some())
}

/// The skipped cases by reason: the lab's lacks first, and of each kind the largest group.
pub fn skips(device: &DeviceResult) -> Vec<Group<'_>> {
    let mut groups = by_reason(named(device).filter(|named| named.case.verdict == Verdict::Skipped));
    groups.sort_by_key(|group| std::cmp::Reverse(group.cases[0].case.skip));
    groups
}

/// `cases` by reason, the largest group first.
pub fn by_reason<'a>(cases: impl IntoIterator<Item = Named<'a>>) -> Vec<Group<'a>> {
    let mut groups: Vec<Group<'_>> = Vec::new();
    for named in cases {
        match groups.iter_mut().find(|group| group.reason == named.case.reason) {
            Some(group) => group.cases.push(named),
            None => groups.push(Group { reason: &named.case.reason, cases: vec![named] }),
        }
    }
    groups.sort_by_key(|group| std::cmp::Reverse(group.cases.len()));
    groups
}

/// `items` without repeats, each where it first appears.
pub fn distinct<T: PartialEq>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut seen = Vec::new();
    for item in items {
        if !seen.contains(&item) {
            seen.push(item);
        }
    }
    seen
}

/// The verdicts that occur, the most urgent first, each with its count.
pub fn tally(count: impl Fn(Verdict) -> usize) -> Vec<(Verdict, usize)> {
    Verdict::ALL
        .into_iter()
        .map(|verdict| (verdict, count(verdict)))
        .filter(|(_, count)| *count > 0)
        .collect()
}

/// `3 failed`, `1 error`.
pub fn counted(verdict: Verdict, count: usize) -> String {
    match verdict {
        Verdict::Fail => format!("{count} failed"),
        Verdict::Error => plural(count, "error"),
        Verdict::Inconclusive => format!("{count} inconclusive"),
        Verdict::Pass => format!("{count} passed"),
        Verdict::Skipped => format!("{count} skipped"),
    }
}

/// `third-party NIC`, `emulated switch`. A device that is not emulated may still be software, so it is not called real.
pub fn nature(device: &DeviceResult) -> String {
    format!("{} {}", if device.emulated { "emulated" } else { "third-party" }, device.kind)
}
