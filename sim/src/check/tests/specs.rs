//! The same for filters, `since`, triggers, queue groups, requests and refused starts.

use std::time::Duration;

use rootcast_engine::{
    ReceiptOutcome, RequestMode, Revision, Role, Scope, Settings, Time, Topic,
    admission::AdmissionRefusal,
};

use super::{DOOM, PUBLISHER, SUBSCRIPTION, got};
use crate::{
    MessageAttributes, SeedAnswer, SimMessage, SimNode, SimReply, SimRequest, SimSubscription,
    SubjectEdit, SubjectFilter, SubscriptionSpec, TraceEvent, TraceRecord, WorkItem, check,
};

const OTHER: SimSubscription = SimSubscription(1);
const JOB: WorkItem = WorkItem::Message(SimMessage(0));
const REQUEST: SimRequest = SimRequest(0);

fn topic() -> Topic {
    Topic::new("t").unwrap()
}

/// Subscription `n` is on node `n + 1`.
fn subscribes(subscription: SimSubscription, spec: impl Into<SubscriptionSpec>) -> Vec<TraceEvent> {
    let asks = TraceEvent::Subscribing(
        subscription,
        SimNode(subscription.0 + 1),
        Scope::Topic(topic()).into(),
    );
    vec![
        asks,
        TraceEvent::Specified(subscription, spec.into().into()),
        TraceEvent::Subscribed(subscription),
    ]
}

fn publishes(number: usize, subject: u32) -> Vec<TraceEvent> {
    let published = TraceEvent::Published(SimMessage(number), PUBLISHER, Scope::Topic(topic()), 8);
    vec![
        published,
        TraceEvent::HasAttributes(SimMessage(number), MessageAttributes::about(subject)),
    ]
}

fn receipt(outcome: ReceiptOutcome, count: u32) -> Vec<TraceEvent> {
    vec![TraceEvent::Receipt(SimMessage(0), outcome, count)]
}

/// What is found in a run of three nodes. Its lines are 15 s apart, so times are stable unless `DOOM` comes
/// between.
fn found(parts: &[&[TraceEvent]]) -> String {
    let nodes = (0..3).flat_map(|node| {
        [TraceEvent::Started(SimNode(node)), TraceEvent::Joined(SimNode(node), true)]
    });
    let line =
        |(line, event)| TraceRecord { at: Time::ZERO + Duration::from_secs(15) * line, event };
    let trace = Vec::from_iter((0..).zip(nodes.chain(parts.concat())).map(line));
    let findings = check(&trace, &Settings::lan());
    let all = findings.violations.into_iter().chain(findings.outstanding);
    Vec::from_iter(all.filter(|it| !it.ends_with("has no receipt"))).join("\n")
}

#[track_caller]
fn assert_finds(parts: &[&[TraceEvent]], words: &str) {
    let found = found(parts);
    assert!(found.contains(words) && found.is_empty() == words.is_empty(), "{found:?}");
}

#[test]
fn a_filter_is_held_to_what_it_passes_and_to_what_it_does_not() {
    let subscription = &subscribes(SUBSCRIPTION, SubjectFilter::from_iter([1]));
    let sent = &[publishes(0, 1), publishes(1, 2)].concat();
    assert_finds(&[subscription, sent, &[got(0)]], "");
    assert_finds(&[subscription, sent], "never got message 0");
    assert_finds(&[subscription, sent, &[got(0), got(1)]], "which it does not want");
    assert_finds(&[subscription, &publishes(0, 2), &receipt(ReceiptOutcome::Complete, 0)], "");
    assert_finds(
        &[subscription, &publishes(0, 2), &receipt(ReceiptOutcome::NoSubscribers, 0)],
        "did not have",
    );
}

#[test]
fn an_edit_binds_once_it_is_in_force_and_must_come_to_be() {
    let subscription = &subscribes(SUBSCRIPTION, SubjectFilter::from_iter([1]));
    let edit = &[TraceEvent::Editing(SUBSCRIPTION, Revision(1), SubjectFilter::from_iter([2]))];
    let in_force = &[TraceEvent::Edited(SUBSCRIPTION, Revision(1))];
    assert_finds(&[subscription, edit, &publishes(0, 2), in_force], "");
    assert_finds(&[subscription, edit, in_force, &publishes(0, 2)], "never got message 0");
    assert_finds(&[subscription, &publishes(0, 1), edit, &[got(0)], in_force], "does not want");
    assert_finds(&[subscription, edit], "an edit that is not in force");
}

