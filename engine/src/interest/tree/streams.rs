//! The streams of one tree, as a publisher knows them.
//!
//! A new root's list may lack streams until it is confirmed. So a publisher goes on with the last
//! confirmed list, and all that has been listed since. That misses no stream, because a new one is in
//! force only once this node has learnt of it, or has been given up on.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use rootcast_base::{Time, invariant, invariant_eq};

use super::context::InterestContext;
use crate::interest::{
    counts::count,
    entry::{InterestOwner, InterestSpec, StreamRef},
    index::InterestIndex,
};

/// Whether a publisher's list has every stream that is in force.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum StreamListValidity {
    #[default]
    Unknown,
    /// This node has no root, which may give up on it after this time.
    ValidUntil(Time),
    Valid,
}

/// The streams' entries, without their addresses.
#[derive(Debug, Default)]
pub(super) struct StreamList {
    /// How often each is in the aggregated interest.
    listed: BTreeMap<Arc<InterestSpec>, usize>,
    /// Those that have left it, and when to forget each if the list is confirmed then.
    removed: BTreeMap<Arc<InterestSpec>, Time>,
    /// Both kinds.
    index: InterestIndex,
}

/// A new root's list comes just before the notice which says that it is provisional.
fn removal_delay(cx: &InterestContext<'_>) -> Duration {
    cx.context.settings.heartbeat
}

impl StreamList {
    pub fn is_empty(&self) -> bool {
        self.listed.is_empty() && self.removed.is_empty()
    }

    /// Follows a stream's entry that was added to the aggregated interest (`true`), or removed.
    pub fn set(&mut self, entry: &InterestSpec, is_in: bool, cx: &mut InterestContext<'_>) {
        let spec = entry.without_address();
        if !count(&mut self.listed, &spec, is_in) {
            return;
        }
        if !is_in {
            self.removed.insert(spec, cx.context.now + removal_delay(cx));
        } else if self.removed.remove(&spec).is_none() {
            self.index.set(InterestOwner::Root, &spec, true);
            cx.remote.note_stream_change();
        }
    }

    /// Forgets the entries that a confirmed list no longer has.
    pub fn forget_removed(&mut self, cx: &mut InterestContext<'_>) {
        let now = cx.context.now;
        for (spec, _) in self.removed.extract_if(.., |_, at| *at <= now) {
            self.index.set(InterestOwner::Root, &spec, false);
            cx.remote.note_stream_change();
        }
    }

    /// When [`forget_removed`](Self::forget_removed) has work.
    pub fn deadline(&self) -> Option<Time> {
        self.removed.values().copied().min()
    }

    /// The streams that take a topic, perhaps repeated.
    pub fn on<'a>(&'a self, topic: &'a str) -> Vec<&'a StreamRef> {
        self.index.on(topic).all().filter_map(InterestSpec::stream).collect()
    }

    /// Compares the list with the streams' `entries` in the aggregated interest.
    pub fn check_invariants<'a>(
        &self,
        entries: impl Iterator<Item = &'a Arc<InterestSpec>>,
    ) -> Result<(), String> {
        let mut listed = BTreeMap::new();
        entries.for_each(|entry| _ = count(&mut listed, &entry.without_address(), true));
        invariant_eq!(self.listed, listed);
        invariant!(self.removed.keys().all(|spec| !listed.contains_key(spec)));
        invariant_eq!(self.index.iter().count(), listed.len() + self.removed.len());
        Ok(())
    }
}

impl StreamListValidity {
    pub fn is_valid_at(self, now: Time) -> bool {
        match self {
            Self::Unknown => false,
            Self::ValidUntil(until) => now < until,
            Self::Valid => true,
        }
    }

    /// What it becomes while the list is not confirmed.
    pub(super) fn unconfirmed(self, has_root: bool, cx: &InterestContext<'_>) -> Self {
        let now = cx.context.now;
        match self {
            _ if !self.is_valid_at(now) => Self::Unknown,
            _ if has_root => Self::Valid,
            Self::ValidUntil(_) => self,
            _ => {
                let since = cx.advertisers.path_state().disconnected_since().unwrap_or(now);
                Self::ValidUntil(since + cx.context.settings.grace * 2 / 3)
            }
        }
    }
}
