//! Filters: what they let through, where they are applied, and when a change to one is in force.

use bytes::Bytes;
use rootcast_engine::{
    FilterVerdicts, OpaqueRuleId, Pattern, Predicate, ReceiptOutcome::*, Refusal, Role, Rule,
    Settings,
};
use rootcast_sim::{
    MessageAttributes, MessageSpec, NetworkConditions, Rare, SimMessage, SimNode, SubjectFilter,
    SubscriptionSpec, TraceEvent,
};

use crate::harness::*;

#[test]
fn a_payload_goes_only_down_the_edges_that_want_it() {
    for_seeds(5, |seed| {
        let mut harness = Harness::with(seed, 12, Settings { max_fan_out: 2, ..Settings::lan() });
        let scope = topic("t");
        let (root, publisher) = (harness.root_of(&scope).unwrap(), harness.guest(SimNode(0)));
        for node in (0..12).map(SimNode) {
            harness.subscription_with(node, &scope, only([node.0 as u32]));
        }
        for node in (0..12).map(SimNode) {
            harness.tap();
            let message = harness.publish_about(publisher, &scope, node.0 as u32);
            assert_eq!(harness.receipt(message), (Complete, 1));
            let mut path =
                Vec::from_iter(std::iter::successors(Some(node), |it| harness.parent(*it, &scope)));
            path.reverse();
            assert_eq!((path[0], harness.payload_receivers()), (root, path));
        }
        harness.lost_nothing();
    });
}

#[test]
fn a_node_counts_once_though_a_filter_has_passed_thousands_that_another_subscription_has_yet_to_read()
 {
    let mut harness = Harness::with(1, 4, Settings { queue_bytes: 1 << 12, ..Settings::lan() });
    let (scope, slow) = (topic("a/b"), harness.subscription(SimNode(1), patterns("a/*")));
    harness.subscription_with(SimNode(1), &scope, only([1]));
    harness.set_reading(slow, false);
    let message_spec = |number: u32| about(number % 2, &scope, 8);
    for _ in 0..12 {
        harness.publish_together_with(SimNode(2), (0..1000).map(message_spec)).unwrap();
    }
    harness.run_for(secs(1));
    harness.set_reading(slow, true);
    harness.lost_nothing();
    let is_exact = |event: &TraceEvent| matches!(event, TraceEvent::Receipt(_, Complete, 1));
    assert_eq!(harness.count(is_exact), 12_000);
}

#[test]
fn what_every_filter_rejects_stays_at_its_publisher_and_is_complete() {
    let (mut harness, scope) = (Harness::new(1, 8), topic("a/b"));
    let publisher = harness.guest(SimNode(0));
    harness.tap();
    let message = harness.publish_about(publisher, &scope, 0);
    assert_eq!(harness.receipt(message), (NoSubscribers, 0));

    harness.subscription_with(SimNode(1), &scope, only([1]));
    harness.subscription_with(SimNode(2), patterns("a/*"), only([]));
    let message = harness.publish_about(publisher, &scope, 0);
    assert_eq!(harness.receipt(message), (Complete, 0));
    assert_eq!(harness.payload_receivers(), []);
}

#[test]
fn an_edit_is_in_force_when_that_is_told_whatever_is_lost() {
    for_seeds(10, |seed| {
        let mut harness = Harness::with(seed, 12, Settings { max_fan_out: 2, ..Settings::lan() });
        let scope = topic("t");
        let subscriptions =
            [1, 2, 3, 4, 5].map(|node| harness.subscription_with(SimNode(node), &scope, only([0])));
        harness.set_conditions(NetworkConditions {
            loss: 0.15,
            reorder: 0.1,
            ..with_latency(ms(2))
        });
        for (subject, subscription) in (1..20).zip(subscriptions.into_iter().cycle()) {
            harness.edit_filter(subscription, only([subject]));
            let sent = [7, 8, 9].map(|node| harness.publish_about(SimNode(node), &scope, subject));
            harness.publish_about(SimNode(7), &scope, subject - 1);
            sent.into_iter().for_each(|message| _ = harness.receipt(message));
        }
        harness.lost_nothing();
    });
}

