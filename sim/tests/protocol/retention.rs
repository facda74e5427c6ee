//! Back-pressure, stalled subscriptions, and what is past retention.

use rootcast_engine::{Outcome, Refusal, Settings};
use rootcast_sim::{Node, Seen};

use crate::stage::*;

#[test]
fn a_stalled_subscription_costs_the_others_the_stall_timeout_and_gets_a_counted_gap() {
    let mut stage = Stage::with(1, 10, small());
    let scope = topic("t");
    let (stalled, healthy) = (stage.reader(Node(1), &scope), stage.reader(Node(1), &scope));
    let elsewhere = stage.reader(Node(2), &scope);
    stage.set_reading(stalled, false);
    let waited = stage.flood(Node(3), &scope, secs(6));
    assert!((ms(4800)..ms(5100)).contains(&waited), "{waited:?}");
    assert_eq!(stage.round_trip(Node(3), &scope).0, Outcome::Incomplete);
    stage.set_reading(stalled, true);
    let published = stage.kept_promises().messages.len();
    let missed = (published - stage.got(stalled).len()) as u64;
    assert_eq!(stage.news(stalled), [Seen::Gap(stalled, Some(Node(3)), Some(missed))]);
    assert_eq!([healthy, elsewhere].map(|reader| stage.got(reader).len()), [published; 2]);
}

#[test]
fn a_slow_subscription_sets_the_pace_and_misses_nothing() {
    let mut stage = Stage::with(1, 10, small());
    let scope = topic("t");
    let slow = stage.reader(Node(1), &scope);
    for _ in 0..4 {
        stage.set_reading(slow, false);
        assert!(stage.flood(Node(3), &scope, secs(4)) > secs(3));
        assert!(stage.engine(Node(3)).unwrap().counters().retained_bytes < (1 << 19) + 1024);
        stage.set_reading(slow, true);
    }
    stage.lost_nothing();
}

#[test]
fn a_stream_that_is_held_does_not_stop_another() {
    let mut stage = Stage::with(1, 10, small());
    let (held, free) = (topic("held"), topic("free"));
    let stalled = stage.reader(Node(1), &held);
    stage.reader(Node(2), &free);
    stage.set_reading(stalled, false);
    stage.flood(Node(3), &held, ms(20));
    assert_eq!(stage.flood(Node(3), &free, secs(1)), ms(0));
}

#[test]
fn relays_with_no_room_to_cache_still_deliver_everything() {
    let mut stage = Stage::with(1, 40, Settings { cache_bytes: 20_000, ..small() });
    let scope = topic("t");
    let readers = Vec::from_iter(stage.nodes().map(|node| stage.reader(node, &scope)));
    stage.set_reading(readers[7], false);
    stage.flood(Node(3), &scope, ms(200));
    assert!(
        stage.nodes().all(|node| stage.engine(node).unwrap().counters().cached_bytes <= 20_000)
    );
    stage.set_reading(readers[7], true);
    stage.lost_nothing();
}

#[test]
fn a_subscriber_cut_off_for_longer_than_retention_is_detached_then_told_of_the_gap() {
    let mut stage = Stage::with(1, 6, Settings { retention_age: secs(10), ..Settings::lan() });
    let scope = topic("t");
    let guest = stage.guest(Node(0));
    let reader = stage.reader(guest, &scope);
    stage.stream(Node(1), &scope, secs(1));
    stage.split(&[guest]);
    stage.stream(Node(1), &scope, secs(20));
    assert_eq!(stage.news(reader)[0], Seen::Detached(reader));
    stage.heal();
    stage.stream(Node(1), &scope, secs(3));
    let published = stage.kept_promises().messages.len();
    let missed = (published - stage.got(reader).len()) as u64;
    let news = stage.news(reader);
    assert!(
        news.contains(&Seen::Gap(reader, None, None)) && news.contains(&Seen::Attached(reader))
    );
    assert!(news.contains(&Seen::Gap(reader, Some(Node(1)), Some(missed))), "{news:?}");
}

