//! Runs the commands of the README and the manual.
//!
//! The `sh` blocks of one page run in order in a scratch folder, which holds the files of `docs/examples` and
//! a link to `ci`. A comment at the end of a command may say `exit N`, `needs hardware` or `takes minutes`.
//! What takes minutes, and what builds or installs, is a test of its own that `ci/test --slow` runs.

use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};
use std::{env, fs};

use clap::Parser;
use libtest_mimic::{Arguments, Failed, Trial};
use tempfile::TempDir;

const PROGRAM: &str = env!("CARGO_BIN_EXE_rocecheck");

/// When a command runs.
#[derive(Clone, Copy, PartialEq)]
enum When {
    Always,
    /// With `ci/test --slow`, after the commands above it.
    Slow,
    /// With `ci/test --slow`, in the checkout.
    Build,
    /// It needs hardware, or it is `ci/test`, which is what runs this.
    Never,
}

#[derive(Clone)]
struct Step {
    /// The page and the line.
    place: String,
    text: String,
    words: Vec<String>,
    code: i32,
    when: When,
}

impl Step {
    fn new(place: String, text: String) -> Result<Self, String> {
        let words =
            shlex::split(&text.replace("\\\n", " ")).ok_or(format!("{place}: a quote is not closed"))?;
        let comment = text.rsplit_once(" # ").map_or("", |(_, comment)| comment);
        let code = comment.strip_prefix("exit ").map_or(Some(0), |rest| rest.get(..1)?.parse().ok());
        let when = match words.iter().find(|word| !word.contains('=')).map(String::as_str) {
            _ if comment.starts_with("needs hardware") => When::Never,
            Some("ci/test") => When::Never,
            Some("cargo" | "sudo") => When::Build,
            _ if comment.contains("takes minutes") => When::Slow,
            _ => When::Always,
        };
        Ok(Self { code: code.ok_or(format!("{place}: write `# exit N`"))?, place, text, words, when })
    }

    fn boots_a_guest(&self) -> bool {
        // Options may also stand in a variable.
        let has =
            |word: &str| self.words.iter().flat_map(|found| found.split([' ', '='])).any(|part| part == word);
        let runs = self
            .words
            .windows(2)
            .any(|pair| pair[1] == "run" && ["rocecheck", "ci/job"].contains(&&*pair[0]));
        has("softroce")
            || has("ci/softroce")
            || (runs && !["model", "--lab", "--dry-run"].into_iter().any(has))
    }

    /// What can be checked without running it: the shell's syntax, the script's existence, the program's options.
    fn check(&self) -> Result<(), String> {
        let syntax = Command::new("bash")
            .args(["-n", "-c", &self.text])
            .output()
            .map_err(|error| error.to_string())?;
        if !syntax.status.success() {
            return Err(format!("{}: {}", self.place, String::from_utf8_lossy(&syntax.stderr)));
        }
        if self.words[0].starts_with("ci/") && !root().join(&self.words[0]).is_file() {
            return Err(format!("{}: there is no {}", self.place, self.words[0]));
        }
        let ends = |word: &String| word.starts_with(['|', '>', '<', '&', ';']) || word.starts_with("2>");
        for command in self.words.split(ends) {
            let command = command.strip_prefix(&["sudo".to_owned()]).unwrap_or(command);
            if command.first().is_some_and(|word| word == "rocecheck")
                && let Err(error) = rocecheck::arguments::Arguments::try_parse_from(command)
                && error.use_stderr()
            {
                return Err(format!("{}: {error}", self.place));
            }
        }
        Ok(())
    }

    fn run(&self, folder: &Path) -> Result<(), Failed> {
        let program = Path::new(PROGRAM);
        let path = format!("{}:{}", program.with_file_name("").display(), env::var("PATH")?);
        let installed = TempDir::new()?;
        // Many guests share a few cores here, and this is no test of speed.
        let is_impatient = self.boots_a_guest() && !self.text.contains("--guest-timeout");
        let command = self.text.rsplit_once(" # ").map_or(&*self.text, |(command, _)| command);
        let command = format!("{command}{}", if is_impatient { " --guest-timeout 900s" } else { "" });
        let output = Command::new("bash")
            .args(["-c", &command])
            .current_dir(folder)
            .envs([("PATH", path.as_str()), ("ROCECHECK", PROGRAM)])
            .env("CARGO_INSTALL_ROOT", installed.path())
            .env_remove("GITHUB_STEP_SUMMARY")
            .stdin(Stdio::null())
            .output()?;
        if output.status.code() == Some(self.code) {
            return Ok(());
        }
        let [out, err] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
        Err(format!(
            "{}: `{}` ended with {}, not {}\n{out}{err}",
            self.place, self.text, output.status, self.code
        )
        .into())
    }
}

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// The commands of a page. One outside an `sh` block would never be run, so it is an error.
fn steps(page: &str, text: &str) -> Result<Vec<Step>, String> {
    let (mut steps, mut fence, mut command) = (Vec::new(), None, String::new());
    for (line, number) in text.lines().zip(1..) {
        let (place, trimmed) = (format!("{page}:{number}"), line.trim());
        match (trimmed.strip_prefix("```"), fence) {
            (Some(_), Some(_)) => fence = None,
            (Some(language), None) => fence = Some(language),
            (None, Some("sh")) if command.is_empty() && (trimmed.is_empty() || trimmed.starts_with('#')) => {}
            (None, Some("sh")) => {
                command += trimmed;
                if trimmed.ends_with('\\') {
                    command.push('\n');
                } else {
                    steps.push(Step::new(place, std::mem::take(&mut command))?);
                }
            }
            (None, _) => {
                let is_code = matches!(fence, Some("" | "bash" | "shell" | "console"))
                    || (fence.is_none() && line.starts_with("    "));
                let start = trimmed.trim_start_matches("$ ");
                if is_code
                    && ["rocecheck ", "cargo ", "ci/", "sudo ", "ROCECHECK"]
                        .iter()
                        .any(|word| start.starts_with(word))
                {
                    return Err(format!("{place}: a command must stand in an sh block"));
                }
            }
        }
    }
    Ok(steps)
}

