//! Which attempts may run at once: those that share no port, and too little of anything else to change a verdict.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Condvar, Mutex, PoisonError};

use rocecheck_core::profile::Layer;
use rocecheck_core::profile::keys::{self, FromValue, Key};
use rocecheck_core::roles::{Role, Setup};
use rocecheck_core::{Case, Topology};
use rocecheck_suites::{Queueing, queueing, roles_of};

/// What one sender may hold of one priority, in multiples of Xoff.
const WITH_HEADROOM: f64 = 1.25;
/// Shares are counted in so many parts, so that they add up exactly.
const WHOLE: u32 = 1 << 16;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Resource {
    Port(String),
    /// By its host and its PCI address. Its ports share a PCIe link.
    Card(String, String),
    /// Those of a host.
    Cores(String),
    /// The part of a switch's buffer that can be filled without lowering any threshold.
    Buffer(String),
    Uplinks,
}

/// The share that an attempt takes of each resource.
#[derive(Clone, Debug, Default)]
pub struct Claim(BTreeMap<Resource, u32>);

impl Claim {
    /// A `share` of 1 or more takes all of it.
    pub fn add(&mut self, resource: Resource, share: f64) {
        let parts = self.0.entry(resource).or_default();
        *parts = (*parts).max((share.min(1.0) * f64::from(WHOLE)) as u32);
    }

    pub fn has(&self, resource: &Resource) -> bool {
        self.0.contains_key(resource)
    }
}

/// Claims by number. They are granted in the order in which they came, each as soon as it fits.
#[derive(Debug, Default)]
pub struct Claims {
    used: BTreeMap<Resource, u32>,
    granted: BTreeMap<u64, Claim>,
    waiting: Vec<(u64, Claim)>,
    next: u64,
}

impl Claims {
    pub fn ask(&mut self, claim: Claim) -> u64 {
        self.next += 1;
        self.grant(self.next, claim);
        self.next
    }

    pub fn is_granted(&self, number: u64) -> bool {
        self.granted.contains_key(&number)
    }

    pub fn release(&mut self, number: u64) {
        for (resource, parts) in self.granted.remove(&number).unwrap_or_default().0 {
            self.used.entry(resource).and_modify(|used| *used -= parts);
        }
        std::mem::take(&mut self.waiting).into_iter().for_each(|(number, claim)| self.grant(number, claim));
    }

    fn grant(&mut self, number: u64, claim: Claim) {
        if claim.0.iter().any(|(resource, parts)| self.used.get(resource).unwrap_or(&0) + parts > WHOLE) {
            return self.waiting.push((number, claim));
        }
        claim.0.iter().for_each(|(resource, parts)| *self.used.entry(resource.clone()).or_default() += parts);
        self.granted.insert(number, claim);
    }
}

#[derive(Debug, Default)]
pub struct Schedule {
    /// For each port: what any use of it takes, and its switch.
    ports: BTreeMap<String, (Claim, Option<String>)>,
    /// What each switch reports.
    switches: BTreeMap<String, Layer>,
    claims: Mutex<Claims>,
    released: Condvar,
}

/// Dropping it lets the next attempts start.
pub struct Reservation<'a>(&'a Schedule, u64);

impl Schedule {
    /// `of_host` gives what a port takes of its host.
    pub fn new(lab: &Topology, of_host: impl Fn(&str) -> Claim) -> Self {
        let port = |name: &String| {
            let mut claim = of_host(name);
            claim.add(Resource::Port(name.clone()), 1.0);
            (name.clone(), (claim, lab.switch_of(name).cloned()))
        };
        let switches = lab.devices.iter().filter(|device| !device.ports.is_empty());
        Self {
            ports: lab.ports.iter().map(|own| port(&own.name)).collect(),
            switches: switches.map(|switch| (switch.name.clone(), switch.configuration.clone())).collect(),
            ..Self::default()
        }
    }

    /// What `case` takes with `setup`. Without one it is a check of a few packets between sender and receiver.
    pub fn claim(&self, case: Option<&Case>, setup: &Setup) -> Claim {
        let roles: Vec<&Role> =
            case.map_or(vec![&setup.sender, &setup.receiver], |case| roles_of(case, setup).collect());
        let (mut claim, mut switches) = (Claim::default(), BTreeSet::new());
        for (own, switch) in roles.iter().filter_map(|role| self.ports.get(&role.port.name)) {
            claim.0.extend(own.0.clone());
            switches.extend(switch);
        }
        if switches.len() > 1 {
            claim.add(Resource::Uplinks, 1.0);
        }
        let queueing = case.map_or(Queueing::Little, |case| queueing(case, setup));
        for switch in switches.into_iter().filter(|_| queueing != Queueing::Little) {
            let share = self
                .switches
                .get(switch)
                .and_then(|settings| buffer_share(settings, queueing, roles.len() - 1));
            claim.add(Resource::Buffer(switch.clone()), share.unwrap_or(1.0));
        }
        claim
    }

    /// Waits until nothing that runs is in the way of [`Self::claim`].
    pub fn reserve(&self, case: Option<&Case>, setup: &Setup) -> Reservation<'_> {
        let (claim, mut claims) =
            (self.claim(case, setup), self.claims.lock().unwrap_or_else(PoisonError::into_inner));
        let number = claims.ask(claim);
        drop(self.released.wait_while(claims, |claims| !claims.is_granted(number)));
        Reservation(self, number)
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        self.0.claims.lock().unwrap_or_else(PoisonError::into_inner).release(self.1);
        self.0.released.notify_all();
    }
}

/// What `senders` may take of the room in which every threshold stays at Xoff. `None` if that is unknown, or there is none.
fn buffer_share(settings: &Layer, queueing: Queueing, senders: usize) -> Option<f64> {
    let value = |key: Key<f64>| f64::from_value(settings.get(key.name)?);
    let (xoff, lossy) =
        (value(keys::XOFF)?, if queueing == Queueing::Lossy { value(keys::LOSSY_LIMIT)? } else { 0.0 });
    let room = value(keys::POOL)? - xoff / value(keys::POOL_ALPHA)?;
    let groups = senders * if queueing == Queueing::TwoLossless { 2 } else { 1 };
    (room > 0.0).then(|| (groups as f64 * WITH_HEADROOM * xoff + lossy) / room)
}
