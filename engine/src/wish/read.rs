//! Reads wishes from a peer, and stops at the first part that is past what any node may send.

use std::{fmt, sync::Arc};

use rootcast_base::bounded;
use rootcast_filter::Pattern;
use serde::{
    Deserialize, Deserializer,
    de::{Error, SeqAccess, Visitor},
};

use super::{Role, Wish};
use crate::{settings::MAX_INTEREST, topic::TopicLimits};

/// Only [`Wish::Everything`] and [`Wish::TooMany`] have no pattern, and a list has no repeats.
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

/// The wishes of workers, responders and triggers are never merged into one for everything, so their
/// number has no limit but the length of the whole change.
pub(super) fn wishes<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<Wish>, D::Error> {
    from.deserialize_seq(WishesVisitor)
}

struct WishesVisitor;

impl<'de> Visitor<'de> for WishesVisitor {
    type Value = Vec<Wish>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list of wishes")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Vec<Wish>, A::Error> {
        let (mut wishes, mut without_pattern, mut readers_size) = (Vec::new(), 0, 0);
        while let Some(wish) = items.next_element()? {
            match &wish {
                Wish::Everything | Wish::TooMany => without_pattern += 1,
                Wish::Some(want) if want.seat.is_none() => readers_size += want.size(),
                Wish::Some(_) => {}
            }
            if without_pattern > MAX_WITHOUT_PATTERN || readers_size > MAX_INTEREST {
                return Err(Error::custom("the list has more wishes than a node may send"));
            }
            wishes.push(wish);
        }
        Ok(wishes)
    }
}
