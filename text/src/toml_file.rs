//! Deserializes a TOML file, and turns the errors of `toml` and serde into one line that names the
//! key and what to write in its place. No error quotes a value, which may be a secret.

use std::{fmt, marker::PhantomData};

use rootcast_base::excerpt;
use serde::{
    Deserialize, Deserializer,
    de::{self, IntoDeserializer, MapAccess, Visitor, value::MapAccessDeserializer},
};
use serde_path_to_error::Segment;
use toml::{
    Spanned,
    de::{DeTable, DeValue},
};

/// What is wrong with a file.
#[derive(Debug)]
pub struct TomlError {
    /// Where, in bytes from the start of the file.
    pub offset: usize,
    /// The key, the cause and any advice.
    pub cause: String,
}

/// The number of the line that the byte at `offset` is on.
pub fn line_at(text: &str, offset: usize) -> usize {
    1 + text.bytes().take(offset).filter(|byte| *byte == b'\n').count()
}

/// Parses the syntax, and [stringifies](stringify()) the values that `select` picks. The tables keep
/// the order of the file.
pub fn parse(text: &str, select: fn(&DeValue) -> bool) -> Result<DeTable<'_>, TomlError> {
    let mut root = DeTable::parse(text).map(Spanned::into_inner).map_err(|error| {
        let (offset, message) = (error.span().map_or(0, |span| span.start), error.message());
        let line = text.lines().nth(line_at(text, offset) - 1).unwrap_or_default();
        let Some((key, value)) = line.split_once('=') else {
            return TomlError { offset, cause: format!("this is not TOML: {message}") };
        };
        let hint = match value {
            _ if message.contains("duplicate") => "",
            _ if value.contains('\\') => "; a backslash needs 'single quotes'",
            _ if value.contains(['"', '\'']) => "",
            _ => "; addresses, paths, times and sizes go in straight quotes",
        };
        let key = excerpt(key.trim());
        TomlError { offset, cause: format!("{key}: this is not TOML: {message}{hint}") }
    })?;
    root.iter_mut().for_each(|(_, value)| stringify(value, text, select));
    Ok(root)
}

/// Replaces each number, date or boolean that `select` picks by a string: an integer in decimal, and
/// anything else as `text` spells it. The parser bounds the depth of the recursion.
pub fn stringify(value: &mut Spanned<DeValue>, text: &str, select: fn(&DeValue) -> bool) {
    let span = value.span();
    let string = match value.get_mut() {
        DeValue::Table(table) => {
            return table.iter_mut().for_each(|(_, value)| stringify(value, text, select));
        }
        DeValue::Array(items) => {
            return items.iter_mut().for_each(|item| stringify(item, text, select));
        }
        scalar if scalar.is_str() || !select(scalar) => return,
        DeValue::Integer(number) => i128::from_str_radix(number.as_str(), number.radix())
            .map_or_else(|_| number.to_string(), |number| number.to_string()),
        _ => text[span].to_owned(),
    };
    *value.get_mut() = DeValue::String(string.into());
}

/// What a kind of file may hold, for the advice in its errors.
pub struct Schema {
    /// Each table's header, such as `[node]` or `[[topics]]`, and its keys. The top's header is empty.
    pub tables: Vec<(&'static str, Vec<&'static str>)>,
    /// Advice for a key, by its dotted name, where it is unknown or is not the table that it must be.
    pub hints: &'static [(&'static str, &'static str)],
}

impl Schema {
    /// Deserializes `root` as `T`, whose structs deny unknown fields.
    pub fn deserialize<'a, T: Deserialize<'a>>(&self, root: DeTable<'a>) -> Result<T, TomlError> {
        let root = Spanned::new(0..0, DeValue::Table(root));
        serde_path_to_error::deserialize(root.into_deserializer()).map_err(|error| {
            let path = Vec::from_iter(error.path().iter().filter_map(|segment| match segment {
                // `Spanned` passes its value under a key of its own.
                Segment::Map { key } if key.starts_with("$__serde_spanned") => None,
                Segment::Seq { index } => Some(index.to_string()),
                segment => Some(excerpt(&segment.to_string()).to_string()),
            }));
            let offset = error.inner().span().map_or(0, |span| span.start);
            TomlError { offset, cause: self.explain(&path, error.inner().message()) }
        })
    }

