//! The same for filters, the past, queue groups and requests.

use std::time::Duration;

use rootcast_engine::{Outcome, Reach, Revision, Role, Scope, Settings, Time, Topic};

use super::{DOOM, PUBLISHER, READER, got};
use crate::{
    Choice, Filter, Marking, Message, Node, Reader, Record, Reply, Request, Seen, Work, check,
};

const OTHER: Reader = Reader(1);
const JOB: Work = Work::Message(Message(0));
const REQUEST: Request = Request(0);

fn topic() -> Topic {
    Topic::new("t").unwrap()
}

/// Reader `n` is on node `n + 1`.
fn subscribes(reader: Reader, choice: impl Into<Choice>) -> Vec<Seen> {
    let asks = Seen::Subscribing(reader, Node(reader.0 + 1), Scope::Topic(topic()).into());
    vec![asks, Seen::Chose(reader, choice.into().into()), Seen::Subscribed(reader)]
}

fn publishes(number: usize, subject: u32) -> Vec<Seen> {
    let published = Seen::Published(Message(number), PUBLISHER, Scope::Topic(topic()), 8);
    vec![published, Seen::Marked(Message(number), Marking::about(subject))]
}

fn receipt(outcome: Outcome, count: u32) -> Vec<Seen> {
    vec![Seen::Receipt(Message(0), outcome, count)]
}

/// What is found in a run of three nodes. Its lines are 15 s apart, so times are calm unless `DOOM` comes
/// between.
fn found(parts: &[&[Seen]]) -> String {
    let nodes = (0..3).flat_map(|node| [Seen::Started(Node(node)), Seen::Joined(Node(node), true)]);
    let line = |(line, seen)| Record { at: Time::ZERO + Duration::from_secs(15) * line, seen };
    let trace = Vec::from_iter((0..).zip(nodes.chain(parts.concat())).map(line));
    let findings = check(&trace, &Settings::lan());
    let all = findings.violations.into_iter().chain(findings.debts);
    Vec::from_iter(all.filter(|it| !it.ends_with("has no receipt"))).join("\n")
}

#[track_caller]
fn assert_finds(parts: &[&[Seen]], words: &str) {
    let found = found(parts);
    assert!(found.contains(words) && found.is_empty() == words.is_empty(), "{found:?}");
}

#[test]
fn a_filter_is_held_to_what_it_passes_and_to_what_it_does_not() {
    let reader = &subscribes(READER, Filter::from_iter([1]));
    let sent = &[publishes(0, 1), publishes(1, 2)].concat();
    assert_finds(&[reader, sent, &[got(0)]], "");
    assert_finds(&[reader, sent], "never got message 0");
    assert_finds(&[reader, sent, &[got(0), got(1)]], "which it does not want");
    assert_finds(&[reader, &publishes(0, 2), &receipt(Outcome::Complete, 0)], "");
    assert_finds(&[reader, &publishes(0, 2), &receipt(Outcome::NoSubscribers, 0)], "did not have");
}

#[test]
fn an_edit_binds_once_it_is_in_force_and_must_come_to_be() {
    let reader = &subscribes(READER, Filter::from_iter([1]));
    let edit = &[Seen::Editing(READER, Revision(1), Filter::from_iter([2]))];
    let in_force = &[Seen::Edited(READER, Revision(1))];
    assert_finds(&[reader, edit, &publishes(0, 2), in_force], "");
    assert_finds(&[reader, edit, in_force, &publishes(0, 2)], "never got message 0");
    assert_finds(&[reader, &publishes(0, 1), edit, &[got(0)], in_force], "does not want");
    assert_finds(&[reader, edit], "an edit that is not in force");
}

#[test]
fn an_echo_is_caught() {
    let reader = &subscribes(READER, Choice { session: 1, ..Choice::default() });
    let marked = Seen::Marked(Message(0), Marking { session: 1, ..Marking::default() });
    let sent = &[Seen::Published(Message(0), Node(1), Scope::Topic(topic()), 8), marked];
    assert_finds(&[reader, sent], "");
    assert_finds(&[reader, sent, &[Seen::Delivered(READER, Message(0), Node(1))]], "does not want");
}

