//! Runs one host's part of a plan, without I/O. The agent and the model both drive it.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rocecheck_frames::pfc::Pfc;
use rocecheck_frames::{Quanta, Tag};

use crate::completion_log::CompletionLog;
use crate::phantom::Phantom;
use crate::{Action, Arrival, Connection, Evidence, Plan, Port, Side, Time, Traffic};

/// What the host must do now. A port is named by its place among the host's ports.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Command {
    Post {
        flow: usize,
        /// The number of the first.
        message: u32,
        /// How many: one, unless the host asked for [`Sequencer::for_speed`].
        count: u32,
    },
    Send {
        port: usize,
        frame: Vec<u8>,
    },
    Stall {
        port: usize,
        length: Time,
    },
}

/// Steps sort first, so that a crafted frame never waits behind a burst that is due with it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Source {
    Step { step: usize, port: usize },
    Flow(usize),
}

#[derive(Clone, Copy, Debug, Default)]
struct FlowState {
    /// The load's window, or the depth of the port's queues if that is less.
    window: u32,
    /// When the current burst was due.
    burst_due: Time,
    /// Whether the flow waits for a completion instead of a time.
    blocked: bool,
    posted: u32,
    completed: u32,
    /// In a ping-pong, how many it may have posted.
    turns: Option<u32>,
    phantom: Phantom,
}

#[derive(Debug)]
pub struct Sequencer<'a> {
    plan: &'a Plan,
    ports: Vec<&'a Port>,
    due: BinaryHeap<Reverse<(Time, Source)>>,
    flows: Vec<FlowState>,
    /// When the command last handed out was due, until the next poll shows how long it took.
    in_hand: Option<Time>,
    /// The step that gave that command, and its port.
    last_step: Option<(usize, usize)>,
    /// The priorities that each port has paused.
    paused: Vec<u8>,
    /// The most messages in one command.
    batch: u32,
    completion_log: CompletionLog,
    evidence: Evidence,
}

impl<'a> Sequencer<'a> {
    /// Takes the parts of `plan` that happen on `ports`. There is one connection for each flow.
    pub fn new(plan: &'a Plan, ports: Vec<&'a Port>, connections: &[Connection]) -> Self {
        let place = |name: &str| ports.iter().position(|port| port.name == name);
        let flows = plan.flows.iter().enumerate().filter_map(|(index, flow)| {
            let posts_here = flow.posts() && place(&flow.from.port).is_some();
            posts_here.then_some((flow.load.start, Source::Flow(index)))
        });
        let steps = plan.steps.iter().enumerate().filter_map(|(index, step)| {
            let port = place(plan.port_of(&step.action)?).filter(|_| step.count > 0)?;
            Some((step.due(0), Source::Step { step: index, port }))
        });
        let mut traffic = vec![Traffic::default(); plan.flows.len()];
        Self {
            plan,
            due: flows.chain(steps).map(Reverse).collect(),
            flows: plan
                .flows
                .iter()
                .enumerate()
                .map(|(index, flow)| {
                    let depth = place(&flow.from.port).map_or(0, |port| ports[port].instruments.queue_depth);
                    FlowState {
                        window: flow.load.window.min(depth),
                        burst_due: flow.load.start,
                        turns: plan.workload.ping_pong.then_some(index.is_multiple_of(2).into()),
                        ..FlowState::default()
                    }
                })
                .collect(),
            in_hand: None,
            last_step: None,
            paused: vec![0; ports.len()],
            batch: 1,
            completion_log: CompletionLog::new(plan, &mut traffic),
            ports,
            evidence: Evidence {
                connections: connections.to_vec(),
                flows: traffic,
                steps: vec![Vec::new(); plan.steps.len()],
                ..Evidence::default()
            },
        }
    }

