//! A folder of the first release becomes a store of three replicas while it serves.

use std::{
    fs,
    io::Write,
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::Duration,
};

use crate::{
    harness::Process,
    waiting::{FIRST_RELEASE, store::cluster::StoreCluster},
};

const INTERVAL: Duration = Duration::from_millis(25);
/// The highest id that the first release has given.
const LAST_OLD_ID: u64 = 9;

fn new_tuple(number: usize) -> String {
    format!("[\"new\",{number},true]\n")
}

#[track_caller]
fn wait_for_more_writes(writer: &Process) {
    writer.wait_for_lines(writer.transcript().json().len() + 5);
}

#[test]
fn a_folder_of_the_first_release_grows_to_three_replicas_and_outlasts_its_first_machine() {
    let mut store = StoreCluster::unfounded();
    let first = &store.replicas[0];
    fs::create_dir(first.data()).unwrap();
    fs::copy(FIRST_RELEASE, first.data().join("spaces.db")).unwrap();
    let [right, wrong] = ["ada's", "guess"].map(|it| store.hub.machines[0].file(it, it));
    let (data, member) = (first.machine.path("data"), store.hub.member(&first.machine));
    let host = first.machine.launcher.start(&format!("space serve --data {data} {member}"));
    store.replicas[0].process = Some(host);

    let grants = "space grants jobs --user ada --password-file";
    let unchanging = |store: &StoreCluster| {
        [
            "space read jobs [] --all --version 1.0",
            "space versions jobs",
            &format!("{grants} {right}"),
        ]
        .map(|line| store.ok(line))
    };
    let (before, old_tuples) = (unchanging(&store), store.ok("space read jobs [] --all"));
    assert_eq!([&before[0], &old_tuples].map(|it| it.lines().count()), [9, 8]);

    let mut writer = store.spawn("space write jobs --lines --json");
    let (mut input, (stop, stopped)) = (writer.stdin(), mpsc::channel::<()>());
    let feeding = thread::spawn(move || {
        let is_running =
            |_: &usize| stopped.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout);
        let lines = (0..).take_while(is_running).map(new_tuple);
        String::from_iter(lines.take_while(|line| input.write_all(line.as_bytes()).is_ok()))
    });
    wait_for_more_writes(&writer);
    store.stop(0);
    store.start(&[0]);
    wait_for_more_writes(&writer);
    store.start(&[1, 2]);
    store.settle([0, 1, 2]);
    wait_for_more_writes(&writer);
    store.kill(&[0]);
    wait_for_more_writes(&writer);
    drop(stop);

    let (new_tuples, written) = (feeding.join().unwrap(), writer.finish().exits(0).json());
    let ids = Vec::from_iter(written.iter().map(|it| it["id"].as_u64().unwrap()));
    assert_eq!(ids.len(), new_tuples.lines().count());
    assert!(ids[0] > LAST_OLD_ID && ids.is_sorted_by(|a, b| a < b), "an id was reused: {ids:?}");
    assert_eq!(store.ok("space read jobs [] --all"), old_tuples + &new_tuples);
    assert_eq!(unchanging(&store), before);
    store.run(&format!("{grants} {wrong}")).fails(6, "wrong password");
}
