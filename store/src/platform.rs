//! What a replica takes from its machine besides files and the network. The fault test replaces it.

use std::{
    path::Path,
    time::{SystemTime, UNIX_EPOCH},
};

use futures_util::future::BoxFuture;

/// The bytes of a file system.
#[derive(Clone, Copy, Debug)]
pub(crate) struct DiskSpace {
    pub available: u64,
    pub total: u64,
}

/// A bug that the fault test switches on, to show that its checks would find it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum PlantedFault {
    AckBeforeSync,
    ReadWithoutQuorum,
}

pub(crate) trait Platform: Send + Sync + 'static {
    /// Milliseconds since 1970.
    fn wall_clock(&self) -> u64 {
        SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as u64)
    }

    fn random(&self) -> u64 {
        random()
    }

    /// A file system that does not report its size counts as unlimited.
    fn disk_space(&self, folder: &Path) -> DiskSpace {
        match fs4::statvfs(folder).ok().filter(|disk| disk.total_space() > 0) {
            Some(disk) => {
                DiskSpace { available: disk.available_space(), total: disk.total_space() }
            }
            None => DiskSpace { available: u64::MAX / 2, total: u64::MAX / 2 },
        }
    }

    /// Whether file operations run on the calling task, as they must in virtual time.
    fn blocks_in_place(&self) -> bool {
        false
    }

    /// The time that a simulated disk takes before a write.
    fn disk_delay(&self) -> Option<BoxFuture<'static, ()>> {
        None
    }

    /// All that was written to this database is now synced.
    fn note_synced(&self, _database: &Path) {}

    fn planted_fault(&self) -> Option<PlantedFault> {
        None
    }
}

pub(crate) struct RealPlatform;

impl Platform for RealPlatform {}

impl dyn Platform {
    /// Always false outside the crate's own tests.
    pub fn has_fault(&self, fault: PlantedFault) -> bool {
        cfg!(test) && self.planted_fault() == Some(fault)
    }

    /// Runs work that waits for the disk.
    pub async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> T {
        if self.blocks_in_place() {
            return work();
        }
        match tokio::task::spawn_blocking(work).await {
            Ok(result) => result,
            Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
            // The runtime is shutting down, and will drop this task too.
            Err(_) => std::future::pending().await,
        }
    }
}

pub(crate) fn random() -> u64 {
    getrandom::u64().expect("the operating system has a random source")
}
