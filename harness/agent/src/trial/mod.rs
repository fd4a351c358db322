//! This host's part in a trial: its limits, the common start, and the threads that watch the timed loop.

mod capture;
mod engine;
mod handshake;
mod paced_storms;
mod pause_command;
mod ports;
mod queue_pair;
mod sleep;
mod stall_detector;
mod storm;
mod timed;

use std::path::Path;
use std::time::Duration;
use std::{fs, thread};

use rdma_shim::monotonic_ns;
use rocecheck_core::{CounterSpec, Counters, Evidence, Plan, Port};
use rocecheck_devices::lab_terms;
use rocecheck_linux::wire::{keep_to_node, run_in_real_time};
use tracing::debug;

pub use self::engine::{Environment, Trial};
use self::pause_command::PauseCommand;
pub use self::pause_command::PauseCommandError;
pub use self::ports::Resources;
use self::stall_detector::StallBudget;
use crate::claim::{Claim, Configured};
use crate::connection::Call;
use crate::protocol::{PortConfig, Request, Response};
use crate::server::{Server, locked};
use crate::{Abort, AgentError, Clock, Doing, guard};

/// Nanoseconds between fixing a lone host's start and the start, in which the threads settle.
pub const LEAD: u64 = 3_000_000;
const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// A disk with less room than this could not take the next entry of the journal.
const LEAST_ROOM: u64 = 16 << 10;

/// The fields of [`Request::Prepare`].
pub(crate) struct Part {
    pub ports: Vec<Port>,
    pub plan: Plan,
    pub counted: usize,
    pub seed: u64,
}

/// Takes a trial through its requests, and gives the last response.
pub(crate) fn serve(server: &Server<'_>, call: &mut Call, abort: &Abort, part: Part) -> Response {
    let label = part.plan.label.clone();
    let ended = with_ports(server, call, abort, part);
    match (ended.as_ref().err(), abort.failure()) {
        (_, Some(error)) | (Some(error), _) => {
            debug!("{label:?} failed: {error}");
            Response::Failed(error.to_string())
        }
        _ => Response::Finished(ended.unwrap_or_default().into()),
    }
}

fn with_ports(
    server: &Server<'_>,
    call: &mut Call,
    abort: &Abort,
    mut part: Part,
) -> Result<Evidence, AgentError> {
    part.plan.check()?;
    let not_held = |port: &Port| AgentError::NotHeld(port.name.clone());
    let claims = part.ports.iter().map(|port| server.claim(&port.netdev).ok_or_else(|| not_held(port)));
    let claims = claims.collect::<Result<Vec<_>, _>>()?;
    let mut claims: Vec<_> = claims.iter().map(|claim| locked(claim)).collect();
    let folder = claims.first().map(|claim| claim.journal.folder().to_owned()).unwrap_or_default();
    let (mut configs, mut resources, mut commands) = (Vec::new(), Vec::new(), Vec::new());
    for (claim, port) in claims.iter_mut().zip(&part.ports) {
        let Claim { journal, configured, .. } = &mut **claim;
        let configured = configured.as_mut().filter(|held| held.config.port.name == port.name);
        let Configured { config, resources: own, .. } = configured.ok_or_else(|| not_held(port))?;
        // Whoever made the plan, a port pauses its peer no longer than the lab file allows.
        part.plan.check_pauses(&port.name, config.speed, config.longest_storm)?;
        commands.extend(PauseCommand::take_from(&mut part.plan, config)?);
        journal.note_pauses(port.link_netdev(), part.plan.paused_priorities(&port.name))?;
        configs.push(&*config);
        resources.push(own);
    }
    let ports = part.ports.clone();
    let needs_links = !part.plan.workload.tolerates_dead_links;
    let host = HostTrial { needs_links, server, abort, configs, commands, journal_folder: &folder };
    let ended = host.run(call, part, resources);
    // A link that is down explains an error better than the error does.
    host.check_host();
    if ended.is_ok() {
        for (claim, port) in claims.iter_mut().zip(ports) {
            // On a full disk the note stays, which does no harm.
            let _ = claim.journal.note_pauses(port.link_netdev(), 0);
        }
    }
    ended
}

struct HostTrial<'a> {
    server: &'a Server<'a>,
    abort: &'a Abort,
    /// One for each port of the part.
    configs: Vec<&'a PortConfig>,
    commands: Vec<PauseCommand>,
    journal_folder: &'a Path,
    needs_links: bool,
}

