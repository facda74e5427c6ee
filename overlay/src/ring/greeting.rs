//! How leaf sets fill. Two members that greet each other add each other as leaves, and each greets
//! those of the other's leaves that belong in its own set. Joins, repairs and merges all end this
//! way.

use rootcast_base::{Contact, Rare};

use super::{
    Ring, RingContext, RingMessage, RingOutput,
    doubts::Solitude,
    leaf_set::{LeafSet, SIDE},
    leaf_summary::LeafSummary,
    message::{Greeting, JoinStage, MAX_CONTACTS},
    unknowns::Unknowns,
};

/// How long a welcome is awaited before the greeting is repeated, in repair paces.
const ANSWER_PACES: u32 = 4;

impl Ring {
    fn greeting(
        &mut self,
        to: Contact,
        summary: Option<LeafSummary>,
        cx: &RingContext<'_>,
    ) -> Greeting {
        // Only a member that has just started needs it, and one that is a leaf has been told already.
        let unknowns = self.unknowns(cx);
        let departures = unknowns.departures.filter(|_| self.leaves.get(to.id).is_none());
        let unknowns = Unknowns { departures, ..unknowns };
        Greeting {
            stage: self.tell_stage(to),
            summary,
            leaves: Vec::new(),
            unknowns: (unknowns != Unknowns::default()).then(|| unknowns.map(|it| it.age(cx.now))),
            lost_you: self.failed_neighbours.lost_at(to.id).map(|since| since.age(cx.now)),
        }
    }

    /// The leaf set as it will be if everyone greeted so far answers.
    fn expected_leaves(&self) -> LeafSet {
        let mut expected_leaves = self.leaves.clone();
        self.greeted.values().for_each(|member| expected_leaves.add(*member));
        expected_leaves
    }

    fn leaves_lacked(&self, by: Contact, summary: Option<&LeafSummary>) -> Vec<Contact> {
        let leaves = self.leaves.all().iter().copied();
        summary.map(|summary| summary.lacks(by.id, leaves)).unwrap_or_default()
    }

    pub(super) fn greet(&mut self, member: Contact, cx: &mut RingContext<'_>) {
        self.greet_with(member, Some(LeafSummary::of(&self.expected_leaves())), cx);
    }

    fn greet_with(
        &mut self,
        member: Contact,
        summary: Option<LeafSummary>,
        cx: &mut RingContext<'_>,
    ) {
        if cx.peers.is_usable(member.id) {
            if self.greeted.is_empty() {
                self.greet_again_at = Some(cx.now + cx.settings.repair_pace * ANSWER_PACES);
            }
            self.greeted.insert(member.id, member);
            let greeting = self.greeting(member, summary, cx);
            cx.send(member, RingMessage::Greet(greeting));
        }
    }

    /// Repeats the greetings that have had no welcome. A member may acknowledge a greeting and then
    /// be cut off or crash, and no other timer would notice.
    pub(super) fn greet_again(&mut self, cx: &mut RingContext<'_>) {
        if self.greet_again_at.take_if(|at| *at <= cx.now).is_some() {
            cx.rare.note_if(!self.greeted.is_empty(), Rare::GreetingRepeated);
            std::mem::take(&mut self.greeted)
                .into_values()
                .for_each(|member| self.greet(member, cx));
        }
    }

