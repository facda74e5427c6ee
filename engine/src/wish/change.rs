//! A change to a list of wishes, and the pieces in which it crosses a link.

use std::collections::BTreeSet;

use bytes::Bytes;
use rootcast_base::bounded;
use rootcast_reliability::Revision;
use serde::{Deserialize, Serialize};

use super::{Wish, read};
use crate::frame::encode;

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
    #[serde(deserialize_with = "read::wishes")]
    pub added: Vec<Wish>,
    #[serde(deserialize_with = "read::wishes")]
    pub removed: Vec<Wish>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Piece {
    #[serde(deserialize_with = "bounded::bytes::<PIECE_BYTES, _, _>")]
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
}

/// The pieces of a change that have come on one edge.
#[derive(Debug, Default)]
pub(crate) struct Pieces {
    bytes: Vec<u8>,
    is_too_long: bool,
}

impl Pieces {
    /// The change, once it is whole. One that cannot be read asks for everything, which is safe.
    pub fn add(&mut self, piece: &Piece) -> Option<Change> {
        self.is_too_long |= self.bytes.len() + piece.bytes.len() > MAX_BYTES;
        match self.is_too_long {
            true => self.bytes = Vec::new(),
            false => self.bytes.extend_from_slice(&piece.bytes),
        }
        let whole = piece.is_last.then(|| std::mem::take(self))?;
        let change = postcard::from_bytes(&whole.bytes).ok();
        Some(change.unwrap_or_else(|| Change { is_retroactive: true, ..Change::to_plain() }))
    }
}
