//! The nearest members on either side. They decide who is a key's root.

use rootcast_base::{Contact, NodeId, invariant};

use crate::Key;

/// How many members are kept on each side.
pub(super) const SIDE: usize = 8;

const HALF_RING: u128 = 1 << 127;

/// Sorted clockwise from this node, so the successor is first and the predecessor last.
#[derive(Clone, Debug)]
pub(super) struct LeafSet {
    me: NodeId,
    leaves: Vec<Contact>,
}

impl LeafSet {
    pub fn new(me: NodeId) -> Self {
        Self { me, leaves: Vec::with_capacity(2 * SIDE) }
    }

    pub fn all(&self) -> &[Contact] {
        &self.leaves
    }

    fn offset(&self, point: impl Into<Key>) -> u128 {
        point.into().bits().wrapping_sub(self.me.bits())
    }

    fn search(&self, id: NodeId) -> Result<usize, usize> {
        self.leaves.binary_search_by_key(&self.offset(id), |leaf| self.offset(leaf.id))
    }

    pub fn get(&self, id: NodeId) -> Option<Contact> {
        self.search(id).ok().map(|index| self.leaves[index])
    }

    /// Returns whether the member is new here. It may push the farthest one out.
    pub fn insert(&mut self, member: Contact) -> bool {
        match self.search(member.id) {
            Ok(index) => {
                self.leaves[index] = member;
                false
            }
            Err(index) => self.insert_at(index, member),
        }
    }

    fn insert_at(&mut self, mut index: usize, member: Contact) -> bool {
        if !self.has_room(index, member.id) {
            return false;
        }
        if self.is_full() {
            self.leaves.remove(if index < SIDE { SIDE - 1 } else { SIDE });
            index -= usize::from(index > SIDE);
        }
        self.leaves.insert(index, member);
        true
    }

    /// Adds a member that another has named. An existing entry for it is left unchanged.
    pub fn add(&mut self, member: Contact) {
        if let Err(index) = self.search(member.id) {
            self.insert_at(index, member);
        }
    }

    pub fn remove(&mut self, id: NodeId) -> bool {
        self.search(id).map(|index| self.leaves.remove(index)).is_ok()
    }

    fn is_full(&self) -> bool {
        self.leaves.len() == 2 * SIDE
    }

    pub fn adjacent(&self) -> [Option<Contact>; 2] {
        [self.leaves.first().copied(), self.leaves.last().copied()]
    }

    /// Whether no leaf lies between this node and that id.
    pub fn is_adjacent(&self, id: NodeId) -> bool {
        match self.search(id) {
            Ok(index) => index == 0 || index + 1 == self.leaves.len(),
            Err(index) => index == 0 || index == self.leaves.len(),
        }
    }

    /// For each side, the number of leaves and the farthest of them. A leaf from the other half of
    /// the ring may fill a vacancy in the set, but does not count for that side.
    pub fn sides(&self) -> [(usize, Option<Contact>); 2] {
        let split = self.leaves.partition_point(|leaf| self.offset(leaf.id) < HALF_RING);
        let after = &self.leaves[..split.min(SIDE)];
        let before = &self.leaves[split.max(self.leaves.len().saturating_sub(SIDE))..];
        [(after.len(), after.last().copied()), (before.len(), before.first().copied())]
    }

    /// An estimate of how far any member's leaf set reaches on one side: the mean of this set's two
    /// sides.
    pub fn reach(&self) -> u128 {
        let extents = self
            .sides()
            .map(|(_, farthest)| farthest.map_or(0, |leaf| Key::from(self.me).rank(leaf.id).0));
        extents[0] / 2 + extents[1] / 2
    }

    /// Whether it lacks this member, and has room for it.
    pub fn would_take(&self, id: NodeId) -> bool {
        self.search(id).is_err_and(|index| self.has_room(index, id))
    }

    /// Whether a member that sorts at `index` would be kept. In a small ring, a ninth member of one
    /// side may take a vacancy of the other. But if that side's eighth leaf is close by, the ring
    /// is large, and a ninth would soon be pushed out again.
    fn has_room(&self, index: usize, id: NodeId) -> bool {
        let eighth = match self.offset(id) < HALF_RING {
            true => (index >= SIDE).then_some(SIDE - 1),
            false => self.leaves.len().checked_sub(SIDE).filter(|eighth| index <= *eighth),
        };
        let is_close = |at: usize| Key::from(self.me).rank(self.leaves[at].id).0 < HALF_RING / 8;
        id != self.me && !(index == SIDE && self.is_full()) && !eighth.is_some_and(is_close)
    }

    /// Whether the member is the farthest of a side that is complete.
    pub fn is_last_of_side(&self, id: NodeId) -> bool {
        self.sides()
            .iter()
            .any(|(count, last)| *count == SIDE && last.is_some_and(|it| it.id == id))
    }

    /// Whether the key's root is a leaf, or this node.
    pub fn spans(&self, key: Key) -> bool {
        let [(_, after), (_, before)] = self.sides();
        !self.is_full()
            || after.is_some_and(|leaf| self.offset(key) <= self.offset(leaf.id))
            || before.is_some_and(|leaf| self.offset(key) >= self.offset(leaf.id))
    }

    pub fn check_invariants(&self) -> Result<(), String> {
        invariant!(self.leaves.len() <= 2 * SIDE && self.leaves.iter().all(Contact::is_member));
        let offsets = [0].into_iter().chain(self.leaves.iter().map(|leaf| self.offset(leaf.id)));
        invariant!(offsets.is_sorted_by(|a, b| a < b), self.leaves);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn id(position: i128) -> NodeId {
        NodeId::new(position.cast_unsigned())
    }

    #[test]
    fn it_keeps_the_eight_nearest_on_each_side_across_zero() {
        let mut leaves = LeafSet::new(id(2));
        for position in (0..61).map(|n| n * 7 % 61 - 30) {
            leaves.insert(Contact { id: id(position), addr: None });
        }
        let kept = Vec::from_iter(leaves.all().iter().map(|leaf| leaf.id));
        assert_eq!(kept, Vec::from_iter((3..=10).chain(-6..=1).map(id)));
        let spans = [-7, -6, 2, 10, 11].map(|position| leaves.spans(id(position).into()));
        assert_eq!(spans, [false, true, true, true, false]);
    }
}
