//! Going on with a run that was interrupted.

use std::env;
use std::path::{self, Path};

use rocecheck_core::profile::{CONFIGURATION, Layer, Source, keys};
use rocecheck_core::record::{CaseResult, DeviceResult, Identities, Run as Record, Verdict};
use rocecheck_core::store::Store;
use rocecheck_labfile::LabFile;

use crate::options::Run;
use crate::publish::Publisher;
use crate::{Failure, Result};

/// The facts that make a device the one that was tested.
const IDENTITY: [&str; 6] = ["Model", "Firmware", "Driver", "Kernel", "Release", "Link speed"];

/// A stored run, which is locked, and the options that it was started with.
pub struct Earlier {
    store: Store,
    record: Record,
    pub options: Run,
}

impl Earlier {
    /// `now` gives the few options that may differ from the first time.
    pub fn open(folder: &Path, now: &Run) -> Result<Self> {
        let store = Store::lock(&path::absolute(folder)?)?;
        let record = store.load_run()?;
        let Some(then) = Run::of_stored(&record).filter(|_| record.judged_again.is_none()) else {
            bail!("{} was not made by `rocecheck run`; name the folder of that run", folder.display());
        };
        let lab = match (&now.lab, &then.lab) {
            (Some(_), None) => return Err(refusal(&store, "it did not run in a lab", "leave out --lab")),
            (Some(moved), _) => Some(path::absolute(moved)?),
            (None, lab) => record.launch.lab.clone().map(Into::into).or(lab.clone()),
        };
        let mut options = Run { force: now.force, publish: now.publish.clone(), lab, ..then };
        options.testbed_options.jobs = now.testbed_options.jobs.or(options.testbed_options.jobs);
        options.testbed_options.guest_timeout =
            now.testbed_options.guest_timeout.or(options.testbed_options.guest_timeout);
        Ok(Self { store, record, options })
    }

    /// The run's waivers, its profile and its lab. The process goes back to the folder that the run was started in.
    pub fn inputs(&self) -> Result<(Publisher, Option<Source>, Option<LabFile>)> {
        let Self { store, record, options } = self;
        let publisher = Publisher::for_stored(&options.publish, store, record)?;
        // The lab's commands may name files from there. If it is gone, those say so.
        let _ = record.launch.folder.as_ref().map(env::set_current_dir);
        let source = match options.profile.as_ref().zip(record.launch.profile.as_ref()) {
            Some((name, text)) => Some(Source::parse(&name.to_string_lossy(), text.as_bytes())?),
            None => options.source()?,
        };
        let Some(path) = &options.lab else { return Ok((publisher, source, None)) };
        if !path.exists() {
            return Err(refusal(
                store,
                &format!("its lab file {} is gone", path.display()),
                "name it with --lab",
            ));
        }
        let lab = LabFile::load(path)?;
        self.check(&lab.identities())?;
        Ok((publisher, source, Some(lab)))
    }

    /// Refuses other hosts and switches than the run's.
    fn check(&self, now: &Identities) -> Result<()> {
        let mut then = self.record.launch.identities.clone();
        // The first release has them only among its facts.
        for device in &self.record.devices {
            let facts = ["Host", "Interface"]
                .into_iter()
                .filter_map(|name| Some((name.to_lowercase(), device.facts.get(name)?.clone())));
            then.entry(device.name.clone()).or_insert_with(|| facts.collect());
        }
        for (name, facts) in &then {
            for (what, then) in facts {
                if let Some(now) = now.get(name).and_then(|facts| facts.get(what)).filter(|now| *now != then)
                {
                    let change = format!("the {what} of {name} was {then}, and is {now} now");
                    return Err(refusal(
                        &self.store,
                        &change,
                        "name the run's own lab file with --lab, or start a new run",
                    ));
                }
            }
        }
        Ok(())
    }

