//! Measures a stream in a store of three replicas, each a `rootcast store serve` process. It prints one
//! JSON object. `benches/compare/streams.py` runs it beside JetStream.
//!
//! ```sh
//! cargo bench --bench streams -- rates 200000 128   # so many messages of so many bytes
//! cargo bench --bench streams -- failover           # the leader is killed under a publisher
//! cargo bench --bench streams -- size 10000         # a stream of so many MB
//! cargo bench --bench streams -- many               # 1,000 streams and 10,000 consumers
//! ```

mod store;

use std::{
    collections::VecDeque,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use futures_util::{StreamExt, TryStreamExt, future::try_join_all};
use rand::{Rng, SeedableRng};
use rootcast::{Node, PendingReceipt, ReceiptStatus};
use rootcast_stream::{
    Client, ConsumerOptions, ReadOptions, Start, Stream, StreamConfig, StreamEvent, WorkerEvent,
};
use serde_json::{Value, json};
use store::{Replica, Result, Store, millis, rate};

const TOPIC: &str = "bench";
/// As in the benchmark of JetStream.
const IN_FLIGHT: usize = 2000;
const AWAITED: u32 = 500;
const WORKERS: usize = 4;

async fn check_stored(receipt: PendingReceipt) -> Result<()> {
    match receipt.await? {
        receipt if receipt.is_stored() && receipt.status() == ReceiptStatus::Complete => Ok(()),
        receipt => Err(format!("{receipt:?}").into()),
    }
}

/// Returns the appends a second.
async fn append(node: &Node, count: u64, size: usize) -> Result<f64> {
    let (payload, mut open, began) = (vec![b'x'; size], VecDeque::new(), Instant::now());
    for _ in 0..count {
        open.push_back(node.publish(TOPIC, &payload).await?);
        if open.len() >= IN_FLIGHT {
            check_stored(open.pop_front().ok_or("no receipt")?).await?;
        }
    }
    for receipt in open {
        check_stored(receipt).await?;
    }
    Ok(rate(count, began))
}

async fn append_awaited(node: &Node, size: usize) -> Result<f64> {
    let (payload, began) = (vec![b'x'; size], Instant::now());
    for _ in 0..AWAITED {
        check_stored(node.publish(TOPIC, &payload).await?).await?;
    }
    Ok(millis(began.elapsed() / AWAITED))
}

/// Returns how many messages there are, if they are numbered from 1 with no gap.
async fn read_all(stream: &Stream) -> Result<u64> {
    let (mut reader, mut count) = (stream.read(ReadOptions::new()).await?, 0);
    while let Some(event) = reader.next().await? {
        count += 1;
        if !matches!(&event, StreamEvent::Message(message) if message.sequence() == count) {
            return Err(format!("{event:?} in place of message {count}").into());
        }
    }
    Ok(count)
}

/// Each worker has a node of its own. The time ends when the store has every confirmation.
async fn consume(store: &Store, name: &str, count: u64, awaits: bool) -> Result<f64> {
    let nodes = try_join_all((0..WORKERS).map(|_| store.guest())).await?;
    let streams =
        try_join_all(nodes.iter().map(async |node| Client::new(node).open(TOPIC).await)).await?;
    let (done, finished, began) =
        (Arc::new(AtomicU64::new(0)), tokio_util::sync::CancellationToken::new(), Instant::now());
    let work = async |stream: &Stream| -> Result<()> {
        let mut worker = stream.consume(name, ConsumerOptions::new()).await?;
        while let Some(event) = finished.run_until_cancelled(worker.next()).await {
            let WorkerEvent::Job(job) = event? else { return Err("a gap".into()) };
            let confirmation = job.confirm();
            if awaits {
                confirmation.await?;
            }
            if done.fetch_add(1, Relaxed) + 1 == count {
                finished.cancel();
            }
        }
        Ok(worker.close().await?)
    };
    try_join_all(streams.iter().map(work)).await?;
    let rate = rate(done.load(Relaxed), began);
    try_join_all(nodes.iter().map(Node::shutdown)).await?;
    Ok(rate)
}

async fn rates(
    store: &Store,
    (node, stream): (&Node, &Stream),
    count: u64,
    size: usize,
) -> Result<Value> {
    let appends = append(node, count, size).await?;
    let began = Instant::now();
    let reads = rate(read_all(stream).await?, began);
    let consumed = consume(store, "fast", count, false).await?;
    if stream.info().await?.consumers[0].pending != 0 {
        return Err("messages are still pending".into());
    }
    let consumed_awaited = consume(store, "careful", count / 20, true).await?;
    Ok(json!({
        "appends/s": appends, "reads/s": reads, "awaited_ms": append_awaited(node, size).await?,
        "consumed/s": consumed, "consumed_awaited/s": consumed_awaited,
    }))
}

/// The longest wait for a receipt around each of ten kills.
async fn failover(store: &mut Store, (node, stream): (&Node, &Stream)) -> Result<Value> {
    let (mut waits, mut count) = (Vec::new(), 0);
    for _ in 0..10 {
        let address = Store::leader(node).await?;
        let (mut longest, began) = (Duration::ZERO, Instant::now());
        // It ends after the killed member's grace and kill time, so that the next kill is a single failure.
        while began.elapsed() < Duration::from_secs(16) {
            let (sent, receipt) = (Instant::now(), node.publish(TOPIC, "x").await?);
            match began.elapsed().as_secs() {
                1 => store.replicas.retain(|replica| replica.address != address),
                6 => store.start_missing().await?,
                _ => {}
            }
            check_stored(receipt).await?;
            if began.elapsed() < Duration::from_secs(6) {
                longest = longest.max(sent.elapsed());
            }
            count += 1;
        }
        waits.push(millis(longest).round());
    }
    if read_all(stream).await? != count {
        return Err("the stream does not have each message once".into());
    }
    Ok(json!({ "longest_waits_ms": waits, "appends": count }))
}

async fn size(
    store: &mut Store,
    (node, stream): (&Node, &Stream),
    megabytes: u64,
) -> Result<Value> {
    const MEASURED: u64 = 50_000;
    let count = megabytes * 1_000_000 / 1024;
    let filling = append(node, count, 1024).await?;
    let (appends, awaited) =
        (append(node, MEASURED, 1024).await?, append_awaited(node, 1024).await?);
    let (mut random, mut seeks) = (rand_chacha::ChaCha8Rng::seed_from_u64(1), Vec::new());
    for _ in 0..201 {
        let (start, began) = (Start::Sequence(1 + random.next_u64() % count), Instant::now());
        stream.read(ReadOptions::new().start(start)).await?.try_next().ok_or("no message")?;
        seeks.push(began.elapsed());
    }
    seeks.sort();
    let peak = store.peak_memory_mib()?;
    store.replicas.clear();
    let began = Instant::now();
    store.start_missing().await?;
    let restart = began.elapsed();
    let reopened = Client::new(&store.guest().await?).open(TOPIC).await?;
    let began = Instant::now();
    let read = read_all(&reopened).await?;
    if read != count + MEASURED + u64::from(AWAITED) {
        return Err(format!("{read} messages are left").into());
    }
    Ok(json!({
        "filling/s": filling, "appends/s": appends, "awaited_ms": awaited, "seek_ms": millis(seeks[100]),
        "restart_ms": millis(restart), "reads/s": rate(read, began), "peak_mib": peak.max(store.peak_memory_mib()?),
    }))
}

async fn many(store: &Store, node: &Node) -> Result<Value> {
    let idle_cores = async || -> Result<f64> {
        let used = || store.replicas.iter().map(Replica::cpu_time).sum::<Result<Duration>>();
        // Longer than blocking threads linger, since the time of a thread that has ended is not counted.
        tokio::time::sleep(Duration::from_secs(15)).await;
        let (before, period) = (used()?, Duration::from_secs(5));
        tokio::time::sleep(period).await;
        Ok(used()?.saturating_sub(before).div_duration_f64(period))
    };
    let before = json!({ "idle_cores": idle_cores().await?, "awaited_ms": append_awaited(node, 128).await? });
    let (client, began) = (Client::new(node), Instant::now());
    let create = async |number: u32| {
        let stream = client
            .create(&format!("s{number}"), StreamConfig::new([format!("tenants/{number}/**")]))
            .await?;
        for consumer in 0..10 {
            stream.consume(&format!("c{consumer}"), ConsumerOptions::new()).await?.close().await?;
        }
        Result::Ok(())
    };
    futures_util::stream::iter(0..1000).map(create).buffer_unordered(8).try_collect::<()>().await?;
    let (creating, began) = (began.elapsed(), Instant::now());
    let consumers: usize = client.list().await?.iter().map(|stream| stream.consumers.len()).sum();
    let listing = began.elapsed();
    let after = json!({ "idle_cores": idle_cores().await?, "awaited_ms": append_awaited(node, 128).await? });
    Ok(json!({
        "consumers": consumers, "creating_ms": millis(creating), "listing_ms": millis(listing),
        "before": before, "after": after, "peak_mib": store.peak_memory_mib()?,
    }))
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let args = Vec::from_iter(std::env::args().skip(1).filter(|arg| arg != "--bench"));
    let mut store = Store::start(3).await?;
    let node = store.guest().await?;
    let stream = Client::new(&node).create(TOPIC, StreamConfig::new([TOPIC])).await?;
    let client = (&node, &stream);
    let figures = match Vec::from_iter(args.iter().map(String::as_str))[..] {
        [] => rates(&store, client, 200_000, 128).await?,
        ["rates", count, bytes] => rates(&store, client, count.parse()?, bytes.parse()?).await?,
        ["failover"] => failover(&mut store, client).await?,
        ["size", megabytes] => size(&mut store, client, megabytes.parse()?).await?,
        ["many"] => many(&store, &node).await?,
        _ => return Err("usage: rates COUNT BYTES | failover | size MEGABYTES | many".into()),
    };
    println!("{figures}");
    node.abort().await;
    Ok(())
}
