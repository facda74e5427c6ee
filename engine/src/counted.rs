//! Which messages this node has had already, so that it is in each receipt once. Its subscriptions
//! overlap, are in different trees, read at their own paces, and come and go.
//!
//! A subscription reads each publisher's bundles in order. So all that one with no filter has had of one
//! run is what it selects between two message numbers, and that *span* is all that is kept. For those
//! that have had a filter, or are not in force yet, the latest numbers are kept themselves. A message
//! from before those is not counted, so that a count may be too low but is never too high.

mod picked;

use std::{collections::HashMap, ops::Range, sync::Arc, time::Duration};

use foldhash::fast::FixedState;
use rootcast_base::{Incarnation, NodeId, Time, free_spare_room};
use rootcast_reliability::{StreamId, SubscriptionId, stream::Novelty};

use crate::{
    Scope, Selection,
    contents::{Contents, Slot},
    topic::prefixes,
};
use picked::Picked;

/// Its maps are looked into for every batch, and their order must reach no output.
#[derive(Debug, Default)]
pub(crate) struct Counted(HashMap<(NodeId, Incarnation), Had, FixedState>);

/// What the node has had of one run of a publisher.
#[derive(Debug, Default)]
pub(crate) struct Had {
    /// By the topic or the prefix of their tree.
    trees: HashMap<Arc<str>, Spans, FixedState>,
    has_prefixes: bool,
    /// The numbers that filters have passed, and when last.
    picked: Picked,
    picked_at: Time,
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

/// The first and the last of some messages.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Numbers {
    first: u64,
    last: u64,
}

impl Numbers {
    pub const NONE: Self = Self { first: u64::MAX, last: 0 };

    /// Those of some slots of one section.
    pub fn of(slots: &[Slot]) -> Self {
        let ends = slots.first().zip(slots.last());
        ends.map_or(Self::NONE, |(first, last)| Self { first: first.number.0, last: last.number.0 })
    }

    pub fn and(self, other: Self) -> Self {
        Self { first: self.first.min(other.first), last: self.last.max(other.last) }
    }
}

impl Counted {
    pub fn had_of(&mut self, stream: StreamId) -> &mut Had {
        self.0.entry((stream.publisher, stream.incarnation)).or_default()
    }

    /// Forgets the spans that have not been touched for `lifetime`, by when their messages have their
    /// receipts, unless a subscription that is still reading has yet to come that far.
    pub fn tidy(&mut self, now: Time, lifetime: Duration) {
        let is_recent = |span: &Span| now < span.touched + lifetime;
        self.0.retain(|_, had| {
            let recent = had.trees.values().flat_map(|spans| &spans.all).filter(|it| is_recent(it));
            let slowest = recent.map(|span| span.numbers.last).min();
            let is_picking = had.picked.last().is_some() && now < had.picked_at + lifetime;
            let Some(slowest) = slowest.or(is_picking.then_some(u64::MAX)) else { return false };
            had.trees.retain(|_, spans| {
                spans.all.retain(|span| is_recent(span) || slowest < span.numbers.last);
                free_spare_room!(spans.all);
                !spans.all.is_empty()
            });
            free_spare_room!(had.trees);
            true
        });
        free_spare_room!(self.0);
    }
}

impl Had {
    /// Tells of those among some slots of one section that no subscription is known to have had, and
    /// returns whether there are others.
    pub fn tell_new(
        &self,
        contents: &Contents,
        slots: Range<usize>,
        mut tell: impl FnMut(Range<usize>, Novelty),
    ) -> bool {
        let (topic, number) = (contents.label(slots.start), contents.slots[slots.start].number.0);
        let is_in = |name: &str| self.trees.get(name).is_some_and(|it| it.has(topic, number));
        if is_in(topic) || (self.has_prefixes && prefixes(topic).any(is_in)) {
            return true;
        }
        if self.picked.last() < Some(number) {
            tell(slots, Novelty::New);
            return false;
        }
        let mut has_others = false;
        for slot in slots {
            match self.picked.contains(contents.slots[slot].number.0) {
                Some(true) => has_others = true,
                Some(false) => tell(slot..slot + 1, Novelty::New),
                None => tell(slot..slot + 1, Novelty::Unknown),
            }
        }
        has_others
    }

    /// A subscription with a filter has had this message.
    pub fn add_one(&mut self, number: u64, now: Time) {
        self.picked_at = now;
        self.picked.insert(number);
    }

    /// One with none has had what it selects of these. With none, it is waiting for room.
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
        if span.selection.patterns().len() != selection.patterns().len() {
            span.selection = selection.clone();
        }
        (span.numbers, span.touched) = (span.numbers.and(numbers), now);
        if spans.last < numbers.last {
            (spans.last, spans.leader) = (numbers.last, place);
        }
    }
}

impl Spans {
    fn has(&self, topic: &str, number: u64) -> bool {
        let has = |Span { numbers, selection, .. }: &Span| {
            (numbers.first..=numbers.last).contains(&number) && selection.selects(topic)
        };
        number <= self.last && self.all.get(self.leader).into_iter().chain(&self.all).any(has)
    }
}
