//! Any value that a profile accepts runs in bounded memory and disk.

use std::fs;
use std::process::Command;
use std::time::Instant;

use rocecheck_core::profile::keys::{self, Shape};
use rocecheck_core::record::{SkipKind, Verdict};
use rstest::rstest;
use tempfile::TempDir;

use crate::support::Ended;

/// Runs the cases of `filters` on the model with `setting` in the profile, and with 1.5 GB of address space.
fn capped(setting: &str, filters: &str) -> Ended {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("p.toml"), format!("format = 1\n{setting}")).unwrap();
    let script =
        format!("ulimit -v 1464843; exec \"$0\" run --testbed model --profile p.toml --out run {filters}");
    let output = Command::new("sh")
        .args(["-c", &script, env!("CARGO_BIN_EXE_rocecheck")])
        .current_dir(&folder)
        .output();
    Ended::new(output.unwrap(), folder)
}

#[rstest]
#[case("dcqcn.monitor_period = '1s'", "dcqcn::rate_reduction", "lower `dcqcn.monitor_period`, which is 1 s")]
#[case("buffer.xoff = '1GB'", "buffer::incast_lossless", "lower `buffer.xoff`, which is 1 GB")]
#[case("watchdog.poll = '600s'", "watchdog::fires", "lower `watchdog.poll`, which is 600 s")]
fn a_case_beyond_the_limit_is_skipped_and_names_the_key(
    #[case] setting: &str,
    #[case] id: &str,
    #[case] fix: &str,
) {
    let cases = capped(setting, id).results().devices.into_iter().flat_map(|device| device.cases);
    let skipped: Vec<_> = cases.filter(|case| case.skip == Some(SkipKind::LabLacks)).collect();
    assert!(skipped.len() == 1 && skipped[0].reason.contains(fix), "{skipped:?}");
}

#[test]
#[ignore = "takes minutes; ci/nightly runs it"]
fn both_ends_of_every_range_give_verdicts_or_a_refusal_that_names_the_key() {
    for key in keys::ALL {
        let ends = match key.shape {
            Shape::Number(_, least, most) => [least, most].map(|end| end.to_string()),
            Shape::Whole(most) => [0, most].map(|end| end.to_string()),
            Shape::List(most) => [Vec::new(), (0..=most).collect()].map(|list| format!("{list:?}")),
            Shape::Word(words) => [words[0], words[words.len() - 1]].map(|word| format!("{word:?}")),
            Shape::Flag => [false, true].map(|flag| flag.to_string()),
        };
        for setting in ends.map(|end| format!("{} = {end}", key.name)) {
            let (start, ended) = (Instant::now(), capped(&setting, ""));
            eprintln!("{setting}: exit code {} after {:.1?}", ended.code, start.elapsed());
            if ended.code == 2 {
                assert!(
                    ended.stdout.is_empty() && ended.stderr.contains(key.name),
                    "{setting}: {}",
                    ended.stderr
                );
                continue;
            }
            for case in ended.results().devices.iter().flat_map(|device| &device.cases) {
                let is_nameless = case.reason.contains("exceed its limit") && !case.reason.contains(key.name);
                assert!(case.verdict != Verdict::Error && !is_nameless, "{setting}: {case:?}");
            }
        }
    }
}
