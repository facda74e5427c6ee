//! A database whose writer runs as a task, and whose readers run on threads that may block.

use std::{
    sync::{
        Arc,
        atomic::{
            AtomicU64, AtomicUsize,
            Ordering::{Relaxed, SeqCst},
        },
    },
    time::Duration,
};

use tokio::{
    sync::{mpsc, oneshot, watch},
    time::sleep,
};
use tokio_util::sync::CancellationToken;

use super::write_queue::{Job, WriteQueue};
use crate::{
    database::{Database, Folder, Operation, Readers, StagedSnapshot, View},
    error::{Error, ErrorKind, Result},
    platform::Platform,
    records::Entry,
};

/// How often a write is tried again while the disk is full.
const FULL_DISK_PAUSE: Duration = Duration::from_millis(500);

/// A handle on a database whose writer runs.
#[derive(Clone)]
pub(crate) struct Disk {
    /// A leader has one change open, a follower one request, and the state machine bounds what it defers.
    jobs: mpsc::UnboundedSender<Job>,
    readers: Readers,
    shared: Arc<DiskStatus>,
}

struct DiskStatus {
    folder: Folder,
    /// The version that the state has once all jobs have run.
    version: watch::Sender<u64>,
    open_jobs: AtomicUsize,
    /// The index of the last entry that is synced.
    last_synced: watch::Sender<Option<u64>>,
    log_bytes: AtomicU64,
    failure: watch::Sender<Option<Error>>,
    closing: CancellationToken,
}

fn stopped() -> Error {
    ErrorKind::ShutDown.because("the replica has stopped")
}

impl Disk {
    /// The future is the writer. It returns the database after [`close`](Self::close), or a failure.
    pub fn new(database: Database) -> (Self, impl Future<Output = Database> + Send) {
        let (jobs, queue) = mpsc::unbounded_channel();
        let shared = Arc::new(DiskStatus {
            folder: database.folder().clone(),
            version: watch::Sender::new(database.applied().version),
            open_jobs: AtomicUsize::new(0),
            last_synced: watch::Sender::new(database.log().last.map(|id| id.index)),
            log_bytes: database.log().bytes.into(),
            failure: watch::Sender::default(),
            closing: CancellationToken::new(),
        });
        let disk = Self { jobs, readers: database.readers(), shared: shared.clone() };
        (disk, write_all(database, WriteQueue::new(queue), shared))
    }

    pub fn folder(&self) -> &Folder {
        &self.shared.folder
    }

    pub fn platform(&self) -> &Arc<dyn Platform> {
        self.folder().platform()
    }

    pub fn version(&self) -> u64 {
        *self.shared.version.borrow()
    }

    pub fn versions(&self) -> watch::Receiver<u64> {
        self.shared.version.subscribe()
    }

    pub fn log_bytes(&self) -> u64 {
        self.shared.log_bytes.load(Relaxed)
    }

    fn queue(&self, job: Job) {
        self.shared.open_jobs.fetch_add(1, SeqCst);
        self.jobs.send(job).ok();
    }

    pub fn submit(&self, operation: Operation, done: impl FnOnce() + Send + 'static) {
        self.queue(Job::Operation(operation, Some(Box::new(done))));
    }

    /// For an operation that a crash may lose.
    pub fn defer(&self, operation: Operation) {
        self.queue(Job::Operation(operation, None));
    }

    pub async fn execute(&self, operation: Operation) -> Result<()> {
        let (sender, result) = oneshot::channel();
        self.submit(operation, || _ = sender.send(()));
        result.await.map_err(|_| stopped())
    }

    /// Defers applying these entries, and returns which of them take effect.
    pub fn apply(&self, entries: Vec<Entry>) -> Vec<bool> {
        let mut version = self.version();
        let effects = entries.iter().map(|entry| entry.advance(&mut version)).collect();
        self.defer(Operation::Apply(entries));
        self.shared.set_version(version);
        effects
    }

    /// Waits until the log is synced up to this index.
    pub async fn synced(&self, index: u64) {
        self.shared.last_synced.subscribe().wait_for(|last| *last >= Some(index)).await.ok();
    }

    /// Waits until all earlier operations have run.
    pub async fn flush(&self) -> Result<()> {
        match self.shared.open_jobs.load(SeqCst) {
            0 => Ok(()),
            _ => self.execute(Operation::Apply(Vec::new())).await,
        }
    }

