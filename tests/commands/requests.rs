//! `request`, and whom it reaches.

use serde_json::json;

use crate::{cluster::CommandCluster, numbers};

#[test]
fn a_reply_is_printed_with_a_newline() {
    let cluster = CommandCluster::new();
    let mut responder = cluster.start("reply 'greet/*' hello");
    let ended = cluster.run("request greet/ada hi").exits(0);
    assert_eq!((ended.text(), ended.notes()), ("hello\n".into(), vec![]));
    assert_eq!(responder.terminate().exits(0).text(), "");
    cluster.run("request greet/ada hi").fails(4, "no responder");
}

#[test]
fn an_echo_returns_the_bytes_and_the_headers() {
    let cluster = CommandCluster::new();
    let responder = cluster.start("reply t --echo");
    let printed = cluster.feed("request t --json -H n:=1", [0xff]).exits(0).json();
    let id = responder.id();
    let reply = json!({"type": "reply", "responder": id, "headers": {"n": 1}, "base64": "/w=="});
    assert_eq!(printed, [reply]);
    assert_eq!(cluster.feed("request t --lines", numbers(0..50)).exits(0).text(), numbers(0..50));
}

#[test]
fn subscribers_and_responders_do_not_hear_what_is_for_the_other() {
    let cluster = CommandCluster::new();
    let mut subscriber = cluster.start("sub t --count 1");
    for line in ["request t asked --timeout 1h", "request t asked --timeout 1h --all"] {
        cluster.run(line).fails(4, "no responder");
    }
    cluster.run("pub t published").exits(0);
    assert_eq!(subscriber.finish().exits(0).text(), "published\n");

    let _responder = cluster.start("reply u --echo");
    cluster.run("pub u hi").fails(4, "no subscriber");
}

#[test]
fn several_responders_are_an_error_unless_all_are_asked() {
    let cluster = CommandCluster::new();
    let _responders = ["reply t a", "reply '*' b"].map(|line| cluster.start(line));
    assert_eq!(cluster.run("request t hi").fails(6, "2 responders").text(), "");
    let printed = cluster.run("request t hi --all --timeout 1h").exits(0).text();
    assert!(["a\nb\n", "b\na\n"].contains(&&*printed), "{printed}");
}

#[test]
fn a_queue_group_counts_as_one_responder_and_takes_turns() {
    let cluster = CommandCluster::new();
    let _responders = ["a", "b"].map(|name| cluster.start(&format!("reply t {name} --queue g")));
    let printed = cluster.feed("request t --lines", numbers(0..10)).exits(0).text();
    assert_eq!([printed.matches('a').count(), printed.matches('b').count()], [5, 5]);
    assert_eq!(cluster.run("request t hi --all").exits(0).text().lines().count(), 1);
}

#[test]
fn filters_shard_the_requests() {
    let cluster = CommandCluster::new();
    let _low = cluster.start("reply t low --filter 'headers.key < 10'");
    let _high = cluster.start("reply t high --filter 'headers.key >= 10'");
    assert_eq!(cluster.run("request t -H key:=9").exits(0).text(), "low\n");
    assert_eq!(cluster.run("request t -H key:=10").exits(0).text(), "high\n");
    cluster.run("request t -H key:10").fails(4, "no responder");
}

#[test]
fn a_failure_among_all_costs_no_other_reply() {
    let cluster = CommandCluster::new();
    let (_good, bad) = (cluster.start("reply t fine"), cluster.start("reply t -- false"));
    let ended = cluster.run("request t --all").fails(6, "1 replied, 1 failed");
    assert_eq!(ended.text(), "fine\n");
    let cause = "false ended with exit status: 1";
    assert_eq!(ended.notes()[0], format!("failed responder={}: {cause}", bad.id()));

    let printed = cluster.run("request t --all --json").exits(6).json();
    assert!(printed.contains(&json!({"type": "failed", "responder": bad.id(), "causes": [cause]})));
}

#[test]
fn no_reply_within_the_timeout_is_code_5() {
    let cluster = CommandCluster::new();
    let mut slow = cluster.start("reply t --timeout 2s -- sleep 60");
    let _quick = cluster.start("reply t quick --filter 'exists subject'");
    let mut one = cluster.spawn("request t --timeout 2s").feed("");
    let mut all = cluster.spawn("request t --timeout 2s --all --subject s").feed("");
    one.finish().fails(5, "no reply came within 2s");
    assert_eq!(all.finish().fails(5, "within --timeout: 1 replied").text(), "quick\n");
    slow.terminate().exits(0);
}
