//! The parts of the manual that are made from the code. `ROCECHECK_UPDATE_DOCS=1` rewrites them.

use std::fmt::Write;
use std::{env, fs};

use rocecheck_core::document::{Key, Shape};
use rocecheck_core::profile::{Layer, Profile, Source, keys};
use rocecheck_model::faults::{self, QUIRKS};

use crate::support::project_file;

const MARK: &str =
    "<!-- What follows is made from the code: ROCECHECK_UPDATE_DOCS=1 cargo test -p rocecheck manual -->\n";

/// Compares what follows the mark in `page` with `made`.
fn check(page: &str, made: &str) {
    let text = fs::read_to_string(project_file(page)).unwrap();
    let (written, found) = text.split_once(MARK).unwrap();
    if env::var_os("ROCECHECK_UPDATE_DOCS").is_some() {
        fs::write(project_file(page), [written, MARK, made].concat()).unwrap();
    } else {
        assert!(found == made, "{page} is out of date; the comment in it says how to renew it");
    }
}

fn ticked<'a>(names: impl Iterator<Item = &'a str>) -> String {
    names.map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ")
}

#[test]
fn the_page_of_cases_is_current() {
    let (mut made, mut suite) = (String::new(), "");
    for case in rocecheck_suites::cases() {
        if !case.id.starts_with(&format!("{suite}::")) {
            suite = case.id.split("::").next().unwrap();
            write!(made, "\n## {suite}\n").unwrap();
        }
        let needs = case.needs.iter().map(ToString::to_string).collect::<Vec<_>>().join("; ");
        let caught =
            ticked(faults::all().filter(|fault| fault.fails().any(|id| id == case.id)).map(|fault| fault.id));
        let quick = if case.extras.quick { " (quick)" } else { "" };
        write!(made, "\n### `{}`{quick}\n\n{}\n\n", case.id, case.requirement).unwrap();
        writeln!(made, "- **Source** ({}): {}", case.source.0, case.source.1).unwrap();
        writeln!(made, "- **Method:** {}\n- **Needs:** {needs}\n- **Catches:** {caught}", case.method)
            .unwrap();
    }
    made += "\n## rack\n\nThese load all ports at once, and run only when they are named. See [Accepting a rack](rack.md).\n";
    for case in rocecheck_suites::rack::cases() {
        let caught = ticked(
            faults::RACK.iter().filter(|fault| fault.fails().any(|id| id == case.id)).map(|fault| fault.id),
        );
        write!(made, "\n### `{}`\n\n{}\n\n", case.id, case.requirement).unwrap();
        writeln!(
            made,
            "- **Method:** {}\n- **Judges:** each {}\n- **Catches:** {caught}",
            case.method, case.kind
        )
        .unwrap();
    }
    check("docs/cases.md", &made);
}

#[test]
fn the_page_of_faults_is_current() {
    let kind =
        |kind: Option<rocecheck_core::record::Kind>| kind.map_or("either".into(), |kind| kind.to_string());
    let mut made = String::from(
        "\n## Faults\n\n| `--fault` | Device | What it does | Caught by | Reported in |\n|---|---|---|---|---|\n",
    );
    for fault in faults::all().chain(faults::RACK) {
        let (device, source) = (kind(fault.kind), fault.source.unwrap_or("synthetic"));
        writeln!(
            made,
            "| `{}` | {device} | {} | `{}` | {source} |",
            fault.id, fault.description, fault.caught_by.0
        )
        .unwrap();
    }
    made += "\n## Legal variants\n\n| `--quirk` | Device | What it does |\n|---|---|---|\n";
    for quirk in QUIRKS {
        writeln!(made, "| `{}` | {} | {} |", quirk.id, kind(quirk.kind), quirk.description).unwrap();
    }
    check("docs/faults.md", &made);
}

#[test]
fn the_table_of_profile_keys_is_current() {
    let base = Profile::resolve(&Source::built_in("standards").unwrap(), &Layer::new()).unwrap();
    let mut made = String::from("\n| Key | Meaning | Values | Default |\n|---|---|---|---|\n");
    for key in keys::ALL {
        let default = base.rows().find(|row| row.0 == key.name).map(|row| row.1).unwrap_or_default();
        writeln!(made, "| `{}` | {} | {} | {default} |", key.name, key.meaning, key.shape.describe())
            .unwrap();
    }
    check("docs/profiles.md", &made);
}

#[test]
fn the_page_of_the_lab_file_is_current() {
    use rocecheck_labfile::keys::TOP;
    let tables = TOP.iter().filter_map(|key| match key.shape {
        Shape::Table(keys) => Some(table(&format!("`[{}]`", key.name), keys)),
        Shape::Tables(keys) => Some(table(&format!("`[[{}]]`", key.name), keys)),
        _ => None,
    });
    check("docs/lab-file.md", &(table("At the top", TOP) + &tables.collect::<String>()));
}

#[test]
fn the_keys_of_scenarios_are_current() {
    use rocecheck_suites::rack::scenario::{LIMITS, SCENARIO};
    let row = |key: &Key| format!("| `limits.{}` | {} |\n", key.name, key.meaning);
    check(
        "docs/scenarios.md",
        &(table("`[[scenario]]`", SCENARIO) + &LIMITS.iter().map(row).collect::<String>()),
    );
}

fn table(title: &str, keys: &[Key]) -> String {
    let plain = keys.iter().filter(|key| !matches!(key.shape, Shape::Table(_) | Shape::Tables(_)));
    let row = |key: &Key| {
        format!("| `{}`{} | {} |\n", key.name, if key.required { " (needed)" } else { "" }, key.meaning)
    };
    format!("\n## {title}\n\n| Key | Meaning |\n|---|---|\n{}", plain.map(row).collect::<String>())
}
