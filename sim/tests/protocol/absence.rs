//! Subscribers that are out of touch: receipts name them, and they are told what they have missed.

use rootcast_engine::{
    IncompleteCause,
    ReceiptOutcome::{self, *},
    Scope,
};
use rootcast_sim::{SimNode, SimSubscription, TraceEvent};

use crate::harness::*;

/// A guest that publishes one message and leaves.
fn publish_once(harness: &mut Harness, host: SimNode, scope: &Scope) -> (SimNode, ReceiptOutcome) {
    let publisher = harness.guest(host);
    let (outcome, _) = harness.round_trip(publisher, scope);
    harness.leave(publisher);
    harness.wait(secs(1), |it| it.engine(publisher).is_none());
    (publisher, outcome)
}

fn gaps(harness: &Harness, subscription: SimSubscription) -> Vec<Option<SimNode>> {
    let publisher = |event| match event {
        TraceEvent::Gap(_, publisher, _) => Some(publisher),
        _ => None,
    };
    harness.notices(subscription).into_iter().filter_map(publisher).collect()
}

/// Runs a test with a subscriber that is the root, its heir, another member, and a guest. It is
/// also given a member that stays up.
fn for_each_subscriber(test: impl Fn(&mut Harness, &Scope, (SimNode, SimSubscription), SimNode)) {
    for_seeds(8, |seed| {
        let (mut harness, scope) = (Harness::new(seed, 5), topic("t"));
        let members = harness.closest_first(&scope);
        let node = match seed as usize % 4 {
            3 => harness.guest(members[3]),
            index => members[index],
        };
        let subscription = harness.subscription(node, &scope);
        harness.run_for(secs(10));
        test(&mut harness, &scope, (node, subscription), members[4]);
        harness.kept_promises();
    });
}

#[test]
fn a_paused_subscriber_is_named_in_the_receipt_and_gets_a_gap_when_it_wakes() {
    for is_alone in [false, true] {
        for_each_subscriber(|harness, scope, (node, subscription), other| {
            let awake = (!is_alone).then(|| harness.subscription(other, scope));
            harness.freeze(node);
            harness.run_for(secs(5));
            let (publisher, outcome) = publish_once(harness, other, scope);
            assert_eq!(outcome, Incomplete);
            assert_eq!(harness.last_cause(), Some(IncompleteCause::Unreachable(harness.id(node))));
            harness.run_for(secs(1));
            harness.thaw(node);
            harness.run_for(secs(1));
            assert_eq!(gaps(harness, subscription), [Some(publisher)]);
            assert!(awake.is_none_or(|awake| gaps(harness, awake).is_empty()));
        });
    }
}

#[test]
fn an_absent_subscriber_spoils_only_the_receipts_of_what_it_wants() {
    let (mut harness, wanted, other) = (Harness::new(1, 4), topic("a/x"), topic("a/y"));
    let (subscriber, publishers) = (harness.guest(SimNode(0)), [SimNode(1), SimNode(2)]);
    harness.subscription(subscriber, patterns("*/x"));
    harness.subscription(SimNode(3), patterns("*/*"));
    harness.crash(subscriber);
    for _ in 0..2 {
        let first = harness.publish(publishers[0], &wanted, 8).unwrap();
        assert_eq!(harness.round_trip(publishers[1], &other), (Complete, 1));
        assert_eq!(harness.receipt(first), (Incomplete, 1));
        assert_eq!(harness.round_trip(publishers[0], &other), (Complete, 1));
    }
}

#[test]
fn a_subscriber_that_was_killed_spoils_no_receipt_and_gets_its_gap() {
    for (is_alone, expected) in [(false, Complete), (true, NoSubscribers)] {
        for_each_subscriber(|harness, scope, (node, subscription), other| {
            if !is_alone {
                harness.subscription(other, scope);
            }
            harness.freeze(node);
            harness.run_for(secs(20));
            let (publisher, outcome) = publish_once(harness, other, scope);
            assert_eq!(outcome, expected);
            harness.run_for(secs(10));
            harness.thaw(node);
            harness.run_for(secs(20));
            assert_eq!(gaps(harness, subscription), [Some(publisher)]);
        });
    }
}

