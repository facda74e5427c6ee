//! Detours: frames that go through a third member. This module wraps them, forwards them, and
//! probes the direct path.
//!
//! The third member keeps nothing and resends nothing, and a frame is forwarded once at most.

use std::net::SocketAddr;

use bytes::Bytes;
use rootcast_base::{Contact, NodeId, Rare};
use rootcast_reliability::link::PathProbe;

use super::Engine;
use crate::{
    Event, TrafficClass, Transmit,
    frame::{Header, decode, encode},
};

/// Wraps the frame for `via` to forward.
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
        let (class, body) = match decode(&inner) {
            Ok((Header::Control(_), body)) => (TrafficClass::Control, body),
            Ok((Header::Payload(..), body)) => (TrafficClass::Bulk, body),
            _ => return,
        };
        cx.rare.note_if(!body.is_empty(), Rare::PayloadForwarded);
        let header = Header::Forwarded { from, seen_at, by: cx.me.addr };
        let mut head = encode(&header, Vec::with_capacity(128));
        head.extend_from_slice(&inner[..inner.len() - body.len()]);
        cx.unlinked.push_back(Transmit { to, class, head, body, copy_of: None, is_replay: false });
    }

    pub(super) fn probe_direct_path(&mut self, PathProbe { peer, via, is_repeat }: PathProbe) {
        if is_repeat {
            self.cx.events.push_back(Event::Redial(peer));
        }
        self.cx.links.check(self.cx.now, via);
        self.send_unlinked(peer, &Header::PathProbe);
    }

    /// Sends a frame straight to a peer, even if its link takes a detour.
    pub(super) fn send_unlinked(&mut self, to: Contact, header: &Header) {
        let (class, head, body) = (TrafficClass::Control, encode(header, Vec::new()), Bytes::new());
        self.cx.unlinked.push_back(Transmit {
            to,
            class,
            head,
            body,
            copy_of: None,
            is_replay: false,
        });
    }
}
