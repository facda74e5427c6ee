//! A trace, sorted by what it is about. Moments are lines of the trace, which orders even what
//! happened at one time.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
};

use rootcast_engine::{Key, Outcome, Role, Scope, Selection, Settings, Time};

use super::{
    reading::{Edit, Reading},
    tasks::{Asking, Take},
    trouble::Trouble,
};
use crate::{Marking, Message, Node, Reader, Record, Seen, Work, trace::Ordinals};

pub(super) type Line = usize;

/// The end of what has not ended.
pub(super) const NEVER: Line = Line::MAX;

/// More than a message costs against the retention budget, besides its payload.
const MESSAGE_OVERHEAD: usize = 1024;

pub(super) struct History<'a> {
    pub trace: &'a [Record],
    pub settings: &'a Settings,
    pub trouble: Trouble<'a>,
    /// The runs that were refused for want of room, and not told of any since.
    pub starved: BTreeSet<usize>,
    pub runs: Vec<Run>,
    pub runs_of: BTreeMap<Node, Vec<usize>>,
    /// By their numbers.
    pub readers: Vec<Reading<'a>>,
    pub messages: Vec<Publishing<'a>>,
    pub requests: Vec<Asking<'a>>,
    pub takes: BTreeMap<Work, Vec<Take>>,
    pub responders: Vec<Reader>,
    topics: BTreeMap<Key, Audience>,
    prefix_readers: Vec<Reader>,
    ordinals: Ordinals,
}

#[derive(Default)]
struct Audience {
    messages: Vec<Message>,
    readers: Vec<Reader>,
}

/// One run of one node.
pub(super) struct Run {
    pub node: Node,
    /// When it crashed or began to leave.
    pub ended: Line,
    pub has_crashed: bool,
    /// Since when its messages may have filled the retention budget.
    pub filled: Line,
    published_bytes: usize,
}

pub(super) struct Publishing<'a> {
    pub run: usize,
    pub scope: &'a Scope,
    pub key: Key,
    pub marking: Marking,
    ordinal: u64,
    pub line: Line,
    /// Who got it, and when.
    pub deliveries: Vec<(Reader, Line)>,
    pub receipt: Option<(Line, Outcome, u32)>,
}

/// Opens a span or closes the last, unless it is so already.
pub(super) fn toggle(spans: &mut Vec<Range<Line>>, is_open: bool, line: Line) {
    match (spans.last_mut().filter(|span| span.end == NEVER), is_open) {
        (Some(span), false) => span.end = line,
        (None, true) => spans.push(line..NEVER),
        _ => {}
    }
}

impl<'a> History<'a> {
    pub fn new(trace: &'a [Record], settings: &'a Settings) -> Self {
        let (starved, runs, runs_of, readers, messages, topics, prefix_readers, ordinals) =
            Default::default();
        let (requests, takes, responders) = Default::default();
        // A grace may be set longer than the kill time, and a root's heir may begin a second one.
        let healing = settings.kill_time().max(settings.doom_time() + settings.grace * 2);
        let trouble = Trouble::new(trace, healing);
        let mut history = Self {
            trace,
            settings,
            trouble,
            starved,
            runs,
            runs_of,
            readers,
            messages,
            requests,
            takes,
            responders,
            topics,
            prefix_readers,
            ordinals,
        };
        trace.iter().enumerate().for_each(|(line, record)| history.add(line, &record.seen));
        for reading in &mut history.readers {
            reading.ended = reading.ended.min(history.runs[reading.run].ended);
            toggle(&mut reading.detachments, false, reading.ended);
            toggle(&mut reading.stalls, false, reading.ended);
        }
        history.trouble.add_absences(history.readers.iter().flat_map(Reading::absences));
        history
    }

    /// The node's latest run.
    fn run(&self, node: Node) -> usize {
        self.runs_of[&node].last().copied().unwrap_or_default()
    }

