//! The shape of trees, and handing them over.

use std::collections::BTreeMap;

use rootcast_engine::{Outcome, Settings};
use rootcast_sim::{Node, Seen};

use crate::stage::*;

#[test]
fn a_full_parent_pushes_down_and_every_edge_leads_closer_to_the_key() {
    let mut stage = Stage::with(1, 100, Settings { max_fan_out: 3, ..Settings::lan() });
    let scope = topic("t");
    stage.nodes().for_each(|node| _ = stage.reader(node, &scope));
    stage.run_for(secs(1));
    let mut children = BTreeMap::<Node, usize>::new();
    for node in stage.others(&scope) {
        let parent = stage.parent(node, &scope).unwrap();
        assert!(scope.key().rank(stage.id(parent)) < scope.key().rank(stage.id(node)));
        *children.entry(parent).or_default() += 1;
    }
    assert_eq!(children.values().max(), Some(&3));
    assert_eq!(stage.round_trip(Node(0), &scope), (Outcome::Complete, 100));
}

#[test]
fn all_that_was_kept_for_a_topic_is_dropped_once_nobody_uses_it() {
    let mut stage = Stage::new(1, 40);
    let scope = topic("a/b");
    let readers = Vec::from_iter((0..10).map(|node| stage.reader(Node(node), &scope)));
    stage.stream(Node(20), &scope, secs(1));
    readers.into_iter().for_each(|reader| stage.unsubscribe(reader));
    stage.run_for(secs(1));
    assert!(stage.nodes().all(|node| stage.parent(node, &scope).is_none()));
    stage.run_for(secs(125));
    for engine in stage.nodes().map(|node| stage.engine(node).unwrap()) {
        let counters = engine.counters();
        assert_eq!(
            (engine.tree_count(), counters.retained_bytes, counters.cached_bytes),
            (1, 0, 0)
        );
    }
    let mut untouched = Stage::new(1, 40);
    let behind = stage.now() - untouched.now();
    untouched.run_for(behind);
    let (idle, usual) = (stage.idle_bytes(), untouched.idle_bytes());
    assert!(idle <= usual * 101 / 100, "{idle} bytes against {usual}");
}

#[test]
fn a_stream_that_was_forgotten_opens_again_with_no_gap() {
    let mut stage = Stage::new(1, 10);
    let scope = topic("t");
    stage.reader(Node(1), &scope);
    for _ in 0..3 {
        assert_eq!(stage.round_trip(Node(2), &scope), (Outcome::Complete, 1));
        stage.run_for(secs(300));
    }
    stage.lost_nothing();
}

#[test]
fn roots_are_handed_to_joiners_without_a_pause_or_a_doubt() {
    for_seeds(5, |seed| {
        let mut stage = Stage::new(seed, 2);
        let scope = topic("t");
        let (publisher, subscriber) = (stage.guest(Node(0)), stage.guest(Node(1)));
        let reader = stage.reader(subscriber, &scope);
        for _ in 0..20 {
            (0..3).for_each(|_| _ = stage.add_member(&[Node(0)]));
            stage.stream(publisher, &scope, ms(100));
        }
        stage.lost_nothing();
        assert!(stage.longest_silence(reader) < ms(300));
        assert_eq!(stage.engine(publisher).unwrap().counters().complete, 100);
    });
}

#[test]
fn roots_relays_and_hosts_that_leave_hand_over_without_a_pause_or_a_doubt() {
    for_seeds(5, |seed| {
        let mut stage = Stage::new(seed, 40);
        let scope = topic("t");
        let guests = Vec::from_iter((0..8).map(|host| stage.guest(Node(host))));
        let readers = Vec::from_iter(guests[1..].iter().map(|guest| stage.reader(*guest, &scope)));
        for turn in 0..20 {
            let host = stage.parent(guests[1 + turn % 7], &scope);
            let leaver = if turn % 2 == 0 { stage.root_of(&scope) } else { host }.unwrap();
            stage.leave(leaver);
            stage.stream(guests[0], &scope, ms(400));
            assert!(stage.engine(leaver).is_none());
        }
        stage.lost_nothing();
        assert!(readers.iter().all(|reader| stage.longest_silence(*reader) < ms(400)));
        assert_eq!(stage.engine(guests[0]).unwrap().counters().complete, 400);
    });
}

#[test]
fn a_whole_cluster_can_leave_at_once() {
    let mut stage = Stage::new(1, 20);
    let scope = topic("t");
    (0..5).for_each(|host| _ = stage.guest(Node(host)));
    stage.nodes().for_each(|node| _ = stage.reader(node, &scope));
    stage.stream(Node(3), &scope, ms(200));
    stage.nodes().for_each(|node| stage.leave(node));
    // The publisher may have to wait out the grace of whoever is left as its root.
    stage.wait(secs(5), |it| it.nodes().all(|node| it.engine(node).is_none()));
}

#[test]
fn the_last_members_do_not_wait_for_guests_that_have_nowhere_to_go() {
    let mut stage = Stage::new(1, 3);
    let guest = stage.guest(Node(0));
    stage.reader(guest, topic("t"));
    (0..3).for_each(|node| stage.leave(Node(node)));
    stage.wait(ms(100), |it| (0..3).all(|node| it.engine(Node(node)).is_none()));
}

#[test]
fn a_new_subscription_does_not_get_the_past() {
    let mut stage = Stage::new(1, 20);
    let scope = topic("t");
    for node in [3, 4, 3] {
        stage.stream(Node(2), &scope, secs(2));
        let reader = stage.reader(Node(node), &scope);
        stage.run_for(secs(1));
        assert_eq!((stage.got(reader), stage.news(reader)), (vec![], Vec::<Seen>::new()));
    }
}

#[test]
fn with_no_subscriber_no_payload_leaves_the_publisher() {
    let mut stage = Stage::new(1, 10);
    let publisher = stage.guest(Node(0));
    stage.flood(publisher, &topic("a/b"), secs(1));
    assert!(stage.bytes_sent(publisher) < 8192);
}
