//! Reading the keys of one table, with the place of whatever is wrong.

use std::net::Ipv4Addr;
use std::ops::RangeInclusive;

use rocecheck_core::document::{Item, Problem, number_text};
use rocecheck_core::profile::{Layer, read_layer};
use rocecheck_core::text::advise;
use rocecheck_core::units::{Time, Unit};
use rocecheck_frames::Mac;
use toml::de::{DeTable, DeValue};

use crate::keys::Key;

/// A table whose keys are all known, and which has those that it must.
pub struct Fields<'a> {
    table: &'a DeTable<'a>,
    /// The byte at which it starts.
    pub start: usize,
}

impl<'a> Fields<'a> {
    /// `what` names the table in messages.
    pub fn new(table: &'a DeTable<'a>, start: usize, what: &str, keys: &[Key]) -> Result<Self, Problem> {
        let unknown = table.keys().filter(|found| keys.iter().all(|key| key.name != found.get_ref()));
        if let Some(found) = unknown.min_by_key(|found| found.span().start) {
            let name = found.get_ref();
            let advice = match name.as_ref() {
                "password" => {
                    "secrets stay out of this file, so use `password_env` or `password_file`".into()
                }
                _ => advise(name, keys.iter().map(|key| key.name)),
            };
            return Err((found.span().start, format!("{what} has no key {name:?}; {advice}")));
        }
        match keys.iter().find(|key| key.required && !table.contains_key(key.name)) {
            Some(key) => Err((start, format!("{what} lacks `{}`; add it. {}", key.name, key.meaning))),
            None => Ok(Self { table, start }),
        }
    }

    pub fn has(&self, key: &str) -> bool {
        self.table.contains_key(key)
    }

    /// The byte at which the value of `key` starts, or else the table.
    pub fn at(&self, key: &str) -> usize {
        self.table.get(key).map_or(self.start, |value| value.span().start)
    }

    /// A problem with the value of `key`.
    pub fn wrong(&self, key: &str, problem: impl std::fmt::Display) -> Problem {
        (self.at(key), format!("{key}: {problem}"))
    }

    fn get<T>(
        &self,
        key: &str,
        read: impl Fn(&'a DeValue<'a>) -> Result<T, String>,
    ) -> Result<Option<T>, Problem> {
        let value = self.table.get(key).map(|value| read(value.get_ref()));
        value.transpose().map_err(|problem| self.wrong(key, problem))
    }

    pub fn flag(&self, key: &str) -> Result<Option<bool>, Problem> {
        self.get(key, |value| value.as_bool().ok_or("write true or false, without quotes".into()))
    }

    pub fn text(&self, key: &str) -> Result<Option<String>, Problem> {
        self.get(key, |value| match word(value)? {
            text if text.trim().is_empty() => Err("it is empty; fill it in, or remove the line".into()),
            text => Ok(text),
        })
    }

    /// The text of a key that the table must have.
    pub fn name(&self, key: &str) -> Result<String, Problem> {
        Ok(self.text(key)?.unwrap_or_default())
    }

    pub fn words(&self, key: &str) -> Result<Option<Vec<String>>, Problem> {
        self.get(key, |value| match value.as_array() {
            Some(items) => items.iter().map(|item| word(item.get_ref())).collect(),
            None => shlex::split(&word(value)?)
                .ok_or("a quote is not closed; write a list such as [\"a\", \"b\"]".into()),
        })
    }

    pub fn quantity(
        &self,
        key: &str,
        unit: Unit,
        range: RangeInclusive<f64>,
    ) -> Result<Option<f64>, Problem> {
        self.get(key, |value| {
            let found =
                unit.parse(&number_text(value).ok_or_else(|| format!("write {}", unit.example()))?)?;
            let [shown, least, most] =
                [found, *range.start(), *range.end()].map(|number| unit.format(number));
            let outside =
                || format!("{shown} is out of range; write {}, from {least} to {most}", unit.example());
            range.contains(&found).then_some(found).ok_or_else(outside)
        })
    }

