//! A batch as a subscription reads it: runs of records from its sections, merged
//! into the order of publication.

use std::{
    cmp::{Ordering, Reverse},
    collections::BinaryHeap,
    ops::Range,
};

use bytes::{Buf, Bytes};
use rootcast_base::{NodeId, Time};
use rootcast_filter::Pattern;
use rootcast_reliability::{FlowId, MessageId, MessageNumber, flow::Batch};

use crate::{
    message::DeliveredMessage,
    topic::{Scope, Topic},
    wire::{
        batch::{ParsedBatch, take_record},
        take,
    },
};

/// Messages for one subscription. Their payloads are slices of the frame that brought them.
#[derive(Debug)]
pub struct Delivery {
    flow: FlowId,
    published: Time,
    /// The run of the next message.
    first: RecordRun,
    others: BinaryHeap<Reverse<RecordRun>>,
    count: usize,
    cost: usize,
}

/// The unread part of some consecutive records. Runs are ordered by their next messages.
#[derive(Debug, Default)]
struct RecordRun {
    topic: Option<Topic>,
    pattern: Option<Pattern>,
    number: u64,
    /// Starts after the next record's step. It is empty when all records are read.
    records: Bytes,
}

impl Delivery {
    /// Takes ranges of slots, each with the pattern that it matches. `body` is the body of
    /// `contents`, or a copy of it. The slots' topics must be in `scope`.
    pub(crate) fn new(
        (flow, published): (FlowId, Time),
        (contents, body): (&ParsedBatch, &Bytes),
        scope: &Scope,
        picks: impl Iterator<Item = (Range<usize>, Option<Pattern>)>,
    ) -> Self {
        let ((first, others), cost) = (Default::default(), Self::cost_of(contents));
        let mut delivery = Self { flow, published, first, others, count: 0, cost };
        for (slots, pattern) in picks {
            let topic = scope.topic_of(contents.topic_name(slots.start));
            let (first, last) = (&contents.slots[slots.start], &contents.slots[slots.end - 1]);
            let records = body.slice(first.bytes.start..last.bytes.end);
            let run = RecordRun { topic, pattern, number: first.number.0, records };
            match delivery.count {
                0 => delivery.first = run,
                _ => delivery.others.push(Reverse(run)),
            }
            delivery.count += slots.len();
        }
        delivery.choose_first();
        delivery
    }

    /// However few messages a delivery has, it keeps their whole frame in memory.
    pub(crate) fn cost_of(contents: &ParsedBatch) -> usize {
        Batch::OVERHEAD + contents.payload.body.len()
    }

    fn choose_first(&mut self) {
        if let Some(mut other) = self.others.peek_mut().filter(|other| other.0 < self.first) {
            std::mem::swap(&mut other.0, &mut self.first);
        }
    }

    /// Whether it holds more than one topic.
    pub(crate) fn is_mixed(&self) -> bool {
        self.others.iter().any(|other| other.0.topic != self.first.topic)
    }

    /// What to report as consumed once all of it is taken.
    pub fn cost(&self) -> usize {
        self.cost
    }

    /// When the messages were published.
    pub fn published(&self) -> Time {
        self.published
    }

    /// Who published the messages.
    pub fn publisher(&self) -> NodeId {
        self.flow.publisher
    }

    /// The topic of the next message. Direct messages have none.
    #[inline]
    pub fn topic(&self) -> Option<&Topic> {
        self.first.topic.as_ref()
    }

    /// The first of the [selection's patterns](crate::Selection::patterns) that this topic matches.
    #[inline]
    pub fn pattern(&self) -> Option<&Pattern> {
        self.first.pattern.as_ref()
    }
}

impl Iterator for Delivery {
    type Item = DeliveredMessage;

    #[inline]
    fn next(&mut self) -> Option<DeliveredMessage> {
        let RecordRun { number, records, .. } = &mut self.first;
        let mut rest = &records[..];
        let (envelope, payload) = take_record(&mut rest)?;
        let FlowId { publisher, incarnation, .. } = self.flow;
        let id = MessageId { publisher, incarnation, number: MessageNumber(*number) };
        let (envelope, payload) = (records.slice_ref(envelope), records.slice_ref(payload));
        if !rest.is_empty() {
            *number += take::<u64>(&mut rest)?;
        }
        records.advance(records.len() - rest.len());
        self.choose_first();
        self.count -= 1;
        Some(DeliveredMessage { id, envelope, payload })
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.count, Some(self.count))
    }
}

impl ExactSizeIterator for Delivery {}

impl Ord for RecordRun {
    fn cmp(&self, other: &Self) -> Ordering {
        let rank = |run: &Self| (run.records.is_empty(), run.number);
        rank(self).cmp(&rank(other))
    }
}

impl PartialOrd for RecordRun {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for RecordRun {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for RecordRun {}
