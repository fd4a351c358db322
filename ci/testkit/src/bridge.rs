//! Scripts for a guest: rxe ports `p1`, `p2`… cabled to the ports `s1`, `s2`… of a Linux bridge or router in the namespace `sw`.

/// rxe wants all its ports in one namespace. Packets between them must still leave by the wire, so each source address has
/// a routing table that goes before the local one.
pub const SET_UP: &str = r#"
for conf in all default; do
  sysctl -qw net.ipv4.conf.$conf.rp_filter=0 net.ipv4.conf.$conf.accept_local=1 net.ipv4.conf.$conf.arp_ignore=1
done
quiet='net.ipv6.conf.default.accept_dad=0 net.ipv6.conf.default.router_solicitations=0'
sysctl -qw $quiet; ip netns add sw; ip netns exec sw sysctl -qw $quiet
for version in -4 -6; do ip $version rule add pref 100 lookup local; ip $version rule delete pref 0; done
"#;

/// Shell functions. `cable NEAR FAR [MTU]` and `bridged NEAR FAR [MTU]` make a link, and `rxe N INTERFACE` a device.
/// `address N INTERFACE -4|-6 ADDRESS/LENGTH [via ROUTER]` gives port N its address and its routes.
pub const FUNCTIONS: &str = r#"set -e
cable() {
  ip link add $1 mtu ${3:-1500} up type veth peer name $2 mtu ${3:-1500} netns sw; ip -n sw link set $2 up
}
bridged() {
  ip -n sw link show br0 >/dev/null 2>&1 || ip -n sw link add br0 up type bridge mcast_snooping 0
  cable "$@"; ip -n sw link set $2 master br0
}
rxe() { rdma link add rxe$1 type rxe netdev $2; }
address() {
  table=10$1 interface=$2 version=$3 address=$4; shift 4
  ip address add $address dev $interface
  ip $version rule add pref 10 iif $interface lookup local
  ip $version rule add pref 20 from ${address%/*} table $table
  ip $version route add default "$@" dev $interface table $table
}
"#;

/// A script after [`FUNCTIONS`] that bridges `count` ports, whose cables run at 10 Mb/s.
pub fn shaped(count: usize) -> String {
    let port = "bridged p$n s$n; rxe $n p$n; address $n p$n -4 10.0.0.$n/24; tc -n sw qdisc add dev s$n root netem rate 10mbit limit 10000";
    format!("for n in $(seq {count}); do {port}; done")
}

/// The command that changes the bridge's link to port `number` of [`shaped`] to `netem`'s options.
pub fn reshape(number: usize, netem: &str) -> String {
    format!("tc -n sw qdisc replace dev s{number} root netem limit 10000 {netem}")
}

/// The lab file for ports of [`shaped`]. Each of `switches` has so many, and the first a cable to each other.
pub fn lab(switches: &[usize]) -> String {
    let (mut text, mut numbers) = (String::from("format = 1\n[[host]]\nname = 'h'\ncommand = []\n"), 1..);
    for (switch, &count) in (1..).zip(switches) {
        text += &format!("[[switch]]\nname = 'sw{switch}'\n");
        for n in numbers.by_ref().take(count) {
            text += &format!(
                "[[port]]\nname = 'p{n}'\nhost = 'h'\ninterface = 'p{n}'\n[[cable]]\nends = ['p{n}', 'sw{switch}']\nspeed = '10M'\n"
            );
        }
        if switch > 1 {
            text += &format!("[[cable]]\nends = ['sw1', 'sw{switch}']\n");
        }
    }
    text
}
