//! Subscriptions to wildcards, and to several patterns at once.

use rootcast::{Error, Interest, Node, ReceiptStatus::*, Subscription};

use crate::cluster::*;

async fn count(node: &Node, topic: &str) -> (rootcast::ReceiptStatus, u32) {
    summary(with_timeout(node.publish(topic, "").await.unwrap()).await.unwrap())
}

async fn next_match(subscription: &mut Subscription) -> String {
    let message = next_message(subscription).await;
    format!("{} by {}", message.topic(), message.pattern())
}

#[tokio::test]
async fn overlapping_subscriptions_of_one_node_each_get_one_copy_with_one_id() {
    let [first, subscriber, _other] = members().await;
    let mut wide = with_timeout(subscriber.subscribe("a/*")).await.unwrap();
    let mut exact = with_timeout(subscriber.subscribe("a/b")).await.unwrap();
    let publisher = guest(&first).await;
    assert_eq!(count(&publisher, "a/b").await, (Complete, 1));
    assert_eq!(count(&publisher, "a/b/c").await, (NoSubscribers, 0));
    assert_eq!(count(&publisher, "a/c").await, (Complete, 1));

    assert_eq!(next_message(&mut wide).await.id(), next_message(&mut exact).await.id());
    assert_eq!(next_match(&mut wide).await, "a/c by a/*");
    assert_eq!((wide.try_next(), exact.try_next()), (None, None));
}

#[tokio::test]
async fn several_patterns_give_one_copy_in_the_order_published() {
    let [publisher, subscriber] = members().await;
    let patterns = ["a/b", "*/b", "c/**", "a/b"];
    let mut subscription =
        with_timeout(subscriber.subscribe(Interest::any_of(patterns))).await.unwrap();
    assert_eq!(Vec::from_iter(subscription.patterns()), patterns[..3]);
    for topic in ["c/d/e", "a/b", "c", "c/b"].repeat(500) {
        publisher.publish(topic, "").await.unwrap();
    }
    for expected in ["c/d/e by c/**", "a/b by a/b", "c/b by */b"].repeat(500) {
        assert_eq!(next_match(&mut subscription).await, expected);
    }
}

#[tokio::test]
async fn a_wildcard_gets_no_direct_message() {
    let [sender, receiver] = members().await;
    let mut all = with_timeout(receiver.subscribe("**")).await.unwrap();
    with_timeout(sender.send(receiver.id(), "private")).await.unwrap();
    assert_eq!(count(&sender, "t").await, (Complete, 1));
    assert_eq!(next_match(&mut all).await, "t by **");
}

#[tokio::test]
async fn a_bad_pattern_or_none_is_refused() {
    let node = first_member().await;
    for (patterns, cause) in [(&["a", "**/b"][..], "last level"), (&["$a/*"], "$"), (&[], "needs")]
    {
        let error = node.subscribe(Interest::any_of(patterns)).await.unwrap_err();
        assert!(matches!(error, Error::BadTopic { .. }), "{error}");
        assert!(error.to_string().contains(cause), "{error}");
    }
}

#[tokio::test]
async fn reserved_topics_are_reached_only_by_the_reserved_handle() {
    let [first, second] = members().await;
    let (own, other) = (first.reserved(), second.reserved());
    let (mut all, _any) =
        (first.subscribe("**").await.unwrap(), first.responder("**").await.unwrap());
    let mut heard = own.subscribe("$a/b").await.unwrap();

    with_timeout(other.publish("$a/b", "hidden").await.unwrap()).await.unwrap();
    assert_eq!(next_message(&mut heard).await.payload(), "hidden");
    second.publish("a/b", "plain").await.unwrap();
    assert_eq!(next_message(&mut all).await.payload(), "plain");
    let asked = other.request("$a/b", "", std::time::Duration::MAX).await;
    assert!(matches!(asked, Err(Error::NoResponder)));

    for (node, topic) in [(&second, "$a/b"), (&other, "a/b"), (&other, "$"), (&other, "$a/*")] {
        assert!(matches!(node.publish(topic, "").await, Err(Error::BadTopic { .. })));
        assert!(matches!(node.subscribe(topic).await, Err(Error::BadTopic { .. })));
    }
}
