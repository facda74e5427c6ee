//! Orders of events that break a promise only with a particular timing. Each test tries many timings.

use rootcast_engine::{ReceiptOutcome::Complete, Scope, Settings};
use rootcast_sim::{CutDirection, NetworkConditions, SimNode, SimSubscription, TraceEvent};

use crate::harness::*;

/// A cluster whose trees are chains, and its members from the root of the scope outward.
fn chain(seed: u64, members: usize, scope: &Scope, settings: Settings) -> (Harness, Vec<SimNode>) {
    let harness = Harness::with(seed, members, Settings { max_fan_out: 1, ..settings });
    let members = harness.closest_first(scope);
    (harness, members)
}

#[test]
fn a_tree_reaches_the_closest_of_many_joiners_before_that_speaks_for_it() {
    for_seeds(60, |seed| {
        let mut harness = Harness::new(seed, 3);
        let topics = Vec::from_iter((0..20).map(|number| topic(&format!("t{number}"))));
        topics.iter().for_each(|scope| _ = harness.subscription(SimNode(1), scope));
        harness.set_conditions(lossy(0.1));
        let mut joining = Vec::from_iter((0..10).map(|_| harness.add_member(&[SimNode(0)])));
        while !joining.is_empty() {
            harness.wait(secs(10), |it| joining.iter().any(|node| it.is_ready(*node)));
            let joined = Vec::from_iter(joining.extract_if(.., |node| harness.is_ready(*node)));
            for (node, scope) in joined.iter().flat_map(|node| topics.iter().map(|it| (*node, it)))
            {
                harness.publish(node, scope, 8).unwrap();
            }
        }
        harness.set_conditions(NetworkConditions::PERFECT);
        harness.lost_nothing();
    });
}

#[test]
fn a_subtree_that_moves_does_not_confirm_for_an_orphan_that_has_not_acked() {
    for_seeds(40, |seed| {
        let scope = topic("t");
        let (mut harness, nodes) = chain(seed, 6, &scope, Settings::lan());
        let [root, newcomer, mover, relay, orphan, _] = nodes[..] else { unreachable!() };
        [mover, relay, orphan].into_iter().for_each(|node| _ = harness.subscription(node, &scope));
        harness.run_for(secs(10) + ms(seed * 17));
        harness.crash(relay);
        // The mover's request is lost, so the flow has passed by the time that it arrives.
        harness.cut(&[mover], CutDirection::Outgoing);
        harness.subscribe(newcomer, &scope).unwrap();
        harness.wait(secs(1), |it| it.parent(mover, &scope) == Some(newcomer));
        harness.publish(root, &scope, 8).unwrap();
        harness.run_for(ms(20));
        harness.heal_last_cut();
        let healed = harness.trace().len();
        harness.run_for(secs(5));
        let is_orphans = |event: &TraceEvent| matches!(event, TraceEvent::Delivered(it, ..) if harness.node_of(*it) == orphan);
        let is_complete = |event: &TraceEvent| matches!(event, TraceEvent::Receipt(_, Complete, _));
        let first = harness.trace()[healed..]
            .iter()
            .map(|it| &it.event)
            .find(|it| is_orphans(it) || is_complete(it));
        assert!(is_orphans(first.unwrap()), "{first:?}");
    });
}

#[test]
fn a_relay_that_thaws_does_not_bring_back_an_earlier_incarnation_of_the_publisher() {
    for_seeds(20, |seed| {
        let scope = topic("t");
        let (mut harness, nodes) = chain(seed, 4, &scope, Settings::lan());
        let [root, _, subscriber, publisher] = nodes[..] else { unreachable!() };
        let subscription = harness.subscription(subscriber, &scope);
        harness.publish_steadily(publisher, &scope, ms(100));
        harness.freeze(root);
        harness.publish_steadily(publisher, &scope, ms(100));
        harness.crash(publisher);
        harness.run_for(secs(12));
        harness.restart(publisher, &[subscriber]);
        harness.wait(secs(10), |it| it.is_ready(publisher));
        harness.publish_steadily(publisher, &scope, secs(4));
        harness.thaw(root);
        harness.publish_steadily(publisher, &scope, secs(4));
        harness.kept_promises();
        let gaps = harness
            .notices(subscription)
            .into_iter()
            .filter(|event| matches!(event, TraceEvent::Gap(..)));
        assert_eq!(gaps.count(), 1);
    });
}

