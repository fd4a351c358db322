//! The agent on a lab's host. It serves one controller over its standard input and output, and
//! whatever ends that, it stops sending and undoes its changes before it exits.

mod arp;
mod claim;
mod pause_command;
mod rig;
mod stall_detector;
mod stream;
mod switch;

use std::io;

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use rocecheck_core::advice::Finding;
use rocecheck_devices::nic::NicDatabase;
use rocecheck_linux::host::Host;
use rocecheck_testbed::CancellationToken;

use self::claim::Claim;
use self::claim::not_undone;
use self::stream::Stream;
pub(crate) use self::switch::SwitchChange;
use crate::journal::Journal;
use crate::messages::{Answer, Json, Order};
use crate::{guard, survey, trouble};

/// Serves until the controller goes or `cancel` is cancelled. The error is what could not be undone.
pub fn serve(cancel: CancellationToken) -> io::Result<()> {
    if let Ok((_, hard)) = getrlimit(Resource::RLIMIT_MEMLOCK) {
        // The survey shows the limit that holds.
        let _ = setrlimit(Resource::RLIMIT_MEMLOCK, hard, hard);
    }
    let stream = Stream::open(cancel)?;
    let mut resident = Resident { host: Host::new(NicDatabase::built_in()), claim: None, switch: None };
    while let Some(order) = stream.next() {
        if let Some(answer) =
            resident.obey(order, &stream).unwrap_or_else(|refusal| Some(Answer::Refused(refusal)))
        {
            stream.say(answer);
        }
    }
    resident.release().map_err(|finding| io::Error::other(finding.message))
}

struct Resident {
    host: Host,
    claim: Option<Claim>,
    switch: Option<SwitchChange>,
}

impl Resident {
    fn obey(&mut self, order: Order, stream: &Stream) -> Result<Option<Answer>, Finding> {
        let host = &self.host;
        let unclaimed = || trouble("agent", "The agent holds no port.", "This is a fault in rocecheck.");
        match order {
            Order::Heartbeat | Order::Clock(_) | Order::Go(_) | Order::Abort => return Ok(None),
            Order::Learn(Json(nic_database)) => {
                self.host = Host::new(nic_database);
                return Ok(None);
            }
            Order::Survey(interfaces) => {
                let survey = survey::take(host, interfaces, self.claim.as_ref().map(Claim::interface));
                return Ok(Some(Answer::Surveyed(Json(survey).into())));
            }
            Order::Read { interfaces, settings } => {
                let node = if settings { host.node(&interfaces) } else { host.counters(&interfaces) };
                return Ok(Some(Answer::Read(Json(node).into())));
            }
            Order::Trial(request) => {
                return Ok(Some(Answer::Trial(
                    self.claim.as_mut().ok_or_else(unclaimed)?.step(request, host, stream),
                )));
            }
            Order::Restore(interface) => {
                let _lock = guard::lock(host, &interface)?;
                let undone = Journal::open(&interface).and_then(|mut journal| journal.undo());
                return Ok(Some(Answer::Restored(
                    undone.map_err(|problem| not_undone(&interface, &problem))?,
                )));
            }
            Order::Claim { interface, mac, change, force } => {
                host.interface(&interface).map_or(Ok(()), |found| guard::refuse_other_nic(&found, mac))?;
                self.claim.insert(Claim::take(host, interface, force)?).set_up(change.as_ref())?;
            }
            Order::Equip(equipment) => {
                self.claim.as_mut().ok_or_else(unclaimed)?.equip(*equipment, host, stream)?
            }
            Order::CheckAlone { traffic } => {
                guard::refuse_others(host, self.claim.as_ref().ok_or_else(unclaimed)?.interface(), traffic)?;
            }
            Order::ChangeSwitch { name, folder, change } => {
                let switch = SwitchChange::hold(&name, folder.as_ref())?.finished()?;
                self.switch.insert(switch).make(&change, folder.as_ref())?;
            }
            Order::Release => self.release()?,
        }
        Ok(Some(Answer::Done))
    }

    fn release(&mut self) -> Result<(), Finding> {
        self.claim.take().map_or(Ok(()), Claim::release)?;
        self.switch.take().map_or(Ok(()), |switch| switch.undo().map(drop))
    }
}
