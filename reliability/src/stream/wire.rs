//! What the two ends of a feed say to each other. [`Offer`] and [`Ack`] travel on the link, in
//! order. [`Data`] may be lost, repeated or overtaken.

use std::ops::Range;

use bytes::Bytes;
use rootcast_base::{Age, Time};
use serde::{Deserialize, Serialize};

use super::{Batch, Content};
use crate::{FeedId, Seq, StreamId};

/// Opens a feed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Offer {
    /// The feed's name.
    pub feed: FeedId,
    /// What it carries.
    pub stream: StreamId,
    /// Where the sender starts. The receiver asks for what it needs from before.
    pub(crate) start: Seq,
    /// The sender's floor. The receiver reports no higher until all below it have answered.
    pub(crate) floor: Seq,
    /// Whether the stream is at rest at `start`.
    pub(crate) is_at_rest: bool,
    /// Positions up to `start`, each with the age of the message before it.
    pub(crate) marks: Vec<(Seq, Age)>,
}

impl Offer {
    /// When the message before its start was published, or a later time.
    pub fn last_published(&self, now: Time) -> Option<Time> {
        self.marks.last().map(|(_, age)| now - *age)
    }
}

/// Counts the requests for replay on one feed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Round(pub u64);

/// The header of a payload frame.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Data {
    /// Which feed it belongs to.
    pub feed: FeedId,
    /// The last request that the sender has finished with. This travels behind the replay, so the
    /// receiver never asks again for what is only slow to arrive.
    pub(super) served: Round,
    pub(super) start: Seq,
    pub(super) count: u64,
    pub(super) age: Age,
    pub(super) kind: Kind,
    pub(super) haste: Haste,
}

/// Who is waiting for the acks of a batch, and of all before it. Other acks may gather for a moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Haste {
    Nobody,
    /// The sender, whose window is filling.
    Sender,
    /// The publisher, and so every node on the way.
    Publisher,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) enum Kind {
    Messages,
    Rest,
    Lost {
        is_counted: bool,
    },
    /// Tells only that everything before `start` has been sent, which shows up a lost tail.
    Probe,
    /// Messages that come without their bytes, since the receiver published them.
    Own,
}

impl Data {
    pub(super) fn probe(feed: FeedId, served: Round, start: Seq) -> Self {
        let (age, haste) = (Age::default(), Haste::Nobody);
        Self { feed, served, start, count: 0, age, kind: Kind::Probe, haste }
    }

    pub(super) fn carrying(
        feed: FeedId,
        served: Round,
        (batch, haste): (Batch, Haste),
        now: Time,
    ) -> (Self, Bytes) {
        let (start, count, age) = (batch.range.start, batch.count(), batch.published.age(now));
        let (kind, body) = match batch.content {
            Content::Messages(bytes) => (Kind::Messages, bytes),
            Content::Rest => (Kind::Rest, Bytes::new()),
            Content::Lost { is_counted } => (Kind::Lost { is_counted }, Bytes::new()),
        };
        (Self { feed, served, start, count, age, kind, haste }, body)
    }

    /// The frame as it is sent to the node that published it.
    pub(super) fn for_origin(self, body: Bytes) -> (Self, Bytes) {
        match self.kind {
            Kind::Messages => (Self { kind: Kind::Own, ..self }, Bytes::new()),
            _ => (self, body),
        }
    }

    /// Undoes [`for_origin`](Self::for_origin), given the batch that the publisher has at a position.
    pub(crate) fn restore(
        self,
        body: Bytes,
        own: impl FnOnce(Seq) -> Option<Batch>,
    ) -> (Self, Bytes) {
        let Kind::Own = self.kind else { return (self, body) };
        let (kind, body) = match own(self.start).map(|batch| (batch.count(), batch.content)) {
            Some((count, Content::Messages(body))) if count == self.count => (Kind::Messages, body),
            Some((_, Content::Lost { is_counted })) => (Kind::Lost { is_counted }, body),
            _ => (Kind::Lost { is_counted: false }, body),
        };
        (Self { kind, ..self }, body)
    }

    pub(super) fn end(&self) -> Seq {
        Seq(self.start.0.saturating_add(self.count))
    }

    pub(super) fn into_batch(self, body: Bytes, now: Time) -> Option<Batch> {
        let content = match self.kind {
            Kind::Messages => Content::Messages(body),
            Kind::Rest => Content::Rest,
            Kind::Lost { is_counted } => Content::Lost { is_counted },
            Kind::Probe | Kind::Own => return None,
        };
        let range = self.start..self.end();
        (!range.is_empty()).then_some(Batch { range, published: now - self.age, content })
    }
}

/// The one voice of a receiver and everything below it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ack {
    /// Which feed it answers.
    pub feed: FeedId,
    pub(crate) progress: Progress,
    /// How many nodes delivered the positions that have come under the floor. Each node is counted
    /// in one ack only, so a repair can lose counts but never doubles them.
    pub(crate) counts: Vec<(Range<Seq>, u32)>,
    /// A new request for replay, which replaces the last.
    pub(crate) want: Option<(Round, Vec<Range<Seq>>)>,
}

/// Where a receiver stands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Progress {
    /// Nothing before this need be pushed.
    pub head: Seq,
    /// The receiver has passed on what is before this, which frees the window.
    pub taken: Seq,
    /// Every subscription below has what is before this. It falls when one attaches that lags.
    pub floor: Seq,
    /// Whether some node below has yet to answer the offer, and so may still lower the floor.
    pub is_tentative: bool,
    /// Whether the receiver is the run that publishes the stream, and so has its bytes.
    pub is_origin: bool,
    /// Before this, acks were given up on.
    pub doubt: Seq,
    /// Before this, there were deliveries that the counts may miss.
    pub uncounted: Seq,
    /// The last request that the receiver has seen the end of.
    pub served: Round,
}
