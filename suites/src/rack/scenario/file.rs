//! Scenario files.

use rocecheck_core::document::Shape::{Format, Quantities, Quantity, Table, Tables, Text, Words};
use rocecheck_core::document::{self, Entry, Fields, FileError, Key, Problem, key, required};
use rocecheck_core::text::{advise, plural};

use super::{Pattern, Scenario};
use crate::kit::*;
use crate::rack::traffic::Messages;
use crate::rack::{NO_LIMITS, RackCase, Run, measurement};

const FORMAT: u32 = 1;
/// More results than this from one scenario are a slip.
const MOST_COMBINATIONS: usize = 256;
const PATTERNS: [(&str, Pattern); 5] = [
    ("ring", Pattern::Ring),
    ("pairs", Pattern::Pairs),
    ("incast", Pattern::Incast),
    ("all-to-all", Pattern::AllToAll),
    ("bisection", Pattern::Bisection),
];
const OPERATIONS: [(&str, Operation); 3] =
    [("write", Operation::Write), ("send", Operation::Send), ("read", Operation::Read)];

pub const TOP: &[Key] = &[
    required("format", Format(FORMAT), "The version of this format: 1."),
    required("scenario", Tables(SCENARIO), "A test. Each combination of its lists is a result."),
];

pub const SCENARIO: &[Key] = &[
    required(
        "name",
        Text,
        "Letters, digits, `_` and `-`. Its results are `scenario::NAME`, and then their values from the lists.",
    ),
    required(
        "pattern",
        Words,
        "`ring`, `pairs`, `incast` to the first port, `all-to-all` or `bisection`, over the ports in the lab file's order; or a list of flows such as `\"a -> b\"`.",
    ),
    key("duration", Quantity, "How long each result is measured, up to 30 days. The default is 1 s."),
    key("message", Quantities, "The size of a message, or a list of sizes. The default is 64 KiB."),
    key("operation", Words, "`write`, `send` or `read`, or a list. The default is `write`."),
    key("qps", Quantities, "The QPs of each flow, or a list. The default is 1."),
    key("dscp", Quantities, "The DSCP, or a list. The default is the lossless one."),
    required("limits", Table(LIMITS), "What each port must keep to."),
];

pub const LIMITS: &[Key] = &[
    key(
        "throughput",
        Table(BOUNDS),
        "A share of the link speed, in its worst two seconds. In an incast only the receiver is held to it.",
    ),
    key("retransmissions", Table(BOUNDS), "How often its NIC sends again."),
    key("paused", Table(BOUNDS), "The share of the time for which it is paused."),
];

const BOUNDS: &[Key] =
    &[key("min", Quantity, "The least that passes."), key("max", Quantity, "The most that passes.")];

/// The cases in the file `name`, which holds `bytes`. Its flows may name `ports`.
pub fn parse(name: &str, bytes: &[u8], ports: &[&str]) -> Result<Vec<RackCase>, FileError> {
    let text = document::text(bytes);
    read(&text, ports).map_err(|problem| FileError::new(name, &text, problem))
}

fn read(text: &str, ports: &[&str]) -> Result<Vec<RackCase>, Problem> {
    let table = document::parse(
        text,
        "scenario files",
        FORMAT,
        "a scenario file is TOML: write key = value, with quotes round text such as \"3s\"",
    )?;
    let (top, mut cases) = (Fields::new(&table, 0, "a scenario file", TOP)?, Vec::<RackCase>::new());
    for fields in top.tables("scenario", SCENARIO)? {
        for case in combinations(&fields, ports)? {
            if cases.iter().any(|earlier| earlier.id == case.id) {
                return Err(fields.wrong(
                    "name",
                    format!(
                        "{} is there twice; give each scenario its own name, and each value once",
                        case.id
                    ),
                ));
            }
            cases.push(case);
        }
    }
    if cases.is_empty() { Err(top.wrong("scenario", "there is none; add a [[scenario]]")) } else { Ok(cases) }
}

