//! Lookups, and routing tables that are near and spread out.

use std::{collections::BTreeMap, sync::Arc};

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rootcast_engine::{Key, Settings};
use rootcast_sim::{LatencyModel, RttMatrix, SimNode, run};

use crate::harness::*;

#[test]
fn a_lookup_goes_round_a_hop_that_has_crashed() {
    let mut harness = Harness::new(1, 120);
    let scope = topic("t");
    let is_far = |node: &SimNode| harness.route(*node, scope.key()).len() >= 2;
    let from = harness.members().into_iter().find(is_far).unwrap();
    let hop = harness.route(from, scope.key())[0];
    harness.crash(hop);
    harness.look_up(from, scope.key());
    harness.wait(secs(2), |it| it.lookups()[0].arrival.is_some());
    let arrival = harness.lookups()[0].arrival.unwrap();
    assert_eq!((Some(arrival.node), arrival.is_misrouted), (harness.root_of(&scope), false));
}

#[test]
fn a_lookup_for_a_joiners_key_is_never_misrouted_whenever_it_comes() {
    let mut harness = Harness::new(1, 30);
    let joiner = harness.add_member(&[SimNode(0)]);
    let key = Key::from(harness.id(joiner));
    for _ in 0..80 {
        harness.look_up(SimNode(1), key);
        harness.run_for(ms(1) / 4);
    }
    harness.run_for(ms(10));
    let arrivals = Vec::from_iter(harness.lookups().iter().map(|lookup| lookup.arrival.unwrap()));
    assert!(arrivals.iter().all(|arrival| !arrival.is_misrouted));
    assert!(arrivals[0].node != joiner && arrivals[79].node == joiner);
}

#[test]
fn a_lookup_that_ends_on_the_wrong_side_of_a_partition_counts_as_misrouted() {
    let (mut harness, scope) = (Harness::new(1, 6), topic("t"));
    let (root, from) = (harness.root_of(&scope).unwrap(), harness.others(&scope)[0]);
    harness.split(&[root]);
    harness.look_up(from, scope.key());
    harness.run_for(secs(3));
    assert!(harness.lookups()[0].arrival.unwrap().is_misrouted);
}

#[test]
fn routes_and_trees_keep_to_near_members() {
    let mut scenario = scenario(
        "nodes = 300\nduration = '10s'\nlookups = 2000\npreset = 'wan'\nnetwork.latency = '1ms'\n\
         topics = [{ count = 10, subscribers = 40, rate = 3 }]",
    );
    let mut random = ChaCha8Rng::seed_from_u64(1);
    let places = Vec::from_iter((0..300).map(|_| random.random::<[f64; 2]>()));
    scenario.network.latency =
        LatencyModel::Measured(Arc::new(RttMatrix::from_fn(300, |from, to| {
            ms(250)
                .mul_f64((places[from][0] - places[to][0]).hypot(places[from][1] - places[to][1]))
        })));
    let summary = run(&scenario, 1, |_| {}).summary;
    // With tables that pay no heed to distance, the stretch of a route is its number of hops.
    assert!(summary.hops_mean > Some(1.8) && summary.route_stretch < Some(1.4), "{summary:?}");
    assert!(summary.tree_stretch < Some(2.4), "{summary:?}");
    assert_eq!((summary.misrouted, summary.redundancy), (0, 0.0));
}

#[test]
fn the_first_members_are_not_in_every_table_though_all_joined_through_one() {
    let harness = Harness::new(1, 400);
    let mut first_hops = BTreeMap::<SimNode, usize>::new();
    for from in harness.members() {
        let opposite = Key::new(harness.id(from).bits() ^ (1 << 127));
        *first_hops.entry(harness.route(from, opposite)[0]).or_default() += 1;
    }
    // The 25 members of each sixteenth of the ring would otherwise all take the same hop.
    assert!(first_hops.len() > 100, "{first_hops:?}");
}

#[test]
fn a_path_that_is_slower_than_the_longest_resend_timeout_gets_no_needless_resends() {
    let mut harness = Harness::with(1, 0, Settings::lan());
    harness.set_conditions(with_latency(ms(100)));
    let first = harness.add_member(&[]);
    harness.add_member(&[first]);
    harness.run_for(secs(10));
    let resends = |it: &Harness| it.engine(first).unwrap().counters().resends;
    let before = resends(&harness);
    harness.run_for(secs(30));
    assert_eq!(resends(&harness), before);
}
