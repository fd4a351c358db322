//! Self-contained HTML pages. They hold no script: the filters are CSS.

mod analysis;
mod device;
mod gauge;
mod index;
pub mod links;
mod rack;

use std::fmt;

pub use analysis::analysis_page;
use askama::filters::{Escaper, Html, Safe};
pub use device::device_page;
pub use index::index_page;
pub use rack::rack_page;
use rocecheck_core::record::{DeviceResult, Run};
use rocecheck_core::text::printable;

use crate::standing::{self, Look};

pub const DEVICE_PAGE: &str = "report.html";

/// The escaper of every template (see `askama.toml`): spells out control characters, then escapes HTML.
#[derive(Clone, Copy)]
pub struct Printable;

impl Escaper for Printable {
    fn write_escaped_str<W: fmt::Write>(&self, dest: W, text: &str) -> fmt::Result {
        Html.write_escaped_str(dest, &printable(text))
    }
}

/// A sentence, escaped, with what stands between backticks as code.
pub fn prose(text: impl fmt::Display) -> askama::Result<Safe<String>> {
    let (text, mut out) = (text.to_string(), String::new());
    let parts: Vec<&str> = text.split('`').collect();
    for (at, part) in parts.iter().enumerate() {
        let [before, after] = match at % 2 {
            0 => ["", ""],
            _ if at + 1 == parts.len() => ["`", ""],
            _ => ["<code>", "</code>"],
        };
        out += before;
        Printable.write_escaped_str(&mut out, part)?;
        out += after;
    }
    Ok(Safe(out))
}

/// What waivers do on `devices`, to follow another sentence; empty if they do nothing.
fn waiver_sentence<'a>(devices: impl IntoIterator<Item = &'a DeviceResult>) -> String {
    let counts = crate::digest::waiver_counts(devices);
    if counts.is_empty() { String::new() } else { format!(" {}.", counts.join(", ")) }
}

struct Banner {
    look: Look,
    headline: String,
    explanation: String,
    /// Each verdict that occurs, with its count in words.
    counts: Vec<(Look, String)>,
    /// What failed, and what the verdict covers.
    details: Vec<Detail>,
}

struct Detail {
    subject: String,
    link: Option<String>,
    text: String,
}

impl Detail {
    fn new(subject: impl Into<String>, text: String) -> Self {
        Self { subject: subject.into(), link: None, text }
    }

    fn selection(run: &Run) -> Option<Self> {
        standing::selection(run).map(|text| Self::new("A part of the suites", text))
    }
}
