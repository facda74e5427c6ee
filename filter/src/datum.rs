//! What constraints work on: a literal, or a part of a message.
//!
//! Unlike a [`Value`] it borrows its strings and keeps its maps flat. A body of tiny objects would
//! take a hundred times its size as B-trees, and relays parse what peers send.

use std::{borrow::Cow, fmt};

use serde::{
    Deserialize, Deserializer,
    de::{Error, MapAccess, SeqAccess, Visitor},
};

use crate::{Value, number::Number};

/// Whatever makes one bounds its depth, so that it can be walked by recursion.
#[derive(Clone, Debug)]
pub(crate) enum Datum<'a> {
    Null,
    Bool(bool),
    Number(Number),
    Text(Cow<'a, str>),
    Bytes(&'a [u8]),
    List(Box<[Datum<'a>]>),
    Set(Box<[Datum<'a>]>),
    /// Sorted by name, each name once.
    Map(Box<[(Cow<'a, str>, Datum<'a>)]>),
}

impl<'a> Datum<'a> {
    /// Of entries with the same name the last counts, as it does for most readers of JSON.
    pub(crate) fn map(mut entries: Vec<(Cow<'a, str>, Self)>) -> Self {
        entries.reverse();
        entries.sort_by(|a, b| a.0.cmp(&b.0));
        entries.dedup_by(|a, b| a.0 == b.0);
        Self::Map(entries.into())
    }

    pub(crate) fn get(&self, name: &str) -> Option<&Self> {
        let Self::Map(entries) = self else { return None };
        let place = entries.binary_search_by(|entry| (*entry.0).cmp(name)).ok()?;
        Some(&entries[place].1)
    }

    pub(crate) fn items(&self) -> Option<&[Self]> {
        if let Self::List(items) | Self::Set(items) = self { Some(items) } else { None }
    }

    pub(crate) fn into_value(self) -> Value {
        match self {
            Self::Null => Value::Null,
            Self::Bool(it) => Value::Bool(it),
            Self::Number(Number::Int(it)) => {
                it.try_into().map_or(Value::Float(it as f64), Value::Int)
            }
            Self::Number(Number::Float(it)) => Value::Float(it),
            Self::Text(it) => Value::String(it.into()),
            Self::Bytes(it) => it.into(),
            Self::List(items) => Value::List(items.into_iter().map(Self::into_value).collect()),
            Self::Set(items) => Value::Set(items.into_iter().map(Self::into_value).collect()),
            Self::Map(entries) => Value::Map(
                entries.into_iter().map(|(name, it)| (name.into(), it.into_value())).collect(),
            ),
        }
    }
}

/// Only for serde_json, which limits the depth.
impl<'a> Deserialize<'a> for Datum<'a> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Json)
    }
}

struct Json;

#[derive(Deserialize)]
struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'a> Visitor<'a> for Json {
    type Value = Datum<'a>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("JSON")
    }

    fn visit_unit<E: Error>(self) -> Result<Datum<'a>, E> {
        Ok(Datum::Null)
    }

    fn visit_bool<E: Error>(self, value: bool) -> Result<Datum<'a>, E> {
        Ok(Datum::Bool(value))
    }

    fn visit_i64<E: Error>(self, value: i64) -> Result<Datum<'a>, E> {
        Ok(Datum::Number(Number::Int(value.into())))
    }

    fn visit_u64<E: Error>(self, value: u64) -> Result<Datum<'a>, E> {
        Ok(Datum::Number(Number::Int(value.into())))
    }

    fn visit_f64<E: Error>(self, value: f64) -> Result<Datum<'a>, E> {
        Ok(Datum::Number(Number::Float(value)))
    }

    fn visit_borrowed_str<E: Error>(self, value: &'a str) -> Result<Datum<'a>, E> {
        Ok(Datum::Text(value.into()))
    }

    fn visit_str<E: Error>(self, value: &str) -> Result<Datum<'a>, E> {
        Ok(Datum::Text(value.to_owned().into()))
    }

    fn visit_seq<A: SeqAccess<'a>>(self, mut items: A) -> Result<Datum<'a>, A::Error> {
        let items = std::iter::from_fn(|| items.next_element().transpose());
        items.collect::<Result<_, _>>().map(Datum::List)
    }

    fn visit_map<A: MapAccess<'a>>(self, mut entries: A) -> Result<Datum<'a>, A::Error> {
        let mut all = Vec::new();
        while let Some((Name(name), value)) = entries.next_entry()? {
            all.push((name, value));
        }
        Ok(Datum::map(all))
    }
}
