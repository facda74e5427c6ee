//! What filters save and what matching and requests cost, each as a ratio to its plain peer in the
//! same run. Real nodes share one thread and talk over loopback.
//!
//! Wire bytes are those of Linux's loopback interface, so give it a network namespace of its own.
//! Arguments pick among `wire`, `matching` and `requests`.

use std::{
    env, fs,
    net::SocketAddr,
    time::{Duration, Instant},
};

use futures_util::future::try_join_all;
use rootcast::{BoxError, Content, Interest, Node, PendingReceipt, Subscription};
use tokio::time::interval;

type BenchResult<T> = Result<T, BoxError>;

const TOPIC: &str = "plant/readings";

#[tokio::main(flavor = "current_thread")]
async fn main() -> BenchResult<()> {
    let names = Vec::from_iter(env::args().skip(1).filter(|name| !name.starts_with('-')));
    let is_wanted = |name: &str| names.is_empty() || names.iter().any(|wanted| wanted == name);
    if is_wanted("wire") {
        wire().await?;
    }
    if is_wanted("matching") {
        matching().await?;
    }
    if is_wanted("requests") {
        requests().await?;
    }
    Ok(())
}

async fn members(count: usize) -> BenchResult<Vec<Node>> {
    let mut nodes = Vec::new();
    while nodes.len() < count {
        let seed: Option<SocketAddr> = nodes.first().and_then(Node::local_addr);
        let builder = Node::builder().listen("127.0.0.1:0");
        nodes.push(seed.into_iter().fold(builder, |it, seed| it.join(seed)).start().await?);
    }
    Ok(nodes)
}

async fn stop(nodes: Vec<Node>) {
    for node in nodes {
        node.abort().await;
    }
}

fn loopback_bytes() -> BenchResult<f64> {
    let table = fs::read_to_string("/proc/self/net/dev")?;
    let row = table.lines().find_map(|line| line.trim_start().strip_prefix("lo:"));
    Ok(row.and_then(|row| row.split_whitespace().next()).ok_or("no loopback interface")?.parse()?)
}

async fn wire() -> BenchResult<()> {
    for (load, count, pause) in [
        ("flat out", 50_000, None),
        ("1,000 a second", 5_000, Some(Duration::from_millis(1))),
        ("200 a second", 2_000, Some(Duration::from_millis(5))),
        ("100 a second", 1_000, Some(Duration::from_millis(10))),
        ("20 a second", 200, Some(Duration::from_millis(50))),
    ] {
        let plain = Interest::new(TOPIC);
        let all = wire_bytes(Some(plain.clone()), count, pause).await?;
        let few = wire_bytes(Some(plain.pass_if("headers.n == 0")), count, pause).await?;
        let none = wire_bytes(None, count, pause).await?;
        println!(
            "wire, {load}: {:.0} bytes a message unfiltered; {:.2}% of that if 1% pass; \
             {:.2}% with no subscriber",
            all / f64::from(count),
            100.0 * few / all,
            100.0 * none / all
        );
    }
    Ok(())
}

/// All bytes of four members, upkeep included, while one publishes 1 KiB messages to the others.
async fn wire_bytes(
    interest: Option<Interest>,
    count: u32,
    pause: Option<Duration>,
) -> BenchResult<f64> {
    let nodes = members(4).await?;
    for (node, interest) in nodes[1..].iter().zip(interest.iter().cycle()) {
        node.subscribe(interest.clone()).await?.handle(1, async |_| {}).detach();
    }
    let (body, mut ticks) = (Content::new(vec![0x5a; 1024]), pause.map(interval));
    let (before, mut receipts) = (loopback_bytes()?, Vec::new());
    for n in 0..count {
        if let Some(ticks) = &mut ticks {
            ticks.tick().await;
        }
        receipts.push(nodes[0].publish(TOPIC, body.clone().with_header("n", n % 100)).await?);
    }
    let deliveries = deliveries(receipts).await?;
    let bytes = loopback_bytes()? - before;
    assert_eq!(deliveries > 0, interest.is_some());
    stop(nodes).await;
    Ok(bytes)
}

