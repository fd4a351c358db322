//! The testbed that the options ask for.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use rocecheck_controller::job::Job;
use rocecheck_controller::{CancellationToken, Controller, Intent, emulated, workers};
use rocecheck_core::needs::Need;
use rocecheck_core::profile::{Source, Value, keys};
use rocecheck_core::{BitRate, Case, Device, Finding, Testbed, Topology};
use rocecheck_devices::nic::{Family, NicDatabase};
use rocecheck_labfile::LabFile;
use rocecheck_model::reference::{Behaviour, Overrides, fault_at};
use rocecheck_model::{ModelTestbed, faults};
use rocecheck_softroce::{self as softroce, SoftRoce};

use crate::options::{Instruments, Run, TestbedName, TestbedOptions};
use crate::{Result, select};

pub const MODEL_SPEED: BitRate = BitRate::gbps(100);
const GUEST_TIMEOUT: Duration = Duration::from_secs(60);

pub struct AnyTestbed {
    /// The reference devices; a lab has none of its own.
    behaviour: Option<Behaviour>,
    testbed: Kind,
}

enum Kind {
    Model(Box<ModelTestbed>),
    SoftRoce(Box<SoftRoce>),
    Lab(Box<Controller>),
}

impl Kind {
    fn get(&self) -> &dyn Testbed {
        match self {
            Self::Model(model) => model.as_ref(),
            Self::SoftRoce(guest) => guest.as_ref(),
            Self::Lab(controller) => controller.as_ref(),
        }
    }
}

impl AnyTestbed {
    /// Checks the options and describes the lab. Nothing is started.
    pub fn new(
        name: TestbedName,
        options: &TestbedOptions,
        overrides: &Overrides,
        cancel: &CancellationToken,
    ) -> Result<Self> {
        let speed = match (name, options.speed) {
            (TestbedName::Model, speed) => speed.unwrap_or(MODEL_SPEED),
            (TestbedName::Softroce, None) => softroce::SPEED,
            (TestbedName::Softroce, Some(_)) => {
                bail!("--speed is for --testbed model; SoftRoCE's links run at {}", softroce::SPEED);
            }
        };
        check_instruments(options)?;
        let mut behaviour = Behaviour::new(speed, overrides)?;
        let testbed = match name {
            TestbedName::Model => Kind::Model(ModelTestbed::new(behaviour.clone(), options.seed).into()),
            TestbedName::Softroce => {
                let timeout = options.guest_timeout.unwrap_or(GUEST_TIMEOUT);
                Kind::SoftRoce(SoftRoce::new(overrides, options.seed, timeout, cancel.clone())?.into())
            }
        };
        behaviour.place_in(testbed.get().lab())?;
        Self::limited(Some(behaviour), testbed, options)
    }

    /// The topology of `file` on the model. No host is contacted.
    fn modelled(mut file: LabFile, options: &Run) -> Result<Self> {
        let (target, mut overrides) = (&options.testbed_options, options.overrides());
        let judged = || {
            file.ports
                .iter()
                .map(|port| &port.judged)
                .chain(file.switches.iter().map(|switch| &switch.judged))
        };
        let (trust, pcp) = keys::TRUST.set("pcp".into());
        if judged().any(|device| device.expect.get(&trust) == Some(&pcp))
            && !overrides.quirks.iter().any(|quirk| quirk == faults::TRUSTS_PCP)
        {
            overrides.quirks.push(faults::TRUSTS_PCP.into());
        }
        let expected = |port: &rocecheck_labfile::Port| match port.judged.expect.get(keys::LINK_SPEED.name)? {
            Value::Number(speed) => Some((port.name.clone(), BitRate(*speed as u64))),
            _ => None,
        };
        let speeds = BTreeMap::from_iter(file.ports.iter().filter_map(expected));
        for cable in &mut file.cables {
            let expected = cable.ends.iter().filter_map(|end| speeds.get(end.device()).copied());
            cable.speed = target.speed.or(cable.speed).or(expected.min());
        }
        let fastest = file.cables.iter().filter_map(|cable| cable.speed).max().unwrap_or(MODEL_SPEED);
        let model = ModelTestbed::of_file(&file, Behaviour::new(fastest, &overrides)?, target.seed)?;
        Self::limited(Some(model.behaviour().clone()), Kind::Model(model.into()), target)
    }

    /// The same for `run`, which may have the `file` of a lab. That is reached at once, and unless the run is dry its ports are taken.
    pub fn for_run(
        options: &Run,
        file: Option<LabFile>,
        profile: Option<Source>,
        cancel: &CancellationToken,
    ) -> Result<Self> {
        options.check()?;
        let Some(mut file) = file else {
            return Self::new(
                options.testbed.unwrap_or(TestbedName::Softroce),
                &options.testbed_options,
                &options.overrides(),
                cancel,
            );
        };
        let force = options.force;
        check_instruments(&options.testbed_options)?;
        select::check_devices(file.tested(), &options.devices)?;
        if options.testbed.is_some() {
            return Self::modelled(file, options);
        }
        if !options.devices.is_empty() {
            file = file.around(&options.devices);
        }
        let intent = if options.dry_run { Intent::Look { force } } else { Intent::Use { force } };
        let mut controller = Controller::connect(file, intent, profile, cancel.clone())?;
        if !options.dry_run {
            controller.check_paths()?;
        }
        Self::limited(None, Kind::Lab(controller.into()), &options.testbed_options)
    }

