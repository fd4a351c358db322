//! Terminal, HTML, JUnit and JSON reports.
//!
//! Each is made from the [run record](rocecheck_core::record::Run) alone. Any text in the record may come
//! from a user or a device, so each format escapes all of it.

mod analysis;
mod chart;
mod comparison;
mod digest;
mod folder;
mod html;
mod json;
mod junit;
mod markdown;
mod rack;
mod redact;
mod standing;
mod terminal;

pub use comparison::{Compared, comparison_page, comparison_text};
pub use folder::{PROFILE, ReportError, write_all};
pub use html::analysis_page;
pub use json::results_json;
pub use redact::{RedactError, Redacted, Redaction};
pub use terminal::{Progress, Terminal, analysis_text, findings_text, summary, table};