    fn add(&mut self, line: Line, seen: &'a Seen) {
        match *seen {
            Seen::Started(node) => {
                self.runs_of.entry(node).or_default().push(self.runs.len());
                let (ended, filled) = (NEVER, NEVER);
                self.runs.push(Run { node, ended, has_crashed: false, filled, published_bytes: 0 });
            }
            Seen::Leaving(node) | Seen::Crashed(node) => {
                let run = self.run(node);
                self.runs[run].ended = self.runs[run].ended.min(line);
                self.runs[run].has_crashed = matches!(seen, Seen::Crashed(_));
            }
            Seen::Subscribing(reader, node, ref selection) => {
                self.add_reader(line, reader, node, selection)
            }
            Seen::Subscribed(reader) => self.readers[reader.0].in_force = line,
            Seen::Unsubscribed(reader) => self.readers[reader.0].ended = line,
            Seen::Detached(reader) => toggle(&mut self.readers[reader.0].detachments, true, line),
            Seen::Attached(reader) => toggle(&mut self.readers[reader.0].detachments, false, line),
            Seen::Reading(reader, is_reading) => {
                toggle(&mut self.readers[reader.0].stalls, !is_reading, line);
            }
            Seen::Published(message, node, ref scope, size) => {
                self.add_message(line, message, (node, scope), size as usize);
            }
            Seen::Delivered(reader, message, _) => {
                self.readers[reader.0].stream.push(line);
                self.messages[message.0].deliveries.push((reader, line));
            }
            Seen::Gap(reader, ..) => self.readers[reader.0].stream.push(line),
            Seen::Receipt(message, outcome, count) => {
                self.messages[message.0].receipt = Some((line, outcome, count));
            }
            Seen::Full(node) => {
                let run = self.run(node);
                self.runs[run].filled = self.runs[run].filled.min(line);
                self.starved.insert(run);
            }
            Seen::Room(node) => _ = self.starved.remove(&self.run(node)),
            Seen::Chose(reader, ref choice) => {
                self.readers[reader.0].choice = (**choice).clone();
                self.responders
                    .extend(matches!(choice.role, Role::Responder { .. }).then_some(reader));
            }
            Seen::Editing(reader, revision, ref filter) => {
                let edit = Edit { revision, filter, made: line, in_force: NEVER };
                self.readers[reader.0].edits.push(edit);
            }
            Seen::Edited(reader, revision) => self.readers[reader.0].confirm_edits(revision, line),
            Seen::Marked(message, marking) => self.messages[message.0].marking = marking,
            _ => self.add_call(line, seen),
        }
    }

    fn add_call(&mut self, line: Line, seen: &'a Seen) {
        match *seen {
            Seen::Asked(_, node, ref topic, marking, reach) => {
                let (run, replies, finished) = (self.run(node), Vec::new(), NEVER);
                self.requests.push(Asking { run, topic, marking, reach, line, replies, finished });
                self.charge(run, 0, line);
            }
            Seen::Answered(request, reply) => self.requests[request.0].replies.push((line, reply)),
            Seen::Finished(request) => self.requests[request.0].finished = line,
            Seen::Took(reader, work, is_redelivered) => {
                let take = Take { reader, line, is_redelivered, responded: NEVER };
                self.takes.entry(work).or_default().push(take);
                self.charge(self.readers[reader.0].run, 0, line);
            }
            Seen::Responded(reader, work) => {
                let takes = self.takes.get_mut(&work).into_iter().flatten();
                takes.filter(|it| it.reader == reader).for_each(|it| it.responded = line);
            }
            _ => {}
        }
    }

    /// A run has sent a payload of this size.
    fn charge(&mut self, run: usize, size: usize, line: Line) {
        let publisher = &mut self.runs[run];
        publisher.published_bytes += size + MESSAGE_OVERHEAD;
        if publisher.published_bytes > self.settings.retention_bytes {
            publisher.filled = publisher.filled.min(line);
        }
    }

    fn add_reader(&mut self, line: Line, reader: Reader, node: Node, selection: &'a Selection) {
        let key = selection.scope().key();
        match selection.scope() {
            Scope::Topic(_) => self.topics.entry(key).or_default().readers.push(reader),
            Scope::Under(_) => self.prefix_readers.push(reader),
            Scope::Inbox(_) => {}
        }
        self.readers.push(Reading::new(self.run(node), selection, line));
    }

