//! The limits of streams and consumers. `docs/streams.md` lists them.

/// In one store.
pub(crate) const MAX_STREAMS: usize = 4096;
pub(crate) const MAX_CONSUMERS: u64 = 16_384;
/// Of one stream.
pub(crate) const MAX_PATTERNS: usize = 64;
pub(crate) const MAX_PATTERN_BYTES: usize = 8 << 10;
/// Of a reader or a consumer.
pub(crate) const MAX_FILTER_BYTES: usize = 4 << 10;
/// Of one consumer.
pub(crate) const MAX_WORKERS: usize = 1024;
/// The messages of one consumer that were handed out, and are neither confirmed nor parked.
pub(crate) const MAX_OPEN: usize = 16_384;
/// A message that has failed so many times is parked.
pub(crate) const MAX_FAILURES: u8 = 8;
/// An answer ends with the message that passes this.
pub(crate) const MAX_ANSWER_BYTES: usize = 2 << 20;
