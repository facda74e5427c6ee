//! Members that stay up lose their paths to each other: between two sides, or between two of them.

use std::{
    thread::sleep,
    time::{Duration, Instant},
};

use super::cluster::{Cluster, RECOVERY};
use crate::harness::{Feed, Ledger, Pace};

#[test]
fn both_sides_of_a_split_go_on_and_afterwards_get_what_the_other_published() {
    let cluster = Cluster::new(6);
    let ledgers = [0, 3].map(|node| cluster.subscriber(node));
    let feeds = [cluster.feed("west", 1), cluster.feed("east", 4)];
    let catch_up = || {
        for ledger in &ledgers {
            feeds.iter().for_each(|feed| drop(ledger.catch_up(feed)));
        }
    };
    catch_up();

    let machines = Vec::from_iter(&cluster.machines);
    cluster.lan.cut(&machines[..3], &machines[3..]);
    let (split, before) = (Instant::now(), feeds.each_ref().map(Feed::lines));
    sleep(Duration::from_secs(30));
    for (side, node) in [(0, 2), (1, 5)] {
        let book = ledgers[side].catch_up(&feeds[side]);
        assert!(book.next(&feeds[1 - side].name) <= before[1 - side], "the split leaks");
        // Newcomers are served too.
        let (host, guest) = (cluster.host(node), cluster.guest(node));
        let mut newcomer = host.start(&format!("sub side{side} --count 1 {guest}"));
        host.run(&format!("pub side{side} hi {}", cluster.guest(node - 1))).exits(0);
        assert_eq!(newcomer.finish().exits(0).text(), "hi\n");
    }
    sleep(Duration::from_secs(60).saturating_sub(split.elapsed()));

    cluster.lan.heal();
    let healed = Instant::now();
    cluster.wait_for_one_ring(&[]);
    let merged = healed.elapsed();
    catch_up();
    println!(
        "split for 60 s: one ring after {merged:.2?}, all came after {:.2?}",
        healed.elapsed()
    );
    assert!(merged <= RECOVERY);
    let fed = feeds.map(Feed::finish);
    ledgers.into_iter().for_each(|ledger| drop(ledger.close_whole(&fed)));
}

#[test]
fn two_members_that_lose_their_path_talk_through_a_third() {
    let cluster = Cluster::new(3);
    through_the_first(&cluster, || {
        cluster.lan.cut(&[&cluster.machines[1]], &[&cluster.machines[2]])
    });
}

#[test]
fn two_members_that_never_had_a_path_talk_through_a_third() {
    let mut cluster = Cluster::new(2);
    let machine = cluster.lan.machine();
    cluster.lan.cut(&[&cluster.machines[1]], &[&machine]);
    cluster.nodes.push(machine.host.start(&format!("node --json {}", cluster.member(&machine))));
    cluster.machines.push(machine);
    through_the_first(&cluster, || ());
}

/// Each node is the root of a topic, which is published where the path to it is worst.
fn through_the_first(cluster: &Cluster, cut: impl FnOnce()) {
    let topics = [0, 1, 2].map(|node| cluster.topic_rooted_at(node));
    let ledgers = [0, 1, 2].map(|node| {
        Ledger::start(cluster.host(node), &format!("{} {}", topics.join(" "), cluster.guest(node)))
    });
    let feeds = [(0, 1), (1, 2), (2, 1)].map(|(root, node)| {
        Feed::start(cluster.host(node), &cluster.guest(node), &topics[root], Pace::LIGHT)
    });
    let catch_up = || {
        for ledger in &ledgers {
            feeds.iter().for_each(|feed| drop(ledger.catch_up(feed)));
        }
    };
    catch_up();

    cut();
    // Longer than it takes to kill a peer, and for an idle connection to end.
    sleep(Duration::from_secs(40));
    catch_up();
    for (from, to) in [(1, 2), (2, 1)] {
        let line = format!("send {} hi {}", cluster.nodes[to].id(), cluster.guest(from));
        cluster.host(from).run(&line).exits(0);
    }
    assert!(cluster.lan.dropped() > 0);
    assert_eq!(cluster.peers("killed"), [""; 0]);
    let fed = feeds.map(Feed::finish);
    ledgers.into_iter().for_each(|ledger| drop(ledger.close_whole(&fed)));
}
