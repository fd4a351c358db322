//! One end of a flow, as a real QP with its memory.

use std::time::Duration;

use rdma_shim::{Ah, Batch, Cm, Completion, Cq, GRH_LEN, Gid, Mr, Path, Pd, Qp, Remote};
use rocecheck_core::{
    Arrival, Connection, Endpoint, Flow, Instruments, Operation, Plan, Port, SLOT, SLOTS, Side, Time,
    Transport, pattern,
};
use rocecheck_frames::{Address, Qpn, TrafficClass};

use crate::AgentError;

const HOP_LIMIT: u8 = 64;
/// One less than the count that rxe takes for "for ever".
const RETRIES: u8 = 6;
/// How long RDMA CM may look for the peer's address, and again for the route.
const LOOKUP: Duration = Duration::from_secs(5);

/// A NIC acknowledges without its host, so a responder has receives for a stall of this length.
const RECEIVER_STALL: Time = Time::ms(1);

/// How deep a QP's queues are, and how its share of the port's memory is divided.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub sends: u32,
    pub receives: u32,
    /// Bytes in a slot, and how many there are. Messages that nobody reads share one.
    slot: usize,
    slots: u32,
}

impl Shape {
    pub fn of(flow: &Flow, side: Side, instruments: &Instruments) -> Self {
        let window = flow.load.window.min(flow.load.count).min(instruments.queue_depth);
        let is_ud = flow.transport == Transport::Ud;
        let slot = flow.message as usize + GRH_LEN;
        match side {
            Side::Requester => {
                Self { sends: window.max(1), receives: 0, slot, slots: if flow.verify { window } else { 1 } }
            }
            Side::Responder if flow.is_crafted() => {
                Self { sends: 1, receives: 0, slot: SLOT * SLOTS, slots: 1 }
            }
            Side::Responder if flow.operation == Operation::Send => {
                let in_a_stall = RECEIVER_STALL
                    / (flow.load.every / flow.load.burst.max(1)).max(instruments.least_message_gap);
                let receives = window
                    .saturating_mul(2)
                    .max(64)
                    .max(in_a_stall as u32)
                    .min(flow.load.count)
                    .min(instruments.queue_depth);
                Self { sends: 1, receives, slot, slots: if is_ud || flow.verify { receives } else { 1 } }
            }
            Side::Responder => Self { sends: 1, receives: 0, slot, slots: 1 },
        }
    }

    pub fn bytes(&self) -> usize {
        self.slot * self.slots.max(1) as usize
    }
}

pub struct QpResources<'a> {
    pub pd: &'a Pd,
    pub cq: &'a Cq,
    pub memory: &'a Mr,
    /// Where its share of the memory starts.
    pub offset: usize,
    pub shape: Shape,
    pub gid: Gid,
    pub address: Address,
}

pub struct QueuePair {
    /// The place of its port among the host's.
    pub port: usize,
    pub endpoint: Endpoint,
    /// Its RDMA CM port, if it is a responder that is connected that way.
    pub listens_on: Option<u16>,
    /// The upper half of each of its work request ids.
    tag: u64,
    flow: Flow,
    side: Side,
    shape: Shape,
    qp: Qp,
    pd: Pd,
    gid: Gid,
    memory: Mr,
    offset: usize,
    remote: Remote,
    handle: Option<Ah>,
    cm: Option<Cm>,
    /// Its peer, while a handshake is under way.
    awaited: Option<rdma_shim::Connection>,
    /// Room for one message of a verified flow; empty for others.
    payload: Vec<u8>,
    /// The receives that have completed since the queue was last seen empty, and that moment's number.
    backlog: (u32, u64),
    /// Whether that was ever all of them, so that the NIC may have had to drop a message or hold it back.
    pub ran_dry: bool,
    pub hop_limit: Option<u8>,
    /// That of the first datagram.
    pub arrived_hop_limit: Option<u8>,
}

/// The place, among [`rocecheck_core::Plan::ends`], of the QP that a completion belongs to.
pub fn owner(completion: &Completion) -> usize {
    (completion.wr_id >> 32) as usize
}

