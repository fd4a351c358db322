//! What a run will do, decided before anything starts: devices, profiles, cases and skips.

use rocecheck_core::case::Case;
use rocecheck_core::dry_run::Storm;
use rocecheck_core::lab::{Device, IpVersion, Lab};
use rocecheck_core::profile::{Profile, Source};
use rocecheck_core::record::{CaseResult, ErrorKind, Skip, SkipKind, Verdict};
use rocecheck_core::roles::{self, Setup};
use rocecheck_core::testbed::TestbedError;
use rocecheck_core::text::{advise, suggest};

use crate::Failure;
use crate::options::Run;

/// One variant of a case on one device.
#[derive(Debug)]
pub struct Item {
    pub case: &'static Case,
    /// The variant.
    pub ip: IpVersion,
    /// Its roles, or the reason for a skip.
    pub setup: Result<Setup, Skip>,
    /// Whether that reason is a lab that broke, which makes it an error and no skip.
    pub broken: bool,
    /// In a lab: the storms that it sends.
    pub storms: Vec<Storm>,
}

impl Item {
    /// Its result if the run ends before it does.
    pub fn interrupted(&self) -> CaseResult {
        let result = self.case.unrun(self.ip, Verdict::Error, TestbedError::interrupted().0);
        CaseResult { error: Some(ErrorKind::Interrupted), ..result }
    }

    /// Its result if it has no roles.
    pub fn unrun(&self) -> Option<CaseResult> {
        let skip = self.setup.as_ref().err()?.clone();
        Some(match self.broken {
            true => self.case.unrun(self.ip, Verdict::Error, skip.reason),
            false => self.case.skipped(self.ip, skip),
        })
    }
}

/// One device's part of a run.
#[derive(Debug)]
pub struct Job {
    pub device: Device,
    /// What it is judged against.
    pub profile: Profile,
    /// The cases, in order.
    pub items: Vec<Item>,
}

impl Job {
    /// Binds `cases` to `device`. Without a `source`, the device's own built-in profile applies.
    pub fn new(
        lab: &Lab,
        device: &Device,
        source: Option<&Source>,
        cases: &[&'static Case],
    ) -> Result<Self, Failure> {
        let source = source.cloned().map_or_else(|| Source::built_in(&device.profile), Ok)?;
        let profile = Profile::resolve(&source.expecting(device.expected.clone()), &device.configuration)
            .map_err(|error| Failure(format!("for {}, {error}", device.name)))?;
        let variants = cases.iter().flat_map(|&case| case.extras.versions.iter().map(move |&ip| (case, ip)));
        let items = variants.map(|(case, ip)| Item {
            case,
            ip,
            setup: roles::bind(lab, device, &profile, case.needs, ip),
            broken: false,
            storms: Vec::new(),
        });
        Ok(Self { device: device.clone(), items: items.collect(), profile })
    }

    /// How many cases will run.
    pub fn runnable(&self) -> usize {
        self.items.iter().filter(|item| item.setup.is_ok()).count()
    }
}

/// Makes `result` an error if it is a skip that `--require` forbids. A case for another kind of device is none.
pub fn enforce(require: &[String], result: &mut CaseResult) {
    let required = require.iter().any(|filter| result.id.contains(filter));
    if result.skip.take_if(|kind| required && *kind != SkipKind::OtherKind).is_some() {
        result.reason = format!("--require asks for this case, and it cannot run. {}", result.reason);
        result.verdict = Verdict::Error;
    }
}

/// The cases of a run. Each filter, and each of `--require`, must find one.
pub fn check_filters(options: &Run) -> Result<Vec<&'static Case>, Failure> {
    let cases = select_cases(&options.filters, options.quick)?;
    select_cases(&options.require, false)?;
    match options.require.iter().find(|filter| !cases.iter().any(|case| case.id.contains(*filter))) {
        Some(filter) => Err(Failure(format!(
            "--require {filter:?} names no case of this run; widen the filters, or leave it out"
        ))),
        None => Ok(cases),
    }
}

/// The cases whose id holds one of `filters`, or all. A filter that finds nothing is an error.
pub fn select_cases(filters: &[String], quick: bool) -> Result<Vec<&'static Case>, Failure> {
    let offered = || rocecheck_suites::cases().filter(|case| case.extras.quick || !quick);
    if let Some(filter) = filters.iter().find(|filter| !offered().any(|case| case.id.contains(*filter))) {
        let names = rocecheck_suites::cases().flat_map(|case| case.id.split("::").chain([case.id]));
        let advice = match rocecheck_suites::cases().any(|case| case.id.contains(filter)) {
            true => "leave out --quick".into(),
            false => suggest(filter, names).unwrap_or_else(|| "`rocecheck list` shows them all".into()),
        };
        return Err(Failure(format!("no case's id holds {filter:?}; {advice}")));
    }
    Ok(offered()
        .filter(|case| filters.is_empty() || filters.iter().any(|filter| case.id.contains(filter)))
        .collect())
}

/// The devices called `names`, or all, in the lab's order.
pub fn select_devices<'a>(lab: &'a Lab, names: &[String]) -> Result<Vec<&'a Device>, Failure> {
    check_devices(lab.devices.iter().map(|device| device.name.as_str()), names)?;
    Ok(lab.devices.iter().filter(|device| names.is_empty() || names.contains(&device.name)).collect())
}

/// Refuses any of `names` that is not `known`.
pub fn check_devices<'a>(known: impl Iterator<Item = &'a str>, names: &[String]) -> Result<(), Failure> {
    let known: Vec<&str> = known.collect();
    match names.iter().find(|name| !known.contains(&name.as_str())) {
        Some(name) => Err(Failure(format!("there is no device {name:?}; {}", advise(name, known)))),
        None => Ok(()),
    }
}
