//! What receipts say.

use rootcast_engine::{IncompleteCause, PeerChange, ReceiptOutcome::*, Scope, Settings};
use rootcast_sim::{CutDirection, LatencyModel, NetworkConditions, RttMatrix, SimNode, TraceEvent};

use crate::harness::*;

#[test]
fn a_receipt_counts_nodes_exactly_even_under_loss() {
    let mut harness = Harness::new(1, 60);
    let scope = topic("t");
    let guest = harness.guest(SimNode(7));
    for node in (0..30).map(SimNode).chain([guest, guest]) {
        harness.subscription(node, &scope);
    }
    harness.set_conditions(NetworkConditions { repeat: 0.1, jitter: ms(5), ..lossy(0.05) });
    for publisher in [SimNode(0), SimNode(45), guest, harness.root_of(&scope).unwrap()] {
        assert_eq!(harness.round_trip(publisher, &scope), (Complete, 31));
    }
}

#[test]
fn a_publisher_that_had_no_subscriber_has_one_the_instant_that_subscribe_returns() {
    let mut harness = Harness::new(1, 40);
    harness.set_conditions(NetworkConditions { jitter: ms(20), ..lossy(0.05) });
    for round in 0..100 {
        let (scope, publisher) = (topic(&format!("t{round}")), SimNode(round % 40));
        assert_eq!(harness.round_trip(publisher, &scope), (NoSubscribers, 0));
        harness.subscription(SimNode(round * 7 % 39), &scope);
        assert_eq!(harness.round_trip(publisher, &scope), (Complete, 1));
    }
}

#[test]
fn a_crashed_subscriber_makes_receipts_incomplete_until_it_is_killed_but_is_waited_for_only_once() {
    for is_root in [false, true] {
        let mut harness = Harness::new(1, 10);
        let scope = topic("t");
        let others = harness.others(&scope);
        let victim = if is_root { harness.root_of(&scope).unwrap() } else { others[0] };
        harness.subscription(victim, &scope);
        harness.subscription(others[1], &scope);
        assert_eq!(harness.round_trip(others[2], &scope), (Complete, 2));
        harness.crash(victim);
        assert_eq!(harness.round_trip(others[2], &scope), (Incomplete, 1));
        assert_eq!(harness.last_cause(), Some(IncompleteCause::Unreachable(harness.id(victim))));
        let start = harness.now();
        assert_eq!(harness.round_trip(others[2], &scope), (Incomplete, 1));
        assert!(harness.now() - start < ms(20));
        harness.run_for(secs(7));
        assert_eq!(harness.round_trip(others[2], &scope), (Complete, 1));
    }
}

#[test]
fn a_publisher_that_is_cut_off_does_not_blame_the_root() {
    let mut harness = Harness::new(1, 3);
    let scope = topic("t");
    let others = harness.others(&scope);
    harness.subscription(others[0], &scope);
    assert_eq!(harness.round_trip(others[1], &scope), (Complete, 1));
    harness.cut(&[others[1]], CutDirection::Both);
    assert_eq!(harness.round_trip(others[1], &scope), (Incomplete, 0));
    assert_eq!(harness.last_cause(), Some(IncompleteCause::CutOff));
}

#[test]
fn a_new_root_does_not_take_its_old_subtree_for_the_whole_tree() {
    for_seeds(10, |seed| {
        let mut harness = Harness::new(seed, 12);
        let scope = topic("t");
        let others = harness.others(&scope);
        let publisher = harness.guest(others[0]);
        let slow = harness.guest(harness.root_of(&scope).unwrap());
        others.iter().chain([&slow]).for_each(|node| _ = harness.subscription(*node, &scope));
        harness.round_trip(publisher, &scope);
        harness.split(&[slow]);
        let message = harness.publish(publisher, &scope, 8).unwrap();
        harness.run_for(ms(20));
        let crashed_at = harness.now();
        let victim = harness.root_of(&scope).unwrap();
        harness.crash(victim);
        harness.receipt(message);
        assert!(harness.now() - crashed_at > harness.settings.grace);
    });
}

#[test]
fn a_root_that_restarts_at_once_does_not_say_that_there_are_no_subscribers() {
    for_seeds(12, |seed| {
        let mut harness = Harness::new(seed, [1, 8][seed as usize % 2]);
        let scope = topic("t");
        let root = harness.root_of(&scope).unwrap();
        let (publisher, subscriber) = (harness.guest(SimNode(0)), harness.guest(root));
        harness.subscription(subscriber, &scope);
        harness.publish_steadily(publisher, &scope, ms(200));
        let join_list = if seed % 4 == 1 { harness.others(&scope) } else { vec![] };
        harness.restart(root, &join_list);
        harness.publish_steadily(publisher, &scope, secs(6));
        harness.lost_nothing();
        assert_eq!(harness.counters(publisher).no_subscribers, 0);
    });
}

