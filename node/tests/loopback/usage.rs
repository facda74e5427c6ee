//! Who uses the cluster: names, topics and subscribers.

use std::time::Duration;

use rootcast::{
    Error, Interest, Node, Peer, PeerEventKind, PeerState, Subscriber,
    SubscriberState::{self, Absent, Ok, Slow},
};
use tokio::time::sleep;

use crate::cluster::*;

const WAIT: Duration = Duration::from_secs(5);

async fn named_guest(name: &str, seed: &Node) -> Node {
    builder().name(name).join(address(seed)).start().await.unwrap()
}

fn summaries(subscribers: &[Subscriber]) -> Vec<(&str, &str, SubscriberState)> {
    subscribers.iter().map(|it| (it.name(), it.pattern(), it.state())).collect()
}

/// Asks until the subscribers of a topic are these.
async fn until_listed(
    node: &Node,
    topic: &str,
    expected: &[(&str, &str, SubscriberState)],
) -> Vec<Subscriber> {
    with_timeout(async {
        loop {
            let list = node.subscribers(topic, 100, Duration::from_millis(300)).await.unwrap();
            if summaries(list.subscribers()) == expected {
                return list.subscribers().to_vec();
            }
            sleep(Duration::from_millis(50)).await;
        }
    })
    .await
}

#[tokio::test]
async fn a_name_is_known_to_peers_and_to_nodes_that_never_met_its_node() {
    let [first, second] = members().await;
    let mut events = first.peer_events();
    let name = "<b>caisse n° 1</b> \"east\"";
    let till = named_guest(name, &first).await;
    let joined = loop {
        let event = with_timeout(events.next()).await.unwrap();
        if event.peer() == till.id() {
            break event;
        }
    };
    assert_eq!((joined.kind(), joined.name()), (PeerEventKind::Joined, Some(name)));
    assert_eq!(second.name_of(till.id()).await.as_deref(), Some(name));
    assert_eq!(second.survey(None, WAIT).await.unwrap().name_of(till.id()), Some(name));
    assert!(first.name().ends_with(&format!("-{}", std::process::id())), "{}", first.name());

    for bad in ["", "two\nlines", "\u{202e}turned", &"x".repeat(129)] {
        let error = builder().name(bad).listen("127.0.0.1:0").start().await.unwrap_err();
        assert!(error.to_string().contains("a node name is 1 to 128 bytes"), "{error}");
    }
}

#[tokio::test]
async fn a_topic_has_exactly_the_subscribers_that_match_it_in_any_tree() {
    let [first, second, _third] = members().await;
    let mut held = Vec::new();
    for (name, pattern) in
        [("all", "**"), ("exact", "sensors/a/temp"), ("temps", "sensors/*/temp"), ("x", "other")]
    {
        let node = named_guest(name, &first).await;
        held.push((subscribe_with(&node, pattern).await, node));
    }
    let worker = named_guest("worker", &second).await;
    let _jobs = subscribe_with(&worker, Interest::new("sensors/a/temp").queue("alarms")).await;

    let list = second.subscribers("sensors/a/humidity", 100, WAIT).await.unwrap();
    assert_eq!(summaries(list.subscribers()), [("all", "**", Ok)]);
    let list = second.subscribers("sensors/a/temp", 100, WAIT).await.unwrap();
    let found = Vec::from_iter(list.subscribers().iter().map(|it| (it.name(), it.queue())));
    assert_eq!(
        found,
        [("all", None), ("exact", None), ("temps", None), ("worker", Some("alarms"))]
    );
    assert!(!list.is_cut());
    let list = second.subscribers("sensors/a/temp", 3, WAIT).await.unwrap();
    assert_eq!((list.subscribers().len(), list.is_cut()), (3, true));
    let refused = second.subscribers("a", 0, WAIT).await;
    assert!(matches!(refused, Err(Error::BadSettings { .. })));
}

