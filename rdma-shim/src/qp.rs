//! Queue pairs.

use std::mem::MaybeUninit;
use std::sync::Arc;
use std::{fmt, mem, ptr};

use crate::cq::Queue;
use crate::error::{Error, MEMLOCK, NET_RAW, Result, ensure};
use crate::path::PATH_FIXES;
use crate::request::{self, Batch, LONGEST_BATCH, Operation, Signal, segment_count};
use crate::sys::{self, Handle, Zeroed};
use crate::transition::{self, Step};
use crate::{Ah, Connection, Cq, Mr, Path, Pd, Remote};

/// The most READs in flight on one QP. Ends do not negotiate it, so it is a number that RoCE
/// devices commonly allow.
const MAX_READS: i32 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transport {
    /// Reliable connection: WRITE, SEND and READ.
    Rc,
    /// Unreliable connection: WRITE and SEND.
    Uc,
    /// Unreliable datagram: SEND of one packet.
    Ud,
    /// Whole Ethernet frames; see [`RawSender`](crate::RawSender) and [`RawSniffer`](crate::RawSniffer).
    RawPacket,
}

impl fmt::Display for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Rc => "RC",
            Self::Uc => "UC",
            Self::Ud => "UD",
            Self::RawPacket => "raw packets",
        })
    }
}

/// A queue pair. Dropping it stops its traffic.
///
/// Requests can be posted once [`connect`](Self::connect) or [`bind`](Self::bind) has succeeded.
/// Each names `len` bytes at `offset` in a region, and ends in one completion with its `wr_id`.
/// The QP keeps every region and address handle that it was given, so reuse a few.
pub struct Qp {
    handle: Handle<sys::ibv_qp>,
    number: u32,
    transport: Transport,
    ready: bool,
    has_left_reset: bool,
    solicits: bool,
    regions: Vec<Mr>,
    addresses: Vec<Ah>,
    _cq: Arc<Queue>,
    pd: Pd,
}

impl Qp {
    /// Creates a QP whose sends and receives both complete on `cq`.
    ///
    /// A depth is the number of requests that may be outstanding; the device may allow more.
    pub fn new(pd: &Pd, cq: &Cq, transport: Transport, send_depth: u32, receive_depth: u32) -> Result<Self> {
        let (context, queue) = (pd.context(), cq.queue());
        ensure!(
            context.ptr() == queue.context().ptr(),
            "a QP's protection domain and completion queue must come from one `Context`"
        );
        let (depth, limit) = (send_depth.max(receive_depth), context.attributes()?.max_qp_wr);
        ensure!(
            i64::from(depth) <= limit.into(),
            "a queue depth of {depth} is more than {} allows; use at most {limit}",
            context.name()
        );

        let mut init = sys::ibv_qp_init_attr::zeroed();
        init.send_cq = queue.ptr();
        init.recv_cq = queue.ptr();
        init.cap.max_send_wr = send_depth.max(1);
        init.cap.max_recv_wr = receive_depth.max(1);
        init.cap.max_send_sge = 1;
        init.cap.max_recv_sge = 1;
        init.qp_type = match transport {
            Transport::Rc => sys::ibv_qp_type::IBV_QPT_RC,
            Transport::Uc => sys::ibv_qp_type::IBV_QPT_UC,
            Transport::Ud => sys::ibv_qp_type::IBV_QPT_UD,
            Transport::RawPacket => sys::ibv_qp_type::IBV_QPT_RAW_PACKET,
        };
        // SAFETY: the domain and the queue are on one context, and the QP keeps both alive.
        let handle = Handle::new(unsafe { sys::ibv_create_qp(pd.ptr(), &mut init) }).map_err(|cause| {
            let fixes = [MEMLOCK, NET_RAW, (libc::EOPNOTSUPP, "use a transport that the device has")];
            Error::verb(format!("create a QP for {transport}"), cause, &fixes)
        })?;
        Ok(Self {
            // SAFETY: the QP was just created.
            number: unsafe { (*handle.ptr()).qp_num },
            handle,
            transport,
            ready: false,
            has_left_reset: false,
            solicits: false,
            regions: Vec::new(),
            addresses: Vec::new(),
            _cq: Arc::clone(queue),
            pd: pd.clone(),
        })
    }

    pub fn number(&self) -> u32 {
        self.number
    }

    /// Makes an RC or UC QP ready to send and receive. It may block while the kernel looks for
    /// the neighbour. An RC SEND waits without end for the peer to post a receive.
    pub fn connect(&mut self, path: &Path, connection: &Connection) -> Result<()> {
        let transport = self.transport;
        ensure!(
            matches!(transport, Transport::Rc | Transport::Uc),
            "{transport} has no connection; use `bind`"
        );
        path.check_port(&self.pd)?;
        let place = format!("towards {}", path.destination);
        self.connect_along(path.address_vector()?, path.mtu_code()?, connection, &place)
    }

