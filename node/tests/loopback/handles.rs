//! What dropping, cancelling and outliving a node's handles does.

use std::{net::UdpSocket, time::Duration};

use futures_util::FutureExt;
use rootcast::{
    Edit, Error, Node, PeerEventKind,
    ReceiptStatus::{Complete, NoSubscribers},
};
use tokio::runtime::Handle;

use crate::cluster::*;

fn alive_tasks() -> usize {
    Handle::current().metrics().num_alive_tasks()
}

/// The snapshot of the public API has the auto traits of types, but cannot see those of futures.
#[test]
fn the_future_of_every_call_can_cross_threads() {
    fn is_send(_: impl Send) {}
    is_send(async {
        let (node, timeout) = (Node::builder().start().await?, Duration::ZERO);
        let mut subscription = node.subscribe(TOPIC).await?;
        subscription.next().await;
        subscription.live_filter().edit(Edit::new()).await?;
        let handler = subscription.handle(1, async |_| {});
        handler.finished().await;
        handler.stop().await;
        node.publish(TOPIC, "").await?.await?;
        node.session().subscribe(TOPIC).await?.next().await;
        node.session().publish(TOPIC, "").await?;
        node.send(node.id(), "").await?;
        node.begin_send(node.id(), "").await?.await?;
        node.direct_messages().next().await;
        node.peer_events().next().await;
        node.responder(TOPIC).await?.next().await;
        node.request(TOPIC, "", timeout).await?;
        node.request_all(TOPIC, "", timeout).await?.next().await;
        node.advertise_topic(TOPIC).await?.until(|_| true).await?;
        node.audience(TOPIC).await?;
        node.census(TOPIC).await?;
        node.survey(None, timeout).await?;
        node.status_of(node.id(), timeout).await?;
        node.abort().await;
        node.shutdown().await
    });
}

#[tokio::test]
async fn dropping_the_last_handle_leaves_in_order_and_frees_the_tasks_and_the_port() {
    let [a, b] = members().await;
    let (mut events, mut subscription) = (a.peer_events(), subscribe(&a).await);
    let (id, ports) = (b.id(), [address(&a), address(&b)]);

    b.publish(TOPIC, "last word").await.unwrap();
    drop(b);
    assert_eq!(next_message(&mut subscription).await.payload(), "last word");
    changes(&mut events, id, PeerEventKind::Left).await;

    drop(a);
    assert_eq!(with_timeout(subscription.next()).await, None);
    until(|| alive_tasks() == 0).await;
    assert!(ports.iter().all(|port| UdpSocket::bind(port).is_ok()));
}

#[tokio::test]
async fn a_cancelled_start_frees_its_tasks() {
    let (_socket, dead) = silent_address();
    tokio::select! {
        _ = builder().join(dead).join_timeout(None).start() => panic!("nobody could answer"),
        () = until(|| alive_tasks() > 2) => {}
    }
    until(|| alive_tasks() == 0).await;
}

#[tokio::test]
async fn dropping_a_subscription_unsubscribes_and_so_does_cancelling_the_call() {
    let [a, b] = members().await;
    let subscription = subscribe(&b).await;
    assert_eq!(publish(&a, "heard").await, (Complete, 1));

    drop(subscription);
    assert!(b.subscribe(TOPIC).now_or_never().is_none());
    with_timeout(async { while publish(&a, "unheard").await != (NoSubscribers, 0) {} }).await;
}

#[tokio::test]
async fn after_a_shutdown_streams_yield_what_had_arrived_and_calls_fail() {
    let [a, b] = members().await;
    let mut subscription = subscribe(&b).await;
    publish(&a, "published").await;
    with_timeout(a.send(b.id(), "sent")).await.unwrap();
    with_timeout(b.shutdown()).await.unwrap();

    assert_eq!(next_message(&mut subscription).await.payload(), "published");
    assert_eq!(subscription.next().await, None);
    let mut inbox = b.direct_messages();
    assert_eq!(inbox.next().await.unwrap().payload(), "sent");
    assert_eq!(inbox.next().await, None);

    assert!(matches!(b.publish(TOPIC, "").await, Err(Error::ShutDown)));
    assert!(matches!(b.subscribe(TOPIC).await, Err(Error::ShutDown)));
    assert!(matches!(b.send(a.id(), "").await, Err(Error::ShutDown)));
    assert!(b.shutdown().await.is_ok());
    assert_eq!((b.stats().delivered(), b.stats().connections()), (2, 0));
}

#[tokio::test]
async fn an_abort_releases_whatever_waits_on_the_node() {
    let [a, b] = members().await;
    let mut subscription = subscribe(&a).await;
    let _theirs = subscribe(&b).await;
    b.abort().await;

    let receipt = a.publish(TOPIC, "unanswered").await.unwrap();
    let waiting = async {
        let read = async { while subscription.next().await.is_some() {} };
        tokio::join!(biased; receipt, a.send(b.id(), "hello"), read, a.abort())
    };
    let (receipt, sent, (), ()) = with_timeout(waiting).await;
    assert!(matches!(receipt, Err(Error::ShutDown)));
    assert!(matches!(sent, Err(Error::Unconfirmed { .. })));
    assert!(matches!(a.shutdown().await, Err(Error::ShutDown)));
    assert!(UdpSocket::bind(address(&a)).is_ok());
}

#[test]
fn handles_that_outlive_their_runtime_fail_and_do_not_hang() {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let node = runtime.block_on(first_member());
    let mut subscription = runtime.block_on(subscribe(&node));
    drop(runtime);

    assert_eq!(subscription.next().now_or_never(), Some(None));
    assert!(matches!(node.shutdown().now_or_never(), Some(Err(Error::ShutDown))));
    let start = builder().listen("127.0.0.1:0").start().now_or_never();
    assert!(matches!(start, Some(Err(Error::Setup { .. }))));
}

#[test]
fn a_runtime_that_is_dropped_with_messages_unconfirmed_says_how_many() {
    let log = Log::capture();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let node = runtime.block_on(first_member());
    let _pending = [(); 2].map(|()| node.try_publish(TOPIC, "last words").unwrap());
    drop(runtime);
    assert_eq!(log.warnings("ended with 2 messages unconfirmed"), 1);
}
