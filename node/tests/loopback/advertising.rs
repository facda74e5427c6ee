//! The address that a member gives its peers, and the check that they can dial it.

use std::{net::SocketAddr, time::Duration};

use rootcast::{Error, ReceiptStatus::Complete};

use crate::{cluster::*, raw_peer::*, udp_proxy::UdpProxy};

#[tokio::test]
async fn peers_know_a_member_by_the_address_that_it_advertises() {
    let (seed, (_, own)) = (first_member().await, silent_address());
    let forwarded = UdpProxy::CLEAN.to(own).await;
    let joiner = builder().listen(own).advertise(forwarded).join(address(&seed));
    let node = joiner.start().await.unwrap();
    assert_eq!((node.local_addr(), node.advertised_addr()), (Some(own), Some(forwarded)));
    assert_eq!(seed.peers()[0].addr(), Some(forwarded));
    assert_eq!(seed.stats().connections(), 1);

    let _subscription = subscribe(&node).await;
    let later = member(&seed).await;
    assert!(later.peers().iter().any(|peer| peer.addr() == Some(forwarded)));
    assert_eq!(publish(&later, "hello").await, (Complete, 1));
    assert_eq!(later.advertised_addr(), later.local_addr());
    assert_eq!(guest(&seed).await.advertised_addr(), None);
}

#[tokio::test]
async fn an_address_where_nobody_or_somebody_else_answers_fails_the_start_unknown_to_the_ring() {
    let ([seed, other], (_socket, silent)) = (members().await, silent_address());
    for wrong in [silent, address(&other)] {
        // In its own join list, so that it would found a cluster while the check goes on.
        let (_, own) = silent_address();
        let joiner = builder().listen(own).advertise(wrong).join(own).join(address(&seed));
        let error = failure(joiner.join_timeout(None)).await;
        assert!(matches!(error, Error::Unreachable { address, .. } if address == wrong), "{error}");
        let start = format!("{} cannot reach this node at {wrong};", address(&seed));
        assert!(error.to_string().starts_with(&start), "{error}");
        assert_eq!((seed.peers().len(), other.peers().len()), (1, 1));
    }
}

#[tokio::test]
async fn a_member_that_dials_the_joiner_does_not_learn_its_wrong_address_either() {
    let ((socket, own), (_socket, wrong)) = (silent_address(), silent_address());
    let (_, first) = silent_address();
    let shared = builder().join(first).join(own);
    let seed = shared.clone().listen(first).start().await.unwrap();
    drop(socket);
    let error = failure(shared.listen(own).advertise(wrong)).await;
    assert!(matches!(error, Error::Unreachable { .. }), "{error}");
    assert_eq!(seed.stats().frames_received(), 0);
}

#[tokio::test]
async fn members_that_advertise_and_share_a_join_list_start_together() {
    let list = [(); 3].map(|()| silent_address()).map(|(_, address)| address);
    let shared = list.iter().fold(builder(), |builder, address| builder.join(address));
    let starts = list.map(|address| shared.clone().listen(address).advertise(address).start());
    let nodes = with_timeout(futures_util::future::try_join_all(starts)).await.unwrap();
    until(|| nodes.iter().all(|node| node.peers().len() == 2)).await;
}

#[tokio::test]
async fn a_member_on_a_wildcard_address_takes_the_ip_that_its_first_peer_saw_unless_loopback() {
    // The first is kept for documentation. The made-up peer only names it, and nobody dials it.
    for (seen, taken) in [([192, 0, 2, 7], [192, 0, 2, 7]), ([127, 0, 0, 1], [0; 4])] {
        let (_, own) = silent_address();
        let with_port = move |ip| SocketAddr::from((ip, own.port()));
        let peer = RawPeer::new().listen(move |_, _| Some(welcome([None; 2], with_port(seen))));
        let joiner = builder().open(true).listen(with_port([0; 4])).join(peer).join(own);
        assert_eq!(joiner.start().await.unwrap().advertised_addr(), Some(with_port(taken)));
    }
}

#[tokio::test]
async fn a_peer_is_dialled_back_once_at_most_in_each_way() {
    let node = first_member().await;
    let ((_socket, first), (socket, second)) = (silent_address(), silent_address());
    let connection = RawPeer::new().connect_admitted(address(&node)).await;
    for request in [(first, false), (first, true), (second, false), (second, true)] {
        assert_eq!(
            exchange(&connection, &postcard::to_allocvec(&(0_u8, request)).unwrap()).await,
            Ok(vec![0])
        );
    }
    socket.set_read_timeout(Some(Duration::from_millis(1))).unwrap();
    assert!(socket.recv(&mut [0]).is_err());
}

#[tokio::test]
async fn an_address_that_cannot_be_advertised_is_refused_by_name() {
    let member = builder().listen("127.0.0.1:0");
    for text in ["0.0.0.0:7420", "[::]:7420", "127.0.0.1:0", "127.0.0.1"] {
        let error = failure(member.clone().open(true).advertise(text)).await;
        assert!(matches!(&error, Error::BadAddress { address, .. } if address == text), "{error}");
    }
    let (_socket, silent) = silent_address();
    let error = failure(builder().join(silent).advertise(silent)).await;
    assert!(error.to_string().contains("only a member has an address to advertise"), "{error}");

    // With no join address, nobody is told of it.
    let distant = member.advertise("192.0.2.7:7420");
    assert!(matches!(failure(distant.clone()).await, Error::NeedsOpen { .. }));
    distant.open(true).start().await.unwrap();
}
