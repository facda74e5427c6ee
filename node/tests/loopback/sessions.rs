//! Sessions, `since`, handlers, calls that do not wait, and who is listening.

use std::{sync::Arc, time::Duration};

use rootcast::{BlockingNode, Error, Event, Interest, ReceiptStatus::*};
use tokio::sync::{Semaphore, mpsc};

use crate::cluster::*;

#[tokio::test]
async fn a_session_hears_all_but_itself() {
    let [here, there] = members().await;
    let sessions = [here.session(), here.session(), there.session()];
    let mut subscriptions = Vec::new();
    for session in &sessions {
        subscriptions.push(with_timeout(session.subscribe("chat/*")).await.unwrap());
    }
    for (session, text) in sessions.iter().zip(["0", "1", "2"]) {
        with_timeout(session.publish("chat/a", text).await.unwrap()).await.unwrap();
    }
    for (subscription, texts) in subscriptions.iter_mut().zip([["1", "2"], ["0", "2"], ["0", "1"]])
    {
        assert_eq!(next_texts(subscription, 2).await, texts);
        assert_eq!(subscription.try_next(), None);
    }
}

#[tokio::test]
async fn a_session_has_a_pattern_once_and_drops_one_or_all() {
    let [publisher, subscriber] = members().await;
    let session = subscriber.session();
    let mut both = with_timeout(session.subscribe(Interest::any_of(["a/1", "a/2"]))).await.unwrap();
    let mut other = with_timeout(session.subscribe(TOPIC)).await.unwrap();
    let error = session.subscribe("a/2").await.unwrap_err();
    assert!(matches!(error, Error::AlreadySubscribed { .. }), "{error}");

    assert_eq!([session.unsubscribe("a/1"), session.unsubscribe("a/1")], [true, false]);
    assert_eq!(session.patterns(), ["a/2", TOPIC]);
    for topic in ["a/1", "a/2"] {
        publisher.publish(topic, topic).await.unwrap();
    }
    assert_eq!(next_texts(&mut both, 1).await, ["a/2"]);

    drop(session);
    assert_eq!((with_timeout(both.next()).await, with_timeout(other.next()).await), (None, None));
    assert_eq!(publish(&subscriber, "").await.1, 0);
}

#[tokio::test]
async fn delivery_within_a_node_sends_no_payload() {
    let first = first_member().await;
    let node = guest(&first).await;
    let mut subscription = subscribe(&node).await;
    let before = node.stats().bytes_sent();
    for n in 0..20 {
        assert_eq!(publish(&node, numbered(n, 1 << 20)).await, (Complete, 1));
        expect_numbers(&mut subscription, n..n + 1).await;
    }
    let sent = node.stats().bytes_sent() - before;
    assert!(sent < 100_000, "{sent}");
}

#[tokio::test]
async fn since_brings_what_is_retained_and_then_what_follows() {
    let [publisher, subscriber, _other] = members().await;
    for n in 0..100 {
        assert_eq!(publish(&publisher, numbered(n, 100)).await.0, NoSubscribers);
    }
    let past = Interest::new("prices/*").since(Duration::from_secs(100));
    let mut with_past = subscribe_with(&subscriber, past).await;
    publisher.publish(TOPIC, numbered(100, 100)).await.unwrap();
    expect_numbers(&mut with_past, 0..101).await;
    assert_eq!(with_past.try_next(), None);
}

#[tokio::test]
async fn a_handler_runs_no_more_at_once_than_it_may_and_outlives_a_panic() {
    let [publisher, subscriber] = members().await;
    let (gate, (begun, mut log)) = (Arc::new(Semaphore::new(0)), mpsc::unbounded_channel());
    let permits = gate.clone();
    let handler = subscribe(&subscriber).await.handle(3, move |event| {
        let (permits, begun) = (permits.clone(), begun.clone());
        async move {
            let Event::Message(message) = event else { return };
            assert_ne!(number_of(message.payload()), 0, "a faulty handler");
            begun.send(number_of(message.payload())).unwrap();
            permits.acquire().await.unwrap().forget();
        }
    });
    for n in 0..6 {
        assert_eq!(publish(&publisher, numbered(n, 4)).await, (Complete, 1));
    }
    until(|| log.len() >= 3).await;
    assert_eq!(log.len(), 3);
    gate.add_permits(5);
    until(|| log.len() == 5).await;
    with_timeout(handler.stop()).await;
    assert_eq!(Vec::from_iter(std::iter::from_fn(|| log.try_recv().ok())), [1, 2, 3, 4, 5]);
}

#[test]
fn code_that_is_not_async_publishes_reads_and_asks() {
    let member =
        BlockingNode::start(builder().listen("127.0.0.1:0").settings(small_retention())).unwrap();
    let guest = builder().join(address(member.node())).settings(small_retention());
    let guest = BlockingNode::start(guest).unwrap();
    let (mut subscription, timeout) = (guest.subscribe(TOPIC).unwrap(), Duration::from_secs(60));
    let nothing = guest.next(&mut subscription, Duration::from_millis(1));
    assert!(matches!(nothing, Err(Error::Timeout { .. })));
    assert!(nothing.unwrap_err().to_string().ends_with("the subscription's next event"));

    let attempt = |n| member.node().try_publish(TOPIC, numbered(n, 100_000));
    let (accepted, refusal) = (0..).find_map(|n| Some((n, attempt(n).err()?))).unwrap();
    assert!(matches!(refusal, Error::WouldWait), "{refusal}");
    guest.wait(expect_numbers(&mut subscription, 0..accepted)).unwrap();

    let echo = guest.wait(guest.node().responder("echo")).unwrap().unwrap();
    echo.handle(1, async |message| Ok(message.payload().clone())).detach();
    assert_eq!(member.request("echo", "hi", timeout).unwrap().payload(), "hi");
    let nested = guest.wait(async { member.publish(TOPIC, "") }).unwrap();
    assert!(matches!(nested, Err(Error::InsideRuntime)));
}

#[tokio::test]
async fn an_advertisement_follows_who_listens() {
    let [publisher, other] = members().await;
    let advertisement = with_timeout(publisher.advertise_topic(TOPIC)).await.unwrap();
    assert_eq!(advertisement.audience(), Default::default());

    let unrelated = subscribe_with(&other, "prices/*/bid").await;
    assert_eq!(advertisement.audience(), Default::default());
    let subscription = subscribe_with(&other, "prices/*").await;
    assert!(advertisement.audience().has_subscribers());
    let _responder = with_timeout(other.responder(TOPIC)).await.unwrap();
    drop((subscription, unrelated));
    with_timeout(advertisement.until(|it| it.has_responders() && !it.has_subscribers()))
        .await
        .unwrap();
}

#[tokio::test]
async fn a_census_names_who_publishes_subscribes_and_responds() {
    let [caller, publisher, subscriber, responder] = members().await;
    let visitor = guest(&caller).await;
    let _advertisement = with_timeout(publisher.advertise_topic(TOPIC)).await.unwrap();
    let _subscriptions = (
        subscribe(&subscriber).await,
        subscribe_with(&visitor, "**").await,
        subscribe_with(&publisher, "prices/*/bid").await,
        with_timeout(responder.responder("prices/*")).await.unwrap(),
    );
    let census = with_timeout(caller.census(TOPIC)).await.unwrap();
    let mut subscribers = [subscriber.id(), visitor.id()];
    subscribers.sort();
    assert_eq!(census.publishers(), [publisher.id()]);
    assert_eq!(census.subscribers(), subscribers);
    assert_eq!((census.responders(), census.silent()), (&[responder.id()][..], &[][..]));
}