    pub async fn install(&self, snapshot: Box<StagedSnapshot>) -> Result<()> {
        let (sender, result) = oneshot::channel();
        self.queue(Job::Install(snapshot, sender));
        result.await.map_err(|_| stopped())
    }

    /// As [`read`](Self::read), on a view that has every entry that was applied before.
    pub async fn read_applied<T: Send + 'static>(
        &self,
        work: impl FnOnce(View) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.flush().await?;
        self.read(work).await
    }

    /// Runs `work` on a new view, which may lack deferred operations. If it fails, so does the replica.
    pub async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(View) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let readers = self.readers.clone();
        let result = self.platform().blocking(move || work(readers.view()?)).await;
        result.inspect_err(|error| self.fail(error))
    }

    /// Stops the replica, because its files cannot be relied on.
    pub fn fail(&self, cause: &Error) {
        self.shared.fail(cause);
    }

    pub fn failure(&self) -> Option<Error> {
        self.shared.failure.borrow().clone()
    }

    /// Waits until the writer stops for a failure.
    pub async fn failed(&self) {
        self.shared.failure.subscribe().wait_for(Option::is_some).await.ok();
    }

    pub fn close(&self) {
        self.shared.closing.cancel();
    }
}

impl DiskStatus {
    fn fail(&self, cause: &Error) {
        if !self.closing.is_cancelled() {
            self.failure.send_replace(Some(cause.clone()));
            self.closing.cancel();
        }
    }

    fn set_version(&self, version: u64) {
        self.version.send_if_modified(|old| std::mem::replace(old, version) != version);
    }

    fn note_done(&self, jobs: usize, database: &Database) {
        self.open_jobs.fetch_sub(jobs, SeqCst);
        self.last_synced.send_replace(database.log().last.map(|id| id.index));
        self.log_bytes.store(database.log().bytes, Relaxed);
    }
}

async fn write_all(
    mut database: Database,
    mut queue: WriteQueue,
    shared: Arc<DiskStatus>,
) -> Database {
    let (platform, mut jobs) = (shared.folder.platform().clone(), Vec::new());
    let mut failures = 0;
    while !shared.closing.is_cancelled() {
        if jobs.is_empty() {
            let Some(Some(due)) = shared.closing.run_until_cancelled(queue.next_due()).await else {
                break;
            };
            jobs = due;
        }
        if let Some(delay) = platform.disk_delay() {
            delay.await;
        }
        let status = shared.clone();
        let write = move || {
            let result = write_first(&mut database, &mut jobs, &status);
            (database, jobs, result)
        };
        let result;
        (database, jobs, result) = platform.blocking(write).await;
        match result {
            Ok(()) => failures = 0,
            Err(error) if error.kind() == ErrorKind::Full => {
                failures += 1;
                if failures == 2 {
                    tracing::warn!(
                        "the disk is full; this replica acknowledges nothing until there is room"
                    );
                }
                if failures >= 2 {
                    shared.closing.run_until_cancelled(sleep(FULL_DISK_PAUSE)).await;
                }
            }
            Err(error) => shared.fail(&error),
        }
    }
    database
}

/// Runs the first job if it installs a snapshot, and otherwise all operations before the next that
/// does. Operations that fail stay in `jobs`.
fn write_first(database: &mut Database, jobs: &mut Vec<Job>, status: &DiskStatus) -> Result<()> {
    let operations = jobs.iter().map_while(|job| match job {
        Job::Operation(operation, _) => Some(operation),
        Job::Install(..) => None,
    });
    if operations.clone().next().is_none() {
        let Job::Install(snapshot, done) = jobs.remove(0) else { return Ok(()) };
        // It cannot be tried again, so a full disk is a failure like any other.
        database.install(*snapshot).inspect_err(|error| status.fail(error))?;
        status.note_done(1, database);
        status.set_version(database.applied().version);
        done.send(()).ok();
        return Ok(());
    }
    let count = operations.clone().count();
    while let Err(error) = database.execute(operations.clone()) {
        if error.kind() != ErrorKind::Full || !database.make_room() {
            return Err(error);
        }
    }
    status.note_done(count, database);
    for job in jobs.drain(..count) {
        if let Job::Operation(_, Some(done)) = job {
            done();
        }
    }
    Ok(())
}
