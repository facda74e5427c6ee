//! All that the state machine gets from outside.

use bytes::Bytes;
use rootcast_store::service::answers::StoredAnswer;
use rootcast_store_client::wire::CallId;
use tokio::time::Instant;

use crate::{
    Error, ErrorKind,
    rows::{Map, RowResult},
};

/// What a tuple takes on disk beside its fields, in its row, its indexes and the log.
const ROW_BYTES: usize = 256;

/// One round of the store's leader. Its writes take effect together, before any of its answers is sent.
pub(crate) trait Round: Map {
    /// The store's time, in milliseconds since 1970. It follows the clocks of a majority of the replicas,
    /// and never goes back.
    fn time(&self) -> i64;

    /// What that may jump to when more clocks are heard. A time to live counts from this.
    fn latest_time(&self) -> i64;

    /// The time on the leader's monotonic clock.
    fn instant(&self) -> Instant;

    fn random(&self) -> u64;

    /// It rises when the store is restored.
    fn epoch(&self) -> u64;

    /// The bytes that its writes count for so far.
    fn size(&self) -> usize;

    /// How many bytes of new data the disks can take.
    fn room(&self) -> u64;

    /// How many bytes a removal may write, even on a full disk.
    fn removal_room(&self) -> u64;

    /// Returns false if the disks cannot take so many.
    fn claim_room(&mut self, bytes: usize) -> bool;

    /// A caller's last answer.
    fn stored_answer(&self, id: CallId) -> RowResult<Option<StoredAnswer>>;

    fn store_answer(&mut self, id: CallId, answer: Bytes);

    /// Fails unless there is room for `count` more tuples of `bytes` in all.
    fn require_room(&mut self, count: usize, bytes: usize) -> Result<(), Error> {
        // The log has a copy of each.
        let has_room = self.claim_room(2 * bytes + count * ROW_BYTES);
        has_room.then_some(()).ok_or_else(|| ErrorKind::Storage.because("the host's disk is full"))
    }
}