#[test]
fn past_the_limit_a_tree_asks_for_everything_until_it_is_well_within_it_again() {
    let mut harness = Harness::with(1, 6, Settings { max_interest_bytes: 500, ..Settings::lan() });
    let (scope, publisher) = (topic("t"), harness.guest(SimNode(0)));
    let subscription = harness.subscription_with(harness.others(&scope)[0], &scope, only(0..100));
    for (filter, hops) in [(only(0..100), 2), (only(0..2), 0)] {
        harness.edit_filter(subscription, filter);
        harness.tap();
        let rejected = harness.publish_about(publisher, &scope, 100);
        assert_eq!(harness.receipt(rejected), (Complete, 0));
        assert_eq!(harness.payload_receivers().len(), hops);
        harness.publish_about(publisher, &scope, 1);
        harness.run_for(ms(50));
    }
    assert!(harness.rare_paths().contains(Rare::InterestWidened));
    harness.lost_nothing();
}

#[test]
fn a_large_set_is_edited_without_being_sent_again() {
    let (mut harness, scope) = (Harness::new(1, 4), topic("t"));
    let [subscriber, publisher] = [0, 1].map(|index| harness.others(&scope)[index]);
    let subscription = harness.subscription_with(subscriber, &scope, only(0..5000));
    let message = harness.publish_about(publisher, &scope, 4999);
    assert_eq!(harness.receipt(message), (Complete, 1));
    harness.tap();
    harness.edit_filter(subscription, only(1..5001));
    let bytes = harness.wire_bytes();
    assert!(bytes < 1500, "{bytes}");
    let sent = [0, 5000].map(|subject| harness.publish_about(publisher, &scope, subject));
    assert_eq!(sent.map(|message| harness.receipt(message)), [(Complete, 0), (Complete, 1)]);
    harness.lost_nothing();
}

#[test]
fn an_edit_past_the_limit_is_refused_and_changes_nothing() {
    let mut harness = Harness::with(1, 2, Settings { max_filter_bytes: 500, ..Settings::lan() });
    let subscription = harness.subscription_with(SimNode(0), topic("t"), only([1]));
    assert_eq!(
        harness.edit(subscription, only(2..100)),
        Err(Refusal::FilterTooLarge { limit: 500 })
    );
    let sent = [1, 2].map(|subject| harness.publish_about(SimNode(1), &topic("t"), subject));
    assert_eq!(sent.map(|message| harness.receipt(message)), [(Complete, 1), (Complete, 0)]);
}

#[test]
fn what_is_not_evaluable_is_counted_once_wherever_it_is_dropped() {
    let (mut harness, scope) = (Harness::new(1, 6), topic("t"));
    let nodes = harness.others(&scope);
    let subscription = harness.subscription_with(nodes[0], &scope, only([1]));
    let id = harness.id_of(subscription);
    // At the publisher, at the root, and at the subscriber's own node.
    for (round, plain) in (1..).zip([None, Some(nodes[1]), Some(nodes[0])]) {
        plain.inspect(|node| _ = harness.subscription(*node, &scope));
        for _ in 0..30 {
            harness.publish(nodes[2], &scope, 8).unwrap();
            harness.publish_about(nodes[2], &scope, 2);
            harness.run_for(ms(1));
        }
        harness.run_for(ms(100));
        assert_eq!(harness.engine(nodes[0]).unwrap().not_evaluable(id), 30 * round);
    }
}

#[test]
fn a_universal_message_passes_a_filter_that_does_not_care_about_its_topic() {
    let mut harness = Harness::new(1, 6);
    let subscription = harness.subscription_with(SimNode(1), patterns("a/*"), only([]));
    harness.add_predicate(
        subscription,
        Predicate { cares: Pattern::new("a/b").ok(), rule: Rule::All },
    );
    for (name, is_universal) in [("a/b", false), ("a/c", false), ("a/c", true), ("b", true)] {
        let attributes = MessageAttributes { is_universal, ..MessageAttributes::default() };
        harness
            .publish_with(
                SimNode(2),
                MessageSpec { attributes, ..MessageSpec::new(&topic(name), 8) },
            )
            .unwrap();
    }
    harness.run_for(secs(1));
    assert_eq!(harness.numbers(subscription), [0, 2]);
}

