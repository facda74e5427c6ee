//! The config file: the flags as keys, a `preset`, and the tables `[node]`, `[gateway]` and `[space]`.
//!
//! An error names the file, the line and the key. It never quotes a line that could not be parsed,
//! since that may be a secret in the wrong file.

use std::{collections::BTreeMap, fs::File, path::PathBuf, sync::LazyLock};

use rootcast::{Error, Settings};
use rootcast_text::toml_file::{self, Schema, Table, keys_of};
use serde::Deserialize;

use super::{
    gateway::{GatewayTable, TokenTable},
    space::SpaceTable,
    values::{FileSource, List, Text},
};
use crate::failure::Failure;

const MAX_BYTES: u64 = 1 << 20;
/// The most dots and opening brackets. Each may begin a table, which costs the parser a kilobyte.
const MAX_TABLES: usize = 100_000;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TopTable {
    pub listen: Option<Text>,
    pub join: List,
    pub advertise: Option<Text>,
    pub key_file: Option<Text>,
    pub secret_file: Option<Text>,
    pub cluster: Option<Text>,
    pub name: Option<Text>,
    pub open: Option<Text>,
    pub http: Option<Text>,
    pub timeout: Option<Text>,
    pub json: Option<Text>,
    pub user: Option<Text>,
    pub password_file: Option<Text>,
    preset: Option<Text>,
    node: BTreeMap<String, Text>,
    pub gateway: Table<GatewayTable>,
    pub space: Table<SpaceTable>,
}

pub static SCHEMA: LazyLock<Schema> = LazyLock::new(|| Schema {
    tables: vec![
        ("", keys_of::<TopTable>()),
        ("[node]", Settings::names().collect()),
        ("[gateway]", keys_of::<GatewayTable>()),
        ("[[gateway.tokens]]", keys_of::<TokenTable>()),
        ("[space]", keys_of::<SpaceTable>()),
    ],
    hints: &[
        ("config", "one config file cannot name another"),
        ("space.admins", "each of its lines is name = \"password file\""),
    ],
});

pub fn read(path: PathBuf) -> Result<(FileSource, TopTable), Failure> {
    let text = File::open(&path).and_then(|file| rootcast_text::read(file, MAX_BYTES));
    let text = text.map_err(|error| {
        Failure::Usage(format!("cannot read the config file {}: {error}", path.display()))
    })?;
    let file = FileSource { path, text };
    if let Some((offset, _)) = file.text.match_indices(['.', '[', '{']).nth(MAX_TABLES) {
        let cause = format!("the file is past the limit of {MAX_TABLES} dots and opening brackets");
        return Err(file.error_at(offset, cause));
    }
    let top = toml_file::parse(&file.text, |_| true).and_then(|root| SCHEMA.deserialize(root));
    let top = top.map_err(|error| file.error_at(error.offset, error.cause))?;
    Ok((file, top))
}

impl TopTable {
    /// The preset, with the keys of `[node]` applied to it.
    pub fn settings(&self, file: &FileSource) -> Result<Settings, Failure> {
        let mut settings = match &self.preset {
            None => Settings::lan(),
            Some(text) => match &*text.get_ref().0.trim().to_lowercase() {
                "lan" => Settings::lan(),
                "wan" => Settings::wan(),
                _ => Err(file.error_at(text.span().start, "preset must be \"lan\" or \"wan\""))?,
            },
        };
        for (key, text) in &self.node {
            let offset = text.span().start;
            if settings.get(key).is_none() {
                return Err(file.error_at(offset, SCHEMA.unknown_key("node", key)));
            }
            settings.set(key, &text.get_ref().0).map_err(|error| file.error_at(offset, error))?;
        }
        settings.check().map_err(|error| {
            let names =
                if let Error::BadSettings { names, .. } = &error { &names[..] } else { &[] };
            let given = names.iter().find_map(|name| self.node.get(*name));
            file.error_at(given.map_or(0, |text| text.span().start), error)
        })?;
        Ok(settings)
    }
}
