//! Starting nodes for a test, and waiting on them without ever hanging.

use std::{
    net::{SocketAddr, UdpSocket},
    ops::Range,
    time::Duration,
};

use rootcast::{
    Builder, Event, Interest, Message, Node, NodeId, PeerEventKind, PeerEvents, Publishable,
    Receipt, ReceiptStatus, Subscription,
};
use tokio::time::{sleep, timeout};
use tracing_subscriber::EnvFilter;

/// Far longer than anything should take. It only turns a hang into a failure.
const TIMEOUT: Duration = Duration::from_secs(60);

pub const TOPIC: &str = "prices/eur";

#[track_caller]
pub fn with_timeout<T>(future: impl Future<Output = T>) -> impl Future<Output = T> {
    let caller = std::panic::Location::caller();
    async move { timeout(TIMEOUT, future).await.unwrap_or_else(|_| panic!("hung at {caller}")) }
}

#[track_caller]
pub fn until(mut condition: impl FnMut() -> bool) -> impl Future<Output = ()> {
    with_timeout(async move {
        while !condition() {
            sleep(Duration::from_millis(5)).await;
        }
    })
}

pub fn builder() -> Builder {
    let logs = tracing_subscriber::fmt().with_env_filter(EnvFilter::from_default_env());
    logs.with_test_writer().try_init().ok();
    Node::builder()
}

/// A budget that a test can fill.
pub fn small_retention() -> rootcast::Settings {
    rootcast::Settings::lan().retention_bytes(1 << 20).max_payload(1 << 20)
}

pub fn address(member: &Node) -> SocketAddr {
    member.local_addr().expect("a member has an address")
}

pub async fn first_member() -> Node {
    builder().listen("127.0.0.1:0").start().await.unwrap()
}

pub async fn member(seed: &Node) -> Node {
    builder().listen("127.0.0.1:0").join(address(seed)).start().await.unwrap()
}

pub async fn guest(seed: &Node) -> Node {
    builder().join(address(seed)).start().await.unwrap()
}

pub async fn members<const N: usize>() -> [Node; N] {
    let mut nodes = vec![first_member().await];
    while nodes.len() < N {
        nodes.push(member(&nodes[0]).await);
    }
    nodes.try_into().unwrap()
}

/// An address that never answers, and that nobody else can take while the socket lives.
pub fn silent_address() -> (UdpSocket, SocketAddr) {
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    let address = socket.local_addr().unwrap();
    (socket, address)
}

/// Takes the root of [`TOPIC`] out of `members`.
pub fn take_root(members: &mut Vec<Node>) -> Node {
    let root = members.iter().position(|node| node.is_root(TOPIC).unwrap());
    members.remove(root.expect("one member is the root"))
}

pub async fn subscribe(node: &Node) -> Subscription {
    subscribe_with(node, TOPIC).await
}

pub async fn subscribe_with(node: &Node, interest: impl Into<Interest>) -> Subscription {
    with_timeout(node.subscribe(interest)).await.unwrap()
}

/// Publishes on [`TOPIC`] and waits for the receipt.
pub async fn publish(node: &Node, payload: impl Publishable) -> (ReceiptStatus, u32) {
    let pending = with_timeout(node.publish(TOPIC, payload)).await.unwrap();
    summary(with_timeout(pending).await.unwrap())
}

pub fn summary(receipt: Receipt) -> (ReceiptStatus, u32) {
    (receipt.status(), receipt.subscribers())
}

/// The next event, which must be a message.
pub async fn next_message(subscription: &mut Subscription) -> Message {
    match with_timeout(subscription.next()).await {
        Some(Event::Message(message)) => message,
        other => panic!("expected a message, got {other:?}"),
    }
}

/// The payloads of the next messages.
pub async fn next_texts(subscription: &mut Subscription, count: usize) -> Vec<String> {
    let mut texts = Vec::new();
    while texts.len() < count {
        texts.push(String::from_utf8_lossy(next_message(subscription).await.payload()).into());
    }
    texts
}

/// A payload of `size` bytes that starts with `number`.
pub fn numbered(number: u32, size: usize) -> Vec<u8> {
    let mut payload = number.to_be_bytes().to_vec();
    payload.resize(size, number as u8);
    payload
}

pub fn number_of(payload: &[u8]) -> u32 {
    u32::from_be_bytes(*payload.first_chunk().unwrap())
}

/// Reads exactly these numbers, in order and with no gap. Being detached for a while is allowed.
pub async fn expect_numbers(subscription: &mut Subscription, mut numbers: Range<u32>) {
    while !numbers.is_empty() {
        match with_timeout(subscription.next()).await {
            Some(Event::Message(message)) => {
                assert_eq!(Some(number_of(message.payload())), numbers.next());
            }
            Some(Event::Detached | Event::Attached) => {}
            other => panic!("expected message {}, got {other:?}", numbers.start),
        }
    }
}

/// What happens to `peer`, up to and including `last`.
pub async fn changes(
    events: &mut PeerEvents,
    peer: NodeId,
    last: PeerEventKind,
) -> Vec<PeerEventKind> {
    let mut seen = Vec::new();
    while seen.last() != Some(&last) {
        let event = with_timeout(events.next()).await.expect("the node is running");
        seen.extend((event.peer() == peer).then_some(event.kind()));
    }
    seen
}

/// Why a start fails.
pub async fn failure(builder: Builder) -> rootcast::Error {
    with_timeout(builder.start()).await.expect_err("the node started")
}

/// All that is logged on this thread while it lives, at every level.
pub struct Log {
    file: tempfile::NamedTempFile,
    _guard: tracing::subscriber::DefaultGuard,
}

impl Log {
    pub fn capture() -> Self {
        // With no global subscriber, another thread could switch a line off for all.
        drop(builder());
        let file = tempfile::NamedTempFile::new().unwrap();
        let logs = tracing_subscriber::fmt().with_max_level(tracing::Level::TRACE).with_ansi(false);
        let logs = logs.with_writer(file.reopen().unwrap()).finish();
        Self { file, _guard: tracing::subscriber::set_default(logs) }
    }

    pub fn text(&self) -> String {
        std::fs::read_to_string(&self.file).unwrap()
    }

    pub fn warnings(&self, containing: &str) -> usize {
        let text = self.text();
        text.lines().filter(|line| line.contains(" WARN ") && line.contains(containing)).count()
    }
}
