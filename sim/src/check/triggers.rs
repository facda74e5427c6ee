//! Triggers. An edit is applied exactly once: at its publisher from the next message on, and at the
//! subscriber when that reads the message. What the edited filter passes is not dropped. An edit
//! that is lost in a gap ends at its publisher once the subscriber has read a later message.

use std::collections::BTreeMap;

use super::{
    CheckFindings,
    history::TraceHistory,
    lines::{NEVER, TraceLine},
    subscription::{MessageHistory, SubscriptionHistory},
};
use crate::{SimMessage, SimSubscription, TraceEvent, spec::SUBJECTS};

pub(super) fn check(history: &TraceHistory<'_>, findings: &mut CheckFindings) {
    let subscriptions = (0..).map(SimSubscription).zip(&history.subscriptions);
    for (number, subscriber) in subscriptions.filter(|(_, it)| it.spec.has_trigger) {
        let messages = history.messages_for(subscriber);
        let acks = acks(history, (number, subscriber), &messages);
        for id in messages {
            let message = &history.messages[id.0];
            let firing = subscriber.firings.get(&message.line);
            let is_misapplied = firing.filter(|it| it.read < subscriber.ended).is_some_and(|it| {
                // The edit is the line after the delivery.
                let [old, new] = [it.read, it.read + 2].map(|line| subscriber.filter_at(line));
                (0..SUBJECTS)
                    .any(|subject| new.has(subject) != it.edit.apply(subject, old.has(subject)))
            });
            // While a tree is repaired, a hold may keep an older filter beside the present one. A
            // pause can make nodes move before any doom.
            let published = message.line..message.line;
            let is_exact = !history.faults.has_repair(published.clone());
            let is_known = is_exact || !history.faults.may_have_lost_standby(published);
            let passes = replica_passes(history, subscriber, message, &acks);
            findings.exact_firings += u64::from(is_exact && passes == Some(true));
            let fault = match (passes, firing) {
                _ if is_misapplied => "did not apply its trigger's edit once for",
                (Some(true), None) if was_skipped(history, (number, subscriber), id) => {
                    "was not sent"
                }
                (Some(true), None) if is_known => "has a trigger that did not run on",
                (Some(false), Some(_)) if is_exact => "has a trigger that should not have run on",
                _ => continue,
            };
            let (who, what) =
                (history.describe_subscription(subscriber), history.describe_message(id));
            findings.violations.push(format!("{who} {fault} {what}"));
        }
    }
}

/// For each publisher's incarnation and the line of a message: from when that publisher must hold
/// none of the edits that it made before the message.
type Acks = BTreeMap<(usize, TraceLine), TraceLine>;

/// Finds the messages that were read, and had to carry a trigger result or an ack request. It does
/// not matter here whether the subscriber did acknowledge them.
fn acks(
    history: &TraceHistory<'_>,
    (number, subscriber): (SimSubscription, &SubscriptionHistory<'_>),
    messages: &[SimMessage],
) -> Acks {
    let ack = |id: &SimMessage| {
        let message = &history.messages[id.0];
        let &(_, read) = message.deliveries.iter().find(|it| it.0 == number)?;
        let published = message.line..message.line;
        let had_to_ask = subscriber.wants(message, read)
            && !history.faults.has_repair(published.clone())
            && history.is_in_reach(subscriber, message.incarnation, published);
        // The acknowledgement is an edit, made no later than the line after the delivery.
        let edits = &subscriber.edits[..subscriber.edits.partition_point(|it| it.made <= read + 1)];
        let in_force = edits.last().map_or(read, |edit| edit.in_force.max(read));
        (had_to_ask || subscriber.firings.contains_key(&message.line))
            .then_some(((message.incarnation, message.line), in_force))
    };
    messages.iter().filter_map(ack).collect()
}

/// Whether a message never arrived, though a later one of its publisher did, with no gap before it.
fn was_skipped(
    history: &TraceHistory<'_>,
    (number, subscriber): (SimSubscription, &SubscriptionHistory<'_>),
    id: SimMessage,
) -> bool {
    let message = &history.messages[id.0];
    let later = subscriber.yielded.iter().filter(|line| **line > message.line);
    let is_passed_over =
        later.map(|line| &history.trace[*line].event).find_map(|event| match *event {
            TraceEvent::Delivered(_, other, _) => (other > id
                && history.messages[other.0].incarnation == message.incarnation)
                .then_some(true),
            _ => Some(false),
        });
    is_passed_over == Some(true)
        && message.deliveries.iter().chain(&message.rejections).all(|it| it.0 != number)
}

/// Whether the publisher's replica of the filter had to pass a message. That is the subscriber's
/// filter, with the publisher's unread edits applied. `None` if either answer is right.
fn replica_passes(
    history: &TraceHistory<'_>,
    subscriber: &SubscriptionHistory<'_>,
    message: &MessageHistory<'_>,
    acks: &Acks,
) -> Option<bool> {
    let Some(subject) = message.attributes.subject.filter(|_| !subscriber.is_echo(message)) else {
        return Some(false);
    };
    let pending =
        subscriber.edits.iter().filter(|it| it.made < message.line && message.line < it.in_force);
    let mut since = message.line;
    for edit in pending {
        match subscriber
            .firings_before(message)
            .find(|(_, it)| it.read.checked_add(1) == Some(edit.made))
        {
            Some((published, _)) => since = since.min(published),
            // Another's edit of the subject may or may not have reached this publisher.
            None if subscriber.filter_at(edit.made).has(subject) != edit.filter.has(subject) => {
                return None;
            }
            None => {}
        }
    }
    let mut passes = subscriber.filter_at(message.line).has(subject);
    for (published, firing) in
        subscriber.firings_before(message).filter(|it| it.1.read > message.line)
    {
        if firing.read == NEVER {
            let mut later =
                acks.range((firing.incarnation, published + 1)..(firing.incarnation, NEVER));
            if later.next().is_some_and(|(_, in_force)| *in_force < message.line) {
                continue;
            }
            return None;
        }
        (passes, since) = (firing.edit.apply(subject, passes), since.min(published));
    }
    history.is_in_reach(subscriber, message.incarnation, since..message.line).then_some(passes)
}
