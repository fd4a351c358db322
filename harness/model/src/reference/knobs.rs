//! The values of a reference device that `--set` and `--configure` change.

use rocecheck_core::record::Kind::{self, Nic, Switch};
use rocecheck_core::text::advise;
use rocecheck_core::units::Time;
use rocecheck_core::units::Unit::{self, BitsPerSecond, Bytes, Ratio, Seconds};

use crate::settings::Settings;

/// One value. Where a case measures it, the measurement has the same name.
pub(super) struct Knob {
    pub name: &'static str,
    pub unit: Unit,
    range: (f64, f64),
    /// `None` for both devices.
    pub kind: Option<Kind>,
    pub turn: fn(&mut Settings, f64),
}

const fn knob(
    name: &'static str,
    unit: Unit,
    range: (f64, f64),
    kind: Kind,
    turn: fn(&mut Settings, f64),
) -> Knob {
    Knob { name, unit, range, kind: Some(kind), turn }
}

/// The values that belong to the model's hosts, and so to no other testbed and no fault.
pub const OF_HOSTS: [&str; 2] = ["mtu", "latency"];
const TIMER: (f64, f64) = (1e-6, 10.0);
const SWITCH_TIMER: (f64, f64) = (1e-3, 600.0);

fn time(seconds: f64) -> Time {
    Time::from_seconds(seconds)
}

const KNOBS: &[Knob] = &[
    Knob { kind: None, ..knob("pause_scale", Ratio, (0.0, 10.0), Nic, |s, v| s.pause_scale = v) },
    Knob { kind: None, ..knob("mtu", Bytes, (256.0, 4096.0), Nic, |s, v| s.mtu = 1 << (v as u32).ilog2()) },
    Knob { kind: None, ..knob("latency", Seconds, (1e-6, 1e-3), Nic, |s, v| s.latency = time(v)) },
    knob("cnp_interval", Seconds, (0.0, 10.0), Nic, |s, v| s.cnp_interval = time(v)),
    knob("first_cut", Ratio, (0.01, 1.0), Nic, |s, v| s.rate.first_cut = v),
    knob("first_target", Ratio, (0.01, 1.0), Nic, |s, v| s.rate.first_target = v),
    knob("rate_timer", Seconds, TIMER, Nic, |s, v| s.rate.rate_timer = time(v)),
    knob("byte_counter", Bytes, (0.0, 1e11), Nic, |s, v| s.rate.byte_counter = (v > 0.0).then_some(v)),
    knob("gain", Ratio, (0.000_5, 0.5), Nic, |s, v| s.rate.gain = v),
    knob("alpha_timer", Seconds, TIMER, Nic, |s, v| s.rate.alpha_timer = time(v)),
    knob("monitor_period", Seconds, (0.0, 1.0), Nic, |s, v| s.rate.monitor_period = time(v)),
    knob("min_rate", BitsPerSecond, (1e4, 1e12), Nic, |s, v| s.rate.min_rate = v),
    knob("kmin", Bytes, (0.0, 1e9), Switch, |s, v| s.buffer.kmin = v),
    knob("kmax", Bytes, (0.0, 1e9), Switch, |s, v| s.buffer.kmax = v),
    knob("pmax", Ratio, (0.0, 1.0), Switch, |s, v| s.buffer.pmax = v),
    knob("weight", Ratio, (0.001, 1.0), Switch, |s, v| s.buffer.weight = v),
    knob("cell", Bytes, (1.0, 1024.0), Switch, |s, v| s.buffer.cell = v.round()),
    knob("xoff", Bytes, (1e3, 1e9), Switch, |s, v| s.buffer.set_xoff(v)),
    knob("xon", Bytes, (0.0, 1e9), Switch, |s, v| s.buffer.hysteresis = (s.buffer.xoff - v).max(0.0)),
    knob("pool", Bytes, (1e3, 1e11), Switch, |s, v| s.buffer.pool = v),
    knob("headroom", Bytes, (0.0, 1e9), Switch, |s, v| s.buffer.headroom = v),
    knob("lossy_limit", Bytes, (1e3, 1e9), Switch, |s, v| s.buffer.lossy_limit = v),
    knob("detection_time", Seconds, SWITCH_TIMER, Switch, |s, v| s.watchdog.detection = time(v)),
    knob("restoration_time", Seconds, SWITCH_TIMER, Switch, |s, v| s.watchdog.restoration = time(v)),
    knob("poll", Seconds, SWITCH_TIMER, Switch, |s, v| s.watchdog.poll = time(v)),
];

/// The knob called `name`, as `flag` was given it.
pub(super) fn find(flag: &str, name: &str) -> Result<&'static Knob, String> {
    KNOBS.iter().find(|knob| knob.name == name.trim()).ok_or_else(|| {
        format!("{flag} has no key {name:?}; {}", advise(name, KNOBS.iter().map(|knob| knob.name)))
    })
}

/// Reads the `KEY=VALUE` that `flag` was given.
pub(super) fn read(flag: &str, pair: &str) -> Result<(&'static Knob, f64), String> {
    let (name, text) = pair
        .split_once('=')
        .ok_or_else(|| format!("{flag} takes KEY=VALUE, such as cnp_interval=40ms, not {pair:?}"))?;
    let knob = find(flag, name)?;
    let value = knob.unit.parse(text).map_err(|problem| format!("{flag} {}: {problem}", knob.name))?;
    let (least, most) = knob.range;
    if !(least..=most).contains(&value) {
        let [value, least, most] = [value, least, most].map(|number| knob.unit.format(number));
        return Err(format!(
            "{flag} {}: {value} is out of range; write a value from {least} to {most}",
            knob.name
        ));
    }
    Ok((knob, value))
}
