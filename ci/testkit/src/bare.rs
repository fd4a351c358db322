//! The agent in this process, with nothing behind its port but the stand-in verbs library.

use rocecheck_core::evidence::{Connection, Counters, Endpoint, Evidence};
use rocecheck_core::lab::{IpVersion, Lab, Port};
use rocecheck_core::plan::{End, Flow, Load, Operation, Plan, Transport};
use rocecheck_core::sequencer::{Command, Sequencer};
use rocecheck_core::testbed::Testbed;
use rocecheck_core::units::{BitRate, Time};
use rocecheck_frames::TrafficClass;
use rocecheck_model::reference::{Alterations, Behaviour};
use rocecheck_model::{ModelTestbed, QpContext};
use rocecheck_testbed::agent::{Agent, AgentError, Rig};
use rocecheck_testbed::protocol::{self, Reply, Request};

/// The name of the only port.
pub const PORT: &str = "port";

/// Whether its loop spins.
struct Bare(bool);

impl Rig for Bare {
    fn prepare_cm(&mut self) -> Result<(), AgentError> {
        Ok(())
    }

    fn begin(&mut self, _: u64, _: &[(usize, QpContext)]) -> Result<(), AgentError> {
        Ok(())
    }

    fn counters(&mut self) -> Result<Counters, AgentError> {
        Ok(Counters::new())
    }

    fn stall(&mut self, _: usize, _: Time) -> Result<(), AgentError> {
        Err(AgentError::Misfit("the stand-in cannot be stalled".into()))
    }

    fn spins(&self) -> bool {
        self.0
    }

    fn end(&mut self) -> Result<(), AgentError> {
        Ok(())
    }
}

/// The stand-in's port on `netdev`, with the instruments of the model's hosts but for their phantom peers.
pub fn port(netdev: &str) -> Port {
    let model = ModelTestbed::new(Behaviour::new(BitRate::gbps(400), &Alterations::default()).unwrap(), 0);
    let (name, netdev, rdma_device) = (PORT.into(), netdev.into(), "standin0".into());
    let mut port =
        Port { name, netdev, rdma_device, ipv4: [192, 0, 2, 1].into(), ..model.lab().ports[0].clone() };
    port.instruments.phantoms.clear();
    port
}

/// A plan in which each of `qps` writes up to `count` messages of 64 KiB, as fast as they complete.
pub fn writes(qps: usize, count: u32, duration: Time) -> Plan {
    let end = End { port: PORT.into(), phantom: None };
    let flow = Flow {
        from: end.clone(),
        to: end,
        transport: Transport::Rc,
        operation: Operation::Write,
        ip: IpVersion::Ipv4,
        class: TrafficClass(106),
        reply_class: TrafficClass(106),
        through_cm: false,
        message: 64 << 10,
        verify: false,
        load: Load { count, ..Load::saturating(Time::ZERO, duration, 128) },
    };
    Plan { flows: vec![flow; qps], ..Plan::new("writes", duration) }
}

/// Takes an agent through `plan`, on a thread whose priority and cores it may change.
pub fn run(port: &Port, plan: &Plan, spins: bool) -> Result<Evidence, String> {
    let steps = || {
        let (mut agent, lab) = (Agent::new().unwrap(), Lab { ports: vec![port.clone()], ..Lab::default() });
        let mut request = Request::Prepare { ports: lab.ports.clone(), plan: plan.clone(), seed: 0 };
        loop {
            request = match agent.answer(request, &mut Bare(spins)) {
                Reply::Prepared { endpoints, listeners } => Request::Connect {
                    connections: protocol::connections(&lab, plan, &endpoints).unwrap(),
                    listeners,
                },
                Reply::Ready => Request::Start,
                Reply::Finished(evidence) => return Ok(*evidence),
                Reply::Failed(problem) => return Err(problem),
            };
        }
    };
    std::thread::scope(|scope| scope.spawn(steps).join().unwrap())
}

/// Drives the sequencer through `plan` as a NIC would that completes a message in each `step`.
pub fn synthetic(plan: &Plan, step: Time) -> Evidence {
    let port = port("lo");
    let end = Endpoint::phantom(port.address(IpVersion::Ipv4).unwrap(), 0);
    let connections = vec![Connection { requester: end, responder: end }; plan.flows.len()];
    let (mut sequencer, mut now) =
        (Sequencer::new(plan, vec![&port], &connections).for_speed(32), Time::ZERO);
    let mut queue = std::collections::VecDeque::new();
    while now < plan.duration {
        while let Some(Command::Post { flow, count, .. }) = sequencer.poll(now) {
            queue.push_back((flow, count));
        }
        // The host hears of a batch's worth at a time.
        let mut heard = 0;
        while let Some((flow, count)) = queue.pop_front_if(|_| heard < 32) {
            for _ in 0..count {
                now += step;
                sequencer.completed(flow, now);
            }
            heard += count;
        }
        if heard == 0 {
            break;
        }
    }
    sequencer.finish()
}
