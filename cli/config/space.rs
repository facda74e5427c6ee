//! The config file's `[space]` table, and its `[space.admins]`. Only a host or a replica acts on them.

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use rootcast_formats::parse_duration;
use serde::Deserialize;

use super::values::{FileSource, List, Sourced, Text};
use crate::{failure::Failure, flags::parse_bool};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SpaceTable {
    rights: Option<Text>,
    admins: BTreeMap<String, Text>,
    spectators: List,
    lease: Option<Text>,
}

pub struct SpaceConfig {
    pub rights: Option<bool>,
    /// Names and password files. The files are not read yet, since a client that shares the config
    /// may have no access to them.
    pub admins: Vec<(String, Sourced<PathBuf>)>,
    pub spectators: Vec<String>,
    pub lease: Option<Duration>,
}

impl SpaceConfig {
    pub fn is_empty(&self) -> bool {
        let Self { rights, admins, spectators, lease } = self;
        rights.is_none() && admins.is_empty() && spectators.is_empty() && lease.is_none()
    }
}

impl SpaceTable {
    pub fn read(self, file: &FileSource) -> Result<SpaceConfig, Failure> {
        let admin = |(name, path): (&String, _)| {
            (name.clone(), file.sourced(name, path, file.resolve(path)))
        };
        Ok(SpaceConfig {
            rights: self.rights.map(|it| file.parse("rights", &it, parse_bool)).transpose()?,
            admins: self.admins.iter().map(admin).collect(),
            spectators: self.spectators.trimmed(),
            lease: self.lease.map(|it| file.parse("lease", &it, lease)).transpose()?,
        })
    }
}

fn lease(text: &str) -> Result<Duration, String> {
    let lease = parse_duration(&text.to_lowercase())?;
    let allowed = Duration::from_secs(2)..=Duration::from_secs(3600);
    allowed.contains(&lease).then_some(lease).ok_or_else(|| "it must be from 2s to 1h".into())
}
