//! Waivers: known failures, and suites that a lab cannot test, which do not break CI.
//!
//! A waiver changes the exit code and nothing that was measured: the verdict stays `fail`.

use toml::de::{DeTable, DeValue};
use toml::value::Datetime;

use crate::document::{self, FileError, Item, Problem};
use crate::record::{CaseResult, Run, Untested, Verdict, Waiver, WaiverState};
use crate::text::{SMALL, advise, suggest};

/// The newest version of the waivers' format.
const FORMAT: u32 = 1;
const KEYS: [&str; 6] = ["case", "untested", "device", "variant", "reason", "expires"];

/// One `[[waiver]]` table.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// The line on which it starts.
    pub line: usize,
    /// Whole case ids, so that a new failure never hides behind an old waiver.
    pub cases: Vec<String>,
    /// Suites or filters that may go untested. A failure in one is not waived.
    pub untested: Vec<String>,
    /// Names of devices; with none, every device.
    pub devices: Vec<String>,
    /// Variants; with none, every variant.
    pub variants: Vec<String>,
    /// Why the failure is accepted.
    pub reason: String,
    /// The last day on which it holds, as `2026-01-31`.
    pub expires: String,
}

/// A file of waivers.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Waivers {
    /// In the file's order.
    pub entries: Vec<Entry>,
}

impl Waivers {
    /// Reads the file `name`. Every case that it names must be one of `known`.
    pub fn parse(name: &str, bytes: &[u8], known: &[&str]) -> Result<Self, FileError> {
        if bytes.len() > SMALL {
            let problem = "the file is larger than 1 MiB; name a TOML file of waivers";
            return Err(FileError::new(name, "", (0, problem.into())));
        }
        let text = document::text(bytes);
        read(&text, known).map_err(|problem| FileError::new(name, &text, problem))
    }

    /// Gives each result its waiver as it stands on the day `today`, and returns the entries that name no
    /// result. Where several name one, that which lasts longest applies.
    pub fn apply(&self, run: &mut Run, today: &str) -> Vec<&Entry> {
        let mut unused: Vec<&Entry> = self.entries.iter().collect();
        for device in &mut run.devices {
            for case in &mut device.cases {
                unused.retain(|entry| !entry.names(&device.name, case));
                let naming = self.entries.iter().filter(|entry| entry.names(&device.name, case));
                let longest = naming.max_by_key(|entry| &entry.expires);
                case.waiver = longest.map(|entry| entry.on(case.verdict, today));
            }
            for gap in &mut device.untested {
                unused.retain(|entry| !entry.accepts(&device.name, gap));
                let accepting = self.entries.iter().filter(|entry| entry.accepts(&device.name, gap));
                // A gap counts until its waiver ends, as a failure does.
                gap.waiver = accepting.max_by_key(|entry| &entry.expires).map(|e| e.on(Verdict::Fail, today));
            }
        }
        unused
    }
}

impl Entry {
    fn names(&self, device: &str, case: &CaseResult) -> bool {
        self.cases.contains(&case.id)
            && covers(&self.devices, device)
            && covers(&self.variants, &case.variant)
    }

    fn accepts(&self, device: &str, gap: &Untested) -> bool {
        let is_it = |name: &String| name.trim_end_matches(':') == gap.name.trim_end_matches(':');
        let named = self.untested.iter().any(is_it) || gap.cases.iter().all(|id| self.cases.contains(id));
        named && covers(&self.devices, device)
    }

    fn on(&self, verdict: Verdict, today: &str) -> Waiver {
        let state = match verdict {
            Verdict::Fail if today <= self.expires.as_str() => WaiverState::Holds,
            Verdict::Fail => WaiverState::Expired,
            Verdict::Pass => WaiverState::Needless,
            Verdict::Error | Verdict::Inconclusive | Verdict::Skipped => WaiverState::Idle,
        };
        Waiver { state, reason: self.reason.clone(), expires: self.expires.clone() }
    }
}

fn covers(names: &[String], name: &str) -> bool {
    names.is_empty() || names.iter().any(|one| one == name)
}

