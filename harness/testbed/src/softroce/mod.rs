//! The `softroce` testbed. Each device gets a QEMU guest of its own, with real rxe QPs in it.

mod inside;
mod kernel_rig;
mod lab;
mod network;
mod wire;

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use rocecheck_core::evidence::Evidence;
use rocecheck_core::lab::{Device, Lab};
use rocecheck_core::plan::Plan;
use rocecheck_core::testbed::{Bench, Testbed, TestbedError};
use rocecheck_guest::{Guest, Image};
use rocecheck_model::TrialSeeds;
use rocecheck_model::reference::{Alterations, Behaviour, OF_HOSTS};
use serde::{Deserialize, Serialize};
use tokio::process::{ChildStdin, ChildStdout};
use tokio::runtime::Runtime;
use tokio_util::sync::CancellationToken;

pub use self::inside::run_if_guest;
pub use self::lab::{SITE, SPEED, also_changed_by};
use crate::InstrumentsUsed;
use crate::link::{Link, LinkError};

/// The first message to a guest: what to build.
#[derive(Debug, Serialize, Deserialize)]
struct Build {
    device: String,
    alterations: Alterations,
}

/// Boots its guests without root. Nothing is sent on any of the host's interfaces.
pub struct SoftRoce {
    lab: Lab,
    alterations: Alterations,
    seed: u64,
    timeout: Duration,
    cancel: CancellationToken,
    image: Result<Image, TestbedError>,
}

impl SoftRoce {
    /// Describes the lab and starts nothing. A guest that is silent for `timeout` counts as hung.
    pub fn new(
        alterations: &Alterations,
        seed: u64,
        timeout: Duration,
        cancel: CancellationToken,
    ) -> Result<Self, String> {
        let lab = lab::lab(&Behaviour::new(SPEED, alterations)?, alterations);
        if let Some(name) = OF_HOSTS.iter().find(|name| alterations.value(name)[0].is_some()) {
            return Err(format!("under SoftRoCE the hosts' {name} is the guest's own; use --testbed model"));
        }
        let image = Err(TestbedError("The guest's image has not been prepared.".into()));
        Ok(Self { lab, alterations: alterations.clone(), seed, timeout, cancel, image })
    }

    /// Finds QEMU, gets the kernel, and packs `program`, which must call [`run_if_guest`] first of all.
    ///
    /// If that fails, opening a device gives the reason.
    pub fn prepare(&mut self, program: &Path, progress: &dyn Fn(&str)) {
        self.image = Image::prepare(program, progress, &|| self.cancel.is_cancelled()).map_err(|error| {
            if self.cancel.is_cancelled() {
                TestbedError::interrupted()
            } else {
                TestbedError::sentence(&error)
            }
        });
    }
}

impl Testbed for SoftRoce {
    fn lab(&self) -> &Lab {
        &self.lab
    }

    fn lab_mut(&mut self) -> &mut Lab {
        &mut self.lab
    }

    fn open(&self, device: &Device) -> Result<Box<dyn Bench + '_>, TestbedError> {
        let image = self.image.as_ref().map_err(TestbedError::clone)?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime
            .map_err(|error| TestbedError::sentence(&format!("cannot start the control plane: {error}")))?;
        let (guest, input, output) =
            runtime.block_on(async { Guest::boot(image) }).map_err(|e| TestbedError::sentence(&e))?;
        let mut bench = GuestBench {
            link: Link { input, output, timeout: self.timeout, cancel: self.cancel.clone() },
            guest,
            runtime,
            image,
            lab: self.lab.around(device),
            seeds: TrialSeeds::new(self.seed),
            lost: None,
            used: InstrumentsUsed::default(),
        };
        let build = Build { device: device.name.clone(), alterations: self.alterations.clone() };
        let built = bench.runtime.block_on(async {
            bench.link.await_greeting().await?;
            bench.link.ask(&build).await
        });
        built.map_err(|error| bench.explain(error))?;
        Ok(Box::new(bench))
    }
}

struct GuestBench<'a> {
    link: Link<ChildStdin, ChildStdout>,
    guest: Guest,
    runtime: Runtime,
    image: &'a Image,
    lab: Lab,
    seeds: TrialSeeds,
    /// Why the guest is gone, once it is.
    lost: Option<TestbedError>,
    used: InstrumentsUsed,
}

impl GuestBench<'_> {
    /// What to tell the user. Unless the agent itself gave the reason, the guest is ended.
    fn explain(&mut self, error: LinkError) -> TestbedError {
        let (what, advice) = match error {
            LinkError::Refused(problem) => {
                return TestbedError(format!("The agent in the guest failed: {problem}."));
            }
            LinkError::Cancelled => return TestbedError::interrupted(),
            LinkError::Silent => (
                format!("The guest gave no answer for {} s, and was ended", self.link.timeout.as_secs_f64()),
                "On a slow or busy machine raise --guest-timeout; if it still hangs, name another kernel \
                 in ROCECHECK_KERNEL",
            ),
            LinkError::Closed(cause) => (
                format!("The guest stopped ({cause})"),
                "Check that 512 MB are free for each guest, or name another QEMU in ROCECHECK_QEMU or \
                 another kernel in ROCECHECK_KERNEL",
            ),
        };
        self.runtime.block_on(self.guest.stop());
        let console_tail = self.guest.console_tail().lines().collect::<Vec<_>>().join(" | ");
        let quote =
            if console_tail.is_empty() { console_tail } else { format!(" Its console: {console_tail}") };
        self.lost.insert(TestbedError(format!("{what}. {advice}.{quote}"))).clone()
    }
}

impl Bench for GuestBench<'_> {
    fn facts(&self) -> BTreeMap<String, String> {
        [
            ("Kernel".into(), self.image.kernel_release().into()),
            ("QEMU".into(), self.image.qemu_version().into()),
            ("Verbs bindings".into(), rdma_shim::BINDINGS.into()),
        ]
        .into_iter()
        .chain(self.used.facts())
        .collect()
    }

    fn begin_case(&mut self) {
        self.seeds.begin_case();
    }

    fn run(&mut self, plan: &Plan) -> Result<Evidence, TestbedError> {
        if let Some(lost) = &self.lost {
            return Err(lost.clone());
        }
        let evidence = self.runtime.block_on(self.link.run(&self.lab, plan, self.seeds.next(plan)));
        evidence.inspect(|evidence| self.used.note(evidence)).map_err(|error| self.explain(error))
    }
}

impl Drop for GuestBench<'_> {
    fn drop(&mut self) {
        self.runtime.block_on(self.guest.stop());
    }
}
