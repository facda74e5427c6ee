//! Joining, routing and merging.

use rootcast_engine::{Key, Outcome};
use rootcast_sim::{Cluster, Conditions, Node};

use crate::stage::*;

#[test]
fn routes_are_short_and_right_though_nobody_knows_everyone() {
    let mut stage = Stage::new(1, 1000);
    stage.run_for(secs(31));
    let members = stage.members();
    let mut hops = 0;
    for (index, from) in members.iter().enumerate() {
        let scope = topic(&index.to_string());
        let route = stage.route(*from, scope.key());
        assert_eq!(route.last().or(Some(from)).copied(), stage.root_of(&scope));
        hops += route.len();
    }
    assert!(hops < 2700, "{hops} hops for 1,000 routes");
    let known = members.iter().map(|node| stage.engine(*node).unwrap().peers().len());
    assert!(known.sum::<usize>() < 100 * members.len());
}

#[test]
fn members_that_start_together_with_one_list_are_one_ring_as_soon_as_all_have_joined() {
    for_seeds(20, |seed| {
        let conditions = Conditions { jitter: ms(5), ..Conditions::PERFECT };
        let mut stage = Stage(Cluster::new(seed, conditions));
        let all = Vec::from_iter((0..16).map(Node));
        all.iter().for_each(|_| _ = stage.add_member(&all));
        stage.wait(secs(3), |it| it.members().len() == 16);
        assert!(stage.is_one_ring());
    });
}

#[test]
fn a_crowd_that_joins_through_one_member_at_once_is_one_ring() {
    for_seeds(5, |seed| {
        let mut stage = Stage::new(seed, 1);
        stage.set_conditions(Conditions { jitter: ms(20), loss: 0.05, ..Conditions::PERFECT });
        (0..100).for_each(|_| _ = stage.add_member(&[Node(0)]));
        stage.wait(secs(10), |it| it.members().len() == 101 && it.is_one_ring());
    });
}

#[test]
fn a_member_in_its_own_list_starts_alone_after_a_second_and_merges_later() {
    let mut stage = Stage(Cluster::new(1, Conditions::PERFECT));
    let first = stage.add_member(&[Node(0), Node(1)]);
    stage.run_for(ms(990));
    assert!(!stage.is_ready(first));
    stage.run_for(ms(20));
    assert!(stage.is_ready(first));
    stage.run_for(secs(5));
    stage.add_member(&[]);
    stage.wait(secs(1), Cluster::is_one_ring);
}

#[test]
fn a_member_whose_join_address_is_late_joins_as_soon_as_it_is_up() {
    let mut stage = Stage(Cluster::new(1, Conditions::PERFECT));
    let early = stage.add_member(&[Node(1)]);
    stage.run_for(secs(3));
    assert!(!stage.is_ready(early));
    stage.add_member(&[]);
    stage.wait(ms(300), |it| it.is_ready(early));
}

#[test]
fn rings_that_were_split_for_a_minute_merge_within_ten_seconds() {
    for_seeds(6, |seed| {
        let size = [2, 5, 60][seed as usize % 3];
        let mut stage = Stage::new(seed, size);
        stage.split(&Vec::from_iter((0..size / 2).map(Node)));
        stage.run_for(secs(60));
        assert!(!stage.is_one_ring());
        stage.heal();
        stage.wait(secs(10), Cluster::is_one_ring);
    });
}

#[test]
fn the_ring_closes_when_most_members_crash_at_once() {
    for_seeds(3, |seed| {
        let mut stage = Stage::new(seed, 150);
        stage.nodes().filter(|node| node.0 % 4 != 1).for_each(|node| stage.crash(node));
        stage.wait(secs(10), Cluster::is_one_ring);
    });
}

#[test]
fn a_guest_never_enters_the_ring() {
    let mut stage = Stage::new(1, 5);
    let guest = stage.guest(Node(2));
    let inbox = Key::from(stage.id(guest));
    assert!(stage.members().iter().all(|node| stage.engine(*node).unwrap().leaves().len() == 4));
    assert!(stage.members().iter().all(|node| !stage.route(*node, inbox).contains(&guest)));
    assert_eq!(stage.round_trip(guest, &topic("t")), (Outcome::NoSubscribers, 0));
}

#[test]
fn a_joiner_gets_in_at_whatever_moment_of_its_join_its_neighbours_crash() {
    for_seeds(30, |seed| {
        let mut stage = Stage::new(seed, 6);
        stage.set_conditions(Conditions { loss: 0.3, ..Conditions::PERFECT });
        let joiner = stage.add_member(&[Node(0)]);
        stage.run_for(ms(5 + seed * 5));
        stage.set_conditions(Conditions::PERFECT);
        (1..4).for_each(|node| stage.crash(Node(node)));
        stage.wait(secs(5), |it| it.is_ready(joiner) && it.is_one_ring());
    });
}
