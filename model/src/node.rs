//! One node as a deterministic state machine: its links, its ring, its standby copies and its tree.
//! It follows `engine/src/engine/{network,lifecycle}.rs` and `engine/src/multicast/{input,standby}.rs`.

use std::collections::{BTreeMap, BTreeSet};

use rootcast_base::{Contact, Time, earliest};
use rootcast_overlay::{Dependents, Edge, EdgeBreak, Side, TreeMessage};

use crate::{
    context::Context,
    flow::Yielded,
    publication::Receipt,
    ring::Phase,
    scenario::{PlantedFault, Role, Scenario},
    tree::Tree,
    wire::{DOOM_TO_KILL, GRACE, Message, Rank, id, member, rank},
};

/// What happens to a node, other than a packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Stimulus {
    Start,
    Publish,
    Subscribe,
    Join,
    Leave,
    Doom(Rank),
    Suspect(Rank),
    /// The clock shows this many milliseconds.
    Tick(u64),
    /// The same, after a pause.
    Resume(u64),
}

#[derive(Debug)]
pub struct Node {
    cx: Context,
    tree: Tree,
    /// The copy of each neighbour's tree, and the neighbours that have said that theirs is complete.
    copies: BTreeMap<Rank, (Edge, Dependents)>,
    complete_copies: BTreeSet<Rank>,
    /// The member that has been told so by this one.
    told_complete: Option<Rank>,
    /// When each member that is doomed was lost.
    lost_at: BTreeMap<Rank, Time>,
    /// Until then a link may break because of a pause in which the peers have killed this node.
    killed_until: Time,
}

/// All that the rest of the model needs to know of a node.
#[derive(Debug)]
pub struct NodeView {
    pub is_stopped: bool,
    pub deadline: Option<Time>,
    pub watched: BTreeSet<Rank>,
    pub unusable: BTreeSet<Rank>,
    pub is_in_force: bool,
    pub is_subscribing: bool,
    pub yielded: Yielded,
    pub receipts: Vec<Receipt>,
    pub is_root: bool,
    pub has_hold: bool,
    pub has_absent: bool,
    pub has_inherited: bool,
    pub has_recounted: bool,
    pub invariants: Result<(), String>,
}

pub fn at(millis: u64) -> Time {
    Time::ZERO + std::time::Duration::from_millis(millis)
}

fn contact(node: Rank, scenario: &Scenario) -> Contact {
    match scenario.nodes[node] {
        Role::GuestOf(_) => Contact { id: id(node), addr: None },
        _ => member(node),
    }
}

impl Node {
    pub fn new(me: Rank, scenario: &Scenario) -> Self {
        Self {
            cx: Context::new(contact(me, scenario), scenario),
            tree: Tree::new(me, me == scenario.publisher),
            copies: BTreeMap::new(),
            complete_copies: BTreeSet::new(),
            told_complete: None,
            lost_at: BTreeMap::new(),
            killed_until: Time::ZERO,
        }
    }

    /// Returns what the node sends.
    pub fn stimulate(&mut self, stimulus: Stimulus, scenario: &Scenario) -> Vec<(Rank, Message)> {
        let Self { cx, tree, .. } = self;
        match stimulus {
            Stimulus::Start => {}
            Stimulus::Publish => tree.publish(cx),
            Stimulus::Subscribe => tree.flow.subscribe(cx),
            Stimulus::Join => cx.ring.join().into_iter().for_each(|it| cx.send(it, Message::Greet)),
            Stimulus::Leave => {
                cx.ring.phase = Phase::Leaving(cx.now + GRACE);
                self.tell_everyone(&Message::Leaving, scenario);
            }
            Stimulus::Doom(peer) => {
                let peer_contact = contact(peer, scenario);
                cx.send(peer, Message::Probe);
                self.lost_at.extend(cx.ring.routes_by(peer).then_some((peer, cx.now)));
                cx.ring.doom(peer, cx.now);
                self.handle_break(peer_contact, true);
            }
            Stimulus::Suspect(peer) => {
                cx.ring.suspected.insert(peer);
                cx.send(peer, Message::Ping);
                tree.handle_suspicion(peer, cx);
            }
            Stimulus::Tick(now) => cx.now = at(now),
            Stimulus::Resume(now) => {
                let lost = at(now) - std::mem::replace(&mut cx.now, at(now));
                cx.no_give_up_until = cx.now + lost.min(GRACE);
                if lost >= DOOM_TO_KILL {
                    self.killed_until = cx.no_give_up_until;
                }
                cx.ring.handle_pause(lost, cx.now);
                if lost >= GRACE / 2 {
                    tree.handle_pause(cx);
                }
            }
        }
        self.advance(&[], scenario)
    }

