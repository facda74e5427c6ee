//! Back-pressure, stalled subscriptions, and what is past retention.

use rootcast_engine::{ReceiptOutcome, Refusal, Settings};
use rootcast_sim::{SimNode, TraceEvent};

use crate::harness::*;

#[test]
fn a_stalled_subscription_costs_the_others_the_stall_timeout_and_gets_a_counted_gap() {
    let mut harness = Harness::with(1, 10, small());
    let scope = topic("t");
    let (stalled, healthy) =
        (harness.subscription(SimNode(1), &scope), harness.subscription(SimNode(1), &scope));
    let elsewhere = harness.subscription(SimNode(2), &scope);
    harness.set_reading(stalled, false);
    let waited = harness.flood(SimNode(3), &scope, secs(6));
    assert!((ms(4800)..ms(5100)).contains(&waited), "{waited:?}");
    assert_eq!(harness.round_trip(SimNode(3), &scope).0, ReceiptOutcome::Incomplete);
    harness.set_reading(stalled, true);
    let published = harness.kept_promises().messages.len();
    let missed = (published - harness.got(stalled).len()) as u64;
    harness.had_only_gap(stalled, SimNode(3), Some(missed));
    assert_eq!(
        [healthy, elsewhere].map(|subscription| harness.got(subscription).len()),
        [published; 2]
    );
}

#[test]
fn a_slow_subscription_sets_the_pace_and_misses_nothing() {
    let mut harness = Harness::with(1, 10, small());
    let scope = topic("t");
    let slow = harness.subscription(SimNode(1), &scope);
    for _ in 0..4 {
        harness.set_reading(slow, false);
        assert!(harness.flood(SimNode(3), &scope, secs(4)) > secs(3));
        assert!(harness.counters(SimNode(3)).retained_bytes < (1 << 19) + 1024);
        harness.set_reading(slow, true);
    }
    harness.lost_nothing();
}

#[test]
fn a_flow_that_is_held_does_not_stop_another() {
    let mut harness = Harness::with(1, 10, small());
    let (held, free) = (topic("held"), topic("free"));
    let stalled = harness.subscription(SimNode(1), &held);
    harness.subscription(SimNode(2), &free);
    harness.set_reading(stalled, false);
    harness.flood(SimNode(3), &held, ms(20));
    assert_eq!(harness.flood(SimNode(3), &free, secs(1)), ms(0));
}

#[test]
fn relays_with_no_room_to_cache_still_deliver_everything() {
    let mut harness = Harness::with(1, 40, Settings { cache_bytes: 20_000, ..small() });
    let scope = topic("t");
    let subscriptions = harness.subscribe_all(&scope);
    harness.set_reading(subscriptions[7], false);
    harness.flood(SimNode(3), &scope, ms(200));
    // Batches in flight are kept beyond the cache.
    harness.run_for(ms(200));
    assert!(harness.nodes().all(|node| harness.counters(node).cached_bytes <= 20_000));
    harness.set_reading(subscriptions[7], true);
    harness.lost_nothing();
}

#[test]
fn a_subscriber_cut_off_for_longer_than_retention_is_detached_then_told_of_the_gap() {
    let mut harness = Harness::with(1, 6, Settings { retention_age: secs(10), ..Settings::lan() });
    let scope = topic("t");
    let guest = harness.guest(SimNode(0));
    let subscription = harness.subscription(guest, &scope);
    harness.publish_steadily(SimNode(1), &scope, secs(1));
    harness.split(&[guest]);
    harness.publish_steadily(SimNode(1), &scope, secs(20));
    assert_eq!(harness.notices(subscription)[0], TraceEvent::Detached(subscription));
    harness.heal_last_cut();
    harness.publish_steadily(SimNode(1), &scope, secs(3));
    let published = harness.kept_promises().messages.len();
    let missed = (published - harness.got(subscription).len()) as u64;
    let notices = harness.notices(subscription);
    assert!(
        notices.contains(&TraceEvent::Gap(subscription, None, None))
            && notices.contains(&TraceEvent::Attached(subscription))
    );
    assert!(
        notices.contains(&TraceEvent::Gap(subscription, Some(SimNode(1)), Some(missed))),
        "{notices:?}"
    );
}