#[test]
fn a_past_that_is_passed_over_is_caught() {
    let sent = &[publishes(0, 1), publishes(1, 1)].concat();
    let since = |seconds| Choice { since: Duration::from_secs(seconds), ..Choice::default() };
    assert_finds(&[sent, &subscribes(READER, since(40)), &[got(1)]], "");
    assert_finds(&[sent, &subscribes(READER, since(70)), &[got(1)]], "did not get message 0");
}

#[test]
fn a_gap_in_the_past_is_needless_unless_what_it_skips_may_have_gone() {
    let sent = &[publishes(0, 1), publishes(1, 1), publishes(2, 1)].concat();
    let reader =
        &subscribes(READER, Choice { since: Duration::from_secs(99), ..Choice::default() });
    let (gap, full) = (super::gap(Some(1)), [Seen::Full(PUBLISHER), Seen::Room(PUBLISHER)]);
    assert_finds(&[sent, &full, reader, &[got(0), gap.clone(), got(2)]], "");
    assert_finds(&[sent, &full, reader, &[got(0), got(1), got(2), gap.clone()]], "needless gap");
    assert_finds(&[sent, reader, &[got(1), gap]], "needless gap");
}

#[test]
fn a_group_that_gets_a_message_twice_or_not_at_all_is_caught() {
    let group = [READER, OTHER].map(|it| subscribes(it, Role::Worker { group: "g".into() }));
    let sent = &[&group.concat()[..], &publishes(0, 1)].concat();
    let done = &[Seen::Took(READER, JOB, false), Seen::Responded(READER, JOB)];
    assert_finds(&[sent, done, &receipt(Outcome::Complete, 1)], "");
    assert_finds(&[sent, &done[..1], &receipt(Outcome::Complete, 0)], "did not have it");
    assert_finds(&[sent, done, &receipt(Outcome::Complete, 2)], "only 1 had it");
    assert_finds(&[sent, done, &[DOOM, Seen::Took(OTHER, JOB, true)]], "");
    assert_finds(&[sent, done, &[DOOM, Seen::Took(READER, JOB, true)]], "twice");
    assert_finds(&[sent, done, &[DOOM, Seen::Took(OTHER, JOB, false)]], "not as redelivered");
    assert_finds(&[sent, done, &[Seen::Took(OTHER, JOB, true)]], "nothing went wrong");
    assert_finds(&[sent, &[got(0)]], "does not want");
}

#[test]
fn a_request_that_is_mishandled_or_untruly_answered_is_caught() {
    let [one, other] = &[READER, OTHER].map(|it| subscribes(it, Role::Responder { group: None }));
    let ask = |reach| [Seen::Asked(REQUEST, PUBLISHER, topic(), Marking::default(), reach)];
    let work = Work::Request(REQUEST);
    let done = |reader| [Seen::Took(reader, work, false), Seen::Responded(reader, work)];
    let told = |reply| [Seen::Answered(REQUEST, reply), Seen::Finished(REQUEST)];
    let (ask_one, ask_all, replied) =
        (&ask(Reach::One), &ask(Reach::All), &told(Reply::Done(Node(1))));
    assert_finds(&[one, ask_one, &done(READER), replied], "");
    assert_finds(&[one, other, ask_one, &told(Reply::Several(2))], "");
    assert_finds(&[one, ask_one, &done(READER)], "is not finished");
    assert_finds(&[one, ask_one, &done(READER), &done(READER), replied], "twice");
    assert_finds(&[one, other, ask_one, &done(READER), &done(OTHER), replied], "by 2 parties");
    for ask in [ask_one, ask_all] {
        assert_finds(&[one, other, ask, &done(READER), replied], "2 parties want it");
    }
    for reply in [Reply::Done(Node(1)), Reply::Lost(Node(1)), Reply::Nobody, Reply::Several(2)] {
        assert_finds(&[one, ask_one, &told(reply)], "which is not so");
    }
}