#[test]
fn an_echo_is_caught() {
    let subscription =
        &subscribes(SUBSCRIPTION, SubscriptionSpec { session: 1, ..SubscriptionSpec::default() });
    let marked = TraceEvent::HasAttributes(
        SimMessage(0),
        MessageAttributes { session: 1, ..MessageAttributes::default() },
    );
    let sent =
        &[TraceEvent::Published(SimMessage(0), SimNode(1), Scope::Topic(topic()), 8), marked];
    assert_finds(&[subscription, sent], "");
    assert_finds(
        &[subscription, sent, &[TraceEvent::Delivered(SUBSCRIPTION, SimMessage(0), SimNode(1))]],
        "does not want",
    );
}

#[test]
fn a_message_within_since_that_is_skipped_is_caught() {
    let sent = &[publishes(0, 1), publishes(1, 1)].concat();
    let since = |seconds| SubscriptionSpec {
        since: Duration::from_secs(seconds),
        ..SubscriptionSpec::default()
    };
    assert_finds(&[sent, &subscribes(SUBSCRIPTION, since(40)), &[got(1)]], "");
    assert_finds(&[sent, &subscribes(SUBSCRIPTION, since(70)), &[got(1)]], "did not get message 0");
}

#[test]
fn a_gap_within_since_is_needless_unless_what_it_skips_may_have_gone() {
    let sent = &[publishes(0, 1), publishes(1, 1), publishes(2, 1)].concat();
    let subscription = &subscribes(
        SUBSCRIPTION,
        SubscriptionSpec { since: Duration::from_secs(99), ..SubscriptionSpec::default() },
    );
    let (gap, full) =
        (super::gap(Some(1)), [TraceEvent::Full(PUBLISHER), TraceEvent::Room(PUBLISHER)]);
    assert_finds(&[sent, &full, subscription, &[got(0), gap.clone(), got(2)]], "");
    assert_finds(
        &[sent, &full, subscription, &[got(0), got(1), got(2), gap.clone()]],
        "needless gap",
    );
    assert_finds(&[sent, subscription, &[got(1), gap]], "needless gap");
}

#[test]
fn a_group_that_gets_a_message_twice_or_not_at_all_is_caught() {
    let group = [SUBSCRIPTION, OTHER].map(|it| subscribes(it, Role::Worker { group: "g".into() }));
    let sent = &[&group.concat()[..], &publishes(0, 1)].concat();
    let done =
        &[TraceEvent::Took(SUBSCRIPTION, JOB, false), TraceEvent::Responded(SUBSCRIPTION, JOB)];
    assert_finds(&[sent, done, &receipt(ReceiptOutcome::Complete, 1)], "");
    assert_finds(&[sent, &done[..1], &receipt(ReceiptOutcome::Complete, 0)], "did not have it");
    assert_finds(&[sent, done, &receipt(ReceiptOutcome::Complete, 2)], "only 1 had it");
    assert_finds(&[sent, done, &[DOOM, TraceEvent::Took(OTHER, JOB, true)]], "");
    assert_finds(&[sent, done, &[DOOM, TraceEvent::Took(SUBSCRIPTION, JOB, true)]], "twice");
    assert_finds(&[sent, done, &[DOOM, TraceEvent::Took(OTHER, JOB, false)]], "not as redelivered");
    assert_finds(&[sent, done, &[TraceEvent::Took(OTHER, JOB, true)]], "nothing went wrong");
    assert_finds(&[sent, &[got(0)]], "does not want");
}

#[test]
fn a_request_that_is_mishandled_or_falsely_answered_is_caught() {
    let [one, other] =
        &[SUBSCRIPTION, OTHER].map(|it| subscribes(it, Role::Responder { group: None }));
    let ask =
        |mode| [TraceEvent::Asked(REQUEST, PUBLISHER, topic(), MessageAttributes::default(), mode)];
    let work = WorkItem::Request(REQUEST);
    let done = |subscription| {
        [TraceEvent::Took(subscription, work, false), TraceEvent::Responded(subscription, work)]
    };
    let answers = |reply| [TraceEvent::Answered(REQUEST, reply), TraceEvent::Finished(REQUEST)];
    let (ask_one, ask_all, replied) =
        (&ask(RequestMode::One), &ask(RequestMode::All), &answers(SimReply::Done(SimNode(1))));
    assert_finds(&[one, ask_one, &done(SUBSCRIPTION), replied], "");
    assert_finds(&[one, other, ask_one, &answers(SimReply::Several(2))], "");
    assert_finds(&[one, ask_one, &done(SUBSCRIPTION)], "is not finished");
    assert_finds(&[one, ask_one, &done(SUBSCRIPTION), &done(SUBSCRIPTION), replied], "twice");
    assert_finds(
        &[one, other, ask_one, &done(SUBSCRIPTION), &done(OTHER), replied],
        "by 2 recipients",
    );
    for ask in [ask_one, ask_all] {
        assert_finds(&[one, other, ask, &done(SUBSCRIPTION), replied], "2 recipients want it");
    }
    for reply in [
        SimReply::Done(SimNode(1)),
        SimReply::Lost(SimNode(1)),
        SimReply::Nobody,
        SimReply::Several(2),
    ] {
        assert_finds(&[one, ask_one, &answers(reply)], "which is not true");
    }
}

