//! Consumers and their workers.

use std::time::Duration;

use futures_util::{FutureExt, future::join_all};
use rootcast::{Content, Node, Settings};
use rootcast_stream::{Client, ConsumerOptions, ErrorKind, Start, Stream, Worker};
use tokio::time::{Instant, sleep};

use crate::harness::{Cluster, await_info, next_gap, next_job, within};

async fn billing(orders: &Stream) -> Worker {
    orders.consume("billing", ConsumerOptions::new()).await.unwrap()
}

async fn pending(orders: &Stream) -> u64 {
    orders.info().await.unwrap().consumers[0].pending
}

fn short_lease() -> Settings {
    Settings::lan().stall_timeout(Duration::from_secs(2))
}

#[tokio::test]
async fn one_worker_gets_all_in_order_and_the_next_goes_on_where_it_stopped() {
    let cluster = Cluster::start(1).await;
    let orders = cluster.orders(|it| it).await;
    cluster.store(1..3001).await;
    for numbers in [1..1200, 1200..3001] {
        let mut worker = billing(&orders).await;
        for number in numbers.clone() {
            let job = next_job(&mut worker).await;
            assert_eq!((job.sequence(), job.is_redelivered()), (number, false));
            job.confirm();
        }
        worker.close().await.unwrap();
        assert_eq!(pending(&orders).await, 3001 - numbers.end);
    }
}

#[tokio::test]
async fn workers_share_the_messages_and_each_is_done_once() {
    let cluster = Cluster::start(1).await;
    let orders = cluster.orders(|it| it).await;
    let mut workers = join_all((0..4).map(|_| billing(&orders))).await;
    cluster.store(1..2001).await;
    // Every worker gets one before any is confirmed.
    let firsts = join_all(workers.iter_mut().map(next_job)).await;
    let (sender, mut done) = tokio::sync::mpsc::unbounded_channel();
    let work = |(mut worker, mut job): (Worker, rootcast_stream::Job)| {
        let sender = sender.clone();
        tokio::spawn(async move {
            loop {
                sender.send((job.sequence(), job.is_redelivered())).unwrap();
                job.confirm();
                job = next_job(&mut worker).await;
            }
        })
    };
    let _tasks = Vec::from_iter(workers.into_iter().zip(firsts).map(work));
    await_info(&orders, |info| info.consumers[0].pending == 0).await;
    let mut all = Vec::from_iter(std::iter::from_fn(|| done.try_recv().ok()));
    all.sort();
    assert!(all == Vec::from_iter((1..2001).map(|number| (number, false))));
}

#[tokio::test]
async fn later_messages_wait_for_a_lone_workers_retry_which_comes_after_a_second() {
    let cluster = Cluster::start(1).await;
    let orders = cluster.orders(|it| it).await;
    cluster.store(1..101).await;
    let mut worker = billing(&orders).await;
    for _ in 1..50 {
        next_job(&mut worker).await.confirm();
    }
    let (failing, began) = (next_job(&mut worker).await, Instant::now());
    failing.retry();
    for number in 50..101 {
        let job = next_job(&mut worker).await;
        assert_eq!(
            (job.sequence(), job.is_redelivered(), job.failures()),
            (number, number == 50, u8::from(number == 50))
        );
        assert!(began.elapsed() >= Duration::from_millis(990));
        job.confirm();
    }
}

#[tokio::test]
async fn an_orderly_stop_gives_the_open_job_back_with_no_failure() {
    let cluster = Cluster::start(1).await;
    let orders = cluster.orders(|it| it).await;
    cluster.store(1..3).await;
    let mut first = billing(&orders).await;
    let open = next_job(&mut first).await;
    first.close().await.unwrap();
    assert_eq!(open.confirm().await.unwrap_err().kind(), ErrorKind::Conflict);

    let mut second = billing(&orders).await;
    next_job(&mut second).await.hand_back();
    let job = next_job(&mut second).await;
    assert_eq!((job.sequence(), job.is_redelivered(), job.failures()), (1, true, 0));
}

