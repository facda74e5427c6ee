//! The indexes of a version. They only give candidates, so a key too many does no harm.
//!
//! A *list* has the ids of some tuples, in order. One id in 16 is also an *anchor* of the list, and
//! anchors are ordered by their hash. So a random anchor marks a random place in the list, however its
//! ids are spread, and few writes go to a random page.

use super::hashes::{self, Hash};
use crate::{Field, Type, tuple::fields};

const ENTRIES: u8 = 0;
const ANCHORS: u8 = 1;
/// One id in so many is an anchor.
const ANCHOR_SPACING: u8 = 16;

pub(crate) const DEADLINES: &[u8] = b"e";
pub(crate) const LATE: &[u8] = b"o";

/// The rest of a key in an index. It needs no allocation, since a job holds millions.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct IndexKey {
    bytes: [u8; 31],
    length: u8,
}

#[derive(Clone, Copy)]
pub(crate) struct TupleList(IndexKey);

/// What is due at a deadline.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Deadline {
    Expiry,
    /// The page key of a tuple that is gone is dropped.
    FormerPageKey,
}

impl IndexKey {
    fn new(start: &[u8]) -> Self {
        Self { bytes: [0; 31], length: 0 }.with(start)
    }

    fn with(mut self, more: &[u8]) -> Self {
        self.bytes[self.length.into()..][..more.len()].copy_from_slice(more);
        self.length += more.len() as u8;
        self
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes[..self.length.into()]
    }

    pub fn late(page_key: i64, id: i64) -> Self {
        Self::new(LATE).with(&page_key.to_be_bytes()).with(&id.to_be_bytes())
    }
}

impl Deadline {
    pub fn key(self, time: i64, id: i64) -> IndexKey {
        IndexKey::new(DEADLINES)
            .with(&time.to_be_bytes())
            .with(&id.to_be_bytes())
            .with(&[self as u8])
    }

    /// The kind, the time and the id in a whole key.
    pub fn of_key(key: &[u8]) -> (Self, i64, i64) {
        let (kind, rest) = key.split_last().unwrap_or((&0, key));
        let (time, id) = last_two_numbers(rest);
        (if *kind == Self::Expiry as u8 { Self::Expiry } else { Self::FormerPageKey }, time, id)
    }
}

pub(crate) fn last_two_numbers(key: &[u8]) -> (i64, i64) {
    let both = key.last_chunk().map_or(0, |bytes| u128::from_be_bytes(*bytes));
    ((both >> 64) as i64, both as i64)
}

impl TupleList {
    /// Its entries are the rows that hold the tuples.
    pub fn all() -> Self {
        Self(IndexKey::new(b"t"))
    }

    /// The lists of one first field are neighbours, so a tuple whose first field is rare changes one page.
    pub fn of_first(first: Field<'_>) -> Self {
        Self(IndexKey::new(b"i").with(&hashes::of_fields([first])).with(&[0]))
    }

    pub fn of_first_two(first: Field<'_>, second: Field<'_>) -> Self {
        let both: Hash = hashes::of_fields([first, second]);
        Self(IndexKey::new(b"i").with(&hashes::of_fields([first])).with(&[1]).with(&both[..6]))
    }

    pub fn of_types(types: impl IntoIterator<Item = Type>) -> Self {
        Self(IndexKey::new(b"s").with(&hashes::of_types(types)))
    }

    /// An id follows.
    pub fn entries(self) -> IndexKey {
        self.0.with(&[ENTRIES])
    }

    /// Four bytes of a hash follow, and then an id.
    pub fn anchors(self) -> IndexKey {
        self.0.with(&[ANCHORS])
    }

    pub fn entry(self, id: i64) -> IndexKey {
        self.entries().with(&id.to_be_bytes())
    }
}

/// The keys that lead to a tuple, apart from that of its own row.
pub(crate) fn keys_of(
    id: i64,
    tuple: &[u8],
    expires: Option<i64>,
    page_key: Option<i64>,
) -> Vec<IndexKey> {
    let (first, second) = (fields(tuple).next(), fields(tuple).nth(1));
    let lists = [
        first.map(TupleList::of_first),
        first.zip(second).map(|(first, second)| TupleList::of_first_two(first, second)),
        Some(TupleList::of_types(fields(tuple).map(|field| field.kind()))),
    ];
    let lists = lists.into_iter().flatten();
    let mut keys = Vec::from_iter(lists.clone().map(|list| list.entry(id)));
    let [draw, hash @ ..] = hashes::of_bytes(&id.to_be_bytes());
    if draw.is_multiple_of(ANCHOR_SPACING) {
        let anchor = |list: TupleList| list.anchors().with(&hash[..4]).with(&id.to_be_bytes());
        keys.extend(lists.chain([TupleList::all()]).map(anchor));
    }
    keys.extend(expires.map(|time| Deadline::Expiry.key(time, id)));
    keys.extend(page_key.map(|page_key| IndexKey::late(page_key, id)));
    keys
}
