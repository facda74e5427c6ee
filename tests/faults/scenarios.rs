//! Each scenario runs in a namespace of its own, so that nothing else can meet its cluster.

use std::{collections::BTreeSet, time::Duration};

use rustix::process::Signal;
use serde_json::json;

use crate::{
    harness::{LinePublisher, NetNamespace, Pace, Process, PublishTotals, root_of},
    strict_subscriber::StrictSubscriber,
};

const STEADY: Pace = Pace { line_bytes: 200, interval: Duration::from_millis(5) };

#[test]
fn fourteen_of_thirty_four_members_crash_at_once() {
    let namespace = NetNamespace::new();
    let launcher = &namespace.launcher;
    let mut members = launcher.members(34);
    let topics = ["t0", "t1", "t2", "t3", "t4", "t5"];
    // Of the 18 guests, 12 subscribe through members 0 to 11, and 6 publish through 12 to 17.
    let subscribers = StrictSubscriber::on_each(launcher, &members[..12], &topics.join(" "));
    let publisher =
        |(topic, member): (&&str, _)| LinePublisher::through(launcher, member, topic, STEADY);
    let publishers: Vec<_> = topics.iter().zip(&members[12..]).map(publisher).collect();
    wait_for_more(&publishers, &subscribers, 200);

    let roots = topics.map(|topic| root_of(topic, &members));
    crash_fourteen(&mut members, roots.into_iter().chain([0, 1, 2, 3, 12, 13, 14]));

    wait_for_more(&publishers, &subscribers, 1500);
    conclude(publishers, subscribers);
}

/// How far a publisher gets during the repair depends on which nodes have crashed, and a quick repair
/// does not fill the default budget. So this one has a budget that any repair fills.
#[test]
fn a_crash_at_full_speed_makes_publishing_wait_and_loses_nothing() {
    const BUDGET: u64 = 8 * 1024;
    let namespace = NetNamespace::new();
    let launcher = &namespace.launcher;
    let mut members = launcher.members(34);
    let subscribers = StrictSubscriber::on_each(launcher, &members[..17], "t");
    let config = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&config, format!("node.retention_bytes = '{BUDGET}KiB'")).unwrap();
    let flags = format!("--config {} --join {}", config.path().display(), members[17].addr());
    let publishers = vec![LinePublisher::start(launcher, &flags, "t", Pace::FULL_SPEED)];
    wait_for_more(&publishers, &subscribers, 2 * BUDGET);

    let chosen = [root_of("t", &members), 0, 1, 2, 3, 4, 5, 17];
    crash_fourteen(&mut members, chosen);

    // The input is endless, so only waiting keeps the publisher within a budget of its subscribers.
    let (end, mut lead) = (publishers[0].lines() + 4 * BUDGET, 0);
    let slowest = || subscribers.iter().map(|subscriber| subscriber.lines("t")).min().unwrap();
    while slowest() < end {
        let next = slowest() + 1;
        subscribers.iter().for_each(|subscriber| subscriber.wait_for("t", next));
        lead = lead.max(publishers[0].lines().saturating_sub(slowest()));
    }
    println!("the publisher was at most {} MiB ahead", lead / 1024);
    // Beyond the budget lie only the subscription's queue and the pipes.
    assert!((BUDGET / 2..BUDGET * 3 / 2).contains(&lead), "{lead} lines ahead");
    conclude(publishers, subscribers);
}

#[test]
fn a_fifth_of_all_packets_are_dropped_and_the_root_crashes() {
    let namespace = NetNamespace::new();
    namespace.drop_udp(20);
    let launcher = &namespace.launcher;
    let mut members = launcher.members(10);
    let mut root = members.remove(root_of("t", &members));
    let mut subscribers = StrictSubscriber::on_each(launcher, &members[..4], "t");
    subscribers.push(StrictSubscriber::start(launcher, &format!("t --join {}", root.addr())));
    let publishers = vec![LinePublisher::through(launcher, &members[4], "t", STEADY)];
    wait_for_more(&publishers, &subscribers, 600);

    root.crash();
    wait_for_more(&publishers, &subscribers, 1500);
    assert_eq!(conclude(publishers, subscribers), 0, "the root had no subscription");

    let (dropped, seen) = namespace.losses();
    println!("{dropped} of {seen} packets were dropped");
    assert!((17..23).contains(&(100 * dropped / seen)));
}

