//! The timed loop. It allocates nothing and takes no lock of its own for a message or a completion.

use std::collections::BTreeMap;

use rdma_shim::{Clock, Completion, Cq, StallQueue, monotonic_ns};
use rocecheck_core::sequencer::{Command, Sequencer};
use rocecheck_core::{Port, Side, Time, Traffic};
use rocecheck_linux::wire::BackupSender;

use super::Environment;
use super::ports::Sender;
use super::queue_pair::{QueuePair, owner};
use super::sleep::Sleeper;
use super::storm::TightStorm;
use crate::{AgentError, Doing};

/// A wait shorter than this is spun, because sleeping would overshoot it.
const SPIN: Time = Time::us(5);
/// The most polls of one queue before the loop looks at the clock again.
const POLLS: usize = 16;

#[derive(Default)]
pub struct Instruments {
    /// One place for each of the plan's ends.
    pub qps: Vec<Option<QueuePair>>,
    /// One for each port that has QPs, and the places of those ports.
    pub cqs: Vec<Cq>,
    pub cq_ports: Vec<usize>,
    /// By the place of the port.
    pub senders: BTreeMap<usize, Sender>,
    pub stall_queues: BTreeMap<usize, StallQueue>,
    /// How often each queue has been seen empty.
    pub emptied: Vec<u64>,
    /// Then only an arrival is worth waking for. The completion of a SEND can wait for the answer.
    pub is_ping_pong: bool,
}

/// When a plan runs, and what else goes on meanwhile.
pub struct Timeline<'a> {
    /// Its start, on the monotonic clock.
    pub origin: u64,
    pub end: Time,
    pub ports: &'a [Port],
    pub backup_senders: &'a [(&'a TightStorm, BackupSender)],
}

impl Timeline<'_> {
    pub fn local(&self, nanos: u64) -> Time {
        Time::ns(nanos.wrapping_sub(self.origin).cast_signed())
    }
}

pub fn side_of(end: usize) -> Side {
    if end.is_multiple_of(2) { Side::Requester } else { Side::Responder }
}

impl Instruments {
    /// This host's QPs, each with its place among the plan's ends.
    pub fn ends(&self) -> impl Iterator<Item = (usize, &QueuePair)> {
        self.qps.iter().enumerate().filter_map(|(end, qp)| Some((end, qp.as_ref()?)))
    }

    /// Runs the plan. Unless it has a core to itself it sleeps between events.
    pub fn drive(
        &mut self,
        sequencer: &mut Sequencer<'_>,
        timeline: &Timeline<'_>,
        environment: &Environment<'_>,
    ) -> Result<(), AgentError> {
        let Environment { backend, abort, spins, .. } = *environment;
        let mut sleeper =
            Sleeper::new(&self.cqs, abort, self.is_ping_pong).doing("prepare to wait for completions")?;
        // When the clock was last read, and a time after which every waiting completion came.
        let (mut now, mut emptied) = (Time(i64::MIN), Time(i64::MIN));
        let mut has_pinged = false;
        while abort.reason().is_none() {
            // Nothing can have answered a ping that has only just been posted.
            let drained = std::mem::take(&mut has_pinged) || self.collect(sequencer, timeline, emptied)?;
            emptied = if drained { now } else { emptied };
            now = timeline.local(monotonic_ns());
            match sequencer.poll(now) {
                Some(Command::Post { flow, message, count }) => {
                    self.qps[2 * flow].as_mut().map_or(Ok(()), |qp| qp.post(message, count))?;
                    has_pinged = self.is_ping_pong;
                }
                Some(Command::Send { port, frame }) => self.send_on_time(port, &frame, now, timeline)?,
                Some(Command::Stall { port, length }) => match self.stall_queues.get_mut(&port) {
                    None => backend.stall(&timeline.ports[port], length)?,
                    Some(queue) if length == Time::ZERO => queue.release()?,
                    Some(_) => {}
                },
                None if now >= timeline.end => break,
                None if drained && !spins && sequencer.deadline() - now > SPIN => {
                    sleeper.sleep(&self.cqs, now, sequencer.deadline())?;
                }
                None => {}
            }
        }
        Ok(())
    }

