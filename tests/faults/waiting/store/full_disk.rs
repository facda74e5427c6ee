//! The replicas' disks fill up: a small tmpfs on each machine.

use super::cluster::{StoreCluster, until};
use crate::harness::{TIMEOUT, numbered_lines};

#[test]
fn full_disks_refuse_appends_and_after_a_restart_a_delete_makes_room() {
    let mut store = StoreCluster::prepared(|host| {
        let data = host.machine.path("data");
        host.machine
            .launcher
            .shell(&format!("mkdir {data}; mount -t tmpfs -o size=8m disk {data}"));
    });
    store.ok("stream create bulk bulk");
    let lines = numbered_lines("bulk", 100, 100_000);
    let ended = store.spawn("pub bulk --lines --stored --json").feed(lines).finish();
    let stored = ended.fails(5, "is full").json()[0]["stored"].as_u64().unwrap();
    assert!(stored > 0);

    store.kill(&[0, 1, 2]);
    for host in &store.replicas {
        // Another program takes every byte that is left.
        let rest = host.machine.path("data/rest");
        host.machine.launcher.shell(&format!("cat /dev/zero > {rest} || true"));
    }
    store.start(&[0, 1, 2]);
    assert_eq!(store.ok("stream read bulk").lines().count() as u64, stored);
    let large = numbered_lines("bulk", 1, 1_000_000);
    store.spawn("pub bulk --stored").feed(&*large).finish().fails(5, "is full");

    store.ok("stream delete bulk");
    until("room", TIMEOUT, || store.run("pub filler x --stored --json").json()[0]["stored"] == 1);
    store.append();
    store.read_back();
}
