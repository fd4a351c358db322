//! JUnit, Markdown and the JSON Schemas, read by junitparser, cmark-gfm and jsonschema.

use std::fs;
use std::process::Command;

use rocecheck_core::profile::BUILT_IN;
use rocecheck_core::record::Verdict;
use rocecheck_core::text::{file_name, printable};
use rocecheck_testkit::needs;
use serde_json::{Value, json};

use crate::support::{project_file, rocecheck, run};
use crate::{HOSTILE, hostile_run, output_of, read, report_changed};

/// Debian's, for which its packages are installed.
const PYTHON: &str = "/usr/bin/python3";

const READ_JUNIT: &str = "
import json, sys
from junitparser import JUnitXml
def read(path):
    (suite,) = JUnitXml.fromfile(path)
    results = [result for case in suite for result in case.result]
    kinds = [type(result).__name__ for result in results]
    return dict(name=suite.name, messages=[result.message for result in results],
                stated=[suite.tests, suite.failures, suite.errors, suite.skipped],
                counted=[len(list(suite))] + [kinds.count(kind) for kind in ('Failure', 'Error', 'Skipped')])
print(json.dumps([read(path) for path in sys.argv[1:]]))";

const VALIDATE: &str = "
import json, sys, jsonschema
schema, documents = json.load(open(sys.argv[1]))
validator = jsonschema.validators.validator_for(schema)
validator.check_schema(schema)
print(json.dumps([[error.message[:200] for error in validator(schema).iter_errors(one)] for one in documents]))";

#[test]
fn junit_has_the_counts_of_the_json() {
    for ended in [hostile_run(), report_changed("", |_, _| {})] {
        let devices = ended.results().devices;
        let files = devices.iter().map(|device| ended.path(&file_name(&device.name)).join("junit.xml"));
        let suites: Vec<Value> =
            serde_json::from_str(&output_of(Command::new(PYTHON).args(["-c", READ_JUNIT]).args(files)))
                .unwrap();
        assert_eq!(suites.len(), devices.len());
        for (device, suite) in devices.iter().zip(suites) {
            let waived = device.cases.iter().filter(|case| case.is_waived()).count();
            assert_eq!(waived, usize::from(device.name == HOSTILE[4]));
            let counts = json!([
                device.cases.len(),
                device.count(Verdict::Fail) - waived,
                device.count(Verdict::Error) + device.count(Verdict::Inconclusive),
                device.count(Verdict::Skipped) + waived,
            ]);
            assert_eq!([&suite["stated"], &suite["counted"]], [&counts; 2], "{:?}", device.name);
            assert_eq!(suite["name"], printable(&device.name));
            let unpassed = device.cases.iter().filter(|case| case.verdict != Verdict::Pass);
            for (case, message) in unpassed.zip(suite["messages"].as_array().unwrap()) {
                assert!(message.as_str().unwrap().starts_with(&printable(&case.reason)), "{message}");
            }
        }
    }
}

#[needs(junit_schema)]
#[test]
fn junit_fits_the_schema_of_the_xunit_plugin() {
    for ended in
        [hostile_run(), run("--testbed model --quick --instruments hardware buffer:: cnp::").expect(3)]
    {
        let devices = ended.results().devices;
        let files = devices.iter().map(|device| ended.path(&file_name(&device.name)).join("junit.xml"));
        let schema = project_file("../shared/data/schemas/junit-10.xsd");
        output_of(Command::new("xmllint").args(["--noout", "--schema"]).arg(schema).args(files));
    }
}

