//! The WebSocket as a session: subscriptions, publishing, filters and direct messages.

use futures_util::SinkExt;
use rootcast::Content;
use serde_json::json;
use tokio_tungstenite::tungstenite::Message;

use crate::clients::{TestGateway, assert_problem, publish, until, with_timeout};

#[tokio::test]
async fn a_client_hears_others_and_not_itself_and_its_close_cleans_up() {
    let server = TestGateway::new().await;
    let (mut ada, mut bo) = (server.socket().await, server.socket().await);
    ada.subscribe(&["chat/*"]).await;
    bo.subscribe(&["chat/*"]).await;

    let command = json!({"op": "publish", "ref": "r", "topic": "chat/a", "base64": "/w==",
        "headers": {"n": [1, 2.5]}, "subject": "s"});
    let receipt = json!({"type": "ok", "ref": "r", "status": "complete", "subscribers": 1});
    assert_eq!(ada.ok(command).await, receipt);
    let mut heard = bo.next().await;
    assert!(heard["id"].take().is_string());
    assert_eq!(
        heard,
        json!({"type": "message", "topic": "chat/a", "pattern": "chat/*", "id": null, "subject": "s",
            "publisher": server.node.id().to_string(), "headers": {"n": [1, 2.5]}, "base64": "/w=="})
    );
    bo.send(json!({"op": "publish", "topic": "chat/b", "text": "hi", "receipt": false})).await;
    assert_eq!(ada.next().await["text"], "hi");
    assert_eq!(bo.ok(json!({"op": "unsubscribe", "ref": 1})).await["ref"], 1);

    drop(ada);
    until(async || server.subscriber_count("chat/a").await == 0).await;
}

#[tokio::test]
async fn commands_take_effect_in_order_without_waiting_for_answers() {
    let server = TestGateway::new().await;
    let (mut reader, mut writer) = (server.socket().await, server.socket().await);
    reader.subscribe(&["t"]).await;
    let writing = async {
        for n in 0..5000 {
            writer
                .send(json!({"op": "publish", "topic": "t", "text": n.to_string(), "ref": n}))
                .await;
        }
        for _ in 0..5000 {
            assert_eq!(writer.next().await["status"], "complete");
        }
    };
    let reading = async {
        for n in 0..5000 {
            assert_eq!(reader.next().await["text"], n.to_string());
        }
    };
    tokio::join!(writing, reading);
}

#[tokio::test]
async fn a_repeated_subscription_is_harmless_and_patterns_are_dropped_one_by_one() {
    let server = TestGateway::new().await;
    let mut client = server.socket().await;
    client.subscribe(&["a/*", "a/b", "c", "c"]).await;
    client.subscribe(&["c", "d"]).await;
    let changed = json!({"op": "subscribe", "patterns": ["c"], "filter": "false"});
    client.fails(changed, "already_subscribed", "another filter").await;
    for (topic, pattern) in [("a/b", "a/*"), ("c", "c"), ("d", "d")] {
        publish(&server.node, topic, "").await;
        assert_eq!(client.next().await["pattern"], pattern);
    }
    client.ok(json!({"op": "unsubscribe", "patterns": ["a/*", "d", "never"]})).await;
    for topic in ["a/x", "d", "a/b"] {
        publish(&server.node, topic, "").await;
    }
    assert_eq!(client.next().await["pattern"], "a/b");
}

#[tokio::test]
async fn a_filter_is_edited_atomically_and_from_narrows_it_throughout() {
    let server = TestGateway::new().await;
    let (peer, mut client) = (server.peer().await, server.socket().await);
    let edit = |steps| json!({"op": "filter", "pattern": "t", "edit": steps});
    client.ok(json!({"op": "subscribe", "patterns": ["t"], "from": peer.id().to_string()})).await;
    assert_eq!(client.ok(edit(json!([]))).await["constraints"], json!({}));
    assert_eq!(server.subscriber_count("t").await, 0, "other publishers send nothing");
    publish(&peer, "t", "1").await;
    assert_eq!(client.next().await["text"], "1");

    let id = client.ok(edit(json!([{"add": "body > 5"}]))).await["added"][0].take();
    client.fails(edit(json!(["remove_all", {"add": "body >"}])), "bad_filter", "").await;
    client.fails(edit(json!([{"remove": "99"}])), "not_found", "99").await;
    for (node, text) in [(&peer, "2"), (&server.node, "7"), (&peer, "8")] {
        publish(node, "t", text).await;
    }
    assert_eq!(client.next().await["text"], "8");

    let steps = json!([{"modify": {"id": id, "constraint": "body < 0"}},
        {"add_values": {"field": "subject", "values": ["ada"]}}]);
    assert_eq!(client.ok(edit(steps)).await["constraints"][id.as_str().unwrap()], "body < 0");
    publish(&peer, "t", "9").await;
    peer.publish("t", Content::new("10").with_subject("ada")).await.unwrap();
    assert_eq!(client.next().await["text"], "10");
}

