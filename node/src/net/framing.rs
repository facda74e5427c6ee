//! Frames on a byte stream. Numbers are big-endian.
//!
//! A whole frame is its length in four bytes, and then that many bytes. One of no length is padding.
//! A large frame may go in *pieces*, with other frames between them. A piece has the top bit of its
//! length set, and then its frame's slot in one byte and its frame's length in four. A frame takes a
//! free slot with its first piece, and frees it with its last.

use std::collections::BTreeMap;

use bytes::{Buf, BufMut, Bytes, BytesMut};

const FRAME_PREFIX: usize = 4;
const PIECE_PREFIX: usize = 9;
const PIECE_BIT: u32 = 1 << 31;
pub(super) const PADDING: &[u8] = &[0; FRAME_PREFIX];
/// No frame takes a slot while the frames that have one are longer than this together.
pub(super) const MAX_BYTES_IN_SLOTS: usize = 32 << 20;
/// Bodies up to this size are copied in with their neighbours: quinn is slow with many small chunks.
const COPY_LIMIT: usize = 4 << 10;

/// The frame that a piece belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct PieceOf {
    pub slot: u8,
    pub frame_length: usize,
}

/// Frames laid out for one write. A large body stays the `Bytes` that it came as.
#[derive(Default)]
pub(super) struct Framer {
    chunks: Vec<Bytes>,
    open: BytesMut,
    /// How many frames end here.
    pub(super) frames: usize,
    pub(super) bytes: usize,
}

fn to_u32(length: usize) -> u32 {
    length.try_into().expect("`max_frame` is at most 2 GiB")
}

impl Framer {
    /// Adds the frame that is `head` followed by `body`.
    pub(super) fn push(&mut self, head: &[u8], body: Bytes) {
        self.frames += 1;
        self.push_with(&to_u32(head.len() + body.len()).to_be_bytes(), head, body);
    }

    /// Adds the next bytes of a frame, which are `head` followed by `body`.
    pub(super) fn push_piece(&mut self, of: PieceOf, is_last: bool, head: &[u8], body: Bytes) {
        self.frames += usize::from(is_last);
        let mut prefix = [0; PIECE_PREFIX];
        let mut fields = &mut prefix[..];
        fields.put_u32(PIECE_BIT | to_u32(head.len() + body.len()));
        fields.put_u8(of.slot);
        fields.put_u32(to_u32(of.frame_length));
        self.push_with(&prefix, head, body);
    }

