//! The hashes that tuples are indexed by. They only narrow a search, so a collision does no harm.
//! They are part of the store's format.

use crate::{Field, Type, tuple::fields};

fn hash(bytes: &[u8]) -> i64 {
    blake3::hash(bytes).as_bytes().first_chunk().map_or(0, |first| i64::from_le_bytes(*first))
}

/// The index key of some fields. Equal fields have the same key, so `-0.0` hashes as `0.0`, and all
/// JSON documents hash alike.
pub(super) fn of<'a>(fields: impl IntoIterator<Item = Field<'a>>) -> i64 {
    let plain = fields.into_iter().map(|field| match field {
        Field::Float(number) => Field::Float(number + 0.0),
        Field::Json(_) => Field::Json(""),
        other => other,
    });
    hash(&plain.fold(Vec::new(), |bytes, field| field.append_to(bytes)))
}

pub(super) fn of_types(types: impl Iterator<Item = Type>) -> i64 {
    of(types.map(Field::Blank))
}

/// The values of the columns `lead`, `pair` and `signature`.
pub(super) fn of_tuple(bytes: &[u8]) -> (i64, Option<i64>, i64) {
    let pair = fields(bytes).nth(1).map(|_| of(fields(bytes).take(2)));
    (of(fields(bytes).take(1)), pair, of_types(fields(bytes).map(|field| field.kind())))
}

pub(super) fn checksum(id: i64, fields: &[u8]) -> i64 {
    hash(&[&id.to_le_bytes(), fields].concat())
}
