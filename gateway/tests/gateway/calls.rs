//! Publishing and requests over plain HTTP, and the errors of every route.

use rootcast::{Content, Event, Interest, Value};
use rootcast_gateway::Options;
use serde_json::json;

use crate::clients::{TestGateway, assert_problem, bind, call, with_timeout};

#[tokio::test]
async fn a_publish_carries_its_bytes_and_metadata_and_is_answered_with_the_receipt() {
    let server = TestGateway::new().await;
    let nobody = server.post("/v1/publish?topic=a/b", "x").await.json();
    assert_eq!(nobody, json!({"status": "no_subscribers", "subscribers": 0}));

    let peer = server.peer().await;
    let mut heard = peer.subscribe("ü/*").await.unwrap();
    let path = "/v1/publish?topic=%C3%BC/a%2Bb+c&header=zip:01&header=n:=7&subject=s&target=t";
    let receipt = server.post(path, &b"\xff\r\n\0"[..]).await.json();
    assert_eq!(receipt, json!({"status": "complete", "subscribers": 1}));
    let Some(Event::Message(message)) = with_timeout(heard.next()).await else {
        panic!("no message")
    };
    let sent = Content::new(&b"\xff\r\n\0"[..]).with_subject("s").with_target("t");
    assert_eq!(message.topic(), "ü/a+b c");
    assert_eq!(*message.content(), sent.with_header("zip", "01").with_header("n", Value::Int(7)));
}

#[tokio::test]
async fn an_incomplete_receipt_says_why_and_expect_demands_a_count() {
    let server = TestGateway::new().await;
    let peer = server.peer().await;
    let subscription = peer.subscribe("t").await.unwrap();
    let publish =
        async |expect| server.post(&format!("/v1/publish?topic=t&expect={expect}"), "").await;
    assert_eq!(publish("1").await.json(), json!({"status": "complete", "subscribers": 1}));
    let reason = json!({"kind": "too_few", "message": "it reached 1 of 2 expected nodes"});
    assert_eq!(
        publish("2").await.json(),
        json!({"status": "incomplete", "subscribers": 1, "reason": reason})
    );
    publish("-1").await.fails(400, "bad_request", "expect");
    server.post("/v1/request?topic=t&expect=1", "").await.fails(400, "bad_request", "expect");

    subscription.set_unattended(true);
    let reason = &publish("2").await.json()["reason"];
    assert_eq!([&reason["kind"], &reason["node"]], ["not_reading", &peer.id().to_string()]);
}

#[tokio::test]
async fn a_request_is_answered_with_the_reply_or_with_what_went_wrong() {
    let server = TestGateway::new().await;
    let peer = server.peer().await;
    server.post("/v1/request?topic=q/echo", "").await.fails(404, "no_responder", "responder");

    let _echo =
        peer.responder("q/*").await.unwrap().handle(4, async |message| match message.topic() {
            "q/echo" => Ok(message.content().clone()),
            "q/fail" => Err("no luck".into()),
            _ => std::future::pending().await,
        });
    let reply = server.post("/v1/request?topic=q/echo", "<script>").await;
    assert_eq!((reply.status, &reply.body[..]), (200, &b"<script>"[..]));
    assert_eq!(reply.headers["content-type"], "application/octet-stream");
    assert_eq!(reply.headers["rootcast-responder"], peer.id().to_string());

    let failed = server.post("/v1/request?topic=q/fail", "").await;
    failed.fails(502, "responder_failed", "no luck");
    assert_eq!(failed.json()["causes"], json!(["no luck"]));
    server.post("/v1/request?topic=q/slow&timeout=50ms", "").await.fails(504, "timeout", "50ms");
    let _second = server.node.responder("q/echo").await.unwrap();
    server.post("/v1/request?topic=q/echo", "").await.fails(409, "several_responders", "2");
}

#[tokio::test]
async fn a_publish_that_cannot_wait_for_a_groups_next_worker_is_incomplete_and_names_it() {
    let server = TestGateway::new().await;
    let worker = || server.node.subscribe(Interest::new("jobs").queue("g"));
    drop(worker().await.unwrap());
    let receipt = server.post("/v1/publish?topic=jobs&timeout=500ms&expect=1", "work").await.json();
    let message = r#"no worker of the queue group "g" confirmed"#;
    let reason = json!({"kind": "group", "group": "g", "message": message});
    assert_eq!(receipt, json!({"status": "incomplete", "subscribers": 0, "reason": reason}));

    let mut next = worker().await.unwrap();
    let Some(Event::Message(job)) = with_timeout(next.next()).await else { panic!("no job") };
    assert_eq!(&job.payload()[..], b"work");
    // A worker that is there and does not confirm is no reason to call it incomplete.
    server.post("/v1/publish?topic=jobs&timeout=50ms", "").await.fails(504, "timeout", "published");
}

