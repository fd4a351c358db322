//! Made-up cases, with each sort of plot.

use rocecheck_core::Unit;
use rocecheck_core::plot::{Plot, Style};
use rocecheck_core::record::{CaseResult, Level, Measurement, SkipKind, Verdict};

/// A case with no measurement, plot or evidence.
pub fn bare(id: &str, verdict: Verdict, reason: &str) -> CaseResult {
    CaseResult {
        id: id.into(),
        variant: String::new(),
        verdict,
        reason: reason.into(),
        skip: (verdict == Verdict::Skipped).then_some(SkipKind::NotClaimed),
        requirement: "The device behaves as its profile says.".into(),
        source: "the profile".into(),
        level: Level::Configuration,
        method: "Runs a flow, applies the stimulus, and reads the answer from completion times.".into(),
        revision: 1,
        advice: None,
        measurements: Vec::new(),
        rows: Vec::new(),
        notes: Vec::new(),
        plots: Vec::new(),
        error: None,
        checksums: Default::default(),
        evidence: Vec::new(),
        trials: 1,
        repeats: 0,
        device_seconds: 0.042,
        wall_seconds: 1.25,
        command: format!("rocecheck run {id} --testbed model --speed 100G --seed 7"),
        soak: None,
        waiver: None,
    }
}

fn measure(name: &str, unit: Unit, value: f64, uncertainty: f64, limits: Option<(f64, f64)>) -> Measurement {
    let (min, max) = limits.unzip();
    Measurement { name: name.into(), value: Some(value), uncertainty: Some(uncertainty), unit, min, max }
}

/// Repeatable scatter between -1 and 1.
pub fn noise(n: u32) -> f64 {
    (f64::from(n) * 12.9898).sin().mul_add(43_758.5, 50_000.0).fract() * 2.0 - 1.0
}

pub fn traffic_class(variant: &str) -> CaseResult {
    let plot = Plot::new("DSCP on the wire", ("DSCP asked for", Unit::Count), ("DSCP seen", Unit::Count));
    let dscps = |first: u32| (first..64).step_by(3).map(|dscp| (f64::from(dscp), f64::from(dscp)));
    let plot = plot.with(Style::Points, "RC", dscps(0)).with(Style::Points, "UC", dscps(1));
    CaseResult {
        variant: variant.into(),
        measurements: vec![measure("wrong_dscp", Unit::Count, 0.0, 0.0, Some((0.0, 0.0)))],
        plots: vec![plot.with(Style::Points, "UD", dscps(2))],
        ..bare("qos::traffic_class_sets_dscp", Verdict::Pass, "All 64 classes appeared as their DSCP.")
    }
}

pub fn pause(scale: f64) -> CaseResult {
    let measured = measure("pause_scale", Unit::Ratio, scale, 0.0012, Some((0.99, 1.01)));
    let line = |scale: f64| [0.0, 65_535.0].map(|quanta| (quanta, quanta * 5.12e-9 * scale));
    let quanta = |n: u32| f64::from(n / 3 + 1) * 6553.0;
    let seen = (0..30).map(|n| (quanta(n), quanta(n) * 5.12e-9 * scale + noise(n) * 2e-6));
    let plot = Plot::new("Pause length against quanta", ("Quanta", Unit::Count), ("Pause", Unit::Seconds))
        .with(Style::Points, "measured", seen)
        .with(Style::Line, "fit", line(scale))
        .with(Style::Expected, "512 bit times a quantum", line(1.0));
    let reason = format!("Pauses lasted {scale} times what their quanta ask; 0.99 to 1.01 passes.");
    CaseResult {
        requirement: "A PFC frame stops its priority for the time that it asks, in quanta of 512 bit times."
            .into(),
        source: "IEEE 802.1Q, clause 36".into(),
        level: Level::Standard,
        advice: Some("Check that the port's idea of its link speed is the negotiated one.".into()),
        notes: vec!["Sent 30 PFC frames on priority 3.".into(), "The far port counted all of them.".into()],
        plots: vec![plot],
        evidence: (1..=30).map(|n| format!("pause/trial-{n}.pcapng")).collect(),
        trials: 31,
        repeats: 1,
        measurements: vec![measured.clone(), measure("response_time", Unit::Seconds, 1.4e-6, 3e-7, None)],
        ..bare("pfc::pause_follows_quanta", measured.verdict().unwrap(), &reason)
    }
}

