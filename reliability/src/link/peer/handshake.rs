//! How the two ends of a link agree on their sessions.
//!
//! A packet counts only if it comes from the peer's current session and is not addressed to an
//! earlier one of ours. An end takes a new session when it dooms the other, and the other, on
//! seeing it, breaks its end too. A pardon needs our new session echoed, so a path that works in
//! one direction only stays doomed.

use rootcast_base::{Contact, Rare, Time};

use super::{
    BreakCause, Detour, Link, LinkEvent, LinkHello, LinkSession, Liveness, Packet, PeerChange,
    RoundTrip, SharedLinkState,
};

impl<M: Clone> Link<M> {
    /// Sorts out the sessions of a packet, and says whether its content counts.
    pub fn admit(
        &mut self,
        now: Time,
        packet: &Packet<M>,
        via: Option<Contact>,
        shared: &mut SharedLinkState<M>,
    ) -> bool {
        let known = self.remote;
        if let Some(hello) = packet.hello {
            self.may_be_discarded = true;
            self.adopt(now, packet.from, hello, shared);
        }
        let is_opening = packet.hello.is_some() || matches!(self.liveness, Liveness::Doomed { .. });
        if let Some(via) = via.filter(|_| is_opening && self.remote == Some(packet.from)) {
            self.detour.get_or_insert_with(|| Detour::new(now, via).into()).via = via;
        }
        if self.remote != Some(packet.from) || packet.to.is_some_and(|to| to != self.local) {
            shared.rare.note(Rare::StalePacket);
            // The answer may be stale when it arrives, and be answered in turn. Without a rate limit,
            // such packets would go back and forth until they fill the queue that makes them stale.
            let is_idle = packet.segment.is_none() && self.remote == known;
            if (packet.hello.is_some() || !self.is_echoed)
                && !(is_idle && now < self.ignore_stale_until)
            {
                (self.owes_packet, self.ignore_stale_until) =
                    (true, now + shared.settings.loss_time() / 2);
            }
            return false;
        }
        self.owes_packet |= packet.hello.is_some();
        self.is_echoed = packet.to.is_some();
        if let (true, Liveness::Doomed { since, .. }) = (self.is_echoed, self.liveness) {
            // A path that is, or has become, slower than all tries together is never measured by an ack.
            // The answer to a probe bounds its round trip, and the next ack corrects that.
            let is_repeat_pardon = std::mem::replace(&mut self.is_unproven, true);
            if is_repeat_pardon || self.round_trip.is_none_or(|trip| trip.is_upper_bound) {
                self.round_trip = Some(RoundTrip::at_most(now - since.max(shared.resumed_at)));
            }
            shared.rare.note(Rare::DoomedPeerPardoned);
            self.liveness = Liveness::Alive;
            self.announce(PeerChange::Pardoned, shared);
            shared.events.push_back(LinkEvent::Recovered(self.contact));
        }
        !matches!(self.liveness, Liveness::Doomed { .. })
    }

    fn adopt(
        &mut self,
        now: Time,
        session: LinkSession,
        hello: LinkHello,
        shared: &mut SharedLinkState<M>,
    ) {
        if self.incarnation.replace(hello.incarnation).is_some_and(|old| old != hello.incarnation) {
            shared.rare.note(Rare::PeerRestarted);
            self.doom(now, BreakCause::Restarted, shared);
        }
        match self.remote {
            Some(known) if session <= known => return,
            Some(_) if self.is_alive() => {
                shared.rare.note(Rare::LinkReset);
                self.break_off(BreakCause::Reset, shared);
            }
            _ => {}
        }
        (self.contact.addr, self.detour) = (hello.addr, None);
        self.forget_remote();
        self.remote = Some(session);
    }
}
