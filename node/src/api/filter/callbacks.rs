//! The callbacks that run when a filter's topics change.

use std::{collections::BTreeMap, fmt, sync::Arc};

use rootcast_engine::Pattern;

use crate::support::panics::catch_panic;

/// Names one callback of one [`Filter`](crate::Filter).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CallbackId(u64);

impl fmt::Display for CallbackId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// How [the topics that a filter cares about](crate::Filter::topics) have changed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TopicChange {
    added: Vec<String>,
    removed: Vec<String>,
}

impl TopicChange {
    /// `before` and `after` must be sorted.
    pub(super) fn between(before: &[Pattern], after: &[Pattern]) -> Option<Self> {
        let only_in = |these: &[Pattern], those: &[Pattern]| {
            let own = these.iter().filter(|pattern| those.binary_search(pattern).is_err());
            own.map(|pattern| pattern.as_str().to_owned()).collect()
        };
        (before != after)
            .then(|| Self { added: only_in(after, before), removed: only_in(before, after) })
    }

    /// The patterns that are new.
    pub fn added(&self) -> &[String] {
        &self.added
    }

    /// The patterns that are gone.
    pub fn removed(&self) -> &[String] {
        &self.removed
    }
}

type Callback = Arc<dyn Fn(&TopicChange) + Send + Sync>;

/// The callbacks run on a clone, outside the lock, so that they may use the filter.
#[derive(Clone, Default)]
pub(super) struct TopicCallbacks {
    last_id: u64,
    pub(super) attached: BTreeMap<CallbackId, Callback>,
}

impl TopicCallbacks {
    pub(super) fn attach(&mut self, callback: Callback) -> CallbackId {
        self.last_id += 1;
        self.attached.insert(CallbackId(self.last_id), callback);
        CallbackId(self.last_id)
    }

    pub(super) fn notify(self, change: &TopicChange) {
        for callback in self.attached.into_values() {
            catch_panic("a filter's callback", || callback(change));
        }
    }
}
