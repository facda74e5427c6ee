//! What makes streams fast and cheap, as far as frames and virtual time show it.

use std::time::Duration;

use rootcast_engine::{Lane, Outcome::Complete, Scope, Settings};
use rootcast_sim::{Node, Seen, Tapped};

use crate::stage::*;

fn all_subscribe(seed: u64, members: usize, scope: &Scope) -> (Stage, Vec<Node>) {
    let mut stage = Stage::new(seed, members);
    stage.nodes().for_each(|node| _ = stage.reader(node, scope));
    let mut members = stage.members();
    members.sort_by_key(|node| scope.key().rank(stage.id(*node)));
    stage.run_for(secs(10));
    (stage, members)
}

fn count(frames: &[Tapped], lane: Lane) -> usize {
    frames.iter().filter(|frame| frame.transmit.lane == lane).count()
}

/// Publishes 200 messages a second, and returns how long the last receipt took.
fn pace(stage: &mut Stage, publisher: Node, scope: &Scope, is_awaited: bool) -> Duration {
    for _ in 0..200 {
        if is_awaited {
            stage.hurry(publisher);
        }
        stage.publish(publisher, scope, 8).unwrap();
        stage.run_for(ms(5));
    }
    let (began, last) = (stage.now(), stage.publish(publisher, scope, 8).unwrap());
    assert_eq!(stage.receipt(last), (Complete, 16));
    stage.now() - began
}

#[test]
fn acks_gather_while_no_receipt_is_awaited_and_come_at_once_while_one_is() {
    let scope = topic("t");
    let (mut stage, members) = all_subscribe(1, 16, &scope);
    stage.tap();
    assert!(pace(&mut stage, members[9], &scope, false) <= ms(2 * 25 + 4));
    let frames = stage.tap();
    assert!(count(&frames, Lane::Control) * 3 < count(&frames, Lane::Bulk) * 2);

    assert_eq!(pace(&mut stage, members[9], &scope, true), ms(4));
    stage.lost_nothing();
}

#[test]
fn a_publisher_that_subscribes_is_not_sent_its_own_bytes() {
    let scope = topic("t");
    let (mut stage, members) = all_subscribe(1, 8, &scope);
    stage.round_trip(members[5], &scope);
    stage.tap();
    assert_eq!(stage.round_trip(members[5], &scope), (Complete, 8));
    let with_bytes = stage.tap().into_iter().filter(|frame| !frame.transmit.body.is_empty());
    let receivers = Vec::from_iter(with_bytes.map(|frame| stage.node(frame.transmit.to.id)));
    assert_eq!((receivers.len(), receivers.contains(&members[5])), (7, false));
    stage.lost_nothing();
}

#[test]
fn a_publisher_far_ahead_on_many_topics_fills_its_batches_and_keeps_their_order() {
    let mut stage = Stage::with(1, 4, Settings { free_backlog: 50, ..Settings::lan() });
    let topics = Vec::from_iter((0..100).map(|number| topic(&format!("a/{number}"))));
    topics.iter().for_each(|scope| _ = stage.reader(Node(1), scope));
    stage.reader(Node(2), Scope::Under("a/".into()));
    stage.set_conditions(with_latency(ms(15)));
    stage.tap();
    for scope in topics.iter().cycle().take(10_000) {
        stage.publish(Node(3), scope, 8).unwrap();
        stage.run_for(Duration::from_micros(20));
    }
    stage.lost_nothing();
    let sent =
        stage.tap().into_iter().filter(|it| it.from == Node(3) && !it.transmit.body.is_empty());
    assert!(sent.count() < 2000);
}

#[test]
fn a_stream_is_back_within_a_second_when_its_root_and_the_heirs_crash_together() {
    for_seeds(20, |seed| {
        let scope = topic("t");
        let (mut stage, members) = all_subscribe(seed, 16, &scope);
        stage.stream(members[9], &scope, ms(500 + 40 * seed));
        members[..1 + seed as usize % 3].iter().for_each(|victim| stage.crash(*victim));
        stage.stream(members[9], &scope, secs(2));
        let mut delivered = stage.trace().iter().filter_map(|record| match record.seen {
            Seen::Delivered(reader, ..) if stage.node_of(reader) == members[12] => Some(reader),
            _ => None,
        });
        let silence = stage.longest_silence(delivered.next_back().unwrap());
        assert!(silence < secs(1), "{silence:?}");
        stage.lost_nothing();
    });
}

#[test]
fn a_topic_that_is_held_neither_stalls_nor_delays_those_that_share_its_bundles() {
    let settings = Settings { retention_bytes: 1 << 20, ..Settings::lan() };
    let mut stage = Stage::with(1, 4, Settings { queue_bytes: 1, ..settings });
    let (held, free) = (topic("held"), topic("free"));
    let stalled = stage.reader(Node(1), &held);
    let reader = stage.reader(Node(2), &free);
    stage.set_reading(stalled, false);
    for _ in 0..1000 {
        stage.publish_together(Node(3), &[(&held, 8), (&free, 8192)]).unwrap();
        stage.run_for(ms(2));
    }
    stage.run_for(ms(10));
    assert_eq!(stage.got(reader).len(), 1000);
    assert!(stage.longest_silence(reader) <= ms(10));
    assert!(stage.engine(Node(3)).unwrap().counters().retained_bytes <= 1 << 20);
    stage.set_reading(stalled, true);
    stage.lost_nothing();
}
