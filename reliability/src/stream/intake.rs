//! The receiving end of one stream on one edge.

use std::ops::Range;

use rootcast_base::NodeId;

use super::{
    Ack, Data, Offer, Output, Turn,
    wire::{Haste, MAX_COUNTS, MAX_RANGES, Progress, Round},
};
use crate::{FeedId, Seq};

/// Remembers what the source has sent and what it has been told, so that acks say only what is
/// new, and one request for replay is out at a time.
#[derive(Debug)]
pub(super) struct Intake {
    pub from: NodeId,
    pub feed: FeedId,
    pub is_origin: bool,
    /// The source has sent everything before this.
    pub sent: Seq,
    pub served: Round,
    /// The publisher waits for the floor to come this far, and the source for what is taken.
    pub urgent_floor: Seq,
    urgent_taken: Seq,
    asked: Round,
    told: Option<Progress>,
}

impl Intake {
    pub fn new(from: NodeId, offer: &Offer, is_origin: bool) -> Self {
        Self {
            from,
            feed: offer.feed,
            is_origin,
            sent: offer.start,
            served: Round(0),
            // What came before this feed is being repaired, and is late already.
            urgent_floor: offer.start,
            urgent_taken: Seq(0),
            asked: Round(0),
            told: None,
        }
    }

    pub fn note(&mut self, data: &Data) {
        self.sent = self.sent.max(data.end());
        self.served = self.served.max(data.served).min(self.asked);
        match data.haste {
            Haste::Nobody => {}
            Haste::Sender => self.urgent_taken = self.urgent_taken.max(data.end()),
            Haste::Publisher => self.urgent_floor = self.urgent_floor.max(data.end()),
        }
    }

    pub fn may_ask(&self) -> bool {
        self.served == self.asked
    }

    /// Sends an ack if there is news. `lacking` may be in any order, and overlap.
    pub fn acknowledge(
        &mut self,
        progress: Progress,
        mut counts: Vec<(Range<Seq>, u32)>,
        mut lacking: Vec<Range<Seq>>,
        turn: &mut Turn<'_>,
    ) {
        let told = self.told.replace(progress);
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
        // They go ahead with no news of the floor, which would settle their receipts without the rest.
        let earlier = told.unwrap_or(Progress { uncounted: progress.floor, ..progress });
        for counts in
            counts.drain(..counts.len().saturating_sub(MAX_COUNTS)).as_slice().chunks(MAX_COUNTS)
        {
            let ack = Ack { feed: self.feed, progress: earlier, counts: counts.into(), want: None };
            turn.output.push(Output::Ack { to: self.from, ack, is_urgent: false });
        }
        if told != Some(progress) || want.is_some() || !counts.is_empty() {
            let is_urgent =
                want.is_some() || told.is_none_or(|told| self.is_urgent(told, progress));
            let ack = Ack { feed: self.feed, progress, counts, want };
            turn.output.push(Output::Ack { to: self.from, ack, is_urgent });
        }
    }

    /// Only the stream's steady advance can wait, and only if nobody is waiting for it.
    fn is_urgent(&self, told: Progress, news: Progress) -> bool {
        let Progress { head, taken, floor, .. } = news;
        news != Progress { head, taken, floor, ..told }
            || floor < told.floor
            || told.floor < floor.min(self.urgent_floor)
            || told.taken < taken.min(self.urgent_taken)
    }
}
