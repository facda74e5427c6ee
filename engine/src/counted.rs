//! Which messages this node has had already, so that it is in each receipt once. Its subscriptions
//! overlap, are in different trees, read at their own paces, and come and go.
//!
//! A subscription reads each publisher's bundles in order. So all that it has had of one run is what it
//! selects between two message numbers, and that *span* is all that is kept. A section is known by the
//! number of its first message, which is the same in every tree.

use std::{collections::HashMap, sync::Arc, time::Duration};

use foldhash::fast::FixedState;
use rootcast_base::{Incarnation, NodeId, Time, free_spare_room};
use rootcast_reliability::{StreamId, SubscriptionId};

use crate::{Scope, Selection, Topic};

/// Its maps are looked into for every batch, and their order must reach no output.
#[derive(Debug, Default)]
pub(crate) struct Counted(HashMap<(NodeId, Incarnation), Run, FixedState>);

/// What the node has had of one run of a publisher.
#[derive(Debug, Default)]
pub(crate) struct Run {
    /// By the topic or the prefix of their tree.
    trees: HashMap<Arc<str>, Spans, FixedState>,
    has_prefixes: bool,
}

#[derive(Debug, Default)]
struct Spans {
    /// In the order of their subscriptions.
    all: Vec<Span>,
    /// The last number in any, and where one with it probably is. Those spare a search to the
    /// first of many subscriptions that read in step, and to the others.
    last: u64,
    leader: usize,
}

#[derive(Debug)]
struct Span {
    id: SubscriptionId,
    selection: Selection,
    numbers: Numbers,
    touched: Time,
}

/// The first and the last of some sections.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Numbers {
    first: u64,
    last: u64,
}

impl Numbers {
    pub const NONE: Self = Self { first: u64::MAX, last: 0 };

    pub fn add(&mut self, number: u64) {
        *self = self.and(Self { first: number, last: number });
    }

    fn and(self, other: Self) -> Self {
        Self { first: self.first.min(other.first), last: self.last.max(other.last) }
    }
}

impl Counted {
    pub fn run_of(&mut self, stream: StreamId) -> &mut Run {
        self.0.entry((stream.publisher, stream.incarnation)).or_default()
    }

    /// Forgets the spans that have not been touched for `lifetime`, by when their messages have their
    /// receipts, unless a subscription that is still reading has yet to come that far.
    pub fn tidy(&mut self, now: Time, lifetime: Duration) {
        let is_recent = |span: &Span| now < span.touched + lifetime;
        self.0.retain(|_, run| {
            let recent = run.trees.values().flat_map(|spans| &spans.all).filter(|it| is_recent(it));
            let Some(slowest) = recent.map(|span| span.numbers.last).min() else { return false };
            run.trees.retain(|_, spans| {
                spans.all.retain(|span| is_recent(span) || slowest < span.numbers.last);
                free_spare_room!(spans.all);
                !spans.all.is_empty()
            });
            free_spare_room!(run.trees);
            true
        });
        free_spare_room!(self.0);
    }
}

impl Run {
    /// Whether any subscription has had the section on this topic with this number.
    pub fn has(&self, topic: &Topic, number: u64) -> bool {
        let is_in = |name: &str| self.trees.get(name).is_some_and(|it| it.has(topic, number));
        is_in(topic.as_str()) || (self.has_prefixes && topic.prefixes().any(is_in))
    }

    /// A subscription has passed these sections. With none, it is waiting for room.
    pub fn add(&mut self, id: SubscriptionId, selection: &Selection, numbers: Numbers, now: Time) {
        let name = match selection.scope() {
            Scope::Topic(topic) => topic.shared_name(),
            Scope::Under(prefix) => prefix,
            Scope::Inbox(_) => return,
        };
        self.has_prefixes |= matches!(selection.scope(), Scope::Under(_));
        let spans = self.trees.entry(name.clone()).or_default();
        let place = spans.all.binary_search_by_key(&id, |span| span.id).unwrap_or_else(|place| {
            // Most trees have one subscription, and the first push would make room for four.
            spans.all.reserve_exact(usize::from(spans.all.is_empty()));
            spans
                .all
                .insert(place, Span { id, selection: selection.clone(), numbers, touched: now });
            place
        });
        let span = &mut spans.all[place];
        (span.numbers, span.touched) = (span.numbers.and(numbers), now);
        if spans.last < numbers.last {
            (spans.last, spans.leader) = (numbers.last, place);
        }
    }
}

impl Spans {
    fn has(&self, topic: &Topic, number: u64) -> bool {
        let has = |Span { numbers, selection, .. }: &Span| {
            (numbers.first..=numbers.last).contains(&number) && selection.find(topic).is_some()
        };
        number <= self.last && self.all.get(self.leader).into_iter().chain(&self.all).any(has)
    }
}
