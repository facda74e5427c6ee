//! A store of format 1, as its first release wrote it. Every later release must open it whole.
//!
//! It was copied from a running replica, so it has a write-ahead log and a Raft log that is not purged.
//! Beside it is a backup of the same state. `record` made both, and is kept to say what is in them: a new
//! format gets a new folder.

use std::{fs, path::Path, time::Duration};

use rootcast::{Content, IncompleteReason};
use rootcast_store::DataFolder;
use rootcast_stream::{ConsumerOptions, ReadOptions, StreamConfig, StreamEvent};

use crate::harness::{Cluster, await_info, next_gap, next_job, read};

const RECORDED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/format-1");
/// So that nothing in the recorded store ever expires.
const FOR_EVER: Duration = Duration::from_secs(1000 * 365 * 24 * 3600);

fn orders_config() -> StreamConfig {
    StreamConfig::new(["orders/**", "returns"])
        .with_max_age(FOR_EVER)
        .with_max_bytes(1 << 30)
        .with_key_window(FOR_EVER)
}

fn kettle() -> Content {
    Content::new("kettle")
        .with_header("zone", 7)
        .with_header("rush", true)
        .with_subject("ada")
        .with_target("shop")
}

fn copy_database(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for name in ["store-1.db", "store-1.db-wal", "replica"] {
        if from.join(name).exists() {
            fs::copy(from.join(name), to.join(name)).unwrap();
        }
    }
}

#[tokio::test]
#[ignore = "it makes the recorded store, and waits two minutes for a message to be parked"]
async fn record() {
    assert!(!Path::new(RECORDED).exists(), "a recorded store is never made again");
    let cluster = Cluster::start(1).await;
    let orders = cluster.client.create("orders", orders_config()).await.unwrap();
    cluster.guest.publish_keyed("orders/new", "k1", kettle()).await.unwrap().await.unwrap();
    let mut billing =
        orders.consume("billing", ConsumerOptions::new().max_prefetch(0)).await.unwrap();
    for _ in 0..8 {
        let Ok(rootcast_stream::WorkerEvent::Job(job)) = billing.next().await else {
            panic!("no job")
        };
        job.retry();
    }
    await_info(&orders, |info| info.consumers[0].parked == 1).await;
    billing.close().await.unwrap();

    // The rest is written anew, to a write-ahead log that is short.
    cluster.members[0].replica.shutdown().await.unwrap();
    let cluster = Cluster::on(cluster.crash().await, Default::default()).await;
    let orders = cluster.client.open("orders").await.unwrap();
    cluster.publish("returns", &"long ".repeat(1000)).await;
    cluster.publish("orders/old", "teapot").await;
    let mut billing =
        orders.consume("billing", ConsumerOptions::new().max_prefetch(0)).await.unwrap();
    next_job(&mut billing).await.confirm();
    next_job(&mut billing).await.hand_back();
    billing.close().await.unwrap();
    let status = StreamConfig::new(["status/*"]).latest().with_max_bytes(22);
    let status = cluster.client.create("status", status).await.unwrap();
    status
        .consume("audit", ConsumerOptions::new().filter("topic != \"\""))
        .await
        .unwrap()
        .close()
        .await
        .unwrap();
    for (topic, payload) in
        [("status/a", "up"), ("status/b", "up"), ("status/c", "up"), ("status/b", "down")]
    {
        cluster.publish(topic, payload).await;
    }
    copy_database(cluster.members[0].folder.path(), &Path::new(RECORDED).join("replica"));
    let backup = tempfile::tempdir().unwrap();
    DataFolder::backup(&cluster.members[0].folder, &backup).unwrap();
    copy_database(backup.path(), &Path::new(RECORDED).join("backup"));
}

async fn check(recorded: &str) {
    let folder = tempfile::tempdir().unwrap();
    copy_database(&Path::new(RECORDED).join(recorded), folder.path());
    let cluster = Cluster::on(vec![folder], Default::default()).await;

    let orders = cluster.client.open("orders").await.unwrap();
    assert_eq!(orders.config(), orders_config());
    let long = format!("2:{}", "long ".repeat(1000));
    assert_eq!(read(&orders, ReadOptions::new()).await, ["1:kettle", &long, "3:teapot"]);
    let first = orders.read(ReadOptions::new()).await.unwrap().try_next();
    let Some(StreamEvent::Message(first)) = first else { panic!("no message") };
    assert_eq!((first.topic(), first.content()), ("orders/new", &kettle()));

    let keyed = async |payload| {
        cluster.guest.publish_keyed("orders/new", "k1", payload).await.unwrap().await.unwrap()
    };
    assert!(keyed("kettle").await.is_repeat());
    assert_eq!(keyed("other").await.reason(), Some(IncompleteReason::KeyReused("orders")));

    let billing = &orders.info().await.unwrap().consumers[0];
    assert_eq!((&*billing.name, billing.pending, billing.parked), ("billing", 1, 1));
    assert_eq!(orders.parked("billing", 0).await.unwrap(), [first]);
    assert_eq!(orders.parked("billing", 1).await.unwrap(), []);
    assert_eq!(orders.retry_parked("billing").await.unwrap(), 1);
    let mut worker = orders.consume("billing", ConsumerOptions::new()).await.unwrap();
    if recorded == "backup" {
        assert_eq!(next_gap(&mut worker).await, "gap");
    }
    for sequence in [1, 3] {
        let job = next_job(&mut worker).await;
        assert_eq!((job.sequence(), job.is_redelivered(), job.failures()), (sequence, true, 0));
        job.confirm().await.unwrap();
    }
    let billing = &orders.info().await.unwrap().consumers[0];
    assert_eq!((billing.pending, billing.parked), (0, 0));

    let status = cluster.client.open("status").await.unwrap();
    assert_eq!(read(&status, ReadOptions::new()).await, ["3:up", "4:down"]);
    cluster.publish("status/c", "on").await;
    assert_eq!(read(&status, ReadOptions::new()).await, ["4:down", "5:on"]);
    let mut audit =
        status.consume("audit", ConsumerOptions::new().filter("topic != \"\"")).await.unwrap();
    assert_eq!(next_gap(&mut audit).await, "gap");
    assert_eq!(next_job(&mut audit).await.sequence(), 4);
}

#[tokio::test]
async fn a_replica_of_format_1_opens_whole() {
    check("replica").await;
}

#[tokio::test]
async fn a_backup_of_format_1_opens_whole() {
    check("backup").await;
}