    /// Rewords serde's `message` about the key at `path`.
    fn explain(&self, path: &[String], message: &str) -> String {
        if let Some((key, table)) =
            path.split_last().filter(|_| message.starts_with("unknown field"))
        {
            return self.unknown_key(&table.join("."), key);
        }
        let name = path.join(".");
        let header = self.header(&name).map_or_else(|| format!("[{name}]"), str::to_owned);
        let hint = self.hint(&name).map(|hint| format!("; {hint}")).unwrap_or_default();
        // What comes before these words quotes the value.
        match message.rsplit_once(", expected ").map(|(_, expected)| expected) {
            Some("a map") => format!("{name} must be a table, opened by {header}{hint}"),
            Some("a sequence") => format!("{name} must be tables, each opened by {header}"),
            Some(expected) => format!("{name} must be {expected}"),
            None => format!("{name} {message}"),
        }
    }

    /// The error for a `key` that the table with this dotted name does not have.
    pub fn unknown_key(&self, table: &str, key: &str) -> String {
        let name = format!("{table}{}{}", if table.is_empty() { "" } else { "." }, excerpt(key));
        let advice = self.hint(&name).map_or_else(|| self.advice(table, key), str::to_owned);
        format!("unknown key {name}; {advice}")
    }

    /// Names the known key that is nearest to `key`, or else all keys of its table.
    pub fn advice(&self, table: &str, key: &str) -> String {
        let (own, typed) = (self.header(table), excerpt(key).to_string().to_lowercase());
        let known =
            self.tables.iter().flat_map(|(header, keys)| keys.iter().map(move |it| (header, it)));
        // A key of another table must be nearer to be suggested, and loses a tie.
        let near = known.filter_map(|(&header, &name)| {
            let (likeness, is_own) =
                ((strsim::jaro(&typed, name) * 1000.0) as u32, own == Some(header));
            (likeness >= if is_own { 700 } else { 850 }).then_some((likeness, is_own, header, name))
        });
        match near.max() {
            Some((_, true, _, name)) => format!("did you mean {name}?"),
            Some((.., "", name)) if name == key => {
                "it belongs at the top, before any [table]".into()
            }
            Some((.., "", name)) => format!("did you mean {name} at the top, before any [table]?"),
            Some((.., header, name)) if name == key => {
                format!("it belongs under {header}, as {}.{key}", header.trim_matches(['[', ']']))
            }
            Some((.., header, name)) => format!("did you mean {name} under {header}?"),
            None => format!("use one of {}", self.keys(table).join(", ")),
        }
    }

    /// The keys of the table with this dotted name.
    pub fn keys(&self, table: &str) -> &[&'static str] {
        let own = self.header(table);
        self.tables.iter().find(|(header, _)| own == Some(header)).map_or(&[], |(_, keys)| keys)
    }

    /// The header of the table with this dotted name, which may end in an index.
    pub fn header(&self, table: &str) -> Option<&'static str> {
        let table = table.trim_end_matches(|c: char| c.is_ascii_digit()).trim_end_matches('.');
        let mut headers = self.tables.iter().map(|(header, _)| *header);
        headers.find(|header| header.trim_matches(['[', ']']) == table)
    }

    fn hint(&self, name: &str) -> Option<&'static str> {
        self.hints.iter().find(|(key, _)| *key == name).map(|(_, hint)| *hint)
    }
}

/// A struct that only a table can fill. On its own, serde would also fill it from a list.
#[derive(Default)]
pub struct Table<T>(pub T);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Table<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(TableVisitor(PhantomData)).map(Self)
    }
}

struct TableVisitor<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for TableVisitor<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a map")
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<T, A::Error> {
        T::deserialize(MapAccessDeserializer::new(map))
    }
}

/// The keys of a struct that derives `Deserialize`.
pub fn keys_of<T: Deserialize<'static>>() -> Vec<&'static str> {
    let mut keys = Vec::new();
    let _always_fails = T::deserialize(KeyRecorder(&mut keys));
    keys
}

/// A deserializer with no data, which records the fields that a struct asks for.
struct KeyRecorder<'a>(&'a mut Vec<&'static str>);

impl<'de> Deserializer<'de> for KeyRecorder<'_> {
    type Error = de::value::Error;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Self::Error> {
        Err(de::Error::custom("there is no data"))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Self::Error> {
        self.0.extend(fields);
        self.deserialize_any(visitor)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit
        unit_struct newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}
