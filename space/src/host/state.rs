//! All that a host knows, and the way of one call through it: once only, then rights, then the work.
//!
//! What is not in the store is a client's to make again: waits, watches, iterators, and
//! transactions that are not prepared.

use std::{mem, time::Duration};

use rootcast::NodeId;
use rootcast_clock::Instant;

use super::{
    Rules, activity::Recent, leases::Leases, transactions::Transactions, tuples::Place,
    waiters::Waiters,
};
use crate::{
    ChangeKind, Error, ErrorKind, Store,
    error::invalid,
    limits::{
        ANSWER_AGE, MAX_BATCH_BYTES, MAX_ITEMS, MAX_TEXT, OVERHEAD, RENEWAL, check_name_of, past,
    },
    store::{self, Change, Fault, Outcome, Snapshot},
    wire::{self, Answer, Ask, ClientId, Handle, Number, Op, Stamp, TupleOp},
};

/// How many tuples expire in one tick, up to 4 MiB of them. The rest are hidden until their turn.
const EXPIRIES: u32 = 2000;
const FORGET_INTERVAL: Duration = Duration::from_secs(600);
/// After a failure, so that a full disk does not spoil every batch.
const UPKEEP_PAUSE: Duration = Duration::from_secs(5);

pub(super) struct State {
    pub store: Store,
    pub rules: Rules,
    pub transactions: Transactions,
    pub waiters: Waiters,
    pub iterators: Leases<Snapshot>,
    pub recent: Recent,
    ticked_at: Instant,
    /// Before this, no transaction or iterator loses its lease.
    grace_until: Instant,
    upkeep_at: Instant,
    forget_at: Instant,
}

#[derive(Clone)]
pub(super) struct Caller {
    /// Its password has been checked.
    pub user: Option<String>,
    /// What that was checked against.
    pub password_hash: Option<String>,
    pub node: NodeId,
    pub client: ClientId,
}

impl Caller {
    pub fn handle(&self, number: u64) -> Handle {
        Handle(self.client, number)
    }
}

/// The password was checked against a hash that has been replaced or removed since.
pub(super) fn stale_login() -> Error {
    ErrorKind::Unauthorized.because("the user or its password has changed")
}

pub(super) fn given_up() -> Error {
    invalid("the client has given this call up")
}

impl Op {
    /// Both sides check, the client so as to fail at once.
    pub fn check(&self) -> Result<(), Error> {
        match self {
            Self::Watch { kinds, .. } | Self::WatchLatest { kinds, .. }
                if kinds.len() > ChangeKind::ALL.len() =>
            {
                Err(invalid("a watch names each kind of change at most once"))
            }
            Self::Tuples(_, TupleOp::Write(drafts)) => {
                let mut size = 0;
                drafts.iter().try_for_each(|draft| {
                    crate::Tuple::from(draft.clone()).check()?;
                    size += draft.0.len() + OVERHEAD;
                    (size <= MAX_BATCH_BYTES)
                        .then_some(())
                        .ok_or_else(|| past("the tuples are", "4 MiB"))
                })
            }
            Self::Tuples(_, TupleOp::Release(ids)) if ids.len() > MAX_ITEMS => {
                Err(past("the tuples to release are", MAX_ITEMS))
            }
            Self::Tuples(_, TupleOp::Update(_, draft)) => crate::Tuple::from(draft.clone()).check(),
            Self::Tuples(_, TupleOp::Read(wanted, _) | TupleOp::Take(wanted, _))
            | Self::Tuples(_, TupleOp::Delete(wanted, _) | TupleOp::Count(wanted))
            | Self::Page { wanted, .. }
            | Self::WatchLatest { wanted, .. }
            | Self::Watch { wanted, .. } => wanted.check(),
            Self::CreateVersion(_, text) | Self::Describe(text) if text.len() > MAX_TEXT => {
                Err(past("the description is", format_args!("{MAX_TEXT} bytes")))
            }
            Self::Grant { user, .. } | Self::RemoveUser(user) => check_name_of("user", user),
            Self::SetPassword(login) => login.check(),
            _ => Ok(()),
        }
    }
}

