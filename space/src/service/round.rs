//! A store's transaction, as the state machine's round.

use bytes::Bytes;
use rootcast_store::service::{
    Transaction,
    answers::{self, StoredAnswer},
};
use rootcast_store_client::wire::CallId;
use tokio::time::Instant;

use crate::{
    leader::Round,
    rows::{Map, RowResult},
};

impl Map for Transaction<'_> {
    fn put(&mut self, key: &[u8], value: Bytes) {
        Transaction::put(self, key, value);
    }

    fn delete(&mut self, key: &[u8]) {
        Transaction::delete(self, key);
    }
}

impl Round for Transaction<'_> {
    fn time(&self) -> i64 {
        Transaction::time(self).cast_signed()
    }

    fn latest_time(&self) -> i64 {
        Transaction::latest_time(self).cast_signed()
    }

    fn instant(&self) -> Instant {
        Transaction::instant(self)
    }

    fn random(&self) -> u64 {
        Transaction::random(self)
    }

    fn epoch(&self) -> u64 {
        Transaction::epoch(self)
    }

    fn size(&self) -> usize {
        Transaction::size(self)
    }

    fn room(&self) -> u64 {
        Transaction::room(self)
    }

    fn removal_room(&self) -> u64 {
        Transaction::removal_room(self)
    }

    fn claim_room(&mut self, bytes: usize) -> bool {
        Transaction::claim_room(self, bytes)
    }

    fn stored_answer(&self, id: CallId) -> RowResult<Option<StoredAnswer>> {
        answers::load(self, id)
    }

    fn store_answer(&mut self, id: CallId, answer: Bytes) {
        answers::store(self, id, &[answer]);
    }
}
