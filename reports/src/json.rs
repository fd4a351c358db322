//! `results.json`.

use rocecheck_core::profile::Value;
use rocecheck_core::record::Run;
use rocecheck_core::text::printable;

/// The run as pretty JSON, with its plots and its launch left out and a final newline. It reads back as a [`Run`].
pub fn results_json(run: &Run) -> String {
    let mut run = Run { launch: Default::default(), ..run.clone() };
    // JSON writes NaN and infinity as null, which only an optional field reads back.
    for device in &mut run.devices {
        for case in &mut device.cases {
            case.plots.clear();
            for seconds in [&mut case.device_seconds, &mut case.wall_seconds] {
                *seconds = if seconds.is_finite() { *seconds } else { 0.0 };
            }
        }
        for setting in device.profile.settings_mut().values_mut().filter(|setting| !is_finite(&setting.value))
        {
            setting.value = Value::Word(setting.value.to_string());
        }
    }
    let json = serde_json::to_string_pretty(&run).expect("every map in a run has strings as its keys");
    escape_hidden(&json) + "\n"
}

fn is_finite(value: &Value) -> bool {
    match value {
        Value::Number(number) => number.is_finite(),
        Value::List(list) => list.iter().all(|number| number.is_finite()),
        Value::Flag(_) | Value::Word(_) => true,
    }
}

/// Escapes what JSON allows in a string but a terminal would obey: C1 controls and direction overrides.
fn escape_hidden(json: &str) -> String {
    let mut out = String::with_capacity(json.len());
    for c in json.chars() {
        if c > '~' && !printable(c.encode_utf8(&mut [0; 4])).starts_with(c) {
            out.extend(c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")));
        } else {
            out.push(c);
        }
    }
    out
}
