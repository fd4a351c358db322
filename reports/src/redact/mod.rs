//! A copy of a run that may leave the lab.

use std::collections::HashMap;
use std::net::{Ipv4Addr, Ipv6Addr};

use regex_lite::{Captures, Regex};
use rocecheck_core::record::Run;
use serde_json::Value;

/// The fact that tells the reader what was done.
const NOTICE: (&str, &str) = ("This copy", "Addresses are redacted, and the evidence is left out.");
/// Fields that hold the program's own words. A clause such as 36.1.3.3 is no address.
const OWN_WORDS: [&str; 13] = [
    "id",
    "verdict",
    "skip",
    "level",
    "kind",
    "unit",
    "style",
    "state",
    "requirement",
    "source",
    "method",
    "started",
    "expires",
];
/// Facts whose four numbers are a version, as in Broadcom's firmware 227.0.134.0.
const VERSIONS: [&str; 4] = ["firmware", "driver", "kernel", "version"];
/// What ends the name of a file, and never that of a host.
const EXTENSIONS: [&str; 8] = ["toml", "json", "pcap", "pcapng", "html", "xml", "log", "pem"];

/// What is looked for, in this order. Group 1 is replaced if the kind's test agrees.
const PATTERNS: [(Kind, &str); 8] = [
    (Kind::Host, r#"(?i)\b[a-z][a-z0-9+]*://([^\s/'"`]*[^\s/'"`.,:;)])"#),
    (Kind::Host, r"([\w.-]+@[\w.-]*\w)"),
    (Kind::Ipv6, r"(?i)([0-9a-f]*(?::[0-9a-f]*){2,}(?:\.\d+){0,3})"),
    (Kind::Mac, r"(?i)((?:[0-9a-f]{2}[:-]){5,}[0-9a-f]{2})"),
    (Kind::Mac, r"(?i)\b([0-9a-f]{4}(?:(?:\.[0-9a-f]{4}){2}|(?::[0-9a-f]{4}){3}))\b"),
    (Kind::Mac, r"(?i)\b(?:enx|0x)([0-9a-f]{12,16})\b"),
    (Kind::Ipv4, r"(\d+(?:\.\d+){3})"),
    (Kind::Name, r"(?i)\b((?:[a-z0-9][a-z0-9-]*\.){2,}[a-z]{2,})\b"),
];

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Kind {
    Host,
    Name,
    Ipv4,
    Ipv6,
    Mac,
    Hidden,
}

impl Kind {
    fn label(self) -> &'static str {
        match self {
            Self::Host | Self::Name => "host",
            Self::Ipv4 => "ipv4",
            Self::Ipv6 => "ipv6",
            Self::Mac => "mac",
            Self::Hidden => "hidden",
        }
    }
}

/// `run` without its evidence, and with a stand-in such as `[ipv4-1]` for each IP address, MAC address, GUID,
/// full host name, login and serial number, and for each of the words in `hidden`.
///
/// Equal addresses get equal stand-ins. They are numbered, as a hash of an address is soon reversed.
pub fn redact(run: &Run, hidden: &[String]) -> Result<Run, serde_json::Error> {
    let mut run = run.clone();
    let mut hidden = hidden.to_vec();
    for device in &mut run.devices {
        let serials = device.facts.iter().filter(|(name, _)| name.to_lowercase().contains("serial"));
        hidden.extend(serials.map(|(_, value)| value.clone()));
        device.facts.insert(NOTICE.0.into(), NOTICE.1.into());
        device.cases.iter_mut().for_each(|case| case.evidence.clear());
    }
    let mut tree = serde_json::to_value(run)?;
    Redactor::new(hidden).walk(&mut tree);
    serde_json::from_value(tree)
}

struct Redactor {
    patterns: Vec<(Kind, Regex)>,
    /// The addresses met so far, by label.
    seen: HashMap<&'static str, Vec<String>>,
    /// Each text met so far, as a rack repeats most of them for every device.
    done: HashMap<(String, bool), String>,
}

impl Redactor {
    fn new(mut hidden: Vec<String>) -> Self {
        hidden.retain(|word| !word.trim().is_empty());
        hidden.sort_by_key(|word| std::cmp::Reverse(word.len()));
        let mut patterns: Vec<_> = PATTERNS.map(|(kind, pattern)| (kind, pattern.to_owned())).into();
        // In batches, which stay below the size that a pattern may have. Stand-ins are stepped over.
        for words in hidden.chunks(16) {
            let words: Vec<_> = words.iter().map(|word| regex_lite::escape(word.trim())).collect();
            patterns.push((Kind::Hidden, format!(r"(?i)\[[a-z0-9]+-\d+\]|({})", words.join("|"))));
        }
        let compiled = |(kind, pattern): (Kind, String)| {
            let regex = regex_lite::RegexBuilder::new(&pattern).size_limit(usize::MAX).build();
            (kind, regex.expect("the patterns are constants or escaped"))
        };
        Self {
            patterns: patterns.into_iter().map(compiled).collect(),
            seen: HashMap::new(),
            done: HashMap::new(),
        }
    }

