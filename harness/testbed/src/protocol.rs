//! What controller and agent say to each other: a greeting, then messages behind their length.
//!
//! Both sides are the same binary, so the encoding is not a stored format.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind, Read, Write};

use rocecheck_core::evidence::{Connection, Endpoint, Evidence};
use rocecheck_core::lab::{Lab, Port};
use rocecheck_core::plan::{End, Plan, Side};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// The agent's first bytes.
pub const GREETING: &[u8] = concat!("rocecheck agent ", env!("CARGO_PKG_VERSION"), "\n").as_bytes();
/// The longest message. A larger length means that the stream is damaged.
const LONGEST: usize = 1 << 30;

/// The RDMA CM port on which a flow's responder listens, by the number of the flow.
pub type Listeners = BTreeMap<usize, u16>;

/// The three steps of a trial, in order. No message passes while the plan runs.
#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    /// Create this host's QPs, and listen for those that connect through RDMA CM.
    Prepare { ports: Vec<Port>, plan: Plan, seed: u64 },
    /// Connect them, and open the sockets. A handshake of RDMA CM needs both of its agents, so send
    /// this to all before waiting for any, with the listeners of all.
    Connect { connections: Vec<Connection>, listeners: Listeners },
    /// Run the plan.
    Start,
}

/// The answer to the request of the same rank.
#[derive(Debug, Serialize, Deserialize)]
pub enum Reply {
    Prepared { endpoints: Vec<(usize, Side, Endpoint)>, listeners: Listeners },
    Ready,
    Finished(Box<Evidence>),
    Failed(String),
}

/// Joins the QPs that the agents made, and the phantom peers, into one connection for each flow.
pub fn connections(lab: &Lab, plan: &Plan, made: &[(usize, Side, Endpoint)]) -> Option<Vec<Connection>> {
    let made: BTreeMap<_, _> = made.iter().map(|&(flow, side, end)| ((flow, side), end)).collect();
    let endpoint = |flow: usize, side: Side, end: &End| match end.phantom {
        Some(peer) => Some(Endpoint::phantom(*lab.port(&end.port)?.instruments.phantoms.get(peer)?, flow)),
        None => made.get(&(flow, side)).copied(),
    };
    let flows = plan.flows.iter().enumerate();
    flows
        .map(|(index, flow)| {
            let requester = endpoint(index, Side::Requester, &flow.from)?;
            Some(Connection { requester, responder: endpoint(index, Side::Responder, &flow.to)? })
        })
        .collect()
}

/// A message behind its length.
pub fn encode(message: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut bytes = postcard::to_extend(message, vec![0; 4]).map_err(io::Error::other)?;
    let length = checked(bytes.len() - 4)? as u32;
    bytes[..4].copy_from_slice(&length.to_be_bytes());
    Ok(bytes)
}

/// The length that `header` announces.
pub fn length(header: [u8; 4]) -> io::Result<usize> {
    checked(u32::from_be_bytes(header) as usize)
}

fn checked(length: usize) -> io::Result<usize> {
    let too_long =
        || io::Error::new(ErrorKind::InvalidData, format!("a message of {length} bytes is too long"));
    (length <= LONGEST).then_some(length).ok_or_else(too_long)
}

/// The message in `body`.
pub fn decode<T: DeserializeOwned>(body: &[u8]) -> io::Result<T> {
    postcard::from_bytes(body).map_err(|error| io::Error::new(ErrorKind::InvalidData, error))
}

/// Writes one message.
pub fn send(output: &mut impl Write, message: &impl Serialize) -> io::Result<()> {
    output.write_all(&encode(message)?)?;
    output.flush()
}

/// Reads one message; `None` once the other side has closed.
pub fn receive<T: DeserializeOwned>(input: &mut impl Read) -> io::Result<Option<T>> {
    let mut header = [0; 4];
    match input.read_exact(&mut header) {
        Err(error) if error.kind() == ErrorKind::UnexpectedEof => return Ok(None),
        other => other?,
    }
    // Memory follows the bytes that come, not the length that a damaged stream claims.
    let (length, mut body) = (length(header)?, Vec::new());
    if input.take(length as u64).read_to_end(&mut body)? < length {
        return Err(ErrorKind::UnexpectedEof.into());
    }
    decode(&body).map(Some)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn messages_follow_each_other_until_the_stream_ends() {
        let mut stream = Vec::new();
        send(&mut stream, &"one").unwrap();
        send(&mut stream, &"two").unwrap();
        let mut input = &stream[..];
        let read: Vec<Option<String>> = (0..3).map(|_| receive(&mut input).unwrap()).collect();
        assert_eq!(read, [Some("one".into()), Some("two".into()), None]);
    }

    #[test]
    fn stray_text_is_refused_before_anything_is_allocated() {
        let error = receive::<String>(&mut &b"Welcome to this host"[..]).unwrap_err();
        assert!(error.to_string().contains("too long"), "{error}");
    }
}
