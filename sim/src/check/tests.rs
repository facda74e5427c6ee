//! The checkers fail when they should: each is shown a trace with one promise broken.

mod specs;

use std::time::Duration;

use rootcast_engine::{PeerChange, ReceiptOutcome, Scope, Settings, Time, Topic};

use crate::{
    CheckFindings, OwedDeliveries, SimMessage, SimNode, SimSubscription, TraceEvent, TraceRecord,
    check,
};

const PUBLISHER: SimNode = SimNode(0);
const SUBSCRIPTION: SimSubscription = SimSubscription(0);
const DOOM: TraceEvent = TraceEvent::Peer(PUBLISHER, SimNode(1), PeerChange::Doomed);

fn got(message: usize) -> TraceEvent {
    TraceEvent::Delivered(SUBSCRIPTION, SimMessage(message), PUBLISHER)
}

/// What is found in a run in which three messages are published for one subscription, `then`
/// happens, and all but the first `unsettled` messages get an incomplete receipt. Its lines are
/// `pace` apart, and two crashes end it, which excuse those receipts.
fn findings_at(pace: Duration, then: &[TraceEvent], unsettled: usize) -> CheckFindings {
    let topic = Scope::Topic(Topic::new("t").unwrap());
    let mut event = Vec::from_iter((0..5).flat_map(|node| {
        [TraceEvent::Started(SimNode(node)), TraceEvent::Joined(SimNode(node), true)]
    }));
    event.extend([
        TraceEvent::Subscribing(SUBSCRIPTION, SimNode(1), (&topic).into()),
        TraceEvent::Subscribed(SUBSCRIPTION),
    ]);
    event.extend((0..3).map(|n| TraceEvent::Published(SimMessage(n), PUBLISHER, topic.clone(), 8)));
    event.extend_from_slice(then);
    event.extend([3, 4].map(|node| TraceEvent::Crashed(SimNode(node))));
    event.extend(
        (unsettled..3).map(|n| TraceEvent::Receipt(SimMessage(n), ReceiptOutcome::Incomplete, 0)),
    );
    let trace =
        (0..).zip(event).map(|(line, event)| TraceRecord { at: Time::ZERO + pace * line, event });
    check(&Vec::from_iter(trace), &Settings::lan())
}

fn violations_at(pace: Duration, then: &[TraceEvent], unsettled: usize) -> Vec<String> {
    let findings = findings_at(pace, then, unsettled);
    [findings.violations, findings.outstanding].concat()
}

fn violations(then: &[TraceEvent], unsettled: usize) -> Vec<String> {
    violations_at(Duration::from_secs(60), then, unsettled)
}

#[track_caller]
fn assert_flags(then: &[TraceEvent], unsettled: usize, words: &str) {
    let violations = violations(then, unsettled);
    assert!(violations.iter().any(|violation| violation.contains(words)), "{violations:?}");
}

fn gap(missed: Option<u64>) -> TraceEvent {
    TraceEvent::Gap(SUBSCRIPTION, Some(PUBLISHER), missed)
}

#[test]
fn a_whole_flow_passes_and_so_does_one_with_a_gap_for_what_has_expired() {
    assert_eq!(violations(&[got(0), got(1), got(2)], 0), [""; 0]);
    assert_eq!(violations(&[got(0), DOOM, gap(Some(1)), got(2)], 0), [""; 0]);
}

#[test]
fn a_message_of_an_earlier_incarnation_after_one_of_a_later_is_caught() {
    let topic = Scope::Topic(Topic::new("t").unwrap());
    let restart = [
        TraceEvent::Crashed(PUBLISHER),
        TraceEvent::Started(PUBLISHER),
        TraceEvent::Joined(PUBLISHER, true),
    ];
    let later =
        [TraceEvent::Published(SimMessage(3), PUBLISHER, topic, 8), gap(None), got(3), got(1)];
    assert_flags(&[&[got(0)], &restart[..], &later].concat(), 0, "after message 3");
}

#[test]
fn a_gap_for_what_is_retained_or_for_nothing_is_caught() {
    let soon = |then: &[TraceEvent]| violations_at(Duration::from_secs(1), then, 0).join("\n");
    assert!(
        soon(&[got(0), DOOM, gap(Some(1)), got(2)])
            .contains("message 1 of node 0 on t, which was retained")
    );
    assert!(
        soon(&[got(0), got(1), DOOM, gap(None)])
            .contains("message 2 of node 0 on t, which was retained")
    );
    assert!(soon(&[got(0), got(1), got(2), DOOM, gap(None)]).contains("needless gap"));
}

#[test]
fn a_gap_is_caught_however_old_its_message_if_nothing_went_wrong() {
    assert_flags(&[got(0), gap(Some(1)), got(2)], 0, "needless gap");
}

#[test]
fn only_what_a_crash_has_not_cut_short_is_owed() {
    let then = [got(0), got(1), got(1), TraceEvent::Crashed(PUBLISHER), gap(None)];
    let findings = findings_at(Duration::from_secs(1), &then, 0);
    assert_eq!(findings.owed(), OwedDeliveries { expected: 2, delivered: 2 });
    assert_eq!((findings.cut_short, findings.duplicates, findings.gaps), (1, 1, 1));
}

