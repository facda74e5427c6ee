//! What a call costs as a space grows, and durable writes a second beside plain SQLite.
//!
//! Clients are guests on loopback. The stores are in the system's folder for temporary files.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use rootcast::Node;
use rootcast_space::{Client, Host, Space, Store, Template, Tuple, Type, template, tuple};
use tempfile::TempDir;

const SIZES: [u32; 2] = [10_000, 1_000_000];
const ROUNDS: usize = 5;
const CALLS: usize = 200;
const CLIENTS: usize = 32;
const WRITING: Duration = Duration::from_secs(2);

/// Makes a template for the tuple of some number.
type MakeTemplate = fn(u32) -> Template;

struct BenchServer {
    node: Node,
    _host: Host,
    _folder: TempDir,
}

impl BenchServer {
    async fn new() -> Self {
        let (folder, node) = (tempfile::tempdir().unwrap(), Node::builder().listen("127.0.0.1:0"));
        let (store, node) = (Store::open(&folder).unwrap(), node.start().await.unwrap());
        let host = Host::builder(store).space("bench").start(&node).await.unwrap();
        Self { node, _host: host, _folder: folder }
    }

    async fn guest(&self) -> Node {
        Node::builder().join(self.node.local_addr().unwrap()).start().await.unwrap()
    }
}

async fn open(node: &Node) -> Space {
    Client::new(node).with_timeout(Duration::from_secs(120)).open("bench").await.unwrap()
}

/// Half the tuples share one leading value, and each of the others has its own.
fn job(number: u32) -> Tuple {
    match number % 2 {
        0 => tuple!["job", number, "a few words of text"],
        _ => tuple![number, number, "a few words of text"],
    }
}

fn median(mut figures: Vec<f64>) -> f64 {
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
}

/// Microseconds for a read, for a take that is not committed, and for one that is.
async fn costs(space: &Space, template: impl Fn() -> Template) -> [f64; 3] {
    let mut times = [const { Vec::new() }; 3];
    for _ in 0..CALLS {
        for (kind, times) in times.iter_mut().enumerate() {
            let transaction = if kind == 1 { Some(space.begin().await.unwrap()) } else { None };
            let (template, began) = (template(), Instant::now());
            let found = match kind {
                0 => space.read(&template).await,
                _ => transaction.as_deref().unwrap_or(space).take(&template).await,
            };
            times.push(began.elapsed().as_secs_f64() * 1e6);
            let found = found.unwrap().expect("every template has a match");
            match transaction {
                Some(transaction) => transaction.abort().await.unwrap(),
                None if kind == 2 => drop(space.write(&found).await.unwrap()),
                None => {}
            }
        }
    }
    times.map(median)
}

async fn growth() {
    let mut servers = Vec::new();
    for size in SIZES {
        let server = BenchServer::new().await;
        let space = open(&server.guest().await).await;
        for first in (0..size).step_by(50_000) {
            let tuples = Vec::from_iter((first..size.min(first + 50_000)).map(job));
            space.write_all(&tuples).await.unwrap();
        }
        servers.push((size, space, server));
    }
    let templates: [(&str, MakeTemplate); 4] = [
        ("a unique first field", |n| template![n | 1, Type::Int, Type::String]),
        ("a shared first field, random", |_| template!["job", Type::Int, Type::String]),
        ("a shared first field, oldest", |_| template!["job", Type::Int, Type::String].first()),
        ("two leading values", |n| template!["job", n & !1, Type::String]),
    ];
    println!("µs with {SIZES:?} tuples: read; take in a transaction; take, on disk");
    for (name, make_template) in templates {
        let mut rounds = [const { Vec::new() }; 2];
        for _ in 0..ROUNDS {
            for ((size, space, _), rounds) in servers.iter().zip(&mut rounds) {
                rounds.push(costs(space, || make_template(fastrand::u32(..*size))).await);
            }
        }
        print!("{name:28}");
        for kind in 0..3 {
            let [few, many] =
                rounds.each_ref().map(|it| median(it.iter().map(|it| it[kind]).collect()));
            print!("  {few:5.0} {many:5.0} = {:.2}", many / few);
        }
        println!();
    }
}

fn plain_writes() -> f64 {
    let folder = tempfile::tempdir().unwrap();
    let db = rusqlite::Connection::open(folder.path().join("plain.db")).unwrap();
    db.execute_batch(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
         CREATE TABLE tuples (kind, number, text)",
    )
    .unwrap();
    let mut insert =
        db.prepare("INSERT INTO tuples VALUES ('job', ?1, 'a few words of text')").unwrap();
    let began = Instant::now();
    let count =
        (0..).take_while(|_| began.elapsed() < WRITING).map(|n| insert.execute([n]).unwrap());
    count.sum::<usize>() as f64 / began.elapsed().as_secs_f64()
}

async fn writes(nodes: usize) {
    let server = BenchServer::new().await;
    let guests = join_all((0..nodes).map(|_| server.guest())).await;
    let spaces = join_all(guests.iter().cycle().take(CLIENTS).map(open)).await;
    let (mut ours, mut plain) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        let began = Instant::now();
        let counts = join_all(spaces.iter().map(async |space| {
            let mut count = 0;
            while began.elapsed() < WRITING {
                space.write(&job(fastrand::u32(..))).await.unwrap();
                count += 1;
            }
            count
        }));
        ours.push(f64::from(counts.await.iter().sum::<u32>()) / began.elapsed().as_secs_f64());
        plain.push(tokio::task::spawn_blocking(plain_writes).await.unwrap());
    }
    let (ours, plain) = (median(ours), median(plain));
    println!(
        "writes/s: {ours:.0} by {CLIENTS} clients on {nodes} nodes, {plain:.0} by plain SQLite = {:.2}",
        ours / plain
    );
}

#[tokio::main]
async fn main() {
    for nodes in [1, 4, CLIENTS] {
        writes(nodes).await;
    }
    growth().await;
}
