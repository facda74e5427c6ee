//! Tokens and their rights, and the guards against other sites' pages.

use rootcast_gateway::{Gateway, Options, Routes, SetupError, Token};
use serde_json::json;

use crate::clients::{TestGateway, publish};

const SENSOR: &str = "sensor-0123456789";
const ADMIN: &str = "admin-0123456789+/";

fn with_tokens() -> Options {
    let (mut sensor, mut admin) = (Token::new(SENSOR).unwrap(), Token::new(ADMIN).unwrap());
    (sensor.publish, sensor.subscribe) = (vec!["up/*".into()], vec!["down/*".into()]);
    (admin.subscribe, admin.dashboard) = (vec!["**".into()], true);
    Options { tokens: vec![sensor, admin], ..Options::default() }
}

#[tokio::test]
async fn every_route_but_the_page_and_health_wants_a_token_with_the_right() {
    let server = TestGateway::with(with_tokens()).await;
    let bearer = format!("bearer {SENSOR}");
    let sensor = [("authorization", &*bearer)];
    for line in [
        "POST /v1/publish?topic=down/1",
        "POST /v1/request?topic=up/1/2",
        "GET /v1/subscribe?topic=down/**",
        "GET /v1/subscribe?topic=down/1&topic=up/1",
        "GET /metrics",
        "GET /metrics/cluster",
        "GET /v1/topics",
        "GET /v1/subscribers?topic=up/1",
        "GET /v1/cluster",
    ] {
        let (method, path) = line.split_once(' ').unwrap();
        server.call(method, path, &[], "").await.fails(401, "unauthorized", "needs a token");
        let wrong = [("authorization", "Bearer wrong")];
        server.call(method, path, &wrong, "").await.fails(401, "unauthorized", "not known");
        server.call(method, path, &sensor, "").await.fails(403, "forbidden", "may not");
    }
    server.get("/v1/ws").await.fails(401, "unauthorized", "needs a token");
    assert_eq!(server.call("POST", "/v1/publish?topic=up/1", &sensor, "").await.status, 200);
    for path in ["/", "/healthz", "/v1/openapi.json", "/metrics?token=admin-0123456789%2B/"] {
        assert_eq!(server.get(path).await.status, 200, "{path}");
    }
}

#[tokio::test]
async fn every_operation_of_a_socket_checks_its_right() {
    let server = TestGateway::with(with_tokens()).await;
    let mut client = server.socket_at(&format!("/v1/ws?token={SENSOR}")).await;
    for command in [
        json!({"op": "subscribe", "patterns": ["down/1", "*/1"]}),
        json!({"op": "respond", "pattern": "up/1"}),
        json!({"op": "publish", "topic": "down/1"}),
        json!({"op": "request", "topic": "down/1"}),
        json!({"op": "send", "to": server.node.id().to_string()}),
        json!({"op": "inbox"}),
    ] {
        client.fails(command, "forbidden", "may not").await;
    }
    assert_eq!(server.subscriber_count("down/1").await, 0);
    client.subscribe(&["down/*"]).await;
    client.ok(json!({"op": "publish", "topic": "up/1"})).await;
}

#[tokio::test]
async fn a_stream_is_not_resumed_with_another_token() {
    let server = TestGateway::with(with_tokens()).await;
    let id = server.events(&format!("topic=down/1&token={SENSOR}"), None).await.id;
    publish(&server.node, "down/1", "theirs").await;
    let mut events = server.events("topic=down/1&token=admin-0123456789%2B/", Some(&id)).await;
    assert_eq!(events.next().await["type"], "gap");
}

#[tokio::test]
async fn a_foreign_origin_is_refused_everywhere_unless_it_is_listed() {
    let origins = vec![" HTTPS://App.example:443/".into()];
    let server = TestGateway::with(Options { origins, ..Options::default() }).await;
    let own = format!("http://{}", server.gateway.address());
    for origin in ["https://other.example", "null", "http://127.0.0.1:1", "http://app.example"] {
        for (method, path) in [("POST", "/v1/publish?topic=t"), ("GET", "/v1/ws"), ("OPTIONS", "/")]
        {
            let answer = server.call(method, path, &[("origin", origin)], "").await;
            answer.fails(403, "forbidden", "gateway.origins");
        }
    }
    assert_eq!(server.node.stats().published(), 0);
    assert_eq!(
        server.call("POST", "/v1/publish?topic=t", &[("origin", &own)], "").await.status,
        200
    );
    let asking = [("origin", "https://app.example"), ("access-control-request-method", "POST")];
    for method in ["OPTIONS", "POST"] {
        let answer = server.call(method, "/v1/publish?topic=t", &asking, "").await;
        assert_eq!(answer.status, 200);
        assert_eq!(answer.headers["access-control-allow-origin"], "https://app.example");
    }
}

#[tokio::test]
async fn another_site_that_sends_no_origin_gets_only_the_page() {
    let origins = vec!["https://app.example".into()];
    let server = TestGateway::with(Options { origins, ..Options::default() }).await;
    for site in ["cross-site", "same-site"] {
        let headers = [("sec-fetch-site", site), ("sec-fetch-mode", "navigate")];
        for (method, path) in [
            ("GET", "/v1/subscribe?topic=t"),
            ("GET", "/v1/spaces/watch?space=a"),
            ("GET", "/v1/spaces"),
            ("GET", "/v1/cluster"),
            ("GET", "/v1/ws"),
            ("GET", "/metrics"),
            ("POST", "/v1/publish?topic=t"),
        ] {
            server.call(method, path, &headers, "").await.fails(403, "forbidden", "Sec-Fetch-Site");
        }
        for path in ["/", "/page/main.js", "/v1/openapi.json"] {
            assert_eq!(server.call("GET", path, &headers, "").await.status, 200, "{path}");
        }
    }
    assert_eq!(server.subscriber_count("t").await, 0);
    for headers in [
        &[("sec-fetch-site", "cross-site"), ("origin", "https://app.example")][..],
        &[("sec-fetch-site", "same-origin")],
        &[("sec-fetch-site", "none")],
    ] {
        server.events_at("/v1/subscribe?topic=t", headers).await;
    }
}

#[tokio::test]
async fn an_unexpected_host_is_refused_only_without_tokens() {
    let server =
        TestGateway::with(Options { hosts: vec!["Bus.example".into()], ..Options::default() })
            .await;
    for host in ["rebound.example", "localhost.example:80", "192.0.2.1", "x@localhost"] {
        server.call("GET", "/", &[("host", host)], "").await.fails(
            403,
            "forbidden",
            "gateway.hosts",
        );
    }
    for host in ["LOCALHOST:1", "[::1]:2", "bus.example:8080"] {
        assert_eq!(server.call("GET", "/", &[("host", host)], "").await.status, 200, "{host}");
    }
    let server = TestGateway::with(with_tokens()).await;
    assert_eq!(server.call("GET", "/", &[("host", "any.example")], "").await.status, 200);
}

#[tokio::test]
async fn off_loopback_it_wants_a_token_or_to_be_open() {
    let refused = Gateway::bind("0.0.0.0:0", Options::default(), Routes::default()).await;
    assert!(matches!(refused, Err(SetupError::NeedsOpen(_))));
}
