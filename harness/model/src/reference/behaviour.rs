//! How the reference devices behave, and how a user changes that.

use rocecheck_core::record::Kind;
use rocecheck_core::text::advise;
use rocecheck_core::units::{BitRate, Time, Unit};

use super::devices_of;
use crate::faults::{self, Change};
use crate::settings::Settings;

/// A value that `--set` can change. It is also the name of the measurement that finds it.
struct Knob {
    name: &'static str,
    unit: Unit,
    range: (f64, f64),
    /// `None` for both devices.
    kind: Option<Kind>,
    turn: fn(&mut Settings, f64),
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

const KNOBS: &[Knob] = &[
    Knob { kind: None, ..knob("pause_scale", Unit::Ratio, (0.0, 10.0), Kind::Nic, |s, v| s.pause_scale = v) },
    knob("cnp_interval", Unit::Seconds, (0.0, 10.0), Kind::Nic, |s, v| {
        s.cnp_interval = Time::from_seconds(v)
    }),
    knob("first_cut", Unit::Ratio, (0.01, 1.0), Kind::Nic, |s, v| s.rate.first_cut = v),
    knob("kmin", Unit::Bytes, (0.0, 1e9), Kind::Switch, |s, v| s.buffer.kmin = v),
    knob("kmax", Unit::Bytes, (0.0, 1e9), Kind::Switch, |s, v| s.buffer.kmax = v),
    knob("pmax", Unit::Ratio, (0.0, 1.0), Kind::Switch, |s, v| s.buffer.pmax = v),
    knob("xoff", Unit::Bytes, (1e3, 1e9), Kind::Switch, |s, v| {
        // One port may have half of the pool.
        (s.buffer.xoff, s.buffer.pool) = (v, s.buffer.pool.max(2.1 * v));
    }),
    knob("detection_time", Unit::Seconds, (1e-3, 600.0), Kind::Switch, |s, v| {
        s.watchdog.detection = Time::from_seconds(v)
    }),
    knob("restoration_time", Unit::Seconds, (1e-3, 600.0), Kind::Switch, |s, v| {
        s.watchdog.restoration = Time::from_seconds(v);
    }),
];

/// What the user changes in the reference devices, as typed.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Alterations {
    /// Names of legal variants.
    pub quirks: Vec<String>,
    /// Names of faults.
    pub faults: Vec<String>,
    /// `KEY=VALUE` pairs.
    pub settings: Vec<String>,
}

/// How the devices of a reference lab really behave, and what they admit to.
#[derive(Clone, Debug)]
pub struct Behaviour {
    pub(crate) nic: Settings,
    pub(crate) switch: Settings,
    /// The hosts' NICs and switches that only serve the test.
    pub(crate) tester: Settings,
    /// The settings of the NIC and the switch before faults and `--set`.
    pub(super) admitted: [Settings; 2],
    pub(super) speed: BitRate,
    /// Each alteration as a flag, with the kind of device that it changes; `None` for both.
    applied: Vec<(String, Option<Kind>)>,
}

impl Behaviour {
    /// The devices for links of `speed`, or a message that names the alteration at fault and the fix.
    pub fn new(speed: BitRate, alterations: &Alterations) -> Result<Self, String> {
        let healthy = Settings::healthy(speed);
        let tester = Settings { speaks_dcbx: false, ..healthy };
        let mut this = Self {
            nic: healthy,
            switch: healthy,
            tester,
            admitted: [healthy; 2],
            speed,
            applied: Vec::new(),
        };
        for name in &alterations.quirks {
            let quirk = faults::quirk(name)?;
            this.apply(format!("--quirk {name}"), quirk.kind, |settings| quirk.change.apply(settings));
        }
        this.admitted = [this.nic, this.switch];
        for name in &alterations.faults {
            let fault = faults::fault(name)?;
            this.apply(format!("--fault {name}"), fault.kind, |settings| fault.change.apply(settings));
        }
        for pair in &alterations.settings {
            let (knob, value) = read_setting(pair)?;
            this.apply(format!("--set {pair}"), knob.kind, |settings| (knob.turn)(settings, value));
        }
        Ok(this)
    }

    fn apply(&mut self, flag: String, kind: Option<Kind>, change: impl Fn(&mut Settings)) {
        if kind != Some(Kind::Switch) {
            change(&mut self.nic);
        }
        if kind != Some(Kind::Nic) {
            change(&mut self.switch);
        }
        self.applied.push((flag, kind));
    }

    /// Each alteration as a flag, with the names of the devices that it changes.
    pub fn applied(&self) -> impl Iterator<Item = (&str, &'static [&'static str])> {
        self.applied.iter().map(|(flag, kind)| (flag.as_str(), devices_of(*kind)))
    }
}

fn read_setting(pair: &str) -> Result<(&'static Knob, f64), String> {
    let (name, text) = pair
        .split_once('=')
        .ok_or_else(|| format!("--set takes KEY=VALUE, such as cnp_interval=40ms, not {pair:?}"))?;
    let knob = KNOBS.iter().find(|knob| knob.name == name.trim()).ok_or_else(|| {
        format!("--set has no key {name:?}; {}", advise(name, KNOBS.iter().map(|knob| knob.name)))
    })?;
    let value = knob.unit.parse(text).map_err(|problem| format!("--set {}: {problem}", knob.name))?;
    let (least, most) = knob.range;
    if !(least..=most).contains(&value) {
        let [value, least, most] = [value, least, most].map(|number| knob.unit.format(number));
        return Err(format!(
            "--set {}: {value} is out of range; write a value from {least} to {most}",
            knob.name
        ));
    }
    Ok((knob, value))
}

impl Change {
    fn apply(&self, settings: &mut Settings) {
        match self {
            Self::Flaw(flaw) => settings.flaws.add(*flaw),
            Self::Setting(change) => change(settings),
        }
    }
}
