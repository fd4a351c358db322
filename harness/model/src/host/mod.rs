//! A simulated host: it runs its part of a plan as an agent would, with a lab's imperfections.

mod clock;
mod transport;

use std::collections::VecDeque;

use rand::Rng;
use rocecheck_core::sequencer::{Command, Sequencer};
use rocecheck_core::{
    Arrival, Capture, CaptureLevel, CaptureSpec, Connection, Evidence, LONG_STORM, Plan, Port, QpContext,
    Side, Time, Topology, Transport, is_visible,
};
use rocecheck_frames::capture::Record;
use rocecheck_frames::pfc;

use self::clock::Clock;
use self::transport::{Output, Qp};
use crate::Random;
use crate::fabric::Fabric;
use crate::fault_flag::FaultFlags;
use crate::frame::Frame;

/// The number of the requester of flow 0. Each flow takes the next two.
pub(crate) const FIRST_QP: u32 = 0x100;
/// The chance that a capture loses a frame in a trial.
const CAPTURE_LOSS: f64 = 0.01;
/// A capture that keeps no more than this shows headers only, so payloads need not be made.
const HEADERS: u32 = 128;

pub(crate) struct TrialContext<'a> {
    pub lab: &'a Topology,
    pub plan: &'a Plan,
    pub connections: &'a [Connection],
    pub fault_flags: &'a [FaultFlags],
    /// How long the longest pause surely lasts, if every port renews it as it should; else zero.
    pub pause: Time,
    pub drops_host_pfc: bool,
}