    /// For a host that must keep up with a real NIC: the memory for the times is allocated now, and a
    /// flow that is held back only by its window refills that with up to `batch` messages at once.
    pub fn for_speed(mut self, batch: u32) -> Self {
        let here = |name: &str| self.ports.iter().any(|port| port.name == name);
        let least_gap = self.ports.iter().map(|port| port.instruments.least_message_gap).min();
        // The figure is meant to be too large.
        CompletionLog::reserve(self.plan, &mut self.evidence.flows, here, least_gap.unwrap_or_default() / 4);
        Self { batch, ..self }
    }

    /// When to poll next, unless a completion comes first. The plan is over at its duration.
    pub fn deadline(&self) -> Time {
        self.due.peek().map_or(Time::NEVER, |next| next.0.0).min(self.plan.duration)
    }

    /// The next thing to do, if one is due. Call again as soon as it is done, until there is none.
    pub fn poll(&mut self, now: Time) -> Option<Command> {
        if let Some(due) = self.in_hand.take() {
            self.note_lag(now - due);
        }
        while let Some(&Reverse((due, source))) = self.due.peek().filter(|next| next.0.0 <= now) {
            self.due.pop();
            if due >= self.plan.duration {
                continue;
            }
            self.note_lag(now - due);
            self.last_step = if let Source::Step { step, port } = source { Some((step, port)) } else { None };
            let command = match source {
                _ if now >= self.plan.duration => None,
                Source::Flow(flow) => self.post(flow, now),
                Source::Step { step, port } => Some(self.act(step, port, now)),
            };
            if command.is_some() {
                self.in_hand = Some(due);
                return command;
            }
        }
        None
    }

    /// For a simulation that need not send a long storm frame by frame. If the last command was a storm's that
    /// is repeated at least `fewest` times and no more than `closest` apart, this takes its repetitions that are
    /// due before `until` as sent on time. Gives their number, and when the last was due.
    pub fn fast_forward(&mut self, fewest: u32, closest: Time, until: Time) -> Option<(u32, Time)> {
        let (index, port) = self.last_step.take()?;
        let (step, times) = (&self.plan.steps[index], &mut self.evidence.steps[index]);
        if !matches!(step.action, Action::PauseStorm { .. }) || step.count < fewest || step.every > closest {
            return None;
        }
        let (sent, late) = (times.len(), step.due(times.len() as u32) <= *times.last()?);
        let due = (sent as u32..step.count - 1).map(|repetition| step.at + step.every * repetition);
        times.extend(due.take_while(|&at| !late && at < until));
        let count = (times.len() - sent) as u32;
        if count > 0 {
            let source = Source::Step { step: index, port };
            self.due.retain(|next| next.0.1 != source);
            self.due.push(Reverse((step.due(times.len() as u32), source)));
        }
        Some((count, *times.last()?))
    }

    #[inline]
    pub fn completed(&mut self, flow: usize, at: Time) {
        self.completed_by(flow, std::iter::once(at), at);
    }

    /// The same for one or more, whose times may be from a NIC's clock, which drifts. The next message is
    /// due from `freed`.
    #[inline]
    pub fn completed_by(&mut self, flow: usize, times: impl ExactSizeIterator<Item = Time>, freed: Time) {
        let state = &mut self.flows[flow];
        state.completed = state.completed.saturating_add(times.len() as u32);
        self.completion_log.completed(&mut self.evidence.flows[flow], times);
        if std::mem::take(&mut state.blocked) {
            self.due.push(Reverse((freed.max(state.burst_due), Source::Flow(flow))));
        }
    }

    pub fn arrived(&mut self, flow: usize, arrival: Arrival, intact: bool) {
        let traffic = &mut self.evidence.flows[flow];
        self.completion_log.arrived(traffic, arrival);
        traffic.damaged.extend((!intact).then_some(arrival.message));
        if let Some(FlowState { turns: Some(turns), blocked, .. }) = self.flows.get_mut(flow ^ 1) {
            *turns = turns.saturating_add(1);
            if std::mem::take(blocked) {
                self.due.push(Reverse((arrival.at, Source::Flow(flow ^ 1))));
            }
        }
    }

