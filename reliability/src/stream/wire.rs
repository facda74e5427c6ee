//! What the two ends of a feed say to each other. [`Offer`] and [`Ack`] travel on the link, in
//! order. [`Data`] may be lost, repeated or overtaken.

use std::ops::Range;

use rootcast_base::{Age, Time, bounded};
use serde::{Deserialize, Deserializer, Serialize};

use super::{Batch, Cargo, Content};
use crate::{FeedId, Revision, Seq, StreamId};

/// The most marks in an offer.
pub(super) const MAX_MARKS: usize = 12;
/// The most counts in one ack. Where patterns match every other topic, each section has its own.
pub(super) const MAX_COUNTS: usize = 64;
/// How many ranges one request for replay may name.
pub(super) const MAX_RANGES: usize = 32;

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
    #[serde(deserialize_with = "bounded::list::<MAX_MARKS, _, _>")]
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
    Blank,
    Part(Revision),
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
    ) -> (Self, Cargo) {
        let (start, count, age) = (batch.range.start, batch.count(), batch.published.age(now));
        let (kind, cargo) = match batch.content {
            Content::Messages(cargo) => (Kind::Messages, cargo),
            Content::Part(revision, cargo) => (Kind::Part(revision), cargo),
            Content::Blank => (Kind::Blank, Cargo::default()),
            Content::Rest => (Kind::Rest, Cargo::default()),
            Content::Lost { is_counted } => (Kind::Lost { is_counted }, Cargo::default()),
        };
        (Self { feed, served, start, count, age, kind, haste }, cargo)
    }

    /// What is left of a frame whose cargo cannot be read: word that it was sent.
    pub fn without_cargo(self) -> Self {
        Self::probe(self.feed, self.served, self.end())
    }

    /// Fills a blank frame, given the batch that its publisher has at a position.
    pub(crate) fn restore(
        self,
        cargo: Cargo,
        own: impl FnOnce(Seq) -> Option<Batch>,
    ) -> (Self, Cargo) {
        let Kind::Blank = self.kind else { return (self, cargo) };
        let (kind, cargo) = match own(self.start).map(|batch| (batch.count(), batch.content)) {
            Some((count, Content::Messages(own))) if count == self.count => (Kind::Messages, own),
            Some((_, Content::Lost { is_counted })) => (Kind::Lost { is_counted }, cargo),
            _ => (Kind::Lost { is_counted: false }, cargo),
        };
        (Self { kind, ..self }, cargo)
    }

    pub(super) fn end(&self) -> Seq {
        Seq(self.start.0.saturating_add(self.count))
    }

    pub(super) fn into_batch(self, cargo: Cargo, now: Time) -> Option<Batch> {
        let content = match self.kind {
            Kind::Messages => Content::Messages(cargo),
            Kind::Part(revision) => Content::Part(revision, cargo),
            Kind::Blank => Content::Blank,
            Kind::Rest => Content::Rest,
            Kind::Lost { is_counted } => Content::Lost { is_counted },
            Kind::Probe => return None,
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
    #[serde(deserialize_with = "bounded::list::<MAX_COUNTS, _, _>")]
    pub(crate) counts: Vec<(Range<Seq>, u32)>,
    /// A new request for replay, which replaces the last.
    #[serde(deserialize_with = "replay_request")]
    pub(crate) want: Option<ReplayRequest>,
}

type ReplayRequest = (Round, Vec<Range<Seq>>);

fn replay_request<'de, D: Deserializer<'de>>(from: D) -> Result<Option<ReplayRequest>, D::Error> {
    let request = Option::<(Round, bounded::List<_, MAX_RANGES>)>::deserialize(from)?;
    Ok(request.map(|(round, ranges)| (round, ranges.0)))
}

/// Whether a receiver needs the messages' bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Need {
    /// It has not said, or it passes the stream on to one node alone, which has not.
    #[default]
    Unknown,
    Bytes,
    /// It publishes the stream, or passes it on to that node alone.
    NoBytes,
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
    pub need: Need,
    /// Before this, acks were given up on.
    pub doubt: Seq,
    /// Before this, there were deliveries that the counts may miss.
    pub uncounted: Seq,
    /// The last request that the receiver has seen the end of.
    pub served: Round,
}
