//! The harness finds values that it was not told, on the model at 400G.
//!
//! `ROCECHECK_TEST_RUNS` sets how many values are tried for each key; `--nocapture` shows the figures.

use rocecheck::select::select_cases;
use rocecheck_controller::job::Job;
use rocecheck_core::record::Verdict;
use rocecheck_core::{BitRate, Testbed};
use rocecheck_model::ModelTestbed;
use rocecheck_model::reference::{Behaviour, Overrides};
use rstest::rstest;

use crate::support::{measurement, run};

/// How far a measurement may be off, and how large its uncertainty may be.
#[derive(Clone, Copy)]
enum Bound {
    Share(f64),
    Absolute(f64),
}
use Bound::{Absolute, Share};

const PACKET: f64 = 4_166.0;
const POLL: f64 = 0.005;

fn runs() -> u32 {
    std::env::var("ROCECHECK_TEST_RUNS").map_or(4, |runs| runs.parse().unwrap())
}

#[rstest]
#[case("reference-nic", "pfc::pause_follows_quanta", "pause_scale", 1.0, Share(0.005))]
#[case("reference-switch", "pfc::pause_follows_quanta", "pause_scale", 1.0, Share(0.005))]
#[case("reference-nic", "cnp::min_interval", "cnp_interval", 50e-6, Share(0.05))]
#[case("reference-nic", "cnp::min_interval", "cnp_interval", 4e-6, Share(0.05))]
#[case("reference-nic", "dcqcn::rate_reduction", "first_cut", 0.5, Absolute(0.03))]
#[case("reference-switch", "ecn::marking_curve", "kmin", 150e3, Absolute(0.05 * 450e3))]
#[case("reference-switch", "ecn::marking_curve", "kmax", 450e3, Share(0.05))]
#[case("reference-switch", "ecn::marking_curve", "pmax", 0.2, Share(0.1))]
#[case("reference-switch", "buffer::xoff_threshold", "xoff", 900e3, Absolute(2.0 * PACKET))]
#[case("reference-switch", "watchdog::fires", "detection_time", 0.1, Absolute(2.0 * POLL))]
#[case("reference-switch", "watchdog::restores", "restoration_time", 0.1, Absolute(2.0 * POLL))]
fn values_within_30_percent_of_the_default(
    #[case] device: &str,
    #[case] id: &str,
    #[case] key: &str,
    #[case] default: f64,
    #[case] bound: Bound,
) {
    let runs = runs();
    let (mut held, mut worst_error, mut widest) = (0, 0.0f64, 0.0f64);
    for seed in 0..runs {
        let truth = default * (0.7 + 0.6 * f64::from(seed) / f64::from(runs - 1));
        let case = run(&format!(
            "{id} --testbed model --speed 400G --device {device} --seed {seed} --set {key}={truth}"
        ))
        .case(device, id);
        let found = measurement(&case, key);
        let (error, uncertainty) =
            ((found.value.expect(&case.reason) - truth).abs(), found.uncertainty.unwrap());
        let allowed = match bound {
            Share(share) => share * truth,
            Absolute(size) => size,
        };
        let inside = (found.min.unwrap()..=found.max.unwrap()).contains(&truth);
        let wrong = if inside { Verdict::Fail } else { Verdict::Pass };
        assert!(found.verdict() != Some(wrong), "{truth}: {found:?}");
        held += u32::from(error <= uncertainty);
        (worst_error, widest) = (worst_error.max(error / allowed), widest.max(uncertainty / allowed));
    }
    println!(
        "{device} {key} near {default}: error {worst_error:.2} and uncertainty {widest:.2} of the bound; held in {held} of {runs}"
    );
    assert!(worst_error <= 1.0 && widest <= 1.0 && f64::from(held) >= 0.98 * f64::from(runs));
}

