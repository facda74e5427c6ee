//! Time that a process loses, and a wall clock that cannot be trusted.

use std::{
    env::consts::ARCH,
    fs,
    path::Path,
    thread::sleep,
    time::{Duration, Instant},
};

use rustix::process::Signal;

use super::cluster::Cluster;
use crate::harness::{Book, Feed, Host, LOG_TASKS, Lan, Ledger, Machine, Pace, root_of};

#[test]
fn a_process_suspended_for_a_minute_blames_nobody_rejoins_and_gets_what_it_missed() {
    for book in suspended_for_a_minute(Cluster::new(4)) {
        assert_eq!(book.gaps(), []);
    }
}

#[test]
fn a_process_suspended_for_longer_than_retention_is_told_of_the_gap() {
    for book in suspended_for_a_minute(Cluster::retaining(4, Duration::from_secs(15))) {
        assert!(book.runs["t"].missed > 0, "{book:#?}");
    }
}

/// Suspends a node, a member that subscribes and a guest that does. Returns the books of those two.
fn suspended_for_a_minute(mut cluster: Cluster) -> [Book; 2] {
    // The topic's root, unless that is the subscriber.
    let node = root_of("t", &cluster.nodes);
    let awake = (node + 1) % 4;
    let machine = cluster.lan.machine();
    let member = Ledger::start(&machine.host, &format!("t {}", cluster.member(&machine)));
    let mut sleepers = [member, cluster.subscriber(awake)];
    let (witness, feed) = (cluster.subscriber(awake), cluster.feed("t", awake));
    sleepers.iter().for_each(|sleeper| drop(sleeper.wait_for("t", 20)));

    cluster.nodes[node].signal(Signal::STOP);
    sleepers.iter_mut().for_each(|sleeper| sleeper.subscriber.signal(Signal::STOP));
    sleep(Duration::from_secs(60));
    witness.catch_up(&feed);
    assert!(cluster.peers("killed").contains(&cluster.nodes[node].id()));
    sleepers.iter_mut().for_each(|sleeper| sleeper.subscriber.signal(Signal::CONT));
    cluster.nodes[node].signal(Signal::CONT);

    let woken = Instant::now();
    sleepers.iter().for_each(|sleeper| drop(sleeper.catch_up(&feed)));
    cluster.wait_for_one_ring(&[&sleepers[0].subscriber]);
    println!("suspended for 60 s: caught up and in the ring after {:.2?}", woken.elapsed());
    // A doom that it had begun on waking would have fallen by the time that these have come.
    witness.wait_for("t", feed.lines() + 60);
    let node = &cluster.nodes[node];
    assert!(
        node.peers("doomed").is_empty() && node.peers("killed").is_empty(),
        "{}",
        node.transcript()
    );
    let fed = [feed.finish()];
    witness.close_whole(&fed);
    sleepers.map(|sleeper| sleeper.close(&fed))
}

#[test]
fn nothing_happens_when_the_wall_clock_jumps() {
    let lan = Lan::new();
    let machines = [(); 3].map(|()| lan.machine());
    let hosts = machines.each_ref().map(with_a_false_clock);
    let guest = |index: usize| format!("--open --join {}", machines[index].addr());
    let member = |index: usize| format!("{} --listen {}", guest(0), machines[index].addr());
    let nodes =
        [0, 1, 2].map(|index| hosts[index].start(&format!("node --json {}", member(index))));
    let ledger = Ledger::start(&hosts[0], &format!("t {}", guest(1)));
    let feed = Feed::start(&hosts[1], &guest(2), "t", Pace::LIGHT);
    ledger.catch_up(&feed);

    for years in [[2050, 1990, 2031], [1980, 2060, 2002]] {
        machines.iter().zip(years).for_each(|(machine, year)| set_clock(machine, year));
        // Their logs show that the jump has reached them.
        let processes = nodes.iter().zip(years);
        let clients = [(&ledger.subscriber, years[0]), (&feed.publisher, years[1])];
        for (process, year) in processes.chain(clients) {
            let stamp = format!("{year}-06-01T");
            process.wait_until(&stamp, |now| now.notes().iter().any(|note| note.contains(&stamp)));
        }
        // A newcomer's handshake meets the clocks as they now are.
        hosts[2].run(&format!("send {} hi {}", nodes[0].id(), guest(1))).exits(0);
        ledger.wait_for("t", feed.lines() + 60);
    }
    let fed = [feed.finish()];
    assert_eq!(fed[0].incomplete, 0);
    assert_eq!(ledger.close_whole(&fed).notices, []);
    for node in &nodes {
        assert!(node.peers("doomed").is_empty(), "{}", node.transcript());
    }
}

/// Processes read the wall clock from a file, and the monotonic one as ever. The engine's clock does not
/// go through libc, so a test in `clock/` shows that it is not the wall clock.
fn with_a_false_clock(machine: &Machine) -> Host {
    let library = format!("/usr/lib/{ARCH}-linux-gnu/faketime/libfaketimeMT.so.1");
    assert!(Path::new(&library).exists(), "{library} is missing: install libfaketime");
    // The library leaves its shared memory behind when a process is killed.
    machine.host.shell("mount -t tmpfs none /dev/shm");
    set_clock(machine, 2030);
    machine.host.through(&[
        "env",
        &format!("LD_PRELOAD={library}"),
        &format!("FAKETIME_TIMESTAMP_FILE={}", machine.path("clock")),
        "FAKETIME_NO_CACHE=1",
        "FAKETIME_DONT_FAKE_MONOTONIC=1",
        LOG_TASKS,
    ])
}

fn set_clock(machine: &Machine, year: u32) {
    let next = machine.file("next-clock", &format!("@{year}-06-01 12:00:00\n"));
    fs::rename(next, machine.path("clock")).unwrap();
}

/// The preloaded library of the sleep tests cannot tell this, since the clock is not read through libc.
#[test]
fn the_clock_is_the_one_that_counts_sleep() {
    const NAME: &str = "waiting::time::the_clock_is_the_one_that_counts_sleep";
    const SLEPT: u64 = 500_000_000;
    let seconds = |reading: &str| -> u64 {
        let digits = reading.split_once("Instant(").unwrap().1;
        digits.split(['.', 's']).next().unwrap().parse().unwrap()
    };
    let now = format!("{:?}", rootcast_clock::Instant::now());
    if std::env::var_os("PRINT_THE_CLOCK").is_some() {
        return println!("{now}");
    }
    // This test again, in a time namespace in which only CLOCK_BOOTTIME is ahead.
    let test = std::env::current_exe().unwrap();
    let printed = Host::default().shell(&format!(
        "PRINT_THE_CLOCK=1 unshare -r --time --boottime {SLEPT} --fork {} --exact {NAME} --nocapture",
        test.display()
    ));
    assert!(seconds(&printed) >= seconds(&now) + SLEPT, "{printed}");
}
