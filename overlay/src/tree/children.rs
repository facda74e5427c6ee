//! A node's children in one tree, and its holds for the children that have gone.
//!
//! A child that is doomed or moving may have subscribers below it that are still owed messages. A
//! *hold* stands in for it until it says that they are attached elsewhere, or the grace has passed.

use std::{collections::BTreeMap, ops::Range};

use rootcast_base::{Contact, NodeId, Rare, Time, invariant};

use super::{Edge, EdgeContext, PathState, TreeMessage, TreeNodeOutput};
use crate::Key;

#[derive(Debug, Default)]
pub(super) struct Children {
    children: BTreeMap<NodeId, Child>,
    holds: Vec<Hold>,
    last_hold: HoldId,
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
    is_pushed_down: bool,
    /// How many newcomers were pushed down to it.
    pushed_down_count: u32,
}

/// Names one hold of one `TreeNode`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct HoldId(u64);

#[derive(Debug)]
struct Hold {
    id: HoldId,
    child: NodeId,
    edge: Edge,
    until: Time,
}

impl Hold {
    fn end(self, is_given_up: bool) -> TreeNodeOutput {
        TreeNodeOutput::HoldEnded { hold: self.id, child: self.child, is_given_up }
    }
}

impl Children {
    pub fn is_empty(&self) -> bool {
        self.children.is_empty() && self.holds.is_empty()
    }

    pub fn count(&self) -> usize {
        self.children.len()
    }

    pub fn holds(&self) -> impl Iterator<Item = HoldId> {
        self.holds.iter().map(|hold| hold.id)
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
        let staying = siblings.filter(|child| !child.is_pushed_down);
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

    /// Removes a child, and keeps a hold for it `until` then.
    pub fn remove(&mut self, id: NodeId, until: Option<Time>, cx: &mut EdgeContext<'_>) {
        if let Some(Child { edge, .. }) = self.children.remove(&id) {
            let hold = until.map(|until| {
                self.last_hold.0 += 1;
                self.holds.push(Hold { id: self.last_hold, child: id, edge, until });
                self.last_hold
            });
            cx.output.push(TreeNodeOutput::ChildRemoved(id, hold));
        }
    }

    pub fn release(&mut self, id: NodeId, edge: Edge, cx: &mut EdgeContext<'_>) {
        let released = self.holds.extract_if(.., |hold| (hold.child, hold.edge) == (id, edge));
        cx.output.extend(released.map(|hold| hold.end(false)));
    }

    /// Gives up the holds that have expired by `now`.
    pub fn expire(&mut self, now: Time, cx: &mut EdgeContext<'_>) {
        cx.output
            .extend(self.holds.extract_if(.., |hold| hold.until <= now).map(|hold| hold.end(true)));
    }

    pub fn deadline(&self) -> Option<Time> {
        self.holds.iter().map(|hold| hold.until).min()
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
    /// acknowledged.
    pub fn report(&mut self, acked: u64, path_state: PathState<Time>, cx: &mut EdgeContext<'_>) {
        for child in self.children.values_mut() {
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

    /// Checks the holds, and that each child's barrier waits for one of our `open_barriers`.
    pub fn check_invariants(&self, open_barriers: Range<u64>) -> Result<(), String> {
        invariant!(self.holds().is_sorted_by(|a, b| a < b), self.holds);
        invariant!(self.holds().all(|hold| hold <= self.last_hold), self.holds, self.last_hold);
        for (id, child) in &self.children {
            invariant!(*id == child.contact.id, id, child);
            let is_open = |(_, ours)| open_barriers.contains(&ours);
            invariant!(child.barrier.is_none_or(is_open), child, open_barriers);
        }
        Ok(())
    }
}
