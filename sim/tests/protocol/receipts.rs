//! What receipts say.

use rootcast_engine::{Outcome::*, PeerChange, Scope, Settings};
use rootcast_sim::{Conditions, Latency, Matrix, Node, Seen};

use crate::stage::*;

#[test]
fn a_receipt_counts_nodes_exactly_even_under_loss() {
    let mut stage = Stage::new(1, 60);
    let scope = topic("t");
    let guest = stage.guest(Node(7));
    for node in (0..30).map(Node).chain([guest, guest]) {
        stage.reader(node, &scope);
    }
    stage.set_conditions(Conditions {
        loss: 0.05,
        repeat: 0.1,
        jitter: ms(5),
        ..Conditions::PERFECT
    });
    for publisher in [Node(0), Node(45), guest, stage.root_of(&scope).unwrap()] {
        assert_eq!(stage.round_trip(publisher, &scope), (Complete, 31));
    }
}

#[test]
fn a_publisher_that_had_no_subscriber_has_one_the_instant_that_subscribe_returns() {
    let mut stage = Stage::new(1, 40);
    stage.set_conditions(Conditions { loss: 0.05, jitter: ms(20), ..Conditions::PERFECT });
    for round in 0..100 {
        let (scope, publisher) = (topic(&format!("t{round}")), Node(round % 40));
        assert_eq!(stage.round_trip(publisher, &scope), (NoSubscribers, 0));
        stage.reader(Node(round * 7 % 39), &scope);
        assert_eq!(stage.round_trip(publisher, &scope), (Complete, 1));
    }
}

#[test]
fn a_message_that_a_crashed_subscriber_missed_is_incomplete_and_later_ones_are_not() {
    for is_root in [false, true] {
        let mut stage = Stage::new(1, 10);
        let scope = topic("t");
        let others = stage.others(&scope);
        let victim = if is_root { stage.root_of(&scope).unwrap() } else { others[0] };
        stage.reader(victim, &scope);
        stage.reader(others[1], &scope);
        assert_eq!(stage.round_trip(others[2], &scope), (Complete, 2));
        stage.crash(victim);
        assert_eq!(stage.round_trip(others[2], &scope), (Incomplete, 1));
        assert_eq!(stage.round_trip(others[2], &scope), (Complete, 1));
    }
}

#[test]
fn a_new_root_does_not_take_its_old_subtree_for_the_whole_tree() {
    for_seeds(10, |seed| {
        let mut stage = Stage::new(seed, 12);
        let scope = topic("t");
        let others = stage.others(&scope);
        let publisher = stage.guest(others[0]);
        let slow = stage.guest(stage.root_of(&scope).unwrap());
        others.iter().chain([&slow]).for_each(|node| _ = stage.reader(*node, &scope));
        stage.round_trip(publisher, &scope);
        stage.split(&[slow]);
        let message = stage.publish(publisher, &scope, 8).unwrap();
        stage.run_for(ms(20));
        let crashed_at = stage.now();
        let victim = stage.root_of(&scope).unwrap();
        stage.crash(victim);
        stage.receipt(message);
        assert!(stage.now() - crashed_at > stage.settings.grace);
    });
}

#[test]
fn a_root_that_restarts_at_once_does_not_say_that_there_are_no_subscribers() {
    for_seeds(12, |seed| {
        let mut stage = Stage::new(seed, [1, 8][seed as usize % 2]);
        let scope = topic("t");
        let root = stage.root_of(&scope).unwrap();
        let (publisher, subscriber) = (stage.guest(Node(0)), stage.guest(root));
        stage.reader(subscriber, &scope);
        stage.stream(publisher, &scope, ms(200));
        let join_list = if seed % 4 == 1 { stage.others(&scope) } else { vec![] };
        stage.restart(root, &join_list);
        stage.stream(publisher, &scope, secs(6));
        stage.lost_nothing();
        assert_eq!(stage.engine(publisher).unwrap().counters().no_subscribers, 0);
    });
}

#[test]
fn a_node_that_has_lost_all_its_peers_vouches_for_nothing_and_says_that_it_is_detached() {
    let mut stage = Stage::new(1, 4);
    let scope = topic("t");
    let guest = stage.guest(Node(1));
    for node in [Node(0), guest] {
        let reader = stage.reader(node, &scope);
        stage.split(&[node]);
        stage.run_for(secs(20));
        assert_eq!(stage.round_trip(node, &scope).0, Incomplete);
        assert_eq!(stage.news(reader), [Seen::Detached(reader)]);
        stage.heal();
        stage.run_for(secs(10));
        assert_eq!(stage.news(reader), [Seen::Detached(reader), Seen::Attached(reader)]);
    }
    stage.lost_nothing();
}

