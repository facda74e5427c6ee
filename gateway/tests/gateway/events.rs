//! Server-sent events, and what a client gets when it comes back.

use std::time::Duration;

use rootcast::{Content, Node, ReceiptStatus};
use rootcast_gateway::{Limits, Options};
use serde_json::{Value, json};

use crate::clients::{TestGateway, bind, call, publish, until, with_timeout};

const EVENT_SOURCE: (&str, &str) = ("accept", "text/event-stream");

fn unknown_gap() -> Value {
    json!({"type": "gap", "publisher": null, "missed": null})
}

async fn server_with(limits: Limits) -> TestGateway {
    TestGateway::with(Options { limits, ..Options::default() }).await
}

#[tokio::test]
async fn events_are_what_the_command_line_prints_and_heed_filter_since_and_from() {
    let server = TestGateway::new().await;
    let peer = server.peer().await;
    publish(&peer, "a/old", "1").await;
    let mut all = server.events("topic=a/*&topic=b&since=1m", None).await;
    let mut large = server.events("topic=a/*&filter=body+%3E+2", None).await;
    let mut peers = server.events(&format!("topic=a/*&from={}", peer.id()), None).await;

    let mut old = all.next().await;
    assert!(old["id"].take().is_string());
    let publisher = peer.id().to_string();
    assert_eq!(
        old,
        json!({"type": "message", "topic": "a/old", "publisher": publisher, "id": null,
            "headers": {}, "text": "1"})
    );
    publish(&server.node, "a/own", "2").await;
    publish(&peer, "b", "two\n\nlines\r").await;
    publish(&peer, "a/new", "3").await;
    for text in ["2", "two\n\nlines\r", "3"] {
        assert_eq!(all.next().await["text"], text);
    }
    assert_eq!(large.next().await["text"], "3");
    // A subscription may yield a few from just before it began.
    let mut first = peers.next().await;
    if first["text"] == "1" {
        first = peers.next().await;
    }
    assert_eq!(first["text"], "3");
}

#[tokio::test]
async fn a_client_that_keeps_dropping_gets_every_message_once() {
    let server = TestGateway::new().await;
    let peer = server.peer().await;
    // It drops even before its first event, and leaves events unread each time.
    let mut id = server.events("topic=t", None).await.id;
    for round in 0..20 {
        for number in round * 60..(round + 1) * 60 {
            peer.publish("t", number.to_string()).await.unwrap();
        }
        let mut events = server.events("topic=t", Some(&id)).await;
        for number in round * 50..(round + 1) * 50 {
            assert_eq!(events.next().await["text"], number.to_string());
        }
        id = events.id;
    }
}

#[tokio::test]
async fn coming_back_takes_the_stream_from_a_connection_that_still_looks_alive() {
    let server = TestGateway::new().await;
    let mut old = server.events("topic=t", None).await;
    let start = old.id.clone();
    publish(&server.node, "t", "1").await;
    assert_eq!(old.next().await["text"], "1");

    let mut new = server.events("topic=t", Some(&start)).await;
    old.ends().await;
    publish(&server.node, "t", "2").await;
    assert_eq!([&new.next().await["text"], &new.next().await["text"]], ["1", "2"]);
}

#[tokio::test]
async fn an_id_that_is_not_known_gets_a_gap_and_then_the_stream() {
    let server = TestGateway::new().await;
    let known = server.events("topic=other", None).await.id;
    let future = format!("{}9", server.events("topic=t", None).await.id);
    for id in ["7", "nonsense", &known, &future] {
        let mut events = server.events("topic=t", Some(id)).await;
        assert_eq!(events.next().await, unknown_gap());
        publish(&server.node, "t", id).await;
        assert_eq!(events.next().await["text"], id);
    }
}

#[tokio::test]
async fn a_dropped_stream_ends_after_the_resume_time() {
    let resume_time = Duration::from_millis(100);
    let server = server_with(Limits { resume_time, ..Limits::default() }).await;
    let id = server.events("topic=t", None).await.id;
    until(async || server.subscriber_count("t").await == 0).await;
    assert_eq!(server.events("topic=t", Some(&id)).await.next().await, unknown_gap());
}

#[tokio::test]
async fn coming_back_to_what_is_no_longer_kept_gets_a_gap_and_then_the_rest() {
    let server = server_with(Limits { resume_bytes: 2000, ..Limits::default() }).await;
    let mut events = server.events("topic=t", None).await;
    let start = events.id.clone();
    for number in 0..20 {
        publish(&server.node, "t", &number.to_string()).await;
        events.next().await;
    }
    let mut events = server.events("topic=t", Some(&start)).await;
    assert_eq!(events.next().await, unknown_gap());
    let first: u32 = events.next().await["text"].as_str().unwrap().parse().unwrap();
    assert!((10..19).contains(&first), "{first}");
    for number in first + 1..20 {
        assert_eq!(events.next().await["text"], number.to_string());
    }
}

#[tokio::test]
async fn headers_count_toward_what_is_kept_by_their_size_in_memory() {
    let server = server_with(Limits { resume_bytes: 1 << 20, ..Limits::default() }).await;
    let mut events = server.events("topic=t", None).await;
    let start = events.id.clone();
    let maps = rootcast::Value::from_serde(&vec![json!({"a": 0}); 5000]).unwrap();
    server.node.publish("t", Content::new("").with_header("h", maps)).await.unwrap();
    events.next().await;
    assert_eq!(server.events("topic=t", Some(&start)).await.next().await, unknown_gap());
}

