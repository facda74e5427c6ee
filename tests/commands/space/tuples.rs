//! The operations on tuples: what each prints, and its exit codes.

use std::io::Write;

use serde_json::json;

use super::{Server, SpaceServer, jobs};
use crate::{silent_address, workdir::WorkDir};

#[test]
fn a_tuple_is_written_read_updated_and_taken() {
    let server = SpaceServer::new("s");
    let written = server.run(r#"write s ["job",7,true]"#).exits(0);
    assert_eq!((written.text(), written.notes()), (String::new(), vec!["id=1".into()]));
    assert_eq!(server.ok(r#"write s ["other"] --json"#), "{\"id\":2}\n");
    for flag in ["", "--json"] {
        let line = format!(r#"read s ["job",{{"type":"int","min":5}},{{"wildcard":true}}] {flag}"#);
        assert_eq!(server.ok(&line), "[\"job\",7,true]\n");
    }
    server.ok(r#"update s 1 ["job",8]"#);
    server.run(r#"update s 9 ["job",8]"#).fails(4, "no tuple has the id 9");
    assert_eq!(
        server.run("take s [] --first --ids").exits(0).json(),
        [json!({"id": 1, "space": "s", "ttl_ms": null, "tuple": ["job", 8]})]
    );
    assert_eq!(server.ok("count s []"), "1\n");
    assert_eq!(server.ok("delete s []"), "1\n");
    assert_eq!([server.ok("count s []"), server.ok("delete s []")], ["0\n", "0\n"]);
}

#[test]
fn no_match_and_no_host_have_different_codes() {
    let server = SpaceServer::new("s");
    for command in ["read", "take"] {
        for flags in ["", "--all", "--wait 50ms", "--all --wait 50ms", "--wait 0s"] {
            let missed = server.run(&format!("{command} s [] {flags}")).fails(4, "no tuple match");
            assert_eq!(missed.text(), "");
        }
    }
    let lines = ["count", "read", "take", "take --all --wait 1s", "delete"];
    for mut command in lines.map(|it| server.spawn(&format!("{it} nowhere [] --timeout 1s"))) {
        command.finish().fails(3, "no live host");
    }
}

#[test]
fn delete_removes_several_tuples_only_with_all() {
    let server = SpaceServer::with_jobs(3);
    let refused = server.run("delete s []").fails(6, "--all").fails(6, "3 tuples");
    assert_eq!([refused.text(), server.ok("count s []")], ["", "3\n"]);
    assert_eq!(server.ok(r#"delete s ["job",1]"#), "1\n");
    assert_eq!(server.ok("delete s [] --all"), "2\n");
    assert_eq!(server.ok("count s []"), "0\n");
}

#[test]
fn lines_are_written_as_they_arrive() {
    let server = SpaceServer::new("s");
    let mut writer = server.spawn("write s --lines --json --ttl 1h");
    let mut input = writer.stdin();
    input.write_all(b"[1]\r\n\n[2").unwrap();
    writer.wait_for_lines(1);
    assert_eq!(server.ok("read s [] --all"), "[1]\n");
    input.write_all(b"]").unwrap();
    drop(input);
    assert_eq!(writer.finish().exits(0).json(), [json!({"id": 1}), json!({"id": 2})]);
    assert!(server.run("read s [2] --ids").json()[0]["ttl_ms"].is_u64());
}

#[test]
fn a_bad_line_ends_the_writing_after_the_lines_before_it() {
    let server = SpaceServer::new("s");
    let ended = server.feed("write s --lines", jobs(0..3000) + "oops\n[1]\n");
    assert_eq!(ended.fails(2, "line 3001 of standard input").notes()[0], "written=3000");
    assert_eq!(server.ok("read s [] --all"), jobs(0..3000));
}

#[test]
fn all_means_more_than_one_window_or_batch_the_oldest_first() {
    let server = SpaceServer::with_jobs(1100);
    assert_eq!(server.ok("read s [] --all"), jobs(0..1100));
    assert_eq!(server.ok("take s [] --all --wait 1s"), jobs(0..1100));
    assert_eq!(server.ok("count s []"), "0\n");
}

#[test]
fn a_union_is_read_counted_and_taken_from() {
    let server = SpaceServer::new("a b");
    server.ok("write a [1]");
    server.feed("import b", "[2]\n[3]").exits(0);
    assert_eq!(server.ok("count a [] --also b --also a"), "3\n");
    assert_eq!(server.ok("read b [] --also a --all"), "[2]\n[3]\n[1]\n");
    assert_eq!(server.run("take a [3] --also b --wait 1s --ids").json()[0]["space"], "b");
    assert_eq!(server.ok("take a [] --also b --all"), "[1]\n[2]\n");
}

#[test]
fn a_tuple_too_long_for_an_argument_comes_on_standard_input() {
    let server = SpaceServer::new("s");
    let tuple = format!("[\"{}\"]\n", "x".repeat(500_000));
    server.feed("write s -", format!("\u{feff}{tuple}\r\n")).exits(0);
    assert_eq!(server.feed("take s -", &*tuple).exits(0).text(), tuple);
    server.feed("write s -", format!("[\"{}\"]", "x".repeat(2 << 20))).fails(2, "1 MiB");
}

#[test]
fn bad_input_is_refused_before_joining() {
    let ((_socket, silent), dir) = (silent_address(), WorkDir::new());
    dir.write("bad", "[1]\n\n[null]\n");
    dir.write("empty", "\n");
    let long = "n".repeat(129);
    for (line, words) in [
        ("write s job", "a tuple is a JSON array"),
        ("write s [1] --lines", "not both"),
        ("take s [] --concurrency 2", "COMMAND"),
        ("set-password s --new-password-file bad", "needs a user"),
        ("write s []", "needs a field"),
        ("write s [1] --ttl 200y", "100 years"),
        ("update s x [1]", "whole number"),
        ("update s 1 [null]", "field 1"),
        (r#"read s [{"typ":"int"}]"#, "no match"),
        ("take s [", "a template is"),
        ("count s 7", "a template is"),
        ("delete s {}", "a template is"),
        ("watch s [[]]", "field 1"),
        ("watch s [] --kind take", "write, update, delete"),
        ("read s [] --version 1", "MAJOR.MINOR"),
        ("grant s ann all", "a right is"),
        (&format!("count {long} []"), "1 to 128 bytes"),
        (&format!("count s [] --also {long}"), "1 to 128 bytes"),
        (&format!("create {long} --host {}", "0".repeat(32)), "1 to 128 bytes"),
        (&format!("grants {long}"), "1 to 128 bytes"),
        (&format!("grant s {long} read"), "1 to 128 bytes"),
        (&format!("serve {long} --data data"), "1 to 128 bytes"),
        (&format!("list --user {long} --password-file bad"), "1 to 128 bytes"),
        ("import s --file bad", "line 3 of bad"),
        ("import s --file missing", "cannot read missing"),
        ("list --user ann", "--password-file"),
        ("list --password-file empty", "--user"),
        ("list --user ann --password-file empty", "it is empty"),
        ("list --user ann --password-file bad", "more than one line"),
        ("list --user ann --password-file missing", "password file missing"),
    ] {
        dir.run(&format!("space {line} --timeout 1h --join {silent}")).fails(2, words);
    }
    assert!(!dir.path("data").exists());
}

#[test]
fn a_watch_prints_the_changes_that_it_asked_for() {
    let server = SpaceServer::new("s");
    let mut all = server.spawn(r#"watch s [{"type":"int"}] --count 3"#).ready();
    let mut some = server.spawn("watch s [] --kind update,delete").ready();
    for line in ["write s [1]", "write s [true]", "update s 1 [2]", "take s [2]"] {
        server.ok(line);
    }
    let changes = [
        json!({"type": "write", "id": 1, "before": null, "after": [1], "expired": false}),
        json!({"type": "update", "id": 1, "before": [1], "after": [2], "expired": false}),
        json!({"type": "delete", "id": 1, "before": [2], "after": null, "expired": false}),
    ];
    assert_eq!(all.finish().exits(0).json(), changes);
    some.wait_for_lines(2);
    assert_eq!(some.terminate().exits(0).json(), changes[1..]);

    let mut timer = server.spawn("watch s [] --kind delete --count 1").ready();
    server.ok("write s [3] --ttl 1ms");
    assert_eq!(timer.finish().exits(0).json()[0]["expired"], true);
}
