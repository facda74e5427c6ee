//! Requests, broadcast requests and queue groups.

use std::{collections::BTreeSet, time::Duration};

use futures_util::{StreamExt, future::join_all};
use rootcast::{Content, Error, Event, Handler, Interest, Node, ReceiptStatus::*, Reply};

use crate::cluster::*;

const LONG: Duration = Duration::from_secs(60);

async fn answer(node: &Node, interest: impl Into<Interest>, text: &'static str) -> Handler {
    with_timeout(node.responder(interest))
        .await
        .unwrap()
        .handle(4, move |_| async move { Ok(text) })
}

async fn ask(node: &Node, content: impl rootcast::Publishable) -> Result<Reply, Error> {
    node.request(TOPIC, content, LONG).await
}

#[tokio::test]
async fn many_requests_in_flight_each_get_their_own_reply() {
    let [first, server] = members().await;
    let settings = small_retention();
    let client = builder().join(address(&first)).settings(settings).start().await.unwrap();
    let mut bystander = subscribe(&first).await;
    let responder = with_timeout(server.responder("prices/*")).await.unwrap();
    let _doubling =
        responder.handle(16, async |it| Ok(Content::from_json(&(it.json::<u32>()? * 2))?));

    let replies = join_all((0..5000).map(|n| ask(&client, n.to_string()))).await;
    for (n, reply) in replies.into_iter().enumerate() {
        let reply = reply.unwrap();
        assert_eq!((reply.json::<usize>().unwrap(), reply.responder()), (n * 2, server.id()));
    }
    assert_eq!(bystander.try_next(), None);
}

