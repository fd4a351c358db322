//! Waivers: known failures, and suites that a lab cannot test, which do not break CI.
//!
//! A waiver changes the exit code and nothing that was measured: the verdict stays `fail`.

use toml::de::DeValue;
use toml::value::Datetime;

use crate::document::Shape::{Date, Format, Tables, Text, Words};
use crate::document::{self, Fields, FileError, Key, Problem, key, required};
use crate::record::{CaseResult, Run, Untested, Verdict, Waiver, WaiverState};
use crate::text::{SMALL, suggest};

const FORMAT: u32 = 1;
pub const TOP: &[Key] = &[
    required("format", Format(FORMAT), "The version of the format."),
    key("waiver", Tables(KEYS), "One waiver."),
];
const KEYS: &[Key] = &[
    key("case", Words, "The whole id of the case that fails."),
    key("untested", Words, "A suite or a filter that may go untested."),
    key("device", Words, "The device's name; without it, every device."),
    key("variant", Words, "The variant; without it, every variant."),
    required("reason", Text, "Why the failure is accepted."),
    required("expires", Date, "The last day on which it holds, in UTC, such as 2026-01-31."),
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub line: usize,
    /// Whole case ids, so that a new failure never hides behind an old waiver.
    pub cases: Vec<String>,
    /// Suites or filters that may go untested. A failure in one is not waived.
    pub untested: Vec<String>,
    /// Names of devices; with none, every device.
    pub devices: Vec<String>,
    /// Variants; with none, every variant.
    pub variants: Vec<String>,
    pub reason: String,
    /// The last day on which it holds, as `2026-01-31`.
    pub expires: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Waivers {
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
    let table = document::parse(text, "waivers", FORMAT, advice)?;
    let (mut entries, mut line, mut counted) = (Vec::new(), 1, 0);
    for fields in Fields::new(&table, 0, "a file of [[waiver]] tables", TOP)?.tables("waiver", KEYS)? {
        line += text.bytes().take(fields.start).skip(counted).filter(|&byte| byte == b'\n').count();
        counted = fields.start;
        entries.push(entry(&fields, line, known)?);
    }
    Ok(Waivers { entries })
}

fn entry(fields: &Fields<'_>, line: usize, known: &[&str]) -> Result<Entry, Problem> {
    let optional = |key: &str| fields.get(key, names).map(Option::unwrap_or_default);
    let (cases, untested) = (optional("case")?, optional("untested")?);
    if cases.is_empty() && untested.is_empty() {
        return Err((
            fields.start,
            "this waiver lacks `case`; add case = \"suite::name\", or untested = \"suite\"".into(),
        ));
    }
    if let Some(name) = untested.iter().find(|name| !known.iter().any(|id| id.contains(name.as_str()))) {
        let suites = known.iter().filter_map(|id| id.split("::").next());
        let advice = suggest(name, suites).unwrap_or_else(|| "`rocecheck list` shows them all".into());
        return Err((fields.at("untested"), format!("there is no suite {name:?}; {advice}")));
    }
    if let Some(id) = cases.iter().find(|id| !known.contains(&id.as_str()) && !id.starts_with("scenario::")) {
        let whole = known.iter().find(|whole| whole.contains(id.as_str()));
        let advice = suggest(id, known.iter().copied())
            .or_else(|| whole.map(|whole| format!("write whole ids, such as `{whole}`")))
            .unwrap_or_else(|| "`rocecheck list` shows them all".into());
        return Err((fields.at("case"), format!("there is no case {id:?}; {advice}")));
    }
    Ok(Entry {
        line,
        cases,
        untested,
        devices: optional("device")?,
        variants: optional("variant")?,
        reason: fields.get("reason", reason)?.unwrap_or_default(),
        expires: fields.get("expires", date)?.unwrap_or_default(),
    })
}

/// One name, or a list of them.
fn names(entry: &document::Entry<'_>) -> Result<Vec<String>, Problem> {
    match entry.texts() {
        Ok(names) if !names.is_empty() && !names.contains(&"") => {
            Ok(names.into_iter().map(String::from).collect())
        }
        _ => Err(entry.problem("write a name in quotes, or a list of names")),
    }
}

fn reason(entry: &document::Entry<'_>) -> Result<String, Problem> {
    match entry.text() {
        Ok(text) if !text.is_empty() => Ok(text.split_whitespace().collect::<Vec<_>>().join(" ")),
        _ => Err(entry.problem("say in quotes why the failure is accepted")),
    }
}

fn date(entry: &document::Entry<'_>) -> Result<String, Problem> {
    let stamp = match entry.value.get_ref() {
        DeValue::Datetime(stamp) => Some(*stamp),
        DeValue::String(text) => text.trim().parse::<Datetime>().ok(),
        _ => None,
    };
    let day = stamp.filter(|stamp| stamp.time.is_none()).and_then(|stamp| stamp.date);
    let problem = "write a day as year-month-day without a time, such as 2026-01-31";
    day.map(|day| day.to_string()).ok_or_else(|| entry.problem(problem))
}
