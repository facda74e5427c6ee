//! Filters: what they let through, where they are applied, and when a change to one is in force.

use bytes::Bytes;
use rootcast_engine::{
    HookId, Outcome::*, Pattern, Refusal, Role, Rule, Screening, Settings, Test,
};
use rootcast_sim::{Choice, Conditions, Draft, Filter, Marking, Message, Node, Rare, Seen};

use crate::stage::*;

#[test]
fn a_payload_goes_only_down_the_edges_that_want_it() {
    for_seeds(5, |seed| {
        let mut stage = Stage::with(seed, 12, Settings { max_fan_out: 2, ..Settings::lan() });
        let scope = topic("t");
        let (root, publisher) = (stage.root_of(&scope).unwrap(), stage.guest(Node(0)));
        for node in (0..12).map(Node) {
            stage.choosy(node, &scope, only([node.0 as u32]));
        }
        for node in (0..12).map(Node) {
            stage.tap();
            let message = stage.post_about(publisher, &scope, node.0 as u32);
            assert_eq!(stage.receipt(message), (Complete, 1));
            let mut path =
                Vec::from_iter(std::iter::successors(Some(node), |it| stage.parent(*it, &scope)));
            path.reverse();
            assert_eq!((path[0], stage.payload_receivers()), (root, path));
        }
        stage.lost_nothing();
    });
}

#[test]
fn a_node_counts_once_though_a_filter_has_passed_thousands_that_another_subscription_has_yet_to_read()
 {
    let mut stage = Stage::with(1, 4, Settings { queue_bytes: 1 << 12, ..Settings::lan() });
    let (scope, slow) = (topic("a/b"), stage.reader(Node(1), patterns("a/*")));
    stage.choosy(Node(1), &scope, only([1]));
    stage.set_reading(slow, false);
    let draft =
        |number: u32| Draft { marking: Marking::about(number % 2), ..Draft::new(&scope, 8) };
    for _ in 0..12 {
        stage.post_together(Node(2), (0..1000).map(draft)).unwrap();
    }
    stage.run_for(secs(1));
    stage.set_reading(slow, true);
    stage.lost_nothing();
    let is_exact = |seen: &Seen| matches!(seen, Seen::Receipt(_, Complete, 1));
    assert_eq!(stage.trace().iter().filter(|record| is_exact(&record.seen)).count(), 12_000);
}

#[test]
fn what_every_filter_rejects_stays_at_its_publisher_and_is_complete() {
    let (mut stage, scope) = (Stage::new(1, 8), topic("a/b"));
    let publisher = stage.guest(Node(0));
    stage.tap();
    let message = stage.post_about(publisher, &scope, 0);
    assert_eq!(stage.receipt(message), (NoSubscribers, 0));

    stage.choosy(Node(1), &scope, only([1]));
    stage.choosy(Node(2), patterns("a/*"), only([]));
    let message = stage.post_about(publisher, &scope, 0);
    assert_eq!(stage.receipt(message), (Complete, 0));
    assert_eq!(stage.payload_receivers(), []);
}

#[test]
fn an_edit_is_in_force_when_that_is_told_whatever_is_lost() {
    for_seeds(10, |seed| {
        let mut stage = Stage::with(seed, 12, Settings { max_fan_out: 2, ..Settings::lan() });
        let scope = topic("t");
        let readers = [1, 2, 3, 4, 5].map(|node| stage.choosy(Node(node), &scope, only([0])));
        stage.set_conditions(Conditions { loss: 0.15, reorder: 0.1, ..with_latency(ms(2)) });
        for (subject, reader) in (1..20).zip(readers.into_iter().cycle()) {
            stage.refilter(reader, only([subject]));
            let sent = [7, 8, 9].map(|node| stage.post_about(Node(node), &scope, subject));
            stage.post_about(Node(7), &scope, subject - 1);
            sent.into_iter().for_each(|message| _ = stage.receipt(message));
        }
        stage.lost_nothing();
    });
}