#[tokio::test]
async fn idle_streams_take_nothing_from_what_a_busy_one_keeps() {
    let server = server_with(Limits { resume_bytes: 20_000, ..Limits::default() }).await;
    let _idle =
        futures_util::future::join_all([(); 20].map(|()| server.events("topic=u", None))).await;
    let mut events = server.events("topic=t", None).await;
    let start = events.id.clone();
    for number in 0..20 {
        publish(&server.node, "t", &number.to_string()).await;
        events.next().await;
    }
    assert_eq!(server.events("topic=t", Some(&start)).await.next().await["text"], "0");
}

async fn status(node: &Node, topic: &str, text: &str) -> ReceiptStatus {
    with_timeout(node.publish(topic, text).await.unwrap()).await.unwrap().status()
}

#[tokio::test]
async fn receipts_are_incomplete_while_a_client_is_gone_and_it_still_misses_nothing() {
    let resume_time = Duration::from_secs(3600);
    let server = server_with(Limits { resume_time, ..Limits::default() }).await;
    let (peer, query) = (server.peer().await, "topic=t&filter=body%3E0");
    let _other = server.events("topic=t", None).await;
    let id = server.events(query, None).await.id;
    until(async || status(&peer, "t", "1").await == ReceiptStatus::Incomplete).await;

    let newcomer = server.peer().await;
    for publisher in [&peer, &newcomer, &server.node] {
        assert_eq!(status(publisher, "t", "2").await, ReceiptStatus::Incomplete);
        assert_eq!(status(publisher, "t", "0").await, ReceiptStatus::Complete);
    }
    newcomer.shutdown().await.unwrap();

    let mut events = server.events(query, Some(&id)).await;
    assert_eq!(status(&peer, "t", "3").await, ReceiptStatus::Complete);
    let mut texts = Vec::new();
    while texts.last().is_none_or(|text| text != "3") {
        texts.push(events.next().await["text"].take());
    }
    texts.retain(|text| text != "1");
    assert_eq!(texts, ["2", "2", "2", "3"]);
}

#[tokio::test]
async fn a_stream_that_is_not_to_be_resumed_ends_with_its_connection() {
    let resume_time = Duration::from_secs(3600);
    let server = server_with(Limits { resume_time, ..Limits::default() }).await;
    let events = server.events("topic=t&resume=false", None).await;
    assert_eq!(status(&server.node, "t", "1").await, ReceiptStatus::Complete);
    drop(events);
    until(async || status(&server.node, "t", "2").await == ReceiptStatus::NoSubscribers).await;
}

#[tokio::test]
async fn a_browser_that_comes_while_the_gateway_starts_is_told_to_retry_and_later_gets_a_gap() {
    let gateway = bind(Options::default()).await;
    let (address, back) = (gateway.address(), [EVENT_SOURCE, ("last-event-id", "ab-7")]);
    let mut first_id = None;
    for path in ["/v1/subscribe?topic=t", "/v1/spaces/watch?space=a"] {
        call(address, "GET", path, &[], "").await.fails(503, "unavailable", "not joined");
        assert_eq!(call(address, "GET", path, &back, "").await.invites_retry("not joined"), None);
        first_id =
            call(address, "GET", path, &[EVENT_SOURCE], "").await.invites_retry("not joined");
    }

    let server = TestGateway::new().await;
    publish(&server.node, "t", "before").await;
    let mut returning = server.events("topic=t&since=1m", Some("ab-7")).await;
    let mut new = server.events("topic=t&since=1m", Some(&first_id.unwrap())).await;
    publish(&server.node, "t", "after").await;
    assert_eq!([returning.next().await, new.next().await], [unknown_gap(), unknown_gap()]);
    assert_eq!(returning.next().await["text"], "after");
    assert_eq!([&new.next().await["text"], &new.next().await["text"]], ["before", "after"]);
}

#[tokio::test]
async fn a_browser_is_told_to_retry_by_a_gateway_that_is_full_and_may_read_that_from_its_origin() {
    let mut options = Options { origins: vec!["https://app.example".into()], ..Options::default() };
    options.limits.max_connections = 1;
    let server = TestGateway::with(options).await;
    let _holder = server.socket().await;
    let headers = [EVENT_SOURCE, ("origin", "https://app.example")];
    let answer = server.call("GET", "/v1/subscribe?topic=t", &headers, "").await;
    answer.invites_retry("gateway.max_connections");
    assert_eq!(answer.headers["access-control-allow-origin"], "https://app.example");
}

#[tokio::test]
async fn a_browser_is_told_to_retry_only_if_that_can_help() {
    let limits = Limits { max_subscriptions: 1, max_client_subscriptions: 1, ..Limits::default() };
    let server = server_with(limits).await;
    let browse = async |path| server.call("GET", path, &[EVENT_SOURCE], "").await;
    let watch = "/v1/spaces/watch?space=a&timeout=1ms";
    browse(watch).await.fails(404, "no_host", "");
    server.call("GET", watch, &[("last-event-id", "watch")], "").await.invites_retry("no_host");

    let _holder = server.events("topic=t", None).await;
    browse("/v1/subscribe?topic=t").await.invites_retry("gateway.max_subscriptions");
    browse("/v1/subscribe?topic=t&topic=u").await.fails(429, "too_many", "max_client");
    browse("/v1/subscribe?topic=**/a").await.fails(400, "bad_topic", "");
    server.drain(Duration::from_secs(60)).await;
    browse("/v1/subscribe?topic=t").await.invites_retry("leaving");
}