impl State {
    pub fn new(store: Store, rules: Rules) -> Self {
        Self {
            store,
            transactions: Transactions::new(rules.lease),
            waiters: Waiters::new(rules.lease),
            iterators: Leases::new(rules.lease),
            recent: Recent::new(),
            rules,
            ticked_at: Instant::now(),
            grace_until: Instant::now(),
            upkeep_at: Instant::now() + Duration::MAX,
            forget_at: Instant::now(),
        }
    }

    /// The answer is stored in the same commit as the change, so a repeat finds both or neither.
    pub fn answer(&mut self, ask: Ask, caller: &Caller) -> Outcome<Vec<u8>> {
        self.check_login(caller)?;
        let Ask { stamp, is_repeat, .. } = ask;
        let transaction = match ask.op {
            _ if !ask.op.changes() => return self.reply(ask, caller),
            Op::Tuples(Some(number), _) => Some(caller.handle(number)),
            _ => None,
        };
        let (earlier, is_stale) = match transaction {
            Some(handle) => self.transactions.recall(handle, stamp)?,
            None => (self.store.answer_to(stamp)?.map(|it| it.0), self.store.is_stale(stamp)?),
        };
        if let Some(answer) = earlier {
            return Ok(answer);
        } else if is_stale {
            return Err(given_up().into());
        }
        let position = self.store.position;
        let answer = match self.reply(ask, caller) {
            Err(Fault::Refused(error)) if self.store.position == position => {
                wire::encode(&Answer::from(error))
            }
            outcome => outcome?,
        };
        if let Some(handle) = transaction {
            self.transactions.remember(handle, stamp, &answer);
        } else if is_repeat || self.store.position != position {
            // A repeat that did nothing is stored too, or its first copy could come late and do something.
            let (at, answer) = (store::now(), answer.clone().into());
            self.store.apply(&Change::Answer { stamp, at, answer })?;
        }
        Ok(answer)
    }

    /// A password is checked before its call is queued, and may be replaced while that waits.
    fn check_login(&self, caller: &Caller) -> Outcome<()> {
        match &caller.user {
            Some(user) if self.store.password_hash(user)? != caller.password_hash => {
                Err(stale_login().into())
            }
            _ => Ok(()),
        }
    }

    fn reply(&mut self, ask: Ask, caller: &Caller) -> Outcome<Vec<u8>> {
        let Ask { stamp, space, version, op, .. } = ask;
        let answer = match op {
            Op::List => self.list(caller)?,
            Op::Create | Op::CreateAsKnownUser => self.create(space, caller)?,
            Op::Renew(number) => self.renew(caller.handle(number))?,
            Op::Release(number) => self.release(caller.handle(number)).map(|()| Answer::Done)?,
            _ => {
                self.authorize(&space, &op, caller)?;
                let ((shelf, number), now) = (self.find_version(&space, version)?, store::now());
                let place = Place { space: &space, version, shelf, caller, transaction: None, now };
                let answer = self.perform(op, stamp, place, number)?;
                return Ok(wire::encode_reply(&answer, version.is_none().then_some(number)));
            }
        };
        Ok(wire::encode(&answer))
    }

