//! Values and headers as bytes.
//!
//! A value is a tag, then its content in postcard's forms. Headers are the content of a map, and no
//! bytes at all when there are none. The nesting is done here since postcard does not bound it.

use std::collections::BTreeMap;

use postcard::ser_flavors::Size;
use serde::{Deserialize, Serialize};

use crate::{Headers, Value, ValueError, datum::Datum};

pub(crate) const MAX_BYTES: usize = 64 << 10;
pub(crate) const MAX_DEPTH: usize = 16;

/// A scalar, or the count of what follows. Variants may only be appended.
#[derive(Serialize, Deserialize)]
enum Head<'a> {
    Null,
    False,
    True,
    Int(i64),
    Float(f64),
    Text(&'a str),
    Bytes(&'a [u8]),
    List(usize),
    Set(usize),
    Map(usize),
}

/// At most 64 KiB, with each value nested at most 16 deep. No headers are no bytes.
pub fn encode_headers(headers: &Headers) -> Result<Vec<u8>, ValueError> {
    let mut writer = ValueWriter { bytes: Vec::new(), what: "the headers" };
    if !headers.is_empty() {
        writer.put(&headers.len())?;
        writer.entries(&headers.0, 0)?;
    }
    Ok(writer.bytes)
}

/// At most 64 KiB, and nested at most 16 deep.
pub fn encode_value(value: &Value) -> Result<Vec<u8>, ValueError> {
    let mut writer = ValueWriter { bytes: Vec::new(), what: "a value" };
    writer.value(value, 0)?;
    Ok(writer.bytes)
}

/// `None` if the bytes are malformed or past a limit.
pub fn decode_headers(bytes: &[u8]) -> Option<Headers> {
    match read_headers(bytes)?.into_value() {
        Value::Map(map) => Some(Headers(map)),
        _ => None,
    }
}

/// `None` if the bytes are malformed or past a limit.
pub fn decode_value(bytes: &[u8]) -> Option<Value> {
    ValueReader::whole(bytes, |reader| reader.value(0)).map(Datum::into_value)
}

/// The headers as a map that borrows its strings.
pub(crate) fn read_headers(bytes: &[u8]) -> Option<Datum<'_>> {
    ValueReader::whole(bytes, |reader| {
        let count = if bytes.is_empty() { 0 } else { reader.take()? };
        reader.entries(count, 0)
    })
}

pub(crate) fn too_large(what: &str) -> ValueError {
    ValueError(format!("{what} must encode to at most {} KiB", MAX_BYTES >> 10))
}

pub(crate) fn too_deep(what: &str) -> ValueError {
    ValueError(format!("{what} must be nested at most {MAX_DEPTH} deep"))
}

struct ValueWriter {
    bytes: Vec<u8>,
    what: &'static str,
}

impl ValueWriter {
    fn put(&mut self, item: &impl Serialize) -> Result<(), ValueError> {
        let failed = |error: postcard::Error| ValueError(error.to_string());
        // Measured first, so that a huge string is not copied only to be refused.
        let size: usize = postcard::serialize_with_flavor(item, Size::default()).map_err(failed)?;
        if size > MAX_BYTES - self.bytes.len() {
            return Err(too_large(self.what));
        }
        self.bytes = postcard::to_extend(item, std::mem::take(&mut self.bytes)).map_err(failed)?;
        Ok(())
    }

    fn value(&mut self, value: &Value, depth: usize) -> Result<(), ValueError> {
        match value {
            Value::Null => self.put(&Head::Null),
            Value::Bool(false) => self.put(&Head::False),
            Value::Bool(true) => self.put(&Head::True),
            Value::Int(it) => self.put(&Head::Int(*it)),
            Value::Float(it) => self.put(&Head::Float(*it)),
            Value::String(it) => self.put(&Head::Text(it)),
            Value::Bytes(it) => self.put(&Head::Bytes(it)),
            _ if depth == MAX_DEPTH => Err(too_deep(self.what)),
            Value::List(items) => {
                self.put(&Head::List(items.len()))?;
                items.iter().try_for_each(|item| self.value(item, depth + 1))
            }
            Value::Set(items) => {
                self.put(&Head::Set(items.len()))?;
                items.iter().try_for_each(|item| self.value(item, depth + 1))
            }
            Value::Map(map) => {
                self.put(&Head::Map(map.len()))?;
                self.entries(map, depth + 1)
            }
        }
    }

