//! The first and last moments of a node, and the plainest messages between them.

use std::{
    collections::HashSet,
    time::{Duration, Instant},
};

use futures_util::future::join_all;
use rootcast::{
    Builder, Error, Node,
    ReceiptStatus::{Complete, NoSubscribers},
    Settings,
};
use tokio::time::sleep;

use crate::cluster::*;

#[tokio::test(flavor = "multi_thread")]
async fn a_message_published_the_instant_subscribe_returns_arrives() {
    let [a, b, c, d] = members().await;
    let nodes = [guest(&a).await, a, b, c, d];
    for round in 0..100 {
        // Each topic comes round again, so that new trees and just-pruned ones are both met.
        let topic = format!("round/{}", round % 13);
        let subscriber = &nodes[round % 5];
        let publisher = &nodes[(round + 1 + round / 5 % 4) % 5];
        let mut subscription = with_timeout(subscriber.subscribe(&topic)).await.unwrap();
        let receipt = publisher.publish(&topic, round.to_string()).await.unwrap();

        // A subscription may begin with a few messages from just before it.
        let message = loop {
            let message = next_message(&mut subscription).await;
            if *message.payload() == round.to_string() {
                break message;
            }
        };
        assert_eq!((message.topic(), message.publisher()), (topic.as_str(), publisher.id()));
        assert_eq!(summary(with_timeout(receipt).await.unwrap()), (Complete, 1), "round {round}");
    }
}

#[tokio::test]
async fn a_publish_where_nobody_subscribes_says_so() {
    let [a, b, c] = members().await;
    let _elsewhere = with_timeout(b.subscribe("prices/usd")).await.unwrap();
    for node in [guest(&a).await, a, b.clone(), c.clone()] {
        assert_eq!(publish(&node, "1.08").await, (NoSubscribers, 0));
        assert_eq!(node.stats().no_subscribers(), 1);
    }
}

#[tokio::test]
async fn a_dead_join_address_is_named_in_the_error() {
    let (_socket, dead) = silent_address();
    for builder in [builder(), builder().listen("127.0.0.1:0")] {
        let start = builder.join(dead).join_timeout(Some(Duration::from_millis(500))).start();
        let error = with_timeout(start).await.unwrap_err();
        assert!(matches!(error, Error::JoinFailed { .. }));
        assert_eq!(error.to_string(), format!("could not join within 500ms: {dead} (no answer)"));
    }
}

#[tokio::test]
async fn a_join_address_that_comes_up_late_is_joined_as_soon_as_it_is_up() {
    let (socket, late) = silent_address();
    let member = tokio::spawn(builder().listen("127.0.0.1:0").join(late).start());
    let guest = tokio::spawn(builder().join(late).join_timeout(None).start());
    sleep(Duration::from_secs(3)).await;
    assert!(!member.is_finished() && !guest.is_finished());

    drop(socket);
    let seed = builder().listen(late).start().await.unwrap();
    let up = Instant::now();
    let member = with_timeout(member).await.unwrap().unwrap();
    let guest = with_timeout(guest).await.unwrap().unwrap();
    assert!(up.elapsed() < Duration::from_secs(2), "joining took {:?}", up.elapsed());
    assert!(seed.is_alive(member.id()));

    let _subscription = subscribe(&member).await;
    assert_eq!(publish(&guest, "hello").await, (Complete, 1));
}

/// Starts `count` members in one instant, each with the same list of all their addresses.
async fn start_together(count: usize) -> Vec<Node> {
    let (sockets, list): (Vec<_>, Vec<_>) = (0..count).map(|_| silent_address()).unzip();
    let shared = list.iter().fold(builder(), |builder, address| builder.join(address));
    drop(sockets);
    let starts = list.iter().map(|address| tokio::spawn(shared.clone().listen(address).start()));
    let started = with_timeout(join_all(starts)).await;
    started.into_iter().map(|node| node.unwrap().unwrap()).collect()
}

/// Whether the members agree on one root for every topic, as separate rings would not.
fn is_one_ring(members: &[Node]) -> bool {
    let roots = |topic: &str| members.iter().filter(|node| node.is_root(topic).unwrap()).count();
    (0..200).all(|n| roots(&format!("key/{n}")) == 1)
}

