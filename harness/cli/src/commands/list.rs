use rocecheck_model::faults;
use serde_json::json;

use crate::output::{self, Format};
use crate::{Result, select};

pub fn list(filters: &[String], format: Format) -> Result<u8> {
    let (for_rack, others): (Vec<_>, Vec<_>) =
        filters.iter().cloned().partition(|filter| select::is_for_a_rack(filter));
    let cases = if others.is_empty() && !for_rack.is_empty() {
        Vec::new()
    } else {
        select::select_cases(&others, false)?
    };
    let of_rack = rocecheck_suites::rack::cases().into_iter().filter(|case| for_rack.iter().any(|filter| case.id.starts_with(filter))).map(|case| {
 let caught = Vec::from_iter(faults::all().chain(faults::RACK).filter(|fault| fault.fails().any(|id| id == case.id)).map(|fault| fault.id));
 let level = rocecheck_core::record::Level::Configuration;
 let object = json!({"id": case.id, "requirement": case.requirement, "level": level, "method": case.method, "quick": false, "faults": caught});
 (object, [case.id, level.to_string(), case.requirement])
});
    let entries = cases.into_iter().map(|case| {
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
    output::list(format, ["Case", "Level", "Requirement"], entries.chain(of_rack))
}
