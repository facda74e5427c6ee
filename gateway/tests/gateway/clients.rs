//! A gateway with its node, and the three kinds of client. Every wait has a limit.

use std::{future::pending, net::SocketAddr, pin::pin, time::Duration};

use axum::http::{HeaderMap, Request, Response};
use futures_util::{FutureExt, SinkExt, StreamExt};
use http_body_util::{BodyExt, Full};
use hyper::{body::Incoming, client::conn::http1};
use hyper_util::rt::TokioIo;
use rootcast::{Bytes, Node, Settings};
use rootcast_gateway::{Gateway, Options, Routes};
use serde_json::{Value, json};
use tokio::{
    net::{TcpSocket, TcpStream},
    sync::Notify,
};
use tokio_tungstenite::{WebSocketStream, client_async, tungstenite::Message};

pub async fn with_timeout<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(60), future).await.expect("it took too long")
}

/// Polls a condition for which there is no notification.
pub async fn until(mut condition: impl AsyncFnMut() -> bool) {
    let mut ticks = tokio::time::interval(Duration::from_millis(10));
    with_timeout(async {
        while !condition().await {
            ticks.tick().await;
        }
    })
    .await;
}

/// A gateway that has no node yet.
pub async fn bind(options: Options) -> Gateway {
    Gateway::bind("127.0.0.1:0", options, Routes::default()).await.unwrap()
}

pub struct TestGateway {
    pub node: Node,
    pub gateway: Gateway,
    settings: Settings,
}

impl TestGateway {
    pub async fn new() -> Self {
        Self::with(Options::default()).await
    }

    pub async fn with(options: Options) -> Self {
        let builder = Node::builder().listen("127.0.0.1:0").settings(options.settings.clone());
        Self::on(with_timeout(builder.start()).await.unwrap(), options).await
    }

    pub async fn on(node: Node, options: Options) -> Self {
        let settings = options.settings.clone();
        let gateway = bind(options).await;
        gateway.attach(&node);
        gateway.read_inbox(&node);
        Self { node, gateway, settings }
    }

    /// Another member of its cluster.
    pub async fn peer(&self) -> Node {
        let builder = Node::builder().listen("127.0.0.1:0").settings(self.settings.clone());
        with_timeout(builder.join(self.node.local_addr().unwrap()).start()).await.unwrap()
    }

    pub async fn get(&self, path: &str) -> HttpResponse {
        self.call("GET", path, &[], "").await
    }

    pub async fn post(&self, path: &str, body: impl Into<Bytes>) -> HttpResponse {
        self.call("POST", path, &[], body).await
    }

    pub async fn call(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: impl Into<Bytes>,
    ) -> HttpResponse {
        call(self.gateway.address(), method, path, headers, body).await
    }

    /// Returns once the subscription is in force.
    pub async fn events(&self, query: &str, last: Option<&str>) -> SseClient {
        let headers = Vec::from_iter(last.map(|id| ("last-event-id", id)));
        self.events_at(&format!("/v1/subscribe?{query}"), &headers).await
    }

    pub async fn events_at(&self, path: &str, headers: &[(&str, &str)]) -> SseClient {
        let response = send(self.gateway.address(), "GET", path, headers, Bytes::new()).await;
        assert_eq!(response.status(), 200);
        assert_eq!(response.headers()["content-type"], "text/event-stream");
        let mut events =
            SseClient { body: response.into_body(), unread: Vec::new(), id: "".into() };
        assert_eq!(events.block().await, None, "it opens with an id and no data");
        events
    }

    pub async fn socket(&self) -> WsClient {
        self.socket_at("/v1/ws").await
    }

    pub async fn socket_at(&self, path: &str) -> WsClient {
        let address = self.gateway.address();
        let opening = client_async(format!("ws://{address}{path}"), connect(address).await);
        let mut socket = WsClient(with_timeout(opening).await.unwrap().0);
        let hello = json!({"type": "hello", "node": self.node.id().to_string()});
        assert_eq!(socket.next().await, hello);
        socket
    }

    /// Begins a stop, and returns at the point where the node would leave.
    pub async fn drain(&self, limit: Duration) {
        let drained = Notify::new();
        let leave = async { drained.notify_one() }.then(|()| pending());
        tokio::select! {
            () = self.gateway.stop(limit, leave) => {}
            () = drained.notified() => {}
        }
    }

    /// Begins a stop, which must wait for what `finishing` finishes and for nothing else.
    pub async fn drain_during(&self, finishing: impl Future<Output = ()>) {
        let mut draining = pin!(self.drain(Duration::from_secs(3600)));
        assert!(draining.as_mut().now_or_never().is_none(), "the stop did not wait");
        finishing.await;
        with_timeout(draining).await;
    }

    /// How many nodes have a subscription to the topic, by a message's receipt.
    pub async fn subscriber_count(&self, topic: &str) -> u32 {
        with_timeout(self.node.publish(topic, "probe").await.unwrap()).await.unwrap().subscribers()
    }
}

/// With a small buffer, so that a client that does not read soon shows.
async fn connect(address: SocketAddr) -> TcpStream {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_recv_buffer_size(256 << 10).unwrap();
    socket.set_nodelay(true).unwrap();
    socket.connect(address).await.unwrap()
}

