//! Which messages this node has already delivered, so that each receipt counts the node once. Its
//! subscriptions overlap, are in different trees, read at their own paces, and come and go.
//!
//! A subscription reads each publisher's bundles in order. So an unfiltered subscription has
//! received, of one incarnation, exactly what it selects between two message numbers, and only that
//! *span* is kept. For subscriptions that have had a filter, or are not in force yet, a bitmap
//! keeps the latest message numbers. A message older than the bitmap is not counted, so a count may
//! be too low but is never too high.

mod bitmap;

use std::{collections::HashMap, ops::Range, sync::Arc, time::Duration};

use foldhash::fast::FixedState;
use rootcast_base::{Incarnation, NodeId, Time, shrink_excess_capacity};
use rootcast_reliability::{FlowId, SubscriptionId, flow::DeliveryKind};

use crate::{
    interest::Selection,
    topic::{Scope, prefixes},
    wire::batch::{MessageSlot, ParsedBatch},
};
use bitmap::NumberBitmap;

/// Its maps are read for every batch. Their iteration order must not affect any output.
#[derive(Debug, Default)]
pub(super) struct DeliveryHistory(HashMap<(NodeId, Incarnation), PublisherHistory, FixedState>);

/// What the node has delivered of one incarnation of a publisher.
#[derive(Debug, Default)]
pub(super) struct PublisherHistory {
    /// By the topic or the prefix of their tree.
    trees: HashMap<Arc<str>, ReadSpans, FixedState>,
    has_prefixes: bool,
    /// The numbers of the messages that filters have passed, and when the last one passed.
    passed: NumberBitmap,
    passed_at: Time,
}

#[derive(Debug, Default)]
struct ReadSpans {
    /// In the order of their subscriptions.
    all: Vec<ReadSpan>,
    /// The highest number in any span, and the index of a span that probably has it. When many
    /// subscriptions read in step, `last` saves the first of them a search, and `leader` saves the
    /// others one.
    last: u64,
    leader: usize,
}

#[derive(Debug)]
struct ReadSpan {
    id: SubscriptionId,
    selection: Selection,
    numbers: NumberRange,
    touched: Time,
}

/// The first and the last number of some messages.
#[derive(Clone, Copy, Debug)]
pub(super) struct NumberRange {
    first: u64,
    last: u64,
}

impl NumberRange {
    pub const NONE: Self = Self { first: u64::MAX, last: 0 };

    /// The range of some slots of one section.
    pub fn of(slots: &[MessageSlot]) -> Self {
        let ends = slots.first().zip(slots.last());
        ends.map_or(Self::NONE, |(first, last)| Self { first: first.number.0, last: last.number.0 })
    }

    pub fn and(self, other: Self) -> Self {
        Self { first: self.first.min(other.first), last: self.last.max(other.last) }
    }
}

impl DeliveryHistory {
    pub fn of_publisher(&mut self, flow: FlowId) -> &mut PublisherHistory {
        self.0.entry((flow.publisher, flow.incarnation)).or_default()
    }

    /// Forgets the spans that have not changed for `lifetime`, by when their messages have their
    /// receipts. A span stays if a subscription that is still reading has not yet come that far.
    pub fn tidy(&mut self, now: Time, lifetime: Duration) {
        let is_recent = |span: &ReadSpan| now < span.touched + lifetime;
        self.0.retain(|_, history| {
            let recent =
                history.trees.values().flat_map(|spans| &spans.all).filter(|it| is_recent(it));
            let slowest = recent.map(|span| span.numbers.last).min();
            let has_recent_passed =
                history.passed.last().is_some() && now < history.passed_at + lifetime;
            let Some(slowest) = slowest.or(has_recent_passed.then_some(u64::MAX)) else {
                return false;
            };
            history.trees.retain(|_, spans| {
                spans.all.retain(|span| is_recent(span) || slowest < span.numbers.last);
                shrink_excess_capacity!(spans.all);
                !spans.all.is_empty()
            });
            shrink_excess_capacity!(history.trees);
            true
        });
        shrink_excess_capacity!(self.0);
    }
}

impl PublisherHistory {
    /// Reports those of one section's `slots` that no subscription is known to have received.
    /// Returns whether any of the others were found.
    pub fn report_new(
        &self,
        contents: &ParsedBatch,
        slots: Range<usize>,
        mut report: impl FnMut(Range<usize>, DeliveryKind),
    ) -> bool {
        let (topic, number) =
            (contents.topic_name(slots.start), contents.slots[slots.start].number.0);
        let is_in = |name: &str| self.trees.get(name).is_some_and(|it| it.has(topic, number));
        if is_in(topic) || (self.has_prefixes && prefixes(topic).any(is_in)) {
            return true;
        }
        if self.passed.last() < Some(number) {
            report(slots, DeliveryKind::First);
            return false;
        }
        let mut has_others = false;
        for slot in slots {
            match self.passed.contains(contents.slots[slot].number.0) {
                Some(true) => has_others = true,
                Some(false) => report(slot..slot + 1, DeliveryKind::First),
                None => report(slot..slot + 1, DeliveryKind::MaybeRepeat),
            }
        }
        has_others
    }

    /// A subscription with a filter has received this message.
    pub fn add_one(&mut self, number: u64, now: Time) {
        self.passed_at = now;
        self.passed.insert(number);
    }

    /// An unfiltered subscription has received what it selects of `numbers`. An empty range means
    /// that it is waiting for room in its queue.
    pub fn add(
        &mut self,
        id: SubscriptionId,
        selection: &Selection,
        numbers: NumberRange,
        now: Time,
    ) {
        let name = match selection.scope() {
            Scope::Topic(topic) => topic.shared_name(),
            Scope::Under(prefix) => prefix,
            Scope::Inbox(_) => return,
        };
        self.has_prefixes |= matches!(selection.scope(), Scope::Under(_));
        let spans = self.trees.entry(name.clone()).or_default();
        let index = spans.all.binary_search_by_key(&id, |span| span.id).unwrap_or_else(|index| {
            // Most trees have one subscription, and the first push would make room for four.
            spans.all.reserve_exact(usize::from(spans.all.is_empty()));
            spans.all.insert(
                index,
                ReadSpan { id, selection: selection.clone(), numbers, touched: now },
            );
            index
        });
        let span = &mut spans.all[index];
        if span.selection.patterns().len() != selection.patterns().len() {
            span.selection = selection.clone();
        }
        (span.numbers, span.touched) = (span.numbers.and(numbers), now);
        if spans.last < numbers.last {
            (spans.last, spans.leader) = (numbers.last, index);
        }
    }
}

impl ReadSpans {
    fn has(&self, topic: &str, number: u64) -> bool {
        let has = |ReadSpan { numbers, selection, .. }: &ReadSpan| {
            (numbers.first..=numbers.last).contains(&number) && selection.selects(topic)
        };
        number <= self.last && self.all.get(self.leader).into_iter().chain(&self.all).any(has)
    }
}
