//! The controller's memory with an agent process for each of 64 hosts. Their ports are stand-ins: a sysfs in a folder, the
//! stand-in verbs library, and a veth for each.

use std::io::{self, ErrorKind};
use std::net::Ipv4Addr;
use std::os::fd::AsFd;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{env, fs};

use rocecheck_agent::Clock;
use rocecheck_agent::backend::PortBackend;
use rocecheck_controller::CancellationToken;
use rocecheck_core::Unit;
use rocecheck_core::record::{Kind, Verdict};
use rocecheck_core::store::Store;
use rocecheck_devices::nic::NicDatabase;
use rocecheck_linux::host::{Driver, Host, Kernel};
use rocecheck_testkit::fabric::Fabric;

use crate::figure::{Figure, Target, series};
use crate::programs::{Context, run};
use crate::{Result, stand_in};

/// Set in a process that is to be an agent: the folder of its host.
pub const ROOT: &str = "ROCECHECK_BENCH_HOST";

struct StandIn(PathBuf);

impl PortBackend for StandIn {
    fn host(&self, nic_database: NicDatabase) -> Host {
        Host::with(&self.0, Bare, nic_database)
    }
}

/// A kernel that knows only the driver's name, and of no other users.
struct Bare;

impl Kernel for Bare {
    fn driver(&self, _: &str) -> io::Result<Driver> {
        Ok(Driver { name: "mlx5_core".into(), ..Driver::default() })
    }

    fn statistics(&self, _: &str) -> io::Result<Vec<(String, u64)>> {
        Err(ErrorKind::Unsupported.into())
    }

    fn pauses(&self, _: &str) -> io::Result<bool> {
        Err(ErrorKind::Unsupported.into())
    }

    fn dcb(&self, _: &str) -> io::Result<Vec<u8>> {
        Err(ErrorKind::Unsupported.into())
    }

    fn vlan(&self, _: &str) -> io::Result<u16> {
        Err(ErrorKind::Unsupported.into())
    }

    fn run(&self, _: &str, _: &[&str]) -> io::Result<Vec<u8>> {
        Err(ErrorKind::NotFound.into())
    }
}

pub fn serve(root: PathBuf) -> Result<()> {
    let stream = [io::stdin().as_fd().try_clone_to_owned()?, io::stdout().as_fd().try_clone_to_owned()?];
    Ok(rocecheck_agent::serve(
        stream.map(Into::into),
        &StandIn(root),
        Clock::Real,
        &CancellationToken::new(),
    )?)
}

/// Writes the sysfs of a port, as the stand-in library has it, and gives the commands of `ip` that make its interface.
fn add_port(root: &Path, host: usize, rail: usize) -> Result<String> {
    let (name, address) = (format!("h{host}p{rail}"), Ipv4Addr::new(10, 0, host as u8, rail as u8 + 1));
    let device = root.join(format!("sys/class/infiniband/standin{rail}"));
    let gid = address.to_ipv6_mapped().to_string();
    let files = [
        ("link_layer", "Ethernet"),
        ("state", "4: ACTIVE"),
        ("gids/0", &gid),
        ("gid_attrs/types/0", "RoCE v2"),
        ("gid_attrs/ndevs/0", &name),
    ];
    for (file, text) in files {
        let path = device.join("ports/1").join(file);
        fs::create_dir_all(path.with_file_name("")).and_then(|()| fs::write(path, text))?;
    }
    fs::create_dir_all(device.join("device"))
        .and_then(|()| symlink("mlx5_ib", device.join("device/driver")))?;
    fs::create_dir_all(root.join("sys/class/net"))?;
    symlink(Path::new("/sys/class/net").join(&name), root.join("sys/class/net").join(&name))?;
    Ok(format!(
        "link add {name} mtu 9000 up type veth peer name s{name} mtu 9000\nlink set s{name} up\naddress add {address}/16 dev {name}\n"
    ))
}

pub fn controller(context: &Context) -> Result<Vec<Figure>> {
    let (fabric, root) = (Fabric::OF_512, |host: usize| context.file(format!("h{host}")));
    let commands = fabric
        .places()
        .map(|[_, host, rail]| add_port(&root(host), host, rail))
        .collect::<Result<String>>()?;
    fs::write(context.file("links"), commands)?;
    run(&mut context.command("ip", "-batch links"), &[0])?;
    let mut with_library = context.command("env", "");
    let variables = stand_in::load(&mut with_library, rdma_shim::BINDINGS, "").get_envs();
    let variables = String::from_iter(
        variables
            .map(|(name, value)| format!("'{}={}', ", name.display(), value.unwrap_or_default().display())),
    );
    // The null device keeps each agent spinning, and in real time two of them would starve the others.
    let program = env::current_exe()?;
    let reach = |host| {
        let (root, state) = (root(host), context.file("state"));
        let own = format!(
            "'{ROOT}={}', 'STAND_IN_HOST={host}', 'XDG_STATE_HOME={}'",
            root.display(),
            state.display()
        );
        format!(
            "command = ['setpriv', '--bounding-set=-sys_nice', 'env', {variables}{own}]\nprogram = '{}'",
            program.display()
        )
    };
    fs::write(context.file("lab.toml"), fabric.lab_with(reach).replacen('\n', "\nskew = '500ms'\n", 1))?;
    fs::write(context.file("long.toml"), "format = 1\nextends = 'lossless'\nrack.duration = '2s'")?;
    let limited = |line: &str| {
        context.under(
            "prlimit",
            "--nofile=1024:",
            &context.rocecheck(&format!("run --lab lab.toml --force --profile long.toml {line}")),
        )
    };
    let [loaded, planned] = series(1, || {
        context.clear_run()?;
        let loaded = context.peak_memory(&limited("--out run rack::throughput rack::uniform"), &[0, 1, 3])?;
        let devices = Store::open(&context.file("run")).load_run()?.devices;
        let passed = devices
            .iter()
            .filter(|device| device.kind == Kind::Nic && device.count(Verdict::Pass) == 2)
            .count();
        if passed < fabric.names().len() {
            return Err(
                format!("only {passed} ports passed; the first: {}", devices[0].cases[0].reason).into()
            );
        }
        Ok([loaded, context.peak_memory(&limited("--dry-run"), &[0, 1])?])
    })?;
    let figure = |what, bytes: &[f64]| {
        Figure::new(
            format!("The controller with 64 agents of 8 ports, {what}"),
            Unit::Bytes,
            bytes,
            Target::AtMost(1e9),
        )
    };
    Ok(vec![figure("loading all", &loaded), figure("planning every default suite", &planned)])
}
