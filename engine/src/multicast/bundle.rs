//! A bundle holds what a node has published since it last sent anything. It is laid out so that
//! each tree's share is one slice of one buffer. A relay parses those bytes only for a child with a
//! filter.
//!
//! Each topic has a section, in the [layout of a batch](crate::wire::batch). Sections are sorted by
//! topic name, so those under one prefix are adjacent.

use std::{collections::BTreeMap, ops::Range, sync::Arc};

use bytes::Bytes;
use rootcast_base::Time;
use rootcast_overlay::Key;
use rootcast_reliability::{
    MessageNumber,
    flow::BatchPayload,
    publisher::{FlowShare, MessageRange},
};

use crate::{
    message::OutgoingMessage,
    topic::{SERVICES, Scope},
    wire::batch::{END, put_record},
};

/// A bundle is sealed before its mean section would pass this size. Only a single large message
/// makes a longer one.
const SECTION_BYTES: usize = 64 << 10;

/// The most that a record adds to its payload, in all but the first of a section.
const RECORD_OVERHEAD: usize = 8;

/// Holds either messages on any topics, or direct messages to one node, or service messages to one
/// node.
#[derive(Debug)]
pub(crate) struct OpenBundle {
    pub opened: Time,
    pub is_service: bool,
    /// How many of its sections are for topics or inboxes that this node is not publishing to yet.
    pub new_destinations: usize,
    /// Whether any of its sections follows messages that have no receipt yet.
    pub is_behind: bool,
    sections: Vec<BundleSection>,
    by_scope: BTreeMap<Scope, usize>,
    /// The section that was added to last.
    last: usize,
    cost: usize,
}

#[derive(Debug)]
struct BundleSection {
    scope: Scope,
    topic_name: Arc<str>,
    ranges: Vec<MessageRange>,
    bytes: Vec<u8>,
}

/// A finished bundle, in the form that the publisher takes.
pub(crate) struct SealedBundle {
    pub shares: Vec<(Key, TreeKind, FlowShare)>,
    /// The messages of each section.
    pub sections: Vec<Vec<MessageRange>>,
    pub cost: usize,
}

/// Which of a message's trees a share is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TreeKind {
    Topic,
    Prefix,
    Inbox,
}

impl OpenBundle {
    pub fn new(now: Time, is_service: bool) -> Self {
        let (sections, by_scope) = Default::default();
        Self {
            opened: now,
            is_service,
            new_destinations: 0,
            is_behind: false,
            sections,
            by_scope,
            last: 0,
            cost: 0,
        }
    }

    /// The memory that it will take once it is retained.
    pub fn cost(&self) -> usize {
        self.cost
    }

    pub fn is_direct(&self) -> bool {
        self.sections.first().is_some_and(|first| matches!(first.scope, Scope::Inbox(_)))
    }

    /// Which section is this scope's, if it has one.
    pub fn find(&self, scope: &Scope) -> Option<usize> {
        let is_last = self.sections.get(self.last).is_some_and(|last| last.scope == *scope);
        if is_last { Some(self.last) } else { self.by_scope.get(scope).copied() }
    }

    /// Whether a message may be added, to an existing section or a new one. `limit` is for the
    /// whole bundle.
    pub fn admits(&self, scope: &Scope, section: Option<usize>, size: usize, limit: usize) -> bool {
        let may_mix = !self.is_direct() && !matches!(scope, Scope::Inbox(_));
        let sections = self.sections.len() + usize::from(section.is_none());
        (may_mix || section.is_some()) && self.cost + size <= limit.min(sections * SECTION_BYTES)
    }

    pub fn add_section(&mut self, scope: Scope) -> usize {
        let topic_name = match &scope {
            Scope::Topic(topic) => topic.shared_name().clone(),
            _ if self.is_service => SERVICES.into(),
            _ => Arc::default(),
        };
        self.cost += topic_name.len() + 1;
        self.by_scope.insert(scope.clone(), self.sections.len());
        self.sections.push(BundleSection {
            scope,
            topic_name,
            ranges: Vec::new(),
            bytes: Vec::new(),
        });
        self.sections.len() - 1
    }