#[test]
fn a_node_that_has_lost_all_its_peers_confirms_nothing_and_says_that_it_is_detached() {
    let mut harness = Harness::new(1, 4);
    let scope = topic("t");
    let guest = harness.guest(SimNode(1));
    for node in [SimNode(0), guest] {
        let subscription = harness.subscription(node, &scope);
        harness.split(&[node]);
        harness.run_for(secs(20));
        assert_eq!(harness.round_trip(node, &scope).0, Incomplete);
        assert_eq!(harness.notices(subscription), [TraceEvent::Detached(subscription)]);
        harness.heal_last_cut();
        harness.run_for(secs(10));
        assert_eq!(
            harness.notices(subscription),
            [TraceEvent::Detached(subscription), TraceEvent::Attached(subscription)]
        );
    }
    harness.lost_nothing();
}

#[test]
fn a_node_that_starts_alone_answers_at_once() {
    let mut harness = Harness::new(1, 1);
    let (scope, start) = (topic("t"), harness.now());
    assert_eq!(harness.round_trip(SimNode(0), &scope), (NoSubscribers, 0));
    harness.subscription(SimNode(0), &scope);
    assert_eq!(harness.round_trip(SimNode(0), &scope), (Complete, 1));
    assert_eq!(harness.now(), start);
}

#[test]
fn a_publisher_that_leaves_at_once_is_heard_and_leaves_no_gap() {
    let mut harness = Harness::new(1, 10);
    let scope = topic("t");
    let subscription = harness.subscription(SimNode(1), &scope);
    let publisher = harness.guest(SimNode(2));
    let message = harness.publish(publisher, &scope, 8).unwrap();
    harness.leave(publisher);
    harness.wait(ms(100), |it| it.engine(publisher).is_none());
    assert_eq!(harness.receipt(message), (Complete, 1));
    harness.run_for(secs(200));
    assert_eq!((harness.got(subscription).len(), harness.notices(subscription)), (1, vec![]));
}

#[test]
fn what_a_crashed_root_missed_is_incomplete_though_the_publisher_hears_of_the_new_root_first() {
    for_seeds(8, |seed| {
        let mut harness = Harness::new(seed, 4);
        let scope = topic("t");
        harness.subscribe_all(&scope);
        let (root, host) = (harness.root_of(&scope).unwrap(), harness.others(&scope)[0]);
        harness.settings.max_tries = 20;
        let long_timeouts = harness.guest(host);
        harness.publish_steadily(long_timeouts, &scope, ms(100));
        harness.crash(root);
        assert_eq!(harness.round_trip(long_timeouts, &scope), (Incomplete, 3));
    });
}

#[test]
fn a_lone_member_that_has_lost_its_only_guest_confirms_nothing_until_another_comes() {
    let mut harness = Harness::new(1, 1);
    let scope = topic("t");
    let guest = harness.guest(SimNode(0));
    harness.subscription(SimNode(0), &scope);
    harness.crash(guest);
    harness.run_for(secs(6));
    assert_eq!(harness.round_trip(SimNode(0), &scope), (Incomplete, 1));
    harness.guest(SimNode(0));
    assert_eq!(harness.round_trip(SimNode(0), &scope), (Complete, 1));
}

#[test]
fn the_crashes_of_a_prefix_root_do_not_spoil_the_receipts_of_the_topics_under_it() {
    let mut harness = Harness::new(1, 8);
    let looping = harness.root_of(&Scope::Under("".into())).unwrap();
    let mut scopes = (0..).map(|index| topic(&format!("t{index}")));
    let scope = scopes.find(|scope| harness.root_of(scope) != Some(looping)).unwrap();
    let others = Vec::from_iter(harness.others(&scope).into_iter().filter(|node| *node != looping));
    harness.subscription(others[0], &scope);
    harness.round_trip(others[1], &scope);
    for _ in 0..10 {
        harness.restart(looping, &[others[2]]);
        harness.publish_steadily(others[1], &scope, secs(2));
    }
    assert_eq!(harness.counters(others[1]).complete, 1001);
}

#[test]
fn a_restarted_relay_does_not_release_the_hold_for_its_earlier_incarnation() {
    let (mut harness, scope) =
        (Harness::with(1, 8, Settings { max_fan_out: 1, ..Settings::lan() }), topic("t"));
    let [root, relay, orphan, ..] = harness.closest_first(&scope)[..] else { unreachable!() };
    harness.subscription(relay, &scope);
    harness.subscription(orphan, &scope);
    assert_eq!(harness.parent(orphan, &scope), Some(relay));
    harness.round_trip(root, &scope);

    harness.freeze(orphan);
    harness.restart(relay, &[root]);
    let restarted = harness.now();
    let message = harness.publish(root, &scope, 8).unwrap();
    harness.wait(secs(2), |it| it.is_ready(relay));
    // Its first edge is given up before the parent's answer, and then once more for that answer.
    let fleeting = harness.subscribe(relay, &scope).unwrap();
    harness.run_for(ms(1) / 2);
    harness.unsubscribe(fleeting);
    assert_eq!(harness.receipt(message), (Incomplete, 0));
    assert!(harness.now() - restarted >= harness.settings.grace);
}

