//! What the clients of one run were told. No client gives a call up without undoing it, so every outcome
//! is known.

use std::{ops::Range, time::Duration};

use bytes::Bytes;
use rootcast_store::simulation::EventCounts;
use tokio::time::Instant;

use crate::{
    Field, Tuple, tuple,
    tuple::fields,
    wire::{TupleChange, WireTuple},
};

/// The tuples of one batch. They are too many for one round, so a job writes or removes them.
pub const BATCH_SIZE: usize = 270;
pub const LOCK_LEASE: Duration = Duration::from_secs(3);

/// From before a call was first sent until its answer came, in the clients' virtual time.
pub type Span = Range<Instant>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// Several workers compete for these.
    Task,
    /// What a transaction writes for a task.
    Result,
    /// One client waits for these, so none is ever held by another.
    Message,
    /// These are written and removed only in whole batches.
    Batch,
    /// Takes of these are cancelled and undone.
    Undone,
    Lock,
}

/// The tuple `[kind, group, index]`, and its id. No two writes have the same group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Item {
    pub id: i64,
    pub kind: Kind,
    pub group: i64,
    pub index: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    Written(Item),
    /// With its new form.
    Updated(Item),
    Taken(Item),
}

/// An acknowledged call or commit, whose effects happened together within its span.
#[derive(Clone, Debug)]
pub struct Change {
    pub span: Span,
    pub effects: Vec<Effect>,
}

/// What a call saw of all tuples of one kind.
#[derive(Clone, Debug)]
pub struct Read {
    pub span: Span,
    pub kind: Kind,
    pub count: usize,
    /// Empty if it only counted.
    pub items: Vec<Item>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WatchEvent {
    Change { before: Option<Item>, after: Option<Item>, is_expiry: bool },
    Gap,
}

#[derive(Clone, Default)]
pub struct History {
    pub changes: Vec<Change>,
    /// What transactions wrote that were then aborted.
    pub aborted_writes: Vec<Item>,
    pub reads: Vec<Read>,
    /// When a holder learnt that the lock with this id was gone.
    pub lost_locks: Vec<(i64, Instant)>,
    /// What each watch saw, from the creation of the space to the end.
    pub watches: Vec<Vec<WatchEvent>>,
    pub final_contents: Vec<Item>,
    pub counts: EventCounts,
}

impl Kind {
    const ALL: [Self; 6] =
        [Self::Task, Self::Result, Self::Message, Self::Batch, Self::Undone, Self::Lock];

    pub fn name(self) -> &'static str {
        ["task", "result", "message", "batch", "undone", "lock"][self as usize]
    }

    pub fn tuple(self, group: i64, index: i64) -> Tuple {
        tuple![self.name(), group, index]
    }
}

impl Item {
    fn decode(id: i64, bytes: &[u8]) -> Self {
        let all = Vec::from_iter(fields(bytes));
        let [Field::String(name), Field::Int(group), Field::Int(index)] = all[..] else {
            panic!("nobody has written {all:?}");
        };
        let kind = Kind::ALL.into_iter().find(|kind| kind.name() == name).unwrap();
        Self { id, kind, group, index }
    }

    pub fn all_of(found: &[(i64, WireTuple)]) -> Vec<Self> {
        found.iter().map(|(id, tuple)| Self::decode(*id, &tuple.0)).collect()
    }
}

impl Effect {
    pub fn item(self) -> Item {
        let (Self::Written(item) | Self::Updated(item) | Self::Taken(item)) = self;
        item
    }
}

impl From<TupleChange> for WatchEvent {
    fn from(TupleChange { id, before, after, is_expiry }: TupleChange) -> Self {
        let decode = |form: Option<Bytes>| form.map(|bytes| Item::decode(id, &bytes));
        Self::Change { before: decode(before), after: decode(after), is_expiry }
    }
}

impl History {
    pub fn effects(&self) -> impl Iterator<Item = (Effect, &Span)> {
        self.changes.iter().flat_map(|it| it.effects.iter().map(|effect| (*effect, &it.span)))
    }
}
