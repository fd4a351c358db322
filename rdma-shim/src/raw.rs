//! Raw-packet QPs: whole Ethernet frames to and from the NIC, past the kernel. They need CAP_NET_RAW.

use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use crate::error::{Error, NET_RAW, Result, ensure};
use crate::request::{LONGEST_BATCH, Operation, Signal};
use crate::sys::{self, Handle, Zeroed};
use crate::{Clock, Completion, Cq, Drift, Mr, Pd, Qp, Transport, extended, poller};

/// mlx5 copies this much of a frame into the request, and refuses a shorter one.
const SHORTEST: usize = 18;
/// The most frames that wait in the NIC. They go with the QP, so none outlives its process.
const SEND_DEPTH: u32 = 128;
/// How long a sender that is dropped waits for its last frames to leave.
const LINGER: Duration = Duration::from_millis(100);

/// A QP on `port` with its queue, and memory for a frame of `longest` bytes in each of its requests.
fn open(pd: &Pd, port: u8, longest: usize, sends: u32, receives: u32) -> Result<(Qp, Cq, Mr)> {
    let cq = Cq::new(pd.context(), sends + receives)?;
    let mut qp = Qp::new(pd, &cq, Transport::RawPacket, sends, receives)?;
    qp.bind(port)?;
    Ok((qp, cq, Mr::local(pd, longest.saturating_mul((sends + receives) as usize))?))
}

fn require_success(completion: &Completion, what: &str) -> Result<()> {
    ensure!(completion.status.is_success(), "the raw-packet QP could not {what}: {}", completion.status);
    Ok(())
}

/// Sends frames as they are; the NIC adds the FCS.
pub struct RawSender {
    qp: Qp,
    cq: Cq,
    memory: Mr,
    longest: usize,
    /// The slot of the memory that the next frame is copied to.
    slot: u32,
    /// Frames that were posted and have not left.
    waiting: u32,
}

impl RawSender {
    pub fn new(pd: &Pd, port: u8, longest: usize) -> Result<Self> {
        // Some providers create a QP of any type, so the device is asked what it is. A sniffer has its rule to prove that.
        let (context, steering) =
            (pd.context(), sys::ibv_device_cap_flags::IBV_DEVICE_MANAGED_FLOW_STEERING.0);
        if context.attributes()?.device_cap_flags & steering == 0 {
            return Err(Error::NotFound(format!("{} has no raw-packet QPs", context.name())));
        }
        let (qp, cq, memory) = open(pd, port, longest, SEND_DEPTH, 0)?;
        Ok(Self { qp, cq, memory, longest, slot: 0, waiting: 0 })
    }

    /// Hands up to `copies` of `frame` to the NIC with one doorbell, and gives how many it took.
    /// It never blocks.
    pub fn offer(&mut self, frame: &[u8], copies: u32) -> Result<u32> {
        let (len, longest) = (frame.len(), self.longest);
        ensure!(
            (SHORTEST..=longest).contains(&len),
            "a frame has {SHORTEST} to {longest} bytes here, not {len}"
        );
        let count = copies.min(LONGEST_BATCH).min(SEND_DEPTH - self.waiting()?);
        if count > 0 {
            // Each burst has a frame at least, so fewer bursts wait than there are slots.
            let offset = self.slot as usize * longest;
            self.memory.write(offset, frame)?;
            let segment = self.qp.lend(&self.memory, offset, len)?;
            self.qp.post_chain((Operation::Send, None), segment, (count, Signal::Last), count.into())?;
            (self.slot, self.waiting) = ((self.slot + 1) % SEND_DEPTH, self.waiting + count);
        }
        Ok(count)
    }

    /// Has the NIC send frames of `len` bytes one by one, no closer together than `every`. It must stamp completions too,
    /// since nothing else would show when each left.
    pub fn pace(&mut self, len: u16, every: Duration) -> Result<()> {
        ensure!(self.cq.clock() == Clock::Device, "the NIC does not stamp the frames that it sends");
        let rate_limit = (f64::from(len) * 8.0 / 1e3 / every.as_secs_f64()) as u32;
        let mut limit = sys::ibv_qp_rate_limit_attr {
            rate_limit,
            max_burst_sz: len.into(),
            typical_pkt_sz: len,
            ..Zeroed::zeroed()
        };
        // SAFETY: the QP is alive.
        unsafe { extended::limit_rate(self.qp.ptr(), &mut limit) }
            .map_err(|cause| Error::verb("limit a QP's rate", cause, &[]))
    }

    pub fn sync_clock(&mut self) -> Result<Duration> {
        self.cq.sync_clock()
    }

    pub fn drift(&self) -> Result<Drift> {
        self.cq.drift()
    }

