//! The lists of topics and subscribers, and their metrics.

use rootcast_gateway::{Options, Token};
use serde_json::json;

use crate::clients::{TestGateway, publish};

const SECRET: &str = "browser-0123456789";

#[tokio::test]
async fn clients_are_listed_by_address_and_label_and_never_by_token() {
    let mut token = Token::new(SECRET).unwrap();
    (token.subscribe, token.dashboard) = (vec!["**".into()], true);
    token.label = "the \"shop\"".into();
    let server = TestGateway::with(Options { tokens: vec![token], ..Options::default() }).await;
    let token = [("rootcast-token", SECRET)];
    let mut events = server.events_at("/v1/subscribe?topic=a/*", &token).await;
    let peer = server.peer().await;
    publish(&peer, "a/\"b\"\\", "hello").await;
    events.next().await;
    let get = async |path| {
        let response = server.call("GET", path, &token, "").await;
        assert!(!String::from_utf8_lossy(&response.body).contains(SECRET));
        response
    };

    let mut list = get("/v1/subscribers?topic=a/b").await.json();
    let client = list["subscribers"][0]["client"].take();
    let client = client.as_str().unwrap();
    assert!(client.starts_with("127.0.0.1:") && client.ends_with(" (the \"shop\")"), "{client}");
    let (id, name) = (server.node.id().to_string(), server.node.name());
    let subscriber = json!({
        "id": id, "name": name, "pattern": "a/*", "queue": null, "behind": 0, "state": "ok",
        "client": null,
    });
    assert_eq!(list, json!({"subscribers": [subscriber], "cut": false, "silent": []}));
    assert_eq!(get("/v1/subscribers?topic=a/b/c").await.json()["subscribers"], json!([]));

    let list = get("/v1/topics").await.json();
    assert_eq!(list["topics"][0]["topic"], "a/\"b\"\\");
    assert_eq!(list["patterns"], json!([{"pattern": "a/*", "subscribers": 1}]));
    get("/v1/topics?limit=0").await.fails(400, "bad_request", "limit is 1 to 10000");
    get("/v1/topics?pattern=**/a").await.fails(400, "bad_topic", "**");

    let metrics = String::from_utf8_lossy(&get("/metrics/cluster").await.body).into_owned();
    for part in [r#"cluster_topic_bytes_per_second{topic="a/\"b\"\\"} "#, r#"(the \"shop\")"} 0"#] {
        assert!(metrics.contains(part), "{metrics}");
    }
}

#[tokio::test]
async fn the_number_of_series_is_bounded() {
    let (server, mut held) = (TestGateway::new().await, Vec::new());
    for number in 0..150 {
        let topic = format!("t/{number}");
        held.push(server.node.subscribe(&*topic).await.unwrap());
        publish(&server.node, &topic, "hello").await;
    }
    for path in ["/metrics", "/metrics/cluster"] {
        let metrics = String::from_utf8_lossy(&server.get(path).await.body).into_owned();
        let series = ["topic_messages_per_second{", "subscription_lag_messages{"];
        assert_eq!(series.map(|name| metrics.matches(name).count()), [20, 100], "{path}");
    }
}

#[tokio::test]
async fn a_stream_that_asks_is_told_how_often_its_filter_was_not_evaluable() {
    let server = TestGateway::new().await;
    let mut events = server.events("topic=t&filter=body.n%3E1&not_evaluable=true", None).await;
    let id = events.id.clone();
    for _ in 0..2 {
        publish(&server.node, "t", "no JSON").await;
        assert_eq!(events.next().await, json!({"type": "not_evaluable", "count": 1}));
    }
    assert_eq!(events.id, id);
}