pub(crate) struct Host<'a> {
    /// Its ports, each with its place in the lab.
    ports: Vec<(usize, &'a Port)>,
    plan: &'a Plan,
    sequencer: Sequencer<'a>,
    clock: Clock,
    /// Its QPs by number, less [`FIRST_QP`], each with its place among this host's ports.
    qps: Vec<Option<(usize, Box<Qp<'a>>)>>,
    /// Commands on their way to the NIC, each with the [renewals](Frame::renewals) of its frame.
    underway: VecDeque<(Time, Command, (u32, Time))>,
    /// The longest time between the frames of a storm that one frame may stand for.
    renewable: Time,
    /// When it can next give a command, and when it next will.
    free_at: Time,
    wake: Time,
    /// When it next looks for QPs that have timed out.
    timeout: Time,
    /// Its captures, each with its place among this host's ports.
    captures: Vec<(usize, &'a CaptureSpec, CaptureLevel, Capture)>,
    outputs: Vec<Output>,
    drops_host_pfc: bool,
}

impl<'a> Host<'a> {
    pub(crate) fn new(context: &TrialContext<'a>, name: &str, fabric: &mut Fabric, random: Random) -> Self {
        let ports: Vec<_> =
            context.lab.ports.iter().enumerate().filter(|(_, port)| port.host == name).collect();
        let place = |name: &str| ports.iter().position(|(_, port)| port.name == name);
        let whole = context.plan.capture_specs.iter().any(|spec| spec.snap > HEADERS && !spec.control_only);
        let qps = context.plan.ends().map(|(index, side, end)| {
            let here = place(&end.port).filter(|_| end.phantom.is_none())?;
            let (flow, connection, (number, port)) =
                (&context.plan.flows[index], &context.connections[index], ports[here]);
            let (near, far) = connection.seen_from(side);
            if flow.transport != Transport::Ud {
                let is_crafted = flow.is_crafted() && side == Side::Requester;
                fabric.connect(
                    number,
                    QpContext { local: near.qp, remote: far.qp, remote_ip: far.address.ip, is_crafted },
                );
            }
            Some((here, Qp::new(flow, connection, side, port, context.fault_flags[number], whole).into()))
        });
        let captures = context.plan.capture_specs.iter().filter_map(|spec| {
            let here = place(&spec.port)?;
            Some((
                here,
                spec,
                context.plan.capture_level(ports[here].1),
                Capture { port: spec.port.clone(), ..Capture::default() },
            ))
        });
        let mut host = Self {
            qps: qps.collect(),
            captures: captures.collect(),
            plan: context.plan,
            sequencer: Sequencer::new(
                context.plan,
                ports.iter().map(|&(_, port)| port).collect(),
                context.connections,
            ),
            clock: Clock::new(context.lab.skew, random),
            // A capture must show every frame, and a host's jitter must not be able to break the storm.
            renewable: match context.plan.capture_specs.iter().any(|spec| place(&spec.port).is_some()) {
                true => Time::ZERO,
                false => context.pause - ports[0].1.instruments.latency.scaled(0.1),
            },
            ports,
            underway: VecDeque::new(),
            free_at: Time::ZERO,
            wake: Time::NEVER,
            timeout: context.plan.workload.ack_timeout.unwrap_or(Time::NEVER),
            outputs: Vec::new(),
            drops_host_pfc: context.drops_host_pfc,
        };
        host.plan_wake();
        host
    }

    pub(crate) fn deadline(&self) -> Time {
        self.underway.front().map_or(self.wake, |next| next.0.min(self.wake)).min(self.timeout)
    }

    fn plan_wake(&mut self) {
        let due = self.sequencer.deadline();
        if due < self.plan.duration {
            self.wake = self.wake.min(self.clock.global(due).max(self.free_at));
        }
    }

    pub(crate) fn act(&mut self, now: Time, fabric: &mut Fabric) {
        match self.underway.pop_front_if(|next| next.0 <= now) {
            Some((_, Command::Post { flow, message, .. }, _)) => {
                if let Some((_, qp)) = &mut self.qps[2 * flow] {
                    qp.post(message, &mut self.outputs);
                }
                self.hand_on(now, 2 * flow, fabric);
            }
            Some((_, Command::Send { port, frame }, _))
                if self.drops_host_pfc && pfc::is_mac_control(&frame) =>
            {
                self.capture(now, port, &frame.into(), true);
            }
            Some((_, Command::Send { port, frame }, renewals)) => {
                self.transmit(now, port, Frame { renewals, ..frame.into() }, fabric)
            }
            Some((_, Command::Stall { port, length }, _)) => fabric.stall(now, self.ports[port].0, length),
            None if now >= self.timeout => self.retransmit(now, fabric),
            None => self.command(now),
        }
    }

    fn retransmit(&mut self, now: Time, fabric: &mut Fabric) {
        self.timeout = self
            .plan
            .workload
            .ack_timeout
            .map(|timeout| now + timeout)
            .filter(|&next| next < self.plan.duration)
            .unwrap_or(Time::NEVER);
        for index in 0..self.qps.len() {
            if let Some((port, qp)) = &mut self.qps[index]
                && now < self.plan.duration
                && qp.times_out(&mut self.outputs)
            {
                fabric.count_timeout(self.ports[*port].0);
                self.hand_on(now, index, fabric);
            }
        }
    }

    fn command(&mut self, now: Time) {
        self.wake = self.clock.running_from(now);
        if self.wake > now {
            self.free_at = self.wake;
            return;
        }
        self.wake = Time::NEVER;
        let Some(command) = self.sequencer.poll(self.clock.local(now)) else { return self.plan_wake() };
        let instruments = &self.ports[0].1.instruments;
        let (cost, share_of_latency) = match command {
            Command::Post { .. } => (instruments.least_message_gap, 0.15..0.2),
            _ => (instruments.least_frame_gap, 0.5..0.6),
        };
        let arrives = now + instruments.latency.scaled(self.clock.random.random_range(share_of_latency));
        // One frame of a long storm stands for all that follow it until the host next stalls. A NIC that paces them
        // has more in its queue than any stall of the model's lasts.
        let stalls =
            if instruments.paces_storms { Time::NEVER } else { self.clock.local(self.clock.next_stall()) };
        let local = self.clock.local(now);
        let renewals = self.sequencer.fast_forward(LONG_STORM, self.renewable, stalls);
        let renewals = renewals.map_or((0, Time::ZERO), |(count, last)| (count, last - local));
        let arrives = self.underway.back().map_or(arrives, |last| last.0.max(arrives));
        self.underway.push_back((arrives, command, renewals));
        // The next poll also tells the sequencer how long this command took.
        (self.free_at, self.wake) = (now + cost, now + cost);
    }

    /// The NIC of the lab's port number `number` hands up a frame.
    pub(crate) fn receive(&mut self, now: Time, number: usize, frame: &Frame, fabric: &mut Fabric) {
        let Some(port) = self.ports.iter().position(|port| port.0 == number) else { return };
        if self.clock.local(now) >= self.plan.duration {
            return;
        }
        self.capture(now, port, frame, false);
        let Some(packet) = frame.packet() else { return };
        let index = packet.bth.destination_qp.0.wrapping_sub(FIRST_QP) as usize;
        if let Some(Some((_, qp))) = self.qps.get_mut(index) {
            qp.receive(&packet, &mut self.outputs);
            self.hand_on(now, index, fabric);
        }
    }

    /// Passes on what QP number `index` has just produced.
    fn hand_on(&mut self, now: Time, index: usize, fabric: &mut Fabric) {
        let Some(port) = self.qps[index].as_ref().map(|qp| qp.0) else { return };
        let resolution = self.ports[port].1.instruments.completion_resolution;
        let mut outputs = std::mem::take(&mut self.outputs);
        for output in outputs.drain(..) {
            match output {
                Output::Frame(frame) => self.transmit(now, port, frame, fabric),
                Output::Completed => self.complete(now, index),
                Output::Arrived { message, class, intact } => {
                    let at = self.clock.stamp_completion(now, resolution);
                    self.sequencer.arrived(index / 2, Arrival { at, message, class }, intact);
                    if self.plan.workload.ping_pong {
                        self.free_at = self.free_at.max(now);
                        self.plan_wake();
                    }
                }
            }
        }
        self.outputs = outputs;
    }

    pub(crate) fn complete(&mut self, now: Time, index: usize) {
        if self.clock.local(now) < self.plan.duration {
            let resolution = self.ports[0].1.instruments.completion_resolution;
            self.sequencer.completed(index / 2, self.clock.stamp_completion(now, resolution));
            self.free_at = self.free_at.max(now);
            self.plan_wake();
        }
    }

    fn transmit(&mut self, now: Time, port: usize, mut frame: Frame, fabric: &mut Fabric) {
        fabric.rewrite(self.ports[port].0, &mut frame);
        self.capture(now, port, &frame, true);
        fabric.transmit_rewritten(now, self.ports[port].0, frame);
    }

    fn capture(&mut self, now: Time, place: usize, frame: &Frame, outgoing: bool) {
        let port = self.ports[place].1;
        for (_, spec, level, capture) in self.captures.iter_mut().filter(|capture| capture.0 == place) {
            if is_visible(port, *level, spec, &frame.bytes, outgoing) {
                capture.frames.push(Record {
                    nanos: self.clock.stamp(now, port.instruments.capture_resolution).nanos(),
                    outgoing,
                    len: frame.len as u32,
                    bytes: frame.bytes[..frame.bytes.len().min(spec.snap as usize)].into(),
                });
            }
        }
    }

    pub(crate) fn finish(mut self) -> Evidence {
        let mut evidence = self.sequencer.finish();
        for ((flow, side, _), qp) in self.plan.ends().zip(self.qps) {
            if let (Side::Responder, Some((_, qp))) = (side, qp) {
                (evidence.flows[flow].memory, evidence.flows[flow].arrived_hop_limit) =
                    (qp.memory, qp.arrived_hop_limit);
            }
        }
        for (.., mut capture) in self.captures {
            if !capture.frames.is_empty() && self.clock.random.random_bool(CAPTURE_LOSS) {
                capture.frames.remove(self.clock.random.random_range(0..capture.frames.len()));
                capture.drops = 1;
            }
            evidence.captures.push(capture);
        }
        evidence
    }
}