    pub fn push(&mut self, section: usize, number: MessageNumber, message: OutgoingMessage<'_>) {
        self.last = section;
        let BundleSection { ranges, bytes, .. } = &mut self.sections[section];
        let (before, expected) = (bytes.len(), ranges.last().map_or(0, MessageRange::end));
        match ranges.last_mut().filter(|_| expected == number.0) {
            Some(range) => range.count += 1,
            None => {
                ranges.push(MessageRange { first: number, count: 1 });
                self.cost += size_of::<MessageRange>();
            }
        }
        bytes.reserve(message.size() + RECORD_OVERHEAD);
        put_record(number.0 + 1 - expected, message.envelope, message.payload, bytes);
        self.cost += bytes.len() - before;
    }

    pub fn seal(mut self) -> SealedBundle {
        self.sections.sort_unstable_by(|a, b| a.scope.cmp(&b.scope));
        let (mut spans, mut body) = (TreeSpans::default(), Vec::new());
        for (index, BundleSection { scope, ranges, bytes, .. }) in
            self.sections.iter_mut().enumerate()
        {
            let start = body.len();
            bytes.push(END);
            if index == 0 {
                body = std::mem::take(bytes);
            } else {
                body.reserve(self.cost.saturating_sub(start));
                body.append(bytes);
            }
            spans.add(
                scope,
                index,
                start..body.len(),
                ranges.iter().map(|range| range.count).sum(),
            );
        }
        let body = to_retain(body);
        let mut topics = (0..0, Arc::default());
        let share = |TreeSpan { key, kind, sections, bytes, count }| {
            if topics.0 != sections {
                let names = self.sections[sections.clone()].iter().map(|it| it.topic_name.clone());
                topics = (sections.clone(), names.collect());
            }
            let payload = BatchPayload { topics: topics.1.clone(), body: body.slice(bytes) };
            (key, kind, FlowShare { sections, count, payload })
        };
        SealedBundle {
            shares: spans.all.into_iter().map(share).collect(),
            sections: self.sections.into_iter().map(|section| section.ranges).collect(),
            cost: self.cost,
        }
    }
}

/// Copies a body with excess capacity into a block of a round size, so that the next body fits
/// where this one is evicted. Shrinking it in place would leave a hole too small to grow another
/// body in, and the process would come to take twice its budget.
fn to_retain(body: Vec<u8>) -> Bytes {
    let size = body.len().next_multiple_of((body.len().next_power_of_two() / 128).max(1));
    if body.capacity() <= size {
        return body.into();
    }
    let mut block = Vec::with_capacity(size);
    block.extend_from_slice(&body);
    block.into()
}

/// The part of a bundle that one tree gets.
struct TreeSpan {
    key: Key,
    kind: TreeKind,
    sections: Range<usize>,
    bytes: Range<usize>,
    count: u32,
}

#[derive(Default)]
struct TreeSpans {
    all: Vec<TreeSpan>,
    /// The latest span of a topic, and of a prefix of each depth.
    latest: Vec<usize>,
}

impl TreeSpans {
    /// Adds the next section to the spans of all its trees.
    fn add(&mut self, scope: &Scope, section: usize, bytes: Range<usize>, count: u32) {
        let mut add = |depth: usize, key, kind| {
            let latest = self.latest.get(depth).map(|index| &mut self.all[*index]);
            if let Some(span) = latest.filter(|span| span.key == key) {
                (span.sections.end, span.bytes.end) = (section + 1, bytes.end);
                span.count += count;
            } else {
                self.latest.resize(self.latest.len().max(depth + 1), 0);
                self.latest[depth] = self.all.len();
                let (sections, bytes) = (section..section + 1, bytes.clone());
                self.all.push(TreeSpan { key, kind, sections, bytes, count });
            }
        };
        match scope {
            Scope::Topic(topic) => topic.keys().enumerate().for_each(|(depth, key)| {
                add(depth, key, if depth == 0 { TreeKind::Topic } else { TreeKind::Prefix });
            }),
            other => add(0, other.key(), TreeKind::Inbox),
        }
    }
}
