//! Queue groups: each message goes to one worker, and to another if that one is lost.

use std::time::Duration;

use rootcast_engine::{ReceiptOutcome::*, Refusal, Role, Settings};
use rootcast_sim::{SimMessage, SimNode, SimSubscription, SubscriptionSpec, TraceEvent, WorkItem};

use crate::harness::*;

fn worker(group: &str, task_duration: Duration) -> SubscriptionSpec {
    SubscriptionSpec { task_duration, ..Role::Worker { group: group.into() }.into() }
}

fn publish(harness: &mut Harness, count: usize) -> Vec<SimMessage> {
    (0..count).map(|_| harness.publish(SimNode(0), &topic("t"), 8).unwrap()).collect()
}

fn workers<const N: usize>(harness: &mut Harness, task_duration: Duration) -> [SimSubscription; N] {
    std::array::from_fn(|index| {
        harness.subscription_with(SimNode(index + 1), topic("t"), worker("g", task_duration))
    })
}

#[test]
fn messages_are_spread_evenly_over_each_group_and_counted_once_for_it() {
    let mut harness = Harness::new(1, 8);
    let group = workers::<3>(&mut harness, ms(1));
    let other = harness.subscription_with(SimNode(4), patterns("*"), worker("h", ms(1)));
    harness.subscription(SimNode(5), topic("t"));
    for message in publish(&mut harness, 90) {
        assert_eq!(harness.receipt(message), (Complete, 3));
    }
    assert_eq!(group.map(|it| harness.taken(it).len()), [30; 3]);
    assert_eq!(harness.taken(other).len(), 90);
    harness.lost_nothing();
}

#[test]
fn only_the_workers_whose_filters_pass_a_message_share_it() {
    let (mut harness, scope) = (Harness::new(1, 4), topic("t"));
    let [one, two] = [1, 2].map(|subject| {
        let spec = SubscriptionSpec { filter: only([subject]), ..worker("g", ms(1)) };
        harness.subscription_with(SimNode(subject as usize), &scope, spec)
    });
    let sent = [1, 1, 2, 3].map(|subject| harness.publish_about(SimNode(0), &scope, subject));
    assert_eq!(sent.map(|it| harness.receipt(it)), [1, 1, 1, 0].map(|count| (Complete, count)));
    assert_eq!([one, two].map(|it| harness.taken(it).len()), [2, 1]);
    harness.kept_promises();
}

#[test]
fn what_a_lost_worker_had_not_confirmed_goes_to_another_as_redelivered() {
    for_seeds(8, |seed| {
        let mut harness = Harness::new(seed, 6);
        let [lost, successor] = workers(&mut harness, secs(1));
        let sent = publish(&mut harness, 10);
        harness.run_for(ms(500));
        harness.crash(SimNode(1));
        sent.into_iter().for_each(|message| assert_eq!(harness.receipt(message), (Complete, 1)));
        let again = Vec::from_iter(harness.taken(lost).into_iter().map(|(work, _)| (work, true)));
        assert_eq!((again.len(), &harness.taken(successor)[5..]), (5, &again[..]));
        harness.kept_promises();
    });
}

#[test]
fn a_message_that_every_worker_fails_at_is_incomplete() {
    let mut harness = Harness::new(1, 4);
    let spec = SubscriptionSpec { fails: true, ..worker("g", ms(1)) };
    let group =
        [1, 2].map(|node| harness.subscription_with(SimNode(node), topic("t"), spec.clone()));
    assert_eq!(harness.round_trip(SimNode(0), &topic("t")), (Incomplete, 0));
    let mut taken = group.map(|it| harness.taken(it)).concat();
    taken.sort_unstable();
    assert_eq!(taken, [false, true].map(|is_again| (WorkItem::Message(SimMessage(0)), is_again)));
}

#[test]
fn the_only_worker_may_retry_a_message_until_it_has_failed_eight_times() {
    let mut harness = Harness::new(1, 4);
    let spec = SubscriptionSpec { fails: true, retries: true, ..worker("g", ms(1)) };
    let only = harness.subscription_with(SimNode(1), topic("t"), spec);
    assert_eq!(harness.round_trip(SimNode(0), &topic("t")), (Incomplete, 0));
    let tries = (0..8).map(|count| (WorkItem::Message(SimMessage(0)), count > 0));
    assert_eq!(harness.taken(only), Vec::from_iter(tries));
}

