//! A queue group counts for the retention age after its last worker has gone.

use rootcast_engine::{Constraint, ReceiptOutcome::*, Role, Scope};
use rootcast_sim::{
    SimMessage, SimNode, SimSubscription, SubscriptionSpec, TraceEvent, TraceRecord, WorkItem,
    check,
};

use crate::harness::*;

fn worker(group: &str) -> SubscriptionSpec {
    SubscriptionSpec { task_duration: ms(1), ..Role::Worker { group: group.into() }.into() }
}

fn shard(subjects: impl IntoIterator<Item = u32>) -> SubscriptionSpec {
    SubscriptionSpec { filter: only(subjects), ..worker("g") }
}

/// Leaves the group "g" on a topic with no worker.
fn linger(harness: &mut Harness, node: SimNode, scope: &Scope) {
    let gone = harness.subscription_with(node, scope, worker("g"));
    harness.unsubscribe(gone);
    harness.run_for(ms(100));
}

fn receipts(harness: &Harness) -> usize {
    harness.count(|event| matches!(event, TraceEvent::Receipt(..)))
}

fn awaited(harness: &Harness, node: SimNode) -> Option<&str> {
    harness.engine(node).unwrap().awaited_group(None)
}

fn first_takes(sent: &[SimMessage]) -> Vec<(WorkItem, bool)> {
    sent.iter().map(|message| (WorkItem::Message(*message), false)).collect()
}

/// Publishes a message, sees that it waits, and gives it a worker.
#[track_caller]
fn waits_for_next_worker(harness: &mut Harness, node: SimNode, scope: &Scope) -> SimSubscription {
    let (before, message) = (receipts(harness), harness.publish(node, scope, 8).unwrap());
    harness.run_for(secs(20));
    assert_eq!((receipts(harness), awaited(harness, node)), (before, Some("g")));
    let next = harness.subscription_with(node, scope, worker("g"));
    assert_eq!(harness.receipt(message), (Complete, 1));
    assert_eq!(awaited(harness, node), None);
    next
}

#[test]
fn what_is_published_while_all_workers_are_stopped_goes_to_the_next_worker_in_order() {
    for_seeds(8, |seed| {
        let (mut harness, scope) = (Harness::new(seed, 6), topic("t"));
        harness.subscription(SimNode(3), &scope);
        for node in [1, 2].map(SimNode) {
            harness.subscription_with(node, &scope, worker("g"));
        }
        [1, 2].map(SimNode).into_iter().for_each(|node| harness.leave(node));
        let sent = Vec::from_iter((0..150).map(|_| {
            harness.run_for(ms(200));
            harness.publish(SimNode(0), &scope, 8).unwrap()
        }));
        assert_eq!(receipts(&harness), 0);
        let next = harness.subscription_with(SimNode(4), &scope, worker("g"));
        sent.iter().for_each(|message| assert_eq!(harness.receipt(*message), (Complete, 2)));
        assert_eq!(harness.taken(next), first_takes(&sent));
        harness.lost_nothing();
    });
}

#[test]
fn a_group_whose_only_worker_crashed_counts_for_a_publisher_that_starts_later() {
    for_seeds(8, |seed| {
        let (mut harness, scope) = (Harness::new(seed, 4), topic("t"));
        let lost = harness.guest(SimNode(1));
        harness.subscription_with(lost, &scope, worker("g"));
        harness.crash(lost);
        harness.run_for(secs(seed * 5));
        let publisher = harness.guest(SimNode(2));
        waits_for_next_worker(&mut harness, publisher, &scope);
        harness.kept_promises();
    });
}

#[test]
fn what_the_last_worker_held_when_it_ended_or_crashed_goes_to_the_next() {
    for crashes in [false, true] {
        let (mut harness, scope) = (Harness::new(1, 4), topic("t"));
        let node = harness.guest(SimNode(1));
        let last = harness.subscription_with(node, &scope, worker("g"));
        harness.set_reading(last, false);
        let message = harness.publish(SimNode(0), &scope, 8).unwrap();
        harness.run_for(ms(100));
        if crashes {
            harness.crash(node)
        } else {
            harness.unsubscribe(last)
        }
        harness.run_for(secs(40));
        let next = harness.subscription_with(SimNode(2), &scope, worker("g"));
        assert_eq!(harness.receipt(message), (Complete, 1));
        assert_eq!(harness.taken(next), [(WorkItem::Message(message), crashes)]);
        harness.kept_promises();
    }
}

