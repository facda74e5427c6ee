//! P3 and P7: every message gets a receipt, and what the receipt says is so.

use std::{collections::BTreeSet, ops::Range, time::Duration};

use rootcast_engine::{Outcome, Scope};

use super::{
    Report,
    history::{History, Line, Publishing, Reading},
};

/// How long after a split or a freeze a node may still not count as reachable.
const HEALING_TIME: Duration = Duration::from_secs(10);

pub(super) fn check(history: &History<'_>, report: &mut Report) {
    let subscriptions = Vec::from_iter(history.readers.iter().filter(|(_, it)| !it.is_inbox()));
    for (id, message) in &history.messages {
        let Some((line, outcome, count)) = message.receipt else {
            if !history.runs[message.run].has_crashed {
                report.violations.push(format!("{id:?} has no receipt"));
            }
            continue;
        };
        let mut fault = |what: String| {
            let at = history.trace[line].at;
            report
                .violations
                .push(format!("{id:?} is {outcome:?} with {count} at {at:?}, but {what}"));
        };
        let holders = message.deliveries.iter().filter(|(_, at)| **at < line);
        let holders = BTreeSet::from_iter(holders.map(|(reader, _)| *reader));
        // A node is counted once for each tree that brings it the message.
        let nodes = holders.iter().map(|reader| &history.readers[reader]);
        let nodes = BTreeSet::from_iter(nodes.map(|it| (it.run, it.scope.key()))).len();
        if count as usize > nodes {
            fault(format!("only {nodes} had it"));
        }
        match (message.scope, outcome) {
            (_, Outcome::Incomplete) => {}
            (Scope::Inbox(_), Outcome::Complete) if holders.is_empty() => {
                fault("it had not arrived".into())
            }
            (Scope::Inbox(_), Outcome::NoSubscribers) if !message.deliveries.is_empty() => {
                fault("it arrived".into());
            }
            _ => {
                let is_wrong =
                    |reader| outcome == Outcome::NoSubscribers || !holders.contains(reader);
                let mut wronged = subscriptions.iter().filter(|(reader, _)| is_wrong(reader));
                if let Some((reader, _)) =
                    wronged.find(|(_, it)| is_vouched_for(history, it, message, line))
                {
                    let has = if holders.contains(reader) { "had" } else { "did not have" };
                    fault(format!("{reader:?} {has} it"));
                }
            }
        }
    }
}

/// Whether a final receipt at this line speaks for a subscription: it was in force from the
/// message's publishing to its receipt, within the publisher's reach, and never told otherwise.
fn is_vouched_for(
    history: &History<'_>,
    reading: &Reading<'_>,
    message: &Publishing<'_>,
    receipt: Line,
) -> bool {
    if message.line < reading.in_force
        || history.end_of(reading) < receipt
        || !reading.matches(message)
    {
        return false;
    }
    let is_absent =
        reading.absences.iter().any(|span| span.start < receipt && message.line < span.end);
    let is_recent = |span: &Range<Line>| {
        let healed = history.time(span.end).map(|end| end + HEALING_TIME);
        span.start < receipt && healed.is_none_or(|healed| history.trace[message.line].at < healed)
    };
    let ends = [reading.run, message.run].map(|run| history.runs[run].node);
    let was_frozen =
        history.freezes.iter().any(|(node, span)| ends.contains(node) && is_recent(span));
    // A node knows few others, so the side that is cut off may itself fall into several rings. And
    // until rings have merged, a route from either side may end at either root.
    let were_apart = history.splits.iter().any(|(side, span)| {
        is_recent(span) && (span.end < receipt || ends.iter().any(|end| side.contains(end)))
    });
    !is_absent && !was_frozen && !were_apart
}
