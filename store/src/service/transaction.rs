//! The writes and answers of one *round*: all that a leader decides between two log entries.

use std::{collections::BTreeMap, ops::Range, sync::Arc};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use rootcast_store_client::Parts;
use tokio::time::Instant;

use super::{
    SYSTEM_SERVICE, ServiceCall, answers,
    state::{ReadState, StateSnapshot, full_key, key_after},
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

type Read = Box<dyn FnOnce(StateSnapshot<'_>) -> Result<Parts, Error> + Send>;

/// How a call is answered once its round stands.
pub(crate) enum Reply {
    Now(Parts),
    Read(Read),
    Later(BoxFuture<'static, Parts>),
}

/// What a round is given from outside the state.
pub(crate) struct RoundStart {
    pub platform: Arc<dyn Platform>,
    pub instant: Instant,
    pub epoch: u64,
    /// How many bytes of new data a majority of the replicas can take, this one among them.
    pub room: u64,
}

pub(crate) struct Round {
    view: View,
    start: RoundStart,
    time: u64,
    writes: BTreeMap<Vec<u8>, Option<Bytes>>,
    bytes: usize,
    needs_room: bool,
    replies: Vec<(ServiceCall, Reply)>,
}

impl Round {
    pub fn new(view: View, start: RoundStart) -> Self {
        let time = view.applied().time.max(start.platform.wall_clock());
        Self {
            view,
            start,
            time,
            writes: BTreeMap::new(),
            bytes: 0,
            needs_room: false,
            replies: Vec::new(),
        }
    }

    pub fn of_service(&mut self, service: u8) -> Transaction<'_> {
        Transaction { round: self, service }
    }

    pub fn is_full(&self) -> bool {
        self.bytes >= ROUND_BYTES
    }

    pub fn finish(self) -> (Change, Vec<(ServiceCall, Reply)>) {
        let write = |(key, value): (Vec<u8>, Option<Bytes>)| {
            let value = value.map(|value| Value::new(&key, value));
            (Bytes::from(key), value)
        };
        let (base, writes) =
            (self.view.applied().version, self.writes.into_iter().map(write).collect());
        (Change { base, time: self.time, needs_room: self.needs_room, writes }, self.replies)
    }
}

/// A service's access to a round. Its reads see its writes, and all of a round's writes take effect
/// together or not at all. One call may add up to 64 MiB, counting 128 bytes more for each write.
pub struct Transaction<'a> {
    round: &'a mut Round,
    service: u8,
}

impl Transaction<'_> {
    /// The store's time, in milliseconds since 1970. It is the leader's clock, but never goes back.
    pub fn time(&self) -> u64 {
        self.round.time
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

    /// Whether work that can wait should be left for the next transaction.
    pub fn is_full(&self) -> bool {
        self.round.is_full()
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
        self.round.writes.insert(full_key(self.service, key), value);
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
        match self.round.writes.get(&full_key(self.service, key)) {
            Some(written) => Ok(written.clone()),
            None => self.applied().get(key),
        }
    }

    fn keys(&self, range: Range<&[u8]>, limit: usize) -> Result<Vec<Bytes>, Error> {
        let (writes, mut keys, mut from) = (&self.round.writes, Vec::new(), range.start.to_vec());
        while keys.len() < limit && from[..] < *range.end {
            let wanted = limit - keys.len();
            let mut found = self.applied().keys(&from[..]..range.end, wanted)?;
            // The applied keys are known only up to the last that was read.
            let until = found.get(wanted - 1).map_or(range.end.to_vec(), |last| key_after(last));
            found.retain(|key| !writes.contains_key(&full_key(self.service, key)));
            let written =
                writes.range(full_key(self.service, &from)..full_key(self.service, &until));
            let put = written.filter(|(_, value)| value.is_some()).take(wanted);
            found.extend(put.map(|(key, _)| Bytes::copy_from_slice(&key[1..])));
            found.sort();
            keys.extend(found.into_iter().take(wanted));
            from = until;
        }
        Ok(keys)
    }
}
