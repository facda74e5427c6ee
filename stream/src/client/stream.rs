//! The handle of one stream.

use rootcast_store::Error;

use super::{
    ConsumerOptions, ReadOptions, Reader, StoredMessage, StreamEvent, StreamInfo, Worker,
    calls::{CallMode, StreamAddress},
    message::unpack,
};
use crate::{
    StreamConfig,
    wire::{ConsumerOperation, StreamOperation},
};

/// One stream. Clones are cheap. Once the stream is deleted, its calls fail with
/// [`ErrorKind::NoStore`](crate::ErrorKind::NoStore), also if another of its name is created.
#[derive(Clone, Debug)]
pub struct Stream(StreamAddress);

impl Stream {
    pub(super) fn new(address: StreamAddress) -> Self {
        Self(address)
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.0.definition.name
    }

    /// The name of its store.
    pub fn store(&self) -> &str {
        self.0.calls.store.name()
    }

    /// What it takes and keeps. The patterns are sorted.
    pub fn config(&self) -> StreamConfig {
        self.0.definition.config.clone().into()
    }

    /// Its size and its consumers.
    pub async fn info(&self) -> Result<StreamInfo, Error> {
        Ok(StreamInfo::new(
            self.store(),
            self.0.call(StreamOperation::Info, CallMode::Repeatable).await?.value,
        ))
    }

    /// Deletes it, with its messages and its consumers.
    pub async fn delete(&self) -> Result<(), Error> {
        self.0.call::<()>(StreamOperation::Delete, CallMode::Once).await.map(drop)
    }

    /// Begins to read it. The reader's position is fixed when this returns.
    pub async fn read(&self, options: ReadOptions) -> Result<Reader, Error> {
        options.check()?;
        Reader::open(self.0.clone(), options).await
    }

    /// Becomes a worker of a consumer, which is created if it is new.
    pub async fn consume(&self, consumer: &str, options: ConsumerOptions) -> Result<Worker, Error> {
        options.check()?;
        let open = ConsumerOperation::Open { start: options.start.into(), filter: options.filter };
        let opened = self.0.call_consumer(consumer, open, CallMode::Repeatable).await?;
        Ok(Worker::start(
            self.0.clone(),
            (consumer, opened.value),
            opened.epoch,
            options.max_prefetch,
        ))
    }

    /// Deletes a consumer, with its parked messages. Its workers fail.
    pub async fn delete_consumer(&self, consumer: &str) -> Result<(), Error> {
        self.0
            .call_consumer::<()>(consumer, ConsumerOperation::Delete, CallMode::Once)
            .await
            .map(drop)
    }

    /// Some of a consumer's parked messages, in order, from the first after the sequence number `after`.
    /// Begin with 0, and go on from the last until there are none.
    pub async fn parked(&self, consumer: &str, after: u64) -> Result<Vec<StoredMessage>, Error> {
        let page = self
            .0
            .call_consumer::<()>(
                consumer,
                ConsumerOperation::ListParked { after },
                CallMode::Repeatable,
            )
            .await?;
        let mut messages = Vec::new();
        unpack(&page.runs, |_, event| {
            if let StreamEvent::Message(message) = event {
                messages.push(message);
            }
        })?;
        Ok(messages)
    }

    /// Gives a consumer's parked messages to its workers again, each with eight more tries, and returns how
    /// many they are.
    pub async fn retry_parked(&self, consumer: &str) -> Result<u64, Error> {
        let (mut count, mut after) = (0, 0);
        loop {
            let retried = self
                .0
                .call_consumer::<Vec<u64>>(
                    consumer,
                    ConsumerOperation::RetryParked { after },
                    CallMode::Once,
                )
                .await?
                .value;
            let Some(last) = retried.last() else { return Ok(count) };
            (count, after) = (count + retried.len() as u64, *last);
        }
    }
}