#[test]
fn an_opaque_rule_reaches_publishers_and_passes_all_that_they_do_not_filter_out() {
    let (mut harness, scope) = (Harness::new(1, 6), topic("t"));
    let publisher = harness.guest(SimNode(0));
    harness.call(publisher, |engine, _| engine.track_opaque_rules());
    let subscription = harness.subscription_with(SimNode(1), &scope, only([]));
    harness.round_trip(publisher, &scope);
    harness.add_predicate(
        subscription,
        Predicate { cares: None, rule: Rule::Opaque(Bytes::from("near")) },
    );
    let (latest, opaque_rule) =
        harness.call(publisher, |engine, _| engine.poll_opaque_rule()).unwrap();
    assert_eq!(opaque_rule.unwrap().rule, "near");

    let all_verdicts =
        [(latest, vec![], 0), (latest, vec![latest], 1), (OpaqueRuleId(0), vec![], 1)];
    for (latest, passed, count) in all_verdicts {
        harness.tap();
        let verdicts = Some(&FilterVerdicts { latest, passed });
        let message = harness
            .publish_with(publisher, MessageSpec { verdicts, ..MessageSpec::new(&scope, KIB) });
        assert_eq!(harness.receipt(message.unwrap()), (Complete, count));
        assert_eq!(harness.payload_receivers().is_empty(), count == 0);
    }
    harness.unsubscribe(subscription);
    harness.run_for(secs(1));
    let gone = harness.call(publisher, |engine, _| engine.poll_opaque_rule());
    assert!(matches!(gone, Some((id, None)) if id == latest));
}

#[test]
fn a_session_gets_no_echo_and_another_nodes_of_the_same_number_is_no_echo() {
    let (mut harness, scope) = (Harness::new(1, 4), topic("t"));
    let worker = Role::Worker { group: "g".into() };
    let specs = [(Role::Reader, 1), (Role::Reader, 2), (worker, 1)];
    let [own, other, worker] = specs.map(|(role, session)| {
        harness.subscription_with(SimNode(1), &scope, SubscriptionSpec { session, ..role.into() })
    });
    for node in [SimNode(1), SimNode(2)] {
        let attributes = MessageAttributes { session: 1, ..MessageAttributes::default() };
        let message = harness
            .publish_with(node, MessageSpec { attributes, ..MessageSpec::new(&scope, 8) })
            .unwrap();
        harness.receipt(message);
    }
    assert_eq!((harness.numbers(own), harness.numbers(other)), (vec![1], vec![0, 1]));
    assert_eq!(harness.taken(worker).len(), 1);
    harness.lost_nothing();
}

#[test]
fn a_pattern_that_is_dropped_is_no_longer_sent_and_the_others_go_on() {
    let mut harness = Harness::new(1, 6);
    let publisher = harness.guest(SimNode(0));
    let subscription = harness.subscription(SimNode(1), patterns("a/b a/c/*"));
    let (kept, dropped, id) = (topic("a/b"), topic("a/c/d"), harness.id_of(subscription));
    assert_eq!(harness.round_trip(publisher, &dropped), (Complete, 1));
    harness.call(SimNode(1), |it, now| {
        it.drop_patterns(now, id, &[Pattern::new("a/c/*").unwrap()].into())
    });
    harness.run_for(ms(50));
    harness.tap();
    let message = harness.publish_about(publisher, &dropped, 0);
    assert_eq!(
        (harness.receipt(message), harness.payload_receivers()),
        ((NoSubscribers, 0), vec![])
    );
    assert_eq!(harness.round_trip(publisher, &kept), (Complete, 1));
    assert_eq!(harness.numbers(subscription), [0, 2]);
}

#[test]
fn since_brings_what_is_retained_though_nobody_wanted_it_then() {
    let earlier = [None, Some(only([1])), Some(SubjectFilter::All)];
    for (earlier, node) in earlier.iter().flat_map(|it| (0..4).map(move |node| (it, SimNode(node))))
    {
        let (mut harness, scope) = (Harness::new(1, 4), topic("t"));
        earlier.clone().map(|filter| harness.subscription_with(SimNode(1), &scope, filter));
        for number in 0..10 {
            harness.publish_about(SimNode(2), &scope, number % 2);
            harness.run_for(secs(1));
        }
        let late = harness.subscription_with(
            node,
            &scope,
            SubscriptionSpec { since: ms(6500), ..only([0]).into() },
        );
        harness.run_for(secs(1));
        assert_eq!(harness.numbers(late), [4, 6, 8], "{earlier:?} at {node:?}");
        harness.publish_about(SimNode(2), &scope, 0);
        harness.lost_nothing();
    }
}