pub fn cnp_interval(interval: f64) -> CaseResult {
    let measured = measure("cnp_interval", Unit::Seconds, interval, 4e-7, Some((45e-6, 55e-6)));
    let gaps = (0..200).map(|n| (f64::from(n) * interval, interval + noise(n).abs() * 1.5e-6));
    let plot = Plot::new("Gaps between CNPs", ("Time", Unit::Seconds), ("Gap", Unit::Seconds))
        .with(Style::Points, "gap", gaps)
        .level(Style::Expected, "profile", 50e-6)
        .level(Style::Limit, "limits", 45e-6)
        .level(Style::Limit, "limits", 55e-6);
    let reason = format!("Under constant marking, CNPs came {} apart.", measured.value_text());
    CaseResult {
        level: Level::VendorPractice,
        advice: Some("Compare the NIC's least time between CNPs with cnp.interval.".into()),
        plots: vec![plot],
        measurements: vec![measured.clone()],
        ..bare("cnp::min_interval", measured.verdict().unwrap(), &reason)
    }
}

pub fn recovery() -> CaseResult {
    let law =
        |time: f64| if time < 1e-4 { 1e11 } else { 1e11 - 5e10 / ((time - 1e-4) / 55e-6).floor().exp2() };
    let times = |step: f64| (0..).map(move |n| (n, f64::from(n) * step)).take_while(|(_, time)| *time < 5e-4);
    let plot = Plot::new("Rate after one CNP", ("Time", Unit::Seconds), ("Rate", Unit::BitsPerSecond))
        .with(Style::Line, "measured", times(5e-6).map(|(n, time)| (time, law(time) + noise(n) * 1e9)))
        .with(Style::Expected, "the paper's law", times(1e-6).map(|(_, time)| (time, law(time))))
        .event(1e-4, "CNP");
    CaseResult {
        measurements: vec![measure("first_cut", Unit::Ratio, 0.503, 0.008, Some((0.45, 0.55)))],
        plots: vec![plot],
        ..bare("dcqcn::recovery", Verdict::Pass, "The rate halved, then climbed back in steps of 55 µs.")
    }
}

pub fn marking() -> CaseResult {
    let share = |depth: f64| if depth > 2e5 { 1.0 } else { (depth - 5e3).max(0.0) / 195e3 * 0.2 };
    let curve = |by: f64| [0.0, 5e3, 2e5, 200_001.0, 2.6e5].map(|depth| (depth * by, share(depth)));
    let seen =
        (0..40).map(|n| (f64::from(n) * 6.5e3, share(f64::from(n) * 6.5e3) * (1.0 - noise(n).abs() / 30.0)));
    let plot = Plot::new("Marking curve", ("Queue depth", Unit::Bytes), ("Share marked", Unit::Ratio))
        .with(Style::Points, "measured", seen)
        .with(Style::Limit, "limits", curve(0.9))
        .with(Style::Limit, "limits", curve(1.1))
        .event(5e3, "Kmin")
        .event(2e5, "Kmax");
    CaseResult {
        measurements: vec![
            measure("kmin", Unit::Bytes, 5.1e3, 300.0, Some((4.5e3, 5.5e3))),
            measure("kmax", Unit::Bytes, 1.99e5, 2.1e3, Some((1.8e5, 2.2e5))),
        ],
        plots: vec![plot],
        ..bare("ecn::marking_curve", Verdict::Pass, "Marking began at 5.1 KB and was complete from 199 KB.")
    }
}

pub fn watchdog() -> CaseResult {
    let times = (0..500).map(|n| f64::from(n) * 2e-3).filter(|time| !(0.1..0.9).contains(time));
    let plot = Plot::new(
        "Arrivals during a storm",
        ("Time", Unit::Seconds),
        ("Messages that had arrived at the receiver", Unit::Count),
    )
    .with(Style::Points, "arrival", times.map(|time| (time, (time * 5e4).round())));
    let worded = plot.clone().event(0.1, "storm starts").event(0.3, "watchdog fires");
    let worded = worded.event(0.7, "storm ends").event(0.9, "queue restored");
    let crowded = (0..9).fold(plot, |plot, n| plot.event(0.1 + f64::from(n * n) * 0.01, "PFC frame"));
    CaseResult {
        measurements: vec![measure("detection_time", Unit::Seconds, 0.2012, 0.0021, Some((0.18, 0.22)))],
        plots: vec![worded, crowded],
        ..bare("watchdog::fires", Verdict::Pass, "The watchdog fired 201 ms into the storm.")
    }
}
