//! Values that take the place of a file's own, by dotted key.

use std::fmt;

use rootcast_engine::excerpt;
use toml::de::DeValue;

use super::{
    document::{Scalar, TomlEntry, TomlTable, TomlValue, ValueOrigin},
    error::ScenarioError,
    keys::{self, TableSchema},
};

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
        let parsed = DeValue::parse(&self.text).ok();
        let scalar = parsed.and_then(|value| Scalar::from_toml(value.get_ref()));
        scalar.unwrap_or_else(|| Scalar::Text(self.text.clone()))
    }

    /// Makes the tables that the key leads through. Whether the last part of the key is known is
    /// found when the scenario is read, as for a key in the file.
    pub(super) fn apply(&self, root: &mut TomlTable) -> Result<(), ScenarioError> {
        let parts: Vec<&str> = self.key.splitn(4, '.').collect();
        let (name, index, key) = match parts[..] {
            [key] => {
                self.put(root, key);
                return Ok(());
            }
            [name, key] => (name, None, key),
            [name, index, key] => (name, Some(index), key),
            _ => return Err(self.error("the key has too many parts")),
        };
        let Some(keys) = TableSchema::named(name) else {
            let advice = keys::TOP.check_key(name).unwrap_or("it has no keys under it".into());
            return Err(self.error(format_args!("there is no table {}; {advice}", excerpt(name))));
        };
        for entry in self.choose(self.entries(root, keys), keys, index)? {
            // Anything else is the file's own error, and is named as that.
            if let TomlValue::Table(table) = &mut entry.value {
                self.put(table, key);
            }
        }
        Ok(())
    }

    /// The table or the list of tables, made if the file has none.
    fn entries<'a>(&self, root: &'a mut TomlTable, keys: &TableSchema) -> &'a mut TomlEntry {
        let at = root.iter().position(|(name, _)| name == keys.name).unwrap_or_else(|| {
            let value = if keys.is_list { TomlValue::List(Vec::new()) } else { self.table().value };
            root.push((keys.name.to_owned(), self.entry(value)));
            root.len() - 1
        });
        let entry = &mut root[at].1;
        if keys.is_list && matches!(entry.value, TomlValue::Table(_)) {
            entry.value = TomlValue::List(vec![entry.clone()]);
        }
        entry
    }

    /// The entry with this index, or all of them. The index after the last adds one.
    fn choose<'a>(
        &self,
        entry: &'a mut TomlEntry,
        keys: &TableSchema,
        index: Option<&str>,
    ) -> Result<&'a mut [TomlEntry], ScenarioError> {
        if index.is_some() && !keys.is_list {
            return Err(self.error("the key has too many parts"));
        }
        let list = match entry {
            TomlEntry { value: TomlValue::List(list), .. } => list,
            table => return Ok(std::slice::from_mut(table)),
        };
        let length = list.len();
        let Some(at) = index.map_or(Some(0), |it| it.parse().ok()).filter(|at| *at <= length)
        else {
            let header = keys.header();
            return Err(self.error(format_args!(
                "the scenario has {length} of {header}, numbered from 0, and {length} adds one"
            )));
        };
        if at == length {
            list.push(self.table());
        }
        Ok(if index.is_some() { &mut list[at..=at] } else { list })
    }

    fn put(&self, table: &mut TomlTable, key: &str) {
        let alternative = match key {
            "latency" => Some("rtt_matrix"),
            "rtt_matrix" => Some("latency"),
            _ => None,
        };
        table.retain(|(name, entry)| {
            name != key
                && (Some(&**name) != alternative
                    || matches!(entry.origin, ValueOrigin::Argument(_)))
        });
        // A file's name is text, even if it looks like a number.
        let value = match self.value() {
            Scalar::Text(text) => Scalar::Text(text),
            _ if key == "rtt_matrix" => Scalar::Text(self.text.clone()),
            value => value,
        };
        table.push((key.to_owned(), self.entry(TomlValue::Scalar(value))));
    }

    fn table(&self) -> TomlEntry {
        self.entry(TomlValue::Table(TomlTable::new()))
    }

    fn entry(&self, value: TomlValue) -> TomlEntry {
        TomlEntry { value, origin: ValueOrigin::Argument(self.quoted()) }
    }

    fn error(&self, cause: impl fmt::Display) -> ScenarioError {
        ScenarioError::new(self.quoted(), cause)
    }

    /// As an error names it.
    pub(super) fn quoted(&self) -> String {
        format!("--set {}={}", excerpt(&self.key), excerpt(&self.text))
    }
}

impl fmt::Display for Override {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={}", self.key, self.text)
    }
}
