//! Calls and broadcasts to stores.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::{Duration, Instant},
};

use futures_util::{
    StreamExt,
    future::{BoxFuture, join_all},
};
use rootcast::{Bytes, Node, Secret, Settings, internal::*};
use rootcast_store_client::{
    Lane, Parts, Serving, TransferProgress, Unreachable, wire::MAX_MESSAGE,
};
use tokio::sync::watch;

use crate::{cluster::*, udp_proxy::UdpProxy};

/// A store that returns each request. It holds one that says "wait" until it is released.
struct Echo {
    waiting: Arc<AtomicUsize>,
    release: watch::Sender<bool>,
    _serving: Serving,
}

struct Waiting(Arc<AtomicUsize>);

impl Drop for Waiting {
    fn drop(&mut self) {
        self.0.fetch_sub(1, SeqCst);
    }
}

impl Echo {
    async fn on(node: &Node) -> Self {
        let (waiting, (release, released)) = (Arc::<AtomicUsize>::default(), watch::channel(false));
        let count = waiting.clone();
        let handler = move |_, request: Bytes| -> BoxFuture<'static, Parts> {
            let (count, mut released) = (count.clone(), released.clone());
            Box::pin(async move {
                if request == "wait" {
                    count.fetch_add(1, SeqCst);
                    let _waiting = Waiting(count);
                    released.wait_for(|it| *it).await.ok();
                }
                assert_ne!(request, "panic");
                vec![request]
            })
        };
        let serving = with_timeout(store_network(node).serve("echo", Arc::new(handler))).await;
        Self { waiting, release, _serving: serving.unwrap() }
    }

    async fn until_waiting(&self, count: usize) {
        until(|| self.waiting.load(SeqCst) == count).await;
    }
}

fn call(
    from: &Node,
    to: &Node,
    request: impl Into<Bytes>,
) -> BoxFuture<'static, Result<Bytes, Unreachable>> {
    let to = (raw_node_id(to.id()), "echo");
    let call = store_network(from).call(to, Lane::Client, vec![request.into()], Default::default());
    Box::pin(with_timeout(call))
}

async fn broadcast(from: &Node) -> Vec<Result<rootcast::NodeId, Unreachable>> {
    let responses = store_network(from).broadcast("who".into());
    let mut nodes: Vec<_> = with_timeout(responses.map(|it| Ok(node_id(it?.0))).collect()).await;
    nodes.sort_by_key(|it| it.ok());
    nodes
}

