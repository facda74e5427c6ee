//! What tokens may do with stores and streams.

use rootcast_gateway::{Options, StreamNames, Token};
use serde_json::json;

use crate::{
    clients::{HttpResponse, until},
    streams::{StoreGateway, each, text_of},
};

fn secret(name: &str) -> String {
    format!("{name}-0123456789abcdef")
}

fn token(name: &str, subscribe: &str, grant: fn(&mut Token)) -> Token {
    let mut token = Token::new(&secret(name)).unwrap();
    token.subscribe = vec![subscribe.into()];
    grant(&mut token);
    token
}

fn names(entry: &str) -> StreamNames {
    StreamNames::from_iter([entry])
}

fn options() -> Options {
    let tokens = vec![
        token("earlier", "**", |it| {
            (it.dashboard, it.spaces, it.publish) = (true, true, vec!["**".into()])
        }),
        token("reader", "orders/**", |it| it.read_streams = names("orders")),
        token("worker", "orders/**", |it| it.consume_streams = names("ord*")),
        token("manager", "orders/**", |it| it.manage_streams = names("orders*")),
        token("narrow", "orders/*", |it| {
            (it.read_streams, it.consume_streams) = (names("*"), names("*"))
        }),
        token("monitor", "none", |it| (it.dashboard, it.read_streams) = (true, names("orders"))),
        token("operator", "none", |it| it.manage_stores = true),
    ];
    Options { tokens, ..Options::default() }
}

async fn call(server: &StoreGateway, name: &str, line: &str) -> HttpResponse {
    let (method, path) = line.split_once(' ').unwrap();
    server.call(method, path, &[("rootcast-token", &secret(name))], "").await
}

#[tokio::test]
async fn each_route_is_allowed_to_exactly_the_tokens_with_its_rights() {
    let server = StoreGateway::with(options(), &["1", "2"]).await;
    server.create("secrets", "secrets").await;
    let remove = format!("POST /v1/stores/remove?store=main&node={}", server.node.id());
    let seeing = ["reader", "worker", "manager", "narrow", "monitor"];
    for (line, status, allowed) in [
        ("GET /v1/streams", 200, &seeing[..]),
        ("GET /v1/streams/info?stream=orders", 200, &seeing),
        ("GET /v1/streams/info?stream=secrets", 200, &["narrow"]),
        ("GET /v1/streams/info?stream=missing", 404, &["narrow"]),
        ("GET /v1/streams/read?stream=orders", 200, &["reader"]),
        ("GET /v1/streams/follow?stream=secrets", 200, &[]),
        ("POST /v1/streams/fetch?stream=orders&consumer=c&wait=0s", 200, &["worker"]),
        ("GET /v1/streams/parked?stream=orders&consumer=c", 200, &["worker", "manager"]),
        ("POST /v1/streams/retry?stream=orders&consumer=c", 200, &["worker", "manager", "narrow"]),
        ("POST /v1/streams/delete-consumer?stream=orders&consumer=c", 204, &["manager"]),
        ("POST /v1/streams?stream=orders-eu&pattern=orders/eu", 201, &["manager"]),
        ("POST /v1/streams?stream=orders-all&pattern=orders/eu&pattern=secrets", 201, &[]),
        ("POST /v1/streams?stream=other&pattern=orders/eu", 201, &[]),
        ("POST /v1/streams/delete?stream=orders-eu", 204, &["manager"]),
        ("GET /v1/streams/overview", 200, &["monitor"]),
        ("GET /v1/stores", 200, &["monitor", "operator"]),
        (&remove, 409, &["operator"]),
    ] {
        for name in ["earlier", "reader", "worker", "manager", "narrow", "monitor", "operator"] {
            let expected = if allowed.contains(&name) { status } else { 403 };
            assert_eq!(call(&server, name, line).await.status, expected, "{name}: {line}");
        }
    }
}

#[tokio::test]
async fn reading_needs_every_pattern_and_an_idle_worker_is_not_a_way_round_that() {
    let server = StoreGateway::with(options(), &[]).await;
    let config = rootcast_stream::StreamConfig::new(["orders/a", "secrets"]);
    rootcast_stream::Client::new(&server.node).create("orders-mixed", config).await.unwrap();
    let fetch = |stream| format!("POST /v1/streams/fetch?stream={stream}&consumer=c&wait=0s");
    call(&server, "worker", &fetch("orders-mixed")).await.fails(403, "forbidden", "subscribe");
    assert_eq!(call(&server, "worker", &fetch("orders")).await.status, 200);
    call(&server, "narrow", &fetch("orders")).await.fails(403, "forbidden", "subscribe");
}

#[tokio::test]
async fn lists_metrics_and_the_page_show_only_the_streams_of_the_token() {
    let server = StoreGateway::with(options(), &["1"]).await;
    server.create("secrets", "other").await;
    let listed = call(&server, "reader", "GET /v1/streams").await.json();
    assert_eq!(each(&listed["streams"], "name"), json!(["orders"]));
    for route in ["/metrics?", "/metrics/cluster?", "/v1/streams/overview?stream=secrets&"] {
        let text = async |name| text_of(&server, &format!("{route}token={}", secret(name))).await;
        until(async || text("monitor").await.contains("\"orders\"")).await;
        assert!(!text("monitor").await.contains("secrets"), "{route}");
        let earlier = text("earlier").await;
        assert!(!earlier.contains("\"main\"") && !earlier.contains("\"orders\""), "{earlier}");
    }
    for route in ["/v1/subscribers", "/v1/cluster"] {
        for (topic, client) in [("orders/new", "stream orders"), ("other", "stream")] {
            let found =
                call(&server, "monitor", &format!("GET {route}?topic={topic}")).await.json();
            assert_eq!(each(&found["subscribers"], "client"), json!([client]), "{route}");
        }
    }
}

#[tokio::test]
async fn a_token_that_loses_a_stream_loses_its_event_streams_and_its_jobs() {
    let server = StoreGateway::with(options(), &["1"]).await;
    let follow = format!("/v1/streams/follow?stream=orders&token={}", secret("reader"));
    let events = server.events_at(&follow, &[]).await;
    let fetch = "POST /v1/streams/fetch?stream=orders&consumer=c&lease=1h&wait=50s";
    let job = call(&server, "worker", fetch).await.json()["events"][0].take();
    let confirm = format!("POST /v1/streams/confirm?ticket={}", job["ticket"].as_str().unwrap());
    call(&server, "narrow", &confirm).await.fails(410, "ticket_closed", "another token");

    let tokens = vec![
        token("reader", "orders/**", |it| it.read_streams = names("other")),
        token("worker", "orders/**", |it| it.consume_streams = names("orders")),
    ];
    server.gateway.reloader().reload(&Options { tokens, ..Options::default() }).unwrap();
    events.ends().await;
    let again = call(&server, "worker", fetch).await.json()["events"][0].take();
    assert_eq!(
        json!([again["text"], again["redelivered"], again["failures"]]),
        json!(["1", true, 0])
    );
}
