//! What the two ends of a feed say to each other. [`FeedOffer`] and [`Ack`] travel on the link, in
//! order. [`DataHeader`] may be lost, repeated or overtaken.

use std::ops::Range;

use rootcast_base::{Age, Time, bounded};
use serde::{Deserialize, Deserializer, Serialize};

use super::{Batch, BatchContent, BatchPayload, pace::PacedBy};
use crate::{FeedId, FlowId, IncompleteCause, Revision, Seq};

/// The most time marks in an offer.
pub(super) const MAX_MARKS: usize = 12;
/// The most counts in one ack. Where patterns match every other topic, each section has its own.
pub(super) const MAX_COUNTS: usize = 64;
/// How many ranges one request for replay may name.
pub(super) const MAX_RANGES: usize = 32;

/// Opens a feed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FeedOffer {
    /// The id of the new feed.
    pub feed: FeedId,
    /// The flow that the feed carries.
    pub flow: FlowId,
    /// Where the sender starts. The receiver asks for what it needs from before.
    pub(crate) start: Seq,
    /// The sender's floor. The receiver reports no higher until all below it have answered.
    pub(crate) floor: Seq,
    /// The round that the counts in the acks are for.
    pub(crate) round: CountRound,
    /// Whether the flow has an idle marker just before `start`.
    pub(crate) is_idle: bool,
    /// Positions up to `start`, each with the age of the message before it.
    #[serde(deserialize_with = "bounded::list::<MAX_MARKS, _, _>")]
    pub(crate) marks: Vec<(Seq, Age)>,
}

impl FeedOffer {
    /// When the message before its start was published, or a later time.
    pub fn last_published(&self, now: Time) -> Option<Time> {
        self.marks.last().map(|(_, age)| now - *age)
    }
}

/// Counts the feeds that a publisher has opened for one flow. Each has all deliveries counted anew.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct CountRound {
    pub number: u64,
    /// The first position that is counted anew.
    pub start: Seq,
}

/// Counts the requests for replay on one feed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct ReplayRound(pub u64);

/// The header of a payload frame.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct DataHeader {
    /// Which feed it belongs to.
    pub feed: FeedId,
    /// The last replay request that the sender has finished. This travels behind the replay, so the
    /// receiver never asks again for what is only slow to arrive.
    pub(super) served: ReplayRound,
    pub(super) start: Seq,
    pub(super) count: u64,
    /// How many more messages the flow has, as far as the sender knows.
    pub(super) ahead: u64,
    pub(super) age: Age,
    pub(super) kind: DataKind,
    pub(super) urgency: AckUrgency,
}

/// Who is waiting for the acks of a batch, and of all before it. Other acks may be delayed for a moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum AckUrgency {
    Nobody,
    /// The sender, whose window is filling.
    Sender,
    /// The publisher, and so every node on the way.
    Publisher,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) enum DataKind {
    Messages,
    IdleMarker,
    Lost {
        is_counted: bool,
    },
    /// Tells that everything before `start` has been sent, which shows up a lost tail.
    Probe,
    HeaderOnly,
    Filtered(Revision),
}

impl DataHeader {
    pub(super) fn probe(feed: FeedId, served: ReplayRound, start: Seq, latest: Seq) -> Self {
        let ahead = latest.0.saturating_sub(start.0);
        let (age, urgency) = (Age::default(), AckUrgency::Nobody);
        Self { feed, served, start, count: 0, ahead, age, kind: DataKind::Probe, urgency }
    }

    pub(super) fn carrying(
        feed: FeedId,
        served: ReplayRound,
        (batch, urgency): (Batch, AckUrgency),
        latest: Seq,
        now: Time,
    ) -> (Self, BatchPayload) {
        let (start, count, age) = (batch.range.start, batch.count(), batch.published.age(now));
        let ahead = latest.0.saturating_sub(batch.range.end.0);
        let (kind, payload) = match batch.content {
            BatchContent::Messages(payload) => (DataKind::Messages, payload),
            BatchContent::Filtered(revision, payload) => (DataKind::Filtered(revision), payload),
            BatchContent::HeaderOnly => (DataKind::HeaderOnly, BatchPayload::default()),
            BatchContent::IdleMarker => (DataKind::IdleMarker, BatchPayload::default()),
            BatchContent::Lost { is_counted } => {
                (DataKind::Lost { is_counted }, BatchPayload::default())
            }
        };
        (Self { feed, served, start, count, ahead, age, kind, urgency }, payload)
    }

