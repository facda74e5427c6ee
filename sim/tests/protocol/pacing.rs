//! A paced publisher waits when its paths are the limit, and for no single slow subscriber.

use std::time::Duration;

use rootcast_engine::{Refusal, Scope};
use rootcast_sim::{MessageSpec, NetworkConditions, SimNode};

use crate::harness::*;

const SIZE: usize = 16 << 10;

/// Offers a message every millisecond, and returns how many were taken.
fn offer(harness: &mut Harness, node: SimNode, scope: &Scope, duration: Duration) -> usize {
    let spec = MessageSpec { is_paced: true, ..MessageSpec::new(scope, SIZE) };
    let take = |_: &u128| {
        let result = harness.publish_with(node, spec);
        assert!(matches!(result, Ok(_) | Err(Refusal::Saturated)), "{result:?}");
        harness.run_for(ms(1));
        result.is_ok()
    };
    (0..duration.as_millis()).filter(take).count()
}

fn limited(loss: f64) -> NetworkConditions {
    NetworkConditions { bandwidth: Some(1_000_000), ..lossy(loss) }
}

#[test]
fn a_flood_stays_close_to_its_subscribers_wherever_the_publisher_is() {
    for (rank, subscribes) in [(0, false), (0, true), (1, false), (1, true)] {
        let (mut harness, scope) = (Harness::new(1, 4), topic("t"));
        let members = harness.closest_first(&scope);
        let subscriptions = [2, 3].map(|rank| harness.subscription(members[rank], &scope));
        if subscribes {
            harness.subscription(members[rank], &scope);
        }
        harness.round_trip(members[rank], &scope);
        harness.set_conditions(limited(0.0));
        let taken = offer(&mut harness, members[rank], &scope, secs(4));
        let arrived = harness.got(subscriptions[0]).len();
        assert!(arrived > 90 && (taken - arrived) * SIZE < 1 << 20, "{arrived} of {taken}");
        harness.lost_nothing();
    }
}

#[test]
fn a_publisher_that_waits_is_woken_through_loss_and_the_roots_crash() {
    for_seeds(8, |seed| {
        let (mut harness, scope) = (Harness::new(seed, 4), topic("t"));
        let members = harness.closest_first(&scope);
        harness.subscription(members[2], &scope);
        harness.set_conditions(limited(0.05));
        assert!(offer(&mut harness, members[3], &scope, ms(500)) < 500);
        harness.crash(members[0]);
        offer(&mut harness, members[3], &scope, ms(100 * seed));
        harness.lost_nothing();
    });
}

#[test]
fn a_subscription_that_does_not_read_holds_a_publisher_back_only_for_a_moment() {
    for has_company in [false, true] {
        let (mut harness, scope) = (Harness::new(1, 4), topic("t"));
        let members = harness.closest_first(&scope);
        let slow = harness.subscription(members[1], &scope);
        let healthy = has_company.then(|| harness.subscription(members[2], &scope));
        harness.set_reading(slow, false);
        let taken = offer(&mut harness, members[3], &scope, secs(2));
        assert!(taken > 1850, "{taken}");
        harness.run_for(ms(100));
        assert!(healthy.is_none_or(|healthy| harness.got(healthy).len() == taken));
        harness.set_reading(slow, true);
        harness.lost_nothing();
    }
}

#[test]
fn a_silent_subscriber_of_a_prefix_holds_no_subscriber_of_the_topic_back() {
    let (mut harness, scope) = (Harness::new(1, 4), topic("a/x"));
    let monitor = harness.guest(SimNode(0));
    harness.subscription(monitor, patterns("a/**"));
    harness.subscription(SimNode(1), &scope);
    harness.round_trip(SimNode(2), &scope);
    harness.freeze(monitor);
    assert_eq!(offer(&mut harness, SimNode(2), &scope, ms(500)), 500);
}