    /// Greets those of `members` who would be leaves if everyone greeted so far answers.
    pub(super) fn consider(
        &mut self,
        members: impl IntoIterator<Item = Contact>,
        cx: &mut RingContext<'_>,
    ) {
        let is_candidate = |member: &Contact| {
            member.is_member() && self.leaves.would_take(member.id) && cx.peers.is_usable(member.id)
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
        let mut expected_leaves = self.expected_leaves();
        heard_of.for_each(|member| expected_leaves.add(member));
        for &member in expected_leaves.all() {
            let has_answered = self.leaves.get(member.id).is_some() && self.has_welcome(member.id);
            if !has_answered && !self.greeted.contains_key(&member.id) {
                // A member that only fills a vacancy at the far end knows few leaves of use, and is
                // not asked for any.
                let is_asked = !self.is_active() || !expected_leaves.is_last_of_side(member.id);
                self.greet_with(member, is_asked.then(|| LeafSummary::of(&expected_leaves)), cx);
            }
        }
    }

    pub(super) fn handle_greet(
        &mut self,
        from: Contact,
        heard: Greeting,
        cx: &mut RingContext<'_>,
    ) {
        let mut expected_leaves = self.expected_leaves();
        expected_leaves.add(from);
        let own = LeafSummary::of(&expected_leaves);
        let theirs = heard.summary.iter().flat_map(LeafSummary::ids);
        let lacks_leaves =
            !own.lacks(self.me, theirs.map(|id| Contact { id, addr: None })).is_empty();
        // Built before the greeter is added, so that it still says whether this node had lost the
        // greeter.
        let mut welcome = self.greeting(from, lacks_leaves.then_some(own), cx);
        welcome.leaves = self.leaves_lacked(from, heard.summary.as_ref());
        cx.send(from, RingMessage::Welcome(welcome));
        self.learn(from, heard, cx);
    }

    pub(super) fn handle_welcome(
        &mut self,
        from: Contact,
        heard: Greeting,
        cx: &mut RingContext<'_>,
    ) {
        let lacked = self.leaves_lacked(from, heard.summary.as_ref());
        if !lacked.is_empty() {
            cx.send(from, RingMessage::Leaves(lacked));
        }
        self.greeted.remove(&from.id);
        self.note_welcome(from.id);
        self.learn(from, heard, cx);
    }

    fn learn(&mut self, from: Contact, heard: Greeting, cx: &mut RingContext<'_>) {
        self.learn_unknowns(from, &heard, cx);
        self.note_stage(from.id, heard.stage);
        self.search.forget(from.id);
        let is_new_leaf = self.leaves.insert(from);
        // A joiner enters the routing table only as a new leaf, since leaves are routed by anyway.
        if heard.stage == JoinStage::Active || is_new_leaf {
            self.table.offer(from, cx.peers);
        }
        if is_new_leaf {
            self.note_new_leaf(from, heard.stage, cx);
        }
        self.consider(heard.leaves.into_iter().take(4 * SIDE), cx);
    }

    /// Takes on what a neighbour does not know of the trees that it hands over.
    fn learn_unknowns(&mut self, from: Contact, heard: &Greeting, cx: &mut RingContext<'_>) {
        let theirs = heard.unknowns.unwrap_or_default().map(|age| cx.now - age);
        let lost_at = heard.lost_you.map(|age| cx.now - age);
        if lost_at.is_some() && self.is_recently_started(cx) {
            cx.rare.note(Rare::OwnFailureReported);
            self.doubt_all_keys(Unknowns { publishers: lost_at, ..Unknowns::default() }, cx);
        }
        self.note_unknowns(from.id, heard.stage, theirs);
        if self.may_have_restarted_alone(cx) && self.leaves.is_adjacent(from.id) {
            self.doubt_all_keys(theirs, cx);
        }
    }

    fn note_new_leaf(&mut self, leaf: Contact, stage: JoinStage, cx: &mut RingContext<'_>) {
        (self.last_leaf_lost_at, self.last_guest_lost_at) = (None, None);
        (self.solitude, self.has_had_leaves) = (Solitude::Undoubted, true);
        // A welcome that is still queued must name the new leaf. Trees may be handed to that leaf
        // in place of the welcome's addressee.
        for output in cx.output.iter_mut() {
            if let RingOutput::Send(to, RingMessage::Welcome(welcome)) = output
                && to.id != leaf.id
                && welcome.leaves.len() < MAX_CONTACTS
            {
                welcome.leaves.push(leaf);
            }
        }
        let lost_at = self.failed_neighbours.remove(leaf.id);
        if self.is_active() && stage == JoinStage::Active && self.leaves.is_adjacent(leaf.id) {
            // Two rings are meeting, and the other has had roots of its own for our keys, unless
            // the two were apart for less than a grace period.
            if lost_at.is_none_or(|at| at + cx.settings.grace <= cx.now) {
                cx.rare.note(Rare::RingsMet);
                self.doubt_all_keys(Unknowns::of_live_nodes(cx.now), cx);
            }
            self.repair.want_adjacent(cx);
        }
        if !self.guests.is_empty() {
            self.repair.want_fallback_update(cx);
        }
        cx.output.push(RingOutput::Changed);
    }
}
