//! Constraints, sets of values, live edits, and the traffic that they save.

use std::sync::{Arc, Mutex};

use rootcast::{Content, Edit, Error, Interest, ReceiptStatus::*, Settings};

use crate::cluster::*;

fn with_n(n: u32) -> Content {
    Content::new(numbered(n, 1024)).with_header("n", n)
}

#[tokio::test]
async fn what_no_filter_passes_stays_at_the_publisher_and_is_complete() {
    let [first, subscriber, _other] = members().await;
    let interest = Interest::new(TOPIC).pass_if("headers.n >= 1990");
    let mut subscription = subscribe_with(&subscriber, interest).await;
    let publisher = guest(&first).await;
    assert_eq!(publish(&publisher, with_n(0)).await, (Complete, 0));

    let before = publisher.stats().bytes_sent();
    let mut receipts = Vec::new();
    for n in 0..2000 {
        receipts.push(publisher.publish(TOPIC, with_n(n)).await.unwrap());
    }
    for (n, receipt) in receipts.into_iter().enumerate() {
        assert_eq!(summary(with_timeout(receipt).await.unwrap()), (Complete, (n >= 1990).into()));
    }
    expect_numbers(&mut subscription, 1990..2000).await;
    let sent = publisher.stats().bytes_sent() - before;
    assert!(sent < 2000 * 1024 / 20, "{sent}");
}

#[tokio::test]
async fn an_edit_is_in_force_when_it_returns() {
    let [publisher, subscriber, _other] = members().await;
    let mut subscription =
        subscribe_with(&subscriber, Interest::new("prices/*").pass_if("false")).await;
    let filter = subscription.live_filter();
    let id = filter.constraints()[0].0;
    for n in 0..50 {
        with_timeout(
            filter.edit(Edit::new().modify_constraint(id, format!("headers.n == {}", n + 1))),
        )
        .await
        .unwrap();
        for n in n..n + 3 {
            publisher.publish(TOPIC, with_n(n)).await.unwrap();
        }
        expect_numbers(&mut subscription, n + 1..n + 2).await;
        assert_eq!(publish(&publisher, with_n(999)).await, (Complete, 0));
    }
    with_timeout(filter.edit(Edit::new().remove_all())).await.unwrap();
    assert_eq!(publish(&publisher, with_n(50)).await, (Complete, 0));
    assert_eq!(subscription.try_next(), None);
}

#[tokio::test]
async fn one_bad_part_of_an_edit_changes_nothing() {
    let node = first_member().await;
    let subscription = subscribe(&node).await;
    let filter = subscription.live_filter();
    let ids =
        filter.edit(Edit::new().add_constraint("body.a").add_constraint("body.b")).await.unwrap();
    filter.edit(Edit::new().remove_constraint(ids[1])).await.unwrap();

    let error = filter
        .edit(Edit::new().remove_constraint(ids[0]).remove_constraint(ids[1]))
        .await
        .unwrap_err();
    assert!(matches!(error, Error::NoSuchConstraint { id, .. } if id == ids[1]), "{error}");
    let error = filter.edit(Edit::new().remove_all().add_constraint("body.c >")).await.unwrap_err();
    assert!(matches!(error, Error::BadConstraint { position: 9, .. }), "{error}");
    assert_eq!(filter.get(&ids[..1]).unwrap(), ["body.a"]);
    assert!(filter.get(&ids).is_err());
    assert_eq!(filter.grammar(), "rootcast-constraint-1");

    drop(subscription);
    assert!(matches!(
        filter.edit(Edit::new().add_constraint("true")).await,
        Err(Error::Unsubscribed)
    ));
}

#[tokio::test]
async fn a_large_set_is_changed_without_being_sent_again() {
    let [first, publisher] = members().await;
    let subscriber = guest(&first).await;
    let names = (0..5000).map(|n| format!("orc-{n}"));
    let mut subscription =
        subscribe_with(&subscriber, Interest::new(TOPIC).pass_values("subject", names)).await;
    let about = |subject: &str| Content::new(subject.to_owned()).with_subject(subject);
    assert_eq!(publish(&publisher, about("orc-7")).await, (Complete, 1));
    assert_eq!(publish(&publisher, about("orc-5000")).await, (Complete, 0));

    let before = subscriber.stats().bytes_sent();
    let edit = Edit::new().set_values("subject", (8..=5000).map(|n| format!("orc-{n}")));
    with_timeout(subscription.live_filter().edit(edit)).await.unwrap();
    let sent = subscriber.stats().bytes_sent() - before;
    assert!(sent < 10_000, "{sent}");
    assert_eq!(publish(&publisher, about("orc-7")).await, (Complete, 0));
    assert_eq!(publish(&publisher, about("orc-5000")).await, (Complete, 1));
    assert_eq!(next_texts(&mut subscription, 2).await, ["orc-7", "orc-5000"]);
}

