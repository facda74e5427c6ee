//! A machine is cut off from the rest, in both directions or in one, and comes back.

use std::{
    thread::sleep,
    time::{Duration, Instant},
};

use super::cluster::{Cluster, RECOVERY};
use crate::harness::{Feed, Ledger, Machine, Notice, Pace, root_of};

/// A member and a guest that subscribe on machines of their own, and a publisher on another.
struct Scene {
    ledgers: [Ledger; 2],
    feed: Feed,
    subscribing: [Machine; 2],
    publishing: Machine,
    cluster: Cluster,
}

impl Scene {
    fn new(cluster: Cluster) -> Self {
        let [member, guest, publishing] = [(); 3].map(|()| cluster.lan.machine());
        let ledgers = [
            Ledger::start(&member.host, &format!("t {}", cluster.member(&member))),
            Ledger::start(&guest.host, &format!("t {}", cluster.guest(1))),
        ];
        let feed = Feed::start(&publishing.host, &cluster.guest(2), "t", Pace::LIGHT);
        for ledger in &ledgers {
            ledger.wait_for("t", 20);
        }
        Self { ledgers, feed, subscribing: [member, guest], publishing, cluster }
    }

    fn cut_subscribers_off(&self, seconds: u64) {
        self.subscribing.iter().for_each(|machine| self.cluster.lan.isolate(machine));
        sleep(Duration::from_secs(seconds));
    }

    /// Returns how long it took both subscribers to catch up.
    fn heal(&self, what: &str) -> Duration {
        let start = Instant::now();
        self.cluster.lan.heal();
        for ledger in &self.ledgers {
            ledger.catch_up(&self.feed);
        }
        let recovery = start.elapsed();
        println!("{what}: caught up {recovery:.2?} after the heal");
        recovery
    }

    /// For each subscriber, whether a node has told of it with this kind of event.
    fn told(&self, kind: &str) -> [bool; 2] {
        self.ledgers.each_ref().map(|it| self.cluster.peers(kind).contains(&it.subscriber.id()))
    }

    fn close_whole(self) {
        self.cluster.wait_for_one_ring(&[&self.ledgers[0].subscriber]);
        let fed = [self.feed.finish_however_received()];
        for ledger in self.ledgers {
            let book = ledger.close_whole(&fed);
            assert_ne!(book.notices.last(), Some(&Notice::Detached));
        }
    }
}

#[test]
fn a_subscriber_cut_off_for_three_seconds_gets_everything() {
    let scene = Scene::new(Cluster::new(3));
    scene.cut_subscribers_off(3);
    scene.heal("subscribers cut off for 3 s");
    assert_eq!((scene.told("doomed"), scene.told("killed")), ([true; 2], [false; 2]));
    scene.close_whole();
}

#[test]
fn a_subscriber_cut_off_until_it_is_killed_gets_everything() {
    let scene = Scene::new(Cluster::new(3));
    scene.cut_subscribers_off(20);
    assert_eq!(scene.told("killed"), [true; 2]);
    scene.heal("subscribers cut off for 20 s");
    scene.close_whole();
}

#[test]
fn a_stream_is_back_within_ten_seconds_of_a_cut_of_eighteen_wherever_it_was() {
    let scene = Scene::new(Cluster::new(3));
    let members = scene.cluster.nodes.iter().chain([&scene.ledgers[0].subscriber]);
    let root = scene.cluster.machines.get(root_of("t", members)).unwrap_or(&scene.subscribing[0]);
    for (who, machines) in [
        ("subscribers", Vec::from_iter(&scene.subscribing)),
        ("publisher", vec![&scene.publishing]),
        ("root", vec![root]),
    ] {
        machines.into_iter().for_each(|machine| scene.cluster.lan.isolate(machine));
        sleep(Duration::from_secs(18));
        assert!(scene.heal(&format!("{who} cut off for 18 s")) <= RECOVERY);
    }
    scene.close_whole();
}

#[test]
fn a_subscriber_cut_off_for_longer_than_retention_is_detached_and_then_told_of_the_gap() {
    let scene = Scene::new(Cluster::retaining(3, Duration::from_secs(15)));
    scene.cut_subscribers_off(30);
    for book in scene.ledgers.iter().map(Ledger::book) {
        assert_eq!(book.notices.first(), Some(&Notice::Detached), "{book:#?}");
        assert!(!book.notices.contains(&Notice::Attached), "{book:#?}");
    }

    scene.heal("subscribers cut off for twice the retention age");
    let fed = [scene.feed.finish_however_received()];
    for book in scene.ledgers.map(|ledger| ledger.close(&fed)) {
        assert!(book.notices.contains(&Notice::Attached), "{book:#?}");
        assert!(book.runs["t"].first == 0 && book.runs["t"].missed > 0, "{book:#?}");
    }
}

#[test]
fn both_ends_recover_when_packets_have_passed_in_one_direction_only() {
    let cluster = Cluster::new(4);
    let ledgers = [0, 3].map(|node| cluster.subscriber(node));
    let feeds = [cluster.feed("inside", 0), cluster.feed("outside", 3)];
    let catch_up = || {
        for ledger in &ledgers {
            feeds.iter().for_each(|feed| drop(ledger.catch_up(feed)));
        }
    };
    catch_up();

    // Long enough for a doom, and for a kill.
    for seconds in [3, 14] {
        for (direction, end) in [("from", "iifname"), ("to", "oifname")] {
            cluster.lan.block(&format!("{end} {}", cluster.machines[0].link));
            sleep(Duration::from_secs(seconds));
            cluster.lan.heal();
            let healed = Instant::now();
            catch_up();
            cluster.wait_for_one_ring(&[]);
            let recovery = healed.elapsed();
            println!("nothing {direction} one machine for {seconds} s: well after {recovery:.2?}");
        }
    }
    assert!(cluster.peers("killed").contains(&cluster.nodes[0].id()));
    let fed = feeds.map(Feed::finish);
    ledgers.into_iter().for_each(|ledger| drop(ledger.close_whole(&fed)));
}
