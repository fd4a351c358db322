//! One damaged file of a run folder costs one case, in every command.

use std::fs;

use rocecheck_core::record::{CaseResult, ErrorKind, Run, Verdict};
use rocecheck_core::store::case_folder;
use rstest::rstest;
use serde_json::Value;
use tempfile::TempDir;

use crate::released::copy_of;
use crate::support::{Ended, copy, files, within};

const RUN: &str = "run --testbed model --device reference-nic cnp::class cnp::counters_match pfc::zero_resumes \
                   --fault cnp-wrong-dscp --profile mine.toml --waivers known.toml --out whole";
const WAIVERS: &str =
    "format = 1\n[[waiver]]\ncase = 'cnp::class'\nreason = 'Known.'\nexpires = 2999-01-01\n";

/// A change to the bytes of a file. `None` deletes it.
type Harm = fn(&[u8]) -> Option<Vec<u8>>;

fn cases(ended: &Ended) -> Vec<CaseResult> {
    let run: Run = serde_json::from_str(&ended.stdout).unwrap_or_else(|_| panic!("{}", ended.stderr));
    run.devices.into_iter().flat_map(|device| device.cases).collect()
}

fn verdicts(ended: &Ended) -> Vec<Verdict> {
    cases(ended).iter().map(|case| case.verdict).collect()
}

#[rstest]
#[case::emptied(|_: &[u8]| Some(Vec::new()))]
#[case::cut_in_half(|bytes: &[u8]| Some(bytes[..bytes.len() / 2].into()))]
#[case::deleted(|_: &[u8]| None)]
fn each_file_in_turn(#[case] harm: Harm) {
    let home = TempDir::new().unwrap();
    let rocecheck = |line: &str| within(&home, &format!("{line} --format json"));
    fs::write(home.path().join("mine.toml"), "format = 1\nextends = 'lossless'\npfc.tolerance = '2%'\n")
        .unwrap();
    fs::write(home.path().join("known.toml"), WAIVERS).unwrap();
    let whole = rocecheck(RUN).expect(0);
    assert_eq!(verdicts(&whole), [Verdict::Pass, Verdict::Fail, Verdict::Pass]);

    let all = files(home.path().join("whole"));
    assert!(all.len() > 15 && all.keys().any(|name| name.ends_with(".pcapng")));
    for (turn, (name, bytes)) in all.iter().enumerate() {
        let path = home.path().join(format!("{turn}/{name}"));
        copy(home.path().join("whole"), home.path().join(turn.to_string()));
        harm(bytes).map_or_else(|| fs::remove_file(&path), |bytes| fs::write(&path, bytes)).unwrap();
        let [report, again, redacted, compared, resumed] = [
            "report N",
            "report N --profile mine.toml --out N-again",
            "redact N --out N-public",
            "compare whole N",
            "run --resume N",
        ]
        .map(|line| rocecheck(&line.replace('N', &turn.to_string())));
        if name == "run.json" {
            for ended in [report, again, redacted, compared, resumed] {
                assert!(ended.expect(2).stderr.contains("run.json"));
            }
            continue;
        }

        let is_hit = |case: &CaseResult| name.starts_with(&(case_folder("reference-nic", case) + "/"));
        let expected: Vec<_> = cases(&whole)
            .iter()
            .map(|case| if is_hit(case) { Verdict::Error } else { case.verdict })
            .collect();
        let (costs_a_case, costs_waivers) = (expected.contains(&Verdict::Error), name == "waivers.toml");
        assert_eq!([&report, &again, &redacted].map(verdicts), [(); 3].map(|()| expected.clone()), "{name}");
        let code = if costs_a_case || costs_waivers { 2 } else { 0 };
        assert_eq!([report.code, again.code, redacted.code], [code, code, 0], "{name}");
        assert_eq!(report.stderr.contains("waivers.toml is damaged or missing"), costs_waivers);
        for case in cases(&report).iter().filter(|case| is_hit(case)) {
            assert!(case.error == Some(ErrorKind::Damaged) && case.reason.starts_with(name), "{case:?}");
        }

        let comparison: Value = serde_json::from_str(&compared.stdout).unwrap();
        let lost = usize::from(costs_a_case);
        assert_eq!((compared.code, &comparison["compared"]), (3 * lost as i32, &(3 - lost).into()), "{name}");
        assert_eq!(
            (verdicts(&resumed), resumed.code),
            (verdicts(&whole), 2 * i32::from(costs_waivers)),
            "{name}"
        );
        if !costs_waivers {
            assert!(files(home.path().join(turn.to_string())).keys().eq(all.keys()), "{name}");
            assert_eq!(verdicts(&rocecheck(&format!("report {turn}")).expect(0)), verdicts(&whole));
        }
    }
}

/// The first release stored no checksums, and a capture that ends between two blocks is a valid file.
#[test]
fn an_old_capture_that_is_cut_after_any_frame_changes_no_verdict_but_to_an_error() {
    let run = copy_of("1-every-suite");
    let judged = |turn: usize| {
        let line = format!("report {} --profile standards --format json --out {turn}", run.path().display());
        verdicts(&within(TempDir::new().unwrap(), &line))
    };
    let (whole, mut errors) = (judged(0), 0);
    for (turn, (name, bytes)) in files(&run).iter().filter(|(name, _)| name.ends_with(".pcapng")).enumerate()
    {
        let next = |&at: &usize| Some(at + u32::from_le_bytes(*bytes.get(at + 4..)?.first_chunk()?) as usize);
        let ends: Vec<usize> = std::iter::successors(Some(0), next).skip(2).collect();
        fs::write(run.path().join(name), &bytes[..ends[ends.len() / 2 - usize::from(ends.len() == 2)]])
            .unwrap();
        for (before, after) in whole.iter().zip(judged(turn)) {
            assert!(*before == after || after == Verdict::Error, "{name}: {before} became {after}");
            errors += usize::from(*before != after);
        }
        fs::write(run.path().join(name), bytes).unwrap();
    }
    assert!(errors > 0);
}