#[test]
fn a_node_that_starts_alone_answers_at_once() {
    let mut stage = Stage::new(1, 1);
    let (scope, start) = (topic("t"), stage.now());
    assert_eq!(stage.round_trip(Node(0), &scope), (NoSubscribers, 0));
    stage.reader(Node(0), &scope);
    assert_eq!(stage.round_trip(Node(0), &scope), (Complete, 1));
    assert_eq!(stage.now(), start);
}

#[test]
fn a_publisher_that_leaves_at_once_is_heard_and_leaves_no_gap() {
    let mut stage = Stage::new(1, 10);
    let scope = topic("t");
    let reader = stage.reader(Node(1), &scope);
    let publisher = stage.guest(Node(2));
    let message = stage.publish(publisher, &scope, 8).unwrap();
    stage.leave(publisher);
    stage.wait(ms(100), |it| it.engine(publisher).is_none());
    assert_eq!(stage.receipt(message), (Complete, 1));
    stage.run_for(secs(200));
    assert_eq!((stage.got(reader).len(), stage.news(reader)), (1, vec![]));
}

#[test]
fn what_a_crashed_root_missed_is_incomplete_though_the_publisher_hears_of_the_new_root_first() {
    for_seeds(8, |seed| {
        let mut stage = Stage::new(seed, 4);
        let scope = topic("t");
        stage.nodes().for_each(|node| _ = stage.reader(node, &scope));
        let (root, host) = (stage.root_of(&scope).unwrap(), stage.others(&scope)[0]);
        stage.settings.max_tries = 20;
        let patient = stage.guest(host);
        stage.stream(patient, &scope, ms(100));
        stage.crash(root);
        assert_eq!(stage.round_trip(patient, &scope), (Incomplete, 3));
    });
}

#[test]
fn a_lone_member_that_has_lost_its_only_guest_vouches_for_nothing_until_another_comes() {
    let mut stage = Stage::new(1, 1);
    let scope = topic("t");
    let guest = stage.guest(Node(0));
    stage.reader(Node(0), &scope);
    stage.crash(guest);
    stage.run_for(secs(6));
    assert_eq!(stage.round_trip(Node(0), &scope), (Incomplete, 1));
    stage.guest(Node(0));
    assert_eq!(stage.round_trip(Node(0), &scope), (Complete, 1));
}

#[test]
fn the_crashes_of_a_prefix_root_do_not_spoil_the_receipts_of_the_topics_under_it() {
    let mut stage = Stage::new(1, 8);
    let looping = stage.root_of(&Scope::Under("".into())).unwrap();
    let mut scopes = (0..).map(|index| topic(&format!("t{index}")));
    let scope = scopes.find(|scope| stage.root_of(scope) != Some(looping)).unwrap();
    let others = Vec::from_iter(stage.others(&scope).into_iter().filter(|node| *node != looping));
    stage.reader(others[0], &scope);
    stage.round_trip(others[1], &scope);
    for _ in 0..10 {
        stage.restart(looping, &[others[2]]);
        stage.stream(others[1], &scope, secs(2));
    }
    assert_eq!(stage.engine(others[1]).unwrap().counters().complete, 1001);
}

#[test]
fn a_restarted_relay_does_not_release_the_place_that_is_held_for_its_earlier_run() {
    let (mut stage, scope) =
        (Stage::with(1, 8, Settings { max_fan_out: 1, ..Settings::lan() }), topic("t"));
    let (root, mut others) = (stage.root_of(&scope).unwrap(), stage.others(&scope));
    others.sort_by_key(|node| scope.key().rank(stage.id(*node)));
    let (relay, orphan) = (others[0], others[1]);
    stage.reader(relay, &scope);
    stage.reader(orphan, &scope);
    assert_eq!(stage.parent(orphan, &scope), Some(relay));
    stage.round_trip(root, &scope);

    stage.freeze(orphan);
    stage.restart(relay, &[root]);
    let restarted = stage.now();
    let message = stage.publish(root, &scope, 8).unwrap();
    stage.wait(secs(2), |it| it.is_ready(relay));
    // Its first edge is given up before the parent's answer, and then once more for that answer.
    let fleeting = stage.subscribe(relay, &scope).unwrap();
    stage.run_for(ms(1) / 2);
    stage.unsubscribe(fleeting);
    assert_eq!(stage.receipt(message), (Incomplete, 0));
    assert!(stage.now() - restarted >= stage.settings.grace);
}

