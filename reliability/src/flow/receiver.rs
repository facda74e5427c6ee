//! The receiving end of one flow on one edge.

use std::ops::Range;

use rootcast_base::{NodeId, invariant, invariant_eq};

use super::{
    Ack, DataHeader, FeedOffer, FlowContext, FlowOutput,
    wire::{AckProgress, AckUrgency, MAX_COUNTS, MAX_RANGES, ReplayRound},
};
use crate::{FeedId, IncompleteCause, Seq};

/// Remembers what the upstream has sent and what it has been told, so that acks say only what is
/// new, and one request for replay is out at a time.
#[derive(Debug)]
pub(super) struct FlowReceiver {
    pub from: NodeId,
    pub feed: FeedId,
    /// Whether this node is the flow's publisher, and so needs no payload bytes.
    pub is_origin: bool,
    /// The upstream has sent everything before this.
    pub sent: Seq,
    /// The last replay request that the upstream has finished, of those up to `asked`.
    pub served: ReplayRound,
    /// Acks are urgent until they report this floor, for which the publisher is waiting.
    pub urgent_floor: Seq,
    /// Acks are urgent until they report this much taken, because the upstream's window is filling.
    urgent_taken: Seq,
    /// The floor that the upstream assumes until the first ack.
    offered_floor: Seq,
    asked: ReplayRound,
    reported: Option<AckProgress>,
}

impl FlowReceiver {
    pub fn new(from: NodeId, offer: &FeedOffer, is_origin: bool) -> Self {
        Self {
            from,
            feed: offer.feed,
            is_origin,
            sent: offer.start,
            served: ReplayRound(0),
            // What came before this feed is being repaired, and is late already.
            urgent_floor: offer.start,
            urgent_taken: Seq(0),
            offered_floor: offer.floor,
            asked: ReplayRound(0),
            reported: None,
        }
    }

    pub fn note(&mut self, header: &DataHeader) {
        self.sent = self.sent.max(header.end());
        self.served = self.served.max(header.served).min(self.asked);
        match header.urgency {
            AckUrgency::Nobody => {}
            AckUrgency::Sender => self.urgent_taken = self.urgent_taken.max(header.end()),
            AckUrgency::Publisher => self.urgent_floor = self.urgent_floor.max(header.end()),
        }
    }

    pub fn may_ask(&self) -> bool {
        self.served == self.asked
    }

    /// Sends an ack if anything has changed. `lacking` may be in any order, and overlap.
    pub fn acknowledge(
        &mut self,
        (progress, cause): (AckProgress, IncompleteCause),
        mut counts: Vec<(Range<Seq>, u32)>,
        mut lacking: Vec<Range<Seq>>,
        cx: &mut FlowContext<'_>,
    ) {
        let reported = self.reported.replace(progress);
        lacking.sort_by_key(|range| range.start);
        lacking.dedup_by(|next, kept| {
            let touches = next.start <= kept.end;
            if touches {
                kept.end = kept.end.max(next.end);
            }
            touches
        });
        lacking.truncate(MAX_RANGES);
        let want = (!lacking.is_empty()).then(|| {
            self.asked.0 += 1;
            (self.asked, lacking)
        });
        let was_incomplete_before = reported.map_or(Seq(0), |it| it.incomplete_before);
        let ack = |progress: AckProgress, counts, want| {
            let cause = (was_incomplete_before < progress.incomplete_before).then_some(cause);
            Ack { feed: self.feed, progress, counts, want, cause }
        };
        // Counts that do not fit one ack go first, with the old floor. The new floor would settle
        // their receipts without the remaining counts.
        let earlier = reported.unwrap_or(AckProgress {
            floor: self.offered_floor.min(progress.floor),
            is_tentative: true,
            ..progress
        });
        for counts in
            counts.drain(..counts.len().saturating_sub(MAX_COUNTS)).as_slice().chunks(MAX_COUNTS)
        {
            let ack = ack(earlier, counts.into(), None);
            cx.output.push(FlowOutput::Ack { to: self.from, ack, is_urgent: false });
        }
        if reported != Some(progress) || want.is_some() || !counts.is_empty() {
            let is_urgent = want.is_some()
                || reported.is_none_or(|reported| self.is_urgent(reported, progress));
            let ack = ack(progress, counts, want);
            cx.output.push(FlowOutput::Ack { to: self.from, ack, is_urgent });
        }
    }

    /// Whether an ack must go at once. It may wait only if it reports nothing but progress, and
    /// nobody is waiting for that progress.
    fn is_urgent(&self, reported: AckProgress, progress: AckProgress) -> bool {
        let AckProgress { head, taken, floor, .. } = progress;
        progress != AckProgress { head, taken, floor, ..reported }
            || floor < reported.floor
            || reported.floor < floor.min(self.urgent_floor)
            || reported.taken < taken.min(self.urgent_taken)
    }

    /// Checks that the upstream has been told the relay's head and floor.
    pub fn check_invariants(&self, head: Seq, floor: Seq) -> Result<(), String> {
        invariant!(self.served <= self.asked, self.served, self.asked);
        invariant_eq!(self.reported.map(|it| (it.head, it.floor)), Some((head, floor)));
        Ok(())
    }
}
