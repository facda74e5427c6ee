//! Direct messages.

use rootcast_engine::{NodeId, Outcome::*, PeerChange, Refusal, Scope};
use rootcast_sim::{Conditions, Node};

use crate::stage::*;

#[test]
fn members_and_guests_reach_each_other_and_themselves_in_order_under_loss() {
    let mut stage = Stage::new(1, 50);
    let nodes = [Node(3), Node(40), stage.guest(Node(1)), stage.guest(Node(2))];
    stage.set_conditions(Conditions {
        loss: 0.1,
        repeat: 0.1,
        jitter: ms(10),
        ..Conditions::PERFECT
    });
    for (from, to) in nodes.into_iter().flat_map(|from| nodes.map(|to| (from, to))) {
        let inbox = Scope::Inbox(stage.id(to));
        let sent = [(); 10].map(|()| stage.publish(from, &inbox, 8).unwrap());
        assert_eq!(sent.map(|message| stage.receipt(message)), [(Complete, 1); 10]);
    }
    stage.kept_promises();
}

#[test]
fn a_message_for_nobody_fails_at_once() {
    let mut stage = Stage::new(1, 20);
    let start = stage.now();
    assert_eq!(stage.round_trip(Node(0), &Scope::Inbox(NodeId::new(7))), (NoSubscribers, 0));
    assert!(stage.now() - start < ms(20));
}

#[test]
fn a_doomed_peer_still_gets_its_messages_once_it_is_back() {
    let mut stage = Stage::new(1, 10);
    for to in [Node(5), stage.guest(Node(2))] {
        let inbox = Scope::Inbox(stage.id(to));
        stage.freeze(to);
        stage.run_for(secs(2));
        let message = stage.publish(Node(1), &inbox, 8).unwrap();
        stage.run_for(secs(4));
        stage.thaw(to);
        assert_eq!(stage.receipt(message), (Complete, 1));
    }
}

#[test]
fn a_send_to_a_crashed_peer_may_have_arrived_and_one_to_a_killed_peer_has_not() {
    let mut stage = Stage::new(1, 3);
    let inbox = Scope::Inbox(stage.id(Node(2)));
    assert_eq!(stage.round_trip(Node(0), &inbox), (Complete, 1));
    stage.crash(Node(2));
    let message = stage.publish(Node(0), &inbox, 8).unwrap();
    assert_eq!(stage.receipt(message), (Incomplete, 0));
    stage.sees(Node(0), Node(2), PeerChange::Killed);
    assert_eq!(stage.publish(Node(0), &inbox, 8), Err(Refusal::Killed));
    let stranger = stage.guest(Node(1));
    assert_eq!(stage.round_trip(stranger, &inbox), (NoSubscribers, 0));

    stage.restart(Node(2), &[Node(0)]);
    stage.run_for(secs(1));
    assert_eq!(stage.round_trip(stranger, &inbox), (Complete, 1));
    stage.kept_promises();
}

#[test]
fn a_killed_peer_that_is_back_elsewhere_can_be_sent_to_again() {
    let mut stage = Stage::new(1, 5);
    let sender = stage.guest(Node(0));
    let inbox = Scope::Inbox(stage.id(Node(3)));
    assert_eq!(stage.round_trip(sender, &inbox), (Complete, 1));
    stage.crash(Node(3));
    stage.sees(sender, Node(3), PeerChange::Killed);
    stage.restart(Node(3), &[Node(0)]);
    stage.run_for(secs(3));
    assert_eq!(stage.round_trip(sender, &inbox), (Complete, 1));
}
