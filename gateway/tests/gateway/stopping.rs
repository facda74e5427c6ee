//! The orderly stop: what is refused, what finishes, and what does not hold it up.

use std::time::Duration;

use futures_util::FutureExt;
use rootcast::{Event, Interest};
use serde_json::json;
use tokio::net::TcpStream;

use crate::clients::{TestGateway, call, until, with_timeout};

#[tokio::test]
async fn streams_and_idle_clients_do_not_hold_up_a_stop_and_new_work_is_refused() {
    let server = TestGateway::new().await;
    let _idle = TcpStream::connect(server.gateway.address()).await.unwrap();
    let (_events, mut socket) = (server.events("topic=t", None).await, server.socket().await);
    socket.subscribe(&["t"]).await;
    socket.ok(json!({"op": "subscribe", "patterns": ["jobs"], "queue": "g"})).await;
    socket.ok(json!({"op": "respond", "pattern": "q"})).await;
    socket.ok(json!({"op": "publish", "topic": "u"})).await;
    with_timeout(server.drain(Duration::from_secs(3600))).await;

    for path in ["/v1/publish?topic=t", "/v1/request?topic=t", "/v1/spaces/write?space=a"] {
        server.post(path, "[]").await.fails(503, "unavailable", "leaving");
    }
    for path in ["/v1/subscribe?topic=t", "/v1/ws", "/healthz"] {
        server.get(path).await.fails(503, "unavailable", "leaving");
    }
    for command in [
        json!({"op": "publish", "topic": "t"}),
        json!({"op": "request", "topic": "t"}),
        json!({"op": "send", "to": server.node.id().to_string()}),
        json!({"op": "subscribe", "patterns": ["u"]}),
        json!({"op": "respond", "pattern": "u"}),
    ] {
        socket.fails(command, "unavailable", "leaving").await;
    }
    assert_eq!(server.get("/metrics").await.status, 200);
}

#[tokio::test]
async fn a_stop_waits_for_a_request_and_a_receipt_over_http() {
    let server = TestGateway::new().await;
    let peer = server.peer().await;
    let mut responder = peer.responder("q").await.unwrap();
    let mut worker = peer.subscribe(Interest::new("jobs").queue("g")).await.unwrap();
    let post = |path| tokio::spawn(call(server.gateway.address(), "POST", path, &[], ""));
    let (asked, published) = (post("/v1/request?topic=q"), post("/v1/publish?topic=jobs"));
    let request = with_timeout(responder.next()).await.unwrap();
    let Some(Event::Message(job)) = with_timeout(worker.next()).await else { panic!("no job") };

    let reply = vec![7; 4 << 20];
    let finishing = async {
        request.reply(reply.clone()).unwrap();
        job.confirm();
    };
    server.drain_during(finishing).await;
    server.node.shutdown().await.unwrap();
    assert!(asked.await.unwrap().body == reply);
    assert_eq!(published.await.unwrap().json()["status"], "complete");
}

#[tokio::test]
async fn a_stop_waits_for_a_request_and_a_receipt_over_the_websocket() {
    let server = TestGateway::new().await;
    let (peer, mut socket) = (server.peer().await, server.socket().await);
    let mut responder = peer.responder("q").await.unwrap();
    let mut worker = peer.subscribe(Interest::new("jobs").queue("g")).await.unwrap();
    socket.send(json!({"op": "request", "topic": "q"})).await;
    socket.send(json!({"op": "publish", "topic": "jobs"})).await;
    let request = with_timeout(responder.next()).await.unwrap();
    let Some(Event::Message(job)) = with_timeout(worker.next()).await else { panic!("no job") };

    let finishing = async {
        request.reply("done").unwrap();
        assert_eq!(socket.next().await["text"], "done");
        assert!(server.drain(Duration::MAX).now_or_never().is_none());
        job.confirm();
        assert_eq!(socket.next().await["status"], "complete");
    };
    server.drain_during(finishing).await;
}

#[tokio::test]
async fn a_client_finishes_the_tasks_that_it_holds_and_gets_no_more() {
    let server = TestGateway::new().await;
    let (peer, mut socket) = (server.peer().await, server.socket().await);
    socket.ok(json!({"op": "subscribe", "patterns": ["jobs"], "queue": "g"})).await;
    socket.ok(json!({"op": "respond", "pattern": "q"})).await;
    let receipt = peer.publish("jobs", "work").await.unwrap();
    let job = socket.next().await["ticket"].take();
    let requester = peer.clone();
    let asked =
        tokio::spawn(async move { requester.request("q", "", Duration::from_secs(60)).await });
    let request = socket.next().await["ticket"].take();

    let finishing = async {
        for topic in ["jobs", "q"] {
            until(async || {
                let audience = peer.audience(topic).await.unwrap();
                !audience.has_subscribers() && !audience.has_responders()
            })
            .await;
        }
        socket.ok(json!({"op": "publish", "topic": "results"})).await;
        socket.ok(json!({"op": "confirm", "ticket": job})).await;
        assert!(server.drain(Duration::MAX).now_or_never().is_none());
        socket.ok(json!({"op": "reply", "ticket": request, "text": "done"})).await;
    };
    server.drain_during(finishing).await;
    server.node.shutdown().await.unwrap();
    assert_eq!(with_timeout(receipt).await.unwrap().subscribers(), 1);
    assert_eq!(asked.await.unwrap().unwrap().payload(), "done");
}

#[tokio::test]
async fn a_stop_gives_up_on_a_task_at_its_timeout() {
    let server = TestGateway::new().await;
    let mut socket = server.socket().await;
    socket.ok(json!({"op": "subscribe", "patterns": ["jobs"], "queue": "g"})).await;
    server.node.publish("jobs", "work").await.unwrap();
    socket.next().await;
    with_timeout(server.drain(Duration::from_millis(10))).await;
}

#[tokio::test]
async fn a_closing_gateway_hands_over_a_burst_that_has_arrived_and_sends_a_close_frame() {
    let server = TestGateway::new().await;
    let (mut socket, mut events) = (server.socket().await, server.events("topic=t", None).await);
    socket.subscribe(&["t"]).await;
    // The gateway shares this thread, so it sends none of them before it is closed.
    let burst = async {
        for number in 0..500 {
            server.node.publish("t", number.to_string()).await.unwrap();
        }
    };
    let leave = tokio::task::coop::unconstrained(burst).then(|()| server.node.shutdown());
    server.gateway.stop(Duration::ZERO, leave).await.unwrap();
    for number in 0..500 {
        assert_eq!(events.next().await["text"], number.to_string());
        assert_eq!(socket.next().await["text"], number.to_string());
    }
    assert_eq!(socket.closes().await, Some(1001));
    events.ends().await;
}
