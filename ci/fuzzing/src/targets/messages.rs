//! The stream between a controller and its agents, read from either end.

use rocecheck_core::evidence::Evidence;
use rocecheck_lab::messages::{Answer, Order};
use rocecheck_testbed::protocol::{self, Reply, Request};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub fn run(bytes: &[u8]) {
    // A length that fits gets a mutated message past the framing.
    let framed = [&(bytes.len() as u32).to_be_bytes(), bytes].concat();
    for stream in [bytes, &framed] {
        for order in messages(stream) {
            if let Order::Trial(Request::Prepare { plan, .. }) = order {
                let _ =
                    (plan.check(), plan.steps.iter().filter_map(|step| plan.port_of(&step.action)).count());
            }
        }
        let mut evidence = Evidence::default();
        for answer in messages(stream) {
            if let Answer::Trial(Reply::Finished(seen)) = answer {
                evidence.merge((*seen).clone());
                evidence.merge(*seen);
            }
        }
    }
}

/// The messages up to the first damage. Each must survive being passed on.
fn messages<T: Serialize + DeserializeOwned>(mut stream: &[u8]) -> Vec<T> {
    let all: Vec<T> = std::iter::from_fn(|| protocol::receive(&mut stream).ok()?).collect();
    for message in &all {
        let sent = protocol::encode(message).unwrap();
        let again: T = protocol::receive(&mut &sent[..]).unwrap().unwrap();
        assert_eq!(protocol::encode(&again).unwrap().len(), sent.len());
    }
    all
}
