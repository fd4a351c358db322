//! Reading hosts and switches again and again. It takes no lock and changes no setting.

use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use crate::switch::Adapter;
use rocecheck_core::advice::Finding;
use rocecheck_core::record::Kind;
use rocecheck_devices::nic::NicDatabase;
use rocecheck_devices::snapshot::Node;
use rocecheck_labfile::{End, Host, LabFile};
use rocecheck_testbed::CancellationToken;

use crate::messages::{Answer, Order};
use crate::session::Session;

/// The longest time between two attempts to reach a host that was lost.
const LONGEST_REST: Duration = Duration::from_secs(60);

/// Holds the way to each host and switch open, each on a thread of its own, so that none waits for another.
pub struct Observer {
    subjects: Vec<Subject>,
    answers: mpsc::Receiver<(usize, Node, Duration)>,
    answering: mpsc::Sender<(usize, Node, Duration)>,
}

struct Subject {
    unread: Node,
    /// Takes whether settings are wanted too.
    requests: mpsc::Sender<bool>,
    /// When it was asked for the reading that it owes, and whether for settings.
    asked: Option<(Instant, bool)>,
    /// When its settings were last read.
    settled: Option<Instant>,
    /// How long its last reading took.
    took: Duration,
}

/// What one host or switch gave when it was asked.
#[derive(Debug)]
pub enum Observation {
    /// Its links and counters. What cannot be read is a node without ports, whose problems say why.
    Counters(Node),
    /// The same with its settings.
    Settings(Node),
    /// It has not answered yet, which is the problem of this node without ports.
    Pending(Node),
}

impl Observation {
    /// The node, whatever was read of it.
    pub fn node(&self) -> &Node {
        let (Self::Counters(node) | Self::Settings(node) | Self::Pending(node)) = self;
        node
    }

    /// Whether it has not answered yet.
    pub fn is_pending(&self) -> bool {
        matches!(self, Self::Pending(_))
    }
}

impl Observer {
    /// An agent on each of `hosts`, for its interfaces or, with none, for every RDMA port.
    pub fn of_hosts(hosts: Vec<(Host, Vec<String>)>, nic_database: NicDatabase) -> Self {
        let (answering, answers) = mpsc::channel();
        let mut observer = Self { subjects: Vec::new(), answers, answering };
        for (host, interfaces) in hosts {
            let (nic_database, mut watched) = (nic_database.clone(), None::<Result<Watched, Finding>>);
            observer.add(Node::new(&host.name, Kind::Nic), move |settings| {
                let start = || {
                    let session = Session::start(&host, &nic_database, &CancellationToken::new())?;
                    Ok(Watched {
                        host: host.clone(),
                        nic_database: nic_database.clone(),
                        session,
                        successor: None,
                    })
                };
                match watched.get_or_insert_with(start) {
                    Ok(host) => host.read(&interfaces, settings),
                    Err(never) => Err(format!("{} {}", never.message, never.fix)),
                }
            });
        }
        observer
    }

    /// The ports that `file` names, on its hosts and on the switches that have an adapter.
    pub fn of_lab(file: &LabFile, nic_database: NicDatabase) -> Self {
        let interfaces = |host: &Host| -> Vec<String> {
            file.ports
                .iter()
                .filter(|port| port.host == host.name)
                .map(|port| port.interface.clone())
                .collect()
        };
        let mut observer = Self::of_hosts(
            file.hosts.iter().map(|host| (host.clone(), interfaces(host))).collect(),
            nic_database,
        );
        for switch in &file.switches {
            let Some(access) = switch.access.clone() else { continue };
            let ports = file.cables.iter().flat_map(|cable| &cable.ends).filter_map(|end| match end {
                End::Switch(name, port) if *name == switch.name => port.clone(),
                _ => None,
            });
            let (ports, mut adapter) = (Vec::from_iter(ports), Adapter::new(&switch.name, access));
            observer.add(Node::new(&switch.name, Kind::Switch), move |settings| {
                let read = if settings { adapter.read(&ports) } else { adapter.refresh(&ports) };
                read.map_err(|error| error.to_string())
            });
        }
        observer
    }

