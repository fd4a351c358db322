//! Writes the reports into a run folder.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::{fs, io, iter};

use rocecheck_core::file;
use rocecheck_core::record::Run;
use rocecheck_core::text::{file_name, printable};

use crate::{html, junit, markdown, rack, results_json};

/// The name under which a run folder has the user's profile, for the commands that repeat its cases.
pub const PROFILE: &str = "profile.toml";

#[derive(Debug, thiserror::Error)]
pub enum ReportError {
    #[error(
        "cannot write {}: {cause}; make room, or give --out a folder that you can write to",
        printable(&.path.to_string_lossy())
    )]
    Write { path: PathBuf, cause: io::Error },
    /// One device's reports would replace another's.
    #[error("two devices are named `{}`; give each a name of its own", printable(.0))]
    SameName(String),
    #[error("cannot render {file}: {cause}; this is a bug in rocecheck")]
    Render { file: &'static str, cause: String },
}

/// Writes `results.json`, `summary.md`, `index.html` and any [`PROFILE`] into `folder`, and `report.html` and
/// `junit.xml` into a folder per device.
pub fn write_all(run: &Run, folder: &Path) -> Result<(), ReportError> {
    render(run)?.try_for_each(|rendered| rendered.and_then(|(file, text)| write(folder, &file, &text)))
}

type Rendered = Result<(String, String), ReportError>;

/// The path and the text of each of those files. `results.json` comes first, and the index last, when every page that
/// it links to exists.
pub(crate) fn render(run: &Run) -> Result<impl Iterator<Item = Rendered>, ReportError> {
    let mut names = HashSet::new();
    if let Some(device) = run.devices.iter().find(|device| !names.insert(&device.name)) {
        return Err(ReportError::SameName(device.name.clone()));
    }
    let devices = run.devices.iter().flat_map(|device| {
        let folder = file_name(&device.name) + "/";
        [
            rendered(&folder, "junit.xml", junit::render(run, device)),
            rendered(&folder, html::DEVICE_PAGE, html::device_page(run, device)),
        ]
    });
    let first = [("results.json", Some(results_json(run))), (PROFILE, run.launch.profile.clone())];
    let first = first.into_iter().filter_map(|(file, text)| Some(Ok((file.into(), text?))));
    let last = iter::once_with(|| {
        [Ok(("summary.md".into(), markdown::summary(run))), rendered("", "index.html", html::index_page(run))]
    });
    let rack = rack::has_results(run)
        .then(|| [rendered("", "rack.csv", rack::csv(run)), rendered("", "rack.html", html::rack_page(run))]);
    Ok(first.chain(devices).chain(rack.into_iter().flatten()).chain(last.flatten()))
}

fn rendered(folder: &str, file: &'static str, text: Result<String, impl ToString>) -> Rendered {
    let text = text.map_err(|cause| ReportError::Render { file, cause: cause.to_string() })?;
    Ok((format!("{folder}{file}"), text))
}

/// A file that has `text` already is left alone, so that a run which cannot be written to can still be read.
pub(crate) fn write(folder: &Path, name: &str, text: &str) -> Result<(), ReportError> {
    let path = folder.join(name);
    let same_length = fs::metadata(&path).is_ok_and(|old| old.len() == text.len() as u64);
    if same_length && fs::read(&path).is_ok_and(|old| old == text.as_bytes()) {
        return Ok(());
    }
    file::replace(&path, |file| file.write_all(text.as_bytes()))
        .map(drop)
        .map_err(|cause| ReportError::Write { path, cause })
}