#[tokio::test(flavor = "multi_thread")]
async fn sixteen_members_that_start_at_once_with_one_list_form_one_ring() {
    let nodes = start_together(16).await;
    until(|| is_one_ring(&nodes)).await;

    let mut subscriptions = join_all(nodes.iter().map(subscribe)).await;
    for (number, node) in (0..).zip(&nodes) {
        assert_eq!(publish(node, numbered(number, 4)).await.0, Complete);
    }
    for subscription in &mut subscriptions {
        expect_numbers(subscription, 0..16).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn two_members_that_dial_each_other_at_once_keep_one_connection_and_lose_nothing() {
    let nodes = start_together(2).await;
    until(|| is_one_ring(&nodes)).await;

    let mut subscriptions = join_all(nodes.iter().map(subscribe)).await;
    for number in 0..100 {
        assert_eq!(publish(&nodes[number as usize % 2], numbered(number, 4)).await, (Complete, 2));
    }
    for subscription in &mut subscriptions {
        expect_numbers(subscription, 0..100).await;
    }
    until(|| nodes.iter().all(|node| node.stats().connections() == 1)).await;
}

#[tokio::test]
async fn what_is_published_just_before_a_shutdown_arrives() {
    let [a, b, _c] = members().await;
    let mut subscription = subscribe(&b).await;
    for (number, publisher) in (0..).zip([guest(&a).await, member(&a).await]) {
        let receipt = publisher.publish(TOPIC, numbered(number, 100_000)).await.unwrap();
        with_timeout(publisher.shutdown()).await.unwrap();
        assert_eq!(receipt.await.unwrap().status(), Complete);
        expect_numbers(&mut subscription, number..number + 1).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_port_is_free_the_moment_shutdown_returns() {
    let seed = first_member().await;
    let mut node = member(&seed).await;
    let port = address(&node);
    for _ in 0..10 {
        let _outlives_the_node = subscribe(&node).await;
        with_timeout(node.shutdown()).await.unwrap();
        let next = builder().listen(port).join(address(&seed)).start().await.unwrap();
        assert_eq!(address(&next), port);
        node = next;
    }
}

#[tokio::test]
async fn the_same_payload_ten_times_is_ten_messages() {
    let [a, b] = members().await;
    let mut subscription = subscribe(&b).await;
    for _ in 0..10 {
        a.publish(TOPIC, "again").await.unwrap();
    }
    assert_eq!(publish(&a, "end").await, (Complete, 1));

    let mut ids = HashSet::new();
    for _ in 0..10 {
        let message = next_message(&mut subscription).await;
        assert_eq!(message.payload(), "again");
        assert!(ids.insert(message.id()));
    }
    assert_eq!(next_message(&mut subscription).await.payload(), "end");
}

#[tokio::test]
async fn payloads_from_empty_to_the_limit_arrive_and_one_byte_more_is_refused() {
    let [a, b, _c] = members().await;
    let mut subscription = subscribe(&b).await;
    assert_eq!(a.max_payload(), 8 << 20);
    let largest: Vec<u8> = (0..a.max_payload()).map(|n| (n % 251) as u8).collect();

    a.publish(TOPIC, "").await.unwrap();
    a.publish(TOPIC, &largest).await.unwrap();
    let error = a.publish(TOPIC, vec![0; largest.len() + 1]).await.unwrap_err();
    assert!(matches!(error, Error::PayloadTooLarge { size: 8_388_609, limit: 8_388_608, .. }));
    a.publish(TOPIC, "after").await.unwrap();

    assert_eq!(next_message(&mut subscription).await.payload(), "");
    assert!(*next_message(&mut subscription).await.payload() == largest);
    assert_eq!(next_message(&mut subscription).await.payload(), "after");
}

#[tokio::test]
async fn a_message_after_every_idle_timeout_has_passed_arrives_at_once() {
    let node = builder().settings(Settings::lan().idle_timeout(Duration::from_secs(1)));
    let a = node.clone().listen("127.0.0.1:0").start().await.unwrap();
    let join = async |node: Builder, seed: &Node| node.join(address(seed)).start().await.unwrap();
    let member = async || join(node.clone().listen("127.0.0.1:0"), &a).await;
    let [b, c, d] = [member().await, member().await, member().await];
    let (publisher, listener) = (join(node.clone(), &a).await, join(node.clone(), &b).await);
    let mut subscriptions = join_all([&listener, &c, &d].map(subscribe)).await;
    assert_eq!(publish(&publisher, numbered(0, 4)).await, (Complete, 3));

    // Links are dropped after 1 s unused, and connections after 6 s.
    sleep(Duration::from_secs(8)).await;

    let published = Instant::now();
    assert_eq!(publish(&publisher, numbered(1, 4)).await, (Complete, 3));
    assert!(published.elapsed() < Duration::from_secs(1), "it took {:?}", published.elapsed());
    for subscription in &mut subscriptions {
        for number in 0..2 {
            assert_eq!(number_of(next_message(subscription).await.payload()), number);
        }
    }
}