    fn add(&mut self, unread: Node, mut read: impl FnMut(bool) -> Result<Node, String> + Send + 'static) {
        let ((requests, asked), blank) = (mpsc::channel(), unread.clone());
        let (place, answering) = (self.subjects.len(), self.answering.clone());
        thread::spawn(move || {
            for settings in asked {
                let start = Instant::now();
                let node = read(settings)
                    .unwrap_or_else(|problem| Node { problems: vec![problem], ..blank.clone() });
                // Nobody may be listening any more.
                let _ = answering.send((place, Node { name: blank.name.clone(), ..node }, start.elapsed()));
            }
        });
        self.subjects.push(Subject { unread, requests, asked: None, settled: None, took: Duration::ZERO });
    }

    /// Asks all at once, for their settings too where those are older than `settings_age`.
    ///
    /// It waits for no more than `timeout`, and not at all for those that took longer before, as long as there
    /// is any other. Their readings come with a later call.
    pub fn read(&mut self, settings_age: Duration, timeout: Duration) -> Vec<Observation> {
        let start = Instant::now();
        for subject in self.subjects.iter_mut().filter(|subject| subject.asked.is_none()) {
            let settings = subject.settled.is_none_or(|then| then.elapsed() >= settings_age);
            subject.asked = subject.requests.send(settings).ok().map(|()| (start, settings));
        }
        let is_prompt = |subject: &Subject| {
            subject.asked.is_some_and(|(asked, _)| asked == start) && subject.took <= timeout
        };
        if self.subjects.iter().any(is_prompt) {
            self.wait(timeout, is_prompt)
        } else {
            self.collect(timeout)
        }
    }

    /// Waits for the readings that are owed, and asks for no more.
    pub fn collect(&mut self, timeout: Duration) -> Vec<Observation> {
        self.wait(timeout, |subject| subject.asked.is_some())
    }

    fn wait(&mut self, timeout: Duration, is_awaited: impl Fn(&Subject) -> bool) -> Vec<Observation> {
        let start = Instant::now();
        let mut read: Vec<Option<Observation>> = self.subjects.iter().map(|_| None).collect();
        loop {
            let wait = match self.subjects.iter().any(&is_awaited) {
                true => timeout.saturating_sub(start.elapsed()),
                false => Duration::ZERO,
            };
            let Ok((place, node, took)) = self.answers.recv_timeout(wait) else { break };
            let subject = &mut self.subjects[place];
            subject.took = took;
            read[place] = Some(if subject.asked.take().is_some_and(|(_, settings)| settings) {
                subject.settled = (!node.ports.is_empty()).then_some(start);
                Observation::Settings(node)
            } else {
                Observation::Counters(node)
            });
        }
        let pending = |subject: &Subject| {
            Observation::Pending(Node {
                problems: vec!["it has not answered yet".into()],
                ..subject.unread.clone()
            })
        };
        read.into_iter()
            .zip(&self.subjects)
            .map(|(read, subject)| read.unwrap_or_else(|| pending(subject)))
            .collect()
    }
}

/// A host that has been reached. Only such a host is tried again, since logins that keep failing can
/// get this machine locked out.
struct Watched {
    host: Host,
    nic_database: NicDatabase,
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
            self.successor = Some(reconnect(self.host.clone(), self.nic_database.clone()));
        }
        read.map_err(|lost| lost.message)
    }
}

/// Tries in the background, so that the other hosts are still read on time.
fn reconnect(host: Host, nic_database: NicDatabase) -> mpsc::Receiver<Session> {
    let (found, successor) = mpsc::channel();
    thread::spawn(move || {
        let mut rest = Duration::from_secs(1);
        loop {
            thread::sleep(rest);
            match Session::start(&host, &nic_database, &CancellationToken::new()) {
                Ok(session) => return drop(found.send(session)),
                Err(_) => rest = (rest * 2).min(LONGEST_REST),
            }
        }
    });
    successor
}
