//! P1 and P2: each subscription gets each publisher's messages once and in order. Whatever it does
//! not get is announced by a gap first, and was no longer retained. An inbox is held to once and in
//! order only.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashSet;
use rootcast_engine::Time;

use super::{
    Findings,
    history::{History, Line, NEVER},
    reading::Reading,
};
use crate::{Message, Node, Seen};

pub(super) fn check(history: &History<'_>, findings: &mut Findings) {
    for reading in &history.readers {
        let mut follower = Follower::new(history, reading, findings);
        reading.stream.iter().for_each(|line| follower.follow(*line));
        follower.finish();
    }
}

/// Goes through one subscription's stream.
struct Follower<'a> {
    history: &'a History<'a>,
    reading: &'a Reading<'a>,
    findings: &'a mut Findings,
    publishers: BTreeMap<Node, Progress>,
    got: HashSet<Message>,
}

#[derive(Default)]
struct Progress {
    /// What was published since the subscription was asked for, and has not been passed yet.
    pending: BTreeSet<Message>,
    /// The last message, and when it came.
    last: Option<(Message, Time)>,
    /// The gaps since then: their lines, and their sizes.
    gaps: Vec<(Line, Option<u64>)>,
}

impl<'a> Follower<'a> {
    fn new(history: &'a History<'a>, reading: &'a Reading<'a>, findings: &'a mut Findings) -> Self {
        let mut publishers = BTreeMap::<_, Progress>::new();
        for id in history.messages_for(reading) {
            let publisher = history.runs[history.messages[id.0].run].node;
            publishers.entry(publisher).or_default().pending.insert(id);
        }
        Self { history, reading, findings, publishers, got: HashSet::default() }
    }

    fn describe(&self, what: &str) -> String {
        format!("{} {what}", self.history.describe_reader(self.reading))
    }

    fn flag(&mut self, line: Line, what: &str) {
        let at = self.history.time(line) - Time::ZERO;
        self.findings.violations.push(format!("{}, at {at:.6?}", self.describe(what)));
    }

    /// Whether a message is owed, if the filter passes it.
    fn is_covered(&self, id: Message) -> bool {
        self.history.messages[id.0].line > self.reading.in_force && !self.reading.is_inbox()
    }

    fn is_owed(&self, id: Message, line: Line) -> bool {
        self.is_covered(id) && self.reading.wants(&self.history.messages[id.0], line)
    }

    fn follow(&mut self, line: Line) {
        match self.history.trace[line].seen {
            Seen::Delivered(_, id, from) => {
                if let Err(fault) = self.deliver(line, id, from) {
                    self.flag(line, &format!("got {} {fault}", self.history.describe_message(id)));
                }
            }
            Seen::Gap(_, publisher, missed) => {
                self.findings.gaps += 1;
                if !self.is_warranted(line, publisher) {
                    self.flag(line, "was told of a needless gap");
                }
                let gap = (line, missed);
                match publisher {
                    Some(node) => self.publishers.entry(node).or_default().gaps.push(gap),
                    None => self.publishers.values_mut().for_each(|it| it.gaps.push(gap)),
                }
            }
            _ => {}
        }
    }

    fn is_warranted(&self, line: Line, publisher: Option<Node>) -> bool {
        let history = self.history;
        let runs = publisher.iter().flat_map(|node| &history.runs_of[node]);
        let progress = publisher.and_then(|node| self.publishers.get(&node));
        let next = progress.and_then(|it| self.next_of_past(it).or(it.pending.first().copied()));
        !history.settings.replay
            || runs.into_iter().any(|run| history.may_be_missed(*run, line))
            || next.is_some_and(|id| history.may_have_expired(id, line))
            || history.trouble.may_have_lasted(history.settings.retention_age, line)
    }

    /// A relay may have the beginning of a past whose middle its publisher no longer retains.
    fn next_of_past(&self, progress: &Progress) -> Option<Message> {
        let (Message(last), messages) = (progress.last?.0, &self.history.messages);
        let later = messages.iter().enumerate().skip(last + 1);
        let mut past = later.take_while(|(_, it)| it.line < self.reading.began);
        past.find(|(_, it)| it.run == messages[last].run && self.reading.matches(it))
            .map(|(id, _)| Message(id))
    }

