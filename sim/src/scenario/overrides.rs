//! `--set`: values that replace those of a scenario file, by dotted key.

use std::fmt;

use rootcast_engine::excerpt;
use rootcast_text::toml_file::stringify;
use serde::{Deserialize, de::IntoDeserializer};
use toml::{
    Spanned,
    de::{DeArray, DeTable, DeValue},
};

use super::{
    quantity::Scalar,
    tables::{LISTS, SCHEMA},
};

const TOO_MANY_PARTS: &str = "the key has too many parts";

/// One key and one value of a `--set`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Override {
    /// Such as `nodes`, `network.loss`, `topics.0.rate`, or `topics.rate` for every entry.
    pub key: String,
    /// A TOML scalar, or bare text.
    pub text: String,
}

impl Override {
    /// What the text stands for.
    pub fn value(&self) -> Scalar {
        let value = Scalar::deserialize(at(0, self.parse()).into_deserializer());
        value.unwrap_or_else(|_| Scalar::Text(self.text.clone()))
    }

    fn parse(&self) -> DeValue<'_> {
        match DeValue::parse(&self.text) {
            Ok(mut value) if !value.get_ref().is_array() && !value.get_ref().is_table() => {
                stringify(&mut value, &self.text, Scalar::cannot_hold);
                value.into_inner()
            }
            _ => DeValue::String(self.text.as_str().into()),
        }
    }

    /// Sets the value at `offset`, and makes the tables that the key leads through. An unknown last
    /// part of the key is found later, as one in the file is.
    pub(super) fn apply<'a>(&'a self, root: &mut DeTable<'a>, offset: usize) -> Result<(), String> {
        let (name, index, key) = match self.key.splitn(4, '.').collect::<Vec<_>>()[..] {
            [key] => {
                self.put(root, key, offset);
                return Ok(());
            }
            [name, key] => (name, None, key),
            [name, index, key] => (name, Some(index), key),
            _ => return Err(TOO_MANY_PARTS.into()),
        };
        let (is_known, is_list) = (SCHEMA.keys("").contains(&name), LISTS.contains(&name));
        let Some(header) = SCHEMA.header(name).filter(|_| is_known) else {
            let advice =
                if is_known { "it has no keys under it" } else { &SCHEMA.advice("", name) };
            return Err(format!("there is no table {}; {advice}", excerpt(name)));
        };
        if index.is_some() && !is_list {
            return Err(TOO_MANY_PARTS.into());
        }
        let new_table = || at(offset, DeValue::Table(DeTable::new()));
        let default =
            if is_list { at(offset, DeValue::Array(DeArray::new())) } else { new_table() };
        let entry = root.entry(at(offset, name.into())).or_insert(default);
        let tables = match entry.get_mut() {
            DeValue::Array(list) if is_list => {
                let length = list.len();
                let first = index.map_or(Some(0), |it| it.parse().ok()).filter(|it| *it <= length);
                let first = first.ok_or_else(|| {
                    format!("the scenario has {length} of {header}, numbered from 0, and {length} adds one")
                })?;
                if first == length {
                    list.push(new_table());
                }
                if index.is_some() { &mut list.as_mut()[first..=first] } else { list.as_mut() }
            }
            _ => std::slice::from_mut(entry),
        };
        for table in tables {
            // Anything else is an error in the file, and is reported as that.
            if let DeValue::Table(table) = table.get_mut() {
                self.put(table, key, offset);
            }
        }
        Ok(())
    }

    fn put<'a>(&'a self, table: &mut DeTable<'a>, key: &'a str, offset: usize) {
        // `latency` and `rtt_matrix` exclude each other, so each replaces the other in the file. Only
        // a value from the file has a span that is not empty.
        let other = match key {
            "latency" => "rtt_matrix",
            "rtt_matrix" => "latency",
            _ => key,
        };
        if table.get(other).is_some_and(|value| !value.span().is_empty()) {
            table.remove(other);
        }
        table.remove(key);
        let value = match self.parse() {
            // A file's name is text, even if it looks like a number.
            value if key == "rtt_matrix" && !value.is_str() => {
                DeValue::String(self.text.as_str().into())
            }
            value => value,
        };
        table.insert(at(offset, key.into()), at(offset, value));
    }

    /// As an error names it.
    pub(super) fn quoted(&self) -> String {
        format!("--set {}={}", excerpt(&self.key), excerpt(&self.text))
    }
}

fn at<T>(offset: usize, value: T) -> Spanned<T> {
    Spanned::new(offset..offset, value)
}

impl fmt::Display for Override {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={}", self.key, self.text)
    }
}