#[test]
fn since_reports_no_gap_for_what_had_expired() {
    let mut harness = Harness::with(1, 4, Settings { retention_age: secs(20), ..Settings::lan() });
    for _ in 0..6 {
        harness.publish(SimNode(2), &topic("t"), 8).unwrap();
        harness.run_for(secs(6));
    }
    let late = harness.subscription_with(
        SimNode(1),
        topic("t"),
        SubscriptionSpec { since: secs(600), ..SubscriptionSpec::default() },
    );
    harness.run_for(secs(1));
    assert_eq!((harness.numbers(late), harness.notices(late)), (vec![3, 4, 5], vec![]));
}

#[test]
fn delivery_within_a_node_needs_no_network() {
    let (mut harness, scope) = (Harness::new(1, 4), topic("t"));
    let node = harness.others(&scope)[0];
    let subscription = harness.subscription(node, &scope);
    harness.tap();
    for number in 0..3 {
        let message = harness.publish(node, &scope, KIB).unwrap();
        assert_eq!(harness.got(subscription)[number], (harness.now(), SimMessage(number)));
        assert_eq!(harness.receipt(message), (Complete, 1));
        assert_eq!(harness.payload_receivers(), []);
    }
    harness.lost_nothing();
}

#[test]
fn one_named_subscription_too_many_is_told_so() {
    let mut harness = Harness::with(1, 4, Settings { max_named: 2, ..Settings::lan() });
    let scope = topic("t");
    let [first, _] =
        [0, 1].map(|node| harness.subscription_with(SimNode(node), &scope, Role::Watcher));
    let third = harness.subscribe_with(SimNode(2), (&scope).into(), Role::Watcher.into()).unwrap();
    harness.await_event(secs(1), TraceEvent::TooManyNamed(third));
    [first, third].into_iter().for_each(|subscription| harness.unsubscribe(subscription));
    harness.run_for(ms(50));
    harness.subscription_with(SimNode(2), &scope, Role::Watcher);
}

#[test]
fn a_node_is_counted_for_what_one_of_its_subscriptions_skipped_while_it_had_a_filter() {
    let mut harness = Harness::with(1, 4, Settings { queue_bytes: 1, ..Settings::lan() });
    let scope = topic("t");
    let [fickle, slow] = ["t", "*"].map(|text| harness.subscription(SimNode(1), patterns(text)));
    harness.set_reading(slow, false);
    let sent = [SubjectFilter::All, only([]), SubjectFilter::All].map(|filter| {
        harness.edit_filter(fickle, filter);
        let message = harness.publish_about(SimNode(2), &scope, 0);
        harness.run_for(ms(50));
        message
    });
    harness.set_reading(slow, true);
    assert_eq!(sent.map(|message| harness.receipt(message)), [(Complete, 1); 3]);
}

#[test]
fn merged_skips_pass_through_their_own_publisher() {
    let mut harness = Harness::with(1, 6, Settings { max_fan_out: 1, ..Settings::lan() });
    let scope = topic("t");
    harness.nodes().for_each(|node| _ = harness.subscription_with(node, &scope, only([1])));
    for number in 0..200 {
        harness.nodes().for_each(|node| _ = harness.publish_about(node, &scope, number % 50));
        harness.run_for(ms(1));
    }
    assert!(harness.rare_paths().contains(Rare::SkipsMerged));
    harness.lost_nothing();
}

#[test]
fn what_was_rejected_is_complete_though_the_subscriber_leaves_on_the_next_message() {
    for_seeds(16, |seed| {
        let (mut harness, scope) = (Harness::new(seed, 2), topic("t"));
        let [subscriber, publisher] = [0, 1].map(|host| harness.guest(SimNode(host)));
        let subscription = harness.subscription_with(subscriber, &scope, only([1]));
        let message_spec = |subject| about(subject, &scope, 1);
        harness.publish_together_with(publisher, [0, 1].map(message_spec)).unwrap();
        harness.wait_for(secs(1), |event| matches!(event, TraceEvent::Delivered(..)).then_some(()));
        harness.unsubscribe(subscription);
        assert_eq!(
            [0, 1].map(|it| harness.receipt(SimMessage(it))),
            [(Complete, 0), (Complete, 1)]
        );
        harness.run_for(ms(100));
        assert_eq!(harness.round_trip(publisher, &scope), (NoSubscribers, 0));
    });
}