    fn deliver(&mut self, line: Line, id: Message, from: Node) -> Result<(), String> {
        let (history, message) = (self.history, &self.history.messages[id.0]);
        let (run_of, now) = (|id: Message| history.messages[id.0].run, history.time(line));
        if !self.reading.matches(message) || history.runs[message.run].node != from {
            return Err("as of another topic or publisher".into());
        }
        if !self.reading.choice.role.reads() || self.reading.refuses(message, line) {
            return Err("which it does not want".into());
        }
        if !self.got.insert(id) {
            self.findings.duplicates += 1;
            return Err("twice".into());
        }
        let is_owed = self.is_owed(id, line);
        let progress = self.publishers.entry(from).or_default();
        let owed = &mut self.findings.messages[id.0];
        owed.expected += u64::from(progress.pending.remove(&id) && is_owed);
        owed.delivered += u64::from(is_owed && message.line < self.reading.ended);

        let last = progress.last.replace((id, now));
        let before = last.filter(|(last, _)| run_of(*last) == message.run);
        if let Some((later, _)) = last.filter(|(last, _)| *last > id) {
            self.findings.out_of_order += 1;
            return Err(format!("after {}", history.describe_message(later)));
        }
        // There is no word of a run that came and went unseen.
        let is_known = |run| run == message.run || last.is_some_and(|last| run_of(last.0) == run);
        let passed = Vec::from_iter(progress.pending.extract_if(..id, |it| is_known(run_of(*it))));
        let gaps = std::mem::take(&mut progress.gaps);
        let unwanted =
            passed.iter().filter(|id| self.is_covered(**id) && !self.is_owed(**id, line));
        let unwanted = unwanted.count();
        let holes = passed.into_iter().filter(|hole| self.is_owed(*hole, line));
        let (mut own, earlier): (Vec<_>, Vec<_>) = holes.partition(|it| run_of(*it) == message.run);
        if is_owed {
            let due = history.time(history.messages[own.first().unwrap_or(&id).0].line);
            let silence = now - before.map_or(due, |(_, at)| at.max(due));
            self.findings.longest_silence = self.findings.longest_silence.max(Some(silence));
        }
        self.excuse_unheard_of(last.map(|last| last.0), &mut own, Some(id));
        let holes = [&earlier[..], &own].concat();
        let before = before.filter(|(before, _)| self.is_covered(*before));
        let sizes = holes.len() as u64..=(holes.len() + unwanted) as u64;

        self.findings.cut_short += earlier.len() as u64;
        let lost = self.write_off(&own, gaps.last().map(|gap| gap.0));
        match (gaps.iter().map(|gap| gap.1).sum::<Option<u64>>(), lost) {
            _ if gaps.is_empty() && !holes.is_empty() => {
                Err(format!("with no gap for {}", history.describe_message(holes[0])))
            }
            (Some(missed), _) if before.is_some() && !sizes.contains(&missed) => {
                Err(format!("after a gap of {missed}, where {} are missing", holes.len()))
            }
            (_, Some(lost)) if history.settings.replay => {
                Err(format!("but not {}, which was retained", history.describe_message(lost)))
            }
            _ => Ok(()),
        }
    }

    /// There is no word of a stream that was opened and forgotten within one partition. Such holes
    /// lie between two pauses of the retention age in their publisher's messages.
    fn excuse_unheard_of(
        &mut self,
        before: Option<Message>,
        holes: &mut Vec<Message>,
        after: Option<Message>,
    ) {
        let (history, age) = (self.history, self.history.settings.retention_age);
        let are_apart = |earlier: Option<Message>, later: Option<Message>| {
            let Some([earlier, later]) =
                earlier.zip(later).map(|it| [it.0, it.1].map(|id| &history.messages[id.0]))
            else {
                return true;
            };
            earlier.run != later.run || history.time(earlier.line) + age <= history.time(later.line)
        };
        let stayed_cut =
            |hole: &Message| history.trouble.stayed_cut(history.messages[hole.0].line, age);
        if are_apart(before, holes.first().copied())
            && are_apart(holes.last().copied(), after)
            && holes.iter().all(stayed_cut)
        {
            self.findings.expired += holes.drain(..).len() as u64;
        }
    }

