//! Subscriptions to patterns: what each gets, and what receipts then say.

use rootcast_engine::{Outcome, Scope, Settings};
use rootcast_sim::{Message, Node, Seen};

use crate::stage::*;

/// Publishes one message on each topic, all in one bundle.
fn publish_together(stage: &mut Stage, node: Node, topics: &[Scope]) {
    stage.publish_together(node, &Vec::from_iter(topics.iter().map(|it| (it, 8)))).unwrap();
}

#[test]
fn each_subscription_gets_one_copy_of_what_it_matches_and_its_node_counts_once() {
    for_seeds(5, |seed| {
        let mut stage = Stage::new(seed, 20);
        let readers = ["a/b", "a/*", "a/**", "*/b a/* a/b"];
        let readers = readers.map(|texts| stage.reader(Node(1), patterns(texts)));
        stage.reader(Node(2), patterns("a/c/*"));
        publish_together(&mut stage, Node(3), &["a/b", "a/c/d", "a", "x/b", "a/b"].map(topic));

        let counts = [0, 1, 2, 3, 4].map(|number| stage.receipt(Message(number)));
        let complete = |count| (Outcome::Complete, count);
        let nobody = (Outcome::NoSubscribers, 0);
        assert_eq!(counts, [complete(1), complete(2), nobody, complete(1), complete(1)]);
        stage.lost_nothing();
        let expected = [vec![0, 4], vec![0, 4], vec![0, 1, 4], vec![0, 3, 4]];
        assert_eq!(readers.map(|reader| stage.numbers(reader)), expected);
    });
}

#[test]
fn a_node_counts_once_though_one_of_its_subscriptions_reads_much_later() {
    let mut stage = Stage::with(1, 10, Settings { queue_bytes: 1 << 16, ..Settings::lan() });
    let (scope, slow) = (topic("a/b"), stage.reader(Node(1), patterns("a/*")));
    stage.reader(Node(1), &scope);
    stage.set_reading(slow, false);
    let sent = Vec::from_iter((0..100).map(|_| stage.publish(Node(2), &scope, 8192).unwrap()));
    stage.run_for(secs(3));
    stage.set_reading(slow, true);
    for message in sent {
        assert_eq!(stage.receipt(message), (Outcome::Complete, 1));
    }
    stage.lost_nothing();
}

#[test]
fn a_thousand_topics_of_one_bundle_each_have_their_own_count() {
    let mut stage = Stage::new(1, 20);
    stage.reader(Node(1), patterns("*/even"));
    stage.reader(Node(2), patterns("*/even */odd"));
    let name = |number: usize| topic(&format!("{number}/{}", ["even", "odd"][number % 2]));
    publish_together(&mut stage, Node(3), &Vec::from_iter((0..1000).map(name)));
    for number in 0..1000 {
        assert_eq!(stage.receipt(Message(number)), (Outcome::Complete, 2 - number as u32 % 2));
    }
    stage.lost_nothing();
}

#[test]
fn a_gap_has_a_size_only_if_the_subscription_wants_its_whole_tree() {
    let mut stage = Stage::with(1, 10, small());
    let [whole, part] = ["a/**", "a/*"].map(|texts| stage.reader(Node(1), patterns(texts)));
    [whole, part].into_iter().for_each(|reader| stage.set_reading(reader, false));
    stage.flood(Node(3), &topic("a/b"), secs(6));
    [whole, part].into_iter().for_each(|reader| stage.set_reading(reader, true));
    let missed = (stage.kept_promises().messages.len() - stage.got(whole).len()) as u64;
    assert_eq!(stage.news(whole), [Seen::Gap(whole, Some(Node(3)), Some(missed))]);
    assert_eq!(stage.news(part), [Seen::Gap(part, Some(Node(3)), None)]);
}

#[test]
fn order_across_topics_outlasts_the_crash_of_the_prefixs_root() {
    for_seeds(5, |seed| {
        let mut stage = Stage::new(seed, 20);
        let selection = patterns("a/x a/y/*");
        let others = stage.others(selection.scope());
        let reader = stage.reader(others[0], selection.clone());
        for turn in 0..100 {
            if turn == 50 {
                let root = stage.root_of(selection.scope()).unwrap();
                stage.crash(root);
            }
            publish_together(&mut stage, others[1], &["a/x", "a/y", "a/y/z"].map(topic));
            stage.run_for(ms(20));
        }
        stage.lost_nothing();
        assert_eq!(stage.numbers(reader), Vec::from_iter((0..300).filter(|it| it % 3 != 1)));
    });
}
