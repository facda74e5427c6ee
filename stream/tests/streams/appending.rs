//! What a stream stores, and what it keeps.

use std::time::Duration;

use rootcast::{Content, Event, IncompleteReason, ReceiptStatus};
use rootcast_stream::{ReadOptions, Start, StreamConfig, StreamEvent};

use crate::harness::{Cluster, await_info, describe, eventually, numbered, read, within};

#[tokio::test]
async fn a_message_keeps_its_id_its_headers_and_its_bytes() {
    let cluster = Cluster::start(1).await;
    let orders = cluster.orders(|it| it).await;
    let mut live = cluster.members[0].node.subscribe("orders/*").await.unwrap();
    let content = Content::new(vec![0, 255, 13, 10]).with_header("zone", 7).with_subject("kettle");
    for content in [content, Content::without_payload(), Content::new(vec![7; 8 << 20])] {
        let receipt = cluster.guest.publish("orders/new", content).await.unwrap().await.unwrap();
        assert_eq!((receipt.status(), receipt.is_stored()), (ReceiptStatus::Complete, true));
        let Some(Event::Message(sent)) = live.next().await else { panic!("no message") };
        let last = Start::Sequence(orders.info().await.unwrap().last);
        let mut reader = orders.read(ReadOptions::new().start(last)).await.unwrap();
        let Some(StreamEvent::Message(stored)) = reader.next().await.unwrap() else {
            panic!("no message")
        };
        assert!(
            (stored.id(), stored.topic(), stored.content())
                == (sent.id(), sent.topic(), sent.content())
        );
    }
    let elsewhere = cluster.publish("prices/eur", "1").await;
    assert_eq!((elsewhere.status(), elsewhere.is_stored()), (ReceiptStatus::NoSubscribers, false));
}

#[tokio::test]
async fn one_publisher_keeps_its_order_across_topics_in_every_stream_that_matches() {
    let cluster = Cluster::start(3).await;
    let orders = cluster.orders(|it| it).await;
    let odd =
        cluster.client.create("odd", StreamConfig::new(["*/*/1", "orders/7/*"])).await.unwrap();
    let mut receipts = Vec::new();
    for number in 1..600 {
        let topic = format!("orders/{}/{}", number % 50, number % 2);
        receipts.push(cluster.guest.publish(&topic, number.to_string()).await.unwrap());
    }
    for receipt in receipts {
        assert!(within(receipt).await.unwrap().is_stored());
    }
    assert_eq!(read(&orders, ReadOptions::new()).await, numbered(1..600));
    let expected =
        Vec::from_iter((1..=300).map(|sequence| format!("{sequence}:{}", sequence * 2 - 1)));
    assert_eq!(read(&odd, ReadOptions::new()).await, expected);
}

#[tokio::test]
async fn a_batch_that_many_streams_take_is_stored_whole_in_each() {
    let cluster = Cluster::start(1).await;
    let mut streams = Vec::new();
    for number in 0..40 {
        let config = StreamConfig::new(["big"]).with_max_bytes(1);
        streams.push(cluster.client.create(&format!("s{number}"), config).await.unwrap());
    }
    let mut receipts = Vec::new();
    for _ in 0..8 {
        receipts.push(cluster.guest.try_publish("big", vec![1; 300 << 10]).unwrap());
    }
    for receipt in receipts {
        assert!(within(receipt).await.unwrap().is_stored());
    }
    let refused =
        within(cluster.guest.publish("big", vec![1; 2 << 20]).await.unwrap()).await.unwrap();
    assert!(matches!(refused.reason(), Some(IncompleteReason::TooManyCopies(_))), "{refused:?}");
    for stream in &streams {
        assert_eq!(stream.info().await.unwrap().last, 8);
    }
    let mut reader = streams[0].read(ReadOptions::new().start(Start::End).follow()).await.unwrap();
    cluster.publish("big", "small").await;
    assert_eq!(describe(&within(reader.next()).await.unwrap().unwrap()), "gap of 1");
    assert_eq!(describe(&within(reader.next()).await.unwrap().unwrap()), "10:small");
}

