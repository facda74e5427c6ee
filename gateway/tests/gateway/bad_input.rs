//! Input that is malformed or past a limit: it is refused, nothing is rounded, and little is quoted.

use futures_util::{SinkExt, StreamExt};
use serde_json::{Value, json};
use tokio_tungstenite::tungstenite::{
    Message,
    protocol::frame::{
        Frame,
        coding::{Data, OpCode},
    },
};

use crate::clients::{TestGateway, WsClient, assert_problem, publish, with_timeout};

/// 2^64 + 1
const LONG: &str = "18446744073709551617";

async fn refuses(socket: &mut WsClient, frame: String, code: &str, words: &str) {
    socket.0.send(Message::text(frame)).await.unwrap();
    assert_brief(&socket.next().await, code, words);
}

#[track_caller]
fn assert_brief(problem: &Value, code: &str, words: &str) {
    assert_problem(problem, code, words);
    assert!(problem["message"].as_str().unwrap().len() < 400, "{problem}");
}

fn list(item: &str, count: usize) -> String {
    format!("[{}]", vec![item; count].join(","))
}

#[tokio::test]
async fn a_field_that_is_past_its_limit_is_refused() {
    let server = TestGateway::new().await;
    let mut socket = server.socket().await;
    socket.subscribe(&["t"]).await;
    let publish = |fields: String| format!(r#"{{"op":"publish","topic":"t",{fields}}}"#);
    let header = |json: String| publish(format!(r#""headers":{{"h":{json}}}"#));
    let edit = |steps: String| format!(r#"{{"op":"filter","pattern":"t","edit":{steps}}}"#);
    let values = |field: String, json: String| {
        edit(format!(r#"[{{"add_values":{{"field":"{field}","values":{json}}}}}]"#))
    };
    let patterns = format!(r#"{{"op":"unsubscribe","patterns":{}}}"#, list(r#""a""#, 300_000));
    for (frame, code, words) in [
        (header(list(r#"{"a":0}"#, 100_000)), "bad_request", "at most 64 KiB"),
        (header("[".repeat(17) + &"]".repeat(17)), "bad_request", "at most 16 deep"),
        (publish(format!(r#""subject":"{}""#, "a".repeat(400_000))), "too_large", "`subject`"),
        (publish(format!(r#""base64":"{}""#, "A".repeat(12 << 20))), "too_large", "max_payload"),
        (publish(vec![r#""a":0"#; 40].join(",")), "bad_request", "more than 32 fields"),
        (patterns, "too_large", "`patterns` has more than 262144 items"),
        (edit(list(r#""remove_all""#, 300_000)), "too_large", "`edit` has more than"),
        (values("body.".to_owned() + &"a".repeat(4000), list("1", 3000)), "too_large", "an edit"),
        (values("body".into(), r#"[[{"a":0}]]"#.into()), "bad_filter", "a map"),
    ] {
        refuses(&mut socket, frame, code, words).await;
    }
    assert_eq!(server.node.stats().published(), 0);
}

#[tokio::test]
async fn headers_and_values_up_to_their_limits_pass() {
    let server = TestGateway::new().await;
    let mut socket = server.socket().await;
    let deep = (0..16).fold(json!(0), |inner, _| json!([inner]));
    for header in [json!(vec![(); 65_529]), json!("\0".repeat(65_529)), deep] {
        socket.ok(json!({"op": "publish", "topic": "t", "headers": {"h": header}})).await;
    }
    socket.subscribe(&["t"]).await;
    let values = json!({"field": "body.id", "values": Vec::from_iter(0..10_000)});
    socket.ok(json!({"op": "filter", "pattern": "t", "edit": [{"add_values": values}]})).await;
}

#[tokio::test]
async fn a_reply_that_is_refused_fails_its_request() {
    let server = TestGateway::new().await;
    let mut socket = server.socket().await;
    socket.ok(json!({"op": "respond", "pattern": "q"})).await;
    for (field, value, words) in
        [("headers", json!({"h": "a".repeat(70_000)}), "64 KiB"), ("txt", json!("a"), "`txt`")]
    {
        let replying = async {
            let ticket = socket.next().await["ticket"].take();
            let reply = json!({"op": "reply", "ticket": ticket, field: value});
            socket.fails(reply, "bad_request", words).await;
        };
        let (answer, ()) = tokio::join!(server.post("/v1/request?topic=q", ""), replying);
        answer.fails(502, "responder_failed", words);
    }
}

#[tokio::test]
async fn an_error_quotes_only_the_start_of_bad_input() {
    let server = TestGateway::new().await;
    let (mut socket, long) = (server.socket().await, "x".repeat(3000));
    socket.subscribe(&["t"]).await;
    let edit = |step| json!({"op": "filter", "pattern": "t", "edit": [step]});
    for (command, code, words) in [
        (json!(long), "bad_request", "a JSON object"),
        (json!({"op": long}), "bad_request", "xxx...`, expected one of `subscribe`"),
        (json!({"op": "inbox", &long: 1}), "bad_request", "xxx...`, expected one of"),
        (json!({"op": "confirm", "ticket": long}), "bad_request", "xxx..., expected u64"),
        (json!({"op": "publish", "topic": "t", "headers": long}), "bad_request", "JSON object"),
        (json!({"op": "publish", "topic": long}), "bad_topic", ""),
        (json!({"op": "request", "topic": "t", "timeout": long}), "bad_request", "xxx..."),
        (json!({"op": "send", "to": long}), "bad_request", "to: "),
        (json!({"op": "filter", "pattern": long}), "not_found", "xxx..."),
        (edit(json!(long)), "bad_request", "xxx..., expected one of `add`"),
        (edit(json!({"modify": {&long: 1}})), "bad_request", "xxx..., expected `id`"),
        (edit(json!({"remove": long})), "not_found", "xxx..."),
        (edit(json!({"add": long})), "bad_filter", "xxx..."),
    ] {
        refuses(&mut socket, command.to_string(), code, words).await;
    }
    for (path, code) in [
        (format!("/{long}"), "not_found"),
        (format!("/page/{long}"), "not_found"),
        (format!("/v1/subscribe?topic=t&{long}=1"), "bad_request"),
        (format!("/v1/subscribe?topic=t&since=1{long}"), "bad_request"),
        (format!("/v1/subscribe?topic=t&resume={long}"), "bad_request"),
        (format!("/v1/spaces/watch?space=a&kind={long}"), "bad_request"),
    ] {
        assert_brief(&server.get(&path).await.json(), code, "");
    }
    let answer = server.post(&format!("/v1/publish?topic=t&header={long}"), "").await;
    assert_brief(&answer.json(), "bad_request", "xxx...");
    for name in ["host", "origin"] {
        let answer = server.call("GET", "/", &[(name, &long)], "").await;
        assert_brief(&answer.json(), "forbidden", "xxx...");
    }
}

#[tokio::test]
async fn an_integer_that_a_header_or_a_value_cannot_hold_is_refused_and_never_rounded() {
    let server = TestGateway::new().await;
    let mut socket = server.socket().await;
    socket.subscribe(&["t"]).await;
    let (nested, words) = (format!(r#"[1,{{"a":[{LONG}]}}]"#), "does not fit in a signed 64-bit");
    for json in [LONG, "-9223372036854775809", "9223372036854775808", &nested] {
        let header = String::from_iter(form_urlencoded::byte_serialize(json.as_bytes()));
        let answer = server.post(&format!("/v1/publish?topic=t&header=h:={header}"), "").await;
        answer.fails(400, "bad_request", words);
        let frame = format!(r#"{{"op":"publish","topic":"t","headers":{{"h":{json}}}}}"#);
        refuses(&mut socket, frame, "bad_request", words).await;
    }
    let step = format!(r#"{{"add_values":{{"field":"body.id","values":[{LONG}]}}}}"#);
    let frame = format!(r#"{{"op":"filter","pattern":"t","edit":[{step}]}}"#);
    refuses(&mut socket, frame, "bad_request", words).await;
    assert_eq!(server.node.stats().published(), 0);
}

#[tokio::test]
async fn a_filter_tells_long_integers_apart() {
    let server = TestGateway::new().await;
    let mut events = server.events(&format!("topic=t&filter=body=={LONG}"), None).await;
    let peer = server.peer().await;
    for text in ["18446744073709551616", "18446744073709551618", LONG] {
        publish(&peer, "t", text).await;
    }
    assert_eq!(events.next().await["text"], LONG);
}

#[tokio::test]
async fn a_ref_comes_back_as_it_was_written() {
    let server = TestGateway::new().await;
    let mut socket = server.socket().await;
    for reference in [LONG, "1.10", "-0", "null", r#""\u00e9""#] {
        let command = format!(r#"{{"op":"unsubscribe","ref":{reference}}}"#);
        socket.0.send(Message::text(command)).await.unwrap();
        let answer = with_timeout(socket.0.next()).await.unwrap().unwrap();
        assert_eq!(answer.to_text().unwrap(), format!(r#"{{"type":"ok","ref":{reference}}}"#));
    }
}

#[tokio::test]
async fn a_text_frame_that_is_not_utf8_is_closed_with_1007() {
    let server = TestGateway::new().await;
    let mut socket = server.socket().await;
    let frame = Frame::message(&b"{\"op\":\"\xff\"}"[..], OpCode::Data(Data::Text), true);
    socket.0.send(Message::Frame(frame)).await.unwrap();
    assert_eq!(socket.closes().await, Some(1007));
}
