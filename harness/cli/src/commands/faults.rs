use rocecheck_model::faults::{self, QUIRKS};
use rocecheck_model::reference::devices_of;
use serde_json::json;

use crate::Result;
use crate::output::{self, Format};

pub fn faults(legal: bool, format: Format) -> Result<u8> {
    let kind =
        |kind: Option<rocecheck_core::record::Kind>| kind.map_or("either".into(), |kind| kind.to_string());
    if legal {
        let entries = QUIRKS.iter().map(|quirk| {
            let object =
                json!({"id": quirk.id, "devices": devices_of(quirk.kind), "description": quirk.description});
            (object, [quirk.id.into(), kind(quirk.kind), quirk.description.into()])
        });
        return output::list(format, ["Variant", "Device", "What it does"], entries);
    }
    let entries = faults::all().chain(faults::RACK).map(|fault| {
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
    output::list(format, ["Fault", "Device", "Caught by", "What it does"], entries)
}
