//! Peers that freeze or die: what `node` reports about them, and that a flow outlives its root.
//!
//! Times are printed and not asserted, since they hold only on a machine that is not overloaded.

use std::{io::Write, time::Instant};

use rustix::process::Signal;
use serde_json::json;

use crate::{
    harness::{Launcher, root_of},
    numbers,
    workdir::WorkDir,
};

#[test]
fn the_demo_crashes_a_root_and_loses_nothing() {
    let demo = Launcher::default().run("demo --json").exits(0);
    assert!(demo.notes().iter().any(|note| note.contains("CRASHED")), "{demo}");
    let counts = demo.json().remove(0);
    for (key, count) in [("published", 3000), ("expected", 18_000), ("delivered", 18_000)] {
        assert_eq!(counts[key], count, "{demo}");
    }
    for key in ["lost", "duplicates", "out_of_order", "gaps"] {
        assert_eq!(counts[key], 0, "{demo}");
    }
}

#[test]
fn a_stopped_peer_is_doomed_and_then_pardoned() {
    let mut members = Launcher::default().members(2);
    let event = |kind| members[1].peer_event(kind);
    let [joined, doomed, pardoned] = ["joined", "doomed", "pardoned"].map(event);
    members[0].wait_for_json(&joined);

    let stopped = Instant::now();
    members[1].signal(Signal::STOP);
    members[0].wait_for_json(&doomed);
    println!("doomed after {:.2?}", stopped.elapsed());
    members[1].signal(Signal::CONT);
    members[0].wait_for_json(&pardoned);
    assert_eq!(members[0].transcript().json(), [joined, doomed, pardoned]);
}

#[test]
fn a_crashed_peer_is_killed_and_a_send_to_it_is_code_4() {
    // A kill time of 3 s. The tests in `tests/faults` wait for the default one.
    let dir = WorkDir::new();
    dir.write("quick.toml", "node.fatal_lost_messages = 3");
    let config = format!("ROOTCAST_CONFIG={}", dir.path("quick.toml").display());
    let launcher = Launcher::default().through(&["env", &config]);
    let mut members = launcher.members(3);
    let victim = members[2].id();
    let crashed = Instant::now();
    members[2].crash();
    for survivor in &members[..2] {
        survivor.wait_for_json(&members[2].peer_event("killed"));
    }
    println!("killed after {:.2?}", crashed.elapsed());
    launcher.run(&format!("send {victim} hi --join {}", members[0].addr())).fails(4, &victim);
}

#[test]
fn a_subscriber_says_when_it_is_detached_and_when_it_is_back() {
    let launcher = Launcher::default();
    let mut member = launcher.members(1).remove(0);
    let plain = launcher.start(&format!("sub t --join {}", member.addr()));
    let json = launcher.start(&format!("sub t --json --join {}", member.addr()));
    for (signal, state) in [(Signal::STOP, "detached"), (Signal::CONT, "attached")] {
        member.signal(signal);
        plain.wait_for_note(state);
        json.wait_for_json(&json!({"type": state}));
    }
    launcher.run(&format!("pub t back --expect 2 --join {}", member.addr())).exits(0);
    plain.wait_for_lines(1);
    assert_eq!(plain.transcript().text(), "back\n");
}

#[test]
fn a_flow_outlives_its_root_and_the_receipts_report_the_lost_subscriber() {
    let launcher = Launcher::default();
    let mut subscribers = vec![launcher.start("sub t --listen 127.0.0.1:0")];
    let member = format!("sub t --listen 127.0.0.1:0 --join {}", subscribers[0].addr());
    subscribers.extend((1..5).map(|_| launcher.start(&member)));
    let mut root = subscribers.remove(root_of("t", &subscribers));
    subscribers.push(launcher.start(&format!("sub t --join {}", root.addr())));
    let mut publisher =
        launcher.spawn(&format!("pub t --lines --json --join {}", subscribers[0].addr()));
    let mut input = publisher.stdin();

    input.write_all(numbers(0..1000).as_bytes()).unwrap();
    subscribers.iter().for_each(|subscriber| subscriber.wait_for_lines(1000));
    input.write_all(numbers(1000..20_000).as_bytes()).unwrap();
    root.crash();
    input.write_all(numbers(20_000..30_000).as_bytes()).unwrap();
    drop(input);

    for subscriber in &subscribers {
        subscriber.wait_for_lines(30_000);
    }
    let totals = publisher.finish().fails(5, "unconfirmed").json().remove(0);
    assert_eq!((&totals["published"], &totals["no_subscribers"]), (&json!(30_000), &json!(0)));
    for mut subscriber in subscribers.into_iter().rev() {
        let ended = subscriber.terminate().exits(0);
        assert!(ended.text() == numbers(0..30_000), "not once and in order\n{ended}");
        assert!(!ended.notes().iter().any(|note| note.starts_with("gap")), "{ended}");
    }
}
