//! What a run will do, decided before anything starts: devices, profiles, cases and skips.

use rocecheck_core::profile::{Layer, Profile, Source};
use rocecheck_core::record::{CaseResult, ErrorKind, Skip, SkipKind, Verdict};
use rocecheck_core::roles::{self, Placement, Setup};
use rocecheck_core::{Case, Device, DryRun, IpVersion, PauseSource, Storm, TestbedError, Topology};
use rocecheck_labfile::Consent;
use rocecheck_suites::may_disable_a_port;

use crate::selection::usual_version;
use crate::{InputError, Selection, dry_runs};

/// One variant of a case on one device.
#[derive(Debug)]
pub struct Item {
    pub case: &'static Case,
    pub ip: IpVersion,
    /// Its roles, on the first port of a switch that has them, or the reason for a skip.
    pub setup: Result<Setup, Skip>,
    /// Whether that reason is a lab that broke, which makes it an error and no skip.
    pub is_error: bool,
    /// In a lab: the storms that it sends there.
    pub storms: Vec<Storm>,
}

impl Item {
    pub fn interrupted(&self) -> CaseResult {
        let result = self.case.unrun(self.ip, Verdict::Error, TestbedError::interrupted().0);
        CaseResult { error: Some(ErrorKind::Interrupted), ..result }
    }

    /// Its result if it has no roles.
    pub fn unrun(&self) -> Option<CaseResult> {
        let skip = self.setup.as_ref().err()?.clone();
        Some(match self.is_error {
            true => self.case.unrun(self.ip, Verdict::Error, skip.reason),
            false => self.case.skipped(self.ip, skip),
        })
    }
}

#[derive(Debug)]
pub struct Job {
    pub device: Device,
    pub profile: Profile,
    pub items: Vec<Item>,
    /// The hosts' ports behind those of the switch that its cases visit.
    pub ports: Vec<String>,
    source: Source,
    /// `None` where nobody can be disturbed.
    consent: Option<Consent>,
    /// The NICs on those ports, each with its profile.
    pub(crate) testers: Vec<(Device, Option<Source>)>,
}

impl Job {
    /// Binds cases to `device`. Without a `source`, the device's own built-in profile applies.
    pub fn new(
        lab: &Topology,
        device: &Device,
        source: Option<&Source>,
        selection: impl Into<Selection>,
    ) -> Result<Self, InputError> {
        let faces = |nic: &&Device| device.ports.iter().any(|(name, _)| *name == nic.name);
        let testers = lab.devices.iter().filter(faces).map(|nic| (nic.clone(), source.cloned())).collect();
        Ok(Self { testers, ..Self::within(None, lab, device, source, &selection.into())? })
    }

    /// The same, with only the storms that have `consent`, and without testers to blame.
    pub fn within(
        consent: Option<Consent>,
        lab: &Topology,
        device: &Device,
        source: Option<&Source>,
        selection: &Selection,
    ) -> Result<Self, InputError> {
        let unusable = |source| InputError::Profile { device: device.name.clone(), source };
        let source =
            source.cloned().map_or_else(|| Source::built_in(&device.profile), Ok).map_err(unusable)?;
        let source = source.expecting(device.expected.clone());
        let (profile, ports) =
            (Profile::resolve(&source, &device.configuration).map_err(unusable)?, selection.ports(device));
        let mut job = Self {
            device: device.clone(),
            profile,
            items: Vec::new(),
            ports,
            source,
            consent,
            testers: Vec::new(),
        };
        let lab = &*lab.neighbourhood(device);
        job.items = selection
            .variants(usual_version(lab, device))
            .map(|(case, ip)| job.item(lab, case, ip))
            .collect();
        if let (taken, all) = (job.ports.len(), device.ports.len())
            && all > 0
        {
            let ports = if taken < all {
                format!("{taken} of {all}, as --quick takes a sample")
            } else {
                format!("All {all} that have a host")
            };
            job.device.facts.insert("Ports tested".into(), ports);
        }
        Ok(job)
    }

    /// The job of `cases` on the NIC of one of its testers, if that is known.
    pub(crate) fn of_tester(&self, lab: &Topology, name: &str, selection: &Selection) -> Option<Self> {
        let (device, source) = self.testers.iter().find(|(nic, _)| nic.name == name)?;
        Self::within(self.consent, lab, device, source.as_ref(), selection).ok()
    }

    fn item(&self, lab: &Topology, case: &'static Case, ip: IpVersion) -> Item {
        let item = |setup, storms| Item { case, ip, setup, is_error: false, storms };
        let receivers = self.ports.iter().cloned().map(Some).chain(self.ports.is_empty().then_some(None));
        let (mut first_skip, mut tried) = (None, Vec::new());
        for receiver in receivers {
            let skip = match self.bind(lab, case, ip, &Placement { receiver, ..Placement::default() }) {
                Err(skip) => skip,
                Ok(setup) => {
                    // A dry run takes time, and most ports are alike.
                    let roles = setup
                        .roles()
                        .map(|role| (role.speed, role.port.instruments.pauses, role.port.classes));
                    let likeness = (setup.profile.clone(), Vec::from_iter(roles));
                    if tried.contains(&likeness) {
                        continue;
                    }
                    tried.push(likeness);
                    match self.admit(case, &setup) {
                        Ok(storms) => return item(Ok(setup), storms),
                        Err(skip) => skip,
                    }
                }
            };
            first_skip.get_or_insert(skip);
        }
        item(Err(first_skip.unwrap_or_else(|| Skip::lab_lacks("The device has no port."))), Vec::new())
    }

