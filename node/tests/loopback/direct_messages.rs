//! Messages to one node.

use futures_util::future::join_all;
use rootcast::{Error, NodeId};

use crate::cluster::*;

#[tokio::test]
async fn members_and_guests_reach_each_other_and_themselves() {
    let [a, b, c] = members().await;
    let nodes = [guest(&a).await, guest(&b).await, a, b, c];
    for from in &nodes {
        for to in &nodes {
            let text = format!("{} to {}", from.id(), to.id());
            with_timeout(from.send(to.id(), &text)).await.unwrap();

            let mut inbox = to.direct_messages();
            let message = inbox.try_next().expect("it is there when `send` returns");
            assert_eq!((message.sender(), &message.payload()[..]), (from.id(), text.as_bytes()));
            assert_eq!(inbox.try_next(), None);
        }
    }
}

#[tokio::test]
async fn more_than_an_inbox_holds_arrives_once_and_in_order() {
    let [a, b] = members().await;
    let receiver = guest(&b).await;
    let send = async {
        for number in 0..400 {
            a.send(receiver.id(), numbered(number, 64 << 10)).await.unwrap();
        }
    };
    let receive = async {
        let mut inbox = receiver.direct_messages();
        for number in 0..400 {
            assert!(*inbox.next().await.unwrap().payload() == numbered(number, 64 << 10));
        }
    };
    with_timeout(async { tokio::join!(send, receive) }).await;
    assert_eq!(receiver.direct_messages().try_next(), None);
}

#[tokio::test]
async fn a_dropped_stream_takes_no_message_with_it() {
    let [a, b] = members().await;
    let sent =
        with_timeout(join_all((0..10).map(|number| a.send(b.id(), numbered(number, 4))))).await;
    assert!(sent.iter().all(Result::is_ok));
    for number in 0..10 {
        assert_eq!(number_of(b.direct_messages().try_next().unwrap().payload()), number);
    }
}

#[tokio::test]
async fn a_send_to_an_id_that_nobody_has_says_that_it_did_not_arrive() {
    let [a, b] = members().await;
    let nobody: NodeId = "0123456789abcdef0123456789abcdef".parse().unwrap();
    for sender in [&guest(&b).await, &a] {
        let error = with_timeout(sender.send(nobody, "hello")).await.unwrap_err();
        assert!(matches!(error, Error::NoSuchNode { peer, .. } if peer == nobody), "{error}");
    }
}

#[tokio::test]
async fn a_newcomer_at_a_dead_peers_address_does_not_get_its_messages() {
    let [a, b] = members().await;
    b.abort().await;
    let newcomer = builder().listen(address(&b)).start().await.unwrap();

    let error = with_timeout(a.send(b.id(), "for b alone")).await.unwrap_err();
    assert!(matches!(error, Error::Unconfirmed { .. } | Error::NoSuchNode { .. }), "{error}");
    assert_eq!(newcomer.direct_messages().try_next(), None);
    assert_eq!(newcomer.stats().frames_received(), 0);
}
