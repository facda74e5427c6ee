//! How CPU time and memory grow with topics, publishers and guests, on 16 members in virtual time.
//!
//! `cargo bench -p rootcast-sim --bench growth [WORD]` runs the rows whose name has that word. Times are
//! milliseconds, of all engines and the simulator together. Frames have jitter, so each arrives by itself and
//! no engine saves work by taking several at once.

use std::time::Duration;

use rootcast_engine::{Scope, Topic};
use rootcast_sim::{NetworkConditions, SimCluster, SimNode, TraceEvent};
use rustix::time::{ClockId, clock_gettime};

const MEMBERS: usize = 16;
const LIMIT: Duration = Duration::from_secs(60);

/// Who subscribes to what, who publishes on what, and the member that crashes.
struct BenchLoad {
    subscribing: Vec<(SimNode, Scope)>,
    publishing: Vec<(SimNode, Scope)>,
    victim: SimNode,
}

fn topic(number: usize) -> Scope {
    Scope::Topic(Topic::new(&format!("t{number}")).expect("it is a topic"))
}

/// Each has one publisher and one subscriber. The victim is the root of about a sixteenth.
fn topics(_: &mut SimCluster, count: usize) -> BenchLoad {
    let spread =
        |shift| (0..count).map(move |n| (SimNode(1 + (n + shift) % 15), topic(n))).collect();
    BenchLoad { subscribing: spread(0), publishing: spread(7), victim: SimNode(0) }
}

/// Guests publish on one topic, to which 15 members subscribe. The victim is the root.
fn publishers(cluster: &mut SimCluster, count: usize) -> BenchLoad {
    let victim = cluster.root_of(&topic(0)).expect("there are members");
    let others = Vec::from_iter(cluster.nodes().filter(|node| *node != victim));
    let subscribing = others.iter().map(|node| (*node, topic(0))).collect();
    BenchLoad { subscribing, publishing: add_guests(cluster, count, &others), victim }
}

/// Guests subscribe to one topic. The victim is the host of all of them.
fn guests_on_one(cluster: &mut SimCluster, count: usize) -> BenchLoad {
    let subscribing = add_guests(cluster, count, &[SimNode(0)]);
    BenchLoad { subscribing, publishing: vec![(SimNode(1), topic(0))], victim: SimNode(0) }
}

/// The victim is the host of a sixteenth of them.
fn guests_spread(cluster: &mut SimCluster, count: usize) -> BenchLoad {
    let subscribing = add_guests(cluster, count, &cluster.members());
    BenchLoad { subscribing, publishing: vec![(SimNode(1), topic(0))], victim: SimNode(0) }
}

fn add_guests(cluster: &mut SimCluster, count: usize, hosts: &[SimNode]) -> Vec<(SimNode, Scope)> {
    let add = |host| {
        let guest = cluster.add_guest(&[host]);
        assert!(cluster.run_until(LIMIT, |it| it.is_ready(guest)));
        (guest, topic(0))
    };
    hosts.iter().copied().cycle().take(count).map(add).collect()
}

fn cpu_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().expect("it is not negative")
}

/// Runs until the trace has `count` lines of a kind after line `from`.
fn wait(
    cluster: &mut SimCluster,
    mut from: usize,
    mut count: usize,
    is_meant: fn(&TraceEvent) -> bool,
) {
    assert!(cluster.run_until(LIMIT, |it| {
        let new_records = &it.trace()[std::mem::replace(&mut from, it.trace().len())..];
        count -= new_records.iter().filter(|record| is_meant(&record.event)).count();
        count == 0
    }));
}

/// Each writer publishes once, in the course of a tenth of a second, and gets its receipt.
fn publish(cluster: &mut SimCluster, publishing: &[(SimNode, Scope)]) {
    let from = cluster.trace().len();
    for (node, scope) in publishing {
        cluster.publish(*node, scope, 100).expect("there is room");
        cluster.run_for(Duration::from_millis(100) / publishing.len() as u32);
    }
    wait(cluster, from, publishing.len(), |event| matches!(event, TraceEvent::Receipt(..)));
}

fn measure(name: &str, size: usize, rounds: u32, load: fn(&mut SimCluster, usize) -> BenchLoad) {
    let jitter = Duration::from_millis(1);
    let mut cluster =
        SimCluster::new(0, NetworkConditions { jitter, ..NetworkConditions::PERFECT });
    for index in 0..MEMBERS {
        let node = cluster.add_member(&[SimNode(0)][..index.min(1)]);
        assert!(cluster.run_until(LIMIT, |it| it.is_ready(node)));
    }
    let mut last = cpu_time();
    let mut lap = || (cpu_time() - std::mem::replace(&mut last, cpu_time())).as_secs_f64() * 1e3;

    let BenchLoad { subscribing, publishing, victim } = load(&mut cluster, size);
    let from = cluster.trace().len();
    for (node, scope) in &subscribing {
        cluster.subscribe(*node, scope).expect("it is within the limit");
    }
    wait(&mut cluster, from, subscribing.len(), |event| matches!(event, TraceEvent::Subscribed(_)));
    publish(&mut cluster, &publishing);
    let set_up = lap();

    (0..rounds).for_each(|_| publish(&mut cluster, &publishing));
    let round = lap() / f64::from(rounds);

    cluster.crash(victim);
    publish(&mut cluster, &publishing);
    cluster.run_for(cluster.settings.grace * 2);
    let crash = lap();
    cluster.run_for(Duration::from_secs(10));
    let idle = lap() / 10.0;
    let (from, leaver) = (cluster.trace().len(), cluster.members()[0]);
    cluster.leave(leaver);
    wait(&mut cluster, from, 1, |event| matches!(event, TraceEvent::Stopped(_)));
    let leave = lap();

    let is_delivery = |event: &&TraceEvent| matches!(event, TraceEvent::Delivered(..));
    let delivered = cluster.trace().iter().map(|record| &record.event).filter(is_delivery).count();
    let topics = 1 + subscribing.iter().filter(|(_, scope)| *scope != topic(0)).count();
    assert_eq!(delivered, subscribing.len() * publishing.len() / topics * (rounds as usize + 2));

    let engines = Vec::from_iter(cluster.nodes().filter_map(|node| cluster.take_engine(node)));
    let mebibytes = -allocation_counter::measure(|| drop(engines)).bytes_current as f64 / 1048576.0;
    println!(
        "| {size} {name} | {set_up:.1} | {round:.2} | {crash:.1} | {idle:.2} | {leave:.1} | {mebibytes:.1} |"
    );
}

fn main() {
    let word = std::env::args().skip(1).find(|arg| !arg.starts_with('-')).unwrap_or_default();
    let rows = |name, sizes: &[usize], rounds, load| {
        let chosen = sizes.iter().filter(|size| format!("{size} {name}").contains(&word));
        chosen.for_each(|size| measure(name, *size, rounds, load));
    };
    println!(
        "| Load | Set-up | A message from each | A crash | An idle second | A leave | Heap, MiB |"
    );
    println!("|---|---|---|---|---|---|---|");
    rows("topics", &[1_000, 10_000, 100_000], 2, topics);
    rows("publishers", &[10, 100, 1_000], 10, publishers);
    rows("guests on one member", &[100, 1_000], 20, guests_on_one);
    rows("guests, spread", &[100, 1_000], 20, guests_spread);
}
