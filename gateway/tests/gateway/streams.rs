//! Stores and streams over HTTP, with a store of one replica in this process.

use std::{ops::Deref, time::Duration};

use rootcast_gateway::Options;
use rootcast_store::{DataFolder, Replica};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::clients::{TestGateway, bind, call, publish, until, with_timeout};

/// A gateway whose node has the store "main", with the stream "orders" on `orders/**`.
pub struct StoreGateway {
    server: TestGateway,
    replica: Replica,
    folder: TempDir,
}

impl Deref for StoreGateway {
    type Target = TestGateway;

    fn deref(&self) -> &TestGateway {
        &self.server
    }
}

async fn start_replica(server: &TestGateway, folder: &TempDir) -> Replica {
    let builder = Replica::builder(DataFolder::open(folder, "main").unwrap()).replicas(1);
    let replica =
        builder.service(rootcast_stream::service(&server.node)).start(&server.node).unwrap();
    with_timeout(replica.ready()).await.unwrap();
    replica
}

impl StoreGateway {
    pub async fn with(options: Options, messages: &[&str]) -> Self {
        let (server, folder) = (TestGateway::with(options).await, tempfile::tempdir().unwrap());
        let replica = start_replica(&server, &folder).await;
        let this = Self { server, replica, folder };
        this.create("orders", "orders/**").await;
        for text in messages {
            publish(&this.node, "orders/new", text).await;
        }
        this
    }

    async fn new(messages: &[&str]) -> Self {
        Self::with(Options::default(), messages).await
    }

    pub async fn create(&self, name: &str, pattern: &str) -> rootcast_stream::Stream {
        let config = rootcast_stream::StreamConfig::new([pattern]);
        rootcast_stream::Client::new(&self.node).create(name, config).await.unwrap()
    }

    async fn second_gateway(&self) -> TestGateway {
        TestGateway::on(self.peer().await, Options::default()).await
    }

    async fn read(&self, query: &str) -> Value {
        self.get(&format!("/v1/streams/read?stream=orders&{query}")).await.json()
    }

    async fn consumer(&self) -> Value {
        self.get("/v1/streams/info?stream=orders").await.json()["consumers"][0].clone()
    }
}

const FETCH: &str = "/v1/streams/fetch?stream=orders&consumer=billing";

async fn fetch(server: &TestGateway, query: &str) -> Value {
    let answer = server.post(&format!("{FETCH}&wait=50s&{query}"), "").await;
    assert_eq!(answer.status, 200, "{answer:?}");
    answer.json()["events"][0].take()
}

fn settling(verb: &str, job: &Value) -> String {
    format!("/v1/streams/{verb}?ticket={}", job["ticket"].as_str().unwrap())
}

async fn settle(server: &TestGateway, verb: &str, job: &Value) {
    let answer = server.post(&settling(verb, job), "").await;
    assert_eq!(answer.status, 204, "{answer:?}");
}

pub fn each(list: &Value, field: &str) -> Value {
    list.as_array().unwrap().iter().map(|item| item[field].clone()).collect()
}

pub async fn text_of(server: &TestGateway, path: &str) -> String {
    String::from_utf8(server.get(path).await.body.into()).unwrap()
}

#[tokio::test]
async fn a_stream_is_created_listed_described_and_deleted() {
    let server = StoreGateway::new(&["a", "b"]).await;
    let create =
        "/v1/streams?stream=last&pattern=b&pattern=a/*&max_age=1h&max_bytes=1KiB&latest=true";
    for _ in 0..2 {
        let created = server.post(create, "").await;
        assert_eq!(created.status, 201, "{created:?}");
        let fields =
            ["patterns", "max_age_ms", "max_bytes", "latest"].map(|it| created.json()[it].take());
        assert_eq!(json!(fields), json!([["a/*", "b"], 3_600_000, 1024, true]));
    }
    server.post("/v1/streams?stream=last&pattern=c", "").await.fails(409, "conflict", "last");
    let list = server.get("/v1/streams").await.json()["streams"].take();
    assert_eq!(
        (each(&list, "name"), each(&list, "messages")),
        (json!(["last", "orders"]), json!([0, 2]))
    );
    assert_eq!(server.get("/v1/streams/info?stream=orders").await.json(), list[1]);

    assert_eq!(server.post("/v1/streams/delete?stream=last", "").await.status, 204);
    server.get("/v1/streams/info?stream=last").await.fails(404, "no_store", "last");
}

