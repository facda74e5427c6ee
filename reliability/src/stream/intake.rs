//! The receiving end of one stream on one edge.

use std::ops::Range;

use rootcast_base::NodeId;

use super::{
    Ack, Data, Output, Turn,
    feed::MAX_RANGES,
    wire::{Progress, Round},
};
use crate::{FeedId, Seq};

/// Remembers what the source has sent and what it has been told, so that acks say only what is
/// new, and one request for replay is out at a time.
#[derive(Debug)]
pub(super) struct Intake {
    pub from: NodeId,
    pub feed: FeedId,
    /// The source has sent everything before this.
    pub sent: Seq,
    pub served: Round,
    asked: Round,
    told: Option<Progress>,
}

impl Intake {
    pub fn new(from: NodeId, feed: FeedId, start: Seq) -> Self {
        Self { from, feed, sent: start, served: Round(0), asked: Round(0), told: None }
    }

    pub fn note(&mut self, data: &Data) {
        self.sent = self.sent.max(data.end());
        self.served = self.served.max(data.served).min(self.asked);
    }

    pub fn may_ask(&self) -> bool {
        self.served == self.asked
    }

    /// Sends an ack if there is news. `lacking` may be in any order, and overlap.
    pub fn acknowledge(
        &mut self,
        progress: Progress,
        counts: Vec<(Range<Seq>, u32)>,
        mut lacking: Vec<Range<Seq>>,
        turn: &mut Turn<'_>,
    ) {
        let has_moved = self.told.replace(progress) != Some(progress);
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
        if has_moved || want.is_some() || !counts.is_empty() {
            turn.output
                .push(Output::Ack(self.from, Ack { feed: self.feed, progress, counts, want }));
        }
    }
}
