//! What makes flows fast and cheap, as far as frames and virtual time show it.

use std::time::Duration;

use rootcast_engine::{ReceiptOutcome::Complete, Scope, Settings, TrafficClass};
use rootcast_sim::{SimNode, TappedFrame};

use crate::harness::*;

fn all_subscribe(members: usize, scope: &Scope) -> (Harness, Vec<SimNode>) {
    let mut harness = Harness::new(1, members);
    harness.subscribe_all(scope);
    let members = harness.closest_first(scope);
    harness.run_for(secs(10));
    (harness, members)
}

fn count(frames: &[TappedFrame], class: TrafficClass) -> usize {
    frames.iter().filter(|frame| frame.transmit.class == class).count()
}

/// Publishes 200 messages a second, and returns how long the last receipt took.
fn pace(harness: &mut Harness, publisher: SimNode, scope: &Scope, is_awaited: bool) -> Duration {
    for _ in 0..200 {
        if is_awaited {
            harness.expedite_receipts(publisher);
        }
        harness.publish(publisher, scope, 8).unwrap();
        harness.run_for(ms(5));
    }
    let (began, last) = (harness.now(), harness.publish(publisher, scope, 8).unwrap());
    assert_eq!(harness.receipt(last), (Complete, 16));
    harness.now() - began
}

#[test]
fn acks_are_delayed_while_no_receipt_is_awaited_and_come_at_once_while_one_is() {
    let scope = topic("t");
    let (mut harness, members) = all_subscribe(16, &scope);
    harness.tap();
    assert!(pace(&mut harness, members[9], &scope, false) <= ms(2 * 25 + 4));
    let frames = harness.tap();
    assert!(count(&frames, TrafficClass::Control) * 3 < count(&frames, TrafficClass::Bulk) * 2);

    assert_eq!(pace(&mut harness, members[9], &scope, true), ms(4));
    harness.lost_nothing();
}

#[test]
fn a_publisher_that_subscribes_is_not_sent_its_own_bytes() {
    let scope = topic("t");
    let (mut harness, members) = all_subscribe(8, &scope);
    harness.round_trip(members[5], &scope);
    harness.tap();
    assert_eq!(harness.round_trip(members[5], &scope), (Complete, 8));
    let with_bytes = harness.tap().into_iter().filter(|frame| !frame.transmit.body.is_empty());
    let receivers = Vec::from_iter(with_bytes.map(|frame| harness.node(frame.transmit.to.id)));
    assert_eq!((receivers.len(), receivers.contains(&members[5])), (7, false));
    harness.lost_nothing();
}

#[test]
fn a_publisher_far_ahead_on_many_topics_fills_its_batches_and_keeps_their_order() {
    let mut harness = Harness::with(1, 4, Settings { free_backlog: 50, ..Settings::lan() });
    let topics = Vec::from_iter((0..100).map(|number| topic(&format!("a/{number}"))));
    topics.iter().for_each(|scope| _ = harness.subscription(SimNode(1), scope));
    harness.subscription(SimNode(2), Scope::Under("a/".into()));
    harness.set_conditions(with_latency(ms(15)));
    harness.tap();
    for scope in topics.iter().cycle().take(10_000) {
        harness.publish(SimNode(3), scope, 8).unwrap();
        harness.run_for(Duration::from_micros(20));
    }
    harness.lost_nothing();
    let sent = harness
        .tap()
        .into_iter()
        .filter(|it| it.from == SimNode(3) && !it.transmit.body.is_empty());
    assert!(sent.count() < 2000);
}

#[test]
fn a_flow_is_back_within_a_second_when_its_root_and_the_successors_crash_together() {
    for_seeds(20, |seed| {
        let scope = topic("t");
        let mut harness = Harness::new(seed, 16);
        let (subscriptions, members) =
            (harness.subscribe_all(&scope), harness.closest_first(&scope));
        harness.run_for(secs(10));
        harness.publish_steadily(members[9], &scope, ms(500 + 40 * seed));
        members[..1 + seed as usize % 3].iter().for_each(|victim| harness.crash(*victim));
        harness.publish_steadily(members[9], &scope, secs(2));
        let silence = harness.longest_silence(subscriptions[members[12].0]);
        assert!(silence < secs(1), "{silence:?}");
        harness.lost_nothing();
    });
}

#[test]
fn a_topic_that_is_held_neither_stalls_nor_delays_those_that_share_its_bundles() {
    let settings = Settings { retention_bytes: 1 << 20, ..Settings::lan() };
    let mut harness = Harness::with(1, 4, Settings { queue_bytes: 1, ..settings });
    let (held, free) = (topic("held"), topic("free"));
    let stalled = harness.subscription(SimNode(1), &held);
    let subscription = harness.subscription(SimNode(2), &free);
    harness.set_reading(stalled, false);
    for _ in 0..1000 {
        harness.publish_together(SimNode(3), &[(&held, 8), (&free, 8192)]).unwrap();
        harness.run_for(ms(2));
    }
    harness.run_for(ms(10));
    assert_eq!(harness.got(subscription).len(), 1000);
    assert!(harness.longest_silence(subscription) <= ms(10));
    assert!(harness.counters(SimNode(3)).retained_bytes <= 1 << 20);
    harness.set_reading(stalled, true);
    harness.lost_nothing();
}
