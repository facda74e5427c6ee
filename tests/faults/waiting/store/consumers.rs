//! Workers, while their store's leader changes, their messages are trimmed, or they die.

use rustix::process::Signal;
use serde_json::json;

use super::cluster::{StoreCluster, until};
use crate::harness::{Process, TIMEOUT};

/// Prints each job, and finishes the one that says `slow` only once a file exists.
fn worker(store: &StoreCluster, flags: &str) -> Process {
    let go = store.hub.machines[0].path("go");
    let script = format!(
        "job=$(cat); echo $job $ROOTCAST_REDELIVERED
         while test $job = slow -a ! -e {go} && kill -0 $PPID; do sleep 0.1; done"
    );
    let mut command = store.client(&format!("stream consume s c --from end {flags}"));
    Process::spawn(command.args(["--", "sh", "-c", &script])).ready()
}

fn wait_until_all_are_confirmed(store: &StoreCluster) {
    until("the confirmations", TIMEOUT, || {
        store.run("stream info s --json").exits(0).json()[0]["consumers"][0]["pending"] == 0
    });
}

#[test]
fn a_worker_goes_on_when_the_leader_changes_while_it_waits_and_while_it_works() {
    let mut store = StoreCluster::new();
    let mut worker = worker(&store, "--count 4");
    store.publish("t/a", "first");
    wait_until_all_are_confirmed(&store);

    let [leader, ..] = store.settle([0, 1, 2]);
    store.kill(&[leader]);
    store.start(&[leader]);
    store.publish("t/a", "second\nslow\nlast");
    worker.wait_for_lines(3);

    let [leader, ..] = store.settle([0, 1, 2]);
    store.isolate(leader);
    store.hub.machines[0].file("go", "");
    let ended = worker.finish().exits(0);
    let jobs =
        Vec::from_iter(ended.text().lines().map(|it| it.split(' ').next().unwrap().to_owned()));
    assert_eq!(jobs, ["first", "second", "slow", "last"]);
    store.hub.lan.heal();
    store.read_back();
    wait_until_all_are_confirmed(&store);
}

#[test]
fn the_job_of_a_worker_that_dies_goes_to_another_as_redelivered() {
    let mut store = StoreCluster::new();
    let mut first = worker(&store, "");
    store.publish("t/a", "slow");
    first.wait_for_lines(1);
    first.signal(Signal::KILL);
    store.hub.machines[0].file("go", "");
    assert_eq!(worker(&store, "--count 1").finish().exits(0).text(), "slow true\n");
    store.read_back();
}

#[test]
fn a_consumer_whose_pending_messages_were_trimmed_gets_one_gap_and_goes_on() {
    let mut store = StoreCluster::new();
    store.ok("stream create small small --max-bytes 1");
    store.ok("stream consume small c --count 0");
    for number in 1..=4 {
        store.publish("small", &number.to_string());
    }
    until("the trim", TIMEOUT, || store.ok("stream read small") == "4\n");
    let [leader, ..] = store.settle([0, 1, 2]);
    store.kill(&[leader]);
    store.start(&[leader]);

    let mut worker = store.spawn("stream consume small c --json").ready();
    worker.wait_for_lines(2);
    store.read_back();
    store.publish("small", "5");
    worker.wait_for_lines(3);
    let events = worker.terminate().exits(0).json();
    let seen = Vec::from_iter(events.iter().map(|it| json!([it["missed"], it["text"]])));
    assert_eq!(seen, [json!([3, null]), json!([null, "4"]), json!([null, "5"])]);
}
