//! A leaf set in a quarter of its bytes. Neighbours mostly know the same members, so each says where
//! its leaves are, and is sent only those that it lacks.

use rootcast_base::{Contact, NodeId, bounded};
use serde::{Deserialize, Serialize};

use super::leaf_set::{LeafSet, SIDE};

/// The leading bytes of an id. Among a million members, two share them once in 500 clusters, and
/// then still find each other, since a greeting and a `Found` name members in full.
type Point = [u8; 6];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sketch(#[serde(deserialize_with = "bounded::list::<{ 2 * SIDE }, _, _>")] Vec<Point>);

fn point(id: NodeId) -> Point {
    let bytes = <[u8; 16]>::from(id);
    std::array::from_fn(|index| bytes[index])
}

fn place(point: Point) -> NodeId {
    NodeId::from(std::array::from_fn(|index| point.get(index).copied().unwrap_or(0)))
}

impl Sketch {
    pub(super) fn of(leaves: &LeafSet) -> Self {
        Self(leaves.all().iter().map(|leaf| point(leaf.id)).collect())
    }

    pub(super) fn places(&self) -> impl Iterator<Item = NodeId> + Clone {
        self.0.iter().copied().map(place)
    }

    /// Those of `members` that the leaf set of `owner`, which this is the sketch of, would keep if
    /// it were offered them all.
    pub(super) fn lacks(
        &self,
        owner: NodeId,
        members: impl Iterator<Item = Contact> + Clone,
    ) -> Vec<Contact> {
        let blurred = |id| Contact { id: place(point(id)), addr: None };
        let mut members =
            members.filter(|it| it.id != owner && !self.0.contains(&point(it.id))).peekable();
        if members.peek().is_none() {
            return Vec::new();
        }
        let mut leaves = LeafSet::new(blurred(owner).id);
        self.places().for_each(|id| leaves.add(blurred(id)));
        members.clone().for_each(|member| leaves.add(blurred(member.id)));
        members.filter(|member| leaves.get(blurred(member.id).id).is_some()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sketch_lacks_exactly_those_whom_its_leaf_set_would_keep() {
        let at = |place: i128| Contact {
            id: NodeId::new((place << 100 | 7).cast_unsigned()),
            addr: None,
        };
        let mut leaves = LeafSet::new(at(0).id);
        (-8..=7).for_each(|place| leaves.add(at(place * 2)));
        let lacked =
            Sketch::of(&leaves).lacks(at(0).id, [-20, -18, -4, 0, 3, 16, 18].map(at).into_iter());
        assert_eq!(lacked, [at(3)]);
    }
}