#[tokio::test]
async fn a_long_job_stays_with_a_live_worker_and_a_crashed_ones_is_not_overtaken() {
    let cluster = Cluster::with_settings(1, short_lease()).await;
    let orders = cluster.orders(|it| it).await;
    cluster.store(1..2).await;
    let node =
        Node::builder().join(cluster.members[0].node.local_addr().unwrap()).settings(short_lease());
    let node = node.start().await.unwrap();
    let mut doomed = billing(&Client::new(&node).open("orders").await.unwrap()).await;
    let _held = next_job(&mut doomed).await;

    let mut idle = billing(&orders).await;
    tokio::select! {
        job = next_job(&mut idle) => panic!("{job:?} was taken from a live worker"),
        () = sleep(Duration::from_secs(3)) => idle.close().await.unwrap(),
    }
    node.abort().await;
    cluster.store(2..3).await;
    let mut successor = billing(&orders).await;
    for expected in [(1, true, 1), (2, false, 0)] {
        let job = next_job(&mut successor).await;
        assert_eq!((job.sequence(), job.is_redelivered(), job.failures()), expected);
        job.confirm().await.unwrap();
    }
    assert_eq!(pending(&orders).await, 0);
}

#[tokio::test]
async fn pending_messages_that_are_trimmed_give_one_gap() {
    let cluster = Cluster::start(1).await;
    let orders = cluster.orders(|it| it.with_max_bytes(13 * 5)).await;
    cluster.store(1..3).await;
    let mut worker = billing(&orders).await;
    next_job(&mut worker).await.hand_back();
    worker.close().await.unwrap();
    cluster.store(3..200).await;
    assert_eq!(pending(&orders).await, 5);

    let mut worker = billing(&orders).await;
    assert_eq!(next_gap(&mut worker).await, "gap of 194");
    for number in 195..200 {
        let job = next_job(&mut worker).await;
        assert_eq!(job.sequence(), number);
        job.confirm();
    }
    worker.close().await.unwrap();
    cluster.store(200..201).await;
    assert_eq!(next_job(&mut billing(&orders).await).await.sequence(), 200);
}

#[tokio::test]
async fn a_gap_comes_again_until_a_worker_is_done_with_it() {
    let cluster = Cluster::start(1).await;
    let orders = cluster.orders(|it| it.with_max_bytes(1)).await;
    billing(&orders).await.close().await.unwrap();
    cluster.store(1..4).await;
    let mut first = billing(&orders).await;
    let held = within(first.next()).await.unwrap();
    first.close().await.unwrap();
    drop(held);

    let mut second = billing(&orders).await;
    assert_eq!(next_gap(&mut second).await, "gap of 2");
    second.close().await.unwrap();
    assert_eq!(next_job(&mut billing(&orders).await).await.sequence(), 3);
}

#[tokio::test]
async fn a_message_that_keeps_failing_is_the_only_one_that_its_worker_holds() {
    let cluster = Cluster::start(1).await;
    let orders = cluster.orders(|it| it).await;
    cluster.store(1..3).await;
    let mut worker = billing(&orders).await;
    for _ in 0..4 {
        drop([next_job(&mut worker).await, next_job(&mut worker).await]);
    }
    let alone = next_job(&mut worker).await;
    assert_eq!((alone.sequence(), alone.failures()), (1, 4));
    let mut other = billing(&orders).await;
    tokio::select! {
        job = next_job(&mut worker) => panic!("{job:?} is held together with the first"),
        job = next_job(&mut other) => assert_eq!(job.sequence(), 2),
    }
}

