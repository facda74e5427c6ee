//! A change to an interest list, and the chunks in which it crosses a link.

use std::{collections::BTreeSet, fmt};

use bytes::Bytes;
use rootcast_reliability::Revision;
use serde::{
    Deserialize, Deserializer, Serialize,
    de::{Error, SeqAccess, Visitor},
};

use super::entry::InterestEntry;
use crate::{
    settings::MAX_INTEREST,
    wire::{CHUNK_BYTES, ChangeChunk, encode},
};

/// A longer change is discarded.
const MAX_BYTES: usize = 256 << 20;
/// Only [`InterestEntry::Everything`] and [`InterestEntry::TooMany`] have no pattern, and a list
/// has no repeats.
const MAX_WITHOUT_PATTERN: usize = 2;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct InterestChange {
    pub revision: Revision,
    /// Whether `added` is the whole list.
    pub is_reset: bool,
    /// Whether it also applies to messages that were published before it.
    pub is_retroactive: bool,
    #[serde(deserialize_with = "read_entries")]
    pub added: Vec<InterestEntry>,
    #[serde(deserialize_with = "read_entries")]
    pub removed: Vec<InterestEntry>,
}

impl InterestChange {
    /// Says that there is no list, and everything is wanted.
    pub fn to_plain() -> Self {
        Self { is_reset: true, added: vec![InterestEntry::Everything], ..Self::default() }
    }

    pub fn is_to_plain(&self) -> bool {
        self.revision == Revision::default()
    }

    pub fn chunks(&self) -> Vec<ChangeChunk> {
        let all = Bytes::from(encode(self, Vec::new()));
        let chunk = |(index, bytes)| ChangeChunk {
            bytes: all.slice_ref(bytes),
            is_last: (index + 1) * CHUNK_BYTES >= all.len(),
        };
        all.chunks(CHUNK_BYTES).enumerate().map(chunk).collect()
    }

    /// Changes a list, and reports each entry that is added (`true`) or removed.
    pub fn apply(
        &self,
        list: &mut BTreeSet<InterestEntry>,
        mut report: impl FnMut(&InterestEntry, bool),
    ) {
        if self.is_reset {
            let kept = BTreeSet::from_iter(&self.added);
            list.extract_if(.., |entry| !kept.contains(entry))
                .for_each(|entry| report(&entry, false));
        }
        self.removed
            .iter()
            .filter(|entry| list.remove(entry))
            .for_each(|entry| report(entry, false));
        self.added
            .iter()
            .filter(|entry| list.insert((*entry).clone()))
            .for_each(|it| report(it, true));
    }
}

/// Collects the chunks of a change that arrive on one edge.
#[derive(Debug, Default)]
pub(crate) struct ChangeAssembler {
    bytes: Vec<u8>,
    is_too_long: bool,
}

impl ChangeAssembler {
    /// Returns the change once it is complete. An unreadable change asks for everything, which is
    /// safe.
    pub fn add(&mut self, chunk: &ChangeChunk) -> Option<InterestChange> {
        self.is_too_long |= self.bytes.len() + chunk.bytes.len() > MAX_BYTES;
        match self.is_too_long {
            true => self.bytes = Vec::new(),
            false => self.bytes.extend_from_slice(&chunk.bytes),
        }
        let whole = chunk.is_last.then(|| std::mem::take(self))?;
        let change = postcard::from_bytes(&whole.bytes).ok();
        Some(change.unwrap_or_else(|| InterestChange {
            is_retroactive: true,
            ..InterestChange::to_plain()
        }))
    }
}

/// Decodes a peer's entries, and stops as soon as they exceed what any node may send. Only
/// readers' entries are ever widened, so only the length of the whole change limits the others.
fn read_entries<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<InterestEntry>, D::Error> {
    from.deserialize_seq(EntriesVisitor)
}

struct EntriesVisitor;

impl<'de> Visitor<'de> for EntriesVisitor {
    type Value = Vec<InterestEntry>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list of interest entries")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Vec<InterestEntry>, A::Error> {
        let (mut entries, mut without_pattern, mut readers_size) = (Vec::new(), 0, 0);
        while let Some(entry) = items.next_element()? {
            match &entry {
                InterestEntry::Everything | InterestEntry::TooMany => without_pattern += 1,
                InterestEntry::Matching(spec) if spec.may_widen() => readers_size += spec.size(),
                InterestEntry::Matching(_) => {}
            }
            if without_pattern > MAX_WITHOUT_PATTERN || readers_size > MAX_INTEREST {
                return Err(Error::custom(
                    "the list has more interest entries than a node may send",
                ));
            }
            entries.push(entry);
        }
        Ok(entries)
    }
}
