//! Making up a machine.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::symlink;
use std::sync::Arc;

use rocecheck_devices::nic::NicDatabase;
use rocecheck_linux::host::{Driver, Host, Kernel};
use tempfile::TempDir;

pub struct Machine {
    pub kernel: Answers,
}

/// What the kernel says of every interface.
#[derive(Clone)]
pub struct Answers {
    /// It lives for as long as a host reads it.
    root: Arc<TempDir>,
    drivers: BTreeMap<String, String>,
    pub statistics: Vec<(&'static str, u64)>,
    pub dcb: Result<Vec<u8>, ErrorKind>,
    pub programs: Vec<(&'static str, &'static str)>,
}

impl Kernel for Answers {
    fn driver(&self, interface: &str) -> io::Result<Driver> {
        let name = self.drivers.get(interface).ok_or(ErrorKind::Unsupported)?.clone();
        Ok(Driver { name, version: "6.12".into(), firmware: "16.35".into() })
    }

    fn statistics(&self, _: &str) -> io::Result<Vec<(String, u64)>> {
        Ok(self.statistics.iter().map(|&(name, value)| (name.into(), value)).collect())
    }

    fn pauses(&self, _: &str) -> io::Result<bool> {
        Ok(false)
    }

    fn dcb(&self, _: &str) -> io::Result<Vec<u8>> {
        Ok(self.dcb.clone()?)
    }

    fn vlan(&self, interface: &str) -> io::Result<u16> {
        Ok(interface.split_once('.').unwrap().1.parse().unwrap())
    }

    fn run(&self, program: &str, _: &[&str]) -> io::Result<Vec<u8>> {
        Ok(self.programs.iter().find(|known| known.0 == program).ok_or(ErrorKind::NotFound)?.1.into())
    }
}

/// A netlink attribute, padded.
pub fn attribute(kind: u16, body: &[u8]) -> Vec<u8> {
    let mut bytes = [&(4 + body.len() as u16).to_ne_bytes(), &kind.to_ne_bytes(), body].concat();
    bytes.resize(bytes.len().next_multiple_of(4), 0);
    bytes
}

impl Machine {
    pub fn new() -> Self {
        let root = Arc::new(TempDir::new().unwrap());
        let (drivers, statistics, programs) = Default::default();
        let machine = Self {
            kernel: Answers { root, drivers, statistics, dcb: Err(ErrorKind::Unsupported), programs },
        };
        machine.files("proc", &[("uptime", "350.50 690.12")]);
        machine.files("proc/sys/kernel", &[("hostname", "gpu1"), ("osrelease", "6.12.0")]);
        machine
    }

    pub fn host(&self) -> Host {
        Host::with(self.kernel.root.path(), self.kernel.clone(), NicDatabase::built_in())
    }

    pub fn files(&self, folder: &str, files: &[(&str, &str)]) {
        let folder = self.kernel.root.path().join(folder);
        fs::create_dir_all(&folder).unwrap();
        files.iter().for_each(|(name, text)| fs::write(folder.join(name), format!("{text}\n")).unwrap());
    }

    fn link(&self, link: &str, target: &str) {
        self.files(target, &[]);
        symlink(self.kernel.root.path().join(target), self.kernel.root.path().join(link)).unwrap();
    }

    fn interface(&self, name: &str) {
        let folder = format!("sys/class/net/{name}");
        self.files(
            &folder,
            &[("mtu", "4200"), ("speed", "100000"), ("carrier", "1"), ("carrier_down_count", "2")],
        );
        self.files(&format!("{folder}/statistics"), &[("rx_bytes", "5000")]);
    }

    /// A physical port, in a slot of half its width.
    pub fn card(&mut self, name: &str, driver: &str, address: &str) {
        let device = format!("sys/devices/{address}");
        self.interface(name);
        self.link(&format!("sys/class/net/{name}/device"), &device);
        self.link(&format!("{device}/driver"), &format!("sys/bus/pci/drivers/{driver}"));
        self.files(&device, &[("vendor", "0x15b3"), ("device", "0x1017"), ("numa_node", "1")]);
        self.files(&device, &[("current_link_width", "8"), ("max_link_width", "16")]);
        self.files(&device, &[("current_link_speed", "8.0 GT/s PCIe"), ("max_link_speed", "8.0 GT/s PCIe")]);
        self.kernel.drivers.insert(name.into(), driver.into());
    }

    pub fn upper(&self, name: &str, kind: &str, lower: &[&str]) {
        self.interface(name);
        self.files(
            &format!("sys/class/net/{name}"),
            &[("uevent", &format!("DEVTYPE={kind}\nINTERFACE={name}"))],
        );
        for lower in lower {
            self.link(&format!("sys/class/net/{name}/lower_{lower}"), &format!("sys/class/net/{lower}"));
        }
    }

    pub fn rdma(&self, device: &str, interface: &str, address: &str) {
        let home = format!("sys/class/infiniband/{device}");
        self.files(&format!("{home}/ports/1"), &[("link_layer", "Ethernet"), ("state", "4: ACTIVE")]);
        self.link(&format!("{home}/device"), &format!("sys/devices/{address}"));
        self.gid(device, 0, "fe80:0000:0000:0000:0000:0000:0000:0001", "IB/RoCE v1", interface);
        self.files(&format!("{home}/ports/1/gids"), &[("1", "0000:0000:0000:0000:0000:0000:0000:0000")]);
    }

    pub fn gid(&self, device: &str, index: u32, gid: &str, kind: &str, interface: &str) {
        for (folder, text) in [("gids", gid), ("gid_attrs/types", kind), ("gid_attrs/ndevs", interface)] {
            self.files(
                &format!("sys/class/infiniband/{device}/ports/1/{folder}"),
                &[(&index.to_string(), text)],
            );
        }
    }
}
