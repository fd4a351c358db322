//! A case: a requirement, an experiment and a judge.

use crate::needs::Need;
use crate::profile::Layer;
use crate::record::{CaseResult, Description, Level, Measurement, Skip, Verdict};
use crate::roles::Setup;
use crate::{
    Checks, Counters, DutSession, EarlyVerdict, InvalidTrial, IpVersion, Quantity, SharedCapture, Trial,
    Trials, health, limit,
};

/// Runs the trials. A later plan may depend on an earlier result.
pub type Experiment = fn(&Setup, &mut Trials<'_>) -> Result<(), EarlyVerdict>;

/// A pure function of the setup and the valid trials. `Ok` holds the reason to give for a pass.
pub type Judge = fn(&Setup, &[Trial], &mut Checks) -> Result<String, EarlyVerdict>;

#[derive(Debug)]
pub struct Case {
    /// Its permanent id, `suite::name`.
    pub id: &'static str,
    pub requirement: &'static str,
    /// How binding that is, and who says so.
    pub source: (Level, &'static str),
    pub method: &'static str,
    /// For a failure: the likely cause, and the setting to look at.
    pub advice: &'static str,
    pub needs: &'static [Need],
    pub experiment: Experiment,
    pub judge: Judge,
    pub extras: Extras,
}

/// A search for values that a case needs to size its stimulus, where the profile lacks them.
#[derive(Debug)]
pub struct Search {
    pub keys: &'static [&'static str],
    /// Runs its trials, and gives rough values.
    pub run: fn(&Setup, &mut Trials<'_>) -> Result<Layer, EarlyVerdict>,
}

/// The parts of a case that have a default.
#[derive(Debug)]
pub struct Extras {
    /// Goes up whenever the method changes.
    pub revision: u32,
    pub quick: bool,
    /// Whether it runs on both IP versions unless the user chooses.
    pub both_versions: bool,
    /// Measurements that every result has, without a value if need be.
    pub always_reports: &'static [Quantity<'static>],
}

impl Extras {
    pub const NONE: Self = Self { revision: 1, quick: false, both_versions: false, always_reports: &[] };
    pub const QUICK: Self = Self { quick: true, ..Self::NONE };

    pub const fn revised(self, revision: u32) -> Self {
        Self { revision, ..self }
    }
}

#[derive(Debug)]
pub struct Outcome {
    /// The result, without file names, wall time or command.
    pub result: CaseResult,
    pub trials: Vec<Trial>,
    pub invalid: Vec<InvalidTrial>,
    pub health: Counters,
}

impl Case {
    pub fn skipped(&self, ip: IpVersion, skip: Skip) -> CaseResult {
        CaseResult { skip: Some(skip.kind), ..self.unrun(ip, Verdict::Skipped, skip.reason) }
    }

    pub fn unrun(&self, ip: IpVersion, verdict: Verdict, reason: String) -> CaseResult {
        let unmeasured = |&(name, unit): &Quantity<'_>| Measurement {
            name: name.into(),
            value: None,
            uncertainty: None,
            unit,
            min: None,
            max: None,
        };
        let reported = if verdict == Verdict::Skipped { &[] } else { self.extras.always_reports };
        let Self { id, requirement, source, method, advice, .. } = *self;
        let case = Description { id, requirement, source, method, revision: self.extras.revision, advice };
        CaseResult {
            measurements: reported.iter().map(unmeasured).collect(),
            ..CaseResult::unrun(case, ip, verdict, reason)
        }
    }

    /// Runs the searches that are needed, and then the experiment. Gives the setup with what they found.
    pub(crate) fn experiment_with_searches(
        &self,
        setup: &Setup,
        trials: &mut Trials<'_>,
    ) -> Result<Setup, EarlyVerdict> {
        let mut setup = setup.clone();
        for need in self.needs {
            if let Need::Searched(search) = need
                && !search.keys.iter().all(|key| setup.profile.settings.contains_key(*key))
            {
                setup = setup.measuring((search.run)(&setup, trials)?);
                trials.set_aside();
            }
        }
        (self.experiment)(&setup, trials).map(|()| setup)
    }

    /// The same, as far as the limit on evidence allows.
    pub(crate) fn conduct(&self, setup: &Setup, trials: &mut Trials<'_>) -> Result<Setup, EarlyVerdict> {
        let ending = self.experiment_with_searches(setup, trials);
        if trials.reach > 1.0 { Err(EarlyVerdict::Skip(limit::skip(self, setup))) } else { ending }
    }

    /// Runs the experiment, then the judge.
    pub fn run(&self, setup: &Setup, session: &mut dyn DutSession) -> Outcome {
        self.run_after(setup, session, &mut SharedCapture::default())
    }

    /// Like [`Self::run`], with the capture of the case before it, which it replaces for the next.
    pub fn run_after(
        &self,
        setup: &Setup,
        session: &mut dyn DutSession,
        shared_capture: &mut SharedCapture,
    ) -> Outcome {
        session.begin_case();
        let earlier = std::mem::take(shared_capture);
        let mut trials = Trials::limited(session, setup, earlier.trials);
        let mut checks = Checks::default();
        let ending = self
            .conduct(setup, &mut trials)
            .and_then(|setup| (self.judge)(&setup, trials.so_far(), &mut checks))
            .and_then(|reason| match setup.doubt(self.needs) {
                Some(doubt) => Err(EarlyVerdict::Inconclusive(format!("{reason} {doubt}"))),
                None => Ok(reason),
            });
        let Trials { valid, invalid, taken_over, seconds, .. } = trials;
        let health = session.health();
        let link_faults = health::link_faults(&health);
        let skip = if let Err(EarlyVerdict::Skip(skip)) = &ending { Some(skip.kind) } else { None };
        let (verdict, reason) = match (checks.conclude(ending), &link_faults) {
            ((Verdict::Fail, reason), Some(faults)) => {
                let blame =
                    "A bad link can cause that, so check its cable and optics, and run the case again.";
                (Verdict::Inconclusive, format!("{reason} {faults} {blame}"))
            }
            (concluded, _) => concluded,
        };
        if taken_over.is_empty() && valid.iter().all(|trial| trial.plan.only_listens()) {
            *shared_capture = SharedCapture { case: self.id, trials: valid.clone() };
        }

        let mut result = self.unrun(setup.ip, verdict, reason);
        result.measurements.retain(|blank| checks.measurements.iter().all(|found| found.name != blank.name));
        result.measurements.splice(..0, checks.measurements);
        result.skip = skip.filter(|_| verdict == Verdict::Skipped);
        result.notes = checks.notes;
        result.notes.extend(link_faults.into_iter().chain(health::discards(&health)));
        result
            .notes
            .extend(invalid.iter().map(|v| format!("\"{}\" was invalid: {}.", v.trial.plan.label, v.reason)));
        let shared = |label| format!("\"{label}\" ran once for both this case and {}.", earlier.case);
        result.notes.extend(taken_over.iter().map(shared));
        result.plots =
            checks.background.into_iter().filter(|_| verdict != Verdict::Fail).chain(checks.plots).collect();
        result.trials = (valid.len() + invalid.len()) as u32;
        result.repeats = invalid.len() as u32;
        result.device_seconds = seconds;
        Outcome { result, trials: valid, invalid, health }
    }
}