#[tokio::test]
async fn a_size_limit_keeps_the_newest_messages_that_fit() {
    let cluster = Cluster::start(1).await;
    // Each message from 100 on takes 13 bytes with its topic.
    let orders = cluster.orders(|it| it.with_max_bytes(13 * 5 + 12)).await;
    cluster.store(1..200).await;
    let info = orders.info().await.unwrap();
    assert_eq!((info.messages, info.bytes, info.first, info.last), (5, 65, 195, 199));
    assert_eq!(read(&orders, ReadOptions::new()).await, numbered(195..200));
    let from_trimmed = read(&orders, ReadOptions::new().start(Start::Sequence(190))).await;
    assert_eq!(from_trimmed, [vec!["gap of 5".to_owned()], numbered(195..200)].concat());

    assert!(cluster.publish("orders/new", &"x".repeat(100)).await.is_stored());
    assert_eq!(orders.info().await.unwrap().messages, 1);
}

#[tokio::test]
async fn an_age_limit_empties_an_idle_stream_whose_numbers_then_go_on() {
    let cluster = Cluster::start(1).await;
    let orders = cluster.orders(|it| it.with_max_age(Duration::from_millis(200))).await;
    cluster.store(1..4).await;
    let info = await_info(&orders, |info| info.messages == 0).await;
    assert_eq!((info.bytes, info.first, info.last), (0, 0, 3));
    cluster.store(4..5).await;
    assert_eq!(await_info(&orders, |info| info.messages == 0).await.last, 4);
}

#[tokio::test]
async fn a_stream_that_keeps_the_latest_has_one_message_of_each_topic_and_no_gap() {
    let cluster = Cluster::start(1).await;
    let orders = cluster.orders(StreamConfig::latest).await;
    let messages = [("a", "1"), ("b", "2"), ("a", "3"), ("c", "4"), ("a", "5")];
    let receipts = messages
        .map(|(topic, payload)| cluster.guest.try_publish(&format!("orders/{topic}"), payload));
    for receipt in receipts {
        assert!(receipt.unwrap().await.unwrap().is_stored());
    }
    cluster.publish("orders/c", "6").await;
    assert_eq!(
        read(&orders, ReadOptions::new().start(Start::Sequence(1))).await,
        ["2:2", "5:5", "6:6"]
    );
    let info = orders.info().await.unwrap();
    assert_eq!((info.messages, info.bytes, info.first, info.last), (3, 27, 2, 6));
}

#[tokio::test]
async fn a_key_is_stored_once_also_after_a_trim_and_a_restart() {
    let publish = async |cluster: &Cluster, topic: &str, key: &str, payload: &str| {
        within(cluster.guest.publish_keyed(topic, key, payload).await.unwrap()).await.unwrap()
    };
    let cluster = Cluster::start(1).await;
    cluster.orders(|it| it.with_max_bytes(1)).await;
    assert!(!publish(&cluster, "orders/new", "k1", "kettle").await.is_repeat());
    assert!(!publish(&cluster, "orders/new", "k2", "kettle").await.is_repeat());

    let cluster = Cluster::on(cluster.crash().await, Default::default()).await;
    let repeat = publish(&cluster, "orders/new", "k1", "kettle").await;
    assert!(repeat.is_repeat() && repeat.is_stored());
    for (topic, payload) in [("orders/new", "teapot"), ("orders/old", "kettle")] {
        let reused = publish(&cluster, topic, "k1", payload).await;
        assert_eq!(
            (reused.reason(), reused.is_stored()),
            (Some(IncompleteReason::KeyReused("orders")), false)
        );
    }
    let orders = cluster.client.open("orders").await.unwrap();
    assert_eq!(read(&orders, ReadOptions::new()).await, ["2:kettle"]);
}

#[tokio::test]
async fn a_key_is_forgotten_after_its_window() {
    let cluster = Cluster::start(1).await;
    let orders = cluster.orders(|it| it.with_key_window(Duration::from_millis(200))).await;
    eventually(async || {
        cluster.guest.publish_keyed("orders/new", "k", "kettle").await.unwrap().await.unwrap();
        (orders.info().await.unwrap().last == 2).then_some(())
    })
    .await;
    let mut reader = orders.read(ReadOptions::new()).await.unwrap();
    let mut time = async || match reader.next().await.unwrap() {
        Some(StreamEvent::Message(message)) => message.time(),
        other => panic!("{other:?}"),
    };
    assert!(time().await + Duration::from_millis(200) <= time().await);
}
