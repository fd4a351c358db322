//! The keys of a file as data. Its reader, its JSON Schema and its page of the manual all come from that.

use serde_json::{Map, Value, json};

use crate::profile::keys as profile;

#[derive(Clone, Copy, Debug)]
pub enum Shape {
    Format(u32),
    Flag,
    Text,
    /// A list of texts, or one text.
    Words,
    /// A number in base units, or text with a unit.
    Quantity,
    /// A list of those, or one.
    Quantities,
    Date,
    Settings,
    Table(&'static [Key]),
    Tables(&'static [Key]),
}

#[derive(Clone, Copy, Debug)]
pub struct Key {
    pub name: &'static str,
    pub shape: Shape,
    pub required: bool,
    pub meaning: &'static str,
}

pub const fn key(name: &'static str, shape: Shape, meaning: &'static str) -> Key {
    Key { name, shape, required: false, meaning }
}

pub const fn required(name: &'static str, shape: Shape, meaning: &'static str) -> Key {
    Key { required: true, ..key(name, shape, meaning) }
}

/// The JSON Schema of a file with `keys` at its top, and with those of a profile if it has `settings`.
pub fn schema(title: &str, keys: &[Key], settings: bool) -> Value {
    let mut schema = object(keys);
    if settings {
        add_settings(&mut schema);
    }
    schema["$schema"] = "https://json-schema.org/draft/2020-12/schema".into();
    schema["title"] = title.into();
    schema
}

fn object(keys: &[Key]) -> Value {
    let property = |key: &Key| {
        let mut schema = match key.shape {
            Shape::Format(newest) => json!({"const": newest}),
            Shape::Flag => json!({"type": "boolean"}),
            Shape::Text => json!({"type": "string", "minLength": 1}),
            Shape::Words => json!({"type": ["array", "string"], "items": {"type": "string"}}),
            Shape::Quantity => json!({"type": ["number", "string"]}),
            Shape::Quantities => {
                json!({"type": ["array", "number", "string"], "items": {"type": ["number", "string"]}})
            }
            Shape::Date => json!({"type": "string", "pattern": "^[0-9]{4}-[0-9]{2}-[0-9]{2}$"}),
            Shape::Settings => {
                let mut schema = object(&[]);
                add_settings(&mut schema);
                schema
            }
            Shape::Table(keys) => object(keys),
            Shape::Tables(keys) => json!({"type": "array", "items": object(keys)}),
        };
        schema["description"] = key.meaning.into();
        (key.name.into(), schema)
    };
    let required: Vec<_> = keys.iter().filter(|key| key.required).map(|key| key.name).collect();
    let properties: Map<_, _> = keys.iter().map(property).collect();
    json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}

/// Adds a profile's keys to the schema of a table, with a table for each section.
fn add_settings(table: &mut Value) {
    for key in profile::ALL {
        let whole = |most: u32| json!({"type": "integer", "minimum": 0, "maximum": most});
        let mut value = match key.shape {
            profile::Shape::Flag => json!({"type": "boolean"}),
            // The bounds apply to a number, and the pattern to a string with a unit.
            profile::Shape::Number(_, least, most) => {
                json!({"type": ["number", "string"], "minimum": least, "maximum": most, "pattern": r"^\s*\.?[0-9]"})
            }
            profile::Shape::Whole(most) => whole(most),
            profile::Shape::List(most) => json!({"type": "array", "items": whole(most)}),
            profile::Shape::Word(words) => json!({"enum": words}),
        };
        value["description"] = format!("{} Write {}.", key.meaning, key.shape.describe()).into();
        let mut holder = &mut *table;
        for part in key.name.split('.') {
            holder = &mut holder["properties"][part];
            if holder.is_null() {
                *holder = object(&[]);
            }
        }
        *holder = value;
    }
}