#[test]
fn a_call_past_a_limit_is_refused_and_the_stream_goes_on() {
    let mut stage = Stage::with(1, 3, Settings { max_topics: 2, max_payload: 1 << 20, ..small() });
    let [a, b, c] = ["x/a", "x/b", "x/c"].map(topic);
    stage.reader(Node(1), &a);
    stage.reader(Node(1), &b);
    assert_eq!(stage.subscribe(Node(1), &c), Err(Refusal::TooManyTopics { limit: 2 }));
    let (size, limit) = ((1 << 20) + 1, 1 << 20);
    assert_eq!(stage.publish(Node(0), &a, size), Err(Refusal::TooLarge { size, limit }));
    let largest = stage.publish(Node(0), &a, limit).unwrap();
    assert_eq!(stage.receipt(largest), (Outcome::Complete, 1));
    stage.round_trip(Node(0), &b);
    assert_eq!(stage.publish(Node(0), &c, 8), Err(Refusal::TooManyTopics { limit: 2 }));
    stage.round_trip(Node(0), &a);
    stage.lost_nothing();
}

#[test]
fn a_subscriber_that_was_suspended_for_longer_than_retention_is_told_of_a_gap() {
    for is_guest in [false, true] {
        let mut stage = Stage::new(1, 6);
        let scope = topic("t");
        let others = stage.others(&scope);
        let node = if is_guest { stage.guest(others[2]) } else { others[0] };
        let reader = stage.reader(node, &scope);
        stage.freeze(node);
        stage.run_for(secs(5));
        stage.publish(others[1], &scope, 8).unwrap();
        stage.run_for(secs(140));
        stage.thaw(node);
        stage.kept_promises();
        assert_eq!(stage.news(reader)[0], Seen::Gap(reader, None, None));
    }
}

#[test]
fn a_publisher_that_was_cut_off_for_longer_than_retention_owns_up_to_what_it_dropped() {
    for is_guest in [false, true] {
        let mut stage = Stage::new(1, 6);
        let scope = topic("t");
        let reader = stage.reader(Node(1), &scope);
        let publisher = if is_guest { stage.guest(Node(2)) } else { Node(2) };
        stage.split(&[publisher]);
        stage.publish(publisher, &scope, 8).unwrap();
        stage.run_for(secs(300));
        stage.heal();
        stage.run_for(secs(30));
        stage.kept_promises();
        assert_eq!(stage.news(reader), [Seen::Gap(reader, Some(publisher), None)]);
    }
}

#[test]
fn what_is_still_retained_after_its_cursor_is_forgotten_is_not_delivered_again() {
    let mut stage = Stage::with(1, 4, Settings { retention_age: secs(5), ..Settings::lan() });
    let scope = topic("t");
    let reader = stage.reader(Node(0), &scope);
    stage.settings.retention_age = secs(600);
    let publisher = stage.guest(Node(1));
    // The checkers go by the subscriber's own setting.
    stage.settings.retention_age = secs(5);
    stage.stream(publisher, &scope, ms(200));
    stage.split(&[publisher]);
    stage.run_for(secs(30));
    stage.heal();
    stage.run_for(secs(5));
    stage.stream(publisher, &scope, ms(200));
    stage.kept_promises();
    assert_eq!(stage.got(reader).len(), 20);
}

#[test]
fn a_reader_that_catches_up_on_one_topic_does_not_stop_another() {
    let mut stage = Stage::with(1, 10, Settings { retention_bytes: 4 << 20, ..small() });
    let (held, free) = (topic("held"), topic("free"));
    let slow = stage.reader(Node(1), &held);
    stage.reader(Node(2), &free);
    stage.set_reading(slow, false);
    stage.flood(Node(3), &held, ms(60));
    stage.run_for(secs(6));
    stage.set_reading(slow, true);
    stage.set_reading(slow, false);
    stage.run_for(ms(10));
    assert_eq!(stage.flood(Node(3), &free, secs(2)), ms(0));
    stage.set_reading(slow, true);
    stage.lost_nothing();
}
