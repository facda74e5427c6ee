//! Nodes that crash or leave, and a path that loses packets.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use rootcast::{
    Error, Node,
    PeerEventKind::{Doomed, Joined, Killed, Left},
    PeerState,
    ReceiptStatus::Complete,
};

use crate::{cluster::*, udp_proxy::UdpProxy};

/// Publishes more than the retention budget to the members and to a guest of the root. `stop` is
/// called on the root once messages are arriving.
async fn publish_while_the_root_stops(stop: impl AsyncFnOnce(&Node)) {
    const COUNT: u32 = 50_000;
    let mut nodes = Vec::from(members::<6>().await);
    let root = take_root(&mut nodes);
    let publisher = builder().join(address(&nodes[0])).settings(small_retention());
    let publisher = publisher.start().await.unwrap();
    nodes.push(guest(&root).await);
    let mut subscriptions = join_all(nodes.iter().map(subscribe)).await;

    let publish = async {
        for number in 0..COUNT {
            with_timeout(publisher.publish(TOPIC, numbered(number, 256))).await.unwrap();
        }
    };
    let stop = async {
        until(|| nodes[0].stats().delivered() > 0).await;
        assert!(publisher.stats().published() < COUNT.into(), "publishing was already over");
        stop(&root).await;
    };
    let read = join_all(subscriptions.iter_mut().map(|each| expect_numbers(each, 0..COUNT)));
    tokio::join!(publish, stop, read);
}

#[tokio::test]
async fn a_root_that_crashes_mid_flow_costs_nobody_a_message() {
    publish_while_the_root_stops(async |root| root.abort().await).await;
}

#[tokio::test]
async fn a_root_that_leaves_mid_flow_costs_nobody_a_message() {
    publish_while_the_root_stops(async |root| with_timeout(root.shutdown()).await.unwrap()).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_thousand_topics_flat_out_have_only_complete_receipts() {
    const COUNT: u64 = 100_000;
    let nodes = members::<4>().await;
    let topics = Vec::from_iter((0..1000).map(|number| format!("topic{number}")));
    for node in &nodes[1..] {
        for mut subscription in join_all(topics.iter().map(|it| subscribe_with(node, &**it))).await
        {
            tokio::spawn(async move { while subscription.next().await.is_some() {} });
        }
    }
    let mut receipts = Vec::new();
    for topic in topics.iter().cycle().take(COUNT as usize) {
        receipts.push(with_timeout(nodes[0].publish(topic, numbered(0, 128))).await.unwrap());
    }
    for receipt in receipts {
        let receipt = with_timeout(receipt).await.unwrap();
        assert_eq!(summary(receipt), (Complete, 3), "{receipt:?}");
    }
    assert!(nodes[1..].iter().all(|it| (it.stats().delivered(), it.stats().gaps()) == (COUNT, 0)));
}

#[tokio::test]
async fn a_listener_made_after_start_hears_of_the_join_and_then_of_the_leave() {
    let [a, b] = members().await;
    assert_eq!(changes(&mut b.peer_events(), a.id(), Joined).await, [Joined]);

    let mut events = a.peer_events();
    with_timeout(b.shutdown()).await.unwrap();
    assert_eq!(changes(&mut events, b.id(), Left).await, [Joined, Left]);
    assert!(!a.is_alive(b.id()));
    until(|| a.stats().connections() == 0).await;
}

#[tokio::test]
async fn a_crashed_peer_is_doomed_and_then_killed() {
    let [a, b] = members().await;
    let mut events = a.peer_events();
    assert_eq!(changes(&mut events, b.id(), Joined).await, [Joined]);
    let states = || a.peers().iter().map(|peer| (peer.id(), peer.state())).collect::<Vec<_>>();
    assert_eq!(states(), [(b.id(), PeerState::Alive)]);
    assert_eq!(a.peers()[0].addr(), b.local_addr());

    b.abort().await;
    let crashed = Instant::now();
    assert_eq!(changes(&mut events, b.id(), Doomed).await, [Doomed]);
    assert!(crashed.elapsed() < Duration::from_secs(2), "doomed after {:?}", crashed.elapsed());
    assert_eq!(states(), [(b.id(), PeerState::Doomed)]);
    assert!(a.is_alive(b.id()));

    assert_eq!(changes(&mut events, b.id(), Killed).await, [Killed]);
    assert!((7..14).contains(&crashed.elapsed().as_secs()), "killed after {:?}", crashed.elapsed());
    assert!(!a.is_alive(b.id()));
    assert!(matches!(a.send(b.id(), "hello").await, Err(Error::PeerKilled { .. })));
    until(|| a.stats().connections() == 0).await;
}

#[tokio::test]
async fn flows_cross_a_path_that_drops_a_fifth_of_its_packets() {
    let member = first_member().await;
    let guest = builder().join(UdpProxy::LOSSY.to(address(&member)).await).start().await.unwrap();
    for (from, to) in [(&member, &guest), (&guest, &member)] {
        let mut subscription = subscribe(to).await;
        let publish = async {
            for number in 0..2000 {
                from.publish(TOPIC, numbered(number, 1000)).await.unwrap();
            }
            assert_eq!(publish(from, numbered(2000, 4)).await.0, Complete);
        };
        let read = async {
            // The other direction's last messages may come first.
            while next_message(&mut subscription).await.publisher() != from.id() {}
            expect_numbers(&mut subscription, 1..2001).await;
        };
        tokio::join!(publish, read);
    }
}
