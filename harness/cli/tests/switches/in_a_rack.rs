//! What a rack asks of adapters: the counters of uplinks, and one reading for many ports that are tested at once.

use std::sync::Barrier;
use std::time::Duration;
use std::{fs, thread};

use rocecheck_controller::switch::Adapter;
use rocecheck_controller::{CancellationToken, Controller, Intent};
use rocecheck_core::{BitRate, Testbed};
use rocecheck_devices::switch::{Access, System};
use rocecheck_labfile::LabFile;
use rocecheck_model::ModelTestbed;
use rocecheck_model::reference::{Behaviour, Overrides};
use rocecheck_testkit::needs;
use tempfile::TempDir;

use crate::redis::{COUNTERS_DB, Redis};
use crate::support::shell;

/// Has Ethernet4 count so many packets sent on the lossless queue, and received.
fn count(switch: &mut Redis, sent: &str, received: &str) {
    switch.set(COUNTERS_DB, "COUNTERS_PORT_NAME_MAP", &[("Ethernet4", "oid:0x1")]);
    switch.set(
        COUNTERS_DB,
        "COUNTERS_QUEUE_NAME_MAP",
        &[("Ethernet4:3", "oid:0x3"), ("Ethernet4:0", "oid:0x4")],
    );
    switch.set(COUNTERS_DB, "COUNTERS:oid:0x1", &[("SAI_PORT_STAT_IF_IN_UCAST_PKTS", received)]);
    switch.set(COUNTERS_DB, "COUNTERS:oid:0x3", &[("SAI_QUEUE_STAT_PACKETS", sent)]);
    switch.set(COUNTERS_DB, "COUNTERS:oid:0x4", &[("SAI_QUEUE_STAT_PACKETS", "99999")]);
}

#[needs(redis)]
#[test]
fn both_ends_of_an_uplink_are_read_afresh_and_a_lost_switch_counts_nothing() {
    let (mut leaf, mut spine) = (Redis::with_example(), Redis::with_example());
    let switch = |name: &str, redis: &Redis| {
        format!(
            "[[switch]]\nname = '{name}'\nsystem = 'sonic'\npoll = '10ms'\nurl = '{}'\n",
            redis.by_url().url.unwrap()
        )
    };
    let text = format!(
        "format = 1\n[[host]]\nname = 'h'\ncommand = ['false']\n[[port]]\nname = 'p'\nhost = 'h'\ninterface = 'eth1'\n{}{}\
         [[cable]]\nends = ['p', 'leaf:Ethernet0']\n[[cable]]\nends = ['leaf:Ethernet4', 'spine:Ethernet4']",
        switch("leaf", &leaf),
        switch("spine", &spine)
    );
    let file = LabFile::parse("lab.toml", text.as_bytes()).unwrap();
    let model =
        ModelTestbed::of_file(&file, Behaviour::new(BitRate::gbps(100), &Overrides::default()).unwrap(), 0)
            .unwrap();
    let controller =
        Controller::connect(file, Intent::Look { force: false }, None, CancellationToken::new()).unwrap();
    let mut session = controller.open(&model.lab().devices[0]).unwrap();
    let mut counted = || session.uplinks().remove(0).map(|end| (end.sent, end.received));

    count(&mut leaf, "10", "20");
    count(&mut spine, "30", "40");
    assert_eq!(counted(), [(Some(10), Some(20)), (Some(30), Some(40))]);
    count(&mut leaf, "138", "148");
    spine.call(&["CONFIG", "SET", "requirepass", "changed"]);
    assert_eq!(counted(), [(Some(138), Some(148)), (None, None)]);
}

/// Each reading of this switch begins with a line in `log`, and goes on once there is a file `go`.
#[needs(redis)]
#[test]
fn those_who_wait_for_a_switch_share_its_next_reading_and_never_get_an_older_one() {
    let (mut redis, folder) = (Redis::with_example(), TempDir::new().unwrap());
    let script = format!(
        r#"cd "$0"; [ "$1" = redis-cli ] || exit; shift; echo >>log; until [ -e go ]; do sleep 0.01; done; exec redis-cli -s {}/socket "$@""#,
        redis.folder.path().display()
    );
    let adapter = Adapter::new(
        "leaf",
        Access { shell: Some(shell(&script, folder.path())), ..Access::new(System::Sonic) },
    );
    let read = || adapter.clone().refresh(&["Ethernet4".into()]).unwrap().at;
    count(&mut redis, "1", "1");
    let all_ask = Barrier::new(9);
    let (first, mut others) = thread::scope(|scope| {
        let first = scope.spawn(read);
        while !folder.path().join("log").exists() {
            thread::sleep(Duration::from_millis(5));
        }
        let ask = || {
            all_ask.wait();
            read()
        };
        let others = [(); 8].map(|()| scope.spawn(ask));
        all_ask.wait();
        fs::write(folder.path().join("go"), "").unwrap();
        (first.join().unwrap(), Vec::from(others.map(|other| other.join().unwrap())))
    });
    assert!(others.iter().all(|at| *at > first && *at < read()));
    others.sort_by(|a, b| a.partial_cmp(b).unwrap());
    others.dedup();
    assert!(others.len() < 8, "{others:?}");
}
