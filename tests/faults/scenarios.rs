//! Each scenario runs in a namespace of its own, so that nothing else can meet its cluster.

use std::{collections::BTreeSet, time::Duration};

use rustix::process::Signal;
use serde_json::json;

use crate::{
    audit::Audit,
    harness::{Fed, Feed, Host, Namespace, Pace, Process, root_of},
};

const STEADY: Pace = Pace { line_bytes: 200, interval: Duration::from_millis(5) };

#[test]
fn fourteen_of_thirty_four_members_crash_at_once() {
    let namespace = Namespace::new();
    let host = &namespace.host;
    let mut members = host.members(34);
    let topics = ["t0", "t1", "t2", "t3", "t4", "t5"];
    // Of the 18 guests, 12 subscribe through members 0 to 11, and 6 publish through 12 to 17.
    let audits = subscribe(host, &members[..12], &topics.join(" "));
    let feed = |(topic, member): (&&str, _)| Feed::through(host, member, topic, STEADY);
    let feeds: Vec<_> = topics.iter().zip(&members[12..]).map(feed).collect();
    carry_on(&feeds, &audits, 200);

    let roots = topics.map(|topic| root_of(topic, &members));
    crash_fourteen(&mut members, roots.into_iter().chain([0, 1, 2, 3, 12, 13, 14]));

    carry_on(&feeds, &audits, 1500);
    conclude(feeds, audits);
}

#[test]
fn a_crash_at_full_speed_makes_publishing_wait_and_loses_nothing() {
    let namespace = Namespace::new();
    let host = &namespace.host;
    let mut members = host.members(34);
    let audits = subscribe(host, &members[..17], "t");
    let feeds = vec![Feed::through(host, &members[17], "t", Pace::FLAT_OUT)];
    carry_on(&feeds, &audits, Pace::BUDGET / 2);

    let chosen = [root_of("t", &members), 0, 1, 2, 3, 4, 5, 17];
    crash_fourteen(&mut members, chosen);

    // The input is endless, so only waiting keeps the publisher within a budget of its subscribers.
    let (end, mut lead) = (feeds[0].lines() + 2 * Pace::BUDGET, 0);
    let slowest = || audits.iter().map(|audit| audit.lines("t")).min().unwrap();
    while slowest() < end {
        let next = slowest() + 1;
        audits.iter().for_each(|audit| audit.wait_for("t", next));
        lead = lead.max(feeds[0].lines().saturating_sub(slowest()));
    }
    println!("the publisher was at most {} MiB ahead", lead / 1024);
    // Beyond the budget lie only the subscription's queue and the pipes.
    assert!((Pace::BUDGET / 2..Pace::BUDGET * 3 / 2).contains(&lead), "{lead} lines ahead");
    conclude(feeds, audits);
}

#[test]
fn a_fifth_of_all_packets_are_dropped_and_the_root_crashes() {
    let namespace = Namespace::new();
    namespace.drop_udp(20);
    let host = &namespace.host;
    let mut members = host.members(10);
    let mut root = members.remove(root_of("t", &members));
    let mut audits = subscribe(host, &members[..4], "t");
    audits.push(Audit::start(host, &format!("t --join {}", root.addr())));
    let feeds = vec![Feed::through(host, &members[4], "t", STEADY)];
    carry_on(&feeds, &audits, 600);

    root.crash();
    carry_on(&feeds, &audits, 1500);
    conclude(feeds, audits);

    let (dropped, seen) = namespace.losses();
    println!("{dropped} of {seen} packets were dropped");
    assert!((17..23).contains(&(100 * dropped / seen)));
}

#[test]
fn a_subscriber_that_slept_through_more_than_is_retained_is_told_of_the_gap() {
    let namespace = Namespace::new();
    let host = &namespace.host;
    let members = host.members(3);
    let audits = subscribe(host, &members[..1], "t");
    let mut sleepers = ["", "--json"].map(|form| {
        let sleeper =
            host.start(&format!("sub t --count 1000000 {form} --join {}", members[1].addr()));
        (sleeper, form)
    });
    let feeds = vec![Feed::through(host, &members[2], "t", Pace::FLAT_OUT)];
    for (sleeper, _) in &mut sleepers {
        sleeper.wait_for_lines(1);
        sleeper.signal(Signal::STOP);
    }
    carry_on(&feeds, &audits, 3 * Pace::BUDGET);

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
    conclude(feeds, audits);
}

#[test]
fn commands_meet_on_the_default_port_with_no_flags() {
    for server in ["cluster 3", "node"] {
        let namespace = Namespace::new();
        let host = &namespace.host;
        host.run("pub t hi --timeout 300ms").fails(3, "127.0.0.1:7420");
        let server = host.start(server);
        assert_eq!(server.addr(), "127.0.0.1:7420");
        let mut subscriber = host.start("sub t --count 1");
        host.run("pub t hi").exits(0);
        assert_eq!(subscriber.finish().exits(0).text(), "hi\n");
    }
}

#[test]
fn open_allows_a_wildcard_address_except_for_a_cluster() {
    let namespace = Namespace::new();
    let host = &namespace.host;
    host.run("cluster 2 --listen 0.0.0.0:0 --open").fails(2, "wildcard");
    let member = host.start("node --listen 0.0.0.0:7420 --open");
    host.run(&format!("send {} hi", member.id())).exits(0);
}

/// One subscribing guest on each of these members.
fn subscribe(host: &Host, members: &[Process], topics: &str) -> Vec<Audit> {
    let audit =
        |member: &Process| Audit::start(host, &format!("{topics} --join {}", member.addr()));
    members.iter().map(audit).collect()
}

/// Waits until every subscriber has all that was fed so far, and `lines` more of each feed.
#[track_caller]
fn carry_on(feeds: &[Feed], audits: &[Audit], lines: u64) {
    let targets: Vec<_> = feeds.iter().map(|feed| (&feed.name, feed.lines() + lines)).collect();
    for (topic, target) in targets {
        for audit in audits {
            audit.wait_for(topic, target);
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

fn conclude(feeds: Vec<Feed>, audits: Vec<Audit>) {
    feeds.iter().for_each(Feed::enough);
    let fed: Vec<Fed> = feeds.into_iter().map(Feed::finish).collect();
    let silence = audits.into_iter().map(|audit| audit.finish(&fed)).max().unwrap();
    println!(
        "{} messages, {} receipts incomplete, longest wait to publish {:.2?}, \
         longest silence {silence:.2?}",
        fed.iter().map(|fed| fed.lines).sum::<u64>(),
        fed.iter().map(|fed| fed.incomplete).sum::<u64>(),
        fed.iter().map(|fed| fed.longest_wait).max().unwrap(),
    );
}
