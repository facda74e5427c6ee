//! Tuples and templates as JSON. Numbers and JSON fields are read from their text, so none is rounded
//! or reordered on its way.

use std::{collections::BTreeMap, fmt, str::FromStr};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use crate::{
    Error, Field, Match, Template, Tuple, Type,
    error::invalid,
    template::{Operand, Term, Wanted},
};

type Object<'a> = BTreeMap<String, &'a RawValue>;

impl fmt::Display for Field<'_> {
    /// As JSON, on one line.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Bool(value) => write!(f, "{value}"),
            Self::Int(value) => write!(f, "{value}"),
            Self::Float(value) => write!(f, "{}", Value::from(value)),
            Self::String(text) => write!(f, "{}", Value::from(text)),
            Self::Bytes(bytes) => write!(f, r#"{{"bytes":"{}"}}"#, BASE64_STANDARD.encode(bytes)),
            // In JSON these can only be spacing.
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
        let fields = each_field("tuple", text, value)?;
        let tuple = Self::new(fields.iter().map(Operand::field));
        tuple.check().map(|()| tuple)
    }
}

impl FromStr for Template {
    type Err = Error;

    /// Reads an array, or `{"id":7}`. Also checks it.
    fn from_str(text: &str) -> Result<Self, Error> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct ById {
            id: i64,
        }
        if bare(text).starts_with('{') {
            let ById { id } = serde_json::from_str(bare(text)).map_err(|_| {
                invalid(
                    r#"a template is a JSON array, such as ["job", 7], or an id, such as {"id":7}"#,
                )
            })?;
            return Ok(Self(Wanted { id: Some(id), ..Wanted::default() }));
        }
        let template = Self::new(each_field("template", text, term)?);
        template.check().map(|()| template)
    }
}

fn bare(text: &str) -> &str {
    text.trim_start_matches('\u{feff}').trim()
}

fn each_field<T>(
    what: &str,
    text: &str,
    read: fn(&RawValue) -> Result<T, String>,
) -> Result<Vec<T>, Error> {
    let fields: Vec<&RawValue> = serde_json::from_str(bare(text)).map_err(|error| {
        invalid(format_args!(
            r#"a {what} is a JSON array, such as ["job", 7]: {:.200}"#,
            error.to_string()
        ))
    })?;
    let read =
        |(field, number)| read(field).map_err(|why| invalid(format!("field {number}: {why:.300}")));
    fields.into_iter().zip(1..).map(read).collect()
}

fn parse<'a, T: Deserialize<'a>>(raw: &'a RawValue) -> Result<T, String> {
    serde_json::from_str(raw.get()).map_err(|error| error.to_string())
}

/// With its keys in lower case.
fn object(raw: &RawValue) -> Option<Object<'_>> {
    let entries = parse::<Object>(raw).ok()?.into_iter();
    Some(entries.map(|(key, value)| (key.to_lowercase(), value)).collect())
}

fn kind(raw: &RawValue) -> Result<Type, String> {
    parse::<String>(raw)?.parse().map_err(|error: Error| error.to_string())
}

fn value(raw: &RawValue) -> Result<Operand, String> {
    let text = raw.get();
    if text.starts_with('"') {
        return Ok(Operand::new(&parse::<String>(raw)?));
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
        Some(("bytes", inner)) => match BASE64_STANDARD.decode(parse::<String>(inner)?) {
            Ok(bytes) => Ok(Operand::new(&bytes[..])),
            Err(error) => Err(format!("bad base64: {error}")),
        },
        Some(("json", inner)) => Ok(Operand::new(Field::Json(inner.get()))),
        Some(("xml", inner)) => Ok(Operand::new(Field::Xml(&parse::<String>(inner)?))),
        Some(("type", inner)) => Ok(Operand::new(kind(inner)?)),
        _ => Err(format!(
            r#"{text:.40} is no field; use a boolean, a number, a string, or an object with one of the keys "json", "xml", "bytes" and "type""#
        )),
    }
}

fn term(raw: &RawValue) -> Result<Match, String> {
    let Some(object) = object(raw) else { return Ok(value(raw)?.field().into()) };
    let keys = Vec::from_iter(object.keys().map(String::as_str));
    match keys[..] {
        ["glob"] => Ok(Match::glob(parse::<String>(object["glob"])?)),
        ["not"] => Ok(Match(Term::Not(value(object["not"])?))),
        ["wildcard"] if object["wildcard"].get() == "true" => Ok(Match::wildcard()),
        ["bytes" | "json" | "xml" | "type"] => Ok(value(raw)?.field().into()),
        ["max" | "min"] | ["max", "min"] | ["max" | "min", "type"] | ["max", "min", "type"] => {
            let kind = object.get("type").map(|raw| kind(raw)).transpose()?;
            let [min, max] = ["min", "max"].map(|key| object.get(key).map(|it| bound(it, kind)));
            Ok(Match(Term::Range(min.transpose()?, max.transpose()?)))
        }
        _ => Err(format!(
            r#"{:.40} is no match; use a value, {{"type":…}} with or without "min" and "max", {{"glob":…}}, {{"not":…}} or {{"wildcard":true}}"#,
            raw.get()
        )),
    }
}

fn bound(raw: &RawValue, kind: Option<Type>) -> Result<Operand, String> {
    if let (Some(Type::Float), Ok(number)) = (kind, raw.get().parse::<f64>()) {
        return Ok(Operand::new(number));
    }
    let bound = value(raw)?;
    match kind.filter(|kind| *kind != bound.field().kind()) {
        Some(kind) => Err(format!("the bound {:.40} is not of type {kind}", raw.get())),
        None => Ok(bound),
    }
}
