//! A node's part in the one key's trees, around two real `TreeNode`s. It follows
//! `engine/src/multicast/tree/{mod,advance,views}.rs`.

use rootcast_base::{Contact, Incarnation, RarePaths, Time, earliest};
use rootcast_overlay::{
    Dependents, Edge, EdgeBreak, EdgeNames, NextHop, OverlayContext, OverlaySettings, OwnNeed,
    PathState, RootDoubts, Side, TreeMessage, TreeNode, TreeNodeOutput, TreeReport,
};
use rootcast_reliability::IncompleteCause;

use crate::{
    context::Context,
    flow::{Flow, SUBSCRIPTION},
    notices::Notices,
    publication::Publication,
    scenario::PlantedFault,
    wire::{DOOM_TO_KILL, GRACE, KEY, Message, NEVER, Notice, REPAIR_PACE, Rank, id, rank},
};

type EdgeContext<'a> = OverlayContext<'a, TreeNodeOutput>;

#[derive(Debug)]
pub struct Tree {
    pub subscribers: TreeNode,
    advertisers: TreeNode,
    names: EdgeNames,
    notices: Notices,
    pub flow: Flow,
    advertises: bool,
    pub publication: Option<Publication>,
    pub is_root: bool,
    /// The next hop, if this node was the root and its subscribers have not reached the new one.
    successor: Option<Rank>,
    doubts: RootDoubts,
    pub has_inherited: bool,
    pub has_recounted: bool,
}

/// Input.
impl Tree {
    pub fn new(me: Rank, advertises: bool) -> Self {
        let [subscribers, advertisers] = Side::BOTH.map(|it| TreeNode::new(KEY, it, Time::ZERO));
        Self {
            subscribers,
            advertisers,
            names: EdgeNames::new(Incarnation(me as u64 * 1000)),
            notices: Notices::default(),
            flow: Flow::default(),
            advertises,
            publication: None,
            is_root: false,
            successor: None,
            doubts: RootDoubts::default(),
            has_inherited: false,
            has_recounted: false,
        }
    }

    pub fn publish(&mut self, cx: &Context) {
        self.publication.get_or_insert_with(|| Publication::new(cx)).publish(cx.now);
    }

    pub fn handle(&mut self, from: Contact, message: Message, cx: &mut Context) {
        let peer = rank(from.id);
        let is_upstream = |feed| self.flow.upstream() == Some((peer, feed));
        match message {
            Message::Tree(_, _, TreeMessage::Suspect(it)) => self.handle_suspicion(rank(it), cx),
            Message::Tree(side, edge, message) => self.with_edges(side, cx, |edges, names, cx| {
                edges.handle((from, edge), message, names, cx);
            }),
            Message::Notice(edge, version, notice) if self.advertisers.is_parent(from.id, edge) => {
                self.notices.handle_notice(version, notice);
            }
            Message::NoticeAck(edge, version) if self.advertisers.is_child(from.id, edge) => {
                self.notices.handle_ack(peer, version);
            }
            Message::Offer(Some(edge), offer) if self.subscribers.is_parent(from.id, edge) => {
                self.flow.accept((peer, false), &offer, &self.subscribers, cx);
            }
            Message::Offer(None, offer) if self.is_root_by(cx.ring.route()) => {
                self.flow.accept((peer, true), &offer, &self.subscribers, cx);
                self.is_root = true;
            }
            Message::Offer(None, offer) => cx.send(peer, Message::Decline(offer.feed)),
            Message::Data(header, payload) if is_upstream(header.feed) => {
                let (header, payload) = match &self.publication {
                    Some(own) => own.restore(header, payload),
                    None => (header, payload),
                };
                self.flow.handle_data(header, payload, cx);
            }
            Message::Ack(ack) => match &mut self.publication {
                Some(own) if own.root == Some((peer, ack.feed)) => {
                    self.has_recounted |= own.handle_ack(ack, cx.ack_time());
                }
                _ => self.flow.handle_ack(peer, ack, cx),
            },
            Message::Withdraw(feed) if is_upstream(feed) => self.flow.withdraw(cx),
            Message::Decline(feed) => {
                self.publication.iter_mut().for_each(|it| it.handle_decline(peer, feed, cx));
            }
            _ => {}
        }
    }

