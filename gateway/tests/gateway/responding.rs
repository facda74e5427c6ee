//! Requests, replies and queue groups over the WebSocket.

use std::time::Duration;

use rootcast_gateway::Options;
use serde_json::json;

use crate::clients::{TestGateway, assert_problem, until, with_timeout};

#[tokio::test]
async fn a_client_asks_and_answers_even_itself() {
    let server = TestGateway::new().await;
    let mut client = server.socket().await;
    let ask = json!({"op": "request", "topic": "q/1", "text": "ping", "ref": 1});
    for _ in 0..2 {
        client.ok(json!({"op": "respond", "pattern": "q/*"})).await;
    }
    client.send(ask.clone()).await;
    let request = client.next().await;
    assert_eq!(
        [&request["type"], &request["pattern"], &request["text"]],
        ["request", "q/*", "ping"]
    );
    let ticket = &request["ticket"];
    client.fails(json!({"op": "confirm", "ticket": ticket}), "bad_request", "a request").await;
    client.send(json!({"op": "reply", "ticket": ticket, "text": "pong"})).await;
    let mut answers = [client.next().await, client.next().await];
    answers.sort_by_key(|answer| answer["ref"].is_null());
    let responder = server.node.id().to_string();
    let reply =
        json!({"type": "ok", "ref": 1, "responder": responder, "headers": {}, "text": "pong"});
    assert_eq!(answers, [reply, json!({"type": "ok"})]);

    client.ok(json!({"op": "withdraw", "pattern": "q/*"})).await;
    client.fails(ask, "no_responder", "").await;
}

#[tokio::test]
async fn asking_all_gives_each_reply_failure_and_loss_and_then_ends() {
    let server = TestGateway::new().await;
    let mut responders = [server.socket().await, server.socket().await, server.socket().await];
    for responder in &mut responders {
        responder.ok(json!({"op": "respond", "pattern": "q"})).await;
    }
    let ([mut good, mut bad, mut lost], mut requester) = (responders, server.socket().await);
    requester.send(json!({"op": "request", "topic": "q", "all": true, "ref": "x"})).await;

    let ticket = good.next().await["ticket"].take();
    good.ok(json!({"op": "reply", "ticket": ticket, "text": "yes"})).await;
    let reply = requester.next().await;
    assert_eq!([&reply["type"], &reply["ref"], &reply["text"]], ["reply", "x", "yes"]);
    let ticket = bad.next().await["ticket"].take();
    bad.ok(json!({"op": "fail", "ticket": ticket, "message": "no"})).await;
    let failed = requester.next().await;
    assert_eq!((&failed["type"], &failed["causes"]), (&json!("failed"), &json!(["no"])));
    lost.next().await;
    drop(lost);
    let loss = requester.next().await;
    assert_problem(&loss, "responder_lost", "");
    assert_eq!(loss["type"], "lost");
    assert_eq!(requester.next().await, json!({"type": "ok", "ref": "x"}));
}

#[tokio::test]
async fn a_job_that_a_closed_worker_had_not_confirmed_goes_to_another() {
    let server = TestGateway::new().await;
    let join = json!({"op": "subscribe", "patterns": ["jobs"], "queue": "g"});
    let (mut first, mut second) = (server.socket().await, server.socket().await);
    first.ok(join.clone()).await;
    let receipt = server.node.publish("jobs", "work").await.unwrap();
    let id = first.next().await["id"].take();
    second.ok(join).await;
    drop(first);

    let job = second.next().await;
    assert_eq!((&job["id"], &job["redelivered"]), (&id, &json!(true)));
    second.ok(json!({"op": "confirm", "ticket": job["ticket"]})).await;
    assert_eq!(with_timeout(receipt).await.unwrap().subscribers(), 1);
    drop(second);
    until(async || !server.node.audience("jobs").await.unwrap().has_subscribers()).await;
}

#[tokio::test]
async fn a_worker_or_a_responder_that_answers_no_ping_is_closed_and_a_subscriber_is_not() {
    let mut options = Options::default();
    options.limits.client_timeout = Duration::from_secs(2);
    let server = TestGateway::with(options).await;
    // These clients answer pings only while they are read.
    let mut subscriber = server.socket().await;
    subscriber.subscribe(&["t"]).await;
    let mut responder = server.socket().await;
    responder.ok(json!({"op": "respond", "pattern": "q"})).await;
    let join = json!({"op": "subscribe", "patterns": ["jobs"], "queue": "g"});
    let (mut frozen, mut healthy) = (server.socket().await, server.socket().await);
    frozen.ok(join.clone()).await;
    let receipt = server.node.publish("jobs", "work").await.unwrap();
    frozen.next().await;
    healthy.ok(join).await;

    let job = healthy.next().await;
    assert_eq!(job["redelivered"], true);
    healthy.ok(json!({"op": "confirm", "ticket": job["ticket"]})).await;
    assert_eq!(with_timeout(receipt).await.unwrap().subscribers(), 1);
    subscriber.fails(json!({"op": "request", "topic": "q"}), "no_responder", "").await;
    assert_eq!(server.subscriber_count("t").await, 1);
}
