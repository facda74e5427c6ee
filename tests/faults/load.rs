//! Flows at full speed into something slower: a subscriber, the network, or the processor.

use std::{
    hint,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread,
    time::{Duration, Instant},
};

use rustix::process::Signal;

use crate::{
    harness::{CheckedSubscriber, Lan, LinePublisher, MIB, NetNamespace, Pace},
    strict_subscriber::StrictSubscriber,
};

#[test]
fn a_stopped_subscriber_costs_the_others_a_bounded_wait_and_bounded_memory() {
    held_up_under_five_times_retention(|subscriber, held| {
        subscriber.process.signal(if held { Signal::STOP } else { Signal::CONT });
    });
}

#[test]
fn a_subscriber_that_stops_reading_costs_the_others_a_bounded_wait_and_bounded_memory() {
    held_up_under_five_times_retention(|subscriber, held| subscriber.pause(held));
}

fn held_up_under_five_times_retention(hold: impl Fn(&mut CheckedSubscriber, bool)) {
    let namespace = NetNamespace::new();
    let launcher = &namespace.launcher;
    let members = launcher.members(3);
    let guest = format!("t --join {}", members[0].addr());
    let member = format!("{guest} --listen 127.0.0.1:0");
    let others = [&guest, &member].map(|arguments| StrictSubscriber::start(launcher, arguments));
    let mut sleeper = CheckedSubscriber::start(launcher, &member);
    let publisher = LinePublisher::through(launcher, &members[1], "t", Pace::FULL_SPEED);
    sleeper.wait_for("t", 1000);

    hold(&mut sleeper, true);
    let start = publisher.lines();
    for budgets in 1..=5 {
        others
            .iter()
            .for_each(|subscriber| subscriber.wait_for("t", start + budgets * Pace::BUDGET));
    }
    hold(&mut sleeper, false);
    sleeper.catch_up(&publisher);

    let processes = members.iter().chain(others.iter().map(|subscriber| &subscriber.process));
    let processes = processes.chain([&sleeper.process, &publisher.process]);
    let peaks = Vec::from_iter(processes.map(|process| process.peak_resident_bytes() / MIB));
    let totals = [publisher.finish()];
    let silence = others.map(|subscriber| subscriber.finish(&totals)).into_iter().max().unwrap();
    let (log, wait) = (sleeper.close(&totals), totals[0].longest_wait);
    let (missed, gaps) = (log.flows["t"].missed, log.gaps().len());
    println!(
        "longest silence {silence:.2?}, longest wait to publish {wait:.2?}, peaks {peaks:?} MiB, \
         {missed} missed in {gaps} gaps"
    );
    assert!(silence.max(wait) <= Duration::from_secs(7));
    assert!(peaks.iter().all(|peak| *peak < 200));
    assert!(missed > 3 * Pace::BUDGET, "{log:#?}");
}

#[test]
fn a_publisher_that_is_faster_than_the_network_waits_and_its_memory_is_flat() {
    let lan = Lan::new();
    let (far, near) = (lan.machine(), lan.machine());
    lan.throttle(&far, 100);
    let member = far.launcher.start(&format!("node --json --open --listen {}", far.addr()));
    let guest = format!("--open --join {}", far.addr());
    let subscriber = StrictSubscriber::start(&far.launcher, &format!("t {guest}"));
    let publisher = LinePublisher::start(&near.launcher, &guest, "t", Pace::FULL_SPEED);

    let start = Instant::now();
    let samples = Vec::from_iter((1..=10).map(|quarters| {
        subscriber.wait_for("t", quarters * Pace::BUDGET / 4);
        (publisher.lines() - subscriber.lines("t"), publisher.process.resident_bytes() / MIB)
    }));
    let megabits = subscriber.lines("t") as f64 * 8192e-6 / start.elapsed().as_secs_f64();
    let (leads, memory): (Vec<_>, Vec<_>) = samples.into_iter().unzip();
    let lead = leads.into_iter().max().unwrap();
    println!("{megabits:.0} Mbit/s, at most {} MiB ahead, memory {memory:?} MiB", lead / 1024);
    assert!(lead < Pace::BUDGET / 16);
    // Retention is full by the fifth sample, and more than another budget passes through after it.
    assert!(memory[9] <= memory[4] + 16 && memory[9] < 200);

    let totals = [publisher.finish()];
    assert_eq!((totals[0].incomplete, member.peers("killed")), (0, vec![]));
    subscriber.finish(&totals);
}

#[test]
fn no_live_peer_is_killed_while_every_core_is_saturated() {
    let namespace = NetNamespace::new();
    let launcher = &namespace.launcher;
    let members = launcher.members(8);
    let subscribers = StrictSubscriber::on_each(launcher, &members[..4], "t");
    let publisher = LinePublisher::through(launcher, &members[4], "t", Pace::FULL_SPEED);
    subscribers.iter().for_each(|subscriber| subscriber.wait_for("t", 1));

    let (busy, cores) = (Arc::new(AtomicBool::new(true)), thread::available_parallelism().unwrap());
    for _ in 0..16 * cores.get() {
        let busy = busy.clone();
        thread::spawn(move || {
            while busy.load(Relaxed) {
                hint::spin_loop();
            }
        });
    }
    // Twice the time after which a silent peer is killed.
    thread::sleep(Duration::from_secs(20));
    busy.store(false, Relaxed);

    let totals = [publisher.finish()];
    let count = |kind| members.iter().map(|member| member.peers(kind).len()).sum::<usize>();
    let (doomed, killed) = (count("doomed"), count("killed"));
    let silence =
        subscribers.into_iter().map(|subscriber| subscriber.finish(&totals)).max().unwrap();
    println!("{doomed} dooms, {} messages, longest silence {silence:.2?}", totals[0].lines);
    assert_eq!(killed, 0);
}
