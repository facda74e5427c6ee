//! What a publisher is told of its messages.

use std::{collections::VecDeque, ops::Range, time::Duration};

use crate::{Counters, IncompleteCause, MessageNumber, Seq};

/// Whom a flow is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FlowAudience {
    /// Whoever subscribes. Messages are retained after their receipt, for subscribers that are out of
    /// reach.
    Subscribers,
    /// One node. Messages are dropped with their receipt.
    OneNode,
}

/// Messages whose numbers follow each other.
#[derive(Clone, Copy, Debug)]
pub struct MessageRange {
    /// The first of them.
    pub first: MessageNumber,
    /// How many there are.
    pub count: u32,
}

impl MessageRange {
    /// The number after the last.
    pub fn end(&self) -> u64 {
        self.first.0 + u64::from(self.count)
    }
}

/// The receipt of some messages.
#[derive(Clone, Debug)]
pub struct SettledReceipt {
    /// Which they are.
    pub ranges: Vec<MessageRange>,
    /// What became of them.
    pub outcome: ReceiptOutcome,
    /// Why acks for them were given up on, if any were.
    pub cause: Option<IncompleteCause>,
    /// The nodes that delivered them: exact, or a lower bound if a tree was repaired meanwhile.
    pub subscribers: u32,
    /// How long the receipt took.
    pub latency: Duration,
}

/// What became of a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReceiptOutcome {
    /// Every subscription known to the reachable cluster has it.
    Complete,
    /// Some subscriber was lost, or did not confirm.
    Incomplete,
    /// Nobody was subscribed.
    NoSubscribers,
}

impl SettledReceipt {
    /// How many messages it is for.
    pub fn count(&self) -> u64 {
        self.ranges.iter().map(|range| u64::from(range.count)).sum()
    }

    /// The messages that it is for.
    pub fn numbers(&self) -> impl Iterator<Item = MessageNumber> {
        self.ranges.iter().flat_map(|range| range.first.0..range.end()).map(MessageNumber)
    }

    /// Adds it to the totals.
    pub fn count_in(&self, counters: &mut Counters) {
        *match self.outcome {
            ReceiptOutcome::Complete => &mut counters.complete,
            ReceiptOutcome::Incomplete => &mut counters.incomplete,
            ReceiptOutcome::NoSubscribers => &mut counters.no_subscribers,
        } += self.count();
    }
}

/// One tree's delivery result for a batch. The sections fill its positions one after another, and
/// each message has its own count, since patterns and filters may match only some.
#[derive(Debug)]
pub(super) struct BatchResult {
    /// The part of the result that all the batch's messages share. Its `subscribers` is not used.
    pub common: DeliveryResult,
    /// Where the next section starts.
    pub next: Seq,
    /// The delivery counts by range, in order. Any that lie before the batch came too late for
    /// their receipts.
    pub counts: VecDeque<(Range<Seq>, u32)>,
}

impl BatchResult {
    /// The result for the next messages, and how many those are: `most` or, if their counts differ,
    /// fewer.
    pub fn take(&mut self, most: u32) -> (u32, DeliveryResult) {
        while self.counts.pop_front_if(|(range, _)| range.end <= self.next).is_some() {}
        let (end, subscribers) = match self.counts.front() {
            Some((range, count)) if range.start <= self.next => (range.end, *count),
            Some((range, _)) => (range.start, 0),
            None => (Seq(u64::MAX), 0),
        };
        let length = (end.0 - self.next.0).min(most.into());
        self.next.0 += length;
        (length as u32, DeliveryResult { subscribers, ..self.common })
    }
}

/// The delivery result of some messages, from one or more trees.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct DeliveryResult {
    pub subscribers: u32,
    pub incomplete: Option<IncompleteCause>,
    /// Whether there may have been deliveries besides those counted.
    pub has_uncounted: bool,
    pub was_sent: bool,
}

impl DeliveryResult {
    pub fn mark_incomplete(&mut self, cause: Option<IncompleteCause>) {
        self.incomplete = self.incomplete.max(cause);
    }

    pub fn and(mut self, other: Self) -> Self {
        self.subscribers = self.subscribers.saturating_add(other.subscribers);
        self.mark_incomplete(other.incomplete);
        self.has_uncounted |= other.has_uncounted;
        self.was_sent |= other.was_sent;
        self
    }

    pub fn outcome(self, audience: FlowAudience) -> ReceiptOutcome {
        match audience {
            // The addressee's ack settles a direct message. Without that ack, only a message that was
            // never sent is sure not to arrive.
            FlowAudience::OneNode if self.subscribers > 0 => ReceiptOutcome::Complete,
            FlowAudience::OneNode if self.was_sent => ReceiptOutcome::Incomplete,
            _ if self.incomplete.is_some() => ReceiptOutcome::Incomplete,
            FlowAudience::Subscribers if self.subscribers > 0 || self.has_uncounted => {
                ReceiptOutcome::Complete
            }
            _ => ReceiptOutcome::NoSubscribers,
        }
    }
}
