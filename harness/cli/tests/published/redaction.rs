//! Reports for publication.

use std::fs;
use std::process::Command;

use rocecheck_core::record::Run;

use crate::support::{Ended, command, files, run};
use crate::{output_of, read, report_changed};

const SECRETS: [&str; 7] = [
    "192.0.2.77",
    "2001:db8::77",
    "02:00:5e:10:00:77",
    "gpu77.dc.example.com",
    "ops@gpu78",
    "MT2207X77",
    "bluebird",
];

#[test]
fn no_address_is_left_and_no_verdict_or_number_changes() {
    let said = SECRETS.join(" and ");
    let private = report_changed("", |run, folder| {
        run.command = said.clone();
        for (device, name) in run.devices.iter_mut().zip(["192.0.2.77", "192.0.2.78"]) {
            device.name = name.into();
            device.profile.name = said.clone();
            device.provenance.real.push(said.clone());
            let facts =
                [("Firmware", "227.0.134.0"), ("Serial number", SECRETS[5]), (said.as_str(), said.as_str())];
            device.facts.extend(facts.map(|(name, value)| (name.into(), value.into())));
            for case in &mut device.cases {
                (case.reason, case.command, case.variant) = (said.clone(), said.clone(), said.clone());
                case.source = "IEEE 802.1Q 36.1.3.3".into();
                case.plots
                    .iter_mut()
                    .flat_map(|plot| &mut plot.series)
                    .for_each(|series| series.name = said.clone());
            }
        }
        let waiver =
            format!("case = 'cnp::class'\ndevice = '192.0.2.77'\nreason = '{said}'\nexpires = 2999-01-01");
        fs::write(folder.join("w.toml"), format!("format = 1\n[[waiver]]\n{waiver}")).unwrap();
    });
    let options = command("redact run --out public --hide BlueBird --waivers w.toml")
        .current_dir(&private.folder)
        .output();
    let (public, output) = (private.folder.path().join("public"), options.unwrap());
    assert!(output.status.success());

    let files = output_of(Command::new("find").arg(&public).args(["-type", "f"]));
    let all =
        files.lines().map(read).collect::<String>() + &files + &String::from_utf8(output.stdout).unwrap();
    for secret in SECRETS {
        assert!(read(private.path("results.json")).contains(secret) && !all.contains(secret), "{secret}");
    }
    assert!(
        ["227.0.134.0", "36.1.3.3", "replaced by aliases", "1 failure waived"]
            .iter()
            .all(|kept| all.contains(kept))
    );
    let findings = |run: &Run| {
        let cases = run.devices.iter().flat_map(|device| &device.cases);
        cases.map(|case| (case.id.clone(), case.verdict, case.measurements.clone())).collect::<Vec<_>>()
    };
    let redacted: Run = serde_json::from_str(&read(public.join("results.json"))).unwrap();
    assert_eq!(findings(&redacted), findings(&private.results()));
    assert_ne!(redacted.devices[0].name, redacted.devices[1].name);
}

#[test]
fn one_device_goes_out_with_its_captures_or_without() {
    let private = run("--testbed model qos::class_survives_switch cnp::class").expect(0);
    let names = |options: &str| {
        let public =
            Ended::of(command(&format!("redact --out run {options}")).arg(private.path(""))).expect(0);
        let (results, all) = (public.results(), files(public.path("")));
        let evidence =
            results.devices.iter().flat_map(|device| &device.cases).flat_map(|case| &case.evidence);
        assert!(evidence.eq(all.keys().filter(|name| name.ends_with(".pcapng"))));
        all.into_keys().collect::<Vec<_>>()
    };
    let reports =
        ["index.html", "reference-nic/junit.xml", "reference-nic/report.html", "results.json", "summary.md"];
    assert_eq!(names("--device reference-nic --no-captures"), reports);
    let mut more = names("--device reference-nic");
    more.retain(|name| !reports.contains(&name.as_str()));
    assert_eq!(more, ["reference-nic/evidence/cnp.class.ipv4/trial-01-tester.pcapng"]);
}

/// No field is redacted by its key, so a name that is one can only be found by the search.
#[test]
fn a_name_that_is_left_stops_the_copy() {
    let private = report_changed("", |run, _| {
        run.devices[0].facts.insert("Host".into(), "gpu77".into());
        run.devices[0].profile.refused.insert("of.gpu77".into(), "unknown".into());
    });
    let ended = Ended::of(command("redact --out run").arg(private.path(""))).expect(2);
    assert!(ended.stderr.contains("results.json would still hold `gpu77`"), "{}", ended.stderr);
    assert!(ended.stdout.is_empty() && files(ended.path("")).is_empty());
}

#[test]
fn a_host_that_is_named_like_a_word_of_the_reports_stops_nothing() {
    let private = report_changed("", |run, _| {
        for (device, host) in run.devices.iter_mut().zip(["pause", "h100"]) {
            device.facts.insert("Host".into(), host.into());
        }
    });
    let public = Ended::of(command("redact --out run").arg(private.path(""))).expect(0).results();
    let [one, other] = [0, 1].map(|device| &public.devices[device].facts["Host"]);
    assert!(one.starts_with("[host-") && other.starts_with("[host-") && one != other, "{one}, {other}");
}