#[tokio::test]
async fn a_store_lists_its_replicas_and_keeps_its_last() {
    let server = StoreGateway::new(&[]).await;
    let (store, id) = (server.get("/v1/stores").await.json()["stores"][0].take(), server.node.id());
    assert_eq!((&store["name"], &store["has_leader"]), (&json!("main"), &json!(true)));
    assert_eq!(each(&store["replicas"], "id"), json!([id.to_string()]));
    let removed = server.post(&format!("/v1/stores/remove?store=main&node={id}"), "").await;
    removed.fails(409, "conflict", "cannot remove");
    server.get("/v1/stores?store=other&timeout=1ms").await.fails(404, "no_store", "other");
}

#[tokio::test]
async fn a_publish_can_require_storage_and_a_key_is_stored_once() {
    let server = StoreGateway::new(&[]).await;
    let post = async |query, body| server.post(&format!("/v1/publish?{query}"), body).await.json();
    let stored = json!({"status": "complete", "subscribers": 1, "stored": true});
    assert_eq!(post("topic=orders/a&id=k", "one").await, stored);
    assert_eq!(post("topic=orders/a&id=k", "one").await["repeat"], true);
    assert_eq!(post("topic=orders/a&id=k", "two").await["reason"]["kind"], "key_reused");
    let _live = server.node.subscribe("other").await.unwrap();
    for query in ["topic=other&stored=true", "topic=nobody&id=k"] {
        let receipt = post(query, "").await;
        assert_eq!(
            (&receipt["status"], &receipt["reason"]["kind"]),
            (&json!("incomplete"), &json!("no_stream"))
        );
    }

    let mut socket = server.socket().await;
    let again = json!({"op": "publish", "topic": "orders/a", "id": "k", "text": "one"});
    assert_eq!(socket.ok(again).await["repeat"], true);
    let unstored = socket.ok(json!({"op": "publish", "topic": "nobody", "stored": true})).await;
    assert_eq!(unstored["reason"]["kind"], "no_stream");
    let unanswered = json!({"op": "publish", "topic": "orders/a", "id": "k", "receipt": false});
    socket.fails(unanswered, "bad_request", "need a receipt").await;
    assert_eq!(each(&server.read("").await["events"], "text"), json!(["one"]));
}

#[tokio::test]
async fn pages_begin_at_a_number_a_time_or_the_last_position() {
    let server = StoreGateway::new(&["1", "2", "3"]).await;
    let first = server.read("limit=2").await;
    assert_eq!((each(&first["events"], "sequence"), &first["end"]), (json!([1, 2]), &json!(false)));
    let rest = server.read(&format!("from=1&position={}", first["next"].as_str().unwrap())).await;
    assert_eq!((each(&rest["events"], "text"), &rest["end"]), (json!(["3"]), &json!(true)));
    for (query, sequences) in [
        ("from=2", json!([2, 3])),
        ("from=end", json!([])),
        ("from=2001-01-01T00:00:00Z", json!([1, 2, 3])),
        ("from=2999-01-01T00:00:00Z", json!([])),
        ("filter=body%3D%3D2", json!([2])),
    ] {
        let page = server.read(query).await;
        assert_eq!(
            (each(&page["events"], "sequence"), &page["next"]),
            (sequences, &rest["next"]),
            "{query}"
        );
    }
}

#[tokio::test]
async fn a_page_ends_at_its_size_limit() {
    let large = "x".repeat(1 << 20);
    let server = StoreGateway::new(&[&large, &large, &large]).await;
    let page = server.read("").await;
    assert!(page["events"].as_array().unwrap().len() <= 2);
    assert_eq!(page["end"], false);
}

#[tokio::test]
async fn an_event_stream_resumes_exactly_at_another_gateway() {
    let server = StoreGateway::new(&["1", "2"]).await;
    let path = "/v1/streams/follow?stream=orders";
    let mut events = server.events_at(path, &[]).await;
    assert_eq!(events.next().await["text"], "1");
    let mut from_end = server.events_at(&format!("{path}&from=end"), &[]).await;
    let ids = [events.id, from_end.id.clone()];
    publish(&server.node, "orders/new", "3").await;
    assert_eq!(from_end.next().await["sequence"], 3);

    let other = server.second_gateway().await;
    for (id, texts) in ids.iter().zip([&["2", "3"][..], &["3"]]) {
        let mut resumed =
            other.events_at(&format!("{path}&from=end"), &[("last-event-id", id)]).await;
        for text in texts {
            assert_eq!(resumed.next().await["text"], *text);
        }
    }
}

