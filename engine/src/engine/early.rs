//! Payload that has overtaken the offer of its feed, as it can because the two take different lanes.
//! Dropped, it would cost a stream's first message a timeout and a second copy on every such edge.

use std::collections::VecDeque;

use bytes::Bytes;
use rootcast_base::{NodeId, Time};
use rootcast_reliability::{FeedId, link::Session, stream::Data};

use crate::labels::Label;

const MAX_FRAMES: usize = 64;

#[derive(Debug)]
pub(super) struct Payload {
    pub from: NodeId,
    pub session: Session,
    pub data: Data,
    pub labels: Vec<Label>,
    pub body: Bytes,
}

/// The newest such frames. Those of feeds that have ended land here too, and expire.
#[derive(Debug, Default)]
pub(super) struct Early(VecDeque<Kept>);

#[derive(Debug)]
struct Kept {
    payload: Payload,
    until: Time,
    bytes: usize,
}

impl Early {
    pub fn keep(&mut self, payload: Payload, until: Time, max_bytes: usize) {
        let bytes = payload.body.len() + payload.labels.iter().map(Label::size).sum::<usize>();
        self.0.push_back(Kept { payload, until, bytes });
        let mut bytes: usize = self.0.iter().map(|kept| kept.bytes).sum();
        while (self.0.len() > MAX_FRAMES || bytes > max_bytes)
            && let Some(oldest) = self.0.pop_front()
        {
            bytes -= oldest.bytes;
        }
    }

    pub fn take(&mut self, from: NodeId, feed: FeedId) -> Option<Payload> {
        let is_meant = |kept: &Kept| (kept.payload.from, kept.payload.data.feed) == (from, feed);
        self.0.remove(self.0.iter().position(is_meant)?).map(|kept| kept.payload)
    }

    pub fn expire(&mut self, now: Time) {
        self.0.retain(|kept| now < kept.until);
    }

    pub fn deadline(&self) -> Option<Time> {
        self.0.back().map(|kept| kept.until)
    }
}
