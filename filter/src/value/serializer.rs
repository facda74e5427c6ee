//! From any serde type to a value. Enums are tagged as in JSON.

use std::collections::BTreeMap;

use serde::{Serialize, Serializer, ser};

use super::{Depth, SET, Value, ValueError, integer};

type Result<T = Value> = std::result::Result<T, ValueError>;

#[derive(Clone, Copy, Default)]
pub(super) struct ValueSerializer(Depth);

/// A list or a map that is being filled, perhaps as the content of an enum's variant.
pub(super) struct OpenContainer<C> {
    content: C,
    inner: ValueSerializer,
    variant: Option<&'static str>,
    /// The key whose value comes next.
    key: Option<String>,
}

type OpenList = OpenContainer<Vec<Value>>;
type OpenMap = OpenContainer<BTreeMap<String, Value>>;

impl ValueSerializer {
    fn deeper(self) -> Result<Self> {
        self.0.deeper().map(Self)
    }

    fn open<C: Default>(self, variant: Option<&'static str>) -> Result<OpenContainer<C>> {
        Ok(OpenContainer { content: C::default(), inner: self.deeper()?, variant, key: None })
    }
}

fn tagged(variant: Option<&str>, content: Value) -> Value {
    match variant {
        Some(name) => Value::Map([(name.to_owned(), content)].into()),
        None => content,
    }
}

macro_rules! scalars {
    ($($method:ident($source:ty)),+) => {$(
        fn $method(self, value: $source) -> Result {
            Ok(value.into())
        }
    )+};
}

macro_rules! wide_integers {
    ($($method:ident($source:ty)),+) => {$(
        fn $method(self, value: $source) -> Result {
            integer(value)
        }
    )+};
}

impl Serializer for ValueSerializer {
    type Ok = Value;
    type Error = ValueError;
    type SerializeSeq = OpenList;
    type SerializeTuple = OpenList;
    type SerializeTupleStruct = OpenList;
    type SerializeTupleVariant = OpenList;
    type SerializeMap = OpenMap;
    type SerializeStruct = OpenMap;
    type SerializeStructVariant = OpenMap;

    scalars! { serialize_bool(bool), serialize_str(&str), serialize_bytes(&[u8]) }
    scalars! { serialize_i8(i8), serialize_i16(i16), serialize_i32(i32), serialize_i64(i64) }
    scalars! { serialize_u8(u8), serialize_u16(u16), serialize_u32(u32) }
    scalars! { serialize_f32(f32), serialize_f64(f64) }
    wide_integers! { serialize_u64(u64), serialize_i128(i128), serialize_u128(u128) }

    fn serialize_char(self, value: char) -> Result {
        Ok(Value::String(value.into()))
    }

    fn serialize_none(self) -> Result {
        Ok(Value::Null)
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result {
        value.serialize(self.deeper()?)
    }

    fn serialize_unit(self) -> Result {
        Ok(Value::Null)
    }

    fn serialize_unit_struct(self, _: &str) -> Result {
        Ok(Value::Null)
    }

    fn serialize_unit_variant(self, _: &str, _: u32, variant: &str) -> Result {
        Ok(variant.into())
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, name: &str, value: &T) -> Result {
        Ok(match value.serialize(self.deeper()?)? {
            Value::List(items) if name == SET => Value::Set(items.into_iter().collect()),
            other => other,
        })
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &str,
        _: u32,
        variant: &str,
        value: &T,
    ) -> Result {
        Ok(tagged(Some(variant), value.serialize(self.deeper()?)?))
    }

    fn serialize_seq(self, _: Option<usize>) -> Result<OpenList> {
        self.open(None)
    }

    fn serialize_tuple(self, _: usize) -> Result<OpenList> {
        self.open(None)
    }

    fn serialize_tuple_struct(self, _: &str, _: usize) -> Result<OpenList> {
        self.open(None)
    }

    fn serialize_tuple_variant(
        self,
        _: &str,
        _: u32,
        variant: &'static str,
        _: usize,
    ) -> Result<OpenList> {
        self.open(Some(variant))
    }

    fn serialize_map(self, _: Option<usize>) -> Result<OpenMap> {
        self.open(None)
    }

    fn serialize_struct(self, _: &str, _: usize) -> Result<OpenMap> {
        self.open(None)
    }

    fn serialize_struct_variant(
        self,
        _: &str,
        _: u32,
        variant: &'static str,
        _: usize,
    ) -> Result<OpenMap> {
        self.open(Some(variant))
    }
}

macro_rules! lists {
    ($($kind:ident::$method:ident),+) => {$(
        impl ser::$kind for OpenList {
            type Ok = Value;
            type Error = ValueError;

            fn $method<T: Serialize + ?Sized>(&mut self, item: &T) -> Result<()> {
                self.content.push(item.serialize(self.inner)?);
                Ok(())
            }

            fn end(self) -> Result {
                Ok(tagged(self.variant, self.content.into()))
            }
        }
    )+};
}

lists! { SerializeSeq::serialize_element, SerializeTuple::serialize_element }
lists! { SerializeTupleStruct::serialize_field, SerializeTupleVariant::serialize_field }

macro_rules! structs {
    ($($kind:ident),+) => {$(
        impl ser::$kind for OpenMap {
            type Ok = Value;
            type Error = ValueError;

            fn serialize_field<T: Serialize + ?Sized>(&mut self, name: &str, it: &T) -> Result<()> {
                self.content.insert(name.to_owned(), it.serialize(self.inner)?);
                Ok(())
            }

            fn end(self) -> Result {
                Ok(tagged(self.variant, self.content.into()))
            }
        }
    )+};
}

structs! { SerializeStruct, SerializeStructVariant }

impl ser::SerializeMap for OpenMap {
    type Ok = Value;
    type Error = ValueError;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result<()> {
        self.key = Some(match key.serialize(self.inner)? {
            Value::String(name) => name,
            Value::Int(number) => number.to_string(),
            Value::Bool(truth) => truth.to_string(),
            _ => {
                return Err(ValueError(
                    "a map's keys must be strings, integers or booleans".into(),
                ));
            }
        });
        Ok(())
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<()> {
        let key = self.key.take().ok_or_else(|| ValueError("a map's value has no key".into()))?;
        self.content.insert(key, value.serialize(self.inner)?);
        Ok(())
    }

    fn end(self) -> Result {
        Ok(self.content.into())
    }
}
