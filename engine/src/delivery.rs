//! A batch as a subscription reads it: runs of records from the sections of a
//! [bundle](crate::bundle), merged into the order in which their messages were published.

use std::{
    cmp::{Ordering, Reverse},
    collections::BinaryHeap,
    ops::Range,
};

use bytes::{Buf, Bytes};
use rootcast_base::NodeId;
use rootcast_filter::Pattern;
use rootcast_reliability::{MessageId, MessageNumber, StreamId, stream::Batch};

use crate::{
    Record, Scope, Topic,
    contents::{Contents, take, take_record},
};

/// Messages for one subscription. Their payloads are slices of the frame that brought them.
#[derive(Debug)]
pub struct Delivery {
    stream: StreamId,
    /// The run of the next message.
    first: Run,
    others: BinaryHeap<Reverse<Run>>,
    count: usize,
    cost: usize,
}

/// What is unread of some records in a row. Runs are ordered by their next messages.
#[derive(Debug, Default)]
struct Run {
    topic: Option<Topic>,
    pattern: Option<Pattern>,
    number: u64,
    /// From after the next record's step. It is empty when all is read.
    records: Bytes,
}

impl Delivery {
    /// Takes some slots, each run with the pattern that it matches. `body` is that of the contents,
    /// or a copy, and their labels are those of the scope.
    pub(crate) fn new(
        stream: StreamId,
        (contents, body): (&Contents, &Bytes),
        scope: &Scope,
        picks: impl Iterator<Item = (Range<usize>, Option<Pattern>)>,
    ) -> Self {
        let ((first, others), cost) = (Default::default(), Self::cost_of(contents));
        let mut delivery = Self { stream, first, others, count: 0, cost };
        for (slots, pattern) in picks {
            let topic = scope.topic_of(contents.label(slots.start));
            let (first, last) = (&contents.slots[slots.start], &contents.slots[slots.end - 1]);
            let records = body.slice(first.bytes.start..last.bytes.end);
            let run = Run { topic, pattern, number: first.number.0, records };
            match delivery.count {
                0 => delivery.first = run,
                _ => delivery.others.push(Reverse(run)),
            }
            delivery.count += slots.len();
        }
        delivery.choose_first();
        delivery
    }

    /// However few messages it has, it keeps their whole frame alive.
    pub(crate) fn cost_of(contents: &Contents) -> usize {
        Batch::OVERHEAD + contents.cargo.body.len()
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

    /// Who published the messages.
    pub fn publisher(&self) -> NodeId {
        self.stream.publisher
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
    type Item = Record;

    #[inline]
    fn next(&mut self) -> Option<Record> {
        let Run { number, records, .. } = &mut self.first;
        let mut rest = &records[..];
        let (envelope, payload) = take_record(&mut rest)?;
        let StreamId { publisher, incarnation, .. } = self.stream;
        let id = MessageId { publisher, incarnation, number: MessageNumber(*number) };
        let (envelope, payload) = (records.slice_ref(envelope), records.slice_ref(payload));
        if !rest.is_empty() {
            *number += take::<u64>(&mut rest)?;
        }
        records.advance(records.len() - rest.len());
        self.choose_first();
        self.count -= 1;
        Some(Record { id, envelope, payload })
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.count, Some(self.count))
    }
}

impl ExactSizeIterator for Delivery {}

impl Ord for Run {
    fn cmp(&self, other: &Self) -> Ordering {
        let rank = |run: &Self| (run.records.is_empty(), run.number);
        rank(self).cmp(&rank(other))
    }
}

impl PartialOrd for Run {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Run {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Run {}
