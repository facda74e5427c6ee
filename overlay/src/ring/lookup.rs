//! Routing a bare key to its root, to measure the way there.

use super::{Phase, Ring, RingMessage, message::Lookup};
use crate::{Key, RingOutput, turn::RingTurn};

impl Lookup {
    /// A search for the root of `key`, which that root reports under `tag`.
    pub fn new(key: Key, tag: u64) -> Self {
        Self { key, tag, hops: 0 }
    }
}

impl Ring {
    pub fn handle_lookup(&mut self, lookup: Lookup, turn: &mut RingTurn<'_>) {
        let hop = match &mut self.phase {
            Phase::Joining(join) => return join.hold(lookup),
            Phase::Active => self.next_hop(lookup.key, None),
            // Its leaves have been told to route around it, so they will not send it back.
            Phase::Leaving => {
                self.leaves.all().iter().copied().min_by_key(|leaf| lookup.key.rank(leaf.id))
            }
        };
        match (hop, lookup.hops.checked_add(1)) {
            (Some(hop), Some(hops)) => {
                turn.send(hop, RingMessage::Lookup(Lookup { hops, ..lookup }));
            }
            (None, _) if self.is_active() => {
                turn.output.push(RingOutput::Arrived { tag: lookup.tag, hops: lookup.hops });
            }
            _ => {}
        }
    }

    /// The hop that failed does not count.
    pub(super) fn reroute_lookup(&mut self, lookup: Lookup, turn: &mut RingTurn<'_>) {
        self.handle_lookup(Lookup { hops: lookup.hops.saturating_sub(1), ..lookup }, turn);
    }
}
