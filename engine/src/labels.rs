//! Topics' names on a link: each is spelt once, with a number that stands for it from then on.
//!
//! Nothing is agreed on, and either end may forget. A number holds for one session of its sender, and is
//! never given twice. So a receiver that lacks one knows so: it takes the frame for lost, and the replay spells
//! every name.

use std::{collections::HashMap, hash::Hash, sync::Arc, time::Duration};

use foldhash::fast::FixedState;
use rootcast_base::{NodeId, Time, bounded};
use rootcast_reliability::link::Session;
use serde::{Deserialize, Serialize};

use crate::topic::TopicLimits;

/// What a sender keeps of the names in use, and for how long of those that are not. A receiver keeps
/// more, and for longer.
const BUDGET: usize = 4 << 20;
const LIFETIME: Duration = Duration::from_secs(30);
const RECEIVER_MARGIN: u32 = 3;

/// About what an entry takes, besides its name.
const OVERHEAD: usize = 64;

/// A name as a frame has it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Label {
    Number(u64),
    Spelt(
        u64,
        #[serde(deserialize_with = "bounded::text::<{ TopicLimits::WIRE.bytes }, _, _>")] Arc<str>,
    ),
}

impl Label {
    /// About what it takes in memory.
    pub fn size(&self) -> usize {
        match self {
            Self::Number(_) => size_of::<Self>(),
            Self::Spelt(_, name) => OVERHEAD + name.len(),
        }
    }
}

/// A later run of the sender counts from the start again, under other sessions.
type Number = (Session, u64);

#[derive(Debug, Default)]
pub(crate) struct Labels {
    last: u64,
    sent: Table<Arc<str>, Number>,
    received: Table<Number, Arc<str>>,
}

impl Labels {
    pub fn abbreviate(
        &mut self,
        (to, session): (NodeId, Session),
        names: &[Arc<str>],
        spells: bool,
    ) -> Vec<Label> {
        let label = |name: &Arc<str>| match self.sent.get(to, name).filter(|it| it.0 == session) {
            Some((_, number)) if spells => Label::Spelt(number, name.clone()),
            Some((_, number)) => Label::Number(number),
            None => {
                self.last += 1;
                self.sent.insert(to, name.clone(), (session, self.last));
                Label::Spelt(self.last, name.clone())
            }
        };
        let labels = names.iter().map(label).collect();
        self.sent.keep_within(BUDGET);
        labels
    }

    /// Notes the names that are spelt, and returns all of them if it knows the rest.
    pub fn expand(
        &mut self,
        (from, session): (NodeId, Session),
        labels: &[Label],
    ) -> Option<Arc<[Arc<str>]>> {
        let mut is_known = true;
        let name = |label: &Label| match label {
            Label::Number(number) => {
                self.received.get(from, &(session, *number)).unwrap_or_else(|| {
                    is_known = false;
                    Arc::default()
                })
            }
            Label::Spelt(number, name) => {
                self.received.insert(from, (session, *number), name.clone());
                name.clone()
            }
        };
        let names = labels.iter().map(name).collect();
        self.received.keep_within(BUDGET * RECEIVER_MARGIN as usize);
        is_known.then_some(names)
    }

    /// The link has broken, and the peer may have forgotten.
    pub fn forget(&mut self, peer: NodeId) {
        self.sent.forget(peer);
        self.received.forget(peer);
    }

    pub fn tidy(&mut self, now: Time) {
        self.sent.age(now, LIFETIME);
        self.received.age(now, LIFETIME * RECEIVER_MARGIN);
    }
}

/// Its order must reach no output.
type Generation<K, V> = HashMap<NodeId, HashMap<K, V, FixedState>, FixedState>;

/// Two generations. What is used moves to the young one, and the old one is dropped whole.
#[derive(Debug)]
struct Table<K, V> {
    young: Generation<K, V>,
    old: Generation<K, V>,
    young_bytes: usize,
    aged: Time,
}

impl<K, V> Default for Table<K, V> {
    fn default() -> Self {
        let (young, old, young_bytes, aged) = Default::default();
        Self { young, old, young_bytes, aged }
    }
}

trait Entry {
    fn bytes(&self) -> usize;
}

impl Entry for Number {
    fn bytes(&self) -> usize {
        OVERHEAD
    }
}

impl Entry for Arc<str> {
    fn bytes(&self) -> usize {
        self.len()
    }
}

impl<K: Entry + Hash + Eq, V: Entry + Clone> Table<K, V> {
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
            self.turn();
        }
    }

    fn age(&mut self, now: Time, lifetime: Duration) {
        if self.aged + lifetime <= now {
            self.aged = now;
            self.turn();
        }
    }

    fn turn(&mut self) {
        (self.old, self.young_bytes) = (std::mem::take(&mut self.young), 0);
    }
}
