//! Reading a password from where the lab file says it is.

use std::fs::File;

use rocecheck_core::text::{decode, read_bounded};
use rocecheck_devices::switch::Secret;

/// The longest file that is taken for a password, in bytes.
const LONGEST: usize = 4096;

/// The first line of the variable or the file.
pub fn password(secret: &Secret) -> Result<String, String> {
    let text = match secret {
        Secret::Env(name) => {
            std::env::var(name).map_err(|_| format!("{secret} is not set; export the password in it"))?
        }
        Secret::File(path) => {
            let read = File::open(path).and_then(|file| read_bounded(file, LONGEST));
            let bytes = read.map_err(|error| {
                format!("cannot read {secret}: {error}; check the path and its permissions")
            })?;
            if bytes.len() > LONGEST {
                return Err(format!(
                    "{secret} is over {LONGEST} bytes; name one that holds only the password"
                ));
            }
            decode(&bytes)
        }
    };
    let line = text.lines().next().filter(|line| !line.is_empty());
    line.map(String::from).ok_or_else(|| format!("{secret} is empty; put the password on its first line"))
}
