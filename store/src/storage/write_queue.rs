//! The queue in front of a database's writer. All jobs that are due share one transaction and one sync.
//!
//! A job that nobody waits for is *deferred*, so that many of them change a page once. Appends to the
//! log may overtake deferred jobs. Otherwise jobs run in the order of their submission.

use std::time::Duration;

use tokio::{
    sync::{mpsc, oneshot},
    time::{Instant, timeout_at},
};

use crate::database::{Operation, StagedSnapshot};

const MAX_DEFERRAL: Duration = Duration::from_millis(50);

/// It is dropped if the writer has stopped.
pub(super) type Completion = Box<dyn FnOnce() + Send>;

pub(super) enum Job {
    /// With no completion, it is deferred.
    Operation(Operation, Option<Completion>),
    Install(Box<StagedSnapshot>, oneshot::Sender<()>),
}

pub(super) struct WriteQueue {
    submitted: mpsc::UnboundedReceiver<Job>,
    deferred: Vec<Job>,
    deferred_until: Instant,
}

impl WriteQueue {
    pub fn new(submitted: mpsc::UnboundedReceiver<Job>) -> Self {
        Self { submitted, deferred: Vec::new(), deferred_until: Instant::now() }
    }

    /// Waits until jobs are due. `None` means that no more can come.
    pub async fn next_due(&mut self) -> Option<Vec<Job>> {
        let mut due = Vec::new();
        while due.is_empty() {
            let mut next = match self.deferred.is_empty() {
                true => Some(self.submitted.recv().await?),
                false => {
                    timeout_at(self.deferred_until, self.submitted.recv()).await.ok().flatten()
                }
            };
            let is_overdue = next.is_none() || self.deferred_until <= Instant::now();
            if is_overdue {
                due.append(&mut self.deferred);
            }
            while let Some(job) = next {
                self.sort(job, &mut due);
                next = self.submitted.try_recv().ok();
            }
        }
        Some(due)
    }

    fn sort(&mut self, job: Job, due: &mut Vec<Job>) {
        match job {
            Job::Operation(_, None) => {
                if self.deferred.is_empty() {
                    self.deferred_until = Instant::now() + MAX_DEFERRAL;
                }
                self.deferred.push(job);
            }
            Job::Operation(Operation::Append(_), _) => due.push(job),
            _ => due.extend(self.deferred.drain(..).chain([job])),
        }
    }
}
