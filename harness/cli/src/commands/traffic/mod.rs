//! `traffic`: RC QPs with a chosen class between two ports. It is one plan on a lab of one cable.

mod latency;
mod throughput;

use std::time::{Duration, Instant};

use clap::{Args, ValueEnum};
use rocecheck_controller::{Controller, Intent};
use rocecheck_core::{
    BitRate, Evidence, Flow, IpVersion, Load, Operation, Pcp, Plan, RemoteShell, Testbed, Time, Transport,
    Workload,
};
use rocecheck_frames::{Dscp, Ecn, TrafficClass};
use rocecheck_labfile::{Cable, End, Host, LabFile, Port};

use self::latency::Latency;
use self::throughput::Throughput;
use crate::hosts::HostOptions;
use crate::output::Format;
use crate::{Failure, Result, output, signals, values};

const EXIT_CODES: &str = "Exit codes:
  2  the QPs could not be set up, or the traffic was cut short
  1  a QP failed, or completed nothing
  0  otherwise";
/// The messages that all QPs together have outstanding unless the user says; every NIC's queue holds so many.
const OUTSTANDING: u32 = 8192;
const HERE: &str = "this host";

#[derive(Debug, Args)]
#[command(after_help = EXIT_CODES)]
pub struct Traffic {
    /// The network interface of the requester, here or as HOST:INTERFACE.
    from: String,
    /// That of the responder.
    to: String,
    /// The DSCP of both directions.
    #[arg(long, default_value_t = Dscp(26), value_parser = values::dscp)]
    dscp: Dscp,
    /// The ECN codepoint. Some NICs choose it themselves.
    #[arg(long, default_value = "ect0")]
    ecn: Codepoint,
    /// How many pairs of QPs.
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=4096))]
    qps: u32,
    /// What each message is.
    #[arg(long, default_value = "write")]
    operation: Verb,
    /// Time round trips instead: each SEND is answered by one, and the next waits for that.
    #[arg(long, conflicts_with_all = ["qps", "operation", "window", "rate"])]
    latency: bool,
    /// The size of each message [default: 64KiB, or 2 bytes with --latency].
    #[arg(long, value_parser = values::message)]
    size: Option<u32>,
    /// The most messages outstanding on one QP [default: 128, or fewer with many QPs].
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=16384))]
    window: Option<u32>,
    /// The payload's rate, of all QPs together [default: as fast as they go].
    #[arg(long, value_parser = values::speed)]
    rate: Option<BitRate>,
    /// The most messages on each QP.
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    count: Option<u32>,
    /// How long the QPs live; 600s at most.
    #[arg(long, value_name = "TIME", default_value = "1s", value_parser = values::length)]
    duration: Duration,
    /// How long a QP waits for an ACK before it retransmits.
    #[arg(long, value_name = "TIME", default_value = "67ms", value_parser = values::length)]
    ack_timeout: Duration,
    /// Send although someone else's QPs or traffic are on a port.
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    hosts: HostOptions,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Codepoint {
    Ect0,
    Ect1,
    NotEct,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Verb {
    Write,
    Send,
    Read,
}

impl Traffic {
    fn lab(&self) -> Result<LabFile> {
        // Nothing is timed across the hosts or judged, so neither a late start nor a stall spoils anything.
        let lenient = Time::ms(10_000);
        let mut lab = LabFile { name: "the command line".into(), skew: Some(lenient), ..LabFile::default() };
        for name in [&self.from, &self.to] {
            let (host, interface) = match name.rsplit_once(':') {
                Some((host, interface)) => (self.hosts.host(host)?, interface),
                None => (
                    Host { sudo: self.hosts.sudo, ..Host::new(HERE, RemoteShell::Command(Vec::new())) },
                    name.as_str(),
                ),
            };
            if interface.is_empty() {
                bail!("{name:?} names no interface; write INTERFACE or HOST:INTERFACE");
            } else if lab.ports.iter().any(|port| port.host == host.name && port.interface == interface) {
                bail!("both ends are {name}, so nothing would reach the wire; name two ports");
            }
            let (name, interface) = (name.clone(), interface.into());
            lab.ports.push(Port {
                name,
                host: host.name.clone(),
                interface,
                resolution: Some(lenient),
                ..Port::default()
            });
            if lab.host(&host.name).is_none() {
                lab.hosts.push(host);
            }
        }
        // The plan makes no use of the speed, so a port that does not report one will do.
        let (ends, speed) =
            ([&self.from, &self.to].map(|name| End::Port(name.clone())), Some(BitRate::gbps(100)));
        lab.cables.push(Cable { ends, speed, metres: None, recover: None });
        Ok(lab)
    }

    pub(super) fn plan(&self, ip: IpVersion) -> Plan {
        let ecn = match self.ecn {
            Codepoint::Ect0 => Ecn::Ect0,
            Codepoint::Ect1 => Ecn::Ect1,
            Codepoint::NotEct => Ecn::NotEct,
        };
        let operation = match self.operation {
            Verb::Write => Operation::Write,
            Verb::Send => Operation::Send,
            Verb::Read => Operation::Read,
        };
        let (class, duration) =
            (TrafficClass::new(self.dscp, ecn), Time::from_seconds(self.duration.as_secs_f64()));
        let size = self.size.unwrap_or(if self.latency { 2 } else { 64 << 10 });
        let every = self.rate.map_or(Time::ZERO, |rate| rate.time_of_bits(u64::from(size) * 8) * self.qps);
        let window = self.window.unwrap_or((OUTSTANDING / self.qps).min(128));
        let end = |port: &String| rocecheck_core::End { port: port.clone(), phantom: None };
        let flow = |index| Flow {
            from: end(&self.from),
            to: end(&self.to),
            transport: Transport::Rc,
            operation,
            ip,
            class,
            reply_class: class,
            pcp: Pcp::OF_DSCP,
            reply_pcp: Pcp::OF_DSCP,
            through_cm: false,
            message: size,
            verify: false,
            load: Load {
                count: self.count.unwrap_or(u32::MAX),
                ..Load::paced(every / self.qps * index, duration, every, window)
            },
        };
        let flows = match (self.latency, Flow { operation: Operation::Send, ..flow(0) }) {
            (true, ping) => vec![ping.clone(), Flow { from: end(&self.to), to: end(&self.from), ..ping }],
            (false, _) => (0..self.qps).map(flow).collect(),
        };
        let ack_timeout = Some(Time::from_seconds(self.ack_timeout.as_secs_f64()));
        Plan {
            flows,
            workload: Workload { ack_timeout, ping_pong: self.latency, ..Workload::default() },
            ..Plan::new("traffic", duration)
        }
    }
}

/// The evidence, and the seconds that the trial took beyond its plan.
fn carry_out(controller: &Controller, plan: &Plan) -> Result<(Evidence, f64)> {
    if let Some(problem) = controller.problems().first() {
        return Err(Failure::of(problem));
    }
    let start = Instant::now();
    let evidence = controller.open(&controller.lab().devices[0])?.run(plan)?;
    match &evidence.disturbance {
        Some(why) => Err(failure!("the traffic was cut short, because {why}; try again")),
        None => Ok((evidence, (start.elapsed().as_secs_f64() - plan.duration.seconds()).max(0.0))),
    }
}

pub fn traffic(arguments: &Traffic, format: Format) -> Result<u8> {
    let cancel = signals::cancellation()?;
    let intent = Intent::Use { force: arguments.force };
    let controller = Controller::connect(arguments.lab()?, intent, None, cancel.clone())?;
    let ip = match &controller.lab().ports[..] {
        [from, to] => controller.lab().common_version(from, to),
        _ => None,
    };
    let plan = arguments.plan(ip.unwrap_or(IpVersion::Ipv4));
    let ended = carry_out(&controller, &plan);
    controller
        .close()
        .iter()
        .for_each(|left| output::tell(&rocecheck_core::text::printable(&Failure::of(left).0)));
    let interrupted =
        |failure| if cancel.is_cancelled() { Failure("the traffic was interrupted".into()) } else { failure };
    let (evidence, set_up) = ended.map_err(interrupted)?;
    if arguments.latency {
        let latency = Latency::of(&plan, &evidence);
        format.print(&latency, || latency.text())?;
        return Ok(latency.has_failure().into());
    }
    let throughput = Throughput::of(&plan, &evidence, set_up);
    format.print(&throughput, || throughput.text())?;
    Ok(throughput.has_failure().into())
}
