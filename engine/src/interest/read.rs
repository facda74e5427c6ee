//! Decodes interest entries from a peer, and stops at the first part that exceeds what any node may
//! send.

use std::{fmt, sync::Arc};

use rootcast_base::bounded;
use rootcast_filter::Pattern;
use serde::{
    Deserialize, Deserializer,
    de::{Error, SeqAccess, Visitor},
};

use super::{InterestEntry, Role};
use crate::{settings::MAX_INTEREST, topic::TopicLimits};

/// Only [`InterestEntry::Everything`] and [`InterestEntry::TooMany`] have no pattern, and a list
/// has no repeats.
const MAX_WITHOUT_PATTERN: usize = 2;

pub(super) fn pattern<'de, D: Deserializer<'de>>(from: D) -> Result<Pattern, D::Error> {
    TopicLimits::WIRE.pattern(<&str>::deserialize(from)?).map_err(Error::custom)
}

pub(super) fn optional_pattern<'de, D: Deserializer<'de>>(
    from: D,
) -> Result<Option<Pattern>, D::Error> {
    let text = Option::<&str>::deserialize(from)?;
    text.map(|text| TopicLimits::WIRE.pattern(text)).transpose().map_err(Error::custom)
}

pub(super) fn optional_group<'de, D: Deserializer<'de>>(
    from: D,
) -> Result<Option<Arc<str>>, D::Error> {
    Ok(Option::<bounded::Text<{ Role::MAX_GROUP }>>::deserialize(from)?.map(|name| name.0.into()))
}

/// The entries of workers, responders and triggers are never merged into one for everything, so
/// only the length of the whole change limits their number.
pub(super) fn entries<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<InterestEntry>, D::Error> {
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
                InterestEntry::Matching(spec) if spec.address.is_none() => {
                    readers_size += spec.size()
                }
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
