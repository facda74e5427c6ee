//! What a publisher is told of its messages.

use std::{collections::VecDeque, ops::Range, time::Duration};

use crate::{Counters, MessageNumber, Seq};

/// Messages whose numbers follow each other.
#[derive(Clone, Copy, Debug)]
pub struct Run {
    /// The first of them.
    pub first: MessageNumber,
    /// How many there are.
    pub count: u32,
}

impl Run {
    /// The number after the last.
    pub fn end(&self) -> u64 {
        self.first.0 + u64::from(self.count)
    }
}

/// The receipt of some messages.
#[derive(Clone, Debug)]
pub struct Settled {
    /// Which they are.
    pub runs: Vec<Run>,
    /// What became of them.
    pub outcome: Outcome,
    /// The nodes that delivered them: exact, or a lower bound if a tree was repaired meanwhile.
    pub subscribers: u32,
    /// How long the receipt took.
    pub latency: Duration,
}

/// What became of a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// Every subscription known to the reachable cluster has it.
    Complete,
    /// Some subscriber was lost, or did not confirm.
    Incomplete,
    /// Nobody was subscribed.
    NoSubscribers,
}

impl Settled {
    /// How many messages it is for.
    pub fn count(&self) -> u64 {
        self.runs.iter().map(|run| u64::from(run.count)).sum()
    }

    /// Adds it to the totals.
    pub fn count_in(&self, counters: &mut Counters) {
        *match self.outcome {
            Outcome::Complete => &mut counters.complete,
            Outcome::Incomplete => &mut counters.incomplete,
            Outcome::NoSubscribers => &mut counters.no_subscribers,
        } += self.count();
    }
}

/// What one tree says of a batch. Its sections fill its positions one after another, and each message
/// has its own count, since patterns and filters may match only some.
#[derive(Debug)]
pub(super) struct BatchVerdict {
    /// All but the counts.
    pub common: Verdict,
    /// Whether it went to a root that was lost, so that no count is no proof of no subscriber.
    pub is_orphaned: bool,
    /// Where the next section starts.
    pub next: Seq,
    /// In order. Those before the batch came too late for their receipts.
    pub counts: VecDeque<(Range<Seq>, u32)>,
}

impl BatchVerdict {
    /// The verdict on the next messages, of which there are `most` or, if their counts differ, fewer.
    pub fn take(&mut self, most: u32) -> (u32, Verdict) {
        while self.counts.pop_front_if(|(range, _)| range.end <= self.next).is_some() {}
        let (end, subscribers) = match self.counts.front() {
            Some((range, count)) if range.start <= self.next => (range.end, *count),
            Some((range, _)) => (range.start, 0),
            None => (Seq(u64::MAX), 0),
        };
        let length = (end.0 - self.next.0).min(most.into());
        self.next.0 += length;
        let mut verdict = Verdict { subscribers, ..self.common };
        verdict.is_in_doubt |= self.is_orphaned && subscribers == 0 && !verdict.has_uncounted;
        (length as u32, verdict)
    }
}

/// What one or more trees say of some messages.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Verdict {
    pub subscribers: u32,
    pub is_in_doubt: bool,
    /// Whether there may have been deliveries besides those counted.
    pub has_uncounted: bool,
    pub was_sent: bool,
}

impl Verdict {
    pub fn and(mut self, other: Self) -> Self {
        self.subscribers = self.subscribers.saturating_add(other.subscribers);
        self.is_in_doubt |= other.is_in_doubt;
        self.has_uncounted |= other.has_uncounted;
        self.was_sent |= other.was_sent;
        self
    }

    pub fn for_subscribers(self) -> Outcome {
        if self.is_in_doubt {
            Outcome::Incomplete
        } else if self.subscribers > 0 || self.has_uncounted {
            Outcome::Complete
        } else {
            Outcome::NoSubscribers
        }
    }

    /// A direct message has one addressee, whose word settles it. Without that word, only one that
    /// never left is sure not to arrive.
    pub fn for_one_node(self) -> Outcome {
        if self.subscribers > 0 {
            Outcome::Complete
        } else if self.was_sent || self.is_in_doubt {
            Outcome::Incomplete
        } else {
            Outcome::NoSubscribers
        }
    }
}
