//! Opening and writing the files that options name.

use std::fs::{self, File};
use std::io::{self, IsTerminal, Read, Write};
use std::path::Path;

use rocecheck_core::store::write_atomically;

use crate::Failure;

/// A file's name for messages, and its bytes. `-` is a pipe, as in the command line `example`.
pub fn open(path: &Path, example: &str) -> Result<(String, Box<dyn Read>), Failure> {
    if path == "-" {
        if io::stdin().is_terminal() {
            return Err(Failure(format!("- reads a pipe; try `{example}`")));
        }
        return Ok(("standard input".into(), Box::new(io::stdin().lock())));
    }
    let name = path.display().to_string();
    if path.is_dir() {
        return Err(Failure(format!("{name} is a folder; name a file in it")));
    }
    match File::open(path) {
        Ok(file) => Ok((name, Box::new(file))),
        Err(error) => {
            Err(Failure(format!("cannot open {name}: {error}; check the path and its permissions")))
        }
    }
}

/// Writes the page that `--html` asks for. The path may lead to a pipe.
pub fn write_page(path: &Path, page: &str) -> Result<(), Failure> {
    let advice = "name a file in a folder that you can write to";
    fs::write(path, page)
        .map_err(|error| Failure(format!("cannot write {}: {error}; {advice}", path.display())))
}

/// Replaces the file that `option` named, in one step.
pub fn replace(option: &str, path: &Path, text: &str) -> Result<(), Failure> {
    let cannot = |cause: &str| {
        Failure(format!("cannot write {}: {cause}; give {option} another file", path.display()))
    };
    // A rename would put a file in the place of a device, or of a link.
    let target = path.canonicalize().unwrap_or_else(|_| path.into());
    if target.symlink_metadata().is_ok_and(|found| !found.is_file()) {
        return Err(cannot("it is no plain file"));
    }
    write_atomically(&target, |file: &mut dyn Write| file.write_all(text.as_bytes()))
        .map_err(|error| cannot(&error.to_string()))
}
