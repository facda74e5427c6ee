//! The config file's `[space]` table, and its `[space.admins]`. Only `space serve` acts on them.

use std::{path::PathBuf, time::Duration};

use super::{
    layer::Given,
    values::{File, Pair},
};
use crate::{
    args::{parse_bool, parse_duration},
    failure::Failure,
};

pub const KEYS: [&str; 4] = ["rights", "admins", "spectators", "lease"];

#[derive(Default)]
pub struct Hosting {
    pub rights: bool,
    /// With their password files, which a client that shares the config need not be able to read.
    pub admins: Vec<(String, Given<PathBuf>)>,
    pub spectators: Vec<String>,
    pub lease: Option<Duration>,
}

impl File<'_> {
    pub(super) fn space(&self, pair: Pair) -> Result<Hosting, Failure> {
        let mut hosting = Hosting::default();
        for pair @ (name, _) in self.table(pair, "a table, opened by [space]")? {
            match name {
                "rights" => hosting.rights = self.read(pair, parse_bool)?,
                "admins" => hosting.admins = self.admins(pair)?,
                "spectators" => hosting.spectators = self.each(pair, |text| Ok(text.into()))?,
                "lease" => hosting.lease = Some(self.read(pair, lease)?),
                _ => return Err(self.unknown_in("space", pair, &KEYS)),
            }
        }
        Ok(hosting)
    }

    fn admins(&self, pair: Pair) -> Result<Vec<(String, Given<PathBuf>)>, Failure> {
        let wanted = "a table of name = \"password file\", opened by [space.admins]";
        let admin = |pair @ (name, value): Pair| {
            let origin = Some(format!("{}: {name:.60}", self.place(value.span().start)));
            Ok((name.to_owned(), Given { value: self.beside(&self.scalar(pair)?), origin }))
        };
        self.table(pair, wanted)?.into_iter().map(admin).collect()
    }
}

fn lease(text: &str) -> Result<Duration, String> {
    let lease = parse_duration(&text.to_lowercase())?;
    let allowed = Duration::from_secs(2)..=Duration::from_secs(3600);
    allowed.contains(&lease).then_some(lease).ok_or_else(|| "it must be from 2s to 1h".into())
}
