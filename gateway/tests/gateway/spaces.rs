//! Tuple spaces, through a gateway on another node than their host.

use std::time::Duration;

use futures_util::future::join_all;
use rootcast::Node;
use rootcast_gateway::{Options, Token};
use rootcast_space::{Client, Host, HostBuilder, Store, template, tuple};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use crate::{
    clients::{HttpResponse, TestGateway, until, with_timeout},
    silent_host::SilentHost,
};

/// The spaces `a` and `b`.
pub struct HostedSpaces {
    pub server: TestGateway,
    pub node: Node,
    host: Host,
    folder: TempDir,
}

impl HostedSpaces {
    pub async fn new() -> Self {
        Self::with(Options::default(), |host| host).await
    }

    pub async fn with(options: Options, configure: fn(HostBuilder) -> HostBuilder) -> Self {
        let (server, folder) = (TestGateway::with(options).await, tempfile::tempdir().unwrap());
        let node = server.peer().await;
        let host = Host::builder(Store::open(&folder).unwrap()).space("a").space("b");
        Self {
            host: with_timeout(configure(host).start(&node)).await.unwrap(),
            server,
            node,
            folder,
        }
    }

    async fn post(&self, route: &str, body: &str) -> HttpResponse {
        self.server.post(&format!("/v1/spaces/{route}"), body.to_owned()).await
    }

    pub async fn ok(&self, route: &str, body: &str) -> Value {
        let response = self.post(route, body).await;
        assert!(response.status < 300, "{route}: {response:?}");
        if response.status == 204 { Value::Null } else { response.json() }
    }

    async fn tuples(&self, route: &str, template: &str) -> Value {
        let response = self.ok(route, template).await;
        response["tuples"].as_array().unwrap().iter().map(|found| found["tuple"].clone()).collect()
    }

    async fn count(&self, query: &str) -> Value {
        self.ok(&format!("count?{query}"), "[]").await["count"].take()
    }

    pub async fn begin(&self) -> String {
        let begun = self.ok("begin?space=a", "").await;
        format!("transaction={}", begun["transaction"].as_str().unwrap())
    }

    /// Starts a take that waits. The gateway says `100 Continue` once the route has begun.
    pub async fn waiting_take(&self, query: &str) -> TcpStream {
        let mut stream = TcpStream::connect(self.server.gateway.address()).await.unwrap();
        let head = "Content-Length: 2\r\nExpect: 100-continue\r\nConnection: close";
        let head = format!("POST /v1/spaces/take?wait=1m&{query} HTTP/1.1\r\n{head}\r\n\r\n");
        stream.write_all(head.as_bytes()).await.unwrap();
        with_timeout(stream.read_exact(&mut [0; "HTTP/1.1 100 Continue\r\n\r\n".len()]))
            .await
            .unwrap();
        stream.write_all(b"[]").await.unwrap();
        // A later call that takes as many steps, so that the take has most likely been to the host.
        self.ok("read?space=b&wait=20ms", "[0]").await;
        stream
    }
}

async fn read_to_end(mut stream: TcpStream) -> String {
    let mut text = String::new();
    with_timeout(stream.read_to_string(&mut text)).await.unwrap();
    text
}

