//! Requests and queue groups. A task goes to one of each party that wants it, and to another only as
//! redelivered. Every request ends, and what its asker is told is so.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
};

use rootcast_engine::{Reach, Role, Scope, Time, Topic};

use super::{
    Findings,
    history::{History, Line, NEVER},
    reading::Reading,
};
use crate::{Marking, Reader, Reply, Work};

/// A worker's or a responder's turn at a task.
pub(super) struct Take {
    pub reader: Reader,
    pub line: Line,
    pub is_redelivered: bool,
    pub responded: Line,
}

pub(super) struct Asking<'a> {
    pub run: usize,
    pub topic: &'a Topic,
    pub marking: Marking,
    pub reach: Reach,
    pub line: Line,
    pub replies: Vec<(Line, Reply)>,
    pub finished: Line,
}

/// Those of whom one is to do a task.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Party<'a> {
    Group(&'a Role),
    Alone(Reader),
}

impl History<'_> {
    pub fn party(&self, reader: Reader) -> Party<'_> {
        match &self.readers[reader.0].choice.role {
            role @ (Role::Worker { .. } | Role::Responder { group: Some(_) }) => Party::Group(role),
            _ => Party::Alone(reader),
        }
    }

    pub fn takes_of(&self, work: Work) -> &[Take] {
        self.takes.get(&work).map_or(&[], Vec::as_slice)
    }

    /// The parties that had done a task by this line.
    pub fn done_by(&self, work: Work, line: Line) -> BTreeSet<Party<'_>> {
        let done = self.takes_of(work).iter().filter(|take| take.responded < line);
        let done = done.filter(|take| !self.readers[take.reader.0].choice.fails);
        done.map(|take| self.party(take.reader)).collect()
    }

    /// Whether one that always fails had taken a task.
    pub fn has_failed(&self, work: Work) -> bool {
        self.takes_of(work).iter().any(|take| self.readers[take.reader.0].choice.fails)
    }

    fn describe_work(&self, work: Work) -> String {
        match work {
            Work::Message(id) => self.describe_message(id),
            Work::Request(id) => {
                let Asking { run, topic, .. } = self.requests[id.0];
                format!("request {} of node {} on {topic}", id.0, self.runs[run].node.0)
            }
        }
    }
}

pub(super) fn check(history: &History<'_>, findings: &mut Findings) {
    let mut flag = |work, line, but: String| {
        let (name, at) = (history.describe_work(work), history.time(line) - Time::ZERO);
        findings.violations.push(format!("{name} {but}, at {at:.6?}"));
    };
    for (&work, takes) in &history.takes {
        for (index, take) in takes.iter().enumerate() {
            if let Err(but) = judge_take(history, work, take, &takes[..index]) {
                let who = history.describe_reader(&history.readers[take.reader.0]);
                flag(work, take.line, format!("was taken by {who} {but}"));
            }
        }
    }
    for (number, request) in history.requests.iter().enumerate() {
        let work = Work::Request(crate::Request(number));
        if request.finished != NEVER {
            judge_request(history, work, request)
                .unwrap_or_else(|but| flag(work, request.finished, but));
        } else if history.runs[request.run].ended == NEVER && !history.trouble.ends_deserted() {
            findings.debts.push(format!("{} is not finished", history.describe_work(work)));
        }
    }
}

fn judge_take(
    history: &History<'_>,
    work: Work,
    take: &Take,
    earlier: &[Take],
) -> Result<(), &'static str> {
    let reading = &history.readers[take.reader.0];
    let (topic, marking, sent) = match work {
        Work::Message(id) => match &history.messages[id.0] {
            message @ &super::history::Publishing { scope: Scope::Topic(topic), .. } => {
                if reading.is_echo(message) {
                    return Err("of its own session");
                }
                (topic, message.marking, message.line)
            }
            _ => return Err("though it is direct"),
        },
        Work::Request(id) => {
            let request = &history.requests[id.0];
            (request.topic, request.marking, request.line)
        }
    };
    let party = history.party(take.reader);
    let mut mates = earlier.iter().filter(|other| history.party(other.reader) == party);
    let is_passed = reading.filters(sent..take.line).any(|filter| filter.passes(marking));
    if !reading.selects(topic) || !is_passed {
        Err("which does not want it")
    } else if earlier.iter().any(|other| other.reader == take.reader) {
        Err("twice")
    } else if !take.is_redelivered && mates.any(|other| !other.is_redelivered) {
        Err("after another of its group, and not as redelivered")
    } else if take.is_redelivered
        && !history.has_failed(work)
        && history.trouble.is_calm(sent..take.line)
    {
        Err("as redelivered, though nothing went wrong")
    } else {
        Ok(())
    }
}

fn judge_request(history: &History<'_>, work: Work, request: &Asking<'_>) -> Result<(), String> {
    let (takes, lines) = (history.takes_of(work), request.line..request.finished);
    let is_calm = history.trouble.is_calm(lines.clone());
    // A responder has been out of touch for a grace when it is told that it is detached.
    let told_by = history.time(request.finished) + history.settings.grace;
    let is_adrift =
        |span: &Range<Line>| lines.start < span.end && history.time(span.start) <= told_by;
    let owed = parties(history, request, |it| {
        history.is_in_reach(it, request.run, lines.clone())
            && (is_calm || !it.detachments.iter().any(is_adrift))
    });
    let asked = BTreeSet::from_iter(takes.iter().map(|take| history.party(take.reader)));
    let (told, is_for_one) = (request.replies.len(), request.reach == Reach::One);
    if told == 0 || (is_for_one && (told > 1 || asked.len() > 1)) {
        return Err(format!("was taken by {} parties, and has {told} answers", asked.len()));
    }
    let mut times = BTreeMap::<Reply, usize>::new();
    for &(line, reply) in &request.replies {
        let times = times.entry(reply).or_default();
        *times += 1;
        let responded = |node, fails| {
            let readers = takes.iter().filter(|it| it.responded < line);
            let readers = readers.map(|it| &history.readers[it.reader.0]);
            readers
                .filter(|it| history.runs[it.run].node == node && it.choice.fails == fails)
                .count()
        };
        let is_so = match reply {
            Reply::Done(node) => responded(node, false) >= *times,
            Reply::Failed(node) => responded(node, true) >= *times,
            Reply::Lost(_) => !is_calm,
            Reply::Nobody => takes.is_empty() && owed.is_empty() && told == 1,
            Reply::Several(count) => {
                takes.is_empty() && is_for_one && count > 1 && (!is_calm || count == owed.len())
            }
        };
        if !is_so {
            return Err(format!("has the answer {reply:?}, which is not so"));
        }
    }
    // A root in grace lets a request go to the one responder that it knows.
    let is_several = matches!(request.replies[0].1, Reply::Several(_));
    if told < owed.len() && !is_several && (!is_for_one || is_calm) {
        return Err(format!("has {told} answers, and {} parties want it", owed.len()));
    }
    Ok(())
}

/// Those with a responder that is fit, and that wanted the request from its start to its end.
fn parties<'a>(
    history: &'a History<'_>,
    request: &Asking<'_>,
    is_fit: impl Fn(&Reading<'_>) -> bool,
) -> BTreeSet<Party<'a>> {
    let lines: Range<Line> = request.line..request.finished;
    let wants = |reader: &Reader| {
        let reading = &history.readers[reader.0];
        reading.selects(request.topic)
            && reading.passes(request.marking, lines.clone())
            && is_fit(reading)
    };
    history.responders.iter().copied().filter(wants).map(|it| history.party(it)).collect()
}
