//! A shell script in a guest with two rxe ports.

use std::path::Path;

use crate::guest;

/// Two rxe devices on a veth pair: `near` has 192.0.2.1 and rxe0, `far` has 192.0.2.2 and rxe1.
pub const SET_UP: &str = "
for conf in all default; do
  echo 0 >/proc/sys/net/ipv4/conf/$conf/rp_filter; echo 1 >/proc/sys/net/ipv4/conf/$conf/accept_local
done
ip link add near address 02:00:00:00:00:01 type veth peer name far address 02:00:00:00:00:02
ip address add 192.0.2.1/24 dev near; ip address add 192.0.2.2/24 dev far
ip link set near up; ip link set far up
ip neighbour add 192.0.2.2 lladdr 02:00:00:00:00:02 dev near
ip neighbour add 192.0.2.1 lladdr 02:00:00:00:00:01 dev far
rdma link add rxe0 type rxe netdev near; rdma link add rxe1 type rxe netdev far
sleep 3; cd /tmp";

/// Runs `script` with `programs` on its path, and gives all that it printed.
pub fn run(script: &str, programs: &[&Path]) -> Result<String, Box<dyn std::error::Error>> {
    let names: Vec<_> = programs
        .iter()
        .map(|path| format!("/bin/{}", path.file_name().unwrap_or_default().display()))
        .collect();
    let programs: Vec<_> = names.iter().map(String::as_str).zip(programs.iter().copied()).collect();
    guest::run(&format!("{SET_UP}\n{script}"), &programs, &[])
}
