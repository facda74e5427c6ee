//! A consumer's parked messages. Each is a copy, so the stream's limits never remove it.

use rootcast_store::{
    Error,
    service::{ReadState, Transaction},
};

use crate::{
    limits::MAX_ANSWER_BYTES,
    rows::{StreamKeys, decode_run, last_number, numbered_keys, with_number},
    run::Run,
    wire::{ConsumerId, StreamId},
};

const MAX_RETRIED_PER_CALL: usize = 1024;

pub(super) struct ParkedMessages {
    parked: Vec<u8>,
    /// Those that an operator has told to be retried.
    requeued: Vec<u8>,
}

impl ParkedMessages {
    pub fn of(stream: StreamId, consumer: ConsumerId) -> Self {
        Self {
            parked: StreamKeys(stream).parked(consumer),
            requeued: StreamKeys(stream).requeued(consumer),
        }
    }

    pub fn park(&self, transaction: &mut Transaction<'_>, message: &Run) {
        transaction.put(&with_number(&self.parked, message.header.first), message.encode());
    }

    /// Returns whether it was parked.
    pub fn remove_parked(
        &self,
        transaction: &mut Transaction<'_>,
        sequence: u64,
    ) -> Result<bool, Error> {
        let key = with_number(&self.parked, sequence);
        Ok(transaction.get(&key)?.inspect(|_| transaction.delete(&key)).is_some())
    }

    /// Requeues the next ones, and returns their sequence numbers.
    pub fn requeue(
        &self,
        transaction: &mut Transaction<'_>,
        after: u64,
    ) -> Result<Vec<u64>, Error> {
        let (mut sequences, max_size) = (Vec::new(), transaction.size() + MAX_ANSWER_BYTES);
        for key in
            numbered_keys(transaction, &self.parked, after.saturating_add(1), MAX_RETRIED_PER_CALL)?
        {
            let Some(row) = transaction.get(&key)?.filter(|_| transaction.size() < max_size) else {
                break;
            };
            transaction.delete(&key);
            transaction.put(&with_number(&self.requeued, last_number(&key)), row);
            sequences.push(last_number(&key));
        }
        Ok(sequences)
    }

    pub fn first_requeued(
        &self,
        transaction: &Transaction<'_>,
        limit: usize,
    ) -> Result<Vec<u64>, Error> {
        Ok(numbered_keys(transaction, &self.requeued, 0, limit)?
            .iter()
            .map(|key| last_number(key))
            .collect())
    }

    pub fn read_requeued(
        &self,
        transaction: &Transaction<'_>,
        sequence: u64,
    ) -> Result<Option<Run>, Error> {
        transaction
            .get(&with_number(&self.requeued, sequence))?
            .map(|row| decode_run(&row))
            .transpose()
    }

    pub fn remove_requeued(&self, transaction: &mut Transaction<'_>, sequence: u64) {
        transaction.delete(&with_number(&self.requeued, sequence));
    }
}
