//! The pages, in a browser.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use rocecheck_core::record::{DeviceResult, Verdict};
use rocecheck_core::text::{file_name, printable};

use crate::browser::Browser;
use crate::support::{Ended, command, run};
use crate::{HOSTILE, MIXED, hostile_run, output_of, read};

/// The least contrast of any text with what lies behind it, as WCAG computes it.
const LEAST_CONTRAST: &str = "{
    const light = colour => {
        const scale = colour.startsWith('color') ? 1 : 255;
        const [r, g, b] = colour.match(/[\\d.]+/g).map(part => part / scale)
            .map(part => part <= 0.04045 ? part / 12.92 : ((part + 0.055) / 1.055) ** 2.4);
        return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
    };
    const behind = e => (colour => colour == 'rgba(0, 0, 0, 0)' ? behind(e.parentElement) : colour)
        (getComputedStyle(e).backgroundColor);
    const hasText = e => [...e.childNodes].some(node => node.nodeType == 3 && node.data.trim());
    const ink = e => getComputedStyle(e)[e instanceof SVGElement ? 'fill' : 'color'];
    Math.min(...[...document.querySelectorAll('body *')].filter(hasText).map(e => {
        const [one, other] = [light(ink(e)), light(behind(e))];
        return Math.max(one, other) / Math.min(one, other);
    }))
}";

/// One browser serves all the checks, as it takes longer to start than they take.
#[test]
fn a_browser_shows_the_reports() {
    let browser = &mut Browser::start();
    the_checks_catch_a_broken_page(browser);
    hostile_text_stays_text(browser);

    let good = run("--testbed model --speed 50G cnp::").expect(0);
    let (ended, folder) = moved_by_zip(&good);
    let device_page = |device: &DeviceResult| folder.join(file_name(&device.name)).join("report.html");
    let devices = ended.results().devices;
    for page in
        devices.iter().map(device_page).chain(["index.html", "changes.html"].map(|name| folder.join(name)))
    {
        assert_eq!(browser.open(&page), [""; 0], "{}", page.display());
        assert_eq!(broken_links(browser), [""; 0], "{}", page.display());
        it_is_readable_everywhere(browser, &page);
    }
    browser.open(&device_page(&devices[0]));
    the_filters_work(browser, &devices[0]);
}

/// A run that was zipped, unpacked elsewhere, and rendered and compared there.
fn moved_by_zip(good: &Ended) -> (Ended, PathBuf) {
    let ended = run(MIXED).expect(1);
    let home = ended.folder.path();
    output_of(Command::new("zip").args(["-qr", "run.zip", "run", "-x", "*.html"]).current_dir(home));
    output_of(Command::new("unzip").args(["-q", "run.zip", "-d", "elsewhere"]).current_dir(home));
    let packed = Ended::of(command("report").arg(home.join("run.zip"))).expect(2);
    assert!(packed.stderr.contains("unpack an archive first"), "{}", packed.stderr);

    let folder = home.join("elsewhere/run");
    Ended::of(command("report").arg(&folder)).expect(1);
    assert_eq!(read(folder.join("reference-nic/report.html")), read(ended.path("reference-nic/report.html")));
    Ended::of(command("compare --html").args([&folder.join("changes.html"), &good.path(""), &folder]))
        .expect(1);
    (ended, folder)
}

pub fn broken_links(browser: &mut Browser) -> Vec<String> {
    let resolves = |link: &String| {
        let (file, id) = link.split_once('#').unwrap_or((link, ""));
        let path = Path::new(file.strip_prefix("file://").unwrap_or_default());
        path.is_file() && (id.is_empty() || read(path).contains(&format!(" id=\"{id}\"")))
    };
    browser.each("a", "decodeURI(e.href)").into_iter().filter(|link| !resolves(link)).collect()
}

