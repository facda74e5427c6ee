//! One node's part in one Scribe tree.
//!
//! A node that needs the tree, for itself or for a child, attaches to its next hop towards the
//! tree's key, and stays there for as long as that parent lasts. Every parent is closer to the key
//! than its member children, pushed down or not, so no loop can form.
//!
//! A node that changes parents leaves a hold behind at the old one. It releases that hold only when
//! the root has answered a question asked after the whole subtree had stated its needs. So at every
//! moment, some path from the root accounts for every subscriber.

mod children;
mod message;

use rootcast_base::{Contact, NodeId, Rare, Time, earliest};

use crate::{Key, Route, Turn};
use children::Children;
pub use children::HoldId;
pub use message::{Edge, Standing, TreeMessage};

/// What a [`Branch`] wants done, or has to tell.
#[derive(Debug)]
pub enum BranchOutput {
    /// Send this about this edge.
    Send(Contact, Edge, TreeMessage),
    /// There is a new child.
    ChildAdded(Contact, Edge),
    /// A child is gone, and its place may be held.
    ChildRemoved(NodeId, Option<HoldId>),
    /// There is a new parent.
    ParentAdded(Contact),
    /// The parent is gone.
    ParentRemoved(NodeId),
    /// A place is held no longer.
    HoldEnded {
        /// Which.
        hold: HoldId,
        /// Whether the grace ran out, so that whoever was below it may have missed something.
        is_given_up: bool,
    },
}

type BranchTurn<'a> = Turn<'a, BranchOutput>;

impl BranchTurn<'_> {
    fn send(&mut self, to: Contact, edge: Edge, message: TreeMessage) {
        self.output.push(BranchOutput::Send(to, edge, message));
    }
}

/// A node's parent and children in one tree.
#[derive(Debug)]
pub struct Branch {
    key: Key,
    /// Whether the place of a guest that is lost is held.
    holds_guests: bool,
    place: Place,
    standing: Standing<Time>,
    children: Children,
    formers: Vec<Former>,
    /// Where the last parent has sent this node, and whether it must insist there.
    pushed_to: Option<(Contact, bool)>,
}

#[derive(Debug)]
enum Place {
    Nowhere,
    Root,
    Below(Parent),
}

#[derive(Debug)]
struct Parent {
    contact: Contact,
    edge: Edge,
    /// One question is open at a time, and those of the children share the next.
    asked: u64,
    answered: u64,
    has_question: bool,
    /// The question whose answer releases the former parents.
    release: Option<u64>,
}

/// A former parent that may be holding this node's place.
#[derive(Debug)]
struct Former {
    contact: Contact,
    edge: Edge,
    until: Time,
    /// Whether it was doomed, and not left in good order.
    was_lost: bool,
}

impl Branch {
    /// A branch that is not in its tree yet.
    pub fn new(key: Key, holds_guests: bool, now: Time) -> Self {
        Self {
            key,
            holds_guests,
            place: Place::Nowhere,
            standing: Standing::Adrift(now),
            children: Children::default(),
            formers: Vec::new(),
            pushed_to: None,
        }
    }

    /// Whether it is in its tree.
    pub fn standing(&self) -> Standing<Time> {
        self.standing
    }

    /// Its parent, and the edge to it.
    pub fn parent(&self) -> Option<(Contact, Edge)> {
        match &self.place {
            Place::Below(parent) => Some((parent.contact, parent.edge)),
            Place::Nowhere | Place::Root => None,
        }
    }

    /// Whether this is the edge to its parent.
    pub fn is_parent(&self, id: NodeId, edge: Edge) -> bool {
        self.parent().is_some_and(|parent| (parent.0.id, parent.1) == (id, edge))
    }

    /// Its children, and the edges to them.
    pub fn children(&self) -> impl Iterator<Item = (Contact, Edge)> {
        self.children.edges()
    }

    /// The places that it holds for children that have gone.
    pub fn holds(&self) -> impl Iterator<Item = HoldId> {
        self.children.holds()
    }

    /// How many children it has.
    pub fn child_count(&self) -> usize {
        self.children.count()
    }

    /// The edge to a child.
    pub fn edge_to(&self, id: NodeId) -> Option<Edge> {
        self.children.edge(id)
    }

    /// Whether this is the edge to a child.
    pub fn is_child(&self, id: NodeId, edge: Edge) -> bool {
        self.children.edge(id) == Some(edge)
    }

    /// Whether this is its parent or one of its children.
    pub fn is_neighbour(&self, id: NodeId) -> bool {
        self.children.edge(id).is_some() || self.parent().is_some_and(|(it, _)| it.id == id)
    }

