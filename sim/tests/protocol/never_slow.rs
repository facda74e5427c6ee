//! Subscriptions that would rather take gaps than hold anyone back.

use rootcast_engine::{ReceiptOutcome, Settings};
use rootcast_sim::{SimNode, SubscriptionSpec, TraceEvent};

use crate::harness::*;

fn never_slow() -> SubscriptionSpec {
    SubscriptionSpec { never_slows: true, ..SubscriptionSpec::default() }
}

fn tight() -> Settings {
    Settings { cache_bytes: 1 << 18, ..small() }
}

#[test]
fn one_that_does_not_read_costs_nobody_a_wait_and_gets_a_counted_gap() {
    // On another node, and on the publisher's own.
    for node in [SimNode(1), SimNode(3)] {
        let mut harness = Harness::with(1, 10, tight());
        let scope = topic("t");
        let (idle, healthy) = (
            harness.subscription_with(node, &scope, never_slow()),
            harness.subscription(node, &scope),
        );
        assert_eq!(harness.round_trip(SimNode(3), &scope), (ReceiptOutcome::Complete, 1));
        harness.set_reading(idle, false);
        assert_eq!(harness.flood(SimNode(3), &scope, secs(2)), ms(0));
        assert!(harness.longest_silence(healthy) < ms(20));
        assert_eq!(harness.round_trip(SimNode(3), &scope).0, ReceiptOutcome::Incomplete);
        assert_eq!(harness.counters(SimNode(3)).replays, 0);
        assert!(harness.counters(node).cached_bytes <= 1 << 17);

        harness.set_reading(idle, true);
        harness.run_for(secs(1));
        assert_eq!(harness.round_trip(SimNode(3), &scope), (ReceiptOutcome::Complete, 1));
        let published = harness.kept_promises().messages.len();
        let missed = (published - harness.got(idle).len()) as u64;
        harness.had_only_gap(idle, SimNode(3), Some(missed));
        assert_eq!(harness.got(healthy).len(), published);
    }
}

#[test]
fn a_slow_one_sets_no_pace_and_is_not_sent_what_it_has_no_room_for() {
    for_seeds(4, |seed| {
        let mut harness = Harness::with(seed, 40, tight());
        let scope = topic("t");
        let (node, publisher) = (SimNode(7), SimNode(3));
        let slow = harness.subscription_with(node, &scope, never_slow());
        harness.round_trip(publisher, &scope);
        for _ in 0..30 {
            harness.set_reading(slow, false);
            assert_eq!(harness.flood(publisher, &scope, ms(100)), ms(0));
            harness.set_reading(slow, true);
        }
        let published = harness.kept_promises().messages.len();
        let missed = harness.notices(slow).into_iter().map(|event| match event {
            TraceEvent::Gap(_, _, Some(missed)) => missed as usize,
            other => panic!("{other:?}"),
        });
        let got = harness.got(slow).len();
        assert_eq!(got + missed.sum::<usize>(), published);
        assert!(got < published / 2 && harness.counters(publisher).replays < got as u64 * 3 / 2);
    });
}

#[test]
fn one_that_is_a_little_behind_catches_up_from_its_own_node_after_the_publisher_has_left() {
    let mut harness = Harness::with(1, 10, small());
    let scope = topic("t");
    let (late, guest) =
        (harness.subscription_with(SimNode(1), &scope, never_slow()), harness.guest(SimNode(2)));
    harness.set_reading(late, false);
    harness.flood(guest, &scope, ms(200));
    harness.leave(guest);
    harness.wait(secs(1), |it| it.engine(guest).is_none());
    harness.set_reading(late, true);
    harness.lost_nothing();
}

#[test]
fn one_that_has_since_spoils_no_receipt() {
    let mut harness = Harness::new(1, 10);
    let scope = topic("t");
    harness.publish_steadily(SimNode(3), &scope, secs(1));
    let subscription = harness.subscription_with(
        SimNode(1),
        &scope,
        SubscriptionSpec { since: secs(5), ..never_slow() },
    );
    assert_eq!(harness.round_trip(SimNode(3), &scope), (ReceiptOutcome::Complete, 1));
    assert_eq!(harness.got(subscription).len(), 51);
}