    /// The roles of `case` with this `placement`, if it may run so.
    pub fn place(
        &self,
        lab: &Topology,
        case: &Case,
        ip: IpVersion,
        placement: &Placement,
    ) -> Result<Setup, Skip> {
        let setup = self.bind(&lab.neighbourhood(&self.device), case, ip, placement)?;
        self.admit(case, &setup).map(|_| setup)
    }

    /// A switch is judged by the settings of the egress port, and by the buffer of the ingress port.
    fn bind(&self, lab: &Topology, case: &Case, ip: IpVersion, placement: &Placement) -> Result<Setup, Skip> {
        let settings =
            |port: &String| self.device.ports.iter().find(|(name, _)| name == port).map(|(_, layer)| layer);
        let with = |configuration: &Layer| {
            if *configuration == self.device.configuration {
                return roles::bind(lab, &self.device, &self.profile, case.needs, ip, placement);
            }
            let profile = Profile::resolve(&self.source, configuration)
                .map_err(|error| Skip::lab_lacks(TestbedError::sentence(&error).0))?;
            let device = Device { configuration: configuration.clone(), ..self.device.clone() };
            roles::bind(lab, &device, &profile, case.needs, ip, placement)
        };
        let egress = placement.receiver.as_ref().and_then(settings).unwrap_or(&self.device.configuration);
        let setup = with(egress)?;
        let Some(ingress) = settings(&setup.sender.port.name)
            .filter(|ingress| *ingress != egress && setup.expectations.is_empty())
        else {
            return Ok(setup);
        };
        let is_ingress = |key: &str| key.starts_with("buffer.");
        let mixed = egress
            .iter()
            .filter(|(key, _)| !is_ingress(key))
            .chain(ingress.iter().filter(|(key, _)| is_ingress(key)));
        with(&mixed.map(|(key, value)| (key.clone(), value.clone())).collect())
    }

    /// The storms that `case` sends in a lab, or why it is skipped though its roles are filled.
    fn admit(&self, case: &Case, setup: &Setup) -> Result<Vec<Storm>, Skip> {
        if self.consent.is_none()
            && setup.roles().all(|role| role.port.instruments.pauses == PauseSource::Host)
        {
            return Ok(Vec::new());
        }
        let dry_run = dry_runs::of(case, setup);
        if let Some(reason) = lacking_pfc(&dry_run, setup) {
            return Err(Skip::lab_lacks(reason));
        }
        let Some(consent) = &self.consent else { return Ok(Vec::new()) };
        let refusal = refusal(case, &dry_run, consent).map(Skip::lab_lacks);
        dry_run.skip.or(refusal).map_or(Ok(dry_run.storms), Err)
    }

    pub fn runnable(&self) -> usize {
        self.items.iter().filter(|item| item.setup.is_ok()).count()
    }
}

fn refusal(case: &Case, dry_run: &DryRun, consent: &Consent) -> Option<String> {
    let unwanted = may_disable_a_port(case) && !consent.watchdog;
    let watchdog = "The lab file does not consent to setting off a watchdog; `storms = true` and `watchdog = true` under \
                    [consent] would.";
    let longest = dry_run.storms.iter().map(|storm| storm.length).max();
    unwanted.then(|| watchdog.into()).or_else(|| consent.refusal(longest?))
}

/// Why a case cannot run, if it asks a tester for PFC frames that it does not send.
fn lacking_pfc(dry_run: &DryRun, setup: &Setup) -> Option<String> {
    setup.roles().find_map(|role| {
        let (name, single_frames) = (&role.port.name, *dry_run.pausing.get(&role.port.name)?);
        match role.port.instruments.pauses {
            PauseSource::Command if single_frames => Some(format!(
                "The case needs single PFC frames from {name}, and its `pause_command` gives only storms."
            )),
            PauseSource::Nothing => {
                let (why, fix) =
                    role.port.attachment.limit().unwrap_or(("sends none", "Another tester would unlock it."));
                Some(format!("The case needs PFC from {name}, which {why}. {fix}"))
            }
            _ => None,
        }
    })
}

/// Makes `result` an error if it is a skip that `--require` forbids. A case for another kind of device is none.
pub fn enforce(require: &[String], result: &mut CaseResult) {
    let required = require.iter().any(|filter| result.id.contains(filter));
    if result.skip.take_if(|kind| required && *kind != SkipKind::OtherKind).is_some() {
        result.reason = format!("--require asks for this case, and it cannot run. {}", result.reason);
        result.verdict = Verdict::Error;
    }
}