#[tokio::test]
async fn an_event_stream_ends_with_its_stream_and_resumes_in_the_next_with_a_gap() {
    let server = StoreGateway::new(&["old"]).await;
    let path = "/v1/streams/follow?stream=orders";
    let mut events = server.events_at(path, &[]).await;
    assert_eq!(events.next().await["text"], "old");
    server.post("/v1/streams/delete?stream=orders", "").await;
    let error = events.next().await;
    assert_eq!((&error["type"], &error["error"]), (&json!("error"), &json!("no_store")));
    let id = events.id.clone();
    events.ends().await;

    server.create("orders", "orders/**").await;
    publish(&server.node, "orders/new", "new").await;
    let mut events = server.events_at(path, &[("last-event-id", &id)]).await;
    assert_eq!(events.next().await["type"], "gap");
    assert_eq!(events.next().await["text"], "new");
}

#[tokio::test]
async fn a_browser_keeps_retrying_while_the_gateway_starts_or_the_store_is_away() {
    let path = "/v1/streams/follow?stream=orders&from=end";
    let (starting, accept) = (bind(Options::default()).await, [("accept", "text/event-stream")]);
    let refused = call(starting.address(), "GET", path, &accept, "").await;
    let never_opened = refused.invites_retry("not joined").unwrap();

    let server = StoreGateway::new(&["missed"]).await;
    let mut events = server.events_at(path, &[("last-event-id", &never_opened)]).await;
    assert_eq!(events.next().await["type"], "gap");
    server.replica.shutdown().await.unwrap();
    let (hasty, last) = (format!("{path}&timeout=1ms"), [("last-event-id", &*events.id)]);
    assert_eq!(server.call("GET", &hasty, &last, "").await.invites_retry("no_store"), None);

    let _replica = start_replica(&server, &server.folder).await;
    publish(&server.node, "orders/new", "back").await;
    assert_eq!(events.next().await["text"], "back");
}

#[tokio::test]
async fn a_lone_client_gets_jobs_in_order_and_a_failed_one_before_the_next() {
    let server = StoreGateway::new(&["1", "2"]).await;
    let state = |job: &Value| json!([job["text"], job["redelivered"], job["failures"]]);
    for (expected, verb) in [
        (json!(["1", null, 0]), "hand-back"),
        (json!(["1", true, 0]), "fail"),
        (json!(["1", true, 1]), "confirm"),
        (json!(["2", null, 0]), "confirm"),
    ] {
        let job = fetch(&server, "").await;
        assert_eq!(state(&job), expected);
        settle(&server, verb, &job).await;
        server.post(&settling("fail", &job), "").await.fails(410, "ticket_closed", "not open");
    }
    assert_eq!(server.consumer().await["pending"], 0);
    let none = server.post(&format!("{FETCH}&wait=0s"), "").await.json();
    assert_eq!(none, json!({"events": [], "lease_ms": 30_000}));
    let (job, ()) = tokio::join!(fetch(&server, ""), publish(&server.node, "orders/new", "3"));
    assert_eq!(job["text"], "3");
}

#[tokio::test]
async fn jobs_are_fetched_and_confirmed_together_and_a_confirmation_can_be_repeated() {
    let server = StoreGateway::new(&["1", "2", "3", "4", "5"]).await;
    let mut texts = Vec::new();
    while texts.len() < 4 {
        let path = format!("{FETCH}&limit=3&filter=body!%3D2");
        let jobs = server.post(&path, "").await.json()["events"].as_array().unwrap().clone();
        assert!((1..=3).contains(&jobs.len()), "{jobs:?}");
        let tickets = jobs.iter().map(|job| format!("ticket={}", job["ticket"].as_str().unwrap()));
        let confirm = format!("/v1/streams/confirm?{}", Vec::from_iter(tickets).join("&"));
        server.post(&format!("{confirm}&ticket=0-0"), "").await.fails(410, "ticket_closed", "0-0");
        for _ in 0..2 {
            assert_eq!(server.post(&confirm, "").await.status, 204);
        }
        texts.extend(jobs.iter().map(|job| job["text"].clone()));
    }
    assert_eq!(json!(texts), json!(["1", "3", "4", "5"]));
    server.post(&format!("{FETCH}&filter=true"), "").await.fails(409, "conflict", "filter");
}

#[tokio::test]
async fn a_confirmation_is_not_answered_until_the_store_has_it() {
    let server = StoreGateway::new(&["1"]).await;
    let job = fetch(&server, "").await;
    server.replica.shutdown().await.unwrap();
    let hasty = format!("{}&timeout=50ms", settling("confirm", &job));
    server.post(&hasty, "").await.fails(504, "outcome_unknown", "may have taken effect");
    let _replica = start_replica(&server, &server.folder).await;
    settle(&server, "confirm", &job).await;
    assert_eq!(server.consumer().await["pending"], 0);
}