    /// Whether it has a child, or holds a place for one.
    pub fn serves_others(&self) -> bool {
        !self.children.is_empty()
    }

    /// Whether a former parent waits for its word.
    pub fn is_moving(&self) -> bool {
        !self.formers.is_empty()
    }

    /// Whether it is moving, and waits for everything below to state its needs.
    pub fn is_settling(&self) -> bool {
        self.is_moving() && matches!(&self.place, Place::Below(it) if it.release.is_none())
    }

    /// Takes a neighbour's message about an edge. [`place`](Self::place) and
    /// [`report`](Self::report) come next, though not necessarily after each.
    pub fn handle(
        &mut self,
        from: Contact,
        edge: Edge,
        message: TreeMessage,
        turn: &mut BranchTurn<'_>,
    ) {
        let (is_child, is_parent) = (self.is_child(from.id, edge), self.is_parent(from.id, edge));
        match message {
            TreeMessage::Attach { insists } => {
                self.lose_child(from, turn);
                let cap = if insists { usize::MAX } else { turn.settings.max_fan_out };
                if self.children.add(self.key, (from, edge), cap, turn) {
                    self.pass_question(from.id, 1);
                }
            }
            TreeMessage::Ask(question) if is_child => self.pass_question(from.id, question),
            TreeMessage::Moving if is_child => self.lose_child(from, turn),
            TreeMessage::Leave if is_child => self.children.remove(from.id, None, turn),
            TreeMessage::Leave => self.children.release(from.id, edge, turn),
            TreeMessage::Status(answered, standing) if is_parent => {
                if let Place::Below(parent) = &mut self.place {
                    parent.answered = answered.min(parent.asked);
                }
                self.set_standing(standing.map(|age| turn.now - age));
            }
            TreeMessage::PushDown(to) if is_parent => {
                self.move_from(from.id, turn);
                let is_closer = self.key.rank(to.id) < self.key.rank(turn.me.id);
                let is_good = is_closer && to.is_member() && turn.peers.is_usable(to.id);
                turn.rare.note_if(!is_good, Rare::PushDownRefused);
                self.pushed_to = Some(if is_good { (to, false) } else { (from, true) });
            }
            // A repeated frame from before a broken link can make a parent of someone.
            TreeMessage::Status(..) if self.formers.iter().all(|former| former.edge != edge) => {
                turn.rare.note(Rare::StrayParent);
                turn.send(from, edge, TreeMessage::Leave);
            }
            _ => {}
        }
    }

    fn pass_question(&mut self, child: NodeId, question: u64) {
        let ours = match &mut self.place {
            Place::Below(parent) => parent.ask(),
            Place::Nowhere | Place::Root => 1,
        };
        self.children.note_question(child, question, ours);
    }

    /// A node that is adrift has been so since it lost its own path, however long the nodes that it
    /// tries next have been silent or adrift.
    fn set_standing(&mut self, standing: Standing<Time>) {
        self.standing = match (self.standing, standing) {
            (Standing::Adrift(since), Standing::Adrift(_)) => Standing::Adrift(since),
            _ => standing,
        };
    }

    fn lose_child(&mut self, child: Contact, turn: &mut BranchTurn<'_>) {
        let is_inbox = self.key == child.id.into();
        let grace = if is_inbox { turn.settings.inbox_grace } else { turn.settings.grace };
        let until = (self.holds_guests || child.is_member()).then_some(turn.now + grace);
        self.children.remove(child.id, until, turn);
    }

    fn lose_parent(&mut self, id: NodeId, lost_since: Option<Time>, turn: &mut BranchTurn<'_>) {
        if let Some((contact, edge)) = self.parent().filter(|(parent, _)| parent.id == id) {
            self.formers.push(Former {
                contact,
                edge,
                until: turn.now + turn.settings.inbox_grace,
                was_lost: lost_since.is_some(),
            });
            self.place = Place::Nowhere;
            self.set_standing(Standing::Adrift(lost_since.unwrap_or(turn.now)));
            turn.output.push(BranchOutput::ParentRemoved(id));
        }
    }

    /// The link to a peer, which last worked at `since`, has broken.
    pub fn handle_break(&mut self, peer: Contact, since: Time, turn: &mut BranchTurn<'_>) {
        self.lose_child(peer, turn);
        self.lose_parent(peer.id, Some(since), turn);
    }

