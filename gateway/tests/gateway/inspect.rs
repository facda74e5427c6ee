//! `/healthz`, `/metrics` and `/v1/cluster`.

use futures_util::future::join_all;
use rootcast::Node;
use serde_json::{Value, json};

use crate::clients::{TestGateway, until, with_timeout};

async fn guest(server: &TestGateway) -> Node {
    with_timeout(Node::builder().join(server.node.local_addr().unwrap()).start()).await.unwrap()
}

async fn metrics(server: &TestGateway) -> String {
    String::from_utf8(server.get("/metrics").await.body.into()).unwrap()
}

/// The entry of a list that is about this node.
fn entry<'a>(list: &'a Value, node: &Node) -> Option<&'a Value> {
    list.as_array().unwrap().iter().find(|it| it["id"] == node.id().to_string())
}

async fn has_event(server: &TestGateway, kind: &str, peer: &Node) -> bool {
    let cluster = server.get("/v1/cluster").await.json();
    let mut events = cluster["events"].as_array().unwrap().iter();
    events.any(|event| event["type"] == kind && event["peer"] == peer.id().to_string())
}

#[tokio::test]
async fn a_node_is_unhealthy_while_it_has_lost_all_members_and_guests_never_count() {
    let server = TestGateway::new().await;
    let passing = guest(&server).await;
    passing.shutdown().await.unwrap();
    until(async || has_event(&server, "left", &passing).await).await;
    assert_eq!(server.get("/healthz").await.status, 200);

    let (_staying, peer) = (guest(&server).await, server.peer().await);
    until(async || has_event(&server, "joined", &peer).await).await;
    assert_eq!(server.get("/healthz").await.status, 200);
    peer.abort().await;
    until(async || server.get("/healthz").await.status != 200).await;
    server.get("/healthz").await.fails(503, "unavailable", "lost all");
    let text = metrics(&server).await;
    for line in [
        r#"peers{role="member",state="doomed"} 1"#,
        r#"peers{role="guest",state="alive"} 1"#,
        "healthy 0",
    ] {
        assert!(text.contains(&format!("\nrootcast_{line}\n")), "{line} in {text}");
    }

    let _another = server.peer().await;
    until(async || server.get("/healthz").await.status == 200).await;
}

#[tokio::test]
async fn metrics_count_what_the_node_has_done_in_either_format() {
    let server = TestGateway::new().await;
    let series = metrics(&server).await.lines().count();
    let _events = server.events("topic=a", None).await;
    for topic in ["a", "a", "b"] {
        server.subscriber_count(topic).await;
    }
    let accept = [("accept", "application/openmetrics-text;version=1.0.0,text/plain;q=0.5")];
    for (headers, format) in [(&accept[..], "application/openmetrics-text"), (&[], "text/plain")] {
        let answer = server.call("GET", "/metrics", headers, "").await;
        assert!(answer.headers["content-type"].to_str().unwrap().starts_with(format));
        let text = str::from_utf8(&answer.body).unwrap();
        for line in [
            "published_total 3",
            "delivered_total 2",
            r#"receipts_total{status="complete"} 2"#,
            r#"receipts_total{status="no_subscribers"} 1"#,
            r#"receipt_latency_seconds_bucket{le="+Inf"} 3"#,
            "receipt_latency_seconds_count 3",
            "retention_limit_bytes 67108864",
            "gateway_subscriptions 1",
        ] {
            assert!(text.contains(&format!("\nrootcast_{line}\n")), "{line} in {text}");
        }
        // Two topics have two series each, and the subscription has three.
        assert!(text.ends_with("# EOF\n") && text.lines().count() == series + 7, "{text}");
    }
}

#[tokio::test]
async fn the_cluster_has_its_nodes_and_the_trees_that_are_in_use() {
    let server = TestGateway::new().await;
    let (member, listener) = (&server.node, guest(&server).await);
    let _subscriptions = join_all(["a/b", "**"].map(|it| listener.subscribe(it))).await;
    assert_eq!(server.subscriber_count("a/b").await, 1);

    let (cluster, own) =
        (server.get("/v1/cluster?topic=a/b").await.json(), member.id().to_string());
    assert_eq!([&cluster["self"], &cluster["publishers"]], [&json!(own), &json!([own])]);
    let row = entry(&cluster["nodes"], member).unwrap();
    assert_eq!([&row["addr"], &row["peers"]], [&json!(member.local_addr()), &json!(1)]);
    assert_eq!(row["counters"]["complete"], 1);
    let bounds = cluster["receipt_latency_bounds_ms"].as_array().unwrap();
    assert_eq!((&bounds[0], &row["receipt_latency"][bounds.len()]), (&json!(0.1), &json!(1)));
    assert_eq!(entry(&cluster["nodes"], &listener).unwrap()["addr"], Value::Null);
    assert_eq!(entry(&cluster["links"], &listener).unwrap()["state"], "alive");

    let trees = cluster["trees"].as_array().unwrap();
    assert_eq!(Vec::from_iter(trees.iter().map(|tree| &tree["name"])), ["a/b", "**"]);
    let leaf = json!({"id": listener.id().to_string(), "name": listener.name(), "root": false, "parent": own, "subscriptions": 1});
    assert_eq!(entry(&trees[0]["nodes"], &listener), Some(&leaf));
    assert_eq!(entry(&trees[0]["nodes"], member).unwrap()["root"], true);

    assert_eq!(server.get("/v1/cluster").await.json()["trees"], json!([]));
    server.get("/v1/cluster?topic=**/a").await.fails(400, "bad_topic", "**");
    server.get("/v1/cluster?topics=a").await.fails(400, "bad_request", "topics");
}

#[tokio::test]
async fn pollers_share_a_survey_that_names_the_dead_and_so_many_run_at_a_time() {
    let server = TestGateway::new().await;
    let dead = server.peer().await;
    dead.abort().await;
    let answers = join_all([(); 20].map(|()| server.get("/v1/cluster"))).await;
    let first = answers[0].json();
    let silent =
        json!([{"id": dead.id().to_string(), "name": dead.name(), "addr": dead.local_addr()}]);
    assert_eq!(first["silent"], silent);
    // Another survey would have found another uptime.
    assert!(answers.iter().all(|answer| answer.json()["nodes"] == first["nodes"]));

    let paths = Vec::from_iter((0..20).map(|topic| format!("/v1/cluster?topic={topic}")));
    let answers = join_all(paths.iter().map(|path| server.get(path))).await;
    answers.iter().find(|it| it.status != 200).unwrap().fails(429, "too_many", "16 topics");
    until(async || server.get("/v1/cluster?topic=another").await.status == 200).await;
}

#[tokio::test]
async fn only_the_last_hundred_events_are_kept() {
    let server = TestGateway::new().await;
    for _ in 0..51 {
        guest(&server).await.shutdown().await.unwrap();
    }
    until(async || {
        let cluster = server.get("/v1/cluster").await.json();
        let numbers = cluster["events"].as_array().unwrap().iter().map(|it| it["seq"].as_u64());
        numbers.eq((3..=102).map(Some))
    })
    .await;
}