    fn add_message(&mut self, line: Line, id: Message, by: (Node, &'a Scope), size: usize) {
        let (run, scope, key) = (self.run(by.0), by.1, by.1.key());
        self.charge(run, size, line);
        if matches!(scope, Scope::Topic(_)) {
            self.topics.entry(key).or_default().messages.push(id);
        }
        let (ordinal, deliveries) = (self.ordinals.next(by.0, scope), Vec::new());
        self.messages.push(Publishing {
            run,
            scope,
            key,
            marking: Marking::default(),
            ordinal,
            line,
            deliveries,
            receipt: None,
        });
    }

    /// What was published for a subscription while it lasted.
    pub fn messages_for(&self, reading: &Reading<'_>) -> Vec<Message> {
        let all = match reading.selection.scope() {
            _ if !reading.choice.role.reads() => return Vec::new(),
            Scope::Topic(_) => &self.topics[&reading.key].messages,
            Scope::Under(_) => &Vec::from_iter((0..self.messages.len()).map(Message)),
            Scope::Inbox(_) => return Vec::new(),
        };
        let before = |line| all.partition_point(|id| self.messages[id.0].line < line);
        let meanwhile = all[before(reading.began)..before(reading.ended)].iter().copied();
        meanwhile.filter(|id| reading.matches(&self.messages[id.0])).collect()
    }

    /// The subscriptions that ever matched a message.
    pub fn readers_of(&self, message: &Publishing<'_>) -> impl Iterator<Item = Reader> {
        let exact = self.topics.get(&message.key).into_iter().flat_map(|topic| &topic.readers);
        exact.chain(&self.prefix_readers).copied().filter(|it| self.readers[it.0].matches(message))
    }

    /// Whether a subscription was in force for all these lines, within a run's reach, and never told
    /// otherwise.
    pub fn is_in_reach(&self, reading: &Reading<'_>, run: usize, lines: Range<Line>) -> bool {
        let ends = [reading.run, run].map(|run| self.runs[run].node);
        reading.in_force < lines.start
            && lines.end < reading.ended
            && !reading.absences().any(|span| span.start < lines.end && lines.start < span.end)
            && !self.trouble.were_apart(ends, lines)
    }

    /// Whether the publisher may have dropped a message from retention by that line.
    pub fn may_have_expired(&self, id: Message, line: Line) -> bool {
        let message = &self.messages[id.0];
        let is_old = self.time(message.line) + self.settings.retention_age <= self.time(line);
        (is_old || self.runs[message.run].filled < line)
            && !self.trouble.is_calm(message.line..line)
    }

    /// Whether a run has ended so lately that its subscribers may only hear of it at this line.
    pub fn may_be_missed(&self, run: usize, line: Line) -> bool {
        let ended = self.runs[run].ended;
        let due = self.time(ended) + self.settings.retention_age + self.trouble.healing;
        ended < line && (self.time(line) <= due || self.trouble.has_outage(ended..line))
    }

    /// Whether a message's publisher crashed while its stream was in use, and so long before the
    /// trace ends that its subscribers must have been told.
    pub fn is_long_overdue(&self, id: Message) -> bool {
        let (message, last) = (&self.messages[id.0], self.trace.len() - 1);
        let ended = self.runs[message.run].ended;
        matches!(self.trace.get(ended), Some(Record { seen: Seen::Crashed(_), .. }))
            && self.time(ended) < self.time(message.line) + self.settings.retention_age
            && ended < last
            && !self.may_be_missed(message.run, last)
    }

    /// Names a subscription as the trace file does.
    pub fn describe_reader(&self, reading: &Reading<'_>) -> String {
        format!("node {} on {}", self.runs[reading.run].node.0, reading.selection)
    }

    /// Names a message as the trace file does.
    pub fn describe_message(&self, id: Message) -> String {
        let message = &self.messages[id.0];
        let publisher = self.runs[message.run].node.0;
        format!("message {} of node {publisher} on {}", message.ordinal, message.scope)
    }

    /// A line past the end has the time of the last.
    pub fn time(&self, line: Line) -> Time {
        self.trace[line.min(self.trace.len() - 1)].at
    }
}
