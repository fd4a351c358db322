//! The options of a run, which other commands read back from its folder.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::{Args, Parser, ValueEnum};
use rocecheck_core::document::ValueError;
use rocecheck_core::profile::{ProfileError, Source};
use rocecheck_core::record::Run as Record;
use rocecheck_core::{BitRate, IpVersion};
use rocecheck_model::reference::Overrides;

use crate::output::Format;
use crate::values;

/// The heading in the help for what only the reference devices have.
const SELF_TEST: &str = "Options for the reference devices, in place of a lab's hosts";
const LAB: &str = "Options for a lab";

/// Where cases run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum TestbedName {
    /// Real rxe QPs in QEMU guests.
    Softroce,
    /// The reference devices alone, in virtual time.
    Model,
}

impl TestbedName {
    pub fn name(self) -> &'static str {
        if self == Self::Model { "model" } else { "softroce" }
    }
}

/// The IP version of the cases.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Versions {
    #[value(alias = "4")]
    Ipv4,
    #[value(alias = "6")]
    Ipv6,
    Both,
}

impl Versions {
    pub fn each(self) -> &'static [IpVersion] {
        match self {
            Self::Ipv4 => &[IpVersion::Ipv4],
            Self::Ipv6 => &[IpVersion::Ipv6],
            Self::Both => &IpVersion::BOTH,
        }
    }
}

/// Which instruments cases may use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum Instruments {
    /// Whatever the testbed has.
    #[default]
    All,
    /// Only what offloaded NICs offer: no capture of QP traffic or of received PFC.
    Hardware,
    /// What NVIDIA's ConnectX offers a lab.
    Mlx5,
    /// What Broadcom's NICs offer.
    Bnxt,
    /// What Intel's 800 series offers.
    Irdma,
    /// What AMD Pensando's NICs offer.
    Ionic,
}

impl Instruments {
    pub const FAMILIES: [Self; 4] = [Self::Mlx5, Self::Bnxt, Self::Irdma, Self::Ionic];

    /// The driver of its family of NICs, if it names one.
    pub fn driver(self) -> Option<&'static str> {
        match self {
            Self::All | Self::Hardware => None,
            Self::Mlx5 => Some("mlx5_ib"),
            Self::Bnxt => Some("bnxt_re"),
            Self::Irdma => Some("irdma"),
            Self::Ionic => Some("ionic_rdma"),
        }
    }
}

impl TestbedOptions {
    /// The flags that ask for the same instruments.
    pub fn instrument_flags(&self) -> Vec<String> {
        let names = self
            .instruments
            .iter()
            .filter(|&&one| one != Instruments::All)
            .filter_map(Instruments::to_possible_value);
        let names: Vec<String> = names.map(|value| value.get_name().into()).collect();
        let mut flags =
            if names.is_empty() { Vec::new() } else { vec!["--instruments".into(), names.join(",")] };
        flags.extend(self.drop_host_pfc.then(|| "--drop-host-pfc".into()));
        flags
    }
}

/// What shapes a testbed.
#[derive(Clone, Debug, Args)]
pub struct TestbedOptions {
    /// Which instruments cases may use; several families, with commas, go to the hosts in turn [default: all].
    #[arg(long, value_enum, value_delimiter = ',')]
    pub instruments: Vec<Instruments>,
    /// Have the model's NICs silently drop the PFC frames that their hosts build, as real ones may.
    #[arg(long, help_heading = SELF_TEST)]
    pub drop_host_pfc: bool,
    /// The speed of the model's links, from 10G to 800G [default: 100G].
    #[arg(long, value_parser = speed, help_heading = SELF_TEST)]
    pub speed: Option<BitRate>,
    /// The seed of the reference devices, and of the model's instruments.
    #[arg(long, value_name = "N", default_value_t = 1, help_heading = SELF_TEST)]
    pub seed: u64,
    /// How long a guest may be silent before it counts as hung [default: 60s].
    #[arg(long, value_name = "TIME", value_parser = timeout, help_heading = SELF_TEST)]
    pub guest_timeout: Option<Duration>,
    /// How many devices are tested at once [default: one for each core; in a lab, all that do not disturb each other].
    #[arg(long, value_name = "N")]
    pub jobs: Option<NonZeroUsize>,
}

