//! Writing, finding and removing tuples, in a transaction or not. A call finds all that it is for
//! before it changes anything, so it is done whole or refused.

use super::{
    activity::Deed,
    leases::Holder,
    state::{Caller, State},
    waiters::Standing,
};
use crate::{
    ErrorKind, Operation,
    limits::{MAX_BATCH_BYTES, OVERHEAD},
    store::{Change, Outcome, Row, Shelf},
    template::Wanted,
    wire::{Answer, Changed, Draft, Extent, Handle, Number, TupleOp},
};

const SET_ASIDE: &str = "every match was set aside for a waiting take";
const HELD: &str = "an open transaction has taken or updated the tuple";

/// Where, for whom and when a call is done.
#[derive(Clone, Copy)]
pub(super) struct Place<'a> {
    pub space: &'a str,
    /// The one that the call named.
    pub version: Option<Number>,
    pub shelf: Shelf,
    pub caller: &'a Caller,
    pub transaction: Option<Handle>,
    pub now: i64,
}

/// As many rows as one answer holds.
pub(super) struct Batch {
    pub rows: Vec<Row>,
    limit: u64,
    bytes: usize,
}

impl Batch {
    pub fn up_to(limit: u64) -> Self {
        Self { rows: Vec::new(), limit, bytes: 0 }
    }

    /// Returns whether there was room.
    pub fn add(&mut self, row: Row) -> bool {
        self.bytes += row.fields.len() + OVERHEAD;
        let has_room = (self.rows.len() as u64) < self.limit && self.bytes <= MAX_BATCH_BYTES;
        self.rows.extend(has_room.then_some(row));
        has_room
    }

    pub fn into_page(self, is_last: bool, place: Place) -> Answer {
        let found = self.rows.into_iter().map(|row| row.found(place.now)).collect();
        Answer::Page { found, is_last }
    }
}

impl Place<'_> {
    pub fn holder(&self) -> Holder {
        Holder { user: self.caller.user.clone(), follows: self.version.is_none() }
    }

    fn expiry(&self, ttl: Option<u64>) -> Option<i64> {
        ttl.map(|ttl| self.now.saturating_add_unsigned(ttl))
    }
}

impl State {
    pub fn operate(&mut self, op: TupleOp, place: Place) -> Outcome<Answer> {
        self.check_place(place)?;
        let is_prepared = place.transaction.is_some_and(|it| self.transactions.is_prepared(it));
        if is_prepared && !matches!(op, TupleOp::Release(_)) {
            let why = "a prepared transaction can only release tuples, commit or abort";
            return Err(ErrorKind::Invalid.because(why).into());
        }
        let (operation, wanted, extent) = match op {
            TupleOp::Write(drafts) => return self.write(drafts, place),
            TupleOp::Update(id, draft) => return self.update(id, draft, place),
            TupleOp::Count(wanted) => return self.count(&wanted, place),
            TupleOp::Release(ids) => return self.release_tuples(ids, place),
            TupleOp::Delete(wanted, Extent::All) => return self.delete_all(&wanted, place),
            TupleOp::Read(wanted, extent) => (Operation::Read, wanted, extent),
            TupleOp::Take(wanted, extent) => (Operation::Take, wanted, extent),
            TupleOp::Delete(wanted, extent) => (Operation::Delete, wanted, extent),
        };
        let removes = operation != Operation::Read;
        let rows = match extent {
            Extent::One => match self.pick(&wanted, removes, place)? {
                // Whoever it is set aside for will have it in a moment, or is dead.
                (None, true) => return Ok(again(SET_ASIDE)),
                (row, _) => Vec::from_iter(row),
            },
            Extent::Waiting(number) => {
                Vec::from_iter(self.wait(place.caller.handle(number), wanted, removes, place)?)
            }
            Extent::UpTo(limit) => match self.oldest_free(&wanted, limit, removes, place)? {
                (rows, true) if rows.is_empty() => return Ok(again(SET_ASIDE)),
                (rows, _) => rows,
            },
            Extent::Only => match self.only(&wanted, place)? {
                Some(row) if removes && !self.is_open_to_change(row.id, place) => {
                    return Ok(again(HELD));
                }
                Some(row) if removes && self.waiters.is_reserved(place.shelf, row.id) => {
                    return Ok(again(SET_ASIDE));
                }
                row => Vec::from_iter(row),
            },
            Extent::All => match self.gather(&wanted, u64::MAX, removes, place)? {
                (rows, true) => rows,
                (_, false) => {
                    let why =
                        "the matches are past the limit of 4 MiB for one call; get them in parts";
                    return Err(ErrorKind::Limit.because(why).into());
                }
            },
        };
        if removes {
            self.check_room(place, rows.len(), 0)?;
            rows.iter().try_for_each(|row| self.change(Some(row), None, place))?;
        }
        self.note(operation, rows.len(), rows.first(), place);
        Ok(match operation {
            Operation::Delete => Answer::Count(rows.len() as u64),
            _ => Answer::Found(rows.into_iter().map(|row| row.found(place.now)).collect()),
        })
    }