    /// A completion of `flow` came back in error. The flow posts no more.
    pub fn failed(&mut self, flow: usize, status: String) {
        self.evidence.flows[flow].error.get_or_insert(status);
    }

    /// The frames that resume whatever this host paused. Send them however the plan ends.
    pub fn releases(&self) -> Vec<(usize, Vec<u8>)> {
        let paused = self.paused.iter().enumerate().filter(|(_, enable)| **enable != 0);
        paused
            .map(|(port, &enable)| {
                (port, Pfc { enable, quanta: [Quanta::ZERO; 8] }.emit(self.ports[port].mac))
            })
            .collect()
    }

    /// What this host saw, but for captures, memory and counters.
    pub fn finish(self) -> Evidence {
        self.evidence
    }

    fn note_lag(&mut self, lag: Time) {
        self.evidence.lag = self.evidence.lag.max(lag);
    }

    fn post(&mut self, flow: usize, now: Time) -> Option<Command> {
        let load = self.plan.flows[flow].load;
        let (state, traffic) = (&mut self.flows[flow], &mut self.evidence.flows[flow]);
        if now >= load.stop || traffic.error.is_some() {
            return None;
        }
        let message = state.posted;
        let room = state.window.saturating_sub(message.saturating_sub(state.completed));
        let room = state.turns.map_or(room, |turns| room.min(turns - message));
        if room == 0 && state.turns.is_some() {
            state.blocked = true;
            return None;
        }
        let refills = load.every == Time::ZERO && message >= state.window;
        let count = if refills { room.min(self.batch).min(load.count - message).max(1) } else { 1 };
        self.completion_log.posted(traffic, now, count);
        state.posted += count;
        let posted = state.posted;
        if posted.is_multiple_of(load.burst.max(1)) {
            let next = state.burst_due + load.every;
            state.burst_due = if next > now { next } else { now + load.every };
        }
        if posted < load.count {
            state.blocked = count >= room;
            if !state.blocked {
                self.due.push(Reverse((state.burst_due.max(now), Source::Flow(flow))));
            }
        }
        Some(Command::Post { flow, message, count })
    }

    fn act(&mut self, index: usize, port: usize, now: Time) -> Command {
        let step = &self.plan.steps[index];
        let times = &mut self.evidence.steps[index];
        times.push(now);
        if times.len() < step.count as usize {
            self.due.push(Reverse((step.due(times.len() as u32), Source::Step { step: index, port })));
        }
        let (flows, connections) = (&self.plan.flows, &self.evidence.connections);
        let mut frame = match step.action {
            Action::Pfc { frame, .. } => {
                self.paused[port] |= frame.enable;
                frame.emit(self.ports[port].mac)
            }
            Action::PauseStorm { priorities, .. } => {
                self.paused[port] |= priorities;
                Pfc::for_all(priorities, Quanta::MAX).emit(self.ports[port].mac)
            }
            Action::Frame { ref bytes, .. } => bytes.clone(),
            Action::Cnp { flow, class, stray, .. } => Phantom::cnp(&connections[flow], class, stray),
            Action::Write(ref write) => {
                self.flows[write.flow].phantom.write(&flows[write.flow], &connections[write.flow], write)
            }
            Action::Acknowledge { flow, packet, syndrome } => {
                Phantom::acknowledge(&flows[flow], &connections[flow], packet, syndrome)
            }
            Action::Stall { length, .. } => return Command::Stall { port, length },
        };
        let pcp = match step.action {
            Action::Cnp { class, pcp, .. } => Some(pcp.with(class)),
            Action::Write(ref write) => Some(flows[write.flow].pcp_of(Side::Requester)),
            Action::Acknowledge { flow, .. } => Some(flows[flow].pcp_of(Side::Responder)),
            _ => None,
        };
        if let Some((vlan, pcp)) = self.ports[port].vlan.zip(pcp) {
            Tag { vlan: vlan.id, pcp }.apply(&mut frame);
        }
        Command::Send { port, frame }
    }
}
