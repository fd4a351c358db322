//! What the top of a page says, and what its filters do.

use std::fs;

use rocecheck_core::record::{DeviceResult, ErrorKind, Verdict};

use crate::browser::Browser;
use crate::report_changed;
use crate::support::{Ended, command, run};

const NIC: &str = "reference-nic/report.html";

/// The classes and the text of the banner of `page`.
fn banner(browser: &mut Browser, ended: &Ended, page: &str) -> String {
    assert_eq!(browser.open(&ended.path(page)), [""; 0]);
    browser.each(".banner", "e.className + ' ' + e.innerText.replace(/\\s+/g, ' ')").remove(0)
}

#[track_caller]
fn says(text: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| text.contains(part)), "{parts:?} in {text}");
}

#[test]
fn the_pages_tell_the_truth_at_a_glance() {
    let browser = &mut Browser::start();
    what_was_selected_and_covered(browser);
    failed_devices_come_first(browser);
    a_waived_failure_is_not_red(browser);
    an_interruption_is_told_once(browser);
    filters_hide_any_case_and_say_when_none_is_left(browser);
    a_comparison_leads_with_the_firmware_and_the_failures(browser);
}

fn what_was_selected_and_covered(browser: &mut Browser) {
    let ended =
        run("--testbed model --instruments hardware cnp::format pfc::zero roce::stable_source").expect(3);
    let selected = format!("3 of {} cases selected", ended.results().selectable);
    says(&banner(browser, &ended, NIC), &[&selected, "Tested: pfc, cnp", "Not tested: roce"]);
    says(&banner(browser, &ended, "index.html"), &[&selected, "not tested for roce"]);
    let all = run("--testbed model --device reference-nic").expect(0);
    assert!(!banner(browser, &all, NIC).contains("selected"));
    let text = browser.each("main", "e.textContent").remove(0);
    assert!(!text.contains('`'), "{text}");
    says(&text, &["dcbx.willing = false, and a device that is set so too"]);
    browser.emulate(360, "screen", "light");
    let broken =
        "e.getClientRects().length > 1 || e.offsetHeight > 2 * parseFloat(getComputedStyle(e).fontSize)";
    assert!(
        browser
            .each("#profile .id, .word, summary code", &format!("({broken}) ? e.textContent : ''"))
            .concat()
            .is_empty()
    );
    browser.emulate(1280, "screen", "light");
}

fn failed_devices_come_first(browser: &mut Browser) {
    let ended = report_changed("", |run, _| {
        let failing = run.devices[0].clone();
        let nic = |number: usize| {
            let mut device = DeviceResult { name: format!("nic-{number}"), ..failing.clone() };
            device.facts.insert("Firmware".into(), if number <= 12 { "22.1" } else { "22.2" }.into());
            device.cases.retain(|case| number == 29 || case.verdict >= Verdict::Pass);
            device
        };
        run.devices = (1..=32).map(nic).collect();
    });
    says(
        &banner(browser, &ended, "index.html"),
        &["banner fail", "1 of 32 devices failed", "nic-29: failed in cnp::class"],
    );
    assert_eq!(browser.each("tbody th a", "e.textContent")[0], "nic-29");
    assert_eq!(browser.each("#odd li", "e.textContent.includes('firmware')"), ["false", "true"]);
}

fn a_waived_failure_is_not_red(browser: &mut Browser) {
    let ended = report_changed("--waivers known.toml", |run, folder| {
        run.devices[0].cases.retain(|case| case.verdict != Verdict::Inconclusive);
        let known = "format = 1\n[[waiver]]\ncase = 'cnp::class'\nreason = 'Known.'\nexpires = 2999-01-01";
        fs::write(folder.join("known.toml"), known).unwrap();
    });
    let ended = ended.expect(0);
    says(&banner(browser, &ended, NIC), &["banner waived", "Waived", "1 waived"]);
    says(&banner(browser, &ended, "index.html"), &["banner waived", "reference-nic: waived in cnp::class"]);
    assert_eq!(browser.each(".fail", "e.outerHTML"), [""; 0]);
}

fn an_interruption_is_told_once(browser: &mut Browser) {
    let ended = report_changed("", |run, _| {
        for case in run.devices[0].cases.iter_mut().filter(|case| case.suite() == "cnp") {
            // As the first release stored it.
            (case.verdict, case.trials) = (Verdict::Error, 0);
            case.reason = "The run ended before this case did. Run it again to get a verdict.".into();
        }
    });
    assert_eq!(ended.case("reference-nic", "cnp::class").error, Some(ErrorKind::Interrupted));
    says(&banner(browser, &ended, NIC), &["Interrupted", "The run ended before 9 of"]);
    let text = browser.each("main", "e.textContent").remove(0);
    assert!(
        !text.contains("broke") && text.matches("was interrupted").count() == 1 && text.contains("--resume"),
        "{text}"
    );
}

fn filters_hide_any_case_and_say_when_none_is_left(browser: &mut Browser) {
    banner(browser, &report_changed("", |_, _| {}), NIC);
    browser.each("#problems a", "e.textContent == 'cnp::class' && e.click()");
    let mut choose = |label: &str| {
        browser.each("label", &format!("e.textContent.trim().match(/{label}/) && e.click()"));
        browser.each(".case:target, .none", "e.offsetHeight > 0").join(" ")
    };
    assert_eq!(
        ["failed", "passed", "^pfc$", "failed"].map(&mut choose),
        ["false true", "false false", "false false", "true false"]
    );
}

fn a_comparison_leads_with_the_firmware_and_the_failures(browser: &mut Browser) {
    let before = report_changed("", |run, _| {
        run.devices[0].facts.insert("Firmware".into(), "22.1".into());
        run.devices[0].cases.iter_mut().for_each(|case| case.verdict = case.verdict.max(Verdict::Pass));
    });
    let after = report_changed("", |_, _| {});
    let page = after.path("changes.html");
    Ended::of(command("compare --html").args([&page, &before.path(""), &after.path("")])).expect(1);
    assert_eq!(browser.open(&page), [""; 0]);
    let headings = [
        "Regressed",
        "How the devices and their profiles differ",
        "Failures that are new or worse",
        "Passes that were lost",
    ];
    assert_eq!(browser.each("h2", "e.textContent")[..4], headings);
    says(&browser.each(".changes li", "e.textContent")[0], &["cnp::class", "must be 48", "before", "after"]);
    assert_eq!(crate::pages::broken_links(browser), [""; 0]);
}
