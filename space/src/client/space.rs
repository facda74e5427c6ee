//! The operations on one space.

use std::{
    fmt,
    future::ready,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use rootcast_clock::{sleep, timeout};

use super::{Client, expect_answer, rpc::SpaceAddress};
use crate::{
    Entry, Error, ErrorKind, Template, Tuple, TupleId, Version,
    limits::{RENEWAL_INTERVAL, check_name_of},
    wire::{self, Cardinality, Op, SpaceAnswer, TupleOp, VersionNumber},
};

/// A handle on a space. Clones are cheap, and any number of calls may be under way.
///
/// It follows the space's latest version, with its waits, watches and transactions, unless it was
/// pinned to one by [`switch`](Self::switch).
///
/// A call is atomic, and is on disk when it returns. One that has no answer is repeated until the
/// client's timeout, and takes effect once. Where one match is wanted it is chosen at random, unless
/// the template says [`first`](Template::first).
///
/// A call that changes nothing is cancel-safe. So is a take: if it is cancelled, or ends
/// [`OutcomeUnknown`](crate::ErrorKind::OutcomeUnknown), a task puts back what it removed, for which
/// the program must go on running. Any other call may take effect though it is cancelled. To keep a
/// job from being lost with its worker, take it in a [`Transaction`](crate::Transaction).
#[derive(Clone)]
pub struct Space {
    pub(super) client: Client,
    pub(super) address: Arc<SpaceAddress>,
    pub(super) transaction: Option<Arc<TransactionState>>,
}

/// What the clones of a transaction's space share.
pub(super) struct TransactionState {
    pub lease_number: u64,
    /// How many changes were sent whose outcome the caller has not learnt.
    pub unresolved: AtomicUsize,
}

impl Space {
    pub(super) async fn open(
        client: &Client,
        name: &str,
        version: Option<VersionNumber>,
    ) -> Result<Self, Error> {
        check_name_of("space", name)?;
        let address = SpaceAddress::of_space(name, version);
        let op = Op::Open { registers: client.registers };
        expect_answer!(client.call(&address, op).await?, SpaceAnswer::Version(_) => ())?;
        Ok(Self { client: client.clone(), address: address.into(), transaction: None })
    }

    pub(super) async fn call(&self, op: Op) -> Result<SpaceAnswer, Error> {
        self.client.call(&self.address, op).await
    }

    /// Returns once the wait or the watch of this number should look again, and after a second at the
    /// latest. If the host is away, the look will tell.
    pub(super) async fn await_wakeup(&self, lease_number: u64) {
        let anonymous = Client { login: None, ..self.client.clone() };
        let awaiting = anonymous.call(&self.address, Op::AwaitWakeup(lease_number));
        if let Ok(Err(_)) = timeout(2 * RENEWAL_INTERVAL, awaiting).await {
            sleep(RENEWAL_INTERVAL / 10).await;
        }
    }

    pub(super) async fn operate(
        &self,
        op: TupleOp,
        on_found: impl Future<Output = ()>,
    ) -> Result<SpaceAnswer, Error> {
        let op = Op::Tuples(self.transaction.as_ref().map(|open| open.lease_number), op);
        let changed = self.transaction.as_ref().filter(|_| op.changes());
        changed.inspect(|open| _ = open.unresolved.fetch_add(1, Relaxed));
        let answer = self.client.call_then(&self.address, op, on_found).await;
        if !answer.as_ref().is_err_and(|error| error.kind() == ErrorKind::OutcomeUnknown) {
            changed.inspect(|open| _ = open.unresolved.fetch_sub(1, Relaxed));
        }
        answer
    }

    pub(super) async fn entries(&self, op: TupleOp) -> Result<Vec<Entry>, Error> {
        self.entries_then(op, ready(())).await
    }

    /// If it finds any entries, it awaits `on_found` as part of the call.
    pub(super) async fn entries_then(
        &self,
        op: TupleOp,
        on_found: impl Future<Output = ()>,
    ) -> Result<Vec<Entry>, Error> {
        let answer = self.operate(op, on_found).await?;
        expect_answer!(answer, SpaceAnswer::Found(found) => self.to_entries(found))
    }

    pub(super) fn to_entries(&self, found: Vec<wire::FoundTuple>) -> Vec<Entry> {
        found.into_iter().map(|found| Entry::new(&self.address.space, found)).collect()
    }

    async fn counted(&self, op: TupleOp) -> Result<u64, Error> {
        let answer = self.operate(op, ready(())).await?;
        expect_answer!(answer, SpaceAnswer::Count(count) => count)
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.address.space
    }

    /// The version that this handle is pinned to, or else the latest as of its last call.
    pub fn version(&self) -> Version {
        Version(self.address.current_version().unwrap_or_default())
    }

    /// Adds a tuple. Writing an equal tuple again adds a second one.
    pub async fn write(&self, tuple: &Tuple) -> Result<TupleId, Error> {
        self.write_all([tuple]).await?.pop().ok_or_else(super::rpc::unreadable)
    }

    /// Adds all of these or none. They take at most 4 MiB, counting 32 bytes more for each.
    pub async fn write_all<'a>(
        &self,
        tuples: impl IntoIterator<Item = &'a Tuple>,
    ) -> Result<Vec<TupleId>, Error> {
        let op = TupleOp::Write(tuples.into_iter().map(Into::into).collect());
        let answer = self.operate(op, ready(())).await?;
        expect_answer!(answer, SpaceAnswer::Ids(ids) => ids.into_iter().map(TupleId).collect())
    }

    /// Adds a tuple only if nothing matches, in one atomic step, and otherwise returns `None`. A tuple that a
    /// transaction has taken still counts as a match. It cannot be part of a transaction.
    pub async fn write_unless(
        &self,
        tuple: &Tuple,
        template: &Template,
    ) -> Result<Option<TupleId>, Error> {
        let answer =
            self.operate(TupleOp::WriteUnless(tuple.into(), template.0.clone()), ready(())).await?;
        expect_answer!(answer, SpaceAnswer::Ids(ids) => ids.first().copied().map(TupleId))
    }

    /// Replaces a tuple's fields, and returns whether it was there. It keeps its expiry, unless the
    /// new one has a time to live. While a transaction holds it, this waits up to the timeout.
    pub async fn update(&self, id: TupleId, tuple: &Tuple) -> Result<bool, Error> {
        self.update_if(id, tuple, &Template::default()).await
    }

    /// As [`update`](Self::update), but only if the tuple still matches, in one atomic step. Returns
    /// whether it was there and matched.
    pub async fn update_if(
        &self,
        id: TupleId,
        tuple: &Tuple,
        template: &Template,
    ) -> Result<bool, Error> {
        Ok(self.counted(TupleOp::Update(id.0, tuple.into(), template.0.clone())).await? > 0)
    }

    /// One match, if there is any.
    pub async fn read(&self, template: &Template) -> Result<Option<Entry>, Error> {
        Ok(self.entries(TupleOp::Read(template.0.clone(), Cardinality::One)).await?.pop())
    }

    /// Removes one match and returns it. No two calls get the same.
    pub async fn take(&self, template: &Template) -> Result<Option<Entry>, Error> {
        Ok(self.entries(TupleOp::Take(template.0.clone(), Cardinality::One)).await?.pop())
    }

    /// Removes one match, and returns whether there was any.
    pub async fn delete(&self, template: &Template) -> Result<bool, Error> {
        Ok(self.counted(TupleOp::Delete(template.0.clone(), Cardinality::One)).await? > 0)
    }

    /// Removes the one match, and returns whether there was any. If several match it removes none,
    /// and fails with [`SeveralMatches`](crate::ErrorKind::SeveralMatches).
    ///
    /// A tuple that another transaction holds counts as a match. If it is the only one, this waits
    /// for that transaction up to the timeout.
    pub async fn delete_only(&self, template: &Template) -> Result<bool, Error> {
        Ok(self.counted(TupleOp::Delete(template.0.clone(), Cardinality::Only)).await? > 0)
    }

    /// All matches, oldest first. Past 4 MiB it fails; [`iter`](Self::iter) has no such limit.
    pub async fn read_all(&self, template: &Template) -> Result<Vec<Entry>, Error> {
        self.entries(TupleOp::Read(template.0.clone(), Cardinality::All)).await
    }

    /// Removes all matches and returns them, oldest first. Past 4 MiB it fails and takes none.
    pub async fn take_all(&self, template: &Template) -> Result<Vec<Entry>, Error> {
        self.entries(TupleOp::Take(template.0.clone(), Cardinality::All)).await
    }

    /// Removes the oldest matches and returns them: at most `limit`, and at most 4 MiB.
    pub async fn take_up_to(&self, template: &Template, limit: usize) -> Result<Vec<Entry>, Error> {
        self.entries(TupleOp::Take(template.0.clone(), Cardinality::UpTo(limit as u64))).await
    }

    /// Removes all matches, and returns how many.
    pub async fn delete_all(&self, template: &Template) -> Result<u64, Error> {
        self.counted(TupleOp::Delete(template.0.clone(), Cardinality::All)).await
    }

    /// How many tuples match.
    pub async fn count(&self, template: &Template) -> Result<u64, Error> {
        self.counted(TupleOp::Count(template.0.clone())).await
    }
}

impl fmt::Debug for Space {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Space({:?}, {})", self.name(), self.version())
    }
}