#[tokio::test]
async fn a_tuple_comes_back_digit_for_digit_from_a_space_of_any_name() {
    let it = HostedSpaces::new().await;
    let space = "space=..%2F*+%26%3F%C3%A9";
    let create = format!("/v1/spaces?{space}&host={}", it.node.id());
    let created = it.server.post(&create, "").await;
    assert_eq!(created.json(), json!({"space": "../* &?é", "version": "1.0"}));
    it.server.post(&create, "").await.fails(409, "exists", "already");
    assert_eq!(it.server.get("/v1/spaces").await.json()["spaces"][0]["name"], "../* &?é");

    let tuple =
        r#"[9223372036854775807,1.0,{"json":{"z":1.10,"a":123456789012345678901234567890}}]"#;
    let id = it.ok(&format!("write?{space}"), tuple).await["id"].take();
    let expected =
        format!(r#"{{"tuples":[{{"space":"../* &?é","id":{id},"ttl_ms":null,"tuple":{tuple}}}]}}"#);
    assert_eq!(it.post(&format!("take?{space}"), tuple).await.body, expected);
    assert_eq!(it.ok(&format!("take?{space}"), tuple).await, json!({"tuples": []}));
}

#[tokio::test]
async fn tuples_are_found_in_order_in_pages_and_across_a_union() {
    let it = HostedSpaces::new().await;
    for (space, tuple) in [("a", "[1]"), ("a", "[2]"), ("a", "[3]"), ("b", "[4]")] {
        it.ok(&format!("write?space={space}"), tuple).await;
    }
    assert_eq!(it.tuples("read?space=a&space=b&all=true", "[]").await, json!([[1], [2], [3], [4]]));
    let page = it.ok("page?space=a&limit=2", "[]").await;
    assert_eq!(page["next"], page["tuples"][1]["id"]);
    let last = it.ok(&format!("page?space=a&limit=1&after={}", page["next"]), "[]").await;
    assert_eq!((&last["tuples"][0]["tuple"], last.get("next")), (&json!([3]), None));

    let update = format!("update?space=a&id={}&ttl=1h", page["next"]);
    assert_eq!(it.ok(&update, "[true]").await, json!({"count": 1}));
    assert!(
        it.ok("read?space=a", "[true]").await["tuples"][0]["ttl_ms"].as_u64() > Some(3_000_000)
    );
    assert_eq!(it.tuples("take?space=b&space=a&first=true&wait=1m", "[]").await, json!([[4]]));
    assert_eq!(it.ok("delete?space=a&first=true", "[]").await, json!({"count": 1}));
    assert_eq!(it.count("space=a&space=b").await, 2);
    assert_eq!(it.tuples("take?space=a&all=true", "[]").await, json!([[true], [3]]));
    assert_eq!(it.ok(&update, "[true]").await, json!({"count": 0}));
}

#[tokio::test]
async fn a_version_is_a_copy_and_the_latest_is_the_default() {
    let it = HostedSpaces::new().await;
    it.ok("write?space=a", "[1]").await;
    assert_eq!(it.ok("versions?space=a", "next").await["version"], "1.1");
    it.ok("write?space=a", "[2]").await;
    assert_eq!(it.ok("versions?space=a&version=1.0&new=2.0", "").await["version"], "2.0");
    it.ok("describe?space=a", "again").await;
    assert_eq!([it.count("space=a&version=1.1").await, it.count("space=a").await], [2, 1]);
    let versions = it.server.get("/v1/spaces/versions?space=a").await.json();
    assert_eq!([1, 2].map(|n| &versions["versions"][n]["description"]), ["next", "again"]);
}

#[tokio::test]
async fn a_watch_and_a_transaction_follow_the_latest_version_unless_they_name_one() {
    let it = HostedSpaces::new().await;
    it.ok("write?space=a", "[1]").await;
    let mut following = it.server.events_at("/v1/spaces/watch?space=a", &[]).await;
    let mut pinned = it.server.events_at("/v1/spaces/watch?space=a&version=1.0", &[]).await;
    let transaction = it.begin().await;
    assert_eq!(it.tuples(&format!("take?{transaction}"), "[]").await, json!([[1]]));
    it.ok("versions?space=a", "").await;
    assert_eq!(it.tuples("take?space=a", "[]").await, json!([]));
    it.ok(&format!("commit?{transaction}"), "").await;
    it.ok("write?space=a&version=1.0", "[2]").await;
    assert_eq!([it.count("space=a").await, it.count("space=a&version=1.0").await], [0, 2]);
    assert_eq!(following.next().await["before"], json!([1]));
    assert_eq!(pinned.next().await["after"], json!([2]));
}

#[tokio::test]
async fn paging_by_next_finds_a_tuple_that_is_committed_late() {
    let it = HostedSpaces::new().await;
    let transaction = it.begin().await;
    for (target, tuple) in [(&*transaction, "[1]"), ("space=a", "[2]"), ("space=a", "[3]")] {
        it.ok(&format!("write?{target}"), tuple).await;
    }
    let mut page = it.ok("page?space=a&limit=1", "[]").await;
    it.ok(&format!("commit?{transaction}"), "").await;
    let mut seen = vec![page["tuples"][0]["id"].take()];
    while let Some(next) = page.get("next") {
        page = it.ok(&format!("page?space=a&limit=1&after={next}"), "[]").await;
        seen.push(page["tuples"][0]["id"].take());
    }
    assert_eq!(seen, [2, 3, 1]);
}

#[tokio::test]
async fn a_delete_of_the_only_match_and_a_release_leave_the_other_tuples() {
    let it = HostedSpaces::new().await;
    for tuple in ["[1]", "[2]", "[3]", "[4]"] {
        it.ok("write?space=a", tuple).await;
    }
    it.post("delete?space=a&only=true", "[]").await.fails(409, "several_matches", "4 tuples");
    assert_eq!(it.ok("delete?space=a&only=true", "[4]").await, json!({"count": 1}));
    let transaction = it.begin().await;
    it.ok(&format!("take?{transaction}&all=true"), "[]").await;
    it.post(&format!("release?{transaction}&id=4"), "").await.fails(404, "not_found", "tuple 4");
    it.ok(&format!("release?{transaction}&id=2&id=3"), "").await;
    it.ok(&format!("commit?{transaction}"), "").await;
    assert_eq!(it.tuples("read?space=a&all=true", "[]").await, json!([[2], [3]]));
}

#[tokio::test]
async fn the_repeat_of_a_commit_is_never_told_that_it_was_aborted() {
    let (it, other) = (HostedSpaces::new().await, TestGateway::with(Options::default()).await);
    let (committed, aborted) = (it.begin().await, it.begin().await);
    it.ok(&format!("write?{committed}"), "[1]").await;
    it.ok(&format!("abort?{aborted}"), "").await;
    let commit = format!("commit?{committed}");
    tokio::join!(it.ok(&commit, ""), it.ok(&commit, ""));
    it.ok(&commit, "").await;
    assert_eq!(it.count("space=a").await, 1);
    it.post(&format!("commit?{aborted}"), "").await.fails(410, "aborted", "no such");
    other.post(&format!("/v1/spaces/{commit}"), "").await.fails(
        504,
        "outcome_unknown",
        "cannot tell",
    );
}

#[tokio::test]
async fn a_mistake_is_named_and_changes_nothing() {
    let it = HostedSpaces::new().await;
    it.ok("write?space=a", "[1]").await;
    for (route, body, words) in [
        ("write?space=a", "[9223372036854775808]", "64 bits"),
        ("write?space=a&space=b", "[1]", "one `space`"),
        ("write?space=a&wait=1s", "[1]", "unknown field"),
        ("write?space=a&unless=", "[1]", "a template is a JSON array"),
        ("update?space=a&id=1&if=", "[2]", "a template is a JSON array"),
        ("update?space=a&id=1&if=7", "[2]", "a template is a JSON array"),
        ("delete?space=a&all=true", "", "a template is a JSON array"),
        ("delete?space=a&all=true&only=true", "[]", "neither"),
        ("take", "[]", "one `space`"),
        ("take?space=a&all=true&wait=1s", "[]", "neither"),
        ("take?space=a&space=b&all=true", "[]", "one space at a time"),
        ("take?space=a&space=b&version=1.0", "[]", "several spaces"),
        ("take?space=a&transaction=1", "[]", "without `space`"),
        ("take?space=a&wait=5", "[]", "wait: "),
        ("take?space=a&all", "[]", "all: "),
        ("take?space=a&wait=2h", "[]", "at most 1h"),
        ("page?space=a&limit=0", "[]", "from 1 to"),
        ("page?transaction=1", "[]", "no `transaction`"),
    ] {
        it.post(route, body).await.fails(400, "bad_request", words);
    }
    let own = format!("/v1/spaces?space=c&timeout=1h&host={}", it.server.node.id());
    it.server.post(&own, "").await.fails(404, "no_host", "no host of spaces runs on the node");
    it.server.post(&format!("{own}&store=main"), "").await.fails(400, "bad_request", "not both");
    assert_eq!(it.tuples("take?space=b&wait=0s", "[0]").await, json!([]));
    it.post("take?space=c&timeout=1ms", "[]").await.fails(404, "no_host", "\"c\"");
    it.post("take?space=a&version=7.0", "[]").await.fails(404, "not_found", "7.0");
    let large = format!("[\"{}\"]", "x".repeat(1 << 20));
    it.post("write?space=a", &large).await.fails(422, "limit", "1 MiB");
    let wide = format!("[{}1]", "1,".repeat(4_000_000));
    it.post("write?space=a", &wide).await.fails(422, "limit", "256");
    it.post("describe?space=a", &"x".repeat(2000)).await.fails(422, "limit", "1024");
    assert_eq!(it.count("space=a").await, 1);
}

#[tokio::test]
async fn a_client_that_hangs_up_while_it_waits_takes_nothing() {
    let it = HostedSpaces::new().await;
    let mut gone = it.waiting_take("space=a").await;
    gone.shutdown().await.unwrap();
    assert_eq!(read_to_end(gone).await, "");
    it.ok("write?space=a", "[1]").await;
    assert_eq!(it.tuples("take?space=a&wait=1m", "[]").await, json!([[1]]));

    let transaction = it.begin().await;
    let mut gone = it.waiting_take(&transaction).await;
    gone.shutdown().await.unwrap();
    assert_eq!(read_to_end(gone).await, "");
    it.post(&format!("commit?{transaction}"), "").await.fails(410, "aborted", "no such");
}

#[tokio::test]
async fn a_waiting_take_outlasts_a_restart_of_the_host() {
    let it = HostedSpaces::new().await;
    let waiting = it.waiting_take("space=a").await;
    it.host.shutdown().await;
    let host = Host::builder(Store::open(&it.folder).unwrap()).start(&it.node);
    let _host = with_timeout(host).await.unwrap();
    let space = Client::new(&it.node).open("a").await.unwrap();
    space.write(&tuple!["late"]).await.unwrap();
    assert!(read_to_end(waiting).await.ends_with(r#"["late"]}]}"#));
    assert_eq!(space.count(&template![]).await.unwrap(), 0);
}

#[tokio::test]
async fn a_waiting_take_outlasts_a_host_that_loses_its_calls_for_longer_than_the_timeout() {
    /// The call that follows a take with no answer ends with this kind, and the take's number.
    const UNDO: u8 = 13;
    let it = HostedSpaces::new().await;
    let waiting = it.waiting_take("space=a&timeout=2s").await;
    it.host.shutdown().await;
    let mut silent = SilentHost::start(&it.node, it.folder.path());
    while !matches!(silent.next_call().await[..], [.., UNDO, _]) {}
    silent.shutdown().await;

    let host = Host::builder(Store::open(&it.folder).unwrap()).start(&it.node);
    let _host = with_timeout(host).await.unwrap();
    Client::new(&it.node).open("a").await.unwrap().write(&tuple!["late"]).await.unwrap();
    assert!(read_to_end(waiting).await.ends_with(r#"["late"]}]}"#));
}

#[tokio::test]
async fn a_transaction_shows_once_it_is_committed() {
    let it = HostedSpaces::new().await;
    for (end, count) in [("abort", 0), ("commit", 1)] {
        let transaction = it.begin().await;
        it.ok(&format!("write?{transaction}"), "[1]").await;
        assert_eq!([it.count(&transaction).await, it.count("space=a").await], [1, 0]);
        it.ok(&format!("{end}?{transaction}"), "").await;
        assert_eq!(it.count("space=a").await, count);
        it.post(&format!("write?{transaction}"), "[1]").await.fails(
            410,
            "aborted",
            "was committed",
        );
    }
}

#[tokio::test]
async fn a_revoked_tokens_open_transaction_is_aborted_and_its_commit_is_not_called_so() {
    let [old, new] = ["old-0123456789abc", "new-0123456789abc"];
    let options = |secret: &str| {
        let mut token = Token::new(secret).unwrap();
        token.spaces = true;
        let mut options = Options { tokens: vec![token], ..Options::default() };
        options.limits.client_timeout = Duration::from_secs(3600);
        options
    };
    let it = HostedSpaces::with(options(old), |host| host).await;
    let begin = async || {
        let begun = it.ok(&format!("begin?space=a&token={old}"), "").await;
        format!("transaction={}", begun["transaction"].as_str().unwrap())
    };
    let committed = begin().await;
    it.ok(&format!("write?{committed}&token={old}"), "[1]").await;
    it.ok(&format!("commit?{committed}&token={old}"), "").await;
    assert_eq!(it.tuples(&format!("take?{}&token={old}", begin().await), "[]").await, json!([[1]]));

    it.server.gateway.reloader().reload(&options(new)).unwrap();
    let repeat = it.post(&format!("commit?{committed}&token={new}"), "").await;
    repeat.fails(504, "outcome_unknown", "revoked");
    assert_eq!(it.tuples(&format!("take?space=a&wait=50s&token={new}"), "[]").await, json!([[1]]));
}

#[tokio::test]
async fn transactions_are_bounded_and_an_idle_one_gives_its_tuples_back() {
    let mut options = Options::default();
    (options.limits.max_transactions, options.limits.client_timeout) = (1, Duration::from_secs(2));
    let it = HostedSpaces::with(options, |host| host).await;
    it.ok("write?space=a", "[1]").await;
    let transaction = it.begin().await;
    // A wait that is longer than the limit is not idleness.
    assert_eq!(it.tuples(&format!("take?{transaction}&wait=2200ms"), "[2]").await, json!([]));
    assert_eq!(it.tuples(&format!("take?{transaction}"), "[1]").await, json!([[1]]));
    it.post("begin?space=a", "").await.fails(429, "too_many", "max_transactions");
    assert_eq!(it.tuples("take?space=a&wait=1m", "[]").await, json!([[1]]));
    it.post(&format!("commit?{transaction}"), "").await.fails(410, "aborted", "idle");
    it.begin().await;
}

#[tokio::test]
async fn a_gateway_that_leaves_gives_back_what_its_clients_hold() {
    let it = HostedSpaces::new().await;
    it.ok("write?space=a", "[1]").await;
    let transaction = it.begin().await;
    assert_eq!(it.tuples(&format!("take?{transaction}"), "[1]").await, json!([[1]]));
    let mut waiting = it.waiting_take("space=b").await;

    it.server.drain(Duration::from_millis(100)).await;
    it.post("begin?space=a", "").await.fails(503, "unavailable", "leaving");
    let mut response = String::new();
    with_timeout(waiting.read_to_string(&mut response)).await.unwrap();
    assert!(response.contains("503"), "{response}");
    it.server.node.shutdown().await.unwrap();

    let client = Client::new(&it.node);
    let (a, b) = (client.open("a").await.unwrap(), client.open("b").await.unwrap());
    b.write(&tuple![1]).await.unwrap();
    for space in [a, b] {
        assert!(space.take(&template![1]).await.unwrap().is_some(), "{}", space.name());
    }
}

#[tokio::test]
async fn a_stop_lets_an_open_transaction_commit_and_ends_every_wait() {
    let it = HostedSpaces::new().await;
    it.ok("write?space=a", "[1]").await;
    let (working, idle) = (it.begin().await, it.begin().await);
    assert_eq!(it.tuples(&format!("take?{working}"), "[1]").await, json!([[1]]));
    let _watch = it.server.events_at("/v1/spaces/watch?space=a", &[]).await;
    let _waiting = it.waiting_take("space=b").await;

    let finishing = async {
        it.post("write?space=a", "[3]").await.fails(503, "unavailable", "leaving");
        it.post(&format!("read?{idle}&wait=1h"), "[9]").await.fails(503, "unavailable", "leaving");
        it.ok(&format!("write?{working}"), "[2]").await;
        assert_eq!(it.post(&format!("commit?{working}"), "").await.status, 204);
    };
    it.server.drain_during(finishing).await;
    let space = Client::new(&it.node).open("a").await.unwrap();
    assert_eq!(space.count(&template![1]).await.unwrap(), 0);
    assert_eq!(space.count(&template![2]).await.unwrap(), 1);
}

#[tokio::test]
async fn a_watch_gives_changes_in_order_also_to_a_client_that_comes_back() {
    let mut options = Options::default();
    options.limits.max_subscriptions = 1;
    let it = HostedSpaces::with(options, |host| host).await;
    let path = "/v1/spaces/watch?space=a&template=[2]&kind=update&kind=delete";
    let mut events = it.server.events_at(path, &[]).await;
    it.server.get(path).await.fails(429, "too_many", "max_subscriptions");
    it.ok("write?space=a", "[2]").await;
    let id = it.ok("write?space=a", "[1]").await["id"].take();
    it.ok(&format!("update?space=a&id={id}"), "[2]").await;
    it.ok("take?space=a", &format!(r#"{{"id":{id}}}"#)).await;
    assert_eq!(
        events.next().await,
        json!({"type": "update", "id": id, "before": [1], "after": [2], "expired": false})
    );
    assert_eq!(
        events.next().await,
        json!({"type": "delete", "id": id, "before": [2], "after": null, "expired": false})
    );

    let last = events.id.clone();
    drop(events);
    // A watch of a missing version is refused for that only once there is room.
    until(async || it.server.get(&format!("{path}&version=9.0")).await.status == 404).await;
    it.ok("take?space=a", "[2]").await;
    let mut events = it.server.events_at(path, &[("last-event-id", &last)]).await;
    assert_eq!(
        events.next().await,
        json!({"type": "delete", "id": 1, "before": [2], "after": null, "expired": false})
    );
    it.server.gateway.stop(Duration::ZERO, async {}).await;
    events.ends().await;
}

#[tokio::test]
async fn a_watch_resumes_from_any_of_its_event_ids_at_another_gateway_and_after_a_restart() {
    const WATCH: &str = "/v1/spaces/watch?space=a";
    let it = HostedSpaces::new().await;
    let other = TestGateway::on(it.server.peer().await, Options::default()).await;
    let mut events = it.server.events_at(WATCH, &[]).await;
    let mut ids = vec![events.id.clone()];
    // These are one commit, so two of the ids are in the middle of it.
    let space = Client::new(&it.node).open("a").await.unwrap();
    space.write_all(&[tuple![0], tuple![1], tuple![2]]).await.unwrap();
    for _ in 0..3 {
        events.next().await;
        ids.push(events.id.clone());
    }
    drop(events);
    it.host.shutdown().await;
    let host = Host::builder(Store::open(&it.folder).unwrap()).start(&it.node);
    let _host = with_timeout(host).await.unwrap();
    space.write(&tuple![3]).await.unwrap();

    for (first, id) in ids.iter().enumerate() {
        let mut events = other.events_at(WATCH, &[("last-event-id", id)]).await;
        assert_eq!(events.id, *id, "a client that is cut off again must come back to its place");
        for number in first..4 {
            assert_eq!(events.next().await["after"], json!([number]), "after {id}");
        }
    }
}

#[tokio::test]
async fn a_watch_begins_with_one_gap_after_an_id_that_is_not_its_own() {
    const WATCH: &str = "/v1/spaces/watch?space=a";
    let it = HostedSpaces::new().await;
    let of_another_space = it.server.events_at("/v1/spaces/watch?space=b", &[]).await.id;
    let own = it.server.events_at(WATCH, &[]).await.id;
    let ahead = format!("{}-ffffffffffffffff", own.rsplit_once('-').unwrap().0);
    for unknown in ["lost", "0", "1-0-0", &of_another_space, &ahead] {
        // A client that is cut off before the gap is told of it the next time.
        let opening = it.server.events_at(WATCH, &[("last-event-id", unknown)]).await.id;
        let mut events = it.server.events_at(WATCH, &[("last-event-id", &opening)]).await;
        assert_eq!(events.next().await, json!({"type": "gap"}), "{unknown}");
        let id = it.ok("write?space=a", "[1]").await["id"].take();
        let mut resumed = it.server.events_at(WATCH, &[("last-event-id", &events.id)]).await;
        for events in [&mut events, &mut resumed] {
            assert_eq!(events.next().await["id"], id, "{unknown}");
        }
    }
}

#[tokio::test]
async fn one_of_many_conditional_writes_or_updates_takes_effect() {
    let it = HostedSpaces::new().await;
    let race = async |route: &str, state: &str| {
        let bodies = Vec::from_iter((0..8).map(|number| format!(r#"["{state}",{number}]"#)));
        let responses = join_all(bodies.iter().map(|body| it.post(route, body))).await;
        let winner = responses.iter().position(|response| response.status == 200).unwrap();
        for (_, response) in responses.iter().enumerate().filter(|(at, _)| *at != winner) {
            response.fails(412, "condition_failed", "match");
        }
        assert_eq!(it.tuples("read?space=a&all=true", "[]").await, json!([[state, winner]]));
        responses[winner].json()
    };
    let id = race("write?space=a&unless=[]", "new").await["id"].take();
    let update = format!("update?space=a&id={id}&if=[%22new%22,%7B%22type%22:%22int%22%7D]");
    assert_eq!(race(&update, "old").await, json!({"count": 1}));
    it.ok("take?space=a", "[]").await;
    let update = format!("update?space=a&id={id}&if=[]");
    it.post(&update, "[1]").await.fails(412, "condition_failed", "is gone");
}

#[tokio::test]
async fn a_transaction_has_conditional_updates_only_and_outlasts_a_refusal() {
    let it = HostedSpaces::new().await;
    let transaction = it.begin().await;
    let write = format!("write?{transaction}&unless=[1]");
    it.post(&write, "[1]").await.fails(400, "bad_request", "cannot be part of a transaction");
    let id = it.ok(&format!("write?{transaction}"), "[1]").await["id"].take();
    let update = format!("update?{transaction}&id={id}&if=[1]");
    it.ok(&update, "[2]").await;
    it.post(&update, "[3]").await.fails(412, "condition_failed", "`if`");
    it.ok(&format!("commit?{transaction}"), "").await;
    assert_eq!(it.tuples("read?space=a&all=true", "[]").await, json!([[2]]));
}

#[tokio::test]
async fn a_space_is_created_in_the_only_store_or_in_the_one_that_is_named() {
    let it = HostedSpaces::new().await;
    let create = async |query: &str| it.server.post(&format!("/v1/spaces?{query}"), "").await;
    let store_of = async |at: usize| {
        it.server.get("/v1/spaces").await.json()["spaces"][at]["store"].as_str().unwrap().to_owned()
    };
    create("space=c&store=&timeout=1ms").await.fails(404, "no_host", "no live store is named");
    assert_eq!(create("space=c").await.status, 201);
    let first = store_of(2).await;

    let (node, folder) = (it.server.peer().await, tempfile::tempdir().unwrap());
    let second = Host::builder(Store::open(&folder).unwrap()).space("d").start(&node);
    let _second = with_timeout(second).await.unwrap();
    let second = store_of(3).await;
    create("space=e").await.fails(400, "bad_request", "several stores");
    create("space=e&store=other&timeout=1ms").await.fails(404, "no_host", "\"other\"");
    assert_eq!(create(&format!("space=e&store={second}")).await.status, 201);
    assert!(store_of(4).await == second && second != first);
}
