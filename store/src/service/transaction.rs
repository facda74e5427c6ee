//! The writes and answers of one *round*: all that a leader decides between two log entries.

use std::{
    any::Any,
    collections::BTreeMap,
    ops::{Range, RangeInclusive},
    sync::Arc,
};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use rootcast_store_client::{Parts, wire::MAX_MESSAGE};
use tokio::time::Instant;

use super::{
    SYSTEM_SERVICE, ServiceCall, answers,
    state::{LocalState, ReadState, StateSnapshot, full_key, key_after},
};
use crate::{
    Error,
    database::View,
    platform::Platform,
    records::{Change, Value},
};

/// A round takes no further call once it has this many bytes. It also counts so much for each write.
const ROUND_BYTES: usize = 4 << 20;
const WRITE_OVERHEAD: usize = 128;
/// What calls may bring a round to. An entry of up to 12 MiB more can still be sent.
const MAX_CALL_BYTES: usize = MAX_MESSAGE - (12 << 20);

type Read = Box<dyn FnOnce(StateSnapshot<'_>) -> Result<Parts, Error> + Send>;
type Work = Box<dyn FnOnce(LocalState) -> BoxFuture<'static, Box<dyn Any + Send>> + Send>;

/// How a call is answered once its round stands.
pub(crate) enum Reply {
    Now(Parts),
    Read(Read),
    Later(BoxFuture<'static, Parts>),
    /// The call goes into another round, with the outcome of this work.
    Resume(Work),
}

/// What a round is given from outside the state.
pub(crate) struct RoundStart {
    pub platform: Arc<dyn Platform>,
    pub instant: Instant,
    /// The earliest and the latest that the majority's clock may show, in milliseconds since 1970.
    pub clock: RangeInclusive<u64>,
    pub epoch: u64,
    /// How many bytes of new data a majority of the replicas can take, this one among them.
    pub room: u64,
    /// How many bytes a removal may write even on a full disk.
    pub removal_room: u64,
}

/// What a leader's rounds have written and its database may still lack, since applying is deferred.
pub(crate) struct RecentWrites {
    /// The state's version and time after the last round.
    version: u64,
    time: u64,
    /// Each key's value, or `None` if it is deleted, and the first version that has that.
    by_key: BTreeMap<Vec<u8>, (Option<Bytes>, u64)>,
}

impl RecentWrites {
    /// For a database that has this version.
    pub fn none(version: u64) -> Self {
        Self { version, time: 0, by_key: BTreeMap::new() }
    }

    pub fn version(&self) -> u64 {
        self.version
    }
}

pub(crate) struct Round {
    view: View,
    start: RoundStart,
    /// This round's writes are among them, with the next version.
    recent: RecentWrites,
    bytes: usize,
    needs_room: bool,
    replies: Vec<(ServiceCall, Reply)>,
}

impl Round {
    pub fn new(view: View, mut recent: RecentWrites, start: RoundStart) -> Self {
        recent.time = recent.time.max(view.applied().time).max(*start.clock.start());
        recent.by_key.retain(|_, (_, version)| *version > view.applied().version);
        Self { view, start, recent, bytes: 0, needs_room: false, replies: Vec::new() }
    }

    pub fn of_service(&mut self, service: u8) -> Transaction<'_> {
        Transaction { round: self, service }
    }

    pub fn is_full(&self) -> bool {
        self.bytes >= ROUND_BYTES
    }

    /// The recent writes are for the next round, if this one stands.
    pub fn finish(self) -> (Change, Vec<(ServiceCall, Reply)>, RecentWrites) {
        let Self { mut recent, needs_room, replies, .. } = self;
        let (base, time) = (recent.version, recent.time);
        let own = recent.by_key.iter().filter(|(_, (_, version))| *version > base);
        let writes = Vec::from_iter(own.map(|(key, (value, _))| {
            (Bytes::copy_from_slice(key), value.clone().map(|value| Value::new(key, value)))
        }));
        recent.version += u64::from(!writes.is_empty());
        (Change { base, time, needs_room, writes }, replies, recent)
    }
}

/// A service's access to a round. Its reads see its writes, and all of a round's writes take effect
/// together or not at all. One call may add up to 64 MiB, counting 128 bytes more for each write, and the
/// services together up to 12 MiB when they end the transaction.
pub struct Transaction<'a> {
    round: &'a mut Round,
    service: u8,
}

