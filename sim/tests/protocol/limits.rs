//! The default budgets and waits, each at its value and just past it.

use rootcast_engine::{Outcome, PeerChange, Refusal};
use rootcast_sim::{Node, Seen};

use crate::stage::*;

#[test]
fn unacknowledged_messages_may_fill_retention_bytes_and_one_byte_more_must_wait() {
    let mut stage = Stage::new(1, 3);
    let scope = topic("t");
    stage.reader(Node(1), &scope);
    for _ in 0..7 {
        stage.publish(Node(0), &scope, 8 << 20).unwrap();
    }
    let room = (64 << 20) - stage.engine(Node(0)).unwrap().counters().retained_bytes as usize;
    assert!((8 << 20) - room < 2048, "{room} bytes are left");
    assert_eq!(stage.publish(Node(0), &scope, room + 1), Err(Refusal::Full));
    let last = stage.publish(Node(0), &scope, room).unwrap();
    assert_eq!(stage.publish(Node(0), &scope, 8), Err(Refusal::Full));
    assert_eq!(stage.receipt(last), (Outcome::Complete, 1));
    stage.publish(Node(0), &scope, room + 1).unwrap();
    stage.lost_nothing();
}

#[test]
fn a_message_is_replayed_up_to_retention_age_and_is_a_gap_a_second_past_it() {
    // A node that wakes allows a doom time and a grace for its return, and warns if that is too late.
    for (away, is_retained, is_warned) in
        [(secs(113), true, false), (ms(119_900), true, true), (secs(121), false, true)]
    {
        let mut stage = Stage::new(1, 3);
        let scope = topic("t");
        let guest = stage.guest(Node(0));
        let reader = stage.reader(guest, &scope);
        stage.freeze(guest);
        stage.sees(Node(0), guest, PeerChange::Doomed);
        stage.publish(Node(1), &scope, 8).unwrap();
        stage.run_for(away);
        let retained = stage.engine(Node(1)).unwrap().counters().retained_bytes;
        assert_eq!(retained > 0, is_retained);
        stage.thaw(guest);
        stage.kept_promises();
        let has_gap = stage.news(reader).iter().any(|seen| matches!(seen, Seen::Gap(..)));
        assert_eq!((stage.got(reader).len(), has_gap), (usize::from(is_retained), is_warned));
    }
}

#[test]
fn a_doomed_subscriber_is_waited_for_until_the_grace_ends_and_no_longer() {
    for (away, outcome) in [(ms(2950), Outcome::Complete), (ms(3050), Outcome::Incomplete)] {
        let mut stage = Stage::new(1, 1);
        let scope = topic("t");
        let (publisher, subscriber) = (stage.guest(Node(0)), stage.guest(Node(0)));
        stage.reader(subscriber, &scope);
        stage.round_trip(publisher, &scope);
        stage.freeze(subscriber);
        let message = stage.publish(publisher, &scope, 8).unwrap();
        stage.sees(Node(0), subscriber, PeerChange::Doomed);
        stage.run_for(away);
        stage.thaw(subscriber);
        assert_eq!(stage.receipt(message).0, outcome);
        stage.lost_nothing();
    }
}

#[test]
fn a_full_queue_holds_its_publisher_until_the_stall_timeout_and_no_longer() {
    for (pause, receipt) in
        [(ms(4950), (Outcome::Complete, 1)), (ms(5050), (Outcome::Incomplete, 0))]
    {
        let mut stage = Stage::new(1, 3);
        let scope = topic("t");
        let reader = stage.reader(Node(1), &scope);
        stage.set_reading(reader, false);
        let filling = stage.publish(Node(0), &scope, 2 << 20).unwrap();
        assert_eq!(stage.receipt(filling), (Outcome::Complete, 1));
        let waiting = stage.publish(Node(0), &scope, 8).unwrap();
        stage.run_for(pause);
        stage.set_reading(reader, true);
        assert_eq!(stage.receipt(waiting), receipt);
        stage.lost_nothing();
    }
}

#[test]
fn a_root_takes_sixteen_children_and_not_a_seventeenth() {
    for members in [17, 18] {
        let mut stage = Stage::new(1, members);
        let scope = topic("t");
        stage.nodes().for_each(|node| _ = stage.reader(node, &scope));
        let root = stage.root_of(&scope);
        assert_eq!(stage.nodes().filter(|node| stage.parent(*node, &scope) == root).count(), 16);
        assert_eq!(stage.round_trip(Node(0), &scope), (Outcome::Complete, members as u32));
    }
}
