//! Filters and triggers that are the application's own code.

use std::{cell::Cell, collections::BTreeSet};

use rootcast::{
    BoxError, Builder, Content, CustomFilter, Edit, Error, FilterIndex, Firing, Interest, Node,
    ReceiptStatus::*, Settings, Trigger,
};
use serde::{Deserialize, Serialize};

use crate::cluster::*;

thread_local!(static ASKED: Cell<usize> = const { Cell::new(0) });

/// Passes the one number that it waits for, and panics at 13 if that is it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Equals(u32);

impl CustomFilter for Equals {
    const GRAMMAR: &'static str = "awaits-1";
    type Update = u32;

    fn matches(&self, _: &str, content: &Content) -> bool {
        ASKED.set(ASKED.get() + 1);
        assert_ne!(self.0, 13, "a faulty filter");
        number_of(content.payload()) == self.0
    }

    fn update(&mut self, step: u32) -> Result<(), BoxError> {
        self.0 = self.0.checked_add(step).ok_or("too far")?;
        Ok(())
    }
}

#[derive(Default)]
struct ByNumber(BTreeSet<(u32, u64)>);

impl FilterIndex<Equals> for ByNumber {
    fn insert(&mut self, key: u64, filter: &Equals) {
        self.0.insert((filter.0, key));
    }

    fn remove(&mut self, key: u64, filter: &Equals) {
        self.0.remove(&(filter.0, key));
    }

    fn candidates(&self, _: &str, content: &Content) -> Vec<u64> {
        let n = number_of(content.payload());
        self.0.range((n, 0)..(n + 1, 0)).map(|it| it.1).collect()
    }
}

#[derive(Serialize, Deserialize)]
enum TestTrigger {
    Advance,
    Stamp,
    Panic,
}

impl Trigger for TestTrigger {
    fn fire(&self, firing: &mut Firing<'_>) {
        match self {
            Self::Advance => firing.update(&1),
            Self::Stamp => firing.replace(firing.content().clone().with_header("seen", true)),
            Self::Panic => panic!("a faulty trigger"),
        }
    }
}

fn with_custom_code() -> Builder {
    builder().listen("127.0.0.1:0").custom_filter::<Equals>("awaits").trigger::<TestTrigger>("act")
}

async fn pair() -> [Node; 2] {
    let first = with_custom_code().start().await.unwrap();
    [with_custom_code().join(address(&first)).start().await.unwrap(), first]
}

fn equal_to(n: u32) -> Interest {
    Interest::new(TOPIC).custom_filter("awaits", &Equals(n))
}

#[tokio::test]
async fn a_custom_filter_runs_where_it_is_known_and_at_the_subscriber_in_any_case() {
    let [publisher, subscriber] = pair().await;
    let unregistered = guest(&publisher).await;
    let error = unregistered.subscribe(equal_to(1)).await.unwrap_err();
    assert!(error.to_string().contains("not registered"), "{error}");
    let mut subscription = subscribe_with(&subscriber, equal_to(1)).await;
    let filter = subscription.live_filter();

    publish(&publisher, numbered(0, 4)).await;
    let before = publisher.stats().bytes_sent();
    assert_eq!(publish(&publisher, numbered(0, 1 << 20)).await, (Complete, 0));
    assert!(publisher.stats().bytes_sent() - before < 100_000);
    for n in [0, 1] {
        publish(&unregistered, numbered(n, 4)).await;
    }
    expect_numbers(&mut subscription, 1..2).await;

    let error = filter.edit(Edit::new().update(&u32::MAX)).await.unwrap_err();
    assert!(error.to_string().contains("too far"), "{error}");
    with_timeout(filter.edit(Edit::new().update(&1))).await.unwrap();
    assert_eq!((filter.custom_filter(), filter.grammar()), (Some(Equals(2)), "awaits-1"));
    assert_eq!(publish(&publisher, numbered(1, 4)).await, (Complete, 0));
    assert_eq!(publish(&publisher, numbered(2, 4)).await, (Complete, 1));
    expect_numbers(&mut subscription, 2..3).await;
}