#[test]
fn a_node_that_gets_a_message_again_under_a_new_subscription_is_counted_once() {
    let (mut stage, scope) =
        (Stage::with(1, 4, Settings { max_fan_out: 2, ..Settings::lan() }), topic("t"));
    let (root, mut others) = (stage.root_of(&scope).unwrap(), stage.others(&scope));
    others.sort_by_key(|node| scope.key().rank(stage.id(*node)));
    let (slow, latecomer, fickle) = (others[0], others[1], others[2]);
    stage.reader(slow, &scope);
    let first = stage.reader(fickle, &scope);
    stage.round_trip(root, &scope);

    let round_trip = |from, to| ms(if [from, to] == [root.0, slow.0] { 80 } else { 2 });
    let latency = Latency::Measured(Matrix::from_fn(4, round_trip).into());
    stage.set_conditions(Conditions { latency, ..Conditions::PERFECT });
    let message = stage.publish(root, &scope, 8).unwrap();
    stage.run_for(ms(3));
    stage.unsubscribe(first);
    stage.run_for(ms(3));
    stage.subscribe(latecomer, &scope).unwrap();
    stage.run_for(ms(3));
    let second = stage.subscribe(fickle, &scope).unwrap();

    let receipt = stage.receipt(message);
    assert_eq!([first, second].map(|it| stage.got(it).last().map(|got| got.1)), [Some(message); 2]);
    assert_eq!(receipt, (Complete, 2));
}

#[test]
fn a_subscriber_that_stands_in_for_a_root_which_is_only_slow_keeps_its_place_there() {
    for_seeds(30, |seed| {
        let (mut stage, scope) = (Stage::new(seed, 3), topic("t"));
        let mut members = stage.members();
        members.sort_by_key(|node| scope.key().rank(stage.id(*node)));
        let (root, stand_in) = (members[0], members[1]);
        // A young member that hears of its own loss goes into grace, which would hide the race.
        stage.run_for(secs(10));
        stage.reader(stand_in, &scope);
        stage.round_trip(root, &scope);
        // The root answers a repeated probe twice, and its pardon may then overtake its greeting.
        stage.set_conditions(Conditions { repeat: 0.9, jitter: ms(3), ..Conditions::PERFECT });
        stage.freeze(root);
        stage.sees(stand_in, root, PeerChange::Doomed);
        stage.run_for(ms(50));
        stage.thaw(root);
        let message = stage.publish(root, &scope, 8).unwrap();
        let receipt = stage.receipt(message);
        assert!(matches!(receipt, (Complete, 1) | (Incomplete, _)), "{receipt:?}");
        stage.lost_nothing();
    });
}

#[test]
fn guests_that_return_to_the_host_which_they_had_doomed_cost_no_receipt() {
    let (mut stage, scope) = (Stage::new(1, 1), topic("t"));
    let guest = stage.guest(Node(0));
    let reader = stage.reader(guest, &scope);
    stage.freeze(Node(0));
    stage.wait_for(secs(5), |seen| (*seen == Seen::Detached(reader)).then_some(()));
    stage.thaw(Node(0));
    stage.wait_for(secs(5), |seen| (*seen == Seen::Attached(reader)).then_some(()));
    stage.run_for(ms(20));
    assert_eq!(stage.round_trip(Node(0), &scope), (Complete, 1));
}

#[test]
fn a_node_counts_itself_for_what_only_its_slower_subscription_gets() {
    let (mut stage, scope) = (Stage::new(1, 3), topic("t"));
    let slow = stage.reader(Node(1), &scope);
    stage.set_reading(slow, false);
    let filling = stage.publish(Node(0), &scope, 2 << 20).unwrap();
    assert_eq!(stage.receipt(filling), (Complete, 1));
    let mut waiting = Vec::new();
    // Each of these gets the message of its own time, ahead of the slow one.
    for _ in 0..3 {
        waiting.push(stage.publish(Node(0), &scope, 8).unwrap());
        stage.run_for(ms(100));
        let brief = stage.reader(Node(1), &scope);
        waiting.push(stage.publish(Node(0), &scope, 8).unwrap());
        stage.run_for(ms(100));
        assert_eq!(stage.got(brief).len(), 1);
        stage.unsubscribe(brief);
    }
    stage.set_reading(slow, true);
    for message in waiting {
        assert_eq!(stage.receipt(message), (Complete, 1));
    }
    stage.lost_nothing();
}