#[test]
fn a_subscriber_that_has_missed_nothing_gets_no_gap() {
    for_each_subscriber(|harness, scope, (node, subscription), other| {
        assert_eq!(publish_once(harness, other, scope).1, Complete);
        let staying = harness.guest(other);
        harness.round_trip(staying, scope);
        harness.freeze(node);
        harness.run_for(secs(30));
        harness.thaw(node);
        harness.run_for(secs(20));
        assert_eq!(gaps(harness, subscription), []);
        assert_eq!(harness.round_trip(staying, scope), (Complete, 1));
    });
}

#[test]
fn a_publisher_that_crashes_while_the_only_subscriber_is_away_leaves_a_gap() {
    for_each_subscriber(|harness, scope, (node, subscription), other| {
        harness.freeze(node);
        harness.run_for(secs(15));
        let publisher = harness.guest(other);
        assert_eq!(harness.round_trip(publisher, scope), (NoSubscribers, 0));
        harness.run_for(ms(10));
        harness.crash(publisher);
        harness.run_for(secs(10));
        harness.thaw(node);
        harness.run_for(secs(125));
        assert_eq!(gaps(harness, subscription), [Some(publisher)]);
    });
}

#[test]
fn a_publisher_that_crashes_just_before_its_root_leaves_is_remembered() {
    let (mut harness, scope) = (Harness::new(1, 5), topic("t"));
    let members = harness.closest_first(&scope);
    let subscriptions = [2, 3].map(|index| harness.subscription(members[index], &scope));
    harness.freeze(members[3]);
    harness.run_for(secs(15));
    let publisher = harness.guest(members[4]);
    assert_eq!(harness.round_trip(publisher, &scope), (Complete, 1));
    harness.crash(publisher);
    harness.leave(members[0]);
    harness.run_for(secs(5));
    harness.thaw(members[3]);
    harness.run_for(secs(125));
    assert_eq!(gaps(&harness, subscriptions[1]), [Some(publisher)]);
}

#[test]
fn more_departed_publishers_than_are_remembered_leave_a_gap_of_no_publisher_too() {
    let (mut harness, scope) = (Harness::new(1, 3), topic("t"));
    let subscriber = harness.guest(SimNode(0));
    let subscription = harness.subscription(subscriber, &scope);
    harness.subscription(SimNode(1), &scope);
    harness.freeze(subscriber);
    harness.run_for(secs(15));
    (0..70).for_each(|_| _ = publish_once(&mut harness, SimNode(1), &scope));
    harness.thaw(subscriber);
    harness.kept_promises();
    let gaps = gaps(&harness, subscription);
    assert_eq!((gaps[0], gaps.len()), (None, 1 + 64));
}

#[test]
fn records_follow_a_root_that_leaves_and_their_loss_with_one_that_crashes_is_a_gap() {
    for crashes in [false, true] {
        let (mut harness, scope) = (Harness::new(1, 5), topic("t"));
        let members = harness.closest_first(&scope);
        let subscription = harness.subscription(members[3], &scope);
        harness.freeze(members[3]);
        harness.run_for(secs(15));
        let (publisher, _) = publish_once(&mut harness, members[4], &scope);
        harness.run_for(secs(1));
        if crashes {
            harness.crash(members[0])
        } else {
            harness.leave(members[0])
        }
        harness.run_for(secs(10));
        harness.thaw(members[3]);
        harness.kept_promises();
        assert_eq!(gaps(&harness, subscription), [(!crashes).then_some(publisher)]);
    }
}

#[test]
fn a_later_loss_of_records_does_not_hide_one_during_the_absence() {
    let (mut harness, scope) = (Harness::new(1, 6), topic("t"));
    let members = harness.closest_first(&scope);
    let subscription = harness.subscription(members[4], &scope);
    harness.freeze(members[4]);
    harness.run_for(secs(15));
    publish_once(&mut harness, members[5], &scope);
    harness.run_for(secs(1));
    harness.crash(members[0]);
    harness.run_for(secs(10));
    harness.thaw(members[4]);
    harness.run_for(secs(6));
    harness.crash(members[1]);
    harness.run_for(secs(10));
    assert_eq!(gaps(&harness, subscription), [None]);
}

#[test]
fn records_that_are_lost_with_the_whole_cluster_leave_a_gap() {
    for (crashes, has_join_list) in [(false, false), (true, false), (true, true)] {
        let (mut harness, scope, member) = (Harness::new(1, 1), topic("t"), SimNode(0));
        let subscriber = harness.guest(member);
        let subscription = harness.subscription(subscriber, &scope);
        harness.freeze(subscriber);
        harness.run_for(secs(15));
        publish_once(&mut harness, member, &scope);
        if !crashes {
            harness.leave(member);
        }
        harness.run_for(secs(5));
        harness.restart(member, has_join_list.then_some(member).as_slice());
        harness.run_for(secs(20));
        harness.thaw(subscriber);
        harness.run_for(secs(20));
        assert_eq!(gaps(&harness, subscription), [None]);
    }
}