#[test]
fn a_triggers_edit_that_is_lost_at_either_end_is_caught() {
    let spec = SubscriptionSpec { has_trigger: true, ..SubjectFilter::from_iter([1]).into() };
    let toggle = |subject| SubjectEdit { subject, sets_to: None };
    let fires =
        |number, subject| [TraceEvent::Fired(SUBSCRIPTION, SimMessage(number), toggle(subject))];
    let reads = |number, subjects: &[u32]| {
        let (revision, filter) = (Revision(number as u64 + 1), subjects.iter().copied().collect());
        let edited = TraceEvent::Edited(SUBSCRIPTION, revision);
        [got(number), TraceEvent::Editing(SUBSCRIPTION, revision, filter), edited]
    };
    let sent =
        &[subscribes(SUBSCRIPTION, spec), publishes(0, 1), fires(0, 2).into(), publishes(1, 2)]
            .concat();
    assert_finds(&[sent, &fires(1, 3), &reads(0, &[1, 2]), &reads(1, &[1, 2, 3])], "");
    assert_finds(&[sent, &fires(1, 3), &reads(0, &[1]), &reads(1, &[1, 3])], "did not apply");
    assert_finds(&[sent, &reads(0, &[1, 2]), &[got(1)]], "did not run on message 1");
    let third = &[publishes(2, 1), fires(2, 3).into()].concat();
    assert_finds(
        &[sent, third, &reads(0, &[1, 2]), &reads(2, &[1, 2, 3])],
        "was not sent message 1",
    );
}

#[test]
fn an_edit_that_is_lost_in_a_gap_excuses_no_delivery_and_only_the_next_firing() {
    let spec = SubscriptionSpec { has_trigger: true, ..SubjectFilter::from_iter([1, 2]).into() };
    let removal = SubjectEdit { subject: 2, sets_to: Some(false) };
    let lost = &[
        subscribes(SUBSCRIPTION, spec),
        publishes(0, 1),
        vec![TraceEvent::Fired(SUBSCRIPTION, SimMessage(0), removal)],
        vec![TraceEvent::Full(PUBLISHER), TraceEvent::Room(PUBLISHER), super::gap(Some(1))],
    ]
    .concat();
    let next = &[publishes(1, 2), vec![got(1)]].concat();
    assert_finds(&[lost, next], "");
    assert_finds(&[lost, next, &publishes(2, 2)], "never got message 2");
    assert_finds(&[lost, next, &publishes(2, 2), &[got(2)]], "did not run on message 2");
}

#[test]
fn a_start_that_ends_against_its_seeds_answers_is_caught() {
    let node = SimNode(3);
    let [wrong, full, in_use] = [
        AdmissionRefusal::WrongSecret,
        AdmissionRefusal::Full("".into()),
        AdmissionRefusal::KeyInUse,
    ]
    .map(|refusal| [TraceEvent::Dialled(node, SimNode(0), SeedAnswer::Refused(refusal.into()))]);
    let admitted = [TraceEvent::Dialled(node, SimNode(1), SeedAnswer::Admitted)];
    for (answers, may_start, may_fail) in [
        (wrong.to_vec(), false, true),
        (full.to_vec(), false, false),
        ([wrong, admitted.clone()].concat(), true, false),
        ([admitted, in_use].concat(), false, true),
    ] {
        let ends = |end| found(&[&[TraceEvent::Started(node)], &answers, &[end]]).is_empty();
        assert_eq!(
            [ends(TraceEvent::Joined(node, true)), ends(TraceEvent::StartFailed(node))],
            [may_start, may_fail]
        );
    }
}