#[tokio::test]
async fn topics_come_busiest_first_with_the_counts_of_all_nodes_and_a_cut_list_says_so() {
    let [first, second, third] = members().await;
    let _held = [subscribe_with(&third, "a/*").await, subscribe_with(&second, "a/busy").await];
    for (node, topic, count) in
        [(&first, "a/busy", 40), (&second, "a/busy", 40), (&first, "a/calm", 50), (&third, "b", 1)]
    {
        for _ in 0..count {
            drop(node.publish(topic, [0; 100].as_slice()).await.unwrap());
        }
    }

    let list = third.topics("**", 100, WAIT).await.unwrap();
    let rows = list.topics().iter().map(|it| (it.name(), it.publishers(), it.subscribers()));
    assert_eq!(Vec::from_iter(rows), [("a/busy", 2, 2), ("a/calm", 1, 1), ("b", 1, 0)]);
    let patterns = list.patterns().iter().map(|it| (it.pattern(), it.subscribers()));
    assert_eq!((Vec::from_iter(patterns), list.is_cut()), (vec![("a/*", 1)], false));
    let busiest = &list.topics()[0];
    assert_eq!((busiest.bytes_per_second() / busiest.messages_per_second()).round(), 100.0);

    let list = third.topics("a/*", 1, WAIT).await.unwrap();
    assert_eq!((list.topics().len(), list.is_cut()), (1, true));
}

#[tokio::test]
async fn a_slow_subscriber_is_listed_with_its_backlog_and_named_in_one_warning() {
    let log = Log::capture();
    let seed = first_member().await;
    let (keen, idle) = (named_guest("keen", &seed).await, named_guest("idle", &seed).await);
    let mut unattended = Vec::new();
    for _ in 0..150 {
        unattended.push(subscribe_with(&idle, "other").await);
        unattended.iter().for_each(|it| it.set_unattended(true));
    }
    // It is in the tree that has every topic, and is slow with other messages.
    let bystander = named_guest("bystander", &seed).await;
    let _elsewhere = subscribe_with(&bystander, Interest::any_of(["x/*", "y/*"])).await;
    drop(keen.publish("x/1", "unread").await.unwrap());
    let (mut read, _unread) = (subscribe(&keen).await, subscribe(&idle).await);
    for number in 0..60 {
        drop(seed.publish(TOPIC, numbered(number, 1 << 19)).await.unwrap());
        expect_numbers(&mut read, number..number + 1).await;
    }

    // Its window is full, so most of those messages have not reached its node.
    until(|| idle.own_subscribers(2)[1].behind() == Some(60)).await;
    let listed = until_listed(&seed, TOPIC, &[("idle", TOPIC, Slow), ("keen", TOPIC, Ok)]).await;
    assert_eq!([listed[0].behind(), listed[1].behind()], [Some(60), Some(0)]);
    let cause = format!("node {} (idle), whose subscription to \"{TOPIC}\" is slow", idle.id());
    until(|| log.warnings(&cause) == 1).await;
    sleep(Duration::from_secs(2)).await;
    assert_eq!(
        (log.warnings("held back"), log.warnings("(keen)") + log.warnings("(bystander)")),
        (1, 0)
    );
}

#[tokio::test]
async fn a_crashed_subscriber_is_absent_until_a_node_of_its_name_is_back_and_one_that_left_is_not()
{
    let [first, second] = members().await;
    let member = builder().name("member").listen("127.0.0.1:0").join(address(&first));
    let member = member.start().await.unwrap();
    let (guest, leaver) = (named_guest("guest", &first).await, named_guest("left", &first).await);
    let _held = [subscribe(&member).await, subscribe(&guest).await, subscribe(&leaver).await];
    // Their peers are told of their subscriptions in the background.
    sleep(Duration::from_secs(2)).await;

    with_timeout(leaver.shutdown()).await.unwrap();
    guest.abort().await;
    until_listed(&second, TOPIC, &[("guest", TOPIC, Absent), ("member", TOPIC, Ok)]).await;
    member.abort().await;
    let restarted = named_guest("guest", &second).await;
    let _again = subscribe(&restarted).await;
    let listed = until_listed(&second, TOPIC, &[("member", TOPIC, Absent), ("guest", TOPIC, Ok)]);
    assert_eq!(listed.await[0].node(), member.id());

    // A list of topics counts a node as absent from its doom on.
    let is_gone = |it: &Peer| it.id() != member.id() || it.state() != PeerState::Alive;
    until(|| [&first, &second].iter().all(|node| node.peers().iter().all(is_gone))).await;
    // A node of its name replaces it by subscribing, and not by publishing.
    let namesake = named_guest("member", &second).await;
    namesake.publish(TOPIC, "hello").await.unwrap();
    let counts = async || {
        let list = second.topics("**", 9, Duration::from_millis(300)).await.unwrap();
        let topic = &list.topics()[0];
        (topic.publishers(), topic.subscribers(), topic.absent())
    };
    assert_eq!(counts().await, (1, 1, 1));
    let _back = subscribe(&namesake).await;
    assert_eq!(counts().await, (1, 2, 0));
}
