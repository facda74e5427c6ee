//! `stream read`.

use rustix::process::Signal;
use serde_json::json;

use super::{Server, StoreServer, fields};
use crate::{harness::Process, numbers, read_line};

#[test]
fn reading_begins_where_it_is_told_to() {
    let server = StoreServer::with_numbers(3);
    server.ok("pub t/b 4 --stored -H size:=7");
    let last = server.json("stream read s --from 4");
    assert_eq!(
        fields(&last, &["type", "topic", "sequence", "headers", "text"]),
        json!([["message", "t/b", 4, {"size": 7}, "4"]])
    );
    let from_its_time = format!("--from {}", last[0]["time"].as_str().unwrap());
    for (flags, expected) in [
        ("", 1..5),
        ("--from start --count 2", 1..3),
        ("--from 3 --count 9", 3..5),
        ("--count 0", 0..0),
        ("--from end", 0..0),
        ("--from 99", 0..0),
        ("--from 10m", 1..5),
        (&from_its_time, 4..5),
        ("--filter headers.size==7", 4..5),
    ] {
        assert_eq!(server.ok(&format!("stream read s {flags}")), numbers(expected), "{flags}");
    }
}

#[test]
fn a_long_stream_is_read_whole_or_until_the_output_closes() {
    let server = StoreServer::with_numbers(50_000);
    assert!(server.ok("stream read s") == numbers(1..50_001), "other lines were read");
    let (mut reader, mut pipe) = Process::spawn_piped(server.command("stream read s --follow"));
    assert_eq!(read_line(&mut pipe), "1\n");
    drop(pipe);
    reader.finish().exits(0);
}

#[test]
fn a_follower_stays_and_a_signal_ends_it_as_it_does_sub() {
    let server = StoreServer::with_numbers(1);
    let [mut endless, mut counting, mut unfinished] = ["", "--from end --count 1", "--count 9"]
        .map(|flags| server.spawn(&format!("stream read s --follow {flags}")).ready());
    server.ok("pub t/a 2");
    assert_eq!(counting.finish().exits(0).text(), "2\n");
    endless.wait_for_lines(2);
    assert_eq!(endless.terminate().exits(0).text(), "1\n2\n");
    unfinished.terminate().dies_by(Signal::TERM);
}

#[test]
fn a_gap_is_printed_and_fails_a_count() {
    let server = StoreServer::new();
    server.ok("stream create s t --max-bytes 1");
    server.feed("pub t --lines --stored", numbers(1..4)).exits(0);
    crate::until("the trim", || server.ok("stream read s") == "3\n");
    let plain = server.run("stream read s --from 1").exits(0);
    assert_eq!((&*plain.text(), &*plain.notes()[0]), ("3\n", "gap publisher=unknown missed=2"));
    let counted = server.run("stream read s --from 1 --count 1 --json").fails(5, "met a gap");
    assert_eq!(counted.json(), [json!({"type": "gap", "publisher": null, "missed": 2})]);
    server.run("stream consume s c --from 1 --count 1").fails(5, "met a gap");
    assert_eq!(server.ok("stream consume s c --count 1"), "3\n");
}
