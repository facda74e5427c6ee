//! The hashes that tuples are indexed by. They only narrow a search, so a collision does no harm.
//! They are part of the store's format.

use crate::{Field, Type};

pub(crate) type Hash = [u8; 8];

pub(crate) fn of_bytes(bytes: &[u8]) -> Hash {
    *blake3::hash(bytes).as_bytes().first_chunk().expect("a hash has 32 bytes")
}

/// Equal fields have the same hash, so `-0.0` hashes as `0.0`, and all JSON documents hash alike.
pub(crate) fn of_fields<'a>(fields: impl IntoIterator<Item = Field<'a>>) -> Hash {
    let plain = fields.into_iter().map(|field| match field {
        Field::Float(number) => Field::Float(number + 0.0),
        Field::Json(_) => Field::Json(""),
        other => other,
    });
    of_bytes(&plain.fold(Vec::new(), |bytes, field| field.append_to(bytes)))
}

pub(crate) fn of_types(types: impl IntoIterator<Item = Type>) -> Hash {
    of_fields(types.into_iter().map(Field::Blank))
}
