//! `list`, `faults` and `profiles`.

use std::path::Path;

use rocecheck_core::profile::{BUILT_IN, Layer, Profile};
use rocecheck_model::faults::{self, QUIRKS};
use rocecheck_model::reference::devices_of;
use rocecheck_reports::{Terminal, table};
use serde_json::{Value, json};

use crate::arguments::Format;
use crate::{Failure, job, output};

/// Prints each entry as its object, or as its row.
fn show<const N: usize>(
    format: Format,
    headers: [&str; N],
    entries: impl Iterator<Item = (Value, [String; N])>,
) -> Result<u8, Failure> {
    let (objects, rows): (Vec<_>, Vec<_>) = entries.unzip();
    match format {
        Format::Text => output::print(&table(&headers, rows, Terminal::detect())),
        Format::Json => output::print_json(&objects),
    }
    .map(|()| 0)
}

/// Lists the cases.
pub fn list(filters: &[String], format: Format) -> Result<u8, Failure> {
    let entries = job::select_cases(filters, false)?.into_iter().map(|case| {
        let caught: Vec<_> = faults::all()
            .filter(|fault| fault.fails().any(|id| id == case.id))
            .map(|fault| fault.id)
            .collect();
        let object = json!({
            "id": case.id,
            "requirement": case.requirement,
            "level": case.source.0,
            "source": case.source.1,
            "method": case.method,
            "needs": case.needs.iter().map(ToString::to_string).collect::<Vec<_>>(),
            "quick": case.extras.quick,
            "faults": caught,
        });
        (object, [case.id.into(), case.source.0.to_string(), case.requirement.into()])
    });
    show(format, ["Case", "Level", "Requirement"], entries)
}

/// Lists the faults, or the legal variants.
pub fn faults(legal: bool, format: Format) -> Result<u8, Failure> {
    let kind =
        |kind: Option<rocecheck_core::record::Kind>| kind.map_or("either".into(), |kind| kind.to_string());
    if legal {
        let entries = QUIRKS.iter().map(|quirk| {
            let object =
                json!({"id": quirk.id, "devices": devices_of(quirk.kind), "description": quirk.description});
            (object, [quirk.id.into(), kind(quirk.kind), quirk.description.into()])
        });
        return show(format, ["Variant", "Device", "What it does"], entries);
    }
    let entries = faults::all().map(|fault| {
        let object = json!({
            "id": fault.id,
            "devices": devices_of(fault.kind),
            "description": fault.description,
            "source": fault.source,
            "synthetic": fault.source.is_none(),
            "fails": fault.fails().collect::<Vec<_>>(),
            "needs_model": fault.needs_model(),
        });
        let text = format!("{} ({})", fault.description, fault.source.unwrap_or("synthetic"));
        (object, [fault.id.into(), kind(fault.kind), fault.caught_by.0.into(), text])
    });
    show(format, ["Fault", "Device", "Caught by", "What it does"], entries)
}

/// Lists the built-in profiles, or the values of one profile.
pub fn profiles(name: Option<&Path>, format: Format) -> Result<u8, Failure> {
    if let Some(name) = name {
        let profile = Profile::resolve(&job::read_profile(name)?, &Layer::new())?;
        let entries = profile.rows().zip(profile.settings.values()).map(|((key, text, origin), setting)| {
            (json!({"id": key, "value": setting.value, "origin": origin}), [key.into(), text, origin.into()])
        });
        return show(format, ["Key", "Value", "From"], entries);
    }
    let entries = BUILT_IN.iter().map(|&(name, text)| {
        let comment: Vec<&str> = text.lines().map_while(|line| line.strip_prefix("# ")).collect();
        (json!({"id": name, "description": comment.join(" ")}), [name.into(), comment.join(" ")])
    });
    show(format, ["Profile", "What it is"], entries)
}
