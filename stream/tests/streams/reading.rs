//! Where a reader begins, and what it is given.

use std::time::Duration;

use rootcast::Content;
use rootcast_stream::{ConsumerOptions, ReadOptions, Start, StreamEvent};

use crate::harness::{Cluster, describe, drain, eventually, next_gap, numbered, read, within};

#[tokio::test]
async fn a_reader_begins_at_any_number_and_ends_at_the_end_that_it_found() {
    let cluster = Cluster::start(1).await;
    let orders = cluster.orders(|it| it).await;
    assert_eq!(read(&orders, ReadOptions::new()).await, [""; 0]);
    cluster.store(1..30_000).await;
    for first in [1, 2, 12_345, 29_999, 30_000, 40_000] {
        let events = read(&orders, ReadOptions::new().start(Start::Sequence(first))).await;
        assert!(events == numbered(first..30_000), "from {first}");
    }
    let mut reader = orders.read(ReadOptions::new()).await.unwrap();
    cluster.store(30_000..30_010).await;
    assert!(drain(&mut reader).await == numbered(1..30_000));
    assert_eq!(
        read(&orders, ReadOptions::new().start(Start::Position(reader.position()))).await,
        numbered(30_000..30_010)
    );
}

#[tokio::test]
async fn a_reader_begins_at_the_first_message_of_a_time() {
    let cluster = Cluster::start(1).await;
    let orders = cluster.orders(|it| it).await;
    let mut times = Vec::new();
    let mut reader = orders.read(ReadOptions::new().follow()).await.unwrap();
    eventually(async || {
        let next = times.len() as u64 + 1;
        cluster.store(next..next + 3).await;
        for _ in 0..3 {
            let Some(StreamEvent::Message(message)) = reader.next().await.unwrap() else {
                panic!("no message")
            };
            times.push(message.time());
        }
        (times.len() == 21).then_some(())
    })
    .await;
    let millisecond = Duration::from_millis(1);
    for time in times.iter().flat_map(|time| [*time - millisecond, *time, *time + millisecond]) {
        let first = times.partition_point(|it| *it < time) as u64 + 1;
        assert_eq!(
            read(&orders, ReadOptions::new().start(Start::Time(time))).await,
            numbered(first..22)
        );
    }
}

#[tokio::test]
async fn a_time_whose_messages_are_trimmed_gives_a_gap() {
    let cluster = Cluster::start(1).await;
    let orders = cluster.orders(|it| it.with_max_bytes(1)).await;
    let from_long_ago = ReadOptions::new().start(Start::Time(std::time::UNIX_EPOCH));
    cluster.store(1..2).await;
    assert_eq!(read(&orders, from_long_ago.clone()).await, ["1:1"]);
    cluster.store(2..3).await;
    let before_the_gap = orders.read(from_long_ago.clone()).await.unwrap().position().to_string();
    let resumed = ReadOptions::new().start(Start::Position(before_the_gap.parse().unwrap()));
    for options in [from_long_ago, resumed] {
        assert_eq!(read(&orders, options).await, ["gap", "2:2"]);
    }
    let options = ConsumerOptions::new().start(Start::Time(std::time::UNIX_EPOCH));
    assert_eq!(next_gap(&mut orders.consume("billing", options).await.unwrap()).await, "gap");
}

#[tokio::test]
async fn a_position_resumes_exactly_as_text() {
    let cluster = Cluster::start(1).await;
    let orders = cluster.orders(|it| it).await;
    cluster.store(1..3).await;
    let mut position =
        orders.read(ReadOptions::new().start(Start::End)).await.unwrap().position().to_string();
    cluster.store(3..6).await;
    for expected in numbered(3..6) {
        let options = ReadOptions::new().start(Start::Position(position.parse().unwrap())).follow();
        let mut reader = orders.read(options).await.unwrap();
        assert_eq!(describe(&within(reader.next()).await.unwrap().unwrap()), expected);
        position = reader.position().to_string();
    }
}

#[tokio::test]
async fn a_filter_passes_only_its_messages_however_many_lie_between() {
    let cluster = Cluster::start(1).await;
    let orders = cluster.orders(|it| it).await;
    let mut follower =
        orders.read(ReadOptions::new().filter("headers.n == 900").follow()).await.unwrap();
    let mut last = None;
    for number in 1..=1000 {
        let content = match [2, 3, 900].contains(&number) {
            true => Content::new("wanted").with_header("n", number),
            false => Content::new(vec![0; 2000]),
        };
        last = Some(cluster.guest.publish("orders/new", content).await.unwrap());
    }
    assert_eq!(describe(&within(follower.next()).await.unwrap().unwrap()), "900:wanted");
    assert!(last.unwrap().await.unwrap().is_stored());
    assert_eq!(
        read(&orders, ReadOptions::new().filter("headers.n > 0")).await,
        ["2:wanted", "3:wanted", "900:wanted"]
    );
}

#[tokio::test]
async fn a_topic_that_is_replaced_during_a_read_of_the_latest_is_not_left_out() {
    let cluster = Cluster::start(1).await;
    let orders = cluster.orders(|it| it.latest()).await;
    for topic in 0..20 {
        cluster.publish(&format!("orders/{topic}"), &" ".repeat(10_000)).await;
    }
    let mut reader = orders.read(ReadOptions::new()).await.unwrap();
    cluster.publish("orders/19", "new").await;
    let events = drain(&mut reader).await;
    assert_eq!((events.len(), &*events[19]), (20, "21:new"));
}
