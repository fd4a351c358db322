//! `baseline`: a profile from the run of a known-good device.

use std::path::PathBuf;

use clap::Args;
use rocecheck_core::profile::keys::Shape;
use rocecheck_core::profile::{Layer, Value, keys, write_layer};
use rocecheck_core::record::{DATA_SHEET, DeviceResult, Measurement, Run, Verdict};
use rocecheck_core::text::{advise, printable};

use crate::output::Format;
use crate::{Failure, Result, output, publish};

/// A measurement whose uncertainty is over this share of it only bounds the value.
const VAGUE: f64 = 0.5;

#[derive(Clone, Debug, Args)]
pub struct Baseline {
    /// The run's folder.
    pub run: PathBuf,
    /// The known-good device [default: the only one on which a case ran].
    #[arg(long, value_name = "NAME")]
    pub device: Option<String>,
    /// Take the device as good though cases did not pass, and write only the thresholds and timers that were measured.
    #[arg(long)]
    pub as_measured: bool,
}

pub fn baseline(options: &Baseline, format: Format) -> Result<u8> {
    let run = publish::load(&options.run)?;
    let device = choose(&run, options.device.as_deref())?;
    let unsound = device.cases.iter().filter(|case| case.verdict < Verdict::Pass && !case.is_waived());
    let unsound: Vec<_> = unsound.map(|case| case.id.as_str()).collect();
    if !unsound.is_empty() && !options.as_measured {
        bail!(
            "{} did not pass {}; use the run of a device that passed, or add --as-measured",
            device.name,
            unsound.join(", ")
        );
    }

    let mut remarks = vec![
        format!("From {}, in the run of {} on {}.", device.name, run.started, run.testbed),
        device.provenance.statement.clone(),
    ];
    remarks.extend(device.facts.iter().map(|(name, value)| format!("{name}: {value}")));
    if !unsound.is_empty() {
        remarks.push(format!("It did not pass {}.", unsound.join(", ")));
    }
    let settings = settings(device, options.as_measured, &mut remarks);
    match format {
        Format::Json => {
            output::print_json(&serde_json::json!({"format": 1, "remarks": remarks, "settings": settings}))
        }
        Format::Text => {
            let comments: String = remarks.iter().map(|line| format!("# {}\n", printable(line))).collect();
            output::print(&format!("{comments}\nformat = 1\n\n{}", write_layer(&settings)))
        }
    }?;
    Ok(0)
}

fn choose<'a>(run: &'a Run, name: Option<&str>) -> Result<&'a DeviceResult> {
    let tested: Vec<_> =
        run.devices.iter().filter(|device| device.cases.iter().any(|case| case.trials > 0)).collect();
    let names: Vec<_> = tested.iter().map(|device| device.name.as_str()).collect();
    match (name, tested.as_slice()) {
        (_, []) => Err(Failure("no case ran in this run; name a run that measured something".into())),
        (None, [only]) => Ok(only),
        (None, _) => Err(failure!("name the good device with --device: {}", names.join(", "))),
        (Some(name), _) => tested.iter().copied().find(|device| device.name == name).ok_or_else(|| {
            failure!("no case ran on a device {name:?}; {}", advise(name, names.iter().copied()))
        }),
    }
}

/// Every value that the device was judged against, so that a device which is set otherwise fails and is not
/// judged by its own settings. A measurement fills a gap, and with `as_measured` no quantity of the device stands that was not measured.
fn settings(device: &DeviceResult, as_measured: bool, remarks: &mut Vec<String>) -> Layer {
    let fits = |key: &str, value: &Value| keys::find(key).is_some_and(|key| key.shape.accepts(value));
    let mut layer = Layer::new();
    for (key, setting) in device.profile.settings.iter() {
        let is_quantity = keys::find(key).is_some_and(|key| matches!(key.shape, Shape::Number(..)));
        let is_limit =
            key.ends_with("tolerance") || key.starts_with("fabric.") || key == keys::LONGEST_PAUSE.name;
        if as_measured && is_quantity && !is_limit {
            continue;
        } else if fits(key, &setting.value) {
            layer.insert(key.clone(), setting.value.clone());
        } else {
            remarks.push(format!("{key} is left out: a profile cannot hold {}.", setting.value));
        }
    }
    for parameter in DATA_SHEET {
        let (Some(key), Some((_, found))) = (parameter.key, device.measured(parameter)) else { continue };
        let Some(value) = rounded(found) else { continue };
        if found.uncertainty > found.value.map(|value| value * VAGUE) {
            remarks.push(format!("{key} was only bounded: {}.", found.value_text()));
            continue;
        }
        let wanted = !layer.contains_key(key) || as_measured;
        let what = match (wanted, fits(key, &value)) {
            (false, _) => "keeps its setting",
            (true, false) => "cannot take the value",
            (true, true) => {
                layer.insert(key.into(), value);
                "is taken from the measurement"
            }
        };
        remarks.push(format!("{key} {what}: measured {}.", found.value_text()));
    }
    layer
}

/// The value to four digits, as a person would write it.
fn rounded(found: &Measurement) -> Option<Value> {
    found.unit.parse(&found.unit.format(found.value?)).ok().map(Value::Number)
}
