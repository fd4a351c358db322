//! One trial across several agents.

use std::collections::BTreeMap;
use std::sync::MutexGuard;
use std::time::{Duration, Instant};

use rocecheck_core::advice::Finding;
use rocecheck_core::evidence::{Connection, Evidence};
use rocecheck_core::lab::{Lab, Port};
use rocecheck_core::plan::Plan;
use rocecheck_core::testbed::TestbedError;
use rocecheck_frames::Mac;
use rocecheck_testbed::CancellationToken;
use rocecheck_testbed::protocol::{self, Listeners, Reply, Request};

use super::clock;
use crate::messages::{Answer, HEARTBEAT_TIMEOUT, Order};
use crate::session::{POLL_INTERVAL, REQUEST_TIMEOUT, Session};

/// The least time between telling the agents when to start, and the start.
const LEAD: Duration = Duration::from_millis(20);

/// One port's share of a trial.
pub struct Part<'a> {
    pub session: MutexGuard<'a, Session>,
    pub port: Port,
    /// The MAC address that its crafted packets go to, if not their destination's.
    pub next_hop: Option<Mac>,
    /// Whether it is the device whose counters the plan reads.
    pub counts: bool,
}

pub struct Conductor<'a> {
    pub parts: Vec<Part<'a>>,
    pub lab: &'a Lab,
    pub cancel: &'a CancellationToken,
}

pub fn broken(finding: &Finding) -> TestbedError {
    TestbedError(format!("{} {}", finding.message, finding.fix))
}

/// The answers to one order, in the order of the parts.
#[derive(Default)]
struct Answers {
    all: Vec<Option<Answer>>,
    /// The first thing that broke.
    broken: Option<TestbedError>,
    /// Why the controller cut the trial short, if nothing broke.
    disturbance: Option<String>,
}

