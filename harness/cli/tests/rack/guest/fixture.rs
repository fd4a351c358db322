//! A rack of two guests, each with its own kernel, rxe and sshd, and a virtual cable between them.
//!
//! Everything is on loopback: QEMU forwards a port to each sshd, and the cable is a pair of UDP sockets.
//!
//! ```text
//! a: rxe0 ── ref0 ── reference NIC ── eth1 ════ eth1 ── rxe0 :b
//! ```

use std::fs;
use std::net::{TcpListener, UdpSocket};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};

use rocecheck_frames::pfc::Pfc;
use rocecheck_guest::{Image, Machine};
use rocecheck_linux::process::find_program;

use crate::support::{Desk, PROGRAM, wait_until};

const BOOT: &str = r#"
name=$(cat /sys/class/dmi/id/product_serial); hostname $name
chmod 600 /etc/ssh/key; mkdir -p /run/sshd /root /var/lib/rocecheck
mount -t tmpfs -o size=256k tmpfs /var/lib/rocecheck
ip address add 10.0.2.15/24 dev eth0; ip link set eth0 up
if [ $name = a ]; then
  echo 1 > /proc/sys/net/ipv6/conf/eth1/disable_ipv6
  ip link set eth1 promisc on up
  start-nic
else
  ip address add 198.18.0.2/24 dev eth1; ip link set eth1 up
  rdma link add rxe0 type rxe netdev eth1
fi
exec /usr/sbin/sshd -D -e
"#;

/// Starts the reference NIC anew, with the options that it is given.
const START_NIC: &str = r#"#!/bin/sh
if [ -e /run/nic.pid ]; then
  rdma link delete rxe0; tc qdisc delete dev eth1 ingress; kill $(cat /run/nic.pid)
  while [ -e /sys/class/net/ref0 ] || [ -e /sys/class/net/wire0 ]; do sleep 0.1; done
fi
/opt/rocecheck reference-nic ref0 --wire wire0 "$@" < /dev/null > /dev/console 2>&1 &
echo $! > /run/nic.pid
until grep -q reference-nic/ref0 /proc/net/unix; do sleep 0.1; done
echo 1 > /proc/sys/net/ipv6/conf/wire0/disable_ipv6; ip link set wire0 up
relay() {
  tc qdisc add dev $1 ingress
  tc filter add dev $1 ingress protocol all u32 match u32 0 0 action mirred egress redirect dev $2
}
relay eth1 wire0; relay wire0 eth1
ip address add 198.18.0.1/24 dev ref0; ip link set ref0 up
rdma link add rxe0 type rxe netdev ref0
"#;

const SSHD: &str = "HostKey /etc/ssh/key
AuthorizedKeysFile /etc/ssh/authorized_keys
StrictModes no
PasswordAuthentication no
LogLevel ERROR
SetEnv PATH=/bin:/usr/bin LD_LIBRARY_PATH=/lib
";
const USERS: &str = "root:x:0:0::/root:/bin/sh\nsshd:x:100:100::/run/sshd:/bin/false\n";

/// Two guests keep both cores of a small machine busy, so the tests take turns.
static TURN: Mutex<()> = Mutex::new(());

pub struct Rack {
    /// Where the program runs. It holds the SSH configuration, as `ssh-config`.
    pub desk: Desk,
    machines: Vec<Machine>,
    _turn: MutexGuard<'static, ()>,
}

