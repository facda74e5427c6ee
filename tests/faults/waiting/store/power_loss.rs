//! Replicas lose power, and with it all that they had not synced.

use rustix::process::Signal;

use super::{cluster::StoreCluster, power::PowerSupply};
use crate::harness::Pace;

fn store() -> StoreCluster {
    StoreCluster::prepared(|host| host.power = Some(PowerSupply::new()))
}

#[test]
fn all_replicas_lose_power_together_and_nothing_acknowledged() {
    let mut store = store();
    let load = store.load(Pace::LIGHT);
    for _ in 0..3 {
        store.append();
        store.kill(&[0, 1, 2]);
        store.start(&[0, 1, 2]);
    }
    store.finish_load(load);
    assert!(!store.logs().contains("damaged"), "{}", store.logs());
    store.read_back();
}

#[test]
fn one_replica_loses_power_while_another_is_paused() {
    let mut store = store();
    let load = store.load(Pace::LIGHT);
    for is_leader in [true, false] {
        let [leader, follower, paused] = store.settle([0, 1, 2]);
        let (unpowered, third) = if is_leader { (leader, follower) } else { (follower, leader) };
        store.process(paused).signal(Signal::STOP);
        store.append();
        store.kill(&[unpowered]);
        // With the third away, only the disk that lost power has the last batch.
        store.isolate(third);
        store.process(paused).signal(Signal::CONT);
        store.start(&[unpowered]);
        store.append();
        store.hub.lan.heal();
    }
    store.finish_load(load);
    store.read_back();
}
