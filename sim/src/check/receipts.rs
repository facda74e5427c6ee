//! P3 and P7: every message gets a receipt, and what the receipt says is so.

use std::collections::BTreeSet;

use rootcast_engine::{Outcome, Role, Scope, Time};

use super::{
    Findings,
    history::{History, Line, NEVER},
};
use crate::{Message, Reader, Work};

pub(super) fn check(history: &History<'_>, findings: &mut Findings) {
    // Requests that nobody is left to decide keep their room until the application gives up on them.
    let is_stranded = |run: usize| {
        history.trouble.ends_deserted()
            && history.requests.iter().any(|it| it.run == run && it.finished == NEVER)
    };
    let starved = history.starved.iter().filter(|run| !is_stranded(**run));
    let starved = starved.map(|run| &history.runs[*run]);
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
                if let Err(but) = judge(history, Message(number), receipt, is_calm) {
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
    id: Message,
    (line, outcome, count): (Line, Outcome, u32),
    is_calm: bool,
) -> Result<(), String> {
    let (message, work) = (&history.messages[id.0], Work::Message(id));
    let groups = history.done_by(work, line);
    let holders = message.deliveries.iter().filter(|(_, at)| *at < line);
    let holders = BTreeSet::from_iter(holders.map(|(reader, _)| *reader));
    let nodes = holders.iter().map(|reader| &history.readers[reader.0]);
    let nodes = BTreeSet::from_iter(nodes.map(|it| it.run)).len() + groups.len();
    if count as usize > nodes {
        return Err(format!("only {nodes} had it"));
    }
    let is_timid = outcome == Outcome::Incomplete && !history.has_failed(work);
    // A burst can leave such a subscription behind, though it reads at once.
    let may_trail =
        || history.readers_of(message).any(|it| history.readers[it.0].choice.never_slows);
    if is_calm && (is_timid || (count as usize) < nodes) && !may_trail() {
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
            let has = |reader: Reader| {
                holders.contains(&reader) || groups.contains(&history.party(reader))
            };
            let wronged = history.readers_of(message).find(|reader| {
                let reading = &history.readers[reader.0];
                let is_wronged = match (reading.wants(message, line), outcome) {
                    _ if matches!(reading.choice.role, Role::Responder { .. }) => false,
                    (true, Outcome::Complete) => !has(*reader),
                    (true, _) => true,
                    // What a filter rejects has a subscriber, unless a session's plain one hides that.
                    (false, Outcome::NoSubscribers) => is_calm && message.marking.session == 0,
                    (false, _) => false,
                };
                is_wronged && history.is_in_reach(reading, message.run, message.line..line)
            });
            wronged.map_or(Ok(()), |reader| {
                let has = if has(reader) { "had" } else { "did not have" };
                Err(format!("{} {has} it", history.describe_reader(&history.readers[reader.0])))
            })
        }
    }
}