    pub fn handle_break(&mut self, broken: EdgeBreak, cx: &mut Context) {
        let peer = rank(broken.peer.id);
        if self.involves(peer) {
            self.with_both(cx, |edges, cx| edges.handle_break(broken, cx));
            self.flow.withdraw_from(peer, cx);
            self.publication.iter_mut().for_each(|it| it.handle_break(peer, cx));
        }
    }

    pub fn inherit(&mut self, broken: EdgeBreak, copy: (Edge, Dependents), cx: &mut Context) {
        self.has_inherited = true;
        self.with_edges(Side::Subscribers, cx, |edges, _, cx| {
            edges.inherit((broken, copy.0), copy.1, cx);
        });
    }

    pub fn handle_suspicion(&mut self, peer: Rank, cx: &mut Context) {
        self.with_both(cx, |edges, cx| _ = edges.handle_suspicion(id(peer), cx));
    }

    pub fn handle_recovery(&mut self, peer: Rank, cx: &mut Context) {
        self.with_both(cx, |edges, cx| edges.handle_recovery(id(peer), cx));
    }

    pub fn move_from(&mut self, peer: Rank, cx: &mut Context) {
        self.with_both(cx, |edges, cx| edges.move_from(id(peer), cx));
    }

    pub fn handle_pause(&mut self, cx: &mut Context) {
        if let Some((parent, _)) = self.advertisers.parent() {
            self.with_edges(Side::Advertisers, cx, |edges, _, cx| edges.move_from(parent.id, cx));
        }
        self.notices.forget();
    }
}

/// The work after any input.
impl Tree {
    pub fn advance(&mut self, cx: &mut Context) {
        self.reconcile(cx);
        let notice = self.notices.for_publisher();
        self.publication.iter_mut().for_each(|it| it.advance(notice, cx));
        let absent = self.subscribers.absent().next();
        let doubt = self.doubt().max(absent.map(|(_, node)| IncompleteCause::Unreachable(node)));
        self.flow.advance(self.doubts.subscribers_until.is_some(), doubt, cx);
        self.report(cx);
        if !self.is_needed(Side::Subscribers) || cx.has(PlantedFault::LostFlowForgotten) {
            self.flow.expire();
        }
        let is_confirmed = match cx.has(PlantedFault::ConfirmedBeforeParentHasCopy) {
            true => matches!(self.subscribers.path_state(), PathState::Confirmed(_)),
            false => self.subscribers.is_confirmed(),
        };
        if is_confirmed {
            self.flow.readers.put_in_force(SUBSCRIPTION, cx.now);
        }
        if self.is_unused() {
            (self.notices, self.is_root, self.successor, self.doubts) = Default::default();
        }
    }

    fn reconcile(&mut self, cx: &mut Context) {
        let (route, heir) = (cx.ring.route(), cx.ring.heir());
        let may_give_up = cx.no_give_up_until <= cx.now;
        if let (Some(successor), NextHop::Via(hop), Some(parent)) =
            (self.successor, route, self.parent())
            && rank(hop.id) < successor.min(parent)
        {
            self.with_edges(Side::Subscribers, cx, |edges, _, cx| edges.move_from(id(parent), cx));
        }
        for side in Side::BOTH {
            let is_interested = self.is_interested(side);
            self.with_edges(side, cx, |edges, names, cx| {
                edges.advance_holds(may_give_up, cx);
                edges.attach_if_needed(route, is_interested, names, cx);
                edges.advance_holds(may_give_up, cx);
                let is_copied =
                    side == Side::Subscribers && (is_interested || edges.serves_others());
                edges.follow_heir(heir.filter(|_| is_copied), names, cx);
            });
        }
        self.update_root_role(route, cx);
        let own = match (self.is_root, self.is_needed(Side::Subscribers)) {
            (false, _) => Notice::Unknown,
            (true, true) => Notice::Wanted(rank(cx.me.id)),
            (true, false) if self.doubts.subscribers_until.is_some() => Notice::Undecided,
            (true, false) => self.doubt().map_or(Notice::Nothing, Notice::InDoubt),
        };
        self.notices.advance(own, self.successor.is_some(), &self.advertisers, cx);
    }

