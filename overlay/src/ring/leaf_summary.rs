//! A leaf set in a quarter of its bytes. Neighbours mostly know the same members, so each sends only
//! prefixes of its leaves' ids, and is sent only the leaves that it lacks.

use rootcast_base::{Contact, NodeId, bounded};
use serde::{Deserialize, Serialize};

use super::leaf_set::{LeafSet, SIDE};

/// The leading bytes of an id. Among a million members, two share them once in 500 clusters, and
/// then still find each other, since a greeting and a `Found` name members in full.
type IdPrefix = [u8; 6];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LeafSummary(
    #[serde(deserialize_with = "bounded::list::<{ 2 * SIDE }, _, _>")] Vec<IdPrefix>,
);

fn prefix(id: NodeId) -> IdPrefix {
    let bytes = <[u8; 16]>::from(id);
    std::array::from_fn(|index| bytes[index])
}

fn position(prefix: IdPrefix) -> NodeId {
    NodeId::from(std::array::from_fn(|index| prefix.get(index).copied().unwrap_or(0)))
}

impl LeafSummary {
    pub(super) fn of(leaves: &LeafSet) -> Self {
        Self(leaves.all().iter().map(|leaf| prefix(leaf.id)).collect())
    }

    pub(super) fn ids(&self) -> impl Iterator<Item = NodeId> + Clone {
        self.0.iter().copied().map(position)
    }

    /// Those of `members` that `owner` would keep if it were offered them all. This summarises
    /// `owner`'s leaf set.
    pub(super) fn lacks(
        &self,
        owner: NodeId,
        members: impl Iterator<Item = Contact> + Clone,
    ) -> Vec<Contact> {
        let truncated = |id| Contact { id: position(prefix(id)), addr: None };
        let mut members =
            members.filter(|it| it.id != owner && !self.0.contains(&prefix(it.id))).peekable();
        if members.peek().is_none() {
            return Vec::new();
        }
        let mut leaves = LeafSet::new(truncated(owner).id);
        self.ids().for_each(|id| leaves.add(truncated(id)));
        members.clone().for_each(|member| leaves.add(truncated(member.id)));
        members.filter(|member| leaves.get(truncated(member.id).id).is_some()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_summary_lacks_exactly_the_members_that_its_leaf_set_would_keep() {
        let at = |position: i128| Contact {
            id: NodeId::new((position << 100 | 7).cast_unsigned()),
            addr: None,
        };
        let mut leaves = LeafSet::new(at(0).id);
        (-8..=7).for_each(|position| leaves.add(at(position * 2)));
        let lacked = LeafSummary::of(&leaves)
            .lacks(at(0).id, [-20, -18, -4, 0, 3, 16, 18].map(at).into_iter());
        assert_eq!(lacked, [at(3)]);
    }
}
