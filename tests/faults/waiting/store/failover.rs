//! The leader is lost, or the majority is.

use std::time::Duration;

use rustix::process::Signal;

use super::cluster::{StoreCluster, until};
use crate::harness::{Pace, TIMEOUT};

const BRISK: Pace = Pace { line_bytes: 200, interval: Duration::from_millis(10) };

/// Three times, `fault` hits the leader under load, and `end` undoes it once the others have gone on.
fn lose_leaders(fault: impl Fn(&mut StoreCluster, usize), end: impl Fn(&mut StoreCluster, usize)) {
    let mut store = StoreCluster::new();
    let load = store.load(BRISK);
    for _ in 0..3 {
        let [leader, ..] = store.settle([0, 1, 2]);
        store.append();
        fault(&mut store, leader);
        store.append();
        end(&mut store, leader);
    }
    let totals = store.finish_load(load);
    assert_eq!(totals.stored, totals.lines);
    store.read_back();
}

#[test]
fn a_leader_that_is_killed_again_and_again_loses_and_doubles_nothing() {
    lose_leaders(|store, leader| store.kill(&[leader]), |store, leader| store.start(&[leader]));
}

#[test]
fn a_leader_that_is_paused_again_and_again_loses_and_doubles_nothing() {
    lose_leaders(
        |store, leader| store.process(leader).signal(Signal::STOP),
        |store, leader| store.process(leader).signal(Signal::CONT),
    );
}

#[test]
fn a_leader_that_is_cut_off_again_and_again_loses_and_doubles_nothing() {
    lose_leaders(|store, leader| store.isolate(leader), |store, _| store.hub.lan.heal());
}

#[test]
fn with_a_majority_down_no_call_succeeds() {
    let mut store = StoreCluster::new();
    let [_, followers @ ..] = store.settle([0, 1, 2]);
    let worker = store.spawn("stream consume s c --from end").ready();
    store.kill(&followers);
    let calls = [
        "pub t/a x --stored",
        "stream read s",
        "stream info s",
        "stream create u u",
        "store status",
    ];
    for mut call in calls.map(|line| store.spawn(&format!("{line} --timeout 5s"))) {
        let ended = call.finish().exits(5);
        assert!(!ended.text().contains("batch"), "{ended}");
    }
    assert_eq!(worker.transcript().text(), "");
    store.start(&followers);
    store.append();
    worker.wait_until("the batch", |now| now.text().contains("batch"));
    { worker }.terminate().exits(0);
    store.read_back();
}

#[test]
fn a_leader_that_is_cut_off_gives_no_stale_read_and_acknowledges_nothing() {
    let mut store = StoreCluster::new();
    let [old, ..] = store.settle([0, 1, 2]);
    store.isolate(old);
    store.append();
    let machine = &store.replicas[old].machine;
    let beside = |line| {
        machine.launcher.spawn(&format!(
            "{line} {} --timeout 8s --join {}",
            store.hub.flags,
            machine.addr()
        ))
    };
    let [mut read, mut publish] = ["stream read s", "pub t/a x --stored --json"].map(beside);
    let read = read.finish();
    assert!(!read.succeeded() && read.stdout.is_empty(), "{read}");
    assert_eq!(publish.finish().exits(5).json()[0]["stored"], 0);
    store.hub.lan.heal();
    store.read_back();
}

#[test]
fn a_key_is_stored_once_after_a_trim_a_failover_and_a_restart() {
    let mut store = StoreCluster::new();
    store.ok("stream create small small --max-bytes 1");
    let repeats = |store: &StoreCluster| {
        let totals = store.run("pub small first --id key --json").json().remove(0);
        assert_eq!(totals["stored"], 1, "{totals}");
        totals["repeats"].clone()
    };
    assert_eq!(repeats(&store), 0);
    store.publish("small", "second");
    until("the trim", TIMEOUT, || store.ok("stream read small") == "second\n");
    assert_eq!(repeats(&store), 1);

    let [leader, others @ ..] = store.settle([0, 1, 2]);
    store.kill(&[leader]);
    assert_eq!(repeats(&store), 1);
    store.kill(&others);
    store.start(&[0, 1, 2]);
    assert_eq!(repeats(&store), 1);
    store.read_back();
    assert_eq!(repeats(&store), 1);
    assert_eq!(store.run("stream info small --json").exits(0).json()[0]["last"], 2);
}
