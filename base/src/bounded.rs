//! Deserializers for `#[serde(deserialize_with)]` that refuse a list or a text past its limit while
//! reading it. An item of two bytes can take a hundred in memory, so a frame's length alone is no bound.

use std::{fmt, marker::PhantomData};

use serde::{
    Deserialize, Deserializer,
    de::{Error, SeqAccess, Visitor},
};

/// A list of at most `MAX` items, for where a field's type only contains the list.
#[derive(Debug)]
pub struct List<T, const MAX: usize>(pub Vec<T>);

/// A text of at most `MAX` bytes, borrowed from the input.
#[derive(Debug)]
pub struct Text<'a, const MAX: usize>(pub &'a str);

/// Reads a list of at most `MAX` items.
pub fn list<'de, const MAX: usize, T: Deserialize<'de>, D: Deserializer<'de>>(
    from: D,
) -> Result<Vec<T>, D::Error> {
    List::<T, MAX>::deserialize(from).map(|list| list.0)
}

/// Reads a text of at most `MAX` bytes.
pub fn text<'de, const MAX: usize, T: From<&'de str>, D: Deserializer<'de>>(
    from: D,
) -> Result<T, D::Error> {
    Text::<MAX>::deserialize(from).map(|text| text.0.into())
}

/// Reads at most `MAX` raw bytes.
pub fn bytes<'de, const MAX: usize, T: From<Vec<u8>>, D: Deserializer<'de>>(
    from: D,
) -> Result<T, D::Error> {
    let bytes = <&[u8]>::deserialize(from)?;
    check_length(bytes.len(), MAX).map(|()| bytes.to_vec().into())
}

fn check_length<E: Error>(length: usize, limit: usize) -> Result<(), E> {
    match length <= limit {
        true => Ok(()),
        false => Err(E::custom(format_args!("a length is past its limit of {limit}"))),
    }
}

impl<'de, const MAX: usize> Deserialize<'de> for Text<'de, MAX> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let text = <&str>::deserialize(from)?;
        check_length(text.len(), MAX).map(|()| Self(text))
    }
}

impl<'de, T: Deserialize<'de>, const MAX: usize> Deserialize<'de> for List<T, MAX> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_seq(ListVisitor(PhantomData))
    }
}

struct ListVisitor<T, const MAX: usize>(PhantomData<T>);

impl<'de, T: Deserialize<'de>, const MAX: usize> Visitor<'de> for ListVisitor<T, MAX> {
    type Value = List<T, MAX>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a list of at most {MAX} items")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self::Value, A::Error> {
        let announced = items.size_hint().unwrap_or(0);
        check_length(announced, MAX)?;
        let mut list = Vec::with_capacity(announced);
        while let Some(item) = items.next_element()? {
            check_length(list.len() + 1, MAX)?;
            list.push(item);
        }
        Ok(List(list))
    }
}
