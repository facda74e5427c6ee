//! Queue groups: each message goes to one worker, and to another if that one is lost.

use std::time::Duration;

use rootcast_engine::{Outcome::*, Refusal, Role, Settings};
use rootcast_sim::{Choice, Message, Node, Reader, Seen, Work};

use crate::stage::*;

fn worker(group: &str, effort: Duration) -> Choice {
    Choice { effort, ..Role::Worker { group: group.into() }.into() }
}

fn publish(stage: &mut Stage, count: usize) -> Vec<Message> {
    (0..count).map(|_| stage.publish(Node(0), &topic("t"), 8).unwrap()).collect()
}

fn workers<const N: usize>(stage: &mut Stage, effort: Duration) -> [Reader; N] {
    std::array::from_fn(|index| stage.choosy(Node(index + 1), topic("t"), worker("g", effort)))
}

#[test]
fn messages_are_spread_evenly_over_each_group_and_counted_once_for_it() {
    let mut stage = Stage::new(1, 8);
    let group = workers::<3>(&mut stage, ms(1));
    let other = stage.choosy(Node(4), patterns("*"), worker("h", ms(1)));
    stage.reader(Node(5), topic("t"));
    for message in publish(&mut stage, 90) {
        assert_eq!(stage.receipt(message), (Complete, 3));
    }
    assert_eq!(group.map(|it| stage.taken(it).len()), [30; 3]);
    assert_eq!(stage.taken(other).len(), 90);
    stage.lost_nothing();
}

#[test]
fn only_the_workers_whose_filters_pass_a_message_share_it() {
    let (mut stage, scope) = (Stage::new(1, 4), topic("t"));
    let [one, two] = [1, 2].map(|subject| {
        let choice = Choice { filter: only([subject]), ..worker("g", ms(1)) };
        stage.choosy(Node(subject as usize), &scope, choice)
    });
    let sent = [1, 1, 2, 3].map(|subject| stage.post_about(Node(0), &scope, subject));
    assert_eq!(sent.map(|it| stage.receipt(it)), [1, 1, 1, 0].map(|count| (Complete, count)));
    assert_eq!([one, two].map(|it| stage.taken(it).len()), [2, 1]);
    stage.kept_promises();
}

#[test]
fn what_a_lost_worker_had_not_confirmed_goes_to_another_as_redelivered() {
    for_seeds(8, |seed| {
        let mut stage = Stage::new(seed, 6);
        let [lost, heir] = workers(&mut stage, secs(1));
        let sent = publish(&mut stage, 10);
        stage.run_for(ms(500));
        stage.crash(Node(1));
        sent.into_iter().for_each(|message| assert_eq!(stage.receipt(message), (Complete, 1)));
        let again = Vec::from_iter(stage.taken(lost).into_iter().map(|(work, _)| (work, true)));
        assert_eq!((again.len(), &stage.taken(heir)[5..]), (5, &again[..]));
        stage.kept_promises();
    });
}

#[test]
fn a_message_that_every_worker_fails_at_is_incomplete() {
    let mut stage = Stage::new(1, 4);
    let choice = Choice { fails: true, ..worker("g", ms(1)) };
    let group = [1, 2].map(|node| stage.choosy(Node(node), topic("t"), choice.clone()));
    assert_eq!(stage.round_trip(Node(0), &topic("t")), (Incomplete, 0));
    let mut taken = group.map(|it| stage.taken(it)).concat();
    taken.sort_unstable();
    assert_eq!(taken, [false, true].map(|is_again| (Work::Message(Message(0)), is_again)));
}

#[test]
fn the_only_worker_may_retry_a_message_until_it_has_failed_eight_times() {
    let mut stage = Stage::new(1, 4);
    let choice = Choice { fails: true, retries: true, ..worker("g", ms(1)) };
    let only = stage.choosy(Node(1), topic("t"), choice);
    assert_eq!(stage.round_trip(Node(0), &topic("t")), (Incomplete, 0));
    let tries = (0..8).map(|count| (Work::Message(Message(0)), count > 0));
    assert_eq!(stage.taken(only), Vec::from_iter(tries));
}