    fn limited(behaviour: Option<Behaviour>, mut testbed: Kind, options: &TestbedOptions) -> Result<Self> {
        let nics = NicDatabase::built_in();
        let families: Vec<_> =
            options.instruments.iter().filter_map(|one| Some(nics.family(one.driver()?))).collect();
        let lab = match &mut testbed {
            Kind::Model(model) => {
                model.equip(&families);
                if options.drop_host_pfc {
                    model.drop_host_pfc();
                }
                model.lab_mut()
            }
            _ if options.drop_host_pfc => bail!("--drop-host-pfc is for --testbed model; leave it out"),
            Kind::SoftRoce(guest) => take_away(guest.lab_mut(), &families),
            Kind::Lab(controller) => take_away(controller.lab_mut(), &families),
        };
        if options.instruments == [Instruments::Hardware] {
            lab.limit_to_hardware_instruments();
        }
        Ok(Self { behaviour, testbed })
    }

    /// Each override of a reference device as a flag, with the names of the devices that it changes.
    pub fn applied(&self) -> impl Iterator<Item = (&str, Vec<&str>)> {
        self.behaviour.iter().flat_map(|behaviour| behaviour.applied(self.testbed().lab())).map(
            |(flag, devices)| {
                let kernel =
                    if let Kind::SoftRoce(_) = self.testbed { softroce::also_changed_by(flag) } else { None };
                (flag, kernel.into_iter().chain(devices).collect())
            },
        )
    }

    pub fn controller(&self) -> Option<&Controller> {
        if let Kind::Lab(controller) = &self.testbed { Some(controller) } else { None }
    }

    /// The places of `jobs`, in groups that can run side by side.
    pub fn groups(&self, jobs: &[Job]) -> Vec<Vec<usize>> {
        let Some(controller) = self.controller() else {
            return (0..jobs.len()).map(|job| vec![job]).collect();
        };
        let on = |component: Vec<&str>| {
            (0..jobs.len()).filter(|&job| component.contains(&jobs[job].device.name.as_str())).collect()
        };
        controller.components().into_iter().map(on).collect()
    }

    /// Undoes every change to a lab, and gives what could not be undone.
    pub fn close(self) -> Vec<Finding> {
        if let Kind::Lab(controller) = self.testbed { controller.close() } else { Vec::new() }
    }

    /// Gets ready to open devices. `program` is the `rocecheck` that a guest will run.
    pub fn prepare(&mut self, program: &Path, progress: &dyn Fn(&str)) {
        if let Kind::SoftRoce(guest) = &mut self.testbed {
            guest.prepare(program, progress);
        }
    }

    pub fn testbed(&self) -> &dyn Testbed {
        self.testbed.get()
    }

    /// [`Self::jobs`], once the injectors have been tried. That changes which cases can run.
    pub fn proven_jobs(&mut self, options: &Run, source: Option<&Source>) -> Result<Vec<Job>> {
        let jobs = self.jobs(options, source)?;
        self.prove(&jobs);
        self.jobs(options, source)
    }

    /// Tries the instruments that `jobs` rest on, unless the testbed attests them.
    pub fn prove(&mut self, jobs: &[Job]) {
        match &mut self.testbed {
            Kind::Lab(controller) => controller
                .prove(&jobs.iter().flat_map(|job| job.injectors(controller.lab())).collect::<Vec<_>>()),
            Kind::Model(model) => emulated::prove(model.as_mut(), jobs),
            Kind::SoftRoce(_) => {}
        }
    }

    /// Checks every option against the lab, and decides what will run.
    pub fn jobs(&self, options: &Run, source: Option<&Source>) -> Result<Vec<Job>> {
        let lab = self.testbed().lab();
        let (selection, devices) =
            (select::check_filters(options)?, select::select_devices(lab, &options.devices)?);
        for filter in options.require.iter().filter(|filter| !select::is_for_a_rack(filter)) {
            let is_for = |case: &Case, device: &Device| {
                !case.needs.iter().any(|need| matches!(need, Need::Is(kind) if *kind != device.kind))
            };
            let mut named = selection.cases.iter().filter(|case| case.id.contains(filter));
            if !named.any(|case| devices.iter().any(|device| is_for(case, device))) {
                bail!(
                    "--require {filter:?} names only cases for a kind of device that this run lacks; add such a \
                     device, or leave it out"
                );
            }
        }
        if let Some(controller) = self.controller() {
            let job = |device: &&Device| Ok(Job::in_lab(controller, device, selection.clone())?);
            return workers::map(&devices, None, job).into_iter().collect();
        }
        // In a lab file's topology, a device with a fault is also the tester of others.
        for (flag, changed) in self.applied().filter(|_| options.lab.is_none()) {
            if !devices.iter().any(|device| changed.contains(&device.name.as_str())) {
                bail!("{flag} changes only {}, which --device leaves out; add it", changed.join(" and "));
            }
        }
        let needs_model = |name: &&String| fault_at(name).is_ok_and(|(fault, _)| fault.needs_model());
        if let Some(name) =
            options.faults.iter().find(needs_model).filter(|_| options.testbed != Some(TestbedName::Model))
        {
            bail!(
                "the fault {name} lies in the transport, which under SoftRoCE is rxe's own; use --testbed model"
            );
        }
        workers::map(&devices, None, |device| Ok(Job::new(lab, device, source, selection.clone())?))
            .into_iter()
            .collect()
    }
}

fn check_instruments(options: &TestbedOptions) -> Result<()> {
    if options.instruments.len() > 1 && options.instruments.iter().any(|one| one.driver().is_none()) {
        bail!("--instruments takes `all` or `hardware` alone, or else a list of families such as mlx5,bnxt");
    }
    Ok(())
}

/// Leaves each port of `lab` only what the next of `families` would offer too.
fn take_away<'a>(lab: &'a mut Topology, families: &[&Family]) -> &'a mut Topology {
    lab.ports.iter_mut().zip(families.iter().cycle()).for_each(|(port, family)| family.limit(port));
    lab
}
