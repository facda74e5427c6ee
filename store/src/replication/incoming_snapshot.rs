//! Gathers the parts of a snapshot in a new file. A part that is sent again is taken once.

use std::sync::{Arc, Mutex};

use crate::{
    ErrorKind,
    database::{SnapshotRow, StagedSnapshot},
    error::Result,
    lock,
    records::Applied,
    storage::Disk,
};

/// A new transfer replaces the one under way.
pub(super) struct IncomingSnapshot {
    disk: Disk,
    /// It is locked while a part is written, so only threads that may block wait for it.
    state: Arc<Mutex<IncomingState>>,
}

#[derive(Default)]
struct IncomingState {
    transfer: Option<Transfer>,
    has_warned: bool,
}

struct Transfer {
    id: u64,
    parts: u64,
    staged: StagedSnapshot,
}

impl IncomingSnapshot {
    pub fn new(disk: Disk) -> Self {
        Self { disk, state: Arc::default() }
    }

    /// `None` if `change` fails, which ends the transfer.
    async fn change<T: Send + 'static>(
        &self,
        change: impl FnOnce(&mut Option<Transfer>) -> Result<T> + Send + 'static,
    ) -> Option<T> {
        let state = self.state.clone();
        let change = move || {
            let state = &mut *lock(&state);
            let result = change(&mut state.transfer);
            if let Err(error) = &result {
                state.transfer = None;
                if !std::mem::replace(&mut state.has_warned, true) {
                    tracing::warn!("this replica cannot copy the store: {error}");
                }
            }
            result.ok()
        };
        self.disk.platform().blocking(change).await
    }

    /// Returns whether it takes a snapshot of about so many bytes.
    pub async fn begin(&self, id: u64, applied: Applied, bytes: u64) -> bool {
        let folder = self.disk.folder().clone();
        let begin = move |transfer: &mut Option<Transfer>| {
            *transfer = None;
            if !folder.room().fits_snapshot(bytes) {
                let why = format!(
                    "its disk has no room for {} MiB beside its present files",
                    bytes >> 20
                );
                return Err(ErrorKind::Full.because(why));
            }
            *transfer = Some(Transfer { id, parts: 0, staged: folder.stage(applied)? });
            Ok(())
        };
        self.change(begin).await.is_some()
    }

    /// Returns whether the transfer has this part now. Parts are numbered from 0.
    pub async fn add(&self, id: u64, part: u64, rows: Vec<SnapshotRow>) -> bool {
        let add = move |transfer: &mut Option<Transfer>| {
            let Some(transfer) = transfer.as_mut().filter(|it| it.id == id) else {
                return Ok(false);
            };
            if part == transfer.parts {
                transfer.staged.add(&rows)?;
                transfer.parts += 1;
            }
            Ok(part < transfer.parts)
        };
        self.change(add).await == Some(true)
    }

    /// The snapshot, if it is complete.
    pub async fn finish(&self, id: u64) -> Option<StagedSnapshot> {
        let finish = move |transfer: &mut Option<Transfer>| {
            let staged = transfer.take_if(|it| it.id == id).map(|it| it.staged);
            staged.map(|it| it.check_complete().map(|()| it)).transpose()
        };
        self.change(finish).await.flatten()
    }

    /// A leader that sends entries will not finish a snapshot, whose file may be large.
    pub async fn discard(&self) {
        if self.state.try_lock().is_ok_and(|state| state.transfer.is_some()) {
            let discard = |transfer: &mut Option<Transfer>| {
                *transfer = None;
                Ok(())
            };
            self.change(discard).await;
        }
    }
}