    /// The hop limit of a connected QP. The kernel replaces the one that was asked for with the route's.
    pub fn hop_limit(&self) -> Result<u8> {
        let (mut attributes, mut init) = (sys::ibv_qp_attr::zeroed(), sys::ibv_qp_init_attr::zeroed());
        let mask = sys::ibv_qp_attr_mask::IBV_QP_AV.0;
        // SAFETY: the QP is alive, and the verb only fills the two structs.
        sys::check(unsafe { sys::ibv_query_qp(self.handle.ptr(), &mut attributes, mask as _, &mut init) })
            .map_err(|cause| Error::verb(format!("query QP {}", self.number), cause, &[]))?;
        Ok(attributes.ah_attr.grh.hop_limit)
    }

    pub(crate) fn connect_along(
        &mut self,
        vector: sys::ibv_ah_attr,
        mtu: sys::ibv_mtu::Type,
        connection: &Connection,
        place: &str,
    ) -> Result<()> {
        self.advance(transition::connected(self.transport, vector, mtu, connection, self.reads()?)?, place)
    }

    pub(crate) fn ptr(&self) -> *mut sys::ibv_qp {
        self.handle.ptr()
    }

    pub(crate) fn transport(&self) -> Transport {
        self.transport
    }

    /// How many READs may be outstanding in each direction.
    pub(crate) fn reads(&self) -> Result<u8> {
        let device = self.pd.context().attributes()?;
        Ok(MAX_READS.min(device.max_qp_rd_atom).min(device.max_qp_init_rd_atom) as u8)
    }

    /// Makes a UD or raw-packet QP ready to send and receive on a port. UD has the Q_Key [`QKEY`](crate::QKEY).
    pub fn bind(&mut self, port: u8) -> Result<()> {
        let steps = match self.transport {
            Transport::Ud => transition::datagram(port),
            Transport::RawPacket => transition::raw(port),
            other => return Err(Error::Invalid(format!("{other} is not bound to a port; use `connect`"))),
        };
        self.pd.context().port(port)?;
        self.advance(steps, &format!("on port {port}"))
    }

    fn advance(&mut self, steps: [Step; 4], place: &str) -> Result<()> {
        ensure!(!self.ready, "QP {} is already in use; create another", self.number);
        // irdma takes RESET for the error state, so only a QP that failed halfway is sent there.
        for Step { name, mut attributes, mask } in steps.into_iter().skip(usize::from(!self.has_left_reset)) {
            // SAFETY: the QP is alive, and the verb only reads the attributes.
            let code = unsafe { sys::ibv_modify_qp(self.handle.ptr(), &mut attributes, mask.0 as _) };
            sys::check(code).map_err(|cause| {
                let action = format!("move QP {} to {name} {place}", self.number);
                Error::verb(action, cause, &PATH_FIXES)
            })?;
            self.has_left_reset = true;
        }
        self.ready = true;
        Ok(())
    }

    /// Writes to the peer's memory (RC and UC). An immediate uses up a receive at the peer.
    pub fn post_write(
        &mut self,
        mr: &Mr,
        offset: usize,
        len: usize,
        to: Remote,
        immediate: Option<u32>,
        wr_id: u64,
    ) -> Result<()> {
        self.post(Operation::Write(to), mr, offset, len, immediate, wr_id)
    }

    /// Reads from the peer's memory (RC).
    pub fn post_read(&mut self, mr: &Mr, offset: usize, len: usize, from: Remote, wr_id: u64) -> Result<()> {
        self.post(Operation::Read(from), mr, offset, len, None, wr_id)
    }

    /// Sends a message to the peer (RC and UC).
    pub fn post_send(
        &mut self,
        mr: &Mr,
        offset: usize,
        len: usize,
        immediate: Option<u32>,
        wr_id: u64,
    ) -> Result<()> {
        self.post(Operation::Send, mr, offset, len, immediate, wr_id)
    }

    /// Sends a datagram of at most the path's MTU (UD).
    pub fn post_send_to(
        &mut self,
        mr: &Mr,
        offset: usize,
        len: usize,
        to: &Ah,
        immediate: Option<u32>,
        wr_id: u64,
    ) -> Result<()> {
        let mtu = to.0.mtu;
        ensure!(len <= mtu as usize, "a datagram of {len} bytes exceeds the path's MTU of {mtu}");
        if !self.addresses.iter().any(|kept| Arc::ptr_eq(&kept.0, &to.0)) {
            self.check_domain("address handle", &to.0.pd)?;
            self.addresses.push(to.clone());
        }
        self.post(Operation::SendTo(to), mr, offset, len, immediate, wr_id)
    }