#[test]
fn a_worker_that_retries_does_not_get_a_message_again_while_another_has_not_tried() {
    let mut harness = Harness::new(1, 4);
    let spec = SubscriptionSpec { fails: true, retries: true, ..worker("g", ms(1)) };
    let failing = harness.subscription_with(SimNode(1), topic("t"), spec);
    harness.subscription_with(SimNode(2), topic("t"), worker("g", ms(1)));
    for message in publish(&mut harness, 40) {
        assert_eq!(harness.receipt(message), (Complete, 1));
    }
    assert!(!harness.taken(failing).is_empty());
    harness.kept_promises();
}

#[test]
fn what_a_worker_has_not_taken_when_it_stalls_or_ends_goes_to_another_unmarked() {
    for has_ended in [false, true] {
        let mut harness = Harness::new(1, 4);
        let [idle, busy] = workers(&mut harness, ms(1));
        harness.set_reading(idle, false);
        let sent = publish(&mut harness, 10);
        harness.run_for(ms(100));
        if has_ended {
            harness.unsubscribe(idle);
        }
        sent.into_iter().for_each(|message| assert_eq!(harness.receipt(message), (Complete, 1)));
        assert_eq!(harness.taken(busy).iter().filter(|(_, is_again)| !is_again).count(), 10);
    }
}

#[test]
fn a_publisher_that_leaves_at_once_still_has_its_messages_worked_on() {
    let mut harness = Harness::new(1, 4);
    workers::<2>(&mut harness, ms(100));
    let sent = publish(&mut harness, 10);
    harness.leave(SimNode(0));
    sent.into_iter().for_each(|message| assert_eq!(harness.receipt(message), (Complete, 1)));
    harness.kept_promises();
}

#[test]
fn slow_workers_set_their_publishers_pace() {
    let mut harness = Harness::with(1, 4, Settings { max_in_flight: 2, ..small() });
    workers::<1>(&mut harness, ms(100));
    assert!(harness.flood(SimNode(0), &topic("t"), secs(2)) >= ms(50));
    assert_eq!(harness.publish(SimNode(0), &topic("t"), 8192), Err(Refusal::Full));
    let findings = harness.kept_promises();
    assert!(findings.messages.len() < 100, "{}", findings.messages.len());
}

#[test]
fn a_message_reaches_its_group_though_the_root_is_lost_before_its_receipt() {
    for_seeds(20, |seed| {
        let mut harness = Harness::with(seed, 6, Settings { queue_bytes: 1, ..Settings::lan() });
        let scope = topic("t");
        let [publisher, other] = [0, 1].map(|index| harness.others(&scope)[index]);
        let member = harness.subscription_with(other, &scope, worker("g", ms(1)));
        let slow = harness.subscription(publisher, &scope);
        harness.set_reading(slow, false);
        harness.round_trip(publisher, &scope);
        let message = harness.publish(publisher, &scope, 8).unwrap();
        harness.run_for(ms(100));
        let root = harness.root_of(&scope).unwrap();
        harness.crash(root);
        harness.wait(secs(5), |it| it.parent(publisher, &scope) != Some(root));
        harness.set_reading(slow, true);
        harness.receipt(message);
        assert_eq!(harness.taken(member).last(), Some(&(WorkItem::Message(message), false)));
    });
}

#[test]
fn a_crashed_guests_work_is_given_out_again_well_before_it_is_killed() {
    for_seeds(16, |seed| {
        let (mut harness, scope) = (Harness::new(seed, 3), topic("t"));
        let lost = harness.guest(SimNode(seed as usize % 3));
        harness.subscription_with(lost, &scope, worker("g", secs(100)));
        let message = harness.publish(SimNode(0), &scope, KIB).unwrap();
        harness.run_for(ms(100));
        harness.subscription_with(SimNode(1), &scope, worker("g", ms(1)));
        let crashed_at = harness.now();
        harness.crash(lost);
        assert_eq!(harness.receipt(message), (Complete, 1));
        assert!(harness.now() - crashed_at < secs(7), "{:?}", harness.now() - crashed_at);
    });
}

#[test]
fn a_backlog_that_moves_outlasts_the_retention_age() {
    let mut harness = Harness::new(1, 3);
    workers::<1>(&mut harness, secs(1));
    let sent = publish(&mut harness, 200);
    harness.run_for(secs(200));
    sent.into_iter().for_each(|message| assert_eq!(harness.receipt(message), (Complete, 1)));
}

