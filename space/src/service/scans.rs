//! Running scans. They take turns step by step, so a short one is never long behind others, and one whose
//! caller has gone stops after its step.

use std::thread::available_parallelism;

use rootcast_store::service::{LocalState, OpenSnapshot};
use tokio::sync::Semaphore;

use crate::{
    leader::IteratorSnapshot,
    rows::{RowResult, scan::Scan},
};

/// Each has a connection to the database, and what it has found.
const MAX_OPEN: usize = 64;

pub(super) struct Scanner {
    open: Semaphore,
    /// Half of the cores are left to the other calls.
    threads: Semaphore,
}

impl Default for Scanner {
    fn default() -> Self {
        let threads = available_parallelism().map_or(1, |cores| cores.get().div_ceil(2));
        Self { open: Semaphore::new(MAX_OPEN), threads: Semaphore::new(threads) }
    }
}

impl Scanner {
    pub async fn run(
        &self,
        state: &LocalState,
        mut scan: Box<Scan>,
        iterator: Option<IteratorSnapshot>,
    ) -> RowResult<Box<Scan>> {
        let _open = self.open.acquire().await;
        let new = async || Ok((OpenSnapshot::of(state).await?, scan.version_id, scan.now));
        let snapshot;
        (snapshot, scan.version_id, scan.now) = match iterator {
            Some(iterator) => iterator.get_or_try_init(new).await.cloned(),
            None => new().await as RowResult<_>,
        }?;
        loop {
            let (_turn, is_done);
            _turn = self.threads.acquire().await;
            (is_done, scan) = snapshot.read(move |map| Ok((scan.step(&map)?, scan))).await?;
            if is_done {
                return Ok(scan);
            }
        }
    }
}
