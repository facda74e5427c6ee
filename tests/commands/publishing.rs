//! `pub` and `sub`: payloads, lines, receipts and their JSON.

use std::{ffi::OsStr, io::Write, os::unix::ffi::OsStrExt};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::{MAX_PAYLOAD, cluster::CommandCluster, harness::Process, numbers};

fn all_complete(published: usize, subscribers: usize) -> [Value; 1] {
    [json!({"published": published, "complete": published, "incomplete": 0,
            "no_subscribers": 0, "subscribers": subscribers, "stored": 0})]
}

#[test]
fn five_guests_subscribe_and_the_receipt_of_a_sixth_says_five() {
    let cluster = CommandCluster::of(3);
    let subscribe = |index: usize| Process::spawn(&mut cluster.command(index % 3, "sub t")).ready();
    let subscribers: Vec<_> = (0..5).map(subscribe).collect();

    let publisher = cluster.run("pub t hello --json --expect 5").exits(0);
    assert_eq!(publisher.json(), all_complete(1, 5));
    for mut subscriber in subscribers {
        assert_eq!(subscriber.terminate().exits(0).text(), "hello\n");
    }
}

#[test]
fn overlapping_patterns_print_a_message_once() {
    let cluster = CommandCluster::of(3);
    let mut subscriber = cluster.start("sub a/* a/b x/**");
    for topic in ["a/b", "x/y/z"] {
        let publisher = cluster.run(&format!("pub {topic} {topic} --json")).exits(0);
        assert_eq!(publisher.json(), all_complete(1, 1));
    }
    cluster.run("pub a/b/c unheard").fails(4, "no subscriber");
    assert_eq!(subscriber.terminate().exits(0).text(), "a/b\nx/y/z\n");
}

#[test]
fn a_subscriber_that_leaves_at_its_count_still_confirms() {
    let cluster = CommandCluster::of(3);
    for listen in ["", "--listen 127.0.0.1:0"] {
        let mut subscriber = cluster.start(&format!("sub t --count 1 {listen}"));
        let publisher = cluster.run(&format!("pub t -5 --json {listen}")).exits(0);
        assert_eq!(publisher.json(), all_complete(1, 1));
        assert_eq!(subscriber.finish().exits(0).text(), "-5\n");
    }
}

#[test]
fn nobody_there_is_code_4_and_too_few_is_code_5() {
    let cluster = CommandCluster::of(3);
    let unheard = cluster.feed("pub t --lines --json", "a\nb\n").fails(4, "no subscriber");
    let totals = json!({"published": 2, "complete": 0, "incomplete": 0,
                        "no_subscribers": 2, "subscribers": 0, "stored": 0});
    assert_eq!(unheard.json(), [totals]);
    cluster.run("pub t hi --expect 1").fails(5, "--expect 1");

    let _subscriber = cluster.start("sub t");
    let few = cluster.run("pub t hi --expect 2").fails(5, "--expect 2");
    assert_eq!(
        few.notes()[0],
        "published=1 complete=1 incomplete=0 no_subscribers=0 subscribers=1 stored=0"
    );
    assert_eq!(few.text(), "");
}

#[test]
fn a_receipt_that_does_not_come_in_time_is_code_5() {
    let cluster = CommandCluster::of(3);
    let mut subscriber = cluster.start("sub t");
    let mut publisher = cluster.spawn("pub t --lines --json --timeout 2s");
    let mut input = publisher.stdin();
    input.write_all(b"heard\n").unwrap();
    subscriber.wait_for_lines(1);
    subscriber.signal(Signal::STOP);
    input.write_all(b"unheard\n").unwrap();
    drop(input);

    let totals = publisher.finish().fails(5, "unconfirmed").json().remove(0);
    assert_eq!((&totals["published"], &totals["no_subscribers"]), (&json!(2), &json!(0)));
    assert_ne!(totals["incomplete"], 0);
}

#[test]
fn json_has_text_for_utf8_and_base64_for_the_rest() {
    let cluster = CommandCluster::of(3);
    let mut subscriber = cluster.start("sub a/b --json --count 3");
    cluster.feed("pub a/b --lines", *b"\"h\xc3\xa9\"\n\xff\x00\n\n").exits(0);

    let printed = subscriber.finish().exits(0).json();
    let publisher = printed[0]["publisher"].as_str().unwrap();
    assert_eq!(publisher.len(), 32);
    let ids: Vec<_> = printed.iter().map(|message| message["id"].as_str().unwrap()).collect();
    assert!(ids[0] != ids[1] && ids[1] != ids[2], "{ids:?}");
    let message = |index: usize, key: &str, value: &str| {
        json!({"type": "message", "topic": "a/b", "publisher": publisher, "id": ids[index],
               "headers": {}, key: value})
    };
    let expected =
        [message(0, "text", "\"hé\""), message(1, "base64", "/wA="), message(2, "text", "")];
    assert_eq!(printed, expected);
}

