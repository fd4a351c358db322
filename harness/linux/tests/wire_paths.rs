//! Each path on a veth pair or on the stand-in verbs library, and the fallbacks between them.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;

use rdma_shim::{BINDINGS, monotonic_ns};
use rocecheck_frames::pfc::Pfc;
use rocecheck_frames::{Mac, Priority, Quanta};
use rocecheck_linux::wire::{
    BackupSender, Injector, Interface, LONGEST_STORM, OwnCore, PRIORITY, Path, Sniffer, SpareCore, Storm,
    run_in_real_time,
};
use rocecheck_testkit::{needs, stand_in, veth};
use rstest::rstest;
use veth::{FAR, NEAR};

static NEVER: AtomicBool = AtomicBool::new(false);

fn pause(quanta: u16) -> Vec<u8> {
    Pfc::pause(Priority::try_from(3).unwrap(), Quanta(quanta)).emit(Mac([2, 0, 0, 0, 0, 1]))
}

fn storm<'a>(frame: &'a [u8], release: &'a [u8]) -> Storm<'a> {
    let (every, length) = (Duration::from_micros(500), Duration::from_millis(50));
    Storm { frame, every, length, count: None, backup_times: true, release: Some(release) }
}

fn find(name: &str) -> Interface {
    Interface::find(name).unwrap()
}

fn listen(name: &str) -> Sniffer {
    Sniffer::open(&find(name), Path::TIMED, 128, &[]).unwrap()
}

/// The frames so far: whether each was sent, and its bytes.
fn heard(sniffer: &mut Sniffer) -> Vec<(bool, Vec<u8>)> {
    let mut frames = Vec::new();
    while sniffer.read(|frame| frames.push((frame.outgoing, frame.bytes.to_vec()))).unwrap() {}
    assert_eq!(sniffer.drops().unwrap(), 0);
    frames
}

/// Waits for `count` frames, which a busy kernel may deliver after the sender has returned.
fn await_frames(sniffer: &mut Sniffer, count: u64) -> Vec<Vec<u8>> {
    let mut frames = Vec::new();
    for _ in 0..1000 {
        frames.extend(heard(sniffer).into_iter().map(|(_, bytes)| bytes));
        if frames.len() as u64 >= count {
            break;
        }
        thread::sleep(Duration::from_millis(5));
    }
    frames
}

#[needs(namespace)]
#[test]
fn a_flood_by_socket() {
    veth::entered().then(|| arrives_whole_and_its_release_last(Path::Socket));
}

#[needs(namespace, xdp)]
#[test]
fn a_flood_by_xdp() {
    veth::entered().then(|| arrives_whole_and_its_release_last(Path::Xdp));
}

fn arrives_whole_and_its_release_last(path: Path) {
    let (frame, release, mut far) = (pause(9), pause(0), listen(FAR));
    let flood =
        Storm { every: Duration::ZERO, length: LONGEST_STORM, count: Some(200), ..storm(&frame, &release) };
    let held = flood.hold(&find(NEAR), &[path], &NEVER).unwrap();
    assert_eq!((held.choice.path, held.frames, held.backup_times), (path, 200, None));
    assert_eq!(await_frames(&mut far, 201), [vec![frame; 200], vec![release]].concat());
}

#[needs(namespace)]
#[test]
fn a_storm_ends_by_itself_and_owns_up_to_its_gaps() {
    if !veth::entered() {
        return;
    }
    let (frame, release, mut far) = (pause(9), pause(0), listen(FAR));
    let held = storm(&frame, &release).hold(&find(NEAR), Path::TIMED, &NEVER).unwrap();
    assert_eq!((held.choice.path, held.choice.passed_over[0].0), (Path::Socket, Path::RawQp));
    let frames = await_frames(&mut far, held.frames + 1);
    assert_eq!(frames, [vec![frame; held.frames as usize], vec![release]].concat());
    assert_eq!(held.times.len() as u64, held.frames);
    let worst = held.times.windows(2).map(|pair| pair[1] - pair[0]).max().unwrap_or(0);
    assert!(held.worst_gap >= Duration::from_nanos(worst) && !held.aborted, "{held:?}");
}

