//! How the reference devices behave, and how a user changes that.

use rocecheck_core::profile::keys;
use rocecheck_core::record::Kind;
use rocecheck_core::text::advise;
use rocecheck_core::{BitRate, Device, Topology};

use super::{OverrideError, parameters};
use crate::faults::{self, Change, Fault};
use crate::settings::Settings;

/// What the user changes in the reference devices, as typed.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Overrides {
    pub quirks: Vec<String>,
    /// Each `NAME` for every device that can have it, or `NAME@DEVICE`, or `NAME@SWITCH:PORT`.
    pub faults: Vec<String>,
    /// `KEY=VALUE` pairs that the device's configuration shows.
    pub configured: Vec<String>,
    /// `KEY=VALUE` pairs that it does not show.
    pub settings: Vec<String>,
    /// Keys of a profile that the configuration leaves out.
    pub hidden: Vec<String>,
    /// Whether they report no configuration at all, and the switch no counters.
    pub black_box: bool,
}

impl Overrides {
    /// The value of `name` that the configuration shows and the one that the device has, if they were changed.
    pub fn value(&self, name: &str) -> [Option<f64>; 2] {
        let last = |pairs: &[String]| {
            let mut values = pairs.iter().rev().filter_map(|pair| parameters::read("", pair).ok());
            values.find(|(parameter, _)| parameter.name == name).map(|(_, value)| value)
        };
        [last(&self.configured), last(&self.settings).or(last(&self.configured))]
    }
}

/// The actual and the reported configuration of the reference devices.
#[derive(Clone, Debug)]
pub struct Behaviour {
    pub(crate) nic: Settings,
    pub(crate) switch: Settings,
    /// The hosts' NICs and switches that only serve the test.
    pub(crate) tester: Settings,
    /// The settings of the NIC and the switch before faults and `--set`.
    pub(super) reported: [Settings; 2],
    pub(super) hidden: Vec<String>,
    pub(crate) black_box: bool,
    pub(super) speed: BitRate,
    /// Each override as a flag, with the kind of device that it changes; `None` for both.
    applied: Vec<(String, Option<Kind>)>,
    placed: Vec<Placed>,
}

/// A fault in one device, or in the port of a switch that faces a host's.
#[derive(Clone, Debug)]
struct Placed {
    flag: String,
    fault: &'static Fault,
    device: String,
    port: Option<String>,
}

/// The fault in `NAME` or `NAME@PLACE`, and the place.
pub fn fault_at(text: &str) -> Result<(&'static Fault, Option<&str>), OverrideError> {
    let (name, place) = text.split_once('@').map_or((text, None), |(name, place)| (name, Some(place)));
    Ok((faults::fault(name)?, place))
}

