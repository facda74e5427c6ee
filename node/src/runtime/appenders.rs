//! The tasks that take the engine's batches to their stores, one task for each outbox.

use std::{
    collections::HashMap, convert::Infallible, future::poll_fn, pin::pin, sync::Arc, task::Poll,
};

use bytes::Bytes;
use rootcast_clock::{Instant, sleep, timeout_at};
use rootcast_engine::{AppendBatch, Incarnation, StoreOutcome, StoreRef, StreamFailure};
use rootcast_store_client::{
    Call, Network, StoreClient, TransferProgress,
    append::{
        APPEND, AppendHeader, AppendOutcome, COPY_OVERHEAD, MAX_MESSAGES, MAX_STORED_BYTES,
        OutcomeRun, REPEAT_WINDOW, STREAM_SERVICE,
    },
    wire::{CallId, MAX_MESSAGE, MAX_NAME, StoreId, decode, encode},
};
use tokio::sync::mpsc;

use super::state::SharedNode;
use crate::net::Tasks;

const _: () = assert!(AppendBatch::MAX_MESSAGES <= MAX_MESSAGES);
// With room for streams that the store has, and this node has yet to learn of.
const _: () = assert!(AppendBatch::MAX_STORED_BYTES * 2 <= MAX_STORED_BYTES);
const _: () = assert!(AppendBatch::COPY_OVERHEAD >= COPY_OVERHEAD);
/// The longest append, which leaves room for the call's header.
const MAX_BODY: usize = MAX_MESSAGE - 1024;

pub(crate) struct Appenders {
    shared: Arc<SharedNode>,
    network: Arc<dyn Network>,
    incarnation: Incarnation,
    /// The engine gives a store's next batch only after the answer to the last.
    by_store: HashMap<StoreRef, mpsc::UnboundedSender<AppendBatch>>,
}

struct Appender {
    shared: Arc<SharedNode>,
    network: Arc<dyn Network>,
    incarnation: Incarnation,
    client: StoreClient,
}

impl Appenders {
    pub(crate) fn new(
        shared: Arc<SharedNode>,
        network: Arc<dyn Network>,
        incarnation: Incarnation,
    ) -> Self {
        Self { shared, network, incarnation, by_store: HashMap::new() }
    }

    pub(super) fn append(&mut self, batch: AppendBatch, tasks: &Tasks) {
        let sender = self.by_store.entry(batch.store.clone()).or_insert_with_key(|store| {
            let (shared, network) = (self.shared.clone(), self.network.clone());
            let id = StoreId(u128::from_be_bytes(store.id));
            let client = StoreClient::new(network.clone(), &store.name, id);
            let appender = Appender { shared, network, incarnation: self.incarnation, client };
            let (sender, batches) = mpsc::unbounded_channel();
            tasks.spawn(appender.run(batches));
            sender
        });
        // It fails only when the node has stopped.
        sender.send(batch).ok();
    }

    /// Ends a store's task, which has no batch.
    pub(super) fn close(&mut self, store: &StoreRef) {
        self.by_store.remove(store);
    }
}

impl Appender {
    async fn run(self, mut batches: mpsc::UnboundedReceiver<AppendBatch>) {
        while let Some(AppendBatch { store, number, missed, records }) = batches.recv().await {
            let (batch, progress) = ((&store, number), TransferProgress::default());
            let call = self.call(number, missed, records);
            let outcomes = tokio::select! {
                biased;
                outcomes = self.outcomes(&call, &progress) => outcomes,
                never = self.report_progress(batch, &progress) => match never {},
            };
            let outcomes = outcomes.inspect_err(|reason| {
                tracing::warn!("gave up on appending to the store {:?}: {reason}", store.name);
            });
            let outcomes = outcomes.as_deref().ok();
            self.shared.lock().input(|it, now| it.handle_append_answer(now, batch, outcomes));
        }
    }

    fn call(&self, number: u64, missed: Vec<(String, Option<u64>)>, records: Vec<Bytes>) -> Call {
        let (publisher, incarnation) = (self.shared.me.id, self.incarnation);
        let header = encode(&(APPEND, AppendHeader { publisher, incarnation, missed }));
        // Both parts are random. A store then keeps one answer for this node, whose batch numbers
        // go on rising from one outbox to the next.
        let caller = publisher.bits() ^ u128::from(incarnation.0);
        let body = [header].into_iter().chain(records).collect();
        Call { service: STREAM_SERVICE, id: Some(CallId { caller, number }), body }
    }

    async fn outcomes(
        &self,
        call: &Call,
        progress: &TransferProgress,
    ) -> Result<Vec<(u32, StoreOutcome)>, String> {
        let size: usize = call.body.iter().map(Bytes::len).sum();
        if size > MAX_BODY {
            return Err(format!("a message takes {size} bytes, and the limit is {MAX_BODY}"));
        }
        let deadline = Instant::now() + REPEAT_WINDOW;
        let mut calling = pin!(self.client.call(call, progress));
        // After the machine has slept, the client's timers may fire before this one does.
        let calling = poll_fn(|cx| match Instant::now() < deadline {
            true => calling.as_mut().poll(cx),
            false => Poll::Pending,
        });
        let answer = timeout_at(deadline, calling).await;
        let answer = answer.map_err(|_| format!("it did not answer for {REPEAT_WINDOW:?}"))?;
        let body = answer.map_err(|error| error.to_string())?.body;
        let (runs, _) = decode::<Vec<OutcomeRun>>(&body).ok_or("its answer cannot be read")?;
        Ok(runs.into_iter().map(|run| (run.count, store_outcome(run.outcome))).collect())
    }

    async fn report_progress(
        &self,
        batch: (&StoreRef, u64),
        progress: &TransferProgress,
    ) -> Infallible {
        let (timing, mut reported) = (self.network.timing(), 0);
        loop {
            sleep((timing.heartbeat * 2).min(timing.stall_timeout / 4)).await;
            if std::mem::replace(&mut reported, progress.bytes()) != reported {
                self.shared.lock().input(|engine, now| engine.note_append_progress(now, batch));
            }
        }
    }
}

fn store_outcome(outcome: AppendOutcome) -> StoreOutcome {
    let name = |stream: String| stream[..stream.floor_char_boundary(MAX_NAME)].into();
    match outcome {
        AppendOutcome::Stored => StoreOutcome::Stored,
        AppendOutcome::Repeat => StoreOutcome::Repeat,
        AppendOutcome::NoStream => StoreOutcome::NoStream,
        AppendOutcome::KeyReused(it) => StoreOutcome::Failed(StreamFailure::KeyReused(name(it))),
        AppendOutcome::StoreFull(it) => StoreOutcome::Failed(StreamFailure::StoreFull(name(it))),
        AppendOutcome::TooManyCopies(it) => {
            StoreOutcome::Failed(StreamFailure::TooManyCopies(name(it)))
        }
    }
}
