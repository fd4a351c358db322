//! The agent's end of the stream, and the watch that cuts a plan short when something goes wrong.

use std::fs::{self, File};
use std::io::{self, BufReader, Write};
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, mpsc};
use std::thread;
use std::time::Duration;

use rdma_shim::monotonic_ns;
use rocecheck_testbed::CancellationToken;
use rocecheck_testbed::agent::{self, Abort};
use rocecheck_testbed::protocol::{self, GREETING, Request};

use crate::guard;
use crate::messages::{self, Answer, DEAD_INTERVAL, HEARTBEAT_TIMEOUT, LastSeen, Order};

/// How often the watch looks.
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// A disk with less room than this could not take the next entry of the journal.
const LEAST_ROOM: u64 = 16 << 10;

/// One trial, as the threads share it.
#[derive(Debug)]
pub struct Turn {
    pub abort: Arc<Abort>,
    /// When to start.
    pub go: OnceLock<u64>,
    /// What broke. Unlike other aborts, it would spoil another attempt too.
    pub broke: OnceLock<String>,
}

impl Turn {
    fn new() -> io::Result<Arc<Self>> {
        Ok(Arc::new(Self { abort: Arc::new(Abort::new()?), go: OnceLock::new(), broke: OnceLock::new() }))
    }

    pub fn fail(&self, what: String) {
        self.abort.raise(self.broke.get_or_init(|| what));
    }
}

struct Watched {
    turn: Arc<Turn>,
    netdev: Option<String>,
    journal_folder: Option<PathBuf>,
}

#[derive(Clone)]
struct Shared {
    watched: Arc<Mutex<Watched>>,
    outbox: mpsc::Sender<Answer>,
    /// `None` ends the agent.
    orders: mpsc::Sender<Option<Order>>,
    heard: LastSeen,
}

pub struct Stream {
    shared: Shared,
    orders: mpsc::Receiver<Option<Order>>,
}

impl Stream {
    pub fn open(cancel: CancellationToken) -> io::Result<Self> {
        let input = File::from(io::stdin().as_fd().try_clone_to_owned()?);
        let mut output = File::from(io::stdout().as_fd().try_clone_to_owned()?);
        output.write_all(GREETING)?;
        let ((outbox, answers), (orders, inbox)) = (mpsc::channel(), mpsc::channel());
        let watched = Watched { turn: Turn::new()?, netdev: None, journal_folder: None };
        let shared =
            Shared { watched: Arc::new(Mutex::new(watched)), outbox, orders, heard: LastSeen::now() };
        let (listener, watcher) = (shared.clone(), shared.clone());
        ahead_of_the_plan(move || messages::speak(output, &answers, &Answer::Heartbeat))?;
        ahead_of_the_plan(move || listener.listen(input))?;
        ahead_of_the_plan(move || watcher.watch(&cancel))?;
        Ok(Self { shared, orders: inbox })
    }

    /// The next order that takes work; `None` when the agent must end.
    pub fn next(&self) -> Option<Order> {
        self.orders.recv().ok().flatten()
    }

    pub fn say(&self, answer: Answer) {
        // Without a controller there is nobody to tell.
        let _ = self.shared.outbox.send(answer);
    }

    /// The trial that was prepared last.
    pub fn turn(&self) -> Arc<Turn> {
        self.shared.watched().turn.clone()
    }

    /// From now on a plan ends if `netdev` loses its link, or the disk of `journal_folder` fills.
    pub fn keep_an_eye_on(&self, netdev: String, journal_folder: PathBuf) {
        let mut watched = self.shared.watched();
        (watched.netdev, watched.journal_folder) = (Some(netdev), Some(journal_folder));
    }
}

/// These threads must get their turn while the timed loop spins. They nearly always sleep.
fn ahead_of_the_plan(work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let thread = thread::Builder::new().spawn(|| {
        // Without the privilege the timed loop is an ordinary thread too.
        let _ = rocecheck_linux::wire::run_in_real_time(agent::PRIORITY + 5);
        work();
    });
    thread.map(drop)
}

impl Shared {
    fn watched(&self) -> MutexGuard<'_, Watched> {
        self.watched.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn end(&self, why: &str) {
        self.watched().turn.fail(why.into());
        let _ = self.orders.send(None);
    }

    fn listen(&self, input: File) {
        let mut input = BufReader::new(self.heard.through(input));
        while let Ok(Some(order)) = protocol::receive(&mut input) {
            if let Order::Trial(Request::Prepare { .. }) = order {
                let Ok(turn) = Turn::new() else { break };
                self.watched().turn = turn;
            }
            match order {
                Order::Heartbeat => {}
                Order::Clock(number) => drop(self.outbox.send(Answer::Clock(number, monotonic_ns()))),
                Order::Go(at) => drop(self.watched().turn.go.get_or_init(|| at)),
                Order::Abort => self.watched().turn.abort.raise("the controller cut it short"),
                order => drop(self.orders.send(Some(order))),
            }
        }
        self.end("the controller has gone");
    }

    fn watch(&self, cancel: &CancellationToken) {
        while !cancel.is_cancelled() && self.heard.silence() < DEAD_INTERVAL {
            thread::sleep(POLL_INTERVAL);
            let (turn, netdev, folder) = {
                let watched = self.watched();
                (watched.turn.clone(), watched.netdev.clone(), watched.journal_folder.clone())
            };
            let has_link = |name: &String| {
                fs::read(format!("/sys/class/net/{name}/carrier")).is_ok_and(|text| text == b"1\n")
            };
            if let Some(netdev) = netdev.filter(|name| !has_link(name)) {
                turn.fail(format!("the link of {netdev} is down; check its cable and the far port"));
            } else if let Some(folder) = folder.filter(|folder| guard::is_full(folder, LEAST_ROOM)) {
                turn.fail(format!(
                    "the disk of the journal in {} is full; make room on it",
                    folder.display()
                ));
            } else if self.heard.silence() > HEARTBEAT_TIMEOUT {
                turn.abort.raise("an agent lost touch with the controller");
            }
        }
        self.end("the agent was told to stop, or its controller has gone");
    }
}