impl Transaction<'_> {
    /// The store's time, in milliseconds since 1970. It follows the clocks of a majority, and never goes back.
    pub fn time(&self) -> u64 {
        self.round.recent.time
    }

    /// What [`time`](Self::time) may jump to when the leader hears more replicas' clocks. A lease counts from
    /// this, so that such a jump does not shorten it.
    pub fn latest_time(&self) -> u64 {
        self.time().max(*self.round.start.clock.end())
    }

    /// The time on this leader's monotonic clock.
    pub fn instant(&self) -> Instant {
        self.round.start.instant
    }

    /// It rises when the store is restored or recovered, and so may have lost what it had acknowledged.
    pub fn epoch(&self) -> u64 {
        self.round.start.epoch
    }

    /// A random number.
    pub fn random(&self) -> u64 {
        self.round.start.platform.random()
    }

    /// Whether a write of so many bytes fits, beside what the calls have written.
    pub fn fits(&self, bytes: usize) -> bool {
        self.round.bytes + bytes <= MAX_CALL_BYTES
    }

    /// The bytes that the round's writes count for so far.
    pub fn size(&self) -> usize {
        self.round.bytes
    }

    /// Claims room on the disks for so many bytes of users' data, and returns whether there is any.
    /// Writes that remove or settle data need no claim.
    pub fn claim_room(&mut self, bytes: usize) -> bool {
        let left = self.round.start.room.checked_sub(bytes as u64);
        if let Some(left) = left {
            (self.round.start.room, self.round.needs_room) = (left, true);
        }
        left.is_some()
    }

    /// How many bytes can still be claimed.
    pub fn room(&self) -> u64 {
        self.round.start.room
    }

    /// How many bytes a removal may write without a claim, such as those of its answer.
    pub fn removal_room(&self) -> u64 {
        self.round.start.removal_room.max(self.room())
    }

    /// Sets the value of a key.
    pub fn put(&mut self, key: &[u8], value: impl Into<Bytes>) {
        self.write(key, Some(value.into()));
    }

    /// Removes a key, if it is there.
    pub fn delete(&mut self, key: &[u8]) {
        self.write(key, None);
    }

    fn write(&mut self, key: &[u8], value: Option<Bytes>) {
        self.round.bytes += WRITE_OVERHEAD + key.len() + value.as_ref().map_or(0, Bytes::len);
        let recent = &mut self.round.recent;
        recent.by_key.insert(full_key(self.service, key), (value, recent.version + 1));
    }

    /// Answers a call. If the call has an id, the answer is stored with the writes, so a repeat finds
    /// both or neither.
    pub fn answer(&mut self, call: ServiceCall, answer: Parts) {
        if let Some(id) = call.id {
            answers::store(&mut self.round.of_service(SYSTEM_SERVICE), id, &answer);
        }
        self.reply(call, Reply::Now(answer));
    }

    /// Answers with what `read` finds in a snapshot that has this transaction. It runs on another
    /// thread, and holds up no other call.
    pub fn answer_by_reading(
        &mut self,
        call: ServiceCall,
        read: impl FnOnce(StateSnapshot<'_>) -> Result<Parts, Error> + Send + 'static,
    ) {
        self.reply(call, Reply::Read(Box::new(read)));
    }

    /// Answers with the result of a future, which starts once this transaction stands.
    pub fn answer_later(
        &mut self,
        call: ServiceCall,
        answer: impl Future<Output = Parts> + Send + 'static,
    ) {
        self.reply(call, Reply::Later(Box::pin(answer)));
    }

    /// Has the service decide on a call again, once `work` is done. That starts when this transaction
    /// stands, holds up no other call, and is dropped if the caller goes away. The call comes back with
    /// [its outcome](ServiceCall::take_outcome), and without its body.
    pub fn resume_after<F: Future<Output: Send> + Send + 'static>(
        &mut self,
        call: ServiceCall,
        work: impl FnOnce(LocalState) -> F + Send + 'static,
    ) {
        let work: Work = Box::new(|state| Box::pin(async { Box::new(work(state).await) as _ }));
        self.reply(call, Reply::Resume(work));
    }

    pub(crate) fn reply(&mut self, call: ServiceCall, reply: Reply) {
        self.round.replies.push((ServiceCall { body: Bytes::new(), ..call }, reply));
    }

    /// The same round, for the store's own rows.
    pub(crate) fn system(&mut self) -> Transaction<'_> {
        self.round.of_service(SYSTEM_SERVICE)
    }

    fn applied(&self) -> StateSnapshot<'_> {
        StateSnapshot { view: &self.round.view, service: self.service }
    }
}

impl ReadState for Transaction<'_> {
    fn get(&self, key: &[u8]) -> Result<Option<Bytes>, Error> {
        match self.round.recent.by_key.get(&full_key(self.service, key)) {
            Some((written, _)) => Ok(written.clone()),
            None => self.applied().get(key),
        }
    }

    fn keys(&self, range: Range<&[u8]>, limit: usize) -> Result<Vec<Bytes>, Error> {
        let (writes, mut keys, mut from) =
            (&self.round.recent.by_key, Vec::new(), range.start.to_vec());
        // It grows, so that a long run of keys that were just deleted takes few queries.
        let mut batch = limit;
        while keys.len() < limit && from[..] < *range.end {
            let wanted = limit - keys.len();
            let mut found = self.applied().keys(&from[..]..range.end, batch)?;
            // The applied keys are known only up to the last that was read.
            let until = found.get(batch - 1).map_or(range.end.to_vec(), |last| key_after(last));
            found.retain(|key| !writes.contains_key(&full_key(self.service, key)));
            let written =
                writes.range(full_key(self.service, &from)..full_key(self.service, &until));
            let put = written.filter(|(_, (value, _))| value.is_some()).take(wanted);
            found.extend(put.map(|(key, _)| Bytes::copy_from_slice(&key[1..])));
            found.sort();
            keys.extend(found.into_iter().take(wanted));
            (from, batch) = (until, batch.saturating_mul(4));
        }
        Ok(keys)
    }
}
