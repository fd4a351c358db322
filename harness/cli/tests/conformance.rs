//! The cases as tests, so that `cargo test` and nextest list, filter and run them.
//!
//! `ROCECHECK_TESTBED` names the testbed, by default `model`. `ROCECHECK_OPTIONS` holds further
//! options of `rocecheck run`, such as `--speed 400G --device reference-nic`.

use std::env;
use std::path::Path;
use std::process::ExitCode;
use std::sync::{Arc, OnceLock};

use clap::Parser;
use libtest_mimic::{Arguments, Trial};
use rocecheck::Failure;
use rocecheck::job::Job;
use rocecheck::options::Run;
use rocecheck::runner::Runner;
use rocecheck::site::Site;
use rocecheck_core::record::Verdict;
use rocecheck_testbed::CancellationToken;

struct Lab {
    options: Run,
    jobs: Vec<Job>,
    /// Made ready by the first case that runs, so that listing starts nothing.
    site: OnceLock<Result<Site, Failure>>,
}

fn site(options: &Run) -> Result<Site, Failure> {
    Site::new(options.testbed, &options.site, &options.alterations(), &CancellationToken::new())
}

impl Lab {
    fn from_environment() -> Result<Self, Failure> {
        let testbed = env::var("ROCECHECK_TESTBED").unwrap_or_else(|_| "model".into());
        let more = shlex::split(&env::var("ROCECHECK_OPTIONS").unwrap_or_default());
        let more = more.ok_or_else(|| Failure("ROCECHECK_OPTIONS has a quote that is not closed".into()))?;
        let options =
            Run::try_parse_from(["run".into(), "--testbed".into(), testbed].into_iter().chain(more))?;
        Ok(Self {
            jobs: Job::for_run(&options, &site(&options)?, options.source()?.as_ref())?,
            options,
            site: OnceLock::new(),
        })
    }

    /// Only a pass is `Ok`: a skip that is run all the same, with `--ignored`, fails.
    fn run(&self, job: usize, item: usize) -> Result<(), String> {
        let ready = self.site.get_or_init(|| {
            let mut site = site(&self.options)?;
            site.prepare(Path::new(env!("CARGO_BIN_EXE_rocecheck")), &|line| eprintln!("{line}"));
            Ok(site)
        });
        let (site, job) = (ready.as_ref().map_err(|failure| failure.0.clone())?, &self.jobs[job]);
        let result = Runner::new(site.testbed(), job, &CancellationToken::new()).run(&job.items[item]).result;
        if result.verdict == Verdict::Pass {
            Ok(())
        } else {
            Err(format!("{}: {}", result.verdict, result.reason))
        }
    }
}

fn main() -> ExitCode {
    let lab = match Lab::from_environment() {
        Ok(lab) => Arc::new(lab),
        Err(Failure(message)) => {
            eprintln!("{message}");
            return ExitCode::from(2);
        }
    };
    let mut trials = Vec::new();
    for (job_number, job) in lab.jobs.iter().enumerate() {
        for (number, item) in job.items.iter().enumerate() {
            let (name, lab) = (format!("{}::{}::{}", job.device.name, item.case.id, item.ip), lab.clone());
            // Only this flag, set while listing, shows as a skip under nextest.
            trials.push(
                Trial::test(name, move || Ok(lab.run(job_number, number)?))
                    .with_ignored_flag(item.setup.is_err()),
            );
        }
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}