    fn perform(&mut self, op: Op, stamp: Stamp, place: Place, version: Number) -> Outcome<Answer> {
        let Place { space, shelf, caller, .. } = place;
        match op {
            Op::Tuples(transaction, op) => {
                let transaction = transaction.map(|number| caller.handle(number));
                self.operate(op, Place { transaction, ..place })
            }
            Op::UndoTake(number) => self.undo_take(Stamp { number, ..stamp }, place),
            Op::ForgetTake(number) => self.forget_take(Stamp { number, ..stamp }, place),
            Op::Begin(number) => {
                Ok(self.transactions.begin(caller.handle(number), place.holder(), shelf)?)
            }
            Op::Prepare(number) => Ok(self.transactions.prepare(caller.handle(number))?),
            Op::Commit(number) => self.commit(caller.handle(number), place),
            Op::Page { wanted, after, limit, iterator } => match iterator {
                Some(number) => self.window(caller.handle(number), &wanted, (after, limit), place),
                None => self.page(&wanted, (after, limit), place),
            },
            Op::Watch { handle, wanted, kinds, after } => {
                self.watch(caller.handle(handle), (wanted, kinds), after, place)
            }
            Op::WatchLatest { handle, wanted, kinds, after } => {
                self.watch_latest(caller.handle(handle), (wanted, kinds), after, (place, version))
            }
            Op::Versions => self.store.versions(space).map(Answer::Versions),
            Op::CreateVersion(number, text) => self.create_version(number, text, place),
            Op::Describe(text) => {
                self.store.apply(&Change::Describe(shelf, text)).map(|()| Answer::Done)
            }
            Op::Grant { user, right, is_given } => self.grant(space.into(), user, right, is_given),
            Op::Grants => self.grants(space, caller),
            Op::Users => self.users(),
            Op::RemoveUser(name) => self.remove_user(name, caller.user.as_deref()),
            Op::SetPassword(login) => self.set_password(login.user, login.password),
            Op::Signatures => self.store.signatures(shelf).map(Answer::Signatures),
            Op::Activity { after } => Ok(Answer::Activity(self.recent.after(shelf, after))),
            _ => Ok(Answer::Version(version)),
        }
    }

    fn renew(&mut self, handle: Handle) -> Result<Answer, Error> {
        if self.iterators.renew(handle).is_none() {
            self.transactions.renew(handle)?;
        }
        Ok(Answer::Done)
    }

    /// The tuples that it held go to whoever waits for them.
    pub fn release(&mut self, handle: Handle) -> Outcome<()> {
        self.iterators.remove(handle);
        let (reserved, locked) = (self.waiters.remove(handle), self.transactions.abort(handle));
        reserved.into_iter().chain(locked).try_for_each(|(shelf, id)| self.offer_again(shelf, id))
    }

    /// Called once the host has started. On a full disk upkeep can fail, and the start would fail with it.
    pub fn begin_upkeep(&mut self) -> Outcome<()> {
        self.upkeep_at = Instant::now();
        Ok(())
    }

    pub fn tick(&mut self, sent: Instant) -> Outcome<()> {
        // A host that was stopped or asleep could hear no renewal, so its clients get a whole lease.
        if mem::replace(&mut self.ticked_at, sent) + RENEWAL < sent {
            self.grace_until = sent + self.rules.lease;
        }
        let lapsed = self.iterators.lapsed(sent).chain(self.transactions.lapsed(sent));
        let lapsed = lapsed.filter(|_| sent >= self.grace_until);
        for handle in Vec::from_iter(lapsed.chain(self.waiters.lapsed(sent))) {
            self.release(handle)?;
        }
        if sent < self.upkeep_at {
            return Ok(());
        }
        let full = self.store.position + MAX_BATCH_BYTES as i64;
        for (shelf, id) in self.store.expired(store::now(), EXPIRIES)? {
            if self.store.position > full {
                break;
            }
            if let Some(row) = self.store.row(shelf, id)? {
                self.put(shelf, (id, Some(row.fields), None), row.expires)?;
            }
        }
        if sent >= self.forget_at {
            self.forget_at = sent + FORGET_INTERVAL;
            let before = store::now() - ANSWER_AGE.as_millis() as i64;
            if self.store.has_answers_before(before)? {
                self.store.apply(&Change::ForgetAnswers { before })?;
            }
        }
        Ok(())
    }

    /// Whatever is in memory may rest on what is undone, so it goes too.
    pub fn undo(&mut self, position: i64) {
        self.store.roll_back(position);
        self.transactions = Transactions::new(self.rules.lease);
        if let Err(fault) = self.restore_prepared() {
            tracing::warn!("prepared transactions are aborted: {}", fault.into_error());
        }
        self.waiters = Waiters::new(self.rules.lease);
        self.recent.undo();
        self.upkeep_at = Instant::now() + UPKEEP_PAUSE;
    }

    /// Ends a batch, and returns the bells to ring.
    pub fn settle(&mut self) -> Vec<Handle> {
        self.recent.settle();
        self.waiters.take_bells()
    }
}
