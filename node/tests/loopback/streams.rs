//! How publishers store their messages in streams, and what their receipts then say.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use rootcast::{
    Error, IncompleteReason, Node, PendingReceipt, Receipt,
    ReceiptStatus::{Complete, Incomplete, NoSubscribers},
    Settings,
    internal::stopped,
};

use crate::{cluster::*, fake_store::FakeStore};

const SHORT_STALL: Duration = Duration::from_millis(500);

async fn send(node: &Node, topic: &str, payload: impl AsRef<[u8]>) -> PendingReceipt {
    with_timeout(node.publish(topic, payload)).await.unwrap()
}

async fn receipt(node: &Node, topic: &str, payload: impl AsRef<[u8]>) -> Receipt {
    with_timeout(send(node, topic, payload).await).await.unwrap()
}

async fn all(pending: Vec<PendingReceipt>) -> Vec<Receipt> {
    let mut receipts = Vec::new();
    for receipt in pending {
        receipts.push(with_timeout(receipt).await.unwrap());
    }
    receipts
}

fn numbers(store: &FakeStore) -> Vec<u32> {
    store.state().log.iter().map(|(_, payload)| number_of(payload)).collect()
}

async fn guest_with(seed: &Node, settings: Settings) -> Node {
    builder().settings(settings).join(address(seed)).start().await.unwrap()
}