impl QueuePair {
    /// Creates the QP at place `end` among the plan's ends.
    pub fn new(
        home: QpResources<'_>,
        port: usize,
        end: usize,
        flow: &Flow,
        side: Side,
    ) -> Result<Self, AgentError> {
        let shape = home.shape;
        let transport = match flow.transport {
            Transport::Rc => rdma_shim::Transport::Rc,
            Transport::Uc => rdma_shim::Transport::Uc,
            Transport::Ud => rdma_shim::Transport::Ud,
        };
        let qp = Qp::new(home.pd, home.cq, transport, shape.sends, shape.receives.max(1))?;
        let listens = flow.through_cm && side == Side::Responder;
        let (cm, listens_on) = listens.then(|| Cm::listen(&home.gid)).transpose()?.unzip();
        Ok(Self {
            port,
            listens_on,
            endpoint: Endpoint {
                address: home.address,
                qp: Qpn(qp.number()),
                psn: Endpoint::first_psn(end / 2),
                memory: home.memory.addr() + home.offset as u64,
                rkey: home.memory.rkey(),
            },
            tag: (end as u64) << 32,
            flow: flow.clone(),
            side,
            shape,
            qp,
            pd: home.pd.clone(),
            gid: home.gid,
            memory: home.memory.clone(),
            offset: home.offset,
            remote: Remote { addr: 0, rkey: 0 },
            handle: None,
            cm,
            awaited: None,
            backlog: (0, 0),
            ran_dry: false,
            hop_limit: None,
            arrived_hop_limit: None,
            payload: vec![0; if flow.verify { flow.message as usize } else { 0 }],
        })
    }

    /// Brings it up towards its peer, with its Traffic Class.
    pub fn connect(&mut self, port: &Port, connection: &Connection, plan: &Plan) -> Result<(), AgentError> {
        if plan.workload.ping_pong {
            self.qp.solicit_events();
        }
        let (_, far) = connection.seen_from(self.side);
        let path = Path {
            source: self.gid.clone(),
            destination: far.address.ip,
            traffic_class: self.flow.class_of(self.side).0,
            service_level: self.flow.pcp_of(self.side).into(),
            hop_limit: HOP_LIMIT,
            mtu: port.mtu,
        };
        if self.flow.transport == Transport::Ud {
            self.qp.bind(self.gid.port)?;
            self.handle =
                (self.side == Side::Requester).then(|| Ah::new(&self.pd, &path, far.qp.0)).transpose()?;
        } else {
            self.qp.connect(&path, &self.peer(connection, plan))?;
            self.hop_limit = self.qp.hop_limit().ok().filter(|&limit| limit > 0);
        }
        self.remote = Remote { addr: far.memory, rkey: far.rkey };
        self.post_receives()
    }

    /// Starts to connect it through RDMA CM instead. `listener` is the responder's port there.
    pub fn start_handshake(
        &mut self,
        connection: &Connection,
        listener: Option<u16>,
        plan: &Plan,
    ) -> Result<(), AgentError> {
        let (_, far) = connection.seen_from(self.side);
        if self.side == Side::Requester {
            let unheard = || AgentError::Internal("no agent listens for a flow through RDMA CM");
            let listener = (far.address.ip, listener.ok_or_else(unheard)?).into();
            self.cm = Some(Cm::connect(&self.gid, listener, LOOKUP)?);
        }
        self.remote = Remote { addr: far.memory, rkey: far.rkey };
        self.awaited = Some(self.peer(connection, plan));
        Ok(())
    }

    pub fn handshake(&self) -> Option<&Cm> {
        self.awaited.and(self.cm.as_ref())
    }

    /// Takes the handshake as far as it goes without waiting.
    pub fn advance_handshake(&mut self) -> Result<(), AgentError> {
        if let (Some(cm), Some(peer)) = (&mut self.cm, &self.awaited)
            && cm.advance(&mut self.qp, peer)?
        {
            self.awaited = None;
            self.post_receives()?;
        }
        Ok(())
    }

    fn peer(&self, connection: &Connection, plan: &Plan) -> rdma_shim::Connection {
        let (near, far) = connection.seen_from(self.side);
        rdma_shim::Connection {
            remote_qpn: far.qp.0,
            local_psn: near.psn.value(),
            remote_psn: far.psn.value(),
            ack_timeout: Duration::from_nanos(
                plan.workload.ack_timeout.unwrap_or(plan.duration + Time::ms(1_000)).nanos(),
            ),
            retry_count: RETRIES + u8::from(plan.workload.ack_timeout.is_some()),
        }
    }

