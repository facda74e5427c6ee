//! `pub --stored` and `pub --id`.

use rustix::process::Signal;
use serde_json::json;

use super::{SERVE, Server, StoreServer, fields};
use crate::{harness::Process, workdir::WorkDir};

#[test]
fn a_message_that_no_stream_takes_is_never_complete() {
    let server = StoreServer::with_numbers(0);
    let keys = ["published", "complete", "incomplete", "no_subscribers", "stored"];
    assert_eq!(fields(&server.json("pub t/a plain"), &keys), json!([[1, 1, 0, 0, 1]]));
    let unheard = server.run("pub other hi --stored --json").fails(4, "no stream takes");
    assert_eq!(fields(&unheard.json(), &keys), json!([[1, 0, 0, 1, 0]]));

    let _subscriber = server.spawn("sub other").ready();
    let heard = server.run("pub other hi --stored --json").fails(4, "no stream takes");
    assert_eq!(fields(&heard.json(), &keys), json!([[1, 0, 1, 0, 0]]));
    assert_eq!(fields(&server.json("pub other hi"), &keys), json!([[1, 1, 0, 0, 0]]));
}

#[test]
fn with_no_live_store_it_is_not_known_whether_a_stream_takes_the_topic() {
    let server = StoreServer::at(WorkDir::new(), "node --listen 127.0.0.1:0");
    server.run("pub t hi --stored").fails(5, "no live store");
}

#[test]
fn a_job_with_a_key_can_be_run_again() {
    let server = StoreServer::with_numbers(0);
    let subscriber = server.spawn("sub t/a").ready();
    let publish = |input| server.feed("pub t/a --lines --id job --json", input).exits(0).json();
    let keys = ["complete", "stored", "repeats"];
    assert_eq!(fields(&publish("a\na\n"), &keys), json!([[2, 2, 0]]));
    assert_eq!(fields(&publish("a\na\nb\n"), &keys), json!([[3, 3, 2]]));
    subscriber.wait_for_lines(5);

    // None of these is the key of a line above.
    server.feed("pub t/a --lines --id job1", "c").exits(0);
    for key in ["job", "job1", "job:1"] {
        server.ok(&format!("pub t/a d --id {key}"));
    }
    let repeat = server.run("pub t/a d --id job").exits(0);
    assert!(repeat.notes()[0].ends_with(" stored=1 repeats=1"), "{repeat}");
    server.run("pub t/a other --id job").fails(6, "the stream \"s\" has this key");
    server.run("pub t/b d --id job").fails(6, "the stream \"s\" has this key");
    assert_eq!(server.ok("stream read s"), "a\na\nb\nc\nd\nd\nd\n");
}

#[test]
fn a_skipped_line_keeps_its_number() {
    let server = StoreServer::with_numbers(0);
    let long = format!("a\n{}\nc\n", "b".repeat(crate::MAX_PAYLOAD + 1));
    server.feed("pub t/a --lines --id job", long).fails(2, "1 line was too long");
    server.feed("pub t/a --lines --id job", "a\nb\nc\n").exits(0);
    assert_eq!(server.ok("stream read s"), "a\nc\nb\n");
}

#[test]
fn a_publisher_names_the_stream_that_it_waits_for_and_that_is_missing() {
    let server = StoreServer::at(WorkDir::new(), "node --listen 127.0.0.1:0");
    let line = format!("{SERVE} main --replicas 3 --data");
    let mut replicas =
        [1, 2, 3].map(|it| server.spawn(&format!("{line} {it}"))).map(Process::ready);
    server.ok("stream create s t");
    for replica in &mut replicas[1..] {
        replica.signal(Signal::TERM);
    }
    for replica in &mut replicas[1..] {
        replica.finish().exits(0);
    }
    let mut status = server.spawn("store status --json");
    let ended = server.run("pub t hi --stored --json --timeout 3s").fails(5, "the stream \"s\"");
    assert_eq!(ended.notes()[0], "waiting for the store of the stream \"s\"");
    assert_eq!(fields(&ended.json(), &["complete", "stored"]), json!([[0, 0]]));
    assert_eq!(status.finish().fails(5, "has no leader").json().len(), 3);
}