fn read(text: &str, known: &[&str]) -> Result<Waivers, Problem> {
    let advice = "waivers are TOML: write key = value, with quotes round text and a date as 2026-01-31";
    let table = document::parse(text, advice)?;
    document::check_format(&table, "waivers", FORMAT)?;
    let header = "start each waiver with a line [[waiver]]";
    if let Some(key) = table.keys().find(|key| !["format", "waiver"].contains(&key.get_ref().as_ref())) {
        return Err((key.span().start, format!("there is no key {:?} here; {header}", key.get_ref())));
    }
    let Some(list) = table.get("waiver") else { return Ok(Waivers::default()) };
    let misshapen = |item: &Item<'_>| (item.span().start, format!("{header}, in double brackets"));
    let (mut entries, mut line, mut counted) = (Vec::new(), 1, 0);
    for item in list.get_ref().as_array().ok_or_else(|| misshapen(list))? {
        let at = item.span().start;
        line += text.bytes().take(at).skip(counted).filter(|&byte| byte == b'\n').count();
        counted = at;
        entries.push(entry(item.get_ref().as_table().ok_or_else(|| misshapen(item))?, at, line, known)?);
    }
    Ok(Waivers { entries })
}

fn entry(table: &DeTable<'_>, at: usize, line: usize, known: &[&str]) -> Result<Entry, Problem> {
    if let Some(key) = table.keys().find(|key| !KEYS.contains(&key.get_ref().as_ref())) {
        let name = key.get_ref();
        return Err((key.span().start, format!("a waiver has no key {name:?}; {}", advise(name, KEYS))));
    }
    let needed = |key: &str, example: &str| {
        table.get(key).ok_or_else(|| (at, format!("this waiver lacks `{key}`; add {key} = {example}")))
    };
    let optional = |key: &str| table.get(key).map_or(Ok(Vec::new()), |item| names(key, item));
    let (cases, untested) = (optional("case")?, optional("untested")?);
    let place = |key: &str| table.get(key).map_or(at, |item| item.span().start);
    if untested.is_empty() {
        needed("case", "\"suite::name\", or untested = \"suite\"")?;
    }
    if let Some(name) = untested.iter().find(|name| !known.iter().any(|id| id.contains(name.as_str()))) {
        let suites = known.iter().filter_map(|id| id.split("::").next());
        let advice = suggest(name, suites).unwrap_or_else(|| "`rocecheck list` shows them all".into());
        return Err((place("untested"), format!("there is no suite {name:?}; {advice}")));
    }
    if let Some(id) = cases.iter().find(|id| !known.contains(&id.as_str())) {
        let whole = known.iter().find(|whole| whole.contains(id.as_str()));
        let advice = suggest(id, known.iter().copied())
            .or_else(|| whole.map(|whole| format!("write whole ids, such as `{whole}`")))
            .unwrap_or_else(|| "`rocecheck list` shows them all".into());
        return Err((place("case"), format!("there is no case {id:?}; {advice}")));
    }
    let reason = needed("reason", "\"why the failure is accepted\"")?;
    let words: Vec<&str> = reason.get_ref().as_str().unwrap_or_default().split_whitespace().collect();
    if words.is_empty() {
        return Err((reason.span().start, "reason: say in quotes why the failure is accepted".into()));
    }
    Ok(Entry {
        line,
        cases,
        untested,
        devices: optional("device")?,
        variants: optional("variant")?,
        reason: words.join(" "),
        expires: date(needed("expires", "2026-01-31, the last day on which it holds")?)?,
    })
}

/// One name, or a list of them.
fn names(key: &str, item: &Item<'_>) -> Result<Vec<String>, Problem> {
    let items = item.get_ref().as_array().map_or(std::slice::from_ref(item), |list| list);
    let name = |item: &Item<'_>| {
        Some(item.get_ref().as_str()?.trim()).filter(|name| !name.is_empty()).map(String::from)
    };
    let names: Option<Vec<String>> = items.iter().map(name).collect();
    names
        .filter(|names| !names.is_empty())
        .ok_or_else(|| (item.span().start, format!("{key}: write a name in quotes, or a list of names")))
}

fn date(item: &Item<'_>) -> Result<String, Problem> {
    let stamp = match item.get_ref() {
        DeValue::Datetime(stamp) => Some(*stamp),
        DeValue::String(text) => text.trim().parse::<Datetime>().ok(),
        _ => None,
    };
    let day = stamp.filter(|stamp| stamp.time.is_none()).and_then(|stamp| stamp.date);
    let problem = "expires: write a day as year-month-day without a time, such as 2026-01-31";
    day.map(|day| day.to_string()).ok_or_else(|| (item.span().start, problem.into()))
}
