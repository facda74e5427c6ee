//! What a header holds, and its conversions.

mod deserializer;
mod formats;
mod serializer;

use std::{
    cmp::Ordering,
    collections::{BTreeMap, BTreeSet},
    fmt::Display,
    hash::{Hash, Hasher},
};

use bytes::Bytes;
use serde::{Serialize, de::DeserializeOwned};

/// Serde has no sets. A newtype of this name marks one, and other formats see only its items.
const SET: &str = "$rootcast::Set";
/// The newtype by which a `Value` tells our own deserializer that it understands [`SET`].
const VALUE: &str = "$rootcast::Value";

/// The value of a header.
///
/// Values are equal only if they are of the same variant, so `Int(1)` is not `Float(1.0)`, and
/// floats are ordered by [`f64::total_cmp`]. Constraints, in contrast, compare numbers by value.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub enum Value {
    /// Nothing.
    #[default]
    Null,
    /// True or false.
    Bool(bool),
    /// A whole number.
    Int(i64),
    /// A floating-point number.
    Float(f64),
    /// A string.
    String(String),
    /// A byte string.
    Bytes(Bytes),
    /// Values in the order given.
    List(Vec<Value>),
    /// Values in ascending order, each once.
    Set(BTreeSet<Value>),
    /// Values by name.
    Map(BTreeMap<String, Value>),
}

/// Something could not be converted to or from a [`Value`], or is past a limit.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ValueError(pub(crate) String);

impl serde::ser::Error for ValueError {
    fn custom<T: Display>(reason: T) -> Self {
        Self(reason.to_string())
    }
}

impl serde::de::Error for ValueError {
    fn custom<T: Display>(reason: T) -> Self {
        Self(reason.to_string())
    }
}

/// How far a conversion has recursed. Options and newtypes count, since they alone can make a cycle.
#[derive(Clone, Copy, Default)]
struct Depth(u8);

impl Depth {
    const MAX: u8 = 128;

    fn deeper(self) -> Result<Self, ValueError> {
        match self.0 < Self::MAX {
            true => Ok(Self(self.0 + 1)),
            false => Err(ValueError(format!("a value is nested more than {} deep", Self::MAX))),
        }
    }
}

fn integer<N: TryInto<i64> + Display + Copy>(number: N) -> Result<Value, ValueError> {
    number.try_into().map(Value::Int).map_err(|_| too_long(number))
}

pub(crate) fn too_long(integer: impl Display) -> ValueError {
    ValueError(format!("{integer} does not fit in a signed 64-bit integer; use a string for it"))
}

impl Value {
    /// Converts any `serde` type, in the shape that it would have in JSON. Byte strings stay bytes.
    /// Serde does not tell a set from a list, so only a [`Value::Set`] stays a set.
    ///
    /// It fails for an integer that is no `i64`, for a map whose keys are not strings, integers or
    /// booleans, and for what is nested more than 128 deep.
    pub fn from_serde<T: Serialize + ?Sized>(value: &T) -> Result<Self, ValueError> {
        value.serialize(serializer::ValueSerializer::default())
    }

    /// The reverse of [`from_serde`](Self::from_serde). It fails if the value does not fit the type.
    pub fn to_serde<T: DeserializeOwned>(&self) -> Result<T, ValueError> {
        T::deserialize(deserializer::ValueDeserializer::new(self))
    }

    /// Whether it is [`Null`](Self::Null).
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    /// The boolean, if it is one.
    pub fn as_bool(&self) -> Option<bool> {
        if let Self::Bool(it) = self { Some(*it) } else { None }
    }

    /// The integer, if it is one.
    pub fn as_i64(&self) -> Option<i64> {
        if let Self::Int(it) = self { Some(*it) } else { None }
    }

    /// The number, if it is one. An integer is rounded to the nearest float.
    pub fn as_f64(&self) -> Option<f64> {
        if let Self::Float(it) = self { Some(*it) } else { self.as_i64().map(|it| it as f64) }
    }

    /// The string, if it is one.
    pub fn as_str(&self) -> Option<&str> {
        if let Self::String(it) = self { Some(it) } else { None }
    }

    /// The byte string, if it is one.
    pub fn as_bytes(&self) -> Option<&Bytes> {
        if let Self::Bytes(it) = self { Some(it) } else { None }
    }

    /// The list, if it is one.
    pub fn as_list(&self) -> Option<&[Value]> {
        if let Self::List(it) = self { Some(it) } else { None }
    }

    /// The set, if it is one.
    pub fn as_set(&self) -> Option<&BTreeSet<Value>> {
        if let Self::Set(it) = self { Some(it) } else { None }
    }

    /// The map, if it is one.
    pub fn as_map(&self) -> Option<&BTreeMap<String, Value>> {
        if let Self::Map(it) = self { Some(it) } else { None }
    }

    fn ordered(&self) -> Ordered<'_> {
        match self {
            Self::Null => Ordered::Null,
            Self::Bool(it) => Ordered::Bool(*it),
            Self::Int(it) => Ordered::Int(*it),
            Self::Float(it) => {
                // The bits of a negative float rise as it falls.
                let bits = it.to_bits().cast_signed();
                Ordered::Float(if bits < 0 { bits ^ i64::MAX } else { bits })
            }
            Self::String(it) => Ordered::String(it),
            Self::Bytes(it) => Ordered::Bytes(it),
            Self::List(it) => Ordered::List(it),
            Self::Set(it) => Ordered::Set(it),
            Self::Map(it) => Ordered::Map(it),
        }
    }
}

/// A value without a float in it, so that equality, order and hash are derived and so agree.
#[derive(PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Ordered<'a> {
    Null,
    Bool(bool),
    Int(i64),
    Float(i64),
    String(&'a str),
    Bytes(&'a [u8]),
    List(&'a [Value]),
    Set(&'a BTreeSet<Value>),
    Map(&'a BTreeMap<String, Value>),
}

impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        self.ordered() == other.ordered()
    }
}

impl Eq for Value {}

impl PartialOrd for Value {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Value {
    fn cmp(&self, other: &Self) -> Ordering {
        self.ordered().cmp(&other.ordered())
    }
}

impl Hash for Value {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.ordered().hash(state);
    }
}

macro_rules! from {
    ($($variant:ident: $($source:ty),+;)+) => {$($(
        impl From<$source> for Value {
            fn from(value: $source) -> Self {
                Self::$variant(value.into())
            }
        }
    )+)+};
}

from! {
    Bool: bool;
    Int: i8, i16, i32, i64, u8, u16, u32;
    Float: f32, f64;
    String: &str, &String, String;
    Bytes: Bytes;
    List: Vec<Value>;
    Set: BTreeSet<Value>;
    Map: BTreeMap<String, Value>;
}

impl From<&[u8]> for Value {
    fn from(bytes: &[u8]) -> Self {
        Self::Bytes(Bytes::copy_from_slice(bytes))
    }
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}
