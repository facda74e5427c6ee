//! `Display` for offers, payload headers and acks, as transcripts show them.

use std::{
    fmt::{self, Display, Formatter},
    ops::Range,
};

use super::{Ack, DataHeader, FeedOffer, wire::DataKind};
use crate::Seq;

struct SeqRange<'a>(&'a Range<Seq>);

impl Display for SeqRange<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}..{}", self.0.start.0, self.0.end.0)
    }
}

impl Display for FeedOffer {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self { feed, flow, start, floor, .. } = self;
        write!(f, "feed={} of={:?} start={} floor={}", feed.0, flow.publisher, start.0, floor.0)
    }
}

impl Display for DataHeader {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (feed, span) = (self.feed.0, self.start..self.end());
        match self.kind {
            DataKind::Messages => write!(f, "Payload feed={feed} {}", SeqRange(&span)),
            DataKind::Filtered(_) => write!(f, "Filtered feed={feed} {}", SeqRange(&span)),
            DataKind::HeaderOnly => write!(f, "HeaderOnly feed={feed} {}", SeqRange(&span)),
            DataKind::IdleMarker => write!(f, "IdleMarker feed={feed} {}", SeqRange(&span)),
            DataKind::Lost { .. } => write!(f, "Lost feed={feed} {}", SeqRange(&span)),
            DataKind::Probe => write!(f, "Probe feed={feed} sent={}", self.start.0),
        }
    }
}

impl Display for Ack {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let progress = &self.progress;
        write!(f, "feed={} head={} floor={}", self.feed.0, progress.head.0, progress.floor.0)?;
        if progress.is_tentative {
            write!(f, " tentative")?;
        }
        if progress.incomplete_before > Seq(0) {
            write!(f, " incomplete_before={}", progress.incomplete_before.0)?;
        }
        if let Some(cause) = self.cause {
            write!(f, " {cause:?}")?;
        }
        self.counts
            .iter()
            .try_for_each(|(span, count)| write!(f, " count({})={count}", SeqRange(span)))?;
        let mut wanted = self.want.iter().flat_map(|(_, spans)| spans);
        wanted.try_for_each(|span| write!(f, " want={}", SeqRange(span)))
    }
}
