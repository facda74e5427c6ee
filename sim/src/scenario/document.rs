//! A scenario as it was written: TOML whose every value remembers where it came from.

use std::fmt;

use rootcast_engine::excerpt;
use serde::Serialize;
use toml::{
    Spanned,
    de::{DeTable, DeValue},
};

use super::error::{ScenarioError, line_at};

/// A single value.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Scalar {
    /// `true` or `false`.
    Bool(bool),
    /// A number with no point or exponent.
    Integer(i64),
    /// Any other number.
    Float(f64),
    /// Anything else.
    Text(String),
}

impl Scalar {
    pub(super) fn from_toml(value: &DeValue) -> Option<Self> {
        Some(match value {
            DeValue::Boolean(value) => Self::Bool(*value),
            DeValue::String(text) => Self::Text(text.to_string()),
            DeValue::Float(number) => Self::Float(number.as_str().parse().ok()?),
            DeValue::Integer(number) => i64::from_str_radix(number.as_str(), number.radix())
                .map(Self::Integer)
                // A number too large for an integer is still refused for its size.
                .unwrap_or(Self::Float(f64::INFINITY)),
            DeValue::Datetime(time) => Self::Text(time.to_string()),
            DeValue::Array(_) | DeValue::Table(_) => return None,
        })
    }
}

#[derive(Clone, Debug)]
pub(super) enum TomlValue {
    Scalar(Scalar),
    List(Vec<TomlEntry>),
    Table(TomlTable),
}

/// In the order of the file, so that the first of several unknown keys is the one named.
pub(super) type TomlTable = Vec<(String, TomlEntry)>;

#[derive(Clone, Debug)]
pub(super) struct TomlEntry {
    pub value: TomlValue,
    pub origin: ValueOrigin,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum ValueOrigin {
    /// The file as a whole.
    File,
    /// This many bytes into the file.
    Offset(usize),
    /// An override, as the command line spells it.
    Argument(String),
}

#[derive(Debug)]
pub(super) struct ScenarioDocument {
    pub name: String,
    text: String,
    pub root: TomlEntry,
}

impl ScenarioDocument {
    pub fn parse(name: &str, text: &str) -> Result<Self, ScenarioError> {
        let table = DeTable::parse(text).map_err(|error| {
            let line = line_at(text.as_bytes(), error.span().map_or(0, |span| span.start));
            let written =
                excerpt(text.lines().nth(line - 1).unwrap_or_default().trim()).to_string();
            // Only text in quotes may hold a unit, and that is the commonest mistake.
            let is_bare = written.contains('=') && !written.contains(['"', '\'']);
            let is_repeat = error.message().contains("duplicate");
            let hint = if is_bare && !is_repeat { "; times and sizes go in quotes" } else { "" };
            let cause = format!("`{written}` is not TOML: {}{hint}", error.message());
            ScenarioError::new(format_args!("{name}:{line}"), cause)
        })?;
        let root = TomlEntry {
            value: TomlValue::Table(own_table(table.get_ref())),
            origin: ValueOrigin::File,
        };
        Ok(Self { name: name.to_owned(), text: text.to_owned(), root })
    }

    pub fn location(&self, origin: &ValueOrigin) -> String {
        match origin {
            ValueOrigin::File => self.name.clone(),
            ValueOrigin::Offset(at) => {
                format!("{}:{}", self.name, line_at(self.text.as_bytes(), *at))
            }
            ValueOrigin::Argument(argument) => argument.clone(),
        }
    }
}

fn own_table(table: &DeTable) -> TomlTable {
    let mut pairs: Vec<_> = table.iter().collect();
    pairs.sort_by_key(|(key, _)| key.span().start);
    pairs.into_iter().map(|(key, value)| (key.get_ref().to_string(), own(value))).collect()
}

/// The TOML parser bounds the depth.
fn own(spanned: &Spanned<DeValue>) -> TomlEntry {
    let value = match spanned.get_ref() {
        DeValue::Table(table) => TomlValue::Table(own_table(table)),
        DeValue::Array(items) => TomlValue::List(items.iter().map(own).collect()),
        scalar => TomlValue::Scalar(Scalar::from_toml(scalar).unwrap_or(Scalar::Float(f64::NAN))),
    };
    TomlEntry { value, origin: ValueOrigin::Offset(spanned.span().start) }
}

impl fmt::Display for TomlValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Scalar(Scalar::Bool(value)) => write!(f, "{value}"),
            Self::Scalar(Scalar::Integer(number)) => write!(f, "{number}"),
            Self::Scalar(Scalar::Float(number)) => write!(f, "{number:?}"),
            Self::Scalar(Scalar::Text(text)) => write!(f, "\"{}\"", excerpt(text)),
            Self::List(_) => f.write_str("a list"),
            Self::Table(_) => f.write_str("a table"),
        }
    }
}
