//! Reads the values of a config file, whatever their table. An error names the file and the line.

use std::{
    fmt::Display,
    path::{Path, PathBuf},
};

use toml::{
    Spanned,
    de::{DeTable, DeValue},
};

use crate::failure::Failure;

/// A key, and its value.
pub(super) type Pair<'a> = (&'a str, &'a Spanned<DeValue<'a>>);

pub(super) struct File<'a> {
    pub path: &'a Path,
    pub text: &'a str,
}

impl File<'_> {
    /// A path in the file is relative to the file.
    pub(super) fn resolve_path(&self, path: &str) -> PathBuf {
        self.path.parent().unwrap_or(self.path).join(path)
    }

    /// A value as a flag would have it.
    pub(super) fn scalar(&self, pair @ (_, value): Pair) -> Result<String, Failure> {
        match value.get_ref() {
            DeValue::Array(_) | DeValue::Table(_) => Err(self.wrong_value(pair, "a single value")),
            DeValue::String(text) if text.trim().is_empty() => {
                Err(self.wrong_value(pair, "given a value, or left out"))
            }
            DeValue::String(text) => Ok(text.to_string()),
            DeValue::Integer(number) => Ok(i128::from_str_radix(number.as_str(), number.radix())
                .map_or_else(|_| number.to_string(), |number| number.to_string())),
            _ => Ok(self.text[value.span()].to_owned()),
        }
    }

    pub(super) fn table<'a>(&self, pair: Pair<'a>, wanted: &str) -> Result<Vec<Pair<'a>>, Failure> {
        match pair.1.get_ref() {
            DeValue::Table(table) => Ok(in_order(table)),
            _ => Err(self.wrong_value(pair, wanted)),
        }
    }

    /// The error does not quote the value, which may be a token.
    pub(super) fn read<T>(
        &self,
        pair: Pair,
        parse: impl Fn(&str) -> Result<T, String>,
    ) -> Result<T, Failure> {
        let refuse = |why| self.error_at(pair.1.span().start, format_args!("{}: {why}", pair.0));
        parse(self.scalar(pair)?.trim()).map_err(refuse)
    }

    /// A list, or one value that stands for a list of one.
    pub(super) fn each<T>(
        &self,
        pair @ (name, value): Pair,
        parse: impl Fn(&str) -> Result<T, String>,
    ) -> Result<Vec<T>, Failure> {
        match value.get_ref() {
            DeValue::Array(items) => items.iter().map(|it| self.read((name, it), &parse)).collect(),
            _ => Ok(vec![self.read(pair, parse)?]),
        }
    }

    pub(super) fn unknown_in(
        &self,
        table: &str,
        (name, value): Pair,
        keys: &[&'static str],
    ) -> Failure {
        let advice = match nearest(name, keys.iter().copied()) {
            Some(key) => format!("did you mean {key}?"),
            None => format!("use one of {}", keys.join(", ")),
        };
        self.error_at(value.span().start, format_args!("unknown key {table}.{name:.60}; {advice}"))
    }

    pub(super) fn wrong_value(&self, (key, value): Pair, wanted: &str) -> Failure {
        self.error_at(value.span().start, format_args!("{key} must be {wanted}"))
    }

    pub(super) fn error_at(&self, at: usize, cause: impl Display) -> Failure {
        Failure::Usage(format!("{}: {cause}", self.location(at)).replace(char::is_control, " "))
    }

    pub(super) fn location(&self, at: usize) -> String {
        format!("{}:{}", self.path.display(), self.line_at(at))
    }

    pub(super) fn line_at(&self, at: usize) -> usize {
        1 + self.text.bytes().take(at).filter(|byte| *byte == b'\n').count()
    }
}

/// In the order of the file, so that the first of several errors is the one reported.
pub(super) fn in_order<'a>(table: &'a DeTable<'a>) -> Vec<Pair<'a>> {
    let mut pairs = Vec::from_iter(table.iter().map(|(key, value)| (&**key.get_ref(), value)));
    pairs.sort_by_key(|(_, value)| value.span().start);
    pairs
}

/// The name that was probably meant.
pub(super) fn nearest(
    key: &str,
    names: impl Iterator<Item = &'static str>,
) -> Option<&'static str> {
    let typed = rootcast_base::excerpt(key).to_string().to_lowercase();
    let likeness = |name: &&str| (strsim::jaro(&typed, name) * 1000.0) as u32;
    names.max_by_key(likeness).filter(|name| likeness(name) >= 700)
}
