//! The limits on handshakes and connections: at each, and one past it.

use std::{net::SocketAddr, time::Duration};

use rootcast::{Builder, Error, Node, ReceiptStatus::Complete, Settings};
use tokio::net::UdpSocket;

use crate::{cluster::*, raw_peer::*};

async fn limited(settings: Settings) -> Node {
    builder().listen("127.0.0.1:0").settings(settings).start().await.unwrap()
}

async fn why_not(joiner: Builder) -> String {
    match failure(joiner.join_timeout(Some(Duration::from_secs(2)))).await {
        Error::JoinFailed { mut attempts, .. } => attempts.remove(0).1,
        other => panic!("{other}"),
    }
}

#[tokio::test]
async fn guests_leave_room_for_members_and_a_full_node_admits_the_next_when_one_goes() {
    let node = limited(Settings::lan().max_connections(4).max_guests(4)).await;
    let joiner = builder().join(address(&node));
    let guests = [guest(&node).await, guest(&node).await, guest(&node).await];
    let reason = why_not(joiner.clone()).await;
    assert_eq!(reason, "it is full: `max_connections` is 4, of which guests may take 3");

    let _last = RawPeer::new().connect_admitted(address(&node)).await;
    // It does not found a cluster of its own either.
    let (_, own) = silent_address();
    let reason = why_not(joiner.clone().listen(own).join(own)).await;
    assert_eq!(reason, "it is full: `max_connections` is 4");

    let log = Log::capture();
    let waiting = tokio::spawn(joiner.listen("127.0.0.1:0").start());
    until(|| log.text().contains("it is full")).await;
    with_timeout(guests[0].shutdown()).await.unwrap();
    assert!(with_timeout(waiting).await.unwrap().unwrap().is_alive(node.id()));
}

#[tokio::test]
async fn a_guest_past_the_limit_is_told_so_and_is_taken_by_another_member_once_there_is_one() {
    let node = limited(Settings::lan().max_guests(2)).await;
    let _guests = [guest(&node).await, guest(&node).await];
    let reason = why_not(builder().join(address(&node))).await;
    assert_eq!(reason, "it is full: it has as many guests as its `max_guests`");

    let other = member(&node).await;
    let (third, _subscription) = (guest(&node).await, subscribe(&node).await);
    assert!(third.is_alive(other.id()));
    assert_eq!(publish(&third, "hello").await, (Complete, 1));
}

#[tokio::test]
async fn a_full_node_lets_a_peer_connect_again_and_its_fifth_connection_closes_its_first() {
    let node = limited(Settings::lan().max_connections(1).max_guests(0)).await;
    let (raw_peer, mut connections) = (RawPeer::new(), Vec::new());
    for _ in 0..4 {
        connections.push(raw_peer.connect_admitted(address(&node)).await);
    }
    assert!(connections[0].close_reason().is_none());
    let _fifth = raw_peer.connect_admitted(address(&node)).await;
    // Sooner than a replaced connection is retired, which takes seconds.
    assert_eq!(close_reason(&connections[0]).await.0, 0);
    assert!(connections[1].close_reason().is_none());
}

/// Whether the node's answer to a first packet is a Retry. That packet is all that the node gets,
/// as from a forged address.
async fn is_retried(node: SocketAddr) -> bool {
    let socket = UdpSocket::bind("127.0.0.1:0").await.unwrap();
    let (mut packet, address) = ([0; 2048], socket.local_addr().unwrap());
    let dial = tokio::spawn(async move { RawPeer::new().dial(address).await });
    let length = with_timeout(socket.recv(&mut packet)).await.unwrap();
    dial.abort();

    let socket = UdpSocket::bind("127.0.0.1:0").await.unwrap();
    socket.send_to(&packet[..length], node).await.unwrap();
    with_timeout(socket.recv(&mut packet)).await.unwrap();
    packet[0] & 0xb0 == 0xb0
}

#[tokio::test]
async fn past_a_quarter_of_the_handshakes_a_dialler_must_prove_its_address_and_still_gets_in() {
    let node = limited(Settings::wan().max_handshakes(8)).await;
    for expected in [false, false, true, true, true, true, true, true, true, true] {
        assert_eq!(is_retried(address(&node)).await, expected);
    }
    builder().settings(Settings::wan()).join(address(&node)).start().await.unwrap();
}

#[tokio::test]
async fn admissions_count_as_handshakes_and_one_past_the_limit_waits_while_peers_go_on() {
    let settings = Settings::wan().max_handshakes(3);
    let node = limited(settings.clone()).await;
    let joiner = builder().settings(settings).join(address(&node));
    let (peer, _subscription) = (joiner.clone().start().await.unwrap(), subscribe(&node).await);
    let mut silent = Vec::new();
    for _ in 0..3 {
        silent.push(RawPeer::new().dial(address(&node)).await.unwrap());
    }
    let short_timeout = joiner.clone().join_timeout(Some(Duration::from_millis(500)));
    assert!(failure(short_timeout).await.to_string().ends_with("(no answer)"));
    assert_eq!(publish(&peer, "hello").await, (Complete, 1));

    silent.pop();
    joiner.start().await.unwrap();
}
