//! P3 and P7: every message gets a receipt, and what the receipt says is true.

use std::collections::BTreeSet;

use rootcast_engine::{ReceiptOutcome, Role, Scope, Time};

use super::{
    CheckFindings,
    history::TraceHistory,
    lines::{NEVER, TraceLine},
};
use crate::{SimMessage, SimSubscription, WorkItem};

pub(super) fn check(history: &TraceHistory<'_>, findings: &mut CheckFindings) {
    // With no cluster left a request never ends, so it holds its share of the retention budget.
    let has_stuck_request = |incarnation: usize| {
        history.faults.ends_without_cluster()
            && history
                .requests
                .iter()
                .any(|it| it.incarnation == incarnation && it.finished == NEVER)
    };
    let blocked = history.blocked.iter().filter(|incarnation| !has_stuck_request(**incarnation));
    let blocked = blocked.map(|incarnation| &history.incarnations[*incarnation]);
    for incarnation in blocked.filter(|incarnation| incarnation.ended == NEVER) {
        findings.outstanding.push(format!("node {} waits for room to publish", incarnation.node.0));
    }
    for (number, message) in history.messages.iter().enumerate() {
        let name = || history.describe_message(SimMessage(number));
        match message.receipt {
            None if history.incarnations[message.incarnation].has_crashed => {}
            None => findings.outstanding.push(format!("{} has no receipt", name())),
            Some(receipt @ (line, outcome, count)) => {
                let is_exact = history.must_be_exact(message, line);
                findings.exact_receipts += u64::from(is_exact);
                if let Err(reason) = check_receipt(history, SimMessage(number), receipt, is_exact) {
                    let (name, at) = (name(), history.time(line) - Time::ZERO);
                    let says = format!("{name} is {outcome:?} with a count of {count}");
                    findings.violations.push(format!("{says}, but {reason}, at {at:.6?}"));
                }
            }
        }
    }
}

fn check_receipt(
    history: &TraceHistory<'_>,
    id: SimMessage,
    (line, outcome, count): (TraceLine, ReceiptOutcome, u32),
    is_exact: bool,
) -> Result<(), String> {
    let (message, work) = (&history.messages[id.0], WorkItem::Message(id));
    let is_stable = history.faults.is_stable(message.line..line);
    let groups = history.done_by(work, line);
    let receivers = message.deliveries.iter().filter(|(_, at)| *at < line);
    let receivers = BTreeSet::from_iter(receivers.map(|(subscription, _)| *subscription));
    // A node counts even if its own opaque filter then rejects the message.
    let arrivals =
        message.deliveries.iter().chain(&message.rejections).filter(|(_, at)| *at < line);
    let nodes = arrivals.map(|(subscription, _)| &history.subscriptions[subscription.0]);
    let nodes = BTreeSet::from_iter(nodes.map(|it| it.incarnation)).len() + groups.len();
    if count as usize > nodes {
        return Err(format!("only {nodes} had it"));
    }
    let is_needlessly_incomplete = outcome == ReceiptOutcome::Incomplete
        && !history.has_failed(work)
        && !history.group_may_miss(id, line)
        && !history.may_be_lone(message, line);
    // A burst can leave such a subscription behind, though it reads at once.
    let may_lag =
        || history.subscriptions_of(message).any(|it| history.subscriptions[it.0].spec.never_slows);
    if is_exact && (is_needlessly_incomplete || (count as usize) < nodes) && !may_lag() {
        return Err(format!("{nodes} had it, and nothing went wrong for a subscriber"));
    }
    let is_direct = matches!(message.scope, Scope::Inbox(_));
    if is_needlessly_incomplete && !is_direct && !history.may_be_incomplete(message, line) {
        return Err("no subscriber was lost, and at most one node had failed".into());
    }
    match (message.scope, outcome) {
        (_, ReceiptOutcome::Incomplete) => Ok(()),
        (Scope::Inbox(_), ReceiptOutcome::Complete) if receivers.is_empty() => {
            Err("it had not arrived".into())
        }
        (Scope::Inbox(_), ReceiptOutcome::NoSubscribers) if !message.deliveries.is_empty() => {
            Err("it arrived".into())
        }
        _ => {
            let has = |subscription: SimSubscription| {
                receivers.contains(&subscription)
                    || groups.contains(&history.recipient(subscription))
            };
            let counterexample = history.subscriptions_of(message).find(|subscription| {
                let subscriber = &history.subscriptions[subscription.0];
                let contradicts_receipt = match (subscriber.wants(message, line), outcome) {
                    _ if matches!(subscriber.spec.role, Role::Responder { .. }) => false,
                    (true, ReceiptOutcome::Complete) => !has(*subscription),
                    (true, _) => true,
                    // A subscription counts as a subscriber even if its filter rejects the message. A
                    // message with a session may not count that session's own.
                    (false, ReceiptOutcome::NoSubscribers) => {
                        is_stable && message.attributes.session == 0
                    }
                    (false, _) => false,
                };
                // How long a queue group counts is checked apart.
                let counts = match subscriber.spec.role.reads() {
                    true => TraceHistory::counts_as_alive,
                    false => TraceHistory::is_in_reach,
                };
                contradicts_receipt
                    && counts(history, subscriber, message.incarnation, message.line..line)
            });
            counterexample.map_or(Ok(()), |subscription| {
                let has = if has(subscription) { "had" } else { "did not have" };
                Err(format!(
                    "{} {has} it",
                    history.describe_subscription(&history.subscriptions[subscription.0])
                ))
            })
        }
    }
}
