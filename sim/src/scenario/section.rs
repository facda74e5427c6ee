//! One table of a scenario, with no unknown key in it, whose mistakes name their place.

use std::fmt::Display;

use rootcast_engine::excerpt;

use super::{
    document::{Document, Entry, Origin, Scalar, Value},
    keys::Keys,
    mistake::Mistake,
    quantity::Reading,
};

pub(super) struct Section<'a> {
    document: &'a Document,
    /// What comes before a key in its dotted name, such as `topics.0.`.
    prefix: String,
    origin: &'a Origin,
    entries: &'a [(String, Entry)],
}

impl<'a> Section<'a> {
    pub fn open(
        document: &'a Document,
        entry: &'a Entry,
        keys: &Keys,
        prefix: String,
    ) -> Result<Self, Mistake> {
        let Value::Table(entries) = &entry.value else {
            let (name, header, value) = (keys.name, keys.header(), &entry.value);
            let cause = format!("{name} must be a table, opened by {header}, not {value}");
            let slip = if name == "node" { "; the number of them is nodes" } else { "" };
            return Err(Mistake::new(document.place(&entry.origin), cause + slip));
        };
        for (key, entry) in entries {
            if let Some(advice) = keys.objection(key) {
                let cause = format!("unknown key {prefix}{}; {advice}", excerpt(key));
                return Err(Mistake::new(document.place(&entry.origin), cause));
            }
        }
        Ok(Self { document, prefix, origin: &entry.origin, entries })
    }

    pub fn table(&self, keys: &Keys) -> Result<Option<Self>, Mistake> {
        let open = |entry| Self::open(self.document, entry, keys, format!("{}.", keys.name));
        self.entry(keys.name).map(open).transpose()
    }

    /// A lone `[table]` counts as a list of one.
    pub fn list(&self, keys: &Keys) -> Result<Vec<Self>, Mistake> {
        let entries = match self.entry(keys.name) {
            Some(Entry { value: Value::List(list), .. }) => list,
            lone => lone.map_or(&[][..], std::slice::from_ref),
        };
        let open = |(at, it)| Self::open(self.document, it, keys, format!("{}.{at}.", keys.name));
        entries.iter().enumerate().map(open).collect()
    }

    pub fn get<T>(
        &self,
        key: &str,
        read: impl Fn(&Scalar) -> Reading<T>,
    ) -> Result<Option<T>, Mistake> {
        let Some(Entry { value, .. }) = self.entry(key) else { return Ok(None) };
        let reading = match value {
            Value::Scalar(scalar) => read(scalar),
            Value::List(_) | Value::Table(_) => Err("a single value".into()),
        };
        let mistake = |wanted| self.mistake(key, format_args!("must be {wanted}, not {value}"));
        reading.map(Some).map_err(mistake)
    }

    pub fn require<T>(
        &self,
        key: &str,
        read: impl Fn(&Scalar) -> Reading<T>,
    ) -> Result<T, Mistake> {
        self.get(key, read)?.ok_or_else(|| self.mistake(key, "is missing"))
    }

    /// Where the key was given, or else where its table begins.
    pub fn origin(&self, key: &str) -> &'a Origin {
        self.entry(key).map_or(self.origin, |entry| &entry.origin)
    }

    /// The first of `keys` that was given, which is the best place to name when they disagree.
    pub fn blame<'k>(&self, keys: &[&'k str]) -> &'k str {
        keys.iter().find(|key| self.entry(key).is_some()).or(keys.first()).unwrap_or(&"")
    }

    /// `cause` goes on from the key's name.
    pub fn mistake(&self, key: &str, cause: impl Display) -> Mistake {
        let place = self.document.place(self.origin(key));
        Mistake::new(place, format_args!("{}{key} {cause}", self.prefix))
    }

    fn entry(&self, key: &str) -> Option<&'a Entry> {
        self.entries.iter().find(|(name, _)| name == key).map(|(_, entry)| entry)
    }
}
