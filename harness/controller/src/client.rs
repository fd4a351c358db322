//! The controller's end of the stream to one agent.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rocecheck_agent::framing::{self, CallId, DEAD_INTERVAL, HEARTBEAT_TIMEOUT, LastSeen, Message};
use rocecheck_agent::inventory::Inventory;
use rocecheck_agent::protocol::{Request, Response};
use rocecheck_agent::shell;
use rocecheck_core::Finding;
use rocecheck_devices::snapshot::Node;
use tokio::io::AsyncRead;
use tokio::sync::SetOnce;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::time::timeout;
use tokio_util::sync::{CancellationToken, DropGuard};
use tracing::debug;

use crate::{Keepalive, Launcher, LinkError, Transport};

/// How long a request may take: the longest runs one of the lab's commands.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(shell::TIMEOUT.as_secs() + 30);

pub(crate) type Call = framing::Call<Request, Response>;

/// Dropping it closes the stream, upon which the agent undoes its changes and exits.
pub struct AgentClient {
    link: Arc<Link>,
    outbox: UnboundedSender<Message<Request>>,
    /// Makes the link's task end, for this reason.
    failures: UnboundedSender<LinkError>,
    next_call: AtomicU32,
    _closing: DropGuard,
}

/// What the client shares with the task that serves its stream.
struct Link {
    launcher: Arc<dyn Launcher>,
    calls: Mutex<BTreeMap<CallId, UnboundedSender<Response>>>,
    last_seen: LastSeen,
    closing: CancellationToken,
    /// Set once the stream and its process are gone.
    ended: SetOnce<Finding>,
}

impl AgentClient {
    /// For an agent that has greeted.
    pub(crate) fn new(launcher: Arc<dyn Launcher>, transport: Transport, cancel: CancellationToken) -> Self {
        let ((outbox, messages), (failures, failed)) = (unbounded_channel(), unbounded_channel());
        let closing = CancellationToken::new();
        let _closing = closing.clone().drop_guard();
        let link = Link {
            launcher,
            calls: Mutex::default(),
            last_seen: LastSeen::now(),
            closing,
            ended: SetOnce::new(),
        };
        let link = Arc::new(link);
        tokio::spawn(link.clone().serve(transport, messages, failed, cancel));
        Self { link, outbox, failures, next_call: AtomicU32::new(0), _closing }
    }

    pub(crate) fn host(&self) -> &str {
        self.link.launcher.name()
    }

    pub(crate) fn is_lost(&self) -> bool {
        self.link.ended.initialized()
    }

    /// What to tell the user, once it is lost.
    pub(crate) fn loss(&self) -> Option<&Finding> {
        self.link.ended.get()
    }

    pub(crate) fn open_call(&self) -> Call {
        let id = self.next_call.fetch_add(1, Ordering::Relaxed);
        let (call, inbox) = Call::new(id, self.outbox.clone());
        self.link.calls().insert(id, inbox);
        call
    }

    /// The next response of `call`, whose work takes `length` besides what any request may take.
    pub(crate) async fn receive(&self, call: &mut Call, length: Duration) -> Result<Response, Finding> {
        let limit = match self.link.launcher.keepalive() {
            Keepalive::Heartbeats => REQUEST_TIMEOUT + length,
            Keepalive::Timeout(limit) => limit,
        };
        let received = tokio::select! {
            biased;
            received = timeout(limit, call.inbox.recv()) => received,
            lost = self.link.ended.wait() => return Err(lost.clone()),
        };
        match received {
            Ok(Some(Response::Refused(refusal))) => Err(on_host(self.host(), refusal)),
            Ok(Some(response)) => Ok(response),
            Ok(None) => Err(self.give_up(LinkError::Unexpected).await),
            Err(_) => Err(self.give_up(LinkError::Hung).await),
        }
    }

    /// Closes the stream for good, and gives what to tell the user.
    pub(crate) async fn give_up(&self, error: LinkError) -> Finding {
        // If the task has ended, its own reason stands.
        let _ = self.failures.send(error);
        self.link.ended.wait().await.clone()
    }

    /// Waits until a heartbeat is overdue.
    pub(crate) async fn silence(&self) {
        match self.link.launcher.keepalive() {
            Keepalive::Heartbeats => self.link.last_seen.silent_for(HEARTBEAT_TIMEOUT).await,
            Keepalive::Timeout(_) => std::future::pending().await,
        }
    }

