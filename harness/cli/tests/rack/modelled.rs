//! What only a lab asks of the cases, shown on the model: other cabling, poorer testers, a wider skew.

use rocecheck::select::select_cases;
use rocecheck_controller::CancellationToken;
use rocecheck_controller::job::Job;
use rocecheck_controller::runner::Runner;
use rocecheck_core::profile::keys;
use rocecheck_core::record::{CaseResult, Verdict};
use rocecheck_core::{
    BitRate, Cable, Device, DryRun, DutSession, Evidence, LinkEnd, PauseSource, Plan, Port, Testbed,
    TestbedError, Time, Topology,
};
use rocecheck_frames::{Dscp, Mac};
use rocecheck_model::ModelTestbed;
use rocecheck_model::reference::{Behaviour, Overrides};
use rocecheck_suites::checks;
use rstest::rstest;

const NIC: usize = 0;
const SWITCH: usize = 1;

fn model(faults: &[&str], change: impl Fn(&mut Topology)) -> ModelTestbed {
    let overrides =
        Overrides { faults: faults.iter().map(|&name| name.into()).collect(), ..Overrides::default() };
    let mut testbed = ModelTestbed::new(Behaviour::new(BitRate::gbps(25), &overrides).unwrap(), 1);
    change(testbed.lab_mut());
    testbed
}

/// Gives the NIC's switch one more host.
fn add_third_host(lab: &mut Topology) {
    let far = lab.port("far").unwrap().clone();
    lab.ports.push(Port {
        name: "third".into(),
        mac: Mac([2, 0, 0, 0, 0, 99]),
        ipv4: Some([198, 18, 0, 99].into()),
        ..far
    });
    lab.ports.last_mut().unwrap().instruments.phantoms.clear();
    lab.cables.push(Cable {
        ends: [LinkEnd::Port("third".into()), LinkEnd::Switch("leaf".into())],
        ..lab.cables[0].clone()
    });
}

fn job(testbed: &dyn Testbed, device: usize, filters: &[&str]) -> Job {
    let filters: Vec<String> = filters.iter().map(|&filter| filter.into()).collect();
    Job::new(testbed.lab(), &testbed.lab().devices[device], None, &select_cases(&filters, false).unwrap())
        .unwrap()
}

fn results(testbed: &dyn Testbed, device: usize, filters: &[&str]) -> Vec<CaseResult> {
    let (job, cancel) = (job(testbed, device, filters), CancellationToken::new());
    let mut runner = Runner::new(testbed, &job, &cancel).with_recovery_check(true);
    job.items.iter().map(|item| runner.run(item)).collect()
}

fn verdict(testbed: &dyn Testbed, id: &str) -> Verdict {
    results(testbed, NIC, &[id])[0].verdict
}

/// Asserts that every case which runs passes, and gives how many do.
#[track_caller]
fn passes(results: &[CaseResult]) -> usize {
    let others: Vec<_> = results
        .iter()
        .filter(|case| case.verdict < Verdict::Pass)
        .map(|case| (&case.id, &case.reason))
        .collect();
    assert!(others.is_empty(), "{others:#?}");
    results.iter().filter(|case| case.verdict == Verdict::Pass).count()
}

#[test]
fn a_dry_run_finds_the_longest_storm_of_every_case() {
    let (testbed, mut storming) = (model(&[], |_| ()), 0);
    for device in [NIC, SWITCH] {
        let job = job(&testbed, device, &[]);
        let mut session = testbed.open(&job.device).unwrap();
        for (item, setup) in job.items.iter().filter_map(|item| Some((item, item.setup.as_ref().ok()?))) {
            let (dry_run, trials) =
                (DryRun::of(item.case, setup), item.case.run(setup, session.as_mut()).trials);
            let storms = trials.iter().flat_map(|trial| trial.plan.storms());
            let (real, rehearsed) = (
                storms.map(|storm| storm.length).max(),
                dry_run.storms.iter().map(|storm| storm.length).max(),
            );
            assert!(real <= rehearsed, "{}: {real:?}, and rehearsed {rehearsed:?}", item.case.id);
            storming += usize::from(real.is_some());
        }
    }
    assert!(storming > 20, "{storming}");
}

#[rstest]
fn hosts_that_start_a_millisecond_apart_change_no_verdict(#[values(NIC, SWITCH)] device: usize) {
    let passed = |skew| passes(&results(&model(&[], |lab| lab.skew = skew), device, &[]));
    assert_eq!(passed(Time::ms(1)), passed(Time::us(50)));
}

#[test]
fn a_nic_behind_a_switch_gets_the_cases_that_do_not_rest_on_its_link() {
    let behind = |lab: &mut Topology| lab.devices[NIC].parts = vec!["nic-2".into()];
    let healthy = results(&model(&[], behind), NIC, &[]);
    assert!(passes(&healthy) > 25);
    assert!(
        healthy.iter().any(|case| case.id == "pfc::zero_resumes" && case.reason.contains("a direct cable"))
    );
    assert_eq!(verdict(&model(&["ignores-cnp"], behind), "dcqcn::rate_reduction"), Verdict::Fail);
}

