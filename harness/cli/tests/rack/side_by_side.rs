//! What runs at once in a lab, and what a lost host costs. The model stands in for the hosts.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Barrier, Mutex};

use rocecheck::select::select_cases;
use rocecheck_controller::job::Job;
use rocecheck_controller::runner::Runner;
use rocecheck_controller::schedule::{Claim, Claims, Resource, Schedule};
use rocecheck_controller::{CancellationToken, workers};
use rocecheck_core::record::{CaseResult, Verdict};
use rocecheck_core::roles::Placement;
use rocecheck_core::{
    BitRate, Device, DutSession, Evidence, IpVersion, Plan, Testbed, TestbedError, Topology,
};
use rocecheck_labfile::LabFile;
use rocecheck_model::ModelTestbed;
use rocecheck_model::reference::{Behaviour, Overrides};
use rocecheck_suites::rack::{self, Rack};
use rocecheck_testkit::fabric::Fabric;
use rstest::rstest;

/// A model that refuses a port which is in use, and can lose the host `h1`.
struct Watched {
    model: ModelTestbed,
    busy: Mutex<BTreeSet<String>>,
    /// The first trials wait here, so they must run at once.
    meeting: (Barrier, Mutex<usize>),
    /// Whether `h1` falls silent in its first trial, and whether it has.
    silent: [AtomicBool; 2],
}

impl Watched {
    fn new(fabric: Fabric, pool: &str, faults: &[&str], at_once: usize) -> Self {
        let faults = faults.iter().map(|&fault| fault.into()).collect();
        let overrides =
            Overrides { faults, configured: vec![format!("pool={pool}")], ..Overrides::default() };
        let file = LabFile::parse("lab.toml", fabric.lab().replace("400G", "25G").as_bytes()).unwrap();
        let model =
            ModelTestbed::of_file(&file, Behaviour::new(BitRate::gbps(25), &overrides).unwrap(), 1).unwrap();
        Self {
            model,
            busy: Mutex::default(),
            meeting: (Barrier::new(at_once), at_once.into()),
            silent: Default::default(),
        }
    }

    fn job(&self, device: &str, filters: &[&str]) -> Job {
        let (lab, filters) = (self.lab(), Vec::from_iter(filters.iter().map(|&filter| String::from(filter))));
        let device = lab.devices.iter().find(|found| found.name == device).unwrap();
        Job::new(lab, device, None, &select_cases(&filters, false).unwrap()).unwrap()
    }

    fn schedule(&self) -> Schedule {
        Schedule::new(self.lab(), |_| Claim::default())
    }

    /// The results of each of `devices`, which all start at once.
    fn results(&self, devices: &[&str], filters: &[&str]) -> Vec<Vec<CaseResult>> {
        let (schedule, cancel) = (self.schedule(), CancellationToken::new());
        workers::map(devices, devices.len().try_into().ok(), |device| {
            let job = self.job(device, filters);
            let mut runner = Runner::new(self, &job, &cancel).with_schedule(Some(&schedule));
            job.items.iter().filter(|item| item.setup.is_ok()).map(|item| runner.run(item)).collect()
        })
    }
}

impl Testbed for Watched {
    fn lab(&self) -> &Topology {
        self.model.lab()
    }

    fn lab_mut(&mut self) -> &mut Topology {
        self.model.lab_mut()
    }

    fn open(&self, device: &Device) -> Result<Box<dyn DutSession + '_>, TestbedError> {
        Ok(Box::new(Session(self, self.model.open(device)?)))
    }

    fn lost_ports(&self) -> BTreeMap<String, String> {
        let lost =
            self.lab().ports.iter().filter(|port| port.host == "h1" && self.silent[1].load(Ordering::SeqCst));
        lost.map(|port| (port.name.clone(), "h1 is lost.".into())).collect()
    }
}

struct Session<'a>(&'a Watched, Box<dyn DutSession + 'a>);

impl DutSession for Session<'_> {
    fn begin_case(&mut self) {
        self.1.begin_case();
    }

    fn run(&mut self, plan: &Plan) -> Result<Evidence, TestbedError> {
        let Watched { busy, meeting: (barrier, awaited), silent, .. } = self.0;
        let ports = BTreeSet::from_iter(
            plan.ports().map(String::from).chain(plan.capture_specs.iter().map(|spec| spec.port.clone())),
        );
        if silent[0].load(Ordering::SeqCst) && ports.iter().any(|port| port.starts_with("h1p")) {
            silent[1].store(true, Ordering::SeqCst);
            return Err(TestbedError("h1 is lost.".into()));
        }
        assert!(
            ports.iter().all(|port| busy.lock().unwrap().insert(port.clone())),
            "{}: {ports:?} are in use",
            plan.label
        );
        let is_awaited = {
            let mut awaited = awaited.lock().unwrap();
            let fewer = awaited.saturating_sub(1);
            std::mem::replace(&mut *awaited, fewer) > 0
        };
        if is_awaited {
            barrier.wait();
        }
        let evidence = self.1.run(plan);
        busy.lock().unwrap().retain(|port| !ports.contains(port));
        evidence
    }
}

