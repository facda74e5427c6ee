//! A host is killed with SIGKILL, and started again on its port.

use std::{thread, time::Instant};

use super::{Server, SpaceServer, jobs, sorted, until};
use crate::{harness::Launcher, workdir::MEMBER};

/// The workers join through the host if that is the only member.
fn four_workers_take_each_tuple_once(in_cluster: bool) {
    let members = if in_cluster { Launcher::default().members(2) } else { Vec::new() };
    let join = members.first().map(|it| format!("--join {}", it.addr())).unwrap_or_default();
    let server = SpaceServer::new(&format!("s {join}"));
    server.feed("import s", jobs(0..60)).exits(0);
    let entry = members.last().unwrap_or(&server.host).addr();
    let run =
        |line: &str| Launcher::default().run(&format!("space {line} --timeout 50s --join {entry}"));
    let work = |flags: &str| {
        let (mut taken, mut longest) = (String::new(), std::time::Duration::ZERO);
        loop {
            let began = Instant::now();
            let take = run(&format!("take s [] {flags}"));
            longest = longest.max(began.elapsed());
            if !take.succeeded() {
                take.fails(4, "no tuple match");
                return (taken, longest);
            }
            taken += &take.text();
        }
    };
    let watch = server.spawn("watch s []").ready();
    thread::scope(|scope| {
        let workers = ["", "", "--wait 1s", "--wait 1s"].map(|it| scope.spawn(move || work(it)));
        watch.wait_for_lines(15);
        let server = server.restart(&join);
        let results = workers.map(|worker| worker.join().unwrap());
        println!("the longest take of each worker: {:.2?}", results.each_ref().map(|it| it.1));
        assert_eq!(sorted(&results.map(|it| it.0).concat()), sorted(&jobs(0..60)));
        assert_eq!(server.ok("count s []"), "0\n");
        watch.wait_for_lines(60);
    });
    let deleted = watch.transcript().json();
    let deleted = String::from_iter(deleted.iter().map(|it| format!("{}\n", it["before"])));
    assert_eq!(sorted(&deleted), sorted(&jobs(0..60)));
}

#[test]
fn each_tuple_is_taken_once_across_a_crash_of_the_only_member() {
    four_workers_take_each_tuple_once(false);
}

#[test]
fn each_tuple_is_taken_once_across_a_crash_within_a_cluster() {
    four_workers_take_each_tuple_once(true);
}

#[test]
fn a_wait_outlasts_a_crash() {
    let server = SpaceServer::with_admin();
    let mut waiter = server.spawn_known("take s [] --wait 1h", "waiter");
    let server = server.restart("");
    server.ok("write s [1]");
    assert_eq!(waiter.finish().exits(0).text(), "[1]\n");
    assert_eq!(server.ok("count s []"), "0\n");
}

#[test]
fn the_id_and_the_times_to_live_hold_across_a_crash() {
    let server = SpaceServer::new("s");
    let id = server.host.id();
    for line in ["write s [1] --ttl 1h", "write s [2]", "write s [3] --ttl 1s"] {
        server.ok(line);
    }
    let server = server.restart("");
    assert_eq!(server.host.id(), id);
    until("the expiry", || server.ok("count s []") == "2\n");
    let left = server.run("export s").exits(0).json();
    assert!((3_400_000..3_599_100).contains(&left[0]["ttl_ms"].as_u64().unwrap()), "{left:?}");
    assert!(left[1]["ttl_ms"].is_null());
}

#[test]
fn a_watch_tells_of_a_gap_when_a_backup_takes_over() {
    let dir = crate::workdir::WorkDir::new();
    let member = dir.start(MEMBER);
    let join = format!("--join {}", member.addr());
    let mut server = SpaceServer::at(dir, &format!("s {join}"));
    let watch = |flags: &str| server.dir.start(&format!("space watch s [] {join} {flags}"));
    let (mut plain, json) = (watch("--count 1"), watch("--json"));
    server.dir.run("space backup --data data copy").exits(0);
    server.host.terminate().exits(0);
    let _copy = server.dir.start(&format!("{} --data copy {join}", super::SERVE));

    assert_eq!(plain.finish().fails(5, "met a gap").notes()[1], "gap");
    json.wait_for_json(&serde_json::json!({"type": "gap"}));
}