#[tokio::test]
async fn a_publisher_whose_filter_has_another_grammar_leaves_it_to_the_subscriber() {
    #[derive(Clone, Serialize, Deserialize)]
    struct NotEquals(u32);

    impl CustomFilter for NotEquals {
        const GRAMMAR: &'static str = "awaits-2";
        type Update = ();

        fn matches(&self, _: &str, content: &Content) -> bool {
            number_of(content.payload()) != self.0
        }
    }

    let subscriber = with_custom_code().start().await.unwrap();
    let publisher = builder().join(address(&subscriber)).custom_filter::<NotEquals>("awaits");
    let publisher = publisher.trigger::<TestTrigger>("act").start().await.unwrap();
    let _advertisement = with_timeout(publisher.advertise_topic(TOPIC)).await.unwrap();
    for interest in [equal_to(1), equal_to(1).trigger("act", &TestTrigger::Stamp)] {
        let mut subscription = subscribe_with(&subscriber, interest).await;
        for n in [0, 1] {
            assert_eq!(publish(&publisher, numbered(n, 4)).await, (Complete, 1));
        }
        expect_numbers(&mut subscription, 1..2).await;
    }
}

#[tokio::test]
async fn an_index_saves_the_publisher_from_evaluating_every_filter() {
    let subscriber = with_custom_code().start().await.unwrap();
    let publisher =
        builder().join(address(&subscriber)).indexed_custom_filter::<Equals, ByNumber>("awaits");
    let publisher = publisher.start().await.unwrap();
    let _advertisement = with_timeout(publisher.advertise_topic(TOPIC)).await.unwrap();
    let mut subscriptions = Vec::new();
    for n in 100..200 {
        subscriptions.push(subscribe_with(&subscriber, equal_to(n)).await);
    }
    assert_eq!(publish(&publisher, numbered(150, 4)).await, (Complete, 1));
    assert_eq!(ASKED.get(), 1);
    expect_numbers(&mut subscriptions[50], 150..151).await;
    assert_eq!(subscriptions[49].try_next(), None);
}

#[tokio::test]
async fn a_triggers_change_to_its_filter_holds_for_the_very_next_message() {
    let [publisher, subscriber] = pair().await;
    let mut subscription =
        subscribe_with(&subscriber, equal_to(100).trigger("act", &TestTrigger::Advance)).await;
    let publishing = async {
        for n in 100..3100 {
            for n in [n + 1, n, n] {
                publisher.publish(TOPIC, numbered(n, 4)).await.unwrap();
            }
        }
    };
    let reading = async {
        for n in 100..3100 {
            expect_numbers(&mut subscription, n..n + 1).await;
            assert_eq!(subscription.live_filter().custom_filter(), Some(Equals(n + 1)));
        }
    };
    tokio::join!(publishing, reading);
}

#[tokio::test]
async fn a_trigger_changes_the_message_for_all_and_panics_harm_nobody() {
    let [publisher, subscriber] = pair().await;
    let mut faulty = subscribe_with(&subscriber, equal_to(13)).await;
    let mut others = Vec::new();
    for interest in [
        Interest::new(TOPIC),
        Interest::new(TOPIC).trigger("act", &TestTrigger::Panic),
        Interest::new("prices/*")
            .pass_if("not exists headers.seen")
            .trigger("act", &TestTrigger::Stamp),
        Interest::new(TOPIC).pass_if("headers.seen"),
    ] {
        others.push(subscribe_with(&subscriber, interest).await);
    }
    assert_eq!(publish(&publisher, numbered(13, 4)).await, (Complete, 1));
    for subscription in &mut others {
        assert_eq!(next_message(subscription).await.headers().get("seen"), Some(&true.into()));
    }
    assert_eq!(faulty.try_next(), None);
}

#[tokio::test]
async fn responders_with_custom_filters_shard_requests() {
    let [server, _other] = pair().await;
    let client = builder().join(address(&server)).custom_filter::<Equals>("awaits");
    let client = client.start().await.unwrap();
    for n in [1, 2] {
        let responder = with_timeout(server.responder(equal_to(n))).await.unwrap();
        responder.handle(1, move |_| async move { Ok(n.to_string()) }).detach();
    }
    let timeout = std::time::Duration::from_secs(60);
    assert_eq!(client.request(TOPIC, numbered(2, 4), timeout).await.unwrap().payload(), "2");
    let nobody = client.request(TOPIC, numbered(3, 4), timeout).await;
    assert!(matches!(nobody, Err(Error::NoResponder)), "{nobody:?}");
}

#[tokio::test]
async fn the_number_of_triggers_has_a_limit() {
    let node = with_custom_code().settings(Settings::lan().max_named(2)).start().await.unwrap();
    let watch =
        || with_timeout(node.subscribe(Interest::new(TOPIC).trigger("act", &TestTrigger::Stamp)));
    let (first, _second) = (watch().await.unwrap(), watch().await.unwrap());
    assert!(matches!(watch().await, Err(Error::TooManyNamed { limit: 2, .. })));
    drop(first);
    _ = watch().await.unwrap();
}