#[test]
fn many_publishers_that_depart_at_once_are_no_gap_to_a_subscriber_that_is_there() {
    let (mut harness, scope) = (Harness::new(1, 2), topic("t"));
    let subscriber = harness.guest(SimNode(0));
    let subscription = harness.subscription(subscriber, &scope);
    let publishers = Vec::from_iter((0..100).map(|_| harness.guest(SimNode(1))));
    publishers.iter().for_each(|node| _ = harness.round_trip(*node, &scope));
    publishers.iter().for_each(|node| harness.leave(*node));
    harness.run_for(secs(2));
    assert_eq!((harness.got(subscription).len(), gaps(&harness, subscription)), (100, vec![]));
}

#[test]
fn a_root_that_leaves_while_a_subscriber_is_absent_causes_no_gap() {
    let (mut harness, scope) = (Harness::new(1, 5), topic("t"));
    let members = harness.closest_first(&scope);
    let subscription = harness.subscription(members[3], &scope);
    assert_eq!(harness.round_trip(members[4], &scope), (Complete, 1));
    harness.freeze(members[3]);
    assert_eq!(harness.round_trip(members[4], &scope), (Incomplete, 0));
    harness.leave(members[0]);
    harness.run_for(secs(10));
    harness.thaw(members[3]);
    harness.run_for(secs(20));
    assert_eq!((harness.got(subscription).len(), gaps(&harness, subscription)), (2, vec![]));
}

#[test]
fn many_changes_of_root_are_no_gap_to_a_subscriber_that_is_there() {
    let (mut harness, scope) = (Harness::new(1, 14), topic("t"));
    let members = harness.closest_first(&scope);
    let subscription = harness.subscription(members[13], &scope);
    for root in &members[..12] {
        assert_eq!(publish_once(&mut harness, members[12], &scope).1, Complete);
        harness.run_for(secs(20));
        harness.leave(*root);
        harness.run_for(secs(1));
    }
    assert_eq!(gaps(&harness, subscription), []);
}

#[test]
fn each_side_of_a_split_is_told_of_the_publishers_that_came_and_went_on_the_other() {
    for length in [secs(5), secs(30), secs(300)] {
        for_seeds(4, |seed| {
            let (mut harness, scope) = (Harness::new(seed, 8), topic("t"));
            let sides = [SimNode(0), SimNode(4)];
            let subscriptions = sides.map(|node| harness.subscription(node, &scope));
            let publishers = sides.map(|node| harness.guest(node));
            harness.split(&[0, 1, 2, 3, publishers[0].0].map(SimNode));
            harness.run_for(length.min(secs(15)) - secs(4));
            publishers.iter().for_each(|node| _ = harness.publish(*node, &scope, 8).unwrap());
            publishers.iter().for_each(|node| harness.leave(*node));
            harness.wait(secs(12), |it| publishers.iter().all(|node| it.engine(*node).is_none()));
            harness.run_for(length.saturating_sub(secs(15)));
            harness.heal_last_cut();
            harness.run_for(secs(40));
            harness.kept_promises();
            for (subscription, missed) in subscriptions.into_iter().zip([1, 0]) {
                let named = (length < secs(120)).then_some(publishers[missed]);
                assert_eq!(gaps(&harness, subscription), [named]);
            }
        });
    }
}

#[test]
fn a_publisher_that_had_no_subscribers_and_crashes_in_a_split_leaves_a_gap_on_the_other_side() {
    let (mut harness, scope) = (Harness::new(1, 6), topic("t"));
    let members = harness.closest_first(&scope);
    let publisher = harness.guest(members[1]);
    harness.split(&[members[0], members[1], members[2], publisher]);
    harness.run_for(secs(15));
    assert_eq!(harness.round_trip(publisher, &scope), (NoSubscribers, 0));
    let subscription = harness.subscription(members[4], &scope);
    assert_eq!(harness.round_trip(publisher, &scope), (NoSubscribers, 0));
    harness.crash(publisher);
    harness.run_for(secs(15));
    harness.heal_last_cut();
    harness.run_for(secs(130));
    assert_eq!(gaps(&harness, subscription), [Some(publisher)]);
    harness.kept_promises();
}

