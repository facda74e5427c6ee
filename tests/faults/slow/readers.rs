//! Subscribers that keep reading, but slowly.

use std::{io::Read, thread, time::Duration};

use crate::harness::{CheckedSubscriber, Launcher, NetNamespace, Process, numbered_lines};

/// A `sub` whose output is read at this many bytes a second, until the process ends.
fn slow_subscriber(launcher: &Launcher, arguments: &str, rate: usize) -> Process {
    let (process, mut output) = Process::spawn_piped(launcher.command(&format!("sub {arguments}")));
    thread::spawn(move || {
        let mut tenth = vec![0; rate / 10];
        while output.read_exact(&mut tenth).is_ok() {
            thread::sleep(Duration::from_millis(100));
        }
    });
    process.ready()
}

#[test]
fn a_slow_reader_holds_no_other_back_while_retention_has_room() {
    let namespace = NetNamespace::new();
    let (launcher, relay) = (&namespace.launcher, namespace.launcher.members(1).remove(0));
    let join = format!("t --join {}", relay.addr());
    let _slow = slow_subscriber(launcher, &join, 80_000);
    let healthy = CheckedSubscriber::start(launcher, &join);
    let lines = numbered_lines("t", 3000, 10_000);
    let mut publisher = launcher.spawn(&format!("pub {join} --lines --timeout 3s")).feed(lines);
    // At the slow one's pace, this would take six minutes.
    assert_eq!(healthy.wait_for("t", 3000).notices, []);
    thread::sleep(Duration::from_secs(6));
    publisher.assert_running();
}

#[test]
fn publishers_that_wait_their_turn_at_a_slow_reader_do_not_time_out() {
    let namespace = NetNamespace::new();
    let (launcher, relay) = (&namespace.launcher, namespace.launcher.members(1).remove(0));
    let join = format!("t --join {}", relay.addr());
    let _slow = slow_subscriber(launcher, &join, 1_000_000);
    let line = format!("pub {join} --lines --timeout 3s");
    let publishers = [(); 20].map(|()| launcher.spawn(&line).feed(numbered_lines("t", 2, 500_000)));
    publishers.into_iter().for_each(|mut publisher| drop(publisher.finish().exits(0)));
}
