//! Publishers that outrun their subscribers, and the counters that show it.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use rootcast::{Error, Event, Interest, NodeId, ReceiptStatus::Complete, Subscription};
use tokio::time::sleep;

use crate::cluster::*;

#[tokio::test]
async fn a_tight_loop_of_publishes_shares_one_thread_with_its_nodes() {
    const COUNT: u32 = 200_000;
    let [a, b, c] = members().await;
    let mut subscriptions = join_all([&a, &b, &c].map(subscribe)).await;
    let publish = async {
        for number in 0..COUNT - 1 {
            a.publish(TOPIC, numbered(number, 128)).await.unwrap();
        }
        assert!(b.stats().delivered() > 0, "nothing was sent until the loop ended");
        assert_eq!(publish(&a, numbered(COUNT - 1, 128)).await, (Complete, 3));
    };
    let read = join_all(subscriptions.iter_mut().map(|each| expect_numbers(each, 0..COUNT)));
    tokio::join!(publish, read);

    let (sender, receiver) = (a.stats(), b.stats());
    assert_eq!((sender.published(), sender.complete()), (COUNT.into(), COUNT.into()));
    assert_eq!((receiver.delivered(), receiver.gaps()), (COUNT.into(), 0));
    assert!(sender.bytes_sent().min(receiver.bytes_received()) > u64::from(COUNT) * 128);
    assert!(receiver.frames_received() < u64::from(COUNT) / 10, "messages were not batched");

    let latency = sender.receipt_latency().unwrap();
    assert_eq!(latency.count(), u64::from(COUNT));
    assert!(Duration::ZERO < latency.percentile(50.0) && latency.percentile(50.0) <= latency.max());
    assert!(receiver.receipt_latency().is_none());
}

#[tokio::test]
async fn a_slow_reader_holds_its_publisher_back_and_is_not_taken_for_stalled() {
    const COUNT: u32 = 200_000;
    let seed = first_member().await;
    let publisher =
        builder().join(address(&seed)).settings(small_retention()).start().await.unwrap();
    let mut subscription = subscribe(&seed).await;
    let publish = async {
        for number in 0..COUNT {
            with_timeout(publisher.publish(TOPIC, numbered(number, 128))).await.unwrap();
        }
    };
    let read = async {
        // Longer than the stall timeout, and too few messages to finish one batch.
        for number in 0..28 {
            expect_numbers(&mut subscription, number..number + 1).await;
            sleep(Duration::from_millis(250)).await;
        }
        assert!(publisher.stats().published() < COUNT.into(), "the publisher did not wait");
        expect_numbers(&mut subscription, 28..COUNT).await;
    };
    tokio::join!(publish, read);
}

#[tokio::test]
async fn a_reader_that_stops_is_no_longer_waited_for_and_told_exactly_what_it_missed() {
    const COUNT: u32 = 2000;
    let seed = first_member().await;
    let publisher =
        builder().join(address(&seed)).settings(small_retention()).start().await.unwrap();
    let (mut stalled, mut healthy) = (subscribe(&seed).await, subscribe(&seed).await);
    let started = Instant::now();
    let publish = async {
        for number in 0..COUNT {
            with_timeout(publisher.publish(TOPIC, numbered(number, 32 << 10))).await.unwrap();
        }
    };
    tokio::join!(publish, expect_numbers(&mut healthy, 0..COUNT));
    assert!(started.elapsed() > Duration::from_secs(4), "nobody waited for the stall timeout");

    assert!(count_missed(&mut stalled, publisher.id(), COUNT).await > 0);
}

#[tokio::test]
async fn readers_that_never_slow_cost_nobody_a_wait_and_get_each_message_or_a_gap() {
    const COUNT: u32 = 2000;
    // A wait for the idle one would outlast the test's timeout.
    let long_stall = small_retention().stall_timeout(Duration::from_secs(3600));
    let seed = builder().listen("127.0.0.1:0").settings(long_stall).start().await.unwrap();
    let publisher =
        builder().join(address(&seed)).settings(small_retention()).start().await.unwrap();
    let interest = Interest::new(TOPIC).never_slow();
    let mut idle = subscribe_with(&seed, interest.clone()).await;
    let (mut busy, mut healthy) = (subscribe_with(&seed, interest).await, subscribe(&seed).await);
    let publish = async {
        for number in 0..COUNT {
            with_timeout(publisher.publish(TOPIC, numbered(number, 32 << 10))).await.unwrap();
        }
    };
    let busy = count_missed(&mut busy, publisher.id(), COUNT);
    tokio::join!(publish, busy, expect_numbers(&mut healthy, 0..COUNT));
    assert!(count_missed(&mut idle, publisher.id(), COUNT).await > 0);
}

#[tokio::test]
async fn workers_and_responders_cannot_be_never_slow() {
    let (node, interest) = (first_member().await, Interest::new(TOPIC).never_slow());
    let worker = node.subscribe(interest.clone().queue("g")).await;
    assert!(matches!(worker, Err(Error::BadInterest { .. })));
    assert!(matches!(node.responder(interest).await, Err(Error::BadInterest { .. })));
}

/// Reads until each of `count` numbered messages has come or been in a gap, in order.
async fn count_missed(subscription: &mut Subscription, publisher: NodeId, count: u32) -> u32 {
    let (mut next, mut missed) = (0, 0);
    while next < count {
        match with_timeout(subscription.next()).await.unwrap() {
            Event::Message(message) => {
                assert_eq!(number_of(message.payload()), next);
                next += 1;
            }
            Event::Gap(gap) => {
                assert_eq!(gap.publisher(), Some(publisher));
                let size = u32::try_from(gap.missed().unwrap()).unwrap();
                (next, missed) = (next + size, missed + size);
            }
            _ => {}
        }
    }
    assert_eq!(next, count);
    missed
}
