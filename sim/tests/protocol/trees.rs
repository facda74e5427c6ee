//! The shape of trees, and handing them over.

use std::collections::BTreeMap;

use rootcast_engine::{PeerChange, ReceiptOutcome, Scope, Settings};
use rootcast_sim::{CutDirection, SimNode, TraceEvent};

use crate::harness::*;

#[test]
fn a_full_parent_pushes_down_and_every_edge_leads_closer_to_the_key() {
    let mut harness = Harness::with(1, 100, Settings { max_fan_out: 3, ..Settings::lan() });
    let scope = topic("t");
    harness.subscribe_all(&scope);
    harness.run_for(secs(1));
    let mut children = BTreeMap::<SimNode, usize>::new();
    for node in harness.others(&scope) {
        let parent = harness.parent(node, &scope).unwrap();
        assert!(scope.key().rank(harness.id(parent)) < scope.key().rank(harness.id(node)));
        *children.entry(parent).or_default() += 1;
    }
    assert_eq!(children.values().max(), Some(&3));
    assert_eq!(harness.round_trip(SimNode(0), &scope), (ReceiptOutcome::Complete, 100));
}

#[test]
fn all_that_was_kept_for_a_topic_is_dropped_once_nobody_uses_it() {
    let mut harness = Harness::new(1, 40);
    let scope = topic("a/b");
    let subscriptions =
        Vec::from_iter((0..10).map(|node| harness.subscription(SimNode(node), &scope)));
    harness.publish_steadily(SimNode(20), &scope, secs(1));
    subscriptions.into_iter().for_each(|subscription| harness.unsubscribe(subscription));
    harness.run_for(secs(1));
    assert!(harness.nodes().all(|node| harness.parent(node, &scope).is_none()));
    harness.run_for(secs(125));
    for engine in harness.nodes().map(|node| harness.engine(node).unwrap()) {
        let counters = engine.counters();
        assert_eq!(
            (engine.tree_count(), counters.retained_bytes, counters.cached_bytes),
            (1, 0, 0)
        );
    }
    let mut untouched = Harness::new(1, 40);
    let behind = harness.now() - untouched.now();
    untouched.run_for(behind);
    let (idle, usual) = (harness.idle_bytes(), untouched.idle_bytes());
    assert!(idle <= usual * 101 / 100, "{idle} bytes against {usual}");
}

#[test]
fn a_flow_that_was_forgotten_opens_again_with_no_gap() {
    let mut harness = Harness::new(1, 10);
    let scope = topic("t");
    harness.subscription(SimNode(1), &scope);
    for _ in 0..3 {
        assert_eq!(harness.round_trip(SimNode(2), &scope), (ReceiptOutcome::Complete, 1));
        harness.run_for(secs(300));
    }
    harness.lost_nothing();
}

#[test]
fn roots_are_handed_to_joiners_without_a_pause_or_an_incomplete_receipt() {
    for_seeds(5, |seed| {
        let mut harness = Harness::new(seed, 2);
        let scope = topic("t");
        let (publisher, subscriber) = (harness.guest(SimNode(0)), harness.guest(SimNode(1)));
        let subscription = harness.subscription(subscriber, &scope);
        for _ in 0..20 {
            (0..3).for_each(|_| _ = harness.add_member(&[SimNode(0)]));
            harness.publish_steadily(publisher, &scope, ms(100));
        }
        harness.lost_nothing();
        assert!(harness.longest_silence(subscription) < ms(300));
        assert_eq!(harness.counters(publisher).complete, 100);
    });
}

#[test]
fn roots_relays_and_hosts_that_leave_hand_over_without_a_pause_or_an_incomplete_receipt() {
    for_seeds(5, |seed| {
        let mut harness = Harness::new(seed, 40);
        let scope = topic("t");
        let guests = Vec::from_iter((0..8).map(|host| harness.guest(SimNode(host))));
        let subscriptions =
            Vec::from_iter(guests[1..].iter().map(|guest| harness.subscription(*guest, &scope)));
        for turn in 0..20 {
            let host = harness.parent(guests[1 + turn % 7], &scope);
            let leaver = if turn % 2 == 0 { harness.root_of(&scope) } else { host }.unwrap();
            harness.leave(leaver);
            harness.publish_steadily(guests[0], &scope, ms(400));
            assert!(harness.engine(leaver).is_none());
        }
        harness.lost_nothing();
        assert!(
            subscriptions
                .iter()
                .all(|subscription| harness.longest_silence(*subscription) < ms(400))
        );
        assert_eq!(harness.counters(guests[0]).complete, 400);
    });
}

