//! One value of a tuple, and its bytes on the wire and on disk.

use std::{cmp::Ordering, fmt, str::FromStr};

use rootcast_base::excerpt;
use serde::{Deserialize, Serialize};

use crate::{
    Error,
    document::{check_json, check_xml, is_same_json},
    error::invalid,
    limits::parse_name,
};

/// The type of a field. It is displayed and parsed as its name in lower case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Type {
    // Variants are stored by index, so a new one goes last.
    /// That of [`Field::Bool`].
    Bool,
    /// That of [`Field::Int`].
    Int,
    /// That of [`Field::Float`].
    Float,
    /// That of [`Field::String`].
    String,
    /// That of [`Field::Bytes`].
    Bytes,
    /// That of [`Field::Json`].
    Json,
    /// That of [`Field::Xml`].
    Xml,
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl FromStr for Type {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        parse_name(name).ok_or_else(|| {
            let name = excerpt(name);
            invalid(format_args!(
                "{name} is no type; use bool, int, float, string, bytes, json or xml"
            ))
        })
    }
}

/// One value of a [`Tuple`](crate::Tuple). Values of different types are never equal, so `1` is not `1.0`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Field<'a> {
    /// `false` is less than `true`.
    Bool(bool),
    /// An integer.
    Int(i64),
    /// A finite number.
    Float(f64),
    /// Text, ordered by code point.
    String(&'a str),
    /// Bytes.
    Bytes(&'a [u8]),
    /// A JSON document. Spacing and the order of keys do not count in a match, and its numbers are
    /// compared exactly, by value.
    Json(&'a str),
    /// A well-formed XML document with no DOCTYPE. It is matched as text.
    Xml(&'a str),
    /// Stands for every value of a type: it matches whatever a template asks of that type.
    Blank(Type),
}

/// A field's encoding, kept out of the public type. Variants are stored by index.
#[derive(Serialize, Deserialize)]
#[serde(remote = "Field")]
enum FieldLayout<'a> {
    Blank(Type),
    Bool(bool),
    Int(i64),
    Float(f64),
    String(&'a str),
    Bytes(&'a [u8]),
    Json(&'a str),
    Xml(&'a str),
}

#[derive(Serialize, Deserialize)]
struct EncodedField<'a>(#[serde(borrow, with = "FieldLayout")] Field<'a>);

impl<'a> Field<'a> {
    /// Its type, or the one that it stands for.
    pub fn kind(&self) -> Type {
        match self {
            Self::Bool(_) => Type::Bool,
            Self::Int(_) => Type::Int,
            Self::Float(_) => Type::Float,
            Self::String(_) => Type::String,
            Self::Bytes(_) => Type::Bytes,
            Self::Json(_) => Type::Json,
            Self::Xml(_) => Type::Xml,
            Self::Blank(kind) => *kind,
        }
    }

    /// Its value, if it is a [`Bool`](Self::Bool).
    pub fn as_bool(&self) -> Option<bool> {
        if let Self::Bool(value) = *self { Some(value) } else { None }
    }

    /// Its value, if it is an [`Int`](Self::Int).
    pub fn as_i64(&self) -> Option<i64> {
        if let Self::Int(value) = *self { Some(value) } else { None }
    }

    /// Its value, if it is a [`Float`](Self::Float).
    pub fn as_f64(&self) -> Option<f64> {
        if let Self::Float(value) = *self { Some(value) } else { None }
    }

    /// Its value, if it is a [`String`](Self::String).
    pub fn as_str(&self) -> Option<&'a str> {
        if let Self::String(value) = *self { Some(value) } else { None }
    }

    /// Its value, if it is [`Bytes`](Self::Bytes).
    pub fn as_bytes(&self) -> Option<&'a [u8]> {
        if let Self::Bytes(value) = *self { Some(value) } else { None }
    }

    pub(crate) fn append_to(self, bytes: Vec<u8>) -> Vec<u8> {
        postcard::to_extend(&EncodedField(self), bytes).expect("a vector always has room")
    }

    /// Takes one from the front of `bytes`.
    pub(crate) fn take_from(bytes: &mut &'a [u8]) -> Option<Self> {
        let (EncodedField(field), rest) = postcard::take_from_bytes(bytes).ok()?;
        *bytes = rest;
        Some(field)
    }

    /// `None` unless both are of one type that has an order.
    pub(crate) fn order(self, other: Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Bool(a), Self::Bool(b)) => a.partial_cmp(&b),
            (Self::Int(a), Self::Int(b)) => a.partial_cmp(&b),
            (Self::Float(a), Self::Float(b)) => a.partial_cmp(&b),
            (Self::String(a), Self::String(b)) => a.partial_cmp(b),
            (Self::Bytes(a), Self::Bytes(b)) => a.partial_cmp(b),
            _ => None,
        }
    }

    pub(crate) fn equals(self, other: Self) -> bool {
        match (self, other) {
            (Self::Json(a), Self::Json(b)) => is_same_json(a, b),
            _ => self == other,
        }
    }

    pub(crate) fn check(self) -> Result<(), String> {
        match self {
            Self::Float(number) if !number.is_finite() => Err("a float must be finite".into()),
            Self::Json(text) => check_json(text),
            Self::Xml(text) => check_xml(text),
            _ => Ok(()),
        }
    }
}

macro_rules! from {
    ($($source:ty => $variant:ident),+) => {$(
        impl<'a> From<$source> for Field<'a> {
            fn from(value: $source) -> Self {
                Self::$variant(value.into())
            }
        }
    )+};
}

from!(bool => Bool, i32 => Int, u32 => Int, i64 => Int, f64 => Float, Type => Blank);
from!(&'a str => String, &'a [u8] => Bytes);

impl<'a> From<&'a String> for Field<'a> {
    fn from(value: &'a String) -> Self {
        Self::String(value)
    }
}
