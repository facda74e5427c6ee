//! Measures tuple spaces in a store whose replicas are `rootcast store serve` processes. It prints one JSON
//! object. `benches/compare/spaces.py` runs it beside etcd.
//!
//! ```sh
//! cargo bench --bench spaces -- writes 3 1       # so many replicas, and 32 clients on so many nodes
//! cargo bench --bench spaces -- failover 3       # the leader is killed under a client
//! cargo bench --bench spaces -- load 3 1000000   # calls beside an import and scans of so many tuples
//! ```

mod store;

use std::time::{Duration, Instant};

use futures_util::future::try_join_all;
use rootcast::Node;
use rootcast_space::{Client, Match, Space, Tuple, template, tuple};
use serde_json::{Value, json};
use store::{Result, Store, millis, rate};
use tokio::sync::oneshot;

const NAME: &str = "bench";
/// As in the benchmark of etcd.
const CLIENTS: usize = 32;
const WRITING: Duration = Duration::from_secs(5);
const IMPORT_PART: usize = 20_000;

fn job(number: u32) -> Tuple {
    tuple!["job", number, "a few words of text"]
}

async fn writes(store: &Store, nodes: usize) -> Result<Value> {
    let guests = try_join_all((0..nodes).map(|_| store.guest())).await?;
    let open = async |node| Client::new(node).open(NAME).await;
    let spaces = try_join_all(guests.iter().cycle().take(CLIENTS).map(open)).await?;
    let cpu = || store.replicas.iter().map(|it| it.cpu_time()).sum::<Result<Duration>>();
    let (cpu_before, began) = (cpu()?, Instant::now());
    let write = async |space: &Space| {
        let mut count = 0;
        while began.elapsed() < WRITING {
            space.write(&job(fastrand::u32(..))).await?;
            count += 1;
        }
        Result::<u64>::Ok(count)
    };
    let count = try_join_all(spaces.iter().map(write)).await?.into_iter().sum();
    let cpu_us = millis(cpu()? - cpu_before) * 1000.0 / count as f64;
    Ok(json!({ "writes_per_s": rate(count, began), "store_cpu_us_per_write": cpu_us }))
}

/// Writes and takes a tuple, and returns the time of the slower call.
async fn write_and_take(space: &Space) -> Result<Duration> {
    let began = Instant::now();
    let (id, written) = (space.write(&job(0)).await?, began.elapsed());
    match space.take(&template![]).await? {
        Some(taken) if taken.id() == id => Ok(written.max(began.elapsed() - written)),
        other => Err(format!("it wrote {id} and took {other:?}").into()),
    }
}

async fn failover(store: &mut Store, node: &Node, space: &Space) -> Result<Value> {
    let mut waits = Vec::new();
    for _ in 0..10 {
        let (leader, mut longest, began) =
            (Store::leader(node).await?, Duration::ZERO, Instant::now());
        // It ends after the killed member's grace and kill time, so that the next kill is a single failure.
        while began.elapsed() < Duration::from_secs(16) {
            match began.elapsed().as_secs() {
                1 => store.replicas.retain(|replica| replica.address != leader),
                6 => store.start_missing().await?,
                _ => {}
            }
            longest = longest.max(write_and_take(space).await?);
        }
        waits.push(millis(longest).round());
    }
    Ok(json!({ "longest_waits_ms": waits }))
}

/// How long `work` takes, and the calls on another space meanwhile and for two seconds more.
async fn beside(other: &Space, work: impl Future<Output = Result<()>>) -> Result<Value> {
    let (other, (stop, mut stopped)) = (other.clone(), oneshot::channel::<()>());
    let calling = tokio::spawn(async move {
        let mut times = Vec::new();
        while stopped.try_recv().is_err() {
            times.push(millis(write_and_take(&other).await?));
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        Result::Ok(times)
    });
    let began = Instant::now();
    work.await?;
    let seconds = began.elapsed().as_secs_f64();
    tokio::time::sleep(Duration::from_secs(2)).await;
    stop.send(()).ok();
    let mut times = calling.await??;
    times.sort_by(f64::total_cmp);
    let [median, p99, longest] =
        [50, 99, 100].map(|it| times[(times.len() - 1) * it / 100].round());
    Ok(json!({ "seconds": seconds, "median_ms": median, "p99_ms": p99, "longest_ms": longest }))
}

async fn load(store: &Store, other: &Space, count: u32) -> Result<Value> {
    let large = Client::new(&store.guest().await?).create_in(None, "large").await?;
    let check = |found: u64, expected: u32| match found == u64::from(expected) {
        true => Ok(()),
        false => Err(format!("{found} tuples in place of {expected}").into()),
    };
    let import = beside(other, async {
        let transaction = large.begin().await?;
        for first in (0..count).step_by(IMPORT_PART) {
            transaction
                .write_all(&Vec::from_iter((first..count).take(IMPORT_PART).map(job)))
                .await?;
        }
        Ok(transaction.commit().await?)
    });
    let import = import.await?;
    // No index helps with it.
    let words = template![Match::wildcard(), Match::wildcard(), Match::glob("*words*")];
    let scans = beside(other, async {
        let counts = try_join_all((0..8).map(|_| large.count(&words))).await?;
        counts.into_iter().try_for_each(|found| check(found, count))
    });
    let scans = scans.await?;
    let version =
        beside(other, async { Ok(large.create_version(None, "").await.map(drop)?) }).await?;
    let delete =
        beside(other, async { check(large.delete_all(&template![]).await?, count) }).await?;
    Ok(json!({
        "import": import,
        "eight_scans": scans,
        "new_version": version,
        "delete_all": delete,
        "peak_memory_mib": store.peak_memory_mib()?,
    }))
}

#[tokio::main]
async fn main() -> Result<()> {
    let args = Vec::from_iter(std::env::args().skip(1).filter(|arg| arg != "--bench"));
    let mut store = Store::start(args.get(1).map_or(Ok(3), |it| it.parse())?).await?;
    let node = store.guest().await?;
    let space = Client::new(&node).create_in(None, NAME).await?;
    let figures = match Vec::from_iter(args.iter().map(String::as_str))[..] {
        [] => writes(&store, 1).await?,
        ["writes", _, nodes] => writes(&store, nodes.parse()?).await?,
        ["failover", _] => failover(&mut store, &node, &space).await?,
        ["load", _, count] => load(&store, &space, count.parse()?).await?,
        _ => {
            return Err(
                "usage: writes REPLICAS NODES | failover REPLICAS | load REPLICAS COUNT".into()
            );
        }
    };
    println!("{figures}");
    node.abort().await;
    Ok(())
}
