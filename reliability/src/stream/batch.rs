//! The unit in which streams are stored, sent and acknowledged. A batch is never split, so every
//! cursor in a tree stands between two of them. Only skips are joined, and a cursor that stands within
//! such finds nothing there, and asks.

use std::{ops::Range, sync::Arc};

use bytes::Bytes;
use rootcast_base::Time;

use super::Matcher;
use crate::{Revision, Seq};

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
    /// All its messages.
    Messages(Cargo),
    /// The messages that the receiver wanted, as of this revision of its wishes. The rest are skipped.
    Part(Revision, Cargo),
    /// Messages without their bytes, since only their publisher is at or below the receiver.
    Blank,
    /// The publisher has no more to say for now, so nothing is missed if the stream ends here. It
    /// fills a position in order to be repaired and acknowledged like a message.
    Rest,
    /// The publisher no longer retains these positions.
    Lost {
        /// Whether each of them was a message, and none a rest.
        is_counted: bool,
    },
}

/// Messages, as bytes that streams do not look into.
#[derive(Clone, Debug, Default)]
pub struct Cargo {
    /// The names that the body refers to, which links abbreviate.
    pub labels: Arc<[Arc<str>]>,
    /// All else.
    pub body: Bytes,
}

impl Cargo {
    /// The bytes of its body and of its names.
    pub fn size(&self) -> usize {
        self.body.len() + self.labels.iter().map(|label| label.len()).sum::<usize>()
    }
}

impl Batch {
    /// Roughly what it takes to keep a batch, besides its bytes.
    pub const OVERHEAD: usize = 128;

    /// The number of positions that it fills.
    pub fn count(&self) -> u64 {
        self.range.end.0 - self.range.start.0
    }

    /// Gives its bytes memory of their own.
    pub(crate) fn detach(&mut self) {
        if let Content::Messages(Cargo { body, .. }) = &mut self.content {
            *body = Bytes::copy_from_slice(body);
        }
    }

    /// The messages that it has the bytes of.
    pub fn cargo(&self) -> Option<&Cargo> {
        match &self.content {
            Content::Messages(cargo) | Content::Part(_, cargo) => Some(cargo),
            Content::Blank | Content::Rest | Content::Lost { .. } => None,
        }
    }

    /// Its revision and its cargo, if all its messages are skipped.
    pub(super) fn skip(&self) -> Option<(Revision, &Cargo)> {
        match &self.content {
            Content::Part(revision, cargo) if cargo.labels.is_empty() => Some((*revision, cargo)),
            _ => None,
        }
    }

    /// Takes in the next batch if both are skips of one revision, and says so.
    pub(super) fn join(&mut self, next: &Self, matcher: &dyn Matcher) -> bool {
        let Some(((revision, own), (other, more))) = self.skip().zip(next.skip()) else {
            return false;
        };
        let fits = revision == other && self.range.end == next.range.start;
        if fits {
            self.content = Content::Part(revision, matcher.join(own, more));
            (self.range.end, self.published) = (next.range.end, next.published);
        }
        fits
    }

    /// What it counts for against windows and budgets.
    pub fn cost(&self) -> usize {
        Self::OVERHEAD + self.cargo().map_or(0, Cargo::size)
    }
}
