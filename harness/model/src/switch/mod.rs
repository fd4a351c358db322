//! The reference switch: store and forward, with a shared buffer, ECN and a PFC watchdog.

mod buffer;
mod marker;
mod watchdog;

use std::collections::{BTreeMap, VecDeque};

use rocecheck_core::{Metric, Time};
use rocecheck_frames::{Ecn, Priority, Tag, TrafficClass, roce};

use self::buffer::Buffer;
use self::marker::Choice;
use self::watchdog::Watchdog;
use crate::Random;
use crate::fault_flag::FaultFlag;
use crate::forwarding::Table;
use crate::frame::Frame;
use crate::port::{Link, Port};
use crate::port_counters::{PortCounters, PriorityCounters};
use crate::settings::{LOSSLESS_DSCP, SECOND_DSCP, Settings};

/// The most that [`Switch::touched`] has room for.
pub(crate) const MOST_PORTS: usize = u128::BITS as usize;

#[derive(Debug)]
struct Queued {
    frame: Frame,
    class: TrafficClass,
    at: Time,
    ingress: usize,
    /// Whether the ingress port's share of the buffer counts it.
    counted: bool,
}

#[derive(Debug, Default)]
struct Queue {
    frames: VecDeque<Queued>,
    depth: f64,
    /// The average of the depths that arriving packets found.
    average: f64,
    filled_at: Time,
    watchdog: Watchdog,
}

#[derive(Debug)]
struct Egress {
    faces_a_host: bool,
    queues: [Queue; 8],
    /// Until a PFC frame comes, no watchdog has anything to do.
    heard_pfc: bool,
}

#[derive(Debug)]
pub(crate) struct Switch {
    pub ports: Vec<Port>,
    /// Bit n says that port n may have something new to send.
    pub touched: u128,
    /// Each port's.
    settings: Vec<Settings>,
    table: Table,
    egress: Vec<Egress>,
    buffer: Buffer,
    random: Random,
}

impl Switch {
    /// Each of `ports` says whether it faces a host.
    pub(crate) fn new(ports: Vec<(Link, Settings, bool)>, table: Table, random: Random) -> Self {
        let egress = |&(.., faces_a_host): &(_, _, bool)| Egress {
            faces_a_host,
            queues: Default::default(),
            heard_pfc: false,
        };
        Self {
            buffer: Buffer::new(ports.iter().map(|(_, settings, _)| settings.buffer).collect()),
            egress: ports.iter().map(egress).collect(),
            settings: ports.iter().map(|&(_, settings, _)| settings).collect(),
            ports: ports.into_iter().map(|(link, settings, _)| Port::new(settings, link, false)).collect(),
            touched: 0,
            table,
            random,
        }
    }

    /// Takes over the watchdogs of `earlier` that are still fired, with its clock set back by `length`.
    pub(crate) fn follow(&mut self, earlier: &Self, length: Time) {
        for (egress, old) in self.egress.iter_mut().zip(&earlier.egress) {
            for (queue, old) in egress.queues.iter_mut().zip(&old.queues) {
                queue.watchdog = old.watchdog.carried_over(length);
                egress.heard_pfc |= queue.watchdog.stormed;
            }
        }
    }

    pub(crate) fn receive(&mut self, now: Time, ingress: usize, mut frame: Frame) {
        let Some(route) = frame.packet().map(|packet| packet.route) else {
            return self.receive_control(now, ingress, &frame);
        };
        let Some((out, mac)) = self.table.choose(&route) else { return };
        let (mut class, priority) =
            (route.class, self.settings[ingress].classify(&frame.bytes, route.class.dscp()));
        if self.table.routes {
            roce::forward(&mut frame.bytes, self.ports[out].link.mac, mac);
        }
        if self.settings[out].has(FaultFlag::RemarksPcp)
            && let Some(tag) = Tag::of(&frame.bytes)
        {
            Tag { pcp: Priority::LOWEST, ..tag }.apply(&mut frame.bytes);
        }
        self.ports[ingress].count_arrival(priority, frame.len);
        self.ports[ingress].receive_data(priority);
        self.touched |= u128::from(self.settings[ingress].has(FaultFlag::PausesWhenIdle)) << ingress;
        if self.is_dropping(out, priority) {
            self.per_priority(out, priority).watchdog_dropped += 1;
            return;
        }
        if class.ecn() == Ecn::Ce {
            self.per_priority(out, priority).marked +=
                u64::from(self.settings[out].has(FaultFlag::CountsArrivingCe));
            if self.settings[out].has(FaultFlag::ClearsCe) {
                class = class.with_ecn(Ecn::Ect0);
                roce::set_class(&mut frame.bytes, class);
            }
        }
        let size = self.buffer.size_of(frame.len);
        let counted =
            self.ports[ingress].is_lossless(priority) || self.settings[ingress].has(FaultFlag::PausesLossy);
        let mut queued = Queued { frame, class, at: now, ingress, counted };
        if !self.settings[out].has(FaultFlag::MarksAtDequeue) && !self.apply_curve(out, priority, &mut queued)
        {
            return;
        }
        let queue = &mut self.egress[out].queues[priority.index()];
        let is_shut_out = || {
            queued.frame.len > 256
                && queue
                    .frames
                    .iter()
                    .rev()
                    .take(4)
                    .any(|other| other.ingress != ingress && other.frame.len > 256)
        };
        let fits = match counted {
            _ if self.settings[out].has(FaultFlag::DropsUnderLoad) && is_shut_out() => false,
            true => self.buffer.admit(ingress, priority, size),
            false => queue.depth + size <= self.settings[out].buffer.lossy_limit,
        };
        if fits {
            if queue.frames.is_empty() {
                queue.filled_at = now;
            }
            queue.depth += size;
            queue.frames.push_back(queued);
            self.touched |= 1 << out;
            self.signal(now, ingress, priority);
        } else if counted {
            self.per_priority(ingress, priority).rx_discards += 1;
        } else {
            self.per_priority(out, priority).tx_discards += 1;
        }
    }

