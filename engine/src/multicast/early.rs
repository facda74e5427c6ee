//! Buffers payload that has overtaken the offer of its feed, which can happen because the two are
//! in different traffic classes. Dropping it would cost a flow's first message a timeout and a
//! resend on every such edge.

use std::collections::VecDeque;

use rootcast_base::{NodeId, Time};
use rootcast_reliability::FeedId;

use crate::transport::PayloadFrame;

const MAX_FRAMES: usize = 64;

/// The newest such frames. Frames of feeds that have ended are buffered too, and expire.
#[derive(Debug, Default)]
pub(super) struct EarlyPayloads(VecDeque<BufferedFrame>);

#[derive(Debug)]
struct BufferedFrame {
    frame: PayloadFrame,
    until: Time,
    bytes: usize,
}

impl EarlyPayloads {
    pub fn keep(&mut self, frame: PayloadFrame, until: Time, max_bytes: usize) {
        let bytes = frame.size();
        self.0.push_back(BufferedFrame { frame, until, bytes });
        let mut bytes: usize = self.0.iter().map(|kept| kept.bytes).sum();
        while (self.0.len() > MAX_FRAMES || bytes > max_bytes)
            && let Some(oldest) = self.0.pop_front()
        {
            bytes -= oldest.bytes;
        }
    }

    pub fn take(&mut self, from: NodeId, feed: FeedId) -> Option<PayloadFrame> {
        let is_selected =
            |kept: &BufferedFrame| (kept.frame.from, kept.frame.header.feed) == (from, feed);
        self.0.remove(self.0.iter().position(is_selected)?).map(|kept| kept.frame)
    }

    pub fn expire(&mut self, now: Time) {
        self.0.retain(|kept| now < kept.until);
    }

    pub fn deadline(&self) -> Option<Time> {
        self.0.back().map(|kept| kept.until)
    }
}
