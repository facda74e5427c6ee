//! A command's fields, as slices of its frame. None is built in memory before its size is checked.

use std::{borrow::Cow, collections::BTreeMap, fmt, fmt::Display};

use rootcast_base::excerpt;
use rootcast_filter::json::{JsonToken, tokens};
use serde::{
    Deserialize, Deserializer,
    de::{Error, MapAccess, Visitor},
};
use serde_json::value::RawValue;

use crate::http::problem::{Problem, describe};

/// More than any command has.
const MAX_FIELDS: usize = 32;
/// The longest string that a command can use, other than a payload, is a subject or a target of 64 KiB.
/// An escape takes up to six bytes for one.
const MAX_STRING: usize = 6 * (64 << 10);

pub(super) struct Fields<'a> {
    unread: BTreeMap<Cow<'a, str>, &'a RawValue>,
    /// The names that have been asked for.
    known: Vec<&'static str>,
    /// How many values one field may consist of.
    max_items: usize,
}

/// A string that borrows from the frame unless it has escapes.
#[derive(Deserialize)]
struct Str<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'a> Fields<'a> {
    pub fn new(frame: &'a [u8], max_items: usize) -> Result<Self, Problem> {
        // Checked here, because serde's error for a string would quote all of it.
        if frame.trim_ascii_start().first() != Some(&b'{') {
            return Err(bad("it must be a JSON object"));
        }
        let mut json = serde_json::Deserializer::from_slice(frame);
        let unread = json.deserialize_map(FieldsVisitor).map_err(bad)?;
        json.end().map_err(bad)?;
        Ok(Self { unread, known: Vec::new(), max_items })
    }

    /// A field's JSON, unchecked.
    pub fn raw(&mut self, name: &'static str) -> Option<&'a RawValue> {
        self.known.push(name);
        self.unread.remove(name)
    }

    /// A string of any length. `None` if it is missing or null.
    pub fn text(&mut self, name: &'static str) -> Result<Option<Cow<'a, str>>, Problem> {
        let Some(json) = self.raw(name) else { return Ok(None) };
        Ok(read::<Option<Str<'_>>>(name, json)?.map(|text| text.0))
    }

    /// `None` if it is missing or null.
    pub fn optional<T: Deserialize<'a>>(
        &mut self,
        name: &'static str,
    ) -> Result<Option<T>, Problem> {
        let Some(json) = self.raw(name) else { return Ok(None) };
        self.check_size(name, json)?;
        read(name, json)
    }

    pub fn required<T: Deserialize<'a>>(&mut self, name: &'static str) -> Result<T, Problem> {
        self.optional(name)?.ok_or_else(|| missing(name))
    }

    /// Fails if a field is left that nobody has asked for.
    pub fn finish(self) -> Result<(), Problem> {
        let Some(name) = self.unread.keys().next() else { return Ok(()) };
        let (name, known) = (excerpt(name), self.known.join("`, `"));
        Err(bad(format_args!("unknown field `{name}`, expected one of `{known}`")))
    }

    fn check_size(&self, name: &str, json: &RawValue) -> Result<(), Problem> {
        for (count, token) in tokens(json.get()).filter(|it| *it != JsonToken::Close).enumerate() {
            let why = match token {
                JsonToken::String(text) if text.len() > MAX_STRING => {
                    "a string of more than 64 KiB".into()
                }
                _ if count > self.max_items => format!("more than {} items", self.max_items),
                _ => continue,
            };
            return Err(Problem::too_large(format_args!("bad command: `{name}` has {why}")));
        }
        Ok(())
    }
}

fn read<'a, T: Deserialize<'a>>(name: &str, json: &'a RawValue) -> Result<T, Problem> {
    serde_path_to_error::deserialize(json).map_err(|error| {
        // The position counts from the start of the field, which would mislead.
        let (line, column) = (error.inner().line(), error.inner().column());
        let (why, position) = (describe(&error), format!(" at line {line} column {column}"));
        bad(format_args!("{name}: {}", why.strip_suffix(&position).unwrap_or(&why)))
    })
}

pub(super) fn missing(name: &str) -> Problem {
    bad(format_args!("missing field `{name}`"))
}

pub(super) fn bad(why: impl Display) -> Problem {
    Problem::bad_request(format_args!("bad command: {why}"))
}

struct FieldsVisitor;

impl<'a> Visitor<'a> for FieldsVisitor {
    type Value = BTreeMap<Cow<'a, str>, &'a RawValue>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut entries: A) -> Result<Self::Value, A::Error> {
        let mut members = BTreeMap::new();
        for _ in 0..=MAX_FIELDS {
            let Some((Str(name), json)) = entries.next_entry()? else { return Ok(members) };
            members.insert(name, json);
        }
        Err(A::Error::custom(format_args!("it has more than {MAX_FIELDS} fields")))
    }
}
