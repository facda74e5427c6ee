//! The keys of messages. A stream remembers each for its key window, also if the message is trimmed.

use rootcast_store::{
    Error,
    service::{ReadState, Transaction},
};
use rootcast_store_client::wire::encode;

use crate::{
    rows::{
        Hash, KEY_EXPIRIES, KeyRow, StreamKeys, decode_row, last_number, prefix_end, read_row,
        with_number,
    },
    wire::StreamId,
};

/// How many keys share one row of the expiry index, and about how many a transaction deletes.
const KEYS_PER_STEP: usize = 2048;
/// An expired key no longer counts, so its row may stay for so many milliseconds more.
const DELETE_DELAY: u64 = 1000;

/// The hash of the topic and payload that a stream has under a key.
pub(super) fn content_of(
    transaction: &Transaction<'_>,
    stream: StreamId,
    key: &Hash,
) -> Result<Option<Hash>, Error> {
    let row: Option<KeyRow> = read_row(transaction, &StreamKeys(stream).key(key))?;
    Ok(row.filter(|row| row.expires > transaction.time()).map(|row| row.content))
}

pub(super) struct KeyExpiry {
    /// `None` if no key is remembered.
    due: Option<u64>,
}

impl KeyExpiry {
    pub fn load(transaction: &Transaction<'_>) -> Self {
        Self { due: Some(transaction.time()) }
    }

    /// Arranges the deletion of the keys of a stream's last messages, which end before `end`.
    pub fn schedule(
        &mut self,
        transaction: &mut Transaction<'_>,
        (stream, end): (StreamId, u64),
        expires: u64,
        keys: &[Hash],
    ) {
        let prefix = with_number(&with_number(KEY_EXPIRIES, expires), stream);
        for (index, keys) in keys.chunks(KEYS_PER_STEP).enumerate() {
            transaction.put(&with_number(&prefix, end - index as u64), encode(&(stream, keys)));
            self.due = self.due.into_iter().chain([expires.saturating_add(DELETE_DELAY)]).min();
        }
    }

    /// Returns the time at which it has more to do.
    pub fn advance(&mut self, transaction: &mut Transaction<'_>) -> Result<Option<u64>, Error> {
        let (now, mut from, mut deleted) = (transaction.time(), KEY_EXPIRIES.to_vec(), 0);
        while deleted < KEYS_PER_STEP && self.due.take_if(|due| *due <= now).is_some() {
            let Some((index_key, row)) = transaction.first(&from[..]..&prefix_end(KEY_EXPIRIES))?
            else {
                break;
            };
            let expires = last_number(&index_key[..KEY_EXPIRIES.len() + size_of::<u64>()]);
            if expires > now {
                self.due = Some(expires.saturating_add(DELETE_DELAY));
                break;
            }
            let (stream, keys): (StreamId, Vec<Hash>) = decode_row(&row)?;
            for key in &keys {
                // The key may have been used again since.
                if content_of(transaction, stream, key)?.is_none() {
                    transaction.delete(&StreamKeys(stream).key(key));
                }
            }
            transaction.delete(&index_key);
            (self.due, from, deleted) = (Some(now), index_key.into(), deleted + keys.len());
        }
        Ok(self.due)
    }
}
