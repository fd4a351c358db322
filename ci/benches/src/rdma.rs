//! `traffic` and `rack::` on rxe devices, in the guest whose clock counts instructions.

use rocecheck_core::Unit;
use rocecheck_linux::process::find_program;

use rocecheck_testkit::{bridge, guest};

use crate::figure::{Figure, Target};
use crate::programs::Context;
use crate::{Result, rxe};

/// The load on the host does not reach the guest's clock, so few runs are enough.
const MOST_RUNS: usize = 3;
/// The size of a message, the QPs, and the messages on each.
const LOADS: [(u32, u32, u32); 4] = [(1024, 1, 2000), (1024, 16, 200), (65536, 1, 50), (65536, 16, 5)];

/// Shell functions that each print one number: the value of a field, the payload's bit/s, or seconds. `ports` names two for
/// rocecheck, and `client` and `server` their devices for perftest.
const FUNCTIONS: &str = r#"
ports='near far' client=rxe0 server=rxe1
traffic() { field=$1; shift; rocecheck traffic $ports --format json "$@" | sed -n "s/^  \"$field\": \(.*\),/\1/p"; }
peer() {
  tool=$1; shift
  $tool -d $server -x 1 -F "$@" >/dev/null &
  for _ in $(seq 100); do grep -q ':4853 0*:0000 0A' /proc/net/tcp /proc/net/tcp6 && break; sleep 0.01; done
  $tool -d $client -x 1 -F "$@" 127.0.0.1; wait
}
perftest() { peer ib_write_bw --output bandwidth "$@" | awk '{ printf "%.0f\n", $1 * 8 * 1048576 }'; }
round_trip() { peer ib_send_lat "$@" | awk '$1 ~ /^[0-9]+$/ { print $5 * 2e-6 }'; }
seconds() { read start _ </proc/uptime; "$@" || return; awk "{ print \$1 - $start }" /proc/uptime; }
all_pairs() {
  for from in $(seq 8); do for to in $(seq 8); do
    [ $from = $to ] && continue
    # As many messages as take a second.
    client=rxe$from server=rxe$to count=$((to == 3 ? 115 : 285))
    perftest --size 4096 --tx-depth 4 --iters $count --noPeak | grep -q '^[1-9]' || return
  done; done
}
search() {
  rm -rf run; rocecheck run --lab lab.toml --profile long.toml --out run rack::throughput >/dev/null 2>&1
  [ "$(grep ,fail, run/rack.csv | cut -d, -f1)" = p3 ]
}"#;

/// Runs `lines` so many times, with the ports `near` and `far`. Each prints a number; gives the series of each.
fn in_guest(context: &Context, lines: &[String]) -> Result<Vec<Vec<f64>>> {
    in_network(context, rxe::SET_UP, lines)
}

/// The same with `count` bridged ports, after the command `change`.
fn on_bridge(context: &Context, count: usize, change: &str, lines: &[String]) -> Result<Vec<Vec<f64>>> {
    let files = format!(
        "cd /tmp; echo \"{}\" >lab.toml; printf 'format = 1\\nrack.duration = \"1s\"' >long.toml",
        bridge::lab(&[count])
    );
    in_network(
        context,
        &[bridge::SET_UP, bridge::FUNCTIONS, &bridge::shaped(count), change, &files, "set +e; sleep 3"]
            .join("\n"),
        lines,
    )
}

fn in_network(context: &Context, set_up: &str, lines: &[String]) -> Result<Vec<Vec<f64>>> {
    let runs = context.runs.min(MOST_RUNS);
    let [write, send] =
        ["ib_write_bw", "ib_send_lat"].map(|name| find_program(name).ok_or("perftest is not installed"));
    let script = format!("{set_up}\n{FUNCTIONS}\n{}", (lines.join("\n") + "\n").repeat(runs));
    let programs =
        [("/bin/rocecheck", &*context.program), ("/bin/ib_write_bw", &write?), ("/bin/ib_send_lat", &send?)];
    let printed = guest::run(&script, &programs, &[])?;
    let numbers: Option<Vec<f64>> =
        printed.lines().map(|line| line.trim().parse().ok().filter(|&n| n > 0.0)).collect();
    let numbers = numbers
        .filter(|all| all.len() == runs * lines.len())
        .ok_or(format!("the guest printed: {printed}"))?;
    Ok((0..lines.len())
        .map(|line| numbers.iter().copied().skip(line).step_by(lines.len()).collect())
        .collect())
}

