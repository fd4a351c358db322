//! Profiles: what a device claims and is set to do.
//!
//! A profile is resolved before any plan is made, and never from the behaviour being judged.

mod file;
pub mod keys;
mod layer;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

pub use file::{BUILT_IN, ProfileError, Source};
pub use layer::{read_layer, write_layer};
use rocecheck_frames::{Dscp, Priority};
use serde::{Deserialize, Serialize};

use self::keys::{FromValue, Key, Shape};

/// The origin of the settings that a lab file expects of a device.
pub const LAB_FILE: &str = "lab file";
pub const CONFIGURATION: &str = "device configuration";
/// The origin of a value that a case's search found. It sizes the stimulus, and nothing is judged against it.
const MEASURED: &str = "measured";

/// A setting, in base units.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Value {
    Flag(bool),
    Number(f64),
    Word(String),
    List(Vec<f64>),
}

/// Settings by key, as one layer of a profile gives them.
pub type Layer = BTreeMap<String, Value>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Setting {
    pub value: Value,
    pub origin: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    /// The built-in profile or the file that was asked for.
    pub name: String,
    /// Every case of a device has its profile, so they share these.
    pub settings: Arc<BTreeMap<String, Setting>>,
    /// The device's settings that no profile can hold and no file replaces: each value, and why not.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub refused: BTreeMap<String, String>,
}

impl Profile {
    /// Lays the device's configuration over the built-in profiles, and the user's file over both.
    ///
    /// Configuration never withdraws a claim: a NIC that lost its PFC setting must fail, not be skipped.
    pub fn resolve(source: &Source, configuration: &Layer) -> Result<Self, ProfileError> {
        let mut profile = Self { name: source.name.clone(), ..Self::default() };
        for (name, layer) in &source.built_in {
            profile.lay(layer, &origin_of(name));
        }
        let mut configuration = configuration.clone();
        configuration.retain(|key, value| !(key.ends_with(".claimed") && *value == Value::Flag(false)));
        profile.lay(&configuration, CONFIGURATION);
        // A default would be wrong too, so the key is left without a value.
        profile.refused = refusals(&configuration);
        Arc::make_mut(&mut profile.settings).retain(|key, _| !profile.refused.contains_key(key));
        profile.lay(&source.expected, LAB_FILE);
        profile.lay(&source.file, &format!("file {}", source.name));
        profile.refused.retain(|key, _| !profile.settings.contains_key(key));
        profile.check_order()?;
        Ok(profile)
    }

    pub fn settings_mut(&mut self) -> &mut BTreeMap<String, Setting> {
        Arc::make_mut(&mut self.settings)
    }

    pub fn get<T: FromValue>(&self, key: Key<T>) -> Option<T> {
        T::from_value(&self.settings.get(key.name)?.value)
    }

    /// The priority of `dscp`, if it is that of a class which the profile names.
    pub fn priority_of(&self, dscp: Dscp) -> Option<Priority> {
        let classes = [
            (keys::DSCP, keys::PRIORITY),
            (keys::SECOND_DSCP, keys::SECOND_PRIORITY),
            (keys::LOSSY_DSCP, keys::LOSSY_PRIORITY),
        ];
        self.get(classes.into_iter().find(|(key, _)| self.get(*key) == Some(dscp))?.1)
    }

    pub fn trusts_pcp(&self) -> bool {
        self.get(keys::TRUST).is_some_and(|trust| trust == "pcp")
    }

    /// The same profile, with `measured` values where it has none, or only the default that every profile rests on.
    pub fn with_measured(&self, mut measured: Layer) -> Self {
        let is_open =
            |setting: &Setting| setting.origin == MEASURED || setting.origin == origin_of(file::BASE);
        measured.retain(|name, _| self.settings.get(name).is_none_or(is_open));
        let mut profile = self.clone();
        profile.lay(&measured, MEASURED);
        profile
    }

    /// Whether it has a value for `key` that a device can be judged against.
    pub fn gives<T>(&self, key: Key<T>) -> bool {
        self.settings.get(key.name).is_some_and(|setting| setting.origin != MEASURED)
    }

    pub fn claims(&self, key: Key<bool>) -> bool {
        self.get(key) == Some(true)
    }

    pub fn rows(&self) -> impl Iterator<Item = (&str, String, &str)> {
        let refused = self.refused.iter().map(|(name, why)| (name.as_str(), why.clone(), "device, not used"));
        self.settings
            .iter()
            .map(|(name, setting)| (name.as_str(), show(name, &setting.value), setting.origin.as_str()))
            .chain(refused)
    }

    fn lay(&mut self, layer: &Layer, origin: &str) {
        for (name, value) in layer {
            self.settings_mut().insert(name.clone(), Setting { value: value.clone(), origin: origin.into() });
        }
    }