    pub fn time(&self, key: &str, range: RangeInclusive<f64>) -> Result<Option<Time>, Problem> {
        Ok(self.quantity(key, Unit::Seconds, range)?.map(Time::from_seconds))
    }

    pub fn metres(&self, key: &str) -> Result<Option<f64>, Problem> {
        self.get(key, |value| {
            let text = number_text(value).unwrap_or_default().to_lowercase();
            let (number, factor) =
                text.trim().strip_suffix("km").map_or((text.trim(), 1.0), |rest| (rest, 1e3));
            let metres = number
                .strip_suffix('m')
                .filter(|_| factor == 1.0)
                .unwrap_or(number)
                .trim()
                .parse::<f64>()
                .map(|number| number * factor);
            let wanted = "write a length of up to 100 km, such as 3, \"30m\" or \"2km\"";
            metres.ok().filter(|metres| (0.0..=1e5).contains(metres)).ok_or(wanted.into())
        })
    }

    /// Takes the notations of Linux, Windows and Cisco.
    pub fn mac(&self, key: &str) -> Result<Option<Mac>, Problem> {
        self.get(key, |value| {
            let text = word(value)?;
            let digits: Vec<char> = text.trim().chars().filter(|c| !matches!(c, ':' | '-' | '.')).collect();
            let pairs: Vec<String> = digits.chunks(2).map(String::from_iter).collect();
            let mac = Mac::try_from(pairs.join(":")).ok().filter(|_| digits.len() == 12);
            mac.map_or_else(|| Mac::try_from(text), Ok)
        })
    }

    pub fn address(&self, key: &str) -> Result<Option<Ipv4Addr>, Problem> {
        self.get(key, |value| address(&word(value)?))
    }

    pub fn addresses(&self, key: &str) -> Result<Vec<Ipv4Addr>, Problem> {
        let words = self.words(key)?.unwrap_or_default();
        words.iter().map(|word| address(word).map_err(|problem| self.wrong(key, problem))).collect()
    }

    pub fn settings(&self, key: &str) -> Result<Layer, Problem> {
        let table =
            self.get(key, |value| value.as_table().ok_or("write a table of a profile's keys".into()))?;
        table.map_or(Ok(Layer::new()), read_layer)
    }

    pub fn table(&self, key: &str, keys: &[Key]) -> Result<Option<Self>, Problem> {
        let table =
            self.get(key, |value| value.as_table().ok_or(format!("write it as the table [{key}]")))?;
        table.map(|table| Self::new(table, self.at(key), &format!("[{key}]"), keys)).transpose()
    }

    pub fn tables(&self, key: &str, keys: &[Key]) -> Result<Vec<Self>, Problem> {
        let misshapen = || format!("start each with [[{key}]], in double brackets");
        let items = self.get(key, |value| value.as_array().ok_or_else(misshapen))?;
        let fields = |item: &'a Item<'a>| {
            let table = item.get_ref().as_table().ok_or_else(|| self.wrong(key, misshapen()))?;
            Self::new(table, item.span().start, &format!("[[{key}]]"), keys)
        };
        items.into_iter().flatten().map(fields).collect()
    }
}

fn word(value: &DeValue<'_>) -> Result<String, String> {
    match value.as_str() {
        Some(text) if text.contains('\0') => Err("it holds a NUL character; remove that".into()),
        Some(text) => Ok(text.into()),
        None => Err("write text in quotes".into()),
    }
}

/// A prefix length after it, as `ip address` prints one, is ignored.
fn address(text: &str) -> Result<Ipv4Addr, String> {
    let found: Option<Ipv4Addr> = text.split('/').next().and_then(|address| address.trim().parse().ok());
    found
        .filter(|ip| !(ip.is_unspecified() || ip.is_multicast() || ip.is_broadcast() || ip.is_loopback()))
        .ok_or_else(|| format!("{text:?} is not a host's IPv4 address; write one such as 192.0.2.10"))
}
