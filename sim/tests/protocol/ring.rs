//! Joining, routing and merging.

use rootcast_engine::{Key, ReceiptOutcome};
use rootcast_sim::{NetworkConditions, SimCluster, SimNode};

use crate::harness::*;

#[test]
fn routes_are_short_and_right_though_nobody_knows_everyone() {
    let mut harness = Harness::new(1, 1000);
    harness.run_for(secs(31));
    let members = harness.members();
    let mut hops = 0;
    for (index, from) in members.iter().enumerate() {
        let scope = topic(&index.to_string());
        let route = harness.route(*from, scope.key());
        assert_eq!(route.last().or(Some(from)).copied(), harness.root_of(&scope));
        hops += route.len();
    }
    assert!(hops < 2700, "{hops} hops for 1,000 routes");
    let known = members.iter().map(|node| harness.engine(*node).unwrap().peers().len());
    assert!(known.sum::<usize>() < 100 * members.len());
}

#[test]
fn members_that_start_together_with_one_list_are_one_ring_as_soon_as_all_have_joined() {
    for_seeds(20, |seed| {
        let conditions = NetworkConditions { jitter: ms(5), ..NetworkConditions::PERFECT };
        let mut harness = Harness(SimCluster::new(seed, conditions));
        let all = Vec::from_iter((0..16).map(SimNode));
        all.iter().for_each(|_| _ = harness.add_member(&all));
        harness.wait(secs(3), |it| it.members().len() == 16);
        assert!(harness.is_one_ring());
    });
}

#[test]
fn many_that_join_through_one_member_at_once_are_one_ring() {
    for_seeds(5, |seed| {
        let mut harness = Harness::new(seed, 1);
        harness.set_conditions(NetworkConditions { jitter: ms(20), ..lossy(0.05) });
        (0..100).for_each(|_| _ = harness.add_member(&[SimNode(0)]));
        harness.wait(secs(10), |it| it.members().len() == 101 && it.is_one_ring());
    });
}

#[test]
fn a_member_in_its_own_list_starts_alone_after_a_second_and_merges_later() {
    let mut harness = Harness(SimCluster::new(1, NetworkConditions::PERFECT));
    let first = harness.add_member(&[SimNode(0), SimNode(1)]);
    harness.run_for(ms(990));
    assert!(!harness.is_ready(first));
    harness.run_for(ms(20));
    assert!(harness.is_ready(first));
    harness.run_for(secs(5));
    harness.add_member(&[]);
    harness.wait(secs(1), SimCluster::is_one_ring);
}

#[test]
fn a_member_whose_join_address_is_late_joins_as_soon_as_it_is_up() {
    let mut harness = Harness(SimCluster::new(1, NetworkConditions::PERFECT));
    let early = harness.add_member(&[SimNode(1)]);
    harness.run_for(secs(3));
    assert!(!harness.is_ready(early));
    harness.add_member(&[]);
    harness.wait(ms(300), |it| it.is_ready(early));
}

#[test]
fn rings_that_were_split_for_a_minute_merge_within_ten_seconds() {
    for_seeds(6, |seed| {
        let size = [2, 5, 60][seed as usize % 3];
        let mut harness = Harness::new(seed, size);
        harness.split(&Vec::from_iter((0..size / 2).map(SimNode)));
        harness.run_for(secs(60));
        assert!(!harness.is_one_ring());
        harness.heal_last_cut();
        harness.wait(secs(10), SimCluster::is_one_ring);
    });
}

#[test]
fn the_ring_closes_when_most_members_crash_at_once() {
    for_seeds(3, |seed| {
        let mut harness = Harness::new(seed, 150);
        harness.nodes().filter(|node| node.0 % 4 != 1).for_each(|node| harness.crash(node));
        harness.wait(secs(10), SimCluster::is_one_ring);
    });
}

#[test]
fn a_guest_never_enters_the_ring() {
    let mut harness = Harness::new(1, 5);
    let guest = harness.guest(SimNode(2));
    let inbox = Key::from(harness.id(guest));
    assert!(
        harness.members().iter().all(|node| harness.engine(*node).unwrap().leaves().len() == 4)
    );
    assert!(harness.members().iter().all(|node| !harness.route(*node, inbox).contains(&guest)));
    assert_eq!(harness.round_trip(guest, &topic("t")), (ReceiptOutcome::NoSubscribers, 0));
}

#[test]
fn a_joiner_gets_in_at_whatever_moment_of_its_join_its_neighbours_crash() {
    for_seeds(30, |seed| {
        let mut harness = Harness::new(seed, 6);
        harness.set_conditions(lossy(0.3));
        let joiner = harness.add_member(&[SimNode(0)]);
        harness.run_for(ms(5 + seed * 5));
        harness.set_conditions(NetworkConditions::PERFECT);
        (1..4).for_each(|node| harness.crash(SimNode(node)));
        harness.wait(secs(5), |it| it.is_ready(joiner) && it.is_one_ring());
    });
}