async fn send(
    address: SocketAddr,
    method: &str,
    path: &str,
    headers: &[(&str, &str)],
    body: Bytes,
) -> Response<Incoming> {
    let (mut sender, connection) =
        http1::handshake(TokioIo::new(connect(address).await)).await.unwrap();
    tokio::spawn(connection);
    let host = address.to_string();
    let host = headers.iter().all(|(name, _)| *name != "host").then_some(("host", &*host));
    let request = Request::builder().method(method).uri(path);
    let request =
        headers.iter().chain(&host).fold(request, |it, (name, value)| it.header(*name, *value));
    with_timeout(sender.send_request(request.body(Full::new(body)).unwrap())).await.unwrap()
}

pub async fn call(
    address: SocketAddr,
    method: &str,
    path: &str,
    headers: &[(&str, &str)],
    body: impl Into<Bytes>,
) -> HttpResponse {
    let (head, body) = send(address, method, path, headers, body.into()).await.into_parts();
    let body = with_timeout(body.collect()).await.unwrap().to_bytes();
    HttpResponse { status: head.status.as_u16(), headers: head.headers, body }
}

#[derive(Debug)]
pub struct HttpResponse {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl HttpResponse {
    #[track_caller]
    pub fn json(&self) -> Value {
        assert_eq!(self.headers["content-type"], "application/json", "{self:?}");
        serde_json::from_slice(&self.body).unwrap()
    }

    /// It must be an event stream that only says why it ends and when to try again. Returns its id.
    #[track_caller]
    pub fn invites_retry(&self, words: &str) -> Option<String> {
        assert_eq!(self.status, 200, "{self:?}");
        assert_eq!(self.headers["content-type"], "text/event-stream");
        let text = str::from_utf8(&self.body).unwrap();
        assert!(text.contains(words) && text.contains("\nretry: 1000\n"), "{text}");
        assert!(text.ends_with("\n\n") && !text.contains("data:"), "{text}");
        text.lines().find_map(|line| line.strip_prefix("id: ")).map(Into::into)
    }

    #[track_caller]
    pub fn fails(&self, status: u16, code: &str, words: &str) {
        assert_eq!(self.status, status, "{self:?}");
        assert_problem(&self.json(), code, words);
    }
}

#[track_caller]
pub fn assert_problem(problem: &Value, code: &str, words: &str) {
    assert_eq!(problem["error"], code, "{problem}");
    assert!(problem["message"].as_str().unwrap().contains(words), "{problem}");
}

pub struct SseClient {
    body: Incoming,
    unread: Vec<u8>,
    /// What a browser would come back with.
    pub id: String,
}

impl SseClient {
    pub async fn next(&mut self) -> Value {
        loop {
            if let Some(data) = self.block().await {
                return data;
            }
        }
    }

    async fn block(&mut self) -> Option<Value> {
        let end = loop {
            if let Some(at) = self.unread.windows(2).position(|pair| pair == b"\n\n") {
                break at + 2;
            }
            let frame = with_timeout(self.body.frame()).await.expect("the stream ended").unwrap();
            self.unread.extend(frame.into_data().unwrap());
        };
        let block = String::from_utf8(self.unread.drain(..end).collect()).unwrap();
        let field = |name| block.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
        field("id:").into_iter().for_each(|id| self.id = id.into());
        field("data:").map(|data| serde_json::from_str(data).unwrap())
    }

    pub async fn ends(self) {
        with_timeout(self.body.collect()).await.unwrap();
    }
}

pub struct WsClient(pub WebSocketStream<TcpStream>);

impl WsClient {
    pub async fn send(&mut self, command: Value) {
        with_timeout(self.0.send(Message::text(command.to_string()))).await.unwrap();
    }

    pub async fn next(&mut self) -> Value {
        loop {
            match with_timeout(self.0.next()).await.expect("the socket closed").unwrap() {
                Message::Text(text) => return serde_json::from_str(&text).unwrap(),
                Message::Ping(_) => {}
                other => panic!("{other:?}"),
            }
        }
    }

    /// The very next frame must be the answer.
    pub async fn ok(&mut self, command: Value) -> Value {
        self.send(command).await;
        let answer = self.next().await;
        assert_eq!(answer["type"], "ok", "{answer}");
        answer
    }

    pub async fn fails(&mut self, command: Value, code: &str, words: &str) {
        self.send(command).await;
        assert_problem(&self.next().await, code, words);
    }

    pub async fn subscribe(&mut self, patterns: &[&str]) {
        self.ok(json!({"op": "subscribe", "patterns": patterns})).await;
    }

    /// The code that it is closed with.
    pub async fn closes(mut self) -> Option<u16> {
        while let Some(Ok(message)) = with_timeout(self.0.next()).await {
            if let Message::Close(frame) = message {
                return frame.map(|frame| frame.code.into());
            }
        }
        None
    }
}

pub async fn publish(node: &Node, topic: &str, text: &str) {
    with_timeout(node.publish(topic, text).await.unwrap()).await.unwrap();
}