    /// Sends `request` and waits for its response, from which `read` takes what is expected.
    pub(crate) async fn request<T>(
        &self,
        request: Request,
        read: fn(Response) -> Option<T>,
    ) -> Result<T, Finding> {
        let mut call = self.open_call();
        call.send(request);
        match read(self.receive(&mut call, Duration::ZERO).await?) {
            Some(expected) => Ok(expected),
            None => Err(self.give_up(LinkError::Unexpected).await),
        }
    }

    /// Sends a request whose response says only that it is done.
    pub(crate) async fn command(&self, request: Request) -> Result<(), Finding> {
        self.request(request, |response| matches!(response, Response::Done).then_some(())).await
    }

    pub(crate) async fn inventory(&self, interfaces: Vec<String>) -> Result<Inventory, Finding> {
        let read = |response| if let Response::Inventory(found) = response { Some(found.0) } else { None };
        self.request(Request::Inventory(interfaces), read).await
    }

    pub(crate) async fn read(&self, interfaces: Vec<String>, settings: bool) -> Result<Node, Finding> {
        let read = |response| if let Response::Read(node) = response { Some(node.0) } else { None };
        self.request(Request::Read { interfaces, settings }, read).await
    }

    pub(crate) async fn close(&self) {
        self.link.closing.cancel();
        self.link.ended.wait().await;
    }
}

pub(crate) fn on_host(host: &str, finding: Finding) -> Finding {
    Finding { message: format!("On {host}: {}", finding.message), ..finding }
}

impl Link {
    fn calls(&self) -> MutexGuard<'_, BTreeMap<CallId, UnboundedSender<Response>>> {
        self.calls.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn serve(
        self: Arc<Self>,
        Transport { input, output, process }: Transport,
        messages: UnboundedReceiver<Message<Request>>,
        mut failed: UnboundedReceiver<LinkError>,
        cancel: CancellationToken,
    ) {
        let heartbeats = self.launcher.keepalive() == Keepalive::Heartbeats;
        let write = async {
            // After a write that failed, what is still to be read tells why.
            let _ = framing::write_loop(input, messages, heartbeats).await;
            std::future::pending().await
        };
        // An agent that still answers gets the time to undo its changes.
        let interrupted = async {
            cancel.cancelled().await;
            if heartbeats {
                self.last_seen.silent_for(HEARTBEAT_TIMEOUT).await;
            }
        };
        let error = tokio::select! {
            biased;
            () = self.closing.cancelled() => None,
            error = self.read_loop(output) => Some(error),
            Some(error) = failed.recv() => Some(error),
            () = self.last_seen.silent_for(DEAD_INTERVAL), if heartbeats => Some(LinkError::Silent(DEAD_INTERVAL)),
            () = interrupted => Some(LinkError::Interrupted),
            never = write => never,
        };
        debug!(
            "{}: {}",
            self.launcher.name(),
            error.as_ref().map_or("closing the connection".into(), LinkError::to_string)
        );
        let stderr = match (process, &error) {
            (Some(process), Some(_)) => process.abandon().await,
            (Some(process), None) => {
                process.end(if heartbeats { DEAD_INTERVAL } else { Duration::ZERO }).await
            }
            (None, _) => Vec::new(),
        };
        let _ = self.ended.set(self.launcher.explain(&error.unwrap_or(LinkError::Closed), true, &stderr));
    }

    async fn read_loop(&self, mut output: impl AsyncRead + Unpin) -> LinkError {
        loop {
            match framing::receive(&mut output, &self.last_seen).await {
                Ok(Message::Heartbeat) => {}
                // Nobody may be waiting for it any more.
                Ok(Message::Body(id, response)) => {
                    drop(self.calls().get(&id).map(|inbox| inbox.send(response)))
                }
                Ok(Message::Close(id)) => drop(self.calls().remove(&id)),
                Ok(Message::Log(line)) => debug!("{}: agent: {line}", self.launcher.name()),
                Err(error) if error.kind() == ErrorKind::InvalidData => return LinkError::Garbled(error),
                Err(_) => return LinkError::Closed,
            }
        }
    }
}
