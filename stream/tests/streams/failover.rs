//! Streams while replicas fail.

use std::time::Duration;

use rootcast::{IncompleteReason, Settings};
use rootcast_store::DataFolder;
use rootcast_stream::{ConsumerOptions, ErrorKind, ReadOptions, Start};

use crate::harness::{
    Cluster, Member, await_info, describe, next_gap, next_job, numbered, read, within,
};

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn publishers_readers_and_workers_go_on_when_the_leader_crashes() {
    let mut cluster = Cluster::start(3).await;
    let orders = cluster.orders(|it| it).await;
    let mut reader = orders.read(ReadOptions::new().follow()).await.unwrap();
    let mut worker = orders.consume("billing", ConsumerOptions::new()).await.unwrap();
    cluster.store(1..3).await;
    next_job(&mut worker).await.confirm().await.unwrap();
    let open = next_job(&mut worker).await;

    let leader = cluster.take_leader().await;
    let crash = async {
        await_info(&orders, |info| info.last > 2).await;
        leader.crash().await
    };
    tokio::join!(cluster.store(3..20_000), crash);

    open.confirm().await.unwrap();
    for number in 3..20_000 {
        let job = next_job(&mut worker).await;
        assert_eq!((job.sequence(), job.is_redelivered()), (number, false));
        job.confirm();
    }
    for expected in numbered(1..20_000) {
        assert_eq!(describe(&within(reader.next()).await.unwrap().unwrap()), expected);
    }
    assert_eq!(orders.info().await.unwrap().last, 19_999);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn without_a_majority_receipts_name_the_stream_which_later_has_the_messages_or_a_gap() {
    let settings = Settings::lan()
        .stall_timeout(Duration::from_secs(2))
        .retention_bytes(1 << 20)
        .max_payload(64 << 10);
    let mut cluster = Cluster::with_settings(3, settings.clone()).await;
    let orders = cluster.orders(|it| it).await;
    cluster.store(1..2).await;
    let mut folders = Vec::new();
    for member in cluster.members.split_off(1) {
        folders.push(member.crash().await);
    }
    // More than the publisher can keep.
    let (count, padding) = (100, " ".repeat(16 << 10));
    for number in 2..2 + count {
        let receipt = cluster.publish("orders/new", &format!("{number}{padding}")).await;
        assert_eq!(
            (receipt.reason(), receipt.is_stored()),
            (Some(IncompleteReason::Stream("orders")), false)
        );
    }
    let seed = cluster.members[0].node.clone();
    cluster.members.push(Member::start(folders.remove(0), "main", 3, Some(&seed), settings).await);

    let last = format!("{}{padding}", 1 + count);
    let mut reader = orders.read(ReadOptions::new().follow()).await.unwrap();
    let (mut next, mut gaps) = (1, 0);
    loop {
        let event = describe(&within(reader.next()).await.unwrap().unwrap());
        match event.strip_prefix("gap of ") {
            Some(missed) => (next, gaps) = (next + missed.parse::<u64>().unwrap(), gaps + 1),
            None => {
                assert_eq!(event.split_once(':').unwrap().1.trim(), next.to_string());
                next += 1;
            }
        }
        if event.ends_with(&last) {
            break;
        }
    }
    assert_eq!((gaps, orders.info().await.unwrap().outages.len()), (1, 1));
}

#[tokio::test]
async fn a_confirmation_waits_out_an_outage_after_its_worker_has_stopped() {
    let mut cluster = Cluster::start(3).await;
    cluster.orders(|it| it).await;
    cluster.store(1..2).await;
    let hasty = cluster.client.clone().with_timeout(Duration::from_secs(2));
    let orders = hasty.open("orders").await.unwrap();
    let mut worker = orders.consume("billing", ConsumerOptions::new()).await.unwrap();
    let job = next_job(&mut worker).await;
    let mut folders = Vec::new();
    for member in cluster.members.split_off(1) {
        folders.push(member.crash().await);
    }
    let confirmation = job.confirm();
    assert_eq!(worker.close().await.unwrap_err().kind(), ErrorKind::Timeout);

    let seed = Some(&cluster.members[0].node);
    let _second = Member::start(folders.remove(0), "main", 3, seed, Settings::lan()).await;
    within(confirmation).await.unwrap();
    let orders = cluster.client.open("orders").await.unwrap();
    assert_eq!(orders.info().await.unwrap().consumers[0].pending, 0);
}

#[tokio::test]
async fn clients_follow_a_restored_backup_with_a_gap() {
    let mut cluster = Cluster::start(1).await;
    let bystander = rootcast::Node::builder()
        .listen("127.0.0.1:0")
        .join(cluster.members[0].node.local_addr().unwrap());
    let bystander = bystander.start().await.unwrap();
    let orders = cluster.orders(|it| it).await;
    let mut worker =
        orders.consume("billing", ConsumerOptions::new().max_prefetch(0)).await.unwrap();
    cluster.store(1..3).await;
    next_job(&mut worker).await.confirm().await.unwrap();
    let backup = tempfile::tempdir().unwrap();
    DataFolder::backup(&cluster.members[0].folder, &backup).unwrap();
    cluster.store(3..6).await;
    next_job(&mut worker).await.confirm().await.unwrap();
    let position = orders.read(ReadOptions::new().start(Start::End)).await.unwrap().position();

    let original = cluster.members.remove(0);
    original.replica.shutdown().await.unwrap();
    original.node.shutdown().await.unwrap();
    let restored = Member::start(backup, "main", 1, Some(&bystander), Settings::lan()).await;
    within(restored.replica.ready()).await.unwrap();
    assert!(cluster.publish("orders/new", "after").await.is_stored());

    assert_eq!(
        read(&orders, ReadOptions::new().start(Start::Position(position))).await,
        ["gap", "3:after"]
    );
    assert_eq!(next_gap(&mut worker).await, "gap");
    for sequence in [2, 3] {
        let job = next_job(&mut worker).await;
        assert_eq!(job.sequence(), sequence);
        job.confirm().await.unwrap();
    }
}
