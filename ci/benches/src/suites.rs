//! How long the suites take: of a device's time, and of the host's.

use std::fs;

use rocecheck_core::store::{Store, StoredTrials};
use rocecheck_core::{Trial, Unit};

use crate::Result;
use crate::figure::{Figure, Target, series};
use crate::programs::{Context, run};

/// The model sets a trial up in no time, so a lab's share is added, in seconds: for the messages to the
/// agents and their common start, and for creating, connecting and destroying each QP.
const PER_TRIAL: f64 = 0.05;
const PER_QP: f64 = 0.005;
/// The model's plans wait out its own counters. Each reading is also charged a cache of this age.
const PER_READING: f64 = 1.0;
/// Two readings of a tester's counters, and the wait for the cache of mlx5.
const PER_TESTER: f64 = 0.03;

const SLOW_WATCHDOG: &str =
    "format = 1\n[watchdog]\ndetection_time = \"400ms\"\nrestoration_time = \"400ms\"\n";

/// Runs the suites into a fresh folder. Every case must pass or be skipped. Gives the seconds that it took.
fn run_suites(context: &Context, options: &str) -> Result<(f64, Store)> {
    context.clear_run()?;
    Ok((
        run(&mut context.rocecheck(&format!("run --out run {options}")), &[0])?.seconds,
        Store::open(&context.file("run")),
    ))
}

/// The seconds that a lab would add to the trials of an attempt.
pub fn set_up(stored: &StoredTrials) -> f64 {
    let charge = |Trial { plan, .. }: &Trial| {
        let qps = plan.ends().filter(|(_, _, end)| end.phantom.is_none()).count();
        trial_set_up(qps, plan.reads_counters, plan.counter_specs.len())
    };
    stored.trials.iter().chain(stored.invalid.iter().map(|invalid| &invalid.trial)).map(charge).sum()
}

pub fn trial_set_up(qps: usize, reads_counters: bool, testers: usize) -> f64 {
    PER_TRIAL
        + PER_QP * qps as f64
        + 2.0 * PER_READING * f64::from(u8::from(reads_counters))
        + PER_TESTER * testers as f64
}

/// The seconds of a run on the model: those of its plans, and those with set-up and counter waits.
fn device_time(context: &Context, options: &str, seed: &mut u32) -> Result<[f64; 2]> {
    *seed += 1;
    let (_, store) = run_suites(context, &format!("--testbed model --speed 100G --seed {seed} {options}"))?;
    let (mut planned, mut added) = (0.0, 0.0);
    for device in store.load_run()?.devices {
        for case in device.cases.iter().filter(|case| case.trials > 0) {
            planned += case.device_seconds;
            added += set_up(&store.load_attempt(&device.name, case, 1)?);
        }
    }
    Ok([planned, planned + added])
}

fn device_figures(context: &Context, what: &str, options: &str, most: f64) -> Result<Vec<Figure>> {
    let mut seed = 0;
    let [planned, whole] = series(context.runs, || device_time(context, options, &mut seed))?;
    Ok(vec![
        Figure::new(format!("{what}, device's time"), Unit::Seconds, &whole, Target::AtMost(most)),
        Figure::new(format!("{what}, plans alone"), Unit::Seconds, &planned, Target::None),
    ])
}

pub fn watchdog(context: &Context) -> Result<Vec<Figure>> {
    fs::write(context.file("slow.toml"), SLOW_WATCHDOG)?;
    let options = "watchdog::fires watchdog::restores --device reference-switch --profile slow.toml \
                   --set detection_time=400ms --set restoration_time=400ms";
    device_figures(context, "Both timers of a 400 ms watchdog", options, 30.0)
}

pub fn nic(context: &Context) -> Result<Vec<Figure>> {
    let figures = |what, instruments| {
        device_figures(context, what, &format!("--device reference-nic --instruments {instruments}"), 60.0)
    };
    let mut all = figures("All cases for a 100G NIC", "all")?;
    all.extend(figures("The same with a ConnectX as tester", "mlx5")?);
    Ok(all)
}

pub fn switch(context: &Context) -> Result<Vec<Figure>> {
    let options = "--device reference-switch --black-box --instruments mlx5 --set detection_time=1s --set restoration_time=1s";
    device_figures(context, "All cases for a black-box switch with timers of 1 s", options, 600.0)
}

pub fn model(context: &Context) -> Result<Vec<Figure>> {
    let [seconds] =
        series(context.runs.min(3), || Ok([run_suites(context, "--testbed model --speed 400G")?.0]))?;
    Ok(vec![Figure::new("Full run on `model` at 400G", Unit::Seconds, &seconds, Target::AtMost(20.0))])
}

pub fn softroce(context: &Context) -> Result<Vec<Figure>> {
    // The first run on a machine also fetches the guest's kernel.
    run_suites(context, "roce::icrc --device rxe")?;
    let [seconds] = series(context.runs.min(3), || Ok([run_suites(context, "")?.0]))?;
    Ok(vec![Figure::new("Full run on `softroce`", Unit::Seconds, &seconds, Target::AtMost(240.0))])
}
