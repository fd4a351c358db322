//! Text and numbers that a user or a device could put into a record.

use rocecheck_core::profile::{Setting, Value};
use rocecheck_core::record::{Run, Untested, Verdict};
use rocecheck_core::text::{file_name, printable};
use rocecheck_reports::{Terminal, results_json, summary, table, write_all};
use rstest::rstest;

use crate::sample::{self, cases};
use crate::{parse, read, select, written};

/// A run with `text` in every string, and a case of each verdict.
fn run_saying(text: &str) -> Run {
    let mut all = Verdict::ALL.map(|verdict| cases::bare("", verdict, "")).to_vec();
    all.extend([cases::pause(0.8), cases::watchdog()]);
    let mut device = sample::device("", all);
    (device.alterations, device.provenance.real) = (vec![String::new()], vec![String::new()]);
    device.untested.push(Untested {
        name: text.into(),
        cases: vec![text.into()],
        reason: text.into(),
        waiver: None,
    });
    device.facts.insert(text.into(), String::new());
    device
        .profile
        .settings_mut()
        .insert(text.into(), Setting { value: Value::Word(text.into()), origin: text.into() });
    let mut json = serde_json::to_value(sample::run_of(vec![device])).unwrap();
    replace_strings(&mut json, text);
    serde_json::from_value(json).unwrap()
}

fn replace_strings(json: &mut serde_json::Value, text: &str) {
    let is_enum = |key: &str| ["verdict", "level", "kind", "unit", "style", "skip", "state"].contains(&key);
    match json {
        serde_json::Value::String(string) => *string = text.into(),
        serde_json::Value::Array(items) => items.iter_mut().for_each(|item| replace_strings(item, text)),
        serde_json::Value::Object(fields) => {
            fields
                .iter_mut()
                .filter(|(key, _)| !is_enum(key))
                .for_each(|(_, item)| replace_strings(item, text));
        }
        _ => {}
    }
}

/// The names of the elements and attributes that occur.
fn markup(text: &str) -> std::collections::BTreeSet<String> {
    let document = parse(text);
    let names = document.descendants().flat_map(|node| {
        let tag = node.tag_name().name();
        node.attributes().map(move |attribute| format!("{tag} {}", attribute.name())).chain([tag.to_owned()])
    });
    names.collect()
}

fn is_safe_to_print(text: &str) -> bool {
    text.split('\n').all(|line| printable(line) == line)
}

#[rstest]
fn text_stays_text(
    #[values(
        "<script>alert(1)</script>",
        "</title></style><img src=x>",
        "\" onclick=\"x' onclick='x",
        "]]><!-- &amp; &",
        "\0\x07\x08\r\n\t\x7f\u{85}\u{FFFF}",
        "\x1b[2J\x1b]0;title\x07\u{9b}31m\u{202E}",
        "../../outside",
        "javascript:alert(1)"
    )]
    text: &str,
) {
    let run = run_saying(text);
    let parent = tempfile::tempdir().unwrap();
    let folder = parent.path().join("a/run");
    write_all(&run, &folder).unwrap();
    assert_eq!(
        [parent.path(), &parent.path().join("a")].map(|path| path.read_dir().unwrap().count()),
        [1, 1]
    );

    let tame = written(&run_saying("tame"));
    let device = file_name(text);
    for file in ["index.html", "DEVICE/report.html", "DEVICE/junit.xml"] {
        let contents = read(&folder, &file.replace("DEVICE", &device));
        assert!(is_safe_to_print(&contents), "{file}");
        let expected = markup(&read(&tame, &file.replace("DEVICE", "tame")));
        assert_eq!(markup(&contents).difference(&expected).next(), None, "{file}");
        let document = parse(&contents);
        let shown = printable(text);
        assert!(
            document.descendants().filter_map(|node| node.text()).any(|text| text.contains(&shown)),
            "{file}"
        );
        for link in select(document.root(), "a").iter().flat_map(|link| link.attribute("href")) {
            let below = link.strip_prefix("../").unwrap_or(link);
            assert!(!below.contains(':') && !below.contains("..") && !below.starts_with('/'), "{link}");
        }
    }

    let terminal = Terminal { colour: false, width: 200 };
    for output in [summary(&run, terminal), table(&[text], [[text]], terminal)] {
        assert!(is_safe_to_print(&output) && output.contains(&printable(text)), "{output:?}");
    }
    let json = results_json(&run);
    assert!(is_safe_to_print(&json));
    assert_eq!(serde_json::from_str::<Run>(&json).unwrap().devices[0].name, text);
}

#[rstest]
fn any_number_gives_readable_files(
    #[values(f64::NAN, f64::INFINITY, f64::MAX, 1e19, -1.0, 5e-324)] number: f64,
) {
    let mut case = cases::pause(0.8);
    (case.wall_seconds, case.device_seconds) = (number, number);
    let measurement = &mut case.measurements[0];
    [measurement.value, measurement.uncertainty, measurement.min, measurement.max] = [Some(number); 4];
    let mut device = sample::device("nic", vec![case; 2]);
    device.profile.settings_mut().get_mut("cnp.interval").unwrap().value = Value::Number(number);
    device.profile.settings_mut().get_mut("qos.other_dscps").unwrap().value = Value::List(vec![number]);

    let folder = written(&sample::run_of(vec![device]));
    let run: Run = serde_json::from_str(&read(&folder, "results.json")).unwrap();
    assert_eq!(run.devices[0].count(Verdict::Fail), 2);
    assert_eq!(select(parse(&read(&folder, "nic/junit.xml")).root(), "failure").len(), 2);
    assert_eq!(select(parse(&read(&folder, "nic/report.html")).root(), "article").len(), 2);
}