#[test]
fn a_subscriber_that_slept_through_more_than_is_retained_is_told_of_the_gap() {
    let namespace = NetNamespace::new();
    let launcher = &namespace.launcher;
    let members = launcher.members(3);
    let subscribers = StrictSubscriber::on_each(launcher, &members[..1], "t");
    let mut sleepers = ["", "--json"].map(|form| {
        let sleeper =
            launcher.start(&format!("sub t --count 1000000 {form} --join {}", members[1].addr()));
        (sleeper, form)
    });
    let publishers = vec![LinePublisher::through(launcher, &members[2], "t", Pace::FULL_SPEED)];
    for (sleeper, _) in &mut sleepers {
        sleeper.wait_for_lines(1);
        sleeper.signal(Signal::STOP);
    }
    wait_for_more(&publishers, &subscribers, 3 * Pace::BUDGET);

    for (sleeper, form) in &mut sleepers {
        sleeper.signal(Signal::CONT);
        let ended = sleeper.finish().fails(5, "met a gap");
        if form.is_empty() {
            assert!(ended.notes().iter().any(|note| note.starts_with("gap publisher=")), "{ended}");
        } else {
            let printed = ended.json();
            let (publisher, gap) = (&printed[0]["publisher"], printed.last().unwrap());
            let missed = gap["missed"].as_u64().filter(|&missed| missed > Pace::BUDGET);
            assert!(missed.is_some(), "{gap}");
            assert_eq!(*gap, json!({"type": "gap", "publisher": publisher, "missed": missed}));
        }
    }
    conclude(publishers, subscribers);
}

#[test]
fn commands_meet_on_the_default_port_with_no_flags() {
    for server in ["cluster 3", "node"] {
        let namespace = NetNamespace::new();
        let launcher = &namespace.launcher;
        launcher.run("pub t hi --timeout 300ms").fails(3, "127.0.0.1:7420");
        let server = launcher.start(server);
        assert_eq!(server.addr(), "127.0.0.1:7420");
        let mut subscriber = launcher.start("sub t --count 1");
        launcher.run("pub t hi").exits(0);
        assert_eq!(subscriber.finish().exits(0).text(), "hi\n");
    }
}

#[test]
fn open_allows_a_wildcard_address_except_for_a_cluster() {
    let namespace = NetNamespace::new();
    let launcher = &namespace.launcher;
    launcher.run("cluster 2 --listen 0.0.0.0:0 --open").fails(2, "wildcard");
    let member = launcher.start("node --listen 0.0.0.0:7420 --open");
    launcher.run(&format!("send {} hi", member.id())).exits(0);
}

/// Waits until every subscriber has all that was written so far, and `lines` more from each publisher.
#[track_caller]
fn wait_for_more(publishers: &[LinePublisher], subscribers: &[StrictSubscriber], lines: u64) {
    let targets: Vec<_> =
        publishers.iter().map(|publisher| (&publisher.name, publisher.lines() + lines)).collect();
    for (topic, target) in targets {
        for subscriber in subscribers {
            subscriber.wait_for(topic, target);
        }
    }
}

/// Kills the chosen members, and as many that host no guest as makes fourteen.
fn crash_fourteen(members: &mut [Process], chosen: impl IntoIterator<Item = usize>) {
    let mut victims = BTreeSet::from_iter(chosen);
    for bystander in 18..34 {
        if victims.len() < 14 {
            victims.insert(bystander);
        }
    }
    assert_eq!(victims.len(), 14);
    victims.into_iter().for_each(|victim| members[victim].signal(Signal::KILL));
}

/// Returns how many receipts were incomplete.
fn conclude(publishers: Vec<LinePublisher>, subscribers: Vec<StrictSubscriber>) -> u64 {
    publishers.iter().for_each(LinePublisher::stop);
    let totals: Vec<PublishTotals> = publishers.into_iter().map(LinePublisher::finish).collect();
    let silence =
        subscribers.into_iter().map(|subscriber| subscriber.finish(&totals)).max().unwrap();
    let incomplete = totals.iter().map(|totals| totals.incomplete).sum();
    println!(
        "{} messages, {incomplete} receipts incomplete, longest wait to publish {:.2?}, \
         longest silence {silence:.2?}",
        totals.iter().map(|totals| totals.lines).sum::<u64>(),
        totals.iter().map(|totals| totals.longest_wait).max().unwrap(),
    );
    incomplete
}
