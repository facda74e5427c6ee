//! Peers that speak QUIC but not the protocol, or whose version or settings are incompatible. Each
//! loses its connection, and no other peer is affected.

use std::{net::UdpSocket, time::Duration};

use futures_util::FutureExt;
use quinn::ConnectionError;
use rootcast::{Error, ReceiptStatus::Complete, Settings};
use rootcast_engine::PROTOCOL_VERSION;

use crate::{cluster::*, raw_peer::*};

/// Sends `bytes` to a member of a working cluster, and returns why that closed the connection.
async fn reason_for_closing_after(bytes: &[u8]) -> String {
    let [a, b] = members().await;
    let (mut subscription, mut events) = (subscribe(&a).await, a.peer_events());
    assert_eq!(publish(&b, numbered(0, 4)).await, (Complete, 1));

    let connection = RawPeer::new().connect_admitted(address(&a)).await;
    let mut stream = connection.open_uni().await.unwrap();
    stream.write_all(bytes).await.unwrap();
    let (code, reason) = close_reason(&connection).await;
    assert_eq!(code, 1);

    assert_eq!(publish(&b, numbered(1, 4)).await, (Complete, 1));
    expect_numbers(&mut subscription, 0..2).await;
    until(|| a.stats().connections() == 1).await;
    a.abort().await;
    while let Some(event) = events.next().await {
        assert_eq!((event.peer(), event.kind()), (b.id(), rootcast::PeerEventKind::Joined));
    }
    reason
}

#[tokio::test]
async fn a_frame_that_does_not_decode_closes_only_its_own_connection() {
    let garbage = [&20u32.to_be_bytes()[..], &[0xff; 20]].concat();
    let empty_piece = [0x80, 0, 0, 0, 0, 0, 0, 0, 9];
    for bytes in [&garbage[..], &empty_piece] {
        assert_ne!(reason_for_closing_after(bytes).await, "");
    }
}

#[tokio::test]
async fn a_frame_at_the_limit_is_read_and_one_past_it_is_refused_before_it_is_sent() {
    const LIMIT: u32 = 9 << 20;
    let longest = [&LIMIT.to_be_bytes()[..], &vec![0xff; LIMIT as usize]].concat();
    assert!(!reason_for_closing_after(&longest).await.contains("limit"));
    let first_piece = [0x80, 0, 0, 1, 0];
    for (before, length) in [(&[][..], LIMIT + 1), (&[], u32::MAX >> 1), (&first_piece, u32::MAX)] {
        let reason = reason_for_closing_after(&[before, &length.to_be_bytes()].concat()).await;
        assert_eq!(reason, format!("a frame of {length} bytes is past the limit of {LIMIT}"));
    }
}

fn both_versions() -> String {
    let (ours, theirs) = (PROTOCOL_VERSION, PROTOCOL_VERSION + 1);
    format!("it speaks version {theirs} of the protocol, and this node version {ours}")
}

#[tokio::test]
async fn a_dialler_of_another_version_is_told_this_one_and_both_are_logged() {
    let (log, node) = (Log::capture(), first_member().await);
    let newer = RawPeer { versions: vec![PROTOCOL_VERSION + 1], ..RawPeer::new() };
    let connection = newer.dial(address(&node)).await.unwrap();
    let answer = exchange(&connection, &newer.versions[0].to_be_bytes()).await;
    assert_eq!(answer, Err((2, PROTOCOL_VERSION.to_string())));
    until(|| log.warnings(&both_versions()) == 1).await;
}

#[tokio::test]
async fn a_later_release_that_also_speaks_this_version_and_says_more_is_admitted() {
    let node = first_member().await;
    let newer =
        RawPeer { versions: vec![PROTOCOL_VERSION + 1, PROTOCOL_VERSION], ..RawPeer::new() };
    let connection = newer.dial(address(&node)).await.unwrap();
    let answer = exchange(&connection, &[&hello([None; 2])[..], b"more"].concat()).await;
    assert_eq!(proofs_in(&answer.unwrap()), [None; 2]);
    until(|| node.stats().connections() == 1).await;
}

#[tokio::test]
async fn a_join_address_of_another_version_is_told_this_one_and_the_error_names_both() {
    let version = PROTOCOL_VERSION + 1;
    let newer =
        RawPeer { versions: vec![version], ..RawPeer::new() }.listen(move |connection, message| {
            assert_eq!(message, PROTOCOL_VERSION.to_be_bytes());
            connection.close(2u32.into(), version.to_string().as_bytes());
            None
        });
    let error = failure(builder().join(newer)).await;
    assert_eq!(error.to_string(), format!("{newer} refused this node: {}", both_versions()));
}