    fn per_priority(&mut self, port: usize, priority: Priority) -> &mut PriorityCounters {
        &mut self.ports[port].counts.queues[priority.index()]
    }

    fn receive_control(&mut self, now: Time, ingress: usize, frame: &Frame) {
        self.run_watchdogs(now, ingress);
        self.touched |= 1 << ingress;
        let Some(pfc) = self.ports[ingress].receive_control(now, frame) else { return };
        self.egress[ingress].heard_pfc = true;
        for priority in Priority::all() {
            let Some(quanta) = pfc.asks(priority) else { continue };
            let watchdog = &mut self.egress[ingress].queues[priority.index()].watchdog;
            watchdog.hear(&self.settings[ingress], now..now + frame.renewals.1, quanta);
            if watchdog.stormed {
                self.ports[ingress].timers[priority.index()].cancel(now);
            }
        }
        if self.settings[ingress].has(FaultFlag::ForwardsPfc)
            && pfc.enable & self.settings[ingress].lossless == 0
        {
            for other in (0..self.ports.len()).filter(|&port| port != ingress) {
                if self.egress[other].faces_a_host {
                    self.ports[other].send_control(frame.clone());
                    self.touched |= 1 << other;
                }
            }
        }
    }

    fn is_dropping(&self, port: usize, priority: Priority) -> bool {
        let queues = &self.egress[port].queues;
        let watchdog = &queues[priority.index()].watchdog;
        (self.settings[port].watchdog.drops && watchdog.stormed)
            || (self.settings[port].has(FaultFlag::DropsAfterRestoration) && watchdog.restored > 0)
            || (self.settings[port].has(FaultFlag::WatchdogDropsAllQueues)
                && queues.iter().any(|queue| queue.watchdog.stormed))
    }

    /// Marks the packet if the curve says so. False if it is to be dropped instead.
    fn apply_curve(&mut self, out: usize, priority: Priority, queued: &mut Queued) -> bool {
        if self.settings[out].has(FaultFlag::SparesOnePort) && queued.ingress == 2 {
            return true;
        }
        let queue = &mut self.egress[out].queues[priority.index()];
        let weight = self.settings[out].buffer.weight;
        queue.average = weight * queue.depth + (1.0 - weight) * queue.average;
        let depth = queue.average;
        let lossless = self.ports[out].is_lossless(priority);
        let choice =
            marker::choose(&self.settings[out], &mut self.random, lossless, depth, queued.class.ecn());
        if choice == Choice::Mark {
            roce::set_class(&mut queued.frame.bytes, queued.class.with_ecn(Ecn::Ce));
            self.per_priority(out, priority).marked += 1;
        } else if choice == Choice::Drop {
            self.per_priority(out, priority).tx_discards += 1;
        }
        choice != Choice::Drop
    }

    /// Pauses or resumes the sender on `ingress`, as its share of the buffer demands.
    fn signal(&mut self, now: Time, ingress: usize, priority: Priority) {
        let has = |fault_flag| self.settings[ingress].has(fault_flag);
        if (has(FaultFlag::PausesOneClass) && priority == Priority::of_dscp(SECOND_DSCP))
            || (has(FaultFlag::NeverPausesSwitches) && !self.egress[ingress].faces_a_host)
        {
            return;
        }
        let group = if has(FaultFlag::PausesEveryPort) { 0..self.ports.len() } else { ingress..ingress + 1 };
        let full = group.clone().any(|port| self.buffer.is_full(port, priority));
        for port in group {
            self.touched |= u128::from(self.ports[port].hold_peer(now, priority, full)) << port;
        }
    }