impl HostTrial<'_> {
    fn run(
        &self,
        call: &mut Call,
        part: Part,
        resources: Vec<&mut Resources>,
    ) -> Result<Evidence, AgentError> {
        let (Part { ports, plan, counted, seed }, abort) = (part, self.abort);
        let software =
            self.configs.iter().filter(|config| config.is_software && self.server.clock == Clock::Real);
        let finest =
            software.map(|config| &config.port).min_by_key(|port| port.instruments.completion_resolution);
        let stall_budget = finest.map(|port| StallBudget::new(port, &plan));
        let spins = self.configs.iter().any(|config| config.spins);
        let environment = Environment { backend: self.server.backend, abort, seed, spins };

        self.configs.iter().find_map(|config| config.numa_node).into_iter().for_each(keep_to_node);
        let mut trial = Trial::prepare(ports, resources, plan)?;
        call.send(Response::Prepared { endpoints: trial.endpoints(), listeners: trial.listeners() });
        let Some(Request::Connect { connections, listeners }) = next_step(call) else {
            return Err(AgentError::Stopped);
        };
        trial.connect(connections, &listeners, &environment)?;
        call.send(Response::Done);
        let Some(Request::Start { alone }) = next_step(call) else { return Err(AgentError::Stopped) };
        self.check_host();

        let over = &Abort::new().doing("create an event descriptor")?;
        thread::scope(|scope| {
            let (mut stalls, mut commands) = (None, Vec::new());
            let start = || {
                let origin = if alone { monotonic_ns() + LEAD } else { self.await_start(call) };
                scope.spawn(|| self.monitor(over));
                stalls = stall_budget.map(|budget| scope.spawn(move || budget.watch(origin, abort, over)));
                commands.extend(
                    self.commands.iter().map(|command| scope.spawn(move || command.run(origin, abort))),
                );
                origin
            };
            let ran = trial.run(&environment, |wanted| self.counters(wanted, counted), start);
            over.raise("");
            let mut evidence = ran.inspect_err(|error| abort.raise(error.to_string()))?;
            let lost = |_| AgentError::Internal("a thread of the trial ended early");
            evidence.lag = evidence
                .lag
                .max(stalls.map(|thread| thread.join()).transpose().map_err(lost)?.unwrap_or_default());
            for thread in commands {
                thread
                    .join()
                    .map_err(lost)?
                    .into_iter()
                    .for_each(|(step, times)| evidence.steps[step] = times);
            }
            evidence.disturbance = abort.reason().map(String::from).or(evidence.disturbance);
            Ok(evidence)
        })
    }

    fn await_start(&self, call: &mut Call) -> u64 {
        call.send(Response::Armed);
        match call.inbox.blocking_recv() {
            Some(Request::Go(origin)) if origin > monotonic_ns() => return origin,
            _ => self.abort.raise(format!("{} heard too late when to start", self.configs[0].port.host)),
        }
        monotonic_ns()
    }

    /// The counters of a `tester`, or with none those of the device under test, which has the port `counted`.
    fn counters(&self, tester: Option<&CounterSpec>, counted: usize) -> Result<Counters, AgentError> {
        let unknown = AgentError::Internal("the counted port is not in the plan");
        if let Some(CounterSpec { port: name, priority }) = tester {
            let port = self
                .configs
                .iter()
                .map(|config| &config.port)
                .find(|port| port.name == *name)
                .ok_or(unknown)?;
            let own = || lab_terms::tester_counters(&self.server.host().readings(&port.netdev), *priority);
            return Ok([(
                name.clone(),
                self.server.backend.tester_counters(port, *priority)?.unwrap_or_else(own),
            )]
            .into());
        }
        let PortConfig { port, priority, .. } = self.configs.get(counted).ok_or(unknown)?;
        let own = || lab_terms::counters(&self.server.host().readings(&port.netdev), *priority);
        Ok(self.server.backend.counters(port)?.unwrap_or_else(|| [(port.name.clone(), own())].into()))
    }

    fn monitor(&self, over: &Abort) {
        // Ahead of ordinary threads if that is permitted, and behind the timed loop.
        let _ = run_in_real_time(1);
        while !over.wait(POLL_INTERVAL) {
            self.check_host();
        }
    }

    /// Ends the trial if a port has lost its link, or the journal's disk is full.
    fn check_host(&self) {
        let has_link = |name: &String| {
            fs::read(format!("/sys/class/net/{name}/carrier")).is_ok_and(|text| text == b"1\n")
        };
        if let Some(netdev) = self
            .configs
            .iter()
            .map(|config| &config.port.netdev)
            .find(|name| self.needs_links && !has_link(name))
        {
            self.abort.fail(AgentError::LinkDown(netdev.clone()));
        } else if guard::is_full(self.journal_folder, LEAST_ROOM) {
            self.abort.fail(AgentError::DiskFull(self.journal_folder.into()));
        }
    }
}

/// An abort has done its work by the time that it is read here.
fn next_step(call: &mut Call) -> Option<Request> {
    std::iter::from_fn(|| call.inbox.blocking_recv()).find(|request| !matches!(request, Request::Abort))
}