    fn entries(&mut self, map: &BTreeMap<String, Value>, depth: usize) -> Result<(), ValueError> {
        map.iter().try_for_each(|(name, value)| {
            self.put(name)?;
            self.value(value, depth)
        })
    }
}

/// It reserves nothing for a count, which is only a peer's claim.
struct ValueReader<'a>(&'a [u8]);

impl<'a> ValueReader<'a> {
    fn whole(
        bytes: &'a [u8],
        read: impl FnOnce(&mut Self) -> Option<Datum<'a>>,
    ) -> Option<Datum<'a>> {
        let mut reader = (bytes.len() <= MAX_BYTES).then_some(Self(bytes))?;
        read(&mut reader).filter(|_| reader.0.is_empty())
    }

    fn take<T: Deserialize<'a>>(&mut self) -> Option<T> {
        let (item, rest) = postcard::take_from_bytes(self.0).ok()?;
        self.0 = rest;
        Some(item)
    }

    fn value(&mut self, depth: usize) -> Option<Datum<'a>> {
        Some(match self.take()? {
            Head::Null => Datum::Null,
            Head::False => Datum::Bool(false),
            Head::True => Datum::Bool(true),
            Head::Int(it) => Datum::Int(it.into()),
            Head::Float(it) => Datum::Float(it),
            Head::Text(it) => Datum::Text(it.into()),
            Head::Bytes(it) => Datum::Bytes(it),
            _ if depth == MAX_DEPTH => return None,
            Head::List(count) => Datum::List(self.items(count, depth + 1)?),
            Head::Set(count) => Datum::Set(self.items(count, depth + 1)?),
            Head::Map(count) => self.entries(count, depth + 1)?,
        })
    }

    fn items(&mut self, count: usize, depth: usize) -> Option<Box<[Datum<'a>]>> {
        (0..count).map(|_| self.value(depth)).collect()
    }

    fn entries(&mut self, count: usize, depth: usize) -> Option<Datum<'a>> {
        let entries = (0..count).map(|_| Some((self.take::<&str>()?.into(), self.value(depth)?)));
        entries.collect::<Option<_>>().map(Datum::map)
    }
}

#[cfg(test)]
mod tests {
    use rootcast_recorder::Recording;

    use super::*;
    use crate::{Constraint, ConstraintShape, Pattern};

    #[test]
    fn values_headers_and_shapes_are_as_recorded() {
        let (mut recording, mut headers) = (Recording::default(), Headers::new());
        recording.add_type::<Head<'_>>();
        let json = serde_json::json!({"a": [null, true, -1, 0.5], "b": {"c": "d"}});
        let value = Value::from_serde(&json).unwrap();
        let bytes = encode_value(&value).unwrap();
        assert_eq!(decode_value(&bytes).as_ref(), Some(&value));
        recording.add(format!("the value {json}"), bytes);

        headers.insert("h", value);
        let bytes = encode_headers(&headers).unwrap();
        assert_eq!(decode_headers(&bytes), Some(headers));
        recording.add("headers with that value as h", bytes);

        for text in [
            "topic == 'a' or publisher == 'b' or subject == null or target == 'c'",
            "headers.a == true or body.b[1] == 2",
            "body.a < 1",
        ] {
            let shape = ConstraintShape::of(
                &Pattern::new("a/*").unwrap(),
                &Constraint::parse(text).unwrap(),
            );
            recording.add(format!("the shape of {text} on a/*"), shape.0.to_be_bytes());
        }
        insta::assert_snapshot!("values", recording);
    }
}
