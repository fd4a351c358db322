//! Completion queues, and waiting on them.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::sync::Arc;
use std::time::Duration;
use std::{io, ptr};

use crate::clock::DeviceClock;
use crate::error::{Error, MEMLOCK, Result, ensure};
use crate::sys::{self, Handle};
use crate::{Clock, Completion, Context, Drift, poller};

/// A completion channel whose descriptor never blocks.
struct Channel {
    handle: Handle<sys::ibv_comp_channel>,
    context: Context,
}

impl Channel {
    fn new(context: &Context) -> io::Result<Self> {
        // SAFETY: the context is open, and the channel keeps it so.
        let handle = Handle::new(unsafe { sys::ibv_create_comp_channel(context.ptr()) })?;
        let channel = Self { handle, context: context.clone() };
        // SAFETY: the descriptor is open, and only its flags change.
        if unsafe { libc::fcntl(channel.fd().as_raw_fd(), libc::F_SETFL, libc::O_NONBLOCK) } < 0 {
            return Err(io::Error::last_os_error());
        }
        Ok(channel)
    }

    fn fd(&self) -> BorrowedFd<'_> {
        // SAFETY: the channel owns the descriptor until it is destroyed.
        unsafe { BorrowedFd::borrow_raw((*self.handle.ptr()).fd) }
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        // SAFETY: its only queue owns it, and has gone first.
        unsafe { sys::ibv_destroy_comp_channel(self.handle.ptr()) };
    }
}

/// The part of a [`Cq`] that its QPs keep alive.
pub(crate) struct Queue {
    handle: Handle<sys::ibv_cq>,
    channel: Channel,
}

impl Queue {
    pub(crate) fn ptr(&self) -> *mut sys::ibv_cq {
        self.handle.ptr()
    }

    pub(crate) fn context(&self) -> &Context {
        &self.channel.context
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        // SAFETY: every QP holds the queue, so none is left. The verb would wait for
        // unacknowledged events, but each is acknowledged as it is read.
        unsafe { sys::ibv_destroy_cq(self.ptr()) };
    }
}

/// A completion queue, for any number of QPs.
///
/// To sleep until there is work: [`arm`](Self::arm), [`poll`](Self::poll) until it gives nothing,
/// wait for the descriptor ([`AsFd`]) to be readable, [`take_event`](Self::take_event), and
/// start over. Completions from before `arm` raise no event, hence the poll in between.
pub struct Cq {
    queue: Arc<Queue>,
    /// Present exactly when the queue is an extended one with timestamps.
    clock: Option<DeviceClock>,
    batch: Vec<Completion>,
}

impl Cq {
    /// Creates a queue for at least `depth` completions, with the device's timestamps if it has
    /// them. An overflow breaks the queue, so allow for both depths of all its QPs.
    pub fn new(context: &Context, depth: u32) -> Result<Self> {
        let limit = context.attributes()?.max_cqe;
        ensure!(
            (1..=i64::from(limit)).contains(&depth.into()),
            "{} has no completion queue of depth {depth}; use 1 to {limit}",
            context.name()
        );
        let channel = Channel::new(context).map_err(|cause| {
            let fixes = [(libc::EMFILE, "raise the limit on open files (`ulimit -n`)")];
            Error::verb("create a completion channel", cause, &fixes)
        })?;
        let (context, events) = (context.ptr(), channel.handle.ptr());
        // SAFETY: the channel is on this open context, and `Queue` drops it after the queue.
        let (handle, clock) = unsafe {
            match poller::create_stamping(context, events, depth) {
                Some((handle, clock)) => (Ok(handle), Some(clock)),
                None => {
                    let cq = sys::ibv_create_cq(context, depth as i32, ptr::null_mut(), events, 0);
                    (Handle::new(cq), None)
                }
            }
        };
        let handle = handle.map_err(|cause| Error::verb("create a completion queue", cause, &[MEMLOCK]))?;
        Ok(Self {
            queue: Arc::new(Queue { handle, channel }),
            clock,
            batch: Vec::with_capacity(poller::BATCH),
        })
    }

    pub fn clock(&self) -> Clock {
        match self.clock {
            Some(_) => Clock::Device,
            None => Clock::Software,
        }
    }

    /// Ties the device's clock to the host's afresh, as creation does, and returns the most by
    /// which a time is then late: zero for a software clock. None is early.
    ///
    /// Later times shift by the drift so far, so call it before a measurement, not during one.
    pub fn sync_clock(&mut self) -> Result<Duration> {
        let Some(clock) = &mut self.clock else {
            return Ok(Duration::ZERO);
        };
        // SAFETY: the queue keeps its context open.
        unsafe { clock.sync(self.queue.context().ptr()) }
            .map_err(|cause| Error::verb("read the device's clock", cause, &[]))
    }

    /// What corrects the times since [`sync_clock`](Self::sync_clock). Call it when a measurement is over.
    pub fn drift(&self) -> Result<Drift> {
        // SAFETY: the queue keeps its context open.
        let drift = self.clock.map(|clock| unsafe { clock.drift(self.queue.context().ptr()) }).transpose();
        drift
            .map(Option::unwrap_or_default)
            .map_err(|cause| Error::verb("read the device's clock", cause, &[]))
    }

    /// Takes up to 64 completions, oldest first, without blocking or allocating. An empty slice
    /// means an empty queue.
    pub fn poll(&mut self) -> Result<&[Completion]> {
        self.batch.clear();
        // SAFETY: the queue is alive, `&mut self` excludes other pollers, and only a queue from
        // `create_stamping` has a clock.
        let polled = unsafe {
            match self.clock {
                Some(clock) => poller::poll_stamped(self.queue.ptr(), clock, &mut self.batch),
                None => poller::poll_plain(self.queue.ptr(), &mut self.batch),
            }
        };
        polled.map_err(|cause| Error::verb("poll the completion queue", cause, &[]))?;
        Ok(&self.batch)
    }

    /// Asks for one event on the descriptor when the next completion arrives.
    pub fn arm(&self) -> Result<()> {
        self.notify(false)
    }

    /// The same for the next that is an error, or a SEND that solicited an event.
    pub fn arm_for_solicited(&self) -> Result<()> {
        self.notify(true)
    }

    fn notify(&self, solicited_only: bool) -> Result<()> {
        // SAFETY: the queue is alive.
        sys::check(unsafe { sys::ibv_req_notify_cq(self.queue.ptr(), solicited_only.into()) })
            .map_err(|cause| Error::verb("arm the completion queue", cause, &[]))
    }

    /// Consumes one waiting event without blocking, and says whether there was one.
    pub fn take_event(&self) -> Result<bool> {
        let (channel, mut cq, mut tag) = (self.queue.channel.handle.ptr(), ptr::null_mut(), ptr::null_mut());
        // SAFETY: the channel is alive, and the verb only fills the two pointers.
        if unsafe { sys::ibv_get_cq_event(channel, &mut cq, &mut tag) } == 0 {
            // SAFETY: the event is from the channel's only queue, which is alive.
            unsafe { sys::ibv_ack_cq_events(cq, 1) };
            return Ok(true);
        }
        match io::Error::last_os_error() {
            cause if cause.kind() == io::ErrorKind::WouldBlock => Ok(false),
            cause => Err(Error::verb("read a completion event", cause, &[])),
        }
    }

    pub(crate) fn queue(&self) -> &Arc<Queue> {
        &self.queue
    }
}

impl AsFd for Cq {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.queue.channel.fd()
    }
}
