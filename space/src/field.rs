//! One value of a tuple, and its bytes on the wire and on disk.

use std::{cmp::Ordering, fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use xml::reader::{ParserConfig, XmlEvent};

use crate::{Error, error::invalid, limits::MAX_DEPTH};

/// The type of a field. It is displayed and parsed as its name in lower case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Type {
    // Stores hold these by number, so a new one goes last.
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
        serde_json::from_value(name.trim().to_lowercase().into()).map_err(|_| {
            invalid(format_args!(
                "{name:.40} is no type; use bool, int, float, string, bytes, json or xml"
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
    /// A JSON document. Spacing and the order of keys do not count in a match.
    Json(&'a str),
    /// A well-formed XML document with no DOCTYPE. It is matched as text.
    Xml(&'a str),
    /// Stands for every value of a type: it matches whatever a template asks of that type.
    Blank(Type),
}

/// A field's encoding, which the public type should not have to show. Stores hold these by number.
#[derive(Serialize, Deserialize)]
#[serde(remote = "Field")]
enum Layout<'a> {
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
struct Encoded<'a>(#[serde(borrow, with = "Layout")] Field<'a>);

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
        postcard::to_extend(&Encoded(self), bytes).expect("a vector always has room")
    }

    /// Takes one from the front of `bytes`.
    pub(crate) fn take_from(bytes: &mut &'a [u8]) -> Option<Self> {
        let (Encoded(field), rest) = postcard::take_from_bytes(bytes).ok()?;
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
        let parse = |text| serde_json::from_str::<serde_json::Value>(text).ok();
        match (self, other) {
            (Self::Json(a), Self::Json(b)) => a == b || parse(a) == parse(b),
            _ => self == other,
        }
    }

    pub(crate) fn check(self) -> Result<(), String> {
        match self {
            Self::Float(number) if !number.is_finite() => Err("a float must be finite".into()),
            Self::Json(text) => match serde_json::from_str(text) {
                Ok(value) if depth(&value) > MAX_DEPTH => Err(too_deep()),
                Ok(_) => Ok(()),
                Err(error) => Err(format!("bad JSON: {error}")),
            },
            Self::Xml(text) => check_xml(text),
            _ => Ok(()),
        }
    }
}

/// The parser has a limit of its own, which bounds this recursion.
fn depth(value: &serde_json::Value) -> usize {
    match value {
        serde_json::Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        serde_json::Value::Object(map) => 1 + map.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

fn too_deep() -> String {
    format!("it is nested past the limit of {MAX_DEPTH}")
}

fn check_xml(text: &str) -> Result<(), String> {
    let config = ParserConfig::new()
        .allow_multiple_root_elements(false)
        .override_encoding(Some(xml::Encoding::Utf8))
        .ignore_invalid_encoding_declarations(true)
        .max_attributes(1024)
        .max_entity_expansion_length(0);
    // The parser copies every namespace in scope for each element, which takes quadratic time. Being
    // well-formed does not depend on them, so they are made plain names with letters that look alike.
    let plain = text.trim_start_matches('\u{feff}').replace(':', "꞉").replace("xmlns", "xmlnſ");
    let mut depth = 0;
    for event in config.create_reader(plain.as_bytes()) {
        let why = |error: xml::reader::Error| error.to_string().replace('꞉', ":").replace('ſ', "s");
        match event.map_err(|error| format!("bad XML: {:.200}", why(error)))? {
            XmlEvent::Doctype { .. } => return Err("XML may have no DOCTYPE".into()),
            XmlEvent::StartElement { .. } if depth == MAX_DEPTH => return Err(too_deep()),
            XmlEvent::StartElement { .. } => depth += 1,
            XmlEvent::EndElement { .. } => depth -= 1,
            _ => {}
        }
    }
    Ok(())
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
