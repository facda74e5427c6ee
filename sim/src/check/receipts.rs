//! P3 and P7: every message gets a receipt, and what the receipt says is so.

use std::collections::BTreeSet;

use rootcast_engine::{Outcome, Scope, Time};

use super::{
    Findings,
    history::{History, Line, NEVER, Publishing, Reading},
};
use crate::Message;

pub(super) fn check(history: &History<'_>, findings: &mut Findings) {
    let starved = history.starved.iter().map(|run| &history.runs[*run]);
    for run in starved.filter(|run| run.ended == NEVER) {
        findings.debts.push(format!("node {} waits for room to publish", run.node.0));
    }
    for (number, message) in history.messages.iter().enumerate() {
        let name = || history.describe_message(Message(number));
        match message.receipt {
            None if history.runs[message.run].has_crashed => {}
            None => findings.debts.push(format!("{} has no receipt", name())),
            Some(_) if !history.settings.replay => {}
            Some(receipt @ (line, outcome, count)) => {
                let is_calm = history.trouble.is_calm(message.line..line);
                findings.exact_receipts += u64::from(is_calm);
                if let Err(but) = judge(history, message, receipt, is_calm) {
                    let (name, at) = (name(), history.time(line) - Time::ZERO);
                    let says = format!("{name} is {outcome:?} with a count of {count}");
                    findings.violations.push(format!("{says}, but {but}, at {at:.6?}"));
                }
            }
        }
    }
}

fn judge(
    history: &History<'_>,
    message: &Publishing<'_>,
    (line, outcome, count): (Line, Outcome, u32),
    is_calm: bool,
) -> Result<(), String> {
    let holders = message.deliveries.iter().filter(|(_, at)| *at < line);
    let holders = BTreeSet::from_iter(holders.map(|(reader, _)| *reader));
    let nodes = holders.iter().map(|reader| &history.readers[reader.0]);
    let nodes = BTreeSet::from_iter(nodes.map(|it| it.run)).len();
    if count as usize > nodes {
        return Err(format!("only {nodes} had it"));
    }
    if is_calm && (outcome == Outcome::Incomplete || (count as usize) < nodes) {
        return Err(format!("{nodes} had it, and nothing went wrong"));
    }
    match (message.scope, outcome) {
        (_, Outcome::Incomplete) => Ok(()),
        (Scope::Inbox(_), Outcome::Complete) if holders.is_empty() => {
            Err("it had not arrived".into())
        }
        (Scope::Inbox(_), Outcome::NoSubscribers) if !message.deliveries.is_empty() => {
            Err("it arrived".into())
        }
        _ => {
            let wronged = history.readers_of(message).find(|reader| {
                (outcome == Outcome::NoSubscribers || !holders.contains(reader))
                    && is_vouched_for(history, &history.readers[reader.0], message, line)
            });
            wronged.map_or(Ok(()), |reader| {
                let has = if holders.contains(&reader) { "had" } else { "did not have" };
                Err(format!("{} {has} it", history.describe_reader(&history.readers[reader.0])))
            })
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
    let ends = [reading.run, message.run].map(|run| history.runs[run].node);
    reading.in_force < message.line
        && receipt < reading.ended
        && !reading.absences().any(|span| span.start < receipt && message.line < span.end)
        && !history.trouble.were_apart(ends, message.line..receipt)
}
