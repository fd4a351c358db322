//! A whole rack on the model: the time that it would take, the time to plan it, and the memory of a soak.

use std::collections::{BTreeMap, VecDeque};
use std::fs;
use std::time::Instant;

use rocecheck_controller::job::Job;
use rocecheck_controller::runner::Runner;
use rocecheck_controller::schedule::{Claim, Claims, Resource, Schedule};
use rocecheck_controller::{CancellationToken, Selection, workers};
use rocecheck_core::record::Verdict;
use rocecheck_core::{BitRate, Device, IpVersion, Testbed, Time, Unit};
use rocecheck_devices::nic::NicDatabase;
use rocecheck_labfile::{Consent, LabFile};
use rocecheck_model::ModelTestbed;
use rocecheck_model::reference::{Behaviour, Overrides};
use rocecheck_suites::may_disable_a_port;
use rocecheck_suites::rack::{self, Rack};
use rocecheck_testkit::fabric::{Fabric, RAILS};

use crate::Result;
use crate::figure::{Figure, Target, series};
use crate::programs::Context;
use crate::suites::{set_up, trial_set_up};

/// Each host's cores, and those that a trial takes of them.
const SHARE_OF_CORES: f64 = 4.0 / 32.0;
/// What a lab measures a rate for, where the model needs less.
const MEASURED: f64 = 0.2;
/// The most QPs that a trial of `rack::` has on one host: sixteen on each port, for the uplinks.
const MOST_QPS: usize = 16 * RAILS;

fn model(lab: &str) -> Result<ModelTestbed> {
    let overrides = Overrides { configured: vec!["pool=128MB".into()], ..Overrides::default() };
    let file = LabFile::parse("lab.toml", lab.as_bytes())?;
    let mut model = ModelTestbed::of_file(&file, Behaviour::new(BitRate::gbps(400), &overrides)?, 1)?;
    model.equip(&[NicDatabase::built_in().family("mlx5_ib")]);
    Ok(model)
}

fn every_case() -> Selection {
    Selection::from(&Vec::from_iter(rocecheck_suites::cases()))
}

pub fn planning(context: &Context) -> Result<Vec<Figure>> {
    let lab = Fabric { leaves: 128, ports: 32, spines: 32, uplinks: 1 }.lab();
    let consent = Consent { storms: true, watchdog: true, longest_storm: Time::ms(10_000) };
    let [seconds] = series(context.runs.min(3), || {
        let (start, model) = (Instant::now(), model(&lab)?);
        let plan = |device: &Device| Job::within(Some(consent), model.lab(), device, None, &every_case());
        let jobs = workers::map(&model.lab().devices, None, plan)
            .into_iter()
            .collect::<std::result::Result<Vec<_>, _>>()?;
        match jobs.iter().filter(|job| job.runnable() > 20).count() {
            4_224 => Ok([start.elapsed().as_secs_f64()]),
            count => Err(format!("only {count} devices have cases to run").into()),
        }
    })?;
    Ok(vec![Figure::new(
        "Planning every default suite on 4,096 ports",
        Unit::Seconds,
        &seconds,
        Target::AtMost(5.0),
    )])
}

pub fn soak(context: &Context) -> Result<Vec<Figure>> {
    fs::write(context.file("lab.toml"), Fabric::one_switch(4).lab())?;
    let memory = |repeats: u32| {
        context.clear_run()?;
        let line = format!(
            "run --lab lab.toml --testbed model --out run rack::throughput rack::reachable cnp::format --repeat {repeats}"
        );
        context.peak_memory(&context.rocecheck(&line), &[0])
    };
    let [short, long] = series(1, || Ok([memory(100)?, memory(1_000)?]))?;
    Ok(vec![
        Figure::new("Memory of a soak of 1,000 repeats", Unit::Bytes, &long, Target::AtMost(1.1))
            .beside("100 repeats", &short),
    ])
}

/// One case of a device: its attempts, which may run at once, each with its claim and its seconds.
type Step = Vec<(Claim, f64)>;