#[test]
fn past_the_limit_a_tree_asks_for_everything_until_it_is_well_within_it_again() {
    let mut stage = Stage::with(1, 6, Settings { max_interest_bytes: 500, ..Settings::lan() });
    let (scope, publisher) = (topic("t"), stage.guest(Node(0)));
    let reader = stage.choosy(stage.others(&scope)[0], &scope, only(0..100));
    for (filter, hops) in [(only(0..100), 2), (only(0..2), 0)] {
        stage.refilter(reader, filter);
        stage.tap();
        let rejected = stage.post_about(publisher, &scope, 100);
        assert_eq!(stage.receipt(rejected), (Complete, 0));
        assert_eq!(stage.payload_receivers().len(), hops);
        stage.post_about(publisher, &scope, 1);
        stage.run_for(ms(50));
    }
    assert!(stage.rare_paths().contains(Rare::WishesWidened));
    stage.lost_nothing();
}

#[test]
fn a_large_set_is_edited_without_being_sent_again() {
    let (mut stage, scope) = (Stage::new(1, 4), topic("t"));
    let [subscriber, publisher] = [0, 1].map(|index| stage.others(&scope)[index]);
    let reader = stage.choosy(subscriber, &scope, only(0..5000));
    let message = stage.post_about(publisher, &scope, 4999);
    assert_eq!(stage.receipt(message), (Complete, 1));
    stage.tap();
    stage.refilter(reader, only(1..5001));
    let bytes = stage.wire_bytes();
    assert!(bytes < 1500, "{bytes}");
    let sent = [0, 5000].map(|subject| stage.post_about(publisher, &scope, subject));
    assert_eq!(sent.map(|message| stage.receipt(message)), [(Complete, 0), (Complete, 1)]);
    stage.lost_nothing();
}

#[test]
fn an_edit_past_the_limit_is_refused_and_changes_nothing() {
    let mut stage = Stage::with(1, 2, Settings { max_filter_bytes: 500, ..Settings::lan() });
    let reader = stage.choosy(Node(0), topic("t"), only([1]));
    assert_eq!(stage.edit(reader, only(2..100)), Err(Refusal::FilterTooLarge { limit: 500 }));
    let sent = [1, 2].map(|subject| stage.post_about(Node(1), &topic("t"), subject));
    assert_eq!(sent.map(|message| stage.receipt(message)), [(Complete, 1), (Complete, 0)]);
}

#[test]
fn what_is_not_evaluable_is_counted_once_wherever_it_is_dropped() {
    let (mut stage, scope) = (Stage::new(1, 6), topic("t"));
    let nodes = stage.others(&scope);
    let reader = stage.choosy(nodes[0], &scope, only([1]));
    let id = stage.id_of(reader);
    // At the publisher, at the root, and at the subscriber's own node.
    for (round, plain) in (1..).zip([None, Some(nodes[1]), Some(nodes[0])]) {
        plain.inspect(|node| _ = stage.reader(*node, &scope));
        for _ in 0..30 {
            stage.publish(nodes[2], &scope, 8).unwrap();
            stage.post_about(nodes[2], &scope, 2);
            stage.run_for(ms(1));
        }
        stage.run_for(ms(100));
        assert_eq!(stage.engine(nodes[0]).unwrap().not_evaluable(id), 30 * round);
    }
}

#[test]
fn a_universal_message_passes_a_filter_that_does_not_care_about_its_topic() {
    let mut stage = Stage::new(1, 6);
    let reader = stage.choosy(Node(1), patterns("a/*"), only([]));
    stage.add_test(reader, Test { cares: Pattern::new("a/b").ok(), rule: Rule::All });
    for (name, is_universal) in [("a/b", false), ("a/c", false), ("a/c", true), ("b", true)] {
        let marking = Marking { is_universal, ..Marking::default() };
        stage.post(Node(2), Draft { marking, ..Draft::new(&topic(name), 8) }).unwrap();
    }
    stage.run_for(secs(1));
    assert_eq!(stage.numbers(reader), [0, 2]);
}

