//! P3 and P7: every message gets a receipt, and what the receipt says is so.

use std::{collections::BTreeSet, ops::Range};

use rootcast_engine::{Outcome, Scope};

use super::{
    Report,
    history::{HEALING_TIME, History, Line, NEVER, Publishing, Reading},
};

pub(super) fn check(history: &History<'_>, report: &mut Report) {
    for run in
        history.starved.iter().map(|run| &history.runs[*run]).filter(|run| run.ended == NEVER)
    {
        report.violations.push(format!("{:?} waits for room for ever", run.node));
    }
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
        if is_calm(history, message.line, line) {
            report.exact_receipts += 1;
            if outcome == Outcome::Incomplete || (count as usize) < nodes {
                fault(format!("{nodes} had it, and nothing went wrong"));
            }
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

/// Whether all was well from the healing time before one line until another.
fn is_calm(history: &History<'_>, from: Line, until: Line) -> bool {
    let last_upset = history.upsets[..history.upsets.partition_point(|at| *at < until)].last();
    let is_long_ago =
        |line: &Line| history.trace[*line].at + HEALING_TIME <= history.trace[from].at;
    let splits = history.splits.iter().map(|(_, span)| span);
    let freezes = history.freezes.iter().map(|(_, span)| span);
    let absences = history.readers.values().flat_map(|reading| &reading.absences);
    last_upset.is_none_or(is_long_ago)
        && !splits.chain(freezes).chain(absences).any(|span| span.contains(&until))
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