#[tokio::test]
async fn a_call_that_has_gone_out_when_the_node_stops_is_not_called_unsent() {
    let server = TestGateway::new().await;
    let (peer, mut socket) = (server.peer().await, server.socket().await);
    let mut requests = peer.responder("q").await.unwrap();
    let mut jobs = peer.subscribe(Interest::new("jobs").queue("g")).await.unwrap();
    socket.send(json!({"op": "request", "topic": "q"})).await;
    socket.send(json!({"op": "request", "topic": "q", "all": true})).await;
    socket.send(json!({"op": "publish", "topic": "jobs"})).await;
    let stopping = async {
        let held = [requests.next().await, requests.next().await, requests.next().await];
        let unconfirmed = [jobs.next().await, jobs.next().await];
        server.node.abort().await;
        (held, unconfirmed)
    };
    let asking = server.post("/v1/request?topic=q", "");
    let publishing = server.post("/v1/publish?topic=jobs", "");
    let (asked, published, _held) = tokio::join!(asking, publishing, with_timeout(stopping));
    for answer in [asked, published] {
        answer.fails(504, "outcome_unknown", "may have arrived");
    }
    for _ in 0..3 {
        assert_problem(&socket.next().await, "outcome_unknown", "may have arrived");
    }
    server.post("/v1/publish?topic=jobs", "").await.fails(503, "unavailable", "shut down");
}

#[tokio::test]
async fn every_error_is_json_that_names_it() {
    let server = TestGateway::new().await;
    for (line, status, code, words) in [
        ("POST /v1/publish", 400, "bad_request", "`topic`"),
        ("POST /v1/publish?topic=", 400, "bad_topic", "topic"),
        ("POST /v1/publish?topic=a/*", 400, "bad_topic", "*"),
        ("POST /v1/publish?topic=%FF", 400, "bad_request", "UTF-8"),
        ("POST /v1/publish?topic=a&topic=b", 400, "bad_request", "twice"),
        ("POST /v1/publish?topic=a&header=x", 400, "bad_request", "KEY:VALUE"),
        ("POST /v1/publish?topic=a&header=x:1&header=x:2", 400, "bad_request", "twice"),
        ("POST /v1/request?topic=a&timeout=5", 400, "bad_request", "such as 5s"),
        ("POST /v1/request?topic=a&timeout=soon", 400, "bad_request", "query: timeout: "),
        ("POST /v1/request?topic=a&timeout=2h", 400, "bad_request", "at most 1h"),
        ("GET /v1/subscribe", 400, "bad_request", "`topic`"),
        ("GET /v1/subscribe?topic=**/a", 400, "bad_topic", "last level"),
        ("GET /v1/subscribe?topic=a&filter=body.", 400, "bad_filter", "constraint"),
        ("GET /v1/subscribe?topic=a&fliter=true", 400, "bad_request", "`fliter`"),
        ("GET /v1/subscribe?topic=a&from=12", 400, "bad_request", "32"),
        ("GET /v1/ws", 400, "bad_request", "WebSocket"),
        ("GET /v1/publish?topic=a", 405, "wrong_method", "GET"),
        ("GET /v2", 404, "not_found", "/v2"),
        ("GET /page/..%2FCargo.toml", 404, "not_found", "no file"),
        ("POST /v1/demo/crash", 404, "not_found", "no route"),
    ] {
        let (method, path) = line.split_once(' ').unwrap();
        server.call(method, path, &[], "").await.fails(status, code, words);
    }
}

#[tokio::test]
async fn before_the_join_the_page_is_served_and_the_rest_is_unavailable() {
    let gateway = bind(Options::default()).await;
    let address = gateway.address();
    assert_eq!(call(address, "GET", "/", &[], "").await.status, 200);
    assert_eq!(call(address, "GET", "/healthz", &[], "").await.status, 503);
    call(address, "POST", "/v1/publish?topic=a", &[], "").await.fails(503, "unavailable", "joined");
}