    /// Every text is redacted unless it is known to be ours, so that a new field is safe by default.
    fn walk(&mut self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.text(text, false),
            Value::Array(items) => items.iter_mut().for_each(|item| self.walk(item)),
            Value::Object(fields) => {
                for (name, field) in fields.iter_mut().filter(|(name, _)| !OWN_WORDS.contains(&name.as_str()))
                {
                    match field {
                        Value::Object(facts) if name == "facts" => {
                            *facts = facts.iter().map(|(name, value)| self.fact(name, value)).collect();
                        }
                        _ => self.walk(field),
                    }
                }
            }
            _ => {}
        }
    }

    fn fact(&mut self, name: &str, value: &Value) -> (String, Value) {
        let is_version = VERSIONS.iter().any(|word| name.to_lowercase().contains(word));
        (self.text(name, false), self.text(value.as_str().unwrap_or_default(), is_version).into())
    }

    fn text(&mut self, text: &str, is_version: bool) -> String {
        let Self { patterns, seen, done } = self;
        let redacted = done.entry((text.into(), is_version)).or_insert_with(|| {
            let wanted = patterns.iter().filter(|(kind, _)| !(is_version && *kind == Kind::Ipv4));
            wanted.fold(text.to_owned(), |text, (kind, regex)| {
                let replace = |found: &Captures<'_>| {
                    let whole = found.get(0).expect("group 0 is the match");
                    let Some((start, end)) =
                        found.get(1).and_then(|part| address(*kind, &text, part.range()))
                    else {
                        return whole.as_str().to_owned();
                    };
                    let (seen, address) =
                        (seen.entry(kind.label()).or_default(), text[start..end].to_lowercase());
                    let number = seen.iter().position(|known| *known == address).unwrap_or_else(|| {
                        seen.push(address);
                        seen.len() - 1
                    });
                    let (before, after) = (&text[whole.start()..start], &text[end..whole.end()]);
                    format!("{before}[{}-{}]{after}", kind.label(), number + 1)
                };
                regex.replace_all(&text, replace).into_owned()
            })
        });
        redacted.clone()
    }
}

/// Where the address lies in the part `found` of `text`, if it holds one.
fn address(kind: Kind, text: &str, found: std::ops::Range<usize>) -> Option<(usize, usize)> {
    let (start, end) = (found.start, found.end);
    match kind {
        Kind::Ipv4 => text[found].parse::<Ipv4Addr>().ok().map(|_| (start, end)),
        Kind::Name => (!EXTENSIONS.contains(&text[found].rsplit('.').next()?)).then_some((start, end)),
        // A label may come before it (`gid:fe80::1`), and a colon or a port after it. `pfc::ab` is none.
        Kind::Ipv6 => {
            let part = &text[found];
            let starts = [Some(start), part.find(':').map(|at| start + at + 1)];
            let ends = [Some(end), part.rfind(':').map(|at| start + at)];
            let spans = starts
                .into_iter()
                .flatten()
                .flat_map(|from| ends.into_iter().flatten().map(move |to| (from, to)));
            spans.filter(|(from, to)| from + 2 < *to).find(|&(from, to)| {
                let apart = !text[..from].ends_with(char::is_alphanumeric)
                    && !text[to..].starts_with(char::is_alphanumeric);
                apart && text[from..to].parse::<Ipv6Addr>().is_ok()
            })
        }
        Kind::Host | Kind::Mac | Kind::Hidden => Some((start, end)),
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case(
        "from 10.1.2.3:4791 to 10.1.2.4, then 10.1.2.3.",
        "from [ipv4-1]:4791 to [ipv4-2], then [ipv4-1]."
    )]
    #[case("node_192.168.0.7/31", "node_[ipv4-1]/31")]
    #[case("gid:fe80::ba59:9fff:fe1a:e3ea%eth0", "gid:[ipv6-1]%eth0")]
    #[case("to [2001:DB8::1]:22 and 2001:db8::1: refused", "to [[ipv6-1]]:22 and [ipv6-1]: refused")]
    #[case("GID ::ffff:10.0.0.1.", "GID [ipv6-1].")]
    #[case("0000:0000:0000:0000:0000:ffff:0a00:0001", "[ipv6-1]")]
    #[case("B8:59:9F:1A:E3:EA, b8-59-9f-1a-e3-eb, b859.9f1a.e3ec", "[mac-1], [mac-2], [mac-3]")]
    #[case("b859:9f03:001a:e3ea 0xb8599f03001ae3ea enxb8599f1ae3ea", "[mac-1] 0x[mac-2] enx[mac-3]")]
    #[case("https://admin:word@leaf1:8765/api failed", "https://[host-1]/api failed")]
    #[case("ssh root@gpu17: no route to gpu18.dc.example.com.", "ssh [host-1]: no route to [host-2].")]
    #[case("Rack7 and RACK70, port 1", "[hidden-1] and [hidden-2], port [hidden-3]")]
    fn an_address_gets_a_stand_in(#[case] text: &str, #[case] expected: &str) {
        let hidden = ["rack7", "rack70", " "].into_iter().chain(text.ends_with(" 1").then_some("1"));
        assert_eq!(Redactor::new(hidden.map(String::from).collect()).text(text, false), expected);
    }

    #[rstest]
    fn what_only_looks_like_one_stays(
        #[values(
            "rocecheck run pfc::zero_resumes ecn:: fabric::deadlock_broken --lab rack.a.toml",
            "2026-01-31T12:00:00Z",
            "firmware 22.39.1002 at 0000:3b:00.0 on 6.1.0-18-amd64",
            "cnp.interval is 50.03 ms, i.e. 1.2.3.400"
        )]
        text: &str,
    ) {
        assert_eq!(Redactor::new(Vec::new()).text(text, false), text);
    }
}
