//! The consumers of a store. Only those that have workers are in memory.

mod backlog;
mod parked;
mod workers;

use std::{
    collections::{BTreeMap, BTreeSet, btree_map::Entry},
    time::Duration,
};

use rootcast_store::{
    Error, ErrorKind, check_name,
    service::{ServiceCall, Transaction},
};
use rootcast_store_client::wire::encode;
use tokio::time::Instant;

use super::{catalogue::Catalogue, garbage::Garbage};
use crate::{
    config::parse_filter,
    limits::MAX_CONSUMERS,
    queries::{self, resolve_start},
    rows::{ConsumerRow, StreamKeys, read_row},
    wire::{ConsumerId, ConsumerOperation, Refusal, StartAt, StreamId, answer_of},
};
use backlog::{Backlog, add_unknown_gap};
use workers::Workers;

/// A leader whose timer is this late was itself stopped, and so blames no worker for its silence.
const PAUSE_THRESHOLD: Duration = Duration::from_secs(1);

/// Once consumers have written so much at the end of a transaction, the others wait for the next.
const STEP_BYTES: usize = 2 << 20;
/// The rows of so many consumers are written only at the end of a transaction. Any other is written with
/// its call too, so that it counts towards the transaction's size.
const MAX_UNSAVED: usize = 8;

/// A consumer's stream, and its name.
type ConsumerKey = (StreamId, String);

struct ActiveConsumer {
    backlog: Backlog,
    workers: Workers,
    wake_at: Option<Instant>,
}

pub(super) struct Consumers {
    /// For how long a worker may be silent.
    lease: Duration,
    active: BTreeMap<ConsumerKey, ActiveConsumer>,
    /// Those to advance when this transaction ends.
    awake: BTreeSet<ConsumerKey>,
    postponed: Vec<ConsumerKey>,
    timers: BTreeSet<(Instant, ConsumerKey)>,
}

impl Consumers {
    pub fn new(lease: Duration) -> Self {
        let (active, awake, postponed, timers) = Default::default();
        Self { lease, active, awake, postponed, timers }
    }

    pub fn worker_counts(&self) -> BTreeMap<ConsumerId, usize> {
        self.active.values().map(|it| (it.backlog.id(), it.workers.count())).collect()
    }

    fn keys_of(&self, stream: StreamId) -> Vec<ConsumerKey> {
        let from_first = self.active.range((stream, String::new())..).map(|(key, _)| key);
        from_first.take_while(|key| key.0 == stream).cloned().collect()
    }

    /// A stream has changed.
    pub fn wake(&mut self, stream: StreamId) {
        self.awake.extend(self.keys_of(stream));
    }

    /// Its workers repeat the calls that are dropped, and are then told.
    pub fn forget_stream(&mut self, stream: StreamId) {
        self.keys_of(stream).iter().for_each(|key| self.forget(key));
    }

    fn forget(&mut self, key: &ConsumerKey) {
        if let Some(wake_at) = self.active.remove(key).and_then(|it| it.wake_at) {
            self.timers.remove(&(wake_at, key.clone()));
        }
    }

