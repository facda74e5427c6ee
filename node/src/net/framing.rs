//! Frames on a byte stream: each is its length in four big-endian bytes, then that many bytes.

use bytes::{Buf, BufMut, Bytes, BytesMut};

const PREFIX: usize = 4;
/// Bodies up to this size are copied in with their neighbours: quinn is slow with many small chunks.
const COPY_LIMIT: usize = 4 << 10;

/// Frames laid out for one write. A large body stays the `Bytes` that it came as.
#[derive(Default)]
pub(super) struct Framer {
    chunks: Vec<Bytes>,
    open: BytesMut,
    pub(super) frames: usize,
    pub(super) bytes: usize,
}

impl Framer {
    /// Adds the frame that is `head` followed by `body`.
    pub(super) fn push(&mut self, head: &[u8], body: Bytes) {
        let length = head.len() + body.len();
        self.frames += 1;
        self.bytes += PREFIX + length;
        self.open.reserve(PREFIX + head.len());
        self.open.put_u32(length.try_into().expect("the engine's frames are far below 4 GiB"));
        self.open.put_slice(head);
        if body.len() <= COPY_LIMIT {
            self.open.put_slice(&body);
        } else {
            self.chunks.extend([self.open.split().freeze(), body]);
        }
    }

    pub(super) fn into_chunks(mut self) -> Vec<Bytes> {
        if !self.open.is_empty() {
            self.chunks.push(self.open.freeze());
        }
        self.chunks
    }
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("a frame of {length} bytes is past the limit of {limit}")]
pub(super) struct TooLong {
    length: usize,
    limit: usize,
}

/// Cuts a stream into frames. Each gets an allocation of its own, of just its size, so a frame that
/// is kept for replay pins no more memory than it is charged for.
pub(super) struct Deframer {
    limit: usize,
    /// The prefix so far, or once `length` is known the frame so far.
    partial: Vec<u8>,
    length: Option<usize>,
}

impl Deframer {
    pub(super) fn new(limit: usize) -> Self {
        Self { limit, partial: Vec::new(), length: None }
    }

    /// Takes the next bytes of the stream, and adds the frames that they complete to `frames`.
    pub(super) fn feed(
        &mut self,
        mut bytes: &[u8],
        frames: &mut Vec<Bytes>,
    ) -> Result<(), TooLong> {
        loop {
            let lacking = self.length.unwrap_or(PREFIX) - self.partial.len();
            let Some((wanted, rest)) = bytes.split_at_checked(lacking) else {
                self.partial.extend_from_slice(bytes);
                return Ok(());
            };
            self.partial.extend_from_slice(wanted);
            bytes = rest;
            if self.length.take().is_some() {
                frames.push(std::mem::take(&mut self.partial).into());
                continue;
            }
            let length = self.partial.as_slice().get_u32() as usize;
            if length > self.limit {
                return Err(TooLong { length, limit: self.limit });
            }
            (self.length, self.partial) = (Some(length), Vec::with_capacity(length));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn frames_survive_being_cut_anywhere() {
        let bodies = [0, 1, COPY_LIMIT, COPY_LIMIT + 1, 0].map(|size| Bytes::from(vec![7; size]));
        let mut framer = Framer::default();
        bodies.iter().for_each(|body| framer.push(b"head", body.clone()));
        let stream = framer.into_chunks().concat();
        let expected = bodies.map(|body| [b"head", &body[..]].concat());

        for piece in [1, 3, 4, 5, 1200, stream.len()] {
            let (mut deframer, mut frames) = (Deframer::new(COPY_LIMIT + 5), Vec::new());
            stream.chunks(piece).for_each(|bytes| deframer.feed(bytes, &mut frames).unwrap());
            assert_eq!(frames, expected, "in pieces of {piece}");
        }
    }

    #[test]
    fn small_frames_merge_and_a_large_body_is_not_copied() {
        let large = Bytes::from(vec![0; COPY_LIMIT + 1]);
        let mut framer = Framer::default();
        framer.push(b"a", Bytes::new());
        framer.push(b"b", Bytes::from_static(b"small"));
        framer.push(b"c", large.clone());
        let chunks = framer.into_chunks();
        assert_eq!(chunks.len(), 2);
        assert_eq!(chunks[1].as_ptr(), large.as_ptr());
    }

    #[test]
    fn a_length_past_the_limit_is_refused_on_its_prefix_alone() {
        let refusal = Deframer::new(100).feed(&101u32.to_be_bytes(), &mut Vec::new());
        assert_eq!(refusal, Err(TooLong { length: 101, limit: 100 }));
    }
}
