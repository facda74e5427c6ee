//! A tuple as it is in a space, and a change to one.

use std::{fmt, ops::Deref, str::FromStr, sync::Arc};

use crate::{ChangeKind, Error, Tuple, TupleId, error::invalid, wire};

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

/// A place between two events of a [`Watch`](crate::Watch), from which [another](crate::Space::watch_from)
/// can go on. It is displayed and parsed as text, whose form may change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WatchPosition(pub(crate) wire::LogPosition);

impl fmt::Display for WatchPosition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let wire::LogPosition { history, offset, serial } = self.0;
        write!(f, "{history:x}-{serial:x}-{offset:x}")
    }
}

impl FromStr for WatchPosition {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let mut numbers = text.trim().splitn(3, '-').map(|it| u64::from_str_radix(it, 16).ok());
        let mut parse = || {
            let (history, serial, offset) = (numbers.next()??, numbers.next()??, numbers.next()??);
            Some(Self(wire::LogPosition { history, offset, serial: serial.try_into().ok()? }))
        };
        parse().ok_or_else(|| invalid("that is not the position of a watch"))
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
    pub(crate) fn new(
        wire::TupleChange { id, before, after, is_expiry }: wire::TupleChange,
    ) -> Self {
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
