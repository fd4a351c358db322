//! Going on with a run that was interrupted.

use std::path::Path;

use clap::Parser;
use rocecheck_core::record::{DeviceResult, Run as Record, Verdict};
use rocecheck_core::store::Store;

use crate::Failure;
use crate::arguments::{Arguments, Command, Run};

/// The facts that make a device the one that was tested.
const IDENTITY: [&str; 6] = ["Model", "Firmware", "Driver", "Kernel", "Release", "Link speed"];

/// A stored run, and the options that it was started with.
pub struct Earlier {
    store: Store,
    record: Record,
    pub options: Run,
}

impl Earlier {
    /// `now` gives the few options that may differ from the first time.
    pub fn open(folder: &Path, now: &Run) -> Result<Self, Failure> {
        let store = Store::open(folder);
        let record = store.load_run()?;
        let parsed = shlex::split(&record.command).and_then(|words| Arguments::try_parse_from(words).ok());
        let Some(Arguments { command: Command::Run(then), .. }) = parsed else {
            return Err(Failure(format!(
                "{} was not made by `rocecheck run`; name the folder of that run",
                folder.display()
            )));
        };
        let mut options = Run { force: now.force, publish: now.publish.clone(), ..*then };
        options.site.jobs = now.site.jobs.or(options.site.jobs);
        options.site.guest_timeout = now.site.guest_timeout.or(options.site.guest_timeout);
        Ok(Self { store, record, options })
    }

    /// Puts the earlier verdicts into `outline`, the same run planned anew. Only its errors are left to run.
    pub fn continue_in(self, outline: &mut Record) -> Result<Store, Failure> {
        let Self { store, record, .. } = self;
        let changed = |what: String| {
            Failure(format!("{} cannot be resumed: {what}; start a new run", store.folder().display()))
        };
        if record.version != outline.version {
            return Err(changed(format!(
                "rocecheck {} began it, and this is {}",
                record.version, outline.version
            )));
        }
        if !record.devices.iter().map(shape).eq(outline.devices.iter().map(shape)) {
            return Err(changed("its devices or its cases are others now".into()));
        }
        let is_kept = |verdict| !matches!(verdict, Verdict::Error | Verdict::Skipped);
        for (then, now) in record.devices.iter().zip(&mut outline.devices) {
            if then.cases.iter().any(|case| is_kept(case.verdict)) {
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
                if is_kept(old.verdict) {
                    *new = old;
                } else {
                    store.discard_case(&now.name, new)?;
                    new.evidence.clear();
                }
            }
        }
        (outline.started, outline.command) = (record.started, record.command);
        Ok(store)
    }
}

fn shape(device: &DeviceResult) -> (&str, Vec<(&str, &str)>) {
    (&device.name, device.cases.iter().map(|case| (case.id.as_str(), case.variant.as_str())).collect())
}

/// One report must not mix verdicts on two devices, or against two profiles.
fn difference(then: &DeviceResult, now: &DeviceResult) -> Option<String> {
    let differs =
        |name: &&str| then.facts.get(*name).zip(now.facts.get(*name)).is_some_and(|(then, now)| then != now);
    let settings = (then.configuration != now.configuration).then_some("configuration");
    let profile = (then.profile != now.profile).then_some("profile");
    IDENTITY.into_iter().find(differs).or(settings).or(profile).map(str::to_lowercase)
}