#[test]
fn an_opaque_rule_reaches_publishers_and_passes_all_that_they_do_not_screen_out() {
    let (mut stage, scope) = (Stage::new(1, 6), topic("t"));
    let publisher = stage.guest(Node(0));
    stage.call(publisher, |engine, _| engine.keep_hooks());
    let reader = stage.choosy(Node(1), &scope, only([]));
    stage.round_trip(publisher, &scope);
    stage.add_test(reader, Test { cares: None, rule: Rule::Opaque(Bytes::from("near")) });
    let (latest, hook) = stage.call(publisher, |engine, _| engine.poll_hook()).unwrap();
    assert_eq!(hook.unwrap().rule, "near");

    let screenings = [(latest, vec![], 0), (latest, vec![latest], 1), (HookId(0), vec![], 1)];
    for (latest, passed, count) in screenings {
        stage.tap();
        let screening = Some(&Screening { latest, passed });
        let message = stage.post(publisher, Draft { screening, ..Draft::new(&scope, KIB) });
        assert_eq!(stage.receipt(message.unwrap()), (Complete, count));
        assert_eq!(stage.payload_receivers().is_empty(), count == 0);
    }
    stage.unsubscribe(reader);
    stage.run_for(secs(1));
    let gone = stage.call(publisher, |engine, _| engine.poll_hook());
    assert!(matches!(gone, Some((id, None)) if id == latest));
}

#[test]
fn a_session_gets_no_echo_and_another_nodes_of_the_same_number_is_no_echo() {
    let (mut stage, scope) = (Stage::new(1, 4), topic("t"));
    let worker = Role::Worker { group: "g".into() };
    let choices = [(Role::Reader, 1), (Role::Reader, 2), (worker, 1)];
    let [own, other, worker] = choices
        .map(|(role, session)| stage.choosy(Node(1), &scope, Choice { session, ..role.into() }));
    for node in [Node(1), Node(2)] {
        let marking = Marking { session: 1, ..Marking::default() };
        let message = stage.post(node, Draft { marking, ..Draft::new(&scope, 8) }).unwrap();
        stage.receipt(message);
    }
    assert_eq!((stage.numbers(own), stage.numbers(other)), (vec![1], vec![0, 1]));
    assert_eq!(stage.taken(worker).len(), 1);
    stage.lost_nothing();
}

#[test]
fn a_pattern_that_is_dropped_is_no_longer_sent_and_the_others_go_on() {
    let mut stage = Stage::new(1, 6);
    let publisher = stage.guest(Node(0));
    let reader = stage.reader(Node(1), patterns("a/b a/c/*"));
    let (kept, dropped, id) = (topic("a/b"), topic("a/c/d"), stage.id_of(reader));
    assert_eq!(stage.round_trip(publisher, &dropped), (Complete, 1));
    stage.call(Node(1), |it, now| {
        it.drop_patterns(now, id, &[Pattern::new("a/c/*").unwrap()].into())
    });
    stage.run_for(ms(50));
    stage.tap();
    let message = stage.post_about(publisher, &dropped, 0);
    assert_eq!((stage.receipt(message), stage.payload_receivers()), ((NoSubscribers, 0), vec![]));
    assert_eq!(stage.round_trip(publisher, &kept), (Complete, 1));
    assert_eq!(stage.numbers(reader), [0, 2]);
}

#[test]
fn since_brings_what_is_retained_though_nobody_wanted_it_then() {
    let earlier = [None, Some(only([1])), Some(Filter::All)];
    for (earlier, node) in earlier.iter().flat_map(|it| (0..4).map(move |node| (it, Node(node)))) {
        let (mut stage, scope) = (Stage::new(1, 4), topic("t"));
        earlier.clone().map(|filter| stage.choosy(Node(1), &scope, filter));
        for number in 0..10 {
            stage.post_about(Node(2), &scope, number % 2);
            stage.run_for(secs(1));
        }
        let late = stage.choosy(node, &scope, Choice { since: ms(6500), ..only([0]).into() });
        stage.run_for(secs(1));
        assert_eq!(stage.numbers(late), [4, 6, 8], "{earlier:?} at {node:?}");
        stage.post_about(Node(2), &scope, 0);
        stage.lost_nothing();
    }
}

