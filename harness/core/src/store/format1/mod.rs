//! Format 1 of the run folder, in types of its own.
//!
//! Users have stored these files, so no name or type here may change. A field may be added, with a default. When a
//! working type changes, only the conversion does: `stored as working` pairs two names that differ.

#[macro_use]
mod convert;
mod run;
mod trials;

pub(super) use self::convert::Stored;
pub(super) use self::run::{CaseResult, Run};
pub(super) use self::trials::Trials;
