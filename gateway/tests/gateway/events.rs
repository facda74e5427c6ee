//! Server-sent events, and what a client gets when it comes back.

use std::time::Duration;

use rootcast_gateway::{Limits, Options};
use serde_json::{Value, json};

use crate::clients::{Served, publish, until};

fn unknown_gap() -> Value {
    json!({"type": "gap", "publisher": null, "missed": null})
}

async fn served_with(limits: Limits) -> Served {
    Served::with(Options { limits, ..Options::default() }).await
}

#[tokio::test]
async fn events_are_what_the_command_line_prints_and_heed_filter_since_and_from() {
    let served = Served::new().await;
    let peer = served.peer().await;
    publish(&peer, "a/old", "1").await;
    let mut all = served.events("topic=a/*&topic=b&since=1m", None).await;
    let mut large = served.events("topic=a/*&filter=body+%3E+2", None).await;
    let mut peers = served.events(&format!("topic=a/*&from={}", peer.id()), None).await;

    let mut old = all.next().await;
    assert!(old["id"].take().is_string());
    let publisher = peer.id().to_string();
    assert_eq!(
        old,
        json!({"type": "message", "topic": "a/old", "publisher": publisher, "id": null,
            "headers": {}, "text": "1"})
    );
    publish(&served.node, "a/own", "2").await;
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
    let served = Served::new().await;
    let peer = served.peer().await;
    // It drops even before its first event, and leaves events unread each time.
    let mut id = served.events("topic=t", None).await.id;
    for round in 0..20 {
        for number in round * 60..(round + 1) * 60 {
            peer.publish("t", number.to_string()).await.unwrap();
        }
        let mut events = served.events("topic=t", Some(&id)).await;
        for number in round * 50..(round + 1) * 50 {
            assert_eq!(events.next().await["text"], number.to_string());
        }
        id = events.id;
    }
}

#[tokio::test]
async fn coming_back_takes_the_stream_from_a_connection_that_still_looks_alive() {
    let served = Served::new().await;
    let mut old = served.events("topic=t", None).await;
    let start = old.id.clone();
    publish(&served.node, "t", "1").await;
    assert_eq!(old.next().await["text"], "1");

    let mut new = served.events("topic=t", Some(&start)).await;
    old.ends().await;
    publish(&served.node, "t", "2").await;
    assert_eq!([&new.next().await["text"], &new.next().await["text"]], ["1", "2"]);
}

#[tokio::test]
async fn an_id_that_is_not_known_gets_a_gap_and_then_the_stream() {
    let served = Served::new().await;
    let known = served.events("topic=other", None).await.id;
    let future = format!("{}9", served.events("topic=t", None).await.id);
    for id in ["7", "nonsense", &known, &future] {
        let mut events = served.events("topic=t", Some(id)).await;
        assert_eq!(events.next().await, unknown_gap());
        publish(&served.node, "t", id).await;
        assert_eq!(events.next().await["text"], id);
    }
}

#[tokio::test]
async fn a_dropped_stream_ends_after_the_resume_time() {
    let resume_time = Duration::from_millis(100);
    let served = served_with(Limits { resume_time, ..Limits::default() }).await;
    let id = served.events("topic=t", None).await.id;
    until(async || served.audience("t").await == 0).await;
    assert_eq!(served.events("topic=t", Some(&id)).await.next().await, unknown_gap());
}

#[tokio::test]
async fn coming_back_to_what_is_no_longer_kept_gets_a_gap_and_then_the_rest() {
    let served = served_with(Limits { resume_bytes: 2000, ..Limits::default() }).await;
    let mut events = served.events("topic=t", None).await;
    let start = events.id.clone();
    for number in 0..20 {
        publish(&served.node, "t", &number.to_string()).await;
        events.next().await;
    }
    let mut events = served.events("topic=t", Some(&start)).await;
    assert_eq!(events.next().await, unknown_gap());
    let first: u32 = events.next().await["text"].as_str().unwrap().parse().unwrap();
    assert!((10..19).contains(&first), "{first}");
    for number in first + 1..20 {
        assert_eq!(events.next().await["text"], number.to_string());
    }
}

#[tokio::test]
async fn idle_streams_take_nothing_from_what_a_busy_one_keeps() {
    let served = served_with(Limits { resume_bytes: 20_000, ..Limits::default() }).await;
    let _idle =
        futures_util::future::join_all([(); 20].map(|()| served.events("topic=u", None))).await;
    let mut events = served.events("topic=t", None).await;
    let start = events.id.clone();
    for number in 0..20 {
        publish(&served.node, "t", &number.to_string()).await;
        events.next().await;
    }
    assert_eq!(served.events("topic=t", Some(&start)).await.next().await["text"], "0");
}
