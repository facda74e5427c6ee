//! Time that a process loses, and a wall clock that cannot be trusted.

use std::{
    env::consts::ARCH,
    fs,
    path::Path,
    thread::sleep,
    time::{Duration, Instant},
};

use rustix::process::Signal;

use crate::{
    cluster::LanCluster,
    harness::{
        CheckedSubscriber, DeliveryLog, LOG_TASKS, Lan, Launcher, LinePublisher, Machine, Pace,
        root_of,
    },
};

#[test]
fn a_process_suspended_for_a_minute_blames_nobody_rejoins_and_gets_what_it_missed() {
    for log in suspended_for_a_minute(LanCluster::new(4)) {
        assert_eq!(log.gaps(), []);
    }
}

#[test]
fn a_process_suspended_for_longer_than_retention_is_told_of_the_gap() {
    for log in suspended_for_a_minute(LanCluster::retaining(4, Duration::from_secs(15))) {
        assert!(log.flows["t"].missed > 0, "{log:#?}");
    }
}

/// Suspends a node, a member that subscribes and a guest that does. Returns the delivery logs of
/// those two.
fn suspended_for_a_minute(mut cluster: LanCluster) -> [DeliveryLog; 2] {
    // The topic's root, unless that is the subscriber.
    let node = root_of("t", &cluster.nodes);
    let awake = (node + 1) % 4;
    let machine = cluster.lan.machine();
    let member =
        CheckedSubscriber::start(&machine.launcher, &format!("t {}", cluster.member(&machine)));
    let mut sleepers = [member, cluster.subscriber(awake)];
    let (observer, publisher) = (cluster.subscriber(awake), cluster.publisher("t", awake));
    sleepers.iter().for_each(|sleeper| drop(sleeper.wait_for("t", 20)));

    cluster.nodes[node].signal(Signal::STOP);
    sleepers.iter_mut().for_each(|sleeper| sleeper.process.signal(Signal::STOP));
    sleep(Duration::from_secs(60));
    observer.catch_up(&publisher);
    assert!(cluster.peers("killed").contains(&cluster.nodes[node].id()));
    sleepers.iter_mut().for_each(|sleeper| sleeper.process.signal(Signal::CONT));
    cluster.nodes[node].signal(Signal::CONT);

    let woken = Instant::now();
    sleepers.iter().for_each(|sleeper| drop(sleeper.catch_up(&publisher)));
    cluster.wait_for_one_ring(&[&sleepers[0].process]);
    println!("suspended for 60 s: caught up and in the ring after {:.2?}", woken.elapsed());
    // These lines take longer than the doom time, so a false doom after waking would show.
    observer.wait_for("t", publisher.lines() + 60);
    let node = &cluster.nodes[node];
    assert!(
        node.peers("doomed").is_empty() && node.peers("killed").is_empty(),
        "{}",
        node.transcript()
    );
    let totals = [publisher.finish()];
    observer.close_lossless(&totals);
    sleepers.map(|sleeper| sleeper.close(&totals))
}

#[test]
fn nothing_happens_when_the_wall_clock_jumps() {
    let lan = Lan::new();
    let machines = [(); 3].map(|()| lan.machine());
    let launchers = machines.each_ref().map(with_a_fake_clock);
    let guest = |index: usize| format!("--open --join {}", machines[index].addr());
    let member = |index: usize| format!("{} --listen {}", guest(0), machines[index].addr());
    let nodes =
        [0, 1, 2].map(|index| launchers[index].start(&format!("node --json {}", member(index))));
    let subscriber = CheckedSubscriber::start(&launchers[0], &format!("t {}", guest(1)));
    let publisher = LinePublisher::start(&launchers[1], &guest(2), "t", Pace::LIGHT);
    subscriber.catch_up(&publisher);

    for years in [[2050, 1990, 2031], [1980, 2060, 2002]] {
        machines.iter().zip(years).for_each(|(machine, year)| set_clock(machine, year));
        // Their logs show that the jump has reached them.
        let processes = nodes.iter().zip(years);
        let clients = [(&subscriber.process, years[0]), (&publisher.process, years[1])];
        for (process, year) in processes.chain(clients) {
            let stamp = format!("{year}-06-01T");
            process.wait_until(&stamp, |now| now.notes().iter().any(|note| note.contains(&stamp)));
        }
        // A newcomer's handshake meets the clocks as they now are.
        launchers[2].run(&format!("send {} hi {}", nodes[0].id(), guest(1))).exits(0);
        subscriber.wait_for("t", publisher.lines() + 60);
    }
    let totals = [publisher.finish()];
    assert_eq!(totals[0].incomplete, 0);
    assert_eq!(subscriber.close_lossless(&totals).notices, []);
    for node in &nodes {
        assert!(node.peers("doomed").is_empty(), "{}", node.transcript());
    }
}

/// Processes read the wall clock from a file, and the monotonic one as ever. The engine's clock does not
/// go through libc, so a test in `clock/` shows that it is not the wall clock.
fn with_a_fake_clock(machine: &Machine) -> Launcher {
    let library = format!("/usr/lib/{ARCH}-linux-gnu/faketime/libfaketimeMT.so.1");
    assert!(Path::new(&library).exists(), "{library} is missing: install libfaketime");
    // The library leaves its shared memory behind when a process is killed.
    machine.launcher.shell("mount -t tmpfs none /dev/shm");
    set_clock(machine, 2030);
    machine.launcher.through(&[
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
    let printed = Launcher::default().shell(&format!(
        "PRINT_THE_CLOCK=1 unshare -r --time --boottime {SLEPT} --fork {} --exact {NAME} --nocapture",
        test.display()
    ));
    assert!(seconds(&printed) >= seconds(&now) + SLEPT, "{printed}");
}