    /// A probe in place of a frame whose payload cannot be read. It tells only that the frame was sent.
    pub fn without_payload(self) -> Self {
        Self::probe(self.feed, self.served, self.end(), self.latest())
    }

    /// Fills a header-only frame, given the batch that its publisher has at a position.
    pub(crate) fn restore(
        self,
        payload: BatchPayload,
        own: impl FnOnce(Seq) -> Option<Batch>,
    ) -> (Self, BatchPayload) {
        let DataKind::HeaderOnly = self.kind else { return (self, payload) };
        let (kind, payload) = match own(self.start).map(|batch| (batch.count(), batch.content)) {
            Some((count, BatchContent::Messages(own))) if count == self.count => {
                (DataKind::Messages, own)
            }
            Some((_, BatchContent::Lost { is_counted })) => {
                (DataKind::Lost { is_counted }, payload)
            }
            _ => (DataKind::Lost { is_counted: false }, payload),
        };
        (Self { kind, ..self }, payload)
    }

    pub(super) fn end(&self) -> Seq {
        Seq(self.start.0.saturating_add(self.count))
    }

    /// The end of the flow, as far as the sender knew it.
    pub(super) fn latest(&self) -> Seq {
        Seq(self.end().0.saturating_add(self.ahead))
    }

    pub(super) fn into_batch(self, payload: BatchPayload, now: Time) -> Option<Batch> {
        let content = match self.kind {
            DataKind::Messages => BatchContent::Messages(payload),
            DataKind::Filtered(revision) => BatchContent::Filtered(revision, payload),
            DataKind::HeaderOnly => BatchContent::HeaderOnly,
            DataKind::IdleMarker => BatchContent::IdleMarker,
            DataKind::Lost { is_counted } => BatchContent::Lost { is_counted },
            DataKind::Probe => return None,
        };
        let range = self.start..self.end();
        (!range.is_empty()).then_some(Batch { range, published: now - self.age, content })
    }
}

/// The cumulative ack of a receiver and everything below it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ack {
    /// Which feed it answers.
    pub feed: FeedId,
    pub(crate) progress: AckProgress,
    /// How many nodes delivered the positions that have come under the floor. Each node is counted
    /// in one ack of a round only, so a repair can lose counts but never doubles them.
    #[serde(deserialize_with = "bounded::list::<MAX_COUNTS, _, _>")]
    pub(crate) counts: Vec<(Range<Seq>, u32)>,
    /// A new request for replay, which replaces the last.
    #[serde(deserialize_with = "replay_request")]
    pub(crate) want: Option<ReplayRequest>,
    /// Why `incomplete_before` has risen since the last ack, if it has.
    pub(crate) cause: Option<IncompleteCause>,
}

type ReplayRequest = (ReplayRound, Vec<Range<Seq>>);

fn replay_request<'de, D: Deserializer<'de>>(from: D) -> Result<Option<ReplayRequest>, D::Error> {
    let request = Option::<(ReplayRound, bounded::List<_, MAX_RANGES>)>::deserialize(from)?;
    Ok(request.map(|(round, ranges)| (round, ranges.0)))
}

/// Whether a receiver needs the messages' bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum PayloadNeed {
    /// The receiver has not said yet, or forwards the flow to only one node, which has not.
    #[default]
    Unknown,
    Bytes,
    /// The receiver is the flow's publisher, or forwards the flow only towards the publisher.
    NoBytes,
}

/// How far a receiver has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct AckProgress {
    /// Nothing before this need be pushed.
    pub head: Seq,
    /// The receiver has passed on what is before this, which frees the window.
    pub taken: Seq,
    /// What `taken` follows.
    pub paced_by: PacedBy,
    /// Changes when payload moves below the receiver, or a subscription that is behind reads there.
    pub activity: u8,
    /// Every subscription below has what is before this. It falls when one attaches that lags.
    pub floor: Seq,
    /// Whether some node below has yet to answer the offer, and so may still lower the floor.
    pub is_tentative: bool,
    pub need: PayloadNeed,
    /// Messages before this position get incomplete receipts, because some ack was given up on.
    pub incomplete_before: Seq,
    /// The counts of the messages before this position are only lower bounds.
    pub uncounted: Seq,
    /// The last replay request whose end the receiver has seen.
    pub served: ReplayRound,
}
