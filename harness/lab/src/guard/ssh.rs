//! Which interfaces carry the SSH connection that this process runs in.

use std::net::IpAddr;
use std::process::{self, Command};
use std::{env, fs, iter};

use nix::ifaddrs::getifaddrs;
use serde_json::Value;

/// The interface that has the server's address, and the one that leads to the client. Where a tunnel's
/// own packets go is not known, so for one of those the interfaces of the default routes count too.
pub fn interfaces() -> Vec<String> {
    let Some([client, server]) = connection() else {
        return Vec::new();
    };
    let has_address = getifaddrs().into_iter().flatten().filter(|interface| {
        interface.address.is_some_and(|address| {
            address.as_sockaddr_in().is_some_and(|found| server == found.ip())
                || address.as_sockaddr_in6().is_some_and(|found| server == found.ip())
        })
    });
    let mut names: Vec<_> = has_address.map(|interface| interface.interface_name).collect();
    names.extend(routed_through(&["route", "get", &client.to_string(), "from", &server.to_string()]));
    if names.iter().any(|name| is_tunnel(name)) {
        names.extend(
            ["-4", "-6"].iter().flat_map(|family| routed_through(&[family, "route", "show", "default"])),
        );
    }
    names
}

/// Whether it is neither Ethernet, nor InfiniBand, nor the loopback, by its number in `linux/if_arp.h`.
fn is_tunnel(name: &str) -> bool {
    let kind = fs::read_to_string(format!("/sys/class/net/{name}/type"));
    kind.is_ok_and(|kind| !["1", "32", "772"].contains(&kind.trim()))
}

/// sudo clears the variable, so it is also looked for in the processes above this one.
fn connection() -> Option<[IpAddr; 2]> {
    if let Ok(connection) = env::var("SSH_CONNECTION") {
        return addresses(&connection);
    }
    let parent = |pid: &u32| {
        let status = fs::read(format!("/proc/{pid}/status")).ok()?;
        String::from_utf8_lossy(&status)
            .lines()
            .find_map(|line| line.strip_prefix("PPid:")?.trim().parse().ok())
    };
    iter::successors(Some(process::id()), parent).find_map(|pid| {
        let environment = fs::read(format!("/proc/{pid}/environ")).ok()?;
        let mut variables = environment.split(|&byte| byte == 0);
        addresses(str::from_utf8(variables.find_map(|entry| entry.strip_prefix(b"SSH_CONNECTION="))?).ok()?)
    })
}

/// Reads `CLIENT PORT SERVER PORT`.
fn addresses(connection: &str) -> Option<[IpAddr; 2]> {
    let address = |word: &str| Some(word.split('%').next()?.parse::<IpAddr>().ok()?.to_canonical());
    let mut words = connection.split_whitespace().step_by(2);
    Some([address(words.next()?)?, address(words.next()?)?])
}

/// The interfaces of the routes that `ip` shows for `words`.
fn routed_through(words: &[&str]) -> Vec<String> {
    let ask = |ip| Command::new(ip).arg("-j").args(words).output().ok();
    let output = rocecheck_process::find_program("ip").and_then(ask).map(|output| output.stdout);
    let routes: Vec<Value> = serde_json::from_slice(&output.unwrap_or_default()).unwrap_or_default();
    let hops =
        routes.iter().flat_map(|route| route["nexthops"].as_array().into_iter().flatten().chain([route]));
    hops.filter_map(|hop| Some(hop["dev"].as_str()?.into())).collect()
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    #[rstest]
    #[case("192.0.2.1 50000 192.0.2.2 22", ["192.0.2.1", "192.0.2.2"])]
    #[case("fe80::1%eth0 50000 ::ffff:192.0.2.2 22", ["fe80::1", "192.0.2.2"])]
    fn both_addresses_are_read(#[case] connection: &str, #[case] expected: [&str; 2]) {
        assert_eq!(super::addresses(connection).unwrap().map(|address| address.to_string()), expected);
    }
}
