//! The unit in which streams are stored, sent and acknowledged. A batch is never split or joined,
//! so every cursor in a tree stands between two of them.

use std::ops::Range;

use bytes::Bytes;
use rootcast_base::Time;

use crate::Seq;

/// A stretch of a stream.
#[derive(Clone, Debug)]
pub struct Batch {
    /// Which positions it fills.
    pub range: Range<Seq>,
    /// Its last message was published no later than this.
    pub published: Time,
    /// What fills them.
    pub content: Content,
}

/// What a batch holds.
#[derive(Clone, Debug)]
pub enum Content {
    /// Messages, as bytes that only publishers and subscribers look into.
    Messages(Bytes),
    /// The publisher has no more to say for now, so nothing is missed if the stream ends here. It
    /// fills a position in order to be repaired and acknowledged like a message.
    Rest,
    /// The publisher no longer retains these positions.
    Lost {
        /// Whether each of them was a message, and none a rest.
        is_counted: bool,
    },
}

impl Batch {
    /// Roughly what it takes to keep a batch, besides its bytes.
    pub const OVERHEAD: usize = 128;

    /// The number of positions that it fills.
    pub fn count(&self) -> u64 {
        self.range.end.0 - self.range.start.0
    }

    /// Gives its bytes memory of their own.
    pub fn detach(&mut self) {
        if let Content::Messages(bytes) = &mut self.content {
            *bytes = Bytes::copy_from_slice(bytes);
        }
    }

    /// What it counts for against windows and budgets.
    pub fn cost(&self) -> usize {
        match &self.content {
            Content::Messages(bytes) => Self::OVERHEAD + bytes.len(),
            Content::Rest | Content::Lost { .. } => Self::OVERHEAD,
        }
    }
}
