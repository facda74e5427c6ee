//! The leader is lost under a load of writes, takes, waits and a watch.

use super::{fault::Fault, load::SpaceLoad};
use crate::waiting::store::cluster::StoreCluster;

#[test]
fn no_call_fails_and_no_tuple_is_lost_or_doubled_while_leaders_are_killed_stopped_and_cut_off() {
    let mut store = StoreCluster::unfounded();
    store.start(&[0, 1, 2]);
    store.ok("space create s");
    let mut load = SpaceLoad::start(&store);
    for fault in [Fault::Kill, Fault::Stop, Fault::Cut].repeat(2) {
        let [leader, ..] = store.settle([0, 1, 2]);
        load.longest_call();
        fault.begin(&mut store, leader);
        println!("{fault:?} of a space's leader: the longest call took {}", load.longest_call());
        fault.end(&mut store, leader);
    }
    load.longest_call();
    println!("{}", load.finish());
}
