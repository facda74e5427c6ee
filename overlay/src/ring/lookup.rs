//! Routing a key to its root with no message, to count the hops.

use super::{Ring, RingContext, RingMessage, RingOutput, RingPhase, message::KeyLookup};
use crate::Key;

impl KeyLookup {
    /// A search for the root of `key`, which that root reports under `tag`.
    pub fn new(key: Key, tag: u64) -> Self {
        Self { key, tag, hops: 0 }
    }
}

impl Ring {
    pub fn handle_lookup(&mut self, lookup: KeyLookup, cx: &mut RingContext<'_>) {
        let hop = match &mut self.phase {
            RingPhase::Joining(join) => return join.hold(lookup),
            RingPhase::Active => self.next_hop(lookup.key, |_| false),
            // The leaves route around a leaving node, so they will not send the lookup back.
            RingPhase::Leaving => {
                self.leaves.all().iter().copied().min_by_key(|leaf| lookup.key.rank(leaf.id))
            }
        };
        match (hop, lookup.hops.checked_add(1)) {
            (Some(hop), Some(hops)) => {
                cx.send(hop, RingMessage::Lookup(KeyLookup { hops, ..lookup }));
            }
            (None, _) if self.is_active() => {
                cx.output.push(RingOutput::LookupArrived { tag: lookup.tag, hops: lookup.hops });
            }
            _ => {}
        }
    }

    /// Routes a lookup again after its next hop was doomed. The failed hop is not counted.
    pub(super) fn reroute_lookup(&mut self, lookup: KeyLookup, cx: &mut RingContext<'_>) {
        self.handle_lookup(KeyLookup { hops: lookup.hops.saturating_sub(1), ..lookup }, cx);
    }
}