/// The options that a resumed run takes from its folder.
const FIRST_TIME_ONLY: [&str; 23] = [
    "repeat",
    "duration",
    "scenarios",
    "filters",
    "excluded",
    "ip",
    "quick",
    "testbed",
    "dry_run",
    "devices",
    "profile",
    "require",
    "faults",
    "quirks",
    "settings",
    "configured",
    "hidden",
    "out",
    "instruments",
    "drop_host_pfc",
    "black_box",
    "speed",
    "seed",
];

#[derive(Clone, Debug, Parser)]
pub struct Run {
    /// Parts of case ids; with none, every case but those of rack::.
    #[arg(value_name = "FILTER")]
    pub filters: Vec<String>,
    /// Leave out the cases or variants whose name, such as roce::headers::ipv6, holds this; may be repeated.
    #[arg(long = "exclude", value_name = "FILTER")]
    pub excluded: Vec<String>,
    /// Run only the main cases of each suite, and on a sample of a switch's ports.
    #[arg(long)]
    pub quick: bool,
    /// Run the cases so many times. Each result is the worst of its repeats, and says if they differ.
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub repeat: Option<u32>,
    /// Repeat the cases for this long, such as 30min, 12h or 3d. With --repeat, the first to be reached ends the run.
    #[arg(long, value_name = "TIME", value_parser = soak)]
    pub duration: Option<Duration>,
    /// The IP version of every case [default: IPv4 where the device has it, and both for its headers].
    #[arg(long, value_enum, value_name = "VERSION")]
    pub ip: Option<Versions>,
    /// Where the cases run [default: the hosts of --lab, or else softroce].
    #[arg(long, value_enum)]
    pub testbed: Option<TestbedName>,
    /// Run on the hosts and switches of this lab file; with --testbed model, on reference devices in its topology.
    #[arg(long, value_name = "FILE", help_heading = LAB)]
    pub lab: Option<PathBuf>,
    /// Run the tests of this scenario file, and no others but those that a filter names; may be repeated.
    #[arg(long = "scenario", value_name = "FILE", requires = "lab", help_heading = LAB)]
    pub scenarios: Vec<PathBuf>,
    /// Print every change to the lab and every storm, and make none.
    #[arg(long, requires = "lab", conflicts_with = "testbed", help_heading = LAB)]
    pub dry_run: bool,
    /// Send on a lab's port though it has other people's QPs or traffic.
    #[arg(long, help_heading = LAB)]
    pub force: bool,
    /// Go on with the interrupted run in this folder, with the options that it was given. If its lab file
    /// has moved, add --lab.
    #[arg(long, value_name = "DIR", conflicts_with_all = FIRST_TIME_ONLY)]
    pub resume: Option<PathBuf>,
    /// Test only this device; may be repeated.
    #[arg(long = "device", value_name = "NAME")]
    pub devices: Vec<String>,
    /// What the devices are judged against: a built-in profile, or a TOML file.
    #[arg(long, value_name = "NAME|FILE")]
    pub profile: Option<PathBuf>,
    /// Make a skip of these cases an error, on devices of their kind; may be repeated.
    #[arg(long, value_name = "FILTER")]
    pub require: Vec<String>,
    /// Give the reference devices a fault from `rocecheck faults`, or only one of them or one of its ports; may be repeated.
    #[arg(long = "fault", value_name = "NAME[@DEVICE[:PORT]]", help_heading = SELF_TEST)]
    pub faults: Vec<String>,
    /// Make a reference device a legal variant from `rocecheck faults --legal`; may be repeated.
    #[arg(long = "quirk", value_name = "NAME", help_heading = SELF_TEST)]
    pub quirks: Vec<String>,
    /// Change how a reference device behaves, unknown to its profile; may be repeated.
    ///
    /// The keys are pause_scale; for the NIC forced_class, cnp_interval, first_cut, first_target, rate_timer, byte_counter,
    /// gain, alpha_timer, monitor_period and min_rate; and for the switch kmin, kmax, pmax, weight, cell, xoff,
    /// xon, pool, headroom, lossy_limit, detection_time, restoration_time and poll. Under softroce, kmin, kmax
    /// and pmax also set the bridge's red queue. A bare number is in seconds, bytes or a ratio; 50us and 150KB
    /// work too.
    #[arg(long = "set", value_name = "KEY=VALUE", help_heading = SELF_TEST)]
    pub settings: Vec<String>,
    /// Like --set, but the device reports the value, so that it is judged by it; may be repeated.
    ///
    /// On the model, mtu and latency also set those of the hosts.
    #[arg(long = "configure", value_name = "KEY=VALUE", help_heading = SELF_TEST)]
    pub configured: Vec<String>,
    /// Leave a profile's key, such as buffer.cell, out of what a reference device reports; may be repeated.
    #[arg(long = "hide", value_name = "KEY", help_heading = SELF_TEST)]
    pub hidden: Vec<String>,
    /// Have the reference devices report no configuration, like a switch without an adapter.
    #[arg(long, help_heading = SELF_TEST)]
    pub black_box: bool,
    /// The run's folder, absent or empty [default: a new one under rocecheck-runs].
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    #[command(flatten)]
    pub publish: crate::publish::PublishOptions,
    #[command(flatten)]
    pub testbed_options: TestbedOptions,
}

