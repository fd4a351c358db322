//! A session whose evidence gets a switch's counters.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use rocecheck_core::{Counters, DutSession, Evidence, Plan, TestbedError, UplinkEnd, health};
use rocecheck_devices::lab_terms;
use rocecheck_devices::snapshot::{Node, PortState};

use crate::switch::Adapter;

/// The wait for fresh counters, as a multiple of their age. A round of polling takes time itself.
pub(crate) const AGE_MARGIN: f64 = 1.25;
/// After a reading that failed slowly, the switch is left alone for this many times as long as that took. One that
/// hangs then takes little of the run's time.
const BACKOFF: u32 = 20;

/// Reads a switch round each case, and before and after each trial whose plan asks for counters.
///
/// Counters that cannot be read are missing from the evidence, and the session's facts say why.
pub struct Observed<'a> {
    session: Box<dyn DutSession + 'a>,
    adapter: Adapter,
    ports: Vec<(String, String)>,
    priority: u8,
    wait: Box<dyn FnMut(Duration) -> bool + 'a>,
    /// How old the switch's counters may be, once it has been read.
    age: Option<Duration>,
    /// Whether they already show all the traffic so far.
    settled: bool,
    before_case: Option<Counters>,
    failure: Option<String>,
    next_attempt: Instant,
}

impl<'a> Observed<'a> {
    /// `ports` pairs the name of each host's port in the lab with that of the switch's port which faces it.
    /// `priority` is the lossless one.
    pub fn new(
        session: Box<dyn DutSession + 'a>,
        adapter: Adapter,
        ports: Vec<(String, String)>,
        priority: u8,
    ) -> Self {
        let wait = Box::new(|time| {
            std::thread::sleep(time);
            true
        });
        Self {
            session,
            adapter,
            ports,
            priority,
            wait,
            age: None,
            settled: false,
            before_case: None,
            failure: None,
            next_attempt: Instant::now(),
        }
    }

    /// Waits with `wait` instead of sleeping. It gives `false` if the user stopped the run meanwhile.
    pub fn waiting_with(self, wait: impl FnMut(Duration) -> bool + 'a) -> Self {
        Self { wait: Box::new(wait), ..self }
    }

    fn read(&mut self) -> Option<Node> {
        let names: Vec<String> = self.ports.iter().map(|(_, name)| name.clone()).collect();
        let start = Some(Instant::now()).filter(|now| *now >= self.next_attempt)?;
        let failed = |error: super::SwitchError| {
            let is_slow = start.elapsed() > Duration::from_secs(5);
            (self.failure, self.next_attempt) =
                (Some(error.to_string()), start + start.elapsed() * BACKOFF * is_slow.into());
        };
        let node = self.adapter.refresh(&names).map_err(failed).ok()?;
        self.age = Duration::try_from_secs_f64(node.counter_age * AGE_MARGIN).ok();
        Some(node)
    }

    /// The counters as they are now, by the switch's own names for its ports.
    fn by_own_port(&mut self) -> Counters {
        let Some(node) = self.read() else { return Counters::new() };
        let of_port = |port: &PortState| {
            (format!("{}:{}", node.name, port.name), lab_terms::counters(&port.readings, self.priority))
        };
        node.ports.iter().map(of_port).collect()
    }

    /// The counters, once the switch has polled all that came before.
    fn counters(&mut self) -> Result<Counters, TestbedError> {
        if self.age.is_none() {
            self.read();
        }
        let Some(age) = self.age else { return Ok(Counters::new()) };
        if !self.settled && !(self.wait)(age) {
            return Err(TestbedError::interrupted());
        }
        self.settled = true;
        let Some(node) = self.read() else { return Ok(Counters::new()) };
        let of_port = |(id, name): &(String, String)| {
            Some((id.clone(), lab_terms::counters(&node.port(name)?.readings, self.priority)))
        };
        Ok(self.ports.iter().filter_map(of_port).collect())
    }
}

impl DutSession for Observed<'_> {
    fn facts(&self) -> BTreeMap<String, String> {
        let mut facts = self.session.facts();
        facts.extend(self.failure.clone().map(|failure| ("Counters missed".into(), failure)));
        facts
    }

    fn begin_case(&mut self) {
        self.session.begin_case();
        self.before_case = None;
    }

    fn health(&mut self) -> Counters {
        let mut growth = self.session.health();
        if let Some(before) = self.before_case.take() {
            growth.extend(health::growth(&before, &self.by_own_port()));
        }
        growth
    }

    fn uplinks(&mut self) -> Vec<[UplinkEnd; 2]> {
        self.session.uplinks()
    }

    fn recover(&mut self, ports: &[&str]) -> Result<bool, TestbedError> {
        self.session.recover(ports)
    }

    fn run(&mut self, plan: &Plan) -> Result<Evidence, TestbedError> {
        if self.before_case.is_none() {
            self.before_case = Some(self.by_own_port());
        }
        let before = plan.reads_counters.then(|| self.counters()).transpose()?;
        self.settled = false;
        let mut evidence = self.session.run(plan)?;
        if let Some(before) = before {
            let read = [before, self.counters()?];
            for (all, read) in evidence.counters.get_or_insert_default().iter_mut().zip(read) {
                // What a host counted on its own port must not pass for the switch's count.
                all.retain(|id, _| self.ports.iter().all(|(facing, _)| facing != id));
                all.extend(read);
            }
        }
        Ok(evidence)
    }
}