#[test]
fn what_still_waits_after_the_retention_age_is_incomplete_and_the_group_is_forgotten() {
    let (mut harness, scope) = (Harness::new(1, 4), topic("t"));
    let trees = |it: &Harness| it.nodes().map(|node| it.engine(node).unwrap().tree_count()).sum();
    let before: usize = trees(&harness);
    linger(&mut harness, SimNode(1), &scope);
    harness.run_for(secs(100));
    let message = harness.publish(SimNode(0), &scope, 8).unwrap();
    harness.run_for(secs(19));
    assert_eq!(receipts(&harness), 0);
    harness.run_for(secs(2));
    assert_eq!((receipts(&harness), harness.receipt(message)), (1, (Incomplete, 0)));
    assert_eq!(harness.round_trip(SimNode(0), &scope), (NoSubscribers, 0));
    harness.run_for(secs(400));
    assert_eq!(trees(&harness), before);
    harness.kept_promises();
}

#[test]
fn a_lingering_group_never_makes_publish_wait_and_loses_the_oldest_first() {
    let (mut harness, scope) = (Harness::with(1, 4, small()), topic("t"));
    linger(&mut harness, SimNode(1), &scope);
    let sent = Vec::from_iter((0..200).map(|_| {
        harness.run_for(ms(5));
        harness.publish(SimNode(0), &scope, 8192).unwrap()
    }));
    harness.run_for(ms(100));
    let next = harness.subscription_with(SimNode(2), &scope, worker("g"));
    // Half of the retention budget holds 30 of them.
    let (lost, kept) = sent.split_at(170);
    lost.iter().for_each(|message| assert_eq!(harness.receipt(*message), (Incomplete, 0)));
    kept.iter().for_each(|message| assert_eq!(harness.receipt(*message), (Complete, 1)));
    assert_eq!(harness.taken(next).len(), 30);
    harness.kept_promises();
}

#[test]
fn a_publisher_that_cannot_wait_is_told_incomplete() {
    let (mut harness, scope) = (Harness::new(1, 4), topic("t"));
    linger(&mut harness, SimNode(1), &scope);
    let message = harness.publish(SimNode(0), &scope, 8).unwrap();
    harness.leave(SimNode(0));
    assert_eq!(harness.receipt(message), (Incomplete, 0));
    harness.kept_promises();
}

#[test]
fn a_group_moves_with_its_deadline_when_roots_leave_one_after_another() {
    for_seeds(8, |seed| {
        let (mut harness, scope) = (Harness::new(seed, 7), topic("t"));
        let members = harness.closest_first(&scope);
        // The first root is the last worker too.
        harness.subscription_with(members[0], &scope, worker("g"));
        let gone_at = harness.now();
        for root in &members[..4] {
            harness.leave(*root);
            harness.run_for(secs(25));
        }
        let message = harness.publish(members[6], &scope, 8).unwrap();
        assert_eq!(harness.receipt(message), (Incomplete, 0));
        let lasted = harness.now() - gone_at;
        assert!(secs(120) <= lasted && lasted < secs(121), "{lasted:?}");
        harness.kept_promises();
    });
}

#[test]
fn a_group_outlasts_a_root_that_leaves_with_its_heirs_just_as_the_last_worker_crashes() {
    for_seeds(8, |seed| {
        let (mut harness, scope) = (Harness::new(seed, 7), topic("t"));
        let members = harness.closest_first(&scope);
        harness.subscription_with(members[5], &scope, worker("g"));
        harness.crash(members[5]);
        members[..3].iter().for_each(|member| harness.leave(*member));
        harness.run_for(secs(20));
        waits_for_next_worker(&mut harness, members[6], &scope);
        harness.kept_promises();
    });
}

#[test]
fn a_group_moves_to_a_member_that_joins_as_its_root() {
    for_seeds(8, |seed| {
        let (mut harness, scope) = (Harness::new(seed, 2), topic("t"));
        linger(&mut harness, SimNode(1), &scope);
        let first_root = harness.root_of(&scope);
        while harness.root_of(&scope) == first_root && harness.members().len() < 60 {
            let joiner = harness.add_member(&[SimNode(0)]);
            harness.wait(secs(1), |it| it.is_ready(joiner));
        }
        harness.run_for(secs(1));
        harness.crash(first_root.unwrap());
        harness.run_for(secs(15));
        let publisher = harness.members()[0];
        waits_for_next_worker(&mut harness, publisher, &scope);
        harness.kept_promises();
    });
}

#[test]
fn a_shard_that_has_gone_is_waited_for_and_holds_up_no_other() {
    let (mut harness, scope) = (Harness::new(1, 4), topic("t"));
    let [gone, _] =
        [[1, 2], [2, 3]].map(|it| harness.subscription_with(SimNode(1), &scope, shard(it)));
    harness.unsubscribe(gone);
    let [one, two, three, four] =
        [1, 2, 3, 4].map(|it| harness.publish_about(SimNode(0), &scope, it));
    assert_eq!(
        [two, three, four].map(|it| harness.receipt(it)),
        [1, 1, 0].map(|it| (Complete, it))
    );
    harness.run_for(secs(30));
    assert_eq!(receipts(&harness), 3);
    harness.subscription_with(SimNode(2), &scope, worker("g"));
    assert_eq!(harness.receipt(one), (Complete, 1));
    harness.kept_promises();
}

