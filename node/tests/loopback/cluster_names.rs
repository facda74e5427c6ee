//! Nodes of different clusters refuse each other, and an unauthenticated peer does not learn a
//! cluster's name.

use std::sync::{Arc, Mutex};

use futures_util::future::join_all;
use rootcast::{Builder, Error, IncompleteReason, Node, ReceiptStatus::Complete, Secret};

use crate::{cluster::*, raw_peer::*};

const BLUE: &str = r#"the cluster "blue""#;
const GREEN: &str = r#"the cluster "grün""#;
const NAMELESS: &str = "a cluster with no name";

async fn founder(builder: Builder) -> Node {
    builder.listen("127.0.0.1:0").start().await.unwrap()
}

#[tokio::test]
async fn another_name_or_none_is_refused_with_or_without_a_secret() {
    let mut cases = Vec::new();
    for nameless in [builder(), builder().secret(Secret::generate().unwrap())] {
        let [blue, green] = ["blue", "grün"].map(|name| nameless.clone().cluster(name));
        cases.extend([
            (blue.clone(), BLUE, green, GREEN),
            (blue.clone(), BLUE, nameless.clone(), NAMELESS),
            (nameless, NAMELESS, blue, BLUE),
        ]);
    }
    join_all(cases.into_iter().map(async |(seed, theirs, joiner, ours)| {
        let seed = founder(seed).await;
        let joiner = joiner.join(address(&seed)).join_timeout(None);
        for error in join_all([joiner.clone(), joiner.listen("127.0.0.1:0")].map(failure)).await {
            let expected = format!("it belongs to {theirs}, and this node to {ours}");
            assert!(
                matches!(&error, Error::Refused { reason, .. } if *reason == expected),
                "{error}"
            );
        }
        assert_eq!((seed.stats().frames_received(), seed.peers().len()), (0, 0));
    }))
    .await;
}

#[tokio::test]
async fn one_name_is_admitted_under_either_of_two_secrets() {
    let [old, new] = [(); 2].map(|()| Secret::generate().unwrap());
    let named = || builder().cluster("é".repeat(32));
    let seed = founder(named().secret(old.clone()).secret(new.clone())).await;
    let _subscription = subscribe(&seed).await;
    for secret in [old, new] {
        let guest = named().secret(secret).join(address(&seed)).start().await.unwrap();
        assert_eq!(publish(&guest, "hello").await, (Complete, 1));
    }
}

#[tokio::test]
async fn a_cluster_that_reuses_an_address_of_another_does_not_merge_with_its_survivors() {
    let (log, shared) = (Log::capture(), builder().secret(Secret::generate().unwrap()));
    let [blue, green] = ["blue", "grün"].map(|name| shared.clone().cluster(name));
    let first = founder(blue.clone()).await;
    let reused = address(&first);
    let survivors = [founder(blue.clone().join(reused)).await, founder(blue.join(reused)).await];
    let mut jobs = subscribe(&survivors[0]).await;
    first.abort().await;

    let newcomer = green.listen(reused).start().await.unwrap();
    let received =
        format!("{reused} refused this node: it belongs to {GREEN}, and this node to {BLUE}");
    until(|| log.warnings(&received) == survivors.len()).await;
    assert_eq!(log.warnings(&format!("it belongs to {BLUE}, and this node to {GREEN}")), 1);

    // It cannot tell that all who call its address belong to another cluster.
    let receipt = with_timeout(newcomer.publish(TOPIC, "green job").await.unwrap()).await.unwrap();
    assert_eq!((receipt.reason(), receipt.subscribers()), (Some(IncompleteReason::CutOff), 0));
    assert_eq!((newcomer.stats().frames_received(), newcomer.peers().len()), (0, 0));
    publish(&survivors[1], numbered(0, 4)).await;
    expect_numbers(&mut jobs, 0..1).await;
}

#[tokio::test]
async fn a_peer_whose_messages_lack_the_name_has_none() {
    let node = founder(builder().cluster("blue")).await;
    let connection = RawPeer::new().dial(address(&node)).await.unwrap();
    assert_eq!(exchange(&connection, &hello([None; 2])).await, Err((11, "blue\n".into())));

    let seed = RawPeer::new().listen(|quic, _| Some(welcome([None; 2], quic.remote_address())));
    let error = failure(builder().cluster("blue").join(seed)).await;
    assert!(
        error.to_string().ends_with(&format!("{NAMELESS}, and this node to {BLUE}")),
        "{error}"
    );
}

#[tokio::test]
async fn an_unauthenticated_peer_learns_neither_the_name_nor_its_length() {
    let closed = builder().secret(Secret::generate().unwrap());
    let node = founder(closed.clone().cluster("production")).await;
    let connection = RawPeer::new().dial(address(&node)).await.unwrap();
    assert_eq!(exchange(&connection, &hello([None; 2])).await, Err((4, "secret needed".into())));

    let hellos = Arc::new(Mutex::new(Vec::new()));
    let heard = hellos.clone();
    let unauthenticated = RawPeer::new().listen(move |connection, hello| {
        heard.lock().unwrap().push(hello);
        connection.close(3u32.into(), b"");
        None
    });
    let names = ["production", "production-in-the-second-region"];
    join_all(names.map(|name| failure(closed.clone().cluster(name).join(unauthenticated)))).await;
    let hellos = hellos.lock().unwrap();
    assert!(!hellos.concat().windows(10).any(|window| window == b"production"));
    // The random incarnation takes a varying number of bytes.
    assert!(hellos[0].len().abs_diff(hellos[1].len()) < 10);
}

#[tokio::test]
async fn names_in_a_refusal_are_cut_and_lose_their_control_characters() {
    let seed = RawPeer::new().listen(|connection, _| {
        connection.close(11u32.into(), format!("\x1b[2J\u{202e}\n{}", "x".repeat(500)).as_bytes());
        None
    });
    let error = failure(builder().join(seed)).await.to_string();
    let names = format!(r#""[2J", and this node to the cluster "{}""#, "x".repeat(64));
    assert!(error.ends_with(&names), "{error}");
}

#[tokio::test]
async fn a_bad_name_is_an_error_that_gives_the_limit() {
    for (name, flaw) in
        [("", "is empty"), (&"x".repeat(65), "has 65 bytes"), ("a\n", "has a control character")]
    {
        let error = failure(builder().cluster(name).listen("127.0.0.1:0")).await;
        let expected = format!("a cluster name is 1 to 64 bytes of text, but this one {flaw}");
        assert!(matches!(error, Error::BadSettings { reason, .. } if reason == expected));
    }
}
