//! `junit.xml`.

use rocecheck_core::record::{Run, Verdict};
use roxmltree::Node;
use rstest::rstest;

use crate::sample::{self, cases};
use crate::{device_file, parse, read, select, written};

fn property<'a>(root: Node<'a, 'a>, name: &str) -> Option<&'a str> {
    select(root, "property").into_iter().find(|node| node.attribute("name") == Some(name))?.attribute("value")
}

#[test]
fn attributes_and_elements_agree_with_the_json() {
    let folder = written(&sample::mixed());
    let run: Run = serde_json::from_str(&read(&folder, "results.json")).unwrap();
    assert_eq!(run.devices.len(), 3);
    for device in &run.devices {
        let xml = read(&folder, &format!("{}/junit.xml", device.name));
        let document = parse(&xml);
        let counts = [
            ("tests", "testcase", device.cases.len()),
            ("failures", "failure", device.count(Verdict::Fail)),
            ("errors", "error", device.count(Verdict::Error) + device.count(Verdict::Inconclusive)),
            ("skipped", "skipped", device.count(Verdict::Skipped)),
        ];
        for (attribute, element, count) in counts {
            assert_eq!(select(document.root(), element).len(), count, "{element}");
            let count = count.to_string();
            assert_eq!(select(document.root(), "testsuite")[0].attribute(attribute), Some(count.as_str()));
            let of_root = Some(count.as_str()).filter(|_| attribute != "skipped");
            assert_eq!(document.root_element().attribute(attribute), of_root, "{attribute}");
        }
    }
}

#[rstest]
#[case(Verdict::Fail, "failure", Some("fail"))]
#[case(Verdict::Error, "error", Some("error"))]
#[case(Verdict::Inconclusive, "error", Some("inconclusive"))]
#[case(Verdict::Skipped, "skipped", Some("not_claimed"))]
fn a_verdict_has_its_element(#[case] verdict: Verdict, #[case] element: &str, #[case] kind: Option<&str>) {
    let xml = device_file(sample::device("nic", vec![cases::bare("a::b", verdict, "Because.")]), "junit.xml");
    let document = parse(&xml);
    let node = select(document.root(), element)[0];
    assert_eq!((node.attribute("type"), node.attribute("message")), (kind, Some("Because.")));
}

#[test]
fn only_a_repeated_id_gets_its_variant() {
    let names = |device| {
        let xml = device_file(device, "junit.xml");
        let document = parse(&xml);
        let cases = select(document.root(), "testcase");
        cases.iter().map(|case| case.attribute("name").unwrap().to_owned()).collect::<Vec<_>>()
    };
    let id = "qos::traffic_class_sets_dscp";
    assert_eq!(names(sample::passing("nic"))[..2], [format!("{id} [ipv4]"), format!("{id} [ipv6]")]);
    assert_eq!(names(sample::failing("nic"))[0], id);
}

#[test]
fn measurements_and_provenance_are_properties() {
    let xml = device_file(sample::device("nic", vec![cases::pause(0.8)]), "junit.xml");
    let document = parse(&xml);
    let (suite, case) = (select(document.root(), "testsuite")[0], select(document.root(), "testcase")[0]);
    let parts = ["", ".uncertainty", ".min", ".max", ".unit"];
    let values =
        parts.map(|part| property(suite, &format!("pfc::pause_follows_quanta.pause_scale{part}")).unwrap());
    assert_eq!(values, ["0.8", "0.0012", "0.99", "1.01", "ratio"]);
    assert_eq!(property(suite, "pfc::pause_follows_quanta.response_time.min"), None);
    assert!(select(case, "properties").is_empty());
    assert_eq!((case.attribute("classname"), case.attribute("time")), (Some("nic.pfc"), Some("1.250")));

    let own = suite.first_element_child().unwrap();
    assert_eq!(property(own, "emulated"), Some("true"));
    assert_eq!(property(own, "provenance.real"), Some(""));
    assert_eq!(
        property(own, "provenance.emulated"),
        Some("PFC, CNP and DCQCN port logic; hosts, cable and clocks")
    );
    assert!(suite.attribute("timestamp").unwrap().starts_with("2026-01-31T12:00:00"));
}