    pub fn waiting(&mut self) -> Result<u32> {
        self.collect(|_| {})
    }

    /// The same, and gives `left` the time at which each offer that has since completed did so.
    pub fn collect(&mut self, mut left: impl FnMut(u64)) -> Result<u32> {
        for completion in self.cq.poll()? {
            require_success(completion, "send a frame")?;
            left(completion.at);
            self.waiting -= completion.wr_id as u32;
        }
        Ok(self.waiting)
    }
}

impl Drop for RawSender {
    /// The last frame is often the one that ends a pause, and destroying the QP would discard it.
    fn drop(&mut self) {
        let start = Instant::now();
        while self.waiting().is_ok_and(|frames| frames > 0) && start.elapsed() < LINGER {
            std::thread::sleep(Duration::from_micros(50));
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct RawFrame<'a> {
    /// When, as [`Completion::at`] has it.
    pub at: u64,
    pub len: usize,
    pub bytes: &'a [u8],
}

/// The steering rule that copies a port's traffic to a QP.
struct Rule(Handle<sys::ibv_flow>);

impl Drop for Rule {
    fn drop(&mut self) {
        // SAFETY: the rule is destroyed once, before its QP.
        let _ = unsafe { extended::destroy_flow(self.0.ptr()) };
    }
}

/// Gets a copy of the frames that a port sends and receives, offloaded RoCE included.
///
/// Its descriptor ([`AsFd`]) becomes readable when there are frames to [`read`](Self::read).
pub struct RawSniffer {
    /// Dropped first: a QP with a rule on it cannot be destroyed.
    _rule: Rule,
    qp: Qp,
    cq: Cq,
    memory: Mr,
    longest: usize,
    depth: u32,
    /// The most buffers that can have been full at once since the queue was last seen empty.
    backlog: u32,
    overruns: u64,
    kept: Vec<u8>,
}

impl RawSniffer {
    /// Starts to sniff `port`, with room for `depth` frames of up to `longest` bytes between two reads.
    /// Of each it hands on `snap` bytes.
    pub fn new(pd: &Pd, port: u8, longest: usize, depth: u32, snap: usize) -> Result<Self> {
        let (mut qp, cq, memory) = open(pd, port, longest, 0, depth)?;
        (0..depth)
            .try_for_each(|slot| qp.post_recv(&memory, slot as usize * longest, longest, slot.into()))?;
        cq.arm()?;
        let type_ = sys::ibv_flow_attr_type::IBV_FLOW_ATTR_SNIFFER;
        let mut rule = sys::ibv_flow_attr { type_, port, ..Zeroed::zeroed() };
        // SAFETY: the QP is alive, and the sniffer drops the rule before it.
        let rule = unsafe { extended::create_flow(qp.ptr(), &mut rule) }.map_err(|cause| {
            Error::verb(format!("sniff port {port} of {}", pd.context().name()), cause, &[NET_RAW])
        })?;
        let kept = vec![0; snap.min(longest)];
        Ok(Self { _rule: Rule(rule), qp, cq, memory, longest, depth, backlog: 0, overruns: 0, kept })
    }

    pub fn sync_clock(&mut self) -> Result<Duration> {
        self.cq.sync_clock()
    }

    pub fn drift(&self) -> Result<Drift> {
        self.cq.drift()
    }

    /// Hands on the waiting frames, oldest first, but no more than it has room for, so that it returns
    /// under any load. Gives whether more may be waiting, in which case the descriptor does not say so.
    pub fn read(&mut self, mut each: impl FnMut(RawFrame<'_>)) -> Result<bool> {
        while self.cq.take_event()? {}
        self.cq.arm()?;
        for _ in 0..=self.depth as usize / poller::BATCH {
            let completions = self.cq.poll()?;
            for completion in completions {
                require_success(completion, "receive a frame")?;
                let (offset, len) = (completion.wr_id as usize * self.longest, completion.byte_len as usize);
                let kept = len.min(self.kept.len());
                self.memory.read(offset, &mut self.kept[..kept])?;
                self.qp.post_recv(&self.memory, offset, self.longest, completion.wr_id)?;
                each(RawFrame { at: completion.at, len, bytes: &self.kept[..kept] });
            }
            self.backlog += completions.len() as u32;
            if self.backlog >= self.depth {
                (self.overruns, self.backlog) = (self.overruns + 1, 0);
            }
            if completions.len() < poller::BATCH {
                self.backlog = completions.len() as u32;
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// How often every buffer may have been full. The NIC drops frames then, and no verb says how many.
    pub fn overruns(&self) -> u64 {
        self.overruns
    }
}

impl AsFd for RawSniffer {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.cq.as_fd()
    }
}
