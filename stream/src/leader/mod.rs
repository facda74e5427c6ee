//! The stream service on the leader: it routes each call, and ends each transaction.

mod append;
mod catalogue;
mod consumers;
mod followers;
mod garbage;
mod keys;
mod trim;

use std::time::Duration;

use futures_util::{FutureExt, future::BoxFuture};
use rootcast::{Node, internal};
use rootcast_store::{
    Error,
    service::{ServiceCall, ServiceLeader, Transaction},
};
use rootcast_store_client::wire::decode;
use tokio::time::Instant;

use crate::{
    config::{StoredConfig, invalid},
    queries::{self, ReportContext},
    wire::{Definition, Refusal, StreamCall, StreamId, StreamOperation, answer_of},
};
use catalogue::Catalogue;
use consumers::Consumers;
use followers::Followers;
use garbage::Garbage;
use keys::KeyExpiry;

/// Waits until a stream is in force, given a version of the definitions that has it.
type AwaitInForce = Box<dyn Fn(u64, StreamId) -> BoxFuture<'static, ()> + Send>;

/// The longest wait for a stored time, in case the wall clock is set meanwhile.
const MAX_TIMER: Duration = Duration::from_secs(600);

pub(crate) struct StreamLeader {
    node: Node,
    in_force: AwaitInForce,
    catalogue: Catalogue,
    consumers: Consumers,
    followers: Followers,
    key_expiry: KeyExpiry,
    garbage: Garbage,
}

/// When the store's time will reach `time`.
fn instant_of(transaction: &Transaction<'_>, time: u64) -> Instant {
    transaction.instant()
        + Duration::from_millis(time.saturating_sub(transaction.time())).min(MAX_TIMER)
}

impl StreamLeader {
    pub fn load(
        transaction: &mut Transaction<'_>,
        node: Node,
        in_force: AwaitInForce,
    ) -> Result<Self, Error> {
        Ok(Self {
            catalogue: Catalogue::load(transaction)?,
            consumers: Consumers::new(internal::store_network(&node).timing().stall_timeout),
            followers: Followers::default(),
            key_expiry: KeyExpiry::load(transaction),
            garbage: Garbage::load(transaction),
            node,
            in_force,
        })
    }

    fn create(
        &mut self,
        transaction: &mut Transaction<'_>,
        name: String,
        config: StoredConfig,
    ) -> Result<Definition, Refusal> {
        config
            .patterns
            .iter()
            .try_for_each(|it| internal::check_pattern(&self.node, it))
            .map_err(invalid)?;
        self.catalogue.create(transaction, name, config)
    }

    fn report_context(&self, transaction: &mut Transaction<'_>) -> Result<ReportContext, Error> {
        Ok(ReportContext {
            workers: self.consumers.worker_counts(),
            outages: transaction.outages()?,
        })
    }

    fn decide_on_stream(
        &mut self,
        transaction: &mut Transaction<'_>,
        call: ServiceCall,
        (id, operation): (StreamId, StreamOperation),
    ) -> Result<(), Error> {
        let Some(stream) = self.catalogue.get(id) else {
            transaction.answer(call, Refusal::deleted_stream().into_answer());
            return Ok(());
        };
        match operation {
            StreamOperation::AwaitInForce => {
                let in_force = (self.in_force)(self.catalogue.version(), id);
                transaction.answer_later(call, in_force.map(|()| answer_of(Ok(()))));
            }
            StreamOperation::Info => {
                let (definition, context) =
                    (stream.definition.clone(), self.report_context(transaction)?);
                transaction.answer_by_reading(call, move |state| {
                    queries::info(state, definition, &context)
                });
            }
            StreamOperation::Delete => {
                self.catalogue.delete(transaction, id, &mut self.garbage);
                self.consumers.forget_stream(id);
                self.followers.wake(transaction, id);
                transaction.answer(call, answer_of(Ok(())));
            }
            StreamOperation::Read(request) => {
                self.followers.read(transaction, call, stream, request)
            }
            StreamOperation::Consumer(name, operation) => {
                let (catalogue, garbage) = (&mut self.catalogue, &mut self.garbage);
                self.consumers.decide(
                    transaction,
                    call,
                    ((id, name), operation),
                    (catalogue, garbage),
                )?;
            }
        }
        Ok(())
    }
}

impl ServiceLeader for StreamLeader {
    fn decide(
        &mut self,
        transaction: &mut Transaction<'_>,
        call: ServiceCall,
    ) -> Result<(), Error> {
        match decode(call.body()) {
            None => call.refuse("the call is malformed, or of a newer release"),
            Some((StreamCall::Append(header), messages)) => {
                let streams = (&mut self.catalogue, &mut self.key_expiry);
                append::append(transaction, call, (&header, &messages), streams)?;
            }
            Some((StreamCall::Create(name, config), _)) => {
                let answer = answer_of(self.create(transaction, name, config));
                transaction.answer(call, answer);
            }
            Some((StreamCall::Find(name), _)) => {
                let definition = self.catalogue.named(&name).map(|stream| &stream.definition);
                transaction.answer(call, answer_of(Ok(definition)));
            }
            Some((StreamCall::List { after }, _)) => {
                let context = self.report_context(transaction)?;
                transaction
                    .answer_by_reading(call, move |state| queries::list(state, &after, &context));
            }
            Some((StreamCall::Stream(id, operation), _)) => {
                self.decide_on_stream(transaction, call, (id, operation))?
            }
        }
        Ok(())
    }

    fn advance(&mut self, transaction: &mut Transaction<'_>) -> Result<Option<Instant>, Error> {
        for stream in self.catalogue.trim_and_save(transaction)? {
            self.followers.wake(transaction, stream);
            self.consumers.wake(stream);
        }
        let deadlines = [
            self.catalogue.next_trim().map(|time| instant_of(transaction, time)),
            self.followers.advance(transaction),
            self.consumers.advance(transaction, &self.catalogue)?,
            self.key_expiry.advance(transaction)?.map(|time| instant_of(transaction, time)),
            self.garbage.advance(transaction)?,
        ];
        Ok(deadlines.into_iter().flatten().min())
    }
}
