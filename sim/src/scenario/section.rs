//! One table of a scenario, with no unknown key in it, whose errors name their location.

use std::fmt::Display;

use rootcast_engine::excerpt;

use super::{
    document::{Scalar, ScenarioDocument, TomlEntry, TomlValue, ValueOrigin},
    error::ScenarioError,
    keys::TableSchema,
    quantity::ReadResult,
};

pub(super) struct TableReader<'a> {
    document: &'a ScenarioDocument,
    /// What comes before a key in its dotted name, such as `topics.0.`.
    prefix: String,
    origin: &'a ValueOrigin,
    entries: &'a [(String, TomlEntry)],
}

impl<'a> TableReader<'a> {
    pub fn open(
        document: &'a ScenarioDocument,
        entry: &'a TomlEntry,
        keys: &TableSchema,
        prefix: String,
    ) -> Result<Self, ScenarioError> {
        let TomlValue::Table(entries) = &entry.value else {
            let (name, header, value) = (keys.name, keys.header(), &entry.value);
            let cause = format!("{name} must be a table, opened by {header}, not {value}");
            let hint = if name == "node" { "; the number of them is nodes" } else { "" };
            return Err(ScenarioError::new(document.location(&entry.origin), cause + hint));
        };
        for (key, entry) in entries {
            if let Some(advice) = keys.check_key(key) {
                let cause = format!("unknown key {prefix}{}; {advice}", excerpt(key));
                return Err(ScenarioError::new(document.location(&entry.origin), cause));
            }
        }
        Ok(Self { document, prefix, origin: &entry.origin, entries })
    }

    pub fn table(&self, keys: &TableSchema) -> Result<Option<Self>, ScenarioError> {
        let open = |entry| Self::open(self.document, entry, keys, format!("{}.", keys.name));
        self.entry(keys.name).map(open).transpose()
    }

    /// A lone `[table]` counts as a list of one.
    pub fn list(&self, keys: &TableSchema) -> Result<Vec<Self>, ScenarioError> {
        let entries = match self.entry(keys.name) {
            Some(TomlEntry { value: TomlValue::List(list), .. }) => list,
            lone => lone.map_or(&[][..], std::slice::from_ref),
        };
        let open = |(at, it)| Self::open(self.document, it, keys, format!("{}.{at}.", keys.name));
        entries.iter().enumerate().map(open).collect()
    }

    pub fn get<T>(
        &self,
        key: &str,
        read: impl Fn(&Scalar) -> ReadResult<T>,
    ) -> Result<Option<T>, ScenarioError> {
        let Some(TomlEntry { value, .. }) = self.entry(key) else { return Ok(None) };
        let result = match value {
            TomlValue::Scalar(scalar) => read(scalar),
            TomlValue::List(_) | TomlValue::Table(_) => Err("a single value".into()),
        };
        let error = |wanted| self.error(key, format_args!("must be {wanted}, not {value}"));
        result.map(Some).map_err(error)
    }

    pub fn require<T>(
        &self,
        key: &str,
        read: impl Fn(&Scalar) -> ReadResult<T>,
    ) -> Result<T, ScenarioError> {
        self.get(key, read)?.ok_or_else(|| self.error(key, "is missing"))
    }

    /// Where the key was given, or else where its table begins.
    pub fn origin(&self, key: &str) -> &'a ValueOrigin {
        self.entry(key).map_or(self.origin, |entry| &entry.origin)
    }

    /// The first of `keys` that was given, which is the best place to name when they disagree.
    pub fn blame<'k>(&self, keys: &[&'k str]) -> &'k str {
        keys.iter().find(|key| self.entry(key).is_some()).or(keys.first()).unwrap_or(&"")
    }

    /// `cause` goes on from the key's name.
    pub fn error(&self, key: &str, cause: impl Display) -> ScenarioError {
        let location = self.document.location(self.origin(key));
        ScenarioError::new(location, format_args!("{}{key} {cause}", self.prefix))
    }

    fn entry(&self, key: &str) -> Option<&'a TomlEntry> {
        self.entries.iter().find(|(name, _)| name == key).map(|(_, entry)| entry)
    }
}
