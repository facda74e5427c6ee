//! A node's holds for the children that have gone.
//!
//! A child that is doomed or moving may have subscribers at or below it that are still owed
//! messages. A *hold* stands in for them. It ends when the child releases it or, if the child has no
//! subscription, when all of the child's own children have.
//!
//! Publishers wait for a hold only for the grace. After that, whoever has not released it is
//! *absent*, and is remembered for as long as a doomed node counts as alive.

use rootcast_base::{Contact, NodeId, Rare, Time, earliest, invariant};

use super::{
    dependents::Dependents,
    message::{Edge, OwnNeed, RootTag, TreeMessage},
    output::{EdgeContext, HoldId, TreeNodeOutput},
};

#[derive(Debug, Default)]
pub(super) struct Holds {
    holds: Vec<Hold>,
    last: HoldId,
}

/// When the steps of a hold are due.
#[derive(Clone, Copy, Debug)]
pub(super) struct HoldTimes {
    /// When to ask the child's own children to release it.
    pub ask_at: Option<Time>,
    /// Until when publishers wait for it. `None` once they have stopped.
    pub wait_until: Option<Time>,
    pub forget_at: Time,
}

#[derive(Debug)]
struct Hold {
    id: HoldId,
    child: Contact,
    edge: Edge,
    dependents: Dependents,
    times: HoldTimes,
    /// The root under which the child has said that it no longer needs the edge.
    rejoined: Option<RootTag>,
    is_left: bool,
    is_unread: bool,
}

impl Hold {
    /// A node that may have a subscription which reads the flows, or relay to one.
    fn reader(&self) -> Option<NodeId> {
        match self.dependents.own() {
            OwnNeed::Flows => Some(self.child.id),
            OwnNeed::Tasks | OwnNeed::Nothing => self.dependents.edges().next().map(|it| it.0.id),
        }
    }

    fn edges(&self) -> impl Iterator<Item = (Contact, Edge)> {
        [(self.child, self.edge)].into_iter().chain(self.dependents.edges())
    }

    /// Returns whether the hold is still needed.
    fn advance(
        &mut self,
        root: Option<RootTag>,
        may_give_up: bool,
        cx: &mut EdgeContext<'_>,
    ) -> bool {
        root.into_iter().for_each(|root| self.dependents.forget_rejoined(root));
        let (hold, reader) = (self.id, self.reader());
        let are_orphans_back = reader.is_none() && self.dependents.own() == OwnNeed::Nothing;
        if self.is_left || are_orphans_back || (root.is_some() && self.rejoined == root) {
            cx.rare.note(if are_orphans_back { Rare::OrphansReturned } else { Rare::HoldReleased });
            cx.rare.note_if(self.times.wait_until.is_none(), Rare::AbsentReturned);
            let ended = TreeNodeOutput::HoldEnded { hold, missing: None };
            cx.output.extend(self.times.wait_until.map(|_| ended));
            return false;
        }
        if self.times.ask_at.take_if(|at| *at <= cx.now).is_some() {
            for (child, edge) in self.dependents.edges().filter(|(child, _)| child.is_member()) {
                cx.send(child, edge, TreeMessage::AwaitRelease);
            }
        }
        let is_due = |at: Time| may_give_up && at <= cx.now;
        let is_forgotten = is_due(self.times.forget_at);
        if self.times.wait_until.take_if(|at| is_due(*at)).is_some() {
            cx.rare.note(Rare::HoldGivenUp);
            cx.output.push(TreeNodeOutput::HoldEnded { hold, missing: reader });
        }
        if self.times.wait_until.is_none() {
            return reader.is_some() && !is_forgotten;
        }
        if reader.is_none() && !std::mem::replace(&mut self.is_unread, true) {
            cx.output.push(TreeNodeOutput::HoldUnread(hold));
        }
        true
    }
}

impl Holds {
    pub fn is_empty(&self) -> bool {
        self.holds.is_empty()
    }

    pub fn add(
        &mut self,
        (child, edge): (Contact, Edge),
        dependents: Dependents,
        times: HoldTimes,
    ) -> HoldId {
        self.last.0 += 1;
        let (id, rejoined, is_left, is_unread) = (self.last, None, false, false);
        self.holds.push(Hold { id, child, edge, dependents, times, rejoined, is_left, is_unread });
        id
    }

    /// The holds that publishers wait for.
    pub fn awaited(&self) -> impl Iterator<Item = HoldId> {
        self.holds.iter().filter(|hold| hold.times.wait_until.is_some()).map(|hold| hold.id)
    }

    /// The other holds, each with a node that is absent.
    pub fn absent(&self) -> impl Iterator<Item = (HoldId, NodeId)> {
        let given_up = self.holds.iter().filter(|hold| hold.times.wait_until.is_none());
        given_up.filter_map(|hold| Some((hold.id, hold.reader()?)))
    }

    pub fn edges(&self) -> impl Iterator<Item = (Contact, Edge)> {
        self.holds.iter().map(|hold| (hold.child, hold.edge))
    }

    /// Whether a hold waits for this node's release.
    pub fn awaits(&self, peer: NodeId) -> bool {
        self.holds.iter().flat_map(Hold::edges).any(|(node, _)| node.id == peer)
    }

    /// Asks a peer that has been out of reach for its releases. It may have forgotten the edges, or
    /// an earlier message may be lost.
    pub fn ask_again(&self, peer: NodeId, cx: &mut EdgeContext<'_>) {
        let edges = self.holds.iter().flat_map(Hold::edges).filter(|(node, _)| node.id == peer);
        edges.for_each(|(node, edge)| cx.send(node, edge, TreeMessage::AwaitRelease));
    }

    /// Takes a `Leave` or a `Rejoined`, from a former child or from one of its children.
    pub fn release(&mut self, from: NodeId, edge: Edge, message: &TreeMessage) {
        for hold in &mut self.holds {
            match message {
                _ if (hold.child.id, hold.edge) != (from, edge) => {
                    hold.dependents.release(from, edge, message);
                }
                TreeMessage::Rejoined(root) => hold.rejoined = Some(*root),
                _ => hold.is_left = true,
            }
        }
    }

    /// Ends the holds that are released in the tree of this `root`, and does what is due. Returns
    /// the edges that are forgotten.
    pub fn advance(
        &mut self,
        root: Option<RootTag>,
        may_give_up: bool,
        cx: &mut EdgeContext<'_>,
    ) -> Vec<(Contact, Edge)> {
        let ended = self.holds.extract_if(.., |hold| !hold.advance(root, may_give_up, cx));
        ended.map(|hold| (hold.child, hold.edge)).collect()
    }

    pub fn deadline(&self) -> Option<Time> {
        let times = self.holds.iter().map(|hold| hold.times);
        earliest(times.flat_map(|it| [it.ask_at, it.wait_until.or(Some(it.forget_at))]))
    }

    pub fn check_invariants(&self) -> Result<(), String> {
        let ids = self.holds.iter().map(|hold| hold.id);
        invariant!(ids.chain([HoldId(self.last.0 + 1)]).is_sorted_by(|a, b| a < b), self.holds);
        invariant!(self.holds.iter().all(|hold| !hold.is_left), self.holds);
        Ok(())
    }
}
