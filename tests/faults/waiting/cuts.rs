//! A machine is cut off from the rest, in both directions or in one, and comes back.

use std::{
    thread::sleep,
    time::{Duration, Instant},
};

use crate::{
    cluster::{LanCluster, RECOVERY},
    harness::{
        CheckedSubscriber, LinePublisher, Machine, Notice, Pace, PublishTotals, catch_up,
        finish_lossless, root_of,
    },
};

/// A member and a guest that subscribe on machines of their own, and a publisher on another.
struct Topology {
    subscribers: [CheckedSubscriber; 2],
    publisher: LinePublisher,
    subscribing: [Machine; 2],
    publishing: Machine,
    cluster: LanCluster,
}

impl Topology {
    fn new(cluster: LanCluster) -> Self {
        let [member, guest, publishing] = [(); 3].map(|()| cluster.lan.machine());
        let subscribers = [
            CheckedSubscriber::start(&member.launcher, &format!("t {}", cluster.member(&member))),
            CheckedSubscriber::start(&guest.launcher, &format!("t {}", cluster.guest(1))),
        ];
        let publisher =
            LinePublisher::start(&publishing.launcher, &cluster.guest(2), "t", Pace::LIGHT);
        for subscriber in &subscribers {
            subscriber.wait_for("t", 20);
        }
        Self { subscribers, publisher, subscribing: [member, guest], publishing, cluster }
    }

    fn cut_subscribers_off(&self, seconds: u64) {
        self.subscribing.iter().for_each(|machine| self.cluster.lan.isolate(machine));
        sleep(Duration::from_secs(seconds));
    }

    /// Returns how long it took both subscribers to catch up.
    fn heal(&self, what: &str) -> Duration {
        let start = Instant::now();
        self.cluster.lan.heal();
        for subscriber in &self.subscribers {
            subscriber.catch_up(&self.publisher);
        }
        let recovery = start.elapsed();
        println!("{what}: caught up {recovery:.2?} after the heal");
        recovery
    }

    /// For each subscriber, whether a node has reported it with this kind of event.
    fn reported(&self, kind: &str) -> [bool; 2] {
        self.subscribers.each_ref().map(|it| self.cluster.peers(kind).contains(&it.process.id()))
    }

    fn close_lossless(self) -> PublishTotals {
        self.cluster.wait_for_one_ring(&[&self.subscribers[0].process]);
        let totals = [self.publisher.finish_allowing_no_subscribers()];
        for subscriber in self.subscribers {
            let log = subscriber.close_lossless(&totals);
            assert_ne!(log.notices.last(), Some(&Notice::Detached));
        }
        let [totals] = totals;
        totals
    }
}

#[test]
fn a_subscriber_cut_off_for_three_seconds_gets_everything() {
    let topology = Topology::new(LanCluster::new(3));
    topology.cut_subscribers_off(3);
    topology.heal("subscribers cut off for 3 s");
    assert_eq!((topology.reported("doomed"), topology.reported("killed")), ([true; 2], [false; 2]));
    assert_eq!(topology.close_lossless().no_subscribers, 0);
}

#[test]
fn a_subscriber_cut_off_until_it_is_killed_gets_everything() {
    let topology = Topology::new(LanCluster::new(3));
    topology.cut_subscribers_off(20);
    assert_eq!(topology.reported("killed"), [true; 2]);
    topology.heal("subscribers cut off for 20 s");
    assert!(topology.close_lossless().incomplete > 0);
}

#[test]
fn a_flow_is_back_within_ten_seconds_of_a_cut_of_eighteen_wherever_it_was() {
    let topology = Topology::new(LanCluster::new(3));
    let members = topology.cluster.nodes.iter().chain([&topology.subscribers[0].process]);
    let root =
        topology.cluster.machines.get(root_of("t", members)).unwrap_or(&topology.subscribing[0]);
    for (who, machines) in [
        ("subscribers", Vec::from_iter(&topology.subscribing)),
        ("publisher", vec![&topology.publishing]),
        ("root", vec![root]),
    ] {
        machines.into_iter().for_each(|machine| topology.cluster.lan.isolate(machine));
        sleep(Duration::from_secs(18));
        assert!(topology.heal(&format!("{who} cut off for 18 s")) <= RECOVERY);
    }
    topology.close_lossless();
}

#[test]
fn a_subscriber_cut_off_for_longer_than_retention_is_detached_and_then_told_of_the_gap() {
    let topology = Topology::new(LanCluster::retaining(3, Duration::from_secs(15)));
    topology.cut_subscribers_off(30);
    for log in topology.subscribers.iter().map(CheckedSubscriber::log) {
        assert_eq!(log.notices.first(), Some(&Notice::Detached), "{log:#?}");
        assert!(!log.notices.contains(&Notice::Attached), "{log:#?}");
    }

    topology.heal("subscribers cut off for twice the retention age");
    let totals = [topology.publisher.finish_allowing_no_subscribers()];
    for log in topology.subscribers.map(|subscriber| subscriber.close(&totals)) {
        assert!(log.notices.contains(&Notice::Attached), "{log:#?}");
        assert!(log.flows["t"].first == 0 && log.flows["t"].missed > 0, "{log:#?}");
    }
}

#[test]
fn both_ends_recover_when_packets_have_passed_in_one_direction_only() {
    let cluster = LanCluster::new(4);
    let subscribers = [0, 3].map(|node| cluster.subscriber(node));
    let publishers = [cluster.publisher("inside", 0), cluster.publisher("outside", 3)];
    catch_up(&subscribers, &publishers);

    // Long enough for a doom, and for a kill.
    for seconds in [3, 14] {
        for (direction, end) in [("from", "iifname"), ("to", "oifname")] {
            cluster.lan.block(&format!("{end} {}", cluster.machines[0].link));
            sleep(Duration::from_secs(seconds));
            cluster.lan.heal();
            let healed = Instant::now();
            catch_up(&subscribers, &publishers);
            cluster.wait_for_one_ring(&[]);
            let recovery = healed.elapsed();
            println!("nothing {direction} one machine for {seconds} s: well after {recovery:.2?}");
        }
    }
    assert!(cluster.peers("killed").contains(&cluster.nodes[0].id()));
    finish_lossless(subscribers, publishers);
}
