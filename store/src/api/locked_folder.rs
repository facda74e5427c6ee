//! A data folder before it is opened. This module is for rootcast's own crates.

use std::{path::Path, sync::Arc};

use bytes::Bytes;
use rootcast_store_client::wire::StoreId;

use super::DataFolder;
use crate::{
    Error, ErrorKind,
    database::{Folder, Import, Opened, Operation},
    platform::{Platform, RealPlatform, random},
    records::Identity,
    replica::sole_damage,
    service::full_key,
};

/// The start of the name of a store that was made without one.
const UNNAMED: &str = "unnamed-";

/// A folder that no other process can use. All of its functions block.
pub struct LockedFolder(Folder);

/// A store of one replica that is being filled with one service's rows.
pub struct NewStore {
    import: Import,
    service: u8,
}

impl LockedFolder {
    /// Makes the folder if there is none.
    pub fn lock(path: &Path) -> Result<Self, Error> {
        Folder::lock(path, Arc::new(RealPlatform)).map(Self)
    }

    /// Deletes what an interrupted [`NewStore`] has left, finished or not.
    pub fn discard_store(&self) -> Result<(), Error> {
        self.0.discard_store()
    }

    /// For a folder that has no store.
    pub fn new_store(&self, service: u8) -> Result<NewStore, Error> {
        Ok(NewStore { import: Import::begin(&self.0)?, service })
    }

    /// Opens a replica of the store `name` or, with `None`, the store that the folder has. A store that
    /// was made without a name takes this one, unless it has other replicas.
    pub fn open(self, name: Option<&str>) -> Result<DataFolder, Error> {
        let mut opened = self.0.open(name.unwrap_or_default())?;
        let identity = match &mut opened {
            Opened::Whole(database) => {
                let (mut identity, is_sole) = (database.identity().clone(), database.is_sole());
                if let Some(name) = name.filter(|_| is_sole && identity.name.starts_with(UNNAMED)) {
                    identity.name = name.into();
                    database.execute([&Operation::SetIdentity(identity.clone())].into_iter())?;
                }
                Some(identity)
            }
            Opened::Damaged(damage) if damage.is_sole == Some(true) => {
                return Err(sole_damage(&damage.cause));
            }
            Opened::Damaged(damage) if name.is_none() && damage.identity.is_none() => {
                return Err(sole_damage(&damage.cause));
            }
            Opened::Damaged(damage) => damage.identity.clone(),
        };
        match (identity.filter(|it| it.store.is_some() || name.is_none()).map(|it| it.name), name) {
            (Some(stored), Some(name)) if stored != name => {
                Err(ErrorKind::Storage.because(format_args!("it holds the store {stored:?}")))
            }
            (stored, name) => {
                let name = stored.unwrap_or_else(|| name.unwrap_or_default().into());
                Ok(DataFolder { name, folder: self.0, opened })
            }
        }
    }
}

impl NewStore {
    /// No key may come twice.
    pub fn put(&mut self, key: &[u8], value: Bytes) -> Result<(), Error> {
        self.import.add(&full_key(self.service, key), value)
    }

    /// Syncs the store, and gives it a random name.
    pub fn finish(self) -> Result<(), Error> {
        let store = StoreId(u128::from(random()) << 64 | u128::from(random()));
        let name = format!("{UNNAMED}{:012x}", random() >> 16);
        let identity =
            Identity { name, replica: random(), store: Some(store), epoch: 0, is_restored: true };
        self.import.finish(identity, RealPlatform.wall_clock())
    }
}