#[tokio::test]
async fn a_receipt_counts_each_store_once_and_tells_what_became_of_a_key() {
    let nodes = members::<2>().await;
    let (main, _main) = FakeStore::serve("main", &nodes).await;
    let (audit, _audit) = FakeStore::serve("audit", &nodes[1..]).await;
    let _orders = main.create(&nodes, "orders", &["orders/**", "refunds"]).await;
    let _new = main.create(&nodes, "new", &["orders/new"]).await;
    let _audited = audit.create(&nodes[1..], "audited", &["orders/new"]).await;
    let listed = nodes[0].own_subscribers(10);
    let refunds = listed.iter().find(|it| it.pattern() == "refunds").unwrap();
    assert_eq!((refunds.client(), refunds.tree()), (Some("stream orders"), "refunds"));

    let publisher = guest(&nodes[0]).await;
    let mut live = subscribe_with(&nodes[0], "refunds").await;
    let outcome = |it: Receipt| (it.status(), it.subscribers(), it.is_stored(), it.is_repeat());
    assert_eq!(outcome(receipt(&publisher, "orders/new", "a").await), (Complete, 2, true, false));
    assert_eq!(outcome(receipt(&publisher, "other", "b").await), (NoSubscribers, 0, false, false));

    let keyed = async |key: &str, payload: &str| {
        with_timeout(publisher.publish_keyed("refunds", key, payload).await?).await
    };
    assert_eq!(outcome(keyed("7", "c").await.unwrap()), (Complete, 2, true, false));
    assert_eq!(outcome(keyed("7", "c").await.unwrap()), (Complete, 2, true, true));
    let reused = keyed("7", "d").await.unwrap();
    assert_eq!(outcome(reused), (Incomplete, 1, false, false));
    assert_eq!(reused.reason(), Some(IncompleteReason::KeyReused("orders")));
    for key in [String::new(), "k".repeat(1025)] {
        assert!(matches!(keyed(&key, "e").await, Err(Error::BadKey { limit: 1024, .. })));
    }
    assert_eq!(next_texts(&mut live, 3).await, ["c", "c", "d"]);

    audit.state().is_full = true;
    let refused = receipt(&publisher, "orders/new", "f").await;
    assert_eq!(outcome(refused), (Incomplete, 1, false, false));
    assert_eq!(refused.reason(), Some(IncompleteReason::StoreFull("audited")));
    audit.state().is_full = false;
    let session = publisher.session().try_publish("orders/new", "g").unwrap();
    assert!(with_timeout(session).await.unwrap().is_stored());

    let texts = |it: &FakeStore| Vec::from_iter(it.state().log.iter().flat_map(|it| it.1.clone()));
    assert_eq!((texts(&main), texts(&audit)), (b"acfg".into(), b"ag".into()));
    assert_eq!(audit.state().missed, []);
    let stats = publisher.stats();
    assert_eq!((stats.complete(), stats.incomplete(), stats.no_subscribers()), (4, 2, 1));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stream_gets_a_flood_in_order_across_topics_that_are_new_to_the_publisher() {
    let nodes = members::<3>().await;
    let (store, _serving) = FakeStore::serve("main", &nodes).await;
    let _orders = store.create(&nodes, "orders", &["orders/**"]).await;
    let (publisher, mut pending) = (guest(&nodes[1]).await, Vec::new());
    for number in 0..20_000 {
        let topic = match number % 100 {
            0 => format!("orders/{number}/new"),
            1 => format!("plain/{number}"),
            _ => "orders/old".into(),
        };
        pending.push(send(&publisher, &topic, numbered(number, 500)).await);
    }
    for (number, receipt) in all(pending).await.into_iter().enumerate() {
        let expected = if number % 100 == 1 { (NoSubscribers, 0) } else { (Complete, 1) };
        assert_eq!((summary(receipt), receipt.is_stored()), (expected, expected.1 == 1));
    }
    assert!(numbers(&store).into_iter().eq((0..20_000).filter(|number| number % 100 != 1)));
    assert!((64 << 10..(2 << 20) + 100).contains(&store.state().longest_append));
}

#[tokio::test]
async fn a_subscriber_that_does_not_read_does_not_delay_storing() {
    let nodes = members::<1>().await;
    let (store, _serving) = FakeStore::serve("main", &nodes).await;
    let _orders = store.create(&nodes, "orders", &[TOPIC]).await;
    let mut subscription = subscribe(&nodes[0]).await;
    let (publisher, mut pending) = (guest(&nodes[0]).await, Vec::new());
    for number in 0..64 {
        pending.push(send(&publisher, TOPIC, numbered(number, 100_000)).await);
    }
    until(|| store.state().log.len() == 64).await;
    assert!(publisher.stats().complete() + publisher.stats().incomplete() < 64);
    expect_numbers(&mut subscription, 0..64).await;
    assert!(all(pending).await.into_iter().all(|it| summary(it) == (Complete, 2)));
}

#[tokio::test(flavor = "multi_thread")]
async fn receipts_stay_complete_and_resume_within_the_grace_when_the_leader_crashes() {
    tokio::join!(crash_the_leader(true), crash_the_leader(false));
}

/// The leader is also the host of one publisher.
async fn crash_the_leader(is_root: bool) {
    let mut nodes = Vec::from(members::<3>().await);
    let root = take_root(&mut nodes);
    nodes.insert(if is_root { 0 } else { 1 }, root);
    let leader = nodes[0].clone();
    let (store, _serving) = FakeStore::serve("main", &nodes).await;
    let _prices = store.create(&nodes, "prices", &[TOPIC, "prices/**"]).await;
    let publishers = [guest(&leader).await, nodes[2].clone()];

    let publishing = publishers.iter().zip([0, 1000]).map(async |(publisher, first)| {
        let mut longest = Duration::ZERO;
        for number in first..first + 200 {
            let began = Instant::now();
            let receipt = receipt(publisher, TOPIC, numbered(number, 100)).await;
            assert_eq!((summary(receipt), receipt.reason()), ((Complete, 1), None));
            longest = longest.max(began.elapsed());
        }
        longest
    });
    let crash = async {
        while publishers.iter().any(|it| it.stats().complete() < 20) {
            tokio::task::yield_now().await;
        }
        leader.abort().await;
        store.elect(&nodes[1]);
    };
    let (longest, ()) = tokio::join!(join_all(publishing), crash);
    println!("the longest waits: {longest:?}");
    assert!(longest.iter().all(|it| *it < Duration::from_secs(3)), "{longest:?}");
    let (guests, members): (Vec<_>, Vec<_>) =
        numbers(&store).into_iter().partition(|it| *it < 1000);
    assert_eq!((guests, members), (Vec::from_iter(0..200), Vec::from_iter(1000..1200)));
}

#[tokio::test]
async fn a_stalled_store_holds_nobody_back_and_is_told_how_many_it_has_missed() {
    let nodes = members::<1>().await;
    let (store, _serving) = FakeStore::serve("main", &nodes).await;
    let _prices = store.create(&nodes, "prices", &[TOPIC]).await;
    let publisher = guest_with(&nodes[0], small_retention().stall_timeout(SHORT_STALL)).await;
    assert!(receipt(&publisher, TOPIC, numbered(0, 4)).await.is_stored());

    store.is_answering.send_replace(false);
    let (began, mut pending) =
        (Instant::now(), vec![send(&publisher, TOPIC, numbered(1, 4)).await]);
    assert_eq!(publisher.awaited_stream(&pending[0]).as_deref(), Some("prices"));
    for number in 2..200 {
        pending.push(send(&publisher, TOPIC, numbered(number, 10_000)).await);
    }
    assert!(began.elapsed() >= SHORT_STALL);
    for receipt in all(pending).await {
        assert_eq!(receipt.reason(), Some(IncompleteReason::Stream("prices")));
    }

    let progress = publisher.progress();
    store.is_answering.send_replace(true);
    until(|| numbers(&store).last() == Some(&199)).await;
    assert!(publisher.progress() > progress);
    assert!(receipt(&publisher, TOPIC, numbered(200, 4)).await.is_stored());
    let [(position, stream, Some(missed))] = &store.state().missed.clone()[..] else { panic!() };
    let (before, resumed) = (*position as u32, *position as u32 + *missed as u32);
    assert_eq!(numbers(&store), Vec::from_iter((0..before).chain(resumed..=200)));
    assert_eq!(stream, "prices");
    assert!((30..=52).contains(&(200 - resumed)), "half of 1 MiB kept {}", 200 - resumed);
}

#[tokio::test]
async fn a_full_outbox_refuses_only_messages_that_have_streams() {
    let nodes = members::<1>().await;
    let (store, _serving) = FakeStore::serve("main", &nodes).await;
    let _prices = store.create(&nodes, "prices", &[TOPIC]).await;
    let publisher = guest_with(&nodes[0], small_retention()).await;
    assert!(receipt(&publisher, TOPIC, "first").await.is_stored());
    assert_eq!(summary(receipt(&publisher, "plain", "first").await), (NoSubscribers, 0));

    store.is_answering.send_replace(false);
    let queued = std::iter::from_fn(|| publisher.try_publish(TOPIC, [0; 100_000]).ok());
    let pending = Vec::from_iter(queued);
    assert_eq!(pending.len(), 6);
    for topic in ["plain", "new"] {
        assert_eq!(summary(receipt(&publisher, topic, "next").await), (NoSubscribers, 0));
    }
    store.is_answering.send_replace(true);
    assert!(all(pending).await.iter().all(Receipt::is_stored));
}

#[tokio::test]
async fn a_stream_lingers_after_its_replicas_unless_it_was_deleted() {
    let nodes = members::<3>().await;
    let (store, serving) = FakeStore::serve("main", &nodes[1..]).await;
    let kept = store.create(&nodes[1..], "kept", &["kept/**"]).await;
    let deleted = store.create(&nodes[1..], "deleted", &["deleted/**"]).await;
    deleted.into_iter().for_each(|it| it.withdraw());
    until(|| nodes[1..].iter().all(|it| it.own_subscribers(10).len() == 1)).await;
    drop((kept, serving));
    for replica in &nodes[1..] {
        replica.shutdown().await.unwrap();
    }

    let publisher = guest_with(&nodes[0], Settings::lan().stall_timeout(SHORT_STALL)).await;
    assert_eq!(summary(receipt(&publisher, "deleted/a", "x").await), (NoSubscribers, 0));
    let lingering = receipt(&publisher, "kept/a", "x").await;
    assert_eq!(lingering.reason(), Some(IncompleteReason::Stream("kept")));
}

#[tokio::test(flavor = "multi_thread")]
async fn one_tree_takes_a_thousand_streams_and_keeps_them_when_their_replicas_have_gone() {
    let nodes = members::<3>().await;
    let (store, _serving) = FakeStore::serve("main", &nodes[1..]).await;
    let create = async |number| {
        let name = format!("a-stream-with-a-long-name-{number}");
        store.create(&nodes[1..], &name, &[&format!("all/*/{number}")]).await
    };
    let _streams = join_all((0..1000).map(create)).await;
    let _responder = with_timeout(nodes[0].responder("all/**")).await.unwrap();
    let publisher = guest_with(&nodes[0], Settings::lan().stall_timeout(SHORT_STALL * 2)).await;
    assert_eq!(summary(receipt(&publisher, "all/a/999", "x").await), (Complete, 1));

    for replica in &nodes[1..] {
        replica.shutdown().await.unwrap();
    }
    assert_eq!(summary(receipt(&publisher, "all/a/other", "x").await), (NoSubscribers, 0));
    let lingering = receipt(&publisher, "all/a/7", "x").await;
    assert_eq!(lingering.reason(), Some(IncompleteReason::Stream("a-stream-with-a-long-name-7")));
}

#[tokio::test]
async fn a_leave_waits_for_stores_up_to_its_timeout_and_an_abort_does_not() {
    let nodes = members::<2>().await;
    let (store, _serving) = FakeStore::serve("main", &nodes).await;
    let _prices = store.create(&nodes, "prices", &[TOPIC]).await;

    let dropped = guest(&nodes[1]).await;
    let (pending, has_left) = (dropped.try_publish(TOPIC, "x").unwrap(), stopped(&dropped));
    drop(dropped);
    with_timeout(has_left).await;
    assert!(pending.await.unwrap().is_stored());

    store.is_answering.send_replace(false);
    let hasty = builder().join(address(&nodes[0])).leave_timeout(SHORT_STALL);
    let [leaving, aborted] = [hasty.clone().start().await.unwrap(), hasty.start().await.unwrap()];
    let [left, lost] = [&leaving, &aborted].map(|node| node.try_publish(TOPIC, "y").unwrap());
    until(|| leaving.awaited_stream(&left).and(aborted.awaited_stream(&lost)).is_some()).await;
    with_timeout(leaving.shutdown()).await.unwrap();
    assert_eq!(left.await.unwrap().reason(), Some(IncompleteReason::Stream("prices")));
    aborted.abort().await;
    assert!(matches!(lost.await, Err(Error::ShutDown)));
}
