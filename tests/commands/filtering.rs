//! Headers, `--filter` and `--since`.

use std::io::Write;

use serde_json::json;

use crate::cluster::CommandCluster;

#[test]
fn the_form_of_a_header_decides_its_type() {
    let cluster = CommandCluster::new();
    let mut subscriber = cluster.start("sub t --json --count 3");
    let headers =
        r#"-H zip:12345 -H n:=7 -H 'at: 12:30' -H none: -H 'more:={"a":[1.5,null,true]}'"#;
    cluster.feed(&format!("pub t --lines {headers} --subject ada --target bo"), "1\n2\n").exits(0);
    cluster.run("pub t 3").exits(0);

    let printed = subscriber.finish().exits(0).json();
    let more = json!({"a": [1.5, null, true]});
    let headers = json!({"zip": "12345", "n": 7, "at": "12:30", "none": "", "more": more});
    for message in &printed[..2] {
        assert_eq!(message["headers"], headers);
        assert_eq!([&message["subject"], &message["target"]], ["ada", "bo"]);
    }
    let fields = Vec::from_iter(printed[2].as_object().unwrap().keys());
    assert_eq!(fields, ["type", "topic", "publisher", "id", "headers", "text"]);
    assert_eq!(printed[2]["headers"], json!({}));
}

#[test]
fn a_filter_passes_only_what_it_is_true_of_and_the_rest_has_a_complete_receipt() {
    let cluster = CommandCluster::new();
    let filter = r#"headers.region == "eu" and headers.size > 5 or subject == "ada""#;
    let mut subscriber = cluster.start(&format!("sub 'orders/*' --count 2 --filter '{filter}'"));
    for order in [
        "far -H region:us -H size:=9",
        "small -H region:eu -H size:=5",
        "large -H region:eu -H size:=10",
        "hers --subject ada",
    ] {
        cluster.run(&format!("pub orders/new {order}")).exits(0);
    }
    assert_eq!(subscriber.finish().exits(0).text(), "large\nhers\n");
}

#[test]
fn what_was_rejected_is_complete_though_the_subscriber_ends_with_the_next_message() {
    let cluster = CommandCluster::new();
    for topic in 0..20 {
        let mut subscriber = cluster.start(&format!("sub {topic} --count 1 --filter 'body > 30'"));
        cluster.feed(&format!("pub {topic} --lines"), "1\n2\n40\n").exits(0);
        assert_eq!(subscriber.finish().exits(0).text(), "40\n");
    }
}

#[test]
fn what_was_not_evaluable_is_reported_sparingly() {
    let cluster = CommandCluster::new();
    let mut subscriber = cluster.start("sub t --filter 'body.temp > 30'");
    cluster.run("pub t warm").exits(0);
    subscriber.wait_for_note("not evaluable: 1 so far");
    let lines = "{}\n{\"temp\":\"40\"}\n{\"temp\":20}\n{\"temp\":40}\n";
    cluster.feed("pub t --lines", lines).exits(0);

    let ended = subscriber.terminate().exits(0);
    assert_eq!(ended.text(), "{\"temp\":40}\n");
    let notes = ended.notes();
    assert!(notes.len() == 3 && notes[2].starts_with("not evaluable: 3 so far"), "{ended}");
}

#[test]
fn since_begins_with_what_a_running_publisher_retains() {
    let cluster = CommandCluster::new();
    let observer = cluster.start("sub t");
    let mut publisher = cluster.spawn("pub t --lines");
    let mut input = publisher.stdin();
    input.write_all(b"1\n2\n3\n").unwrap();
    observer.wait_for_lines(3);

    let mut late = cluster.start("sub t --since 1m --count 3 --filter 'body != 2'");
    let mut live = cluster.start("sub t --count 1");
    late.wait_for_lines(2);
    input.write_all(b"4\n").unwrap();
    assert_eq!(late.finish().exits(0).text(), "1\n3\n4\n");
    assert_eq!(live.finish().exits(0).text(), "4\n");
}