    /// Takes one packet, and returns what the node sends.
    pub fn receive(
        &mut self,
        from: Rank,
        packet: &[Message],
        scenario: &Scenario,
    ) -> Vec<(Rank, Message)> {
        self.cx.ring.suspected.remove(&from);
        packet.iter().for_each(|message| self.handle(contact(from, scenario), message.clone()));
        let is_greeted = packet.iter().any(|message| matches!(message, Message::Greet));
        self.advance(is_greeted.then_some(from).as_slice(), scenario)
    }

    fn handle(&mut self, from: Contact, message: Message) {
        let (cx, tree, peer) = (&mut self.cx, &mut self.tree, rank(from.id));
        match message {
            Message::Probe => {
                cx.outbox.push((peer, Message::Answer));
                if !cx.ring.unusable.contains(&peer) {
                    self.handle_break(from, false);
                    if matches!(self.cx.ring.phase, Phase::Joining(_)) {
                        self.cx.send(peer, Message::Greet);
                    }
                }
            }
            Message::Answer => {
                cx.ring.unusable.remove(&peer);
                if let Some(lost_at) = self.lost_at.remove(&peer) {
                    cx.ring.readmit(peer, lost_at, cx.now);
                }
                tree.handle_recovery(peer, cx);
            }
            Message::Ping => cx.send(peer, Message::Pong),
            Message::Pong => {}
            Message::Greet => cx.ring.add(peer),
            Message::Welcome(unknowns) => {
                cx.ring.doubt(unknowns.map(|age| cx.now - age));
                cx.ring.stop_waiting_for(peer);
            }
            Message::Leaving => {
                cx.ring.remove(peer, cx.now);
                tree.move_from(peer, cx);
            }
            Message::Left(has_handed_over, unknowns) => {
                cx.ring.remove(peer, cx.now);
                cx.ring.doubt(unknowns.map(|age| cx.now - age));
                if has_handed_over {
                    cx.ring.note_handed_over(peer);
                }
                cx.ring.unusable.insert(peer);
                self.handle_break(from, true);
            }
            Message::Tree(_, _, TreeMessage::Attach { .. })
                if matches!(cx.ring.phase, Phase::Leaving(_)) =>
            {
                cx.send(peer, Message::Leaving);
            }
            Message::Tree(
                _,
                edge,
                ref release @ (TreeMessage::Leave | TreeMessage::Rejoined(_)),
            ) => {
                self.copies.values_mut().for_each(|copy| copy.1.release(from.id, edge, release));
                tree.handle(from, message, cx);
            }
            Message::Standby(edge, message) => self.handle_standby(peer, edge, &message),
            Message::StandbyComplete(true) => _ = self.complete_copies.insert(peer),
            Message::StandbyComplete(false) => _ = self.complete_copies.remove(&peer),
            message => tree.handle(from, message, cx),
        }
    }

    fn handle_standby(&mut self, root: Rank, edge: Edge, message: &TreeMessage) {
        let copied = |barrier| Message::Tree(Side::Subscribers, edge, TreeMessage::Copied(barrier));
        match *message {
            TreeMessage::Attach { .. } => {
                self.copies.insert(root, (edge, Dependents::default()));
                self.cx.send(root, copied(1));
            }
            TreeMessage::Barrier(barrier) => self.cx.send(root, copied(barrier)),
            TreeMessage::Leave => _ = self.copies.remove(&root),
            _ => _ = self.copies.entry(root).and_modify(|copy| copy.1.update(message)),
        }
    }