impl Rack {
    pub fn boot() -> Self {
        let (turn, desk) = (TURN.lock().unwrap_or_else(PoisonError::into_inner), Desk::new());
        let [(host_key, host_public), (_, user_public)] =
            ["host-key", "user-key"].map(|name| key_pair(&desk.path(name)));
        let tool = |name: &str| {
            find_program(name).unwrap_or_else(|| panic!("{name} is needed; ci/test installs it"))
        };
        let (sshd, pingpong) = (tool("sshd"), tool("ibv_ud_pingpong"));
        let programs = [
            ("/usr/sbin/sshd", &*sshd),
            ("/bin/ibv_ud_pingpong", &pingpong),
            ("/opt/rocecheck", Path::new(PROGRAM)),
        ];
        let files = [
            ("/bin/start-nic", START_NIC),
            ("/etc/passwd", USERS),
            ("/etc/ssh/sshd_config", SSHD),
            ("/etc/ssh/key", &host_key),
            ("/etc/ssh/authorized_keys", &user_public),
        ];
        let image =
            Image::with_script(BOOT, &programs, &files.map(|(path, text)| (path, text.as_bytes()))).unwrap();

        let doors = [(); 2]
            .map(|()| TcpListener::bind("127.0.0.1:0").unwrap())
            .map(|socket| socket.local_addr().unwrap().port());
        let plugs = [(); 2]
            .map(|()| UdpSocket::bind("127.0.0.1:0").unwrap())
            .map(|socket| socket.local_addr().unwrap());
        let boot = |(place, name): (usize, &str)| {
            let options = [
                ("-smbios", format!("type=1,serial={name}")),
                (
                    "-netdev",
                    format!("user,id=way,restrict=on,ipv6=off,hostfwd=tcp:127.0.0.1:{}-:22", doors[place]),
                ),
                ("-device", "virtio-net-pci,netdev=way,romfile=".into()),
                ("-netdev", format!("socket,id=cable,udp={},localaddr={}", plugs[1 - place], plugs[place])),
                (
                    "-device",
                    format!("virtio-net-pci,netdev=cable,romfile=,mac=02:00:00:00:01:0{}", place + 1),
                ),
                (
                    "-object",
                    format!(
                        "filter-dump,id=tap,netdev=cable,maxlen=60,file={}",
                        desk.path(&format!("{name}.pcap")).display()
                    ),
                ),
            ];
            Machine::boot(&image, &options.map(|(flag, value)| [flag.into(), value]).concat()).unwrap()
        };
        let machines = ["a", "b"].into_iter().enumerate().map(boot).collect();

        desk.write("known-hosts", &format!("rack {host_public}"));
        let [key, known] = ["user-key", "known-hosts"].map(|name| desk.path(name).display().to_string());
        let config = format!(
            "Host a\n Port {}\nHost b\n Port {}\nHost *\n HostName 127.0.0.1\n User root\n IdentityFile {key}\n IdentitiesOnly yes\n \
             IdentityAgent none\n HostKeyAlias rack\n UserKnownHostsFile {known}\n KexAlgorithms curve25519-sha256\n ConnectTimeout 30\n \
             ServerAliveInterval 60\n",
            doors[0], doors[1]
        );
        desk.write("ssh-config", &config);
        let mut rack = Self { desk, machines, _turn: turn };
        for (place, host) in ["a", "b"].into_iter().enumerate() {
            wait_until("a guest answers", || {
                assert!(rack.machines[place].is_running(), "{}", rack.machines[place].console_tail());
                rack.ssh(host, "true").output().unwrap().status.success()
            });
        }
        rack
    }

    /// The command that runs `line` in the shell of `host`.
    pub fn ssh(&self, host: &str, line: &str) -> Command {
        let mut command = Command::new("ssh");
        command.arg("-F").arg(self.desk.path("ssh-config")).args(["-o", "BatchMode=yes", host, line]);
        command.stdin(Stdio::null());
        command
    }

    /// What `line` prints on `host`, where it must succeed.
    #[track_caller]
    pub fn on(&self, host: &str, line: &str) -> String {
        let output = self.ssh(host, line).output().unwrap();
        assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    /// The PFC frames that have crossed the cable, as QEMU recorded them.
    pub fn pfc_frames(&self) -> Vec<Pfc> {
        let (bytes, mut at, mut frames) = (fs::read(self.desk.path("b.pcap")).unwrap(), 24, Vec::new());
        while let Some(header) = bytes.get(at..at + 16) {
            let kept = u32::from_le_bytes(header[8..12].try_into().unwrap()) as usize;
            frames.extend(bytes.get(at + 16..at + 16 + kept).and_then(Pfc::parse));
            at += 16 + kept;
        }
        frames
    }
}

impl Drop for Rack {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.machines.iter().for_each(|machine| eprintln!("console:\n{}", machine.console_tail()));
        }
    }
}

/// The private and the public half of a new key.
fn key_pair(path: &Path) -> (String, String) {
    assert!(
        Command::new("ssh-keygen")
            .args(["-q", "-t", "ed25519", "-N", "", "-C", "", "-f"])
            .arg(path)
            .status()
            .unwrap()
            .success()
    );
    let read = |path: PathBuf| fs::read_to_string(path).unwrap();
    (read(path.into()), read(path.with_extension("pub")))
}
