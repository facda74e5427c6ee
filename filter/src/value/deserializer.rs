//! From a value to any serde type.

use std::iter;

use serde::{
    Deserializer,
    de::{
        Error, IntoDeserializer, Unexpected, Visitor,
        value::{MapAccessDeserializer, MapDeserializer, SeqDeserializer},
    },
    forward_to_deserialize_any,
};

use super::{Depth, SET, VALUE, Value, ValueError};

type Result<T> = std::result::Result<T, ValueError>;

#[derive(Clone, Copy)]
pub(super) struct ValueDeserializer<'a>(&'a Value, Depth);

/// A map's key: a string, unless the type asks for the integer or boolean that it spells.
struct MapKeyDeserializer<'a>(&'a str, Depth);

impl<'a> ValueDeserializer<'a> {
    pub(super) fn new(value: &'a Value) -> Self {
        Self(value, Depth::default())
    }

    fn deeper(self) -> Result<Self> {
        Ok(Self(self.0, self.1.deeper()?))
    }

    fn items<I: Iterator<Item = &'a Value>>(
        self,
        items: I,
    ) -> Result<SeqDeserializer<impl Iterator<Item = Self>, ValueError>> {
        let depth = self.1.deeper()?;
        Ok(SeqDeserializer::new(items.map(move |item| Self(item, depth))))
    }

    fn entries<I: Iterator<Item = (&'a String, &'a Value)>>(
        self,
        entries: I,
    ) -> Result<MapDeserializer<'a, impl Iterator<Item = (MapKeyDeserializer<'a>, Self)>, ValueError>>
    {
        let depth = self.1.deeper()?;
        Ok(MapDeserializer::new(
            entries.map(move |(key, it)| (MapKeyDeserializer(key, depth), Self(it, depth))),
        ))
    }
}

impl<'a> Deserializer<'a> for ValueDeserializer<'a> {
    type Error = ValueError;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        match self.0 {
            Value::Null => visitor.visit_unit(),
            Value::Bool(it) => visitor.visit_bool(*it),
            Value::Int(it) => visitor.visit_i64(*it),
            Value::Float(it) => visitor.visit_f64(*it),
            Value::String(it) => visitor.visit_borrowed_str(it),
            Value::Bytes(it) => visitor.visit_borrowed_bytes(it),
            Value::List(it) => self.items(it.iter())?.deserialize_any(visitor),
            Value::Set(it) => self.items(it.iter())?.deserialize_any(visitor),
            Value::Map(it) => self.entries(it.iter())?.deserialize_any(visitor),
        }
    }

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        match self.0 {
            Value::Null => visitor.visit_none(),
            _ => visitor.visit_some(self.deeper()?),
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'a>>(
        self,
        name: &str,
        visitor: V,
    ) -> Result<V::Value> {
        match (name, self.0) {
            (VALUE, Value::Set(set)) => {
                let marked = MapDeserializer::new(iter::once((SET, self.items(set.iter())?)));
                visitor.visit_enum(MapAccessDeserializer::new(marked))
            }
            (VALUE, _) => self.deserialize_any(visitor),
            _ => visitor.visit_newtype_struct(self.deeper()?),
        }
    }

    /// A `Vec<u8>` asks for a sequence, and should get a byte string too.
    fn deserialize_seq<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        match self.0 {
            Value::Bytes(it) => SeqDeserializer::new(it.iter().copied()).deserialize_any(visitor),
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_tuple<V: Visitor<'a>>(self, _: usize, visitor: V) -> Result<V::Value> {
        self.deserialize_seq(visitor)
    }

    fn deserialize_enum<V: Visitor<'a>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value> {
        match self.0 {
            Value::String(name) => visitor.visit_enum(name.as_str().into_deserializer()),
            Value::Map(map) if map.len() == 1 => {
                visitor.visit_enum(MapAccessDeserializer::new(self.entries(map.iter())?))
            }
            _ => Err(Error::custom("expected an enum: a string, or a map with one entry")),
        }
    }

    fn deserialize_ignored_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_unit()
    }

    forward_to_deserialize_any! {
        <V: Visitor<'a>>
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf unit
        unit_struct tuple_struct map struct identifier
    }
}

macro_rules! spelled {
    ($visit:ident: $($method:ident)+) => {$(
        fn $method<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
            match self.0.parse() {
                Ok(key) => visitor.$visit(key),
                Err(_) => Err(Error::invalid_type(Unexpected::Str(self.0), &visitor)),
            }
        }
    )+};
}

impl<'a> Deserializer<'a> for MapKeyDeserializer<'a> {
    type Error = ValueError;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_borrowed_str(self.0)
    }

    spelled! { visit_bool: deserialize_bool }
    spelled! { visit_i64: deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 }
    spelled! { visit_i64: deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 }
    spelled! { visit_i64: deserialize_i128 deserialize_u128 }

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_some(Self(self.0, self.1.deeper()?))
    }

    fn deserialize_newtype_struct<V: Visitor<'a>>(self, _: &str, visitor: V) -> Result<V::Value> {
        visitor.visit_newtype_struct(Self(self.0, self.1.deeper()?))
    }

    fn deserialize_enum<V: Visitor<'a>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value> {
        visitor.visit_enum(self.0.into_deserializer())
    }

    forward_to_deserialize_any! {
        <V: Visitor<'a>>
        f32 f64 char str string bytes byte_buf unit unit_struct seq tuple tuple_struct map struct
        identifier ignored_any
    }
}

impl<'a> IntoDeserializer<'a, ValueError> for ValueDeserializer<'a> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'a> IntoDeserializer<'a, ValueError> for MapKeyDeserializer<'a> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}
