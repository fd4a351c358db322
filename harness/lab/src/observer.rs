//! Reading hosts and switches again and again. It takes no lock and changes no setting.

use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use rocecheck_core::advice::Finding;
use rocecheck_core::record::Kind;
use rocecheck_devices::nic::Knowledge;
use rocecheck_devices::snapshot::{FORMAT, Node, Snapshot};
use rocecheck_labfile::{End, Host, LabFile};
use rocecheck_switches::Adapter;
use rocecheck_testbed::CancellationToken;

use crate::messages::{Answer, Order};
use crate::session::Session;
use crate::side_by_side;

/// The longest time between two attempts to reach a host that was lost.
const LONGEST_REST: Duration = Duration::from_secs(60);

/// Holds the way to each host and switch open.
pub struct Observer {
    /// Each with its name and the ports to read; none means all.
    subjects: Vec<(String, Vec<String>, Source)>,
}

enum Source {
    Host(Result<Box<Watched>, Finding>),
    Switch(Box<Adapter>),
}

impl Observer {
    /// Starts an agent on each of `hosts`, for its interfaces or, with none, for every RDMA port.
    pub fn of_hosts(hosts: Vec<(Host, Vec<String>)>, knowledge: Knowledge) -> Self {
        let start = |(host, interfaces): (Host, _)| {
            let session = Session::start(&host, &knowledge, &CancellationToken::new());
            let name = host.name.clone();
            let watched = |session| Watched { host, knowledge: knowledge.clone(), session, successor: None };
            (name, interfaces, Source::Host(session.map(watched).map(Box::new)))
        };
        Self { subjects: side_by_side(hosts, start) }
    }

    /// The ports that `file` names, on its hosts and on the switches that have an adapter.
    pub fn of_lab(file: &LabFile, knowledge: Knowledge) -> Self {
        let interfaces = |host: &Host| -> Vec<String> {
            file.ports
                .iter()
                .filter(|port| port.host == host.name)
                .map(|port| port.interface.clone())
                .collect()
        };
        let mut observer = Self::of_hosts(
            file.hosts.iter().map(|host| (host.clone(), interfaces(host))).collect(),
            knowledge,
        );
        for switch in &file.switches {
            let ports = file.cables.iter().flat_map(|cable| &cable.ends).filter_map(|end| match end {
                End::Switch(name, port) if *name == switch.name => port.clone(),
                _ => None,
            });
            let source =
                switch.access.clone().map(|access| Source::Switch(Adapter::new(&switch.name, access).into()));
            observer.subjects.extend(source.map(|source| (switch.name.clone(), ports.collect(), source)));
        }
        observer
    }

    /// Reads all at once: links and counters, and with `settings` the rest too. What cannot be read
    /// is a node without ports, whose problems say why.
    pub fn snapshot(&mut self, settings: bool) -> Snapshot {
        let read = |(name, ports, source): &mut (String, Vec<String>, Source)| {
            let (kind, read) = match source {
                Source::Host(Ok(host)) => (Kind::Nic, host.read(ports, settings)),
                Source::Host(Err(never)) => (Kind::Nic, Err(format!("{} {}", never.message, never.fix))),
                Source::Switch(adapter) => {
                    let read = if settings { adapter.read(ports) } else { adapter.refresh(ports) };
                    (Kind::Switch, read.map_err(|error| error.to_string()))
                }
            };
            let node = read.unwrap_or_else(|problem| Node { problems: vec![problem], ..Node::new("", kind) });
            Node { name: name.clone(), ..node }
        };
        Snapshot { format: FORMAT, nodes: side_by_side(&mut self.subjects, read) }
    }
}

/// A host that has been reached. Only such a host is tried again, since logins that keep failing can
/// get this machine locked out.
struct Watched {
    host: Host,
    knowledge: Knowledge,
    session: Session,
    /// Brings a new session once this one is lost.
    successor: Option<mpsc::Receiver<Session>>,
}

impl Watched {
    fn read(&mut self, interfaces: &[String], settings: bool) -> Result<Node, String> {
        if let Some(session) = self.successor.as_ref().and_then(|successor| successor.try_recv().ok()) {
            (self.session, self.successor) = (session, None);
        }
        let read = self.session.ask(Order::Read { interfaces: interfaces.into(), settings }, |answer| {
            if let Answer::Read(node) = answer { Some(node.0) } else { None }
        });
        if self.session.is_lost() && self.successor.is_none() {
            self.successor = Some(reconnect(self.host.clone(), self.knowledge.clone()));
        }
        read.map_err(|lost| lost.message)
    }
}

/// Tries in the background, so that the other hosts are still read on time.
fn reconnect(host: Host, knowledge: Knowledge) -> mpsc::Receiver<Session> {
    let (found, successor) = mpsc::channel();
    thread::spawn(move || {
        let mut rest = Duration::from_secs(1);
        loop {
            thread::sleep(rest);
            match Session::start(&host, &knowledge, &CancellationToken::new()) {
                Ok(session) => return drop(found.send(session)),
                Err(_) => rest = (rest * 2).min(LONGEST_REST),
            }
        }
    });
    successor
}
