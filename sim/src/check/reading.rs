//! One subscription's life, and what it wanted when.

use std::ops::Range;

use rootcast_engine::{Key, Revision, Scope, Selection, Topic};

use super::history::{Line, NEVER, Publishing};
use crate::{Choice, Filter, Marking};

pub(super) struct Reading<'a> {
    pub run: usize,
    pub selection: &'a Selection,
    pub choice: Choice,
    pub edits: Vec<Edit<'a>>,
    pub key: Key,
    pub began: Line,
    pub in_force: Line,
    /// When it was dropped, or its node ended.
    pub ended: Line,
    /// When it was detached, and when it was not being read.
    pub detachments: Vec<Range<Line>>,
    pub stalls: Vec<Range<Line>>,
    /// The lines of its deliveries and gaps.
    pub stream: Vec<Line>,
}

pub(super) struct Edit<'a> {
    pub revision: Revision,
    pub filter: &'a Filter,
    pub made: Line,
    pub in_force: Line,
}

impl<'a> Reading<'a> {
    pub fn new(run: usize, selection: &'a Selection, began: Line) -> Self {
        let (choice, edits, detachments, stalls, stream) = Default::default();
        let (key, in_force, ended) = (selection.scope().key(), NEVER, NEVER);
        Self {
            run,
            selection,
            choice,
            edits,
            key,
            began,
            in_force,
            ended,
            detachments,
            stalls,
            stream,
        }
    }

    /// By the plain rule, and not by the index that the engine goes by.
    pub fn selects(&self, topic: &Topic) -> bool {
        match (self.selection.scope(), self.selection.patterns()) {
            (Scope::Under(prefix), []) => topic.as_str().starts_with(&**prefix),
            (Scope::Topic(own), []) => own == topic,
            (_, patterns) => patterns.iter().any(|it| it.matches(topic.as_str())),
        }
    }

    pub fn matches(&self, message: &Publishing<'_>) -> bool {
        match message.scope {
            Scope::Topic(topic) => self.selects(topic),
            _ => self.key == message.key,
        }
    }

    pub fn confirm_edits(&mut self, revision: Revision, line: Line) {
        for edit in self.edits.iter_mut().filter(|edit| edit.revision <= revision) {
            edit.in_force = edit.in_force.min(line);
        }
    }

    /// The filters that may have been applied to what was sent at the first line, by the last.
    pub fn filters(&self, lines: Range<Line>) -> impl Iterator<Item = &Filter> {
        let first = self.edits.partition_point(|edit| edit.in_force < lines.start);
        let last = self.edits.partition_point(|edit| edit.made < lines.end);
        let all = [&self.choice.filter].into_iter().chain(self.edits.iter().map(|it| it.filter));
        all.take(last + 1).skip(first)
    }

    /// Whether it is sure to want what has this marking, from the first line to the last.
    pub fn passes(&self, marking: Marking, lines: Range<Line>) -> bool {
        self.filters(lines).all(|filter| filter.passes(marking))
    }

    pub fn is_echo(&self, message: &Publishing<'_>) -> bool {
        let session = self.choice.session;
        message.run == self.run && session != 0 && session == message.marking.session
    }

    /// Whether it has wanted a message that it matches, from its publishing to this line.
    pub fn wants(&self, message: &Publishing<'_>, line: Line) -> bool {
        self.passes(message.marking, message.line..line) && !self.is_echo(message)
    }

    /// Whether it must not be given a message that it matches at this line.
    pub fn refuses(&self, message: &Publishing<'_>, line: Line) -> bool {
        let filter = self.filters(0..line).last();
        self.is_echo(message) || !filter.is_some_and(|filter| filter.passes(message.marking))
    }

    pub fn is_inbox(&self) -> bool {
        matches!(self.selection.scope(), Scope::Inbox(_))
    }

    pub fn absences(&self) -> impl Iterator<Item = Range<Line>> {
        self.detachments.iter().chain(&self.stalls).cloned()
    }
}
