//! The config file's `[space]` table, and its `[space.admins]`. Only `space serve` acts on them.

use std::{path::PathBuf, time::Duration};

use super::{
    layer::Sourced,
    values::{File, Pair},
};
use crate::{
    args::{parse_bool, parse_duration},
    failure::Failure,
};

pub const KEYS: [&str; 4] = ["rights", "admins", "spectators", "lease"];

#[derive(Default)]
pub struct SpaceConfig {
    pub rights: bool,
    /// With their password files, which a client that shares the config need not be able to read.
    pub admins: Vec<(String, Sourced<PathBuf>)>,
    pub spectators: Vec<String>,
    pub lease: Option<Duration>,
}

impl File<'_> {
    pub(super) fn space(&self, pair: Pair) -> Result<SpaceConfig, Failure> {
        let mut space_config = SpaceConfig::default();
        for pair @ (name, _) in self.table(pair, "a table, opened by [space]")? {
            match name {
                "rights" => space_config.rights = self.read(pair, parse_bool)?,
                "admins" => space_config.admins = self.admins(pair)?,
                "spectators" => {
                    space_config.spectators = self.each(pair, |text| Ok(text.into()))?
                }
                "lease" => space_config.lease = Some(self.read(pair, lease)?),
                _ => return Err(self.unknown_in("space", pair, &KEYS)),
            }
        }
        Ok(space_config)
    }

    fn admins(&self, pair: Pair) -> Result<Vec<(String, Sourced<PathBuf>)>, Failure> {
        let wanted = "a table of name = \"password file\", opened by [space.admins]";
        let admin = |pair @ (name, value): Pair| {
            let origin = Some(format!("{}: {name:.60}", self.location(value.span().start)));
            Ok((name.to_owned(), Sourced { value: self.resolve_path(&self.scalar(pair)?), origin }))
        };
        self.table(pair, wanted)?.into_iter().map(admin).collect()
    }
}

fn lease(text: &str) -> Result<Duration, String> {
    let lease = parse_duration(&text.to_lowercase())?;
    let allowed = Duration::from_secs(2)..=Duration::from_secs(3600);
    allowed.contains(&lease).then_some(lease).ok_or_else(|| "it must be from 2s to 1h".into())
}
