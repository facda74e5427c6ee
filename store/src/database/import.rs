//! Making a replica's files from rows. The replica starts as the only one of a new epoch.

use bytes::Bytes;

use super::{
    MAX_WRITES, blobs,
    folder::{Folder, database_file},
    mark::SyncMark,
    snapshot::StagedSnapshot,
};
use crate::{
    error::Result,
    records::{Applied, EntryId, Identity, Value},
};

/// The folder has no store until this is finished.
pub(crate) struct Import {
    folder: Folder,
    staged: StagedSnapshot,
    blobs: usize,
}

impl Import {
    pub fn begin(folder: &Folder) -> Result<Self> {
        Ok(Self { folder: folder.clone(), staged: folder.stage(Applied::default())?, blobs: 0 })
    }

    /// No key may come twice.
    pub fn add(&mut self, key: &[u8], value: Bytes) -> Result<()> {
        let blob = (value.len() > blobs::MAX_INLINE).then(|| blobs::id_of(0, self.blobs));
        self.blobs += usize::from(blob.is_some());
        self.staged.insert(key, &Value::new(key, value), blob)
    }

    /// `time` is the store's, in milliseconds since 1970.
    pub fn finish(mut self, identity: Identity, time: u64) -> Result<()> {
        // Every blob's id must be that of an entry which has been purged.
        let last = EntryId { term: 1, index: (self.blobs / MAX_WRITES) as u64 };
        self.staged.set_applied(Applied { last: Some(last), time, ..Applied::default() });
        let identity = Identity { is_restored: true, ..identity };
        self.staged.finish(&identity, None, &database_file(self.folder.path(), 1))?;
        self.folder.set_mark(SyncMark::first(&identity))
    }
}