    /// Puts the earlier verdicts into `outline`, the same run planned anew. Only its errors are left to run.
    pub fn continue_in(self, outline: &mut Record) -> Result<Store> {
        self.check(&outline.launch.identities)?;
        let Self { store, record, .. } = self;
        let changed = |what: String| refusal(&store, &what, "start a new run");
        if record.version != outline.version {
            return Err(changed(format!(
                "rocecheck {} began it, and this is {}",
                record.version, outline.version
            )));
        }
        if !record.devices.iter().map(shape).eq(outline.devices.iter().map(shape)) {
            return Err(changed("its devices or its cases are others now".into()));
        }
        let [then, now] = [&record, &*outline].map(|run| run.devices.iter().flat_map(|device| &device.cases));
        let is_edited = |(then, now): &(&CaseResult, &CaseResult)| {
            then.suite() == "scenario" && (&then.requirement, &then.method) != (&now.requirement, &now.method)
        };
        if let Some((edited, _)) = then.zip(now).find(is_edited) {
            return Err(changed(format!("{} has changed in its file", edited.id)));
        }
        let is_kept = |case: &CaseResult| {
            case.soak.is_some() || !matches!(case.verdict, Verdict::Error | Verdict::Skipped)
        };
        for (then, now) in record.devices.iter().zip(&mut outline.devices) {
            if then.cases.iter().any(is_kept) {
                // Nothing is known of a device that is out of reach, so it stays as it was.
                if now.provenance.real.is_empty() && !now.emulated {
                    now.clone_from(then);
                    continue;
                }
                if let Some(what) = difference(then, now) {
                    return Err(changed(format!("the {what} of {} has changed", then.name)));
                }
                now.facts = then.facts.clone().into_iter().chain(now.facts.clone()).collect();
            }
        }
        for (then, now) in record.devices.into_iter().zip(&mut outline.devices) {
            for (old, new) in then.cases.into_iter().zip(&mut now.cases) {
                if is_kept(&old) {
                    *new = old;
                } else {
                    store.discard_case(&now.name, new)?;
                    (new.evidence, new.checksums) = Default::default();
                }
            }
        }
        (outline.started, outline.command) = (record.started, record.command);
        let launch = &mut outline.launch;
        launch.identifiers.splice(..0, record.launch.identifiers);
        launch.waivers = record.launch.waivers;
        // What is out of reach now is still known from before.
        for (name, facts) in record.launch.identities {
            launch.identities.entry(name).or_default().extend(facts);
        }
        Ok(store)
    }
}

fn refusal(store: &Store, cause: &str, fix: &str) -> Failure {
    failure!("{} cannot be resumed: {cause}; {fix}", store.folder().display())
}

fn shape(device: &DeviceResult) -> (&str, Vec<(&str, &str)>) {
    (&device.name, device.cases.iter().map(|case| (case.id.as_str(), case.variant.as_str())).collect())
}

/// One report must not mix verdicts on two devices, or against two profiles.
fn difference(then: &DeviceResult, now: &DeviceResult) -> Option<String> {
    let differs =
        |name: &&str| then.facts.get(*name).zip(now.facts.get(*name)).is_some_and(|(then, now)| then != now);
    // The first release read neither of these.
    let is_new = |key: &String| {
        [keys::LINK_MTU.name, keys::TRUST.name].contains(&key.as_str())
            && !then.configuration.contains_key(key)
    };
    let configuration = |device: &DeviceResult| -> Layer {
        device.configuration.clone().into_iter().filter(|(key, _)| !is_new(key)).collect()
    };
    let settings = (configuration(then) != configuration(now)).then_some("configuration");
    let values = |device: &DeviceResult| -> Vec<_> {
        let settings = device
            .profile
            .settings
            .iter()
            .filter(|(key, setting)| !is_new(key) || setting.origin != CONFIGURATION);
        settings.map(|(key, setting)| (key.clone(), setting.value.clone())).collect()
    };
    let profile = (values(then) != values(now)).then_some("profile");
    IDENTITY.into_iter().find(differs).or(settings).or(profile).map(str::to_lowercase)
}
