//! Tuples and templates as JSON. Numbers and JSON fields are read from their text, so none is rounded
//! or reordered on its way. Reading stops at the first field that is past a limit.

use std::{collections::BTreeMap, fmt, str::FromStr};

use base64::{Engine, prelude::BASE64_STANDARD};
use rootcast_base::excerpt;
use serde::{
    Deserializer,
    de::{self, MapAccess, SeqAccess, Visitor},
};
use serde_json::{Value, value::RawValue};

use crate::{
    Error, Field, Match, Template, Tuple, Type,
    error::invalid,
    limits::{MAX_BYTES, MAX_FIELDS, limit_exceeded},
    template::{Operand, Term, WireTemplate},
};

/// The most keys that the object of a field has: `type`, `min` and `max`.
const MAX_KEYS: usize = 3;
/// No valid key comes near this length.
const MAX_KEY_BYTES: usize = 1024;
/// A byte takes at most six bytes as text, as in `\u0000`. A longer field is not even decoded.
const MAX_FIELD_TEXT: usize = 6 * MAX_BYTES + MAX_KEY_BYTES;

type FieldObject<'a> = BTreeMap<String, &'a RawValue>;

impl fmt::Display for Field<'_> {
    /// As JSON, on one line.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Bool(value) => write!(f, "{value}"),
            Self::Int(value) => write!(f, "{value}"),
            Self::Float(value) => write!(f, "{}", Value::from(value)),
            Self::String(text) => write!(f, "{}", Value::from(text)),
            Self::Bytes(bytes) => write!(f, r#"{{"bytes":"{}"}}"#, BASE64_STANDARD.encode(bytes)),
            // In valid JSON, line ends can only be whitespace between tokens.
            Self::Json(text) => write!(f, r#"{{"json":{}}}"#, text.replace(['\r', '\n'], " ")),
            Self::Xml(text) => write!(f, r#"{{"xml":{}}}"#, Value::from(text)),
            Self::Blank(kind) => write!(f, r#"{{"type":"{kind}"}}"#),
        }
    }
}

impl fmt::Display for Tuple {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[{}]", Vec::from_iter(self.fields().map(|field| field.to_string())).join(","))
    }
}

impl FromStr for Tuple {
    type Err = Error;

    /// Also checks it.
    fn from_str(text: &str) -> Result<Self, Error> {
        let fields = each_field("tuple", text, value, Operand::size)?;
        let tuple = Self::new(fields.iter().map(Operand::field));
        tuple.check().map(|()| tuple)
    }
}

impl FromStr for Template {
    type Err = Error;

    /// Reads an array, or `{"id":7}`. Also checks it.
    fn from_str(text: &str) -> Result<Self, Error> {
        if trimmed(text).starts_with('{') {
            let id = by_id(trimmed(text)).ok_or_else(|| {
                invalid(
                    r#"a template is a JSON array, such as ["job", 7], or an id, such as {"id":7}"#,
                )
            })?;
            return Ok(Self(WireTemplate::by_id(id)));
        }
        let template = Self::new(each_field("template", text, term, |it| it.0.size())?);
        template.check().map(|()| template)
    }
}

fn by_id(text: &str) -> Option<i64> {
    let object = object(serde_json::from_str(text).ok()?).filter(|it| it.len() == 1)?;
    object.get("id")?.get().parse().ok()
}

fn trimmed(text: &str) -> &str {
    text.trim_start_matches('\u{feff}').trim()
}

fn each_field<T>(
    what: &str,
    text: &str,
    read: fn(&RawValue) -> Result<T, String>,
    size_of: fn(&T) -> usize,
) -> Result<Vec<T>, Error> {
    let too_large = || limit_exceeded(&format!("the {what} is"), "1 MiB");
    let (mut fields, mut size) = (Vec::new(), 0);
    for (raw, number) in split(what, trimmed(text))?.into_iter().zip(1..) {
        if raw.get().len() > MAX_FIELD_TEXT {
            return Err(too_large());
        }
        let field = read(raw).map_err(|why| invalid(format_args!("field {number}: {why}")))?;
        size += size_of(&field);
        if size > MAX_BYTES {
            return Err(too_large());
        }
        fields.push(field);
    }
    Ok(fields)
}