#[tokio::test]
async fn a_consumer_keeps_its_start_and_its_filter() {
    let cluster = Cluster::start(1).await;
    let orders = cluster.orders(|it| it).await;
    let publish = async |zone: i64| {
        cluster
            .guest
            .publish("orders/new", Content::new("").with_header("zone", zone))
            .await
            .unwrap()
            .await
            .unwrap()
    };
    publish(1).await;
    let options = ConsumerOptions::new().start(Start::End).filter("headers.zone == 1");
    orders.consume("billing", options).await.unwrap().close().await.unwrap();
    for zone in [2, 1, 2] {
        publish(zone).await;
    }
    let other = orders.consume("billing", ConsumerOptions::new().filter("true")).await.unwrap_err();
    assert_eq!(other.kind(), ErrorKind::Conflict);

    let mut worker = billing(&orders).await;
    let job = next_job(&mut worker).await;
    assert_eq!(job.sequence(), 3);
    job.confirm();
    tokio::select! {
        job = next_job(&mut worker) => panic!("{job:?} does not pass"),
        _ = await_info(&orders, |info| info.consumers[0].pending == 0) => {}
    }
    orders.delete_consumer("billing").await.unwrap();
    assert_eq!(within(worker.next()).await.unwrap_err().kind(), ErrorKind::NotFound);
    assert_eq!(orders.info().await.unwrap().consumers, []);
}

#[tokio::test]
async fn a_cancelled_wait_loses_nothing_and_holds_nothing_for_long() {
    let cluster = Cluster::start(1).await;
    let orders = cluster.orders(|it| it).await;
    let mut cancelling = billing(&orders).await;
    tokio::select! {
        job = next_job(&mut cancelling) => panic!("{job:?} is not stored yet"),
        _ = await_info(&orders, |info| info.consumers[0].workers == 1) => {}
    }
    assert!(cancelling.next().now_or_never().is_none());
    cluster.store(1..2).await;
    let job = next_job(&mut billing(&orders).await).await;
    assert_eq!((job.sequence(), job.is_redelivered()), (1, false));
}

#[tokio::test]
async fn a_worker_that_crashed_while_idle_is_not_overtaken_either() {
    let cluster = Cluster::with_settings(1, short_lease()).await;
    let orders = cluster.orders(|it| it).await;
    let node =
        Node::builder().join(cluster.members[0].node.local_addr().unwrap()).settings(short_lease());
    let node = node.start().await.unwrap();
    let mut doomed = billing(&Client::new(&node).open("orders").await.unwrap()).await;
    cluster.store(1..2).await;
    next_job(&mut doomed).await.confirm().await.unwrap();
    tokio::select! {
        job = next_job(&mut doomed) => panic!("{job:?} is not stored yet"),
        _ = orders.info() => node.abort().await,
    }
    let mut successor = billing(&orders).await;
    let work = async {
        for sequence in 2..6 {
            let job = next_job(&mut successor).await;
            assert_eq!(job.sequence(), sequence);
            job.confirm();
        }
    };
    tokio::join!(work, cluster.store(2..6));
}

#[tokio::test]
async fn a_worker_that_was_cut_off_yields_nothing_that_another_has_done() {
    let cluster = Cluster::with_settings(1, short_lease()).await;
    let (member, orders) = (&cluster.members[0].node, cluster.orders(|it| it).await);
    let node = Node::builder()
        .join(member.local_addr().unwrap())
        .settings(short_lease())
        .start()
        .await
        .unwrap();
    let mut cut_off = billing(&Client::new(&node).open("orders").await.unwrap()).await;
    cluster.store(1..201).await;
    for _ in 0..100 {
        next_job(&mut cut_off).await.confirm();
    }
    member.bar(node.id());

    let mut other = billing(&orders).await;
    let work = async {
        loop {
            next_job(&mut other).await.confirm();
        }
    };
    tokio::select! {
        () = work => {}
        _ = await_info(&orders, |info| info.consumers[0].pending == 0) => {}
    }
    assert!(cut_off.try_next().is_none());
}