#[test]
fn a_call_past_a_limit_is_refused_and_the_flow_goes_on() {
    let mut harness =
        Harness::with(1, 3, Settings { max_topics: 2, max_payload: 1 << 20, ..small() });
    let [a, b, c] = ["x/a", "x/b", "x/c"].map(topic);
    harness.subscription(SimNode(1), &a);
    harness.subscription(SimNode(1), &b);
    assert_eq!(harness.subscribe(SimNode(1), &c), Err(Refusal::TooManyTopics { limit: 2 }));
    let (size, limit) = ((1 << 20) + 1, 1 << 20);
    assert_eq!(harness.publish(SimNode(0), &a, size), Err(Refusal::TooLarge { size, limit }));
    let largest = harness.publish(SimNode(0), &a, limit).unwrap();
    assert_eq!(harness.receipt(largest), (ReceiptOutcome::Complete, 1));
    harness.round_trip(SimNode(0), &b);
    assert_eq!(harness.publish(SimNode(0), &c, 8), Err(Refusal::TooManyTopics { limit: 2 }));
    harness.round_trip(SimNode(0), &a);
    harness.lost_nothing();
}

#[test]
fn a_subscriber_that_was_suspended_for_longer_than_retention_is_told_of_a_gap() {
    for is_guest in [false, true] {
        let mut harness = Harness::new(1, 6);
        let scope = topic("t");
        let others = harness.others(&scope);
        let node = if is_guest { harness.guest(others[2]) } else { others[0] };
        let subscription = harness.subscription(node, &scope);
        harness.freeze(node);
        harness.run_for(secs(5));
        harness.publish(others[1], &scope, 8).unwrap();
        harness.run_for(secs(140));
        harness.thaw(node);
        harness.kept_promises();
        assert_eq!(harness.notices(subscription)[0], TraceEvent::Gap(subscription, None, None));
    }
}

#[test]
fn a_publisher_that_was_cut_off_for_longer_than_retention_reports_a_gap_for_what_it_dropped() {
    for is_guest in [false, true] {
        let mut harness = Harness::new(1, 6);
        let scope = topic("t");
        let subscription = harness.subscription(SimNode(1), &scope);
        let publisher = if is_guest { harness.guest(SimNode(2)) } else { SimNode(2) };
        harness.split(&[publisher]);
        harness.publish(publisher, &scope, 8).unwrap();
        harness.run_for(secs(300));
        harness.heal_last_cut();
        harness.run_for(secs(30));
        harness.kept_promises();
        // A member was its own root meanwhile, and has dropped a record that names no publisher.
        let publishers = (!is_guest).then_some(None).into_iter().chain([Some(publisher)]);
        let gaps = publishers.map(|publisher| TraceEvent::Gap(subscription, publisher, None));
        assert_eq!(harness.notices(subscription), Vec::from_iter(gaps));
    }
}

#[test]
fn what_is_still_retained_after_its_cursor_is_forgotten_is_not_delivered_again() {
    let mut harness = Harness::with(1, 4, Settings { retention_age: secs(5), ..Settings::lan() });
    let scope = topic("t");
    let subscription = harness.subscription(SimNode(0), &scope);
    harness.settings.retention_age = secs(600);
    let publisher = harness.guest(SimNode(1));
    // The checkers go by the subscriber's own setting.
    harness.settings.retention_age = secs(5);
    harness.publish_steadily(publisher, &scope, ms(200));
    harness.split(&[publisher]);
    harness.run_for(secs(30));
    harness.heal_last_cut();
    harness.run_for(secs(5));
    harness.publish_steadily(publisher, &scope, ms(200));
    harness.kept_promises();
    assert_eq!(harness.got(subscription).len(), 20);
}

#[test]
fn a_subscription_that_catches_up_on_one_topic_does_not_stop_another() {
    let mut harness = Harness::with(1, 10, Settings { retention_bytes: 4 << 20, ..small() });
    let (held, free) = (topic("held"), topic("free"));
    let slow = harness.subscription(SimNode(1), &held);
    harness.subscription(SimNode(2), &free);
    harness.set_reading(slow, false);
    harness.flood(SimNode(3), &held, ms(60));
    harness.run_for(secs(6));
    harness.set_reading(slow, true);
    harness.set_reading(slow, false);
    harness.run_for(ms(10));
    assert_eq!(harness.flood(SimNode(3), &free, secs(2)), ms(0));
    harness.set_reading(slow, true);
    harness.lost_nothing();
}