#[rstest]
#[case(&[], Verdict::Pass)]
#[case(&["overruns-switch"], Verdict::Fail)]
fn congestion_stands_in_for_a_tester_that_sends_no_pfc(#[case] faults: &[&str], #[case] expected: Verdict) {
    let testbed = model(faults, |lab| {
        add_third_host(lab);
        lab.ports.iter_mut().for_each(|port| port.instruments.pauses = PauseSource::Nothing);
    });
    let job = job(&testbed, NIC, &["pfc::honours_switch_pause"]);
    assert!(DryRun::of(job.items[0].case, job.items[0].setup.as_ref().unwrap()).pausing.is_empty());
    assert_eq!(verdict(&testbed, "pfc::honours_switch_pause"), expected);
}

#[rstest]
#[case(&[], Verdict::Pass)]
#[case(&["ignores-pfc"], Verdict::Fail)]
fn a_nic_behind_a_switch_is_judged_without_its_counter_or_xoff(
    #[case] faults: &[&str],
    #[case] expected: Verdict,
) {
    let testbed = model(faults, |lab| {
        add_third_host(lab);
        lab.devices[NIC].counters.clear();
        lab.devices.iter_mut().for_each(|device| drop(device.configuration.remove(keys::XOFF.name)));
    });
    assert_eq!(verdict(&testbed, "pfc::honours_switch_pause"), expected);
}

#[test]
fn senders_that_ignore_pfc_serve_the_cases_that_need_none() {
    let testbed = model(&[], |lab| lab.ports.iter_mut().for_each(|port| port.obeys_pfc = false));
    let results = results(&testbed, SWITCH, &["class_survives", "buffer::incast_lossless"]);
    assert_eq!(passes(&results), 1, "{results:?}");
    let skipped = results.last().unwrap();
    assert!(skipped.reason.contains("senders that obey PFC, which is off or unknown on"), "{skipped:?}");
}

/// The resolutions and latencies of a NIC without timestamps, on a host that spins and on one that sleeps.
#[rstest]
fn coarse_timestamps_fail_no_correct_device(#[values(2, 50)] microseconds: i64) {
    let resolution = Time::us(microseconds);
    let testbed = model(&[], |lab| {
        for Port { instruments, .. } in &mut lab.ports {
            (instruments.completion_resolution, instruments.latency) = (resolution, resolution * 5);
        }
    });
    let mut all = [NIC, SWITCH].map(|device| results(&testbed, device, &[])).concat();
    assert!(all.iter().filter(|case| case.verdict == Verdict::Pass).count() > 80);
    all.retain(|case| case.verdict <= Verdict::Error);
    assert_eq!(all.iter().map(|case| (&case.id, &case.reason)).collect::<Vec<_>>(), []);
}

/// SoftRoCE on a slow link times a message no better than to a frame.
#[rstest]
#[case(0.5, Verdict::Pass)]
#[case(0.8, Verdict::Fail)]
fn a_cut_is_timed_with_a_resolution_of_one_frame(#[case] cut: f64, #[case] expected: Verdict) {
    let overrides = Overrides { settings: vec![format!("first_cut={cut}")], ..Overrides::default() };
    let speed = BitRate::mbps(1);
    let mut testbed = ModelTestbed::new(Behaviour::new(speed, &overrides).unwrap(), 1);
    let frame = speed.frame_time(1_120);
    for Port { instruments, mtu, .. } in &mut testbed.lab_mut().ports {
        (instruments.completion_resolution, instruments.least_message_gap) = (frame, frame);
        (instruments.latency, *mtu) = (frame * 2, 1_024);
    }
    let result = results(&testbed, NIC, &["dcqcn::rate_reduction"]).remove(0);
    assert!(result.verdict == expected && !result.reason.contains("Out of reach"), "{}", result.reason);
}

#[test]
fn nics_without_uc_are_tested_without_it() {
    let testbed = model(&[], |lab| lab.ports.iter_mut().for_each(|port| port.lacks_uc = true));
    let nic = results(&testbed, NIC, &["qos::traffic_class", "roce::headers"]);
    assert!(passes(&nic) == 4 && nic[0].reason.ends_with("on RC and UD."), "{}", nic[0].reason);
    assert_eq!(passes(&results(&testbed, SWITCH, &["fabric::simultaneous_start"])), 1);
}