/// The seconds until every device has taken its steps, one after the other, with claims granted as in a lab.
fn makespan(mut devices: Vec<VecDeque<Step>>) -> f64 {
    let (mut claims, mut now) = (Claims::default(), 0.0);
    // For each claim: its device, its length, and its end once it is granted.
    let mut open = BTreeMap::<u64, (usize, f64, Option<f64>)>::new();
    loop {
        for (place, steps) in devices.iter_mut().enumerate() {
            while open.values().all(|(device, ..)| *device != place)
                && let Some(step) = steps.pop_front()
            {
                open.extend(
                    step.into_iter().map(|(claim, length)| (claims.ask(claim), (place, length, None))),
                );
            }
        }
        for (_, (_, length, end)) in open.iter_mut().filter(|(number, _)| claims.is_granted(**number)) {
            end.get_or_insert(now + *length);
        }
        let ends = open.iter().filter_map(|(&number, (.., end))| Some((number, (*end)?)));
        let Some((number, end)) = ends.min_by(|a, b| a.1.total_cmp(&b.1)) else { return now };
        open.remove(&number);
        claims.release(number);
        now = end;
    }
}

/// The leaves are alike and share no cable that a default suite uses, so one is run and stands for all. It comes out the same
/// each time.
pub fn device_time(_: &Context) -> Result<Vec<Figure>> {
    let few = model(&Fabric { leaves: 3, ports: 8, spines: 2, uplinks: 2 }.lab())?;
    let (model, cancel) = (model(&Fabric::OF_512.lab())?, CancellationToken::new());
    let (lab, leaf) = (model.lab(), model.lab().on_switch("leaf0"));
    let schedule = Schedule::new(lab, |port| {
        let mut claim = Claim::default();
        lab.port(port).iter().for_each(|port| claim.add(Resource::Cores(port.host.clone()), SHARE_OF_CORES));
        claim
    });
    let devices = Vec::from_iter(
        lab.devices.iter().filter(|device| device.name == "leaf0" || leaf.port(&device.name).is_some()).rev(),
    );
    let steps = |device: &&Device| -> std::result::Result<Vec<(bool, Step)>, String> {
        let job = Job::new(lab, device, None, every_case()).map_err(|error| error.to_string())?;
        let (mut runner, mut steps) = (Runner::new(&model, &job, &cancel), Vec::new());
        for item in &job.items {
            let mut step = Step::new();
            let result = runner.run_keeping(item, &mut |_, result, stored| {
                step.push((
                    schedule.claim(Some(item.case), &stored.setup),
                    result.device_seconds + set_up(&stored),
                ));
            });
            if result.verdict <= Verdict::Error || step.iter().any(|(claim, _)| claim.has(&Resource::Uplinks))
            {
                return Err(format!("{} on {}: {}", item.case.id, device.name, result.reason));
            }
            steps.push((may_disable_a_port(item.case), step));
        }
        Ok(steps)
    };
    let steps =
        workers::map(&devices, None, steps).into_iter().collect::<std::result::Result<Vec<_>, _>>()?;
    let pass = |risky| {
        steps
            .iter()
            .map(move |own| own.iter().filter(|step| step.0 == risky).map(|step| step.1.clone()).collect())
    };
    let suites = makespan(pass(false).collect()) + makespan(pass(true).collect());
    let in_series: f64 = steps.iter().flatten().flat_map(|step| &step.1).map(|(_, seconds)| seconds).sum();

    // Before the cases each port has its path, its injector and its classes tried, 64 ports at a time, each with a partner.
    let proofs =
        2.0 * (lab.ports.len() / 64) as f64 * (4.0 * trial_set_up(2, false, 2) + trial_set_up(0, true, 0));
    // The trials of `rack::` are as many and as long in any sound rack, and a small one is quicker to simulate.
    let (cases, job) =
        (rack::cases(), Job::new(few.lab(), &few.lab().devices[0], None, Selection::default())?);
    let mut whole = Rack::open(&few, &job.device, &job.profile, IpVersion::Ipv4, &cases)?;
    let mut loads = 0.0;
    for case in &cases {
        // Cases that share a search are each charged all of it.
        let result = whole
            .run(case, &[if case.kind == job.device.kind { &job.device.name } else { "leaf0" }])
            .remove(0);
        if result.verdict != Verdict::Pass {
            return Err(format!("{}: {}", case.id, result.reason).into());
        }
        loads += result.device_seconds
            + f64::from(result.trials) * (MEASURED + trial_set_up(MOST_QPS, false, RAILS));
    }
    let figure = |what: &str, seconds, target| Figure::new(what, Unit::Seconds, &[seconds], target);
    Ok(vec![
        figure(
            "Every default suite and `rack::` on 512 ports, device's time",
            proofs + suites + loads,
            Target::AtMost(600.0),
        ),
        figure("Of that, `rack::`", loads, Target::None),
        figure(
            "The default suites, if they ran in series",
            in_series * Fabric::OF_512.leaves as f64,
            Target::None,
        ),
    ])
}
