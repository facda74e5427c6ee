//! Direct messages.

use rootcast_engine::{NodeId, PeerChange, ReceiptOutcome::*, Refusal, Scope};
use rootcast_sim::{NetworkConditions, SimNode};

use crate::harness::*;

#[test]
fn members_and_guests_reach_each_other_and_themselves_in_order_under_loss() {
    let mut harness = Harness::new(1, 50);
    let nodes = [SimNode(3), SimNode(40), harness.guest(SimNode(1)), harness.guest(SimNode(2))];
    harness.set_conditions(NetworkConditions { repeat: 0.1, jitter: ms(10), ..lossy(0.1) });
    for (from, to) in nodes.into_iter().flat_map(|from| nodes.map(|to| (from, to))) {
        let inbox = Scope::Inbox(harness.id(to));
        let sent = [(); 10].map(|()| harness.publish(from, &inbox, 8).unwrap());
        assert_eq!(sent.map(|message| harness.receipt(message)), [(Complete, 1); 10]);
    }
    harness.kept_promises();
}

#[test]
fn a_message_for_nobody_fails_at_once() {
    let mut harness = Harness::new(1, 20);
    let start = harness.now();
    assert_eq!(harness.round_trip(SimNode(0), &Scope::Inbox(NodeId::new(7))), (NoSubscribers, 0));
    assert!(harness.now() - start < ms(20));
}

#[test]
fn a_doomed_peer_still_gets_its_messages_once_it_is_back() {
    let mut harness = Harness::new(1, 10);
    for to in [SimNode(5), harness.guest(SimNode(2))] {
        let inbox = Scope::Inbox(harness.id(to));
        harness.freeze(to);
        harness.run_for(secs(2));
        let message = harness.publish(SimNode(1), &inbox, 8).unwrap();
        harness.run_for(secs(4));
        harness.thaw(to);
        assert_eq!(harness.receipt(message), (Complete, 1));
    }
}

#[test]
fn a_send_to_a_crashed_peer_may_have_arrived_and_one_to_a_killed_peer_has_not() {
    let mut harness = Harness::new(1, 3);
    let inbox = Scope::Inbox(harness.id(SimNode(2)));
    assert_eq!(harness.round_trip(SimNode(0), &inbox), (Complete, 1));
    harness.crash(SimNode(2));
    let message = harness.publish(SimNode(0), &inbox, 8).unwrap();
    assert_eq!(harness.receipt(message), (Incomplete, 0));
    harness.sees(SimNode(0), SimNode(2), PeerChange::Killed);
    assert_eq!(harness.publish(SimNode(0), &inbox, 8), Err(Refusal::Killed));
    let stranger = harness.guest(SimNode(1));
    assert_eq!(harness.round_trip(stranger, &inbox), (NoSubscribers, 0));

    harness.restart(SimNode(2), &[SimNode(0)]);
    harness.run_for(secs(1));
    assert_eq!(harness.round_trip(stranger, &inbox), (Complete, 1));
    harness.kept_promises();
}

#[test]
fn a_killed_peer_that_is_back_elsewhere_can_be_sent_to_again() {
    let mut harness = Harness::new(1, 5);
    let sender = harness.guest(SimNode(0));
    let inbox = Scope::Inbox(harness.id(SimNode(3)));
    assert_eq!(harness.round_trip(sender, &inbox), (Complete, 1));
    harness.crash(SimNode(3));
    harness.sees(sender, SimNode(3), PeerChange::Killed);
    harness.restart(SimNode(3), &[SimNode(0)]);
    harness.run_for(secs(3));
    assert_eq!(harness.round_trip(sender, &inbox), (Complete, 1));
}
