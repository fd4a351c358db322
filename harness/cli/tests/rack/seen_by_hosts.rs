//! What real hosts report of a rack's traffic, and the model's never do.

use rocecheck_controller::Selection;
use rocecheck_controller::job::Job;
use rocecheck_core::record::{CaseResult, Verdict};
use rocecheck_core::{
    BitRate, Device, DutSession, Evidence, IpVersion, Metric, Plan, Testbed, TestbedError, Topology,
    Transport,
};
use rocecheck_labfile::LabFile;
use rocecheck_model::ModelTestbed;
use rocecheck_model::reference::{Behaviour, Overrides};
use rocecheck_suites::rack::{self, Rack, scenario};
use rocecheck_testkit::fabric::Fabric;
use rstest::rstest;

const PORT: &str = "h2p0";
const SCENARIO: &str = "format = 1\n[[scenario]]\nname = 'own'\npattern = 'pairs'\nduration = '2ms'\nlimits.throughput.min = '60%'";

type Change = fn(&Plan, &mut Evidence);

/// A model whose evidence is changed on its way to the case.
struct Changed(ModelTestbed, Change);

struct Session<'a>(Box<dyn DutSession + 'a>, Change);

impl Testbed for Changed {
    fn lab(&self) -> &Topology {
        self.0.lab()
    }

    fn lab_mut(&mut self) -> &mut Topology {
        self.0.lab_mut()
    }

    fn open(&self, device: &Device) -> Result<Box<dyn DutSession + '_>, TestbedError> {
        Ok(Box::new(Session(self.0.open(device)?, self.1)))
    }
}

impl DutSession for Session<'_> {
    fn run(&mut self, plan: &Plan) -> Result<Evidence, TestbedError> {
        let mut evidence = self.0.run(plan)?;
        self.1(plan, &mut evidence);
        Ok(evidence)
    }
}

fn result(id: &str, device: &str, faults: &[&str], change: Change) -> CaseResult {
    let overrides = Overrides {
        faults: faults.iter().map(|fault| format!("{fault}@{PORT}")).collect(),
        ..Overrides::default()
    };
    let file =
        LabFile::parse("lab.toml", Fabric::one_switch(6).lab().replace("400G", "25G").as_bytes()).unwrap();
    let testbed = Changed(
        ModelTestbed::of_file(&file, Behaviour::new(BitRate::gbps(25), &overrides).unwrap(), 1).unwrap(),
        change,
    );
    let job = Job::new(testbed.lab(), &testbed.lab().devices[0], None, Selection::default()).unwrap();
    let cases = [rack::cases(), scenario::parse("own.toml", SCENARIO.as_bytes(), &[]).unwrap()].concat();
    let mut rack = Rack::open(&testbed, &job.device, &job.profile, IpVersion::Ipv4, &cases).unwrap();
    rack.run(cases.iter().find(|case| case.id == id).unwrap(), &[device]).remove(0)
}

/// The QPs of [`PORT`] fail as the trial ends, and its NIC counts nothing.
fn fail_late(plan: &Plan, evidence: &mut Evidence) {
    for (flow, traffic) in plan.flows.iter().zip(&mut evidence.flows) {
        if flow.from.port == PORT && flow.transport == Transport::Rc {
            traffic.error = Some("transport retry counter exceeded".into());
        }
    }
}

#[rstest]
#[case("rack::clean_links", PORT, Verdict::Fail)]
#[case("rack::clean_links", "h3p0", Verdict::Pass)]
#[case("scenario::own", PORT, Verdict::Fail)]
#[case("scenario::own", "h0p0", Verdict::Pass)]
fn a_qp_that_fails_after_its_rate_was_measured_counts(
    #[case] id: &str,
    #[case] port: &str,
    #[case] verdict: Verdict,
) {
    let result = result(id, port, &[], fail_late);
    assert_eq!(
        (result.verdict, result.reason.contains("failed qps")),
        (verdict, verdict == Verdict::Fail),
        "{}",
        result.reason
    );
}

#[test]
fn a_qp_that_fails_only_in_an_incast_fails_the_switch() {
    let in_the_incast: Change = |plan, evidence| {
        if plan.label.contains("incast") {
            fail_late(plan, evidence);
        }
    };
    let result = result("rack::incast", "leaf0", &[], in_the_incast);
    assert!(result.verdict == Verdict::Fail && result.reason.contains("failed qps 1"), "{}", result.reason);
}

#[rstest]
#[case(|_: &Plan, evidence: &mut Evidence| count(evidence, Metric::Timeouts, 7), "Its link is slow, and loses packets only under load.")]
#[case(|plan: &Plan, evidence: &mut Evidence| count(evidence, Metric::PausedNanos, plan.duration.nanos() / 2), "It is paused for")]
#[case(|_: &Plan, _: &mut Evidence| (), "Its link is slow, and loses nothing.")]
fn the_cause_of_a_slow_port_follows_its_counters(#[case] change: Change, #[case] cause: &str) {
    let reason = result("rack::throughput", PORT, &["slow-link"], change).reason;
    assert!(reason.starts_with(cause), "{reason}");
}

fn count(evidence: &mut Evidence, metric: Metric, more: u64) {
    if let Some(counts) = evidence.tester_counters[1].get_mut(PORT) {
        *counts.entry(metric).or_default() += more;
    }
}
