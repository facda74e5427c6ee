//! A tuple as it is in a space, and a change to one.

use std::{fmt, ops::Deref, str::FromStr, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::{Error, Tuple, error::invalid, wire};

/// Names a tuple at its host. A later write has a higher one, whenever its transaction commits.
/// An update keeps it, and so does the
/// tuple's copy in a new version. It is displayed and parsed as a number, and converts to and from one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TupleId(pub(crate) i64);

impl From<i64> for TupleId {
    fn from(number: i64) -> Self {
        Self(number)
    }
}

impl From<TupleId> for i64 {
    fn from(id: TupleId) -> Self {
        id.0
    }
}

impl fmt::Display for TupleId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for TupleId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        text.trim().parse().map(Self).map_err(|_| invalid("a tuple's id is a whole number"))
    }
}

/// A tuple that was found. It dereferences to its [`Tuple`].
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    space: Arc<str>,
    id: TupleId,
    tuple: Tuple,
}

impl Entry {
    pub(crate) fn new(space: &Arc<str>, (id, tuple): wire::FoundTuple) -> Self {
        Self { space: space.clone(), id: TupleId(id), tuple: tuple.into() }
    }

    /// The name of the space that it was found in.
    pub fn space(&self) -> &str {
        &self.space
    }

    /// Its id.
    pub fn id(&self) -> TupleId {
        self.id
    }

    /// Its fields, and what was left of its time to live.
    pub fn tuple(&self) -> &Tuple {
        &self.tuple
    }
}

impl Deref for Entry {
    type Target = Tuple;

    fn deref(&self) -> &Tuple {
        &self.tuple
    }
}

/// One item of a [`Watch`](crate::Watch).
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Event {
    /// A change that was committed.
    Change(Change),
    /// Changes were missed here, as the host no longer has them. Read the space to catch up.
    #[non_exhaustive]
    Gap,
}

/// What was done to a tuple.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ChangeKind {
    // Variants are encoded by index, so a new one goes last.
    /// It was written.
    Write,
    /// Its fields were replaced.
    Update,
    /// It was deleted or taken, or it [expired](Change::is_expiry).
    Delete,
}

impl ChangeKind {
    /// Every kind.
    pub const ALL: &[Self] = &[Self::Write, Self::Update, Self::Delete];

    pub(crate) fn of<T>(before: &Option<T>, after: &Option<T>) -> Self {
        match (before, after) {
            (None, _) => Self::Write,
            (_, None) => Self::Delete,
            _ => Self::Update,
        }
    }
}

/// A tuple before and after a change.
#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    id: TupleId,
    before: Option<Tuple>,
    after: Option<Tuple>,
    is_expiry: bool,
}

impl Change {
    pub(crate) fn new(((id, before, after), is_expiry): (wire::TupleChange, bool)) -> Self {
        let [before, after] = [before, after].map(|it| it.map(|bytes| Tuple { bytes, ttl: None }));
        Self { id: TupleId(id), before, after, is_expiry }
    }

    /// What was done.
    pub fn kind(&self) -> ChangeKind {
        ChangeKind::of(&self.before, &self.after)
    }

    /// Whether it is a [`Delete`](ChangeKind::Delete) that no call made: the time to live ran out.
    pub fn is_expiry(&self) -> bool {
        self.is_expiry
    }

    /// The tuple's id.
    pub fn id(&self) -> TupleId {
        self.id
    }

    /// Its fields before, unless this wrote it.
    pub fn before(&self) -> Option<&Tuple> {
        self.before.as_ref()
    }

    /// Its fields after, unless this deleted it.
    pub fn after(&self) -> Option<&Tuple> {
        self.after.as_ref()
    }
}
