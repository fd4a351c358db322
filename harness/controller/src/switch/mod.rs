//! Reading a live switch. What is asked, and what the replies mean, is in [`rocecheck_devices::switch`].

mod channel;
mod error;
mod http;
mod observed;
mod password;
mod program;
mod redis;
mod tls;

use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Instant, SystemTime, UNIX_EPOCH};

use rocecheck_devices::snapshot::Node;
use rocecheck_devices::switch::{Access, Memory, ReadError, read};

use self::channel::Live;
pub use self::error::{ChannelError, SwitchError};
pub(crate) use self::observed::AGE_MARGIN;
pub use self::observed::Observed;
pub use self::password::password;

/// When a reading began, which ports it was of, and what it gave.
type Reading = (Instant, Vec<String>, Node);

#[derive(Clone)]
pub struct Adapter {
    name: String,
    access: Access,
    memory: Memory,
    /// Its clones read one at a time, since a switch takes few logins at once. This is the last reading of any.
    last: Arc<Mutex<Option<Reading>>>,
}

impl Adapter {
    /// An adapter for the switch that the user calls `name`. It connects only when it reads.
    pub fn new(name: impl Into<String>, access: Access) -> Self {
        Self { name: name.into(), access, memory: Memory::new(), last: Arc::default() }
    }

    /// The state of `ports`, or with none of every port. What the switch would not tell, and a port
    /// that it lacks, are among the node's problems.
    pub fn read(&mut self, ports: &[String]) -> Result<Node, SwitchError> {
        self.memory.clear();
        self.refresh(ports)
    }

    /// Like [`Self::read`], but it asks only for links and counters, and keeps the settings read before.
    pub fn refresh(&mut self, ports: &[String]) -> Result<Node, SwitchError> {
        let (asked, mut last) = (Instant::now(), self.last.lock().unwrap_or_else(PoisonError::into_inner));
        // One that began while this waited is as fresh as its own would be.
        if let Some((.., node)) = last.as_ref().filter(|(began, theirs, _)| *began > asked && theirs == ports)
        {
            return Ok(node.clone());
        }
        let began = Instant::now();
        let node = self.access.check().map_err(ReadError::from).and_then(|()| {
            let mut channel = Live::open(&self.access)?;
            read(&self.name, self.access.system, &mut channel, &mut self.memory, ports)
        });
        let mut node = node
            .inspect(|node| tracing::debug!("{}: read {} ports", self.name, node.ports.len()))
            .map_err(|source| SwitchError { name: self.name.clone(), source })?;
        node.at = SystemTime::now().duration_since(UNIX_EPOCH).ok().map(|since| since.as_secs_f64());
        node.counter_age = self.access.poll.unwrap_or(node.counter_age);
        *last = Some((began, ports.into(), node.clone()));
        Ok(node)
    }
}

impl fmt::Debug for Adapter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Adapter")
            .field("name", &self.name)
            .field("access", &self.access)
            .finish_non_exhaustive()
    }
}
