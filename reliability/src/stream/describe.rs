//! What the ends of a feed say, as people read it in a transcript.

use std::{
    fmt::{self, Display, Formatter},
    ops::Range,
};

use super::{Ack, Data, Offer, wire::Kind};
use crate::Seq;

struct Span<'a>(&'a Range<Seq>);

impl Display for Span<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}..{}", self.0.start.0, self.0.end.0)
    }
}

impl Display for Offer {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self { feed, stream, start, floor, .. } = self;
        write!(f, "feed={} of={:?} start={} floor={}", feed.0, stream.publisher, start.0, floor.0)
    }
}

impl Display for Data {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (feed, span) = (self.feed.0, self.start..self.end());
        match self.kind {
            Kind::Messages => write!(f, "Payload feed={feed} {}", Span(&span)),
            Kind::Part(_) => write!(f, "Part feed={feed} {}", Span(&span)),
            Kind::Blank => write!(f, "Blank feed={feed} {}", Span(&span)),
            Kind::Rest => write!(f, "Rest feed={feed} {}", Span(&span)),
            Kind::Lost { .. } => write!(f, "Gone feed={feed} {}", Span(&span)),
            Kind::Probe => write!(f, "Probe feed={feed} sent={}", self.start.0),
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
        if progress.doubt > Seq(0) {
            write!(f, " doubt={}", progress.doubt.0)?;
        }
        self.counts
            .iter()
            .try_for_each(|(span, count)| write!(f, " count({})={count}", Span(span)))?;
        let mut wanted = self.want.iter().flat_map(|(_, spans)| spans);
        wanted.try_for_each(|span| write!(f, " want={}", Span(span)))
    }
}