#[tokio::test]
async fn settings_that_do_not_fit_are_refused_with_both_values() {
    let node = first_member().await;
    let large = Settings::lan().max_payload(16 << 20).max_frame(17 << 20);
    let error = failure(builder().join(address(&node)).settings(large)).await;
    let Error::Refused { reason, .. } = error else { panic!("{error}") };
    let both = "`max_frame` is 9MiB on the peer, and this node sends frames of up to 17MiB";
    assert!(reason.contains(both) && reason.ends_with("the same settings"), "{reason}");
}

#[tokio::test]
async fn a_reason_from_the_network_is_cut_short_and_has_no_control_characters() {
    for code in [6u32, 999] {
        let bad_seed = RawPeer::new().listen(move |connection, _| {
            connection.close(code.into(), "\x1b[2J\nready\u{202e}".repeat(70).as_bytes());
            None
        });
        let joining = builder().join(bad_seed).join_timeout(Some(Duration::from_secs(2)));
        let text = failure(joining).await.to_string();
        assert!(text.contains("?[2J?ready?") && text.len() < 400, "{text}");
        assert!(text.chars().all(|letter| letter.is_ascii() && !letter.is_control()), "{text}");
    }
}

#[tokio::test]
async fn a_hello_at_the_size_limit_is_read_and_a_longer_or_garbled_one_is_refused() {
    let node = first_member().await;
    let padded = |size| hello([None; 2]).into_iter().chain([0; 1024]).take(size).collect();
    let refused = Err((10, "not understood".to_owned()));
    let cases: [(Vec<u8>, _); 4] = [
        (padded(1024), Ok(())),
        (padded(1025), refused.clone()),
        (padded(5), refused.clone()),
        (vec![0xff; 100], refused),
    ];
    for (message, outcome) in cases {
        let connection = RawPeer::new().dial(address(&node)).await.unwrap();
        assert_eq!(exchange(&connection, &message).await.map(drop), outcome);
    }
}

#[tokio::test]
async fn a_peer_that_never_says_hello_has_a_small_window_is_not_read_and_is_closed() {
    let node = first_member().await;
    let connection = RawPeer::new().dial(address(&node)).await.unwrap();
    let mut stream = connection.open_uni().await.unwrap();
    let mut taken = 0;
    while let Ok(count) = with_timeout(stream.write(&[0xff; 4096])).await {
        taken += count;
    }
    assert_eq!(taken, 32 << 10);
    assert_eq!(close_reason(&connection).await.0, 0);
    assert_eq!(node.stats().bytes_received(), 0);
}

#[tokio::test]
async fn an_unauthenticated_peer_gets_only_a_stream_for_each_traffic_class_and_one_for_admission() {
    let node = first_member().await;
    let connection = RawPeer::new().dial(address(&node)).await.unwrap();
    let one_way = [(); 3].map(|()| connection.open_uni().now_or_never());
    let two_way = [(); 2].map(|()| connection.open_bi().now_or_never());
    assert_eq!(one_way.each_ref().map(Option::is_some), [true, true, false]);
    assert_eq!(two_way.each_ref().map(Option::is_some), [true, false]);
    assert_eq!(connection.max_datagram_size(), None);
}

#[tokio::test]
async fn random_packets_do_no_harm() {
    let [a, b] = members().await;
    let (mut subscription, socket) = (subscribe(&a).await, UdpSocket::bind("127.0.0.1:0").unwrap());
    let mut noise = blake3::Hasher::new().finalize_xof();
    for round in 0..100 {
        for size in [0, 1, 5, 21, 22, 60, 1199, 1200, 1472, 9000] {
            let mut packet = vec![0; size];
            noise.fill(&mut packet);
            if round % 2 == 0 && size >= 60 {
                // The header of a first packet of QUIC version 1, with no token.
                let header = [&[0xc0, 0, 0, 0, 1, 8], &packet[6..14], &[0, 0, 0x44, 0]].concat();
                packet[..header.len()].copy_from_slice(&header);
            }
            socket.send_to(&packet, address(&a)).unwrap();
        }
        assert_eq!(publish(&b, numbered(round, 4)).await, (Complete, 1));
    }
    expect_numbers(&mut subscription, 0..100).await;
    assert_eq!(a.peers().len(), 1);
    guest(&a).await;
}

#[tokio::test]
async fn a_public_key_without_its_private_key_is_refused_in_the_handshake() {
    let node = first_member().await;
    // In TLS 1.3 the client is done before the server has checked its signature.
    let error =
        match (RawPeer { presented_key: new_key(), ..RawPeer::new() }).dial(address(&node)).await {
            Ok(connection) => with_timeout(connection.closed()).await,
            Err(error) => error,
        };
    assert!(matches!(error, ConnectionError::ConnectionClosed(_)), "{error}");
    assert_eq!(node.stats().connections(), 0);
}
