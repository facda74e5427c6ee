//! A value in any self-describing serde format, where it looks as plain data would.

use std::{collections::BTreeMap, fmt};

use serde::{
    Deserialize, Deserializer, Serialize, Serializer,
    de::{self, DeserializeSeed, EnumAccess, MapAccess, SeqAccess, VariantAccess, Visitor},
    ser,
};

use super::{Depth, SET, VALUE, Value, integer};

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Nested(self, Depth::default()).serialize(serializer)
    }
}

struct Nested<'a>(&'a Value, Depth);

struct NestedItems<I>(I, Depth);

impl Serialize for Nested<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let deeper = || self.1.deeper().map_err(<S::Error as ser::Error>::custom);
        match self.0 {
            Value::Null => serializer.serialize_unit(),
            Value::Bool(it) => serializer.serialize_bool(*it),
            Value::Int(it) => serializer.serialize_i64(*it),
            Value::Float(it) => serializer.serialize_f64(*it),
            Value::String(it) => serializer.serialize_str(it),
            Value::Bytes(it) => serializer.serialize_bytes(it),
            Value::List(it) => NestedItems(it.iter(), deeper()?).serialize(serializer),
            Value::Set(it) => {
                serializer.serialize_newtype_struct(SET, &NestedItems(it.iter(), deeper()?))
            }
            Value::Map(it) => {
                let depth = deeper()?;
                serializer.collect_map(it.iter().map(|(name, value)| (name, Nested(value, depth))))
            }
        }
    }
}

impl<'a, I: Iterator<Item = &'a Value> + Clone> Serialize for NestedItems<I> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.clone().map(|item| Nested(item, self.1)))
    }
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        ValueSeed(Depth::default()).deserialize(deserializer)
    }
}

#[derive(Clone, Copy)]
struct ValueSeed(Depth);

impl ValueSeed {
    fn deeper<E: de::Error>(self) -> Result<Self, E> {
        self.0.deeper().map(Self).map_err(E::custom)
    }
}

impl<'de> DeserializeSeed<'de> for ValueSeed {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        deserializer.deserialize_newtype_struct(VALUE, self)
    }
}

macro_rules! visit {
    ($($method:ident($source:ty) by $convert:expr;)+) => {$(
        fn $method<E: de::Error>(self, value: $source) -> Result<Value, E> {
            $convert(value).map_err(E::custom)
        }
    )+};
}

fn plain(value: impl Into<Value>) -> Result<Value, super::ValueError> {
    Ok(value.into())
}

impl<'de> Visitor<'de> for ValueSeed {
    type Value = Value;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("any value")
    }

    visit! {
        visit_bool(bool) by plain;
        visit_i64(i64) by plain;
        visit_u64(u64) by integer;
        visit_i128(i128) by integer;
        visit_u128(u128) by integer;
        visit_f64(f64) by plain;
        visit_str(&str) by plain;
        visit_string(String) by plain;
        visit_bytes(&[u8]) by plain;
    }

    fn visit_unit<E: de::Error>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_none<E: de::Error>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_some<D: Deserializer<'de>>(self, inner: D) -> Result<Value, D::Error> {
        self.deeper()?.deserialize(inner)
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(self, inner: D) -> Result<Value, D::Error> {
        inner.deserialize_any(self)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        let (seed, mut list) = (self.deeper()?, Vec::new());
        while let Some(item) = items.next_element_seed(seed)? {
            list.push(item);
        }
        Ok(Value::List(list))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let (seed, mut map) = (self.deeper()?, BTreeMap::new());
        while let Some(name) = entries.next_key()? {
            map.insert(name, entries.next_value_seed(seed)?);
        }
        Ok(Value::Map(map))
    }

    fn visit_enum<A: EnumAccess<'de>>(self, data: A) -> Result<Value, A::Error> {
        let (name, content) = data.variant::<String>()?;
        Ok(match content.newtype_variant_seed(self.deeper()?)? {
            Value::List(items) if name == SET => Value::Set(items.into_iter().collect()),
            other => Value::Map([(name, other)].into()),
        })
    }
}
