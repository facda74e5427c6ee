//! Each caller's last answer, which makes a repeated call take effect once.
//!
//! The store keeps them for the calls that have an id. A service that decides by itself which answers to
//! keep has them in its own map, under the keys that begin with `A`.

use std::time::Duration;

use bytes::Bytes;
use rootcast_store_client::{
    append::REPEAT_WINDOW,
    wire::{CallId, decode, encode},
};
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::{ReadState, Transaction, key_after};
use crate::{Error, ErrorKind};

const PREFIX: &[u8] = b"A";
const END: &[u8] = b"B";
/// A new leader whose clock is far ahead would find every answer expired. By this time, the calls that
/// were open at the failover have been repeated.
const FIRST_SWEEP: Duration = Duration::from_secs(180);
const SWEEP_INTERVAL: Duration = Duration::from_secs(600);
const ROWS_PER_STEP: usize = 512;

/// The answer's bytes follow it.
#[derive(Serialize, Deserialize)]
struct AnswerHeader {
    number: u64,
    time: u64,
}

/// A caller's last answer.
pub struct StoredAnswer {
    /// The number of its call.
    pub number: u64,
    /// The store's time when it was given.
    pub time: u64,
    /// What the service said.
    pub answer: Bytes,
}

fn key_of(id: CallId) -> Vec<u8> {
    [PREFIX, &id.caller.to_be_bytes()].concat()
}

fn read(map: &Transaction<'_>, key: &[u8]) -> Result<Option<(AnswerHeader, Bytes)>, Error> {
    let unreadable = || ErrorKind::Storage.because("a stored answer cannot be read");
    map.get(key)?.map(|row| decode(&row).ok_or_else(unreadable)).transpose()
}

/// Replaces the caller's last answer.
pub fn store(map: &mut Transaction<'_>, id: CallId, answer: &[Bytes]) {
    let header = encode(&AnswerHeader { number: id.number, time: map.time() });
    map.put(&key_of(id), [&[header], answer].concat().concat());
}

/// The last answer to this call's caller.
pub fn load(map: &Transaction<'_>, id: CallId) -> Result<Option<StoredAnswer>, Error> {
    Ok(read(map, &key_of(id))?.map(|(AnswerHeader { number, time }, answer)| StoredAnswer {
        number,
        time,
        answer,
    }))
}

/// If a row holds an answer, returns it with that answer passed through `change`.
pub fn rewrite(key: &[u8], row: &Bytes, change: impl FnOnce(Bytes) -> Bytes) -> Option<Bytes> {
    let (header, answer) = decode::<AnswerHeader>(row).filter(|_| key.starts_with(PREFIX))?;
    Some([encode(&header), change(answer)].concat().into())
}

/// Removes the answers that no caller can ask for any more, a few in each round.
pub struct AnswerSweep {
    due: Instant,
    cursor: Vec<u8>,
}

impl AnswerSweep {
    /// For a new leader.
    pub fn new(now: Instant) -> Self {
        Self { due: now + FIRST_SWEEP, cursor: PREFIX.into() }
    }

    /// Returns when it has more to do.
    pub fn advance(&mut self, map: &mut Transaction<'_>) -> Result<Instant, Error> {
        if map.instant() < self.due {
            return Ok(self.due);
        }
        let oldest_kept = map.time().saturating_sub(2 * REPEAT_WINDOW.as_millis() as u64);
        let keys = map.keys(&self.cursor[..]..END, ROWS_PER_STEP)?;
        for key in &keys {
            if read(map, key)?.is_some_and(|(header, _)| header.time < oldest_kept) {
                map.delete(key);
            }
        }
        match keys.last() {
            Some(last) => self.cursor = key_after(last),
            None => *self = Self { due: map.instant() + SWEEP_INTERVAL, cursor: PREFIX.into() },
        }
        Ok(self.due)
    }
}
