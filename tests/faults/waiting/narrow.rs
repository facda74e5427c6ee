//! Paths so slow that heartbeats and pings wait behind payload.

use std::time::{Duration, Instant};

use super::cluster::LanCluster;
use crate::harness::{LinePublisher, Pace, Process};

/// The moves on suspicion that these nodes have made.
fn moves(cluster: &LanCluster, nodes: &[&Process]) -> u64 {
    let of = |node: &&Process| {
        let line = format!("status {} --json {}", node.id(), cluster.guest(0));
        cluster.launcher(0).run(&line).exits(0).json()[0]["counters"]["moves"].as_u64().unwrap()
    };
    nodes.iter().map(of).sum()
}

#[test]
fn a_large_transfer_over_a_slow_link_causes_no_doom_and_no_move() {
    const SIZE: usize = 2_000_000;
    let cluster = LanCluster::new(3);
    let topic = cluster.topic_rooted_at(0);
    let subscriber = cluster.subscriber_to(&topic, 1);
    // A steady flow, so that silence on the link is suspect.
    let pace = Pace { line_bytes: 100, interval: Duration::from_millis(5) };
    let steady = LinePublisher::start(cluster.launcher(0), &cluster.guest(0), &topic, pace);
    subscriber.wait_for(&topic, 200);
    let nodes = [&cluster.nodes[0], &cluster.nodes[1], &cluster.nodes[2], &subscriber.process];
    let before = moves(&cluster, &nodes);

    cluster.lan.throttle(&cluster.machines[1], 1);
    let (start, line) = (Instant::now(), format!("pub {topic} --timeout 50s {}", cluster.guest(0)));
    cluster.launcher(0).feed(&line, format!("large 0 {}", ".".repeat(SIZE))).exits(0);
    println!("2 MB at 1 Mbit/s took {:.2?}", start.elapsed());
    subscriber.wait_for("large", 1);

    let totals = [steady.finish()];
    assert_eq!((totals[0].incomplete, cluster.peers("doomed")), (0, vec![]));
    assert_eq!(moves(&cluster, &nodes), before);
    subscriber.close_lossless(&totals);
}