#[test]
fn a_long_path_with_full_caches_repairs_its_losses_hop_by_hop() {
    for_seeds(3, |seed| {
        let scope = topic("t");
        let settings = Settings { cache_bytes: 100, window_bytes: 4000, ..Settings::lan() };
        let (mut harness, nodes) = chain(seed, 14, &scope, settings);
        let subscriptions =
            Vec::from_iter(nodes.iter().map(|node| harness.subscription(*node, &scope)));
        harness.set_conditions(NetworkConditions { loss: 0.15, ..with_latency(ms(5)) });
        for _ in 0..100 {
            harness.publish(nodes[0], &scope, 8).unwrap();
            harness.run_for(ms(100));
        }
        harness.run_for(secs(5));
        assert_eq!(harness.got(subscriptions[13]).len(), 100);
    });
}

/// Publishes on each topic whose subscription is in force, while the publisher hears nothing.
fn publish_unheard(
    harness: &mut Harness,
    publisher: SimNode,
    subscriptions: &[(&Scope, SimSubscription)],
) {
    harness.run_for(ms(100));
    let mut owed = Vec::new();
    for (scope, subscription) in subscriptions {
        if harness.count(|event| *event == TraceEvent::Subscribed(*subscription)) > 0 {
            owed.push(harness.publish(publisher, scope, 8).unwrap());
        }
    }
    harness.run_for(ms(10));
    harness.heal_last_cut();
    for (scope, subscription) in subscriptions {
        harness.await_event(secs(1), TraceEvent::Subscribed(*subscription));
        owed.push(harness.publish(publisher, scope, 8).unwrap());
    }
    owed.into_iter().for_each(|message| assert_eq!(harness.receipt(message), (Complete, 1)));
    harness.lost_nothing();
}

#[test]
fn a_joiner_confirms_no_subscription_before_the_former_roots_publishers_know_of_it() {
    for_seeds(24, |seed| {
        let mut harness = Harness::new(seed, 2);
        let publisher = harness.guest(SimNode(0));
        let topics = Vec::from_iter((0..12).map(|number| topic(&format!("t{number}"))));
        topics.iter().for_each(|scope| _ = harness.round_trip(publisher, scope));
        harness.cut(&[publisher], CutDirection::Incoming);
        harness.add_member(&[SimNode(0)]);
        harness.run_for(ms(seed / 2));
        let subscribe = |scope| (scope, harness.subscribe(SimNode(1), scope).unwrap());
        let subscriptions = Vec::from_iter(topics.iter().map(subscribe));
        publish_unheard(&mut harness, publisher, &subscriptions);
    });
}

#[test]
fn a_relay_that_moves_confirms_no_subscription_before_its_publishers_know_of_it() {
    for_seeds(5, |seed| {
        let scope = topic("t");
        let (mut harness, nodes) = chain(seed, 3, &scope, Settings::lan());
        let [root, newcomer, mover] = nodes[..] else { unreachable!() };
        let publisher = harness.guest(mover);
        harness.round_trip(publisher, &scope);
        harness.cut(&[publisher], CutDirection::Incoming);
        let subscription = harness.subscribe(root, &scope).unwrap();
        // The newcomer advertises, and so the publisher's host is pushed down.
        harness.publish(newcomer, &scope, 8).unwrap();
        publish_unheard(&mut harness, publisher, &[(&scope, subscription)]);
    });
}
