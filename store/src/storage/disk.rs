//! The queue in front of a database's writer. Operations run in the order of their submission, and
//! all that are waiting share one transaction and one sync.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use tokio::{
    sync::{mpsc, oneshot, watch},
    time::sleep,
};
use tokio_util::sync::CancellationToken;

use crate::{
    database::{Database, Folder, Operation, Readers, StagedSnapshot, View},
    error::{Error, ErrorKind, Result},
    platform::Platform,
};

/// How often a write is tried again while the disk is full.
const FULL_DISK_PAUSE: Duration = Duration::from_millis(500);

/// Is told which of the applied entries took effect. It is dropped if the writer has stopped.
type Completion = Box<dyn FnOnce(Vec<bool>) + Send>;

enum Job {
    Operation(Operation, Completion),
    Install(Box<StagedSnapshot>, oneshot::Sender<()>),
}

/// A handle on a database whose writer runs.
#[derive(Clone)]
pub(crate) struct Disk {
    /// Raft bounds what is waiting: a leader has one change open, and a follower one request.
    jobs: mpsc::UnboundedSender<Job>,
    readers: Readers,
    shared: Arc<DiskStatus>,
}

struct DiskStatus {
    folder: Folder,
    /// The version of the applied state.
    version: watch::Sender<u64>,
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
            log_bytes: database.log().bytes.into(),
            failure: watch::Sender::default(),
            closing: CancellationToken::new(),
        });
        let disk = Self { jobs, readers: database.readers(), shared: shared.clone() };
        (disk, write_all(database, queue, shared))
    }

    pub fn folder(&self) -> &Folder {
        &self.shared.folder
    }

    pub fn platform(&self) -> &Arc<dyn Platform> {
        self.folder().platform()
    }

    pub fn versions(&self) -> watch::Receiver<u64> {
        self.shared.version.subscribe()
    }

    pub fn log_bytes(&self) -> u64 {
        self.shared.log_bytes.load(Relaxed)
    }

    pub fn submit(&self, operation: Operation, done: impl FnOnce(Vec<bool>) + Send + 'static) {
        self.jobs.send(Job::Operation(operation, Box::new(done))).ok();
    }

    pub async fn execute(&self, operation: Operation) -> Result<Vec<bool>> {
        let (sender, result) = oneshot::channel();
        self.submit(operation, |effects| drop(sender.send(effects)));
        result.await.map_err(|_| stopped())
    }

    pub async fn install(&self, snapshot: Box<StagedSnapshot>) -> Result<()> {
        let (sender, result) = oneshot::channel();
        self.jobs.send(Job::Install(snapshot, sender)).ok();
        result.await.map_err(|_| stopped())
    }

    /// Runs `work` on a new view. If it fails, so does the replica.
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

    fn follow(&self, database: &Database) {
        let version = database.applied().version;
        self.version.send_if_modified(|old| std::mem::replace(old, version) != version);
        self.log_bytes.store(database.log().bytes, Relaxed);
    }
}

async fn write_all(
    mut database: Database,
    mut queue: mpsc::UnboundedReceiver<Job>,
    shared: Arc<DiskStatus>,
) -> Database {
    let (platform, mut jobs) = (shared.folder.platform().clone(), Vec::new());
    let mut failures = 0;
    while !shared.closing.is_cancelled() {
        if jobs.is_empty() {
            let received =
                shared.closing.run_until_cancelled(queue.recv_many(&mut jobs, usize::MAX));
            if received.await.unwrap_or(0) == 0 {
                break;
            }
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
        status.follow(database);
        done.send(()).ok();
        return Ok(());
    }
    let effects = database.execute(operations).inspect_err(|error| {
        if error.kind() == ErrorKind::Full {
            database.make_room();
        }
    })?;
    status.follow(database);
    for (job, effects) in jobs.drain(..effects.len()).zip(effects) {
        if let Job::Operation(_, done) = job {
            done(effects);
        }
    }
    Ok(())
}
