//! A node's place in a key's two trees: finding it, following its changes, and telling of it.

use rootcast_base::{Rare, earliest};
use rootcast_overlay::{Branch, BranchOutput, Edge, Route};

use super::Tree;
use crate::{
    Place,
    context::Context,
    frame::{Control, Interest, Side},
};

impl Tree {
    /// Lets a branch act, and follows up on what it did.
    pub(super) fn act(
        &mut self,
        side: Side,
        cx: &mut Context,
        act: impl FnOnce(&mut Branch, &mut Edge, &mut rootcast_overlay::Turn<'_, BranchOutput>),
    ) {
        self.is_stale = true;
        let branch = match side {
            Side::Subscribers => &mut self.subscribers,
            Side::Advertisers => &mut self.adverts.branch,
        };
        for output in cx.branch(|edges, turn| act(branch, edges, turn)) {
            match output {
                BranchOutput::Send(to, edge, message) => {
                    cx.send(to, Control::Tree(self.key, side, edge, message));
                    continue;
                }
                BranchOutput::ChildAdded(peer, _) | BranchOutput::ParentAdded(peer) => {
                    cx.watch(peer)
                }
                BranchOutput::ChildRemoved(id, _) | BranchOutput::ParentRemoved(id) => {
                    cx.links.unwatch(id)
                }
                BranchOutput::HoldEnded { is_given_up, .. } => {
                    cx.rare.note(if is_given_up { Rare::HoldGivenUp } else { Rare::HoldReleased });
                }
            }
            if let (Side::Subscribers, BranchOutput::ParentRemoved(_)) = (side, &output) {
                self.probation.remove(None, cx);
            }
            match side {
                Side::Subscribers => {
                    self.demand.follow(&output);
                    self.streams.follow(&output, |hold| self.demand.is_unread(hold), cx);
                }
                Side::Advertisers => {
                    self.tidings.follow(&output);
                    self.adverts.follow(&output);
                }
            }
        }
    }

    pub(super) fn is_root_by(&self, route: Route) -> bool {
        route == Route::Here && self.subscribers.parent().is_none()
    }

    fn is_interested(&self, side: Side) -> bool {
        match side {
            Side::Subscribers => !self.streams.readers.is_empty(),
            Side::Advertisers => self.publication.is_some() || self.lease.is_some(),
        }
    }

    pub(super) fn is_needed(&self, side: Side) -> bool {
        self.is_interested(side)
            || match side {
                Side::Subscribers => self.subscribers.serves_others(),
                Side::Advertisers => self.adverts.branch.serves_others(),
            }
    }

    /// All but whether this node is the root, which the ring decides.
    pub fn place(&self) -> Place {
        Place {
            is_root: false,
            is_in_tree: self.is_needed(Side::Subscribers),
            parent: self.parent(),
            subscriptions: self.streams.readers.len() as u64,
            publishes: self.is_advertising(),
        }
    }

    pub(super) fn reshape(&mut self, cx: &mut Context) {
        let (key, route) = (self.key, cx.membership.route(self.key));
        self.follow_heir(route, cx);
        while let Some((from, offer)) = self.probation.pop_due(cx) {
            self.streams.accept((from, false), &offer, &self.subscribers, cx);
        }
        if self.lease_deadline().is_some_and(|at| at <= cx.now) {
            self.end_lease(cx);
        }
        let expiry = Some(cx.now).filter(|now| cx.has_run_out(*now));
        for side in [Side::Subscribers, Side::Advertisers] {
            let is_interested = self.is_interested(side);
            self.act(side, cx, |branch, edges, turn| {
                branch.place(route, is_interested, expiry, edges, turn);
            });
        }
        let is_adrift = self.subscribers.parent().is_some() && !self.is_placed();
        self.heir = match route {
            _ if !is_adrift || (self.heir.is_none() && !self.is_root) => None,
            Route::Via(hop) => Some(hop.id),
            Route::Here | Route::Nowhere => self.heir.or(self.parent()),
        };
        let is_root = self.is_root_by(route);
        if std::mem::replace(&mut self.is_root, is_root) && !is_root {
            self.streams.decline_publishers(cx);
        }
        let grace_until = cx.ring(|ring, turn| ring.grace_until(key, turn)).filter(|_| is_root);
        if std::mem::replace(&mut self.grace_until, grace_until) != grace_until {
            self.streams.wake_all();
        }

        self.pass_wishes_on(cx);
        let own_interest = match (is_root, self.is_needed(Side::Subscribers), grace_until) {
            (false, ..) => Interest::Unknown,
            (true, true, Some(_)) => Interest::Provisional(cx.me),
            (true, true, None) => Interest::Everything(cx.me),
            (true, false, Some(_)) => Interest::Undecided,
            (true, false, None) => Interest::Nothing,
        };
        if self.is_needed(Side::Advertisers) {
            cx.rare.note_if(self.heir.is_some(), Rare::NoticeWithheld);
            cx.rare.note_if(own_interest == Interest::Undecided, Rare::InterestUndecided);
        }
        let before = self.adverts.interest_for_publisher();
        self.adverts.advance(own_interest, self.heir.is_some(), cx);
        cx.note_word(self.lease.is_some() && before != self.adverts.interest_for_publisher());
    }

    /// An heir that is still joining may be slow to pass the tree on. A closer joiner takes this node's
    /// welcome for the handover, and so must get the tree from here.
    fn follow_heir(&mut self, route: Route, cx: &mut Context) {
        if let (Some(heir), Route::Via(hop), Some(parent)) = (self.heir, route, self.parent())
            && self.key.rank(hop.id) < self.key.rank(heir).min(self.key.rank(parent))
        {
            cx.rare.note(Rare::HeirOvertaken);
            self.act(Side::Subscribers, cx, |branch, _, turn| branch.move_from(parent, turn));
        }
    }

    pub(super) fn report(&mut self, cx: &mut Context) {
        let is_sure = self.is_root && self.grace_until.is_none();
        let vouches =
            is_sure && self.adverts.branch.parent().is_none() && self.adverts.is_heard_by_all();
        let is_settled = !self.subscribers.is_settling()
            || (!self.streams.is_tentative() && self.probation.is_empty());
        for (side, vouches, is_settled) in
            [(Side::Subscribers, vouches, is_settled), (Side::Advertisers, is_sure, true)]
        {
            if self.is_needed(side) {
                self.act(side, cx, |branch, _, turn| branch.report(vouches, is_settled, turn));
            } else {
                self.act(side, cx, |branch, _, turn| branch.prune(turn));
            }
        }
        self.streams.expire(self.is_needed(Side::Subscribers), cx);
        self.touch.report(self.subscribers.standing(), &self.streams.readers, cx);
        self.pass_grants_on(cx);
        self.review_workers(cx);
        if self.is_spent() {
            self.tidings.clear((self.key, &self.adverts.branch), cx);
        }

        let branches = [self.subscribers.deadline(), self.adverts.branch.deadline()];
        let give_ups = [
            self.touch.deadline(&self.streams.readers, cx),
            self.streams.expiry(),
            self.probation.deadline(),
        ];
        let give_up =
            earliest(branches.into_iter().chain(give_ups)).map(|at| at.max(cx.calm_until));
        self.shape_deadline = earliest([give_up, self.grace_until, self.lease_deadline()]);
    }
}
