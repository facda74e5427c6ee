//! Headers, missing payloads and typed payloads, from one node to another.

use std::collections::{BTreeMap, BTreeSet};

use rootcast::{Content, Error, Headers, Value, View};
use serde::{Deserialize, Serialize};

use crate::cluster::*;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Itinerary {
    hops: Vec<u32>,
    zones: BTreeSet<String>,
    weights: BTreeMap<String, f64>,
    note: Option<String>,
}

#[tokio::test]
async fn all_metadata_of_a_message_arrives() {
    let [publisher, subscriber] = members().await;
    let mut subscription = subscribe(&subscriber).await;
    let (zones, weights) = (["eu".into()].into(), [("a".into(), 0.5)].into());
    let itinerary = Itinerary { hops: vec![1, 2], zones, weights, note: None };
    let full = Content::new("x").with_headers(Headers::from_serde(&itinerary).unwrap());
    let contents =
        [full.with_subject("s").with_target(""), Content::new(""), Content::without_payload()];
    for content in &contents {
        publisher.publish(TOPIC, content).await.unwrap();
    }
    let mut payloads = Vec::new();
    for content in &contents {
        let message = next_message(&mut subscription).await;
        assert_eq!(message.content(), content);
        payloads.push(message.has_payload().then(|| message.payload().len()));
        if !message.headers().is_empty() {
            assert_eq!(message.headers().to_serde::<Itinerary>().unwrap(), itinerary);
        }
    }
    assert_eq!(payloads, [Some(1), Some(0), None]);
}

#[tokio::test]
async fn a_body_that_does_not_fit_spoils_only_itself() {
    #[derive(Debug, PartialEq, Deserialize)]
    struct PlayerView {
        name: String,
        health: Option<u8>,
    }
    let [publisher, subscriber] = members().await;
    let mut subscription = subscribe(&subscriber).await;
    let player = serde_json::json!({ "name": "a", "health": 9, "level": 3 });
    let view = View::new("public", ["name"]).extend("ranked", ["level"]);
    publisher.publish(TOPIC, "[").await.unwrap();
    publisher.publish(TOPIC, Content::from_view(&player, &view).unwrap()).await.unwrap();

    let spoilt = next_message(&mut subscription).await.json::<PlayerView>();
    assert!(matches!(spoilt, Err(Error::BadPayload { .. })));
    let seen: PlayerView = next_message(&mut subscription).await.json().unwrap();
    assert_eq!(seen, PlayerView { name: "a".into(), health: None });
}

#[tokio::test]
async fn headers_past_their_limits_are_refused_at_the_sender() {
    let node = first_member().await;
    let deep = (0..17).fold(Value::Null, |inner, _| Value::List(vec![inner]));
    for value in [Value::from("x".repeat(64 << 10)), deep] {
        let error =
            node.publish(TOPIC, Content::new("").with_header("h", value)).await.unwrap_err();
        assert!(matches!(error, Error::BadHeaders { .. }), "{error}");
    }
    assert_eq!(node.stats().published(), 0);
}