    fn post_receives(&mut self) -> Result<(), AgentError> {
        (0..self.shape.receives).try_for_each(|number| self.post_receive(number))
    }

    fn slot_at(&self, number: u32) -> usize {
        self.offset + (number % self.shape.slots.max(1)) as usize * self.shape.slot
    }

    fn post_receive(&mut self, number: u32) -> Result<(), AgentError> {
        let id = self.tag | u64::from(number);
        Ok(self.qp.post_recv(&self.memory, self.slot_at(number), self.shape.slot, id)?)
    }

    /// Posts `count` messages, from number `first` on.
    pub fn post(&mut self, first: u32, count: u32) -> Result<(), AgentError> {
        let batch = match self.flow.operation {
            _ if self.flow.verify || self.handle.is_some() => None,
            Operation::Write => Some(Batch::Writes(self.remote)),
            Operation::Send => Some(Batch::Sends(first)),
            Operation::Read => None,
        };
        let Some(batch) = batch else {
            return (first..first + count).try_for_each(|message| self.post_one(message));
        };
        Ok(self.qp.post_batch(
            &self.memory,
            self.offset,
            self.flow.message as usize,
            batch,
            count,
            self.tag,
        )?)
    }

    fn post_one(&mut self, message: u32) -> Result<(), AgentError> {
        let (at, len, memory) = (self.slot_at(message), self.flow.message as usize, &self.memory);
        if self.flow.verify {
            self.payload.iter_mut().zip(pattern(message)).for_each(|(byte, value)| *byte = value);
            memory.write(at, &self.payload)?;
        }
        Ok(match (self.flow.operation, &self.handle) {
            (_, Some(handle)) => self.qp.post_send_to(memory, at, len, handle, Some(message), self.tag),
            (Operation::Send, None) => self.qp.post_send(memory, at, len, Some(message), self.tag),
            (Operation::Write, None) => self.qp.post_write(memory, at, len, self.remote, None, self.tag),
            (Operation::Read, None) => self.qp.post_read(memory, at, len, self.remote, self.tag),
        }?)
    }

    /// Reads a completed receive and posts it again. Gives the arrival, and whether its bytes are right.
    pub fn receive(&mut self, completion: &Completion, at: Time) -> Result<(Arrival, bool), AgentError> {
        let (number, message) = (completion.wr_id as u32, completion.immediate.unwrap_or(u32::MAX));
        let (mut start, mut class) = (self.slot_at(number), None);
        if self.flow.transport == Transport::Ud {
            let mut header = [0; GRH_LEN];
            self.memory.read(start, &mut header)?;
            let (arrived, hop_limit) = rdma_shim::grh_class_and_hop_limit(&header).unzip();
            (class, self.arrived_hop_limit) =
                (arrived.map(TrafficClass), self.arrived_hop_limit.or(hop_limit));
            start += GRH_LEN;
        }
        let mut intact = true;
        if self.flow.verify {
            self.memory.read(start, &mut self.payload)?;
            intact = self.payload.iter().zip(pattern(message)).all(|(&found, sent)| found == sent);
        }
        self.post_receive(number)?;
        Ok((Arrival { at, message, class }, intact))
    }

    /// Notes that `count` receives were found after completion queues had been seen empty `emptied` times.
    pub fn count_backlog(&mut self, count: u32, emptied: u64) {
        self.backlog = (count + if self.backlog.1 == emptied { self.backlog.0 } else { 0 }, emptied);
        self.ran_dry |= self.backlog.0 >= self.shape.receives && self.shape.receives < self.flow.load.count;
    }

    /// The slots that crafted WRITEs could reach; nothing for other flows.
    pub fn slots(&self) -> Result<Vec<u8>, AgentError> {
        let mut bytes =
            vec![0; if self.flow.is_crafted() && self.side == Side::Responder { SLOT * SLOTS } else { 0 }];
        self.memory.read(self.offset, &mut bytes)?;
        Ok(bytes)
    }
}