#[test]
fn a_deaf_nic_fails_only_once_its_tester_is_proven() {
    let mut testbed = model(&["ignores-pfc"], |lab| {
        lab.ports.iter_mut().for_each(|port| port.instruments.injection_attested = false)
    });
    assert_eq!(verdict(&testbed, "pfc::pause_follows_quanta"), Verdict::Inconclusive);
    let job = job(&testbed, NIC, &["pfc::pause_follows_quanta"]);
    let proof = checks::pfc_arrives(
        job.items[0].setup.as_ref().unwrap(),
        testbed.open(&job.device).unwrap().as_mut(),
    )
    .unwrap();
    testbed.lab_mut().ports.iter_mut().for_each(|port| port.instruments.proof.pfc.clone_from(&proof));
    let failed = results(&testbed, NIC, &["pfc::pause_follows_quanta"]).remove(0);
    assert!(failed.verdict == Verdict::Fail && failed.reason.contains("captured 8 PFC frames"), "{failed:?}");
}

#[test]
fn a_pause_that_the_nic_never_noticed_is_not_credited_to_it() {
    let testbed = model(&[], |lab| {
        for port in &mut lab.ports {
            (port.instruments.injection_attested, port.instruments.proof.missed) = (false, true);
        }
    });
    assert_eq!(
        ["pfc::zero_resumes", "cnp::format"].map(|id| verdict(&testbed, id)),
        [Verdict::Inconclusive, Verdict::Pass]
    );
}

#[test]
fn a_skew_that_could_set_off_the_switchs_watchdog_skips_the_nics_case_too() {
    let testbed = model(&[], |lab| lab.skew = Time::ms(50));
    assert!(
        results(&testbed, NIC, &["pfc::honours_switch_pause"])[0]
            .reason
            .contains("so that no watchdog fires")
    );
}

#[test]
fn the_checks_of_a_lab_see_a_changed_class_and_a_slow_sender() {
    let measured = |faults: &[&str], quirks: &[&str]| {
        let names = |names: &[&str]| names.iter().map(|&name| name.into()).collect();
        let overrides = Overrides { faults: names(faults), quirks: names(quirks), ..Overrides::default() };
        let testbed = ModelTestbed::new(Behaviour::new(BitRate::gbps(25), &overrides).unwrap(), 1);
        let mut job = job(&testbed, NIC, &["cnp::format"]);
        let (setup, mut session) = (job.items[0].setup.as_mut().unwrap(), testbed.open(&job.device).unwrap());
        setup.profile.settings_mut().get_mut(keys::DSCP.name).unwrap().value = keys::DSCP.set(Dscp(27)).1;
        let unchanged = checks::deliveries(setup, session.as_mut())
            .unwrap()
            .iter()
            .all(|one| one.seen == Some(one.asked));
        (unchanged, (checks::throughput(setup, session.as_mut()).unwrap() / 2.5e9).round())
    };
    assert_eq!(measured(&[], &[]), (true, 10.0));
    assert_eq!(measured(&["dscp-loses-low-bit"], &["slow-host"]), (false, 8.0));
}

/// A switch whose port stays shut after a storm, until it is recovered if it can be.
struct Latching {
    model: ModelTestbed,
    recovers: bool,
}

struct LatchingSession<'a> {
    inner: Box<dyn DutSession + 'a>,
    recovers: bool,
    shut: bool,
}

impl Testbed for Latching {
    fn lab(&self) -> &Topology {
        self.model.lab()
    }

    fn lab_mut(&mut self) -> &mut Topology {
        self.model.lab_mut()
    }

    fn open(&self, device: &Device) -> Result<Box<dyn DutSession + '_>, TestbedError> {
        Ok(Box::new(LatchingSession {
            inner: self.model.open(device)?,
            recovers: self.recovers,
            shut: false,
        }))
    }
}

impl DutSession for LatchingSession<'_> {
    fn run(&mut self, plan: &Plan) -> Result<Evidence, TestbedError> {
        let mut evidence = self.inner.run(plan)?;
        self.shut |= !plan.steps.is_empty();
        evidence
            .flows
            .iter_mut()
            .filter(|_| self.shut && plan.steps.is_empty())
            .for_each(|flow| flow.arrivals.clear());
        Ok(evidence)
    }

    fn recover(&mut self, _: &[&str]) -> Result<bool, TestbedError> {
        self.shut &= !self.recovers;
        Ok(self.recovers)
    }
}

#[test]
fn a_port_that_stays_shut_is_recovered_or_ends_the_run() {
    let run = |recovers| {
        results(
            &Latching { model: model(&[], |_| ()), recovers },
            SWITCH,
            &["watchdog::action", "watchdog::spares"],
        )
    };
    let (recovered, shut) = (run(true), run(false));
    assert!(
        passes(&recovered) == 2 && recovered[0].notes.last().unwrap().contains("`recover` commands had run")
    );
    assert!(
        shut.iter().all(|case| case.verdict == Verdict::Error && case.reason.contains("left disabled")),
        "{shut:?}"
    );
    assert_eq!(shut[1].trials, 0);
}
