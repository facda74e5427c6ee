//! Surveys of a cluster, and the status of one node.

use std::time::Duration;

use futures_util::future::join_all;
use rootcast::{Error, Node, NodeId, NodeStatus, Place, ReceiptStatus::Complete, Survey};

use crate::cluster::*;

/// Longer than `with_timeout` waits, so a call that needs it fails its test.
const NEVER: Duration = Duration::MAX;
const BRIEF: Duration = Duration::from_secs(2);

async fn survey(node: &Node, topic: Option<&str>) -> Survey {
    with_timeout(node.survey(topic, NEVER)).await.unwrap()
}

fn ids<'a>(nodes: impl IntoIterator<Item = &'a Node>) -> Vec<NodeId> {
    let mut ids = Vec::from_iter(nodes.into_iter().map(Node::id));
    ids.sort();
    ids
}

fn answered(survey: &Survey) -> Vec<NodeId> {
    survey.nodes().iter().map(NodeStatus::id).collect()
}

#[tokio::test]
async fn a_survey_finds_every_member_and_guest_from_any_node() {
    // More than one leaf set holds.
    let members = members::<24>().await;
    let guests = join_all(members[20..].iter().map(guest)).await;
    let all = ids(members.iter().chain(&guests));
    assert!(guests[0].survey(None, Duration::ZERO).await.unwrap().was_cut_short());
    for caller in [&members[3], &guests[0]] {
        let found = survey(caller, None).await;
        assert_eq!(answered(&found), all);
        assert!(found.silent().is_empty() && found.trees().is_empty());
        for node in members.iter().chain(&guests) {
            let status = found.nodes().iter().find(|it| it.id() == node.id()).unwrap();
            assert_eq!(status.addr(), node.local_addr());
            assert_eq!(status.version(), env!("CARGO_PKG_VERSION"));
            let stats = node.stats();
            let receipts = stats.complete() + stats.incomplete() + stats.no_subscribers();
            assert_eq!((stats.published(), stats.delivered(), receipts), (0, 0, 0));
        }
    }
}

#[tokio::test]
async fn a_survey_draws_the_trees_of_a_topic_and_makes_none() {
    let mut members = Vec::from(members::<4>().await);
    let root = take_root(&mut members);
    let (listener, publisher) = (guest(&members[0]).await, &members[1]);
    let _exact = [subscribe(&listener).await, subscribe(&listener).await];
    let _wide = subscribe_with(&members[2], "prices/*").await;
    assert_eq!(publish(publisher, "1.08").await, (Complete, 2));

    let found = survey(&members[2], Some(TOPIC)).await;
    let names = Vec::from_iter(found.trees().iter().map(|tree| tree.name()));
    assert_eq!(names, [TOPIC, "prices/**", "**"]);
    assert_eq!(found.publishers(), [publisher.id()]);
    let place = |node: &Node| {
        let place = found.trees()[0].places().iter().find(|it| it.node() == node.id());
        place.map(|it| (it.is_root(), it.parent(), it.subscriptions()))
    };
    assert_eq!(place(&root), Some((true, None, 0)));
    assert_eq!(place(&members[0]), Some((false, Some(root.id()), 0)));
    assert_eq!(place(&listener), Some((false, Some(members[0].id()), 2)));
    assert_eq!(place(&members[2]), None);

    let wide = survey(&listener, Some("prices/*/bid")).await;
    assert_eq!(wide.trees(), &found.trees()[1..2]);
    assert_eq!(wide.trees()[0].places().iter().map(Place::subscriptions).sum::<u64>(), 1);

    for _ in 0..2 {
        let unused = survey(&listener, Some("unused")).await;
        assert!(matches!(unused.trees()[0].places(), [only] if only.is_root()));
        assert!(unused.publishers().is_empty());
    }
    assert!(matches!(root.survey(Some("**/a"), NEVER).await, Err(Error::BadTopic { .. })));
}

