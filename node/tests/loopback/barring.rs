//! An application's own kill and pardon.

use rootcast::{
    Error,
    PeerEventKind::{Joined, Killed, Pardoned},
    ReceiptStatus::Complete,
    Settings,
};

use crate::cluster::*;

#[tokio::test]
async fn a_killed_peer_stays_out_until_its_pardon_and_then_gets_what_it_missed() {
    let node = first_member().await;
    for is_guest in [true, false] {
        let peer = builder().settings(Settings::lan().fatal_lost_messages(4)).join(address(&node));
        let peer = if is_guest { peer } else { peer.listen("127.0.0.1:0") }.start().await.unwrap();
        let (mut events, mut its_events) = (node.peer_events(), peer.peer_events());
        let mut subscription = subscribe(&peer).await;
        node.bar(peer.id());
        assert_eq!(changes(&mut events, peer.id(), Killed).await.last(), Some(&Killed));
        assert!(matches!(node.send(peer.id(), "x").await, Err(Error::PeerKilled { .. })));
        drop(node.publish(TOPIC, numbered(0, 8)).await.unwrap());

        // By then it has tried for its whole kill time.
        changes(&mut its_events, node.id(), Killed).await;
        assert!(!node.is_alive(peer.id()) && node.peers().is_empty());
        assert_eq!(peer.stats().delivered(), 0);

        node.unbar(peer.id());
        assert_eq!(changes(&mut events, peer.id(), Pardoned).await, [Pardoned]);
        expect_numbers(&mut subscription, 0..1).await;
        with_timeout(node.send(peer.id(), "x")).await.unwrap();
        with_timeout(peer.shutdown()).await.unwrap();
    }
}

#[tokio::test]
async fn an_id_that_is_barred_is_refused_with_the_reason_after_a_restart_too() {
    let (node, folder) = (first_member().await, tempfile::tempdir().unwrap());
    let joiner = builder().key_file(folder.path().join("key")).join(address(&node));
    let peer = joiner.clone().start().await.unwrap();
    with_timeout(peer.shutdown()).await.unwrap();

    node.bar(peer.id());
    let error = failure(joiner.clone()).await;
    assert!(matches!(error, Error::Refused { .. }) && error.to_string().contains("barred"));
    node.unbar(peer.id());
    let peer = with_timeout(joiner.start()).await.unwrap();
    with_timeout(node.send(peer.id(), "x")).await.unwrap();
}

#[tokio::test]
async fn a_member_that_all_others_bar_is_out_and_its_topics_move() {
    let mut nodes = Vec::from(members::<4>().await);
    let root = take_root(&mut nodes);
    let mut subscription = subscribe(&nodes[0]).await;
    nodes.iter().for_each(|node| node.bar(root.id()));
    assert_eq!(publish(&nodes[1], numbered(0, 8)).await, (Complete, 1));
    expect_numbers(&mut subscription, 0..1).await;
    assert!(nodes.iter().any(|node| node.is_root(TOPIC).unwrap()));
}

#[tokio::test]
async fn a_bar_holds_against_frames_that_a_third_member_passes_on() {
    let [a, b, c] = members().await;
    let mut events = b.peer_events();
    a.bar(b.id());
    changes(&mut events, a.id(), Killed).await;
    assert!(!a.is_alive(b.id()) && c.is_alive(a.id()) && c.is_alive(b.id()));
}

#[tokio::test]
async fn its_own_id_and_a_needless_pardon_change_nothing() {
    let [a, b] = members().await;
    let mut events = a.peer_events();
    a.bar(a.id());
    a.unbar(b.id());
    with_timeout(a.send(a.id(), "x")).await.unwrap();
    with_timeout(a.send(b.id(), "x")).await.unwrap();
    a.bar(b.id());
    a.bar(b.id());
    a.unbar(b.id());
    assert_eq!(changes(&mut events, b.id(), Pardoned).await, [Joined, Killed, Pardoned]);
}
