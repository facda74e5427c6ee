//! Topic aliases. The first frame of a feed that uses a topic defines a number for it, and later
//! frames carry only that number. Feeds share no aliases, since one may overtake another.
//!
//! Nothing is negotiated, and either end may forget an alias. An alias holds for one link session
//! of its sender, and is never reused. So a receiver can always tell that it lacks one. It then
//! treats the frame as lost, and the replay defines every alias again.

use std::{collections::HashMap, hash::Hash, sync::Arc, time::Duration};

use foldhash::fast::FixedState;
use rootcast_base::{NodeId, Time};
use rootcast_reliability::{FeedId, link::LinkSession};

use crate::wire::TopicAlias;

/// The sender's byte budget for aliases in use, and how long it keeps unused ones. A receiver keeps
/// more, and for longer.
const BUDGET: usize = 4 << 20;
const LIFETIME: Duration = Duration::from_secs(30);
const RECEIVER_MARGIN: u32 = 3;

/// A later incarnation of the sender numbers its aliases from the start again, but in other
/// sessions.
type AliasKey = (LinkSession, u64);

#[derive(Debug, Default)]
pub(super) struct TopicAliases {
    last: u64,
    sent: AliasTable<(FeedId, Arc<str>), AliasKey>,
    received: AliasTable<AliasKey, Arc<str>>,
}

impl TopicAliases {
    /// The aliases for a frame's topics. If `redefines`, each carries its name again.
    pub fn abbreviate(
        &mut self,
        (to, session): (NodeId, LinkSession),
        feed: FeedId,
        names: &[Arc<str>],
        redefines: bool,
    ) -> Vec<TopicAlias> {
        let alias = |name: &Arc<str>| {
            let key = (feed, name.clone());
            match self.sent.get(to, &key).filter(|it| it.0 == session) {
                Some((_, number)) if redefines => TopicAlias::Definition(number, name.clone()),
                Some((_, number)) => TopicAlias::Number(number),
                None => {
                    self.last += 1;
                    self.sent.insert(to, key, (session, self.last));
                    TopicAlias::Definition(self.last, name.clone())
                }
            }
        };
        let aliases = names.iter().map(alias).collect();
        self.sent.keep_within(BUDGET);
        aliases
    }

    /// Records the aliases that are defined here. Returns all the topic names, or `None` if an
    /// alias is unknown.
    pub fn expand(
        &mut self,
        (from, session): (NodeId, LinkSession),
        aliases: &[TopicAlias],
    ) -> Option<Arc<[Arc<str>]>> {
        let mut is_known = true;
        let name = |alias: &TopicAlias| match alias {
            TopicAlias::Number(number) => {
                self.received.get(from, &(session, *number)).unwrap_or_else(|| {
                    is_known = false;
                    Arc::default()
                })
            }
            TopicAlias::Definition(number, name) => {
                self.received.insert(from, (session, *number), name.clone());
                name.clone()
            }
        };
        let names = aliases.iter().map(name).collect();
        self.received.keep_within(BUDGET * RECEIVER_MARGIN as usize);
        is_known.then_some(names)
    }

    /// The link has broken, and the peer may have forgotten the aliases.
    pub fn forget(&mut self, peer: NodeId) {
        self.sent.forget(peer);
        self.received.forget(peer);
    }

    pub fn tidy(&mut self, now: Time) {
        self.sent.age(now, LIFETIME);
        self.received.age(now, LIFETIME * RECEIVER_MARGIN);
    }
}

/// Its iteration order must not affect any output.
type Generation<K, V> = HashMap<NodeId, HashMap<K, V, FixedState>, FixedState>;

/// A cache of two generations. A used entry moves to the young one, and the old one is dropped
/// whole.
#[derive(Debug)]
struct AliasTable<K, V> {
    young: Generation<K, V>,
    old: Generation<K, V>,
    young_bytes: usize,
    aged: Time,
}

impl<K, V> Default for AliasTable<K, V> {
    fn default() -> Self {
        let (young, old, young_bytes, aged) = Default::default();
        Self { young, old, young_bytes, aged }
    }
}

trait TableItem {
    fn bytes(&self) -> usize;
}

impl TableItem for AliasKey {
    fn bytes(&self) -> usize {
        TopicAlias::OVERHEAD
    }
}

impl TableItem for Arc<str> {
    fn bytes(&self) -> usize {
        self.len()
    }
}

impl TableItem for (FeedId, Arc<str>) {
    fn bytes(&self) -> usize {
        self.1.len()
    }
}

impl<K: TableItem + Hash + Eq, V: TableItem + Clone> AliasTable<K, V> {
    fn get(&mut self, peer: NodeId, key: &K) -> Option<V> {
        if let Some(value) = self.young.get(&peer).and_then(|entries| entries.get(key)) {
            return Some(value.clone());
        }
        let (key, value) = self.old.get_mut(&peer)?.remove_entry(key)?;
        self.insert(peer, key, value.clone());
        Some(value)
    }

    fn insert(&mut self, peer: NodeId, key: K, value: V) {
        let bytes = key.bytes() + value.bytes();
        if self.young.entry(peer).or_default().insert(key, value).is_none() {
            self.young_bytes += bytes;
        }
    }

    fn forget(&mut self, peer: NodeId) {
        self.young.remove(&peer);
        self.old.remove(&peer);
    }

    fn keep_within(&mut self, budget: usize) {
        if self.young_bytes > budget {
            self.rotate();
        }
    }

    fn age(&mut self, now: Time, lifetime: Duration) {
        if self.aged + lifetime <= now {
            self.aged = now;
            self.rotate();
        }
    }

    fn rotate(&mut self) {
        (self.old, self.young_bytes) = (std::mem::take(&mut self.young), 0);
    }
}
