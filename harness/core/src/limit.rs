//! The limit on a case's evidence, which bounds its memory and its disk whatever the profile says.

use std::collections::BTreeMap;

use rocecheck_frames::capture::Record;

use crate::completion_log::EXACT_BYTES;
use crate::profile::keys::{self, Shape};
use crate::profile::{CONFIGURATION, Value, show};
use crate::record::Skip;
use crate::roles::Setup;
use crate::{
    Arrival, CaptureLevel, Case, DryRunSession, EarlyVerdict, Evidence, Flow, Load, Operation, Plan, Time,
    Transport, Trials,
};

/// The most memory that the evidence of one case may take, invalid attempts included.
pub const MOST_BYTES: f64 = 256e6;
/// The most messages in one trial. A host keeps the time of each posting and of each completion.
pub const MOST_MESSAGES: f64 = (EXACT_BYTES / size_of::<[Time; 2]>()) as f64;
/// What the time of one injected frame counts for: its digits on disk, which are twice its bytes in memory.
const STEP_BYTES: usize = 17;
/// The bytes round a packet's payload on the wire, at least.
const OVERHEAD: f64 = 82.0;

/// The share of the limit that a case has reached once it has run `plan`, with `used` bytes of evidence before.
pub(crate) fn share(plan: &Plan, setup: &Setup, used: f64) -> f64 {
    let role = |port: &str| setup.role(port);
    let mut sharing = BTreeMap::<&str, f64>::new();
    for flow in plan.flows.iter().filter(|flow| flow.load.every == Time::ZERO && flow.load.count == u32::MAX)
    {
        *sharing.entry(&flow.to.port).or_default() += 1.0;
    }
    // The messages of a flow, if nothing but its links holds it back, and their packets.
    let size = |flow: &Flow| {
        let (from, Load { start, stop, every, burst, count, .. }) = (role(&flow.from.port), flow.load);
        let seconds = (stop.min(plan.duration) - start).seconds().max(0.0);
        let packets = f64::from(flow.message.div_ceil(from.port.mtu).max(1));
        // Acknowledgements hold an RC flow to the slower of its two links.
        let far = Some(role(&flow.to.port)).filter(|_| flow.transport == Transport::Rc).unwrap_or(from);
        let link = from.speed.min(far.speed).0 as f64 / 8.0 / (f64::from(flow.message) + packets * OVERHEAD);
        let rate = match every {
            Time::ZERO if count == u32::MAX => link / sharing[flow.to.port.as_str()],
            Time::ZERO => link,
            every => link.min(f64::from(burst) / every.seconds()),
        };
        let messages = (rate * seconds).min(count.into());
        (messages, messages * packets)
    };
    let flows: Vec<_> =
        plan.flows.iter().filter(|flow| flow.posts()).map(|flow| (flow, size(flow))).collect();
    let times = |flow: &Flow| {
        size_of::<[Time; 2]>() + if flow.operation == Operation::Send { size_of::<Arrival>() } else { 0 }
    };
    let timed: f64 = flows.iter().map(|(flow, (messages, _))| messages * times(flow) as f64).sum();
    let mut bytes =
        used + timed + plan.steps.iter().map(|step| f64::from(step.count) * STEP_BYTES as f64).sum::<f64>();
    for spec in &plan.capture_specs {
        let sees = !spec.control_only && plan.capture_level(&role(&spec.port).port) >= CaptureLevel::Roce;
        let passing =
            flows.iter().filter(|(flow, _)| sees && [&flow.from.port, &flow.to.port].contains(&&spec.port));
        let kept = |len: u32| (size_of::<Record>() + spec.snap.min(len) as usize) as f64;
        bytes +=
            passing.map(|(flow, (_, packets))| packets * kept(flow.message.saturating_add(80))).sum::<f64>();
        let crafted = plan.steps.iter().filter(|step| {
            plan.port_of(&step.action) == Some(&spec.port)
                && (step.action.pfc().is_some() || !spec.control_only)
        });
        bytes += crafted.map(|step| f64::from(step.count) * kept(80)).sum::<f64>();
    }
    let messages: f64 = flows.iter().map(|(_, (messages, _))| messages).sum();
    (bytes / MOST_BYTES).max(messages / MOST_MESSAGES)
}

impl Evidence {
    /// What it counts towards [`MOST_BYTES`].
    pub(crate) fn bytes(&self) -> f64 {
        let flows = self.flows.iter().map(|flow| {
            size_of_val(&flow.posted[..]) + size_of_val(&flow.completed[..]) + size_of_val(&flow.arrivals[..])
        });
        let frames = self.captures.iter().flat_map(|capture| &capture.frames);
        let steps = self.steps.iter().map(|times| times.len() * STEP_BYTES);
        flows.chain(steps).chain(frames.map(|frame| size_of::<Record>() + frame.bytes.len())).sum::<usize>()
            as f64
    }
}

/// The skip of a case that would exceed the limit. It names the keys without which it would not.
pub(crate) fn skip(case: &Case, setup: &Setup) -> Skip {
    // How far a dry run gets towards the limit. One that is skipped for another reason tells nothing.
    let reach = |setup: &Setup| {
        let mut session = DryRunSession::default();
        let mut trials = Trials::limited(&mut session, setup, Vec::new());
        let ending = case.experiment_with_searches(setup, &mut trials);
        (trials.reach > 1.0 || !matches!(ending, Err(EarlyVerdict::Skip(_)))).then_some(trials.reach)
    };
    let now = reach(setup).unwrap_or_default();
    let (mut causes, mut written) = (Vec::new(), Vec::new());
    for (name, setting) in
        setup.profile.settings.iter().filter(|(_, set)| !set.origin.starts_with("built-in"))
    {
        let (Some(Shape::Number(_, least, most)), &Value::Number(value)) =
            (keys::find(name).map(|key| key.shape), &setting.value)
        else {
            continue;
        };
        let helps = |&(_, factor): &(&str, f64)| {
            let mut other = setup.clone();
            let changed = Value::Number((value * factor).clamp(least, most));
            other.profile.settings_mut().entry(name.clone()).and_modify(|setting| setting.value = changed);
            reach(&other).is_some_and(|reach| reach < now.min(1.0) * 0.9)
        };
        let way = [("lower", 0.1), ("raise", 10.0), ("lower", 1e-4), ("raise", 1e4)].into_iter().find(helps);
        let key = format!("`{name}`, which is {}", show(name, &setting.value));
        causes.extend(way.map(|(way, _)| format!("{way} {key}")));
        written.extend((setting.origin != CONFIGURATION).then(|| format!("check {key}")));
    }
    // A dry run cannot follow a case whose later trials depend on what it measured.
    if causes.is_empty() {
        causes = written;
        causes.push("use slower links or a device with lower timers and thresholds".into());
    }
    Skip::lab_lacks(format!(
        "The case would exceed its limit of {:.0} MB of evidence or {:.1} million messages in a trial. To run it, {}.",
        MOST_BYTES / 1e6,
        MOST_MESSAGES / 1e6,
        causes.join(", or ")
    ))
}