#[test]
fn a_payload_arrives_unchanged_from_an_argument_a_file_and_standard_input() {
    let cluster = CommandCluster::of(3);
    let mut subscriber = cluster.start("sub t");

    let argument = b" \xff\r\n";
    Process::spawn(cluster.command(0, "pub t").arg(OsStr::from_bytes(argument))).finish().exits(0);
    let largest: Vec<u8> = (0..MAX_PAYLOAD).map(|index| (index % 251) as u8).collect();
    cluster.dir.write("largest", &largest);
    cluster.run("pub t --file largest").exits(0);
    let marked = b"\xef\xbb\xbfone\r\ntwo\n";
    cluster.feed("pub t", *marked).exits(0);
    cluster.feed("pub t", "").exits(0);

    let expected = [&argument[..], &largest, marked, b"", b""].join(&b'\n');
    assert!(subscriber.terminate().exits(0).stdout == expected, "a payload was changed");
}

#[test]
fn lines_are_published_and_printed_as_they_arrive() {
    let cluster = CommandCluster::of(3);
    let mut subscriber = cluster.start("sub t");
    let mut publisher = cluster.spawn("pub t --lines --json");
    let mut input = publisher.stdin();
    input.write_all(b"one\r\ntw").unwrap();
    subscriber.wait_for_lines(1);
    input.write_all(b"o\n\nsame\nsame\nlast").unwrap();
    subscriber.wait_for_lines(5);
    drop(input);

    assert_eq!(publisher.finish().exits(0).json(), all_complete(6, 1));
    assert_eq!(subscriber.terminate().exits(0).text(), "one\r\ntwo\n\nsame\nsame\nlast\n");
}

#[test]
fn a_line_past_the_limit_is_reported_and_publishing_goes_on() {
    let cluster = CommandCluster::of(3);
    let mut subscriber = cluster.start("sub t");
    let input = format!("before\n{}\nafter\n", "x".repeat(MAX_PAYLOAD + 1));

    let publisher = cluster.feed("pub t --lines --json", input).fails(2, "too long");
    assert!(publisher.notes()[0].starts_with("skipped: line 2 of standard input"), "{publisher}");
    assert_eq!(publisher.json(), all_complete(2, 1));
    assert_eq!(subscriber.terminate().exits(0).text(), "before\nafter\n");
}

#[test]
fn a_long_flow_arrives_whole_and_count_cuts_it_exactly() {
    let cluster = CommandCluster::of(3);
    let mut whole = cluster.start("sub t --count 200000");
    let mut part = cluster.start("sub t --count 777");
    let _publisher = cluster.spawn("pub t --lines").feed(numbers(0..200_000));
    assert!(whole.finish().exits(0).text() == numbers(0..200_000), "the flow was changed");
    assert_eq!(part.finish().exits(0).text(), numbers(0..777));
}

#[test]
fn one_subscriber_takes_several_topics_and_no_other() {
    let cluster = CommandCluster::of(3);
    let mut subscriber = cluster.start("sub a b a");
    cluster.run("pub a one").exits(0);
    subscriber.wait_for_lines(1);
    cluster.run("pub a/b other").exits(4);
    cluster.run("pub b two").exits(0);
    assert_eq!(subscriber.terminate().exits(0).text(), "one\ntwo\n");
}

#[test]
fn the_wildcards_of_other_systems_draw_a_hint() {
    let cluster = CommandCluster::new();
    let hints = |line| {
        let notes = cluster.start(line).transcript().notes();
        let names_ours = |note: &&String| ["/", " * ", "**"].iter().all(|it| note.contains(it));
        notes.iter().filter(|note| note.starts_with("hint: ")).filter(names_ours).count()
    };
    assert_eq!(hints("sub 'sensors/+/status' 'sensors/#'"), 2);
    assert_eq!(hints("sub 'orders.>'"), 1);
    assert_eq!(hints("reply 'orders.*' hi"), 1);
    assert_eq!(hints("sub 'sensors/*/status' 'sensors/**' c++"), 0);
}
