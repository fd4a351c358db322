//! The model's RoCE transport: RC, UC and UD, with go-back-N on a NAK or a timeout.

use std::collections::VecDeque;

use rocecheck_core::{Connection, Endpoint, Flow, Operation, Port, SLOT, SLOTS, Side, Transport, pattern};
use rocecheck_frames::bth::{Aeth, Bth, Opcode, Reth};
use rocecheck_frames::roce::{self, Packet, Route};
use rocecheck_frames::{Psn, Tag, TrafficClass};

use super::FIRST_QP;
use crate::fault_flag::{FaultFlag, FaultFlags};
use crate::frame::Frame;

const DETH: usize = 8;
const IMMEDIATE: usize = 4;

#[derive(Debug)]
pub(super) enum Output {
    Frame(Frame),
    Completed,
    Arrived { message: u32, class: Option<TrafficClass>, intact: bool },
}

#[derive(Debug)]
pub(super) struct Qp<'a> {
    flow: &'a Flow,
    route: Route,
    tag: Option<Tag>,
    near: Endpoint,
    far: Endpoint,
    mtu: usize,
    fault_flags: FaultFlags,
    /// Whether frames carry their payload and ICRC.
    whole: bool,
    /// The messages posted and not yet acknowledged.
    outstanding: VecDeque<u32>,
    /// The first of those when the timer was last looked at.
    awaited: Option<u32>,
    expected_psn: Psn,
    gap_reported: bool,
    /// The payload of the verified SEND being received.
    received: Vec<u8>,
    pub memory: Vec<u8>,
    /// That of the first datagram.
    pub arrived_hop_limit: Option<u8>,
}

impl<'a> Qp<'a> {
    pub(super) fn new(
        flow: &'a Flow,
        connection: &Connection,
        side: Side,
        port: &Port,
        fault_flags: FaultFlags,
        whole: bool,
    ) -> Self {
        let (&near, &far) = connection.seen_from(side);
        let source_port = 0xC000 | (near.qp.0 ^ far.qp.0 << 7) as u16;
        Self {
            flow,
            route: Route {
                source: near.address,
                destination: far.address,
                class: flow.class_of(side),
                source_port,
            },
            near,
            far,
            mtu: port.mtu as usize,
            tag: port.vlan.map(|vlan| Tag { vlan: vlan.id, pcp: flow.pcp_of(side) }),
            arrived_hop_limit: None,
            fault_flags,
            whole: whole || flow.verify,
            outstanding: VecDeque::new(),
            awaited: None,
            expected_psn: far.psn,
            gap_reported: false,
            received: Vec::new(),
            memory: vec![0; if flow.is_crafted() { SLOT * SLOTS } else { 0 }],
        }
    }

    fn packets_per_message(&self) -> u32 {
        (self.flow.message as usize).div_ceil(self.mtu).max(1) as u32
    }

    fn psn_of(&self, message: u32, packet: u32) -> Psn {
        self.near.psn + message.wrapping_mul(self.packets_per_message()) + packet
    }

    pub(super) fn post(&mut self, message: u32, out: &mut Vec<Output>) {
        self.send_from(message, 0, out);
        match (self.flow.transport, out.last_mut()) {
            (Transport::Uc | Transport::Ud, Some(Output::Frame(last))) => {
                last.completes = Some(self.near.qp.0 - FIRST_QP);
            }
            _ => self.outstanding.push_back(message),
        }
    }

