//! Streams at full speed into something slower: a subscriber, the network, or the processor.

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
    audit::Audit,
    harness::{Feed, Lan, Ledger, MIB, Namespace, Pace, Process},
};

#[test]
fn a_stopped_subscriber_costs_the_others_a_bounded_wait_and_bounded_memory() {
    held_up_under_five_times_retention(|ledger, held| {
        ledger.subscriber.signal(if held { Signal::STOP } else { Signal::CONT });
    });
}

#[test]
fn a_subscriber_that_stops_reading_costs_the_others_a_bounded_wait_and_bounded_memory() {
    held_up_under_five_times_retention(|ledger, held| ledger.pause(held));
}

fn held_up_under_five_times_retention(hold: impl Fn(&mut Ledger, bool)) {
    let namespace = Namespace::new();
    let host = &namespace.host;
    let members = host.members(3);
    let guest = format!("t --join {}", members[0].addr());
    let member = format!("{guest} --listen 127.0.0.1:0");
    let others = [&guest, &member].map(|arguments| Audit::start(host, arguments));
    let mut sleeper = Ledger::start(host, &member);
    let feed = Feed::through(host, &members[1], "t", Pace::FLAT_OUT);
    sleeper.wait_for("t", 1000);

    hold(&mut sleeper, true);
    let start = feed.lines();
    for budgets in 1..=5 {
        others.iter().for_each(|audit| audit.wait_for("t", start + budgets * Pace::BUDGET));
    }
    hold(&mut sleeper, false);
    sleeper.catch_up(&feed);

    let processes = members.iter().chain(others.iter().map(|audit| &audit.subscriber));
    let processes = processes.chain([&sleeper.subscriber, &feed.publisher]);
    let peaks = Vec::from_iter(processes.map(|process| process.peak_resident_bytes() / MIB));
    let fed = [feed.finish()];
    let silence = others.map(|audit| audit.finish(&fed)).into_iter().max().unwrap();
    let (book, wait) = (sleeper.close(&fed), fed[0].longest_wait);
    let (missed, gaps) = (book.runs["t"].missed, book.gaps().len());
    println!(
        "longest silence {silence:.2?}, longest wait to publish {wait:.2?}, peaks {peaks:?} MiB, \
         {missed} missed in {gaps} gaps"
    );
    assert!(silence.max(wait) <= Duration::from_secs(7));
    assert!(peaks.iter().all(|peak| *peak < 200));
    assert!(missed > 3 * Pace::BUDGET, "{book:#?}");
}

#[test]
fn a_publisher_that_is_faster_than_the_network_waits_and_its_memory_is_flat() {
    let lan = Lan::new();
    let (far, near) = (lan.machine(), lan.machine());
    lan.throttle(&far, 100);
    let member = far.host.start(&format!("node --json --open --listen {}", far.addr()));
    let guest = format!("--open --join {}", far.addr());
    let audit = Audit::start(&far.host, &format!("t {guest}"));
    let feed = Feed::start(&near.host, &guest, "t", Pace::FLAT_OUT);

    let start = Instant::now();
    let samples = Vec::from_iter((1..=10).map(|eighths| {
        audit.wait_for("t", eighths * Pace::BUDGET / 8);
        (feed.lines() - audit.lines("t"), feed.publisher.resident_bytes() / MIB)
    }));
    let megabits = audit.lines("t") as f64 * 8192e-6 / start.elapsed().as_secs_f64();
    let (leads, memory): (Vec<_>, Vec<_>) = samples.into_iter().unzip();
    let lead = leads.into_iter().max().unwrap();
    println!("{megabits:.0} Mbit/s, at most {} MiB ahead, memory {memory:?} MiB", lead / 1024);
    assert!((Pace::BUDGET / 2..Pace::BUDGET * 9 / 8).contains(&lead));
    // Between the second sample and the last, a whole budget has passed through.
    assert!(memory[9] <= memory[1] + 16 && memory[9] < 200);

    let fed = [feed.finish()];
    assert_eq!((fed[0].incomplete, member.peers("killed")), (0, vec![]));
    audit.finish(&fed);
}

#[test]
fn no_live_peer_is_killed_while_every_core_is_saturated() {
    let namespace = Namespace::new();
    let host = &namespace.host;
    let members = host.members(8);
    let subscribe = |member: &Process| Audit::start(host, &format!("t --join {}", member.addr()));
    let audits = Vec::from_iter(members[..4].iter().map(subscribe));
    let feed = Feed::through(host, &members[4], "t", Pace::FLAT_OUT);
    audits.iter().for_each(|audit| audit.wait_for("t", 1));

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

    let fed = [feed.finish()];
    let count = |kind| members.iter().map(|member| member.peers(kind).len()).sum::<usize>();
    let (doomed, killed) = (count("doomed"), count("killed"));
    let silence = audits.into_iter().map(|audit| audit.finish(&fed)).max().unwrap();
    println!("{doomed} dooms, {} messages, longest silence {silence:.2?}", fed[0].lines);
    assert_eq!(killed, 0);
}
