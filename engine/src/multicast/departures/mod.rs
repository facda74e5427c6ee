//! What a node remembers of the publishers that have departed from its trees.
//!
//! A flow is offered only while its publisher is there. So that a subscription which was out of
//! touch for all that time still gets its gap, the root keeps a log of such flows, also when nobody
//! subscribes. Every record goes down the tree at once, and a new child is sent the whole log. A
//! root hands its logs to the next, and they are merged when two rings meet. Records are numbered,
//! so a node can tell when it has missed one that is no longer kept.
//!
//! This module stores the logs. `tree/departures.rs` sends them, and finds the gaps.

mod log;

use std::collections::{BTreeMap, BTreeSet};

use rootcast_base::{Incarnation, Time, invariant};
use rootcast_overlay::Key;

use crate::wire::{FlowRecord, LogId, LogTail};
use log::DepartureLog;
pub(super) use log::LogUpdate;

/// How many roots' logs are kept for one tree.
const MAX_LOGS: usize = 8;

/// For how many keys logs are kept though this node has no other part in their trees.
const MAX_UNUSED_KEYS: usize = 16_384;

/// The logs of all trees.
#[derive(Debug)]
pub(super) struct Departures {
    trees: BTreeMap<Key, TreeDepartures>,
    /// The keys whose trees have been dropped, by when they were.
    unused: BTreeSet<(Time, Key)>,
    last_log: LogId,
}

/// The logs of one tree.
#[derive(Debug, Default)]
pub(super) struct TreeDepartures {
    logs: Vec<DepartureLog>,
    /// The log that this node writes as the root.
    own: Option<LogId>,
    /// Whether this node has them as the root, or is to pass them on to the root.
    is_keeper: bool,
    /// When the last message in any evicted log was published.
    evicted: Option<Time>,
    unused_since: Option<Time>,
}

impl TreeDepartures {
    /// A log, which takes the place of the oldest if it is new and there is no room.
    fn log(&mut self, id: LogId) -> &mut DepartureLog {
        let index = self.logs.iter().position(|log| log.id() == id).unwrap_or_else(|| {
            if self.logs.len() == MAX_LOGS {
                // Every node of the tree chooses the same one.
                self.logs.sort_by_key(DepartureLog::published);
                let evicted = self.logs.remove(0);
                self.evicted = self.evicted.max(evicted.published());
                self.own.take_if(|own| *own == evicted.id());
            }
            self.logs.reserve_exact(1);
            self.logs.push(DepartureLog::new(id));
            self.logs.len() - 1
        });
        &mut self.logs[index]
    }

    /// Merges a log from the parent or, if it `is_handover`, from a former root.
    pub fn merge(&mut self, tail: LogTail, is_handover: bool, now: Time) -> Vec<LogUpdate> {
        self.is_keeper |= is_handover;
        // A log that has no record left, and is older than all of these, is one that was evicted here.
        let published = tail.skipped_published.map(|age| now - age);
        let is_newer = |log: &DepartureLog| log.id() != tail.log && published < log.published();
        if tail.records.is_empty() && self.logs.len() == MAX_LOGS && self.logs.iter().all(is_newer)
        {
            return Vec::new();
        }
        self.log(tail.log).merge(tail, now)
    }

    pub fn whole(&self, now: Time) -> impl Iterator<Item = LogTail> {
        self.logs.iter().flat_map(move |log| log.whole(now))
    }

    pub fn take_unsent(&mut self, now: Time) -> Vec<LogTail> {
        self.logs.iter_mut().flat_map(|log| log.take_unsent(now)).collect()
    }

    /// The time from before which records are missing, because their log was evicted.
    pub fn evicted(&self) -> Option<Time> {
        self.evicted
    }

    fn has_records(&self) -> bool {
        self.logs.iter().any(DepartureLog::has_records)
    }

    pub fn is_keeper(&self) -> bool {
        self.is_keeper
    }

    /// This node is the root (`true`), or has passed the logs on.
    pub fn set_keeper(&mut self, is_keeper: bool) {
        self.is_keeper = is_keeper;
    }
}

impl Departures {
    pub fn new(incarnation: Incarnation) -> Self {
        Self { trees: BTreeMap::new(), unused: BTreeSet::new(), last_log: LogId(incarnation.0) }
    }

    /// The logs of a tree that is in use.
    pub fn get(&mut self, key: Key) -> Option<&mut TreeDepartures> {
        let tree = self.trees.get_mut(&key)?;
        tree.unused_since.take().inspect(|since| _ = self.unused.remove(&(*since, key)));
        Some(tree)
    }

    pub fn get_or_insert(&mut self, key: Key) -> &mut TreeDepartures {
        self.get(key);
        self.trees.entry(key).or_default()
    }

    /// Adds a record to the log that this node writes as the key's root.
    pub fn append(&mut self, key: Key, record: FlowRecord<Time>, now: Time) {
        self.last_log.0 = self.last_log.0.wrapping_add(1);
        let new = self.last_log;
        let tree = self.get_or_insert(key);
        let own = *tree.own.get_or_insert(new);
        tree.is_keeper = true;
        tree.log(own).push(record, now);
    }

    /// The key's tree is dropped, so only a keeper still needs the logs. Returns whether records were
    /// evicted to keep within the limit.
    pub fn note_unused(&mut self, key: Key, now: Time) -> bool {
        match self.get(key) {
            Some(tree) if tree.is_keeper => {
                tree.unused_since = Some(now);
                self.unused.insert((now, key));
            }
            _ => _ = self.trees.remove(&key),
        }
        let is_full = self.unused.len() > MAX_UNUSED_KEYS;
        let mut has_lost_records = false;
        // Each eviction is announced in all of this node's trees, so they are made seldom.
        while is_full
            && self.unused.len() > MAX_UNUSED_KEYS / 4 * 3
            && let Some((_, key)) = self.unused.pop_first()
        {
            has_lost_records |= self.trees.remove(&key).is_some_and(|tree| tree.has_records());
        }
        has_lost_records
    }

    /// The keys whose logs this node has as the root, or is to pass on.
    pub fn kept_keys(&self) -> impl Iterator<Item = Key> {
        self.trees.iter().filter(|(_, tree)| tree.is_keeper).map(|(key, _)| *key)
    }

    /// Drops the records that came before a time. An unused key with none left is forgotten, unless
    /// it `may_have_other_root`, whose subscribers would have to be told when the rings meet.
    pub fn expire(&mut self, before: Time, mut may_have_other_root: impl FnMut(Key) -> bool) {
        self.trees.retain(|key, tree| {
            tree.logs.iter_mut().for_each(|log| log.expire(before));
            let since =
                tree.unused_since.filter(|_| !tree.has_records() && !may_have_other_root(*key));
            since.inspect(|since| _ = self.unused.remove(&(*since, *key))).is_none()
        });
    }

    /// Checks the limits, and that exactly the keys with no tree are listed as unused.
    pub fn check_invariants(&self, has_tree: impl Fn(Key) -> bool) -> Result<(), String> {
        let unused = self.trees.iter().filter_map(|(key, it)| Some((it.unused_since?, *key)));
        invariant!(self.unused == unused.collect() && self.unused.len() <= MAX_UNUSED_KEYS);
        for (key, tree) in &self.trees {
            invariant!(has_tree(*key) == tree.unused_since.is_none(), key);
            invariant!(tree.logs.len() <= MAX_LOGS, key);
        }
        Ok(())
    }
}
