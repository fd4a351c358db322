//! Running tests and programs against the stand-in verbs library of `verbs.c`.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::OnceLock;
use std::{env, fs};

/// The name of its only device.
pub const DEVICE: &str = "standin0";
const SOURCE: &str = include_str!("verbs.c");
const LIBRARY: &str = "libibverbs.so.1";
const LACKS: &str = "STAND_IN_LACKS";

/// The folder that holds the library, beside the running program. It is compiled once for each source.
fn folder() -> &'static Path {
    static FOLDER: OnceLock<PathBuf> = OnceLock::new();
    FOLDER.get_or_init(|| {
        let mut hasher = DefaultHasher::new();
        SOURCE.hash(&mut hasher);
        let folder = env::current_exe().unwrap().with_file_name(format!("stand-in-{:x}", hasher.finish()));
        if !folder.join(LIBRARY).exists() {
            fs::create_dir_all(&folder).unwrap();
            let partial = folder.join(std::process::id().to_string());
            let mut compiler = Command::new("cc");
            compiler
                .args(["-O2", "-Wall", "-shared", "-fPIC", "-Wl,-Bsymbolic", "-xc", "-", "-o"])
                .arg(&partial);
            let mut compiler = compiler.stdin(Stdio::piped()).spawn().expect("cc is needed");
            compiler.stdin.take().unwrap().write_all(SOURCE.as_bytes()).unwrap();
            assert!(compiler.wait().unwrap().success(), "the stand-in needs libibverbs-dev");
            fs::rename(partial, folder.join(LIBRARY)).unwrap();
        }
        folder
    })
}

/// Makes `command` meet the stand-in, without what `lacks` names. `bindings` is `rdma_shim::BINDINGS`.
pub fn load<'a>(command: &'a mut Command, bindings: &str, lacks: &str) -> &'a mut Command {
    match bindings {
        // The program is linked to the real library, and so is librdmacm, so that one must load too.
        "rdma-sys" => command.env("LD_PRELOAD", folder().join(LIBRARY)),
        _ => command.env("LD_LIBRARY_PATH", folder()),
    }
    .env(LACKS, lacks)
}

/// Whether the calling test has the stand-in. If not, the test has just passed in a process that has.
pub fn entered(bindings: &str, lacks: &str) -> bool {
    if env::var_os(LACKS).is_some() {
        return true;
    }
    let mut again = Command::new(env::current_exe().unwrap());
    again.args(["--exact", std::thread::current().name().unwrap(), "--nocapture"]);
    let output = load(&mut again, bindings, lacks).output().unwrap();
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success() && said.contains("1 passed"), "{}\n{said}", output.status);
    false
}
