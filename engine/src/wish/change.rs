//! A change to a list of wishes, and the pieces in which it crosses a link.

use std::collections::BTreeSet;

use bytes::Bytes;
use rootcast_reliability::Revision;
use serde::{Deserialize, Serialize};

use super::Wish;
use crate::{frame::encode, topic::TopicLimits};

/// A full segment of such pieces fits the room that every frame has.
const PIECE_BYTES: usize = 12 << 10;
/// A longer change is not taken.
const MAX_BYTES: usize = 256 << 20;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Change {
    pub revision: Revision,
    /// Whether `added` is the whole list.
    pub is_reset: bool,
    /// Whether it holds for what was published before it too.
    pub is_retroactive: bool,
    pub added: Vec<Wish>,
    pub removed: Vec<Wish>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Piece {
    bytes: Bytes,
    is_last: bool,
}

impl Change {
    /// Says that there is no list, and everything is wanted.
    pub fn to_plain() -> Self {
        Self { is_reset: true, added: vec![Wish::Everything], ..Self::default() }
    }

    pub fn is_to_plain(&self) -> bool {
        self.revision == Revision::default()
    }

    pub fn pieces(&self) -> Vec<Piece> {
        let all = Bytes::from(encode(self, Vec::new()));
        let piece = |(index, bytes)| Piece {
            bytes: all.slice_ref(bytes),
            is_last: (index + 1) * PIECE_BYTES >= all.len(),
        };
        all.chunks(PIECE_BYTES).enumerate().map(piece).collect()
    }

    /// Changes a list, and tells of each wish that has come into it (`true`) or gone out.
    pub fn apply(&self, list: &mut BTreeSet<Wish>, mut tell: impl FnMut(&Wish, bool)) {
        if self.is_reset {
            let kept = BTreeSet::from_iter(&self.added);
            list.extract_if(.., |wish| !kept.contains(wish)).for_each(|wish| tell(&wish, false));
        }
        self.removed.iter().filter(|wish| list.remove(wish)).for_each(|wish| tell(wish, false));
        self.added.iter().filter(|wish| list.insert((*wish).clone())).for_each(|it| tell(it, true));
    }

    fn is_within_limits(&self) -> bool {
        self.added.iter().all(|wish| match wish {
            Wish::Some(want) => TopicLimits::WIRE.check(want.pattern.as_str()).is_ok(),
            Wish::Everything | Wish::TooMany => true,
        })
    }
}

/// The pieces of a change that have come on one edge.
#[derive(Debug, Default)]
pub(crate) struct Pieces(Vec<u8>);

impl Pieces {
    /// The change, once it is whole. One that cannot be read asks for everything, which is safe.
    pub fn add(&mut self, piece: &Piece) -> Option<Change> {
        if self.0.len() <= MAX_BYTES {
            self.0.extend_from_slice(&piece.bytes);
        }
        let whole = piece.is_last.then(|| std::mem::take(&mut self.0))?;
        let change = postcard::from_bytes(&whole).ok().filter(Change::is_within_limits);
        Some(change.unwrap_or_else(|| Change { is_retroactive: true, ..Change::to_plain() }))
    }
}
