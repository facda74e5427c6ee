//! Lookups, and routing tables that are near and spread out.

use std::{collections::BTreeMap, sync::Arc};

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rootcast_engine::{Key, Settings};
use rootcast_sim::{Latency, Matrix, Node, run};

use crate::stage::*;

#[test]
fn a_lookup_goes_round_a_hop_that_has_crashed() {
    let mut stage = Stage::new(1, 120);
    let scope = topic("t");
    let is_far = |node: &Node| stage.route(*node, scope.key()).len() >= 2;
    let from = stage.members().into_iter().find(is_far).unwrap();
    let hop = stage.route(from, scope.key())[0];
    stage.crash(hop);
    stage.look_up(from, scope.key());
    stage.wait(secs(2), |it| it.lookups()[0].arrival.is_some());
    let arrival = stage.lookups()[0].arrival.unwrap();
    assert_eq!((Some(arrival.node), arrival.is_misrouted), (stage.root_of(&scope), false));
}

#[test]
fn a_lookup_for_a_joiners_key_is_never_misrouted_whenever_it_comes() {
    let mut stage = Stage::new(1, 30);
    let joiner = stage.add_member(&[Node(0)]);
    let key = Key::from(stage.id(joiner));
    for _ in 0..80 {
        stage.look_up(Node(1), key);
        stage.run_for(ms(1) / 4);
    }
    stage.run_for(ms(10));
    let arrivals = Vec::from_iter(stage.lookups().iter().map(|lookup| lookup.arrival.unwrap()));
    assert!(arrivals.iter().all(|arrival| !arrival.is_misrouted));
    assert!(arrivals[0].node != joiner && arrivals[79].node == joiner);
}

#[test]
fn a_lookup_that_ends_on_the_wrong_side_of_a_partition_counts_as_misrouted() {
    let (mut stage, scope) = (Stage::new(1, 6), topic("t"));
    let (root, from) = (stage.root_of(&scope).unwrap(), stage.others(&scope)[0]);
    stage.split(&[root]);
    stage.look_up(from, scope.key());
    stage.run_for(secs(3));
    assert!(stage.lookups()[0].arrival.unwrap().is_misrouted);
}

#[test]
fn routes_and_trees_keep_to_near_members() {
    let mut scenario = scenario(
        "nodes = 300\nduration = '10s'\nlookups = 2000\npreset = 'wan'\nnetwork.latency = '1ms'\n\
         topics = [{ count = 10, subscribers = 40, rate = 3 }]",
    );
    let mut random = ChaCha8Rng::seed_from_u64(1);
    let places = Vec::from_iter((0..300).map(|_| random.random::<[f64; 2]>()));
    scenario.network.latency = Latency::Measured(Arc::new(Matrix::from_fn(300, |from, to| {
        ms(250).mul_f64((places[from][0] - places[to][0]).hypot(places[from][1] - places[to][1]))
    })));
    let summary = run(&scenario, 1, |_| {}).summary;
    // With tables that pay no heed to distance, the stretch of a route is its number of hops.
    assert!(summary.hops_mean > Some(1.8) && summary.route_stretch < Some(1.4), "{summary:?}");
    assert!(summary.tree_stretch < Some(2.4), "{summary:?}");
    assert_eq!((summary.misrouted, summary.redundancy), (0, 0.0));
}

#[test]
fn the_first_members_are_not_in_every_table_though_all_joined_through_one() {
    let stage = Stage::new(1, 400);
    let mut first_hops = BTreeMap::<Node, usize>::new();
    for from in stage.members() {
        let opposite = Key::new(stage.id(from).bits() ^ (1 << 127));
        *first_hops.entry(stage.route(from, opposite)[0]).or_default() += 1;
    }
    // The 25 members of each sixteenth of the ring would otherwise all take the same hop.
    assert!(first_hops.len() > 100, "{first_hops:?}");
}

#[test]
fn a_path_that_is_slower_than_the_longest_resend_timeout_gets_no_needless_resends() {
    let mut stage = Stage::with(1, 0, Settings::lan());
    stage.set_conditions(with_latency(ms(100)));
    let first = stage.add_member(&[]);
    stage.add_member(&[first]);
    stage.run_for(secs(10));
    let resends = |it: &Stage| it.engine(first).unwrap().counters().resends;
    let before = resends(&stage);
    stage.run_for(secs(30));
    assert_eq!(resends(&stage), before);
}