/// Each value of `key`, with its part of the id if there are several.
fn values<T: Copy>(
    fields: &Fields<'_>,
    key: &str,
    read: impl Fn(&Entry<'_>) -> Result<(T, String), Problem>,
) -> Result<Vec<(Option<T>, String)>, Problem> {
    let each = |entry: &Entry<'_>| match entry.value.get_ref().as_array() {
        Some(items) if items.is_empty() => {
            Err(entry.problem("the list is empty; fill it in, or remove the line"))
        }
        Some(items) => items.iter().map(|value| read(&Entry { value, ..*entry })).collect(),
        None => Ok(vec![read(entry)?]),
    };
    let Some(all) = fields.get(key, each)? else { return Ok(vec![(None, String::new())]) };
    let is_listed = all.len() > 1;
    Ok(all
        .into_iter()
        .map(|(value, part)| (Some(value), if is_listed { format!("::{part}") } else { String::new() }))
        .collect())
}

fn whole(entry: &Entry<'_>, unit: Unit, range: (f64, f64)) -> Result<u32, Problem> {
    let value = unit.within(entry.quantity(unit)?, range).map_err(|error| entry.problem(error))?;
    if value.fract() == 0.0 { Ok(value as u32) } else { Err(entry.problem("write a whole number")) }
}

