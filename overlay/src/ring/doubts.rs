//! How sure a member is that it is a key's only root, and that it knows that key's tree.

use std::time::Duration;

use rootcast_base::{Contact, NodeId, Rare, Time};

use super::{
    Handover, HostLoss, Ring, RingContext, RingMessage, RingOutput, StartMode,
    unknowns::{RootDoubts, Unknowns},
};
use crate::Key;

/// How long a member that starts alone at a known address waits for peers to call, in repair paces.
/// That is longer than the heartbeat interval.
pub(crate) const CALL_PACES: u32 = 4;

/// Whether the rest of the cluster may be running without a member that has no leaves.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Solitude {
    /// The member has leaves, or has no reason to think that there are other members.
    #[default]
    Undoubted,
    /// It has started alone, and peers of an earlier member at its address may still call.
    AwaitingCalls,
    /// At this time it lost its last leaf, or was called by a peer of an earlier member.
    Doubtful(Time),
}

impl Ring {
    pub fn doubts(&self, key: Key, cx: &RingContext<'_>) -> RootDoubts {
        if key == self.me.into() {
            return RootDoubts::default();
        }
        let mut unknowns = self.failed_neighbours.of_key(key, cx).and(self.uncalled(cx));
        // It only stands in for a closer member that is suspected, until that answers or is doomed.
        if self.suspects.iter().any(|id| key.rank(*id) < key.rank(self.me)) {
            unknowns = unknowns.and(Unknowns::of_live_nodes(cx.now));
        }
        let mut doubts = unknowns.doubts(cx);
        if let Solitude::Doubtful(since) = self.solitude {
            doubts.lone_until =
                Some(since + cx.settings.retention_age).filter(|until| cx.now < *until);
        }
        doubts
    }

    /// A founder at a known address does not know its publishers and subscribers until peers have had
    /// time to call. A member that joins it meanwhile may be as new as it is.
    fn uncalled(&self, cx: &RingContext<'_>) -> Unknowns<Time> {
        let since = self.started + cx.settings.repair_pace * CALL_PACES - cx.settings.grace;
        let is_founder = self.start == StartMode::AloneAtKnownAddress;
        if is_founder { Unknowns::of_live_nodes(since) } else { Unknowns::default() }
    }

    /// Whether a key that this member is the root of may have another root in another ring.
    pub fn may_have_other_root(&self, key: Key, cx: &RingContext<'_>) -> bool {
        matches!(self.solitude, Solitude::Doubtful(_))
            || self.failed_neighbours.of_key(key, cx).other_root.is_some()
    }

    /// What is unknown of any key that this member is the root of.
    pub(super) fn unknowns(&self, cx: &RingContext<'_>) -> Unknowns<Time> {
        self.failed_neighbours
            .to_pass_on(|id| self.leaves.is_adjacent(id))
            .and(self.uncalled(cx))
            .current(cx)
    }

    /// What is unknown of all this member's keys. Its heirs cannot know of that by themselves, as they
    /// do of its failed neighbours.
    fn own_unknowns(&self, cx: &RingContext<'_>) -> Unknowns<Time> {
        self.failed_neighbours.of(|id| id == self.me).current(cx)
    }

    /// Until when the standby copies of this member's trees may lack subscribers, for a reason that
    /// its heirs do not know.
    pub fn standby_incomplete_until(&self, cx: &RingContext<'_>) -> Option<Time> {
        let doubts = self.own_unknowns(cx).doubts(cx);
        doubts.subscribers_until.max(doubts.absent_until)
    }

    /// The last message of this member's leave.
    pub fn goodbye(&self, handover: Handover, cx: &RingContext<'_>) -> RingMessage {
        let unknowns = self.own_unknowns(cx).map(|since| since.age(cx.now));
        RingMessage::Left { handover, unknowns }
    }

    /// The next closest member to a key, if this one is the closest.
    pub fn heir(&self, key: Key) -> Option<Contact> {
        let closest = self.adjacent().into_iter().flatten().min_by_key(|it| key.rank(it.id))?;
        (key.rank(self.me) < key.rank(closest.id)).then_some(closest)
    }

    pub fn note_inherited(&mut self, id: NodeId, cx: &mut RingContext<'_>) {
        // Of two neighbours that are lost together, one may have had the other's copies.
        let is_beside = |other| other != id && other != self.me && self.leaves.is_adjacent(other);
        if self.failed_neighbours.of(is_beside).current(cx).publishers.is_none() {
            self.failed_neighbours.note_inherited(id);
            cx.output.push(RingOutput::Changed);
        }
    }

    pub fn note_departures_lost(&mut self, cx: &mut RingContext<'_>) {
        self.doubt_all_keys(Unknowns::of_departures(cx.now), cx);
    }

    /// Adds to what is unknown of all this member's keys.
    pub(super) fn doubt_all_keys(&mut self, unknowns: Unknowns<Time>, cx: &mut RingContext<'_>) {
        if unknowns != Unknowns::default() {
            self.failed_neighbours.add(self.me, unknowns);
            cx.output.push(RingOutput::Changed);
        }
    }

    pub fn handle_pause(&mut self, lost: Duration, cx: &mut RingContext<'_>) {
        self.failed_neighbours.extend(lost.min(cx.settings.grace));
        // The others may have doomed this node, waited out their grace, and gone on without it.
        if lost >= cx.settings.grace / 2 && !self.leaves.all().is_empty() {
            self.resumed = Some(cx.now);
            self.doubt_all_keys(Unknowns::of_live_nodes(cx.now), cx);
        }
        cx.output.push(RingOutput::Changed);
    }

    /// A packet has come that was meant for an earlier member at this address.
    pub fn handle_stray_packet(&mut self, cx: &mut RingContext<'_>) {
        if self.solitude == Solitude::AwaitingCalls
            && self.is_active()
            && self.is_recently_started(cx)
        {
            cx.rare.note(Rare::CalledWhileAlone);
            self.solitude = Solitude::Doubtful(cx.now);
            // A joiner ends the solitude, though the caller may not have attached yet.
            self.doubt_all_keys(Unknowns::of_live_nodes(cx.now), cx);
        }
    }

    /// A member with no leaves can learn only from its guests that it has restarted, and whether its
    /// earlier incarnation had fellow members.
    pub(super) fn learn_from_guest(
        &mut self,
        id: NodeId,
        loss: HostLoss,
        cx: &mut RingContext<'_>,
    ) {
        if self.has_had_leaves || !self.is_recently_started(cx) {
            return self.early_guests.clear();
        }
        if self.early_guests.insert(id) && loss != HostLoss::None {
            cx.rare.note(Rare::RestartLearntFromGuest);
            self.solitude = match loss {
                HostLoss::OneOfSeveral => Solitude::Doubtful(cx.now),
                _ => Solitude::Undoubted,
            };
            self.doubt_all_keys(Unknowns::all(self.started), cx);
            self.doubt_all_keys(Unknowns::of_live_nodes(cx.now), cx);
        }
    }
}