impl Conductor<'_> {
    pub fn run(&mut self, plan: &Plan, seed: u64) -> Result<Evidence, TestbedError> {
        let mtu = self.parts.iter().map(|part| part.port.mtu).min().unwrap_or_default();
        let (mut endpoints, mut listeners) = (Vec::new(), Listeners::new());
        let prepared = self.step(|part| Request::Prepare {
            ports: vec![Port { mtu, ..part.port.clone() }],
            plan: Plan { reads_counters: plan.reads_counters && part.counts, ..plan.clone() },
            seed,
        });
        for answer in prepared.unbroken()?.all {
            if let Some(Answer::Trial(Reply::Prepared { endpoints: made, listeners: open })) = answer {
                endpoints.extend(made);
                listeners.extend(open);
            }
        }
        let connections = protocol::connections(self.lab, plan, &endpoints).ok_or_else(|| {
            TestbedError("The plan names a port or a phantom peer that the lab lacks.".into())
        })?;
        let connect = |part: &Part<'_>| Request::Connect {
            connections: routed(&connections, part),
            listeners: listeners.clone(),
        };
        self.step(connect).unbroken()?;

        let mut answers = self.step(|_| Request::Start);
        let is_armed = |answer: &Option<Answer>| matches!(answer, Some(Answer::Armed));
        let hindrance = if answers.all.iter().all(is_armed) { self.go().err() } else { None };
        if hindrance.is_some() || !answers.all.iter().all(is_armed) {
            self.abort();
        }
        answers.disturbance = answers.disturbance.or(hindrance);
        let waiting = answers.all.iter().map(is_armed).collect();
        let length = Duration::from_nanos(plan.duration.nanos());
        let Answers { all, disturbance, .. } = self.gather(answers, waiting, length).unbroken()?;

        let mut evidence = Evidence { connections, disturbance, ..Evidence::default() };
        for answer in all {
            if let Some(Answer::Trial(Reply::Finished(seen))) = answer {
                evidence.merge(*seen);
            }
        }
        Ok(evidence)
    }

    fn step(&mut self, request: impl Fn(&Part<'_>) -> Request) -> Answers {
        self.parts.iter().for_each(|part| part.session.send(Order::Trial(request(part))));
        let answers = Answers { all: self.parts.iter().map(|_| None).collect(), ..Answers::default() };
        self.gather(answers, vec![true; self.parts.len()], Duration::ZERO)
    }

    fn abort(&self) {
        self.parts.iter().for_each(|part| part.session.send(Order::Abort));
    }

    /// Tells each agent the same moment, on its own clock. The error is part of a sentence.
    fn go(&mut self) -> Result<(), String> {
        let alone = self.parts.iter().all(|part| part.port.host == self.parts[0].port.host);
        let bound = if alone { rocecheck_core::units::Time::NEVER } else { self.lab.skew / 2 };
        let mut readings = BTreeMap::new();
        for Part { session, port, .. } in &mut self.parts {
            if !readings.contains_key(&port.host) {
                let reading = clock::read(session, bound).filter(|reading| reading.is_within(bound));
                let slow = || {
                    format!("the round trips to {} were too slow for a skew of {}", port.host, self.lab.skew)
                };
                readings.insert(port.host.clone(), reading.ok_or_else(slow)?);
            }
        }
        let slowest = readings.values().map(|reading| reading.error).max().unwrap_or_default();
        let start = Instant::now() + LEAD + slowest * 16;
        self.parts.iter().for_each(|part| part.session.send(Order::Go(readings[&part.port.host].at(start))));
        Ok(())
    }

    /// Waits until each part that is `waiting` has answered or is lost, so that no stream gets out of
    /// step. As soon as one is in trouble, all are told to stop.
    fn gather(&mut self, mut answers: Answers, mut waiting: Vec<bool>, length: Duration) -> Answers {
        let (start, mut aborted) = (Instant::now(), false);
        while let Some(first) = waiting.iter().position(|&waits| waits) {
            for (place, Part { session, .. }) in self.parts.iter_mut().enumerate() {
                if !waiting[place] {
                    continue;
                }
                let heard = match session.poll(if place == first { POLL_INTERVAL } else { Duration::ZERO }) {
                    Ok(None) if start.elapsed() > length + REQUEST_TIMEOUT => {
                        Err(session.give_up("it hangs"))
                    }
                    heard => heard,
                };
                waiting[place] = matches!(heard, Ok(None));
                answers.note(place, heard, session);
            }
            if self.cancel.is_cancelled() {
                answers.broken = Some(TestbedError::interrupted());
            }
            if (answers.broken.is_some() || answers.disturbance.is_some())
                && !std::mem::replace(&mut aborted, true)
            {
                self.abort();
            }
        }
        answers
    }
}

impl Answers {
    fn note(&mut self, place: usize, heard: Result<Option<Answer>, Finding>, session: &Session) {
        let host = &session.host;
        match heard {
            Err(finding) => drop(self.broken.get_or_insert(broken(&finding))),
            Ok(Some(Answer::Trial(Reply::Failed(problem)))) => {
                self.broken.get_or_insert(TestbedError(format!(
                    "The agent on {host} stopped the trial: {problem}."
                )));
            }
            Ok(Some(answer)) => {
                if let Answer::Trial(Reply::Finished(evidence)) = &answer {
                    self.disturbance = self.disturbance.take().or_else(|| evidence.disturbance.clone());
                }
                self.all[place] = Some(answer);
            }
            Ok(None) if session.silence() > HEARTBEAT_TIMEOUT => {
                self.disturbance.get_or_insert(format!("the controller lost touch with {host}"));
            }
            Ok(None) => {}
        }
    }

    fn unbroken(self) -> Result<Self, TestbedError> {
        self.broken.clone().map_or(Ok(self), Err)
    }
}

/// The connections as `part` must address its crafted packets.
fn routed(connections: &[Connection], part: &Part<'_>) -> Vec<Connection> {
    let mut connections = connections.to_vec();
    for end in connections.iter_mut().flat_map(|both| [&mut both.requester, &mut both.responder]) {
        let is_near =
            end.address.mac == part.port.mac || part.port.instruments.phantoms.contains(&end.address);
        end.address.mac = part.next_hop.filter(|_| !is_near).unwrap_or(end.address.mac);
    }
    connections
}
