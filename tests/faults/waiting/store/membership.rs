//! Replicas come and go.

use std::time::Duration;

use super::cluster::{StoreCluster, until};
use crate::harness::{Pace, TIMEOUT};

#[test]
fn an_empty_member_that_starts_while_cut_off_founds_nothing() {
    let mut store = StoreCluster::new();
    let empty = store.add_machine();
    store.isolate(empty);
    // A member that is in its own join list starts alone.
    let own = store.replicas[empty].machine.addr();
    store.launch(empty, &format!("--replicas 3 --join {own}"));
    store.process(empty).wait_for_warning("1 of its 3 replicas have met");
    let beside = &store.replicas[empty].machine.launcher;
    beside.run(&format!("store status {} --join {own}", store.hub.flags)).fails(3, "no live store");
    assert!(!store.process(empty).is_ready());

    store.hub.lan.heal();
    store.process(empty).wait_for_note("ready ");
    until("a learner", TIMEOUT, || store.roles().contains(&(empty, "learner".into())));
    store.read_back();
}

#[test]
fn replicas_are_added_and_removed_during_cuts_and_kills() {
    let mut store = StoreCluster::new();
    let load = store.load(Pace::LIGHT);
    let [killed, second, third] = store.settle([0, 1, 2]);
    let (fourth, fifth) = (store.add_machine(), store.add_machine());

    // A replica joins while the leader dies, and then takes its place.
    let id = store.process(killed).id();
    store.launch(fourth, "");
    store.kill(&[killed]);
    store.append();
    store.ok(&format!("store remove main {id}"));
    let [cut_off, one, other] = store.settle([second, third, fourth]);

    // The next leader is removed while it is cut off, and learns of it afterwards.
    let id = store.process(cut_off).id();
    store.launch(fifth, "");
    store.isolate(cut_off);
    let mut removal = store.spawn(&format!("store remove main {id}"));
    store.append();
    removal.finish().exits(0);
    store.kill(&[one]);
    store.hub.lan.heal();
    store.start(&[one]);
    store.launch(killed, "--replicas 3");
    for removed in [killed, cut_off] {
        store.process(removed).finish().exits(0);
    }
    store.append();
    store.finish_load(load);
    store.read_back_from([one, other, fifth]);
}

#[test]
fn a_spare_replaces_a_voter_that_is_lost_for_a_minute() {
    let mut store = StoreCluster::at_once();
    let [leader, follower, lost] = store.settle([0, 1, 2]);
    let spare = store.add_machine();
    store.kill(&[lost]);
    store.start(&[spare]);
    store.append();
    assert!(store.roles().contains(&(spare, "learner".into())));
    // That is how long the fault lasts.
    std::thread::sleep(Duration::from_secs(50));
    store.settle([leader, follower, spare]);
    store.start(&[lost]);
    until("a learner", TIMEOUT, || store.roles().contains(&(lost, "learner".into())));
    store.read_back_from([leader, follower, spare]);
}
