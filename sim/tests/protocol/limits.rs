//! The default budgets and waits, each at its value and just past it.

use rootcast_engine::{PeerChange, ReceiptOutcome, Refusal};
use rootcast_sim::{SimNode, TraceEvent};

use crate::harness::*;

#[test]
fn unacknowledged_messages_may_fill_retention_bytes_and_one_byte_more_must_wait() {
    let mut harness = Harness::new(1, 3);
    let scope = topic("t");
    harness.subscription(SimNode(1), &scope);
    for _ in 0..7 {
        harness.publish(SimNode(0), &scope, 8 << 20).unwrap();
    }
    let room = (64 << 20) - harness.counters(SimNode(0)).retained_bytes as usize;
    assert!((8 << 20) - room < 2048, "{room} bytes are left");
    assert_eq!(harness.publish(SimNode(0), &scope, room + 1), Err(Refusal::Full));
    let last = harness.publish(SimNode(0), &scope, room).unwrap();
    assert_eq!(harness.publish(SimNode(0), &scope, 8), Err(Refusal::Full));
    assert_eq!(harness.receipt(last), (ReceiptOutcome::Complete, 1));
    harness.publish(SimNode(0), &scope, room + 1).unwrap();
    harness.lost_nothing();
}

#[test]
fn a_message_is_replayed_up_to_retention_age_and_is_a_gap_a_second_past_it() {
    // A node that wakes allows a doom time and a grace for its return, and warns if that is too late.
    for (away, is_retained, is_warned) in
        [(secs(113), true, false), (ms(119_900), true, true), (secs(121), false, true)]
    {
        let mut harness = Harness::new(1, 3);
        let scope = topic("t");
        let guest = harness.guest(SimNode(0));
        let subscription = harness.subscription(guest, &scope);
        harness.freeze(guest);
        harness.sees(SimNode(0), guest, PeerChange::Doomed);
        harness.publish(SimNode(1), &scope, 8).unwrap();
        harness.run_for(away);
        let retained = harness.counters(SimNode(1)).retained_bytes;
        assert_eq!(retained > 0, is_retained);
        harness.thaw(guest);
        harness.kept_promises();
        let has_gap =
            harness.notices(subscription).iter().any(|event| matches!(event, TraceEvent::Gap(..)));
        assert_eq!(
            (harness.got(subscription).len(), has_gap),
            (usize::from(is_retained), is_warned)
        );
    }
}

#[test]
fn a_doomed_subscriber_is_waited_for_until_the_grace_ends_and_no_longer() {
    for (away, outcome) in
        [(ms(2950), ReceiptOutcome::Complete), (ms(3050), ReceiptOutcome::Incomplete)]
    {
        let mut harness = Harness::new(1, 1);
        let scope = topic("t");
        let (publisher, subscriber) = (harness.guest(SimNode(0)), harness.guest(SimNode(0)));
        harness.subscription(subscriber, &scope);
        harness.round_trip(publisher, &scope);
        harness.freeze(subscriber);
        let message = harness.publish(publisher, &scope, 8).unwrap();
        harness.sees(SimNode(0), subscriber, PeerChange::Doomed);
        harness.run_for(away);
        harness.thaw(subscriber);
        assert_eq!(harness.receipt(message).0, outcome);
        harness.lost_nothing();
    }
}

#[test]
fn a_full_queue_holds_its_publisher_until_the_stall_timeout_and_no_longer() {
    for (pause, receipt) in
        [(ms(4950), (ReceiptOutcome::Complete, 1)), (ms(5050), (ReceiptOutcome::Incomplete, 0))]
    {
        let mut harness = Harness::new(1, 3);
        let scope = topic("t");
        let subscription = harness.subscription(SimNode(1), &scope);
        harness.set_reading(subscription, false);
        let filling = harness.publish(SimNode(0), &scope, 2 << 20).unwrap();
        assert_eq!(harness.receipt(filling), (ReceiptOutcome::Complete, 1));
        let waiting = harness.publish(SimNode(0), &scope, 8).unwrap();
        harness.run_for(pause);
        harness.set_reading(subscription, true);
        assert_eq!(harness.receipt(waiting), receipt);
        harness.lost_nothing();
    }
}

#[test]
fn a_root_takes_sixteen_children_and_not_a_seventeenth() {
    for members in [17, 18] {
        let mut harness = Harness::new(1, members);
        let scope = topic("t");
        harness.subscribe_all(&scope);
        let root = harness.root_of(&scope);
        assert_eq!(
            harness.nodes().filter(|node| harness.parent(*node, &scope) == root).count(),
            16
        );
        assert_eq!(
            harness.round_trip(SimNode(0), &scope),
            (ReceiptOutcome::Complete, members as u32)
        );
    }
}
