//! Nodes that are both up but cannot reach each other.

use rootcast_engine::{Outcome, PeerChange, Scope};
use rootcast_sim::{Direction, Node, Seen};

use crate::stage::*;

fn changes(stage: &Stage, change: PeerChange) -> usize {
    let is_it = |seen: &Seen| matches!(seen, Seen::Peer(_, _, it) if *it == change);
    stage.trace().iter().filter(|record| is_it(&record.seen)).count()
}

/// One topic rooted at each member, with every member subscribed to all.
fn topic_at_each(stage: &mut Stage) -> Vec<Scope> {
    let rooted_at = |root| {
        let mut scopes = (0..).map(|number| topic(&format!("t{number}")));
        scopes.find(|scope| stage.root_of(scope) == Some(root)).unwrap()
    };
    let scopes = Vec::from_iter(stage.members().into_iter().map(rooted_at));
    for node in stage.members() {
        scopes.iter().for_each(|scope| _ = stage.reader(node, scope));
    }
    scopes
}

fn all_publish(stage: &mut Stage, scopes: &[Scope], seconds: u64) {
    for _ in 0..seconds * 2 {
        for node in stage.members() {
            scopes.iter().for_each(|scope| _ = stage.publish(node, scope, 100).unwrap());
        }
        stage.run_for(ms(500));
    }
}

#[test]
fn two_members_that_reach_only_a_third_are_not_killed_and_all_get_everything() {
    for_seeds(10, |seed| {
        let mut stage = Stage::new(seed, 3);
        let scopes = topic_at_each(&mut stage);
        stage.cut(&[Node(1), Node(2)], Direction::Within);
        all_publish(&mut stage, &scopes, 60);
        for scope in &scopes {
            assert_eq!(stage.round_trip(Node(1), scope), (Outcome::Complete, 3));
        }
        assert_eq!(changes(&stage, PeerChange::Killed), 0);
        // Once at each end, at most: the detour does not flap.
        assert!(changes(&stage, PeerChange::Doomed) <= 2);
        stage.lost_nothing();
    });
}

#[test]
fn half_of_a_ring_can_be_cut_from_each_other() {
    for_seeds(5, |seed| {
        let mut stage = Stage::new(seed, 12);
        let scopes = topic_at_each(&mut stage);
        stage.cut(&Vec::from_iter((6..12).map(Node)), Direction::Within);
        all_publish(&mut stage, &scopes[..4], 30);
        assert_eq!(changes(&stage, PeerChange::Killed), 0);
        stage.lost_nothing();
    });
}

#[test]
fn a_guest_that_cannot_reach_the_root_publishes_through_another_member() {
    for_seeds(10, |seed| {
        let (mut stage, scope) = (Stage::new(seed, 4), topic("t"));
        let (root, others) = (stage.root_of(&scope).unwrap(), stage.others(&scope));
        stage.reader(others[1], &scope);
        let guest = stage.guest(others[0]);
        stage.cut(&[guest, root], Direction::Within);
        stage.stream(guest, &scope, secs(20));
        assert_eq!(stage.round_trip(guest, &scope), (Outcome::Complete, 1));
        stage.lost_nothing();
    });
}

#[test]
fn a_guest_finds_a_way_to_a_root_that_its_host_cannot_reach_either() {
    for_seeds(20, |seed| {
        let (mut stage, scope) = (Stage::new(seed, 3 + seed as usize % 5), topic("t"));
        let (root, others) = (stage.root_of(&scope).unwrap(), stage.others(&scope));
        stage.reader(others[1], &scope);
        let guest = stage.guest(others[0]);
        if seed % 2 == 0 {
            stage.stream(guest, &scope, secs(1));
        }
        stage.cut(&[guest, root], Direction::Within);
        stage.cut(&[others[0], root], Direction::Within);
        stage.stream(guest, &scope, secs(20));
        assert_eq!(stage.round_trip(guest, &scope), (Outcome::Complete, 1));
        assert_eq!(changes(&stage, PeerChange::Killed), 0);
        stage.lost_nothing();
    });
}

/// Four members, of which a publisher cannot reach the root. Returns those two, and the others with
/// the one that passes their frames on first.
fn detoured(seed: u64, scope: &Scope) -> (Stage, [Node; 4]) {
    let mut stage = Stage::new(seed, 4);
    let (root, others) = (stage.root_of(scope).unwrap(), stage.others(scope));
    stage.reader(root, scope);
    stage.cut(&[others[0], root], Direction::Within);
    stage.stream(others[0], scope, secs(5));
    let before = [1, 2].map(|it| stage.bytes_sent(others[it]));
    stage.flood(others[0], scope, ms(100));
    let [first, second] = [1, 2].map(|it| stage.bytes_sent(others[it]) - before[it - 1]);
    assert!(first.max(second) > 500_000);
    let [via, spare] = if first > second { [1, 2] } else { [2, 1] };
    (stage, [others[0], root, others[via], others[spare]])
}

#[test]
fn when_the_third_member_crashes_another_takes_its_place() {
    for_seeds(10, |seed| {
        let scope = topic("t");
        let (mut stage, [publisher, _, via, _]) = detoured(seed, &scope);
        stage.crash(via);
        stage.stream(publisher, &scope, secs(10));
        assert_eq!(stage.round_trip(publisher, &scope), (Outcome::Complete, 1));
        stage.lost_nothing();
    });
}

#[test]
fn after_the_heal_frames_go_directly_again_with_no_doom() {
    for_seeds(10, |seed| {
        let scope = topic("t");
        let (mut stage, [publisher, _, via, _]) = detoured(seed, &scope);
        let dooms = changes(&stage, PeerChange::Doomed);
        stage.heal();
        stage.stream(publisher, &scope, secs(6));
        let before = stage.bytes_sent(via);
        stage.flood(publisher, &scope, ms(100));
        assert!(stage.bytes_sent(via) - before < 1_000);
        assert_eq!(changes(&stage, PeerChange::Doomed), dooms);
        stage.lost_nothing();
    });
}