#[test]
fn a_next_worker_with_a_narrower_filter_gets_its_share_and_the_rest_ends_incomplete() {
    let (mut harness, scope) = (Harness::new(1, 4), topic("t"));
    linger(&mut harness, SimNode(1), &scope);
    let [one, two] = [1, 2].map(|it| harness.publish_about(SimNode(0), &scope, it));
    harness.run_for(secs(1));
    harness.subscription_with(SimNode(2), &scope, shard([2]));
    assert_eq!(harness.receipt(two), (Complete, 1));
    harness.run_for(secs(110));
    assert_eq!((receipts(&harness), harness.receipt(one)), (1, (Incomplete, 0)));
    let later = harness.publish_about(SimNode(0), &scope, 1);
    assert_eq!(harness.receipt(later), (Complete, 0));
    harness.kept_promises();
}

#[test]
fn what_a_worker_edits_out_of_its_filter_does_not_linger() {
    let (mut harness, scope) = (Harness::new(1, 4), topic("t"));
    let editor = harness.subscription_with(SimNode(1), &scope, shard([1, 2]));
    harness.edit_filter(editor, only([2]));
    let message = harness.publish_about(SimNode(0), &scope, 1);
    assert_eq!(harness.receipt(message), (Complete, 0));
    harness.kept_promises();
}

#[test]
fn a_group_of_responders_does_not_linger_and_a_lingering_group_is_no_audience() {
    let (mut harness, scope) = (Harness::new(1, 4), topic("t"));
    let role = Role::Responder { group: Some("g".into()) };
    let responder = harness.subscription_with(SimNode(1), &scope, role);
    harness.unsubscribe(responder);
    harness.run_for(ms(100));
    assert_eq!(harness.round_trip(SimNode(0), &scope), (NoSubscribers, 0));

    linger(&mut harness, SimNode(1), &scope);
    let Scope::Topic(name) = &scope else { unreachable!() };
    let listening = harness.call(SimNode(0), |engine, now| engine.listening(now, name));
    assert!(listening.unwrap().is_some_and(|it| !it.has_subscribers && !it.has_responders));
}

#[test]
fn past_the_limit_receipts_are_incomplete_at_once_until_the_same_workers_are_back() {
    let (mut harness, scope) = (Harness::new(1, 4), topic("t"));
    let start = |harness: &mut Harness| {
        let large = harness.subscription_with(SimNode(1), &scope, shard(0..2000));
        let rule = Constraint::parse("subject == 'other'").unwrap();
        harness.add_predicate(large, rule.into());
        large
    };
    let large = start(&mut harness);
    harness.unsubscribe(large);
    harness.run_for(ms(100));
    // The new root must be told of the limit too, in several parts.
    let members = harness.closest_first(&scope);
    let (root, publisher) = (members[0], members[3]);
    assert!(root != SimNode(1));
    harness.leave(root);
    harness.run_for(secs(5));
    let unlisted = harness.publish_about(publisher, &scope, 5000);
    harness.run_for(ms(100));
    assert_eq!((receipts(&harness), harness.receipt(unlisted)), (1, (Incomplete, 0)));

    start(&mut harness);
    let sent = [1999, 5000].map(|subject| harness.publish_about(publisher, &scope, subject));
    assert_eq!(sent.map(|it| harness.receipt(it)), [(Complete, 1), (Complete, 0)]);
    harness.check_invariants();
}

#[test]
fn the_checker_finds_a_receipt_that_passes_over_a_lingering_group_or_gives_up_on_it() {
    let (mut harness, scope) = (Harness::new(1, 4), topic("t"));
    linger(&mut harness, SimNode(1), &scope);
    let message = harness.publish(SimNode(0), &scope, 8).unwrap();
    harness.run_for(secs(20));
    let next = harness.subscription_with(SimNode(2), &scope, worker("g"));
    harness.run_for(secs(1));
    let is_of_job = |event: &TraceEvent| {
        matches!(event, TraceEvent::Took(..) | TraceEvent::Responded(..) | TraceEvent::Receipt(..))
    };
    let violations = |outcome, delay| {
        let mut trace = harness.trace().to_vec();
        trace.retain(|record| !is_of_job(&record.event));
        let at = harness.now() + delay;
        trace.push(TraceRecord { at, event: TraceEvent::Receipt(message, outcome, 0) });
        check(&trace, &harness.settings).violations.concat()
    };
    assert_eq!(harness.taken(next).len(), 1);
    assert!(violations(Complete, secs(1)).contains("had not done it"));
    assert!(violations(NoSubscribers, secs(1)).contains("had not done it"));
    assert!(violations(Incomplete, secs(1)).contains("did not wait"));
    assert!(violations(Incomplete, secs(100)).contains("next worker was not given"));
}