    /// Takes the head of a queue, and frees its room unless `keep_room`.
    fn dequeue(&mut self, now: Time, port: usize, priority: Priority, keep_room: bool) -> Option<Queued> {
        let queue = &mut self.egress[port].queues[priority.index()];
        let queued = queue.frames.pop_front()?;
        let size = self.buffer.size_of(queued.frame.len);
        queue.depth -= size;
        if queued.counted && !keep_room {
            self.buffer.release(queued.ingress, priority, size);
            self.signal(now, queued.ingress, priority);
        }
        Some(queued)
    }

    /// Fires or restores what is due on `port`, and says when the next one is.
    fn run_watchdogs(&mut self, now: Time, port: usize) -> Time {
        if !self.egress[port].heard_pfc {
            return Time::NEVER;
        }
        let watched = [LOSSLESS_DSCP, SECOND_DSCP].map(Priority::of_dscp);
        let stormed = |egress: &Egress, priority: &Priority| egress.queues[priority.index()].watchdog.stormed;
        let flaps = self.settings[port].has(FaultFlag::WatchdogFlaps)
            && watched.iter().all(|p| stormed(&self.egress[port], p));
        let mut next = Time::NEVER;
        for priority in watched {
            let busy_elsewhere = self.settings[port].has(FaultFlag::WatchdogSeesOnePort)
                && !stormed(&self.egress[port], &priority)
                && self.egress.iter().any(|egress| stormed(egress, &priority));
            let due = |switch: &Self| {
                let (mac, queue) = (&switch.ports[port], &switch.egress[port].queues[priority.index()]);
                let queued_since = (!queue.frames.is_empty()).then_some(queue.filled_at);
                let pause = mac.timers[priority.index()].span();
                queue.watchdog.due(&switch.settings[port], mac.link.phase, pause, queued_since, flaps)
            };
            let mut at = if busy_elsewhere { Time::NEVER } else { due(self) };
            if at <= now {
                self.toggle_watchdog(now, port, priority);
                at = due(self);
            }
            next = next.min(at);
        }
        next
    }

    fn toggle_watchdog(&mut self, now: Time, port: usize, priority: Priority) {
        self.egress[port].queues[priority.index()].watchdog.toggle(now);
        self.ports[port].timers[priority.index()].cancel(now);
        let keep_room = self.settings[port].has(FaultFlag::WatchdogKeepsUpstream);
        while self.is_dropping(port, priority) && self.dequeue(now, port, priority, keep_room).is_some() {
            self.per_priority(port, priority).watchdog_dropped += 1;
        }
    }

    /// The frame to start now on `port`, or when to ask again.
    pub(crate) fn next_frame(&mut self, now: Time, port: usize) -> Result<Frame, Time> {
        let watchdog = self.run_watchdogs(now, port);
        if let Some(frame) = self.ports[port].next_control(now) {
            return Ok(frame);
        }
        loop {
            let queues = &self.egress[port].queues;
            let ready = |priority: Priority| {
                if queues[priority.index()].frames.is_empty() { Time::NEVER } else { now }
            };
            let chosen = self.ports[port].choose(now, ready);
            let priority =
                chosen.map_err(|ready| ready.min(watchdog).min(self.ports[port].control_deadline()))?;
            let mut queued = self.dequeue(now, port, priority, false).ok_or(Time::NEVER)?;
            if !self.settings[port].has(FaultFlag::MarksAtDequeue)
                || self.apply_curve(port, priority, &mut queued)
            {
                self.ports[port].send_data(now, priority, queued.at, &mut queued.frame);
                return Ok(queued.frame);
            }
        }
    }

    pub(crate) fn counters_at(&self, now: Time, port: usize) -> PortCounters {
        let mut counts = self.ports[port].counters_at(now);
        for (per_priority, queue) in counts.queues.iter_mut().zip(&self.egress[port].queues) {
            (per_priority.queued, per_priority.watchdog_fired) = (queue.depth as u64, queue.watchdog.fired);
        }
        counts
    }

    pub(crate) fn counters(&self, now: Time, port: usize) -> BTreeMap<Metric, u64> {
        let sum =
            |count: fn(&PriorityCounters) -> u64| self.ports[port].counts.queues.iter().map(count).sum();
        let watchdog = &self.egress[port].queues[Priority::of_dscp(LOSSLESS_DSCP).index()].watchdog;
        let uncounted = self.settings[port].has(FaultFlag::WatchdogDropsUncounted);
        let mut counters = self.ports[port].counters(now);
        counters.extend([
            (Metric::Marked, sum(|per_priority| per_priority.marked)),
            (Metric::WatchdogFired, watchdog.fired),
            (Metric::WatchdogRestored, watchdog.restored),
            (
                Metric::WatchdogDropped,
                if uncounted { 0 } else { sum(|per_priority| per_priority.watchdog_dropped) },
            ),
        ]);
        counters
    }
}