    /// Posts `count` requests for the same bytes, [`LONGEST_BATCH`] at most (RC and UC).
    pub fn post_batch(
        &mut self,
        mr: &Mr,
        offset: usize,
        len: usize,
        batch: Batch,
        count: u32,
        wr_id: u64,
    ) -> Result<()> {
        let work = match batch {
            Batch::Writes(to) => (Operation::Write(to), None),
            Batch::Sends(first) => (Operation::Send, Some(first)),
        };
        let segment = self.lend(mr, offset, len)?;
        self.post_chain(work, segment, (count, Signal::Each), wr_id)
    }

    /// Offers room for one message. On UD the payload follows [`GRH_LEN`](crate::GRH_LEN) bytes
    /// of header, which `len` must include.
    pub fn post_recv(&mut self, mr: &Mr, offset: usize, len: usize, wr_id: u64) -> Result<()> {
        let mut segment = self.lend(mr, offset, len)?;
        let mut request = sys::ibv_recv_wr {
            wr_id,
            next: ptr::null_mut(),
            num_sge: segment_count(&segment),
            sg_list: &mut segment,
        };
        let mut refused = ptr::null_mut();
        // SAFETY: the request is copied during the call, and names bytes that the QP keeps alive.
        let code = unsafe { sys::ibv_post_recv(self.handle.ptr(), &mut request, &mut refused) };
        posted(code, "a receive")
    }

    fn post(
        &mut self,
        operation: Operation<'_>,
        mr: &Mr,
        offset: usize,
        len: usize,
        immediate: Option<u32>,
        wr_id: u64,
    ) -> Result<()> {
        let segment = self.lend(mr, offset, len)?;
        self.post_chain((operation, immediate), segment, (1, Signal::Each), wr_id)
    }

    /// `segment` must come from [`lend`](Self::lend).
    pub(crate) fn post_chain(
        &mut self,
        (operation, immediate): (Operation<'_>, Option<u32>),
        mut segment: sys::ibv_sge,
        (count, signal): (u32, Signal),
        wr_id: u64,
    ) -> Result<()> {
        let (name, transport) = (operation.name(), self.transport);
        ensure!(operation.runs_on(transport), "{transport} cannot carry {name}");
        ensure!(
            (1..=LONGEST_BATCH).contains(&count),
            "a batch has 1 to {LONGEST_BATCH} requests, not {count}"
        );
        let mut first = operation.request(&mut segment, immediate, wr_id);
        if self.solicits {
            first.send_flags |= sys::ibv_send_flags::IBV_SEND_SOLICITED.0;
        }
        let mut room = [const { MaybeUninit::uninit() }; LONGEST_BATCH as usize];
        let head = request::chain(&mut room[..count as usize], &first, immediate.unwrap_or(0), signal);
        let mut refused = ptr::null_mut();
        // SAFETY: the requests suit the transport and are copied during the call. The QP keeps their
        // bytes and their address handle alive.
        let code = unsafe { sys::ibv_post_send(self.handle.ptr(), head, &mut refused) };
        posted(code, name)
    }

    /// Has its SENDs wake a receiver that called [`Cq::arm_for_solicited`].
    pub fn solicit_events(&mut self) {
        self.solicits = true;
    }

    /// Checks a request's bytes, and keeps them alive for as long as the QP.
    pub(crate) fn lend(&mut self, mr: &Mr, offset: usize, len: usize) -> Result<sys::ibv_sge> {
        ensure!(self.ready, "QP {} is not ready; `connect` or `bind` it first", self.number);
        let segment = mr.segment(offset, len)?;
        if !self.regions.iter().any(|kept| kept.addr() == mr.addr()) {
            self.check_domain("memory region", mr.pd())?;
            self.regions.push(mr.clone());
        }
        Ok(segment)
    }

    fn check_domain(&self, what: &str, pd: &Pd) -> Result<()> {
        ensure!(pd.ptr() == self.pd.ptr(), "the {what} and the QP must come from one `Pd`");
        Ok(())
    }
}

fn posted(code: i32, what: &str) -> Result<()> {
    sys::check(code).map_err(|cause| match cause.raw_os_error() {
        Some(libc::ENOMEM | libc::ENOSPC) => Error::QueueFull,
        _ => Error::verb(format!("post {what}"), cause, &[]),
    })
}

impl Drop for Qp {
    fn drop(&mut self) {
        // SAFETY: the QP is destroyed once, while its parents are alive.
        if unsafe { sys::ibv_destroy_qp(self.handle.ptr()) } != 0 {
            // Its requests may still be running.
            mem::forget((mem::take(&mut self.regions), mem::take(&mut self.addresses)));
        }
    }
}