#[test]
fn hostile_text_stays_text_in_markdown_and_in_file_names() {
    let ended = hostile_run();
    let extensions = ["table", "autolink", "strikethrough"].into_iter().flat_map(|name| ["-e", name]);
    let html =
        output_of(Command::new("cmark-gfm").arg("--unsafe").args(extensions).arg(ended.path("summary.md")));
    for tag in html.split('<').skip(1).map(|rest| rest.trim_start_matches('/').split_once('>').unwrap().0) {
        assert!(["h2", "p", "table", "thead", "tbody", "tr", "th", "td"].contains(&tag), "{tag}");
    }
    for text in HOSTILE {
        let cell = printable(text)
            .replace('&', "&amp;")
            .replace('<', "&lt;")
            .replace('>', "&gt;")
            .replace('"', "&quot;");
        assert!(html.contains(&format!("<td>{cell}</td>")), "{cell} is not in {html}");
    }
    assert_eq!(fs::read_dir(&ended.folder).unwrap().count(), 2, "only the run and the waivers");
    let pages = fs::read_dir(ended.path(""))
        .unwrap()
        .filter(|entry| entry.as_ref().unwrap().path().join("report.html").is_file());
    assert_eq!(pages.count(), HOSTILE.len());
}

fn from_toml(text: &str) -> Value {
    fn convert(value: toml::Value) -> Value {
        match value {
            toml::Value::Datetime(date) => date.to_string().into(),
            toml::Value::Array(items) => items.into_iter().map(convert).collect(),
            toml::Value::Table(table) => {
                table.into_iter().map(|(key, value)| (key, convert(value))).collect()
            }
            plain => json!(plain),
        }
    }
    convert(toml::Value::Table(text.parse().unwrap()))
}

/// The schema of `kind` accepts each of `good`, and refuses the first of them after each of `mistakes`.
#[track_caller]
fn check_schema(kind: &str, good: Vec<Value>, mistakes: &[fn(&mut Value)]) {
    let schema = rocecheck(&format!("generate schema {kind}")).expect(0);
    let bad = mistakes.iter().map(|mistake| {
        let mut document = good[0].clone();
        mistake(&mut document);
        document
    });
    let documents: Vec<_> = good.iter().cloned().chain(bad).collect();
    let input = schema.folder.path().join("input.json");
    fs::write(&input, format!("[{}, {}]", schema.stdout, json!(documents))).unwrap();
    let errors: Vec<Vec<String>> =
        serde_json::from_str(&output_of(Command::new(PYTHON).args(["-c", VALIDATE]).arg(input))).unwrap();
    let (of_good, of_bad) = errors.split_at(good.len());
    assert!(of_good.iter().all(Vec::is_empty), "{of_good:?}");
    assert!(of_bad.len() == mistakes.len() && !of_bad.iter().any(Vec::is_empty), "{of_bad:?}");
}

#[test]
fn the_schema_of_results_fits() {
    let runs = [hostile_run(), run("--testbed model --speed 25G --quick").expect(0)];
    check_schema(
        "results",
        runs.iter().map(|ended| serde_json::from_str(&read(ended.path("results.json"))).unwrap()).collect(),
        &[
            |run| run["devices"][0]["cases"][0]["verdict"] = "fine".into(),
            |run| run["devices"][0]["cases"][0]["measurements"][0]["unit"] = "inches".into(),
            |run| drop(run.as_object_mut().unwrap().remove("format")),
        ],
    );
}

#[test]
fn the_schema_of_profiles_fits() {
    let example = read(project_file("docs/examples/strict.toml"));
    check_schema(
        "profile",
        [example.as_str()].into_iter().chain(BUILT_IN.iter().map(|(_, text)| *text)).map(from_toml).collect(),
        &[
            |profile| profile["cnp"]["intreval"] = "50us".into(),
            |profile| profile["cnp"]["interval"] = 50.into(),
            |profile| profile["qos"]["priority"] = 8.into(),
            |profile| profile["extends"] = "losless".into(),
        ],
    );
}

#[test]
fn the_schema_of_waivers_fits() {
    check_schema(
        "waivers",
        vec![from_toml(&read(project_file("docs/examples/waivers.toml")))],
        &[
            |file| file["waiver"][0]["case"] = "cnp::".into(),
            |file| file["waiver"][0]["expires"] = "soon".into(),
        ],
    );
}

#[test]
fn the_schema_of_lab_files_fits() {
    let example = |name| from_toml(&read(project_file(&format!("docs/examples/{name}.toml"))));
    check_schema(
        "lab",
        ["back-to-back", "switched"].map(example).into(),
        &[|lab| lab["hots"] = json!([]), |lab| lab["format"] = 2.into()],
    );
}
