//! What has come and gone, or lies idle, costs a cluster nothing.

use std::time::Duration;

use rootcast_engine::{ReceiptOutcome, Scope};
use rootcast_sim::{SimNode, SimSubscription, TraceEvent};

use crate::harness::*;

const MEMBERS: usize = 16;

/// Longer than a flow and then its cursors are remembered.
const EXPIRY_TIME: Duration = Duration::from_secs(600);

/// Queues and maps keep a little room for the next burst.
const EXCESS_CAPACITY: i64 = 32 << 10;

/// An engine remembers the last 1,024 peers that it killed, at this many bytes each.
const KILLED_PEER: i64 = 160;

/// What the engines that are up cost while the applications do nothing.
#[derive(Debug)]
struct Upkeep {
    bytes_sent: u64,
    /// How often an engine was run, for a frame or a timer.
    wake_ups: u64,
    /// The largest heap of an engine.
    heap: i64,
}

impl Upkeep {
    fn of(mut harness: Harness) -> Self {
        let (bytes_sent, mut wake_ups) = (harness.idle_bytes(), 0);
        harness.run_until(secs(120), |_| {
            wake_ups += 1;
            false
        });
        let engines = harness.nodes().filter_map(|node| harness.take_engine(node).map(Box::new));
        let heaps = engines.map(|it| -allocation_counter::measure(|| drop(it)).bytes_current);
        Self { bytes_sent, wake_ups, heap: heaps.max().unwrap() }
    }

    #[track_caller]
    fn assert_as_quiet_as(&self, usual: &Self) {
        println!("{self:?} against {usual:?}");
        assert!(self.bytes_sent <= usual.bytes_sent * 102 / 100);
        assert!(self.wake_ups <= usual.wake_ups * 102 / 100);
    }
}

/// Each topic gets a subscriber, and then one message from another member.
fn use_topics(harness: &mut Harness, count: usize) -> Vec<SimSubscription> {
    let scopes = Vec::from_iter((0..count).map(|number| topic(&number.to_string())));
    let member = |number| SimNode(number % MEMBERS);
    let subscriptions =
        scopes.iter().enumerate().map(|(n, it)| harness.subscribe(member(n), it).unwrap());
    let subscriptions = Vec::from_iter(subscriptions);
    harness.run_for(secs(1));
    for (number, scope) in scopes.iter().enumerate() {
        harness.publish(member(number + 7), scope, 8).unwrap();
    }
    harness.run_for(secs(2));
    let is_complete =
        |event: &&TraceEvent| matches!(event, TraceEvent::Receipt(_, ReceiptOutcome::Complete, 1));
    assert_eq!(harness.trace().iter().map(|it| &it.event).filter(is_complete).count(), count);
    subscriptions
}

#[test]
fn ten_thousand_idle_topics_cost_the_traffic_and_the_wake_ups_of_one_thousand() {
    let upkeep = |topics| {
        let mut harness = Harness::new(1, MEMBERS);
        use_topics(&mut harness, topics);
        harness.run_for(EXPIRY_TIME);
        Upkeep::of(harness)
    };
    upkeep(10_000).assert_as_quiet_as(&upkeep(1_000));
}

#[test]
fn memory_returns_after_a_hundred_thousand_topics_were_used_once_and_left() {
    let upkeep = |topics| {
        let mut harness = Harness::new(1, MEMBERS);
        use_topics(&mut harness, topics).into_iter().for_each(|it| harness.unsubscribe(it));
        harness.run_for(EXPIRY_TIME);
        Upkeep::of(harness)
    };
    let (after, usual) = (upkeep(100_000), upkeep(0));
    after.assert_as_quiet_as(&usual);
    assert!(after.heap <= usual.heap + EXCESS_CAPACITY);
}

/// A node joins, subscribes and publishes. Of every four, two are guests, and two end by a crash.
fn come_and_go(harness: &mut Harness, number: usize, scope: &Scope) {
    let join_list = [SimNode(number / 4 % MEMBERS)];
    let node =
        if number % 4 < 2 { harness.add_member(&join_list) } else { harness.add_guest(&join_list) };
    harness.wait(secs(10), |it| it.is_ready(node));
    harness.subscribe(node, scope).unwrap();
    harness.publish(node, scope, 8).unwrap();
    harness.run_for(ms(200));
    if number.is_multiple_of(2) {
        harness.leave(node)
    } else {
        harness.crash(node)
    }
    harness.run_for(ms(200));
}

#[test]
fn memory_and_upkeep_return_after_a_thousand_identities_came_and_went() {
    let upkeep = |identities| {
        let (mut harness, scope) = (Harness::new(1, MEMBERS), topic("t"));
        let subscriptions = harness.subscribe_all(&scope);
        (0..identities).for_each(|number| come_and_go(&mut harness, number, &scope));
        harness.run_for(EXPIRY_TIME);
        assert!(
            subscriptions
                .iter()
                .all(|subscription| harness.got(*subscription).len() >= identities / 2)
        );
        Upkeep::of(harness)
    };
    let (after, usual) = (upkeep(1_000), upkeep(0));
    after.assert_as_quiet_as(&usual);
    assert!(after.heap <= usual.heap + EXCESS_CAPACITY + 500 * KILLED_PEER);
}
