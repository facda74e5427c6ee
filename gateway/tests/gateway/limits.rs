//! What a gateway refuses, and what becomes of a client that does not keep up.

use std::time::Duration;

use futures_util::SinkExt;
use rootcast::{Event, Node, Settings};
use rootcast_gateway::{Limits, Options};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};
use tokio_tungstenite::tungstenite::Message;

use crate::clients::{TestGateway, until, with_timeout};

const FLOOD: u64 = 2000;

async fn server_with(limits: Limits) -> TestGateway {
    // A publisher that waited for a stalled client would outlast the test.
    let mut settings = Settings::lan();
    for (name, value) in
        [("max_payload", "64KiB"), ("retention_bytes", "1MiB"), ("stall_timeout", "100s")]
    {
        settings.set(name, value).unwrap();
    }
    TestGateway::with(Options { limits, settings, ..Options::default() }).await
}

/// Far more than the retention and all buffers hold. Another subscription at the gateway's node gets it all.
async fn flood(server: &TestGateway) -> Node {
    let (peer, mut healthy) = (server.peer().await, server.node.subscribe("t").await.unwrap());
    let publishing = async {
        for number in 0..FLOOD {
            peer.publish("t", format!("{number:16384}")).await.unwrap();
        }
    };
    let reading = async {
        for _ in 0..FLOOD {
            assert!(matches!(healthy.next().await, Some(Event::Message(_))));
        }
    };
    with_timeout(async { tokio::join!(publishing, reading) }).await;
    peer
}

/// Every message must come in order, or be counted by a gap in its place.
async fn account_for_the_flood(mut next: impl AsyncFnMut() -> Value) {
    let (mut number, mut gaps) = (0, 0);
    while number < FLOOD {
        let event = next().await;
        match event["text"].as_str() {
            Some(text) => assert_eq!(text.trim(), number.to_string()),
            None => gaps += 1,
        }
        number += event["missed"].as_u64().unwrap_or(1);
    }
    assert_eq!((number, gaps > 0), (FLOOD, true));
}

#[tokio::test]
async fn clients_that_do_not_read_hold_nobody_up_and_get_gaps() {
    let server = server_with(Limits::default()).await;
    let (mut socket, mut events) = (server.socket().await, server.events("topic=t", None).await);
    socket.subscribe(&["t"]).await;
    let _publisher = flood(&server).await;
    account_for_the_flood(async || socket.next().await).await;
    account_for_the_flood(async || events.next().await).await;
}

#[tokio::test]
async fn an_event_streams_gap_counts_the_messages_of_the_gateways_own_node() {
    let server = server_with(Limits::default()).await;
    let mut events = server.events("topic=t", None).await;
    for number in 0..FLOOD {
        with_timeout(server.node.publish("t", format!("{number:16384}"))).await.unwrap();
    }
    account_for_the_flood(async || events.next().await).await;
}

#[tokio::test]
async fn clients_that_make_no_progress_are_closed() {
    let client_timeout = Duration::from_secs(2);
    let server = server_with(Limits { client_timeout, ..Limits::default() }).await;
    let mut socket = server.socket().await;
    socket.subscribe(&["t"]).await;
    let mut stalled = Vec::new();
    for start in ["", "POST /v1/publish?topic=a HTTP/1.1\r\ncontent-length: 9\r\n\r\nhalf"] {
        stalled.push(TcpStream::connect(server.gateway.address()).await.unwrap());
        stalled.last_mut().unwrap().write_all(start.as_bytes()).await.unwrap();
    }
    let _publisher = flood(&server).await;
    until(async || !server.node.audience("t").await.unwrap().has_subscribers()).await;
    let mut said = String::new();
    for mut stream in stalled {
        with_timeout(stream.read_to_string(&mut said)).await.unwrap();
    }
    assert!(said.contains("slow_client"), "{said}");
}

#[tokio::test]
async fn a_payload_of_the_limit_passes_and_one_byte_more_is_refused() {
    let server = server_with(Limits::default()).await;
    let limit = server.node.max_payload();
    assert_eq!(server.post("/v1/publish?topic=t", vec![0; limit]).await.status, 200);
    server.post("/v1/publish?topic=t", vec![0; limit + 1]).await.fails(413, "too_large", "65536");

    let mut client = server.socket().await;
    let of = |size| json!({"op": "publish", "topic": "t", "text": "\n".repeat(size)});
    client.ok(of(limit)).await;
    client.fails(of(limit + 1), "too_large", "max_payload").await;
    // The gateway may close before it has all of this.
    let _ = client.0.send(Message::text(" ".repeat(2 * limit + (1 << 20) + 1))).await;
    assert_eq!(client.closes().await, Some(1009));
}

#[tokio::test]
async fn connections_past_the_limit_are_told_so_until_one_closes() {
    let server = server_with(Limits { max_connections: 2, ..Limits::default() }).await;
    let (socket, _events) = (server.socket().await, server.events("topic=t", None).await);
    server.get("/").await.fails(503, "unavailable", "gateway.max_connections");
    drop(socket);
    until(async || server.get("/").await.status == 200).await;
}

#[tokio::test]
async fn patterns_are_limited_for_each_client_and_for_all_and_dropped_streams_are_evicted() {
    let limits = Limits { max_subscriptions: 4, max_client_subscriptions: 3, ..Limits::default() };
    let server = server_with(Limits { resume_time: Duration::from_secs(3600), ..limits }).await;
    let (mut first, mut second) = (server.socket().await, server.socket().await);
    let one_more = json!({"op": "subscribe", "patterns": ["x"]});
    first.subscribe(&["a", "b", "c"]).await;
    first.fails(one_more.clone(), "too_many", "max_client_subscriptions").await;
    let events = server.events("topic=d", None).await;
    second.fails(one_more.clone(), "too_many", "gateway.max_subscriptions").await;
    server.get("/v1/subscribe?topic=e").await.fails(429, "too_many", "max_subscriptions");

    drop(events);
    until(async || {
        second.send(one_more.clone()).await;
        second.next().await["type"] == "ok"
    })
    .await;
    first.ok(json!({"op": "unsubscribe", "patterns": ["b"]})).await;
    second.subscribe(&["y"]).await;
}

#[tokio::test]
async fn a_client_that_sends_a_whole_large_body_first_still_gets_its_error() {
    let server = TestGateway::new().await;
    for (topic, size, code) in [("t", 20 << 20, "too_large"), ("*", 8 << 20, "bad_topic")] {
        let mut stream = TcpStream::connect(server.gateway.address()).await.unwrap();
        let head =
            format!("POST /v1/publish?topic={topic} HTTP/1.0\r\ncontent-length: {size}\r\n\r\n");
        with_timeout(stream.write_all(&[head.as_bytes(), &vec![0; size]].concat())).await.unwrap();
        let mut said = String::new();
        with_timeout(stream.read_to_string(&mut said)).await.unwrap();
        assert!(said.contains(code), "{said}");
    }
}

#[tokio::test]
async fn a_burst_waits_at_the_node_for_a_client_though_its_publisher_has_left() {
    let server = TestGateway::new().await;
    let (peer, mut events) = (server.peer().await, server.events("topic=t", None).await);
    for number in 0..FLOOD {
        peer.publish("t", format!("{number:20000}")).await.unwrap();
    }
    peer.shutdown().await.unwrap();
    assert_eq!(peer.stats().complete(), FLOOD);
    for number in 0..FLOOD {
        assert_eq!(events.next().await["text"].as_str().unwrap().trim(), number.to_string());
    }
}
