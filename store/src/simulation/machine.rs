//! A host's clock and disk, as its replica sees them.

use std::{
    path::{Path, PathBuf},
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use futures_util::future::BoxFuture;
use rand::{RngExt, SeedableRng};

use super::{Random, TICK, files::WalPosition};
use crate::{
    lock,
    platform::{DiskSpace, PlantedFault, Platform},
};

const YEAR_2030: u64 = 1_893_456_000_000;
/// A disk's size only sets the replica's margins. It has this room until it is filled.
const AMPLE_ROOM: u64 = 1 << 30;

/// How much of a disk other programs have taken.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum DiskFill {
    #[default]
    Empty,
    /// They have left less than the replica's margin.
    PastMargin,
    /// They have left only what the replica gets by deleting its reserve.
    Brim,
    /// They have taken that too.
    #[cfg(test)]
    Exhausted,
}

pub struct Machine {
    ticks: Arc<AtomicU64>,
    disk_bytes: u64,
    planted: Option<PlantedFault>,
    ids: Mutex<Random>,
    delays: Mutex<Random>,
    pub state: Mutex<MachineState>,
}

#[derive(Default)]
pub struct MachineState {
    /// How far its wall clock is ahead, in milliseconds.
    pub skew: i64,
    pub fill: DiskFill,
    /// The most ticks that a write waits.
    pub disk_ticks: u32,
    /// The running process's database, and how far that is synced.
    pub synced: Option<(PathBuf, WalPosition)>,
    pub snapshots_installed: u64,
}

impl Machine {
    pub fn new(
        seed: u64,
        ticks: Arc<AtomicU64>,
        disk_bytes: u64,
        planted: Option<PlantedFault>,
    ) -> Self {
        let [ids, delays] = [seed, !seed].map(|seed| Mutex::new(Random::seed_from_u64(seed)));
        let state = Mutex::new(MachineState { disk_ticks: 1, ..MachineState::default() });
        Self { ticks, disk_bytes, planted, ids, delays, state }
    }
}

impl Platform for Machine {
    fn wall_clock(&self) -> u64 {
        let true_time = YEAR_2030 + self.ticks.load(Relaxed) * TICK.as_millis() as u64;
        true_time.saturating_add_signed(lock(&self.state).skew)
    }

    fn random(&self) -> u64 {
        lock(&self.ids).random()
    }

    fn disk_space(&self, folder: &Path) -> DiskSpace {
        let margin = self.disk_bytes / 8;
        let available = match lock(&self.state).fill {
            DiskFill::Empty => AMPLE_ROOM,
            DiskFill::PastMargin => margin / 2,
            DiskFill::Brim if folder.join("reserve").exists() => 0,
            DiskFill::Brim => margin / 2,
            #[cfg(test)]
            DiskFill::Exhausted => 0,
        };
        DiskSpace { available, total: self.disk_bytes }
    }

    fn blocks_in_place(&self) -> bool {
        true
    }

    fn disk_delay(&self) -> Option<BoxFuture<'static, ()>> {
        let ticks = lock(&self.delays).random_range(0..=lock(&self.state).disk_ticks);
        Some(Box::pin(tokio::time::sleep(TICK * ticks)))
    }

    fn note_synced(&self, database: &Path) {
        let mut state = lock(&self.state);
        let previous = state.synced.replace((database.into(), WalPosition::end_of(database)));
        let is_new_file = previous.is_some_and(|(previous, _)| previous != database);
        state.snapshots_installed += u64::from(is_new_file && !database.ends_with("store-1.db"));
    }

    fn planted_fault(&self) -> Option<PlantedFault> {
        self.planted
    }
}
