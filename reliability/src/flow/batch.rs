//! The unit in which flows are stored, sent and acknowledged. A batch is never split, so every cursor
//! in a tree stands between two of them. Only skips (batches filtered down to nothing) are merged. A
//! cursor that stands inside a merged skip finds no batch there, and asks for a replay.

use std::{ops::Range, sync::Arc};

use bytes::Bytes;
use rootcast_base::Time;

use crate::{Revision, Seq};

/// Consecutive positions of a flow, and what fills them.
#[derive(Clone, Debug)]
pub struct Batch {
    /// The positions that the batch fills.
    pub range: Range<Seq>,
    /// Its last message was published no later than this.
    pub published: Time,
    /// The messages, or what stands in for them.
    pub content: BatchContent,
}

/// What a batch holds.
#[derive(Clone, Debug)]
pub enum BatchContent {
    /// All its messages.
    Messages(BatchPayload),
    /// The messages that the receiver wanted, as of this revision of its interest. The others are
    /// skipped.
    Filtered(Revision, BatchPayload),
    /// Messages without their bytes, since only their publisher is at or below the receiver.
    HeaderOnly,
    /// The publisher has nothing more to send for now, so nothing is missed if the flow ends here.
    /// The marker fills a position in order to be repaired and acknowledged like a message.
    IdleMarker,
    /// The publisher no longer retains these positions.
    Lost {
        /// Whether each of them was a message, and none an idle marker.
        is_counted: bool,
    },
}

/// Messages, as bytes that flows do not look into.
#[derive(Clone, Debug, Default)]
pub struct BatchPayload {
    /// The topics that the body refers to, which links replace by aliases.
    pub topics: Arc<[Arc<str>]>,
    /// Everything but the topics.
    pub body: Bytes,
}

impl BatchPayload {
    /// The bytes of its body and of its topics.
    pub fn size(&self) -> usize {
        self.body.len() + self.topics.iter().map(|topic| topic.len()).sum::<usize>()
    }
}

impl Batch {
    /// Roughly what it takes to keep a batch, besides its bytes.
    pub const OVERHEAD: usize = 128;

    /// The number of positions that it fills.
    pub fn count(&self) -> u64 {
        self.range.end.0 - self.range.start.0
    }

    /// Copies its body, so that it no longer shares its bundle's memory.
    pub(crate) fn copy_body(&mut self) {
        if let BatchContent::Messages(BatchPayload { body, .. }) = &mut self.content {
            *body = Bytes::copy_from_slice(body);
        }
    }

    /// The messages that it has the bytes of.
    pub fn payload(&self) -> Option<&BatchPayload> {
        match &self.content {
            BatchContent::Messages(payload) | BatchContent::Filtered(_, payload) => Some(payload),
            BatchContent::HeaderOnly | BatchContent::IdleMarker | BatchContent::Lost { .. } => None,
        }
    }

    /// The revision and the payload of a batch whose messages are all filtered out. `None` for any
    /// other batch.
    pub(super) fn skip(&self) -> Option<(Revision, &BatchPayload)> {
        match &self.content {
            BatchContent::Filtered(revision, payload) if payload.topics.is_empty() => {
                Some((*revision, payload))
            }
            _ => None,
        }
    }

    /// The bytes that the batch is charged in windows and budgets.
    pub fn cost(&self) -> usize {
        Self::OVERHEAD + self.payload().map_or(0, BatchPayload::size)
    }
}