    fn write(&mut self, drafts: Vec<Draft>, place: Place) -> Outcome<Answer> {
        let bytes = drafts.iter().map(|draft| draft.0.len()).sum();
        self.check_room(place, drafts.len(), bytes)?;
        if place.transaction.is_none() {
            self.store.require_room(drafts.len(), bytes)?;
        }
        let mut rows = Vec::new();
        for Draft(fields, ttl) in drafts {
            self.store.last_tuple += 1;
            let row = Row { id: self.store.last_tuple, fields, expires: place.expiry(ttl) };
            self.change(None, Some(&row), place)?;
            rows.push(row);
        }
        self.note(Operation::Write, rows.len(), rows.first(), place);
        Ok(Answer::Ids(rows.iter().map(|row| row.id).collect()))
    }

    fn update(&mut self, id: i64, Draft(fields, ttl): Draft, place: Place) -> Outcome<Answer> {
        let wanted = Wanted { id: Some(id), ..Wanted::default() };
        let Some(before) = self.gather(&wanted, 1, false, place)?.0.pop() else {
            return Ok(Answer::Count(0));
        };
        if !self.is_open_to_change(id, place) {
            return Ok(again(HELD));
        }
        self.check_room(place, 1, fields.len())?;
        // So a lock can still be renewed on a full disk.
        if place.transaction.is_none() && fields.len() > before.fields.len() {
            self.store.require_room(1, fields.len())?;
        }
        let after = Row { id, fields, expires: place.expiry(ttl).or(before.expires) };
        self.change(Some(&before), Some(&after), place)?;
        self.note(Operation::Update, 1, Some(&after), place);
        Ok(Answer::Count(1))
    }

    fn count(&self, wanted: &Wanted, place: Place) -> Outcome<Answer> {
        let mut count = 0;
        self.oldest_first(wanted, false, place, |_| {
            count += 1;
            true
        })?;
        Ok(Answer::Count(count))
    }

    /// The one match. Those that other transactions hold count too, as they may come back.
    fn only(&self, wanted: &Wanted, place: Place) -> Outcome<Option<Row>> {
        let (mut count, mut first) = (0_u64, None);
        self.oldest_first(wanted, false, place, |row| {
            count += 1;
            first.get_or_insert(row);
            true
        })?;
        if count > 1 {
            let why = format!("{count} tuples match, so none was removed");
            return Err(ErrorKind::SeveralMatches.because(why).into());
        }
        Ok(first)
    }

    /// It keeps only ids, as there may be any number.
    fn delete_all(&mut self, wanted: &Wanted, place: Place) -> Outcome<Answer> {
        let (mut ids, mut first) = (Vec::new(), None);
        self.oldest_first(wanted, true, place, |row| {
            ids.push(row.id);
            first.get_or_insert(row);
            true
        })?;
        self.check_room(place, ids.len(), 0)?;
        for id in ids.iter().copied() {
            match place.transaction {
                Some(handle) => self.transactions.record(handle, id, None, false),
                None => self.change(self.store.row(place.shelf, id)?.as_ref(), None, place)?,
            }
        }
        self.note(Operation::Delete, ids.len(), first.as_ref(), place);
        Ok(Answer::Count(ids.len() as u64))
    }

    fn wait(
        &mut self,
        handle: Handle,
        wanted: Wanted,
        takes: bool,
        place: Place,
    ) -> Outcome<Option<Row>> {
        if takes {
            // Before the offer is withdrawn, so that a refusal leaves it to be passed on.
            self.check_room(place, 1, 0)?;
        }
        let offered = match self.waiters.renew(handle, place.shelf) {
            // A transaction's own writes are offered to nobody.
            Standing::InLine if place.transaction.is_none() => return Ok(None),
            Standing::Offered(row) if !takes && place.transaction.is_none() => Some(row),
            Standing::Offered(row) => {
                self.pick(&Wanted { id: Some(row.id), ..wanted.clone() }, takes, place)?.0
            }
            Standing::New | Standing::InLine => None,
        };
        let found = match offered {
            None => self.pick(&wanted, takes, place)?.0,
            some => some,
        };
        match found {
            Some(_) => self.release(handle)?,
            None => self.waiters.queue(handle, place.holder(), place.shelf, wanted, takes)?,
        }
        Ok(found)
    }

    /// One match, and whether any was passed by for being set aside.
    fn pick(&self, wanted: &Wanted, removes: bool, place: Place) -> Outcome<(Option<Row>, bool)> {
        if wanted.wants_oldest {
            let (mut rows, has_passed) = self.oldest_free(wanted, 1, removes, place)?;
            return Ok((rows.pop(), has_passed));
        }
        let mut has_passed = false;
        let mut pool = self.store.search(place.shelf, wanted, place.now).sample(|id| {
            let is_reserved = removes && self.waiters.is_reserved(place.shelf, id);
            has_passed |= is_reserved;
            !is_reserved && self.is_open(id, removes, place)
        })?;
        pool.extend(self.own_matches(wanted, place).cloned());
        Ok((fastrand::choice(pool), has_passed))
    }

