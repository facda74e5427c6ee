//! Nodes that are both up but cannot reach each other.

use rootcast_engine::{PeerChange, ReceiptOutcome, Scope};
use rootcast_sim::{CutDirection, SimNode, TraceEvent};

use crate::harness::*;

fn changes(harness: &Harness, change: PeerChange) -> usize {
    harness.count(|event| matches!(event, TraceEvent::Peer(_, _, it) if *it == change))
}

/// One topic rooted at each member, with every member subscribed to all.
fn topic_at_each(harness: &mut Harness) -> Vec<Scope> {
    let rooted_at = |root| {
        let mut scopes = (0..).map(|number| topic(&format!("t{number}")));
        scopes.find(|scope| harness.root_of(scope) == Some(root)).unwrap()
    };
    let scopes = Vec::from_iter(harness.members().into_iter().map(rooted_at));
    for node in harness.members() {
        scopes.iter().for_each(|scope| _ = harness.subscription(node, scope));
    }
    scopes
}

fn all_publish(harness: &mut Harness, scopes: &[Scope], seconds: u64) {
    for _ in 0..seconds * 2 {
        for node in harness.members() {
            scopes.iter().for_each(|scope| _ = harness.publish(node, scope, 100).unwrap());
        }
        harness.run_for(ms(500));
    }
}

#[test]
fn two_members_that_reach_only_a_third_are_not_killed_and_all_get_everything() {
    for_seeds(10, |seed| {
        let mut harness = Harness::new(seed, 3);
        let scopes = topic_at_each(&mut harness);
        harness.cut(&[SimNode(1), SimNode(2)], CutDirection::Within);
        all_publish(&mut harness, &scopes, 60);
        for scope in &scopes {
            assert_eq!(harness.round_trip(SimNode(1), scope), (ReceiptOutcome::Complete, 3));
        }
        assert_eq!(changes(&harness, PeerChange::Killed), 0);
        // Once at each end, at most: the detour does not flap.
        assert!(changes(&harness, PeerChange::Doomed) <= 2);
        harness.lost_nothing();
    });
}

#[test]
fn half_of_a_ring_can_be_cut_from_each_other() {
    for_seeds(5, |seed| {
        let mut harness = Harness::new(seed, 12);
        let scopes = topic_at_each(&mut harness);
        harness.cut(&Vec::from_iter((6..12).map(SimNode)), CutDirection::Within);
        all_publish(&mut harness, &scopes[..4], 30);
        assert_eq!(changes(&harness, PeerChange::Killed), 0);
        harness.lost_nothing();
    });
}

#[test]
fn a_guest_that_cannot_reach_the_root_publishes_through_another_member() {
    for_seeds(10, |seed| {
        let (mut harness, scope) = (Harness::new(seed, 4), topic("t"));
        let (root, others) = (harness.root_of(&scope).unwrap(), harness.others(&scope));
        harness.subscription(others[1], &scope);
        let guest = harness.guest(others[0]);
        harness.cut(&[guest, root], CutDirection::Within);
        harness.publish_steadily(guest, &scope, secs(20));
        assert_eq!(harness.round_trip(guest, &scope), (ReceiptOutcome::Complete, 1));
        harness.lost_nothing();
    });
}

#[test]
fn a_guest_finds_a_way_to_a_root_that_its_host_cannot_reach_either() {
    for_seeds(20, |seed| {
        let (mut harness, scope) = (Harness::new(seed, 3 + seed as usize % 5), topic("t"));
        let (root, others) = (harness.root_of(&scope).unwrap(), harness.others(&scope));
        harness.subscription(others[1], &scope);
        let guest = harness.guest(others[0]);
        if seed % 2 == 0 {
            harness.publish_steadily(guest, &scope, secs(1));
        }
        harness.cut(&[guest, root], CutDirection::Within);
        harness.cut(&[others[0], root], CutDirection::Within);
        harness.publish_steadily(guest, &scope, secs(20));
        assert_eq!(harness.round_trip(guest, &scope), (ReceiptOutcome::Complete, 1));
        assert_eq!(changes(&harness, PeerChange::Killed), 0);
        harness.lost_nothing();
    });
}

/// Four members, of which a publisher cannot reach the root. Returns those two, and the others with
/// the one that passes their frames on first.
fn detoured(seed: u64, scope: &Scope) -> (Harness, [SimNode; 4]) {
    let mut harness = Harness::new(seed, 4);
    let (root, others) = (harness.root_of(scope).unwrap(), harness.others(scope));
    harness.subscription(root, scope);
    harness.cut(&[others[0], root], CutDirection::Within);
    harness.publish_steadily(others[0], scope, secs(5));
    let before = [1, 2].map(|it| harness.bytes_sent(others[it]));
    harness.flood(others[0], scope, ms(100));
    let [first, second] = [1, 2].map(|it| harness.bytes_sent(others[it]) - before[it - 1]);
    assert!(first.max(second) > 500_000);
    let [via, fallback] = if first > second { [1, 2] } else { [2, 1] };
    (harness, [others[0], root, others[via], others[fallback]])
}

#[test]
fn when_the_third_member_crashes_another_takes_its_place() {
    for_seeds(10, |seed| {
        let scope = topic("t");
        let (mut harness, [publisher, _, via, _]) = detoured(seed, &scope);
        harness.crash(via);
        harness.publish_steadily(publisher, &scope, secs(10));
        assert_eq!(harness.round_trip(publisher, &scope), (ReceiptOutcome::Complete, 1));
        harness.lost_nothing();
    });
}

#[test]
fn after_the_heal_frames_go_directly_again_with_no_doom() {
    for_seeds(10, |seed| {
        let scope = topic("t");
        let (mut harness, [publisher, _, via, _]) = detoured(seed, &scope);
        let dooms = changes(&harness, PeerChange::Doomed);
        harness.heal_last_cut();
        harness.publish_steadily(publisher, &scope, secs(6));
        let before = harness.bytes_sent(via);
        harness.flood(publisher, &scope, ms(100));
        assert!(harness.bytes_sent(via) - before < 1_000);
        assert_eq!(changes(&harness, PeerChange::Doomed), dooms);
        harness.lost_nothing();
    });
}