#[test]
fn a_repeat_and_a_swap_are_caught() {
    assert_flags(&[got(0), got(1), got(1), got(2)], 0, "twice");
    assert_flags(&[got(0), got(2), got(1)], 0, "after message 2");
}

#[test]
fn a_silent_hole_is_caught_at_the_head_in_the_middle_and_at_the_tail() {
    assert_flags(&[got(1), got(2)], 0, "no gap for message 0");
    assert_flags(&[got(0), got(2)], 0, "no gap for message 1");
    assert_flags(&[got(0), got(1)], 0, "never got message 2");
}

#[test]
fn a_gap_of_the_wrong_size_is_caught() {
    assert_flags(
        &[got(0), TraceEvent::Gap(SUBSCRIPTION, Some(PUBLISHER), Some(5)), got(2)],
        0,
        "a gap of 5",
    );
}

#[test]
fn a_receipt_that_is_missing_early_or_counts_too_many_is_caught() {
    let receipt = |outcome, count| TraceEvent::Receipt(SimMessage(0), outcome, count);
    assert_flags(&[got(0), got(1), got(2)], 1, "no receipt");
    assert_flags(
        &[receipt(ReceiptOutcome::Complete, 0), got(0), got(1), got(2)],
        1,
        "did not have it",
    );
    assert_flags(
        &[got(0), got(1), got(2), receipt(ReceiptOutcome::Complete, 2)],
        1,
        "only 1 had it",
    );
    assert_flags(
        &[got(0), got(1), got(2), receipt(ReceiptOutcome::NoSubscribers, 1)],
        1,
        "node 1 on t had it",
    );
}

#[test]
fn a_receipt_that_is_incomplete_or_counts_too_few_for_no_reason_is_caught() {
    for (outcome, count) in [(ReceiptOutcome::Incomplete, 1), (ReceiptOutcome::Complete, 0)] {
        let then = [got(0), got(1), got(2), TraceEvent::Receipt(SimMessage(0), outcome, count)];
        assert_flags(&then, 1, "nothing went wrong");
    }
}

#[test]
fn a_paused_subscriber_counts_until_it_would_be_killed() {
    let complete = TraceEvent::Receipt(SimMessage(0), ReceiptOutcome::Complete, 0);
    let then = [TraceEvent::Frozen(SimNode(1)), complete, TraceEvent::Thawed(SimNode(1))];
    let then = [&then[..], &[got(0), got(1), got(2)]].concat();
    let after = |seconds| violations_at(Duration::from_secs(seconds), &then, 1);
    assert!(after(8)[0].contains("did not have it"));
    assert_eq!(after(11), [""; 0]);
}

#[test]
fn a_receipt_that_the_crash_of_one_relay_has_spoilt_is_caught() {
    let incomplete = TraceEvent::Receipt(SimMessage(0), ReceiptOutcome::Incomplete, 1);
    let then = [TraceEvent::Crashed(SimNode(2)), got(0), got(1), got(2), incomplete];
    assert_flags(&then, 1, "nothing went wrong for a subscriber");
}

#[test]
fn a_publisher_that_came_and_went_unseen_is_owed_a_gap() {
    let away = [TraceEvent::Frozen(SimNode(1)), TraceEvent::Leaving(PUBLISHER)];
    let then = [&away[..], &[TraceEvent::Thawed(SimNode(1))]].concat();
    let soon = |then: &[TraceEvent]| violations_at(Duration::from_secs(5), then, 0);
    assert!(soon(&then)[0].contains("nor a gap"));
    assert_eq!(soon(&[&then[..], &[gap(None)]].concat()), [""; 0]);
}

#[test]
fn a_gap_for_a_publisher_that_left_with_nothing_missed_is_caught() {
    let then = [got(0), got(1), got(2), TraceEvent::Leaving(PUBLISHER), gap(None)];
    assert_flags(&then, 0, "needless gap");
}

#[test]
fn the_silent_tail_of_a_crashed_publisher_is_caught() {
    let soon = |then: &[TraceEvent]| violations_at(Duration::from_secs(1), then, 0);
    assert!(soon(&[got(0), TraceEvent::Crashed(PUBLISHER)])[0].contains("never got message 1"));
    assert_eq!(soon(&[got(0), TraceEvent::Crashed(PUBLISHER), gap(None)]), [""; 0]);
}

#[test]
fn a_crash_that_is_never_told_is_caught_though_nothing_was_lost() {
    let then = [got(0), got(1), got(2), TraceEvent::Crashed(PUBLISHER), DOOM, DOOM, DOOM, DOOM];
    let answers = violations_at(Duration::from_secs(20), &then, 0);
    assert!(answers[0].contains("no gap for the crash"), "{answers:?}");
}

#[test]
fn a_publisher_that_is_never_woken_is_caught() {
    assert_flags(&[got(0), got(1), got(2), TraceEvent::Full(PUBLISHER)], 0, "waits for room");
}
