//! A trace, sorted by what it is about. Moments are lines of the trace, which orders even what
//! happened at one time.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    time::Duration,
};

use rootcast_engine::{Outcome, PeerChange, Scope, Settings, Time};

use crate::{Message, Node, Reader, Record, Seen};

pub(super) type Line = usize;

/// The end of what has not ended.
pub(super) const NEVER: Line = Line::MAX;

/// How long after a fault the cluster may still be mending.
pub(super) const HEALING_TIME: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct History<'a> {
    pub trace: &'a [Record],
    pub retention_age: Duration,
    /// The lines at which something went wrong or changed.
    pub upsets: Vec<Line>,
    /// The runs that were refused for want of room, and not told of any since.
    pub starved: BTreeSet<usize>,
    pub runs: Vec<Run>,
    pub readers: BTreeMap<Reader, Reading<'a>>,
    pub messages: BTreeMap<Message, Publishing<'a>>,
    pub freezes: Vec<(Node, Range<Line>)>,
    pub splits: Vec<(&'a [Node], Range<Line>)>,
}

/// One run of one node.
pub(super) struct Run {
    pub node: Node,
    /// When it crashed or began to leave.
    pub ended: Line,
    pub has_crashed: bool,
}

pub(super) struct Reading<'a> {
    pub run: usize,
    pub scope: &'a Scope,
    pub in_force: Line,
    pub dropped: Line,
    /// When it was detached, or not being read.
    pub absences: Vec<Range<Line>>,
    /// The lines of its deliveries and gaps.
    pub stream: Vec<Line>,
}

pub(super) struct Publishing<'a> {
    pub run: usize,
    pub scope: &'a Scope,
    pub line: Line,
    /// When each reader first got it.
    pub deliveries: BTreeMap<Reader, Line>,
    pub receipt: Option<(Line, Outcome, u32)>,
}

fn close<'a>(spans: impl DoubleEndedIterator<Item = &'a mut Range<Line>>, line: Line) {
    if let Some(span) = spans.rev().find(|span| span.end == NEVER) {
        span.end = line;
    }
}

impl<'a> History<'a> {
    pub fn new(trace: &'a [Record], settings: &Settings) -> Self {
        let mut history = Self { trace, retention_age: settings.retention_age, ..Self::default() };
        let mut runs = BTreeMap::new();
        for (line, record) in trace.iter().enumerate() {
            history.add(line, &record.seen, &mut runs);
            let is_routine = match record.seen {
                Seen::Published(..) | Seen::Delivered(..) | Seen::Receipt(..) => true,
                Seen::Peer(.., change) => change != PeerChange::Doomed,
                _ => false,
            };
            history.upsets.extend((!is_routine).then_some(line));
        }
        history
    }

    fn add(&mut self, line: Line, seen: &'a Seen, runs: &mut BTreeMap<Node, usize>) {
        match seen {
            Seen::Started(node) => {
                runs.insert(*node, self.runs.len());
                self.runs.push(Run { node: *node, ended: NEVER, has_crashed: false });
            }
            Seen::Leaving(node) => self.runs[runs[node]].ended = line,
            Seen::Crashed(node) => {
                let run = &mut self.runs[runs[node]];
                (run.ended, run.has_crashed) = (run.ended.min(line), true);
                self.thaw(*node, line);
            }
            Seen::Frozen(node) => self.freezes.push((*node, line..NEVER)),
            Seen::Thawed(node) => self.thaw(*node, line),
            Seen::Split(side) => self.splits.push((side, line..NEVER)),
            Seen::Healed => close(self.splits.iter_mut().map(|(_, span)| span), line),
            Seen::Subscribing(reader, node, scope) => {
                let (run, absences, stream) = (runs[node], Vec::new(), Vec::new());
                let reading =
                    Reading { run, scope, in_force: NEVER, dropped: NEVER, absences, stream };
                self.readers.insert(*reader, reading);
            }
            Seen::Subscribed(reader) => self.reading(*reader).in_force = line,
            Seen::Unsubscribed(reader) => self.reading(*reader).dropped = line,
            Seen::Detached(reader) | Seen::Reading(reader, false) => {
                self.reading(*reader).absences.push(line..NEVER);
            }
            Seen::Attached(reader) | Seen::Reading(reader, true) => {
                close(self.reading(*reader).absences.iter_mut(), line);
            }
            Seen::Published(message, node, scope) => {
                let (run, deliveries) = (runs[node], BTreeMap::new());
                self.messages
                    .insert(*message, Publishing { run, scope, line, deliveries, receipt: None });
            }
            Seen::Delivered(reader, message, _) => {
                self.reading(*reader).stream.push(line);
                self.publishing(*message).deliveries.entry(*reader).or_insert(line);
            }
            Seen::Gap(reader, ..) => self.reading(*reader).stream.push(line),
            Seen::Receipt(message, outcome, count) => {
                self.publishing(*message).receipt = Some((line, *outcome, *count));
            }
            Seen::Full(node) => _ = self.starved.insert(runs[node]),
            Seen::Room(node) => _ = self.starved.remove(&runs[node]),
            Seen::Joined(_) | Seen::Stopped(_) | Seen::Peer(..) => {}
        }
    }

    fn thaw(&mut self, node: Node, line: Line) {
        close(self.freezes.iter_mut().filter(|it| it.0 == node).map(|(_, span)| span), line);
    }

    fn reading(&mut self, reader: Reader) -> &mut Reading<'a> {
        self.readers.get_mut(&reader).expect("a reader is first seen subscribing")
    }

    fn publishing(&mut self, message: Message) -> &mut Publishing<'a> {
        self.messages.get_mut(&message).expect("only what was published is delivered or settled")
    }

    /// When a subscription was dropped, or its node ended.
    pub fn end_of(&self, reading: &Reading<'_>) -> Line {
        reading.dropped.min(self.runs[reading.run].ended)
    }

    /// Whether a run crashed so long before the trace ends that its subscribers must have been told.
    pub fn has_long_crashed(&self, run: usize) -> bool {
        let (run, end) = (&self.runs[run], self.trace.last().map(|record| record.at));
        let due = self.time(run.ended).map(|at| at + self.retention_age + HEALING_TIME);
        run.has_crashed && due <= end
    }

    pub fn time(&self, line: Line) -> Option<Time> {
        self.trace.get(line).map(|record| record.at)
    }
}

impl Reading<'_> {
    pub fn matches(&self, message: &Publishing<'_>) -> bool {
        match (self.scope, message.scope) {
            (Scope::Under(prefix), Scope::Topic(topic)) => topic.as_str().starts_with(&**prefix),
            (own, its) => own == its,
        }
    }

    pub fn is_inbox(&self) -> bool {
        matches!(self.scope, Scope::Inbox(_))
    }
}
