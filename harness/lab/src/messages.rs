//! What the controller and the agent of a lab's port say to each other.

use std::ffi::OsString;
use std::io::{self, Read};
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::time::{Duration, Instant};

use rocecheck_core::advice::Finding;
use rocecheck_core::lab::Port;
use rocecheck_core::units::BitRate;
use rocecheck_devices::nic::NicDatabase;
use rocecheck_devices::snapshot::Node;
use rocecheck_frames::Mac;
use rocecheck_labfile::Change;
use rocecheck_testbed::protocol::{self, Reply, Request};
use serde::de::{DeserializeOwned, Error as _};
use serde::ser::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::survey::Survey;

/// The longest that either side stays quiet.
const BEAT: Duration = Duration::from_millis(200);
/// After this long without a word from the other side, a running plan is cut short.
pub const HEARTBEAT_TIMEOUT: Duration = Duration::from_millis(1_200);
/// After this long the other side counts as gone.
pub const DEAD_INTERVAL: Duration = Duration::from_secs(20);

/// From the controller.
#[derive(Debug, Serialize, Deserialize)]
pub enum Order {
    /// The controller is still there.
    Heartbeat,
    /// Asks for the monotonic clock. The number comes back with it.
    Clock(u32),
    /// Start the armed plan at this time.
    Go(u64),
    /// Cut the plan short.
    Abort,
    /// Use this in place of the built-in NIC database. It gets no answer.
    Learn(Json<NicDatabase>),
    /// Look at these interfaces, or with none at every RDMA port, and change nothing.
    Survey(Vec<String>),
    /// The same for counters, and perhaps for settings.
    Read { interfaces: Vec<String>, settings: bool },
    /// Lock an interface, and make the lab's change to it.
    Claim { interface: String, mac: Option<Mac>, change: Option<Change>, force: bool },
    /// Get the claimed port ready for plans.
    Equip(Box<Equipment>),
    /// Make sure that nobody else has QPs on it, and perhaps that it carries no traffic.
    CheckAlone { traffic: bool },
    /// A step of a trial.
    Trial(Request),
    /// Make the lab's change to a switch, from a folder of this machine.
    ChangeSwitch { name: String, folder: OsString, change: Change },
    /// Undo the change and let go of the port.
    Release,
    /// Undo what a dead agent left on this interface.
    Restore(String),
}

/// What the agent must know of its port.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Equipment {
    pub port: Port,
    pub speed: BitRate,
    /// The priority whose counters are read.
    pub priority: u8,
    /// Whether the NIC is the project's model.
    pub reference: bool,
    /// Whether the NIC is software, which stands still when its host does.
    pub is_software: bool,
    pub spins: bool,
    pub pause_command: Option<String>,
}

/// From the agent.
#[derive(Debug, Serialize, Deserialize)]
pub enum Answer {
    Heartbeat,
    Clock(u32, u64),
    /// The plan waits for [`Order::Go`].
    Armed,
    Surveyed(Box<Json<Survey>>),
    Read(Box<Json<Node>>),
    Trial(Reply),
    /// What was undone.
    Restored(Vec<String>),
    Done,
    Refused(Finding),
}

/// A value that travels as JSON, since its type needs an encoding that describes itself.
#[derive(Debug)]
pub struct Json<T>(pub T);

impl<T: Serialize> Serialize for Json<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serde_json::to_string(&self.0).map_err(S::Error::custom)?.serialize(serializer)
    }
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for Json<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        serde_json::from_str(&String::deserialize(deserializer)?).map(Self).map_err(D::Error::custom)
    }
}

/// Writes the messages of `outbox`, and a `beat` in each lull, until either end closes.
pub fn speak<T: Serialize>(mut output: impl io::Write, outbox: &mpsc::Receiver<T>, beat: &T) {
    loop {
        let written = match outbox.recv_timeout(BEAT) {
            Ok(message) => protocol::send(&mut output, &message),
            Err(mpsc::RecvTimeoutError::Timeout) => protocol::send(&mut output, beat),
            Err(mpsc::RecvTimeoutError::Disconnected) => return,
        };
        if written.is_err() {
            return;
        }
    }
}

/// When the other side was last heard.
#[derive(Clone, Debug)]
pub struct LastSeen(Arc<Mutex<Instant>>);

impl LastSeen {
    pub fn now() -> Self {
        Self(Arc::new(Mutex::new(Instant::now())))
    }

    pub fn silence(&self) -> Duration {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).elapsed()
    }

    /// `input`, with every byte a sign of life: a long message takes its time.
    pub fn through<R: Read>(&self, input: R) -> impl Read + use<R> {
        Listening(input, self.clone())
    }
}

struct Listening<R>(R, LastSeen);

impl<R: Read> Read for Listening<R> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(bytes)?;
        *self.1.0.lock().unwrap_or_else(PoisonError::into_inner) = Instant::now();
        Ok(count)
    }
}