#[test]
fn a_whole_cluster_can_leave_at_once() {
    let mut harness = Harness::new(1, 20);
    let scope = topic("t");
    (0..5).for_each(|host| _ = harness.guest(SimNode(host)));
    harness.subscribe_all(&scope);
    harness.publish_steadily(SimNode(3), &scope, ms(200));
    harness.nodes().for_each(|node| harness.leave(node));
    // The publisher may have to wait out the grace of whoever is left as its root.
    harness.wait(secs(5), |it| it.nodes().all(|node| it.engine(node).is_none()));
}

#[test]
fn the_last_members_do_not_wait_for_guests_that_have_nowhere_to_go() {
    let mut harness = Harness::new(1, 3);
    let guest = harness.guest(SimNode(0));
    harness.subscription(guest, topic("t"));
    (0..3).for_each(|node| harness.leave(SimNode(node)));
    harness.wait(ms(100), |it| (0..3).all(|node| it.engine(SimNode(node)).is_none()));
}

#[test]
fn a_new_subscription_does_not_get_earlier_messages() {
    let mut harness = Harness::new(1, 20);
    let scope = topic("t");
    for node in [3, 4, 3] {
        harness.publish_steadily(SimNode(2), &scope, secs(2));
        let subscription = harness.subscription(SimNode(node), &scope);
        harness.run_for(secs(1));
        assert_eq!(
            (harness.got(subscription), harness.notices(subscription)),
            (vec![], Vec::<TraceEvent>::new())
        );
    }
}

#[test]
fn with_no_subscriber_no_payload_leaves_the_publisher() {
    let mut harness = Harness::new(1, 10);
    let publisher = harness.guest(SimNode(0));
    harness.flood(publisher, &topic("a/b"), secs(1));
    assert!(harness.bytes_sent(publisher) < 8192);
}

fn publish_every_5_ms(harness: &mut Harness, node: SimNode, scope: &Scope, count: u32) {
    for _ in 0..count {
        harness.publish(node, scope, 100).unwrap();
        harness.run_for(ms(5));
    }
}

#[test]
fn an_orphan_is_not_pushed_down_to_the_parent_that_it_suspects() {
    let settings = Settings { max_fan_out: 1, ..Settings::lan() };
    let (mut harness, scope) = (Harness::with(1, 3, settings), topic("t"));
    let [root, relay, leaf] = harness.closest_first(&scope).try_into().unwrap();
    let [_, subscription] = [relay, leaf].map(|node| harness.subscription(node, &scope));
    publish_every_5_ms(&mut harness, root, &scope, 200);
    assert_eq!(harness.parent(leaf, &scope), Some(relay));

    // The root still hears the relay, and so is full.
    harness.cut(&[relay, leaf], CutDirection::Within);
    publish_every_5_ms(&mut harness, root, &scope, 400);
    harness.lost_nothing();
    assert!(harness.longest_silence(subscription) <= ms(100));
}

#[test]
fn a_guest_that_suspects_its_host_connects_to_only_two_others() {
    let (mut harness, scope) = (Harness::new(1, 8), topic("t"));
    let [root, .., host] = harness.closest_first(&scope)[..] else { unreachable!() };
    let guest = harness.guest(host);
    let subscription = harness.subscription(guest, &scope);
    publish_every_5_ms(&mut harness, root, &scope, 200);
    harness.crash(host);
    publish_every_5_ms(&mut harness, root, &scope, 20);
    let is_met =
        |it: &_| matches!(it, TraceEvent::Peer(node, _, PeerChange::Joined) if *node == guest);
    // Its former host, those two, and perhaps the root, which has a hold for it.
    assert!((3..=4).contains(&harness.count(is_met)));
    harness.lost_nothing();
    assert!(harness.longest_silence(subscription) <= ms(100));
}