#[tokio::test(flavor = "multi_thread")]
async fn a_long_message_in_parts_arrives_whole_and_reports_its_progress() {
    let server = first_member().await;
    let (client, _echo) = (guest(&server).await, Echo::on(&server).await);
    let whole = Bytes::from_iter((0..2_000_000_u32).flat_map(u32::to_le_bytes));
    let parts = vec![whole.slice(..3), Bytes::new(), whole.slice(3..)];
    let (to, progress) = ((raw_node_id(server.id()), "echo"), TransferProgress::default());
    for node in [&client, &server] {
        let response = store_network(node).call(to, Lane::Log, parts.clone(), progress.clone());
        assert!(with_timeout(response).await.unwrap() == whole);
    }
    assert!((16_000_000..16_000_100).contains(&progress.bytes()));
    assert_eq!(call(&client, &server, "").await.unwrap(), "");
    assert_eq!(call(&client, &server, vec![0; MAX_MESSAGE + 1]).await, Err(Unreachable));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_call_passes_16_384_that_wait_on_its_channel() {
    let server = first_member().await;
    let (client, echo) = (guest(&server).await, Echo::on(&server).await);
    let waiting = Vec::from_iter((0..16_384).map(|_| tokio::spawn(call(&client, &server, "wait"))));
    echo.until_waiting(16_384).await;
    assert_eq!(call(&client, &server, "now").await.unwrap(), "now");
    echo.release.send_replace(true);
    for call in waiting {
        assert_eq!(call.await.unwrap().unwrap(), "wait");
    }
}

#[tokio::test]
async fn a_handler_is_dropped_when_its_caller_cancels_or_crashes() {
    let server = first_member().await;
    let (client, echo) = (guest(&server).await, Echo::on(&server).await);
    let cancelled = tokio::spawn(call(&client, &server, "wait"));
    echo.until_waiting(1).await;
    cancelled.abort();
    echo.until_waiting(0).await;

    let open = tokio::spawn(call(&client, &server, "wait"));
    echo.until_waiting(1).await;
    client.abort().await;
    assert_eq!(open.await.unwrap(), Err(Unreachable));
    let crashed_at = Instant::now();
    echo.until_waiting(0).await;
    assert!(crashed_at.elapsed() < Settings::lan().kill_time());
    assert_eq!(call(&client, &server, "late").await, Err(Unreachable));
    assert_eq!(broadcast(&client).await, [Err(Unreachable)]);
    assert!(is_stopped(&client));
}

#[tokio::test]
async fn a_call_waits_on_a_far_and_lossy_peer_and_fails_once_that_has_crashed() {
    let server = first_member().await;
    let proxy = UdpProxy { loss: 25, one_way: Duration::from_millis(20) };
    let client = builder().join(proxy.to(address(&server)).await).start().await.unwrap();
    let echo = Echo::on(&server).await;
    let mut open = call(&client, &server, "wait");
    let outlasted = tokio::time::timeout(Settings::lan().doom_time() * 2, &mut open).await;
    assert!(outlasted.is_err(), "{outlasted:?}");
    echo.until_waiting(1).await;

    server.abort().await;
    let crashed_at = Instant::now();
    assert_eq!(open.await, Err(Unreachable));
    assert!(crashed_at.elapsed() < Settings::lan().kill_time());
}

#[tokio::test]
async fn only_a_member_serves_a_name_once_and_until_it_stops_serving() {
    let server = first_member().await;
    let client = guest(&server).await;
    assert_eq!(broadcast(&client).await, []);
    assert_eq!(call(&client, &server, "early").await, Err(Unreachable));

    let echo = Echo::on(&server).await;
    for (node, reason) in [(&client, "a guest cannot"), (&server, "already")] {
        let serving = store_network(node).serve("echo", Arc::new(|_, _| unreachable!()));
        assert!(serving.await.unwrap_err().contains(reason));
    }
    assert_eq!(call(&client, &server, "panic").await, Err(Unreachable));
    let open = tokio::spawn(call(&client, &server, "wait"));
    echo.until_waiting(1).await;
    let Echo { _serving, release: _release, .. } = echo;
    drop(_serving);
    assert_eq!(open.await.unwrap(), Err(Unreachable));
}

#[tokio::test]
async fn a_channel_outlasts_a_new_secret_only_if_both_ends_have_it() {
    let [old, new, other] = [(); 3].map(|()| Secret::generate().unwrap());
    let server = builder().secret(old.clone()).listen("127.0.0.1:0").start().await.unwrap();
    let client = builder().secret(old.clone()).join(address(&server)).start().await.unwrap();
    let echo = Echo::on(&server).await;
    let open = tokio::spawn(call(&client, &server, "wait"));
    echo.until_waiting(1).await;
    client.set_secrets([old, new.clone()]).unwrap();
    server.set_secrets([new.clone()]).unwrap();
    assert_eq!(call(&client, &server, "proved").await.unwrap(), "proved");
    client.set_secrets([new]).unwrap();
    assert_eq!(call(&client, &server, "again").await.unwrap(), "again");
    assert!(!open.is_finished());

    server.set_secrets([other]).unwrap();
    assert_eq!(open.await.unwrap(), Err(Unreachable));
    assert_eq!(call(&client, &server, "refused").await, Err(Unreachable));
}

#[tokio::test]
async fn a_bar_closes_a_channel_and_the_next_call_after_it_dials_anew() {
    let server = first_member().await;
    let (client, echo) = (guest(&server).await, Echo::on(&server).await);
    let open = tokio::spawn(call(&client, &server, "wait"));
    echo.until_waiting(1).await;
    server.bar(client.id());
    assert_eq!(open.await.unwrap(), Err(Unreachable));
    assert_eq!(call(&client, &server, "barred").await, Err(Unreachable));
    server.unbar(client.id());
    assert_eq!(call(&client, &server, "back").await.unwrap(), "back");
}

#[tokio::test]
async fn neither_the_network_nor_an_open_call_keeps_a_node_running() {
    let [server, client] = members().await;
    let echo = Echo::on(&server).await;
    let mut open = call(&client, &server, "wait");
    tokio::select! {
        _ = &mut open => panic!("the call did not wait"),
        () = echo.until_waiting(1) => {}
    }
    let (_network, has_stopped, port) =
        (store_network(&client), stopped(&client), address(&client));
    drop(client);
    with_timeout(has_stopped).await;
    until(|| std::net::UdpSocket::bind(port).is_ok()).await;
    assert_eq!(open.await, Err(Unreachable));
}

#[tokio::test]
async fn a_broadcast_to_a_crashed_replica_ends_and_does_not_hold_up_a_shutdown() {
    let mut nodes = Vec::from(members::<3>().await);
    nodes.sort_by_key(Node::id);
    let _echoes = join_all(nodes.iter().map(Echo::on)).await;
    let ids = |nodes: &[Node]| Vec::from_iter(nodes.iter().map(|node| Ok(node.id())));
    assert_eq!(broadcast(&nodes[0]).await, ids(&nodes));

    let is_root = |node: &Node| node.reserved().is_root("$stores").unwrap();
    let crashed = nodes.remove(nodes.iter().position(|node| !is_root(node)).unwrap());
    let client = guest(nodes.iter().find(|node| is_root(node)).unwrap()).await;
    crashed.abort().await;
    // It leaves as soon as any replica has answered, as a short-lived publisher does.
    let mut responses = store_network(&client).broadcast("who".into());
    let leaving = async {
        assert!(with_timeout(responses.next()).await.unwrap().is_ok());
        drop(responses);
        let began = Instant::now();
        client.shutdown().await.unwrap();
        began.elapsed()
    };
    let (took, responses) = tokio::join!(leaving, broadcast(&nodes[0]));
    assert!(took < Settings::lan().doom_time() * 2, "{took:?}");
    assert_eq!(responses, [vec![Err(Unreachable)], ids(&nodes)].concat());
}
