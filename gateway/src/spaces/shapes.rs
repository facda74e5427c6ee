//! The answers that hold tuples. A tuple goes out as its own text, never through a `Value`, which
//! would round the numbers and reorder the keys of a JSON field.

use std::fmt::Display;

use rootcast::NodeId;
use rootcast_space::{Activity, Change, ChangeKind, Entry, Operation, Tuple, TupleId};
use serde::{Serialize, Serializer, ser};
use serde_json::value::RawValue;

use crate::{Problem, json::Text};

/// What is displayed as JSON already.
pub(super) struct Raw<T>(pub T);

impl<T: Display> Serialize for Raw<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        RawValue::from_string(self.0.to_string()).map_err(ser::Error::custom)?.serialize(serializer)
    }
}

#[derive(Serialize)]
pub(super) struct Tuples {
    tuples: Vec<Found>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next: Option<Raw<TupleId>>,
}

#[derive(Serialize)]
struct Found {
    space: String,
    id: Raw<TupleId>,
    ttl_ms: Option<u128>,
    tuple: Raw<Tuple>,
}

impl Tuples {
    pub fn new(entries: impl IntoIterator<Item = Entry>, next: Option<TupleId>) -> Self {
        let found = |entry: Entry| Found {
            space: entry.space().into(),
            id: Raw(entry.id()),
            ttl_ms: entry.ttl().map(|ttl| ttl.as_millis()),
            tuple: Raw(entry.tuple().clone()),
        };
        Self { tuples: entries.into_iter().map(found).collect(), next: next.map(Raw) }
    }
}

#[derive(Serialize)]
pub(super) struct Deeds {
    activity: Vec<Deed>,
}

#[derive(Serialize)]
struct Deed {
    number: u64,
    node: Text<NodeId>,
    user: Option<String>,
    operation: Operation,
    count: u64,
    tuple: Option<Raw<Tuple>>,
}

impl From<Vec<Activity>> for Deeds {
    fn from(all: Vec<Activity>) -> Self {
        let deed = |activity: Activity| Deed {
            number: activity.number(),
            node: Text(activity.node()),
            user: activity.user().map(Into::into),
            operation: activity.operation(),
            count: activity.count(),
            tuple: activity.tuple().map(Raw),
        };
        Self { activity: all.into_iter().map(deed).collect() }
    }
}

/// One event of a watch.
#[derive(Serialize)]
#[serde(untagged)]
pub(super) enum Watched<'a> {
    Change {
        r#type: ChangeKind,
        id: Raw<TupleId>,
        before: Option<Raw<&'a Tuple>>,
        after: Option<Raw<&'a Tuple>>,
        expired: bool,
    },
    Other {
        r#type: &'static str,
        #[serde(flatten)]
        problem: Option<Problem>,
    },
}

impl<'a> Watched<'a> {
    pub const GAP: Self = Self::Other { r#type: "gap", problem: None };

    pub fn change(change: &'a Change) -> Self {
        let (before, after) = (change.before().map(Raw), change.after().map(Raw));
        Self::Change {
            r#type: change.kind(),
            id: Raw(change.id()),
            before,
            after,
            expired: change.is_expiry(),
        }
    }

    pub fn error(problem: Problem) -> Self {
        Self::Other { r#type: "error", problem: Some(problem) }
    }
}
