//! A replica's data folder and its key file, from opening them to starting the replica.

use std::{
    fs,
    path::{Path, PathBuf},
    time::UNIX_EPOCH,
};

use rootcast::{Error, Node};
use rootcast_space::{HostSettings, Store};
use rootcast_store::{DataFolder, Replica};

use crate::{
    console::Console,
    failure::{Failure, printable},
    input::blocking,
};

pub struct ReplicaFolder {
    folder: DataFolder,
    /// How many voters the store is to have. An empty folder founds a store only if this is set.
    pub replicas: Option<u8>,
}

impl ReplicaFolder {
    pub async fn open(path: PathBuf, store: &str, replicas: Option<u8>) -> Result<Self, Failure> {
        let store = store.to_owned();
        let opening = blocking(move || {
            if DataFolder::holds_spaces(&path) {
                // This migrates it.
                Store::open(&path).map_err(Failure::of_space_host)?;
            }
            DataFolder::open(path, &store).map_err(Failure::of_replica)
        });
        Ok(Self { folder: opening.await?, replicas })
    }

    pub fn is_empty(&self) -> bool {
        self.folder.is_empty()
    }

    pub fn key_file(&self) -> PathBuf {
        self.folder.key_file()
    }

    /// Renames the folder's key file if `error` says that it cannot be read, and returns whether it
    /// did. The node can then start with a new key. A sole replica's files are never touched.
    pub fn set_bad_key_aside(&self, error: &Error, console: &mut Console) -> bool {
        let key = self.key_file();
        let is_sole = self.folder.is_sole().unwrap_or(self.replicas == Some(1));
        if is_sole
            || self.is_empty()
            || !matches!(error, Error::BadFile { path, .. } if *path == key)
        {
            return false;
        }
        let Some(aside) = set_aside(&key) else { return false };
        console.note(printable(&format!(
            "warning: {} cannot be read, and is now {}; this replica goes on with a new node id",
            key.display(),
            aside.display()
        )));
        true
    }

    pub async fn start(
        self,
        node: &Node,
        settings: Option<HostSettings>,
    ) -> Result<Replica, Failure> {
        let spaces = match settings {
            Some(settings) => settings.service(node).await.map_err(Failure::of_space_host)?,
            None => rootcast_space::service(node),
        };
        let builder =
            Replica::builder(self.folder).service(rootcast_stream::service(node)).service(spaces);
        let builder = self.replicas.into_iter().fold(builder, |it, count| it.replicas(count));
        builder.start(node).map_err(Failure::of_replica)
    }
}

fn set_aside(file: &Path) -> Option<PathBuf> {
    let millis = UNIX_EPOCH.elapsed().unwrap_or_default().as_millis();
    let aside = file.with_extension(format!("set-aside-{millis}"));
    (!aside.exists() && fs::rename(file, &aside).is_ok()).then_some(aside)
}
