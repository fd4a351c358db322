//! `traffic` between two rxe devices.

use serde_json::Value;

use crate::{PROGRAM, TARGET, rxe};

#[test]
fn traffic_has_its_class_and_its_pace_and_a_dead_path_shows() {
    let script = format!(
        r#"
        step() {{ rocecheck "$@"; echo "@ $?"; }}
        count() {{ tc -s filter show dev $1 ingress | grep -o '[0-9]* pkt' | head -n 1; echo '@ 0'; }}
        for port in near far; do
          tc qdisc add dev $port ingress
          tc filter add dev $port ingress protocol ip u32 match ip dsfield 0xa1 0xff \
            action mirred egress mirror dev lo
        done
        step traffic near far --dscp 40 --ecn ect1 --qps 3 --size 2KiB --count 10 --format json
        count far; count near
        step traffic near far --operation send --size 1000 --rate 1M --qps 2 --duration 800ms --format json
        step traffic far near --operation read --count 2 --duration 100ms
        step traffic near there:far --via '' --count 1 --size 64 --duration 100ms --format json
        rocecheck traffic near far --count 1 --size 64 --duration 5s >/dev/null & sleep 3
        step inject cnp near {TARGET} --qp 1 --count 1
        wait
        ip neighbour replace 192.0.2.2 lladdr 02:00:00:00:00:09 dev near
        step traffic near far --count 1 --duration 100ms
        "#
    );
    let printed = rxe::run(&script, &[PROGRAM.as_ref()]).unwrap();
    let mut steps = vec![(String::new(), "")];
    for line in printed.lines() {
        let (text, code) = steps.last_mut().unwrap();
        match line.strip_prefix("@ ") {
            Some(ended) => {
                *code = ended;
                steps.push(Default::default());
            }
            None => *text += &format!("{line}\n"),
        }
    }
    println!("{printed}");
    let codes: Vec<_> = steps.iter().map(|step| step.1).collect();
    assert_eq!(codes, ["0", "0", "0", "0", "0", "0", "2", "1", ""]);
    let json = |step: usize| serde_json::from_str::<Value>(&steps[step].0).unwrap();

    assert_eq!((&json(0)["messages"], &json(0)["traffic_class"]), (&30.into(), &0xa1.into()));
    // Two packets and one ACK for each message, as the kernel counted them by their class.
    assert_eq!((steps[1].0.trim(), steps[2].0.trim()), ("60 pkt", "30 pkt"));
    assert_eq!((&json(3)["messages"], &json(3)["rate"]), (&100.into(), &1e6.into()));
    assert!(steps[4].0.contains("READs of 65536 bytes") && steps[4].0.contains("2 messages"));
    assert_eq!(json(5)["to"], "there:far");
    assert!(steps[6].0.contains("locked"));
    assert!(steps[7].0.contains("1 of 1 QPs completed nothing"));
}