#[tokio::test]
async fn only_responders_that_match_count_and_none_runs_for_several() {
    let [client, low, high] = members().await;
    assert!(matches!(ask(&client, "1").await, Err(Error::NoResponder)));
    let _low = answer(&low, Interest::new(TOPIC).pass_if("body.n <= 5"), "low").await;
    let mut by_hand =
        with_timeout(high.responder(Interest::new("**").pass_if("body.n >= 5"))).await.unwrap();

    let several = ask(&client, r#"{"n": 5}"#).await;
    assert!(matches!(several, Err(Error::SeveralResponders { count: 2, .. })), "{several:?}");
    assert!(matches!(ask(&client, "{}").await, Err(Error::NoResponder)));
    assert_eq!(ask(&client, r#"{"n": 1}"#).await.unwrap().payload(), "low");
    let (reply, ()) = tokio::join!(ask(&client, r#"{"n": 9}"#), async {
        let request = with_timeout(by_hand.next()).await.unwrap();
        assert_eq!(
            (request.publisher(), &request.payload()[..]),
            (client.id(), &br#"{"n": 9}"#[..])
        );
        request.reply(Content::new("high").with_header("shard", 2)).unwrap();
    });
    assert_eq!(reply.unwrap().content(), &Content::new("high").with_header("shard", 2));
    assert_eq!(publish(&client, r#"{"n": 9}"#).await, (NoSubscribers, 0));
    assert!(by_hand.try_next().is_none());
}

#[tokio::test]
async fn a_responders_error_panic_silence_and_loss_are_told_apart() {
    #[derive(Debug, thiserror::Error)]
    #[error("no price")]
    struct NoPrice(#[source] std::fmt::Error);

    let [client, server] = members().await;
    let failing = with_timeout(server.responder(TOPIC)).await.unwrap().handle(1, async |message| {
        assert_ne!(message.payload(), "panic");
        Err::<&str, _>(NoPrice(std::fmt::Error).into())
    });
    let chain = ["no price".to_owned(), std::fmt::Error.to_string()];
    for (text, expected) in [("panic", &["the handler panicked".into()][..]), ("fail", &chain)] {
        let Err(Error::ResponderFailed { causes, .. }) = ask(&client, text).await else { panic!() };
        assert_eq!(causes, expected);
    }
    failing.stop().await;

    let mut responder = with_timeout(server.responder(TOPIC)).await.unwrap();
    let (lost, ()) =
        tokio::join!(ask(&client, ""), async { drop(with_timeout(responder.next()).await) });
    assert!(matches!(lost, Err(Error::ResponderLost { .. })), "{lost:?}");
    let silent = client.request(TOPIC, "", Duration::from_millis(50)).await;
    assert!(matches!(silent, Err(Error::Timeout { .. })), "{silent:?}");
    assert_eq!(
        silent.unwrap_err().to_string(),
        "timed out after 50ms waiting for a reply; a responder may have acted on the request"
    );
}

#[tokio::test]
async fn a_broadcast_ends_when_all_have_answered_or_are_lost() {
    let [client, member] = members().await;
    let crashing = guest(&client).await;
    let _own = answer(&client, TOPIC, "own").await;
    let _group = [
        answer(&member, Interest::new(TOPIC).queue("g"), "group").await,
        answer(&client, Interest::new(TOPIC).queue("g"), "group").await,
    ];
    let mut mute = with_timeout(crashing.responder(TOPIC)).await.unwrap();

    let replies = client.request_all(TOPIC, "", LONG).await.unwrap();
    let _held = with_timeout(mute.next()).await;
    crashing.abort().await;
    let mut answers: Vec<_> = (replies.map(|reply| match reply {
        Ok(reply) => String::from_utf8_lossy(reply.payload()).into_owned(),
        Err(Error::ResponderLost { responder, .. }) if responder == crashing.id() => "lost".into(),
        Err(error) => panic!("{error}"),
    }))
    .collect()
    .await;
    answers.sort();
    assert_eq!(answers, ["group", "lost", "own"]);
}

#[tokio::test]
async fn a_queue_group_shares_messages_evenly_beside_a_plain_subscriber() {
    let nodes: [Node; 3] = members().await;
    let (done, mut log) = tokio::sync::mpsc::unbounded_channel();
    for (worker, node) in nodes.iter().enumerate() {
        let done = done.clone();
        let working =
            subscribe_with(node, Interest::new(TOPIC).queue("g")).await.handle(1, move |event| {
                if let Event::Message(message) = event {
                    done.send((worker, number_of(message.payload()))).unwrap();
                }
                async {}
            });
        working.detach();
    }
    let publisher = guest(&nodes[0]).await;
    let mut plain = subscribe(&publisher).await;
    for n in 0..90 {
        assert_eq!(publish(&publisher, numbered(n, 4)).await, (Complete, 2));
    }
    expect_numbers(&mut plain, 0..90).await;
    let done = Vec::from_iter(std::iter::from_fn(|| log.try_recv().ok()));
    assert_eq!(Vec::from_iter(done.iter().map(|it| it.1)), Vec::from_iter(0..90));
    assert_eq!([0, 1, 2].map(|worker| done.iter().filter(|it| it.0 == worker).count()), [30; 3]);
}

#[tokio::test]
async fn what_a_lost_worker_had_not_confirmed_goes_to_another_marked() {
    let [publisher, survivor] = members().await;
    let crashing = guest(&publisher).await;
    let mut first = subscribe_with(&crashing, Interest::new(TOPIC).queue("g")).await;
    let mut receipts = Vec::new();
    for n in 0..3 {
        receipts.push(publisher.publish(TOPIC, numbered(n, 4)).await.unwrap());
    }
    next_message(&mut first).await.confirm();
    assert_eq!(summary(with_timeout(receipts.remove(0)).await.unwrap()), (Complete, 1));
    let held = [next_message(&mut first).await, next_message(&mut first).await];
    let mut second = subscribe_with(&survivor, Interest::new(TOPIC).queue("g")).await;
    crashing.abort().await;

    let mut again = BTreeSet::new();
    for _ in &held {
        let message = next_message(&mut second).await;
        assert!(message.is_redelivered());
        again.insert(message.id().to_string());
        message.confirm();
    }
    assert_eq!(again, BTreeSet::from_iter(held.iter().map(|message| message.id().to_string())));
    for receipt in receipts {
        assert_eq!(summary(with_timeout(receipt).await.unwrap()), (Complete, 1));
    }
}

#[tokio::test]
async fn a_message_that_every_worker_hands_back_is_incomplete() {
    let [publisher, workers] = members().await;
    let (tried, mut log) = tokio::sync::mpsc::unbounded_channel();
    for tried in [tried.clone(), tried] {
        let jobs = subscribe_with(&workers, Interest::new(TOPIC).queue("g")).await;
        let working = jobs.handle(1, move |event| {
            if let Event::Message(message) = event {
                tried.send(message.is_redelivered()).unwrap();
                message.hand_back();
            }
            async {}
        });
        working.detach();
    }
    let receipt = publisher.publish(TOPIC, "").await.unwrap().await.unwrap();
    assert_eq!((receipt.status(), receipt.subscribers()), (Incomplete, 0));
    assert_eq!(receipt.reason(), Some(rootcast::IncompleteReason::Group("g")));
    assert_eq!(Vec::from_iter(std::iter::from_fn(|| log.try_recv().ok())), [false, true]);
}

#[tokio::test]
async fn requests_that_time_out_before_they_are_taken_are_withdrawn() {
    let [client, server] = members().await;
    let mut responder = with_timeout(server.responder(TOPIC)).await.unwrap();
    let late = (0..10_000).map(|_| client.request(TOPIC, "late", Duration::from_millis(200)));
    assert!(join_all(late).await.iter().all(|it| matches!(it, Err(Error::Timeout { .. }))));

    let (reply, ()) = tokio::join!(ask(&client, "last"), async {
        // The withdrawals go with the first of these at the latest.
        for _ in 0..2 {
            with_timeout(client.send(server.id(), "")).await.unwrap();
        }
        let request = with_timeout(responder.next()).await.unwrap();
        assert_eq!(request.payload(), "last");
        request.reply("").unwrap();
    });
    reply.unwrap();
}

#[tokio::test]
async fn a_job_that_a_stopping_worker_drops_waits_for_the_next_worker() {
    let [publisher, workers] = members().await;
    let mut stopping = subscribe_with(&workers, Interest::new(TOPIC).queue("g")).await;
    let receipt = publisher.publish(TOPIC, "job").await.unwrap();
    drop(next_message(&mut stopping).await);
    drop(stopping);
    until(|| publisher.awaited_group(&receipt).as_deref() == Some("g")).await;
    assert_eq!(workers.awaited_group(&receipt), None);

    let mut next = subscribe_with(&workers, Interest::new(TOPIC).queue("g")).await;
    let job = next_message(&mut next).await;
    assert!(job.is_redelivered());
    job.confirm();
    assert_eq!(summary(with_timeout(receipt).await.unwrap()), (Complete, 1));
}

#[tokio::test]
async fn a_shutdown_says_which_group_it_waits_for_and_ends_at_the_leave_timeout() {
    let log = Log::capture();
    let member = first_member().await;
    drop(subscribe_with(&member, Interest::new(TOPIC).queue("g")).await);
    let joining = builder().join(address(&member)).leave_timeout(Duration::from_secs(3));
    let publisher = with_timeout(joining.start()).await.unwrap();
    let receipt = publisher.publish(TOPIC, "job").await.unwrap();

    with_timeout(publisher.shutdown()).await.unwrap();
    assert_eq!(log.warnings(r#"waiting for a worker of the queue group "g""#), 1);
    assert_eq!(receipt.await.unwrap().reason(), Some(rootcast::IncompleteReason::Group("g")));
}
