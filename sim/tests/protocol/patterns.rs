//! Subscriptions to patterns: what each gets, and what receipts then say.

use rootcast_engine::{ReceiptOutcome, Scope, Settings};
use rootcast_sim::{SimMessage, SimNode};

use crate::harness::*;

/// Publishes one message on each topic, all in one bundle.
fn publish_together(harness: &mut Harness, node: SimNode, topics: &[Scope]) {
    harness.publish_together(node, &Vec::from_iter(topics.iter().map(|it| (it, 8)))).unwrap();
}

#[test]
fn each_subscription_gets_one_copy_of_what_it_matches_and_its_node_counts_once() {
    for_seeds(5, |seed| {
        let mut harness = Harness::new(seed, 20);
        let subscriptions = ["a/b", "a/*", "a/**", "*/b a/* a/b"];
        let subscriptions =
            subscriptions.map(|texts| harness.subscription(SimNode(1), patterns(texts)));
        harness.subscription(SimNode(2), patterns("a/c/*"));
        publish_together(&mut harness, SimNode(3), &["a/b", "a/c/d", "a", "x/b", "a/b"].map(topic));

        let counts = [0, 1, 2, 3, 4].map(|number| harness.receipt(SimMessage(number)));
        let complete = |count| (ReceiptOutcome::Complete, count);
        let nobody = (ReceiptOutcome::NoSubscribers, 0);
        assert_eq!(counts, [complete(1), complete(2), nobody, complete(1), complete(1)]);
        harness.lost_nothing();
        let expected = [vec![0, 4], vec![0, 4], vec![0, 1, 4], vec![0, 3, 4]];
        assert_eq!(subscriptions.map(|subscription| harness.numbers(subscription)), expected);
    });
}

#[test]
fn a_node_counts_once_though_one_of_its_subscriptions_reads_much_later() {
    let mut harness = Harness::with(1, 10, Settings { queue_bytes: 1 << 16, ..Settings::lan() });
    let (scope, slow) = (topic("a/b"), harness.subscription(SimNode(1), patterns("a/*")));
    harness.subscription(SimNode(1), &scope);
    harness.set_reading(slow, false);
    let sent = Vec::from_iter((0..100).map(|_| harness.publish(SimNode(2), &scope, 8192).unwrap()));
    harness.run_for(secs(3));
    harness.set_reading(slow, true);
    for message in sent {
        assert_eq!(harness.receipt(message), (ReceiptOutcome::Complete, 1));
    }
    harness.lost_nothing();
}

#[test]
fn a_thousand_topics_of_one_bundle_each_have_their_own_count() {
    let mut harness = Harness::new(1, 20);
    harness.subscription(SimNode(1), patterns("*/even"));
    harness.subscription(SimNode(2), patterns("*/even */odd"));
    let name = |number: usize| topic(&format!("{number}/{}", ["even", "odd"][number % 2]));
    publish_together(&mut harness, SimNode(3), &Vec::from_iter((0..1000).map(name)));
    for number in 0..1000 {
        assert_eq!(
            harness.receipt(SimMessage(number)),
            (ReceiptOutcome::Complete, 2 - number as u32 % 2)
        );
    }
    harness.lost_nothing();
}

#[test]
fn a_gap_has_a_size_only_if_the_subscription_wants_its_whole_tree() {
    let mut harness = Harness::with(1, 10, small());
    let [whole, part] =
        ["a/**", "a/*"].map(|texts| harness.subscription(SimNode(1), patterns(texts)));
    [whole, part].into_iter().for_each(|subscription| harness.set_reading(subscription, false));
    harness.flood(SimNode(3), &topic("a/b"), secs(6));
    [whole, part].into_iter().for_each(|subscription| harness.set_reading(subscription, true));
    let missed = (harness.kept_promises().messages.len() - harness.got(whole).len()) as u64;
    harness.had_only_gap(whole, SimNode(3), Some(missed));
    harness.had_only_gap(part, SimNode(3), None);
}

#[test]
fn order_across_topics_outlasts_the_crash_of_the_prefixs_root() {
    for_seeds(5, |seed| {
        let mut harness = Harness::new(seed, 20);
        let selection = patterns("a/x a/y/*");
        let others = harness.others(selection.scope());
        let subscription = harness.subscription(others[0], selection.clone());
        for turn in 0..100 {
            if turn == 50 {
                let root = harness.root_of(selection.scope()).unwrap();
                harness.crash(root);
            }
            publish_together(&mut harness, others[1], &["a/x", "a/y", "a/y/z"].map(topic));
            harness.run_for(ms(20));
        }
        harness.lost_nothing();
        assert_eq!(
            harness.numbers(subscription),
            Vec::from_iter((0..300).filter(|it| it % 3 != 1))
        );
    });
}
