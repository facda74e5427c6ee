//! The interest layer: what subscriptions want, and who they are.
//!
//! [`Interest`] holds this node's subscriptions. [`TreeInterest`] carries their entries through one
//! tree: up to the root, merged at each hop, and from there down to the publishers. The layer above
//! matches batches against it with a [`BatchMatcher`], and [`TopicInterest`] tells a publisher who
//! listens on a topic.

mod change;
mod counts;
mod entry;
mod index;
mod local;
mod matching;
mod misses;
mod opaque;
mod remote;
mod selection;
mod subscription;
mod topic;
mod tree;

use rootcast_overlay::Key;

#[cfg(test)]
pub(crate) use change::{ChangeAssembler, InterestChange};
#[cfg(test)]
pub(crate) use entry::InterestEntry;
pub use entry::{
    Predicate, Role, Rule, StoreRef, StreamRef, SubscribeOptions, SubscriptionAddress,
};
pub(crate) use index::MessageView;
pub(crate) use local::{LocalInterest, SubscriptionEdit};
pub(crate) use matching::{BatchMatcher, Matched};
pub use opaque::OpaqueRule;
pub(crate) use remote::RemoteInterest;
pub use selection::Selection;
pub use topic::Listening;
pub(crate) use topic::TopicInterest;
pub(crate) use tree::{
    Confidence, Grant, GroupSnapshot, InterestContext, StreamListValidity, TreeInterest,
    TreeStanding, WorkerList,
};

/// The interest that is not tied to one tree.
#[derive(Debug)]
pub(crate) struct Interest {
    pub local: LocalInterest,
    pub remote: RemoteInterest,
}

impl Interest {
    /// Checks both parts against all of the node's trees.
    pub fn check_invariants(&self, trees: &[(Key, &TreeInterest)]) -> Result<(), String> {
        let entries = trees.iter().flat_map(|(key, tree)| {
            tree.local_entries().into_iter().map(|(id, entry)| (*key, id, entry))
        });
        self.local.check_invariants(entries.collect())?;
        let entries = trees.iter().flat_map(|(_, tree)| tree.aggregated_entries());
        let doubtful = trees.iter().filter(|(_, tree)| tree.workers().may_hide_workers());
        self.remote.check_invariants(entries, doubtful.count())
    }
}