    /// Sends the packets of `message` from number `first` on.
    fn send_from(&self, message: u32, first: u32, out: &mut Vec<Output>) {
        let reth = Reth { address: self.far.memory, rkey: self.far.rkey, length: self.flow.message }.emit();
        if self.flow.operation == Operation::Read {
            let bth = Bth::new(Opcode::READ_REQUEST, self.far.qp, self.psn_of(message, 0));
            return out.push(self.frame(bth, &reth, 0, &[]));
        }
        let content: Vec<u8> =
            pattern(message).take(if self.flow.verify { self.flow.message as usize } else { 0 }).collect();
        let mut datagram = [0; DETH + IMMEDIATE];
        datagram[4..DETH].copy_from_slice(&self.near.qp.0.to_be_bytes());
        datagram[DETH..].copy_from_slice(&message.to_be_bytes());
        let count = self.packets_per_message();
        for packet in first..count {
            let last = packet + 1 == count;
            let (opcode, extension): (_, &[u8]) = match (self.flow.operation, packet == 0, last) {
                _ if self.flow.transport == Transport::Ud => (Opcode::SEND_ONLY_IMMEDIATE.on_ud(), &datagram),
                (Operation::Send, true, true) => (Opcode::SEND_ONLY_IMMEDIATE, &datagram[DETH..]),
                (Operation::Send, false, true) => (Opcode::SEND_LAST_IMMEDIATE, &datagram[DETH..]),
                (Operation::Send, true, false) => (Opcode::SEND_FIRST, &[]),
                (Operation::Send, false, false) => (Opcode::SEND_MIDDLE, &[]),
                (_, true, true) => (Opcode::WRITE_ONLY, &reth),
                (_, true, false) => (Opcode::WRITE_FIRST, &reth),
                (_, false, true) => (Opcode::WRITE_LAST, &[]),
                (_, false, false) => (Opcode::WRITE_MIDDLE, &[]),
            };
            let opcode = if self.flow.transport == Transport::Uc { opcode.on_uc() } else { opcode };
            let ack_request = last && self.flow.transport == Transport::Rc;
            let bth = Bth { ack_request, ..Bth::new(opcode, self.far.qp, self.psn_of(message, packet)) };
            let from = packet as usize * self.mtu;
            out.push(self.frame(
                bth,
                extension,
                self.payload_len(packet),
                content.get(from..).unwrap_or_default(),
            ));
        }
    }

    fn payload_len(&self, packet: u32) -> usize {
        (self.flow.message as usize - packet as usize * self.mtu).min(self.mtu)
    }

    /// A frame with `len` bytes of payload: the start of `content`, or zeros.
    fn frame(&self, bth: Bth, extension: &[u8], len: usize, content: &[u8]) -> Output {
        let mut bytes = match content.get(..len) {
            _ if !self.whole => self.route.emit_cut(&bth, extension, len),
            Some(payload) => self.route.emit(&bth, &[extension, payload]),
            None => self.route.emit(&bth, &[extension, &vec![0; len]]),
        };
        self.tag.iter().for_each(|tag| tag.apply(&mut bytes));
        Output::Frame(Frame {
            len: roce::frame_len(self.near.address.ip.is_ipv6(), extension.len() + len)
                + self.tag.map_or(0, |_| Tag::LEN),
            ..bytes.into()
        })
    }

    pub(super) fn receive(&mut self, packet: &Packet<'_>, out: &mut Vec<Output>) {
        if packet.is_cnp() || packet.icrc_is_right() == Some(false) {
            return;
        }
        let psn = packet.bth.psn;
        match (packet.bth.opcode, packet.acknowledgement()) {
            (_, Some(Aeth { syndrome: Aeth::NAK_SEQUENCE, .. })) => self.go_back(psn, out),
            (Opcode::ACK | Opcode::READ_RESPONSE_LAST | Opcode::READ_RESPONSE_ONLY, _) => {
                self.complete_up_to(psn, out)
            }
            (Opcode::READ_RESPONSE_FIRST | Opcode::READ_RESPONSE_MIDDLE, _) => {}
            _ if self.flow.transport == Transport::Ud => {
                self.arrived_hop_limit.get_or_insert_with(|| packet.hop_limit());
                self.execute(packet, out);
            }
            _ if self.flow.transport == Transport::Uc => self.assemble(packet, out),
            _ => self.respond(packet, out),
        }
    }

    /// UC drops the whole of a message that has lost a packet.
    fn assemble(&mut self, packet: &Packet<'_>, out: &mut Vec<Output>) {
        let starts =
            [Opcode::SEND_FIRST, Opcode::SEND_ONLY_IMMEDIATE, Opcode::WRITE_FIRST, Opcode::WRITE_ONLY];
        self.gap_reported |= packet.bth.psn != self.expected_psn;
        self.gap_reported &= !starts.contains(&packet.bth.opcode.operation());
        self.expected_psn = packet.bth.psn + 1;
        if !self.gap_reported {
            self.execute(packet, out);
        }
    }

    fn complete_up_to(&mut self, psn: Psn, out: &mut Vec<Output>) {
        let last = self.packets_per_message() - 1;
        while self.outstanding.front().is_some_and(|&message| psn.since(self.psn_of(message, last)) >= 0) {
            self.outstanding.pop_front();
            out.push(Output::Completed);
        }
    }

