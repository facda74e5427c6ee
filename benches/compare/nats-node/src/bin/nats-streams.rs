//! The workload `rates` of `benches/streams.rs`, on a JetStream stream with three replicas on disk.
//!
//! `nats-streams COUNT BYTES` prints one JSON object. A server of the cluster is on 127.0.0.1:4222.

use std::{
    collections::VecDeque,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow};
use async_nats::jetstream::{self, consumer::pull, stream};
use bytes::Bytes;
use futures_util::{
    StreamExt,
    future::{select_all, try_join_all},
};
use tokio::time::{sleep, timeout};

const SUBJECT: &str = "bench";
const IN_FLIGHT: usize = 2000;
const AWAITED: u32 = 500;
const WORKERS: usize = 4;

async fn connect() -> Result<jetstream::Context> {
    let options = async_nats::ConnectOptions::new().retry_on_initial_connect();
    Ok(jetstream::new(options.connect("127.0.0.1:4222").await?))
}

fn rate(count: u64, since: Instant) -> f64 {
    count as f64 / since.elapsed().as_secs_f64()
}

/// Each worker has a connection of its own. The time ends when the server has every confirmation.
async fn consume(name: &str, count: u64, awaits: bool) -> Result<f64> {
    let contexts = try_join_all((0..WORKERS).map(|_| connect())).await?;
    let streams = try_join_all(contexts.iter().map(|it| it.get_stream(SUBJECT))).await?;
    // As many open messages, and as large a prefetch, as rootcast allows.
    let config = pull::Config {
        durable_name: Some(name.into()),
        max_ack_pending: 16_384,
        ..Default::default()
    };
    let mut consumer = streams[0].create_consumer(config).await?;
    let (done, began) = (AtomicU64::new(0), Instant::now());
    let work = async |stream: &stream::Stream| -> Result<()> {
        let consumer = stream
            .get_consumer::<pull::Config>(name)
            .await
            .map_err(|it| anyhow!(it))?;
        let mut messages = consumer
            .stream()
            .max_messages_per_batch(1024)
            .messages()
            .await?;
        loop {
            let message = messages.next().await.context("the consumer has ended")??;
            let confirmed = if awaits {
                message.double_ack().await
            } else {
                message.ack().await
            };
            confirmed.map_err(|it| anyhow!(it))?;
            if done.fetch_add(1, Relaxed) + 1 == count {
                return Ok(());
            }
        }
    };
    select_all(streams.iter().map(|it| Box::pin(work(it))))
        .await
        .0?;
    while !awaits && consumer.info().await?.num_ack_pending > 0 {
        sleep(Duration::from_millis(1)).await;
    }
    Ok(rate(count, began))
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let args = Vec::from_iter(std::env::args().skip(1));
    let [count, bytes] = &args[..] else {
        return Err(anyhow!("usage: COUNT BYTES"));
    };
    let (count, payload): (u64, _) = (count.parse()?, Bytes::from(vec![b'x'; bytes.parse()?]));
    let context = connect().await?;
    let config = stream::Config {
        name: SUBJECT.into(),
        num_replicas: 3,
        ..Default::default()
    };
    let created = async {
        // The servers first have to elect a leader.
        loop {
            match timeout(
                Duration::from_secs(1),
                context.create_stream(config.clone()),
            )
            .await
            {
                Ok(Ok(stream)) => return stream,
                _ => sleep(Duration::from_millis(200)).await,
            }
        }
    };
    let stream = timeout(Duration::from_secs(60), created).await?;

    let (mut open, began) = (VecDeque::new(), Instant::now());
    for _ in 0..count {
        open.push_back(context.publish(SUBJECT, payload.clone()).await?);
        if open.len() >= IN_FLIGHT {
            open.pop_front().context("no ack")?.await?;
        }
    }
    for ack in open {
        ack.await?;
    }
    let appends = rate(count, began);

    let began = Instant::now();
    let mut messages = stream
        .create_consumer(pull::OrderedConfig::default())
        .await?
        .messages()
        .await?;
    for _ in 0..count {
        messages.next().await.context("the stream has ended")??;
    }
    let reads = rate(count, began);
    drop(messages);

    let consumed = consume("fast", count, false).await?;
    let consumed_awaited = consume("careful", count / 20, true).await?;
    let began = Instant::now();
    for _ in 0..AWAITED {
        context.publish(SUBJECT, payload.clone()).await?.await?;
    }
    let awaited = (began.elapsed() / AWAITED).as_secs_f64() * 1000.0;
    println!(
        r#"{{"appends/s":{appends},"reads/s":{reads},"awaited_ms":{awaited},"consumed/s":{consumed},"consumed_awaited/s":{consumed_awaited}}}"#
    );
    Ok(())
}
