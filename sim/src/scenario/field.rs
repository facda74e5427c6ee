//! Reads one key of a scenario, with errors that name the key and where it was given.

use std::fmt::Display;

use rootcast_text::toml_file::{Table, TomlError, line_at};
use toml::Spanned;

use super::{
    error::ScenarioError,
    overrides::Override,
    quantity::{ReadResult, Scalar},
};

/// A file and its overrides. Offsets past the end of the text stand for the overrides, one each.
pub(super) struct ScenarioSource<'a> {
    pub name: &'a str,
    pub text: &'a str,
    pub overrides: &'a [Override],
}

impl ScenarioSource<'_> {
    pub fn offset_of_override(&self, index: usize) -> usize {
        self.text.len() + 1 + index
    }

    pub fn override_at(&self, offset: usize) -> Option<&Override> {
        self.overrides.get(offset.checked_sub(self.offset_of_override(0))?)
    }

    pub fn locate(&self, error: TomlError) -> ScenarioError {
        self.error(Some(error.offset), error.cause)
    }

    /// With no offset, it is an error of the whole file.
    pub fn error(&self, offset: Option<usize>, cause: impl Display) -> ScenarioError {
        let location = offset.map_or(self.name.into(), |offset| match self.override_at(offset) {
            Some(argument) => argument.quoted(),
            None => format!("{}:{}", self.name, line_at(self.text, offset)),
        });
        ScenarioError::new(location, cause)
    }
}

/// A table, with its dotted name and its position.
pub(super) struct Section<'a, T> {
    pub source: &'a ScenarioSource<'a>,
    pub table: &'a T,
    /// What comes before a key in its dotted name, such as `topics.0.`.
    pub prefix: String,
    pub offset: Option<usize>,
}

impl<'a, T> Section<'a, T> {
    pub fn child<U>(&self, name: impl Display, table: &'a Spanned<Table<U>>) -> Section<'a, U> {
        let (prefix, offset) = (format!("{name}."), Some(table.span().start));
        Section { source: self.source, table: &table.get_ref().0, prefix, offset }
    }

    pub fn list<U>(&self, name: &str, tables: &'a [Spanned<Table<U>>]) -> Vec<Section<'a, U>> {
        (0..)
            .zip(tables)
            .map(|(index, it)| self.child(format_args!("{name}.{index}"), it))
            .collect()
    }

    pub fn field<'s>(&'s self, key: &'s str, value: Option<&'a Spanned<Scalar>>) -> Field<'s> {
        let offset = value.map(|value| value.span().start).or(self.offset);
        let (source, prefix) = (self.source, &self.prefix);
        Field { source, prefix, key, value: value.map(Spanned::get_ref), offset }
    }
}

/// `field!(section.key)` is that key as a [`Field`].
macro_rules! field {
    ($section:ident.$key:ident) => {
        $section.field(stringify!($key), $section.table.$key.as_ref())
    };
}
pub(super) use field;

/// A key, which the scenario may have left out.
#[derive(Clone, Copy)]
pub(super) struct Field<'a> {
    source: &'a ScenarioSource<'a>,
    prefix: &'a str,
    key: &'a str,
    value: Option<&'a Scalar>,
    /// Where the key was given, or else where its table begins.
    offset: Option<usize>,
}

impl Field<'_> {
    pub fn get<T>(
        self,
        read: impl Fn(&Scalar) -> ReadResult<T>,
    ) -> Result<Option<T>, ScenarioError> {
        let Some(value) = self.value else { return Ok(None) };
        read(value)
            .map(Some)
            .map_err(|wanted| self.error(format_args!("must be {wanted}, not {value}")))
    }

    pub fn get_or<T>(
        self,
        read: impl Fn(&Scalar) -> ReadResult<T>,
        default: T,
    ) -> Result<T, ScenarioError> {
        Ok(self.get(read)?.unwrap_or(default))
    }

    pub fn require<T>(self, read: impl Fn(&Scalar) -> ReadResult<T>) -> Result<T, ScenarioError> {
        self.get(read)?.ok_or_else(|| self.error("is missing"))
    }

    pub fn is_overridden(self) -> bool {
        self.offset.is_some_and(|offset| self.source.override_at(offset).is_some())
    }

    /// This key if it was given, or else `other` if that was. An error about both names the result.
    pub fn or(self, other: Self) -> Self {
        if self.value.is_none() && other.value.is_some() { other } else { self }
    }

    /// `cause` continues the sentence that the key's name begins.
    pub fn error(self, cause: impl Display) -> ScenarioError {
        self.source.error(self.offset, format_args!("{}{} {cause}", self.prefix, self.key))
    }
}
