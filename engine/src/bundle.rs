//! What a node has published since it last sent anything, laid out so that each tree's share of it
//! is one slice of one buffer. A relay looks into those bytes only for a child that is choosy.
//!
//! Each topic has a section, and the sections are in the order of their names, so those under one
//! prefix are side by side. A section is its records and a zero, and its topic is a label of the batch. A
//! record is the step from the last message's number to its own, twice its payload's length, and the
//! payload. If that length has 1 added, an envelope and its length come before the payload.

use std::{collections::BTreeMap, ops::Range, sync::Arc};

use bytes::Bytes;
use rootcast_base::Time;
use rootcast_overlay::Key;
use rootcast_reliability::{
    MessageNumber,
    publisher::{Run, Share},
    stream::{Batch, Cargo},
};

use crate::{
    Post, Scope,
    contents::{END, put_record},
    settings::MAX_BUNDLE,
    tree::Kind,
};

/// A bundle is sealed before its mean section would pass this size. Only a single large message makes
/// a longer one.
const SECTION_BYTES: usize = 64 << 10;

/// No bundle has more sections, since each counts toward the bundle's size with at least one `Run`.
pub(crate) const MAX_SECTIONS: usize = MAX_BUNDLE / size_of::<Run>();

/// The label of [calls](crate::calls). That of direct messages is empty.
pub(crate) const CALLS: &str = "$";

/// The most that a record adds to its payload, in all but the first of a section.
const RECORD_OVERHEAD: usize = 8;

/// Messages on any topics, or direct messages or calls to one node.
#[derive(Debug)]
pub(crate) struct Bundle {
    pub opened: Time,
    pub is_calls: bool,
    /// How many of its sections are for where this node is not publishing yet.
    pub new_destinations: usize,
    /// Whether any of its sections follows messages that have no receipt yet.
    pub is_behind: bool,
    sections: Vec<Section>,
    by_scope: BTreeMap<Scope, usize>,
    /// The section that was added to last.
    last: usize,
    cost: usize,
}

#[derive(Debug)]
struct Section {
    scope: Scope,
    label: Arc<str>,
    runs: Vec<Run>,
    bytes: Vec<u8>,
}

/// A bundle as the publisher takes it.
pub(crate) struct Sealed {
    pub shares: Vec<(Key, Kind, Share)>,
    /// The messages of each section.
    pub sections: Vec<Vec<Run>>,
    pub cost: usize,
}

pub(crate) fn is_calls(batch: &Batch) -> bool {
    batch.cargo().is_some_and(|cargo| matches!(&cargo.labels[..], [only] if **only == *CALLS))
}

impl Bundle {
    pub fn new(now: Time, is_calls: bool) -> Self {
        let (sections, by_scope) = Default::default();
        Self {
            opened: now,
            is_calls,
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

    /// Whether a message may join it, in a section that it has or in a new one. `limit` is for the
    /// whole bundle.
    pub fn admits(&self, scope: &Scope, section: Option<usize>, size: usize, limit: usize) -> bool {
        let may_mix = !self.is_direct() && !matches!(scope, Scope::Inbox(_));
        let sections = self.sections.len() + usize::from(section.is_none());
        (may_mix || section.is_some()) && self.cost + size <= limit.min(sections * SECTION_BYTES)
    }

    pub fn add_section(&mut self, scope: Scope) -> usize {
        let label = match &scope {
            Scope::Topic(topic) => topic.shared_name().clone(),
            _ if self.is_calls => CALLS.into(),
            _ => Arc::default(),
        };
        self.cost += label.len() + 1;
        self.by_scope.insert(scope.clone(), self.sections.len());
        self.sections.push(Section { scope, label, runs: Vec::new(), bytes: Vec::new() });
        self.sections.len() - 1
    }

    pub fn push(&mut self, section: usize, number: MessageNumber, post: Post<'_>) {
        self.last = section;
        let Section { runs, bytes, .. } = &mut self.sections[section];
        let (before, expected) = (bytes.len(), runs.last().map_or(0, Run::end));
        match runs.last_mut().filter(|_| expected == number.0) {
            Some(run) => run.count += 1,
            None => {
                runs.push(Run { first: number, count: 1 });
                self.cost += size_of::<Run>();
            }
        }
        bytes.reserve(post.size() + RECORD_OVERHEAD);
        put_record(number.0 + 1 - expected, post.envelope, post.payload, bytes);
        self.cost += bytes.len() - before;
    }

    pub fn seal(mut self) -> Sealed {
        self.sections.sort_unstable_by(|a, b| a.scope.cmp(&b.scope));
        let (mut spans, mut body) = (Spans::default(), Vec::new());
        for (index, Section { scope, runs, bytes, .. }) in self.sections.iter_mut().enumerate() {
            let start = body.len();
            bytes.push(END);
            if index == 0 {
                body = std::mem::take(bytes);
            } else {
                body.reserve(self.cost.saturating_sub(start));
                body.append(bytes);
            }
            spans.add(scope, index, start..body.len(), runs.iter().map(|run| run.count).sum());
        }
        let body = to_retain(body);
        let mut labels = (0..0, Arc::default());
        let share = |Span { key, kind, sections, bytes, count }| {
            if labels.0 != sections {
                let names = self.sections[sections.clone()].iter().map(|it| it.label.clone());
                labels = (sections.clone(), names.collect());
            }
            let cargo = Cargo { labels: labels.1.clone(), body: body.slice(bytes) };
            (key, kind, Share { sections, count, cargo })
        };
        Sealed {
            shares: spans.all.into_iter().map(share).collect(),
            sections: self.sections.into_iter().map(|section| section.runs).collect(),
            cost: self.cost,
        }
    }
}

/// Copies a body that has room to spare into a block of a round size, so that the next one fits where
/// it was evicted. Shrunk in place it would leave a hole too small to grow another in, and the process
/// would come to take twice its budget.
fn to_retain(body: Vec<u8>) -> Bytes {
    let size = body.len().next_multiple_of((body.len().next_power_of_two() / 128).max(1));
    if body.capacity() <= size {
        return body.into();
    }
    let mut block = Vec::with_capacity(size);
    block.extend_from_slice(&body);
    block.into()
}

/// The stretch of a bundle that one tree gets.
struct Span {
    key: Key,
    kind: Kind,
    sections: Range<usize>,
    bytes: Range<usize>,
    count: u32,
}

#[derive(Default)]
struct Spans {
    all: Vec<Span>,
    /// The latest span of a topic, and of a prefix of each depth.
    latest: Vec<usize>,
}

impl Spans {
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
                self.all.push(Span { key, kind, sections, bytes, count });
            }
        };
        match scope {
            Scope::Topic(topic) => topic.keys().enumerate().for_each(|(depth, key)| {
                add(depth, key, if depth == 0 { Kind::Topic } else { Kind::Prefix });
            }),
            other => add(0, other.key(), Kind::Inbox),
        }
    }
}