    /// Unless the peer `is_gone`, it has doomed this node and is still there.
    fn handle_break(&mut self, peer: Contact, is_gone: bool) {
        let (cx, tree, node) = (&mut self.cx, &mut self.tree, rank(peer.id));
        let broken = EdgeBreak { peer, since: cx.now, was_killed: cx.now < self.killed_until };
        cx.ring.suspected.remove(&node);
        tree.handle_break(broken, cx);
        self.told_complete.take_if(|heir| *heir == node);
        let (copy, is_complete) = (self.copies.remove(&node), self.complete_copies.remove(&node));
        if let Some(copy) =
            copy.filter(|_| is_gone && !cx.has(PlantedFault::HeirTakesOverWithoutCopy))
        {
            tree.inherit(broken, copy, cx);
        }
        if is_gone && is_complete && !broken.was_killed {
            cx.ring.note_inherited(node);
        }
    }

    fn tell_everyone(&mut self, message: &Message, scenario: &Scenario) {
        let me = rank(self.cx.me.id);
        let peers = (0..scenario.nodes.len()).filter(|it| *it != me);
        peers.for_each(|peer| self.cx.send(peer, message.clone()));
    }

    /// Does all the work that is due. A joiner's welcome follows the tree that is handed over to it.
    fn advance(&mut self, joiners: &[Rank], scenario: &Scenario) -> Vec<(Rank, Message)> {
        let Self { cx, tree, .. } = self;
        let has_joined = matches!(cx.ring.phase, Phase::Active | Phase::Leaving(_));
        let is_sure = has_joined && cx.ring.standby_incomplete_until(cx.now).is_none();
        let heir = cx.ring.adjacent()[1].filter(|_| is_sure);
        if let Some(former) = self.told_complete.take_if(|it| Some(*it) != heir) {
            cx.send(former, Message::StandbyComplete(false));
        }
        tree.advance(cx);
        let me = cx.me;
        loop {
            let looped = Vec::from_iter(self.cx.outbox.extract_if(.., |it| it.0 == rank(me.id)));
            if looped.is_empty() {
                break;
            }
            looped.into_iter().for_each(|(_, message)| self.handle(me, message));
            self.tree.advance(&mut self.cx);
        }
        let Self { cx, tree, .. } = self;
        if let Some(heir) = heir.filter(|it| self.told_complete.replace(*it).is_none()) {
            cx.send(heir, Message::StandbyComplete(true));
        }
        for joiner in joiners {
            cx.send(*joiner, Message::Welcome(cx.ring.unknowns().map(|it| it.age(cx.now))));
        }
        if matches!(cx.ring.phase, Phase::Leaving(until) if tree.has_only_absent_nodes() || until <= cx.now)
        {
            let left =
                Message::Left(tree.is_unused(), cx.ring.own_unknowns().map(|it| it.age(cx.now)));
            cx.ring.phase = Phase::Stopped;
            self.tell_everyone(&left, scenario);
        }
        std::mem::take(&mut self.cx.outbox)
    }

    pub fn view(&self) -> NodeView {
        let Self { cx, tree, .. } = self;
        let (leave_by, greeted) = match &cx.ring.phase {
            Phase::Leaving(until) => (Some(*until), None),
            Phase::Joining(awaited) => (None, Some(awaited)),
            _ => (None, None),
        };
        let adjacent = cx.ring.adjacent().into_iter().flatten();
        let is_in_force = tree.flow.readers.in_force().next().is_some();
        NodeView {
            is_stopped: cx.ring.phase == Phase::Stopped,
            deadline: earliest([
                tree.deadline(cx),
                cx.ring.standby_incomplete_until(cx.now),
                leave_by,
            ]),
            watched: tree
                .watched()
                .chain(adjacent)
                .chain(greeted.into_iter().flatten().copied())
                .collect(),
            unusable: cx.ring.unusable.clone(),
            is_in_force,
            is_subscribing: !is_in_force && !tree.flow.readers.is_empty(),
            yielded: tree.flow.yielded.clone(),
            receipts: tree.publication.as_ref().map(|it| it.receipts.clone()).unwrap_or_default(),
            is_root: tree.is_root,
            has_hold: tree.subscribers.holds().next().is_some(),
            has_absent: tree.subscribers.absent().next().is_some(),
            has_inherited: tree.has_inherited,
            has_recounted: tree.has_recounted,
            invariants: tree.check_invariants(),
        }
    }
}