fn the_checks_catch_a_broken_page(browser: &mut Browser) {
    let folder = tempfile::tempdir().unwrap();
    let page = folder.path().join("broken.html");
    let html = "<body style='background: #fff; color: #ccc'><img src=absent.png><script>absent()</script>\
                <a href=absent.html>a</a><a href=#absent>b</a><a href=broken.html>c</a>d<p>e";
    fs::write(&page, html).unwrap();
    let trouble = browser.open(&page).concat();
    assert!(trouble.contains("requestWillBeSent") && trouble.contains("exceptionThrown"), "{trouble}");
    assert_eq!(broken_links(browser).len(), 2);
    assert!(browser.evaluate(LEAST_CONTRAST).as_f64().unwrap() < 2.0);
}

fn hostile_text_stays_text(browser: &mut Browser) {
    let ended = hostile_run();
    let pages = HOSTILE.map(|text| (ended.path(&file_name(text)).join("report.html"), text));
    for (page, text) in pages.into_iter().chain([(ended.path("index.html"), HOSTILE[0])]) {
        assert_eq!(browser.open(&page), [""; 0], "{text:?}");
        assert_eq!(browser.each("script, img, [onclick], [onerror]", "e.outerHTML"), [""; 0]);
        assert!(browser.each("main", "e.textContent")[0].contains(&printable(text)), "{text:?}");
        assert_eq!(broken_links(browser), [""; 0]);
    }
}

fn it_is_readable_everywhere(browser: &mut Browser, page: &Path) {
    for (width, media, scheme, paper) in [
        (360, "screen", "dark", "rgb(20, 23, 28)"),
        (700, "print", "dark", "rgb(255, 255, 255)"),
        (1280, "screen", "light", "rgb(255, 255, 255)"),
    ] {
        browser.emulate(width, media, scheme);
        let what = format!("{} at {width} in {media}, {scheme}", page.display());
        assert_eq!(browser.each("body", "getComputedStyle(e).backgroundColor"), [paper], "{what}");
        assert_eq!(browser.each("html", "e.scrollWidth - e.clientWidth"), ["0"], "{what} scrolls sideways");
        let contrast = browser.evaluate(LEAST_CONTRAST).as_f64().unwrap();
        assert!(contrast >= 4.5, "{what} has a contrast of {contrast}");
        assert!(browser.each(".badge", "/[a-z]/i.test(e.textContent)").iter().all(|worded| worded == "true"));
    }
}

fn the_filters_work(browser: &mut Browser, device: &DeviceResult) {
    let shown = |browser: &mut Browser, label: &str| {
        browser.each("label", &format!("e.textContent.trim().match(/{label}/) && e.click()"));
        let mut ids = browser.each(".case", "e.offsetHeight ? e.querySelector('h3 a').textContent : ''");
        ids.retain(|id| !id.is_empty());
        ids.sort();
        ids
    };
    let expected = |verdicts: &[Verdict], suite: &str| {
        let cases =
            device.cases.iter().filter(|case| verdicts.contains(&case.verdict) && case.id.starts_with(suite));
        let mut ids: Vec<_> = cases.map(|case| case.id.clone()).collect();
        assert!(!ids.is_empty(), "the run has no such case: {verdicts:?} {suite}");
        ids.sort();
        ids
    };
    let ran = [Verdict::Fail, Verdict::Inconclusive, Verdict::Pass];
    for (label, verdicts, suite) in [
        ("failed", &ran[..1], ""),
        ("inconclusive", &ran[1..2], ""),
        ("passed", &ran[2..], ""),
        ("^cnp$", &ran[2..], "cnp::"),
        ("^all", &ran[..], "cnp::"),
        ("^any$", &ran[..], ""),
        ("failed", &ran[..1], ""),
    ] {
        assert_eq!(shown(browser, label), expected(verdicts, suite), "{label}");
    }
    browser.emulate(700, "print", "light");
    assert_eq!(shown(browser, "failed"), expected(&ran, ""), "paper must show every case");
}