fn run_in_scratch(steps: &[Step]) -> Result<(), Failed> {
    let folder = TempDir::new()?;
    fs::create_dir(folder.path().join("docs"))?;
    for copy in [folder.path(), &folder.path().join("docs/examples")] {
        if !Command::new("cp").arg("-rT").args([&root().join("docs/examples"), copy]).status()?.success() {
            return Err("cannot copy docs/examples".into());
        }
    }
    std::os::unix::fs::symlink(root().join("ci"), folder.path().join("ci"))?;
    steps.iter().try_for_each(|step| step.run(folder.path()))
}

/// Every link to a file of the project leads to one.
fn check_links(page: &str, text: &str) -> Result<(), String> {
    let targets = text.split("](").skip(1).filter_map(|rest| rest.split([')', '#']).next());
    let broken =
        |target: &&str| !target.contains("://") && !root().join(page).with_file_name(target).exists();
    targets
        .filter(|target| !target.is_empty())
        .find(broken)
        .map_or(Ok(()), |target| Err(format!("{page}: there is no {target}")))
}

fn trials(page: String) -> Vec<Trial> {
    let text = fs::read_to_string(root().join(&page)).unwrap();
    let found = steps(&page, &text);
    let chosen = |times: &[When]| -> Vec<Step> {
        found.iter().flatten().filter(|step| times.contains(&step.when)).cloned().collect()
    };
    let name = |group: &str, steps: &[Step]| {
        format!("{}{group}::{page}", if steps.iter().any(Step::boots_a_guest) { "guest::" } else { "" })
    };
    let mut trials = Vec::new();
    for (group, times) in [("runs", &[When::Always][..]), ("slow", &[When::Always, When::Slow])] {
        let steps = chosen(times);
        if steps.iter().any(|step| Some(&step.when) == times.last()) {
            trials.push(
                Trial::test(name(group, &steps), move || run_in_scratch(&steps))
                    .with_ignored_flag(group == "slow"),
            );
        }
    }
    for step in chosen(&[When::Build]) {
        trials.push(
            Trial::test(format!("builds::{}", step.place), move || step.run(&root())).with_ignored_flag(true),
        );
    }
    trials.push(Trial::test(format!("is_well_formed::{page}"), move || {
        check_links(&page, &text)?;
        Ok(found?.iter().try_for_each(Step::check)?)
    }));
    trials
}

/// The checks above are shown to fail.
fn a_wrong_page_is_caught() -> Result<(), Failed> {
    let tried = |text: &str| -> Result<(), Failed> {
        let steps = steps("page", text)?;
        check_links("README.md", text)?;
        steps.iter().try_for_each(Step::check)?;
        run_in_scratch(&steps.into_iter().filter(|step| step.when == When::Always).collect::<Vec<_>>())
    };
    tried("[a](LICENSE)\n```sh\nrocecheck list \\\n  nothing-like-it # exit 2\nfalse # needs hardware\n```")?;
    for wrong in [
        "    rocecheck list",
        "[a](docs/absent.md)",
        "```sh\nrocecheck list nothing-like-it\n```",
        "```sh\nrocecheck list # exit 1\n```",
        "```sh\nrocecheck list --no-such-flag # needs hardware\n```",
        "```sh\nci/absent # needs hardware\n```",
    ] {
        tried(wrong).err().ok_or(format!("{wrong:?} was accepted"))?;
    }
    Ok(())
}

fn main() -> ExitCode {
    let names = fs::read_dir(root().join("docs")).unwrap().map(|entry| entry.unwrap().file_name());
    let mut pages: Vec<_> =
        names.map(|name| format!("docs/{}", name.display())).filter(|name| name.ends_with(".md")).collect();
    pages.sort();
    let mut all: Vec<_> =
        ["README.md".into(), "CHANGELOG.md".into()].into_iter().chain(pages).flat_map(trials).collect();
    all.push(Trial::test("a_wrong_page_is_caught", a_wrong_page_is_caught));
    libtest_mimic::run(&Arguments::from_args(), all).exit_code()
}