#[test]
fn nics_and_a_switchs_ports_are_tested_at_once_and_never_on_one_port() {
    let (fabric, filters) = (
        Fabric::one_switch(15),
        ["qos::", "cnp::format", "dcbx::", "xoff", "xon", "ets::", "watchdog::several"],
    );
    let (testbed, names) = (Watched::new(fabric, "64MB", &[], 2), fabric.names());
    let results =
        testbed.results(&Vec::from_iter(names.iter().map(String::as_str).chain(["leaf0"])), &filters);
    let troubles = results.iter().flatten().filter(|case| case.verdict != Verdict::Pass);
    assert_eq!(Vec::from_iter(troubles.map(|case| (&case.id, &case.reason))), []);
    assert!(results[15].len() > 10 && results[15].iter().all(|case| case.rows.len() == 15));
}

#[test]
fn a_bad_port_is_named_as_it_is_in_series() {
    let testbed = Watched::new(Fabric::one_switch(15), "64MB", &["pause-too-short@leaf0:Ethernet7"], 2);
    let result = &testbed.results(&["leaf0"], &["pfc::pause_follows_quanta"])[0][0];
    assert!(
        result.verdict == Verdict::Fail && result.reason.starts_with("On leaf0:Ethernet7 (to h7p0):"),
        "{}",
        result.reason
    );
}

#[rstest]
#[case::a_pool_with_room("64MB", "buffer::xoff_threshold", true)]
#[case::thresholds_would_fall("1MB", "buffer::xoff_threshold", false)]
#[case::no_queue("1MB", "dcbx::advertises_config", true)]
fn trials_share_a_buffer_only_if_no_threshold_can_change(
    #[case] pool: &str,
    #[case] id: &str,
    #[case] overlap: bool,
) {
    let testbed = Watched::new(Fabric::one_switch(10), pool, &[], 0);
    let (job, schedule, mut claims) = (testbed.job("leaf0", &[id]), testbed.schedule(), Claims::default());
    let [first, apart, beside] = ["h0p0", "h5p0", "h1p0"].map(|port| {
        let (case, placement) =
            (job.items[0].case, Placement { receiver: Some(port.into()), ..Placement::default() });
        claims.ask(
            schedule.claim(Some(case), &job.place(testbed.lab(), case, IpVersion::Ipv4, &placement).unwrap()),
        )
    });
    assert_eq!([first, apart, beside].map(|claim| claims.is_granted(claim)), [true, overlap, false]);
    claims.release(first);
    assert!(claims.is_granted(apart));
}

#[test]
fn trials_between_switches_have_the_uplinks_to_themselves() {
    for (ports, crosses) in [(1, true), (2, false)] {
        let testbed = Watched::new(Fabric { leaves: 2, ports, spines: 1, uplinks: 1 }, "64MB", &[], 0);
        let item = testbed.job("h0p0", &["cnp::format"]).items.remove(0);
        assert_eq!(
            testbed.schedule().claim(Some(item.case), &item.setup.unwrap()).has(&Resource::Uplinks),
            crosses
        );
    }
}

#[test]
fn a_silent_host_costs_only_its_own_ports() {
    let testbed = || {
        let testbed = Watched::new(Fabric::one_switch(6), "64MB", &[], 0);
        testbed.silent[0].store(true, Ordering::SeqCst);
        testbed
    };
    let only_the_second = [Verdict::Pass, Verdict::Error, Verdict::Pass];
    let results = testbed().results(&["h0p0", "h1p0", "h2p0", "leaf0"], &["cnp::format", "class_survives"]);
    assert_eq!([0, 1, 2].map(|nic| results[nic][0].verdict), only_the_second);
    assert_eq!(
        Vec::from_iter(results[3][0].rows.iter().map(|row| row.verdict == Verdict::Pass)),
        [true, false, true, true, true, true]
    );

    let (testbed, cases) = (testbed(), rack::cases());
    let job = testbed.job("h0p0", &["cnp::format"]);
    let mut rack = Rack::open(&testbed, &job.device, &job.profile, IpVersion::Ipv4, &cases).unwrap();
    assert_eq!(
        Vec::from_iter(rack.run(&cases[1], &["h0p0", "h1p0", "h2p0"]).iter().map(|case| case.verdict)),
        only_the_second
    );
}
