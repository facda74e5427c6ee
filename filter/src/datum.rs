//! A literal of a constraint, or a part of a message other than its body.
//!
//! Unlike a [`Value`] it borrows its strings and keeps its maps flat. Headers of tiny maps would
//! take a hundred times their size as B-trees, and relays parse what peers send.

use std::borrow::Cow;

use crate::{Value, number::is_integer};

/// Every constructor bounds its depth, so that it can be walked by recursion.
#[derive(Clone, Debug)]
pub(crate) enum Datum<'a> {
    Null,
    Bool(bool),
    /// An `i64` or a `u64`.
    Int(i128),
    /// Any other integer, with no leading zeros. Only literals have one.
    Long(Box<str>),
    Float(f64),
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

    /// Reads a numeric literal. `None` if it is past the range of a float.
    pub(crate) fn number(text: &str) -> Option<Self> {
        if let Ok(int) = text.parse::<i64>().map(i128::from).or(text.parse::<u64>().map(i128::from))
        {
            return Some(Self::Int(int));
        }
        let float = text.parse::<f64>().ok().filter(|float| float.is_finite())?;
        let sign = if float < 0.0 { "-" } else { "" };
        Some(match is_integer(text) {
            true => Self::Long(format!("{sign}{}", text.trim_start_matches(['-', '0'])).into()),
            false => Self::Float(float),
        })
    }

    pub(crate) fn items(&self) -> Option<&[Self]> {
        if let Self::List(items) | Self::Set(items) = self { Some(items) } else { None }
    }

    pub(crate) fn into_value(self) -> Value {
        match self {
            Self::Null => Value::Null,
            Self::Bool(it) => Value::Bool(it),
            // The wire form has no other integers than those of a `Value`.
            Self::Int(it) => it.try_into().map_or(Value::Null, Value::Int),
            Self::Long(_) => Value::Null,
            Self::Float(it) => Value::Float(it),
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
