//! A client's commands as a worker of a consumer: it fetches jobs, and settles each by its ticket.

use std::{collections::BTreeSet, time::Duration};

use futures_util::{FutureExt, future::try_join_all};
use rootcast::Gap;
use rootcast_clock::{Instant, timeout, timeout_at};
use rootcast_store::{ErrorKind, check_name};
use rootcast_stream::{ConsumerOptions, Start, StoredMessage, WorkerEvent};

use super::{
    leases::{JobBatch, JobTicket, LeasedJob},
    streams::{MAX_ANSWER_BYTES, StreamSession},
    workers::{ClientWorker, WorkerParams},
};
use crate::{ClientError, access::StreamAction};

/// A store says nothing while it has no job, so even a fetch that will not wait must give it time.
const MIN_WAIT: Duration = Duration::from_millis(250);
/// Once a fetch has a job, it waits this long for each further one, and this long for all of them.
const MAX_PAUSE: Duration = Duration::from_millis(50);
const MAX_GATHERING: Duration = Duration::from_millis(250);

type Result<T> = std::result::Result<T, ClientError>;

pub(crate) struct FetchRequest {
    pub stream: String,
    pub consumer: String,
    /// Where the consumer begins if it is new.
    pub start: Start,
    pub filter: Option<String>,
    /// The most jobs, at least 1.
    pub limit: usize,
    /// How long to wait for the first.
    pub wait: Duration,
    pub lease: Duration,
}

pub(crate) enum FetchedEvent {
    Job { message: StoredMessage, ticket: JobTicket, is_redelivered: bool, failures: u8 },
    Gap(Gap, JobTicket),
}

impl StreamSession {
    /// No events means that no job came in time. A call that is cancelled gives its jobs back.
    pub async fn fetch(&self, request: FetchRequest) -> Result<Vec<FetchedEvent>> {
        let context = self.session.context();
        self.check_name(StreamAction::Consume, &request.stream)?;
        check_name("consumer", &request.consumer)?;
        context.leases.check_room()?;
        let (worker, mut ready) = context.shutdown.interrupt(self.worker_for(&request)).await??;
        let mut batch = JobBatch::new(worker)?;
        if ready.is_none() {
            let first = timeout(request.wait.max(MIN_WAIT), batch.worker.worker.next());
            ready = context.shutdown.interrupt(first).await?.ok().transpose()?;
        }

        let (mut events, deadline) = (Vec::new(), Instant::now() + MAX_GATHERING);
        while let Some(event) = ready {
            match event {
                WorkerEvent::Job(job) => events.push(FetchedEvent::Job {
                    message: StoredMessage::clone(&job),
                    is_redelivered: job.is_redelivered(),
                    failures: job.failures(),
                    ticket: batch.add(LeasedJob::Message(job)),
                }),
                WorkerEvent::Gap(gap) => {
                    events
                        .push(FetchedEvent::Gap(Gap::clone(&gap), batch.add(LeasedJob::Gap(gap))));
                }
                _ => {}
            }
            if events.len() >= request.limit || batch.bytes() >= MAX_ANSWER_BYTES {
                break;
            }
            let next = batch.worker.worker.next();
            ready = timeout_at(deadline.min(Instant::now() + MAX_PAUSE), next)
                .await
                .ok()
                .transpose()?;
        }
        context.leases.grant(batch, self.session.rights().clone(), request.lease);
        Ok(events)
    }

    /// An idle worker, with an event that it had ready, or else a new one.
    async fn worker_for(
        &self,
        request: &FetchRequest,
    ) -> Result<(ClientWorker, Option<WorkerEvent>)> {
        let FetchRequest { stream, consumer, start, filter, limit, .. } = request;
        let params = WorkerParams { filter: filter.clone(), max_prefetch: limit - 1 };
        let options = ConsumerOptions::new().start(*start).max_prefetch(params.max_prefetch);
        let options = filter.iter().fold(options, ConsumerOptions::filter);
        options.check().map_err(ClientError::BadFilter)?;

        if let Some(mut idle) = self.session.context().leases.idle.take(stream, consumer) {
            // One that has failed is of a stream or a consumer that was deleted, and may exist anew.
            if idle.params == params
                && self.check_patterns(&idle.stream).is_ok()
                && let Ok(ready) = idle.worker.next().now_or_never().transpose()
            {
                return Ok((idle, ready));
            }
            // While the store counts it, its successor could overtake a job that waits for a retry.
            let _ = idle.worker.close().await;
        }
        let stream = self.open_for_messages(StreamAction::Consume, stream).await?;
        let _permit = self.session.reserve_patterns(1)?;
        let worker = stream.consume(consumer, options).await?;
        Ok((ClientWorker { worker, stream, consumer: consumer.clone(), params, _permit }, None))
    }

    /// Returns once a majority of the store has synced the confirmations. It may be repeated.
    pub async fn confirm(&self, tickets: &BTreeSet<JobTicket>) -> Result<()> {
        let outcomes = self.session.context().leases.confirm(tickets, self.session.rights())?;
        let late = || Err(ErrorKind::Timeout.because("the store did not answer in time"));
        let outcome =
            timeout(self.timeout, try_join_all(outcomes)).await.unwrap_or_else(|_| late());
        outcome.map(drop).map_err(ClientError::after_changing)
    }

    /// The jobs are delivered again after a pause, or parked.
    pub fn fail(&self, tickets: &BTreeSet<JobTicket>) -> Result<()> {
        self.session.context().leases.settle(tickets, self.session.rights(), LeasedJob::retry)
    }

    /// The jobs are delivered again at once, and have not failed.
    pub fn hand_back(&self, tickets: &BTreeSet<JobTicket>) -> Result<()> {
        self.session.context().leases.settle(tickets, self.session.rights(), LeasedJob::hand_back)
    }

    /// Begins the leases of these jobs anew.
    pub fn renew(&self, tickets: &BTreeSet<JobTicket>) -> Result<()> {
        self.session.context().leases.renew(tickets, self.session.rights())
    }
}
