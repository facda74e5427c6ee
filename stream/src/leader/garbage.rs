//! Deletes the rows of deleted streams and consumers, a few in each transaction.

use std::time::Duration;

use bytes::Bytes;
use rootcast_store::{
    Error,
    service::{ReadState, Transaction},
};
use tokio::time::Instant;

use crate::rows::{GARBAGE, prefix_end};

const ROWS_PER_STEP: usize = 256;
const PAUSE: Duration = Duration::from_millis(10);

pub(super) struct Garbage {
    /// `None` if there is none.
    due: Option<Instant>,
}

impl Garbage {
    /// An earlier leader may have left some.
    pub fn load(transaction: &Transaction<'_>) -> Self {
        Self { due: Some(transaction.instant()) }
    }

    pub fn add(&mut self, transaction: &mut Transaction<'_>, prefix: &[u8]) {
        transaction.put(&[GARBAGE, prefix].concat(), Bytes::new());
        self.due.get_or_insert(transaction.instant());
    }

    pub fn advance(&mut self, transaction: &mut Transaction<'_>) -> Result<Option<Instant>, Error> {
        if self.due.take_if(|due| *due <= transaction.instant()).is_some()
            && let Some(marker) = transaction.keys(GARBAGE..&prefix_end(GARBAGE), 1)?.pop()
        {
            let prefix = &marker[GARBAGE.len()..];
            let keys = transaction.keys(prefix..&prefix_end(prefix), ROWS_PER_STEP)?;
            keys.iter().for_each(|key| transaction.delete(key));
            if keys.len() < ROWS_PER_STEP {
                transaction.delete(&marker);
            }
            self.due = Some(transaction.instant() + PAUSE);
        }
        Ok(self.due)
    }
}
