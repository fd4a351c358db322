//! Carrying out the controller's requests, each on a thread of its own.

use std::fs::File;
use std::io::{self, Write};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread;
use std::time::Duration;

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use rocecheck_core::{Finding, FindingId};
use rocecheck_devices::nic::NicDatabase;
use rocecheck_linux::host::Host;
use rocecheck_linux::wire::{PRIORITY, leave_real_time, run_in_real_time};
use tokio_util::sync::CancellationToken;

use crate::backend::PortBackend;
use crate::claim::Claim;
use crate::connection::{Call, Connection};
use crate::journal::Journal;
use crate::protocol::{Json, Request, Response};
use crate::{Abort, SwitchChange, guard, inventory, trial};

/// What the host's clock follows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clock {
    Real,
    /// A guest's instructions. It never stalls, and it leaps whenever the guest waits for the controller, so
    /// heartbeats would mean nothing.
    Virtual,
}

pub(crate) struct Server<'a> {
    pub backend: &'a dyn PortBackend,
    pub clock: Clock,
    host: OnceLock<Host>,
    /// By interface, in the order of claiming. A trial holds the inner lock of each of its ports.
    claims: Mutex<Vec<(String, Arc<Mutex<Claim>>)>>,
    switches: Mutex<Vec<SwitchChange>>,
}

/// Serves one controller. Whatever ends that, it stops sending and undoes its changes before it returns.
pub fn serve(
    [input, output]: [File; 2],
    backend: &dyn PortBackend,
    clock: Clock,
    cancel: &CancellationToken,
) -> io::Result<()> {
    if let Ok((_, hard)) = getrlimit(Resource::RLIMIT_MEMLOCK) {
        // The inventory shows the limit that holds.
        let _ = setrlimit(Resource::RLIMIT_MEMLOCK, hard, hard);
    }
    let server = &Server {
        backend,
        clock,
        host: OnceLock::new(),
        claims: Mutex::default(),
        switches: Mutex::default(),
    };
    let connection = Connection::new(clock == Clock::Real);
    let logger = connection.logger();
    let log = tracing_subscriber::fmt().with_writer(move || LogLine(logger.clone()));
    log.with_max_level(tracing::Level::DEBUG).without_time().with_level(false).with_target(false).init();
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_time().thread_keep_alive(Duration::from_secs(u32::MAX.into())).build()?;

    // The connection must get its turn while a timed loop spins. Without the privilege that is an ordinary thread too.
    let _ = run_in_real_time(PRIORITY + 5);
    let served = thread::scope(|scope| {
        let handle = |request, call: Call, abort: Arc<Abort>| {
            if matches!(request, Request::Clock) {
                call.send(Response::Clock(rdma_shim::monotonic_ns()));
                return Ok(());
            }
            thread::Builder::new().spawn_scoped(scope, move || server.answer(request, call, &abort)).map(drop)
        };
        runtime.block_on(connection.serve(
            tokio::fs::File::from(input),
            tokio::fs::File::from(output),
            cancel,
            handle,
        ))
    });
    // A read of the input may still be waiting.
    runtime.shutdown_background();
    let _ = leave_real_time();
    server.release_all().map_err(|left| io::Error::other(left.message)).and(served)
}

struct LogLine<F>(F);

impl<F: Fn(String)> Write for LogLine<F> {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.0(String::from_utf8_lossy(line).trim().into());
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub(crate) fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Server<'_> {
    pub fn host(&self) -> &Host {
        self.host.get_or_init(|| self.backend.host(NicDatabase::built_in()))
    }

    pub fn claim(&self, interface: &str) -> Option<Arc<Mutex<Claim>>> {
        locked(&self.claims).iter().find(|(name, _)| name == interface).map(|(_, claim)| claim.clone())
    }

    fn answer(&self, request: Request, mut call: Call, abort: &Abort) {
        // Commands that start from this thread must not inherit the connection's priority.
        let _ = leave_real_time();
        let response = match request {
            Request::Prepare { ports, plan, counted, seed } => {
                trial::serve(self, &mut call, abort, trial::Part { ports, plan, counted, seed })
            }
            request => self.handle(request).unwrap_or_else(Response::Refused),
        };
        call.send(response);
    }

    fn handle(&self, request: Request) -> Result<Response, Finding> {
        let unexpected =
            || FindingId::Agent.error("A request came out of order.", "This is a fault in rocecheck.");
        match request {
            Request::SetNicDatabase(Json(known)) => {
                self.host.set(self.backend.host(known)).map_err(|_| unexpected())?
            }
            Request::Inventory(interfaces) => {
                return Ok(Response::Inventory(Json(inventory::take(self, interfaces)).into()));
            }
            Request::Read { interfaces, settings } => {
                let node =
                    if settings { self.host().node(&interfaces) } else { self.host().counters(&interfaces) };
                return Ok(Response::Read(Json(node).into()));
            }
            Request::Restore(interface) => {
                let _lock = guard::lock(self.host(), &interface)?;
                let undone = Journal::open(&interface).and_then(|mut journal| journal.undo());
                return Ok(Response::Restored(undone.map_err(|error| error.in_teardown(&interface))?));
            }
            Request::Claim { interface, mac, change, force } => {
                let claim = Arc::new(Mutex::new(Claim::take(self.host(), interface.clone(), mac, force)?));
                locked(&self.claims).push((interface, claim.clone()));
                change.map_or(Ok(()), |change| locked(&claim).set_up(&change))?;
            }
            Request::Configure(config) => {
                let claim = self.claim(&config.port.netdev).ok_or_else(unexpected)?;
                locked(&claim).configure(*config, self.host())?;
            }
            Request::CheckIdle { interfaces, traffic } => {
                guard::refuse_others(self.host(), &interfaces, traffic)?
            }
            Request::Release(interface) => {
                let claim = locked(&self.claims).extract_if(.., |(name, _)| *name == interface).next();
                claim.map_or(Ok(()), |(_, claim)| locked(&claim).release())?;
            }
            Request::ChangeSwitch { name, folder, change } => {
                let mut switch = SwitchChange::lock(&name, folder.as_ref())?.finished()?;
                let made = switch.make(&change, folder.as_ref());
                locked(&self.switches).push(switch);
                made?;
            }
            Request::ReleaseSwitch(name) => {
                let switch = locked(&self.switches).extract_if(.., |switch| switch.name == name).next();
                switch.map(SwitchChange::undo).transpose()?;
            }
            _ => return Err(unexpected()),
        }
        Ok(Response::Done)
    }

    /// Undoes every change, the last first, and gives the first error.
    fn release_all(&self) -> Result<(), Finding> {
        let mut released = Ok(());
        for (_, claim) in locked(&self.claims).drain(..).rev() {
            released = released.and(locked(&claim).release());
        }
        for switch in locked(&self.switches).drain(..).rev() {
            released = released.and(switch.undo().map(drop));
        }
        released
    }
}