#[needs(namespace)]
#[test]
fn an_abort_ends_the_longest_storm_with_its_release() {
    if !veth::entered() {
        return;
    }
    let (frame, release, mut far, abort) = (pause(9), pause(0), listen(FAR), AtomicBool::new(false));
    let held = thread::scope(|scope| {
        scope.spawn(|| {
            while veth::arrived() == 0 {
                thread::yield_now();
            }
            abort.store(true, Relaxed);
        });
        Storm { length: LONGEST_STORM, ..storm(&frame, &release) }
            .hold(&find(NEAR), Path::TIMED, &abort)
            .unwrap()
    });
    assert!(held.aborted && held.elapsed < LONGEST_STORM);
    assert_eq!(await_frames(&mut far, held.frames + 1).last(), Some(&release));
}

#[needs(namespace)]
#[test]
fn a_link_that_goes_down_ends_a_storm() {
    if !veth::entered() {
        return;
    }
    let (frame, release) = (pause(9), pause(0));
    let error = thread::scope(|scope| {
        scope.spawn(|| {
            while veth::arrived() == 0 {
                thread::yield_now();
            }
            assert!(veth::configure("ip link set far down"));
        });
        Storm { length: LONGEST_STORM, ..storm(&frame, &release) }
            .hold(&find(NEAR), Path::TIMED, &NEVER)
            .unwrap_err()
    });
    assert!(error.to_string().contains("near has no link"), "{error}");
}

/// The first sender never sends here, as if its core had stalled.
#[needs(namespace, two_cores)]
#[test]
fn the_second_sender_steps_in_and_obeys_its_dismissal() {
    if !veth::entered() {
        return;
    }
    let core = SpareCore::set_aside().unwrap();
    let (backup_sender, mut far) = (BackupSender::new(monotonic_ns(), 500_000, u64::MAX), listen(FAR));
    let mut injector = Injector::open(&find(NEAR), Path::TIMED).unwrap();
    let (sent, dismissed) = thread::scope(|scope| {
        let second = scope.spawn(|| backup_sender.stand_by(&core, &mut injector, &pause(9)));
        let seen = await_frames(&mut far, 10).len();
        backup_sender.dismiss();
        let dismissed = monotonic_ns();
        assert!(seen >= 10);
        (second.join().unwrap().unwrap(), dismissed)
    });
    assert!(sent.frames >= 10 && sent.times.iter().all(|&at| at <= dismissed));
}

/// What is queued when a process dies still leaves, so it must be little, whatever the queue would hold.
#[needs(namespace, tbf)]
#[test]
fn a_slow_link_queues_less_than_a_seconds_worth() {
    if !veth::entered() {
        return;
    }
    assert!(veth::configure("tc qdisc add dev near root tbf rate 8bit burst 1600 limit 100000000"));
    let mut injector = Injector::open(&find(NEAR), &[Path::Socket]).unwrap();
    let taken: u32 = (0..1000).map(|_| injector.offer(&pause(9), 32).unwrap()).sum();
    // A megabit a second carries 1,488 such frames.
    assert!((1..1488).contains(&taken), "{taken}");
    assert!(injector.send(&pause(0)).unwrap_err().to_string().contains("near takes no frames"));
}

#[needs(namespace)]
#[test]
fn a_socket_capture_has_direction_length_and_the_hosts_clock() {
    if !veth::entered() {
        return;
    }
    let mut near = Sniffer::open(&find(NEAR), Path::TIMED, 20, &[Mac([2, 0, 0, 0, 0, 9])]).unwrap();
    let before = monotonic_ns();
    Injector::open(&find(NEAR), Path::TIMED).unwrap().send(&pause(9)).unwrap();
    let mut seen = Vec::new();
    near.read(|frame| seen.push((frame.outgoing, frame.len, frame.bytes.len(), frame.at))).unwrap();
    let [(true, 60, 20, at)] = seen[..] else { panic!("{seen:?}") };
    // The kernel stamps at the read until its stamping has started.
    assert!((before..monotonic_ns()).contains(&at), "{before} {at}");
}