#[test]
fn since_reports_no_gap_for_what_had_expired() {
    let mut stage = Stage::with(1, 4, Settings { retention_age: secs(20), ..Settings::lan() });
    for _ in 0..6 {
        stage.publish(Node(2), &topic("t"), 8).unwrap();
        stage.run_for(secs(6));
    }
    let late = stage.choosy(Node(1), topic("t"), Choice { since: secs(600), ..Choice::default() });
    stage.run_for(secs(1));
    assert_eq!((stage.numbers(late), stage.news(late)), (vec![3, 4, 5], vec![]));
}

#[test]
fn delivery_within_a_node_needs_no_network() {
    let (mut stage, scope) = (Stage::new(1, 4), topic("t"));
    let node = stage.others(&scope)[0];
    let reader = stage.reader(node, &scope);
    stage.tap();
    for number in 0..3 {
        let message = stage.publish(node, &scope, KIB).unwrap();
        assert_eq!(stage.got(reader)[number], (stage.now(), Message(number)));
        assert_eq!(stage.receipt(message), (Complete, 1));
        assert_eq!(stage.payload_receivers(), []);
    }
    stage.lost_nothing();
}

#[test]
fn one_subscription_with_a_seat_too_many_is_told_so() {
    let mut stage = Stage::with(1, 4, Settings { max_named: 2, ..Settings::lan() });
    let scope = topic("t");
    let [first, _] = [0, 1].map(|node| stage.choosy(Node(node), &scope, Role::Watcher));
    let third = stage.subscribe_with(Node(2), (&scope).into(), Role::Watcher.into()).unwrap();
    stage.wait_for(secs(1), |seen| (*seen == Seen::Crowded(third)).then_some(()));
    [first, third].into_iter().for_each(|reader| stage.unsubscribe(reader));
    stage.run_for(ms(50));
    stage.choosy(Node(2), &scope, Role::Watcher);
}

#[test]
fn a_node_is_counted_for_what_one_of_its_subscriptions_skipped_while_it_had_a_filter() {
    let mut stage = Stage::with(1, 4, Settings { queue_bytes: 1, ..Settings::lan() });
    let scope = topic("t");
    let [fickle, slow] = ["t", "*"].map(|text| stage.reader(Node(1), patterns(text)));
    stage.set_reading(slow, false);
    let sent = [Filter::All, only([]), Filter::All].map(|filter| {
        stage.refilter(fickle, filter);
        let message = stage.post_about(Node(2), &scope, 0);
        stage.run_for(ms(50));
        message
    });
    stage.set_reading(slow, true);
    assert_eq!(sent.map(|message| stage.receipt(message)), [(Complete, 1); 3]);
}

#[test]
fn joined_skips_pass_through_their_own_publisher() {
    let mut stage = Stage::with(1, 6, Settings { max_fan_out: 1, ..Settings::lan() });
    let scope = topic("t");
    stage.nodes().for_each(|node| _ = stage.choosy(node, &scope, only([1])));
    for number in 0..200 {
        stage.nodes().for_each(|node| _ = stage.post_about(node, &scope, number % 50));
        stage.run_for(ms(1));
    }
    assert!(stage.rare_paths().contains(Rare::SkipsJoined));
    stage.lost_nothing();
}

#[test]
fn what_was_rejected_is_complete_though_the_subscriber_leaves_on_the_next_message() {
    for_seeds(16, |seed| {
        let (mut stage, scope) = (Stage::new(seed, 2), topic("t"));
        let [subscriber, publisher] = [0, 1].map(|host| stage.guest(Node(host)));
        let reader = stage.choosy(subscriber, &scope, only([1]));
        let draft = |subject| Draft { marking: Marking::about(subject), ..Draft::new(&scope, 1) };
        stage.post_together(publisher, [0, 1].map(draft)).unwrap();
        stage.wait_for(secs(1), |seen| matches!(seen, Seen::Delivered(..)).then_some(()));
        stage.unsubscribe(reader);
        assert_eq!([0, 1].map(|it| stage.receipt(Message(it))), [(Complete, 0), (Complete, 1)]);
        stage.run_for(ms(100));
        assert_eq!(stage.round_trip(publisher, &scope), (NoSubscribers, 0));
    });
}