#[tokio::test]
async fn the_dead_are_named_and_keep_nobody_else_from_answering() {
    let [a, b, c, dead] = members().await;
    let (alive, lost) = (guest(&b).await, guest(&c).await);
    dead.abort().await;
    lost.abort().await;
    let found = with_timeout(a.survey(None, BRIEF)).await.unwrap();
    assert_eq!(answered(&found), ids([&a, &b, &c, &alive]));
    let silent = Vec::from_iter(found.silent().iter().map(|it| (it.id(), it.addr())));
    let mut expected = [(dead.id(), dead.local_addr()), (lost.id(), None)];
    expected.sort();
    assert_eq!(silent, expected);
    assert!(!found.was_cut_short());

    let error = a.status_of(dead.id(), BRIEF / 4).await.unwrap_err();
    assert!(matches!(error, Error::Timeout { .. }), "{error}");
    assert!(error.to_string().ends_with(&format!("waiting for the status of node {}", dead.id())));
    assert!(with_timeout(a.status_of(alive.id(), NEVER)).await.unwrap().is_some());
}

#[tokio::test]
async fn nodes_that_leave_in_order_during_surveys_are_not_silent() {
    let [a, b, c] = members().await;
    let come_and_go = async {
        for _ in 0..10 {
            guest(&b).await.shutdown().await.unwrap();
            member(&c).await.shutdown().await.unwrap();
        }
    };
    let keep_asking = async {
        loop {
            let found = a.survey(None, Duration::from_secs(5)).await.unwrap();
            assert_eq!(found.silent(), []);
        }
    };
    tokio::select! {
        () = with_timeout(come_and_go) => {}
        () = keep_asking => {}
    }
    assert_eq!(answered(&survey(&a, None).await), ids([&a, &b, &c]));
}

#[tokio::test]
async fn a_status_has_the_counters_and_the_peers_of_its_node() {
    let [a, b] = members().await;
    let (caller, publisher) = (guest(&a).await, guest(&b).await);
    let _subscription = subscribe(&a).await;
    for _ in 0..20 {
        publish(&publisher, "1.08").await;
    }
    let status = with_timeout(caller.status_of(publisher.id(), NEVER)).await.unwrap().unwrap();
    assert_eq!((status.stats().published(), status.stats().complete()), (20, 20));
    assert!(status.peers().iter().any(|peer| peer.id() == b.id() && peer.round_trip().is_some()));
    assert!(status.uptime() > Duration::ZERO && status.stats().bytes_sent() > 0);

    let own = publisher.stats();
    let [told, own] = [status.stats(), &own].map(|stats| stats.receipt_latency().unwrap());
    assert_eq!((told.sum(), told.max()), (own.sum(), own.max()));
    assert_eq!(told.count_up_to(own.percentile(50.0)), own.count_up_to(own.percentile(50.0)));
    assert_eq!([Duration::ZERO, Duration::MAX].map(|bound| told.count_up_to(bound)), [0, 20]);

    let itself = with_timeout(caller.status_of(caller.id(), NEVER)).await.unwrap();
    assert_eq!(itself.map(|it| (it.id(), it.addr())), Some((caller.id(), None)));
    let nobody = "7".repeat(32).parse().unwrap();
    assert!(with_timeout(caller.status_of(nobody, NEVER)).await.unwrap().is_none());
}

#[tokio::test]
async fn a_member_that_bars_the_asker_is_reached_through_another() {
    let [a, b] = members().await;
    let caller = guest(&a).await;
    b.bar(caller.id());
    assert_eq!(answered(&survey(&caller, None).await), ids([&a, &b, &caller]));
}

#[tokio::test]
async fn a_survey_ends_when_its_node_stops() {
    let [a, dead] = members().await;
    dead.abort().await;
    let (outcome, ()) =
        with_timeout(async { tokio::join!(a.survey(None, NEVER), a.abort()) }).await;
    assert!(matches!(outcome, Err(Error::ShutDown)));
    assert!(matches!(a.status_of(a.id(), NEVER).await, Err(Error::ShutDown)));
}
