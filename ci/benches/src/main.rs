//! The measurements of `ci/bench`, which builds this program and starts it.

mod agents;
mod analysis;
mod captures;
mod completions;
mod figure;
mod injection;
mod programs;
mod rack;
mod rdma;
mod suites;

use std::process::{Command, ExitCode};
use std::time::Instant;
use std::{env, fs};

use rocecheck_testkit::{bare, rxe, stand_in, veth};

use self::figure::Figure;
use self::programs::{Context, cores, run};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Figures that are taken together.
struct Row {
    name: &'static str,
    measure: fn(&Context) -> Result<Vec<Figure>>,
    place: Place,
}

/// Where a row runs.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    Here,
    /// In a process with a network namespace of its own.
    Veth,
    /// In a process with the stand-in verbs library.
    NullDevice,
}

/// Set in such a process, which prints its figures as JSON.
const APART: &str = "ROCECHECK_BENCH_APART";

/// The storm comes before the analysis: when that deletes its captures, a virtual machine can stand still
/// for tens of milliseconds, which a storm would show as a gap.
const ROWS: &[Row] = &[
    Row { name: "storm", measure: injection::storm, place: Place::Veth },
    Row { name: "flood", measure: injection::flood, place: Place::Veth },
    Row { name: "analyze", measure: analysis::analyze, place: Place::Here },
    Row { name: "write", measure: rdma::write, place: Place::Here },
    Row { name: "loop", measure: completions::null_device, place: Place::NullDevice },
    Row { name: "evidence", measure: completions::ten_minutes, place: Place::Here },
    Row { name: "qps", measure: rdma::many_qps, place: Place::Here },
    Row { name: "loss", measure: rdma::write_with_loss, place: Place::Here },
    Row { name: "latency", measure: rdma::latency, place: Place::Here },
    Row { name: "search", measure: rdma::bad_port, place: Place::Here },
    Row { name: "agents", measure: agents::controller, place: Place::Veth },
    Row { name: "planning", measure: rack::planning, place: Place::Here },
    Row { name: "soak", measure: rack::soak, place: Place::Here },
    Row { name: "rack", measure: rack::device_time, place: Place::Here },
    Row { name: "watchdog", measure: suites::watchdog, place: Place::Here },
    Row { name: "nic", measure: suites::nic, place: Place::Here },
    Row { name: "switch", measure: suites::switch, place: Place::Here },
    Row { name: "model", measure: suites::model, place: Place::Here },
    Row { name: "softroce", measure: suites::softroce, place: Place::Here },
];

fn main() -> ExitCode {
    match bench(&env::args().skip(1).collect::<Vec<_>>()) {
        Ok(all_hold) => ExitCode::from(u8::from(!all_hold)),
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::from(2)
        }
    }
}

fn bench(arguments: &[String]) -> Result<bool> {
    if let Some(root) = env::var_os(agents::ROOT) {
        return agents::serve(root.into()).map(|()| true);
    }
    let [program, scratch, runs, names @ ..] = arguments else {
        return Err("start this through ci/bench".into());
    };
    let context = Context { program: program.into(), scratch: scratch.into(), runs: runs.parse()? };
    let known: Vec<_> = ROWS.iter().map(|row| row.name).collect();
    if let Some(name) = names.iter().find(|name| !known.contains(&name.as_str())) {
        return Err(format!("there is no row {name:?}; the rows are {}", known.join(", ")).into());
    }
    let rows = ROWS.iter().filter(|row| names.is_empty() || names.iter().any(|name| name == row.name));
    if env::var_os(APART).is_some() {
        let figures: Vec<_> = rows.map(|row| (row.measure)(&context)).collect::<Result<_>>()?;
        println!("{}", serde_json::to_string(&figures.into_iter().flatten().collect::<Vec<_>>())?);
        return Ok(true);
    }

    let (start, mut all_hold, mut broken) = (Instant::now(), true, Vec::new());
    let load = fs::read_to_string("/proc/loadavg")?;
    let load = load.split(' ').next().unwrap_or_default();
    println!(
        "{} cores, load {load}; the median of {runs} runs, with the least and the greatest\n",
        cores()?.len()
    );
    println!("{}", figure::HEADING);
    for row in rows {
        fs::create_dir_all(&context.scratch)?;
        let figures =
            if row.place == Place::Here { (row.measure)(&context) } else { apart(&arguments[..3], row) };
        fs::remove_dir_all(&context.scratch)?;
        match figures {
            Ok(figures) => figures.iter().for_each(|figure| {
                all_hold &= figure.holds() != Some(false);
                println!("{}", figure.line());
            }),
            Err(error) => broken.push(format!("{}: {error}", row.name)),
        }
    }
    eprintln!("That took {} s.", start.elapsed().as_secs());
    if broken.is_empty() { Ok(all_hold) } else { Err(broken.join("\n").into()) }
}

fn apart(context: &[String], row: &Row) -> Result<Vec<Figure>> {
    let mut again = Command::new(env::current_exe()?);
    if row.place == Place::Veth {
        again = veth::again().ok_or("this user may not make a network namespace; run this as root")?;
    } else {
        stand_in::load(&mut again, rdma_shim::BINDINGS, "");
    }
    Ok(serde_json::from_slice(&run(again.args(context).arg(row.name).env(APART, "1"), &[0])?.stdout)?)
}
