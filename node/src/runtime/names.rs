//! The names of other nodes, as their handshakes and the answers to surveys have given them.

use std::{num::NonZeroUsize, sync::Arc, time::Duration};

use lru::LruCache;
use rootcast_engine::{NodeId, Time};

/// Four times the default of `max_connections`.
const MAX_NAMES: NonZeroUsize = NonZeroUsize::new(16_384).unwrap();
/// How long a name that was not found is not searched for again.
const SEARCH_PAUSE: Duration = Duration::from_secs(10);

pub(crate) struct NodeNames(LruCache<NodeId, NameEntry>);

enum NameEntry {
    Known(Arc<str>),
    NotFound(Time),
}

impl Default for NodeNames {
    fn default() -> Self {
        Self(LruCache::sparse(MAX_NAMES))
    }
}

impl NodeNames {
    pub(crate) fn insert(&mut self, id: NodeId, name: &str) {
        if !name.is_empty() {
            self.0.put(id, NameEntry::Known(name.into()));
        }
    }

    pub(crate) fn get(&self, id: NodeId) -> Option<Arc<str>> {
        match self.0.peek(&id)? {
            NameEntry::Known(name) => Some(name.clone()),
            NameEntry::NotFound(_) => None,
        }
    }

    /// Whether the name is unknown, and no search for it has just failed.
    pub(crate) fn is_worth_a_search(&self, id: NodeId, now: Time) -> bool {
        self.0
            .peek(&id)
            .is_none_or(|it| matches!(it, NameEntry::NotFound(at) if *at + SEARCH_PAUSE <= now))
    }

    pub(crate) fn note_search(&mut self, id: NodeId, now: Time) {
        if self.get(id).is_none() {
            self.0.put(id, NameEntry::NotFound(now));
        }
    }
}