    /// Leaves this peer in good order, if it is the parent.
    pub fn move_from(&mut self, id: NodeId, turn: &mut BranchTurn<'_>) {
        if let Some((parent, edge)) = self.parent().filter(|(parent, _)| parent.id == id) {
            turn.send(parent, edge, TreeMessage::Moving);
            self.lose_parent(id, None, turn);
        }
    }

    /// Gives up the places held until `expiry` at most, and finds a place if the tree is needed,
    /// for children or because this node `is_interested`. `edges` names the node's new edges.
    pub fn place(
        &mut self,
        route: Route,
        is_interested: bool,
        expiry: Option<Time>,
        edges: &mut Edge,
        turn: &mut BranchTurn<'_>,
    ) {
        if let Some(expiry) = expiry {
            self.children.expire(expiry, turn);
        }
        let pushed_to = self.pushed_to.take().filter(|(to, _)| turn.peers.is_usable(to.id));
        if self.parent().is_some() || !(is_interested || self.serves_others()) {
            return;
        }
        let (contact, insists) = match (pushed_to, route) {
            (_, Route::Nowhere) => {
                self.place = Place::Nowhere;
                return self.set_standing(Standing::Adrift(turn.now));
            }
            (Some(pushed_to), _) => pushed_to,
            (None, Route::Via(hop)) => (hop, false),
            (None, Route::Here) => return self.place = Place::Root,
        };
        let edge = edges.next();
        let (asked, answered) = (1, 0);
        let parent = Parent { contact, edge, asked, answered, has_question: false, release: None };
        self.place = Place::Below(parent);
        self.set_standing(Standing::Adrift(turn.now));
        self.children.restart_questions();
        turn.output.push(BranchOutput::ParentAdded(contact));
        turn.send(contact, edge, TreeMessage::Attach { insists });
    }

    /// Asks, answers and releases what can be. Call it after all that the questions are to follow
    /// has been sent. `vouches` counts at the root only. `is_settled` says that everything below
    /// has stated its needs to the present parent.
    pub fn report(&mut self, vouches: bool, is_settled: bool, turn: &mut BranchTurn<'_>) {
        let (answered, may_release) = match &mut self.place {
            Place::Nowhere => (0, false),
            Place::Root => {
                self.standing = if vouches { Standing::Confirmed } else { Standing::Placed };
                (u64::MAX, true)
            }
            Place::Below(parent) => {
                let is_placed = self.standing.adrift_since().is_none();
                if is_placed && is_settled && parent.release.is_none() && !self.formers.is_empty() {
                    parent.release = Some(parent.ask());
                }
                if parent.has_question && parent.asked == parent.answered {
                    (parent.asked, parent.has_question) = (parent.asked + 1, false);
                    turn.send(parent.contact, parent.edge, TreeMessage::Ask(parent.asked));
                }
                let is_answered = parent.release.is_some_and(|release| release <= parent.answered);
                (parent.answered, is_placed && is_answered)
            }
        };
        self.children.report(answered, self.standing, turn);
        // A parent that was doomed may be up after all, and lead to the true root. A root that is in
        // grace may be standing in for that one, so its word is not enough.
        let is_confirmed = self.standing == Standing::Confirmed;
        let parent = self.parent().map(|(parent, _)| parent.id);
        let is_safe = |it: &Former| is_confirmed || !it.was_lost || parent == Some(it.contact.id);
        self.release_formers(|former| may_release && is_safe(former), turn);
    }

    /// One that is doomed is kept for a while, since a pardon would find it still holding.
    fn release_formers(
        &mut self,
        may_release: impl Fn(&Former) -> bool,
        turn: &mut BranchTurn<'_>,
    ) {
        self.formers.retain(|former| {
            let is_released = may_release(former) && turn.peers.is_usable(former.contact.id);
            if is_released {
                turn.send(former.contact, former.edge, TreeMessage::Leave);
            }
            !is_released && turn.now < former.until
        });
    }

    /// Leaves the tree. Nobody here or below needs it any more.
    pub fn prune(&mut self, turn: &mut BranchTurn<'_>) {
        if let Some((parent, _)) = self.parent() {
            self.lose_parent(parent.id, None, turn);
        }
        self.release_formers(|_| true, turn);
        *self = Self::new(self.key, self.holds_guests, turn.now);
    }

    /// When a held place is given up, or a former parent forgotten.
    pub fn deadline(&self) -> Option<Time> {
        earliest([self.children.deadline(), self.formers.iter().map(|former| former.until).min()])
    }
}

impl Parent {
    /// The number of the next question, which will now be asked.
    fn ask(&mut self) -> u64 {
        self.has_question = true;
        self.asked + 1
    }
}

#[cfg(test)]
mod tests;