#[test]
fn a_worker_that_retries_does_not_get_a_message_again_while_another_has_not_tried() {
    let mut stage = Stage::new(1, 4);
    let choice = Choice { fails: true, retries: true, ..worker("g", ms(1)) };
    let failing = stage.choosy(Node(1), topic("t"), choice);
    stage.choosy(Node(2), topic("t"), worker("g", ms(1)));
    for message in publish(&mut stage, 40) {
        assert_eq!(stage.receipt(message), (Complete, 1));
    }
    assert!(!stage.taken(failing).is_empty());
    stage.kept_promises();
}

#[test]
fn what_a_worker_has_not_taken_when_it_stalls_or_ends_goes_to_another_unmarked() {
    for has_ended in [false, true] {
        let mut stage = Stage::new(1, 4);
        let [idle, busy] = workers(&mut stage, ms(1));
        stage.set_reading(idle, false);
        let sent = publish(&mut stage, 10);
        stage.run_for(ms(100));
        if has_ended {
            stage.unsubscribe(idle);
        }
        sent.into_iter().for_each(|message| assert_eq!(stage.receipt(message), (Complete, 1)));
        assert_eq!(stage.taken(busy).iter().filter(|(_, is_again)| !is_again).count(), 10);
    }
}

#[test]
fn a_publisher_that_leaves_at_once_still_has_its_messages_worked_on() {
    let mut stage = Stage::new(1, 4);
    workers::<2>(&mut stage, ms(100));
    let sent = publish(&mut stage, 10);
    stage.leave(Node(0));
    sent.into_iter().for_each(|message| assert_eq!(stage.receipt(message), (Complete, 1)));
    stage.kept_promises();
}

#[test]
fn slow_workers_set_their_publishers_pace() {
    let mut stage = Stage::with(1, 4, Settings { max_in_flight: 2, ..small() });
    workers::<1>(&mut stage, ms(100));
    assert!(stage.flood(Node(0), &topic("t"), secs(2)) >= ms(50));
    assert_eq!(stage.publish(Node(0), &topic("t"), 8192), Err(Refusal::Full));
    let findings = stage.kept_promises();
    assert!(findings.messages.len() < 100, "{}", findings.messages.len());
}

#[test]
fn a_message_reaches_its_group_though_the_root_is_lost_before_its_receipt() {
    for_seeds(20, |seed| {
        let mut stage = Stage::with(seed, 6, Settings { queue_bytes: 1, ..Settings::lan() });
        let scope = topic("t");
        let [publisher, other] = [0, 1].map(|index| stage.others(&scope)[index]);
        let member = stage.choosy(other, &scope, worker("g", ms(1)));
        let slow = stage.reader(publisher, &scope);
        stage.set_reading(slow, false);
        stage.round_trip(publisher, &scope);
        let message = stage.publish(publisher, &scope, 8).unwrap();
        stage.run_for(ms(100));
        let root = stage.root_of(&scope).unwrap();
        stage.crash(root);
        stage.wait(secs(5), |it| it.parent(publisher, &scope) != Some(root));
        stage.set_reading(slow, true);
        stage.receipt(message);
        assert_eq!(stage.taken(member).last(), Some(&(Work::Message(message), false)));
    });
}

#[test]
fn a_crashed_guests_work_is_given_out_again_well_before_it_is_killed() {
    for_seeds(16, |seed| {
        let (mut stage, scope) = (Stage::new(seed, 3), topic("t"));
        let lost = stage.guest(Node(seed as usize % 3));
        stage.choosy(lost, &scope, worker("g", secs(100)));
        let message = stage.publish(Node(0), &scope, KIB).unwrap();
        stage.run_for(ms(100));
        stage.choosy(Node(1), &scope, worker("g", ms(1)));
        let crashed_at = stage.now();
        stage.crash(lost);
        assert_eq!(stage.receipt(message), (Complete, 1));
        assert!(stage.now() - crashed_at < secs(7), "{:?}", stage.now() - crashed_at);
    });
}