    fn push_with(&mut self, prefix: &[u8], head: &[u8], body: Bytes) {
        let is_copied = body.len() <= COPY_LIMIT;
        self.bytes += prefix.len() + head.len() + body.len();
        self.open.reserve(prefix.len() + head.len() + if is_copied { body.len() } else { 0 });
        self.open.put_slice(prefix);
        self.open.put_slice(head);
        if is_copied {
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
pub(super) enum FramingError {
    #[error("a frame of {length} bytes is past the limit of {limit}")]
    TooLong { length: usize, limit: usize },
    #[error("a piece does not fit its frame")]
    BadPiece,
    #[error("unfinished frames are past the limit of {MAX_BYTES_IN_SLOTS} bytes")]
    TooManyUnfinished,
}

struct UnfinishedFrame {
    slot: Option<u8>,
    length: usize,
    bytes: Vec<u8>,
}

/// Cuts a stream into frames. Each gets an allocation of its own, of just its size, so a frame that
/// is kept for replay pins no more memory than it is charged for.
pub(super) struct Deframer {
    limit: usize,
    /// The next prefix, as far as it has come.
    prefix: Vec<u8>,
    /// The frame that the next bytes belong to, and how many of them do.
    current: Option<(UnfinishedFrame, usize)>,
    /// The frames that wait for their next piece.
    slots: BTreeMap<u8, UnfinishedFrame>,
}

impl Deframer {
    pub(super) fn new(limit: usize) -> Self {
        Self { limit, prefix: Vec::new(), current: None, slots: BTreeMap::new() }
    }

    /// Takes the next bytes of the stream, and adds the frames that they complete to `frames`.
    pub(super) fn feed(
        &mut self,
        mut bytes: &[u8],
        frames: &mut Vec<Bytes>,
    ) -> Result<(), FramingError> {
        while !bytes.is_empty() {
            let Some((frame, lacking)) = &mut self.current else {
                self.read_prefix(&mut bytes)?;
                continue;
            };
            *lacking -= move_bytes(&mut bytes, *lacking, &mut frame.bytes);
            if let Some((frame, _)) = self.current.take_if(|(_, lacking)| *lacking == 0) {
                match frame.slot.filter(|_| frame.bytes.len() < frame.length) {
                    Some(slot) => _ = self.slots.insert(slot, frame),
                    None => frames.push(frame.bytes.into()),
                }
            }
        }
        Ok(())
    }

    fn read_prefix(&mut self, bytes: &mut &[u8]) -> Result<(), FramingError> {
        let is_piece = self.prefix.first().unwrap_or(&bytes[0]) & PIECE_BIT.to_be_bytes()[0] != 0;
        let size = if is_piece { PIECE_PREFIX } else { FRAME_PREFIX };
        move_bytes(bytes, size - self.prefix.len(), &mut self.prefix);
        if self.prefix.len() < size {
            return Ok(());
        }
        let mut fields = &self.prefix[..];
        let length = (fields.get_u32() & !PIECE_BIT) as usize;
        let piece_of = is_piece
            .then(|| PieceOf { slot: fields.get_u8(), frame_length: fields.get_u32() as usize });
        self.prefix.clear();
        self.current = match piece_of {
            Some(of) => Some((self.frame_for_piece(of, length)?, length)),
            None if length == 0 => None,
            None => Some((self.new_frame(None, length)?, length)),
        };
        Ok(())
    }

    fn frame_for_piece(
        &mut self,
        PieceOf { slot, frame_length }: PieceOf,
        length: usize,
    ) -> Result<UnfinishedFrame, FramingError> {
        let frame = match self.slots.remove(&slot) {
            Some(frame) => frame,
            None if self.slots.values().map(|it| it.length).sum::<usize>() > MAX_BYTES_IN_SLOTS => {
                return Err(FramingError::TooManyUnfinished);
            }
            None => self.new_frame(Some(slot), frame_length)?,
        };
        let fits = (1..=frame.length - frame.bytes.len()).contains(&length);
        if fits && frame.length == frame_length { Ok(frame) } else { Err(FramingError::BadPiece) }
    }

    fn new_frame(&self, slot: Option<u8>, length: usize) -> Result<UnfinishedFrame, FramingError> {
        if length > self.limit {
            return Err(FramingError::TooLong { length, limit: self.limit });
        }
        Ok(UnfinishedFrame { slot, length, bytes: Vec::with_capacity(length) })
    }
}

/// Moves up to `limit` bytes from the front of `from`, and returns how many.
fn move_bytes(from: &mut &[u8], limit: usize, to: &mut Vec<u8>) -> usize {
    let (moved, rest) = from.split_at(limit.min(from.len()));
    to.extend_from_slice(moved);
    *from = rest;
    moved.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn piece(framer: &mut Framer, slot: u8, frame_length: usize, bytes: &[u8]) {
        framer.push_piece(PieceOf { slot, frame_length }, false, bytes, Bytes::new());
    }

    #[test]
    fn frames_and_pieces_survive_being_cut_anywhere() {
        let bodies = [0, 1, COPY_LIMIT, COPY_LIMIT + 1, 0].map(|size| Bytes::from(vec![7; size]));
        let mut framer = Framer::default();
        piece(&mut framer, 0, 5, b"fir");
        piece(&mut framer, 9, 6, b"sec");
        bodies.iter().for_each(|body| framer.push(b"head", body.clone()));
        piece(&mut framer, 9, 6, b"ond");
        piece(&mut framer, 0, 5, b"st");
        piece(&mut framer, 0, 5, b"third");
        let stream = [PADDING, &framer.into_chunks().concat(), PADDING].concat();
        let mut expected = bodies.map(|body| [b"head", &body[..]].concat()).to_vec();
        expected.extend(["second", "first", "third"].map(Vec::from));

        for size in [1, 3, 4, 5, 1200, stream.len()] {
            let (mut deframer, mut frames) = (Deframer::new(COPY_LIMIT + 5), Vec::new());
            stream.chunks(size).for_each(|bytes| deframer.feed(bytes, &mut frames).unwrap());
            assert_eq!(frames, expected, "in reads of {size}");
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
        assert_eq!(refusal, Err(FramingError::TooLong { length: 101, limit: 100 }));
    }

    #[test]
    fn pieces_that_break_a_rule_are_refused() {
        let (half, limit) = (MAX_BYTES_IN_SLOTS / 2 + 1, MAX_BYTES_IN_SLOTS);
        let refusal = |pieces: &[(u8, usize, &str)]| {
            let mut framer = Framer::default();
            pieces.iter().for_each(|it| piece(&mut framer, it.0, it.1, it.2.as_bytes()));
            Deframer::new(limit).feed(&framer.into_chunks().concat(), &mut Vec::new()).unwrap_err()
        };
        assert_eq!(refusal(&[(0, 3, "ab"), (0, 3, "cd")]), FramingError::BadPiece);
        assert_eq!(refusal(&[(0, 3, "ab"), (0, 4, "c")]), FramingError::BadPiece);
        assert_eq!(refusal(&[(0, 3, "")]), FramingError::BadPiece);
        let length = limit + 1;
        assert_eq!(refusal(&[(0, length, "a")]), FramingError::TooLong { length, limit });
        let three_large = [(0, half, "a"), (1, half, "a"), (2, half, "a")];
        assert_eq!(refusal(&three_large), FramingError::TooManyUnfinished);
    }
}