    fn send_on_time(
        &mut self,
        port: usize,
        frame: &[u8],
        now: Time,
        timeline: &Timeline<'_>,
    ) -> Result<(), AgentError> {
        let storms = || timeline.backup_senders.iter();
        storms()
            .filter(|(storm, _)| storm.is_ended_by(port, frame, now))
            .for_each(|(_, backup_sender)| backup_sender.dismiss());
        self.send(port, frame)?;
        for (_, backup_sender) in storms().filter(|(storm, _)| storm.is_kept_by(port, frame, now)) {
            backup_sender.note(timeline.origin + now.nanos());
        }
        Ok(())
    }

    pub fn send(&mut self, port: usize, frame: &[u8]) -> Result<(), AgentError> {
        let unopened = || AgentError::Internal("a crafted frame is due on a port that has no sender");
        self.senders.get_mut(&port).ok_or_else(unopened)?.send(frame)
    }

    /// Hands waiting completions to the sequencer, and gives whether none is left.
    fn collect(
        &mut self,
        sequencer: &mut Sequencer<'_>,
        timeline: &Timeline<'_>,
        emptied: Time,
    ) -> Result<bool, AgentError> {
        let mut drained = true;
        'queues: for (cq, times_empty) in self.cqs.iter_mut().zip(&mut self.emptied) {
            let drifts = cq.clock() == Clock::Device;
            for _ in 0..POLLS {
                let completions = cq.poll()?;
                if completions.is_empty() {
                    *times_empty += 1;
                    continue 'queues;
                }
                // A NIC's clock that has drifted must neither hold a flow back nor look like lag.
                let polled = if drifts { timeline.local(monotonic_ns()) } else { Time::NEVER };
                let time = |completion: &Completion| timeline.local(completion.at);
                // A QP's completions tend to come in a row, and then share the look-ups.
                for row in completions.chunk_by(|a, b| owner(a) == owner(b) && a.status == b.status) {
                    let (end, status) = (owner(&row[0]), row[0].status);
                    let Some(Some(qp)) = self.qps.get_mut(end) else { continue };
                    if !status.is_success() {
                        sequencer.failed(end / 2, status.to_string());
                    } else if side_of(end) == Side::Requester {
                        let freed = time(&row[0]).max(emptied).min(polled);
                        sequencer.completed_by(end / 2, row.iter().map(time), freed);
                    } else {
                        qp.count_backlog(row.len() as u32, *times_empty);
                        for completion in row {
                            let (arrival, intact) = qp.receive(completion, time(completion))?;
                            sequencer.arrived(end / 2, arrival, intact);
                        }
                    }
                }
                // A ping-pong has too few completions to fill a poll.
                if self.is_ping_pong {
                    *times_empty += 1;
                    continue 'queues;
                }
            }
            drained = false;
        }
        Ok(drained)
    }

    /// Moves the times that NICs gave onto the host's clock.
    pub fn correct(&self, flows: &mut [Traffic], timeline: &Timeline<'_>) -> Result<(), AgentError> {
        for (cq, &port) in self.cqs.iter().zip(&self.cq_ports).filter(|(cq, _)| cq.clock() == Clock::Device) {
            let (drift, origin) = (cq.drift()?, timeline.origin);
            let correct = |at: &mut Time| {
                *at = timeline.local(drift.correct(origin.wrapping_add_signed(at.0 / Time::ns(1).0)));
            };
            for (end, _) in self.ends().filter(|(_, qp)| qp.port == port) {
                let traffic = &mut flows[end / 2];
                match side_of(end) {
                    Side::Requester => traffic.completed.iter_mut().for_each(correct),
                    Side::Responder => {
                        traffic.arrivals.iter_mut().for_each(|arrival| correct(&mut arrival.at))
                    }
                }
            }
        }
        Ok(())
    }
}
