//! One subscription's life, and which messages it wanted when.

use std::{collections::BTreeMap, ops::Range};

use rootcast_engine::{Key, ReceiptOutcome, Revision, Scope, Selection, Topic};

use super::lines::{NEVER, TraceLine};
use crate::{MessageAttributes, SimSubscription, SubjectEdit, SubjectFilter, SubscriptionSpec};

pub(super) struct SubscriptionHistory<'a> {
    pub incarnation: usize,
    pub selection: &'a Selection,
    pub spec: SubscriptionSpec,
    pub edits: Vec<FilterEdit<'a>>,
    /// The runs of its trigger, by the line at which their message was published.
    pub firings: BTreeMap<TraceLine, Firing>,
    pub key: Key,
    pub began: TraceLine,
    pub in_force: TraceLine,
    /// When it was dropped, or its node ended.
    pub ended: TraceLine,
    /// When it was detached, and when it was not being read.
    pub detachments: Vec<Range<TraceLine>>,
    pub stalls: Vec<Range<TraceLine>>,
    /// The lines of its deliveries and gaps.
    pub yielded: Vec<TraceLine>,
}

pub(super) struct MessageHistory<'a> {
    pub incarnation: usize,
    pub scope: &'a Scope,
    pub key: Key,
    pub attributes: MessageAttributes,
    pub ordinal: u64,
    pub line: TraceLine,
    /// Who got it, and when.
    pub deliveries: Vec<(SimSubscription, TraceLine)>,
    /// Whose opaque filter rejected it on arrival, and when.
    pub rejections: Vec<(SimSubscription, TraceLine)>,
    pub receipt: Option<(TraceLine, ReceiptOutcome, u32)>,
}

/// One run of a subscription's trigger.
pub(super) struct Firing {
    /// The publisher's.
    pub incarnation: usize,
    pub edit: SubjectEdit,
    /// When the subscriber read the message.
    pub read: TraceLine,
}

pub(super) struct FilterEdit<'a> {
    pub revision: Revision,
    pub filter: &'a SubjectFilter,
    pub made: TraceLine,
    pub in_force: TraceLine,
}

impl<'a> SubscriptionHistory<'a> {
    pub fn new(incarnation: usize, selection: &'a Selection, began: TraceLine) -> Self {
        let (spec, edits, firings, detachments, stalls, yielded) = Default::default();
        let (key, in_force, ended) = (selection.scope().key(), NEVER, NEVER);
        Self {
            incarnation,
            selection,
            spec,
            edits,
            firings,
            key,
            began,
            in_force,
            ended,
            detachments,
            stalls,
            yielded,
        }
    }

    /// Uses the reference matcher, and not the engine's index.
    pub fn selects(&self, topic: &Topic) -> bool {
        match (self.selection.scope(), self.selection.patterns()) {
            (Scope::Under(prefix), []) => topic.as_str().starts_with(&**prefix),
            (Scope::Topic(own), []) => own == topic,
            (_, patterns) => patterns.iter().any(|it| it.matches(topic.as_str())),
        }
    }

    pub fn matches(&self, message: &MessageHistory<'_>) -> bool {
        match message.scope {
            Scope::Topic(topic) => self.selects(topic),
            _ => self.key == message.key,
        }
    }

    pub fn confirm_edits(&mut self, revision: Revision, line: TraceLine) {
        for edit in self.edits.iter_mut().filter(|edit| edit.revision <= revision) {
            edit.in_force = edit.in_force.min(line);
        }
    }

    /// The versions of the filter that a message may have met, if it was sent at the first of these
    /// lines and arrived at the last.
    pub fn filters(&self, lines: Range<TraceLine>) -> impl Iterator<Item = &SubjectFilter> {
        let first = self.edits.partition_point(|edit| edit.in_force < lines.start);
        let last = self.edits.partition_point(|edit| edit.made < lines.end);
        let all = [&self.spec.filter].into_iter().chain(self.edits.iter().map(|it| it.filter));
        all.take(last + 1).skip(first)
    }

    /// Whether every one of those versions passes a message with these attributes.
    pub fn passes(&self, attributes: MessageAttributes, lines: Range<TraceLine>) -> bool {
        self.filters(lines).all(|filter| filter.passes(attributes))
    }

    /// Whether the subscription's own session published the message.
    pub fn is_echo(&self, message: &MessageHistory<'_>) -> bool {
        let session = self.spec.session;
        message.incarnation == self.incarnation
            && session != 0
            && session == message.attributes.session
    }

    /// The subscriber's filter just before a line.
    pub fn filter_at(&self, line: TraceLine) -> &SubjectFilter {
        let made = self.edits.partition_point(|edit| edit.made < line);
        self.edits[..made].last().map_or(&self.spec.filter, |edit| edit.filter)
    }

    /// The edits of a message's subject that its publisher's trigger made before it, in order.
    pub fn firings_before(
        &self,
        message: &MessageHistory<'_>,
    ) -> impl Iterator<Item = (TraceLine, &Firing)> {
        let earlier = self.firings.range(..message.line).map(|(line, firing)| (*line, firing));
        earlier.filter(|(_, it)| {
            it.incarnation == message.incarnation
                && Some(it.edit.subject) == message.attributes.subject
        })
    }

    /// Whether it has wanted a message that it matches, from its publishing to this line.
    pub fn wants(&self, message: &MessageHistory<'_>, line: TraceLine) -> bool {
        let passes = self.passes(message.attributes, message.line..line);
        (passes || self.firings.contains_key(&message.line)) && !self.is_echo(message)
    }

    /// Whether it must not be given a message that it matches at this line.
    pub fn refuses(&self, message: &MessageHistory<'_>, line: TraceLine) -> bool {
        let passes = self.filter_at(line).passes(message.attributes);
        self.is_echo(message) || !(passes || self.firings.contains_key(&message.line))
    }

    pub fn is_inbox(&self) -> bool {
        matches!(self.selection.scope(), Scope::Inbox(_))
    }

    pub fn absences(&self) -> impl Iterator<Item = Range<TraceLine>> {
        self.detachments.iter().chain(&self.stalls).cloned()
    }
}
