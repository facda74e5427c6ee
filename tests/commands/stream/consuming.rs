//! `stream consume`, with a command and without.

use rustix::process::Signal;
use serde_json::{Value, json};

use super::{Server, StoreServer, fields};
use crate::{harness::Process, numbers, read_line, until_readable};

const SHOW: &str = "echo $(cat) $ROOTCAST_SEQUENCE $ROOTCAST_REDELIVERED";

fn pending(server: &StoreServer) -> Value {
    server.json("stream info s")[0]["consumers"][0]["pending"].clone()
}

#[test]
fn a_count_confirms_no_more_and_leaves_the_rest_unmarked() {
    let server = StoreServer::with_numbers(300);
    assert_eq!(server.ok("stream consume s c --count 100"), numbers(1..101));
    let mut parallel = server.worker("stream consume s c --count 3 --concurrency 8", SHOW);
    let mut lines = Vec::from_iter(parallel.finish().exits(0).text().lines().map(String::from));
    lines.sort();
    assert_eq!(lines, ["101 101 false", "102 102 false", "103 103 false"]);
    assert_eq!(pending(&server), 197);
    let next = server.json("stream consume s c --count 1 --from end");
    assert_eq!(fields(&next, &["sequence", "text", "redelivered"]), json!([[104, "104", null]]));
}

#[test]
fn a_new_consumer_has_its_own_start_and_keeps_its_filter() {
    let server = StoreServer::with_numbers(3);
    assert_eq!(server.ok("stream consume s third --from 3 --count 1"), "3\n");
    let mut late = server.spawn("stream consume s late --from end --count 1").ready();
    server.ok("stream consume s eu --filter headers.eu==true --count 0");
    server.ok("pub t/a 4 -H eu:=true");
    assert_eq!(late.finish().exits(0).text(), "4\n");
    assert_eq!(server.ok("stream consume s eu --count 1"), "4\n");
    server.run("stream consume s eu --filter headers.eu==false").fails(6, "filter");
    assert_eq!(server.ok("stream parked s eu"), "");
    assert_eq!(server.json("stream retry s eu"), [json!({"retried": 0})]);
}

#[test]
fn a_failed_job_comes_again_before_later_ones() {
    let server = StoreServer::with_numbers(2);
    let script = format!("{SHOW}; test -e failed || {{ touch failed; exit 7; }}");
    let ended = server.worker("stream consume s c --count 2", &script).finish().exits(0);
    assert_eq!(ended.text(), "1 1 false\n1 1 true\n2 2 false\n");
    assert_eq!(ended.notes()[1..], ["failed sequence=1 topic=t/a: sh ended with exit status: 7"]);
}

#[test]
fn commands_run_side_by_side() {
    let server = StoreServer::with_numbers(3);
    let meet = "touch at-$(cat); until test -e at-1 -a -e at-2 -a -e at-3; do sleep 0.01; done";
    server.worker("stream consume s c --count 3 --concurrency 3", meet).finish().exits(0);
    assert_eq!(pending(&server), 0);
}

#[test]
fn a_stopped_worker_finishes_its_job_and_takes_no_other() {
    let server = StoreServer::with_numbers(2);
    let script = "echo $(cat); until test -e go; do sleep 0.01; done";
    let mut worker = server.worker("stream consume s c", script);
    worker.wait_for_lines(1);
    worker.signal(Signal::TERM);
    server.dir.write("go", "");
    assert_eq!(worker.finish().exits(0).text(), "1\n");
    let mut next = server.worker("stream consume s c --count 1 --json", "cat");
    let job = next.finish().exits(0).json();
    assert_eq!(fields(&job, &["sequence", "redelivered"]), json!([[2, null]]));
}

#[test]
fn a_job_that_outlasts_a_stop_is_given_back() {
    let server = StoreServer::with_numbers(1);
    let mut worker = server.worker("stream consume s c --count 1 --timeout 2s", "echo; sleep 60");
    worker.wait_for_lines(1);
    worker.terminate().dies_by(Signal::TERM);
    let mut next = server.worker("stream consume s c --count 1", SHOW);
    assert_eq!(next.finish().exits(0).text(), "1 1 true\n");
}

#[test]
fn a_job_in_a_pipe_is_done_only_once_it_is_read() {
    let server = StoreServer::with_numbers(50);
    let (mut worker, mut pipe) = Process::spawn_piped(server.command("stream consume s c"));
    for number in 1..=3 {
        assert_eq!(read_line(&mut pipe), format!("{number}\n"));
    }
    until_readable(&pipe);
    drop(pipe);
    worker.finish().exits(0);
    assert_eq!(server.ok("stream consume s c --count 47"), numbers(4..51));
}