    fn check_order(&self) -> Result<(), ProfileError> {
        match (self.get(keys::KMIN), self.get(keys::KMAX)) {
            (Some(kmin), Some(kmax)) if kmin > kmax => Err(ProfileError::Thresholds { kmin, kmax }),
            _ => Ok(()),
        }
    }
}

fn origin_of(built_in: &str) -> String {
    format!("built-in profile {built_in}")
}

/// The settings of a device's `configuration` that no profile can hold: each value, and why not.
pub fn refusals(configuration: &Layer) -> BTreeMap<String, String> {
    let depth = |key: Key<f64>| configuration.get(key.name).and_then(f64::from_value);
    let crossed = depth(keys::KMIN).zip(depth(keys::KMAX)).is_some_and(|(kmin, kmax)| kmin > kmax);
    let refusal = |(name, value): (&String, &Value)| {
        let why = match keys::find(name) {
            None => "there is no such key".into(),
            Some(key) if !key.shape.accepts(value) => format!("a profile takes {}", key.shape.describe()),
            Some(_) if crossed && [keys::KMIN.name, keys::KMAX.name].contains(&name.as_str()) => {
                "Kmin lies above Kmax".into()
            }
            Some(_) => return None,
        };
        Some((name.clone(), format!("{}, and {why}", show(name, value))))
    };
    configuration.iter().filter_map(refusal).collect()
}

/// The value of the key `name` for people, with its unit.
pub fn show(name: &str, value: &Value) -> String {
    match (keys::find(name).map(|key| key.shape), value) {
        (Some(Shape::Number(unit, ..)), Value::Number(number)) => unit.format(*number),
        _ => value.to_string(),
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Flag(flag) => flag.fmt(f),
            Self::Number(number) => number.fmt(f),
            Self::Word(word) => word.fmt(f),
            Self::List(list) => f.write_str(&list.iter().map(f64::to_string).collect::<Vec<_>>().join(", ")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Time;

    #[test]
    fn the_file_beats_the_configuration_which_beats_the_built_in() {
        let source =
            Source::parse("my.toml", b"format = 1\nextends = 'dcqcn-paper'\ncnp.interval = '4us'").unwrap();
        let configuration =
            Layer::from([keys::CNP_INTERVAL.set(Time::us(9)), keys::RATE_TIMER.set(Time::us(300))]);
        let profile = Profile::resolve(&source, &configuration).unwrap();
        let row = |key| profile.rows().find(|row| row.0 == key).map(|row| (row.1, row.2)).unwrap();
        assert_eq!(row("cnp.interval"), ("4 µs".into(), "file my.toml"));
        assert_eq!(row("dcqcn.rate_timer"), ("300 µs".into(), "device configuration"));
        assert_eq!(row("dcqcn.first_cut"), ("0.5".into(), "built-in profile dcqcn-paper"));
    }

    #[test]
    fn configuration_adds_claims_but_withdraws_none() {
        let configuration = Layer::from([keys::PFC.set(false), keys::WATCHDOG.set(true)]);
        let profile = Profile::resolve(&Source::built_in("lossless").unwrap(), &configuration).unwrap();
        assert!(profile.claims(keys::PFC) && profile.claims(keys::WATCHDOG));
    }

    #[test]
    fn a_device_value_that_no_profile_can_hold_is_named_and_no_default_takes_its_place() {
        let configuration = Layer::from([keys::PMAX.set(3.0), keys::KMIN.set(9e5), keys::KMAX.set(5e5)]);
        let profile = Profile::resolve(&Source::built_in("cumulus").unwrap(), &configuration).unwrap();
        assert_eq!([keys::PMAX, keys::KMIN, keys::KMAX].map(|key| profile.get(key)), [None; 3]);
        assert_eq!(profile.refused["ecn.pmax"], "3, and a profile takes a value from 0 to 1");
        assert_eq!(profile.refused["ecn.kmin"], "900 KB, and Kmin lies above Kmax");
    }

    #[test]
    fn what_ships_is_accepted() {
        let text = b"format = 1\necn.kmax = '10MiB'\nbuffer.xoff = '16MB'\ncnp.interval = 0";
        let profile = Profile::resolve(&Source::parse("p", text).unwrap(), &Layer::new()).unwrap();
        assert_eq!([keys::KMAX, keys::XOFF].map(|key| profile.get(key)), [Some(10_485_760.0), Some(16e6)]);
        assert_eq!(profile.get(keys::CNP_INTERVAL), Some(Time::ZERO));
    }

    #[test]
    fn crossed_thresholds_are_refused() {
        let source = Source::parse("my.toml", b"format = 1\necn.kmin = '9KB'").unwrap();
        let error = Profile::resolve(&source, &Layer::from([keys::KMAX.set(5000.0)])).unwrap_err();
        assert_eq!(
            error.to_string(),
            "the profile's ecn.kmin (9000 bytes) lies above its ecn.kmax (5000 bytes); lower the one or raise the other"
        );
    }
}