#[test]
fn a_node_that_gets_a_message_again_under_a_new_subscription_is_counted_once() {
    let (mut harness, scope) =
        (Harness::with(1, 4, Settings { max_fan_out: 2, ..Settings::lan() }), topic("t"));
    let [root, slow, latecomer, fickle, ..] = harness.closest_first(&scope)[..] else {
        unreachable!()
    };
    harness.subscription(slow, &scope);
    let first = harness.subscription(fickle, &scope);
    harness.round_trip(root, &scope);

    let round_trip = |from, to| ms(if [from, to] == [root.0, slow.0] { 80 } else { 2 });
    let latency = LatencyModel::Measured(RttMatrix::from_fn(4, round_trip).into());
    harness.set_conditions(NetworkConditions { latency, ..NetworkConditions::PERFECT });
    let message = harness.publish(root, &scope, 8).unwrap();
    harness.run_for(ms(3));
    harness.unsubscribe(first);
    harness.run_for(ms(3));
    harness.subscribe(latecomer, &scope).unwrap();
    harness.run_for(ms(3));
    let second = harness.subscribe(fickle, &scope).unwrap();

    let receipt = harness.receipt(message);
    assert_eq!(
        [first, second].map(|it| harness.got(it).last().map(|got| got.1)),
        [Some(message); 2]
    );
    assert_eq!(receipt, (Complete, 2));
}

#[test]
fn a_subscriber_that_stands_in_for_a_root_which_is_only_slow_keeps_its_hold_there() {
    for_seeds(30, |seed| {
        let (mut harness, scope) = (Harness::new(seed, 3), topic("t"));
        let members = harness.closest_first(&scope);
        let (root, stand_in) = (members[0], members[1]);
        // A young member that hears of its own loss goes into grace, which would hide the race.
        harness.run_for(secs(10));
        harness.subscription(stand_in, &scope);
        harness.round_trip(root, &scope);
        // The root answers a repeated probe twice, and its pardon may then overtake its greeting.
        harness.set_conditions(NetworkConditions {
            repeat: 0.9,
            jitter: ms(3),
            ..NetworkConditions::PERFECT
        });
        harness.freeze(root);
        harness.sees(stand_in, root, PeerChange::Doomed);
        harness.run_for(ms(50));
        harness.thaw(root);
        let message = harness.publish(root, &scope, 8).unwrap();
        let receipt = harness.receipt(message);
        assert!(matches!(receipt, (Complete, 1) | (Incomplete, _)), "{receipt:?}");
        harness.lost_nothing();
    });
}

#[test]
fn guests_that_return_to_the_host_which_they_had_doomed_cost_no_receipt() {
    let (mut harness, scope) = (Harness::new(1, 1), topic("t"));
    let guest = harness.guest(SimNode(0));
    let subscription = harness.subscription(guest, &scope);
    harness.freeze(SimNode(0));
    harness.await_event(secs(5), TraceEvent::Detached(subscription));
    harness.thaw(SimNode(0));
    harness.await_event(secs(5), TraceEvent::Attached(subscription));
    harness.run_for(ms(20));
    assert_eq!(harness.round_trip(SimNode(0), &scope), (Complete, 1));
}

#[test]
fn a_node_counts_itself_for_what_only_its_slower_subscription_gets() {
    let (mut harness, scope) = (Harness::new(1, 3), topic("t"));
    let slow = harness.subscription(SimNode(1), &scope);
    harness.set_reading(slow, false);
    let filling = harness.publish(SimNode(0), &scope, 2 << 20).unwrap();
    assert_eq!(harness.receipt(filling), (Complete, 1));
    let mut waiting = Vec::new();
    // Each of these gets the message of its own time, ahead of the slow one.
    for _ in 0..3 {
        waiting.push(harness.publish(SimNode(0), &scope, 8).unwrap());
        harness.run_for(ms(100));
        let brief = harness.subscription(SimNode(1), &scope);
        waiting.push(harness.publish(SimNode(0), &scope, 8).unwrap());
        harness.run_for(ms(100));
        assert_eq!(harness.got(brief).len(), 1);
        harness.unsubscribe(brief);
    }
    harness.set_reading(slow, true);
    for message in waiting {
        assert_eq!(harness.receipt(message), (Complete, 1));
    }
    harness.lost_nothing();
}
