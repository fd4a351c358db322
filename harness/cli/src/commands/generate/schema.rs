//! JSON Schemas of the files that people write and programs read.

use clap::ValueEnum;
use rocecheck_core::document::{Shape, required, schema};
use rocecheck_core::profile::BUILT_IN;
use rocecheck_core::record::Run;
use rocecheck_core::waiver;
use serde_json::{Value, json};

/// A file that has a schema.
#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Document {
    /// A lab file.
    Lab,
    /// A profile.
    Profile,
    /// results.json.
    Results,
    /// A scenario file.
    Scenario,
    /// A file of waivers.
    Waivers,
}

pub fn of(document: Document) -> Value {
    match document {
        Document::Lab => schema("rocecheck lab file", rocecheck_labfile::keys::TOP, false),
        Document::Profile => {
            let mut profile = schema(
                "A rocecheck profile",
                &[required("format", Shape::Format(1), "The version of the format.")],
                true,
            );
            let names: Vec<_> = BUILT_IN.iter().map(|(name, _)| name).collect();
            profile["properties"]["extends"] =
                json!({"description": "The built-in profile under this one.", "enum": names});
            profile
        }
        Document::Scenario => schema("rocecheck scenario file", rocecheck_suites::rack::scenario::TOP, false),
        Document::Results => schemars::schema_for!(Run).to_value(),
        Document::Waivers => {
            let mut waivers = schema("rocecheck's waivers", waiver::TOP, false);
            let rack = rocecheck_suites::rack::cases().into_iter().map(|case| case.id);
            let ids = Vec::from_iter(rocecheck_suites::cases().map(|case| case.id.into()).chain(rack));
            let (id, table) = (
                json!({"anyOf": [{"enum": ids}, {"type": "string", "pattern": "^scenario::"}]}),
                &mut waivers["properties"]["waiver"]["items"],
            );
            table["properties"]["case"]["anyOf"] = json!([id, {"type": "array", "minItems": 1, "items": id}]);
            table["anyOf"] = json!([{"required": ["case"]}, {"required": ["untested"]}]);
            waivers
        }
    }
}