/// Kmin from 0.6 to 1.5 MB, Kmax 1.8 to 3.2 times that, and Pmax from 1% to 10%, with the instruments of hardware.
#[rstest]
#[case(1.0, Verdict::Pass)]
#[case(0.6, Verdict::Fail)]
fn curves_of_megabytes(#[case] share_of_pmax: f64, #[case] right: Verdict) {
    let (mut wrong, mut missed, mut errors) = (Vec::new(), [0; 3], [0.0f64; 3]);
    for seed in 1..=runs() {
        // Multiples of square roots fill the three ranges evenly.
        let [a, b, c] = [2.0, 3.0, 5.0].map(|root: f64| (f64::from(seed) * root.sqrt()).fract());
        let kmin = (0.6e6 * 2.5f64.powf(a)).round();
        let (kmax, pmax) = ((kmin * (1.8 + 1.4 * b)).round(), 0.01 * 10f64.powf(c));
        let truth = [("kmin", kmin), ("kmax", kmax), ("pmax", pmax * share_of_pmax)];
        let told = [truth[0], truth[1], ("pmax", pmax), ("xoff", 10e6)];
        let flags =
            |values: &[(&str, f64)]| values.iter().map(|(key, value)| format!("{key}={value}")).collect();
        let alterations =
            Overrides { configured: flags(&told), settings: flags(&truth), ..Overrides::default() };
        let mut testbed =
            ModelTestbed::new(Behaviour::new(BitRate::gbps(400), &alterations).unwrap(), seed.into());
        testbed.lab_mut().limit_to_hardware_instruments();
        let (device, cases) =
            (&testbed.lab().devices[1], select_cases(&["marking_curve".into()], false).unwrap());
        let item = Job::new(testbed.lab(), device, None, &cases).unwrap().items.remove(0);
        let result = item.case.run(&item.setup.unwrap(), testbed.open(device).unwrap().as_mut()).result;
        for (index, (key, truth)) in truth.into_iter().enumerate() {
            let found = measurement(&result, key);
            let error = (found.value.expect(&result.reason) - truth).abs();
            missed[index] += u32::from(error > found.uncertainty.unwrap());
            errors[index] = errors[index].max(error / truth);
        }
        if result.verdict != right {
            wrong.push(format!("seed {seed}, {truth:?}: {}: {}", result.verdict, result.reason));
        }
    }
    println!(
        "Kmin, Kmax and Pmax × {share_of_pmax}: worst errors {errors:.3?}, missed {missed:?} of {}",
        runs()
    );
    assert!(wrong.is_empty() && missed.iter().all(|&count| count <= runs() / 200), "{wrong:#?}");
}

/// The four headline cases, each with its key and the default on the model.
const HEADLINES: [(&str, &str, &str, f64); 4] = [
    ("reference-nic", "pfc::pause_follows_quanta", "pause_scale", 1.0),
    ("reference-nic", "cnp::min_interval", "cnp_interval", 50e-6),
    ("reference-nic", "dcqcn::rate_reduction", "first_cut", 0.5),
    ("reference-switch", "watchdog::fires", "detection_time", 0.1),
];

#[rstest]
fn hardware_instruments_catch_a_fifth(
    #[values(0, 1, 2, 3)] headline: usize,
    #[values(0.8, 1.0, 1.2)] factor: f64,
) {
    let (device, id, key, default) = HEADLINES[headline];
    let options = format!(
        "{id} --testbed model --speed 400G --instruments hardware --device {device} --set {key}={}",
        default * factor
    );
    run(&options).expect((factor != 1.0).into());
}

#[test]
fn an_interval_below_the_hosts_reach_is_inconclusive() {
    let folder = tempfile::TempDir::new().unwrap();
    let profile = folder.path().join("fast.toml");
    std::fs::write(&profile, "format = 1\ncnp.interval = '1us'\n").unwrap();
    run(&format!("min_interval --testbed model --set cnp_interval=1us --profile {}", profile.display()))
        .expect(3);
}

#[test]
fn an_xoff_beyond_half_of_the_default_pool_takes_effect() {
    let ended =
        crate::support::run("--testbed model --device reference-switch xoff_threshold --set xoff=1.4MB");
    let found =
        crate::support::measurement(&ended.case("reference-switch", "buffer::xoff_threshold"), "xoff");
    assert!((found.value.unwrap() - 1.4e6).abs() <= found.uncertainty.unwrap(), "{found:?}");
}

/// In the first draws the interval is as short as the gap between marks, and in the others a small byte counter undoes the cut.
#[rstest]
#[case("min_interval", "cnp_interval", &[50, 286, 335])]
#[case("rate_reduction", "first_cut", &[95, 176, 197, 264, 333, 375])]
fn an_interval_at_the_end_of_the_hosts_reach_holds_the_truth(
    #[case] id: &str,
    #[case] key: &str,
    #[case] seeds: &[u64],
) {
    for seed in seeds {
        let ended = crate::support::rocecheck(&format!(
            "selftest --random 1 --seed {seed} {id} --no-faults --format json"
        ))
        .expect(0);
        let accuracy = &serde_json::from_str::<serde_json::Value>(&ended.stdout).unwrap()["accuracy"][key];
        assert_eq!(accuracy["missed"], 0, "{seed}: {accuracy}");
    }
}
