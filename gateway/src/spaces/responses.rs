//! The JSON responses that hold tuples. A tuple goes out as its own text, never through a `Value`,
//! which would round the numbers and reorder the keys of a JSON field.

use std::fmt::Display;

use rootcast::NodeId;
use rootcast_formats::json::AsString;
use rootcast_space::{Activity, Change, ChangeKind, Entry, Operation, Tuple, TupleId};
use serde::{Serialize, Serializer, ser};
use serde_json::value::RawValue;

use crate::Problem;

/// Serializes a value whose `Display` output is already JSON.
pub(super) struct RawJson<T>(pub T);

impl<T: Display> Serialize for RawJson<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        RawValue::from_string(self.0.to_string()).map_err(ser::Error::custom)?.serialize(serializer)
    }
}

#[derive(Serialize)]
pub(super) struct TuplesResponse {
    tuples: Vec<EntryJson>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next: Option<RawJson<TupleId>>,
}

#[derive(Serialize)]
struct EntryJson {
    space: String,
    id: RawJson<TupleId>,
    ttl_ms: Option<u128>,
    tuple: RawJson<Tuple>,
}

impl TuplesResponse {
    pub fn new(entries: impl IntoIterator<Item = Entry>, next: Option<TupleId>) -> Self {
        let found = |entry: Entry| EntryJson {
            space: entry.space().into(),
            id: RawJson(entry.id()),
            ttl_ms: entry.ttl().map(|ttl| ttl.as_millis()),
            tuple: RawJson(entry.tuple().clone()),
        };
        Self { tuples: entries.into_iter().map(found).collect(), next: next.map(RawJson) }
    }
}

#[derive(Serialize)]
pub(super) struct ActivityResponse {
    activity: Vec<ActivityJson>,
}

#[derive(Serialize)]
struct ActivityJson {
    number: u64,
    node: AsString<NodeId>,
    user: Option<String>,
    operation: Operation,
    count: u64,
    tuple: Option<RawJson<Tuple>>,
}

impl From<Vec<Activity>> for ActivityResponse {
    fn from(all: Vec<Activity>) -> Self {
        let to_json = |activity: Activity| ActivityJson {
            number: activity.number(),
            node: AsString(activity.node()),
            user: activity.user().map(Into::into),
            operation: activity.operation(),
            count: activity.count(),
            tuple: activity.tuple().map(RawJson),
        };
        Self { activity: all.into_iter().map(to_json).collect() }
    }
}

/// One event of a watch.
#[derive(Serialize)]
#[serde(untagged)]
pub(super) enum WatchEventJson<'a> {
    Change {
        r#type: ChangeKind,
        id: RawJson<TupleId>,
        before: Option<RawJson<&'a Tuple>>,
        after: Option<RawJson<&'a Tuple>>,
        expired: bool,
    },
    Other {
        r#type: &'static str,
        #[serde(flatten)]
        problem: Option<Problem>,
    },
}

impl<'a> WatchEventJson<'a> {
    pub const GAP: Self = Self::Other { r#type: "gap", problem: None };

    pub fn change(change: &'a Change) -> Self {
        let (before, after) = (change.before().map(RawJson), change.after().map(RawJson));
        Self::Change {
            r#type: change.kind(),
            id: RawJson(change.id()),
            before,
            after,
            expired: change.is_expiry(),
        }
    }

    pub fn error(problem: Problem) -> Self {
        Self::Other { r#type: "error", problem: Some(problem) }
    }
}