async fn deliveries(receipts: Vec<PendingReceipt>) -> BenchResult<u32> {
    let mut sum = 0;
    for receipt in receipts {
        sum += receipt.await?.subscribers();
    }
    Ok(sum)
}

/// What the `n`th subscription wants, and the topic and content of a message that it alone matches.
type MatchCase = fn(usize) -> (Interest, String, Content);

async fn matching() -> BenchResult<()> {
    let cases: [(&str, MatchCase); 3] = [
        ("patterns with their own prefixes", |n| {
            (Interest::new(format!("plant/{n}/*")), format!("plant/{n}/heat"), Content::new("1"))
        }),
        ("patterns with one prefix", |n| {
            (Interest::new(format!("plant/*/{n}")), format!("plant/heat/{n}"), Content::new("1"))
        }),
        ("equality on one topic", |n| {
            let interest = Interest::new(TOPIC).pass_if(format!("headers.n == {n}"));
            (interest, TOPIC.into(), Content::new("1").with_header("n", n as i64))
        }),
    ];
    for (name, case) in cases {
        let [few, many] = [match_cost(case, 100).await?, match_cost(case, 99_900).await?];
        let ratio = many.div_duration_f64(few);
        println!(
            "matching, {name}: {few:.2?} among 100, {many:.2?} among 100,000; ratio {ratio:.2}"
        );
    }
    Ok(())
}

/// The time of one message from publish to `next` on another node, which has `count` subscriptions.
/// The messages go to 100 of them in turn.
async fn match_cost(case: MatchCase, count: usize) -> BenchResult<Duration> {
    const ROUNDS: u32 = 100;
    let nodes = members(2).await?;
    let mut subscriptions: Vec<Subscription> = Vec::new();
    for first in (0..count).step_by(100) {
        let hundred = (first..first + 100).map(|n| nodes[1].subscribe(case(n).0));
        subscriptions.extend(try_join_all(hundred).await?);
    }
    let targets = Vec::from_iter((0..count).step_by(count / 100).map(|n| (n, case(n))));
    let mut times = Vec::new();
    for _ in 0..15 {
        let began = Instant::now();
        for (_, (_, topic, content)) in (0..ROUNDS).flat_map(|_| &targets) {
            nodes[0].publish(topic, content).await?;
        }
        for (n, _) in (0..ROUNDS).flat_map(|_| &targets) {
            subscriptions[*n].next().await.ok_or("the subscription has ended")?;
        }
        times.push(began.elapsed() / (100 * ROUNDS));
    }
    stop(nodes).await;
    Ok(median(times))
}

fn median(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times[times.len() / 2]
}

/// A request and its reply, against a direct message and one back, taken in turn.
async fn requests() -> BenchResult<()> {
    let nodes = members(4).await?;
    let (client, server) = (&nodes[0], nodes[1].clone());
    let (mut inbox, mut server_inbox) = (client.direct_messages(), server.direct_messages());
    server.responder(TOPIC).await?.handle(1, async |it| Ok(it.payload().clone())).detach();
    let address = server.id();
    tokio::spawn(async move {
        while let Some(message) = server_inbox.next().await {
            server.send(message.sender(), message.payload()).await.ok();
        }
    });
    let (payload, mut direct, mut asked) = ([0x5a; 128], Vec::new(), Vec::new());
    for _ in 0..50 {
        for _ in 0..200 {
            let began = Instant::now();
            let back = async { inbox.next().await.map(|_| began.elapsed()) };
            let (sent, time) = tokio::join!(client.send(address, payload), back);
            direct.push(sent.ok().and(time).ok_or("a direct message has failed")?);
        }
        for _ in 0..200 {
            let began = Instant::now();
            client.request(TOPIC, payload, Duration::from_secs(10)).await?;
            asked.push(began.elapsed());
        }
    }
    let (direct, asked) = (median(direct), median(asked));
    let ratio = asked.div_duration_f64(direct);
    println!("requests: {asked:.1?}, and two direct messages {direct:.1?}; ratio {ratio:.2}");
    stop(nodes).await;
    Ok(())
}
