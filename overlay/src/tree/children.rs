//! A node's children in one tree.

use std::{collections::BTreeMap, ops::Range};

use rootcast_base::{Contact, NodeId, Rare, Time, invariant};

use super::{
    dependents::Dependents,
    message::{Edge, PathState, TreeMessage},
    output::{EdgeContext, TreeNodeOutput},
};
use crate::Key;

#[derive(Debug, Default)]
pub(super) struct Children {
    children: BTreeMap<NodeId, Child>,
}

#[derive(Debug)]
struct Child {
    contact: Contact,
    edge: Edge,
    /// The number of the child's pending barrier, and the number of this node's own barrier that
    /// must be acknowledged first.
    barrier: Option<(u64, u64)>,
    acked: u64,
    /// The last status that the child was sent.
    reported: Option<(u64, PathState<()>)>,
    /// The backup that it was last told of, if it is a guest.
    backup: Option<NodeId>,
    dependents: Dependents,
    is_pushed_down: bool,
    /// How many newcomers were pushed down to it.
    pushed_down_count: u32,
}

impl Children {
    pub fn is_empty(&self) -> bool {
        self.children.is_empty()
    }

    pub fn count(&self) -> usize {
        self.children.len()
    }

    pub fn edges(&self) -> impl Iterator<Item = (Contact, Edge)> {
        self.children.values().map(|child| (child.contact, child.edge))
    }

    pub fn edge(&self, id: NodeId) -> Option<Edge> {
        self.children.get(&id).map(|child| child.edge)
    }

    /// Takes a newcomer or, past the cap, pushes it or another child down. Returns whether the
    /// newcomer is a child now.
    pub fn add(
        &mut self,
        key: Key,
        (contact, edge): (Contact, Edge),
        cap: usize,
        cx: &mut EdgeContext<'_>,
    ) -> bool {
        // A guest is never pushed down, so nobody need be counted for it.
        let siblings = contact.is_member().then(|| self.children.values()).into_iter().flatten();
        let staying =
            siblings.filter(|it| !it.is_pushed_down && !cx.peers.is_suspected(it.contact.id));
        let mut members: Vec<_> =
            staying.map(|child| child.contact).filter(Contact::is_member).collect();
        if members.len() >= cap.max(1) {
            // A node only ever goes under one that is closer to the key.
            members.sort_by_key(|member| key.rank(member.id));
            let closer =
                members.partition_point(|member| key.rank(member.id) < key.rank(contact.id));
            if let Some(sibling) = self.choose_push_down_target(&members[..closer], cap, cx) {
                cx.rare.note(Rare::NewcomerPushedDown);
                cx.send(contact, edge, TreeMessage::PushDown(sibling));
                return false;
            }
            if let Some(farthest) = members.last().and_then(|last| self.children.get_mut(&last.id))
            {
                cx.rare.note(Rare::ChildPushedDown);
                farthest.is_pushed_down = true;
                cx.send(farthest.contact, farthest.edge, TreeMessage::PushDown(contact));
            }
        }
        let (barrier, reported) = (None, None);
        let child = Child {
            contact,
            edge,
            barrier,
            acked: 0,
            reported,
            backup: None,
            dependents: Dependents::default(),
            is_pushed_down: false,
            pushed_down_count: 0,
        };
        self.children.insert(contact.id, child);
        cx.output.push(TreeNodeOutput::ChildAdded(contact, edge));
        true
    }

    /// The child with the shortest round trip. One that has had `cap` newcomers pushed down to it
    /// counts as twice as far.
    fn choose_push_down_target(
        &mut self,
        among: &[Contact],
        cap: usize,
        cx: &EdgeContext<'_>,
    ) -> Option<Contact> {
        let cost = |member: &&Contact| {
            let round_trip = cx.peers.round_trip(member.id).unwrap_or(cx.settings.grace);
            let pushed_down_count =
                self.children.get(&member.id).map_or(0, |child| child.pushed_down_count);
            round_trip.as_micros().max(1) * (cap.max(1) as u128 + u128::from(pushed_down_count))
        };
        let nearest = among.iter().min_by_key(cost)?;
        let child = self.children.get_mut(&nearest.id)?;
        child.pushed_down_count = child.pushed_down_count.saturating_add(1);
        Some(child.contact)
    }

    pub fn remove(&mut self, id: NodeId) -> Option<((Contact, Edge), Dependents)> {
        self.children.remove(&id).map(|child| ((child.contact, child.edge), child.dependents))
    }

    /// Takes a child's `Dependent` or `Own`.
    pub fn update_dependents(&mut self, id: NodeId, message: &TreeMessage) {
        self.children.get_mut(&id).into_iter().for_each(|child| child.dependents.update(message));
    }

    /// Takes a grandchild's release. That may have found its parent dead before this node has.
    pub fn release(&mut self, from: NodeId, edge: Edge, message: &TreeMessage) {
        self.children.values_mut().for_each(|child| child.dependents.release(from, edge, message));
    }

    /// Notes a child's barrier, which is acknowledged when our own barrier `ours` is.
    pub fn note_barrier(&mut self, id: NodeId, theirs: u64, ours: u64) {
        if let Some(child) = self.children.get_mut(&id) {
            child.barrier = Some((theirs, ours));
        }
    }

    /// Makes the children's pending barriers wait for barrier 1, which is the `Attach` on a new
    /// edge.
    pub fn restart_barriers(&mut self) {
        let open = self.children.values_mut().filter_map(|child| child.barrier.as_mut());
        open.for_each(|(_, ours)| *ours = 1);
    }

    /// Sends each child its status if that has changed, now that our barriers up to `acked` are
    /// acknowledged. Guests are also told of a new `backup`.
    pub fn report(
        &mut self,
        (acked, path_state): (u64, PathState<Time>),
        backup: Option<Contact>,
        cx: &mut EdgeContext<'_>,
    ) {
        for child in self.children.values_mut() {
            if let Some(backup) = backup.filter(|_| !child.contact.is_member())
                && child.backup.replace(backup.id) != Some(backup.id)
            {
                cx.send(child.contact, child.edge, TreeMessage::Backup(backup));
            }
            if let Some((theirs, _)) = child.barrier.take_if(|(_, ours)| *ours <= acked) {
                child.acked = theirs;
            }
            let status = Some((child.acked, path_state.map(drop)));
            if child.acked > 0 && std::mem::replace(&mut child.reported, status) != status {
                let path_state = path_state.map(|since| since.age(cx.now));
                cx.send(child.contact, child.edge, TreeMessage::Status(child.acked, path_state));
            }
        }
    }

    /// Checks that each child's barrier waits for one of our `open_barriers`.
    pub fn check_invariants(&self, open_barriers: Range<u64>) -> Result<(), String> {
        for (id, child) in &self.children {
            invariant!(*id == child.contact.id, id, child);
            let is_open = |(_, ours)| open_barriers.contains(&ours);
            invariant!(child.barrier.is_none_or(is_open), child, open_barriers);
        }
        Ok(())
    }
}
