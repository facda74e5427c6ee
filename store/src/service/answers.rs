//! Each caller's last answer, which makes a repeated call take effect once.

use std::time::Duration;

use bytes::Bytes;
use rootcast_store_client::{
    Parts,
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

fn key_of(id: CallId) -> Vec<u8> {
    [PREFIX, &id.caller.to_be_bytes()].concat()
}

fn read(system: &Transaction<'_>, key: &[u8]) -> Result<Option<(AnswerHeader, Bytes)>, Error> {
    let unreadable = || ErrorKind::Storage.because("a stored answer cannot be read");
    system.get(key)?.map(|row| decode(&row).ok_or_else(unreadable)).transpose()
}

pub(super) fn store(system: &mut Transaction<'_>, id: CallId, answer: &Parts) {
    let header = encode(&AnswerHeader { number: id.number, time: system.time() });
    system.put(&key_of(id), [&[header], &answer[..]].concat().concat());
}

/// The caller's last answer, with the number of its call.
pub(crate) fn stored_answer(
    system: &Transaction<'_>,
    id: CallId,
) -> Result<Option<(u64, Bytes)>, Error> {
    Ok(read(system, &key_of(id))?.map(|(header, answer)| (header.number, answer)))
}

/// Removes the answers that no caller can ask for any more, a few in each round.
pub(crate) struct AnswerSweep {
    due: Instant,
    cursor: Vec<u8>,
}

impl AnswerSweep {
    pub fn new(now: Instant) -> Self {
        Self { due: now + FIRST_SWEEP, cursor: PREFIX.into() }
    }

    /// Returns when it has more to do.
    pub fn advance(&mut self, system: &mut Transaction<'_>) -> Result<Instant, Error> {
        if system.instant() < self.due {
            return Ok(self.due);
        }
        let oldest_kept = system.time().saturating_sub(2 * REPEAT_WINDOW.as_millis() as u64);
        let keys = system.keys(&self.cursor[..]..END, ROWS_PER_STEP)?;
        for key in &keys {
            if read(system, key)?.is_some_and(|(header, _)| header.time < oldest_kept) {
                system.delete(key);
            }
        }
        match keys.last() {
            Some(last) => self.cursor = key_after(last),
            None => *self = Self { due: system.instant() + SWEEP_INTERVAL, cursor: PREFIX.into() },
        }
        Ok(self.due)
    }
}