#[test]
fn a_member_that_wakes_beside_a_crashed_root_does_not_detach_the_tree() {
    for_seeds(8, |seed| {
        let (mut harness, scope) = (Harness::new(seed, 5), topic("t"));
        let members = harness.closest_first(&scope);
        let subscription = harness.subscription(members[3], &scope);
        harness.freeze(members[1]);
        harness.run_for(secs(1));
        harness.crash(members[0]);
        harness.run_for(secs(70));
        harness.thaw(members[1]);
        harness.run_for(secs(20));
        assert_eq!(harness.notices(subscription), []);
        harness.kept_promises();
    });
}

#[test]
fn a_publisher_that_gives_up_in_the_middle_of_its_flow_leaves_a_gap_at_once() {
    let (mut harness, scope) = (Harness::with(1, 4, small()), topic("t"));
    let (publisher, subscription) =
        (harness.guest(SimNode(0)), harness.subscription(SimNode(1), &scope));
    harness.set_reading(subscription, false);
    harness.flood(publisher, &scope, ms(200));
    harness.call(publisher, |engine, now| engine.leave(now, ms(0)));
    harness.run_for(ms(100));
    harness.set_reading(subscription, true);
    harness.run_for(ms(100));
    assert_eq!(gaps(&harness, subscription), [Some(publisher)]);
    assert_eq!(harness.last_cause(), Some(IncompleteCause::PublisherLeft));
}

#[test]
fn a_member_that_has_lost_its_only_fellow_is_in_doubt_for_the_retention_age() {
    let (mut harness, scope) = (Harness::new(1, 2), topic("t"));
    let publisher = harness.guest(SimNode(0));
    harness.crash(SimNode(1));
    for pause in [secs(15), secs(100)] {
        harness.run_for(pause);
        assert_eq!(harness.round_trip(publisher, &scope), (Incomplete, 0));
        assert_eq!(harness.last_cause(), Some(IncompleteCause::CutOff));
    }
    harness.run_for(secs(10));
    assert_eq!(harness.round_trip(publisher, &scope), (NoSubscribers, 0));
}

#[test]
fn members_that_leave_in_order_cause_no_doubt() {
    for_seeds(4, |seed| {
        let (mut harness, scope) = (Harness::new(seed, 6), topic("t"));
        let publisher = harness.guest(SimNode(0));
        (1..6).for_each(|node| harness.leave(SimNode(node)));
        harness.run_for(secs(1));
        assert_eq!(harness.round_trip(publisher, &scope), (NoSubscribers, 0));
    });
}

#[test]
fn a_founder_that_restarts_does_not_say_that_there_are_no_subscribers() {
    for_seeds(8, |seed| {
        let (mut harness, scope) = (Harness::new(seed, 4), topic("t"));
        harness.subscription(SimNode(2), &scope);
        harness.run_for(secs(10) + ms(seed * 100));
        harness.restart(SimNode(0), &[]);
        let publisher = harness.guest(SimNode(0));
        let receipt = harness.round_trip(publisher, &scope);
        assert!(matches!(receipt, (Complete, 1) | (Incomplete, _)), "{receipt:?}");
        harness.run_for(secs(5));
        assert_eq!(harness.round_trip(publisher, &scope), (Complete, 1));
    });
}

#[test]
fn a_founder_that_restarts_beside_a_paused_root_does_not_say_that_there_are_no_subscribers() {
    for_seeds(4, |seed| {
        let (mut harness, scope) = (Harness::new(seed, 5), topic("t"));
        let members = harness.closest_first(&scope);
        harness.subscription(members[0], &scope);
        harness.round_trip(members[2], &scope);
        harness.freeze(members[0]);
        harness.run_for(ms(50));
        harness.restart(members[1], &[]);
        harness.run_for(secs(5));
        assert_eq!(harness.round_trip(members[2], &scope), (Incomplete, 0));
    });
}

#[test]
fn a_founder_that_restarts_beside_its_paused_heir_does_not_forget_that_it_subscribes() {
    for_seeds(4, |seed| {
        let (mut harness, scope) = (Harness::new(seed, 5), topic("t"));
        let members = harness.closest_first(&scope);
        harness.subscription(members[1], &scope);
        harness.subscription(members[3], &scope);
        harness.round_trip(members[2], &scope);
        harness.freeze(members[1]);
        harness.run_for(ms(100));
        harness.restart(members[0], &[]);
        harness.run_for(secs(5));
        assert_eq!(harness.round_trip(members[2], &scope), (Incomplete, 1));
    });
}

