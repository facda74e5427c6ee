//! The values of a config file. Each is text, which is read as its flag would be, so `open = true`
//! and `open = "yes"` mean the same.

use std::{
    fmt::{self, Display},
    path::PathBuf,
};

use rootcast_text::toml_file::line_at;
use serde::{
    Deserialize, Deserializer,
    de::{self, SeqAccess, Visitor, value::SeqAccessDeserializer},
};
use toml::Spanned;

use crate::failure::Failure;

/// A value, and where it was given.
#[derive(Clone)]
pub struct Sourced<T> {
    pub value: T,
    /// The variable, or the file, line and key. It is `None` for a flag.
    pub origin: Option<String>,
}

impl<T> Sourced<T> {
    pub fn flag(value: T) -> Self {
        Self { value, origin: None }
    }

    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Sourced<U> {
        Sourced { value: convert(self.value), origin: self.origin }
    }
}

/// A single value, with its position in the file.
pub type Text = Spanned<NonBlank>;

pub struct NonBlank(pub String);

/// A list of values. A single value stands for a list of one.
#[derive(Default)]
pub struct List(pub Vec<Text>);

/// Parses a value. Its error says what the text must be.
pub type Parser<T> = fn(&str) -> Result<T, String>;

/// The path and the text of a config file, which turn a position into a line.
#[derive(Default)]
pub struct FileSource {
    pub path: PathBuf,
    pub text: String,
}

impl FileSource {
    /// Notes that `value` comes from `text`.
    pub fn sourced<T>(&self, key: &str, text: &Text, value: T) -> Sourced<T> {
        Sourced { value, origin: Some(format!("{}: {key:.60}", self.location(text.span().start))) }
    }

    /// A path in the file is relative to the file's folder.
    pub fn resolve(&self, path: &Text) -> PathBuf {
        self.path.parent().unwrap_or(&self.path).join(&path.get_ref().0)
    }

    /// The error does not quote the value, which may be a token.
    pub fn parse<T>(
        &self,
        key: &str,
        text: &Text,
        parser: impl Fn(&str) -> Result<T, String>,
    ) -> Result<T, Failure> {
        let refuse = |why| self.error_at(text.span().start, format_args!("{key}: {why}"));
        parser(text.get_ref().0.trim()).map_err(refuse)
    }

    /// Parses a key into `target`, which keeps its default if the file leaves the key out.
    pub fn set<T>(
        &self,
        target: &mut T,
        key: &str,
        text: Option<Text>,
        parser: Parser<T>,
    ) -> Result<(), Failure> {
        text.map_or(Ok(()), |text| self.parse(key, &text, parser).map(|value| *target = value))
    }

    pub fn error_at(&self, offset: usize, cause: impl Display) -> Failure {
        Failure::Usage(format!("{}: {cause}", self.location(offset)).replace(char::is_control, " "))
    }

    fn location(&self, offset: usize) -> String {
        format!("{}:{}", self.path.display(), line_at(&self.text, offset))
    }
}

impl List {
    pub fn trimmed(&self) -> Vec<String> {
        self.0.iter().map(|text| text.get_ref().0.trim().to_owned()).collect()
    }
}

impl<'de> Deserialize<'de> for NonBlank {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match OneOrMany::deserialize(deserializer)? {
            OneOrMany::One(text) => Ok(text),
            OneOrMany::Many(_) => Err(de::Error::custom("must be a single value")),
        }
    }
}

impl<'de> Deserialize<'de> for List {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = Spanned::<OneOrMany>::deserialize(deserializer)?;
        let span = value.span();
        Ok(Self(match value.into_inner() {
            OneOrMany::One(text) => vec![Spanned::new(span, text)],
            OneOrMany::Many(texts) => texts,
        }))
    }
}

/// `#[serde(untagged)]` would lose the positions of a list's items.
enum OneOrMany {
    One(NonBlank),
    Many(Vec<Text>),
}

impl<'de> Deserialize<'de> for OneOrMany {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ValueVisitor)
    }
}

struct ValueVisitor;

impl<'de> Visitor<'de> for ValueVisitor {
    type Value = OneOrMany;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a single value")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<OneOrMany, E> {
        match text.trim() {
            "" => Err(E::custom("must be given a value, or left out")),
            _ => Ok(OneOrMany::One(NonBlank(text.into()))),
        }
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<OneOrMany, A::Error> {
        Vec::deserialize(SeqAccessDeserializer::new(items)).map(OneOrMany::Many)
    }
}