    /// To be called once in each ACK timeout. If nothing has completed since the last call, it sends all again and says so.
    pub(super) fn times_out(&mut self, out: &mut Vec<Output>) -> bool {
        let first = self.outstanding.front().copied();
        let stuck = std::mem::replace(&mut self.awaited, first).filter(|&message| first == Some(message));
        stuck.inspect(|&message| self.go_back(self.psn_of(message, 0), out)).is_some()
    }

    fn go_back(&mut self, psn: Psn, out: &mut Vec<Output>) {
        self.complete_up_to(psn - 1, out);
        for &message in &self.outstanding {
            let lost = psn.since(self.psn_of(message, 0)).max(0).unsigned_abs();
            self.send_from(
                message,
                if self.fault_flags.has(FaultFlag::GoesBackToZero) { 0 } else { lost },
                out,
            );
        }
    }

    fn respond(&mut self, packet: &Packet<'_>, out: &mut Vec<Output>) {
        let ahead = packet.bth.psn.since(self.expected_psn);
        if ahead > 0 {
            if self.fault_flags.has(FaultFlag::PlacesOutOfOrder) && packet.bth.opcode == Opcode::WRITE_ONLY {
                self.execute(packet, out);
            }
            if !std::mem::replace(&mut self.gap_reported, true) {
                out.push(self.answer(self.expected_psn, Aeth::NAK_SEQUENCE));
            }
            return;
        }
        if ahead == 0 {
            let packets =
                if packet.bth.opcode == Opcode::READ_REQUEST { self.packets_per_message() } else { 1 };
            (self.expected_psn, self.gap_reported) = (self.expected_psn + packets, false);
        }
        if ahead == 0
            || packet.bth.opcode == Opcode::READ_REQUEST
            || self.fault_flags.has(FaultFlag::ExecutesDuplicates)
        {
            self.execute(packet, out);
        }
        if packet.bth.ack_request {
            out.push(self.answer(self.expected_psn - 1, Aeth::ACK));
        }
    }

    fn answer(&self, psn: Psn, syndrome: u8) -> Output {
        self.frame(Bth::new(Opcode::ACK, self.far.qp, psn), &Aeth { syndrome, msn: 0 }.emit(), 0, &[])
    }

    fn execute(&mut self, packet: &Packet<'_>, out: &mut Vec<Output>) {
        let is_ud = packet.bth.opcode.is_ud();
        let body = packet.body().get(if is_ud { DETH } else { 0 }..).unwrap_or_default();
        match packet.bth.opcode.operation() {
            Opcode::SEND_FIRST | Opcode::SEND_MIDDLE if self.flow.verify => {
                self.received.extend_from_slice(body)
            }
            Opcode::SEND_ONLY_IMMEDIATE | Opcode::SEND_LAST_IMMEDIATE => {
                let Some((immediate, payload)) = body.split_first_chunk() else { return };
                let message = u32::from_be_bytes(*immediate);
                let content = self.received.drain(..).chain(payload.iter().copied());
                let intact =
                    !self.flow.verify || content.eq(pattern(message).take(self.flow.message as usize));
                out.push(Output::Arrived { message, class: is_ud.then_some(packet.route.class), intact });
            }
            Opcode::WRITE_ONLY => {
                let (Some(reth), Some(payload)) = (Reth::parse(body), body.get(Reth::LEN..)) else { return };
                let at = reth.address.wrapping_sub(self.near.memory) as usize;
                if let Some(target) = self.memory.get_mut(at..at.saturating_add(payload.len())) {
                    target.copy_from_slice(payload);
                }
            }
            Opcode::READ_REQUEST => self.serve_read(packet.bth.psn, out),
            _ => {}
        }
    }

    fn serve_read(&self, psn: Psn, out: &mut Vec<Output>) {
        let (count, aeth) = (self.packets_per_message(), Aeth { syndrome: Aeth::ACK, msn: 0 }.emit());
        for packet in 0..count {
            let (opcode, extension): (_, &[u8]) = match (packet == 0, packet + 1 == count) {
                (true, true) => (Opcode::READ_RESPONSE_ONLY, &aeth),
                (true, false) => (Opcode::READ_RESPONSE_FIRST, &aeth),
                (false, true) => (Opcode::READ_RESPONSE_LAST, &aeth),
                (false, false) => (Opcode::READ_RESPONSE_MIDDLE, &[]),
            };
            out.push(self.frame(
                Bth::new(opcode, self.far.qp, psn + packet),
                extension,
                self.payload_len(packet),
                &[],
            ));
        }
    }
}