    fn activate(
        &mut self,
        transaction: &Transaction<'_>,
        key: &ConsumerKey,
    ) -> Result<Option<&mut ActiveConsumer>, Error> {
        let consumer = match self.active.entry(key.clone()) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let Some(row) = read_row(transaction, &StreamKeys(key.0).consumer(&key.1))? else {
                    return Ok(None);
                };
                let backlog = Backlog::new(transaction, key.0, row)?;
                let workers = Workers::of_holders(&backlog, transaction.instant());
                entry.insert(ActiveConsumer { backlog, workers, wake_at: None })
            }
        };
        self.awake.insert(key.clone());
        Ok(Some(consumer))
    }

    pub fn decide(
        &mut self,
        transaction: &mut Transaction<'_>,
        call: ServiceCall,
        (key, operation): (ConsumerKey, ConsumerOperation),
        (catalogue, garbage): (&mut Catalogue, &mut Garbage),
    ) -> Result<(), Error> {
        let (stream, missing) = (key.0, || Refusal::no_consumer(&key.1).into_answer());
        let saves_now = self.awake.len() >= MAX_UNSAVED;
        let Some(ActiveConsumer { backlog, workers, .. }) = self.activate(transaction, &key)?
        else {
            let answer = match operation {
                ConsumerOperation::Open { start, filter } => {
                    answer_of(create(transaction, catalogue, &key, start, filter)?)
                }
                _ => missing(),
            };
            transaction.answer(call, answer);
            return Ok(());
        };
        let id = backlog.id();
        let answer = match operation {
            ConsumerOperation::Open { filter, .. } => {
                answer_of(backlog.check_filter(&key.1, filter).map(|()| id))
            }
            ConsumerOperation::Work(request) if request.consumer != id => missing(),
            ConsumerOperation::Work(request) => {
                workers.handle(transaction, call, request, backlog)?;
                if saves_now {
                    backlog.save(transaction, &key.1);
                }
                return Ok(());
            }
            ConsumerOperation::KeepAlive(worker) => {
                workers.note_alive(worker, transaction.instant());
                answer_of(Ok(()))
            }
            ConsumerOperation::RetryParked { after } => {
                answer_of(Ok(backlog.retry_parked(transaction, after)?))
            }
            ConsumerOperation::ListParked { after } => {
                transaction.answer_by_reading(call, move |state| {
                    queries::list_parked(state, stream, id, after)
                });
                return Ok(());
            }
            ConsumerOperation::Delete => {
                self.forget(&key);
                let keys = StreamKeys(stream);
                transaction.delete(&keys.consumer(&key.1));
                [keys.parked(id), keys.requeued(id)]
                    .iter()
                    .for_each(|prefix| garbage.add(transaction, prefix));
                catalogue.change(stream).into_iter().for_each(|stream| stream.head.consumers -= 1);
                answer_of(Ok(()))
            }
        };
        transaction.answer(call, answer);
        Ok(())
    }

    pub fn advance(
        &mut self,
        transaction: &mut Transaction<'_>,
        catalogue: &Catalogue,
    ) -> Result<Option<Instant>, Error> {
        let now = transaction.instant();
        if self.timers.first().is_some_and(|(at, _)| *at + PAUSE_THRESHOLD < now) {
            self.active.values_mut().for_each(|consumer| consumer.workers.renew_leases(now));
        }
        self.awake.extend(
            self.timers.iter().take_while(|(at, _)| *at <= now).map(|(_, key)| key.clone()),
        );
        let max_size = transaction.size() + STEP_BYTES;
        // Those that were left for this transaction come first.
        let mut keys = std::mem::take(&mut self.postponed);
        keys.iter().for_each(|key| _ = self.awake.remove(key));
        keys.extend(std::mem::take(&mut self.awake));
        for key in keys {
            let Some((consumer, stream)) = self.active.get_mut(&key).zip(catalogue.get(key.0))
            else {
                continue;
            };
            let ActiveConsumer { backlog, workers, wake_at } = consumer;
            if transaction.size() >= max_size {
                backlog.save(transaction, &key.1);
                self.postponed.push(key);
                continue;
            }
            wake_at.inspect(|at| _ = self.timers.remove(&(*at, key.clone())));
            *wake_at = workers.advance(transaction, backlog, &stream.head, self.lease)?;
            backlog.save(transaction, &key.1);
            match *wake_at {
                Some(at) => _ = self.timers.insert((at, key)),
                None => self.forget(&key),
            }
        }
        Ok(self.postponed.first().map(|_| now).or(self.timers.first().map(|(at, _)| *at)))
    }
}

fn create(
    transaction: &mut Transaction<'_>,
    catalogue: &mut Catalogue,
    (stream, name): &ConsumerKey,
    start: StartAt,
    filter: Option<String>,
) -> Result<Result<ConsumerId, Refusal>, Error> {
    if let Err(error) = check_name("consumer", name).and_then(|()| parse_filter(filter.as_deref()))
    {
        return Ok(Err(error.into()));
    } else if catalogue.consumer_count() >= MAX_CONSUMERS {
        return Ok(Err(Refusal(
            ErrorKind::Limit,
            format!("its store has {MAX_CONSUMERS} consumers, which is the limit"),
        )));
    }
    let Some(head) = catalogue.change(*stream).map(|it| &mut it.head) else {
        return Ok(Err(Refusal::deleted_stream()));
    };
    let (next, is_unsure) = resolve_start(transaction, *stream, head, start)?;
    let (id, epoch) = (transaction.random(), transaction.epoch());
    let mut row =
        ConsumerRow { id, filter, next, epoch, open: BTreeMap::new(), parked: 0, requeued: 0 };
    if is_unsure {
        add_unknown_gap(&mut row);
    }
    transaction.put(&StreamKeys(*stream).consumer(name), encode(&row));
    head.consumers += 1;
    Ok(Ok(id))
}