    fn update_root_role(&mut self, route: NextHop, cx: &mut Context) {
        let was_root = self.is_root || self.successor.is_some();
        let is_connected = self.subscribers.path_state().disconnected_since().is_none();
        self.successor = match route {
            _ if !was_root || self.parent().is_none() || is_connected => None,
            NextHop::Via(hop) => Some(rank(hop.id)),
            NextHop::Here | NextHop::Nowhere => self.successor.or(self.parent()),
        };
        let is_root = self.is_root_by(route);
        if std::mem::replace(&mut self.is_root, is_root) && !is_root {
            self.flow.decline_publisher(cx);
        }
        self.doubts = if is_root { cx.ring.doubts(cx.now) } else { RootDoubts::default() };
    }

    fn report(&mut self, cx: &mut Context) {
        let is_established_root = self.is_root && self.doubts.publishers_until.is_none();
        let confirms_subscribers = is_established_root
            && self.advertisers.parent().is_none()
            && self.notices.is_acked_by_all();
        let is_subtree_ready = !self.subscribers.awaits_subtree() || !self.flow.is_tentative();
        let own = if self.flow.readers.is_empty() { OwnNeed::Nothing } else { OwnNeed::Flows };
        for (side, can_confirm, is_subtree_ready) in [
            (Side::Subscribers, confirms_subscribers, is_subtree_ready),
            (Side::Advertisers, is_established_root, self.notices.is_parent_answered()),
        ] {
            if self.is_needed(side) {
                let report = TreeReport { own, can_confirm, is_subtree_ready };
                self.with_edges(side, cx, |edges, _, cx| edges.report(report, cx));
            } else {
                self.with_edges(side, cx, |edges, _, cx| edges.prune(cx));
            }
        }
    }