#[tokio::test]
async fn a_job_stays_while_its_lease_is_renewed_and_then_goes_to_another_client() {
    let server = StoreGateway::new(&["1"]).await;
    let other = server.second_gateway().await;
    let job = fetch(&server, "lease=1s").await;
    other.post(&settling("confirm", &job), "").await.fails(410, "ticket_closed", "another gateway");
    // Six of the shortest waits outlast the lease.
    for _ in 0..6 {
        settle(&server, "renew", &job).await;
        let waiting = format!("{FETCH}&wait=0s");
        assert_eq!(other.post(&waiting, "").await.json()["events"], json!([]));
    }
    let again = fetch(&other, "").await;
    assert_eq!(
        json!([again["text"], again["redelivered"], again["failures"]]),
        json!(["1", true, 1])
    );
    server.post(&settling("confirm", &job), "").await.fails(410, "ticket_closed", "lease ran out");
}

#[tokio::test]
async fn a_stop_waits_for_a_held_job_and_gives_back_one_that_is_late() {
    let server = StoreGateway::new(&["1", "2"]).await;
    let (first, second) = (server.second_gateway().await, server.second_gateway().await);
    let job = fetch(&first, "").await;
    first
        .drain_during(async {
            first.post(FETCH, "").await.fails(503, "unavailable", "leaving");
            settle(&first, "confirm", &job).await;
        })
        .await;
    assert_eq!(fetch(&second, "").await["text"], "2");
    second.drain(Duration::ZERO).await;
    let again = fetch(&server, "").await;
    assert_eq!(
        json!([again["text"], again["redelivered"], again["failures"]]),
        json!(["2", true, 0])
    );
}

#[tokio::test]
async fn a_deleted_consumer_begins_anew_and_is_told_of_what_was_trimmed() {
    let server = StoreGateway::new(&[]).await;
    server.post("/v1/streams?stream=small&pattern=s&max_bytes=1", "").await;
    let consumer = "stream=small&consumer=c";
    let none = server.post(&format!("/v1/streams/fetch?{consumer}&wait=0s"), "").await.json();
    assert_eq!(none["events"], json!([]));
    let (parked, retry) =
        (format!("/v1/streams/parked?{consumer}"), format!("/v1/streams/retry?{consumer}"));
    assert_eq!(server.get(&parked).await.json(), json!({"messages": []}));
    assert_eq!(server.post(&retry, "").await.json(), json!({"count": 0}));
    assert_eq!(
        server.post(&format!("/v1/streams/delete-consumer?{consumer}"), "").await.status,
        204
    );
    server.get(&parked).await.fails(404, "not_found", "consumer");

    for text in ["1", "2", "3"] {
        publish(&server.node, "s", text).await;
    }
    until(async || server.get("/v1/streams/info?stream=small").await.json()["first"] == 3).await;
    // The first answer is lost, and its lease runs out.
    server.post(&format!("/v1/streams/fetch?{consumer}&from=1&lease=1ms"), "").await;
    let mut events = Vec::new();
    while events.len() < 2 {
        let fetched = server.post(&format!("/v1/streams/fetch?{consumer}"), "").await.json();
        let mut event = fetched["events"][0].clone();
        let ticket = event.as_object_mut().unwrap().remove("ticket").unwrap();
        let confirm = format!("/v1/streams/confirm?ticket={}", ticket.as_str().unwrap());
        assert_eq!(server.post(&confirm, "").await.status, 204);
        events.push(event);
    }
    assert!(events.contains(&json!({"type": "gap", "publisher": null, "missed": 2})), "{events:?}");
}

