//! The unacknowledged edits of subscriptions whose rules have gone from a publisher.
//!
//! Such a subscription may have ended. It may also only be out of touch, and come back before it has
//! read the edits.

use std::collections::VecDeque;

use super::replica::{FilterReplica, UnackedEdits};
use crate::SubscriptionAddress;

/// Past this many bytes, the edits of the subscription that went first are evicted.
const MAX_DORMANT_BYTES: usize = 4 << 20;

#[derive(Default)]
pub(super) struct DormantEdits {
    /// Oldest first, each with its size.
    subscriptions: VecDeque<(SubscriptionAddress, UnackedEdits, usize)>,
    bytes: usize,
    /// The highest number of any trigger result whose edits were evicted.
    evicted_until: Option<u64>,
}

impl DormantEdits {
    /// Keeps the edits of a replica that has no rules left.
    pub(super) fn insert(&mut self, address: SubscriptionAddress, mut edits: UnackedEdits) {
        if edits.last_number().is_none() {
            return;
        }
        let size = edits.shrink();
        self.bytes += size;
        self.subscriptions.push_back((address, edits, size));
        while self.bytes > MAX_DORMANT_BYTES
            && let Some((_, evicted, size)) = self.subscriptions.pop_front()
        {
            self.bytes -= size;
            self.evicted_until = self.evicted_until.max(evicted.last_number());
        }
    }

    /// The replica for a subscription whose first rule has arrived. If it may have had edits, the
    /// replica rejects nothing until the subscriber has acknowledged them.
    pub(super) fn take_replica<C: Clone + Default + 'static>(
        &mut self,
        address: SubscriptionAddress,
    ) -> FilterReplica<C> {
        let position = self.subscriptions.iter().position(|(other, ..)| *other == address);
        let Some((_, edits, size)) = position.and_then(|it| self.subscriptions.remove(it)) else {
            // Whose edits were evicted is not recorded, since that would grow without bound.
            return FilterReplica::new(UnackedEdits::default(), self.evicted_until);
        };
        self.bytes -= size;
        let doubted_until = edits.last_number();
        FilterReplica::new(edits, doubted_until)
    }

    /// Whether the sizes add up and are within the limit, and no subscription here has a replica.
    pub(super) fn is_consistent(&self, has_replica: impl Fn(&SubscriptionAddress) -> bool) -> bool {
        self.bytes == self.subscriptions.iter().map(|(.., size)| size).sum::<usize>()
            && self.bytes <= MAX_DORMANT_BYTES
            && !self.subscriptions.iter().any(|(address, ..)| has_replica(address))
    }
}
