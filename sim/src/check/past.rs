//! `since`: a subscription that asks for the past passes over none of it that is still retained.

use std::collections::BTreeMap;

use super::{Findings, history::History};
use crate::{Message, Reader, Seen};

pub(super) fn check(history: &History<'_>, findings: &mut Findings) {
    let readers = history.readers.iter().enumerate();
    for (number, reading) in readers.filter(|(_, it)| !it.choice.since.is_zero()) {
        let mut got = BTreeMap::new();
        for line in &reading.stream {
            if let Seen::Delivered(_, id, _) = history.trace[*line].seen {
                got.insert((history.messages[id.0].run, id), *line);
            }
        }
        let before = history.messages.iter().take_while(|it| it.line < reading.in_force);
        for (id, message) in before.enumerate().map(|(id, it)| (Message(id), it)) {
            let published = history.time(message.line);
            let next = got.range((message.run, id)..).next();
            let Some((_, &line)) = next.filter(|((run, _), _)| *run == message.run) else {
                continue;
            };
            let is_asked_for = published + reading.choice.since > history.time(reading.began)
                && reading.matches(message)
                && reading.wants(message, line);
            let is_retained = history.time(line) < published + history.settings.retention_age
                && line < history.runs[message.run].filled;
            let has_it = message.deliveries.iter().any(|(reader, _)| *reader == Reader(number));
            if is_asked_for && is_retained && !has_it && history.settings.replay {
                let (who, what) = (history.describe_reader(reading), history.describe_message(id));
                findings
                    .violations
                    .push(format!("{who} asked for the past, and did not get {what}"));
                break;
            }
        }
    }
}
