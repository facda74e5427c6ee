//! How much a replica may still store.
//!
//! A replica leaves a *margin* of its disk unused, for the write-ahead log and for removals. Other
//! programs may fill that, so it also holds a *reserve* file, which it deletes when a write fails.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use crate::platform::Platform;

const RESERVE: &str = "reserve";
const MAX_MARGIN: u64 = 64 << 20;

pub(crate) struct DiskRoom {
    folder: PathBuf,
    platform: Arc<dyn Platform>,
    margin: u64,
    /// The database's free pages, which it fills before it grows.
    reusable: AtomicU64,
}

impl DiskRoom {
    /// If the disk is full, this frees the little room that SQLite needs to open a database.
    pub(super) fn new(folder: &Path, platform: Arc<dyn Platform>) -> Self {
        let margin = MAX_MARGIN.min(platform.disk_space(folder).total / 8);
        let room = Self { folder: folder.into(), platform, margin, reusable: AtomicU64::new(0) };
        if room.available() < margin / 4 {
            room.release_reserve();
        }
        room
    }

    fn available(&self) -> u64 {
        self.platform.disk_space(&self.folder).available
    }

    /// Data is written twice, to the write-ahead log and then to the database.
    fn beyond(&self, margin: u64) -> u64 {
        let available = self.available();
        let room = (available + self.reusable.load(Relaxed)).saturating_sub(margin) / 2;
        room.min(available.saturating_sub(self.margin / 8))
    }

    /// How many bytes of new data a leader may give this replica.
    pub fn for_new_data(&self) -> u64 {
        self.beyond(self.margin)
    }

    /// Whether it takes data that a leader has accepted. The leader's figure may be a little old, so
    /// this allows for more, and even gives up the reserve: no removal can overtake that data.
    pub fn make_room_for_entries(&self, bytes: u64) -> bool {
        let fits = || bytes <= self.beyond(self.margin / 4);
        fits() || {
            self.release_reserve();
            fits()
        }
    }

    /// How long the log may grow for a replica that is behind. On a full disk that replica has no room for a
    /// snapshot, so some log is kept even then.
    pub fn for_log(&self) -> u64 {
        self.for_new_data().max(self.margin / 4)
    }

    /// A snapshot goes into a new file, beside the old one.
    pub fn fits_snapshot(&self, bytes: u64) -> bool {
        bytes.saturating_add(self.margin / 2) <= self.available()
    }

    pub(super) fn checkpoint_bytes(&self) -> u64 {
        self.margin / 4
    }

    pub(super) fn set_reusable(&self, bytes: u64) {
        self.reusable.store(bytes, Relaxed);
    }

    pub fn has_reserve(&self) -> bool {
        self.folder.join(RESERVE).exists()
    }

    /// Makes the reserve, if it fits.
    pub fn hold_reserve(&self) {
        let (path, size) = (self.folder.join(RESERVE), self.margin / 2);
        if self.available() >= self.margin + size {
            // Some file systems cannot allocate ahead. The margin then has to do.
            File::create(path).and_then(|file| fs4::FileExt::allocate(&file, size)).ok();
        }
    }

    /// Closing a database deletes its write-ahead log. This keeps that room, which the next start needs.
    pub(super) fn hold_room_to_reopen(&self) {
        let size = self.available().min(self.margin / 2);
        if !self.has_reserve() && size > 0 {
            let file = File::create(self.folder.join(RESERVE));
            file.and_then(|file| fs4::FileExt::allocate(&file, size)).ok();
        }
    }

    pub(super) fn release_reserve(&self) {
        fs::remove_file(self.folder.join(RESERVE)).ok();
    }
}