pub fn write(context: &Context) -> Result<Vec<Figure>> {
    let lines = LOADS.map(|(size, qps, count)| {
        [
            format!("traffic rate --size {size} --qps {qps} --count {count} --window 128"),
            format!("perftest --size {size} --qp {qps} --iters {count} --tx-depth 128 --noPeak"),
        ]
    });
    let series = in_guest(context, lines.as_flattened())?;
    let figure = |((size, qps, _), pair): (&(u32, u32, u32), &[Vec<f64>])| {
        let what = format!("WRITE on rxe, {} KiB, {qps} QP{}", size / 1024, if *qps > 1 { "s" } else { "" });
        Figure::new(what, Unit::BitsPerSecond, &pair[0], Target::AtLeast(0.95))
            .beside("ib_write_bw", &pair[1])
    };
    Ok(LOADS.iter().zip(series.chunks(2)).map(figure).collect())
}

/// Four times the QPs may take a tenth more than four times as long, once what one QP takes is set aside.
pub fn many_qps(context: &Context) -> Result<Vec<Figure>> {
    let lines =
        [1, 256, 1024].map(|qps| format!("traffic set_up --qps {qps} --size 64 --count 1 --window 1"));
    let series = in_guest(context, &lines)?;
    let beyond_one =
        |line: usize| series[line].iter().zip(&series[0]).map(|(all, one)| all - one).collect::<Vec<_>>();
    let figure = Figure::new(
        "Setting up 1,024 pairs of QPs on rxe",
        Unit::Seconds,
        &beyond_one(2),
        Target::AtMost(4.4),
    );
    Ok(vec![figure.beside("256 pairs", &beyond_one(1))])
}

pub fn write_with_loss(context: &Context) -> Result<Vec<Figure>> {
    let lines = [
        "ports='p1 p2'; traffic rate --size 65536 --window 16 --count 1000 --ack-timeout 4ms --duration 200s",
        "client=rxe1 server=rxe2; perftest --size 65536 --tx-depth 16 --iters 1000 --qp-timeout 10 --noPeak",
    ];
    let series = on_bridge(
        context,
        2,
        &[bridge::reshape(1, "rate 1gbit"), bridge::reshape(2, "rate 1gbit loss 2%")].join("; "),
        &lines.map(String::from),
    )?;
    Ok(vec![
        Figure::new("WRITE on rxe with 2% loss", Unit::BitsPerSecond, &series[0], Target::AtLeast(0.95))
            .beside("ib_write_bw", &series[1]),
    ])
}

/// Each side has two processes that sleep until a completion comes, as the guest has one core.
pub fn latency(context: &Context) -> Result<Vec<Figure>> {
    let lines = [
        "ports='a:near b:far'; traffic median --via '' --program rocecheck --latency --count 1000",
        "round_trip --size 2 --iters 1000 --events",
    ];
    let series = in_guest(context, &lines.map(String::from))?;
    Ok(vec![
        Figure::new("Median round trip on rxe", Unit::Seconds, &series[0], Target::AtMost(1.05))
            .beside("ib_send_lat", &series[1]),
    ])
}

pub fn bad_port(context: &Context) -> Result<Vec<Figure>> {
    // The peer spins for all of its time, which the guest must work through.
    let once = &Context { runs: 1, ..context.clone() };
    let series = on_bridge(
        once,
        8,
        &bridge::reshape(3, "rate 4mbit"),
        &["seconds search", "seconds all_pairs"].map(String::from),
    )?;
    Ok(vec![
        Figure::new("Naming the slow port among 8", Unit::Seconds, &series[0], Target::AtMost(0.2))
            .beside("ib_write_bw over all pairs", &series[1]),
    ])
}