    /// Accounts for messages that did not come, and returns the first that should have.
    fn write_off(&mut self, holes: &[Message], gap: Option<Line>) -> Option<Message> {
        // A gap for a publisher that is out of reach comes before its last messages have expired.
        let gap = gap.map(|line| self.history.trouble.end_of_outage(line));
        let (history, mut first_lost) = (self.history, None);
        for &hole in holes {
            if history.settings.replay && gap.is_some_and(|at| history.may_have_expired(hole, at)) {
                self.findings.expired += 1;
            } else {
                self.findings.messages[hole.0].expected += 1;
                first_lost.get_or_insert(hole);
            }
        }
        first_lost
    }

    /// Whether a message's publisher, the subscription or the whole cluster ended before it had to be
    /// there.
    fn is_cut_short(&self, id: Message) -> bool {
        let (history, message) = (self.history, &self.history.messages[id.0]);
        let end = self.reading.ended.min(history.runs[message.run].ended);
        let due = history.time(message.line) + history.settings.retention_age;
        let is_early = history.time(end) < due + history.trouble.healing;
        history.trouble.ends_deserted()
            || (end != NEVER && (is_early || history.trouble.has_outage(message.line..end)))
    }

    fn finish(mut self) {
        let (history, reading) = (self.history, self.reading);
        let is_absent = reading.in_force == NEVER || reading.absences().any(|it| it.end == NEVER);
        let lasts = reading.ended == NEVER && !reading.is_inbox();
        if lasts && is_absent && !history.trouble.ends_deserted() {
            self.findings.debts.push(self.describe("is not in force and attached"));
        }
        let is_pending = reading.edits.last().is_some_and(|edit| edit.in_force == NEVER);
        if lasts && is_pending && !history.trouble.ends_deserted() {
            self.findings.debts.push(self.describe("has an edit that is not in force"));
        }
        for progress in std::mem::take(&mut self.publishers).into_values() {
            let run_of = |id: Message| history.messages[id.0].run;
            let tail = progress.pending.into_iter().filter(|id| self.is_owed(*id, NEVER));
            let (cut_short, mut due): (Vec<_>, Vec<_>) =
                tail.partition(|id| self.is_cut_short(*id));
            self.findings.cut_short += cut_short.len() as u64;
            self.excuse_unheard_of(progress.last.map(|last| last.0), &mut due, None);
            let gap = progress.gaps.last().map(|gap| gap.0);
            let lost = self.write_off(&due, gap).filter(|_| history.settings.replay);

            let is_known = |run| progress.last.is_some_and(|last| run_of(last.0) == run);
            let is_owed_word = |id: &Message| {
                let run = run_of(*id);
                reading.ended == NEVER && is_known(run) && history.runs[run].has_crashed
            };
            let untold = cut_short.into_iter().find(is_owed_word).or(due.first().copied());
            let (id, word) = match (untold.filter(|_| gap.is_none()), lost) {
                (Some(id), _) => (id, "nor a gap for it"),
                (None, Some(id)) => (id, "which was retained"),
                (None, None) => {
                    let last = progress.last.filter(|_| lasts && gap.is_none()).map(|last| last.0);
                    if let Some(last) = last.filter(|last| history.is_long_overdue(*last)) {
                        let last = history.describe_message(last);
                        self.findings
                            .debts
                            .push(self.describe(&format!("got no gap for the crash after {last}")));
                    }
                    continue;
                }
            };
            let debt = format!("never got {}, {word}", history.describe_message(id));
            self.findings.debts.push(self.describe(&debt));
        }
    }
}