#[needs(namespace)]
#[test]
fn a_group_is_joined_for_as_long_as_the_capture_lives() {
    if !veth::entered() {
        return;
    }
    let joined = || std::fs::read_to_string("/proc/net/dev_mcast").unwrap().contains("0180c2000001");
    let sniffer = Sniffer::open(&find(FAR), Path::TIMED, 20, &[rocecheck_frames::pfc::DESTINATION]).unwrap();
    assert!(joined());
    drop(sniffer);
    assert!(!joined());
}

#[rstest]
#[case::absent("nowhere", "no network interface")]
#[case::alias("lo:1", "no network interface")]
#[case::cut_at_a_nul("lo\0x", "no network interface")]
#[case::too_long("lo3456789012345678", "no network interface")]
fn a_name_that_is_no_interface_is_refused(#[case] name: &str, #[case] reason: &str) {
    assert!(Interface::find(name).err().unwrap().to_string().contains(reason));
}

#[test]
fn a_storm_beyond_the_ceiling_is_refused() {
    let (frame, length) = (pause(9), LONGEST_STORM + Duration::from_nanos(1));
    let error = Storm { length, ..storm(&frame, &frame) }.hold(&find("lo"), &[], &NEVER).unwrap_err();
    assert!(error.to_string().contains("600 s at most"), "{error}");
}

#[test]
fn raw_packet_qps_carry_a_storm_and_its_capture() {
    if !stand_in::entered(BINDINGS, "") {
        return;
    }
    let (frame, release, port) = (pause(9), pause(0), find("lo"));
    let mut sniffer = Sniffer::open(&port, &[Path::RawQp], 128, &[]).unwrap();
    let held = storm(&frame, &release).hold(&port, &[Path::RawQp], &NEVER).unwrap();
    let own = Pfc::default().emit(port.mac());
    Injector::open(&port, &[Path::RawQp]).unwrap().send(&own).unwrap();
    let expected = [vec![(false, frame); held.frames as usize], vec![(false, release), (true, own)]].concat();
    assert_eq!(heard(&mut sniffer), expected);
}

/// As in a trial, the sender preempts the reader on its core, at any point of a poll.
#[test]
fn a_sender_that_preempts_a_capture_loses_no_frame() {
    if !stand_in::entered(BINDINGS, "") {
        return;
    }
    let (_core, port, count) = (OwnCore::take(), find("lo"), 200);
    let mut sniffer = Sniffer::open(&port, &[Path::RawQp], 128, &[]).unwrap();
    let mut injector = Injector::open(&port, &[Path::RawQp]).unwrap();
    let _ = run_in_real_time(PRIORITY);
    let frames = thread::scope(|scope| {
        let reader = scope.spawn(|| {
            let (_, mut frames) = (run_in_real_time(1), Vec::new());
            while frames.len() < count {
                frames.extend(heard(&mut sniffer));
            }
            frames
        });
        for _ in 0..count {
            thread::sleep(Duration::from_micros(20));
            injector.send(&pause(9)).unwrap();
        }
        reader.join().unwrap()
    });
    assert_eq!(frames, vec![(false, pause(9)); count]);
}

#[needs(namespace)]
#[rstest]
#[case("", Path::RawQp, Path::RawQp, true, "")]
#[case("clock", Path::RawQp, Path::RawQp, false, "")]
#[case("rules", Path::RawQp, Path::Socket, true, "cannot sniff")]
#[case("steering", Path::Socket, Path::RawQp, true, "has no raw-packet QPs")]
#[case("privilege", Path::Socket, Path::Socket, true, "CAP_NET_RAW")]
fn each_hardware_path_has_its_fallback(
    #[case] lacks: &str,
    #[case] sends: Path,
    #[case] captures: Path,
    #[case] timestamps: bool,
    #[case] reason: &str,
) {
    if !veth::entered_with(|again| stand_in::load(again, BINDINGS, lacks).env("STAND_IN_NETDEV", NEAR)) {
        return;
    }
    let found = find(NEAR).probe();
    let (sender, capture) = (found.sends.unwrap(), found.captures.unwrap());
    assert_eq!((sender.path, capture.path, found.timestamps), (sends, captures, timestamps));
    assert!(format!("{sender} {capture}").contains(reason), "{sender} {capture}");
    assert_eq!(find(FAR).probe().sends.unwrap().path, Path::Socket);
}
