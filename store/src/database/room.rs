//! How much a replica may still store.
//!
//! A replica leaves a *margin* of its disk unused, for the write-ahead log and for removals. Other
//! programs may fill that, so it also holds a *reserve* file, of which it gives up a part whenever a write fails.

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
        if room.available() < margin / 8 {
            room.shrink_reserve(margin / 8);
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
        // What fits into free pages needs no more of the write-ahead log than a removal does.
        room.min(available.saturating_sub(self.margin / 8).max(self.for_removal()))
    }

    /// How many bytes of new data a leader may give this replica.
    pub fn for_new_data(&self) -> u64 {
        self.beyond(self.margin)
    }

    /// How many bytes one removal may write when there is no room for new data.
    pub fn for_removal(&self) -> u64 {
        self.margin / 8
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
        self.reserved() >= self.margin / 2
    }

    fn reserved(&self) -> u64 {
        fs::metadata(self.folder.join(RESERVE)).map_or(0, |it| it.len())
    }

    /// Some file systems cannot allocate ahead. The margin then has to do.
    fn grow_reserve(&self, size: u64) {
        let mut options = File::options();
        let file = options.create(true).truncate(false).write(true).open(self.folder.join(RESERVE));
        file.and_then(|file| fs4::FileExt::allocate(&file, size)).ok();
    }

    /// Returns whether there was any left.
    fn shrink_reserve(&self, bytes: u64) -> bool {
        let (size, file) =
            (self.reserved(), File::options().write(true).open(self.folder.join(RESERVE)));
        size > 0 && file.and_then(|file| file.set_len(size.saturating_sub(bytes))).is_ok()
    }

    /// Only a part goes, since another program may take whatever a write leaves of it.
    pub(super) fn release_some_reserve(&self) -> bool {
        self.shrink_reserve(self.margin / 16)
    }

    /// Makes the reserve, if it fits.
    pub fn hold_reserve(&self) {
        if self.available() + self.reserved() >= self.margin + self.margin / 2 {
            self.grow_reserve(self.margin / 2);
        }
    }

    /// Closing a database deletes its write-ahead log. This keeps that room, which the next start needs.
    pub(super) fn hold_room_to_reopen(&self) {
        if self.available() < self.margin {
            self.grow_reserve((self.reserved() + self.available()).min(self.margin));
        }
    }

    fn release_reserve(&self) {
        fs::remove_file(self.folder.join(RESERVE)).ok();
    }
}
