//! P1 and P2: each subscription gets each publisher's messages once and in order, and whatever it
//! does not get is announced by a gap first. For an inbox, only the first half holds.

use std::collections::{BTreeMap, BTreeSet};

use rootcast_engine::Scope;

use super::{
    Report,
    history::{History, Line, NEVER, Reading},
};
use crate::{Message, Node, Reader, Seen};

pub(super) fn check(history: &History<'_>, report: &mut Report) {
    let on_topics = history.messages.values().filter(|it| matches!(it.scope, Scope::Topic(_)));
    report.published = on_topics.count();
    for (reader, reading) in &history.readers {
        let mut follower = Follower::new(history, *reader, reading);
        for line in &reading.stream {
            follower.follow(*line, report);
        }
        follower.finish(report);
    }
}

/// Goes through one subscription's stream.
struct Follower<'a> {
    history: &'a History<'a>,
    reader: Reader,
    reading: &'a Reading<'a>,
    publishers: BTreeMap<Node, Progress>,
}

#[derive(Default)]
struct Progress {
    /// What was published since the subscription was in force, and has not been passed yet.
    owed: BTreeSet<Message>,
    last: Option<Message>,
    /// The gaps since then.
    gaps: Vec<Option<u64>>,
}

impl<'a> Follower<'a> {
    fn new(history: &'a History<'a>, reader: Reader, reading: &'a Reading<'a>) -> Self {
        let mut publishers = BTreeMap::<_, Progress>::new();
        let span = reading.in_force..history.end_of(reading);
        for (id, message) in history.messages.iter().filter(|_| !reading.is_inbox()) {
            if span.contains(&message.line) && reading.matches(message) {
                publishers.entry(history.runs[message.run].node).or_default().owed.insert(*id);
            }
        }
        Self { history, reader, reading, publishers }
    }

    fn follow(&mut self, line: Line, report: &mut Report) {
        match self.history.trace[line].seen {
            Seen::Delivered(_, message, from) => {
                if let Err(fault) = self.deliver(line, message, from) {
                    let (reader, at) = (self.reader, self.history.trace[line].at);
                    report
                        .violations
                        .push(format!("{reader:?} got {message:?} {fault}, at {at:?}"));
                }
            }
            Seen::Gap(_, publisher, missed) => {
                let mut runs = self.history.runs.iter();
                let has_ended = runs.any(|run| Some(run.node) == publisher && run.ended < line);
                report.gaps += 1;
                report.gaps_of_the_living += usize::from(!has_ended);
                match publisher {
                    Some(node) => self.publishers.entry(node).or_default().gaps.push(missed),
                    None => self.publishers.values_mut().for_each(|it| it.gaps.push(None)),
                }
            }
            _ => {}
        }
    }

    fn deliver(&mut self, line: Line, id: Message, from: Node) -> Result<(), String> {
        let (history, message) = (self.history, &self.history.messages[&id]);
        if !self.reading.matches(message) || history.runs[message.run].node != from {
            return Err("of another topic or publisher".into());
        }
        if message.deliveries[&self.reader] != line {
            return Err("twice".into());
        }
        let progress = self.publishers.entry(from).or_default();
        let last = progress.last.replace(id).map(|last| (last, history.messages[&last].run));
        if let Some((last, _)) = last.filter(|(last, run)| *last > id && *run == message.run) {
            return Err(format!("after {last:?}"));
        }
        // There is no word of a run that came and went unseen.
        let is_known = |run| run == message.run || last.is_some_and(|last| last.1 == run);
        let passed = progress.owed.extract_if(..id, |hole| is_known(history.messages[hole].run));
        let holes = Vec::from_iter(passed);
        progress.owed.remove(&id);
        let gaps = std::mem::take(&mut progress.gaps);
        let is_same_run = last.is_some_and(|last| last.1 == message.run);
        let was_owed =
            last.is_some_and(|last| history.messages[&last.0].line > self.reading.in_force);
        match gaps.iter().copied().sum::<Option<u64>>() {
            _ if gaps.is_empty() && !holes.is_empty() => {
                Err(format!("with no gap for {:?}", holes[0]))
            }
            Some(missed) if is_same_run && was_owed && missed != holes.len() as u64 => {
                Err(format!("after a gap of {missed}, where {} are missing", holes.len()))
            }
            _ => Ok(()),
        }
    }

    fn finish(self, report: &mut Report) {
        let (history, reader) = (self.history, self.reader);
        if self.reading.is_inbox() || history.end_of(self.reading) != NEVER {
            return;
        }
        if self.reading.in_force == NEVER || self.reading.absences.iter().any(|it| it.end == NEVER)
        {
            report.violations.push(format!("{reader:?} is not in force and attached at the end"));
        }
        let lasts = |id: &Message| history.runs[history.messages[id].run].ended == NEVER;
        for (id, message) in &history.messages {
            if message.line > self.reading.in_force && self.reading.matches(message) && lasts(id) {
                report.expected += 1;
                report.delivered += usize::from(message.deliveries.contains_key(&reader));
            }
        }
        let is_owed_word = |id: &Message, progress: &Progress| {
            let run = history.messages[id].run;
            let is_known = progress.last.is_some_and(|last| history.messages[&last].run == run);
            lasts(id) || (is_known && history.has_long_crashed(run))
        };
        for progress in self.publishers.values().filter(|progress| progress.gaps.is_empty()) {
            if let Some(id) = progress.owed.iter().find(|id| is_owed_word(id, progress)) {
                report.violations.push(format!("{reader:?} never got {id:?}, nor a gap for it"));
            }
        }
    }
}
