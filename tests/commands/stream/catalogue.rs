//! Creating, listing, describing and deleting streams.

use serde_json::json;

use super::{SERVE, Server, StoreServer, fields};
use crate::{harness::Launcher, silent_address};

#[test]
fn a_stream_is_created_once_and_described() {
    let server = StoreServer::new();
    let create = "stream create s t/* u --max-age 2h --max-bytes 1MiB --latest --key-window 5m";
    assert_eq!(server.ok(create), "");
    server.ok(create);
    server.run("stream create s other").fails(6, "\"s\"");
    for line in ["t/a one", "t/a two", "u three"] {
        server.ok(&format!("pub {line} --stored"));
    }
    server.ok("stream consume s billing --count 1");

    let info = server.json("stream info s");
    assert_eq!(
        fields(&info, &["type", "name", "store", "patterns", "messages", "first", "last"]),
        json!([["stream", "s", "main", ["t/*", "u"], 2, 2, 3]])
    );
    assert_eq!(
        fields(&info, &["max_age_ms", "max_bytes", "latest", "key_window_ms", "outages"]),
        json!([[7_200_000, 1 << 20, true, 300_000, []]])
    );
    let consumers = info[0]["consumers"].as_array().unwrap();
    assert_eq!(fields(consumers, &["name", "pending", "parked"]), json!([["billing", 1, 0]]));
    assert_eq!(server.json("stream list"), info);

    let words = |line| Vec::from_iter(server.ok(line).split_whitespace()).join(" ");
    assert!(words("stream info s").ends_with("PARKED WORKERS FILTER billing 1 0 0 -"));
    assert!(words("stream list").contains("PATTERNS s main 2 "));
}

#[test]
fn what_is_deleted_is_gone_and_its_workers_end() {
    let server = StoreServer::with_numbers(1);
    let [mut first, mut second] =
        ["first", "second"].map(|name| server.spawn(&format!("stream consume s {name}")).ready());
    server.ok("stream delete s first");
    first.finish().fails(4, "consumer");
    for line in ["delete", "parked", "retry"] {
        server.run(&format!("stream {line} s first")).fails(4, "consumer");
    }
    assert_eq!(server.ok("stream read s"), "1\n");

    server.ok("stream delete s");
    second.finish().fails(3, "\"s\"");
    for line in ["delete s", "info s", "read s", "consume s c"] {
        server.run(&format!("stream {line}")).fails(3, "no live store has the stream");
    }
    assert!(server.json("stream list").is_empty());
    server.run("pub t/a late --stored").fails(4, "no stream takes");
}

#[test]
fn among_several_stores_one_must_be_named() {
    let server = StoreServer::new();
    let _other = server.spawn(&format!("{SERVE} other --data other --replicas 1")).ready();
    server.run("stream create s t").fails(2, "several stores");
    server.run("stream create s t --store none --timeout 1s").fails(3, "\"none\"");
    server.ok("stream create s t --store other");
    server.run("stream create s t --store main").fails(6, "\"other\"");
    assert_eq!(fields(&server.json("stream list"), &["store"]), json!([["other"]]));
    assert!(server.json("stream list --store main").is_empty());
}

#[test]
fn bad_arguments_are_refused_before_joining() {
    let (_socket, silent) = silent_address();
    for (line, words) in [
        ("stream create a/b t", "cannot name a stream"),
        ("stream create s **/t", "**"),
        ("stream create s t --max-bytes 0", "at least 1 byte"),
        ("stream create s t --max-age 0s", "longer than zero"),
        ("stream read s --from yesterday", "a sequence number"),
        ("stream read s --filter ((", "--filter: at character 3"),
        ("stream consume s c --filter ((", "--filter: at character 3"),
        ("stream consume s *", "cannot name a consumer"),
        ("stream consume s c --concurrency 2", "COMMAND"),
        ("store serve main --data unused --replicas 2", "1, 3 or 5"),
        ("store status a/b", "cannot name a store"),
        ("pub t hi --id=", "1 to 1000 bytes"),
    ] {
        Launcher::default().run(&format!("{line} --join {silent}")).refused(words);
    }
}
