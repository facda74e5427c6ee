//! Frames that go through a third member: wrapping them, passing them on, and sounding the direct path.
//!
//! The third member keeps nothing and resends nothing, and a frame passes one at most.

use std::net::SocketAddr;

use bytes::Bytes;
use rootcast_base::{Contact, NodeId, Rare};
use rootcast_reliability::link::Sounding;

use super::Engine;
use crate::{
    Event, Lane, Transmit,
    frame::{Header, decode, encode},
};

/// The same frame, for `via` to pass on.
pub(super) fn wrap(frame: Transmit, via: Option<Contact>) -> Transmit {
    let Some(via) = via else { return frame };
    let mut head = encode(&Header::Forward(frame.to), Vec::with_capacity(128));
    head.extend(frame.head);
    Transmit { to: via, head, copy_of: None, ..frame }
}

impl Engine {
    pub(super) fn forward(&mut self, from: NodeId, seen_at: SocketAddr, to: Contact, inner: Bytes) {
        let cx = &mut self.cx;
        if !cx.me.is_member() || to.id == cx.me.id || !cx.links.may_reach_directly(to.id) {
            return;
        }
        let (lane, body) = match decode(&inner) {
            Ok((Header::Control(_), body)) => (Lane::Control, body),
            Ok((Header::Payload(..), body)) => (Lane::Bulk, body),
            _ => return,
        };
        cx.rare.note_if(!body.is_empty(), Rare::PayloadForwarded);
        let header = Header::Forwarded { from, seen_at, by: cx.me.addr };
        let mut head = encode(&header, Vec::with_capacity(128));
        head.extend_from_slice(&inner[..inner.len() - body.len()]);
        cx.unlinked.push_back(Transmit { to, lane, head, body, copy_of: None });
    }

    pub(super) fn sound(&mut self, Sounding { peer, via, is_repeat }: Sounding) {
        if is_repeat {
            self.cx.events.push_back(Event::Redial(peer));
        }
        self.cx.links.check(self.cx.now, via);
        self.signal(peer, &Header::Sound);
    }

    /// Sends a frame straight to a peer, whatever way its link takes.
    pub(super) fn signal(&mut self, to: Contact, header: &Header) {
        let (lane, head, body) = (Lane::Control, encode(header, Vec::new()), Bytes::new());
        self.cx.unlinked.push_back(Transmit { to, lane, head, body, copy_of: None });
    }
}