#[test]
fn a_stalled_group_holds_its_publisher_for_the_stall_timeout_and_is_not_sent_all_again() {
    let (mut harness, scope) = (Harness::with(1, 4, Settings::lan()), topic("t"));
    let [stalled] = workers(&mut harness, ms(1));
    harness.set_reading(stalled, false);
    let fill = |_| {
        harness.run_for(ms(10));
        harness.publish(SimNode(0), &scope, 1 << 20).ok()
    };
    let sent = Vec::from_iter((0..100).map_while(fill));
    assert!(sent.len() < 40);
    harness.run_for(secs(6));
    harness.publish(SimNode(0), &topic("other"), 8).unwrap();
    let is_shed = |event: &TraceEvent| matches!(event, TraceEvent::Receipt(_, Incomplete, 0));
    assert!(harness.trace().iter().any(|record| is_shed(&record.event)));

    harness.tap();
    harness.run_for(secs(10));
    assert!(harness.wire_bytes() < 16 << 20);
    harness.set_reading(stalled, true);
    assert_eq!(harness.receipt(sent[sent.len() - 1]), (Complete, 1));
}

#[test]
fn a_crashed_worker_neither_delays_nor_spoils_what_the_others_do() {
    for_seeds(8, |seed| {
        let (mut harness, scope) = (Harness::new(seed, 3), topic("t"));
        let lost = harness.guest(SimNode(1));
        harness.subscription_with(lost, &scope, worker("g", ms(1)));
        workers::<2>(&mut harness, ms(1));
        let plain = harness.subscription(SimNode(2), &scope);
        harness.crash(lost);
        let sent = publish(&mut harness, 9);
        harness.run_for(secs(2));
        assert_eq!(harness.got(plain).len(), 9);
        sent.into_iter().for_each(|message| assert_eq!(harness.receipt(message), (Complete, 2)));
        harness.kept_promises();
    });
}

#[test]
fn the_topics_of_one_group_share_neither_their_turns_nor_their_waits() {
    let mut harness = Harness::new(1, 3);
    let scopes = ["a", "b", "slow"].map(topic);
    let [a, b] = [0, 1].map(|it| {
        [1, 2].map(|node| harness.subscription_with(SimNode(node), &scopes[it], worker("g", ms(1))))
    });
    harness.subscription_with(SimNode(1), &scopes[2], worker("g", secs(4)));
    (0..100).for_each(|_| _ = harness.publish(SimNode(0), &scopes[2], 8));
    let began = harness.now();
    for scope in scopes[..2].iter().cycle().take(40) {
        assert_eq!(harness.round_trip(SimNode(0), scope), (Complete, 1));
    }
    assert!(harness.now() - began < secs(2));
    assert_eq!([a, b].map(|pair| pair.map(|it| harness.taken(it).len())), [[10; 2]; 2]);
}

#[test]
fn what_waits_at_a_slow_worker_moves_to_an_idle_one() {
    let mut harness = Harness::new(1, 3);
    let [slow, quick] = workers(&mut harness, ms(1));
    harness.set_reading(slow, false);
    let sent = publish(&mut harness, 60);
    harness.run_for(secs(4));
    harness.set_reading(slow, true);
    sent.into_iter().for_each(|message| assert_eq!(harness.receipt(message), (Complete, 1)));
    assert!(harness.taken(slow).len() <= 4 && harness.taken(quick).iter().all(|it| !it.1));
    harness.kept_promises();
}

#[test]
fn separate_publishers_jobs_go_to_an_idle_worker_and_not_behind_a_long_job() {
    for_seeds(4, |seed| {
        let (mut harness, scope) = (Harness::new(seed, 12), topic("t"));
        let occupied = harness.subscription_with(SimNode(9), &scope, worker("g", secs(6)));
        let long = harness.publish(SimNode(0), &scope, 8).unwrap();
        harness.run_for(ms(100));
        harness.set_reading(occupied, false);
        for node in [10, 11].map(SimNode) {
            harness.subscription_with(node, &scope, worker("g", ms(1)));
        }
        for publisher in (1..9).map(SimNode) {
            let began = harness.now();
            assert_eq!(harness.round_trip(publisher, &scope), (Complete, 1));
            assert!(harness.now() - began < ms(150), "{:?}", harness.now() - began);
        }
        assert_eq!(harness.taken(occupied), [(WorkItem::Message(long), false)]);
        harness.set_reading(occupied, true);
        harness.kept_promises();
    });
}

#[test]
fn a_lone_job_that_found_every_worker_occupied_moves_to_the_first_that_falls_idle() {
    for first in 0..3 {
        let mut harness = Harness::new(1, 4);
        let group = workers::<3>(&mut harness, ms(1));
        group.into_iter().for_each(|worker| harness.set_reading(worker, false));
        let message = publish(&mut harness, 1)[0];
        harness.run_for(ms(500));
        harness.set_reading(group[first], true);
        let began = harness.now();
        assert_eq!(harness.receipt(message), (Complete, 1));
        assert!(harness.now() - began < secs(2), "{:?}", harness.now() - began);
        assert_eq!(harness.taken(group[first]), [(WorkItem::Message(message), false)]);
    }
}
