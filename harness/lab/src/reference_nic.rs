//! The reference NIC as a standing part of a host, so that a rack without hardware has a lossless NIC.
//!
//! It makes a TAP interface for rxe, and carries its frames through the model to a second, which is its
//! cable. An agent speaks to it as a driver would to a NIC, over a Unix socket that only the same user may use.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::fs::{self, File};
use std::net::IpAddr;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::sync::Arc;
use std::{io, mem};

use nix::sys::socket::{getsockopt, sockopt};
use nix::unistd::geteuid;
use rocecheck_core::lab::{Device, Lab};
use rocecheck_core::metric::Metric;
use rocecheck_core::profile::{Layer, keys};
use rocecheck_core::units::{BitRate, Time};
use rocecheck_frames::Mac;
use rocecheck_model::reference::{Alterations, Behaviour};
use rocecheck_model::{Fabric, QpContext};
use rocecheck_testbed::agent::{AgentError, Doing};
use rocecheck_testbed::tap_bridge::{TapBridge, open_tap};
use rocecheck_testbed::{protocol, softroce};
use serde::{Deserialize, Serialize};

use crate::messages::Json;

/// What it reports. Its faults are not in here.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Description {
    /// The speed of its link.
    pub speed: BitRate,
    /// Its settings.
    pub configuration: Layer,
    pub counters: Vec<Metric>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Question {
    Describe,
    /// Start afresh, with a seed and these QPs: each one's number, its peer's, and its peer's address.
    Begin(u64, Vec<(u32, u32, IpAddr)>),
    Count,
    Stall(Time),
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Response {
    Described(Json<Description>),
    Counted(BTreeMap<Metric, u64>),
    Done,
}

fn address(interface: &str) -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(format!("rocecheck/reference-nic/{interface}"))
}

fn is_same_user(stream: &UnixStream) -> bool {
    getsockopt(stream, sockopt::PeerCredentials).is_ok_and(|peer| peer.uid() == geteuid().as_raw())
}

pub(crate) fn ask(interface: &str, question: &Question) -> io::Result<Response> {
    let mut stream = UnixStream::connect_addr(&address(interface)?)?;
    if !is_same_user(&stream) {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    protocol::send(&mut stream, question)?;
    protocol::receive(&mut stream)?.ok_or(io::ErrorKind::UnexpectedEof.into())
}

/// `None` unless the reference NIC stands behind `interface`.
pub(crate) fn describe(interface: &str) -> Option<Description> {
    match ask(interface, &Question::Describe) {
        Ok(Response::Described(Json(description))) => Some(description),
        _ => None,
    }
}

/// Makes `interface` and `wire`, and serves as the NIC between them until the process is ended.
pub fn serve(
    interface: &str,
    wire: &str,
    speed: BitRate,
    alterations: &Alterations,
) -> Result<Infallible, AgentError> {
    let behaviour = Behaviour::new(speed, alterations).map_err(AgentError::Misfit)?;
    let tap = open_tap(interface).doing(format!("make the TAP device {interface}"))?;
    let mac = fs::read_to_string(format!("/sys/class/net/{interface}/address"))
        .doing("read the TAP device's address")?;
    let mac = Mac::try_from(mac.trim().to_owned()).map_err(AgentError::Misfit)?;
    let cable = open_tap(wire).doing(format!("make the TAP device {wire}"))?;

    let mut nic =
        Nic { lab: lab(&behaviour, mac), behaviour, speed, ends: Arc::new(vec![tap, cable]), carrier: None };
    nic.answer(Question::Begin(0, Vec::new()))?;

    let listener = address(interface)
        .and_then(|name| UnixListener::bind_addr(&name))
        .doing("open the driver's socket")?;
    loop {
        let (mut stream, _) = listener.accept().doing("wait for an agent")?;
        if is_same_user(&stream)
            && let Ok(Some(question)) = protocol::receive(&mut stream)
        {
            // An agent that has gone needs no answer.
            let _ = protocol::send(&mut stream, &nic.answer(question)?);
        }
    }
}

/// The NIC, and opposite it a port that only passes frames on.
fn lab(behaviour: &Behaviour, mac: Mac) -> Lab {
    let whole = behaviour.lab(&softroce::SITE);
    let nic = &whole.devices[0];
    let mut lab = whole.around(&Device { parts: nic.parts[..1].into(), ..nic.clone() });
    lab.ports[0].mac = mac;
    lab.ports[1].obeys_pfc = false;
    lab
}

struct Nic {
    lab: Lab,
    behaviour: Behaviour,
    speed: BitRate,
    ends: Arc<Vec<File>>,
    carrier: Option<TapBridge>,
}

impl Nic {
    fn answer(&mut self, question: Question) -> Result<Response, AgentError> {
        let carrier = self.carrier.as_ref().ok_or_else(rocecheck_testbed::tap_bridge::stopped);
        Ok(match question {
            Question::Describe => {
                let Device { mut configuration, counters, .. } = self.lab.devices[0].clone();
                // These two belong to the host and to a switch.
                configuration.retain(|key, _| key != keys::CM_TOS.name && key != keys::XOFF.name);
                // On so slow a link some timers lie beyond what a profile takes.
                configuration
                    .retain(|key, value| keys::find(key).is_some_and(|key| key.shape.accepts(value)));
                Response::Described(Json(Description { speed: self.speed, configuration, counters }))
            }
            Question::Count => {
                Response::Counted(carrier?.counters()?.into_values().next().unwrap_or_default())
            }
            Question::Stall(length) => carrier?.stall(0, length).map(|()| Response::Done)?,
            Question::Begin(seed, qps) => {
                let uncabled = || AgentError::Misfit("the reference NIC has no cable".into());
                let mut fabric = Fabric::new(&self.lab, &self.behaviour, seed).ok_or_else(uncabled)?;
                for (local, remote, remote_ip) in qps {
                    fabric.connect(0, QpContext { local, remote, remote_ip });
                }
                mem::take(&mut self.carrier).map_or(Ok(()), TapBridge::stop)?;
                self.carrier = Some(TapBridge::start(fabric, self.ends.clone())?);
                Response::Done
            }
        })
    }
}
