//! How leaf sets fill. Two members that greet each other take each other in, and each greets those
//! of the other's leaves that belong in its own set. Joins, repairs and merges all end this way.

use rootcast_base::{Contact, Rare};

use super::{
    Ring, RingMessage,
    leaf_set::{LeafSet, SIDE},
    message::{Greeting, MAX_CONTACTS, Stage},
    sketch::Sketch,
};
use crate::{RingOutput, turn::RingTurn};

/// How long a welcome is awaited before the greeting is repeated, in repair paces.
const ANSWER_PACES: u32 = 4;

impl Ring {
    fn greeting(&mut self, to: Contact, sketch: Option<Sketch>, turn: &RingTurn<'_>) -> Greeting {
        let lost_you = self.ghosts.recent(turn).find(|(ghost, _)| *ghost == to.id);
        Greeting {
            stage: self.tell_stage(to),
            sketch,
            leaves: Vec::new(),
            in_grace: self.grace_began(turn).map(|since| since.age(turn.now)),
            lost_you: lost_you.map(|(_, since)| since.age(turn.now)),
        }
    }

    /// The leaf set as it will be if everyone greeted so far answers.
    fn hoped(&self) -> LeafSet {
        let mut hoped = self.leaves.clone();
        self.greeted.values().for_each(|member| hoped.add(*member));
        hoped
    }

    fn leaves_lacked(&self, by: Contact, sketch: Option<&Sketch>) -> Vec<Contact> {
        let leaves = self.leaves.all().iter().copied();
        sketch.map(|sketch| sketch.lacks(by.id, leaves)).unwrap_or_default()
    }

    pub(super) fn greet(&mut self, member: Contact, turn: &mut RingTurn<'_>) {
        self.greet_with(member, Some(Sketch::of(&self.hoped())), turn);
    }

    fn greet_with(&mut self, member: Contact, sketch: Option<Sketch>, turn: &mut RingTurn<'_>) {
        if turn.peers.is_usable(member.id) {
            if self.greeted.is_empty() {
                self.greet_again_at = Some(turn.now + turn.settings.repair_pace * ANSWER_PACES);
            }
            self.greeted.insert(member.id, member);
            let greeting = self.greeting(member, sketch, turn);
            turn.send(member, RingMessage::Greet(greeting));
        }
    }

    /// A member may acknowledge a greeting and then be cut off or crash, and nothing else would show
    /// that its welcome is not coming.
    pub(super) fn greet_again(&mut self, turn: &mut RingTurn<'_>) {
        if self.greet_again_at.take_if(|at| *at <= turn.now).is_some() {
            turn.rare.note_if(!self.greeted.is_empty(), Rare::GreetingRepeated);
            std::mem::take(&mut self.greeted)
                .into_values()
                .for_each(|member| self.greet(member, turn));
        }
    }

    /// Greets those of `members` who would be leaves if everyone greeted so far answers.
    pub(super) fn consider(
        &mut self,
        members: impl IntoIterator<Item = Contact>,
        turn: &mut RingTurn<'_>,
    ) {
        let is_candidate = |member: &Contact| {
            member.is_member()
                && self.leaves.would_take(member.id)
                && turn.peers.is_usable(member.id)
        };
        let mut heard_of = members.into_iter().filter(is_candidate).peekable();
        if heard_of.peek().is_none()
            && self
                .leaves
                .all()
                .iter()
                .all(|leaf| self.has_welcome(leaf.id) || self.greeted.contains_key(&leaf.id))
        {
            return;
        }
        let mut hoped = self.hoped();
        heard_of.for_each(|member| hoped.add(member));
        for &member in hoped.all() {
            let has_answered = self.leaves.get(member.id).is_some() && self.has_welcome(member.id);
            if !has_answered && !self.greeted.contains_key(&member.id) {
                // One that only fills a vacancy at the far end has little to tell.
                let is_asked = !self.is_active() || !hoped.is_last_of_side(member.id);
                self.greet_with(member, is_asked.then(|| Sketch::of(&hoped)), turn);
            }
        }
    }

    pub(super) fn handle_greet(&mut self, from: Contact, heard: Greeting, turn: &mut RingTurn<'_>) {
        let mut hoped = self.hoped();
        hoped.add(from);
        let own = Sketch::of(&hoped);
        let theirs = heard.sketch.iter().flat_map(Sketch::places);
        let is_curious =
            !own.lacks(self.me, theirs.map(|id| Contact { id, addr: None })).is_empty();
        // Before the greeter is taken in, so that it hears of its own ghost.
        let mut welcome = self.greeting(from, is_curious.then_some(own), turn);
        welcome.leaves = self.leaves_lacked(from, heard.sketch.as_ref());
        turn.send(from, RingMessage::Welcome(welcome));
        self.learn(from, heard, turn);
    }

    pub(super) fn handle_welcome(
        &mut self,
        from: Contact,
        heard: Greeting,
        turn: &mut RingTurn<'_>,
    ) {
        let lacked = self.leaves_lacked(from, heard.sketch.as_ref());
        if !lacked.is_empty() {
            turn.send(from, RingMessage::Leaves(lacked));
        }
        self.greeted.remove(&from.id);
        self.note_welcome(from.id);
        self.learn(from, heard, turn);
    }

    fn learn(&mut self, from: Contact, heard: Greeting, turn: &mut RingTurn<'_>) {
        if let Some(age) = heard.lost_you.filter(|_| self.is_young(turn)) {
            turn.rare.note(Rare::OwnGhostReported);
            self.ghosts.add(self.me, turn.now - age);
            turn.output.push(RingOutput::Changed);
        }
        if let Some(age) = heard.in_grace {
            self.note_grace(from.id, turn.now - age);
        }
        self.note_stage(from.id, heard.stage);
        self.search.forget(from.id);
        let is_new_leaf = self.leaves.insert(from);
        // A joiner that is a leaf is routed by in any case.
        if heard.stage == Stage::Active || is_new_leaf {
            self.table.offer(from, turn.peers);
        }
        if is_new_leaf {
            self.note_new_leaf(from, heard.stage, turn);
        }
        self.consider(heard.leaves.into_iter().take(4 * SIDE), turn);
    }

    fn note_new_leaf(&mut self, leaf: Contact, stage: Stage, turn: &mut RingTurn<'_>) {
        (self.bereft_since, self.deserted_since) = (None, None);
        // A welcome that has yet to leave must tell of a leaf that gets trees in its addressee's stead.
        for output in turn.output.iter_mut() {
            if let RingOutput::Send(to, RingMessage::Welcome(welcome)) = output
                && to.id != leaf.id
                && welcome.leaves.len() < MAX_CONTACTS
            {
                welcome.leaves.push(leaf);
            }
        }
        let lost_at = self.ghosts.remove(leaf.id);
        if self.is_active() && stage == Stage::Active && self.leaves.is_adjacent(leaf.id) {
            // Two rings are meeting, and the other has had roots of its own for our keys, unless
            // the two were apart for less than a grace period.
            if lost_at.is_none_or(|at| at + turn.settings.grace <= turn.now) {
                turn.rare.note(Rare::RingsMet);
                self.ghosts.add(self.me, turn.now);
            }
            self.repair.want_adjacent(turn);
        }
        if !self.guests.is_empty() {
            self.repair.want_spares(turn);
        }
        turn.output.push(RingOutput::Changed);
    }
}
