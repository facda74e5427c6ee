//! Paths so slow that heartbeats and pings wait behind payload.

use std::time::{Duration, Instant};

use crate::{
    cluster::LanCluster,
    harness::{CheckedSubscriber, LinePublisher, NetNamespace, Pace, Process, numbered_lines},
};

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
    let (start, line) = (Instant::now(), format!("pub {topic} {}", cluster.guest(0)));
    cluster.launcher(0).feed(&line, format!("large 0 {}", ".".repeat(SIZE))).exits(0);
    println!("2 MB at 1 Mbit/s took {:.2?}", start.elapsed());
    subscriber.wait_for("large", 1);

    let totals = [steady.finish()];
    assert_eq!((totals[0].incomplete, cluster.peers("doomed")), (0, vec![]));
    assert_eq!(moves(&cluster, &nodes), before);
    subscriber.close_lossless(&totals);
}

#[test]
fn eight_subscribers_that_share_a_slow_link_get_everything_with_no_doom() {
    // The second is loopback's own.
    for mtu in [1500, 65_536] {
        let namespace = NetNamespace::new();
        let launcher = &namespace.launcher;
        launcher.shell(&format!("ip link set lo mtu {mtu}"));
        let relay = launcher.members(1).remove(0);
        let join = format!("--join {}", relay.addr());
        let subscribers =
            [(); 8].map(|()| CheckedSubscriber::start(launcher, &format!("t {join}")));

        namespace.throttle(2);
        let start = Instant::now();
        launcher
            .feed(&format!("pub t --lines --expect 8 {join}"), numbered_lines("t", 300, 1000))
            .exits(0);
        // The publisher's copy crosses the link too.
        let share = 9.0 * 300_000.0 / 250_000.0 / start.elapsed().as_secs_f64();
        println!("with an MTU of {mtu}, payload took {:.0}% of 2 Mbit/s", share * 100.0);
        subscribers.iter().for_each(|it| assert_eq!(it.wait_for("t", 300).notices, []));
        assert_eq!(relay.peers("doomed"), [""; 0]);
    }
}

#[test]
fn small_messages_pass_a_large_one_on_the_same_link() {
    let cluster = LanCluster::new(1);
    let far = cluster.lan.machine();
    let subscriber = CheckedSubscriber::start(&far.launcher, &format!("* {}", cluster.guest(0)));
    let small = LinePublisher::start(cluster.launcher(0), &cluster.guest(0), "small", Pace::LIGHT);
    subscriber.catch_up(&small);

    cluster.lan.throttle(&far, 10);
    let line = format!("pub large --timeout 3s {}", cluster.guest(0));
    let mut large = cluster.launcher(0).spawn(&line).feed(numbered_lines("large", 1, 8 << 20));
    let (mut passed, mut longest) = (0, Duration::ZERO);
    loop {
        let start = Instant::now();
        if subscriber.catch_up(&small).next("large") == 1 {
            break;
        }
        (passed, longest) = (passed + 1, longest.max(start.elapsed()));
    }
    println!("{passed} small messages passed 8 MiB at 10 Mbit/s, and waited {longest:.2?} at most");
    assert!(passed >= 15, "only {passed} passed");
    large.finish().exits(0);
    subscriber.close_lossless(&[small.finish()]);
    assert_eq!(cluster.peers("doomed"), [""; 0]);
}

#[test]
fn a_publisher_is_held_back_by_a_slow_link_and_not_by_one_slow_subscriber() {
    let cluster = LanCluster::new(1);
    let far = cluster.lan.machine();
    let slow = CheckedSubscriber::start(&far.launcher, &format!("t {}", cluster.guest(0)));
    cluster.lan.throttle(&far, 4);
    let publisher =
        LinePublisher::start(cluster.launcher(0), &cluster.guest(0), "t", Pace::FULL_SPEED);
    let log = slow.wait_for("t", 3000);
    let ahead = publisher.lines() - log.next("t");
    println!("the publisher was {ahead} KiB ahead of its only subscriber");
    assert!(ahead < 4000, "{ahead} KiB ahead");
    assert_eq!(publisher.finish().incomplete, 0);

    let healthy = cluster.subscriber(0);
    let line = format!("pub t --lines {}", cluster.guest(0));
    let _publisher = cluster.launcher(0).spawn(&line).feed(numbered_lines("u", 300, 100_000));
    healthy.wait_for("u", 300);
    assert!(slow.log().next("u") < 150, "the healthy one was held to the slow one's pace");
}
