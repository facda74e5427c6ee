//! A node's children in one tree, and the places that it holds for those that have gone.
//!
//! A child that is doomed or moving may have subscribers below it that are still owed messages. Its
//! place is held until it says that they are safe elsewhere, or the grace has passed.

use std::collections::BTreeMap;

use rootcast_base::{Contact, NodeId, Rare, Time};

use super::{BranchOutput, BranchTurn, Edge, Standing, TreeMessage};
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
    /// Its open question, and the question of our own that will answer it.
    question: Option<(u64, u64)>,
    answered: u64,
    told: Option<(u64, Standing<()>)>,
    is_pushed_down: bool,
    /// How many newcomers were pushed down to it.
    burden: u32,
}

/// Names one held place in one branch.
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
    fn end(self, is_given_up: bool) -> BranchOutput {
        BranchOutput::HoldEnded { hold: self.id, is_given_up }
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
        turn: &mut BranchTurn<'_>,
    ) -> bool {
        // A guest is never pushed down, so nobody need be counted for it.
        let rivals = contact.is_member().then(|| self.children.values()).into_iter().flatten();
        let staying = rivals.filter(|child| !child.is_pushed_down);
        let mut members: Vec<_> =
            staying.map(|child| child.contact).filter(Contact::is_member).collect();
        if members.len() >= cap.max(1) {
            // A node only ever goes under one that is closer to the key.
            members.sort_by_key(|member| key.rank(member.id));
            let closer =
                members.partition_point(|member| key.rank(member.id) < key.rank(contact.id));
            if let Some(sibling) = self.burden_nearest(&members[..closer], cap, turn) {
                turn.rare.note(Rare::NewcomerPushedDown);
                turn.send(contact, edge, TreeMessage::PushDown(sibling));
                return false;
            }
            if let Some(farthest) = members.last().and_then(|last| self.children.get_mut(&last.id))
            {
                turn.rare.note(Rare::ChildPushedDown);
                farthest.is_pushed_down = true;
                turn.send(farthest.contact, farthest.edge, TreeMessage::PushDown(contact));
            }
        }
        let (question, told) = (None, None);
        let child =
            Child { contact, edge, question, answered: 0, told, is_pushed_down: false, burden: 0 };
        self.children.insert(contact.id, child);
        turn.output.push(BranchOutput::ChildAdded(contact, edge));
        true
    }

    /// The child whose detour is shortest. One that has had its fill counts as twice as far.
    fn burden_nearest(
        &mut self,
        among: &[Contact],
        cap: usize,
        turn: &BranchTurn<'_>,
    ) -> Option<Contact> {
        let cost = |member: &&Contact| {
            let round_trip = turn.peers.round_trip(member.id).unwrap_or(turn.settings.grace);
            let burden = self.children.get(&member.id).map_or(0, |child| child.burden);
            round_trip.as_micros().max(1) * (cap.max(1) as u128 + u128::from(burden))
        };
        let nearest = among.iter().min_by_key(cost)?;
        let child = self.children.get_mut(&nearest.id)?;
        child.burden = child.burden.saturating_add(1);
        Some(child.contact)
    }

    /// Removes a child, and holds its place `until` then.
    pub fn remove(&mut self, id: NodeId, until: Option<Time>, turn: &mut BranchTurn<'_>) {
        if let Some(Child { edge, .. }) = self.children.remove(&id) {
            let hold = until.map(|until| {
                self.last_hold.0 += 1;
                self.holds.push(Hold { id: self.last_hold, child: id, edge, until });
                self.last_hold
            });
            turn.output.push(BranchOutput::ChildRemoved(id, hold));
        }
    }

    pub fn release(&mut self, id: NodeId, edge: Edge, turn: &mut BranchTurn<'_>) {
        let released = self.holds.extract_if(.., |hold| (hold.child, hold.edge) == (id, edge));
        turn.output.extend(released.map(|hold| hold.end(false)));
    }

    /// Gives up the places that have been held until `now`.
    pub fn expire(&mut self, now: Time, turn: &mut BranchTurn<'_>) {
        turn.output
            .extend(self.holds.extract_if(.., |hold| hold.until <= now).map(|hold| hold.end(true)));
    }

    pub fn deadline(&self) -> Option<Time> {
        self.holds.iter().map(|hold| hold.until).min()
    }

    /// Notes a child's question, which our own question `ours` will answer.
    pub fn note_question(&mut self, id: NodeId, theirs: u64, ours: u64) {
        if let Some(child) = self.children.get_mut(&id) {
            child.question = Some((theirs, ours));
        }
    }

    /// Our questions are counted from the start again.
    pub fn restart_questions(&mut self) {
        let open = self.children.values_mut().filter_map(|child| child.question.as_mut());
        open.for_each(|(_, ours)| *ours = 1);
    }

    /// Tells each child what is new to it, now that our questions up to `answered` are answered.
    pub fn report(&mut self, answered: u64, standing: Standing<Time>, turn: &mut BranchTurn<'_>) {
        for child in self.children.values_mut() {
            if let Some((theirs, _)) = child.question.take_if(|(_, ours)| *ours <= answered) {
                child.answered = theirs;
            }
            let news = Some((child.answered, standing.map(drop)));
            if child.answered > 0 && std::mem::replace(&mut child.told, news) != news {
                let standing = standing.map(|since| since.age(turn.now));
                turn.send(child.contact, child.edge, TreeMessage::Status(child.answered, standing));
            }
        }
    }
}