    fn with_both(&mut self, cx: &mut Context, act: impl Fn(&mut TreeNode, &mut EdgeContext<'_>)) {
        for side in Side::BOTH {
            self.with_edges(side, cx, |edges, _, cx| act(edges, cx));
        }
    }

    fn with_edges(
        &mut self,
        side: Side,
        cx: &mut Context,
        act: impl FnOnce(&mut TreeNode, &mut EdgeNames, &mut EdgeContext<'_>),
    ) {
        let edges = match side {
            Side::Subscribers => &mut self.subscribers,
            Side::Advertisers => &mut self.advertisers,
        };
        let forgets_early = cx.has(PlantedFault::HoldForgottenAtGrace);
        let settings = &OverlaySettings {
            repair_pace: REPAIR_PACE,
            grace: GRACE,
            doom_to_kill: if forgets_early { GRACE } else { DOOM_TO_KILL },
            retention_age: NEVER,
            max_fan_out: cx.max_fan_out,
            max_guests: 16,
        };
        let (now, me, peers) = (cx.now, cx.me, &cx.ring);
        let (rare, output) = (&mut RarePaths::default(), &mut Vec::new());
        act(edges, &mut self.names, &mut OverlayContext { now, me, settings, peers, rare, output });
        for change in output.drain(..) {
            match change {
                TreeNodeOutput::Send(to, edge, message) => {
                    let message = match (message, cx.planted) {
                        (
                            TreeMessage::Rejoined(_),
                            Some(PlantedFault::RejoinedCountsUnderAnyRoot),
                        ) => TreeMessage::Leave,
                        (
                            TreeMessage::AwaitRelease,
                            Some(PlantedFault::OrphansNotAskedToRelease),
                        ) => {
                            continue;
                        }
                        (message, _) => message,
                    };
                    cx.send(rank(to.id), Message::Tree(side, edge, message));
                }
                TreeNodeOutput::SendToHeir(to, edge, message) => {
                    if cx.has(PlantedFault::ConfirmedBeforeHeirHasCopy) {
                        let copied = TreeMessage::Copied(u64::MAX);
                        let (rare, output) = (&mut RarePaths::default(), &mut Vec::new());
                        let peers = &cx.ring;
                        let cx = &mut OverlayContext { now, me, settings, peers, rare, output };
                        self.subscribers.handle((to, edge), copied, &self.names, cx);
                    }
                    cx.send(rank(to.id), Message::Standby(edge, message));
                }
                _ if side == Side::Subscribers => self.flow.follow(&change, cx),
                _ => self.notices.follow(&change),
            }
        }
    }
}

/// Views.
impl Tree {
    fn parent(&self) -> Option<Rank> {
        self.subscribers.parent().map(|(parent, _)| rank(parent.id))
    }

    fn is_root_by(&self, route: NextHop) -> bool {
        route == NextHop::Here && self.parent().is_none()
    }

    fn is_interested(&self, side: Side) -> bool {
        match side {
            Side::Subscribers => !self.flow.readers.is_empty(),
            Side::Advertisers => self.advertises,
        }
    }

    fn is_needed(&self, side: Side) -> bool {
        let edges = if side == Side::Subscribers { &self.subscribers } else { &self.advertisers };
        self.is_interested(side) || edges.serves_others()
    }

    pub fn is_unused(&self) -> bool {
        !Side::BOTH.into_iter().any(|side| self.is_needed(side)) && self.flow.is_empty()
    }

    /// Whether the tree is kept only for the absent nodes that it remembers, if for anything.
    pub fn has_only_absent_nodes(&self) -> bool {
        let is_serving = self.subscribers.child_count() + self.subscribers.holds().count() > 0;
        !is_serving && !self.is_needed(Side::Advertisers)
    }

    fn doubt(&self) -> Option<IncompleteCause> {
        match self.doubts {
            RootDoubts { lone_until: Some(_), .. } => Some(IncompleteCause::CutOff),
            RootDoubts { absent_until: Some(_), subscribers_until: None, .. } => {
                Some(IncompleteCause::RootChanged)
            }
            _ => None,
        }
    }

    fn involves(&self, peer: Rank) -> bool {
        self.subscribers.involves(id(peer))
            || self.advertisers.involves(id(peer))
            || self.watched().any(|it| it == peer)
    }

    /// The peers that get heartbeats for this tree's sake.
    pub fn watched(&self) -> impl Iterator<Item = Rank> {
        let sides = [&self.subscribers, &self.advertisers].into_iter();
        let edges = sides.flat_map(|edges| edges.parent().into_iter().chain(edges.children()));
        let root = self.publication.as_ref().and_then(|it| it.root);
        let feeds = self.flow.upstream().into_iter().chain(root);
        edges.map(|(peer, _)| rank(peer.id)).chain(feeds.map(|(peer, _)| peer))
    }

    pub fn deadline(&self, cx: &Context) -> Option<Time> {
        let give_up_at = earliest([self.subscribers.deadline(), self.advertisers.deadline()]);
        earliest([
            give_up_at.map(|at| at.max(cx.no_give_up_until)),
            RootDoubts { lone_until: None, ..self.doubts }.deadline(),
            self.publication.as_ref().and_then(|it| Some(it.retry_at?.1)),
        ])
    }

    /// The checks that the real state machines make of themselves.
    pub fn check_invariants(&self) -> Result<(), String> {
        self.subscribers.check_invariants()?;
        self.advertisers.check_invariants()?;
        self.publication.iter().try_for_each(Publication::check_invariants)?;
        self.flow.check_invariants()
    }
}