#[tokio::test]
async fn bad_input_is_refused_with_its_cause() {
    let server = StoreGateway::new(&[]).await;
    for (line, code, words) in [
        ("POST /v1/streams?stream=a/b&pattern=a", "bad_request", "cannot name a stream"),
        ("POST /v1/streams?stream=a", "bad_request", "pattern"),
        ("POST /v1/streams?stream=a&pattern=a/**/b", "bad_topic", "last level"),
        ("POST /v1/streams?stream=a&pattern=a&max_bytes=much", "bad_request", "no size"),
        ("POST /v1/streams?stream=a&pattern=a&max_bytes=0", "bad_request", "at least 1 byte"),
        ("GET /v1/streams/read?stream=orders&from=2026-01-31", "bad_request", "a time in UTC"),
        ("GET /v1/streams/read?stream=orders&position=7", "bad_request", "not a position"),
        ("GET /v1/streams/read?stream=orders&limit=0", "bad_request", "1 to 10000"),
        ("GET /v1/streams/read?stream=orders&filter=(", "bad_filter", ""),
        ("GET /v1/streams/follow?stream=orders&limit=1", "bad_request", "unknown field"),
        ("GET /v1/streams/info?stream=orders&timeout=2h", "bad_request", "at most 1h"),
        ("POST /v1/streams/fetch?stream=orders&consumer=", "bad_request", "cannot name a consumer"),
        ("POST /v1/streams/fetch?stream=orders&consumer=c&limit=1001", "bad_request", "1 to 1000"),
        ("POST /v1/streams/fetch?stream=orders&consumer=c&lease=2h", "bad_request", "a lease"),
        ("POST /v1/streams/fetch?stream=orders&consumer=c&filter=(", "bad_filter", ""),
        ("POST /v1/streams/confirm", "bad_request", "ticket"),
        ("POST /v1/streams/confirm?ticket=7", "bad_request", "not a ticket"),
        ("POST /v1/stores/remove?store=main&node=x", "bad_request", "node"),
        ("POST /v1/publish?topic=orders/a&id=", "bad_request", "key"),
        ("POST /v1/request?topic=orders/a&stored=true", "bad_request", "takes no"),
    ] {
        let (method, path) = line.split_once(' ').unwrap();
        server.call(method, path, &[], "").await.fails(400, code, words);
    }
    let (follow, id) = ("/v1/streams/follow?stream=orders", [("last-event-id", "lost")]);
    server.call("GET", follow, &id, "").await.fails(400, "bad_request", "Last-Event-ID");
    assert_eq!(server.consumer().await, Value::Null);
    for extreme in ["from=18446744073709551615", "position=0-0-18446744073709551615", "from=0"] {
        assert_eq!(server.read(extreme).await["end"], true, "{extreme}");
    }
}

#[tokio::test]
async fn metrics_show_a_store_at_its_own_node_and_in_the_cluster_until_after_it_is_lost() {
    let server = StoreGateway::new(&["1", "2"]).await;
    let other = server.second_gateway().await;
    fetch(&server, "").await;
    let replica = format!("store=\"main\",node=\"{}\"", server.node.id());
    let consumer = r#"{store="main",stream="orders",consumer="billing"}"#;
    for (gateway, path, prefix) in
        [(&*server, "/metrics", ""), (&other, "/metrics/cluster", "cluster_")]
    {
        until(async || text_of(gateway, path).await.contains(consumer)).await;
        let text = text_of(gateway, path).await;
        for series in [
            r#"store_has_leader{store="main"} 1"#,
            r#"stream_last_sequence{store="main",stream="orders"} 2"#,
            &format!("replica_role{{{replica},role=\"leader\"}} 1"),
            &format!("replica_lag_entries{{{replica}}} 0"),
            &format!("replica_disk_full{{{replica}}} 0"),
            &format!("consumer_pending_messages{consumer} 2"),
            &format!("consumer_workers{consumer} 1"),
        ] {
            assert!(text.contains(&format!("\nrootcast_{prefix}{series}\n")), "{series} in {text}");
        }
    }
    assert!(!text_of(&other, "/metrics").await.contains("store=\"main\""));

    server.replica.shutdown().await.unwrap();
    let no_leader = "store_has_leader{store=\"main\"} 0";
    until(async || text_of(&other, "/metrics/cluster").await.contains(no_leader)).await;
    let overview = other.get("/v1/streams/overview").await.json();
    assert_eq!(each(&overview["stores"][0]["replicas"], "role"), json!(["unreachable"]));
    assert_eq!((&overview["unlisted"], &overview["streams"]), (&json!(["main"]), &json!([])));
}

#[tokio::test]
async fn only_the_largest_streams_have_series_and_the_sums_count_all() {
    let server = StoreGateway::new(&["1"]).await;
    let names = Vec::from_iter((0..110).map(|number| format!("empty-{number}")));
    futures_util::future::join_all(names.iter().map(|name| server.create(name, name))).await;
    let all = "rootcast_store_streams{store=\"main\"} 111";
    until(async || text_of(&server, "/metrics").await.contains(all)).await;
    let text = text_of(&server, "/metrics").await;
    assert_eq!(text.matches("\nrootcast_stream_messages{").count(), 100);
    assert!(text.contains("stream=\"orders\""), "{text}");
}
