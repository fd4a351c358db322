//! The controller's end of the stream to one agent.

use std::io::{self, BufReader, ErrorKind, Read};
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use rocecheck_core::advice::Finding;
use rocecheck_core::testbed::TestbedError;
use rocecheck_devices::nic::NicDatabase;
use rocecheck_labfile::Host;
use rocecheck_linux::process::ChildGuard;
use rocecheck_testbed::{CancellationToken, protocol};

use crate::launch::{self, LaunchError};
use crate::messages::{self, Answer, DEAD_INTERVAL, HEARTBEAT_TIMEOUT, Json, LastSeen, Order};
use crate::survey::Survey;
use crate::{shell, trouble};

/// How long the agent may take to start. That includes the copy, and a scheduler's queue.
const START: Duration = Duration::from_secs(180);
/// How long a host may stay wholly silent once another has started its agent, so that it holds up nobody for long.
const STRAGGLING: Duration = Duration::from_secs(30);
/// When the first agent started.
static FIRST: OnceLock<Instant> = OnceLock::new();
/// How long an order may take: the longest is one of the lab's commands.
pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(shell::TIMEOUT.as_secs() + 30);
/// How often a wait looks up.
pub const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// Dropping it closes the stream, upon which the agent undoes its changes and exits.
pub struct Session {
    pub host: String,
    child: ChildGuard,
    cancel: CancellationToken,
    outbox: Option<mpsc::Sender<Order>>,
    answers: mpsc::Receiver<io::Result<Answer>>,
    /// The agent's clock, each with the number of its question and the time of its arrival.
    clocks: mpsc::Receiver<(u32, u64, Instant)>,
    asked: u32,
    heard: LastSeen,
    complaints: (Arc<Mutex<Vec<u8>>>, JoinHandle<()>),
    lost: Option<Finding>,
}

/// The agent's monotonic clock at a moment of the controller's.
#[derive(Clone, Copy, Debug)]
pub struct Reading {
    pub theirs: u64,
    pub ours: Instant,
    /// How far the two moments may lie apart: half of the round trip.
    pub error: Duration,
}

impl Session {
    pub fn start(
        host: &Host,
        nic_database: &NicDatabase,
        cancel: &CancellationToken,
    ) -> Result<Self, Finding> {
        let unreachable = |(cause, fix): (String, String)| {
            trouble(
                "unreachable",
                format!("The agent did not start on {}: {}.", host.name, cause.trim_end_matches('.')),
                fix,
            )
        };
        let words = launch::words(host).map_err(|cause| unreachable((cause, "Set its `program`.".into())))?;
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let unstarted = |error: io::Error| {
            let fix = TestbedError::sentence(&rocecheck_linux::process::remedy(
                &error,
                "install it on this machine",
            ));
            unreachable((format!("{} cannot be run: {error}", words[0]), fix.0))
        };
        // In a group of its own it is spared by Ctrl-C, so that the run can end in good order.
        let mut child = ChildGuard::spawn_undoing(command).map_err(unstarted)?;
        let pipes = child.take_pipes().zip(child.take_errors());
        let ((mut input, output), errors) = pipes.ok_or_else(|| unstarted(ErrorKind::BrokenPipe.into()))?;

        let ((outbox, orders), (answered, answers)) = (mpsc::channel(), mpsc::channel());
        let ((timed, clocks), (met, meeting)) = (mpsc::channel(), mpsc::channel());
        let heard = LastSeen::now();
        let mut output = BufReader::new(heard.through(output));
        thread::spawn(move || {
            let meeting = launch::meet(&mut input, &mut output);
            if meeting.is_ok() {
                thread::spawn(move || messages::speak(input, &orders, &Order::Heartbeat));
            }
            let _ = met.send(meeting);
            loop {
                match protocol::receive(&mut output) {
                    Ok(Some(Answer::Heartbeat)) => {}
                    Ok(Some(Answer::Clock(number, nanos))) => {
                        let _ = timed.send((number, nanos, Instant::now()));
                    }
                    Ok(Some(answer)) => drop(answered.send(Ok(answer))),
                    Err(error) if error.kind() == ErrorKind::InvalidData => {
                        return drop(answered.send(Err(error)));
                    }
                    // Its error output says why.
                    Ok(None) | Err(_) => return,
                }
            }
        });
        let complaints = collect(errors);
        let outbox = Some(outbox);
        let mut session = Self {
            host: host.name.clone(),
            child,
            cancel: cancel.clone(),
            outbox,
            answers,
            clocks,
            asked: 0,
            heard,
            complaints,
            lost: None,
        };

        let start = Instant::now();
        let straggles = |session: &Self| {
            let is_late = |first: &Instant| first.max(&start).elapsed() > STRAGGLING;
            start.elapsed() <= session.silence() && FIRST.get().is_some_and(is_late)
        };
        let failure = loop {
            match meeting.recv_timeout(POLL_INTERVAL) {
                Ok(Ok(())) => {
                    FIRST.get_or_init(Instant::now);
                    session.child.let_finish();
                    session.send(Order::Learn(Json(nic_database.clone())));
                    return Ok(session);
                }
                Ok(Err(LaunchError::Known(cause, fix))) => break (cause, fix),
                Err(RecvTimeoutError::Timeout) if cancel.is_cancelled() => {
                    break ("the command was interrupted".into(), "Run it again.".into());
                }
                Err(RecvTimeoutError::Timeout) if start.elapsed() < START && !straggles(&session) => {}
                Err(RecvTimeoutError::Timeout) => break launch::explain(host, "it stayed silent"),
                _ => break launch::explain(host, &session.stderr_tail()),
            }
        };
        Err(session.lost.insert(unreachable(failure)).clone())
    }

