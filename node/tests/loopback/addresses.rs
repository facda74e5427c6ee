//! The addresses and topics that a node takes, and what it says of those that it does not.

use std::{io::ErrorKind, net::UdpSocket, time::Duration};

use rootcast::{Error, ReceiptStatus::Complete, Settings};

use crate::cluster::*;

#[tokio::test]
async fn a_malformed_address_is_refused_by_name() {
    let malformed =
        ["", "7420", ":7420", "localhost", "127.0.0.1:65536", "127.0.0.256:1", "::1:7420", "a b:1"];
    for text in malformed {
        for builder in [builder().listen(text), builder().join(text)] {
            let error = builder.start().await.unwrap_err();
            assert!(matches!(&error, Error::BadAddress { address, .. } if address == text));
        }
    }
    let error = builder().join("127.0.0.1:0").start().await.unwrap_err();
    assert_eq!(error.to_string(), r#"bad address "127.0.0.1:0": port 0 cannot be dialled"#);
    assert!(matches!(builder().start().await, Err(Error::NoAddress)));
}

#[tokio::test]
async fn an_address_other_than_loopback_needs_open() {
    let (_socket, silent) = silent_address();
    // The wildcard is no loopback address, yet leads nowhere but to this host.
    let wildcard = format!("0.0.0.0:{}", silent.port());
    for builder in [builder().listen(&wildcard), builder().join(silent).join(&wildcard)] {
        let error = builder.start().await.unwrap_err();
        assert!(matches!(&error, Error::NeedsOpen { address, .. } if *address == wildcard));
    }
}

#[tokio::test]
async fn open_members_on_the_wildcard_address_are_reached_where_they_were_seen() {
    let open = builder().listen("0.0.0.0:0").open(true);
    let seed = open.clone().start().await.unwrap();
    let joining = open.join(format!("127.0.0.1:{}", address(&seed).port()));
    let (b, c) = (joining.clone().start().await.unwrap(), joining.start().await.unwrap());

    let _subscription = subscribe(&b).await;
    assert_eq!(publish(&c, "hello").await, (Complete, 1));
    assert!(c.peers().iter().all(|peer| peer.addr().unwrap().ip().is_loopback()));
}

#[tokio::test]
async fn a_port_in_use_is_an_error_that_names_it() {
    let holder = first_member().await;
    let error = builder().listen(address(&holder)).start().await.unwrap_err();
    assert!(error.to_string().starts_with(&format!("cannot listen on {}", address(&holder))));
    assert!(matches!(error, Error::Bind { cause, .. } if cause.kind() == ErrorKind::AddrInUse));
}

#[tokio::test]
async fn a_name_is_resolved_and_one_live_address_in_the_list_is_enough() {
    let seed = builder().listen("localhost:0").start().await.unwrap();
    let (_socket, dead) = silent_address();
    let joining = builder().join(dead).join(format!("localhost:{}", address(&seed).port()));
    let _subscription = subscribe(&seed).await;
    for builder in [joining.clone(), joining.listen("localhost:0")] {
        assert_eq!(publish(&builder.start().await.unwrap(), "hello").await, (Complete, 1));
    }
}

#[tokio::test]
async fn ipv6_works_where_the_host_has_it() {
    if UdpSocket::bind("[::1]:0").is_err() {
        return;
    }
    let seed = builder().listen("[::1]:0").start().await.unwrap();
    let member = builder().listen("[::1]:0").join(address(&seed)).start().await.unwrap();
    let _subscription = subscribe(&member).await;
    assert_eq!(publish(&guest(&seed).await, "hello").await, (Complete, 1));

    let ipv4 = builder().listen("127.0.0.1:0").join_timeout(Some(Duration::from_millis(500)));
    let error = ipv4.join(address(&seed)).start().await.unwrap_err();
    assert!(error.to_string().contains("of the other IP version"), "{error}");
}

#[tokio::test]
async fn a_bad_topic_is_refused_everywhere_and_one_at_the_limits_is_not() {
    let node = first_member().await;
    let (longest, deepest) = ("x".repeat(1024), ["x"; 32].join("/"));
    for topic in ["", "a/**/b", "$own", &format!("{longest}x"), &format!("{deepest}/x")] {
        assert!(
            matches!(Settings::lan().check_topic(topic), Err(Error::BadTopic { .. })),
            "{topic}"
        );
        assert!(matches!(node.publish(topic, "").await, Err(Error::BadTopic { .. })));
        assert!(matches!(node.subscribe(topic).await, Err(Error::BadTopic { .. })));
        assert!(matches!(node.is_root(topic), Err(Error::BadTopic { .. })));
    }
    for pattern in ["a/*", "a/**"] {
        assert!(
            matches!(Settings::lan().check_topic(pattern), Err(Error::BadTopic { .. })),
            "{pattern}"
        );
        assert!(matches!(node.publish(pattern, "").await, Err(Error::BadTopic { .. })));
        assert!(matches!(node.is_root(pattern), Err(Error::BadTopic { .. })));
    }
    let guest = guest(&node).await;
    for topic in [&longest, &deepest, "/préis/€"] {
        let mut subscription = with_timeout(node.subscribe(topic)).await.unwrap();
        guest.publish(topic, "").await.unwrap();
        assert_eq!(next_message(&mut subscription).await.topic(), topic);
    }
}
