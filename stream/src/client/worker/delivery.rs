//! What a worker's application is given: jobs and gaps, which it holds until it reports on them.

use std::{fmt, future::IntoFuture, ops::Deref, sync::Arc};

use futures_util::future::BoxFuture;
use rootcast::Gap;
use rootcast_store::{Error, ErrorKind};
use tokio::sync::watch;

use super::{
    SharedWorker,
    state::{Fetched, Ticket},
};
use crate::{
    client::{StoredMessage, StreamEvent},
    wire::JobReport,
};

/// One item of a [`Worker`](super::Worker).
#[derive(Debug)]
#[non_exhaustive]
pub enum WorkerEvent {
    /// A message to work on.
    Job(Job),
    /// The consumer has missed messages here. Only one of its workers is told.
    Gap(HeldGap),
}

impl WorkerEvent {
    pub(super) fn new(fetched: Fetched, shared: Arc<SharedWorker>) -> Self {
        let Fetched { ticket, event, is_redelivered } = fetched;
        let delivery = Delivery { ticket, shared: Some(shared) };
        match event {
            StreamEvent::Gap(gap) => Self::Gap(HeldGap { gap, delivery }),
            StreamEvent::Message(message) => Self::Job(Job { message, is_redelivered, delivery }),
        }
    }
}

struct Delivery {
    ticket: Ticket,
    /// `None` once it is reported.
    shared: Option<Arc<SharedWorker>>,
}

impl Delivery {
    fn report(&mut self, report: JobReport) -> Confirmation {
        let reported = |shared: Arc<SharedWorker>| {
            let number = shared.change(|state| state.report(self.ticket, report))?;
            Some(OpenReport { number, _awaited: shared.confirmations.subscribe(), shared })
        };
        Confirmation(self.shared.take().and_then(reported))
    }
}

/// A message that a worker holds. It dereferences to the [`StoredMessage`]. Dropping it, as a panic does,
/// counts as a [failure](Self::retry).
#[must_use = "a job that is dropped has failed"]
pub struct Job {
    message: StoredMessage,
    is_redelivered: bool,
    delivery: Delivery,
}

impl Job {
    /// Whether a worker had it before, and may have acted on it.
    pub fn is_redelivered(&self) -> bool {
        self.is_redelivered
    }

    /// How often it has failed so far.
    pub fn failures(&self) -> u8 {
        self.delivery.ticket.failures
    }

    /// The work is done. The store is told at once, whether or not the result is awaited.
    pub fn confirm(mut self) -> Confirmation {
        self.delivery.report(JobReport::Done)
    }

    /// The work has failed. The message is delivered again after a pause that doubles from a second to a
    /// minute, and is parked at its eighth failure. With one worker, later messages wait for it.
    pub fn retry(self) {}

    /// Gives the message back without having failed at it. It is delivered again at once.
    pub fn hand_back(mut self) {
        self.delivery.report(JobReport::Returned);
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        self.delivery.report(JobReport::Failed(self.delivery.ticket.failures));
    }
}

impl Deref for Job {
    type Target = StoredMessage;

    fn deref(&self) -> &StoredMessage {
        &self.message
    }
}

/// A gap that a worker holds. It dereferences to the [`Gap`]. Dropping it confirms it, unless the thread
/// is panicking. If the worker is lost before that, another is told.
pub struct HeldGap {
    gap: Gap,
    delivery: Delivery,
}

impl HeldGap {
    /// As dropping it, with a result that can be awaited.
    pub fn confirm(mut self) -> Confirmation {
        self.delivery.report(JobReport::Done)
    }

    /// It has not been acted on, and is delivered again at once.
    pub fn hand_back(mut self) {
        self.delivery.report(JobReport::Returned);
    }
}

impl Drop for HeldGap {
    fn drop(&mut self) {
        let report = if std::thread::panicking() { JobReport::Returned } else { JobReport::Done };
        self.delivery.report(report);
    }
}

impl Deref for HeldGap {
    type Target = Gap;

    fn deref(&self) -> &Gap {
        &self.gap
    }
}

/// Awaiting it is optional. It completes once a majority has synced the confirmation, after which the
/// message is never delivered again. It waits while the store has no leader, also after its worker has
/// stopped.
pub struct Confirmation(Option<OpenReport>);

struct OpenReport {
    number: (u64, u64),
    shared: Arc<SharedWorker>,
    _awaited: watch::Receiver<()>,
}

impl IntoFuture for Confirmation {
    type Output = Result<(), Error>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            let too_late = || {
                ErrorKind::Conflict.because(
                    "the job was given back when its worker stopped, or its store was restored",
                )
            };
            let report = self.0.ok_or_else(too_late)?;
            report
                .shared
                .until(|state| state.is_acknowledged(report.number))
                .await?
                .then_some(())
                .ok_or_else(too_late)
        })
    }
}

impl fmt::Debug for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Job")
            .field("message", &self.message)
            .field("is_redelivered", &self.is_redelivered)
            .finish()
    }
}

impl fmt::Debug for HeldGap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.gap.fmt(f)
    }
}

impl fmt::Debug for Confirmation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Confirmation").finish_non_exhaustive()
    }
}