    pub fn send(&self, order: Order) {
        if let Some(outbox) = &self.outbox {
            // If the stream has ended, waiting for the answer shows it.
            let _ = outbox.send(order);
        }
    }

    pub fn is_lost(&self) -> bool {
        self.lost.is_some()
    }

    /// How long the agent has not been heard.
    pub fn silence(&self) -> Duration {
        self.heard.silence()
    }

    /// The next answer, if one comes within `wait`.
    pub fn poll(&mut self, wait: Duration) -> Result<Option<Answer>, Finding> {
        if let Some(lost) = &self.lost {
            return Err(lost.clone());
        }
        let gone = if self.cancel.is_cancelled() { HEARTBEAT_TIMEOUT } else { DEAD_INTERVAL };
        match self.answers.recv_timeout(wait) {
            Ok(Ok(Answer::Refused(refusal))) => {
                Err(Finding { message: format!("On {}: {}", self.host, refusal.message), ..refusal })
            }
            Ok(Ok(answer)) => Ok(Some(answer)),
            Ok(Err(error)) => Err(self
                .give_up(&format!("its stream is garbled ({error}), as when something else writes to it"))),
            Err(RecvTimeoutError::Timeout) if self.silence() < gone => Ok(None),
            Err(RecvTimeoutError::Timeout) => {
                Err(self.give_up(&format!("it was silent for {} s", gone.as_secs())))
            }
            Err(RecvTimeoutError::Disconnected) => {
                let words = Some(self.stderr_tail()).filter(|words| !words.is_empty());
                Err(self.give_up(words.as_deref().unwrap_or("the connection ended")))
            }
        }
    }

    /// Closes the stream for good, since it is out of step or gone.
    pub fn give_up(&mut self, cause: &str) -> Finding {
        self.outbox = None;
        let message = format!("The agent on {} was lost: {}.", self.host, cause.trim_end_matches('.'));
        let fix = "Check the host, run `rocecheck restore` with this lab file, and go on with `rocecheck run --resume`.";
        self.lost.get_or_insert(trouble("agent_lost", message, fix)).clone()
    }

    /// Sends `order` and waits for its answer, from which `read` takes what is expected.
    pub fn ask<T>(&mut self, order: Order, read: impl FnOnce(Answer) -> Option<T>) -> Result<T, Finding> {
        self.send(order);
        let start = Instant::now();
        while start.elapsed() < REQUEST_TIMEOUT {
            if let Some(answer) = self.poll(POLL_INTERVAL)? {
                return read(answer).ok_or_else(|| self.give_up("it sent an unexpected reply"));
            }
        }
        Err(self.give_up("it hangs"))
    }

    /// Sends an order whose answer says only that it is done.
    pub fn order(&mut self, order: Order) -> Result<(), Finding> {
        self.ask(order, |answer| matches!(answer, Answer::Done).then_some(()))
    }

    pub fn survey(&mut self, interfaces: Vec<String>) -> Result<Survey, Finding> {
        self.ask(Order::Survey(interfaces), |answer| match answer {
            Answer::Surveyed(survey) => Some(survey.0),
            _ => None,
        })
    }

    /// Reads the agent's clock, unless that takes longer than `wait`.
    pub fn clock(&mut self, wait: Duration) -> Option<Reading> {
        self.asked += 1;
        let sent = Instant::now();
        self.send(Order::Clock(self.asked));
        loop {
            let (number, theirs, back) = self.clocks.recv_timeout(wait.checked_sub(sent.elapsed())?).ok()?;
            if number == self.asked {
                let error = (back - sent) / 2;
                return Some(Reading { theirs, ours: sent + error, error });
            }
        }
    }

    fn stderr_tail(&self) -> String {
        let (bytes, thread) = &self.complaints;
        let start = Instant::now();
        while !thread.is_finished() && start.elapsed() < Duration::from_millis(300) {
            thread::sleep(Duration::from_millis(5));
        }
        rocecheck_linux::process::last_lines(&bytes.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

/// Keeps the end of what comes through `errors`.
fn collect(mut errors: impl Read + Send + 'static) -> (Arc<Mutex<Vec<u8>>>, JoinHandle<()>) {
    let kept = Arc::new(Mutex::new(Vec::new()));
    let shared = kept.clone();
    let thread = thread::spawn(move || {
        let mut bytes = [0; 4096];
        while let Ok(count @ 1..) = errors.read(&mut bytes) {
            let mut kept = shared.lock().unwrap_or_else(PoisonError::into_inner);
            let old = kept.len().saturating_sub(bytes.len());
            kept.drain(..old);
            kept.extend(&bytes[..count]);
        }
    });
    (kept, thread)
}

impl Drop for Session {
    fn drop(&mut self) {
        self.outbox = None;
        let (start, wait) =
            (Instant::now(), if self.lost.is_some() { Duration::ZERO } else { DEAD_INTERVAL });
        while start.elapsed() < wait && matches!(self.child.ended(), Ok(None)) {
            thread::sleep(Duration::from_millis(2));
        }
        if self.lost.is_some() || matches!(self.child.ended(), Ok(None)) {
            self.child.stop(Duration::from_millis(200));
        }
    }
}