impl Behaviour {
    pub fn new(speed: BitRate, overrides: &Overrides) -> Result<Self, OverrideError> {
        let healthy = Settings::healthy(speed);
        let tester = Settings { speaks_dcbx: false, ..healthy };
        let mut this = Self {
            nic: healthy,
            switch: healthy,
            tester,
            reported: [healthy; 2],
            hidden: overrides.hidden.clone(),
            black_box: overrides.black_box,
            speed,
            applied: Vec::new(),
            placed: Vec::new(),
        };
        let faults: Vec<_> = overrides.faults.iter().map(|text| fault_at(text)).collect::<Result<_, _>>()?;
        if faults.iter().any(|(fault, _)| fault.needs_tags()) {
            (this.nic.trusts_pcp, this.switch.trusts_pcp) = (true, true);
        }
        for name in &overrides.quirks {
            let quirk = faults::quirk(name)?;
            this.apply(format!("--quirk {name}"), quirk.kind, |settings| quirk.change.apply(settings));
        }
        this.tester.trusts_pcp = this.nic.trusts_pcp;
        for pair in &overrides.configured {
            let (parameter, value) = parameters::read("--configure", pair)?;
            this.apply(format!("--configure {pair}"), parameter.kind, |settings| {
                (parameter.turn)(settings, value)
            });
        }
        if overrides.value("headroom")[0].is_none() {
            this.switch.size_headroom(speed);
        }
        this.reported = [this.nic, this.switch];
        for name in &overrides.hidden {
            let shows = |kind, settings: Settings| settings.configuration(kind).contains_key(name);
            let kind = match (shows(Kind::Nic, this.nic), shows(Kind::Switch, this.switch)) {
                (true, true) => None,
                (true, false) => Some(Kind::Nic),
                (false, true) => Some(Kind::Switch),
                (false, false) => {
                    let advice = advise(name, keys::ALL.iter().map(|key| key.name));
                    return Err(OverrideError::NotReported { name: name.clone(), advice });
                }
            };
            this.apply(format!("--hide {name}"), kind, |_| ());
        }
        if overrides.black_box {
            this.apply("--black-box".into(), None, |_| ());
        }
        for (text, (fault, place)) in overrides.faults.iter().zip(faults) {
            let flag = format!("--fault {text}");
            match place {
                Some(device) => this.placed.push(Placed { flag, fault, device: device.into(), port: None }),
                None => this.apply(flag, fault.kind, |settings| fault.change.apply(settings)),
            }
        }
        for pair in &overrides.settings {
            let (parameter, value) = parameters::read("--set", pair)?;
            if parameters::OF_HOSTS.contains(&parameter.name) {
                return Err(OverrideError::OfHosts(parameter.name));
            }
            this.apply(format!("--set {pair}"), parameter.kind, |settings| (parameter.turn)(settings, value));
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

    /// Why `fault` would break no rule on the device of `kind`, if it would not.
    pub fn excuse(&self, fault: &faults::Fault, kind: Kind) -> Option<&'static str> {
        faults::excuse(fault, if kind == Kind::Nic { &self.nic } else { &self.switch })
    }

    /// Finds the device, and the port, of each placed fault in `lab`.
    pub fn place_in(&mut self, lab: &Topology) -> Result<(), OverrideError> {
        let devices = || lab.devices.iter().filter(|device| device.emulated);
        for Placed { flag, fault, device: place, port } in &mut self.placed {
            let wrong = |problem| OverrideError::Place { flag: flag.clone(), problem };
            let whole = devices().find(|device| device.name == *place).map(|device| (device, None));
            let of_switch = || {
                devices().find_map(|device| {
                    Some((device, Some(place.strip_prefix(&device.name)?.strip_prefix(':')?)))
                })
            };
            let (device, named) = whole.or_else(of_switch).ok_or_else(|| {
                wrong(format!(
                    "there is no reference device {place:?}; {}",
                    advise(place, devices().map(|device| device.name.as_str()))
                ))
            })?;
            if let Some(kind) = fault.kind.filter(|&kind| kind != device.kind) {
                return Err(wrong(format!(
                    "only a {kind} can have this fault, and {} is a {}",
                    device.name, device.kind
                )));
            }
            if let Some(named) = named {
                let hosts = || device.ports.iter().map(|(host, _)| host);
                let host = hosts().find(|host| {
                    *host == named || lab.switch_ports.get(*host).is_some_and(|own| own == named)
                });
                let advice = if device.ports.is_empty() {
                    "leave the port out".into()
                } else {
                    advise(named, hosts().map(String::as_str))
                };
                *port = Some(
                    host.ok_or_else(|| {
                        wrong(format!("{} has no port {named:?}, and faces none; {advice}", device.name))
                    })?
                    .clone(),
                );
            }
            place.clone_from(&device.name);
        }
        Ok(())
    }

    /// How `device` really behaves: as a whole, or at its port that faces the host's `port`.
    pub(crate) fn settings(&self, device: &Device, port: Option<&str>) -> Settings {
        let mut settings = if device.kind == Kind::Nic { self.nic } else { self.switch };
        let is_here = |placed: &&Placed| {
            placed.device == device.name && placed.port.as_ref().is_none_or(|own| Some(own.as_str()) == port)
        };
        self.placed.iter().filter(is_here).for_each(|placed| placed.fault.change.apply(&mut settings));
        settings
    }

    /// Those of the two kinds of device, and the same with every placed fault.
    pub(crate) fn all_settings(&self) -> [Settings; 4] {
        let mut all = [self.nic, self.switch, self.nic, self.switch];
        self.placed
            .iter()
            .for_each(|placed| all[2..].iter_mut().for_each(|settings| placed.fault.change.apply(settings)));
        all
    }

    pub fn trusts_pcp(&self) -> bool {
        self.nic.trusts_pcp
    }

    /// Each override as a flag, with the names of the devices of `lab` that it changes.
    pub fn applied<'a>(&'a self, lab: &'a Topology) -> impl Iterator<Item = (&'a str, Vec<&'a str>)> {
        let of_kind = |kind: Option<Kind>| {
            let changed = lab
                .devices
                .iter()
                .filter(|device| device.emulated && kind.is_none_or(|kind| kind == device.kind));
            changed.map(|device| device.name.as_str()).collect()
        };
        let placed = self.placed.iter().map(|placed| (placed.flag.as_str(), vec![placed.device.as_str()]));
        self.applied.iter().map(move |(flag, kind)| (flag.as_str(), of_kind(*kind))).chain(placed)
    }
}

impl Change {
    fn apply(&self, settings: &mut Settings) {
        match self {
            Self::FaultFlag(fault_flag) => settings.fault_flags.add(*fault_flag),
            Self::Setting(change) => change(settings),
        }
    }
}