#[test]
fn trigger_edits_that_are_lost_in_a_gap_drop_no_message_and_do_not_last() {
    let mut exact_firings = [0; 2];
    for (is_custom, subject) in (1..6).flat_map(|subject| [(false, subject), (true, subject)]) {
        let mut harness = Harness::with(1, 1, Settings { cache_bytes: 1 << 18, ..small() });
        harness.has_custom_code = true;
        let [publisher, node] = [(); 2].map(|()| harness.guest(SimNode(0)));
        harness.run_for(secs(15));
        let scope = topic("t");
        let spec = SubscriptionSpec {
            is_custom,
            has_trigger: true,
            never_slows: true,
            role: Role::Watcher,
            ..only(0..6).into()
        };
        let subscription = harness.subscription_with(node, &scope, spec);
        harness.subscription(node, &scope);
        harness.set_reading(subscription, false);
        // Each of these edits another subject. The flood, which only the plain subscription wants,
        // then pushes them out of retention and out of the node's cache.
        for _ in 0..103 {
            _ = harness.publish_with(publisher, about(0, &scope, 8192));
            harness.run_for(ms(5));
        }
        harness.flood(publisher, &scope, secs(1));
        harness.set_reading(subscription, true);
        harness.run_for(secs(1));
        for _ in 0..3 {
            harness.publish_about(publisher, &scope, subject);
            harness.run_for(ms(100));
        }
        let findings = harness.kept_promises();
        assert!(findings.gaps > 0);
        exact_firings[usize::from(is_custom)] += findings.exact_firings;
    }
    assert!(!exact_firings.contains(&0), "{exact_firings:?}");
}

#[test]
fn a_trigger_follows_edits_while_its_crashed_relay_is_remembered_with_an_older_filter() {
    let (mut harness, scope) = (Harness::new(1, 4), topic("t"));
    harness.has_custom_code = true;
    let [root, _, _, relay] = harness.closest_first(&scope)[..] else { unreachable!() };
    let [publisher, node] = [root, relay].map(|host| harness.guest(host));
    // The relay's own subscription never comes back, so the root keeps all that the relay wanted.
    harness.subscription_with(relay, &scope, only([5]));
    let spec = SubscriptionSpec {
        is_custom: true,
        has_trigger: true,
        role: Role::Watcher,
        ..only([0]).into()
    };
    let subscription = harness.subscription_with(node, &scope, spec);
    // It is refused until the publisher has learnt the tree's triggers.
    _ = harness.publish_with(publisher, about(4, &scope, KIB));
    harness.run_for(secs(1));
    harness.publish_about(publisher, &scope, 4);
    harness.run_for(secs(15));

    harness.crash(relay);
    // First while the root has a hold for the relay, and then while it counts it as absent.
    for subject in [1, 2] {
        harness.run_for(secs(3));
        harness.edit_filter(subscription, only([subject]));
        let message = harness.publish_about(publisher, &scope, subject);
        let is_firing = |event: &TraceEvent| matches!(*event, TraceEvent::Fired(it, on, _) if (it, on) == (subscription, message));
        assert_eq!(harness.count(is_firing), 1, "subject {subject}");
    }
    harness.kept_promises();
}

#[test]
fn since_reports_a_hole_in_the_past_only_after_a_message_that_it_has_yielded() {
    for (subject, yielded, gaps) in [(0, vec![0], 1), (2, vec![], 0)] {
        let (mut harness, scope) = (Harness::with(1, 1, small()), topic("t"));
        let [publisher, frozen, late] = [(); 3].map(|()| harness.guest(SimNode(0)));
        let other = topic("other");
        harness.subscription(frozen, &other);
        harness.freeze(frozen);
        // The first bundle waits for the frozen node, while the later ones push each other out of
        // retention.
        harness
            .publish_together_with(publisher, [&scope, &other].map(|it| about(0, it, KIB)))
            .unwrap();
        for _ in 0..100 {
            harness.run_for(ms(5));
            harness.publish_with(publisher, about(1, &scope, 8 * KIB)).unwrap();
        }
        let spec = SubscriptionSpec { since: secs(60), ..only([subject]).into() };
        let subscription = harness.subscription_with(late, &scope, spec);
        harness.run_for(secs(1));
        assert_eq!(harness.numbers(subscription), yielded);
        assert_eq!(harness.notices(subscription).len(), gaps, "subject {subject}");

        let next = harness.publish_about(publisher, &scope, subject);
        assert_eq!(harness.receipt(next).0, Complete);
        assert_eq!(harness.numbers(subscription).last(), Some(&next.0));
    }
}
