//! Long round trips, with the default settings.

use std::time::{Duration, Instant};

use crate::{
    cluster::LanCluster,
    harness::{CheckedSubscriber, Lan, LinePublisher, Pace, numbered_lines},
};

#[test]
fn a_slow_and_far_link_carries_many_messages_and_a_large_one() {
    let cluster = LanCluster::new(1);
    let [from, to] = [(); 2].map(|()| cluster.lan.machine());
    let _delay = cluster.lan.delay(Duration::from_millis(75));
    [&cluster.machines[0], &to].iter().for_each(|machine| cluster.lan.throttle(machine, 1));
    let subscriber = CheckedSubscriber::start(&to.launcher, &format!("t {}", cluster.guest(0)));

    for (name, count, size) in [("many", 1000, 1000), ("large", 1, 2_000_000)] {
        let (start, line) = (Instant::now(), format!("pub t --lines {}", cluster.guest(0)));
        from.launcher.feed(&line, numbered_lines(name, count, size)).exits(0);
        println!("{count} of {size} bytes at 1 Mbit/s and 150 ms took {:.2?}", start.elapsed());
        assert_eq!(subscriber.wait_for(name, count).notices, []);
    }
    assert_eq!(cluster.peers("doomed"), [""; 0]);
}

#[test]
fn a_cluster_forms_and_delivers_at_a_round_trip_of_800_ms_with_no_doom() {
    let lan = Lan::new();
    let _delay = lan.delay(Duration::from_millis(400));
    let cluster = LanCluster::on(lan, 3);
    let [from, to] = [(); 2].map(|()| cluster.lan.machine());
    let subscriber = CheckedSubscriber::start(&to.launcher, &format!("t {}", cluster.guest(1)));
    let publisher = LinePublisher::start(&from.launcher, &cluster.guest(2), "t", Pace::LIGHT);
    subscriber.wait_for("t", 300);
    let totals = [publisher.finish()];
    assert_eq!((totals[0].incomplete, cluster.peers("doomed")), (0, vec![]));
    assert_eq!(subscriber.close_lossless(&totals).notices, []);
}

#[test]
fn a_short_lived_publisher_far_away_is_confirmed_with_no_doom() {
    const ROUND_TRIP: Duration = Duration::from_millis(150);
    let cluster = LanCluster::new(1);
    let (far, subscriber) = (cluster.lan.machine(), cluster.subscriber(0));
    let _delay = cluster.lan.delay(ROUND_TRIP / 2);
    let (start, line) = (Instant::now(), format!("pub t --lines --expect 1 {}", cluster.guest(0)));
    far.launcher.feed(&line, numbered_lines("t", 1, 100)).exits(0);
    println!(
        "a short-lived pub took {:.1} round trips",
        start.elapsed().div_duration_f64(ROUND_TRIP)
    );
    assert_eq!(subscriber.wait_for("t", 1).notices, []);
    assert_eq!(cluster.peers("doomed"), [""; 0]);
}