/// The text of each item of an array.
fn split<'a>(what: &str, text: &'a str) -> Result<Vec<&'a RawValue>, Error> {
    struct ArrayVisitor<'v, 'a>(&'v mut Vec<&'a RawValue>);

    impl<'a> Visitor<'a> for ArrayVisitor<'_, 'a> {
        type Value = ();

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("an array")
        }

        fn visit_seq<A: SeqAccess<'a>>(self, mut array: A) -> Result<(), A::Error> {
            while self.0.len() <= MAX_FIELDS
                && let Some(item) = array.next_element()?
            {
                self.0.push(item);
            }
            Ok(())
        }
    }

    let no_array = |why: &dyn fmt::Display| {
        invalid(format_args!(r#"a {what} is a JSON array, such as ["job", 7]: {why}"#))
    };
    // Of the parser's errors, only that for a value of another type would quote the input.
    if !text.starts_with('[') {
        return Err(no_array(&format_args!("`{}` is none", excerpt(text))));
    }
    let (mut items, mut parser) = (Vec::new(), serde_json::Deserializer::from_str(text));
    match parser.deserialize_seq(ArrayVisitor(&mut items)).and_then(|()| parser.end()) {
        _ if items.len() > MAX_FIELDS => {
            Err(limit_exceeded(&format!("the {what}'s fields are"), MAX_FIELDS))
        }
        Ok(()) => Ok(items),
        Err(error) => Err(no_array(&error)),
    }
}

fn string(raw: &RawValue) -> Result<String, String> {
    if !raw.get().starts_with('"') {
        return Err(format!("expected a string, not {}", excerpt(raw.get())));
    }
    serde_json::from_str(raw.get()).map_err(|error| error.to_string())
}

/// With its keys in lower case. `None` unless it is an object that a field could be.
fn object(raw: &RawValue) -> Option<FieldObject<'_>> {
    struct ObjectVisitor;

    impl<'a> Visitor<'a> for ObjectVisitor {
        type Value = FieldObject<'a>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<A: MapAccess<'a>>(self, mut members: A) -> Result<FieldObject<'a>, A::Error> {
            let mut object = FieldObject::new();
            while let Some((key, value)) = members.next_entry::<String, _>()? {
                if object.len() == MAX_KEYS || key.len() > MAX_KEY_BYTES {
                    return Err(de::Error::custom("no field has such keys"));
                }
                object.insert(key.to_lowercase(), value);
            }
            Ok(object)
        }
    }

    let text = Some(raw.get()).filter(|text| text.starts_with('{'))?;
    serde_json::Deserializer::from_str(text).deserialize_map(ObjectVisitor).ok()
}

fn kind(raw: &RawValue) -> Result<Type, String> {
    string(raw)?.parse().map_err(|error: Error| error.to_string())
}

fn value(raw: &RawValue) -> Result<Operand, String> {
    let text = raw.get();
    if text.starts_with('"') {
        return Ok(Operand::new(&string(raw)?));
    } else if let Ok(truth) = text.parse::<bool>() {
        return Ok(Operand::new(truth));
    } else if let Ok(number) = text.parse::<f64>() {
        let too_large = |_| "an integer has 64 bits; end it in .0 for a float".into();
        return match text.contains(['.', 'e', 'E']) {
            true => Ok(Operand::new(number)),
            false => text.parse::<i64>().map(Operand::new).map_err(too_large),
        };
    }
    let only = object(raw).filter(|it| it.len() == 1).and_then(|mut it| it.pop_first());
    match only.as_ref().map(|(key, inner)| (key.as_str(), *inner)) {
        Some(("bytes", inner)) => match BASE64_STANDARD.decode(string(inner)?) {
            Ok(bytes) => Ok(Operand::new(&bytes[..])),
            Err(error) => Err(format!("bad base64: {error}")),
        },
        Some(("json", inner)) => Ok(Operand::new(Field::Json(inner.get()))),
        Some(("xml", inner)) => Ok(Operand::new(Field::Xml(&string(inner)?))),
        Some(("type", inner)) => Ok(Operand::new(kind(inner)?)),
        _ => Err(format!(
            r#"{} is no field; use a boolean, a number, a string, or an object with one of the keys "json", "xml", "bytes" and "type""#,
            excerpt(text)
        )),
    }
}

fn term(raw: &RawValue) -> Result<Match, String> {
    let Some(object) = object(raw) else { return Ok(value(raw)?.field().into()) };
    let keys = Vec::from_iter(object.keys().map(String::as_str));
    match keys[..] {
        ["glob"] => Ok(Match::glob(string(object["glob"])?)),
        ["not"] => Ok(Match(Term::Not(value(object["not"])?))),
        ["wildcard"] if object["wildcard"].get() == "true" => Ok(Match::wildcard()),
        ["bytes" | "json" | "xml" | "type"] => Ok(value(raw)?.field().into()),
        ["max" | "min"] | ["max", "min"] | ["max" | "min", "type"] | ["max", "min", "type"] => {
            let kind = object.get("type").map(|raw| kind(raw)).transpose()?;
            let [min, max] = ["min", "max"].map(|key| object.get(key).map(|it| bound(it, kind)));
            Ok(Match(Term::Range(min.transpose()?, max.transpose()?)))
        }
        _ => Err(format!(
            r#"{} is no match; use a value, {{"type":…}} with or without "min" and "max", {{"glob":…}}, {{"not":…}} or {{"wildcard":true}}"#,
            excerpt(raw.get())
        )),
    }
}

fn bound(raw: &RawValue, kind: Option<Type>) -> Result<Operand, String> {
    if let (Some(Type::Float), Ok(number)) = (kind, raw.get().parse::<f64>()) {
        return Ok(Operand::new(number));
    }
    let bound = value(raw)?;
    match kind.filter(|kind| *kind != bound.field().kind()) {
        Some(kind) => Err(format!("the bound {} is not of type {kind}", excerpt(raw.get()))),
        None => Ok(bound),
    }
}
