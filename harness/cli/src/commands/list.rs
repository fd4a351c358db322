use rocecheck_core::record::Level;
use rocecheck_model::faults;
use rocecheck_suites::rack;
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
    let of_rack =
        rack::cases().into_iter().filter(|case| for_rack.iter().any(|filter| case.id.starts_with(filter)));
    let of_rack = of_rack.map(|case| {
        let object = json!({
            "id": case.id,
            "requirement": case.requirement,
            "level": Level::Configuration,
            "method": case.method,
            "quick": false,
            "faults": caught_by(&case.id),
        });
        (object, [case.id, Level::Configuration.to_string(), case.requirement])
    });
    let entries = cases.into_iter().map(|case| {
        let object = json!({
            "id": case.id,
            "requirement": case.requirement,
            "level": case.source.0,
            "source": case.source.1,
            "method": case.method,
            "needs": case.needs.iter().map(ToString::to_string).collect::<Vec<_>>(),
            "quick": case.extras.quick,
            "faults": caught_by(case.id),
        });
        (object, [case.id.into(), case.source.0.to_string(), case.requirement.into()])
    });
    output::list(format, ["Case", "Level", "Requirement"], entries.chain(of_rack))
}

fn caught_by(case: &str) -> Vec<&'static str> {
    let all = faults::all().chain(faults::RACK);
    all.filter(|fault| fault.fails().any(|id| id == case)).map(|fault| fault.id).collect()
}