impl Default for Run {
    /// What `rocecheck run` alone means.
    fn default() -> Self {
        #[derive(Parser)]
        struct Line {
            #[command(flatten)]
            options: Run,
        }
        Line::parse_from(["run"]).options
    }
}

impl Run {
    pub fn of_stored(run: &Record) -> Option<Self> {
        #[derive(Parser)]
        struct Line {
            #[command(subcommand)]
            command: Command,
            #[arg(long, global = true)]
            format: Option<Format>,
            #[arg(long, short, global = true)]
            verbose: bool,
        }
        #[derive(clap::Subcommand)]
        enum Command {
            Run(Run),
        }
        let Command::Run(options) = Line::try_parse_from(shlex::split(&run.command)?).ok()?.command;
        Some(options)
    }

    pub fn is_soak(&self) -> bool {
        self.repeat.is_some() || self.duration.is_some()
    }

    /// The testbed, unless the cases run on a lab's hosts.
    pub fn own_testbed(&self) -> Option<TestbedName> {
        self.testbed.or(self.lab.is_none().then_some(TestbedName::Softroce))
    }

    /// Refuses flags that the place of the run has no use for.
    pub fn check(&self) -> crate::Result<()> {
        let target = &self.testbed_options;
        let given = [
            ("--fault", !self.faults.is_empty()),
            ("--quirk", !self.quirks.is_empty()),
            ("--set", !self.settings.is_empty()),
            ("--configure", !self.configured.is_empty()),
            ("--hide", !self.hidden.is_empty()),
            ("--black-box", self.black_box),
            ("--speed", target.speed.is_some()),
            ("--seed", target.seed != 1),
            ("--drop-host-pfc", target.drop_host_pfc),
        ];
        match (self.own_testbed(), given.into_iter().find(|(_, is_given)| *is_given)) {
            (None, Some((flag, _))) => bail!(
                "{flag} is for reference devices, and cannot be used with a lab's hosts; add --testbed model, or leave it out"
            ),
            (Some(TestbedName::Softroce), _) if self.lab.is_some() => bail!(
                "--testbed softroce has a lab of its own, and cannot be used with --lab; leave one out, or use --testbed model"
            ),
            _ => Ok(()),
        }
    }

    pub fn source(&self) -> Result<Option<Source>, ProfileError> {
        self.profile.as_deref().map(read_profile).transpose()
    }

    pub fn overrides(&self) -> Overrides {
        Overrides {
            quirks: self.quirks.clone(),
            faults: self.faults.clone(),
            configured: self.configured.clone(),
            settings: self.settings.clone(),
            hidden: self.hidden.clone(),
            black_box: self.black_box,
        }
    }
}

/// The built-in profile `name`, or else the file of that name.
pub fn read_profile(name: &Path) -> Result<Source, ProfileError> {
    Source::load(name, Path::new(""))
}

fn speed(text: &str) -> Result<BitRate, ValueError> {
    values::rate(text, 10e9..=800e9, "a speed such as 400G; the model runs at 10G to 800G")
}

fn soak(text: &str) -> Result<Duration, ValueError> {
    values::time(
        values::with_unit(text)?,
        1.0..=90.0 * 86_400.0,
        "a time from 1s to 90d, such as 30min or 12h",
    )
}

fn timeout(text: &str) -> Result<Duration, ValueError> {
    values::time(text, 1.0..=86_400.0, "a time from 1s to 86400s")
}