#[tokio::test]
async fn direct_messages_go_out_in_order_and_come_to_each_client_that_asks() {
    let server = TestGateway::new().await;
    let (peer, mut client) = (server.peer().await, server.socket().await);
    let (to, mut inbox) = (peer.id().to_string(), peer.direct_messages());
    for n in 0..100 {
        client.send(json!({"op": "send", "to": to, "text": n.to_string()})).await;
    }
    for n in 0..100 {
        assert_eq!(client.next().await["type"], "ok");
        assert_eq!(*with_timeout(inbox.next()).await.unwrap().payload(), n.to_string());
    }
    client.fails(json!({"op": "send", "to": "0".repeat(32)}), "no_such_node", "000").await;

    peer.send(server.node.id(), "early").await.unwrap();
    client.ok(json!({"op": "inbox"})).await;
    assert_eq!(client.next().await, json!({"type": "direct", "from": to, "text": "early"}));
    let mut other = server.socket().await;
    other.ok(json!({"op": "inbox"})).await;
    peer.send(server.node.id(), "both").await.unwrap();
    assert_eq!([&client.next().await["text"], &other.next().await["text"]], ["both"; 2]);
}

#[tokio::test]
async fn direct_messages_go_though_one_before_them_is_stuck_and_the_client_closes() {
    let server = TestGateway::new().await;
    let (peer, crashed, mut client) =
        (server.peer().await, server.peer().await, server.socket().await);
    crashed.abort().await;
    client.send(json!({"op": "send", "to": crashed.id().to_string()})).await;
    for n in 0..100 {
        client
            .send(json!({"op": "send", "to": peer.id().to_string(), "text": n.to_string()}))
            .await;
    }
    client.0.close(None).await.unwrap();
    client.closes().await;
    let mut inbox = peer.direct_messages();
    for n in 0..100 {
        assert_eq!(*with_timeout(inbox.next()).await.unwrap().payload(), n.to_string());
    }
}

#[tokio::test]
async fn a_bad_command_is_answered_under_its_ref_and_the_socket_goes_on() {
    let server = TestGateway::new().await;
    let mut client = server.socket().await;
    for (mut command, code, words) in [
        (json!({}), "bad_request", "`op`"),
        (json!({"op": "sub"}), "bad_request", "`subscribe`"),
        (json!({"op": "subscribe", "patterns": []}), "bad_request", "at least one"),
        (json!({"op": "subscribe", "patterns": ["a"], "fliter": ""}), "bad_request", "`fliter`"),
        (json!({"op": "subscribe", "patterns": ["a", "$b"]}), "bad_topic", "$"),
        (json!({"op": "publish", "topic": "a", "txet": ""}), "bad_request", "`txet`"),
        (json!({"op": "publish", "topic": "a", "base64": "!"}), "bad_request", "base64"),
        (json!({"op": "publish", "topic": "a", "text": "", "base64": ""}), "bad_request", "both"),
        (json!({"op": "publish", "topic": "a", "text": {}}), "bad_request", "text: invalid"),
        (json!({"op": "request", "topic": "a", "timeout": 5}), "bad_request", "timeout: invalid"),
        (json!({"op": "filter", "pattern": "a"}), "not_found", "does not subscribe"),
        (json!({"op": "reply", "ticket": 1}), "not_found", "not open"),
    ] {
        command["ref"] = 7.into();
        client.send(command).await;
        let answer = client.next().await;
        assert_eq!((&answer["type"], &answer["ref"]), (&json!("error"), &json!(7)));
        assert_problem(&answer, code, words);
    }
    for text in ["not json".into(), format!("{{\"op\":{}", "[".repeat(100_000))] {
        client.0.send(Message::text(text)).await.unwrap();
        assert_problem(&client.next().await, "bad_request", "bad command");
    }
    client.subscribe(&["a"]).await;
}