    /// The oldest matches that fit one answer, and whether any was passed by for being set aside.
    fn oldest_free(
        &self,
        wanted: &Wanted,
        limit: u64,
        removes: bool,
        place: Place,
    ) -> Outcome<(Vec<Row>, bool)> {
        let (mut batch, mut has_passed) = (Batch::up_to(limit), false);
        self.oldest_first(wanted, removes, place, |row| {
            let is_reserved = removes && self.waiters.is_reserved(place.shelf, row.id);
            has_passed |= is_reserved;
            is_reserved || batch.add(row) && (batch.rows.len() as u64) < limit
        })?;
        Ok((batch.rows, has_passed))
    }

    /// The oldest matches that fit one answer, and whether they are all.
    fn gather(
        &self,
        wanted: &Wanted,
        limit: u64,
        removes: bool,
        place: Place,
    ) -> Outcome<(Vec<Row>, bool)> {
        let mut batch = Batch::up_to(limit);
        let is_all = self.oldest_first(wanted, removes, place, |row| batch.add(row))?;
        Ok((batch.rows, is_all))
    }

    /// The stored matches and the transaction's own, merged.
    fn oldest_first(
        &self,
        wanted: &Wanted,
        removes: bool,
        place: Place,
        mut visit: impl FnMut(Row) -> bool,
    ) -> Outcome<bool> {
        let mut own = self.own_matches(wanted, place).cloned().peekable();
        let wants_more =
            self.store.search(place.shelf, wanted, place.now).oldest_first(0, |row| {
                std::iter::from_fn(|| own.next_if(|own| own.id < row.id)).all(&mut visit)
                    && (!self.is_open(row.id, removes, place) || visit(row))
            })?;
        Ok(wants_more && own.all(visit))
    }

    /// A transaction does not see the stored form of what it has changed, and nobody else may remove that.
    fn is_open(&self, id: i64, removes: bool, place: Place) -> bool {
        let holder = self.transactions.holder(place.shelf, id);
        holder.is_none() || !removes && holder != place.transaction
    }

    fn is_open_to_change(&self, id: i64, place: Place) -> bool {
        self.transactions.holder(place.shelf, id).is_none_or(|it| Some(it) == place.transaction)
    }

    fn own_matches(&self, wanted: &Wanted, place: Place) -> impl Iterator<Item = &Row> {
        let (rows, now) = (self.transactions.own_rows(place.transaction, wanted.id), place.now);
        rows.filter(move |row| row.is_live(now) && wanted.matches(row.id, &row.fields))
    }

    fn check_room(&self, place: Place, count: usize, bytes: usize) -> Outcome<()> {
        Ok(place.transaction.map_or(Ok(()), |_| self.transactions.check_room(count, bytes))?)
    }

    fn change(&mut self, before: Option<&Row>, after: Option<&Row>, place: Place) -> Outcome<()> {
        let Some(id) = before.or(after).map(|row| row.id) else { return Ok(()) };
        if let Some(handle) = place.transaction {
            self.transactions.record(handle, id, after.cloned(), before.is_none());
            return Ok(());
        }
        let fields = |row: Option<&Row>| row.map(|row| row.fields.clone());
        self.put(
            place.shelf,
            (id, fields(before), fields(after)),
            after.and_then(|row| row.expires),
        )
    }

    /// Every change to a stored tuple comes through here.
    pub fn put(&mut self, shelf: Shelf, changed: Changed, expires: Option<i64>) -> Outcome<()> {
        self.waiters.tell_watches(shelf, &changed);
        if let (id, _, Some(fields)) = changed.clone() {
            self.waiters.offer(shelf, &Row { id, fields, expires });
        }
        self.store.apply(&Change::Tuple { shelf, changed, expires })
    }

    pub fn offer_again(&mut self, shelf: Shelf, id: i64) -> Outcome<()> {
        let is_free =
            self.transactions.holder(shelf, id).is_none() && !self.waiters.is_reserved(shelf, id);
        if let Some(row) = self.store.row(shelf, id)?.filter(|_| is_free) {
            self.waiters.offer(shelf, &row);
        }
        Ok(())
    }

    fn note(&mut self, operation: Operation, count: usize, first: Option<&Row>, place: Place) {
        let Some(deed) = first.map(|row| Deed::new(operation, count, row)) else { return };
        match place.transaction {
            Some(handle) => self.transactions.note(handle, deed),
            None => self.recent.note(place.shelf, place.caller, deed),
        }
    }
}

fn again(why: &str) -> Answer {
    Answer::Again(ErrorKind::Locked, why.into())
}
