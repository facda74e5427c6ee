//! `since`: a subscription that asks for earlier messages gets all of them that are still retained.

use std::collections::BTreeMap;

use super::{CheckFindings, history::TraceHistory};
use crate::{SimMessage, SimSubscription, TraceEvent};

pub(super) fn check(history: &TraceHistory<'_>, findings: &mut CheckFindings) {
    let subscriptions = history.subscriptions.iter().enumerate();
    for (number, subscriber) in subscriptions.filter(|(_, it)| !it.spec.since.is_zero()) {
        let mut got = BTreeMap::new();
        for line in &subscriber.yielded {
            if let TraceEvent::Delivered(_, id, _) = history.trace[*line].event {
                got.insert((history.messages[id.0].incarnation, id), *line);
            }
        }
        let before = history.messages.iter().take_while(|it| it.line < subscriber.in_force);
        for (id, message) in before.enumerate().map(|(id, it)| (SimMessage(id), it)) {
            let published = history.time(message.line);
            let next = got.range((message.incarnation, id)..).next();
            let Some((_, &line)) =
                next.filter(|((incarnation, _), _)| *incarnation == message.incarnation)
            else {
                continue;
            };
            let is_asked_for = published + subscriber.spec.since > history.time(subscriber.began)
                && subscriber.matches(message)
                && subscriber.wants(message, line);
            let is_retained = history.time(line) < published + history.settings.retention_age
                && line < history.incarnations[message.incarnation].filled;
            let has_it = message
                .deliveries
                .iter()
                .any(|(subscription, _)| *subscription == SimSubscription(number));
            if is_asked_for && is_retained && !has_it {
                let (who, what) =
                    (history.describe_subscription(subscriber), history.describe_message(id));
                findings
                    .violations
                    .push(format!("{who} asked for the past, and did not get {what}"));
                break;
            }
        }
    }
}
