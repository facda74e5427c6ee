//! The standby copies that this member has of its neighbours' trees.
//!
//! A root sends its heir a copy of each tree: the children, their children, and the queue groups, but
//! never payload. If the root fails, the heir makes a hold of each copy, as a parent does for a lost
//! child. A root also says when its copies are *complete*. Only then does a missing copy mean that a
//! tree had no subscriber.

use std::collections::BTreeMap;

use rootcast_base::{NodeId, Time};
use rootcast_overlay::{Dependents, Edge, Key, TreeMessage};

use super::context::TreeContext;
use crate::{interest::GroupSnapshot, wire::Control};

#[derive(Debug, Default)]
pub(super) struct Standby {
    copies: BTreeMap<NodeId, StandbyCopies>,
    /// The heirs that have been told that their copies of this node's trees are complete, each with
    /// the other heir at the time.
    told_complete: Vec<(NodeId, NodeId)>,
    review_at: Option<Time>,
}

/// The copies of one root's trees.
#[derive(Debug, Default)]
pub(super) struct StandbyCopies {
    /// If they are complete, the heir of the root's other trees.
    pub complete_beside: Option<NodeId>,
    pub trees: BTreeMap<Key, StandbyCopy>,
}

/// The copy of one tree.
#[derive(Debug)]
pub(super) struct StandbyCopy {
    /// The edge by which the root has sent it.
    pub edge: Edge,
    pub dependents: Dependents,
    pub groups: Vec<GroupSnapshot>,
}

impl Standby {
    /// Takes a root's message about its copy of a tree, and returns the answer.
    pub fn handle(
        &mut self,
        root: NodeId,
        (key, edge): (Key, Edge),
        message: &TreeMessage,
    ) -> Option<TreeMessage> {
        let trees = &mut self.copies.entry(root).or_default().trees;
        match *message {
            TreeMessage::Attach { .. } => {
                let (dependents, groups) = Default::default();
                trees.insert(key, StandbyCopy { edge, dependents, groups });
                return Some(TreeMessage::Copied(1));
            }
            TreeMessage::Barrier(barrier) => return Some(TreeMessage::Copied(barrier)),
            TreeMessage::Leave => _ = trees.remove(&key),
            _ => trees.get_mut(&key)?.dependents.update(message),
        }
        None
    }

    /// Adds some queue groups to a copy or, with none, removes them all.
    pub fn handle_groups(&mut self, root: NodeId, key: Key, groups: Option<GroupSnapshot>) {
        if let Some(copy) = self.copies.get_mut(&root).and_then(|it| it.trees.get_mut(&key)) {
            match groups {
                Some(groups) => copy.groups.push(groups),
                None => copy.groups.clear(),
            }
        }
    }

    pub fn set_complete(&mut self, root: NodeId, other_heir: Option<NodeId>) {
        self.copies.entry(root).or_default().complete_beside = other_heir;
        self.copies
            .retain(|_, copies| copies.complete_beside.is_some() || !copies.trees.is_empty());
    }

    /// Takes a release from a root's child, which may have found the root dead before this node has.
    pub fn release(&mut self, from: NodeId, (key, edge): (Key, Edge), message: &TreeMessage) {
        let copies = self.copies.values_mut().filter_map(|copies| copies.trees.get_mut(&key));
        copies.for_each(|copy| copy.dependents.release(from, edge, message));
    }

    /// The link to a peer has broken. Returns the copies of its trees, which are kept no longer.
    pub fn handle_break(&mut self, peer: NodeId, now: Time) -> Option<StandbyCopies> {
        if self.told_complete.extract_if(.., |(heir, _)| *heir == peer).count() > 0 {
            self.review_at = Some(now);
        }
        self.copies.remove(&peer)
    }

    /// The ring has changed. A former heir is told at once, before its copies are taken from it.
    pub fn follow_ring(&mut self, cx: &mut TreeContext<'_>) {
        let (heirs, _) = complete_heirs(cx);
        for (former, _) in self.told_complete.extract_if(.., |(heir, _)| !heirs.contains(heir)) {
            cx.tell(former, Control::StandbyComplete(None));
        }
        self.review_at = Some(cx.now);
    }

    /// Tells the heirs whose copies are complete. The trees must have been advanced.
    pub fn advance(&mut self, cx: &mut TreeContext<'_>) {
        if self.review_at.is_some_and(|at| at <= cx.now) {
            let heirs;
            (heirs, self.review_at) = complete_heirs(cx);
            for (&heir, &other) in heirs.iter().zip(heirs.iter().rev()) {
                if !self.told_complete.contains(&(heir, other)) {
                    self.told_complete.retain(|(told, _)| *told != heir);
                    self.told_complete.push((heir, other));
                    cx.tell(heir, Control::StandbyComplete(Some(other)));
                }
            }
        }
    }

    pub fn deadline(&self) -> Option<Time> {
        self.review_at
    }
}

/// The heirs whose copies are complete. While this member may not know all its subscribers there are
/// none, and the time says when to ask again.
fn complete_heirs(cx: &mut TreeContext<'_>) -> (Vec<NodeId>, Option<Time>) {
    let standby_incomplete_until =
        cx.transport.with_ring(cx.context, |ring, cx| ring.standby_incomplete_until(cx));
    let heirs = cx.transport.ring().heirs().filter(|_| standby_incomplete_until.is_none());
    (heirs.map(|heir| heir.id).collect(), standby_incomplete_until)
}