fn word<T: Clone>(
    entry: &Entry<'_>,
    what: &str,
    known: &[(&'static str, T)],
) -> Result<(T, String), Problem> {
    let text = entry.text()?.to_lowercase().replace(['_', ' '], "-");
    let found =
        known.iter().find(|(name, _)| *name == text).map(|(name, value)| (value.clone(), (*name).into()));
    found.ok_or_else(|| {
        entry.problem(format!(
            "there is no {what} {text:?}; {}",
            advise(&text, known.iter().map(|(name, _)| *name))
        ))
    })
}

fn pattern(entry: &Entry<'_>, ports: &[&str]) -> Result<(Pattern, String), Problem> {
    let texts = entry.texts()?;
    if entry.value.get_ref().as_array().is_none() && !texts[0].contains("->") {
        return word(entry, "pattern", &PATTERNS);
    }
    let flow = |text: &&str| {
        let ends =
            text.split_once("->").map(|(from, to)| [from.trim(), to.trim()]).filter(|[from, to]| from != to);
        let ends = ends
            .ok_or_else(|| entry.problem(format!("{text:?} is no flow; write two ports, as \"a -> b\"")))?;
        match ends.iter().find(|end| !ports.contains(end)) {
            Some(end) => {
                Err(entry
                    .problem(format!("the lab has no port {end:?}; {}", advise(end, ports.iter().copied()))))
            }
            None => Ok(ends.map(String::from)),
        }
    };
    let flows: Vec<_> = texts.iter().map(flow).collect::<Result<_, _>>()?;
    if flows.is_empty() {
        Err(entry.problem("the list is empty; name a flow"))
    } else {
        // By number, since `redact` leaves a case's method as it is.
        let number = |end: &String| ports.iter().take_while(|&port| port != end).count() + 1;
        let numbered =
            Vec::from_iter(flows.iter().map(|[from, to]| format!("{} → {}", number(from), number(to))));
        let described = format!("{} (of the lab file's ports)", numbered.join(", "));
        Ok((Pattern::Flows(flows), described))
    }
}

fn limits(table: &Fields<'_>, key: &str, unit: Unit, most: f64) -> Result<Limits, Problem> {
    let Some(bounds) = table.table(key, BOUNDS)? else { return Ok(NO_LIMITS) };
    match (bounds.quantity("min", unit, (0.0, most))?, bounds.quantity("max", unit, (0.0, most))?) {
        (None, None) => Err(table.wrong(key, "give it `min` or `max`")),
        (Some(min), Some(max)) if min > max => Err(table.wrong(key, "`min` is above `max`; swap them")),
        (min, max) => Ok(Limits { min, max }),
    }
}

fn combinations(fields: &Fields<'_>, ports: &[&str]) -> Result<Vec<RackCase>, Problem> {
    let name = fields.name("name")?.trim().to_owned();
    if !name.chars().all(|c| c.is_alphanumeric() || "_-".contains(c)) {
        return Err(fields.wrong("name", "it becomes part of an id; use letters, digits, `_` and `-`"));
    }
    let (pattern, described) =
        fields.get("pattern", |entry| pattern(entry, ports))?.unwrap_or((Pattern::Ring, String::new()));
    let duration = fields.time("duration", (1e-3, 30.0 * 86_400.0))?.unwrap_or(Time::ms(1_000));
    let table = fields.table("limits", LIMITS)?.filter(|table| LIMITS.iter().any(|key| table.has(key.name)));
    let table = table.ok_or_else(|| {
        fields.wrong(
            "limits",
            "without one nothing could fail; add one such as `limits.retransmissions = { max = 0 }`",
        )
    })?;
    let limits = [
        limits(&table, "throughput", Unit::Ratio, 1.0)?,
        limits(&table, "retransmissions", Unit::Count, 1e18)?,
        limits(&table, "paused", Unit::Ratio, 1.0)?,
    ];
    let stated = LIMITS.iter().zip([Unit::Ratio, Unit::Count, Unit::Ratio]).zip(limits).filter_map(
        |((key, unit), limits)| {
            Some(format!("{} {}", key.name, measurement(key.name, unit, None, limits).limits_text()?))
        },
    );
    let stated = list(stated);
    let size = |bytes: u32| {
        [(20, "MiB"), (10, "KiB")]
            .into_iter()
            .find(|(bits, _)| bytes.trailing_zeros() >= *bits)
            .map_or(format!("{bytes}B"), |(bits, unit)| format!("{}{unit}", bytes >> bits))
    };
    let sizes = values(fields, "message", |entry| {
        whole(entry, Unit::Bytes, (1.0, f64::from(1 << 26))).map(|bytes| (bytes, size(bytes)))
    })?;
    let operations = values(fields, "operation", |entry| word(entry, "operation", &OPERATIONS))?;
    let counts = values(fields, "qps", |entry| {
        whole(entry, Unit::Count, (1.0, 1_024.0)).map(|count| (count, format!("{count}qps")))
    })?;
    let dscps = values(fields, "dscp", |entry| {
        whole(entry, Unit::Count, (0.0, 63.0)).map(|dscp| (Dscp(dscp as u8), format!("dscp{dscp}")))
    })?;
    if sizes.len() * operations.len() * counts.len() * dscps.len() > MOST_COMBINATIONS {
        return Err(fields
            .wrong("name", format!("its lists have over {MOST_COMBINATIONS} combinations; shorten them")));
    }
    let mut cases = Vec::new();
    for (bytes, first) in &sizes {
        for (operation, second) in &operations {
            for ((qps, third), (dscp, fourth)) in
                counts.iter().flat_map(|count| dscps.iter().map(move |dscp| (count, dscp)))
            {
                let (bytes, operation, qps) =
                    (bytes.unwrap_or(64 << 10), operation.unwrap_or(Operation::Write), qps.unwrap_or(1));
                let messages = Messages { operation, size: Some(bytes), dscp: *dscp, ..Messages::WRITES };
                let class = dscp.map_or("the lossless class".into(), |dscp| format!("DSCP {dscp}"));
                let verb = format!("{operation:?}").to_uppercase();
                cases.push(RackCase {
                    id: format!("scenario::{name}{first}{second}{third}{fourth}"),
                    kind: Kind::Nic,
                    requirement: format!("Each port keeps to the limits of the scenario {name}: {stated}."),
                    method: format!("{verb}s of {} run at full rate for {duration} in the pattern {described}, with {} for each flow, on {class}.", size(bytes), plural(qps, "QP")),
                    advice: "Its partners or the path may be the cause: `rocecheck run rack::` tells which port is.",
                    run: Run::Scenario(Scenario { pattern: pattern.clone(), duration, messages, qps, limits }.into()),
                });
            }
        }
    }
    Ok(cases)
}
