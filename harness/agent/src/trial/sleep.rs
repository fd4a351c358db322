//! How the timed loop sleeps, with few system calls between a completion and the next post.

use std::time::Duration;

use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout};
use nix::sys::timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};
use rdma_shim::Cq;
use rocecheck_core::Time;

use crate::{Abort, AgentError, Doing};

/// The token of the descriptors that are not a queue's. A queue's is its place.
const OTHER: u64 = u64::MAX;

pub struct Sleeper {
    epoll: Epoll,
    timer: TimerFd,
    /// What the timer is set to.
    deadline: Option<Time>,
    /// For each queue. It is armed only before a sleep, so that completions which come meanwhile cost no event.
    armed: Vec<bool>,
    /// Whether only a solicited arrival is worth waking for.
    solicited_only: bool,
    events: Vec<EpollEvent>,
}

impl Sleeper {
    pub fn new(cqs: &[Cq], abort: &Abort, solicited_only: bool) -> nix::Result<Self> {
        let (epoll, timer) = (
            Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?,
            TimerFd::new(ClockId::CLOCK_MONOTONIC, TimerFlags::TFD_CLOEXEC)?,
        );
        let readable = |token| EpollEvent::new(EpollFlags::EPOLLIN, token);
        cqs.iter().zip(0..).try_for_each(|(cq, place)| epoll.add(cq, readable(place)))?;
        epoll.add(abort, readable(OTHER)).and(epoll.add(&timer, readable(OTHER)))?;
        let (armed, events) = (vec![false; cqs.len()], vec![EpollEvent::empty(); cqs.len() + 2]);
        Ok(Self { epoll, timer, deadline: None, armed, solicited_only, events })
    }

    /// Sleeps until a completion, an abort or the `deadline`. If a queue has to be armed first it returns at once, since what
    /// came before that gives no event.
    pub fn sleep(&mut self, cqs: &[Cq], now: Time, deadline: Time) -> Result<(), AgentError> {
        if self.armed.contains(&false) {
            for (cq, armed) in cqs.iter().zip(&mut self.armed).filter(|(_, armed)| !**armed) {
                if self.solicited_only { cq.arm_for_solicited() } else { cq.arm() }?;
                *armed = true;
            }
            return Ok(());
        }
        if self.deadline.replace(deadline) != Some(deadline) {
            let left = Expiration::OneShot(Duration::from_nanos((deadline - now).nanos()).into());
            self.timer.set(left, TimerSetTimeFlags::empty()).doing("set a timer")?;
        }
        let count = match self.epoll.wait(&mut self.events, EpollTimeout::NONE) {
            Err(nix::Error::EINTR) => 0,
            other => other.doing("wait for completions")?,
        };
        for place in self.events[..count].iter().map(EpollEvent::data).filter(|&token| token != OTHER) {
            let cq = &cqs[place as usize];
            match cq.take_event()? {
                // No further event is to be expected before the next sleep, and arming now spares a round of the loop.
                true if self.solicited_only => cq.arm_for_solicited()?,
                taken => self.armed[place as usize] &= !taken,
            }
        }
        Ok(())
    }
}
