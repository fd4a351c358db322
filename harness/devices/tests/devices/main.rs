//! What is known of NICs, and the readers of their tools' output.

mod lab_terms;
mod nic_database;
mod pasted;
mod properties;
mod public;
mod stored;
mod tools;

use rocecheck_devices::nic::NicDatabase;
use rocecheck_devices::snapshot::{Node, PortState};
use rocecheck_devices::text;

fn node(text: &str) -> Node {
    text::read("saved.txt", text.as_bytes(), &NicDatabase::built_in()).unwrap()
}

/// The only port of `text`.
fn port(text: &str) -> PortState {
    let [port] = node(text).ports.try_into().unwrap();
    port
}

fn refusal(text: &str) -> String {
    text::read_any("saved.txt", text.as_bytes(), &NicDatabase::built_in()).unwrap_err().to_string()
}