#[test]
fn a_subscription_at_a_restarted_founder_is_in_force_only_once_its_cluster_knows_of_it() {
    for_seeds(8, |seed| {
        let (mut harness, scope) = (Harness::new(seed, 4), topic("t"));
        let members = harness.closest_first(&scope);
        assert_eq!(harness.round_trip(members[1], &scope), (NoSubscribers, 0));
        harness.restart(members[3], &[]);
        harness.subscription(members[3], &scope);
        assert_eq!(harness.round_trip(members[1], &scope), (Complete, 1));
    });
}

#[test]
fn a_publisher_that_sleeps_through_its_leave_leaves_the_message_or_a_gap() {
    for_seeds(4, |seed| {
        let (mut harness, scope) = (Harness::new(seed, 4), topic("t"));
        let subscription = harness.subscription(SimNode(1), &scope);
        let publisher = harness.guest(SimNode(2));
        harness.publish(publisher, &scope, 8).unwrap();
        harness.leave(publisher);
        harness.freeze(publisher);
        harness.run_for(secs(40));
        harness.drop_waiting_frames(publisher);
        harness.thaw(publisher);
        harness.run_for(secs(5));
        assert_eq!(harness.got(subscription).len() + gaps(&harness, subscription).len(), 1);
    });
}

#[test]
fn a_member_with_no_peer_left_doubts_its_own_messages_only_for_the_retention_age() {
    let (mut harness, scope) = (Harness::new(1, 2), topic("t"));
    harness.crash(SimNode(1));
    harness.run_for(secs(100));
    assert_eq!(harness.round_trip(SimNode(0), &scope), (Incomplete, 0));
    harness.run_for(secs(25));
    assert_eq!(harness.round_trip(SimNode(0), &scope), (NoSubscribers, 0));
}

#[test]
fn a_root_that_is_lost_with_its_heir_leaves_receipts_incomplete_until_the_kill_time() {
    let (mut harness, scope) = (Harness::new(1, 8), topic("t"));
    let members = harness.closest_first(&scope);
    harness.subscription(members[5], &scope);
    assert_eq!(harness.round_trip(members[6], &scope), (Complete, 1));
    members[..2].iter().for_each(|node| harness.crash(*node));
    assert_eq!(harness.round_trip(members[6], &scope), (Incomplete, 1));
    assert_eq!(harness.last_cause(), Some(IncompleteCause::RootChanged));
    harness.run_for(secs(7));
    assert_eq!(harness.round_trip(members[6], &scope), (Complete, 1));
}

#[test]
fn the_last_of_three_members_passes_its_doubt_on_to_a_joiner() {
    for_seeds(4, |seed| {
        let (mut harness, scope) = (Harness::new(seed, 3), topic("t"));
        let members = harness.closest_first(&scope);
        harness.subscription(members[0], &scope);
        harness.run_for(secs(10));
        harness.crash(members[1]);
        harness.split(&members[..1]);
        harness.run_for(secs(2));
        harness.restart(members[1], &members[2..]);
        harness.run_for(secs(4));
        assert_eq!(harness.round_trip(members[2], &scope), (Incomplete, 0));
    });
}

#[test]
fn a_root_that_has_just_woken_remembers_a_subscriber_that_is_lost_afterwards() {
    let (mut harness, scope) = (Harness::new(1, 4), topic("t"));
    let members = harness.closest_first(&scope);
    harness.subscription(members[2], &scope);
    harness.freeze(members[0]);
    harness.run_for(secs(15));
    harness.thaw(members[0]);
    harness.run_for(ms(300));
    harness.freeze(members[2]);
    harness.run_for(secs(6));
    assert_eq!(harness.round_trip(members[3], &scope), (Incomplete, 0));
}

#[test]
fn a_publisher_that_was_paused_does_not_act_on_its_old_notice() {
    let (mut harness, scope) = (Harness::new(1, 4), topic("t"));
    let publisher = harness.guest(SimNode(0));
    assert_eq!(harness.round_trip(publisher, &scope), (NoSubscribers, 0));
    harness.freeze(publisher);
    harness.subscription(SimNode(1), &scope);
    harness.thaw(publisher);
    assert_eq!(harness.round_trip(publisher, &scope), (Complete, 1));
}