#[test]
fn a_backlog_that_moves_outlasts_the_retention_age() {
    let mut stage = Stage::new(1, 3);
    workers::<1>(&mut stage, secs(1));
    let sent = publish(&mut stage, 200);
    stage.run_for(secs(200));
    sent.into_iter().for_each(|message| assert_eq!(stage.receipt(message), (Complete, 1)));
}

#[test]
fn a_stalled_group_holds_its_publisher_for_the_stall_timeout_and_is_not_sent_all_again() {
    let (mut stage, scope) = (Stage::with(1, 4, Settings::lan()), topic("t"));
    let [stalled] = workers(&mut stage, ms(1));
    stage.set_reading(stalled, false);
    let fill = |_| {
        stage.run_for(ms(10));
        stage.publish(Node(0), &scope, 1 << 20).ok()
    };
    let sent = Vec::from_iter((0..100).map_while(fill));
    assert!(sent.len() < 40);
    stage.run_for(secs(6));
    stage.publish(Node(0), &topic("other"), 8).unwrap();
    let is_shed = |seen: &Seen| matches!(seen, Seen::Receipt(_, Incomplete, 0));
    assert!(stage.trace().iter().any(|record| is_shed(&record.seen)));

    stage.tap();
    stage.run_for(secs(10));
    assert!(stage.wire_bytes() < 16 << 20);
    stage.set_reading(stalled, true);
    assert_eq!(stage.receipt(sent[sent.len() - 1]), (Complete, 1));
}

#[test]
fn a_crashed_worker_neither_delays_nor_spoils_what_the_others_do() {
    for_seeds(8, |seed| {
        let (mut stage, scope) = (Stage::new(seed, 3), topic("t"));
        let lost = stage.guest(Node(1));
        stage.choosy(lost, &scope, worker("g", ms(1)));
        workers::<2>(&mut stage, ms(1));
        let plain = stage.reader(Node(2), &scope);
        stage.crash(lost);
        let sent = publish(&mut stage, 9);
        stage.run_for(secs(2));
        assert_eq!(stage.got(plain).len(), 9);
        sent.into_iter().for_each(|message| assert_eq!(stage.receipt(message), (Complete, 2)));
        stage.kept_promises();
    });
}

#[test]
fn the_topics_of_one_group_share_neither_their_turns_nor_their_waits() {
    let mut stage = Stage::new(1, 3);
    let scopes = ["a", "b", "slow"].map(topic);
    let [a, b] = [0, 1]
        .map(|it| [1, 2].map(|node| stage.choosy(Node(node), &scopes[it], worker("g", ms(1)))));
    stage.choosy(Node(1), &scopes[2], worker("g", secs(4)));
    (0..100).for_each(|_| _ = stage.publish(Node(0), &scopes[2], 8));
    let began = stage.now();
    for scope in scopes[..2].iter().cycle().take(40) {
        assert_eq!(stage.round_trip(Node(0), scope), (Complete, 1));
    }
    assert!(stage.now() - began < secs(2));
    assert_eq!([a, b].map(|pair| pair.map(|it| stage.taken(it).len())), [[10; 2]; 2]);
}

#[test]
fn what_waits_at_a_slow_worker_moves_to_an_idle_one() {
    let mut stage = Stage::new(1, 3);
    let [slow, quick] = workers(&mut stage, ms(1));
    stage.set_reading(slow, false);
    let sent = publish(&mut stage, 60);
    stage.run_for(secs(4));
    stage.set_reading(slow, true);
    sent.into_iter().for_each(|message| assert_eq!(stage.receipt(message), (Complete, 1)));
    assert!(stage.taken(slow).len() <= 4 && stage.taken(quick).iter().all(|it| !it.1));
    stage.kept_promises();
}