#[tokio::test]
async fn the_built_in_filters_know_subject_from_target() {
    let [publisher, subscriber] = members().await;
    let mut about = subscribe_with(&subscriber, Interest::new(TOPIC).pass_about("a")).await;
    let mut addressed =
        subscribe_with(&subscriber, Interest::new(TOPIC).pass_addressed_to("a")).await;
    publish(&publisher, Content::new("neither").with_subject("b")).await;
    publish(&publisher, Content::new("about").with_subject("a").with_target("b")).await;
    publish(&publisher, Content::new("for").with_target("a")).await;
    publish(&publisher, Content::new("both").with_subject("a").with_target("a")).await;
    assert_eq!(next_texts(&mut about, 3).await, ["about", "for", "both"]);
    assert_eq!(next_texts(&mut addressed, 2).await, ["for", "both"]);
}

#[tokio::test]
async fn what_is_not_evaluable_is_counted_wherever_it_was_tried() {
    let [first, subscriber, _other] = members().await;
    let subscription =
        subscribe_with(&subscriber, Interest::new(TOPIC).pass_if("body.temp > 30")).await;
    let publisher = guest(&first).await;
    for body in [r#"{"temp": 20}"#, r#"{"tmep": 40}"#, r#"{"temp": "hot"}"#, "no JSON"] {
        assert_eq!(publish(&publisher, body).await, (Complete, 0));
    }
    until(|| subscription.live_filter().not_evaluable() >= 3).await;
    assert_eq!(subscription.live_filter().not_evaluable(), 3);
}

#[tokio::test]
async fn only_a_universal_message_reaches_a_filter_that_does_not_care_for_its_topic() {
    let [publisher, subscriber] = members().await;
    let interest = Interest::new("world/*").topics(["world/moves"]).pass_if("headers.n > 0");
    let mut subscription = subscribe_with(&subscriber, interest).await;
    for (topic, content) in [
        ("world/chat", with_n(1)),
        ("world/chat", with_n(0).universal()),
        ("elsewhere", with_n(2).universal()),
        ("world/chat", with_n(3).universal()),
        ("world/moves", with_n(4)),
    ] {
        publisher.publish(topic, content).await.unwrap();
    }
    expect_numbers(&mut subscription, 3..5).await;
}

#[tokio::test]
async fn callbacks_hear_when_the_topics_change_until_they_are_detached() {
    let node = first_member().await;
    let subscription = subscribe_with(&node, Interest::new("**").topics(["a", "b"])).await;
    let (filter, heard) = (subscription.live_filter(), Arc::new(Mutex::new(Vec::new())));
    let log = heard.clone();
    let faulty = filter.attach_callback(|_| panic!("a faulty callback"));
    let id = filter.attach_callback(move |change| {
        log.lock().unwrap().push(format!("+{:?} -{:?}", change.added(), change.removed()));
    });
    assert_eq!(filter.callbacks(), [faulty, id]);

    filter.edit(Edit::new().set_topics(["c", "b"])).await.unwrap();
    filter.edit(Edit::new().add_constraint("true")).await.unwrap();
    assert_eq!([filter.detach_callback(id), filter.detach_callback(id)], [true, false]);
    filter.edit(Edit::new().set_topics(["d"])).await.unwrap();
    assert_eq!(*heard.lock().unwrap(), [r#"+["c"] -["a"]"#]);
    assert_eq!(filter.topics(), ["d"]);
}

#[tokio::test]
async fn a_filter_past_its_limit_is_refused_and_stays_as_it_was() {
    let settings = Settings::lan().max_filter_bytes(64 << 10);
    let node = builder().listen("127.0.0.1:0").settings(settings).start().await.unwrap();
    let subscription =
        subscribe_with(&node, Interest::new(TOPIC).pass_values("headers.n", [1])).await;
    let error =
        subscription.live_filter().edit(Edit::new().add_values("headers.n", 0..10_000)).await;
    assert!(error.unwrap_err().to_string().contains("max_filter_bytes"));
    assert_eq!(publish(&node, with_n(1)).await, (Complete, 1));
    assert_eq!(publish(&node, with_n(2)).await, (Complete, 0));
}
